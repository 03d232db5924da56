//! The interview's topics, and the ways in which it can end without a job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Topic {
    Goal,
    Template,
    Document,
    Sources,
    MayChange,
    MustNotChange,
    Check,
    Target,
    Worse,
    DecidedBy,
    Good,
    Passing,
    Failing,
    Judge,
    Cadence,
    BudgetUsd,
    /// Whether commands that the person did not give may be run.
    Commands,
    /// What is wrong with a drafted rubric.
    Rubric,
}

impl Topic {
    /// Those that a file can answer. The others are about something that is shown first.
    #[rustfmt::skip]
    pub const OF_A_FILE: [Self; 16] = [
        Self::Goal, Self::Template, Self::Document, Self::Sources, Self::MayChange, Self::MustNotChange, Self::Check,
        Self::Target, Self::Worse, Self::DecidedBy, Self::Good, Self::Passing, Self::Failing, Self::Judge, Self::Cadence,
        Self::BudgetUsd,
    ];

    pub fn key(self) -> String {
        let name = format!("{self:?}");
        name[..1].to_lowercase() + &name[1..]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    GradesNothing,
    MissingFiles,
    CannotRun,
    GoalSilent,
    /// The composer's declaration is not a job.
    Invalid,
    /// An answer is missing, or does not fit its question.
    Unanswered,
    /// Commands were not allowed.
    Declined,
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::GradesNothing => "grades-nothing",
            Self::MissingFiles => "missing-files",
            Self::CannotRun => "cannot-run",
            Self::GoalSilent => "goal-silent",
            Self::Invalid => "invalid-declaration",
            Self::Unanswered => "unanswered",
            Self::Declined => "declined",
        }
    }
}

/// Why there is no job, and what the person can do.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Refusal {
    pub kind: Fault,
    pub what: String,
    pub options: Vec<String>,
    /// The questions whose answers would mend it.
    pub topics: Vec<Topic>,
}
