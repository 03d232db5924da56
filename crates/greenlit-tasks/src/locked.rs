//! A task that this process has locked: the one place in which its state and its outbox are changed
//! and stored.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use greenlit_core::ids::{Digest, ObjectId, TaskId};
use greenlit_core::task::decide::MergeOrder;
use greenlit_core::task::{Change, Code, Effect, Refusal, Status, Task, Trigger, Verb, decide};
use greenlit_error::Result;
use greenlit_fs::files;
use greenlit_store::Store;
use greenlit_store::outbox::Op;
use greenlit_trust::Green;
use jiff::Timestamp;

use crate::body;
use crate::folder::TeamFolder;
use crate::forge_link::not_verified;

/// Long enough for a verb that runs no gate.
const PATIENCE: Duration = Duration::from_secs(10);

/// Hears each change of state once it is stored.
pub type Listener<'a> = &'a (dyn Fn(&Task, &Change) + Send + Sync);

pub struct TaskLocks<'a> {
    pub(crate) store: Arc<Store>,
    pub(crate) folder: TeamFolder,
    pub(crate) listener: Listener<'a>,
    pub(crate) max_revisions: u32,
}

pub struct LockedTask<'a> {
    pub task: Task,
    /// The pull request's head was found to have moved since greenlit last looked.
    pub(crate) has_new_head: bool,
    outbox: Vec<Op>,
    /// The length of the task's history when it was locked.
    changes_before: usize,
    /// The same, when it was last stored.
    changes_stored: usize,
    locks: &'a TaskLocks<'a>,
    _lock: File,
}

impl TaskLocks<'_> {
    pub async fn lock(&self, id: &TaskId) -> Result<LockedTask<'_>> {
        match tokio::time::timeout(PATIENCE, files::lock(&self.folder.lock(id.as_str()))).await {
            Ok(lock) => self.read(id, lock?),
            Err(_) => Err(self.busy(id)?.into()),
        }
    }

    pub fn try_lock(&self, id: &TaskId) -> Result<Option<LockedTask<'_>>> {
        files::try_lock(&self.folder.lock(id.as_str()))?
            .map(|lock| self.read(id, lock))
            .transpose()
    }

    /// For a task that is not stored yet.
    pub(crate) async fn lock_new(&self, task: Task) -> Result<LockedTask<'_>> {
        let lock = files::lock(&self.folder.lock(task.id.as_str())).await?;
        Ok(self.locked(task, Vec::new(), lock))
    }

    pub(crate) fn busy(&self, id: &TaskId) -> Result<Refusal> {
        let task = self.store.task(id)?;
        let or_halt = task
            .started
            .as_ref()
            .map(|started| format!(", or stop it: greenlit halt {}", started.run));
        let remedy = format!("wait for it{}", or_halt.unwrap_or_default());
        Ok(Refusal::new(
            Code::Busy,
            format!("another command is working on task {id}"),
            remedy,
        ))
    }

    fn read(&self, id: &TaskId, lock: File) -> Result<LockedTask<'_>> {
        Ok(self.locked(self.store.task(id)?, self.store.outbox(id)?, lock))
    }

    fn locked(&self, task: Task, outbox: Vec<Op>, lock: File) -> LockedTask<'_> {
        let changes = task.history.len();
        LockedTask {
            task,
            has_new_head: false,
            outbox,
            changes_before: changes,
            changes_stored: changes,
            locks: self,
            _lock: lock,
        }
    }
}

/// Its state.
impl LockedTask<'_> {
    pub fn save(&mut self) -> Result<()> {
        self.locks.store.save(&self.task, &self.outbox)?;
        for change in &self.task.history[self.changes_stored..] {
            tracing::debug!(task = %self.task.id, from = %change.from, to = %change.to, "moved by {}", change.cause);
            (self.locks.listener)(&self.task, change);
        }
        self.changes_stored = self.task.history.len();
        Ok(())
    }

    pub fn apply(&mut self, effects: impl IntoIterator<Item = Effect>) -> Result<()> {
        for effect in effects {
            let changes = self.task.history.len();
            self.task
                .apply(effect, self.locks.max_revisions, Timestamp::now())
                .map_err(Refusal::from)?;
            // A merge that was ordered in one state is not carried out in another.
            if self.task.history.len() > changes {
                self.withdraw_merge_order();
            }
        }
        Ok(())
    }

    pub fn go(&mut self, to: Status, by: &str, trigger: impl Into<Trigger>) -> Result<()> {
        self.apply([Effect::go(to, by, trigger)])
    }

    /// After a verdict that is not green.
    pub(crate) fn turn_back(&mut self) -> Result<()> {
        self.apply(decide::after_a_red(&self.task))
    }

    /// Whether its state has changed since it was locked.
    pub fn has_moved(&self) -> bool {
        self.task.history.len() > self.changes_before
    }

    /// The changes so far have led nowhere, and are not to count as progress.
    pub(crate) fn discount_moves(&mut self) {
        self.changes_before = self.task.history.len();
    }

    pub(crate) fn was_set_back(&self) -> bool {
        matches!(self.task.status(), Status::NeedsRevision | Status::Blocked) && self.has_moved()
    }

    /// The head that has been submitted.
    pub fn under_review(&self) -> std::result::Result<ObjectId, Refusal> {
        let task = &self.task;
        let is_submitted = task.pull.is_some() || (task.is_quiet() && task.status().is_in_review());
        task.pushed.clone().filter(|_| is_submitted).ok_or_else(|| {
            Refusal::new(
                Code::NoPr,
                "the task has no pull request",
                "have it submitted first",
            )
            .lacking(["pull request"])
        })
    }
}

/// Its outbox.
impl LockedTask<'_> {
    fn post(&mut self, op: Op) {
        if !self.task.is_quiet() {
            self.outbox.push(op);
        }
    }

    /// Queues opening the pull request, or bringing it up to date. `green` must be about what has
    /// been pushed.
    pub fn open_pull(&mut self, green: &Green) -> Result<()> {
        let pushed = self
            .task
            .judged
            .as_ref()
            .filter(|judged| self.task.pushed.as_ref() == Some(&judged.commit));
        if pushed.is_none_or(|judged| judged.judgement.tree != *green.tree()) {
            return Err(not_verified().into());
        }
        self.post(Op::Open);
        Ok(())
    }

    /// The one pull request that has no green: a step of the ladder that is red or conflicts, shown
    /// so that it is mended.
    pub(crate) fn open_pull_to_mend(&mut self) -> Result<()> {
        if self.task.carried.is_none() || self.task.status().is_in_review() {
            return Err(not_verified().into());
        }
        self.post(Op::Open);
        Ok(())
    }

    /// Or will have, once the outbox is sent.
    pub(crate) fn has_pull(&self) -> bool {
        self.task.pull.is_some() || self.outbox.contains(&Op::Open)
    }

    pub(crate) fn close_pull(&mut self) {
        self.post(Op::Close);
    }

    /// Queues the gate's newest word, on a commit that has been pushed.
    pub fn post_verdict(&mut self) {
        let Some(judged) = self
            .task
            .judged
            .as_ref()
            .filter(|judged| self.task.pushed.as_ref() == Some(&judged.commit))
        else {
            return;
        };
        let description = match judged.judgement.first_red() {
            Some(red) => format!("The check {} fails", red.name),
            None if judged.is_provisional => "Changes to tests wait for the owner's review".into(),
            None => "Every stage of the close passes".into(),
        };
        let is_green = self.task.green().is_some();
        self.post(Op::Status {
            commit: judged.commit.clone(),
            is_green,
            description,
        });
    }

    pub(crate) fn post_review(
        &mut self,
        title: &str,
        by: &str,
        words: &str,
        requests_changes: bool,
    ) {
        let key = Digest::of(format!("{} {}", self.task.id, self.task.history.len()))
            .short()
            .to_owned();
        self.post(Op::Review {
            key,
            requests_changes,
            body: body::review(title, by, words),
        });
    }

    /// `thread` is a comment's id and its place.
    pub(crate) fn post_reply(
        &mut self,
        key: String,
        thread: Option<(String, String)>,
        body: String,
    ) {
        self.post(match thread {
            Some((id, place)) => Op::Reply {
                key,
                id,
                place,
                body,
            },
            None => Op::Review {
                key,
                requests_changes: false,
                body,
            },
        });
    }

    pub(crate) fn post_on_issue(&mut self, number: u64, body: String) {
        let key = format!("{} {}", self.task.id, self.task.history.len());
        self.post(Op::CommentOnIssue { key, number, body });
    }

    pub fn merge_order(&self) -> Option<MergeOrder> {
        self.outbox.iter().find_map(|op| match op {
            Op::Land { by, verb } => Some(MergeOrder {
                by: by.clone(),
                verb: Verb::named(verb)?,
            }),
            _ => None,
        })
    }

    pub(crate) fn order_merge(&mut self, by: &str, verb: Verb) {
        self.outbox.retain(|op| !matches!(op, Op::Land { .. }));
        self.outbox.push(Op::Land {
            by: by.to_owned(),
            verb: verb.to_string(),
        });
    }

    pub(crate) fn withdraw_merge_order(&mut self) {
        if self.task.queued.take().is_some() {
            self.post(Op::Dequeue);
        }
        self.outbox.retain(|op| !matches!(op, Op::Land { .. }));
    }

    /// The oldest call that is not a merge, with its place.
    pub(crate) fn next_call(&self) -> Option<(usize, Op)> {
        self.outbox
            .iter()
            .cloned()
            .enumerate()
            .find(|(_, op)| !matches!(op, Op::Land { .. }))
    }

    pub(crate) fn remove_call(&mut self, place: usize) {
        self.outbox.remove(place);
    }
}
