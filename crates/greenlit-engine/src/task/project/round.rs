//! Working a round. One dispatcher decides from the store what should be going on, and starts and stops it; it awaits
//! nothing else, so a halt or a new plan is acted on at its next look.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use greenlit_core::ids::{Digest, JobName, TaskId};
use greenlit_core::outcome::Outcome;
use greenlit_core::project::{RoundStanding, Standing};
use greenlit_core::task::{Cause, Task};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::News;
use super::queue::LARGEST_BATCH;
use super::run::{LOOK, pause_after};
use crate::task::Desk;
use crate::task::drive::halted;
use crate::task::outbox::Op;
use crate::{Error, Result};

/// How often an item that waits for a person looks at the forge, while others work.
const LOOK_AT_THE_FORGE: Duration = Duration::from_secs(30);
const AFTER_A_CRASH: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    CancelStale,
    AddTasks,
    Queue,
    Item(TaskId),
}

struct Going {
    halt: CancellationToken,
    tasks: Vec<TaskId>,
    job: Digest,
}

#[derive(Default)]
struct Dispatcher {
    going: BTreeMap<Chore, Going>,
    /// These have gone as far as they can, until something else changes. One that found the money spent has that error.
    parked: BTreeMap<Chore, Option<Error>>,
    /// How often in a row each has failed, and when it is tried again.
    faults: BTreeMap<Chore, (u32, Instant)>,
    /// A run has used up its share of what was left, so from here on one item at a time gets all of it.
    is_money_short: bool,
}

fn job_of(standing: &Standing) -> Digest {
    let signed = &standing.project.signed;
    Digest::of(serde_json::json!([signed.job.hash(), signed.hidden]).to_string())
}

impl Dispatcher {
    fn stop_unwanted(&self, standing: &Standing) {
        let is_stale = |id: &TaskId| standing.stale.iter().any(|task| task.id == *id);
        for going in self.going.values().filter(|going| !going.tasks.is_empty()) {
            if going.tasks.iter().any(is_stale) || going.job != job_of(standing) {
                going.halt.cancel();
            }
        }
    }

    /// `admitted` are the items of the round that passed its preflight.
    fn due(
        &self,
        desk: &Desk<'_>,
        standing: &Standing,
        admitted: &BTreeSet<JobName>,
    ) -> Result<Vec<(Chore, Vec<TaskId>)>> {
        let is_free = |chore: &Chore| {
            let is_waiting = self
                .faults
                .get(chore)
                .is_some_and(|(_, at)| *at > Instant::now());
            !self.going.contains_key(chore) && !self.parked.contains_key(chore) && !is_waiting
        };
        let is_idle = |task: &&Task| {
            self.going
                .values()
                .all(|going| !going.tasks.contains(&task.id))
        };
        let (mut queued, mut others) = (Vec::new(), Vec::new());
        for task in standing
            .items()
            .filter(|one| one.state.is_unfinished())
            .flat_map(|one| &one.task)
            .filter(is_idle)
        {
            let is_ordered = desk
                .store
                .outbox(&task.id)?
                .iter()
                .any(|op| matches!(op, Op::Land { .. }));
            if is_ordered && task.parent().is_some() {
                &mut queued
            } else {
                &mut others
            }
            .push(task);
        }
        queued.sort_by_key(|task| task.history.last().map(|change| change.at));
        if self.parked.values().any(Option::is_some) {
            others.retain(|task| task.started.is_some() || !task.status.takes_work());
        }
        // A run that was cut short still has its money reserved, so it goes first.
        others.sort_by_key(|task| task.started.is_none());
        let is_admitted = |round: &&RoundStanding| {
            round.has_begun()
                || round
                    .items
                    .iter()
                    .any(|one| admitted.contains(&one.item.id))
        };
        let has_new = standing
            .current()
            .filter(is_admitted)
            .is_some_and(|round| round.items.iter().any(|one| standing.is_free(one)));
        let mut due = Vec::new();
        due.extend(
            standing
                .stale
                .iter()
                .any(|task| is_idle(&task))
                .then(|| (Chore::CancelStale, Vec::new())),
        );
        due.extend(has_new.then(|| (Chore::AddTasks, Vec::new())));
        let batch: Vec<TaskId> = queued
            .iter()
            .take(LARGEST_BATCH)
            .map(|task| task.id.clone())
            .collect();
        due.extend((!batch.is_empty()).then_some((Chore::Queue, batch)));
        due.retain(|(chore, _)| is_free(chore));
        let most = if self.is_money_short {
            1
        } else {
            standing.project.signed.plan.parallel
        };
        let room = most.saturating_sub(
            self.going
                .keys()
                .filter(|chore| matches!(chore, Chore::Item(_)))
                .count(),
        );
        let items = others
            .iter()
            .map(|task| (Chore::Item(task.id.clone()), vec![task.id.clone()]));
        due.extend(items.filter(|(chore, _)| is_free(chore)).take(room));
        Ok(due)
    }

    /// An error is one that stops the project. `was_alone` says that the chore began after money had run short.
    fn take(
        &mut self,
        chore: Chore,
        result: Result<bool>,
        was_alone: bool,
        tell: &dyn Fn(News<'_>),
    ) -> Result<()> {
        let was_stopped = self
            .going
            .remove(&chore)
            .is_some_and(|going| going.halt.is_cancelled());
        let faults = self.faults.remove(&chore).map_or(0, |(count, _)| count);
        match result {
            _ if was_stopped => self.parked.clear(),
            Ok(true) => self.parked.clear(),
            Ok(false) => _ = self.parked.insert(chore, None),
            // The task counts these, and fails at the third.
            Err(Error::Stopped {
                outcome: Outcome::ProviderRed,
                ..
            }) => {
                _ = self
                    .faults
                    .insert(chore, (0, Instant::now() + AFTER_A_CRASH))
            }
            Err(Error::Stopped {
                outcome: Outcome::CapHalt,
                ..
            }) if !was_alone => {
                self.is_money_short = true;
                self.parked.clear();
            }
            // What has been paid for is still finished and merged.
            Err(
                spent @ Error::Stopped {
                    outcome: Outcome::CapHalt,
                    ..
                },
            ) => _ = self.parked.insert(chore, Some(spent)),
            Err(error) => {
                let pause = pause_after(error, faults, tell)?;
                self.faults
                    .insert(chore, (faults + 1, Instant::now() + pause));
            }
        }
        Ok(())
    }
}

impl Desk<'_> {
    /// Goes on until nothing can move without a person, and says whether anything did.
    pub(super) async fn work_round(
        &self,
        id: &JobName,
        admitted: &BTreeSet<JobName>,
        tell: &dyn Fn(News<'_>),
    ) -> Result<bool> {
        let (mut dispatcher, mut chores, halt) = (
            Dispatcher::default(),
            FuturesUnordered::new(),
            self.controls.halt.child_token(),
        );
        let (mut has_moved, mut fault, mut seen, mut looked) =
            (false, None, self.store.generation()?, Instant::now());
        let mut is_news = true;
        loop {
            // Whatever goes wrong, each chore is let to end by itself, so that its run is recorded as halted.
            let mut dispatch = || {
                let generation = self.store.generation()?;
                if std::mem::replace(&mut seen, generation) != generation
                    || looked.elapsed() > LOOK_AT_THE_FORGE
                {
                    (is_news, looked) = (true, Instant::now());
                    dispatcher.parked.clear();
                }
                if halt.is_cancelled() || (!is_news && dispatcher.faults.is_empty()) {
                    return Ok(());
                }
                let standing = self.store.standing(id)?;
                dispatcher.stop_unwanted(&standing);
                dispatcher.faults.retain(|chore, (_, at)| {
                    at.elapsed() < LOOK_AT_THE_FORGE || dispatcher.going.contains_key(chore)
                });
                for (chore, tasks) in dispatcher.due(self, &standing, admitted)? {
                    let (halt, is_alone) = (
                        halt.child_token(),
                        dispatcher.is_money_short || standing.project.signed.plan.parallel == 1,
                    );
                    dispatcher.going.insert(
                        chore.clone(),
                        Going {
                            halt: halt.clone(),
                            tasks: tasks.clone(),
                            job: job_of(&standing),
                        },
                    );
                    chores.push(async move {
                        (self.chore(id, &chore, &tasks, &halt).await, chore, is_alone)
                    });
                }
                Ok(())
            };
            let mut went = dispatch();
            let will_retry = !halt.is_cancelled()
                && dispatcher
                    .faults
                    .values()
                    .any(|(_, at)| *at + LOOK > Instant::now());
            is_news = false;
            if went.is_ok() && chores.is_empty() && !will_retry {
                let spent = dispatcher.parked.into_values().flatten().next();
                return fault
                    .or(halt.is_cancelled().then(halted))
                    .or(spent)
                    .map_or(Ok(has_moved), Err);
            }
            tokio::select! {
                Some((result, chore, was_alone)) = chores.next() => {
                    (has_moved, is_news) = (has_moved || !matches!(result, Ok(false)), true);
                    went = went.and(dispatcher.take(chore, result, was_alone, tell));
                }
                () = tokio::time::sleep(LOOK) => {}
            }
            if let Err(error) = went {
                if halt.is_cancelled() && chores.is_empty() {
                    return Err(fault.unwrap_or(error));
                }
                fault.get_or_insert(error);
                halt.cancel();
            }
        }
    }

    async fn chore(
        &self,
        id: &JobName,
        chore: &Chore,
        tasks: &[TaskId],
        halt: &CancellationToken,
    ) -> Result<bool> {
        let desk = Desk {
            has_queue: true,
            ..self.beside(halt)?
        };
        let result = match chore {
            Chore::CancelStale => desk.cancel_stale(id).await,
            Chore::AddTasks => desk.add_tasks(id).await.map(|()| true),
            Chore::Queue => desk.merge_queue(tasks).await,
            Chore::Item(task) => desk.work_item(task).await,
        };
        self.waiting
            .borrow_mut()
            .retain(|(task, _)| !tasks.contains(task));
        desk.waiting
            .take()
            .into_iter()
            .for_each(|(task, error)| self.wait_on(&task, Err(error)));
        result
    }

    /// What is wrong with this item alone fails it, and the round goes on.
    async fn work_item(&self, id: &TaskId) -> Result<bool> {
        let has_checks = self
            .store
            .task(id)?
            .part
            .as_ref()
            .is_some_and(|part| !part.stages.is_empty());
        let (cause, reason) = match self.drive(id).await {
            Err(Error::Stopped {
                outcome: Outcome::Halted,
                ..
            }) if !self.controls.halt.is_cancelled() => {
                (Cause::Owner, "Its run was halted by hand.".to_owned())
            }
            Err(Error::Stopped {
                outcome: Outcome::CloseRed,
                reason,
            }) if has_checks => (Cause::Run, reason),
            driven => return driven,
        };
        let mut held = self.hold(id).await?;
        if held.task.status.is_held() {
            held.go(held.task.unclaimed(), "greenlit", "the end of its run");
        }
        held.block(cause, reason, "greenlit", "a run that stopped");
        held.save().map(|()| true)
    }
}
