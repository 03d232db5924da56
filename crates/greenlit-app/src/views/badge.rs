//! How something stands, in a word or two that need no glossary.

use greenlit_core::door::Status;
use greenlit_core::outcome::Outcome;
use greenlit_core::project::{ItemProgress, ItemState, RoundProgress, RoundStatus};
use greenlit_core::task::{self, Cause, Task};
use greenlit_projects::project::Standing;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use self::Tone::{Bad, Good, Idle, Live, Warn};

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tone {
    Good,
    Bad,
    Warn,
    Live,
    Idle,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Badge {
    /// As `--json` has it.
    name: String,
    word: String,
    tone: Tone,
}

impl Badge {
    pub fn new(name: impl Serialize, word: impl ToString, tone: Tone) -> Self {
        Self {
            name: json!(name).as_str().unwrap_or_default().into(),
            word: word.to_string(),
            tone,
        }
    }

    pub fn of_outcome(outcome: Outcome) -> Self {
        let (word, tone) = match outcome {
            Outcome::Green => ("green", Good),
            Outcome::AlreadyGreen => ("already green", Good),
            Outcome::Answered => ("answered", Idle),
            Outcome::NeedsReview => ("needs review", Warn),
            Outcome::Halted => ("halted", Warn),
            Outcome::StepStalled => ("stalled", Bad),
            Outcome::Blocked => ("blocked", Bad),
            Outcome::PlanRed => ("plan refused", Bad),
            Outcome::CapHalt => ("out of money", Bad),
            Outcome::WallHalt => ("out of time", Bad),
            Outcome::SetupRed => ("setup failed", Bad),
            Outcome::CloseRed => ("checks broken", Bad),
            Outcome::ProviderRed => ("worker failed", Bad),
            _ => ("red", Bad),
        };
        Self::new(outcome, word, tone)
    }

    /// What has been decided about a run goes before how it ended.
    pub fn of_run(status: Status, outcome: Option<Outcome>) -> Self {
        let (word, tone) = match (status, outcome) {
            (Status::Waiting | Status::Delivered, Some(outcome)) => {
                return Self::of_outcome(outcome);
            }
            (Status::Running, _) => ("running", Live),
            (Status::Interrupted | Status::Waiting | Status::Delivered, _) => ("interrupted", Warn),
            (Status::Paused, _) => ("paused", Warn),
            (Status::Accepted, _) => ("accepted", Good),
            (Status::Rejected, _) => ("rejected", Idle),
            (Status::Rerun, _) => ("rerun", Idle),
            (Status::Outdone, _) => ("outdone", Idle),
            (Status::Expired, _) => ("expired", Idle),
        };
        Self::new(status, word, tone)
    }

    /// Of a green that could not land.
    pub fn unlanded() -> Self {
        Self::new(Outcome::Green, "did not land", Bad)
    }

    pub fn of_task(task: &Task) -> Self {
        use task::Status::{AwaitingOwner, Blocked, Completed, NeedsRevision};
        let status = task.status();
        let is_doubted = task
            .block
            .iter()
            .any(|block| block.cause == Cause::NeedsReview);
        let tone = match status {
            Blocked if is_doubted => return Self::new(status, "needs review", Warn),
            Blocked => Bad,
            Completed => Good,
            AwaitingOwner | NeedsRevision => Warn,
            _ => Idle,
        };
        Self::new(status, status.in_words(), tone)
    }

    pub fn of_item(one: &ItemProgress) -> Self {
        let (word, tone) = match one.state {
            _ if one.needs_review() => ("needs review", Warn),
            ItemState::Pending => ("not started", Idle),
            ItemState::Ready => ("to do", Idle),
            ItemState::Running => ("running", Live),
            ItemState::Halted => ("halted", Warn),
            ItemState::InReview => ("in review", Idle),
            ItemState::Queued => ("queued", Idle),
            ItemState::Merged => ("merged", Good),
            ItemState::PrOpen => ("pull request open", Good),
            ItemState::Skipped => ("skipped", Idle),
            ItemState::Failed => ("failed", Bad),
            ItemState::Regressed => ("regressed", Bad),
            ItemState::Waiting => ("held up", Warn),
        };
        Self::new(one.state, word, tone)
    }

    /// `is_attended` says whether some process is on its project.
    pub fn of_round(round: &RoundProgress, is_attended: bool) -> Self {
        let (word, tone) = match round.status {
            _ if round.needs_review() => ("needs review", Warn),
            RoundStatus::Pending => ("not started", Idle),
            RoundStatus::Running if is_attended => ("running", Live),
            RoundStatus::Running => ("begun", Idle),
            RoundStatus::Complete => ("complete", Good),
            RoundStatus::PartiallyComplete => ("lacks items", Warn),
            RoundStatus::Failed => ("failed", Bad),
            RoundStatus::Halted => ("halted", Warn),
        };
        Self::new(round.status, word, tone)
    }

    pub fn of_project(standing: Standing) -> Self {
        let tone = match standing {
            Standing::Complete => Good,
            Standing::Running => Live,
            Standing::Stopped | Standing::Blocked => Bad,
            Standing::NotStarted | Standing::Idle | Standing::Abandoned => Idle,
            _ => Warn,
        };
        Self::new(standing, standing, tone)
    }
}
