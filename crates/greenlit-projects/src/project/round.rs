//! Working a round: starting and stopping what the dispatcher decides. It awaits nothing but the
//! chores, so a halt or a new plan is acted on at its next look.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use greenlit_core::ids::{JobName, TaskId};
use greenlit_core::outcome::Outcome;
use greenlit_core::task;
use greenlit_core::task::{Cause, Incident, decide};
use greenlit_error::{Error, Result};
use greenlit_store::Owner;
use greenlit_store::outbox::Op;
use greenlit_tasks::{TaskService, halted};
use tokio_util::sync::CancellationToken;

use super::dispatcher;
use super::dispatcher::{Chore, ChoreEnd, Dispatcher, Effect, Reaction, Situation};
use super::item_tasks::ItemTasks;
use super::news::{News, Tell};
use super::pacing::LOOK;
use super::queue::MergeQueue;
use super::retry::Retries;

/// How often an item that waits for a person looks at the forge, while others work.
const LOOK_AT_THE_FORGE: Duration = Duration::from_secs(30);

/// One project's round, as one process works it.
#[derive(Clone, Copy)]
pub struct RoundWork<'a> {
    pub tasks: &'a TaskService<'a>,
    pub owner: Owner<'a>,
    pub project: &'a JobName,
    /// The items that passed the round's preflight.
    pub admitted: &'a BTreeSet<JobName>,
    pub tell: Tell<'a>,
}

/// The dispatcher, and the chores that it has going.
struct Dispatch<'a> {
    round: RoundWork<'a>,
    dispatcher: Dispatcher,
    /// Stops them all.
    halt: CancellationToken,
    halts: BTreeMap<Chore, CancellationToken>,
    /// Each says whether any state changed.
    going: FuturesUnordered<BoxFuture<'a, (Chore, Result<bool>)>>,
    /// The errors of those that found the money spent.
    spent: BTreeMap<Chore, Error>,
    /// Of the store, when all that was parked was last woken.
    generation: i64,
    woken: Instant,
    has_news: bool,
}

fn ending_of(result: &Result<bool>) -> ChoreEnd {
    match result {
        Ok(true) => ChoreEnd::Moved,
        Ok(false) => ChoreEnd::Stuck,
        Err(Error::Stopped {
            outcome: Outcome::ProviderRed,
            ..
        }) => ChoreEnd::Crashed,
        Err(Error::Stopped {
            outcome: Outcome::CapHalt,
            ..
        }) => ChoreEnd::OutOfMoney,
        Err(error) => ChoreEnd::Failed(Retries::of(error)),
    }
}

/// What is wrong with this item alone fails it, and the round goes on.
async fn work_item(tasks: &TaskService<'_>, id: &TaskId) -> Result<bool> {
    let has_checks = tasks
        .inputs
        .store
        .task(id)?
        .part
        .as_ref()
        .is_some_and(|part| !part.stages.is_empty());
    let (cause, reason) = match tasks.driver.drive(id).await {
        Err(Error::Stopped {
            outcome: Outcome::Halted,
            ..
        }) if !tasks.inputs.controls.halt.is_cancelled() => {
            (Cause::Owner, "Its run was halted by hand.".to_owned())
        }
        Err(Error::Stopped {
            outcome: Outcome::CloseRed,
            reason,
        }) if has_checks => (Cause::Run, reason),
        driven => return driven,
    };
    let mut locked = tasks.locks.lock(id).await?;
    // Whoever halted its run may have cancelled it since.
    if !locked.task.status().is_over() {
        locked.apply(decide::release(&locked.task, Incident::RunOver))?;
        locked.apply([task::Effect::block(cause, reason, Incident::RunStopped)])?;
        locked.save()?;
    }
    Ok(true)
}

impl RoundWork<'_> {
    /// Goes on until nothing can move without a person, and says whether anything did.
    pub async fn work(self) -> Result<bool> {
        let mut dispatch = Dispatch {
            round: self,
            dispatcher: Dispatcher::default(),
            halt: self.tasks.inputs.controls.halt.child_token(),
            halts: BTreeMap::new(),
            going: FuturesUnordered::new(),
            spent: BTreeMap::new(),
            generation: self.tasks.inputs.store.generation()?,
            woken: Instant::now(),
            has_news: true,
        };
        let mut has_moved = false;
        let mut fault = None;
        loop {
            let mut went = dispatch.look(Instant::now());
            if went.is_ok() && dispatch.is_done(Instant::now()) {
                return fault.or(dispatch.why_it_ended()).map_or(Ok(has_moved), Err);
            }
            tokio::select! {
                Some((chore, result)) = dispatch.going.next() => {
                    has_moved |= !matches!(result, Ok(false));
                    went = went.and(dispatch.take(chore, result, Instant::now()));
                }
                () = tokio::time::sleep(LOOK) => {}
            }
            // Whatever goes wrong, each chore is let to end by itself, so that its run is recorded
            // as halted.
            if let Err(error) = went {
                if dispatch.halt.is_cancelled() && dispatch.going.is_empty() {
                    return Err(fault.unwrap_or(error));
                }
                fault.get_or_insert(error);
                dispatch.halt.cancel();
            }
        }
    }

    fn situation(self) -> Result<Situation> {
        let store = &self.tasks.inputs.store;
        let progress = store.progress(self.project)?;
        // Its tasks have been retired, so the dispatcher would ask for new ones without end.
        if progress.project.is_abandoned {
            return Err(halted());
        }
        let mut ordered = BTreeSet::new();
        for task in dispatcher::unfinished(&progress).filter(|task| task.status().is_in_review()) {
            if store
                .outbox(&task.id)?
                .iter()
                .any(|op| matches!(op, Op::Land { .. }))
            {
                ordered.insert(task.id.clone());
            }
        }
        Ok(Situation::of(&progress, self.admitted, &ordered))
    }

    async fn carry_out(
        self,
        chore: &Chore,
        ids: &[TaskId],
        halt: &CancellationToken,
    ) -> Result<bool> {
        let tasks = self.tasks.beside(halt)?.with_queue();
        let result = match chore {
            Chore::CancelStale => {
                ItemTasks::of(&tasks)
                    .cancel_stale(self.owner, self.project)
                    .await
            }
            Chore::AddTasks => ItemTasks::of(&tasks).add(self.project).await.map(|()| true),
            Chore::Queue => MergeQueue::of(&tasks).merge(ids).await,
            Chore::Item(id) => work_item(&tasks, id).await,
        };
        self.tasks.holdups.forget(|id, _| ids.contains(id));
        tasks
            .holdups
            .take()
            .into_iter()
            .for_each(|(id, error)| self.tasks.holdups.add(&id, error));
        result
    }
}

impl Dispatch<'_> {
    fn look(&mut self, now: Instant) -> Result<()> {
        let round = self.round;
        let generation = round.tasks.inputs.store.generation()?;
        if generation != self.generation || now > self.woken + LOOK_AT_THE_FORGE {
            self.generation = generation;
            self.woken = now;
            self.has_news = true;
            self.dispatcher.wake();
        }
        let has_news = std::mem::take(&mut self.has_news);
        if self.halt.is_cancelled() || (!has_news && self.dispatcher.last_retry().is_none()) {
            return Ok(());
        }
        for effect in self.dispatcher.look(&round.situation()?, now) {
            tracing::debug!(project = %round.project, "the dispatcher decides: {effect:?}");
            match effect {
                Effect::Stop(chore) => self.halts[&chore].cancel(),
                Effect::Start(chore, ids) => {
                    let halt = self.halt.child_token();
                    self.halts.insert(chore.clone(), halt.clone());
                    self.going.push(Box::pin(async move {
                        let result = round.carry_out(&chore, &ids, &halt).await;
                        (chore, result)
                    }));
                }
            }
        }
        Ok(())
    }

    /// An error is one that stops the project.
    fn take(&mut self, chore: Chore, result: Result<bool>, now: Instant) -> Result<()> {
        self.has_news = true;
        let was_stopped = self
            .halts
            .remove(&chore)
            .is_some_and(|halt| halt.is_cancelled());
        let ending = if was_stopped {
            ChoreEnd::Stopped
        } else {
            ending_of(&result)
        };
        let reaction = self.dispatcher.ended(chore.clone(), ending, now);
        tracing::debug!(project = %self.round.project, "{chore:?} has ended {ending:?}, and the dispatcher decides: {reaction:?}");
        match (result, reaction) {
            (Err(error), Reaction::GiveUp) => return Err(error),
            (Err(error), Reaction::RetryAfter(pause)) => {
                (self.round.tell)(News::Retrying(&error, pause))
            }
            (Err(error), Reaction::GoOn) if matches!(ending, ChoreEnd::OutOfMoney) => {
                self.spent.insert(chore, error);
            }
            _ => {}
        }
        Ok(())
    }

    fn is_done(&self, now: Instant) -> bool {
        let will_retry = !self.halt.is_cancelled()
            && self
                .dispatcher
                .last_retry()
                .is_some_and(|at| at + LOOK > now);
        self.going.is_empty() && !will_retry
    }

    /// `None` where it went as far as it could.
    fn why_it_ended(&mut self) -> Option<Error> {
        match self.halt.is_cancelled() {
            true => Some(halted()),
            false => self.spent.remove(self.dispatcher.out_of_money()?),
        }
    }
}
