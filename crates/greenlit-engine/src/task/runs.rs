//! A task's runs: taking money for one, starting or resuming it, and taking what it made.

use futures::future::LocalBoxFuture;
use greenlit_core::door;
use greenlit_core::event::Decision;
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::job::Stage;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Exclusion, Judgement};
use greenlit_core::task::{Cause, Note, Role, Started};
use greenlit_core::text;

use super::branch::Conflict;
use super::held::Held;
use super::merged_work;
use super::purse::{Purse, spent};
use super::store::Charge;
use crate::{Error, Result, Run};

const MOST_CRASHES: u32 = 3;

/// What a run is wanted for.
pub struct Errand {
    pub role: Role,
    pub head: ObjectId,
    /// The commit that has to be merged in, where it conflicts.
    pub merging: Option<(ObjectId, Conflict)>,
    pub feedback: Vec<String>,
    pub question: Option<String>,
}

impl Held<'_> {
    /// The run that was started for this, and has not been taken yet. Its counters go on.
    pub async fn unfinished(
        &self,
        role: Role,
        head: &ObjectId,
        is_question: bool,
    ) -> Result<Option<Run>> {
        let Some(started) = self
            .task
            .started
            .as_ref()
            .filter(|started| started.role == role)
        else {
            return Ok(None);
        };
        let Ok(run) = self.desk.engine.show(&started.run) else {
            return Ok(None);
        };
        let (request, file) = (&run.state.request, self.signed().await?.0);
        // A crash can come between committing a run's work and recording that.
        let is_committed = run.state.ended.is_some()
            && self.desk.is_same_tree(head, run.state.checkpoint()).await?;
        let is_same_job =
            request.job.hash() == file.job.hash() && request.hidden == file.hidden.hashes();
        Ok((is_same_job
            && request.question().is_some() == is_question
            && (started.head == *head || is_committed))
            .then_some(run))
    }

    /// Gives a run that has ended for good. One that can be resumed is an error, and stays the task's.
    pub fn run<'a>(&'a mut self, errand: Errand) -> LocalBoxFuture<'a, Result<Run>> {
        Box::pin(async move {
            let engine = self.desk.engine;
            let run = match self
                .unfinished(errand.role, &errand.head, errand.question.is_some())
                .await?
            {
                Some(run)
                    if run
                        .state
                        .outcome()
                        .is_some_and(|outcome| !outcome.can_resume())
                        || self.has_crashed_out(&run) =>
                {
                    run
                }
                Some(run) if engine.can_rejoin(&run) => {
                    engine.rejoin(run.id(), self.desk.controls).await?
                }
                Some(run) => {
                    let held = engine.take(run.id(), door::Verb::Resume).await?;
                    engine
                        .go_on(
                            held,
                            &self.desk.repo,
                            self.signed().await?,
                            self.desk.controls,
                        )
                        .await?
                }
                None => self.start(errand).await?,
            };
            match run.state.ended.clone() {
                Some((outcome, reason)) if outcome.can_resume() && !self.has_crashed_out(&run) => {
                    if run.state.attempts_started == 0 {
                        self.drop_run().await?;
                        self.save()?;
                    }
                    Err(Error::Stopped {
                        outcome,
                        reason: format!(
                            "Run {} of task {} stopped. {reason}",
                            run.id(),
                            self.task.id
                        ),
                    })
                }
                _ => Ok(run),
            }
        })
    }

    /// The count comes from the journals, so no restart resets it.
    fn has_crashed_out(&self, run: &Run) -> bool {
        self.task.part.is_some()
            && run.state.outcome() == Some(Outcome::ProviderRed)
            && self.task.crashes + run.state.crashes >= MOST_CRASHES
    }

    async fn start(
        &mut self,
        Errand {
            role,
            head,
            merging,
            mut feedback,
            question,
        }: Errand,
    ) -> Result<Run> {
        self.drop_run().await?;
        let (desk, engine) = (self.desk, self.desk.engine);
        let signed = self.signed().await?;
        let venue = engine
            .venue_to_work(&signed.0, &signed.1, desk.controls.backend)
            .await?;
        let mut seed = head.clone();
        if let Some((base, conflict)) = &merging {
            seed = desk
                .repo
                .commit_tree(
                    &conflict.tree,
                    &[&head, base],
                    "A merge with its conflicts marked",
                    false,
                )
                .await?;
            let paths: String = conflict
                .conflicts
                .iter()
                .take(100)
                .map(|path| format!("- {}\n", text::visible_name(&path.to_string_lossy())))
                .collect();
            feedback.push(format!("`{}` has been merged in, and these files conflict. Keep what both sides meant, and leave no markers.\n{paths}", self.task.base));
        }
        let mut request = self.request(&signed, &venue, &seed, role).await?;
        request.planned =
            question.is_none() && merging.is_none() && venue.wants_a_plan(&request.job);
        request.feedback = feedback;
        // Stored first: money that is reserved for a run which no task knows of would never be given back.
        self.task.started = Some(Started {
            run: request.run.clone(),
            role,
            head,
            merging: merging.map(|(base, conflict)| (base, conflict.conflicts)),
        });
        self.save()?;
        let cap = self.reserve(&request.run, request.clone().narrowed().job.budget)?;
        if let Some(terms) = &mut request.task {
            (terms.limits.money, terms.question) = (Some(cap), question);
        }
        let ready = engine
            .ready(&venue, &request, (&desk.repo, &signed.0.hidden))
            .await?;
        engine
            .drive(
                engine.create(&desk.repo, request, desk.controls).await?,
                Vec::new(),
                ready,
                desk.controls,
            )
            .await
    }

    fn purses(&self) -> Result<Vec<Purse>> {
        let (store, mut purses) = (&self.desk.store, Vec::new());
        if let Some(part) = &self.task.part {
            purses.extend(Purse::of_project(store, &store.project(&part.project)?)?);
        }
        for id in self.task.above.iter().chain([&self.task.id]) {
            let task = store.task(id)?;
            if let Some(budget) = task.budget {
                let remedy = format!("`greenlit task run {id} --budget USD` sets a higher one.");
                purses.push(Purse {
                    owner: format!("task {id}"),
                    budget,
                    charges: store.charges(&task)?,
                    remedy,
                });
            }
        }
        Ok(purses)
    }

    /// Takes up to `most` from every budget that encloses this task, in one transaction.
    fn reserve(&self, run: &RunId, most: Usd) -> Result<Usd> {
        self.charge_within(run, most, |_| None)
    }

    /// As `reserve`, for spending that has no journal to be settled from: a crash leaves all of it charged.
    pub(super) fn prepay(&self, run: &RunId, most: Usd) -> Result<Usd> {
        self.charge_within(run, most, |reserved| {
            Some(Spend {
                reserved,
                ..Spend::UNKNOWN
            })
        })
    }

    fn charge_within(
        &self,
        run: &RunId,
        most: Usd,
        spend: fn(Usd) -> Option<Spend>,
    ) -> Result<Usd> {
        let store = &self.desk.store;
        store.together(|| {
            let cap = self
                .purses()?
                .iter()
                .try_fold(most, |cap, purse| purse.left().map(|left| cap.min(left)))?;
            store.charge(&self.task, run, cap, spend(cap)).map(|()| cap)
        })
    }

    /// Settles the task's run, if it has one, and closes it.
    pub async fn drop_run(&mut self) -> Result<()> {
        let Some(Started { run, .. }) = &self.task.started else {
            return Ok(());
        };
        let (engine, store) = (self.desk.engine, &self.desk.store);
        let (mut spend, mut crashes) = (Spend::NOTHING, 0);
        let mut at_most = Usd::ZERO;
        if engine
            .home
            .journal(run)
            .metadata()
            .is_ok_and(|journal| journal.len() > 0)
        {
            engine.recall(run).await?;
            let held = engine.take(run, door::Verb::Reject).await?;
            (spend, crashes) = (held.run.state.spend(), held.run.state.crashes);
            at_most = held.run.state.cost_at_most();
            if held.run.status != door::Status::Delivered {
                held.decide(Decision::Deliver {
                    task: self.task.id.clone(),
                })?;
            }
        }
        if let Some(charge) = store
            .charges(&self.task)?
            .iter()
            .find(|charge| charge.run == *run)
        {
            store.charge(&self.task, run, charge.reserved.min(at_most), Some(spend))?;
        }
        self.task.started = None;
        self.task.crashes += crashes;
        Ok(())
    }

    /// Has the worker edit, and commits what it left. Says whether the gate is next; if not, the task has been set back.
    pub async fn develop(&mut self, errand: Errand, by: &str) -> Result<bool> {
        let (repo, role, mut head) = (&self.desk.repo, errand.role, errand.head.clone());
        if let Some((_, conflict)) = &errand.merging {
            let mut job = self.signed().await?.0.job;
            self.task.limits.apply(&mut job);
            let beyond: Vec<_> = conflict
                .conflicts
                .iter()
                .filter(|path| !job.write_scope.matches(path))
                .cloned()
                .collect();
            if let Some(paths) = text::some_paths(&beyond) {
                self.go(self.task.unclaimed(), "greenlit", "a conflict");
                let reason = format!(
                    "It conflicts in {paths}, outside the worker's write scope. `unblock` and `claim` it, and resolve that by hand."
                );
                self.block(Cause::Run, reason, "greenlit", "a conflict");
                return self.save().map(|()| false);
            }
        }
        let run = self.run(errand).await?;
        let (work, merging) = (
            run.state.checkpoint(),
            self.task
                .started
                .clone()
                .and_then(|started| started.merging),
        );
        let mut unresolved = Vec::new();
        for path in merging.iter().flat_map(|(_, paths)| paths) {
            let text = repo
                .read(work, &path.to_string_lossy())
                .await
                .unwrap_or_default();
            let is_marked = text
                .split(|byte| *byte == b'\n')
                .any(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "));
            unresolved.extend((is_marked || *work == run.state.request.seed).then(|| path.clone()));
        }
        let base = merging.as_ref().map(|(base, _)| base);
        let lacks_base = match base {
            Some(base) => !repo.is_ancestor(base, &head).await?,
            None => false,
        };
        if unresolved.is_empty() && (lacks_base || !self.desk.is_same_tree(work, &head).await?) {
            let subject = match role {
                Role::Documenter => "Update the docs".to_owned(),
                _ if base.is_some() => format!("Merge {}", self.task.base),
                _ => self.task.title.clone(),
            };
            let commit = self
                .new_commit(
                    &repo.tree_of(work).await?,
                    &[Some(&head), base]
                        .into_iter()
                        .flatten()
                        .collect::<Vec<_>>(),
                    &subject,
                )
                .await?;
            repo.move_branch(&self.task.branch, Some(&head), &commit)
                .await?;
            self.task.authors.insert(by.to_owned());
            (self.task.self_verified, head) = (false, commit);
        }
        let said = text::clip(run.state.said.trim(), 2000);
        let note = format!(
            "Run {} ended {}. {}",
            run.id(),
            run.state.outcome().unwrap_or(Outcome::Halted),
            if said.is_empty() {
                said
            } else {
                format!("The worker's last words, which are not evidence: {said}")
            }
        );
        self.task.notes.push(Note {
            by: by.to_owned(),
            text: note.trim_end().to_owned(),
        });
        self.drop_run().await?;
        // A worker that was told of a loss of merged work, and left it so, has passed the question to the owner.
        let stands_by_it = merging.is_none()
            && *work == run.state.request.seed
            && merged_work::loss_in(&self.task).is_some();
        let is_judged_next = match run.state.outcome() {
            Some(Outcome::Green | Outcome::NeedsReview) => true,
            Some(Outcome::Escalated | Outcome::StepStalled | Outcome::Blocked) => stands_by_it,
            _ => false,
        };
        match text::some_paths(&unresolved) {
            _ if !is_judged_next => self.stop_after(&run).await?,
            Some(paths) => {
                self.tell_next_run(&format!("Conflict markers were left in {paths}."));
                self.revise("greenlit", "an unresolved conflict");
            }
            None => self.task.is_worked = self.task.feedback_given >= self.task.feedback_owed,
        }
        self.save()?;
        if role == Role::Documenter && is_judged_next {
            self.push(&head, false).await?;
            self.save()?;
        }
        Ok(is_judged_next && unresolved.is_empty())
    }

    /// Blocks the task with the run's own reason, unless it was the task's budget that ran out.
    pub async fn stop_after(&mut self, run: &Run) -> Result<()> {
        let (outcome, reason) = run
            .state
            .ended
            .clone()
            .unwrap_or((Outcome::Halted, String::new()));
        let mut uncut = self.signed().await?.0.job;
        self.task.limits.apply(&mut uncut);
        if outcome == Outcome::CapHalt && run.state.request.job.budget < uncut.budget {
            self.save()?;
            let purse = self
                .purses()?
                .into_iter()
                .min_by_key(|purse| Charge::left(purse.budget, &purse.charges));
            return Err(spent(
                &format!("Run {} has spent what was left of the budget.", run.id()),
                purse.as_ref(),
            ));
        }
        if self.task.status.is_held() {
            self.go(self.task.unclaimed(), "greenlit", "the end of its run");
        }
        let left_out = run
            .state
            .candidate
            .iter()
            .flat_map(|candidate| &candidate.left_out.first);
        let strays: Vec<_> = left_out
            .filter(|left| left.why == Exclusion::OutOfScope)
            .map(|left| left.path.clone().into())
            .collect();
        let is_idle = self.task.authors.is_empty()
            && run
                .state
                .attempts
                .last()
                .is_some_and(|last| last.judgement.is_green());
        let (crashes, red_in) = (
            std::mem::take(&mut self.task.crashes),
            |judgement: &Judgement| judgement.first_red().map(|red| red.name.clone()),
        );
        let was_red = run.state.at_seed.as_ref().and_then(red_in).filter(|name| {
            run.state.request.feedback.is_empty()
                && self.task.item().is_some()
                && !name.starts_with(Stage::OF_AN_ITEM)
                && run.state.judgement().and_then(red_in).as_ref() == Some(name)
        });
        let hint = match text::some_paths(&strays) {
            Some(paths) => format!(" Its changes to {paths} are outside the write scope."),
            None if outcome == Outcome::ProviderRed => {
                format!(" Its worker has crashed {crashes} times.")
            }
            None if let Some(name) = was_red => {
                format!(
                    " `{name}` was red before it began; `require = \"no-regressions\"` allows for that."
                )
            }
            None if is_idle => format!(
                " If no change is needed: greenlit task complete {}",
                self.task.id
            ),
            None => String::new(),
        };
        let reason = format!(
            "Run {0} ended {outcome}. {reason} `greenlit show {0}` has the evidence.{hint}",
            run.id()
        );
        self.block(Cause::Run, reason, "greenlit", outcome);
        Ok(())
    }
}
