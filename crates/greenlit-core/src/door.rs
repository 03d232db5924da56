//! Where a run stands with its owner, and what they may do about it.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::Decision;
use crate::outcome::Outcome;
use crate::state::RunState;

pub const PAUSE_LASTS: SignedDuration = SignedDuration::from_hours(60 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "RunStatus")]
pub enum Status {
    Running,
    /// Its process died before it ended.
    Interrupted,
    /// At the door.
    Waiting,
    Paused,
    Expired,
    Accepted,
    Rejected,
    Rerun,
    /// By another candidate.
    Outdone,
    /// To a task, or to a plan.
    Delivered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "DoorVerb")]
pub enum Verb {
    Accept,
    Approve,
    Quarantine,
    Resume,
    Rerun,
    Pause,
    Reject,
    Halt,
}

/// What has become of a green that went to a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The task is open, or one above it.
    UnderWay,
    Completed,
    /// One of those was cancelled, or lost with its store. The green is the person's to decide about again.
    Returned,
}

impl Status {
    /// `owned` says whether some process holds the run's lock.
    pub fn of(state: &RunState, owned: bool, now: Timestamp) -> Self {
        match &state.decision {
            Some((Decision::Accept { .. }, _)) => Self::Accepted,
            Some((Decision::Reject { .. }, _)) => Self::Rejected,
            Some((Decision::Deliver { .. } | Decision::Answered, _)) => Self::Delivered,
            Some((Decision::Rerun { .. }, _)) => Self::Rerun,
            Some((Decision::Outdone { .. }, _)) => Self::Outdone,
            Some((Decision::Pause, at)) if now.duration_since(*at) >= PAUSE_LASTS => {
                match state.outcome() {
                    // Only a person gives up a green.
                    Some(Outcome::Green) => Self::Waiting,
                    _ => Self::Expired,
                }
            }
            Some((Decision::Pause, _)) => Self::Paused,
            _ if state.ended.is_some() => Self::Waiting,
            _ if owned => Self::Running,
            _ => Self::Interrupted,
        }
    }

    /// The door's table: what may follow, most useful first.
    pub fn verbs(self, state: &RunState, delivery: Option<Delivery>) -> Vec<Verb> {
        use Verb::{Accept, Approve, Halt, Pause, Quarantine, Reject, Rerun, Resume};
        let outcome = state.outcome();
        let green = outcome == Some(Outcome::Green);
        let review = outcome == Some(Outcome::NeedsReview) && !state.awaits_quarantine();
        let mut verbs = match self {
            Self::Delivered if delivery == Some(Delivery::Returned) => vec![Accept, Reject],
            // Its task decides about it.
            Self::Running if state.request.task.is_some() => vec![Halt],
            _ if state.request.task.is_some() => vec![],
            Self::Running if state.request.inquiry.is_some() => vec![Halt],
            _ if state.request.inquiry.is_some() => vec![],
            Self::Running => vec![Halt, Pause],
            Self::Interrupted if state.handover.is_some() => {
                vec![Halt, Resume, Rerun, Pause, Reject]
            }
            Self::Interrupted => vec![Resume, Rerun, Pause, Reject],
            Self::Waiting if green => vec![Accept, Rerun, Pause, Reject],
            Self::Waiting if review => vec![Approve, Rerun, Pause, Reject],
            Self::Waiting if outcome.is_some_and(Outcome::can_resume) => {
                vec![Resume, Rerun, Pause, Reject]
            }
            Self::Waiting => vec![Rerun, Pause, Reject],
            Self::Paused if green => vec![Accept, Resume, Rerun, Reject],
            Self::Paused if review => vec![Approve, Resume, Rerun, Reject],
            Self::Paused => vec![Resume, Rerun, Reject],
            Self::Expired => vec![Reject],
            Self::Rerun | Self::Outdone if green => vec![Accept, Rerun, Reject],
            Self::Outdone if review => vec![Approve, Rerun, Reject],
            Self::Outdone => vec![Rerun, Reject],
            Self::Accepted | Self::Rejected | Self::Rerun | Self::Delivered => vec![],
        };
        if matches!(
            self,
            Self::Waiting | Self::Paused | Self::Accepted | Self::Delivered
        ) && !state.unstable().is_empty()
        {
            verbs.insert(
                if state.awaits_quarantine() {
                    0
                } else {
                    verbs.len()
                },
                Quarantine,
            );
        }
        verbs
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
