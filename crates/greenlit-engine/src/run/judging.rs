//! Asking the gate: about the baseline before any work, and about each candidate.

use std::path::Path;

use greenlit_core::event::{Event, Step, Task, TurnEnd};
use greenlit_core::ids::ObjectId;
use greenlit_core::job::guards;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Candidate, Exclusion, Judgement, LeftOut, Mended, StageRecord};
use greenlit_gate::{Baseline, Gate, Subject, Verdict};
use greenlit_git::Workspace;
use greenlit_worker::Worker;

use super::assignment::Assignment;
use super::setup::Install;
use super::{Runner, Stop};

impl Runner<'_> {
    /// Leaves the slot warm and the seed judged.
    pub(super) async fn measure_seed(&self, workspace: &mut Workspace) -> Result<Baseline, Stop> {
        let request = self.request;
        let mut baseline = self.measure_baseline(workspace).await?;
        let may_end_here =
            request.feedback.is_empty() && request.task.is_none() && request.question().is_none();
        let passes = baseline.verdict().is_green() || request.job.prepare.is_some();
        if may_end_here && passes && baseline.passes_from_storage(&request.job) {
            // What a check says can depend on the date, and `already-green` says that it passes now.
            match workspace.is_warm(&self.warm_key()) {
                true => workspace.enter_gate(&request.baseline).await?,
                false => self.build(workspace).await?,
            }
            baseline = self.measure(workspace, Results::Fresh).await?;
        }
        if baseline.fault.is_none() {
            self.calibrate().await?;
        }
        // A resumed run has its record of the seed already, unless that is where it stopped.
        if self.recorder.read(|state| state.attempts_started == 0) && request.question().is_none() {
            let verdict = match request.seed == request.baseline || baseline.fault.is_some() {
                true => baseline.verdict(),
                false => {
                    self.verdict(workspace, &baseline, &request.seed, None, "seed")
                        .await?
                }
            };
            self.recorder.record(Event::SeedJudged {
                judgement: verdict.into_record(),
            });
        }
        usable(baseline)
    }

    /// What each stage says of the baseline, and why the close cannot be used, if so.
    pub async fn measure_alone(&self) -> Result<(Judgement, Option<String>), Stop> {
        let mut workspace = self.lease().await?;
        let baseline = self.measure_baseline(&mut workspace).await?;
        workspace.close().await?;
        Ok((baseline.verdict().into_record(), baseline.fault))
    }

    /// Judges the request's seed, with no worker.
    pub async fn judge_seed(
        &self,
        approved_by: Option<String>,
        label: &str,
    ) -> Result<Verdict, Stop> {
        let mut workspace = self.lease().await?;
        let baseline = usable(self.measure_baseline(&mut workspace).await?)?;
        self.calibrate().await?;
        self.step(Step::Subject);
        let verdict = self
            .verdict(
                &mut workspace,
                &baseline,
                &self.request.seed,
                approved_by,
                label,
            )
            .await?;
        workspace.close().await?;
        Ok(verdict)
    }

    pub(super) async fn judge(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        candidate: &Candidate,
    ) -> Result<(), Stop> {
        // A plan can end after a turn that was cut short, whose work is then on the branch and was never looked at.
        if self
            .recorder
            .read(|state| state.candidate.as_ref() != Some(candidate))
        {
            workspace
                .deliver(&candidate.commit, &self.request.branch())
                .await?;
            self.recorder.record(Event::Frozen {
                candidate: candidate.clone(),
            });
        }
        let (known, attempt) = self.recorder.read(|state| {
            (
                state.judgement_of(&candidate.tree).cloned(),
                state.attempts_started,
            )
        });
        let (judgement, again) = match (self.leak_in(candidate), known) {
            (Some(leak), _) => (leak.into_record(), false),
            (None, Some(judgement)) => (judgement, true),
            (None, None) => (
                self.verdict(
                    workspace,
                    baseline,
                    &candidate.commit,
                    None,
                    &format!("attempt-{attempt}"),
                )
                .await?
                .into_record(),
                false,
            ),
        };
        self.recorder.record(Event::Judged { judgement, again });
        Ok(())
    }

    /// The worker, if one is needed, goes on in the same layer, which has whatever `prepare` installed.
    pub(super) async fn prepare(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        worker: &dyn Worker,
    ) -> Result<(), Stop> {
        let (request, line) = (
            self.request,
            self.request.job.prepare.as_deref().unwrap_or_default(),
        );
        workspace.enter_work(&request.seed).await?;
        self.step(Step::Prepare);
        let passed = Install::new("prepare", line, workspace)
            .run(self, workspace)
            .await?;
        passed.map_err(|said| Stop::Red(Outcome::SetupRed, said))?;
        let whole = self
            .recorder
            .read(|state| Assignment::of(state, baseline, Task::Work));
        let mut candidate = self
            .freeze(workspace, worker, &whole, (&TurnEnd::Finished, Vec::new()))
            .await?;
        if let Some(Mended { green, .. }) = request
            .mended
            .as_ref()
            .filter(|mended| mended.prepared == candidate.tree)
            && workspace.fetch(green).await.is_ok()
        {
            self.note(
                "`prepare` made the same change as before, so the work that was done on it then is judged again."
                    .into(),
            );
            let tree = workspace.tree_of(green).await?;
            candidate = Candidate {
                commit: green.clone(),
                changes: workspace.changes(&tree).await?,
                tree,
                ..candidate
            };
            workspace.deliver(green, &request.branch()).await?;
            workspace.discard_work();
            self.recorder.record(Event::Frozen {
                candidate: candidate.clone(),
            });
        }
        let verdict = match self.leak_in(&candidate) {
            None if candidate.commit == request.seed => {
                let dropped =
                    candidate.left_out.first.iter().find(|left| {
                        !matches!(left.why, Exclusion::Ignored | Exclusion::SetupOutput)
                    });
                let why = |left: &LeftOut| {
                    format!(
                        "Nothing that `prepare` changed can be kept. It changed {}: {}.",
                        left.path, left.why
                    )
                };
                dropped.map_or(Ok(None), |left| {
                    Err(Stop::Red(Outcome::SetupRed, why(left)))
                })?
            }
            None => Some(
                self.verdict(workspace, baseline, &candidate.commit, None, "prepare")
                    .await?,
            ),
            leak => leak,
        };
        self.recorder.record(Event::Prepared {
            judged: verdict.map(|verdict| (candidate, verdict.into_record())),
        });
        Ok(())
    }

    pub(super) fn leak_in(&self, candidate: &Candidate) -> Option<Verdict> {
        let leaks = candidate
            .left_out
            .first
            .iter()
            .filter(|left| left.why == Exclusion::Secret);
        let leaks: Vec<&str> = leaks.map(|left| left.path.as_str()).collect();
        (!leaks.is_empty()).then(|| Verdict::leaking(&self.request.job, &candidate.tree, &leaks))
    }

    async fn measure_baseline(&self, workspace: &mut Workspace) -> Result<Baseline, Stop> {
        self.check_guards(workspace).await?;
        if !workspace.is_warm(&self.warm_key()) {
            self.build(workspace).await?;
        }
        self.step(Step::Seed);
        self.measure(workspace, Results::Recalled).await
    }

    /// Where the slot is not warm yet, what the close builds here becomes part of the warm layer.
    async fn measure(&self, workspace: &mut Workspace, results: Results) -> Result<Baseline, Stop> {
        let key = self.warm_key();
        let was_warm = workspace.is_warm(&key);
        let on_step = |step| self.step(step);
        let mut baseline = results
            .of(self.gate(workspace, &on_step))
            .measure(workspace, !was_warm)
            .await?;
        // A layer that the close cannot run on is not worth keeping: the next run tries `setup` again.
        if baseline.fault.is_some() {
            return Ok(baseline);
        }
        if !was_warm {
            workspace.seal_warm(&key).await?;
        }
        if self.host.hidden.folders().next().is_some() {
            workspace.enter_built().await?;
            results
                .of(self.gate(workspace, &on_step))
                .measure_hidden(workspace, &mut baseline)
                .await?;
        }
        Ok(baseline)
    }

    /// A receipt is checked by the job that it was given for, whatever that guards.
    async fn check_guards(&self, workspace: &Workspace) -> Result<(), Stop> {
        let baseline = workspace.list(&self.request.baseline).await?;
        let seed = workspace.list(&self.request.seed).await?;
        let files: Vec<&Path> = baseline
            .keys()
            .chain(seed.keys())
            .map(AsRef::as_ref)
            .collect();
        match guards::unmatched(&self.request.job, &files).filter(|_| self.host.recorded.is_none())
        {
            Some(why) => Err(Stop::Red(Outcome::CloseRed, format!("The job's {why}."))),
            None => Ok(()),
        }
    }

    async fn verdict(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        commit: &ObjectId,
        approved_by: Option<String>,
        label: &str,
    ) -> Result<Verdict, Stop> {
        let subject = Subject::of(workspace, baseline, commit, approved_by).await?;
        // A green of the baseline's own tree is an `already-green` by another name.
        let is_unchanged =
            workspace.tree_of(commit).await? == workspace.tree_of(&self.request.baseline).await?;
        let results = if is_unchanged {
            Results::Fresh
        } else {
            Results::Recalled
        };
        let on_step = |step| self.step(step);
        Ok(results
            .of(self.gate(workspace, &on_step))
            .judge(workspace, baseline, &subject, label)
            .await?)
    }

    /// For a step of a plan: the first of these stages that is red.
    pub(super) async fn first_red(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        commit: &ObjectId,
        stages: &[usize],
        label: &str,
    ) -> Result<Option<StageRecord>, Stop> {
        let subject = Subject::of(workspace, baseline, commit, None).await?;
        Ok(self
            .gate(workspace, &|step| self.step(step))
            .check(workspace, baseline, &subject, stages, label)
            .await?)
    }
}

/// Whether a stored result may stand in for a stage.
#[derive(Clone, Copy)]
enum Results {
    Recalled,
    Fresh,
}

impl Results {
    fn of(self, mut gate: Gate<'_>) -> Gate<'_> {
        gate.cache
            .iter_mut()
            .for_each(|cache| cache.is_refreshed = matches!(self, Self::Fresh));
        gate
    }
}

fn usable(baseline: Baseline) -> Result<Baseline, Stop> {
    baseline.fault.clone().map_or(Ok(baseline), |fault| {
        Err(Stop::Red(Outcome::CloseRed, fault))
    })
}
