//! What is stored of a task, and the one function that changes its state.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::Limits;
use super::roles::{Caller, Role};
use super::status::Status;
use super::table::Verb;
use super::transitions::{IllegalMove, Incident, Trigger};
use crate::approval::Approved;
use crate::ids::{Digest, JobName, ObjectId, RunId, TaskId};
use crate::money::Usd;
use crate::record::{Backend, Judgement, StageRecord};
use crate::text;

/// Who a change is by, where nobody asked for it.
pub const GREENLIT: &str = "greenlit";
/// The name of the stage that a loss of merged work makes red.
pub const MERGED_WORK: &str = "merged-work";
const MOST_FEEDBACK: usize = 100;
const LONGEST_FEEDBACK: usize = 16 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub by: Caller,
    /// When the holder last used a verb.
    pub seen: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub by: String,
    pub text: String,
}

/// The gate's newest word on the task's branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Judged {
    pub commit: ObjectId,
    /// Of all that the verdict depends on.
    pub key: Digest,
    pub sandbox: Backend,
    pub judgement: Judgement,
    /// A project's root passes only with changes to tests that nobody has reviewed yet. That is no green.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_provisional: bool,
}

/// Something on the task's pull request that greenlit has yet to answer there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owed {
    /// The comment's, or else one of greenlit's own.
    pub id: String,
    /// `path:line`, for a comment with a thread of its own.
    pub place: Option<String>,
    /// As "ada's comment".
    pub about: String,
    /// What the worker is told.
    pub words: String,
    /// It is answered without a change.
    pub is_question: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pull {
    pub number: u64,
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Agent,
    Owner,
    Revisions,
    NeedsReview,
    Run,
    Dependency,
    Forge,
    Mismatch,
}

impl Cause {
    /// Lifting the others would widen what a person has set.
    pub fn is_for_pm(self) -> bool {
        matches!(self, Self::Agent | Self::Dependency)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub cause: Cause,
    pub reason: String,
    /// The state that `unblock` leads to.
    pub back: Status,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Landed {
    pub commit: ObjectId,
    /// The gate had passed this very tree.
    pub judged: bool,
    /// The last commit of the batch that it was merged in, which is the tree that the gate passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<ObjectId>,
}

/// A task's place in a project, whose signature stands for its job's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub project: String,
    /// `None` for the project's root.
    pub item: Option<JobName>,
    /// Of the item, as it was when the task was made.
    pub hash: Option<Digest>,
    pub round: usize,
    /// The item's checks, as a job would write them.
    pub stages: Vec<serde_json::Value>,
    /// Where the branch began, if that has the unmerged work of other items.
    pub stacked_on: Option<ObjectId>,
    /// The tasks that that work is from.
    pub includes: Vec<TaskId>,
    /// It was delegated from one of the project's tasks.
    pub is_subtask: bool,
    /// No person has a role in it, so it is merged into the project's branch without a pull request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_quiet: bool,
}

/// A run that has been started, and whose result the task has not taken yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Started {
    pub run: RunId,
    pub role: Role,
    pub head: ObjectId,
    /// The commit that is being merged in, and the files that conflict.
    pub merging: Option<(ObjectId, Vec<PathBuf>)>,
}

/// What a task carries from one rung of the ladder to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Carried {
    pub rung: String,
    pub commit: ObjectId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub at: Timestamp,
    pub by: String,
    pub cause: Trigger,
    pub from: Status,
    pub to: Status,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: TaskId,
    /// From the root down to the parent.
    pub above: Vec<TaskId>,
    pub title: String,
    pub goal: String,
    pub criteria: Vec<String>,
    pub after: Vec<TaskId>,
    pub job_file: PathBuf,
    pub limits: Limits,
    /// For all runs of the task and its subtasks.
    #[serde(rename = "budgetMicroUsd")]
    pub budget: Option<Usd>,
    pub branch: String,
    /// The branch that it is cut from and merged into.
    pub base: String,
    /// The root's base.
    pub main_line: String,
    pub carried: Option<Carried>,
    status: Status,
    #[serde(flatten)]
    pub progress: Progress,
}

/// All that a new task starts without.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    pub claim: Option<Claim>,
    pub authors: BTreeSet<String>,
    pub notes: Vec<Note>,
    /// What the next run is told, oldest first.
    pub feedback: Vec<String>,
    /// How many of those the holder has had. They are dropped when the work is submitted.
    pub feedback_given: usize,
    /// How many of those asked for a change. The work is not submitted before it has had them.
    pub feedback_owed: usize,
    /// A worker has done what was last asked, so the gate is next.
    pub is_worked: bool,
    pub revisions: u32,
    /// How many revisions there had been when the owner last allowed more.
    pub forgiven: u32,
    pub started: Option<Started>,
    pub judged: Option<Judged>,
    /// The green still stands: there has been no `commit` or `sync-branch` since.
    pub self_verified: bool,
    pub approved: Vec<Approved>,
    /// The losses of merged work that it was last told of.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub losses: BTreeSet<String>,
    /// The branch's tip on the forge when greenlit last set or saw it.
    pub pushed: Option<ObjectId>,
    pub pull: Option<Pull>,
    /// Set where someone pushed during the review: the callers who have been shown that since.
    pub told_of_push: Option<BTreeSet<String>>,
    pub comments_seen: BTreeSet<String>,
    pub block: Option<Block>,
    pub landed: Option<Landed>,
    pub part: Option<Part>,
    /// The forge's issues that its pull request closes.
    pub closes: Vec<u64>,
    /// How often a project's worker has crashed in the runs that are over, since the task last failed for that.
    pub crashes: u32,
    /// The green batches that the merge queue has set out to push with this task in them.
    pub batches: Vec<ObjectId>,
    pub history: Vec<Change>,
    /// An item's changes to tests, whose review its plan leaves to the root.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deferred: Vec<Approved>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owed: Vec<Owed>,
    /// How many questions on its pull request a worker has been asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub questions: Option<u32>,
    /// CI has reported on one of its commits, and so is expected on the next.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_had_ci: bool,
    /// CI failed on it while it failed on its base too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_red_with_base: bool,
    /// The head whose failure in CI a worker has last been given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_ci: Option<ObjectId>,
    /// Its owner has read the diff under review, and has not sent it back since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_read: bool,
    /// The head that was put in the forge's merge queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<ObjectId>,
    /// What changed and why: the message of its first commit that had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// It is one run that was accepted, so its pull request has its commit's subject as its title.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_adopted: bool,
    /// The labelled issue that started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issue: Option<u64>,
}

impl std::ops::Deref for Task {
    type Target = Progress;

    fn deref(&self) -> &Progress {
        &self.progress
    }
}

impl std::ops::DerefMut for Task {
    fn deref_mut(&mut self) -> &mut Progress {
        &mut self.progress
    }
}

/// One change to a task, which [`Task::apply`] makes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Go {
        to: Status,
        by: String,
        trigger: Trigger,
    },
    /// A move that counts as a revision, so that `task run` ends. Beyond the cap, the task is then blocked.
    SendBack {
        to: Status,
        by: String,
        trigger: Trigger,
    },
    Block {
        cause: Cause,
        reason: String,
        by: String,
        trigger: Trigger,
    },
    TellNextRun(String),
    /// The feedback so far has to be acted on.
    OweWork,
    ForgiveRevisions,
    /// A task that was blocked in review cannot go back there.
    UnblockToRevision,
}

impl Effect {
    pub fn go(to: Status, by: &str, trigger: impl Into<Trigger>) -> Self {
        Self::Go {
            to,
            by: by.to_owned(),
            trigger: trigger.into(),
        }
    }

    /// Sends the task back for more work.
    pub fn revise(by: &str, trigger: impl Into<Trigger>) -> Self {
        Self::SendBack {
            to: Status::NeedsRevision,
            by: by.to_owned(),
            trigger: trigger.into(),
        }
    }

    /// A block of greenlit's own.
    pub fn block(cause: Cause, reason: String, trigger: impl Into<Trigger>) -> Self {
        Self::Block {
            cause,
            reason,
            by: GREENLIT.to_owned(),
            trigger: trigger.into(),
        }
    }
}

impl Task {
    /// A pending task, with no title and no branch yet.
    pub fn new(id: TaskId, above: Vec<TaskId>, job_file: PathBuf) -> Self {
        Self {
            id,
            above,
            title: String::new(),
            goal: String::new(),
            criteria: Vec::new(),
            after: Vec::new(),
            job_file,
            limits: Limits::default(),
            budget: None,
            branch: String::new(),
            base: String::new(),
            main_line: String::new(),
            carried: None,
            status: Status::Pending,
            progress: Progress::default(),
        }
    }

    pub fn status(&self) -> Status {
        self.status
    }

    pub fn root(&self) -> &TaskId {
        self.above.first().unwrap_or(&self.id)
    }

    pub fn parent(&self) -> Option<&TaskId> {
        self.above.last()
    }

    /// The item of a project that this task stands for.
    pub fn item(&self) -> Option<&JobName> {
        self.part
            .as_ref()
            .filter(|part| !part.is_subtask)?
            .item
            .as_ref()
    }

    pub fn is_held_by(&self, caller: &Caller) -> bool {
        self.status.is_held()
            && self
                .claim
                .as_ref()
                .is_some_and(|claim| claim.by.name == caller.name)
    }

    pub fn green(&self) -> Option<&Judged> {
        self.judged
            .as_ref()
            .filter(|judged| judged.judgement.is_green() && !judged.is_provisional)
    }

    /// Whether it lacks only the owner's review of its items' changes to tests.
    pub fn is_provisional(&self) -> bool {
        self.judged
            .as_ref()
            .is_some_and(|judged| judged.is_provisional)
            && !self.status.is_over()
    }

    pub fn is_quiet(&self) -> bool {
        self.part.as_ref().is_some_and(|part| part.is_quiet)
    }

    /// The project whose root it is.
    pub fn project_of_root(&self) -> Option<JobName> {
        let part = self
            .part
            .as_ref()
            .filter(|part| part.item.is_none() && !part.is_subtask)?;
        part.project.parse().ok()
    }

    /// Whether it has a pull request with a page, where people and CI can report.
    pub fn has_page(&self) -> bool {
        self.pull.as_ref().is_some_and(|pull| pull.url.is_some())
    }

    /// The state of the task when nobody holds it and it is not in review.
    pub fn unclaimed(&self) -> Status {
        if self.revisions > 0
            || self.pull.is_some()
            || self.history.iter().any(|change| change.to.is_in_review())
        {
            Status::NeedsRevision
        } else {
            Status::Pending
        }
    }

    /// The stage that says so, where the gate's newest word is that the task undoes merged work.
    pub fn loss(&self) -> Option<&StageRecord> {
        self.judged
            .as_ref()?
            .judgement
            .first_red()
            .filter(|red| red.name == MERGED_WORK && !self.losses.is_empty())
    }

    /// The only way in which a task's state changes. A move that the tables do not have changes nothing.
    pub fn apply(
        &mut self,
        effect: Effect,
        max_revisions: u32,
        now: Timestamp,
    ) -> Result<(), IllegalMove> {
        match effect {
            Effect::Go { to, by, trigger } => self.go(to, by, trigger, now)?,
            Effect::SendBack { to, by, trigger } => {
                self.go(to, by, trigger, now)?;
                if to == Status::NeedsRevision {
                    self.owe_work();
                }
                self.revisions += 1;
                let count = self.revisions - self.forgiven;
                if count > max_revisions {
                    let times = text::count(count as usize, "time");
                    let reason = format!(
                        "It was sent back {times}, and `max-revisions` is {max_revisions}."
                    );
                    self.apply(
                        Effect::block(Cause::Revisions, reason, Incident::RevisionCap),
                        max_revisions,
                        now,
                    )?;
                }
            }
            Effect::Block {
                cause,
                reason,
                by,
                trigger,
            } => {
                let back = self.block.as_ref().map_or(self.status, |block| block.back);
                self.go(Status::Blocked, by, trigger, now)?;
                self.block = Some(Block {
                    cause,
                    reason,
                    back,
                });
            }
            Effect::TellNextRun(feedback) => self.tell_next_run(&feedback),
            Effect::OweWork => self.owe_work(),
            Effect::ForgiveRevisions => self.forgiven = self.revisions,
            Effect::UnblockToRevision => {
                if let Some(block) = self
                    .block
                    .as_mut()
                    .filter(|block| block.back.is_in_review())
                {
                    block.back = Status::NeedsRevision;
                }
            }
        }
        Ok(())
    }

    fn go(
        &mut self,
        to: Status,
        by: String,
        trigger: Trigger,
        at: Timestamp,
    ) -> Result<(), IllegalMove> {
        let from = self.status;
        // A task that was blocked after its merge has only the owner's look left to wait for.
        let ends_a_mismatch = self.landed.is_some()
            && trigger == Trigger::Verb(Verb::Unblock)
            && (from, to) == (Status::Blocked, Status::Completed);
        if !ends_a_mismatch && !trigger.allows(from, to) {
            return Err(IllegalMove { trigger, from, to });
        }
        self.status = to;
        self.history.push(Change {
            at,
            by,
            cause: trigger,
            from,
            to,
        });
        if to != Status::Blocked {
            self.block = None;
            self.claim = self.claim.take().filter(|_| to.is_held());
            self.self_verified &= !to.takes_work() || to == Status::Verifying;
        }
        Ok(())
    }

    fn tell_next_run(&mut self, feedback: &str) {
        if self.feedback.len() >= MOST_FEEDBACK {
            self.feedback.remove(0);
            self.feedback_given = self.feedback_given.saturating_sub(1);
            self.feedback_owed = self.feedback_owed.saturating_sub(1);
        }
        self.feedback
            .push(text::clip(&text::plain(feedback), LONGEST_FEEDBACK));
    }

    fn owe_work(&mut self) {
        self.is_worked = false;
        self.feedback_owed = self.feedback.len();
    }
}
