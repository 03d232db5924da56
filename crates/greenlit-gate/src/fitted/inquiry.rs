//! Applying the defences to a candidate, one stage at a time.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use greenlit_core::event::Step;
use greenlit_core::job::{Intent, Kind};
use greenlit_core::record::{Defence, Guard};
use greenlit_fs::blocking;
use greenlit_git::Workspace;

use super::change::Change;
use super::conclusion::conclude;
use super::findings::Findings;
use super::probes::{Plan, Probed, Probing, Report};
use super::repaired::Repaired;
use super::{Outcome, needless, reader, replay, undo};
use crate::alone::goes_by_tests;
use crate::judge::{Pass, Trial};
use crate::stage::{Ran, StageRequest};
use crate::{Result, is_on};

/// The probes stop themselves well within this, unless a replay hangs where it cannot be stopped.
const LEAST_TIME_TO_PROBE: Duration = Duration::from_mins(1);

/// A run of some of a stage's tests, on the candidate with some files laid over it.
pub struct Variant<'a> {
    pub planted: &'a [(PathBuf, String)],
    /// Empty for all.
    pub only: &'a [String],
    pub probing: Option<Probing>,
    /// In place of the candidate.
    pub is_on_the_seed: bool,
    pub defence: Defence,
}

/// The defences at work on one stage that runs tests.
pub struct Inquiry<'a> {
    pub(super) trial: &'a Trial<'a>,
    pub(super) index: usize,
    pub(super) change: Arc<Change>,
    pub(super) repaired: Arc<Repaired>,
    /// Set while the live layer has what the stages before this one make: whether that is of the seed.
    laid_out: Option<bool>,
}

impl<'a> Inquiry<'a> {
    /// Notes on each stage which defences reached the change. A change with no code has no notes.
    pub async fn hold(
        trial: &'a Trial<'a>,
        workspace: &mut Workspace,
        own: &mut Pass,
        findings: &mut Findings<'_>,
    ) -> Result<()> {
        let close = &trial.gate.job.close;
        let runs_tests = |index: &usize| {
            goes_by_tests(&close[*index]) && trial.baseline.stages[*index].protection.covers_tests
        };
        let stages: Vec<usize> = own.ran.keys().copied().filter(runs_tests).collect();
        let intent = trial.gate.job.intent;
        if stages.is_empty() && intent != Some(Intent::Docs) {
            return Ok(());
        }
        let began = Instant::now();
        let change = Arc::new(Change::of(trial, workspace).await?);
        if intent == Some(Intent::Docs) {
            findings.take(0, replay::changes_to_code(&change));
            return Ok(());
        } else if !change.has_code() && change.deleted.is_empty() {
            return Ok(());
        }
        let mut inquiries = Vec::new();
        for index in stages {
            let repaired = Repaired::of(trial, workspace, index, &own.ran[&index].census).await?;
            inquiries.push(Self {
                trial,
                index,
                change: change.clone(),
                repaired: Arc::new(repaired),
                laid_out: None,
            });
        }
        for inquiry in inquiries
            .iter_mut()
            .filter(|_| intent == Some(Intent::Refactor))
        {
            let index = inquiry.index;
            let outcome = replay::compare(
                inquiry,
                workspace,
                &own.ran[&index],
                &mut own.records[index],
            )
            .await?;
            findings.note(index, &mut own.records[index], Defence::Replay, outcome);
        }
        if !change.has_code() {
            return Ok(());
        }
        // A stage whose tests the change did not touch has nothing to add to one whose tests it did.
        inquiries.sort_by_key(|inquiry| {
            (
                inquiry.repaired.names.is_empty(),
                own.ran[&inquiry.index].census.cases.is_empty(),
            )
        });
        let touched = inquiries
            .iter()
            .filter(|inquiry| !inquiry.repaired.names.is_empty());
        inquiries.truncate(touched.count().max(1));
        for inquiry in &mut inquiries {
            let ran = &own.ran[&inquiry.index];
            let started = Instant::now();
            inquiry.laid_out = None;
            let mut outcomes = inquiry.examine(workspace, ran).await?;
            // A refactor is meant to repair no test, so there is nothing for it to be fitted to.
            let has_no_aim = intent == Some(Intent::Refactor) && inquiry.repaired.names.is_empty();
            outcomes.retain(|(_, outcome)| !has_no_aim || outcome.is_ok());
            let record = &mut own.records[inquiry.index];
            outcomes.into_iter().for_each(|(defence, outcome)| {
                findings.note(inquiry.index, record, defence, outcome)
            });
            if !findings.shows_fitting()
                && !has_no_aim
                && let Some(outcome) = needless::find(inquiry, workspace, ran).await?
            {
                findings.note(inquiry.index, record, Defence::NeedlessCondition, outcome);
            }
            if !findings.shows_fitting() && inquiry.may_replay().is_ok() {
                record.undone = undo::each_part(inquiry, workspace, ran, started).await?;
            }
        }
        tracing::debug!(
            ms = began.elapsed().as_millis() as u64,
            "defences against fitted work"
        );
        if !findings.shows_fitting()
            && is_on(Defence::SecondReader)
            && let Some(outcome) = reader::consult(&inquiries, workspace).await?
        {
            let index = inquiries[0].index;
            findings.note(
                index,
                &mut own.records[index],
                Defence::SecondReader,
                outcome,
            );
        }
        Ok(())
    }

    async fn examine(
        &mut self,
        workspace: &mut Workspace,
        ran: &Ran,
    ) -> Result<Vec<(Defence, Outcome)>> {
        let probed = self.probe(workspace, ran).await?;
        let change = self.change.clone();
        let repaired = self.repaired.clone();
        let goal = self.trial.gate.goal.clone();
        let wants_a_test = matches!(self.trial.gate.job.close[self.index].kind, Kind::NewTests);
        Ok(blocking(move || conclude(&change, &repaired, &probed, &goal, wants_a_test)).await)
    }

    pub(super) fn may_replay(&self) -> std::result::Result<(), String> {
        self.repaired
            .are_known()
            .and_then(|()| self.is_safe_to_replay())
    }

    pub(super) fn probing(&self, records: bool) -> Option<Probing> {
        let tree = self.trial.subject.tree.id.as_str();
        let seed = u32::from_str_radix(&tree[..6], 16).unwrap_or_default();
        Some(Probing { seed, records })
    }

    /// A replay does what no test did, so it must not be able to reach anything that lasts.
    pub(super) fn is_safe_to_replay(&self) -> std::result::Result<(), String> {
        let gate = self.trial.gate;
        self.change.is_readable()?;
        let holds = &gate.sandbox.enforcement().holds;
        if !holds.contains(&Guard::Write) || !holds.contains(&Guard::Tcp) {
            Err(
                "calls are replayed only in a sandbox that closes your files and the network"
                    .into(),
            )
        } else if gate.job.close[self.index].network || !gate.job.shared_state().is_empty() {
            Err("calls are not replayed where they could reach the network or the host".into())
        } else {
            Ok(())
        }
    }

    /// One run of the repaired tests, with probes in them and in the changed functions.
    async fn probe(
        &mut self,
        workspace: &mut Workspace,
        ran: &Ran,
    ) -> Result<std::result::Result<Probed, String>> {
        if let Err(why) = self.may_replay() {
            return Ok(Err(why));
        }
        let change = self.change.clone();
        let repaired = self.repaired.clone();
        let kit = workspace.gate_folder();
        let (plan, planted) = blocking(move || Plan::of(&change, &repaired, &kit)).await;
        let mut probed = Probed {
            plan,
            report: Report::default(),
            has_run: true,
            has_passed: true,
        };
        if !planted.is_empty() {
            let only = self.repaired.names.clone();
            let variant = Variant {
                planted: &planted,
                only: &only,
                probing: self.probing(false),
                is_on_the_seed: false,
                defence: Defence::Neighbours,
            };
            let run = self.run(workspace, ran, variant).await?;
            let tally = run.census.tally();
            probed.has_run = tally.passed > 0 || !run.probed.entered.is_empty();
            probed.has_passed = tally.passed > 0 && tally.failed == 0;
            probed.report = run.probed;
        }
        Ok(Ok(probed))
    }

    /// Whether an earlier stage may make what this one needs. One that only tests or lints does not,
    /// unless the job says so.
    fn builds_on(&self, earlier: usize) -> bool {
        let close = &self.trial.gate.job.close;
        let then = &self.trial.baseline.stages[earlier];
        let only_checks = !then.protection.covers_tests || !then.ran.census.cases.is_empty();
        !close[earlier].is_hidden()
            && (!only_checks || close[self.index].needs.contains(&close[earlier].name))
    }

    /// `whole` is the run of this stage on the candidate as it is.
    pub(super) async fn run(
        &mut self,
        workspace: &mut Workspace,
        whole: &Ran,
        variant: Variant<'_>,
    ) -> Result<Ran> {
        let Variant {
            planted,
            only,
            probing,
            is_on_the_seed,
            defence,
        } = variant;
        let trial = self.trial;
        let tree = if is_on_the_seed {
            &trial.baseline.tree
        } else {
            &trial.subject.tree
        };
        let label = format!(
            "{}-{}",
            trial.label,
            probing.map_or("altered", |_| "probes")
        );
        (trial.gate.on_step)(Step::Defence {
            stage: trial.gate.job.close[self.index].name.clone(),
            defence,
        });
        if self.laid_out.replace(is_on_the_seed) != Some(is_on_the_seed) {
            trial.enter(workspace, tree).await?;
            for earlier in (0..self.index).filter(|earlier| self.builds_on(*earlier)) {
                trial
                    .gate
                    .run(workspace, trial.request(earlier, tree, &label))
                    .await?;
            }
        }
        let usual = trial.request(self.index, tree, &label);
        let request = StageRequest {
            planted,
            only,
            forgives: false,
            probing,
            timeout: usual.timeout.min(LEAST_TIME_TO_PROBE + whole.elapsed * 3),
            ..usual
        };
        trial.gate.run(workspace, request).await
    }
}
