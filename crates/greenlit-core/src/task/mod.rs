//! A task: a unit of delivery, with a branch, its runs, a pull request, and a place in a tree.

mod limits;
mod refusal;
pub mod survival;
mod table;

use std::collections::{BTreeMap, BTreeSet};

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::limits::{Limits, Terms};
pub use self::refusal::{Code, Refusal};
pub use self::table::{Move, NEW_TASK, Param, Row, Shape, TABLE, Verb, Who};
use crate::ids::{Digest, JobName, ObjectId, RunId, TaskId};
use crate::money::Usd;
use crate::record::{Backend, Judgement};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "TaskStatus")]
pub enum Status {
    Pending,
    InProgress,
    Verifying,
    AwaitingQa,
    AwaitingDocumentation,
    AwaitingPrReview,
    AwaitingPmReview,
    AwaitingOwner,
    NeedsRevision,
    Blocked,
    Completed,
    Cancelled,
}

impl Status {
    #[rustfmt::skip]
    pub const ALL: [Self; 12] = [
        Self::Pending, Self::InProgress, Self::Verifying, Self::AwaitingQa, Self::AwaitingDocumentation,
        Self::AwaitingPrReview, Self::AwaitingPmReview, Self::AwaitingOwner, Self::NeedsRevision, Self::Blocked,
        Self::Completed, Self::Cancelled,
    ];

    pub fn is_over(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled)
    }

    pub fn is_held(self) -> bool {
        matches!(self, Self::InProgress | Self::Verifying)
    }

    pub fn is_in_review(self) -> bool {
        (Self::AwaitingQa..=Self::AwaitingOwner).contains(&self)
    }

    /// Whether the task's subtasks may be worked on and merged.
    pub fn takes_work(self) -> bool {
        self.is_held() || matches!(self, Self::Pending | Self::NeedsRevision)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Dev,
    Qa,
    Documenter,
    Reviewer,
    Pm,
    /// Only ever a person.
    Owner,
}

impl Role {
    /// Those that a token can have.
    pub const CREW: [Self; 5] = [
        Self::Dev,
        Self::Qa,
        Self::Documenter,
        Self::Reviewer,
        Self::Pm,
    ];
}

macro_rules! shown_as_stored {
    ($($name:ident),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(serde_json::json!(self).as_str().unwrap_or_default())
            }
        }
    )*};
}

pub(crate) use shown_as_stored;

shown_as_stored!(Status, Role, Code);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// The name of a lock that is held for as long as the caller's process lives.
    pub presence: Option<String>,
}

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
}

/// A person's yes to protected files, each with the content that they saw. `None` for one that is deleted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approved {
    pub by: String,
    pub files: BTreeMap<String, Option<ObjectId>>,
    /// The losses of merged work that they saw, and allowed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub losses: BTreeSet<String>,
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
    /// A verb, or what was noticed.
    pub cause: String,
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
    pub status: Status,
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

impl Task {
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
            .filter(|judged| judged.judgement.is_green())
    }

    /// The state of the task when nobody holds it and it is not in review.
    pub fn unclaimed(&self) -> Status {
        if self.revisions > 0 || self.pull.is_some() {
            Status::NeedsRevision
        } else {
            Status::Pending
        }
    }

    /// The only way in which a task's state changes.
    pub fn go(&mut self, to: Status, by: &str, cause: impl ToString, at: Timestamp) {
        let from = std::mem::replace(&mut self.status, to);
        self.history.push(Change {
            at,
            by: by.to_owned(),
            cause: cause.to_string(),
            from,
            to,
        });
        if to != Status::Blocked {
            self.block = None;
            self.claim = self.claim.take().filter(|_| to.is_held());
            self.self_verified &= !to.takes_work() || to == Status::Verifying;
        }
    }
}
