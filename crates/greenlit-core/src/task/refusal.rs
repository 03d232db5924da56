//! Why a verb is refused, and the checks that need only the table.

use std::collections::BTreeSet;

use serde::Serialize;

use super::record::Task;
use super::roles::Caller;
use super::status::shown_as_stored;
use super::table::{Verb, Who};
use super::transitions::IllegalMove;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    BadArguments,
    BadToken,
    CutOff,
    NoSuchTask,
    WrongRole,
    WrongState,
    NotHolder,
    IsAuthor,
    Busy,
    DependenciesOpen,
    ParentNotOpen,
    SubtasksOpen,
    HasSubtasks,
    NoSubtasks,
    TooDeep,
    Widens,
    NoCommits,
    NothingToCommit,
    SecretInCommit,
    NotVerified,
    NoNote,
    NoPr,
    HasDiff,
    Conflict,
    ForcePushForbidden,
    HeadMoved,
    CiRed,
    CiPending,
    NoCi,
    MergeForbidden,
    NoBranch,
    ForgeDenied,
}

shown_as_stored!(Code);

impl Code {
    /// Trying again later is the right answer to these, so they never count towards a cut-off.
    pub fn passes(self) -> bool {
        matches!(self, Self::Busy | Self::CiPending | Self::HeadMoved)
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: Code,
    pub message: String,
    pub remediate: String,
    pub missing: Vec<String>,
}

impl From<IllegalMove> for Refusal {
    fn from(illegal: IllegalMove) -> Self {
        Self::new(
            Code::WrongState,
            illegal.to_string(),
            "use a verb from `next`",
        )
    }
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>, remediate: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            remediate: remediate.into(),
            missing: Vec::new(),
        }
    }

    #[must_use]
    pub fn lacking(self, missing: impl IntoIterator<Item = impl ToString>) -> Self {
        Self {
            missing: missing.into_iter().map(|item| item.to_string()).collect(),
            ..self
        }
    }

    /// One refusal that says all of these, under the first one's code.
    pub fn all(refusals: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let join = |first: Self, next: Self| Self {
            code: first.code,
            message: format!("{}; {}", first.message, next.message),
            remediate: format!("{}; then {}", first.remediate, next.remediate),
            missing: [first.missing, next.missing].concat(),
        };
        refusals.into_iter().reduce(join).map_or(Ok(()), Err)
    }
}

impl Verb {
    pub fn check_role(self, caller: &Caller) -> Result<(), Refusal> {
        if self.is_for(caller.role) {
            return Ok(());
        }
        let message = format!(
            "`{self}` is for: {}; and your role is {}",
            self.callers(),
            caller.role
        );
        Err(
            Refusal::new(Code::WrongRole, message, "leave it to someone in that role")
                .lacking(["role"]),
        )
    }

    /// `authors` wrote the task or its subtasks.
    pub fn check(
        self,
        task: &Task,
        caller: &Caller,
        authors: &BTreeSet<String>,
    ) -> Result<(), Refusal> {
        self.check_role(caller)?;
        let id = &task.id;
        let status = task.status();
        let moves = self
            .row()
            .moves
            .iter()
            .filter(|one| one.who.iter().any(|who| who.admits(caller.role)));
        let from: Vec<String> = moves
            .clone()
            .flat_map(|one| one.from)
            .map(ToString::to_string)
            .collect();
        let mut refusal = match &task.claim {
            Some(claim) if self == Self::Claim && status.is_held() => Refusal::new(
                Code::WrongState,
                format!("task {id} is held by {}", claim.by.name),
                "take another, or have it unclaimed",
            ),
            _ => Refusal::new(
                Code::WrongState,
                format!(
                    "task {id} is {status}, and `{self}` needs it {}",
                    from.join(" or ")
                ),
                "use a verb from `next`",
            ),
        }
        .lacking(from.first());
        for who in moves
            .filter(|one| one.from.contains(&status))
            .flat_map(|one| one.who)
            .filter(|who| who.admits(caller.role))
        {
            refusal = match who {
                Who::Holder | Who::HolderAs(_) if !task.is_held_by(caller) => {
                    let holder = task.claim.as_ref().map_or("nobody", |claim| &claim.by.name);
                    Refusal::new(
                        Code::NotHolder,
                        format!("task {id} is held by {holder}"),
                        "claim it, once it is free",
                    )
                    .lacking(["claim"])
                }
                Who::NotAuthor(role) if authors.contains(&caller.name) => Refusal::new(
                    Code::IsAuthor,
                    format!("you are an author of task {id}"),
                    format!(
                        "leave it to another {role}: an agent with a token, or the rules (`greenlit team set {role} rules`)"
                    ),
                ),
                _ => return Ok(()),
            };
        }
        Err(refusal)
    }
}
