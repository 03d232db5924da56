//! A task that this process has locked, and the ways in which its state is changed and stored.

use std::fs::File;
use std::time::Duration;

use greenlit_core::ids::{Digest, TaskId};
use greenlit_core::task::{Block, Cause, Code, Refusal, Status, Task};
use greenlit_core::text;
use greenlit_git::{files, flat_name};
use jiff::Timestamp;

use super::Desk;
use super::outbox::Op;
use crate::signing::Approval;
use crate::{JobFile, Result};

/// Long enough for a verb that runs no gate.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_FEEDBACK: usize = 100;
const LONGEST_FEEDBACK: usize = 16 << 10;

pub struct Held<'a> {
    pub desk: &'a Desk<'a>,
    pub task: Task,
    pub outbox: Vec<Op>,
    /// The length of the task's history when it was locked, and when it was last stored.
    pub history: (usize, usize),
    /// The pull request's head was found to have moved since greenlit last looked.
    pub has_moved: bool,
    _lock: File,
}

impl Desk<'_> {
    pub(super) async fn hold(&self, id: &TaskId) -> Result<Held<'_>> {
        match tokio::time::timeout(PATIENCE, files::lock(&self.lock_of(id))).await {
            Ok(lock) => self.held(id, lock?),
            Err(_) => Err(self.busy(id)?.into()),
        }
    }

    pub(super) fn try_hold(&self, id: &TaskId) -> Result<Option<Held<'_>>> {
        files::try_lock(&self.lock_of(id))?
            .map(|lock| self.held(id, lock))
            .transpose()
    }

    /// For a task that is not stored yet.
    pub(super) async fn hold_new(&self, mut task: Task) -> Result<Held<'_>> {
        // What kept its parent's branch from having folders in its name does the same to this one.
        task.branch = match task.parent().is_some() && !task.base.contains('/') {
            true => flat_name(&task.branch),
            false => {
                self.possible_name(task.branch.clone(), task.parent().is_none())
                    .await?
            }
        };
        let lock = files::lock(&self.lock_of(&task.id)).await?;
        Ok(Held {
            desk: self,
            task,
            outbox: Vec::new(),
            history: (0, 0),
            has_moved: false,
            _lock: lock,
        })
    }

    /// The name for a new branch: its own, unless another branch keeps git from making that.
    pub(super) async fn possible_name(
        &self,
        branch: String,
        asks_the_forge: bool,
    ) -> Result<String> {
        let remote = match asks_the_forge && self.team.forge.is_some() {
            true => Some(&self.connected().await?.access.remote),
            false => None,
        };
        Ok(if self.repo.is_blocked(&branch, remote).await? {
            flat_name(&branch)
        } else {
            branch
        })
    }

    pub(super) fn busy(&self, id: &TaskId) -> Result<Refusal> {
        let or_halt = self
            .store
            .task(id)?
            .started
            .as_ref()
            .map(|started| format!(", or stop it: greenlit halt {}", started.run));
        Ok(Refusal::new(
            Code::Busy,
            format!("another command is working on task {id}"),
            format!("wait for it{}", or_halt.unwrap_or_default()),
        ))
    }

    fn held(&self, id: &TaskId, lock: File) -> Result<Held<'_>> {
        let (task, outbox) = (self.store.task(id)?, self.store.outbox(id)?);
        Ok(Held {
            desk: self,
            history: (task.history.len(), task.history.len()),
            task,
            outbox,
            has_moved: false,
            _lock: lock,
        })
    }

    fn lock_of(&self, id: &TaskId) -> std::path::PathBuf {
        self.dir.join("locks").join(id.as_str())
    }

    /// A parent's is always taken before its subtask's.
    pub(super) async fn lock_branch(&self, branch: &str) -> Result<File> {
        let file = self
            .dir
            .join("locks")
            .join(format!("branch-{}", Digest::of(branch).short()));
        Ok(self
            .controls
            .halt
            .run_until_cancelled(files::lock(&file))
            .await
            .ok_or_else(super::drive::halted)??)
    }
}

impl Held<'_> {
    pub fn save(&mut self) -> Result<()> {
        self.desk.store.save(&self.task, &self.outbox)?;
        self.task.history[self.history.1..]
            .iter()
            .for_each(|change| (self.desk.on_change)(&self.task, change));
        self.history.1 = self.task.history.len();
        Ok(())
    }

    /// The task's job as it is signed now.
    pub async fn signed(&self) -> Result<(JobFile, Approval)> {
        match &self.task.part {
            Some(part) => {
                self.desk
                    .signed_in_project(&part.project, &part.stages)
                    .await
            }
            None => self.desk.signed(&self.task.job_file).await,
        }
    }

    pub fn save_new(mut self) -> Result<TaskId> {
        self.desk.store.remember_checkout(self.desk.repo.root())?;
        self.save().map(|()| self.task.id)
    }

    /// A merge that was ordered in one state is not carried out in another.
    pub fn go(&mut self, to: Status, by: &str, cause: impl ToString) {
        self.withdraw_order();
        self.task.go(to, by, cause, Timestamp::now());
    }

    pub fn block(&mut self, cause: Cause, reason: String, by: &str, verb: impl ToString) {
        let back = self
            .task
            .block
            .as_ref()
            .map_or(self.task.status, |block| block.back);
        self.go(Status::Blocked, by, verb);
        self.task.block = Some(Block {
            cause,
            reason,
            back,
        });
    }

    pub fn tell_next_run(&mut self, feedback: &str) {
        if self.task.feedback.len() >= MOST_FEEDBACK {
            self.task.feedback.remove(0);
            self.task.feedback_given = self.task.feedback_given.saturating_sub(1);
            self.task.feedback_owed = self.task.feedback_owed.saturating_sub(1);
        }
        self.task
            .feedback
            .push(text::clip(&text::plain(feedback), LONGEST_FEEDBACK));
    }

    /// The feedback so far has to be acted on.
    pub fn owe_work(&mut self) {
        (self.task.is_worked, self.task.feedback_owed) = (false, self.task.feedback.len());
    }

    /// Sends the task back, or blocks it if that has been done as often as is allowed.
    pub fn revise(&mut self, by: &str, cause: impl ToString) {
        self.owe_work();
        self.go_back(Status::NeedsRevision, by, cause);
    }

    /// Every way back counts, so that `task run` ends.
    pub fn go_back(&mut self, to: Status, by: &str, cause: impl ToString) {
        self.task.revisions += 1;
        self.go(to, by, cause);
        let (count, most) = (
            self.task.revisions - self.task.forgiven,
            self.desk.team.max_revisions(),
        );
        if count > most {
            let reason = format!(
                "It was sent back {}, and `max-revisions` is {most}.",
                text::count(count as usize, "time")
            );
            self.block(Cause::Revisions, reason, "greenlit", "the revision cap");
        }
    }

    /// Whether the task has been sent back or blocked since it was locked.
    pub fn was_set_back(&self) -> bool {
        matches!(self.task.status, Status::NeedsRevision | Status::Blocked)
            && self.task.history.len() > self.history.0
    }

    /// A task is worked on and merged only while all those above it are.
    pub fn check_above(&self) -> Result<()> {
        for id in &self.task.above {
            let status = self.desk.store.task(id)?.status;
            if !status.takes_work() {
                let message = format!("task {id}, which this is part of, is {status}");
                return Err(Refusal::new(
                    Code::ParentNotOpen,
                    message,
                    format!("see `greenlit task status {id}`"),
                )
                .lacking([id])
                .into());
            }
        }
        Ok(())
    }

    /// Without those that were cancelled.
    pub fn subtasks(&self) -> Result<Vec<Task>> {
        Ok(self
            .desk
            .store
            .subtasks(&self.task.id)?
            .into_iter()
            .filter(|task| task.status != Status::Cancelled)
            .collect())
    }

    pub fn open_subtasks(&self) -> Result<Option<Refusal>> {
        // A project goes on without an item that has failed.
        let is_open = |task: &&Task| {
            !task.status.is_over() && (task.item().is_none() || task.status != Status::Blocked)
        };
        let open: Vec<String> = self
            .subtasks()?
            .iter()
            .filter(is_open)
            .map(|task| task.id.to_string())
            .collect();
        let refusal = Refusal::new(
            Code::SubtasksOpen,
            format!("these subtasks are open: {}", open.join(", ")),
            "complete or cancel them",
        );
        Ok((!open.is_empty()).then(|| refusal.lacking(open)))
    }
}
