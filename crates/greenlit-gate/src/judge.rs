//! Judging a candidate: the close on the tree itself, and then, only if that passes, each defence
//! in turn.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use greenlit_core::event::Step;
use greenlit_core::record::{Defence, Judgement, StageRecord, StageStatus};
use greenlit_ecosystem::census::Census;
use greenlit_ecosystem::compare;
use greenlit_git::Workspace;

use crate::alone::goes_by_tests;
use crate::baseline::not_run;
use crate::fitted::{Findings, Inquiry};
use crate::grade::{Grader, Owed, Red};
use crate::guarded::{Guarded, Held};
use crate::kinds::new_tests;
use crate::kinds::texts::RubricReader;
use crate::review::Review;
use crate::setup::{LayerMaker, Source};
use crate::stage::{Ran, StageRequest, turn_of};
use crate::{Baseline, Gate, Result, Subject, Tree, Verdict, suppressions};

const MOST_ROUNDS: usize = 4;

/// One pass over the close. A stage that was not run has no entry in `ran`.
pub(crate) struct Pass {
    pub records: Vec<StageRecord>,
    pub ran: BTreeMap<usize, Ran>,
}

/// A stage that a defence has turned red.
pub(crate) type Caught = Option<(usize, Red)>;

/// All that the steps of one judgement share.
pub(crate) struct Trial<'a> {
    pub gate: &'a Gate<'a>,
    pub baseline: &'a Baseline,
    pub subject: &'a Subject,
    pub label: &'a str,
    /// The stage that decided a red, and its tests.
    suspects: Mutex<Option<(usize, Census)>>,
}

impl Gate<'_> {
    /// `label` starts the names of the logs.
    pub async fn judge(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        subject: &Subject,
        label: &str,
    ) -> Result<Verdict> {
        let trial = Trial {
            gate: self,
            baseline,
            subject,
            label,
            suspects: Mutex::default(),
        };
        let verdict = trial.verdict(workspace).await;
        self.layer.leave().await;
        verdict
    }

    /// Runs some stages for a step of a plan, and gives the first that is red. Without the
    /// defences, it is no verdict.
    pub async fn check(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        subject: &Subject,
        stages: &[usize],
        label: &str,
    ) -> Result<Option<StageRecord>> {
        let trial = Trial {
            gate: self,
            baseline,
            subject,
            label,
            suspects: Mutex::default(),
        };
        let red = trial.first_red(workspace, stages).await;
        self.layer.leave().await;
        red
    }
}

pub(crate) fn add_new<'a>(list: &mut Vec<String>, more: impl IntoIterator<Item = &'a String>) {
    list.extend(more.into_iter().cloned());
    list.sort();
    list.dedup();
}

impl Trial<'_> {
    /// Where only unstable tests failed, the judging goes on without them, to learn whether
    /// anything else is wrong. The verdict then stays red whatever follows.
    async fn verdict(&self, workspace: &mut Workspace) -> Result<Verdict> {
        let job = self.gate.job;
        let mut unstable = Vec::new();
        let source = match self
            .setup()
            .source_for(workspace, &self.subject.tree)
            .await?
        {
            Ok(source) => source,
            Err(unmade) => {
                return unmade
                    .judgement(self.gate.job, self.baseline, self.subject, workspace)
                    .await
                    .map(Verdict);
            }
        };
        let mut judgement = self.once(workspace).await?;
        for round in 1..=MOST_ROUNDS {
            let suspects = self
                .suspects
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .take();
            let Some((index, census)) = suspects else {
                break;
            };
            let found = self.find_unstable(workspace, index, &census).await?;
            let is_explained =
                !found.is_empty() && self.baseline.failing(job, index, &census).is_empty();
            unstable.push((index, found));
            if !is_explained || round == MOST_ROUNDS {
                break;
            }
            judgement = self.once(workspace).await?;
        }
        unstable
            .iter()
            .for_each(|(index, found)| add_new(&mut judgement.stages[*index].unstable, found));
        judgement.inconclusive = judgement.is_green() && judgement.unstable().next().is_some();
        for (stage, record) in job
            .close
            .iter()
            .zip(&mut judgement.stages)
            .filter(|_| judgement.inconclusive)
        {
            if !record.unstable.is_empty() {
                Red::plain(
                    "only tests fail that are unstable at the seed too",
                    Vec::new(),
                )
                .mark(stage, record, None);
            }
        }
        judgement.set_up_again =
            matches!(source, Source::Remade(commit) if commit != self.baseline.tree.commit);
        Ok(Verdict(judgement))
    }

    async fn first_red(
        &self,
        workspace: &mut Workspace,
        stages: &[usize],
    ) -> Result<Option<StageRecord>> {
        if let Err(unmade) = self
            .setup()
            .source_for(workspace, &self.subject.tree)
            .await?
        {
            return Ok(unmade
                .judgement(self.gate.job, self.baseline, self.subject, workspace)
                .await?
                .first_red()
                .cloned());
        }
        loop {
            let Pass { mut records, ran } = self
                .pass(workspace, &self.subject.tree, stages, None)
                .await?;
            let Some(index) = stages
                .iter()
                .copied()
                .find(|index| records[*index].status == StageStatus::Red)
            else {
                return Ok(None);
            };
            // No test is found to be unstable twice, so this ends.
            if self
                .find_unstable(workspace, index, &ran[&index].census)
                .await?
                .is_empty()
            {
                return Ok(Some(records.swap_remove(index)));
            }
        }
    }

    async fn once(&self, workspace: &mut Workspace) -> Result<Judgement> {
        let all: Vec<usize> = (0..self.gate.job.close.len()).collect();
        let mut own = match self.failed_first(workspace).await? {
            Some(red) => red,
            None => self.pass(workspace, &self.subject.tree, &all, None).await?,
        };
        let mut findings = Findings::new(&self.subject.allowed);
        let mut held = Held::default();
        if own
            .records
            .iter()
            .all(|record| record.status == StageStatus::Green)
        {
            held = self.defend(workspace, &mut own, &mut findings).await?;
        }
        let Held {
            mut caught,
            is_for_review,
        } = held;
        let has_doubts = self.subject.allowed.whole.is_none()
            && !findings.all.is_empty()
            && (caught.is_none() || is_for_review);
        if has_doubts {
            findings.add_to(&mut caught);
        }
        let has_passed = caught.is_none();
        if let Some((index, red)) = caught {
            red.mark(&self.gate.job.close[index], &mut own.records[index], None);
        }
        RubricReader::of(self.gate, self.label)
            .read_all(workspace, &self.subject.tree, &mut own.records)
            .await?;
        let mut judgement = self.subject.judgement(own.records);
        if is_for_review || has_doubts {
            judgement.findings = findings.all;
            let lost = own.ran.iter().flat_map(|(index, ran)| {
                compare::gone(&self.baseline.stages[*index].ran.census, &ran.census)
            });
            let review = Review {
                subject: self.subject,
                baseline: self.baseline,
                workspace,
            };
            review
                .of_doubts(&mut judgement, is_for_review, lost.collect())
                .await?;
        } else if has_passed {
            judgement.findings = [findings.all, findings.approved].concat();
        }
        Ok(judgement)
    }

    /// A person is asked only about work that has nothing else against it, and then hears of every doubt at once.
    async fn defend(
        &self,
        workspace: &mut Workspace,
        own: &mut Pass,
        findings: &mut Findings<'_>,
    ) -> Result<Held> {
        suppressions::check(self, workspace, own, findings).await?;
        let held = Box::pin(Guarded { trial: self }.hold(workspace, own, findings)).await?;
        if held.caught.is_some() && !held.is_for_review {
            return Ok(held);
        }
        if let caught @ Some(_) = new_tests::check(self, workspace, own, findings).await? {
            return Ok(Held::red(caught));
        }
        Box::pin(Inquiry::hold(self, workspace, own, findings)).await?;
        Ok(held)
    }

    fn setup(&self) -> LayerMaker<'_> {
        LayerMaker {
            job: self.gate.job,
            baseline: self.baseline,
            installer: self.gate.installer,
            on_step: self.gate.on_step,
            label: self.label,
            allowed: &self.subject.allowed,
        }
    }

    /// Starts again from `tree` as `setup` leaves it. Says whether that worked; if not, every stage
    /// is prevented.
    pub async fn enter(&self, workspace: &mut Workspace, tree: &Tree) -> Result<bool> {
        self.gate.layer.leave().await;
        let source = self.setup().source_for(workspace, tree).await?;
        match &source {
            Ok(Source::Remade(made_for)) => workspace.enter_remade(made_for, &tree.commit).await?,
            Ok(Source::Warm) => workspace.enter_gate(&tree.commit).await?,
            Err(unmade) => self.gate.layer.prevent(unmade.explanation()).await,
        }
        Ok(source.is_ok())
    }

    pub fn suspect(&self, index: usize, census: &Census) {
        *self.suspects.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((index, census.clone()));
    }

    /// Runs the close on a clean layer, until one of the `deciding` stages is red. Others run only
    /// for what they build.
    pub async fn pass(
        &self,
        workspace: &mut Workspace,
        tree: &Tree,
        deciding: &[usize],
        defence: Option<Defence>,
    ) -> Result<Pass> {
        self.enter(workspace, tree).await?;
        let close = &self.gate.job.close;

        let mut order: Vec<usize> = (0..close.len()).collect();
        order.sort_by_key(|index| turn_of(self.gate.job, *index));
        order.truncate(
            order
                .iter()
                .rposition(|index| deciding.contains(index))
                .map_or(0, |last| last + 1),
        );
        let label = if defence.is_some() {
            format!("{}-guarded", self.label)
        } else {
            self.label.to_owned()
        };
        let mut records = BTreeMap::new();
        let mut ran_by_stage = BTreeMap::new();
        let mut red = "";
        for index in order
            .into_iter()
            .filter(|index| deciding.contains(index) || !close[*index].is_hidden())
        {
            let stage = close[index].name.clone();
            (self.gate.on_step)(defence.map_or(
                Step::Stage {
                    stage: stage.clone(),
                },
                |defence| Step::Defence { stage, defence },
            ));
            // What a stage rewrote can be judged only on the layer that it ran on.
            let fits = |_: &Workspace, ran: &Ran| {
                ran.touched
                    .is_subset(&self.baseline.stages[index].ran.touched)
            };
            let ran = self
                .gate
                .recall_or_run(
                    workspace,
                    self.baseline,
                    self.request(index, tree, &label),
                    fits,
                )
                .await?;
            let changed = &self.subject.guard.by_stage[index];
            let protection = &self.baseline.stages[index].protection;
            let then = &self.baseline.stages[index].ran.census;
            let tests = &self
                .subject
                .owed(then, goes_by_tests(&close[index]).then_some(&ran.census));
            let owed = match defence {
                _ if changed.is_empty() => Owed::All(tests),
                None => Owed::None,
                Some(_)
                    if changed
                        .iter()
                        .all(|path| protection.is_only_tests(path, &self.baseline.tree.files)) =>
                {
                    Owed::AllButNoNumber(tests)
                }
                Some(_) => Owed::All(tests),
            };
            let record = Grader {
                job: self.gate.job,
                baseline: self.baseline,
                workspace,
            }
            .grade(index, tree, &ran, owed)
            .await?;
            let decides = record.status == StageStatus::Red && deciding.contains(&index);
            if decides {
                self.suspect(index, &ran.census);
            }
            records.insert(index, record);
            ran_by_stage.insert(index, ran);
            if decides {
                red = &close[index].name;
                break;
            }
        }
        let records = close.iter().enumerate().map(|(index, stage)| {
            records
                .remove(&index)
                .unwrap_or_else(|| not_run(stage, red))
        });
        Ok(Pass {
            records: records.collect(),
            ran: ran_by_stage,
        })
    }

    pub fn request<'a>(&self, index: usize, tree: &'a Tree, label: &'a str) -> StageRequest<'a> {
        let limit = if self.subject.guard.changes_dependencies {
            Baseline::cold_timeout
        } else {
            Baseline::timeout
        };
        let timeout = limit(self.baseline, self.gate.job, index);
        let forgives = self.baseline.forgives(self.gate.job, index);
        StageRequest {
            index,
            tree,
            timeout,
            label,
            planted: &[],
            only: &[],
            forgives,
            probing: None,
        }
    }
}
