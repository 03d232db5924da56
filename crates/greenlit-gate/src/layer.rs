//! What a stage finds in place when it starts: the services, and whatever the stages before it have
//! made.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::event::Step;
use greenlit_core::job::Kind;
use greenlit_fs::At;
use greenlit_git::Workspace;
use greenlit_sandbox::End;

use crate::cache::Shelf;
use crate::stage::{Ran, StageRequest, turn_of};
use crate::{Baseline, Gate, Result, Services};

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

impl Layer {
    /// Stops the services, and forgets what the stages did.
    pub(crate) async fn leave(&self) {
        let State { services, .. } = std::mem::take(&mut *self.0.lock().await);
        if let Some(services) = services {
            services.stop().await;
        }
    }

    /// No stage runs until it is left.
    pub(crate) async fn prevent(&self, why: String) {
        self.0.lock().await.mishap = Some(why);
    }
}

impl Gate<'_> {
    /// The stored result, if there is one that `fits`, and otherwise a new one.
    pub(crate) async fn recall_or_run(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        request: StageRequest<'_>,
        fits: impl FnOnce(&Workspace, &Ran) -> bool,
    ) -> Result<Ran> {
        let shelf = Shelf::of(self, baseline, request.tree, request.index);
        let expect = self.job.close[request.index].expect;
        let can_run = self.layer.0.lock().await.mishap.is_none();
        let stored = match &shelf {
            Some(shelf) if can_run => shelf
                .take(workspace, expect)
                .await
                .filter(|ran| fits(workspace, ran)),
            _ => None,
        };
        let (shelf, ran) = match (shelf, stored) {
            (Some(shelf), Some(ran)) => (shelf, ran),
            (shelf, _) => {
                workspace.need_layer(&request.tree.commit).await?;
                let ran = self.run(workspace, request).await?;
                if let Some(shelf) = shelf {
                    shelf.put(workspace, &ran).await;
                }
                return Ok(ran);
            }
        };
        tracing::debug!(stage = %self.job.close[request.index].name, label = request.label, "gate stage has a stored result");
        let log = self.logs.join(request.log());
        let note = "[greenlit had this result stored, and did not run the command]";
        std::fs::write(&log, format!("{note}\n{}", ran.evidence.digest())).at(&log)?;
        let passed_over = PassedOver {
            index: request.index,
            shelf,
            forgives: request.forgives,
            end: ran.end,
            touched: ran.touched.clone(),
        };
        self.layer.0.lock().await.passed_over.push(passed_over);
        Ok(Ran {
            log: Some(request.log()),
            ..ran
        })
    }

    pub(crate) async fn run(
        &self,
        workspace: &Workspace,
        request: StageRequest<'_>,
    ) -> Result<Ran> {
        let stage = &self.job.close[request.index];
        let mut state = self.layer.0.lock().await;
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
                match self.start_services(workspace, request.label).await? {
                    Ok(started) => services.insert(started),
                    Err(why) => return Ok(Ran::prevented(&why)),
                }
            }
        };
        let is_due = |earlier: &mut PassedOver| {
            turn_of(self.job, earlier.index) < turn_of(self.job, request.index)
        };
        for earlier in passed_over.extract_if(.., is_due).collect::<Vec<_>>() {
            let timeout = self.job.close[earlier.index]
                .timeout
                .unwrap_or(crate::baseline::FIRST_TIMEOUT);
            let again = StageRequest {
                index: earlier.index,
                timeout,
                planted: &[],
                only: &[],
                forgives: earlier.forgives,
                probing: None,
                ..request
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
        let mut ran = self.run_now(workspace, services, request).await?;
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
