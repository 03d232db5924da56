//! Deciding what should be going on in a round. It does no I/O and reads no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use greenlit_core::ids::{Digest, JobName, TaskId};
use greenlit_core::project::{ProjectProgress, RoundProgress};
use greenlit_core::task::{Incident, Status, Task};
use jiff::Timestamp;

use super::retry::Retries;

const LARGEST_BATCH: usize = 8;
const AFTER_A_CRASH: Duration = Duration::from_secs(1);
/// A fault whose retry has been due for this long, with nothing left to retry, no longer counts.
const FAULT_LASTS: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chore {
    CancelStale,
    AddTasks,
    Queue,
    Item(TaskId),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    /// With the tasks that it works on.
    Start(Chore, Vec<TaskId>),
    Stop(Chore),
}

/// How a chore ended.
#[derive(Clone, Copy, Debug)]
pub enum ChoreEnd {
    /// It was told to.
    Stopped,
    Moved,
    /// It has gone as far as it can, until something else changes.
    Stuck,
    /// Its worker did. The task counts these, and fails at the third.
    Crashed,
    OutOfMoney,
    Failed(Retries),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reaction {
    GoOn,
    RetryAfter(Duration),
    /// The chore's error stops the project.
    GiveUp,
}

/// The task of an item that is not finished.
#[derive(Clone)]
pub struct OpenTask {
    id: TaskId,
    /// Its merge has been ordered.
    is_queued: bool,
    /// When it first joined the queue.
    place: Option<Timestamp>,
    is_under_repair: bool,
    /// It has a run that was cut short, and whose money is still reserved.
    has_run: bool,
    takes_work: bool,
}

/// All that the dispatcher goes by.
pub struct Situation {
    /// Changes when what has been signed for the runs does.
    job: Digest,
    parallel: usize,
    open: Vec<OpenTask>,
    stale: Vec<TaskId>,
    /// An item could be given a task.
    has_new: bool,
}

/// Whether the queue has sent it back for a conflict, and for nothing else since.
pub fn is_under_repair(task: &Task) -> bool {
    let setback = task
        .history
        .iter()
        .rfind(|change| matches!(change.to, Status::NeedsRevision | Status::Blocked));
    setback.is_some_and(|change| {
        change.cause == Incident::Conflict.into() && change.from.is_in_review()
    }) && !task.status().is_over()
}

/// The tasks of the items that are not finished.
pub fn unfinished(progress: &ProjectProgress) -> impl Iterator<Item = &Task> {
    progress
        .items()
        .filter(|one| one.state.is_unfinished())
        .filter_map(|one| one.task.as_ref())
}

impl Situation {
    /// `admitted` are the items of the round that passed its preflight, and `ordered` the tasks
    /// whose merge is ordered.
    pub fn of(
        progress: &ProjectProgress,
        admitted: &BTreeSet<JobName>,
        ordered: &BTreeSet<TaskId>,
    ) -> Self {
        let signed = &progress.project.signed;
        let open = |task: &Task| OpenTask {
            id: task.id.clone(),
            is_queued: ordered.contains(&task.id) && task.parent().is_some(),
            place: task
                .history
                .iter()
                .find(|change| change.to == Status::AwaitingPmReview)
                .map(|change| change.at),
            is_under_repair: is_under_repair(task),
            has_run: task.started.is_some(),
            takes_work: task.status().takes_work(),
        };
        let is_admitted = |round: &&RoundProgress| {
            round.has_begun()
                || round
                    .items
                    .iter()
                    .any(|one| admitted.contains(&one.item.id))
        };
        let round = progress.current().filter(is_admitted);
        Self {
            job: Digest::of(serde_json::json!([signed.job.hash(), signed.hidden]).to_string()),
            parallel: signed.plan.parallel,
            open: unfinished(progress).map(open).collect(),
            stale: progress.stale.iter().map(|task| task.id.clone()).collect(),
            has_new: round.is_some_and(|round| round.items.iter().any(|one| progress.is_free(one))),
        }
    }
}

struct Going {
    tasks: Vec<TaskId>,
    job: Digest,
    /// It had all the money that was left to itself.
    is_alone: bool,
    is_stopping: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parked {
    Stuck,
    OutOfMoney,
}

struct Fault {
    in_a_row: u32,
    retry_at: Instant,
}

#[derive(Default)]
pub struct Dispatcher {
    going: BTreeMap<Chore, Going>,
    parked: BTreeMap<Chore, Parked>,
    faults: BTreeMap<Chore, Fault>,
    /// A run has used up its share of what was left, so from here on one item at a time gets all of
    /// it.
    is_money_short: bool,
}

impl Dispatcher {
    /// What is to stop and to start. It takes that as done.
    pub fn look(&mut self, situation: &Situation, now: Instant) -> Vec<Effect> {
        let mut effects = Vec::new();
        for (chore, going) in self
            .going
            .iter_mut()
            .filter(|(_, going)| !going.tasks.is_empty() && !going.is_stopping)
        {
            going.is_stopping = going.job != situation.job
                || going.tasks.iter().any(|id| situation.stale.contains(id));
            effects.extend(going.is_stopping.then(|| Effect::Stop(chore.clone())));
        }
        self.faults.retain(|chore, fault| {
            now < fault.retry_at + FAULT_LASTS || self.going.contains_key(chore)
        });
        for (chore, tasks) in self.due(situation, now) {
            let is_alone = self.is_money_short || situation.parallel == 1;
            let going = Going {
                tasks: tasks.clone(),
                job: situation.job.clone(),
                is_alone,
                is_stopping: false,
            };
            self.going.insert(chore.clone(), going);
            effects.push(Effect::Start(chore, tasks));
        }
        effects
    }

    fn due(&self, situation: &Situation, now: Instant) -> Vec<(Chore, Vec<TaskId>)> {
        let is_free = |chore: &Chore| {
            let is_waiting = self
                .faults
                .get(chore)
                .is_some_and(|fault| fault.retry_at > now);
            !self.going.contains_key(chore) && !self.parked.contains_key(chore) && !is_waiting
        };
        let is_idle = |id: &TaskId| self.going.values().all(|going| !going.tasks.contains(id));
        let idle = situation.open.iter().filter(|task| is_idle(&task.id));
        let (mut queued, mut others): (Vec<_>, Vec<_>) = idle.partition(|task| task.is_queued);
        queued.sort_by_key(|task| task.place);
        // What has been paid for is still finished and merged.
        if self.out_of_money().is_some() {
            others.retain(|task| task.has_run || !task.takes_work);
        }
        others.sort_by_key(|task| (!task.has_run, !task.is_under_repair));
        // An item under repair keeps its place, unless it cannot go on by itself.
        let goes_on = |task: &&OpenTask| {
            let chore = Chore::Item(task.id.clone());
            self.going.contains_key(&chore)
                || (is_free(&chore) && others.iter().any(|other| other.id == task.id))
        };
        let repairs = situation
            .open
            .iter()
            .filter(|task| task.is_under_repair)
            .filter(goes_on);
        let first_repair = repairs.filter_map(|task| task.place).min();
        queued.retain(|task| first_repair.is_none_or(|place| task.place <= Some(place)));
        let batch: Vec<TaskId> = queued
            .iter()
            .take(LARGEST_BATCH)
            .map(|task| task.id.clone())
            .collect();
        let mut due = Vec::new();
        due.extend(
            situation
                .stale
                .iter()
                .any(is_idle)
                .then(|| (Chore::CancelStale, Vec::new())),
        );
        due.extend(situation.has_new.then(|| (Chore::AddTasks, Vec::new())));
        due.extend((!batch.is_empty()).then_some((Chore::Queue, batch)));
        due.retain(|(chore, _)| is_free(chore));
        let most = if self.is_money_short {
            1
        } else {
            situation.parallel
        };
        // One at a time means that each starts from the last merge.
        let is_merging = self.going.contains_key(&Chore::Queue)
            || due.iter().any(|(chore, _)| *chore == Chore::Queue);
        let most = if situation.parallel == 1 && is_merging {
            0
        } else {
            most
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
        due
    }

    pub fn ended(&mut self, chore: Chore, ending: ChoreEnd, now: Instant) -> Reaction {
        let was_alone = self
            .going
            .remove(&chore)
            .is_some_and(|going| going.is_alone);
        let faults = self.faults.remove(&chore).map_or(0, |fault| fault.in_a_row);
        match ending {
            ChoreEnd::Stopped | ChoreEnd::Moved => self.wake(),
            ChoreEnd::OutOfMoney if !was_alone => {
                self.is_money_short = true;
                self.wake();
            }
            ChoreEnd::OutOfMoney => {
                self.parked.insert(chore, Parked::OutOfMoney);
            }
            ChoreEnd::Stuck => {
                self.parked.insert(chore, Parked::Stuck);
            }
            ChoreEnd::Crashed => {
                self.faults.insert(
                    chore,
                    Fault {
                        in_a_row: 0,
                        retry_at: now + AFTER_A_CRASH,
                    },
                );
            }
            ChoreEnd::Failed(retries) => {
                let Some(pause) = retries.pause_after(faults) else {
                    return Reaction::GiveUp;
                };
                self.faults.insert(
                    chore,
                    Fault {
                        in_a_row: faults + 1,
                        retry_at: now + pause,
                    },
                );
                return Reaction::RetryAfter(pause);
            }
        }
        Reaction::GoOn
    }

    /// Something has changed, so each chore that could go no further is tried again.
    pub fn wake(&mut self) {
        self.parked.clear();
    }

    /// When the last of the chores that failed is tried again.
    pub fn last_retry(&self) -> Option<Instant> {
        self.faults.values().map(|fault| fault.retry_at).max()
    }

    /// A chore that found the money spent.
    pub fn out_of_money(&self) -> Option<&Chore> {
        self.parked
            .iter()
            .find(|(_, why)| **why == Parked::OutOfMoney)
            .map(|(chore, _)| chore)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u8) -> TaskId {
        TaskId::from_random([number; 4])
    }

    fn item(number: u8) -> Chore {
        Chore::Item(id(number))
    }

    fn start(number: u8) -> Effect {
        Effect::Start(item(number), vec![id(number)])
    }

    /// With so many tasks, numbered from 0, that wait for a worker.
    fn round(tasks: u8, parallel: usize) -> Situation {
        let task = |number| OpenTask {
            id: id(number),
            is_queued: false,
            place: None,
            is_under_repair: false,
            has_run: false,
            takes_work: true,
        };
        Situation {
            job: Digest::of("job"),
            parallel,
            open: (0..tasks).map(task).collect(),
            stale: Vec::new(),
            has_new: false,
        }
    }

    #[test]
    fn a_run_that_was_cut_short_goes_first_and_no_more_start_than_the_plan_allows() {
        let now = Instant::now();
        let mut situation = round(3, 2);
        situation.open[2].has_run = true;
        let mut dispatcher = Dispatcher::default();
        assert_eq!(dispatcher.look(&situation, now), [start(2), start(0)]);
        assert_eq!(dispatcher.look(&situation, now), []);
        dispatcher.ended(item(0), ChoreEnd::Stuck, now);
        assert_eq!(dispatcher.look(&situation, now), [start(1)]);
        dispatcher.ended(item(1), ChoreEnd::Moved, now);
        assert_eq!(dispatcher.look(&situation, now), [start(0)]);
    }

    #[test]
    fn the_queue_takes_the_eight_that_have_waited_longest_and_one_batch_at_a_time() {
        let now = Instant::now();
        let mut situation = round(10, 1);
        for (task, minutes_ago) in situation.open.iter_mut().zip(0..) {
            task.is_queued = true;
            task.place = Some(Timestamp::UNIX_EPOCH - jiff::SignedDuration::from_mins(minutes_ago));
        }
        let mut dispatcher = Dispatcher::default();
        assert_eq!(
            dispatcher.look(&situation, now),
            [Effect::Start(Chore::Queue, (2..10).rev().map(id).collect())]
        );
        assert_eq!(dispatcher.look(&situation, now), []);
    }

    #[test]
    fn a_repair_keeps_its_place_in_the_queue_until_it_is_stuck() {
        let now = Instant::now();
        let mut situation = round(2, 2);
        situation.open[0].is_under_repair = true;
        situation.open[0].place = Some(Timestamp::UNIX_EPOCH);
        situation.open[1].is_queued = true;
        situation.open[1].place = Some(Timestamp::MAX);
        let mut dispatcher = Dispatcher::default();
        assert_eq!(dispatcher.look(&situation, now), [start(0)]);
        assert_eq!(dispatcher.look(&situation, now), []);
        dispatcher.ended(item(0), ChoreEnd::Stuck, now);
        assert_eq!(
            dispatcher.look(&situation, now),
            [Effect::Start(Chore::Queue, vec![id(1)])]
        );
    }

    #[test]
    fn a_stale_task_is_stopped_before_it_is_cancelled_and_a_new_job_stops_all() {
        let now = Instant::now();
        let mut situation = round(2, 2);
        let mut dispatcher = Dispatcher::default();
        dispatcher.look(&situation, now);
        situation.stale.push(situation.open.remove(0).id);
        assert_eq!(dispatcher.look(&situation, now), [Effect::Stop(item(0))]);
        dispatcher.ended(item(0), ChoreEnd::Stopped, now);
        assert_eq!(
            dispatcher.look(&situation, now),
            [Effect::Start(Chore::CancelStale, Vec::new())]
        );
        situation.job = Digest::of("another job");
        assert_eq!(dispatcher.look(&situation, now), [Effect::Stop(item(1))]);
    }

    #[test]
    fn short_money_goes_to_one_item_at_a_time_and_then_only_what_is_paid_for_goes_on() {
        let now = Instant::now();
        let mut situation = round(3, 2);
        situation.open[2].takes_work = false;
        let mut dispatcher = Dispatcher::default();
        dispatcher.look(&situation, now);
        dispatcher.ended(item(0), ChoreEnd::OutOfMoney, now);
        assert_eq!(dispatcher.look(&situation, now), []);
        dispatcher.ended(item(1), ChoreEnd::OutOfMoney, now);
        assert_eq!(dispatcher.out_of_money(), None);
        assert_eq!(dispatcher.look(&situation, now), [start(0)]);
        dispatcher.ended(item(0), ChoreEnd::OutOfMoney, now);
        assert_eq!(dispatcher.out_of_money(), Some(&item(0)));
        assert_eq!(dispatcher.look(&situation, now), [start(2)]);
    }

    #[test]
    fn a_fault_is_retried_after_a_pause_that_doubles_until_patience_ends() {
        let mut now = Instant::now();
        let situation = round(1, 1);
        let fault = ChoreEnd::Failed(Retries {
            tries: 2,
            asked: None,
        });
        let mut dispatcher = Dispatcher::default();
        for pause in [1, 2].map(Duration::from_secs) {
            assert_eq!(dispatcher.look(&situation, now), [start(0)]);
            assert_eq!(
                dispatcher.ended(item(0), fault, now),
                Reaction::RetryAfter(pause)
            );
            assert_eq!(dispatcher.look(&situation, now + pause / 2), []);
            now += pause;
        }
        assert_eq!(dispatcher.look(&situation, now), [start(0)]);
        assert_eq!(dispatcher.ended(item(0), fault, now), Reaction::GiveUp);
    }
}
