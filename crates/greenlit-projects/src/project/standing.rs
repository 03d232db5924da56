//! Where a whole project stands, in one word.

use std::fmt;

use greenlit_core::project::{ItemState, ProjectProgress, RoundProgress};
use greenlit_core::task::Status;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ProjectStanding")]
pub enum Standing {
    NotStarted,
    Running,
    /// It has work left that needs no decision, and no process is on it.
    Idle,
    /// For a person to start a round, or to review something.
    Waiting,
    /// A round has ended with something missing.
    Partial,
    /// By a person.
    Halted,
    /// By a fault, a signal or its budget.
    Stopped,
    /// Its own task is.
    Blocked,
    /// Its pull request has been sent back.
    SentBack,
    /// Its pull requests are open.
    InReview,
    Complete,
    /// All that it had is merged, and some items are not among that.
    PartlyDelivered,
    Abandoned,
}

impl Standing {
    pub(super) fn of(progress: &ProjectProgress, is_running: bool, needs_person: bool) -> Self {
        let project = &progress.project;
        let root = progress.root.as_ref().map(|root| root.status());
        let is_short = progress.items().any(|one| one.state.is_missing());
        let has_open_pulls = progress.items().any(|one| one.state == ItemState::PrOpen);
        let is_unaccepted =
            |round: &RoundProgress| round.status.has_ended() && !round.needs_review();
        match (&project.stop, root, progress.current()) {
            _ if project.is_abandoned => Self::Abandoned,
            (Some(stop), ..) if stop.by.is_some() => Self::Halted,
            (Some(_), ..) => Self::Stopped,
            (_, Some(Status::Blocked), _) => Self::Blocked,
            _ if is_running => Self::Running,
            (_, Some(Status::NeedsRevision), _) => Self::SentBack,
            (_, Some(Status::Completed), round)
                if is_short && round.is_none_or(|round| round.status.has_ended()) =>
            {
                Self::PartlyDelivered
            }
            (.., Some(round)) if is_unaccepted(round) => Self::Partial,
            (.., Some(_)) if !progress.rounds.iter().any(RoundProgress::has_begun) => {
                Self::NotStarted
            }
            (_, root, None) if has_open_pulls || root.is_some_and(Status::is_in_review) => {
                Self::InReview
            }
            _ if needs_person => Self::Waiting,
            (.., Some(_)) => Self::Idle,
            (_, Some(root), None) if !root.is_over() && progress.has_work => Self::Idle,
            _ if !is_short => Self::Complete,
            _ if progress.items().any(|one| one.state.has_landed()) => Self::PartlyDelivered,
            _ => Self::Partial,
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NotStarted => "not started",
            Self::Running => "running",
            Self::Idle => "ready to go on",
            Self::Waiting => "waiting for you",
            Self::Partial => "lacks items",
            Self::Halted => "halted",
            Self::Stopped => "stopped",
            Self::Blocked => "blocked",
            Self::SentBack => "sent back",
            Self::InReview => "in review",
            Self::Complete => "complete",
            Self::PartlyDelivered => "delivered in part",
            Self::Abandoned => "abandoned",
        })
    }
}
