//! The close as measured before any work: what later runs are compared with, and what they may not
//! touch.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use greenlit_core::event::Step;
use greenlit_core::job::{Job, Kind, Stage};
use greenlit_core::record::{Judgement, StageRecord, StageStatus};
use greenlit_git::Workspace;
use greenlit_sandbox::End;

use crate::cache::Shelf;
use crate::grade::{Grader, Owed, Red};
use crate::protect::Protection;
use crate::seed::Unusable;
use crate::setup::Layers;
use crate::stability::History;
use crate::stage::{Ran, StageRequest};
use crate::{Error, Gate, Result, TIMES_THE_SEED, Tree, Verdict, excuses, seed};

/// For a stage with no `timeoutMs`, where there is no earlier time to go by.
pub(crate) const FIRST_TIMEOUT: Duration = Duration::from_mins(30);
const SHORTEST_TIMEOUT: Duration = Duration::from_mins(1);
/// For a stage that may have stopped early at the seed, or that compiles and so may have to
/// rebuild.
const CAUTIOUS_TIMEOUT: Duration = Duration::from_mins(10);

pub struct Baseline {
    pub(crate) tree: Tree,
    pub(crate) stages: Vec<AtBaseline>,
    /// Why the close cannot be used: a stage cannot run, or grades nothing.
    pub fault: Option<Unusable>,
    pub(crate) layers: tokio::sync::Mutex<Layers>,
    history: Mutex<History>,
}

pub(crate) struct AtBaseline {
    pub record: StageRecord,
    pub ran: Ran,
    pub protection: Protection,
}

impl AtBaseline {
    /// Whether `ran` says that more tests fail than here, under a runner that is not read. Some
    /// test programs exit with 0 whatever happens.
    pub fn announces_fewer_failures_than(&self, stage: &Stage, ran: &Ran) -> bool {
        let allowed = if self.ran.end == End::Exited(0) {
            self.ran.announced
        } else {
            u64::MAX
        };
        self.protection.names_tests
            && !self.protection.has_a_census()
            && stage.expect == 0
            && ran.announced > allowed
    }
}

pub(crate) fn not_run(stage: &Stage, because: &str) -> StageRecord {
    StageRecord::new(
        &stage.name,
        StageStatus::NotRun,
        format!("not run, because `{because}` did not pass"),
    )
}

impl Gate<'_> {
    /// Runs the stages that are not hidden on the baseline. With `builds`, the live layer holds
    /// that, and is about to become the warm one. Without, no layer is live, and none is laid out
    /// where stored results say all.
    pub async fn measure(&self, workspace: &mut Workspace, builds: bool) -> Result<Baseline> {
        let unmeasured = |stage: &Stage| AtBaseline {
            record: StageRecord::new(&stage.name, StageStatus::NotRun, "not run".into()),
            ran: Ran::nothing(),
            protection: Protection::default(),
        };
        let stages = self.job.close.iter().map(unmeasured).collect();
        let tree = Tree::of(workspace, workspace.baseline()).await?;
        let mut baseline = Baseline {
            tree,
            stages,
            fault: None,
            layers: Default::default(),
            history: Mutex::default(),
        };
        let measured = self
            .measure_each(workspace, &mut baseline, false, builds)
            .await;
        self.layer.leave().await;
        if let Some(red) = baseline
            .stages
            .iter()
            .position(|stage| stage.record.status == StageStatus::Red)
        {
            baseline.remember_failures(self.job, red, &baseline.stages[red].ran.census);
        }
        measured.map(|()| baseline)
    }

    /// Runs the hidden stages. Nothing that they build may reach a worker, so the live layer must
    /// be the gate's own.
    pub async fn measure_hidden(
        &self,
        workspace: &mut Workspace,
        baseline: &mut Baseline,
    ) -> Result<()> {
        let measured = async {
            // The warm layer has the files that the other stages make, but not what they put into a
            // service.
            let needed = |stage: &Stage| {
                self.job
                    .close
                    .iter()
                    .any(|other| other.is_hidden() && other.needs.contains(&stage.name))
            };
            for (index, stage) in self
                .job
                .close
                .iter()
                .enumerate()
                .filter(|_| !self.job.services.is_empty())
            {
                if !stage.is_hidden() && needed(stage) {
                    self.recall_or_run(
                        workspace,
                        baseline,
                        self.seed_request(baseline, index),
                        |_, _| true,
                    )
                    .await?;
                }
            }
            self.measure_each(workspace, baseline, true, false).await
        };
        let measured = measured.await;
        self.layer.leave().await;
        measured
    }

    fn seed_request<'a>(&self, baseline: &'a Baseline, index: usize) -> StageRequest<'a> {
        let timeout = self.job.close[index].timeout.unwrap_or(FIRST_TIMEOUT);
        let forgives = baseline.forgives(self.job, index);
        StageRequest {
            index,
            tree: &baseline.tree,
            timeout,
            label: "seed",
            planted: &[],
            only: &[],
            forgives,
            probing: None,
        }
    }

    /// A stage behind a red one is tried too: it has a census to give, and a mistake in it costs
    /// nothing yet.
    async fn measure_each(
        &self,
        workspace: &mut Workspace,
        baseline: &mut Baseline,
        hidden: bool,
        builds: bool,
    ) -> Result<()> {
        for (index, stage) in self
            .job
            .close
            .iter()
            .enumerate()
            .filter(|(_, stage)| stage.is_hidden() == hidden)
        {
            let records = baseline.stages.iter().map(|stage| &stage.record);
            let failed: Vec<&StageRecord> = records
                .filter(|record| record.status == StageStatus::Red)
                .collect();
            let is_unmet = |name: &&String| {
                baseline.stages.iter().any(|other| {
                    other.record.name == **name && other.record.status != StageStatus::Green
                })
            };
            let unmet = stage.needs.iter().find(is_unmet).or(failed
                .last()
                .map(|red| &red.name)
                .filter(|_| baseline.fault.is_some()));
            let unmet = unmet.cloned();
            let after_red = baseline.stages[..index]
                .iter()
                .any(|earlier| earlier.record.status == StageStatus::Red);
            if unmet.is_none() {
                (self.on_step)(Step::Stage {
                    stage: stage.name.clone(),
                });
                // A new warm layer needs what the stage builds.
                let is_built = |workspace: &Workspace, ran: &Ran| {
                    !ran.census
                        .runners
                        .iter()
                        .filter_map(|name| name.runner())
                        .any(|runner| runner.builds_in_home)
                        && ran
                            .outputs
                            .iter()
                            .all(|path| workspace.metadata(path).is_some())
                };
                let fits = |workspace: &Workspace, ran: &Ran| !builds || is_built(workspace, ran);
                let ran = self
                    .recall_or_run(
                        workspace,
                        baseline,
                        self.seed_request(baseline, index),
                        fits,
                    )
                    .await?;
                ran.mishap
                    .clone()
                    .map_or(Ok(()), |why| Err(Error::Unserved(why)))?;
                baseline.stages[index].ran = ran;
            }
            let ran = &baseline.stages[index].ran;
            let protection = Protection::of(
                self.job,
                stage,
                &ran.census,
                workspace,
                &baseline.tree.files,
            )
            .await?;
            if let Some(unmet) = unmet {
                baseline.stages[index].record = not_run(stage, &unmet);
                baseline.stages[index].protection = protection;
                continue;
            }
            let mut record = Grader {
                job: self.job,
                baseline,
                workspace,
            }
            .grade(index, &baseline.tree, ran, Owed::All(&ran.census))
            .await?;
            if let (Kind::NewTests, StageStatus::Green) = (&stage.kind, record.status) {
                Red::plain("there is no new test yet", Vec::new()).mark(stage, &mut record, None);
            }
            if let (Kind::Rubric(_), StageStatus::Green) = (&stage.kind, record.status) {
                Red::plain("the judge is not asked before any change", Vec::new()).mark(
                    stage,
                    &mut record,
                    None,
                );
            }
            let schema_fault =
                crate::kinds::file::schema_fault(stage, workspace, &baseline.tree).await?;
            let schema_fault =
                schema_fault
                    .or(crate::kinds::texts::fault(stage, workspace, &baseline.tree).await?);
            let blind =
                excuses::fault(self.job, stage, ran).filter(|_| baseline.forgives(self.job, index));
            if let Some(Unusable {
                why,
                grades_nothing,
            }) = schema_fault
                .or(blind)
                .map(Unusable::new)
                .or_else(|| seed::fault(stage, ran, after_red, self.job.close.len() == 1))
            {
                baseline.fault = Some(Unusable {
                    why: format!("The stage `{}` {why}.", stage.name),
                    grades_nothing,
                });
                Shelf::of(self, baseline, &baseline.tree, index).inspect(|shelf| shelf.clear());
                Red::plain(why, Vec::new()).mark(stage, &mut record, Some(&ran.evidence));
            }
            baseline.stages[index].record = record;
            baseline.stages[index].protection = protection;
        }
        Ok(())
    }
}

impl Baseline {
    /// Whether this rests on a stored result, and no check fails but those that ask for a change.
    pub fn passes_from_storage(&self, job: &Job) -> bool {
        let records = || self.stages.iter().map(|stage| &stage.record);
        records().any(|record| record.cached)
            && job
                .close
                .iter()
                .zip(records())
                .all(|(stage, record)| stage.is_sound(record))
    }

    pub fn verdict(&self) -> Verdict {
        let stages = self
            .stages
            .iter()
            .map(|stage| stage.record.clone())
            .collect();
        Verdict(Judgement::new(self.tree.id.clone(), stages))
    }

    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A stage's time limit: its own, or else a multiple of its time here.
    pub fn timeout(&self, job: &Job, index: usize) -> Duration {
        let stage = &job.close[index];
        let ran = &self.stages[index].ran;
        let compiles = self.stages[index].protection.compiles;
        let ran_through = ran.end == End::Exited(stage.expect) || ran.census.tally().passed > 0;
        let least = match ran.end {
            End::Exited(_) if ran_through && !compiles => SHORTEST_TIMEOUT,
            End::Exited(_) => CAUTIOUS_TIMEOUT,
            _ => FIRST_TIMEOUT,
        };
        let scaled = Duration::from_mins((ran.elapsed * TIMES_THE_SEED).as_secs().div_ceil(60));
        stage.timeout.unwrap_or(scaled.max(least))
    }

    pub(crate) fn cold_timeout(&self, job: &Job, index: usize) -> Duration {
        job.close[index]
            .timeout
            .unwrap_or(self.timeout(job, index).max(FIRST_TIMEOUT))
    }

    /// The scripts that the visible stages and `setup` run, which are protected.
    pub fn scripts(&self, job: &Job) -> std::collections::BTreeSet<String> {
        let visible = self
            .stages
            .iter()
            .zip(&job.close)
            .filter(|(_, stage)| !stage.is_hidden());
        let scripts = visible
            .flat_map(|(stage, _)| &stage.protection.scripts)
            .filter(|path| !job.unprotect.matches(path));
        scripts
            .map(|path| path.to_string_lossy().into_owned())
            .collect()
    }

    /// Whether some stage reads each test's result.
    pub fn has_a_census(&self) -> bool {
        self.stages
            .iter()
            .any(|stage| stage.protection.has_a_census())
    }

    /// An example of each marker that would silence this stage's checkers.
    pub fn markers(&self, index: usize) -> Vec<&'static str> {
        self.stages[index]
            .protection
            .markers
            .iter()
            .map(|markers| markers.example)
            .collect()
    }
}
