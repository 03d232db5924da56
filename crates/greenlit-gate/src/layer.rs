//! What a stage finds in place when it starts: the services, and whatever the stages before it have made.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::event::Step;
use greenlit_core::job::Kind;
use greenlit_git::{At, Workspace};
use greenlit_sandbox::End;

use crate::cache::Shelf;
use crate::judge::Trial;
use crate::setup::Source;
use crate::stage::{Order, Ran};
use crate::{Baseline, Gate, Result, Services, Tree};

#[derive(Default)]
pub struct Layer(tokio::sync::Mutex<State>);

#[derive(Default)]
struct State {
    services: Option<Services>,
    /// Stages whose results came from the cache. They have to run after all if a later one does.
    passed_over: Vec<PassedOver>,
    /// Why no stage can run here.
    mishap: Option<String>,
}

struct PassedOver {
    index: usize,
    shelf: Shelf,
    forgives: bool,
    end: End,
    touched: BTreeSet<PathBuf>,
}

impl Trial<'_> {
    /// Starts again from `tree` as `setup` leaves it. Says whether that worked; if not, every stage is prevented.
    pub async fn enter(&self, workspace: &mut Workspace, tree: &Tree) -> Result<bool> {
        self.gate.leave().await;
        let source = self.source_for(workspace, tree).await?;
        match &source {
            Ok(Source::Remade(made_for)) => workspace.enter_remade(made_for, &tree.commit).await?,
            Ok(Source::Warm) => workspace.enter_gate(&tree.commit).await?,
            Err(unmade) => self.gate.layer.0.lock().await.mishap = Some(unmade.explanation()),
        }
        Ok(source.is_ok())
    }
}

impl Gate<'_> {
    /// Hidden stages go last. What they leave in the layer could otherwise show in a later stage's output.
    pub(crate) fn turn_of(&self, index: usize) -> (bool, usize) {
        (self.job.close[index].is_hidden(), index)
    }

    pub(crate) async fn leave(&self) {
        let State { services, .. } = std::mem::take(&mut *self.layer.0.lock().await);
        if let Some(services) = services {
            services.stop().await;
        }
    }

    /// The stored result, if there is one that `fits`, and otherwise a new one.
    pub(crate) async fn recall_or_run(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        order: Order<'_>,
        fits: impl FnOnce(&Workspace, &Ran) -> bool,
    ) -> Result<Ran> {
        let (shelf, expect) = (
            self.shelf(baseline, order.tree, order.index),
            self.job.close[order.index].expect,
        );
        let can_run = self.layer.0.lock().await.mishap.is_none();
        let stored = shelf
            .as_ref()
            .and_then(|shelf| shelf.take(workspace, expect))
            .filter(|ran| can_run && fits(workspace, ran));
        let (shelf, ran) = match (shelf, stored) {
            (Some(shelf), Some(ran)) => (shelf, ran),
            (shelf, _) => {
                workspace.need_layer(&order.tree.commit).await?;
                let ran = self.run(workspace, order).await?;
                shelf.inspect(|shelf| shelf.put(workspace, &ran));
                return Ok(ran);
            }
        };
        let (log, note) = (
            self.logs.join(order.log()),
            "[greenlit had this result stored, and did not run the command]",
        );
        std::fs::write(&log, format!("{note}\n{}", ran.evidence.digest())).at(&log)?;
        let passed_over = PassedOver {
            index: order.index,
            shelf,
            forgives: order.forgives,
            end: ran.end,
            touched: ran.touched.clone(),
        };
        self.layer.0.lock().await.passed_over.push(passed_over);
        Ok(Ran {
            log: Some(order.log()),
            ..ran
        })
    }

    pub(crate) async fn run(&self, workspace: &Workspace, order: Order<'_>) -> Result<Ran> {
        let (stage, mut state) = (&self.job.close[order.index], self.layer.0.lock().await);
        let State {
            services,
            passed_over,
            mishap,
        } = &mut *state;
        if matches!(stage.kind, Kind::Diff(_) | Kind::Facts(_) | Kind::Rubric(_)) {
            return Ok(Ran::nothing());
        } else if let Some(why) = mishap {
            return Ok(Ran::prevented(why));
        }
        let services = match services {
            Some(services) => services,
            None => {
                self.job
                    .services
                    .iter()
                    .take(1)
                    .for_each(|_| (self.on_step)(Step::Services));
                match self.start_services(workspace, order.label).await? {
                    Ok(started) => services.insert(started),
                    Err(why) => return Ok(Ran::prevented(&why)),
                }
            }
        };
        let is_due =
            |earlier: &mut PassedOver| self.turn_of(earlier.index) < self.turn_of(order.index);
        for earlier in passed_over.extract_if(.., is_due).collect::<Vec<_>>() {
            let timeout = self.job.close[earlier.index]
                .timeout
                .unwrap_or(crate::baseline::FIRST_TIMEOUT);
            let again = Order {
                index: earlier.index,
                timeout,
                planted: &[],
                only: &[],
                forgives: earlier.forgives,
                ..order
            };
            let ran = self.run_now(workspace, services, again).await?;
            if ran.end != earlier.end || !ran.touched.is_subset(&earlier.touched) {
                earlier.shelf.clear();
                let name = &self.job.close[earlier.index].name;
                return Ok(Ran::prevented(&format!(
                    "The stage `{name}` gave another result than before on the same files."
                )));
            }
        }
        let mut ran = self.run_now(workspace, services, order).await?;
        if let Some(service) = services
            .ended()
            .filter(|_| ran.end != End::Exited(stage.expect))
        {
            ran.mishap = Some(format!(
                "The service `{}` ended while it was needed.",
                service.name
            ));
        }
        Ok(ran)
    }
}
