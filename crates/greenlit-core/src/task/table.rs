//! The one table of verbs. The commands, the MCP tools, the manual and every check of a caller come
//! from it.

use std::fmt;

use super::roles::Role;
use super::roles::Role::{Dev, Documenter, Owner, Pm, Qa, Reviewer};
use super::status::Status;
use super::status::Status::{
    AwaitingDocumentation, AwaitingOwner, AwaitingPmReview, AwaitingPrReview, AwaitingQa, Blocked,
    Cancelled, Completed, InProgress, NeedsRevision, Pending, Verifying,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Claim,
    Unclaim,
    Delegate,
    Note,
    Status,
    Commit,
    SyncBranch,
    Verify,
    OpenPr,
    Pass,
    Fail,
    Documented,
    SubmitUp,
    SubmitRoot,
    PrPass,
    PrFail,
    Complete,
    Approve,
    Reject,
    Block,
    Unblock,
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    Anyone,
    Any(Role),
    /// Whoever has the claim, in one of the roles that can claim.
    Holder,
    HolderAs(Role),
    NotAuthor(Role),
}

pub struct Move {
    pub who: &'static [Who],
    pub from: &'static [Status],
    /// Empty where the verb leaves the state alone.
    pub to: &'static [Status],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Text,
    List,
    Flag,
    Dollars,
}

pub struct Param {
    pub name: &'static str,
    pub shape: Shape,
    pub is_required: bool,
    /// No agent may give it.
    pub is_the_owners: bool,
    pub about: &'static str,
}

pub struct Row {
    pub verb: Verb,
    pub name: &'static str,
    pub does: &'static str,
    pub moves: &'static [Move],
    pub params: &'static [Param],
}

const fn may(name: &'static str, shape: Shape, about: &'static str) -> Param {
    Param {
        name,
        shape,
        is_required: false,
        is_the_owners: false,
        about,
    }
}

const fn owners_flag(name: &'static str, about: &'static str) -> Param {
    Param {
        is_the_owners: true,
        ..may(name, Shape::Flag, about)
    }
}

const fn must(name: &'static str, shape: Shape, about: &'static str) -> Param {
    Param {
        name,
        shape,
        is_required: true,
        is_the_owners: false,
        about,
    }
}

const fn go(who: &'static [Who], from: &'static [Status], to: &'static [Status]) -> Move {
    Move { who, from, to }
}

pub(super) const HELD: &[Status] = &[InProgress, Verifying];
pub(super) const UNCLAIMED: &[Status] = &[Pending, NeedsRevision];
#[rustfmt::skip]
pub(super) const ACTIVE: &[Status] = &[
    Pending, InProgress, Verifying, AwaitingQa, AwaitingDocumentation, AwaitingPrReview, AwaitingPmReview, AwaitingOwner,
    NeedsRevision,
];
#[rustfmt::skip]
pub(super) const OPEN: &[Status] = &[
    Pending, InProgress, Verifying, AwaitingQa, AwaitingDocumentation, AwaitingPrReview, AwaitingPmReview, AwaitingOwner,
    NeedsRevision, Blocked,
];

const FINDINGS: Param = must(
    "message",
    Shape::Text,
    "What is wrong. The next run is given this",
);
const REASON: Param = must("message", Shape::Text, "Why");
const REMARK: Param = may("message", Shape::Text, "A remark for the pull request");
const FORCE: Param = owners_flag(
    "force",
    "Replace the branch's pushed history. Only the owner may",
);

/// Of `delegate`, and of a new root.
pub const NEW_TASK: &[Param] = &[
    must("title", Shape::Text, "One line"),
    may(
        "goal",
        Shape::Text,
        "What to do, where the title does not say it all",
    ),
    may("criteria", Shape::List, "An acceptance criterion"),
    may("after", Shape::List, "A sibling that must be merged first"),
    may(
        "job",
        Shape::Text,
        "A job file. A subtask's may only narrow its parent's",
    ),
    may(
        "scope",
        Shape::List,
        "A glob of the paths that may change, within those of the job",
    ),
    may(
        "budget",
        Shape::Dollars,
        "The most that all runs of the task and its subtasks may spend, in US dollars",
    ),
];

#[rustfmt::skip]
pub const TABLE: [Row; 22] = [
    Row {
        verb: Verb::Claim, name: "claim", params: &[],
        does: "Take a task whose dependencies are merged, and get a worktree of its branch",
        moves: &[go(&[Who::Any(Dev), Who::Any(Pm)], UNCLAIMED, &[InProgress])],
    },
    Row {
        verb: Verb::Unclaim, name: "unclaim", params: &[],
        does: "Give a task back. Its commits stay",
        moves: &[go(&[Who::Holder, Who::Any(Owner)], HELD, UNCLAIMED)],
    },
    Row {
        verb: Verb::Delegate, name: "delegate", params: NEW_TASK,
        does: "Add a subtask",
        moves: &[go(&[Who::Holder], &[InProgress], &[]), go(&[Who::Any(Owner)], &[Pending, InProgress, NeedsRevision], &[])],
    },
    Row {
        verb: Verb::Note, name: "note", params: &[must("message", Shape::Text, "What was done, for those who review it")],
        does: "Record progress. Notes go into the pull request",
        moves: &[go(&[Who::Holder], HELD, &[]), go(&[Who::Any(Owner)], OPEN, &[])],
    },
    Row {
        verb: Verb::Status, name: "status", params: &[may("diff", Shape::Flag, "Add the diff; in review, that of the pull request")],
        does: "Show a task, its git state, and what can follow",
        moves: &[go(&[Who::Anyone], &Status::ALL, &[])],
    },
    Row {
        verb: Verb::Commit, name: "commit",
        params: &[
            must("files", Shape::List, "The files or folders to commit, from the root of the task's worktree"),
            must("message", Shape::Text, "The commit's message"),
            FORCE,
        ],
        does: "Commit the named files and push. This clears the green",
        moves: &[go(&[Who::Holder], HELD, &[InProgress]), go(&[Who::Any(Documenter)], &[AwaitingDocumentation], &[])],
    },
    Row {
        verb: Verb::SyncBranch, name: "sync-branch", params: &[FORCE],
        does: "Bring in the parent's branch and push. A conflict changes nothing. This clears the green",
        moves: &[go(&[Who::Holder], HELD, &[InProgress])],
    },
    Row {
        verb: Verb::Verify, name: "verify", params: &[],
        does: "Run the gate on the branch's last commit",
        moves: &[go(&[Who::Holder], HELD, &[Verifying, InProgress])],
    },
    Row {
        verb: Verb::OpenPr, name: "open-pr", params: &[FORCE],
        does: "Push the task's branch and open its pull request. It needs a commit, a green and a note",
        moves: &[go(&[Who::HolderAs(Dev)], &[Verifying], &[AwaitingQa])],
    },
    Row {
        verb: Verb::Pass, name: "pass", params: &[REMARK],
        does: "Say that the pull request meets the criteria",
        moves: &[go(&[Who::NotAuthor(Qa)], &[AwaitingQa], &[AwaitingDocumentation])],
    },
    Row {
        verb: Verb::Fail, name: "fail", params: &[FINDINGS],
        does: "Say that the pull request does not meet the criteria",
        moves: &[go(&[Who::NotAuthor(Qa)], &[AwaitingQa], &[NeedsRevision])],
    },
    Row {
        verb: Verb::Documented, name: "documented", params: &[],
        does: "Say that the docs are done. A changed tree is judged again",
        moves: &[go(&[Who::Any(Documenter)], &[AwaitingDocumentation], &[AwaitingPmReview])],
    },
    Row {
        verb: Verb::SubmitUp, name: "submit-up", params: &[FORCE],
        does: "Once every subtask is over, gate a cell's branch and open its pull request into the root's",
        moves: &[go(&[Who::HolderAs(Pm)], HELD, &[AwaitingPrReview])],
    },
    Row {
        verb: Verb::SubmitRoot, name: "submit-root", params: &[FORCE],
        does: "Once every subtask is over, gate a root's branch and open its pull request into the main line",
        moves: &[go(&[Who::HolderAs(Pm)], HELD, &[AwaitingPrReview])],
    },
    Row {
        verb: Verb::PrPass, name: "pr-pass", params: &[REMARK],
        does: "Pass the pull request of a cell or a root. The forge's CI must be green",
        moves: &[go(&[Who::NotAuthor(Reviewer)], &[AwaitingPrReview], &[AwaitingPmReview])],
    },
    Row {
        verb: Verb::PrFail, name: "pr-fail", params: &[FINDINGS],
        does: "Send the pull request of a cell or a root back",
        moves: &[go(&[Who::NotAuthor(Reviewer)], &[AwaitingPrReview], &[NeedsRevision])],
    },
    Row {
        verb: Verb::Complete, name: "complete", params: &[],
        does: "Merge into the parent's branch, or hand a root to the owner. The owner can also end a task that has no diff",
        moves: &[
            go(&[Who::Any(Pm)], &[AwaitingPmReview], &[Completed, AwaitingOwner]),
            go(&[Who::Any(Owner)], &[Pending, InProgress, Verifying, NeedsRevision, Blocked], &[Completed]),
        ],
    },
    Row {
        verb: Verb::Approve, name: "approve", params: &[],
        does: "Merge a root into the main line, as `greenlit accept ID` does",
        moves: &[go(&[Who::Any(Owner)], &[AwaitingOwner], &[Completed])],
    },
    Row {
        verb: Verb::Reject, name: "reject", params: &[FINDINGS],
        does: "Send a root back",
        moves: &[go(&[Who::Any(Owner)], &[AwaitingOwner], &[NeedsRevision])],
    },
    Row {
        verb: Verb::Block, name: "block", params: &[REASON],
        does: "Stop work on a task and its subtasks",
        moves: &[go(&[Who::Holder, Who::Any(Pm)], ACTIVE, &[Blocked])],
    },
    Row {
        verb: Verb::Unblock, name: "unblock",
        params: &[
            may("message", Shape::Text, "A hint for the next run"),
            owners_flag("approve", "Allow the changes that were shown, as `greenlit approve ID` does. Only the owner may"),
        ],
        does: "Let a task go on from where it was",
        moves: &[go(&[Who::Any(Pm)], &[Blocked], ACTIVE)],
    },
    Row {
        verb: Verb::Cancel, name: "cancel", params: &[REASON],
        does: "End a task and its subtasks, and close their pull requests. The branches stay",
        moves: &[go(&[Who::Any(Pm)], OPEN, &[Cancelled])],
    },
];

impl Who {
    /// Whether the role could ever be this. A person has every role.
    pub fn admits(self, role: Role) -> bool {
        match self {
            Self::Anyone => true,
            Self::Holder => matches!(role, Dev | Pm | Owner),
            Self::Any(needed) | Self::HolderAs(needed) | Self::NotAuthor(needed) => {
                role == needed || role == Owner
            }
        }
    }
}

impl Verb {
    pub fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        TABLE
            .iter()
            .find(|row| row.name == name)
            .map(|row| row.verb)
    }

    pub fn is_for(self, role: Role) -> bool {
        self.row()
            .moves
            .iter()
            .flat_map(|one| one.who)
            .any(|who| who.admits(role))
    }

    /// As "holder, pm".
    pub fn callers(self) -> String {
        let mut all: Vec<String> = self
            .row()
            .moves
            .iter()
            .flat_map(|one| one.who)
            .map(Who::to_string)
            .collect();
        all.dedup();
        all.join(", ")
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row().name)
    }
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anyone => write!(f, "anyone"),
            Self::Any(role) => write!(f, "{role}"),
            Self::Holder => write!(f, "holder"),
            Self::HolderAs(role) => write!(f, "{role} who holds it"),
            Self::NotAuthor(role) => write!(f, "{role} who is not an author"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_verb_finds_its_own_row() {
        TABLE
            .iter()
            .for_each(|row| assert_eq!(row.verb.row().name, row.name));
    }
}
