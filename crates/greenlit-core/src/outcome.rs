//! How a run ends, and the exit status that says so.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    Green,
    AlreadyGreen,
    /// Only from a run in which a worker reviews a task, drafts a plan or proposes items.
    Answered,
    /// Only from `gate`, which judges once and has no attempts.
    Red,
    Escalated,
    StepStalled,
    NeedsReview,
    Blocked,
    PlanRed,
    CapHalt,
    WallHalt,
    Halted,
    JobRed,
    UnapprovedSpec,
    PricingRed,
    SetupRed,
    CloseRed,
    ProviderRed,
}

impl Outcome {
    const fn row(self) -> (&'static str, u8) {
        match self {
            Self::Green => ("green", 0),
            Self::AlreadyGreen => ("already-green", 0),
            Self::Answered => ("answered", 0),
            Self::Red => ("red", 1),
            Self::Escalated => ("escalated", 1),
            Self::StepStalled => ("step-stalled", 1),
            Self::NeedsReview => ("needs-review", 1),
            Self::Blocked => ("blocked", 1),
            Self::PlanRed => ("plan-red", 1),
            Self::CapHalt => ("cap-halt", 1),
            Self::WallHalt => ("wall-halt", 1),
            Self::Halted => ("halted", 1),
            Self::JobRed => ("job-red", 2),
            Self::UnapprovedSpec => ("unapproved-spec", 2),
            Self::PricingRed => ("pricing-red", 2),
            Self::SetupRed => ("setup-red", 3),
            Self::CloseRed => ("close-red", 3),
            Self::ProviderRed => ("provider-red", 3),
        }
    }

    pub const fn name(self) -> &'static str {
        self.row().0
    }

    pub const fn exit_code(self) -> u8 {
        self.row().1
    }

    /// Whether the run stopped for a reason outside the work, so that going on with the same counters makes sense.
    pub const fn can_resume(self) -> bool {
        matches!(self, Self::Halted) || self.exit_code() == 3
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
