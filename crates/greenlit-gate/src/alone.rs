//! Running a few of a stage's tests by themselves: those that failed last time, ahead of a slow
//! suite.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use greenlit_core::event::Step;
use greenlit_core::job::{Kind, Stage};
use greenlit_core::record::{Defence, StageRecord, StageStatus};
use greenlit_ecosystem::census::{Case, Census, RunnerName, Status};
use greenlit_git::Workspace;
use greenlit_sandbox::End;

use crate::baseline::not_run;
use crate::cache::Shelf;
use crate::grade::Red;
use crate::judge::{Pass, Trial};
use crate::stage::{Ran, StageRequest};
use crate::{Result, Tree};

/// Below this, a run ahead costs about as much as it could save.
pub const SLOW: Duration = Duration::from_secs(3);
/// The names go into one argument, and Linux limits that to 128 KiB.
pub const MOST_NAME_BYTES: usize = 32 << 10;

/// Some tests, and the names that make a runner pick them.
#[derive(Clone, Default)]
pub struct Selection {
    pub ids: BTreeSet<String>,
    /// Empty where the runner cannot be told.
    pub names: Vec<String>,
}

impl Selection {
    /// `None` where a runner cannot be told them all.
    pub fn exactly(tests: &[&Case]) -> Option<Self> {
        let names: BTreeSet<&String> = tests.iter().map(|case| &case.name).collect();
        let can_be_told = tests.iter().all(|case| {
            case.runner != RunnerName::OTHER && !case.name.is_empty() && !case.name.contains('\n')
        });
        let fits = names.iter().map(|name| name.len() + 4).sum::<usize>() <= MOST_NAME_BYTES;
        (can_be_told && fits).then(|| Self {
            ids: tests.iter().map(|case| case.id.clone()).collect(),
            names: names.into_iter().cloned().collect(),
        })
    }

    /// A test often builds on those above it in its file, so they are named too.
    pub fn of(census: &Census, ids: BTreeSet<String>) -> Self {
        let (mut above, mut names): (BTreeMap<&Path, Vec<&String>>, BTreeSet<&String>) =
            Default::default();
        for case in census
            .cases
            .iter()
            .filter(|case| case.runner != RunnerName::OTHER && !case.name.is_empty())
        {
            if ids.contains(&case.id) {
                names.extend(
                    case.file()
                        .and_then(|file| above.remove(file))
                        .into_iter()
                        .flatten()
                        .chain([&case.name]),
                );
            } else if let Some(file) = case.file() {
                above.entry(file).or_default().push(&case.name);
            }
        }
        let fits = names.iter().map(|name| name.len() + 4).sum::<usize>() <= MOST_NAME_BYTES;
        Self {
            names: names
                .into_iter()
                .filter(|name| fits && !name.contains('\n'))
                .cloned()
                .collect(),
            ids,
        }
    }
}

/// Whether a stage is judged test by test, and its tests may be named to the worker.
pub fn goes_by_tests(stage: &Stage) -> bool {
    matches!(
        stage.kind,
        Kind::Command | Kind::NoRegressions | Kind::NewTests
    ) && stage.expect == 0
        && !stage.is_hidden()
}

impl Trial<'_> {
    /// One stage on a clean layer, after the stages before it. `None` if one of those does worse
    /// than at the baseline.
    pub async fn alone(
        &self,
        workspace: &mut Workspace,
        tree: &Tree,
        index: usize,
        only: &[String],
        label: &str,
    ) -> Result<Option<Ran>> {
        self.enter(workspace, tree).await?;
        for (earlier, stage) in self.gate.job.close[..index].iter().enumerate() {
            if stage.is_hidden() || stage.cmd.is_empty() {
                continue;
            }
            let request = self.request(earlier, tree, label);
            let then = &self.baseline.stages[earlier].ran;
            let end = self.gate.run(workspace, request).await?.end;
            if end != End::Exited(stage.expect)
                && (end != then.end || self.gate.job.close[index].needs.contains(&stage.name))
            {
                return Ok(None);
            }
        }
        Ok(Some(
            self.gate
                .run(
                    workspace,
                    StageRequest {
                        only,
                        forgives: false,
                        ..self.request(index, tree, label)
                    },
                )
                .await?,
        ))
    }

    /// A red pass, if a test that failed last time fails again. Nothing that passes here counts.
    pub async fn failed_first(&self, workspace: &mut Workspace) -> Result<Option<Pass>> {
        let close = &self.gate.job.close;
        let tree = &self.subject.tree;
        let Some((index, last)) = self.baseline.history().failed_last.clone() else {
            return Ok(None);
        };
        let time = |index: usize| self.baseline.stages[index].ran.elapsed;
        // A run ahead has to build all the same.
        let saved = time(index).saturating_sub(self.baseline.stages[index].ran.building);
        let is_worth_it = saved >= SLOW && (0..index).map(time).sum::<Duration>() < saved / 2;
        if !close[index].failed_first || last.names.is_empty() || !is_worth_it {
            return Ok(None);
        }
        if let Some(shelf) = Shelf::of(self.gate, self.baseline, tree, index)
            && shelf.take(workspace, 0).await.is_some()
        {
            return Ok(None);
        }
        (self.gate.on_step)(Step::FailedFirst {
            stage: close[index].name.clone(),
        });
        let label = format!("{}-first", self.label);
        let Some(ran) = self
            .alone(workspace, tree, index, &last.names, &label)
            .await?
        else {
            return Ok(None);
        };
        let failed = ran
            .census
            .cases
            .iter()
            .filter(|case| case.status == Status::Failed && last.ids.contains(&case.id));
        let ids: BTreeSet<&String> = failed
            .map(|case| &case.id)
            .filter(|id| !self.baseline.excuses(self.gate.job, id))
            .collect();
        if ids.is_empty() || ran.mishap.is_some() {
            return Ok(None);
        }
        let summary = "tests that failed last time fail again, so the others were not run";
        let caught_by = (ran.end == End::Exited(0)).then_some(Defence::Census);
        let red = Red {
            caught_by,
            ..Red::plain(
                summary,
                ids.iter().map(|id| format!("FAILED {id}")).collect(),
            )
        };
        let mut records: Vec<StageRecord> = close
            .iter()
            .map(|stage| not_run(stage, &close[index].name))
            .collect();
        records[index] = StageRecord {
            status: StageStatus::Red,
            ..ran.record(&close[index])
        };
        red.mark(&close[index], &mut records[index], Some(&ran.evidence));
        self.suspect(index, &ran.census);
        Ok(Some(Pass {
            records,
            ran: [(index, ran)].into(),
        }))
    }
}
