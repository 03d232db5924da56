//! The states of a task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

    /// As it follows "it is".
    pub const fn in_words(self) -> &'static str {
        match self {
            Self::Pending => "open",
            Self::InProgress => "in progress",
            Self::Verifying => "ready to submit",
            Self::AwaitingQa => "waiting for QA",
            Self::AwaitingDocumentation => "waiting for its docs",
            Self::AwaitingPrReview => "waiting for a review",
            Self::AwaitingPmReview => "waiting for its manager",
            Self::AwaitingOwner => "waiting for you",
            Self::NeedsRevision => "sent back",
            Self::Blocked => "blocked",
            Self::Completed => "completed",
            Self::Cancelled => "cancelled",
        }
    }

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

shown_as_stored!(Status);
