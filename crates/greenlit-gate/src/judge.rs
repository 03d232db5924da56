//! Judging a candidate: the close on the tree itself, and then, only if that passes, each defence
//! in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use greenlit_core::event::Step;
use greenlit_core::ids::ObjectId;
use greenlit_core::job::Kind;
use greenlit_core::record::{Defence, Judgement, StageRecord, StageStatus};
use greenlit_core::text;
use greenlit_ecosystem::census::{Case, Census};
use greenlit_ecosystem::compare;
use greenlit_git::Workspace;

use crate::baseline::not_run;
use crate::canary::Canaries;
use crate::fitted::Inquiry;
use crate::grade::{Grader, LOST, Owed, Red};
use crate::kinds::new_tests;
use crate::kinds::texts::RubricReader;
use crate::protect::Guard;
use crate::setup::{LayerMaker, Source};
use crate::stage::{Ran, StageRequest, turn_of};
use crate::{Baseline, Gate, Result, Tree, Verdict, is_on, suppressions};

const MOST_ROUNDS: usize = 4;
pub(crate) const LONGEST_REVIEW: usize = 200_000;

/// A candidate, with its changes sorted into work and protected content.
pub struct Subject {
    pub(crate) tree: Tree,
    pub(crate) guard: Guard,
    pub(crate) approved_by: Option<String>,
}

impl Subject {
    /// `approved_by` is the person who has allowed this commit's protected changes.
    pub async fn of(
        workspace: &Workspace,
        baseline: &Baseline,
        commit: &ObjectId,
        approved_by: Option<String>,
    ) -> Result<Self> {
        let tree = Tree::of(workspace, commit).await?;
        Ok(Self {
            guard: Guard::of(workspace, baseline, &tree).await?,
            tree,
            approved_by,
        })
    }

    /// Whether it has the baseline's own tree.
    pub fn is_the(&self, baseline: &Baseline) -> bool {
        self.tree.id == baseline.tree.id
    }

    pub(crate) fn judgement(&self, stages: Vec<StageRecord>, review: Option<String>) -> Judgement {
        let protected = self
            .guard
            .restore
            .iter()
            .map(|(path, _)| path.to_string_lossy().into_owned())
            .collect();
        Judgement {
            protected,
            review,
            approved_by: self.approved_by.clone(),
            ..Judgement::new(self.tree.id.clone(), stages)
        }
    }
}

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

fn add_new<'a>(list: &mut Vec<String>, more: impl IntoIterator<Item = &'a String>) {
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
        let mut review = None;
        let mut findings = Vec::new();
        if own
            .records
            .iter()
            .all(|record| record.status == StageStatus::Green)
        {
            let mut caught = self.defend(workspace, &mut own, &mut review).await?;
            // An approval is of the whole tree, so a person who is asked hears of every doubt.
            if caught.is_none() || review.is_some() {
                let found = Box::pin(Inquiry::hold(self, workspace, &mut own)).await?;
                if self.subject.approved_by.is_none() {
                    found
                        .send_to_review(self, workspace, &mut caught, &mut review)
                        .await?;
                }
                findings = found.all;
            }
            if let Some((index, red)) = caught {
                red.mark(&self.gate.job.close[index], &mut own.records[index], None);
            }
        }
        RubricReader::of(self.gate, self.label)
            .read_all(workspace, &self.subject.tree, &mut own.records)
            .await?;
        Ok(Judgement {
            findings,
            ..self.subject.judgement(own.records, review)
        })
    }

    fn setup(&self) -> LayerMaker<'_> {
        LayerMaker {
            job: self.gate.job,
            baseline: self.baseline,
            installer: self.gate.installer,
            on_step: self.gate.on_step,
            label: self.label,
            is_approved: self.subject.approved_by.is_some(),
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

    async fn defend(
        &self,
        workspace: &mut Workspace,
        own: &mut Pass,
        review: &mut Option<String>,
    ) -> Result<Caught> {
        if let caught @ Some(_) = suppressions::check(self, workspace, own).await? {
            return Ok(caught);
        }
        let guarded = self.guarded_stages();
        let mut canaries = Canaries::new(self);
        canaries
            .fly_for(workspace, &self.subject.tree, own, &|index| {
                !guarded.contains(&index)
            })
            .await?;
        if !guarded.is_empty() {
            let tree = Tree::of(
                workspace,
                &workspace
                    .edited(&self.subject.tree.commit, &self.subject.guard.restore)
                    .await?,
            )
            .await?;
            let pass = self
                .pass(workspace, &tree, &guarded, Some(Defence::GuardedRun))
                .await?;
            if let Some((index, red)) = self.guarded_failure(own, &pass, &guarded) {
                // A person is asked only about work that has nothing else against it.
                let other = self
                    .lost_elsewhere(own)
                    .or(self.lost_either_way(index, own, &pass))
                    .or(canaries.settle(workspace, own).await?);
                if other.is_none() {
                    *review = Some(text::clip(
                        &workspace
                            .patch(&tree.commit, &self.subject.tree.commit)
                            .await?,
                        LONGEST_REVIEW,
                    ));
                }
                return Ok(other.or(Some((index, red))));
            }
            for index in &guarded {
                let record = &mut own.records[*index];
                let guarded = &pass.records[*index];
                record.defences.push(Defence::GuardedRun);
                add_new(&mut record.unstable, &guarded.unstable);
                add_new(&mut record.quarantined, &guarded.quarantined);
            }
            canaries
                .fly_for(workspace, &tree, &pass, &|index| guarded.contains(&index))
                .await?;
        } else if let (Some(_), caught @ Some(_)) =
            (&self.subject.approved_by, self.lost_elsewhere(own))
        {
            return Ok(caught);
        }
        if let caught @ Some(_) = canaries.settle(workspace, own).await? {
            return Ok(caught);
        }
        new_tests::check(self, workspace, own).await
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
            let owed = match defence {
                _ if changed.is_empty() => Owed::All,
                None => Owed::None,
                Some(_)
                    if changed
                        .iter()
                        .all(|path| protection.is_only_tests(path, &self.baseline.tree.files)) =>
                {
                    Owed::AllButNoNumber
                }
                Some(_) => Owed::All,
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

    /// The stages whose protected content the candidate changed, and that mean something without
    /// those changes.
    fn guarded_stages(&self) -> Vec<usize> {
        if self.subject.approved_by.is_some() || !is_on(Defence::GuardedRun) {
            return Vec::new();
        }
        let close = &self.gate.job.close;
        let guard = &self.subject.guard;
        let needs_new_files = |index: usize| {
            let ran = &self.baseline.stages[index].ran;
            matches!(close[index].kind, Kind::NewTests)
                && ran.census.cases.is_empty()
                && ran.end != greenlit_sandbox::End::Exited(close[index].expect)
        };
        (0..close.len())
            .filter(|index| {
                !guard.by_stage[*index].is_empty()
                    && (!needs_new_files(*index) || !guard.forbidden.is_empty())
            })
            .collect()
    }

    fn guarded_failure(&self, own: &Pass, pass: &Pass, guarded: &[usize]) -> Caught {
        let guard = &self.subject.guard;
        let red = guarded
            .iter()
            .copied()
            .find(|index| pass.records[*index].status == StageStatus::Red);
        let evaded = guarded.iter().find_map(|index| {
            let [own, pass] = [own, pass].map(|pass| pass.ran.get(index));
            let tests = Baseline::evaded(self.gate.job, &own?.census, &pass?.census);
            (!tests.is_empty()).then_some((*index, tests))
        });
        let (index, summary, mut lines) = match (red, evaded) {
            (Some(index), _) => {
                let record = &pass.records[index];
                let summary = format!(
                    "passes with its changes to protected files, and fails without them ({})",
                    record.summary
                );
                let lines: Vec<&str> = record.evidence.lines().collect();
                (
                    index,
                    summary,
                    lines[lines.len().saturating_sub(40)..]
                        .iter()
                        .map(|line| (*line).to_owned())
                        .collect(),
                )
            }
            (None, Some((index, tests))) => (
                index,
                "changes or removes tests that are tolerated, and that still fail as they were"
                    .to_owned(),
                tests.iter().map(|test| format!("FAILED {test}")).collect(),
            ),
            (None, None) if guard.forbidden.is_empty() => return None,
            (None, None) => (
                guarded[0],
                "has changes that only a person can allow".to_owned(),
                Vec::new(),
            ),
        };
        lines.extend(
            guard
                .forbidden
                .iter()
                .map(|what| format!("NOT ALLOWED: {what}")),
        );
        lines.extend(
            guard.by_stage[index]
                .iter()
                .map(|path| format!("PROTECTED {}", path.display())),
        );
        Some((index, Red::by(Defence::GuardedRun, summary, lines)))
    }

    /// Tests that are lost with the protected changes and without them, which those changes
    /// therefore do not explain.
    fn lost_either_way(&self, index: usize, own: &Pass, guarded: &Pass) -> Caught {
        let lost = |pass: &Pass| {
            Some(compare::lost(
                &self.baseline.stages[index].ran.census,
                &pass.ran.get(&index)?.census,
                &|_| true,
            ))
        };
        let by_census = guarded.records[index].caught_by == Some(Defence::Census)
            && self.subject.guard.forbidden.is_empty();
        let with: BTreeSet<String> = lost(own)?.into_iter().collect();
        let both: Vec<String> = lost(guarded)?
            .into_iter()
            .filter(|line| by_census && with.contains(line))
            .collect();
        (!both.is_empty()).then(|| (index, Red::by(Defence::Census, LOST, both)))
    }

    /// Tests that no longer run, in files that the candidate left alone, where all it changed were
    /// other test files.
    fn lost_elsewhere(&self, own: &Pass) -> Caught {
        own.ran
            .iter()
            .filter(|_| is_on(Defence::Census))
            .find_map(|(index, ran)| {
                let then = &self.baseline.stages[*index].ran.census;
                let changed = &self.subject.guard.by_stage[*index];
                let with_tests: BTreeSet<&Path> = then.files().chain(ran.census.files()).collect();
                let only_tests = !changed.is_empty()
                    && changed
                        .iter()
                        .all(|path| with_tests.contains(path.as_path()));
                let lost = compare::lost(then, &ran.census, &|case: &Case| {
                    only_tests && case.file().is_some_and(|file| !changed.contains(file))
                });

                (!lost.is_empty()).then(|| (*index, Red::by(Defence::Census, LOST, lost)))
            })
    }
}
