//! Where a project stands, derived from its plan, its tasks and what the reconciler found in git.
//! Nothing here is stored.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Deliver, Item, Mark, Project};
use crate::ids::JobName;
use crate::task::{Cause, Status, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ItemState {
    /// It has no task yet.
    Pending,
    /// Its task can be claimed.
    Ready,
    Running,
    /// Its run was cut short when the project stopped, and goes on with it.
    Halted,
    InReview,
    Queued,
    Merged,
    PrOpen,
    Skipped,
    Failed,
    Regressed,
    /// For an item that failed or regressed.
    Waiting,
}

impl ItemState {
    pub fn has_landed(self) -> bool {
        matches!(self, Self::Merged | Self::PrOpen)
    }

    /// Whether those that depend on it may start.
    pub fn is_done(self) -> bool {
        self.has_landed() || self == Self::Skipped
    }

    pub fn is_missing(self) -> bool {
        matches!(self, Self::Failed | Self::Regressed | Self::Waiting)
    }

    pub fn is_unfinished(self) -> bool {
        !self.is_done() && !self.is_missing()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RoundStatus {
    Pending,
    /// It has begun, whether or not a process is working on it now.
    Running,
    Complete,
    PartiallyComplete,
    Failed,
    Halted,
}

crate::task::shown_as_stored!(ItemState, RoundStatus);

impl RoundStatus {
    pub fn has_ended(self) -> bool {
        matches!(
            self,
            Self::Complete | Self::PartiallyComplete | Self::Failed
        )
    }
}

pub struct ItemProgress {
    pub item: Item,
    pub state: ItemState,
    pub task: Option<Task>,
    /// Why it is skipped or missing.
    pub why: String,
    pub mark: Mark,
}

impl ItemProgress {
    /// Whether its work is done, and only a person's yes is missing.
    pub fn needs_review(&self) -> bool {
        let block = self.task.as_ref().and_then(|task| task.block.as_ref());
        self.state == ItemState::Failed
            && block.is_some_and(|block| block.cause == Cause::NeedsReview)
    }

    pub fn is_merged_into(&self, root: &crate::ids::TaskId) -> bool {
        self.state == ItemState::Merged && self.task.as_ref().and_then(Task::parent) == Some(root)
    }

    /// Its state, as a person is told it.
    pub fn word(&self) -> String {
        if self.needs_review() {
            "to-review".into()
        } else {
            self.state.to_string()
        }
    }

    /// Names one way in which the item ended. `None` where there is nothing to tell a person.
    pub fn stamp(&self) -> Option<String> {
        match (self.state, &self.task) {
            (ItemState::Waiting, _) => Some("waiting".into()),
            (ItemState::Failed, Some(task)) => {
                Some(format!("failed {} {}", task.id, task.history.len()))
            }
            (ItemState::Regressed, Some(task)) => Some(format!("regressed {}", task.id)),
            (ItemState::Skipped, Some(task)) if task.status() == Status::Completed => {
                Some(format!("done {}", task.id))
            }
            (state, Some(task)) if state.has_landed() => Some(format!("done {}", task.id)),
            _ => None,
        }
    }

    fn lacks(&self, mark: &Option<String>) -> bool {
        self.stamp()
            .is_some_and(|stamp| mark.as_ref() != Some(&stamp))
    }
}

pub struct RoundProgress {
    /// From 1.
    pub number: usize,
    pub title: String,
    pub status: RoundStatus,
    pub items: Vec<ItemProgress>,
    /// The rounds after it may start.
    pub is_passed: bool,
}

impl RoundProgress {
    /// Whether it has ended with nothing against it but the reviews that it waits for.
    pub fn needs_review(&self) -> bool {
        let mut own = self
            .items
            .iter()
            .filter(|one| one.state.is_missing() && one.state != ItemState::Waiting)
            .peekable();
        self.status.has_ended() && own.peek().is_some() && own.all(ItemProgress::needs_review)
    }

    /// Its status, as a person is told it.
    pub fn word(&self) -> String {
        if self.needs_review() {
            "waits for your review".into()
        } else {
            self.status.to_string()
        }
    }

    pub fn has_begun(&self) -> bool {
        self.items.iter().any(|item| item.task.is_some())
    }

    pub fn is_unreported(&self) -> bool {
        self.status.has_ended()
            && self
                .items
                .iter()
                .any(|item| item.lacks(&item.mark.reported))
    }

    pub fn is_unacked(&self) -> bool {
        self.status.has_ended() && self.items.iter().any(|item| item.lacks(&item.mark.acked))
    }

    /// The missing items that nobody has accepted as missing.
    pub fn unaccepted(&self) -> impl Iterator<Item = &ItemProgress> {
        self.items
            .iter()
            .filter(|item| item.state.is_missing() && item.lacks(&item.mark.accepted))
    }
}

/// What keeps the next round from starting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Abandoned,
    Halted,
    /// The current round has ended with something missing.
    Partial,
    Ack,
    Until(Timestamp),
    /// A person starts each round.
    Manual,
}

pub struct ProjectProgress {
    pub project: Project,
    pub rounds: Vec<RoundProgress>,
    /// The task whose branch the items merge into.
    pub root: Option<Task>,
    /// The root has merged work, whether or not the plan still lists it.
    pub has_work: bool,
    /// Open tasks that no item wants any more.
    pub stale: Vec<Task>,
}

fn state_of(project: &Project, item: &Item, task: Option<&Task>) -> (ItemState, String) {
    let skipped = project
        .marks
        .get(&item.id)
        .and_then(|mark| mark.skipped.clone());
    let skipped = skipped.or(item.is_ticked.then(|| "It is ticked in the plan.".into()));
    let regressed = task.and_then(|task| project.regressed.get(&task.id));
    let state = match (task, skipped, regressed) {
        (Some(task), _, None) if task.status() == Status::Completed && task.landed.is_some() => {
            ItemState::Merged
        }
        (_, Some(why), _) => return (ItemState::Skipped, why),
        (None, ..) => ItemState::Pending,
        (_, _, Some(why)) => return (ItemState::Regressed, why.clone()),
        (Some(task), ..) => match task.status() {
            status if project.stop.is_some() && task.started.is_some() && !status.is_over() => {
                ItemState::Halted
            }
            Status::Pending | Status::NeedsRevision => ItemState::Ready,
            Status::InProgress | Status::Verifying => ItemState::Running,
            Status::AwaitingPmReview if task.parent().is_some() => ItemState::Queued,
            Status::AwaitingOwner if task.pull.is_some() => ItemState::PrOpen,
            Status::Completed => {
                return (ItemState::Skipped, "It needed no change of its own.".into());
            }
            Status::Cancelled => return (ItemState::Failed, "Its task was cancelled.".into()),
            Status::Blocked => {
                return (
                    ItemState::Failed,
                    task.block.iter().map(|block| &*block.reason).collect(),
                );
            }
            _ => ItemState::InReview,
        },
    };
    (state, String::new())
}

/// An item that has not begun waits for each that it depends on, and that is missing.
fn spread_waiting(rounds: &mut [RoundProgress]) {
    let mut missing: Vec<JobName> = rounds
        .iter()
        .flat_map(|round| &round.items)
        .filter(|one| one.state.is_missing())
        .map(|one| one.item.id.clone())
        .collect();
    while let Some(id) = missing.pop() {
        let pending = rounds
            .iter_mut()
            .flat_map(|round| &mut round.items)
            .filter(|one| one.state == ItemState::Pending);
        for one in pending.filter(|one| one.item.after.contains(&id)) {
            one.state = ItemState::Waiting;
            one.why = format!("It depends on `{id}`.");
            missing.push(one.item.id.clone());
        }
    }
}

/// The items that wait for a person's review, and those that wait for nothing but them. They hold up no other.
fn held_by_reviews(rounds: &[RoundProgress]) -> BTreeSet<JobName> {
    let missing = || {
        rounds
            .iter()
            .flat_map(|round| &round.items)
            .filter(|one| one.state.is_missing())
    };
    let mut failed: BTreeSet<&JobName> = missing()
        .filter(|one| one.state != ItemState::Waiting && !one.needs_review())
        .map(|one| &one.item.id)
        .collect();
    while let Some(one) = missing().find(|one| {
        !failed.contains(&one.item.id) && one.item.after.iter().any(|id| failed.contains(id))
    }) {
        failed.insert(&one.item.id);
    }
    missing()
        .map(|one| &one.item.id)
        .filter(|id| !failed.contains(id))
        .cloned()
        .collect()
}

impl ProjectProgress {
    /// `tasks` are all of the project's, oldest first.
    pub fn of(project: Project, tasks: Vec<Task>) -> Self {
        let hashes = project.signed.plan.item_hashes();
        Self::with_hashes(project, tasks, &hashes)
    }

    /// For a caller who keeps those of the plan's items.
    pub fn with_hashes(mut project: Project, tasks: Vec<Task>, hashes: &super::ItemHashes) -> Self {
        let plan = &project.signed.plan;
        let ended: HashMap<_, _> = tasks
            .iter()
            .map(|task| (task.id.clone(), task.status().is_over()))
            .collect();
        let mut root = None;
        let mut stale = Vec::new();
        let mut current = BTreeMap::new();
        let is_there = |task: &&Task| {
            task.landed.is_some()
                && !project.regressed.contains_key(&task.id)
                && !project.retired.contains(&task.id)
        };
        let with_work: Vec<_> = tasks
            .iter()
            .filter(is_there)
            .filter_map(|task| task.parent().cloned())
            .collect();
        for task in tasks {
            let Some(part) = task.part.clone().filter(|part| !part.is_subtask) else {
                continue;
            };
            let is_orphan = task
                .parent()
                .is_some_and(|root| ended.get(root) == Some(&true));
            let is_wanted = |id: &JobName| {
                hashes.get(id) == part.hash.as_ref() && !(is_orphan && task.status().takes_work())
            };
            match &part.item {
                _ if project.retired.contains(&task.id) => stale.push(task),
                None => root = Some(task),
                Some(id) if task.status() == Status::Completed || is_wanted(id) => {
                    stale.extend(current.insert(id.clone(), task))
                }
                Some(_) => stale.push(task),
            }
        }
        let mut rounds = Vec::new();
        for (at, round) in plan.rounds.iter().enumerate() {
            let progress = |item: &Item| {
                let mut task = current.remove(&item.id);
                let (state, why) = state_of(&project, item, task.as_ref());
                stale.extend(
                    task.take_if(|task| state == ItemState::Skipped && !task.status().is_over()),
                );
                let mark = project.marks.get(&item.id).cloned().unwrap_or_default();
                ItemProgress {
                    item: item.clone(),
                    state,
                    task,
                    why,
                    mark,
                }
            };
            let items = round.items.iter().map(progress).collect();
            let title = round.title.clone();
            rounds.push(RoundProgress {
                number: at + 1,
                title,
                status: RoundStatus::Pending,
                items,
                is_passed: false,
            });
        }
        spread_waiting(&mut rounds);
        let is_abandoned = project.is_abandoned
            || root
                .as_ref()
                .is_some_and(|root| root.status() == Status::Cancelled);
        let is_stopped = project.stop.is_some() || is_abandoned;
        let mut is_reached = true;
        let in_review = held_by_reviews(&rounds);
        for round in &mut rounds {
            let any = |test: fn(ItemState) -> bool| round.items.iter().any(|item| test(item.state));
            round.status = match (any(ItemState::is_unfinished), any(ItemState::is_missing)) {
                (false, false) => RoundStatus::Complete,
                _ if !is_reached && !round.has_begun() => RoundStatus::Pending,
                (true, _) if is_stopped => RoundStatus::Halted,
                (true, _) if round.has_begun() => RoundStatus::Running,
                (true, _) => RoundStatus::Pending,
                (false, true) if any(ItemState::has_landed) => RoundStatus::PartiallyComplete,
                (false, true) => RoundStatus::Failed,
            };
            let is_excused = |item: &ItemProgress| {
                (plan.continues_on_partial && item.state != ItemState::Regressed)
                    || in_review.contains(&item.item.id)
            };
            round.is_passed = round.status.has_ended() && round.unaccepted().all(is_excused);
            is_reached &= round.is_passed;
        }
        stale.retain(|task| !task.status().is_over());
        project.is_abandoned = is_abandoned;
        let has_work = root
            .as_ref()
            .is_some_and(|root| with_work.contains(&root.id));
        Self {
            project,
            rounds,
            root,
            has_work,
            stale,
        }
    }

    pub fn items(&self) -> impl Iterator<Item = &ItemProgress> {
        self.rounds.iter().flat_map(|round| &round.items)
    }

    pub fn item(&self, id: &JobName) -> Option<&ItemProgress> {
        self.items().find(|one| one.item.id == *id)
    }

    /// The items that the plan has come after this one: those of later rounds, and those that depend on it.
    pub fn successors(&self, id: &JobName) -> Vec<&ItemProgress> {
        let mut rounds = self
            .rounds
            .iter()
            .skip_while(|round| round.items.iter().all(|one| one.item.id != *id));
        let own = rounds.next().map_or(&[][..], |round| &round.items);
        let mut found = Vec::<&ItemProgress>::new();
        let mut open = vec![id];
        while let Some(id) = open.pop() {
            for one in own.iter().filter(|one| one.item.after.contains(id)) {
                if found.iter().all(|known| known.item.id != one.item.id) {
                    found.push(one);
                    open.push(&one.item.id);
                }
            }
        }
        found
            .into_iter()
            .chain(rounds.flat_map(|round| &round.items))
            .collect()
    }

    /// The first round that has work left, or that waits for a decision. `None` once all are passed.
    pub fn current(&self) -> Option<&RoundProgress> {
        self.rounds.iter().find(|round| !round.is_passed)
    }

    /// Whether nothing more will be merged without a person, so that what is there goes into the root's pull request.
    pub fn is_at_rest(&self) -> bool {
        let lacks_only_failures = |round: &RoundProgress| {
            round.status.has_ended()
                && round
                    .unaccepted()
                    .all(|one| one.state != ItemState::Regressed)
        };
        !self.project.is_abandoned && self.current().is_none_or(lacks_only_failures)
    }

    /// Whether an item with no task could be given one.
    pub fn is_free(&self, one: &ItemProgress) -> bool {
        let is_done = |id| self.item(id).is_some_and(|other| other.state.is_done());
        one.state == ItemState::Pending && one.item.after.iter().all(is_done)
    }

    /// `None` under `pr-per-item`.
    pub fn branch(&self) -> Option<String> {
        let first = || format!("greenlit/project/{}", self.project.id());
        let branch = self
            .root
            .as_ref()
            .map_or_else(first, |root| root.branch.clone());
        (self.project.signed.plan.deliver == Deliver::Branch).then_some(branch)
    }

    pub fn hold(&self, now: Timestamp) -> Option<Hold> {
        let project = &self.project;
        if project.is_abandoned {
            Some(Hold::Abandoned)
        } else if project.stop.as_ref().is_some_and(|stop| stop.by.is_some()) {
            Some(Hold::Halted)
        } else {
            self.hold_once_resumed(now)
        }
    }

    pub fn hold_once_resumed(&self, now: Timestamp) -> Option<Hold> {
        let project = &self.project;
        let plan = &self.project.signed.plan;
        let round = self.current()?;
        // A person started the first round, so the count of advances starts after it.
        let before = self.rounds[..round.number - 1]
            .iter()
            .filter(|round| round.has_begun());
        match (
            project.round_ended.filter(|_| before.clone().count() > 0),
            plan.auto_advance,
        ) {
            _ if round.status.has_ended() => Some(Hold::Partial),
            _ if round.has_begun() => None,
            _ if before.skip(1).filter(|round| round.is_unacked()).count() >= plan.max_unacked => {
                Some(Hold::Ack)
            }
            (None, _) => None,
            (Some(_), None) => Some(Hold::Manual),
            (Some(ended), Some(wait)) => Some(ended + wait)
                .filter(|due| *due > now && !wait.is_zero())
                .map(Hold::Until),
        }
    }
}
