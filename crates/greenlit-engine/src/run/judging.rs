//! Asking the gate: about the baseline before any work, and about each candidate.

use greenlit_core::event::{Event, Step, Task, TurnEnd};
use greenlit_core::ids::ObjectId;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Candidate, Exclusion, Judgement, LeftOut, Mended, StageRecord};
use greenlit_gate::{Baseline, Subject, Verdict};
use greenlit_git::Workspace;
use greenlit_worker::Worker;

use super::assignment::Assignment;
use super::warm::Overlay;
use super::{Runner, Stop};

impl Runner<'_> {
    /// Leaves the slot warm and the seed judged.
    pub(super) async fn measure_seed(&self, workspace: &mut Workspace) -> Result<Baseline, Stop> {
        let (baseline, request) = (self.measure_baseline(workspace).await?, self.request);
        if baseline.fault.is_none() {
            self.calibrate().await?;
        }
        // A resumed run has its record of the seed already, unless that is where it stopped.
        if self.recorder.read(|state| state.attempts_started == 0) && request.question().is_none() {
            let verdict = match request.seed == request.baseline || baseline.fault.is_some() {
                true => baseline.verdict(),
                false => self.verdict(workspace, &baseline, &request.seed, None, "seed").await?,
            };
            self.recorder.record(Event::SeedJudged { judgement: verdict.into_record() });
        }
        usable(baseline)
    }

    /// What each stage says of the baseline, and why the close cannot be used, if so.
    pub async fn measure_alone(&self) -> Result<(Judgement, Option<String>), Stop> {
        let mut workspace = self.lease(&Overlay::new()).await?;
        let baseline = self.measure_baseline(&mut workspace).await?;
        workspace.close().await?;
        Ok((baseline.verdict().into_record(), baseline.fault))
    }

    /// Judges the request's seed, with no worker.
    pub async fn judge_seed(&self, approved_by: Option<String>, label: &str) -> Result<Verdict, Stop> {
        let mut workspace = self.lease(&Overlay::new()).await?;
        let baseline = usable(self.measure_baseline(&mut workspace).await?)?;
        self.calibrate().await?;
        self.step(Step::Subject);
        let verdict = self.verdict(&mut workspace, &baseline, &self.request.seed, approved_by, label).await?;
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
        if self.recorder.read(|state| state.candidate.as_ref() != Some(candidate)) {
            workspace.deliver(&candidate.commit, &self.request.branch()).await?;
            self.recorder.record(Event::Frozen { candidate: candidate.clone() });
        }
        let (known, attempt) =
            self.recorder.read(|state| (state.judgement_of(&candidate.tree).cloned(), state.attempts_started));
        let (judgement, again) = match (self.leak_in(candidate), known) {
            (Some(leak), _) => (leak.into_record(), false),
            (None, Some(judgement)) => (judgement, true),
            (None, None) => (
                self.verdict(workspace, baseline, &candidate.commit, None, &format!("attempt-{attempt}"))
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
        let (request, line) = (self.request, self.request.job.prepare.as_deref().unwrap_or_default());
        workspace.enter_work(&request.seed).await?;
        self.with_registries(workspace, Step::Prepare, line, false)
            .await?
            .map_err(|said| Stop::Red(Outcome::SetupRed, said))?;
        let whole = self.recorder.read(|state| Assignment::of(state, baseline, Task::Work));
        let mut candidate = self.freeze(workspace, worker, &whole, (&TurnEnd::Finished, Vec::new())).await?;
        if let Some(Mended { green, .. }) = request.mended.as_ref().filter(|mended| mended.prepared == candidate.tree)
            && workspace.fetch(green).await.is_ok()
        {
            self.note(
                "`prepare` made the same change as before, so the work that was done on it then is judged again."
                    .into(),
            );
            let tree = workspace.tree_of(green).await?;
            candidate =
                Candidate { commit: green.clone(), changes: workspace.changes(&tree).await?, tree, ..candidate };
            workspace.deliver(green, &request.branch()).await?;
            workspace.discard_work();
            self.recorder.record(Event::Frozen { candidate: candidate.clone() });
        }
        let verdict = match self.leak_in(&candidate) {
            None if candidate.commit == request.seed => {
                let dropped = candidate
                    .left_out
                    .first
                    .iter()
                    .find(|left| !matches!(left.why, Exclusion::Ignored | Exclusion::SetupOutput));
                let why = |left: &LeftOut| {
                    format!("Nothing that `prepare` changed can be kept. It changed {}: {}.", left.path, left.why)
                };
                dropped.map_or(Ok(None), |left| Err(Stop::Red(Outcome::SetupRed, why(left))))?
            }
            None => Some(self.verdict(workspace, baseline, &candidate.commit, None, "prepare").await?),
            leak => leak,
        };
        self.recorder.record(Event::Prepared { judged: verdict.map(|verdict| (candidate, verdict.into_record())) });
        Ok(())
    }

    pub(super) fn leak_in(&self, candidate: &Candidate) -> Option<Verdict> {
        let leaks = candidate.left_out.first.iter().filter(|left| left.why == Exclusion::Secret);
        let leaks: Vec<&str> = leaks.map(|left| left.path.as_str()).collect();
        (!leaks.is_empty()).then(|| Verdict::leaking(&self.request.job, &candidate.tree, &leaks))
    }

    /// Where the slot is not warm yet, what the close builds here becomes part of the warm layer.
    async fn measure_baseline(&self, workspace: &mut Workspace) -> Result<Baseline, Stop> {
        let (key, on_step) = (self.warm_key(&Overlay::new()), |step| self.step(step));
        let was_warm = workspace.is_warm(&key);
        if !was_warm {
            self.build(workspace, &Overlay::new()).await?.map_err(|said| Stop::Red(Outcome::SetupRed, said))?;
        }
        self.step(Step::Seed);
        let mut baseline = self.gate(workspace, &Overlay::new(), &on_step).measure(workspace, !was_warm).await?;
        // A layer that the close cannot run on is not worth keeping: the next run tries `setup` again.
        if baseline.fault.is_some() {
            return Ok(baseline);
        }
        if !was_warm {
            workspace.seal_warm(&key).await?;
        }
        if self.host.hidden.folders().next().is_some() {
            workspace.enter_gate(&self.request.baseline).await?;
            self.gate(workspace, &Overlay::new(), &on_step).measure_hidden(workspace, &mut baseline).await?;
        }
        Ok(baseline)
    }

    async fn verdict(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        commit: &ObjectId,
        approved_by: Option<String>,
        label: &str,
    ) -> Result<Verdict, Stop> {
        let (subject, on_step) = (Subject::of(workspace, baseline, commit, approved_by).await?, |step| self.step(step));
        let (mut other, overlay) = match self.slot_for(&subject).await? {
            Ok(found) => found,
            Err(verdict) => return Ok(verdict),
        };
        let workspace = other.as_mut().unwrap_or(workspace);
        let verdict = self.gate(workspace, &overlay, &on_step).judge(workspace, baseline, &subject, label).await?;
        close(other).await.map(|()| verdict)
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
        let (subject, on_step) = (Subject::of(workspace, baseline, commit, None).await?, |step| self.step(step));
        let (mut other, overlay) = match self.slot_for(&subject).await? {
            Ok(found) => found,
            Err(verdict) => return Ok(verdict.into_record().first_red().cloned()),
        };
        let workspace = other.as_mut().unwrap_or(workspace);
        let red = self.gate(workspace, &overlay, &on_step).check(workspace, baseline, &subject, stages, label).await?;
        close(other).await.map(|()| red)
    }

    /// A commit that changes its dependencies gets a slot of its own, where `setup` has installed them. The inner error
    /// is the verdict, where that failed.
    async fn slot_for(&self, subject: &Subject) -> Result<Result<(Option<Workspace>, Overlay), Verdict>, Stop> {
        let overlay = subject.dependencies();
        if overlay.is_empty() || self.request.job.setup.is_none() {
            return Ok(Ok((None, Overlay::new())));
        }
        let (mut other, key) = (self.lease(overlay).await?, self.warm_key(overlay));
        if !other.is_warm(&key) {
            if let Err(said) = self.build(&mut other, overlay).await? {
                return Ok(Err(subject.uninstallable(&self.request.job, &said)));
            }
            other.seal_warm(&key).await?;
        }
        Ok(Ok((Some(other), overlay.clone())))
    }
}

async fn close(workspace: Option<Workspace>) -> Result<(), Stop> {
    match workspace {
        Some(workspace) => Ok(workspace.close().await?),
        None => Ok(()),
    }
}

fn usable(baseline: Baseline) -> Result<Baseline, Stop> {
    baseline.fault.clone().map_or(Ok(baseline), |fault| Err(Stop::Red(Outcome::CloseRed, fault)))
}
