//! What became of a routine in a pass.

use greenlit_core::cost::Cost;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use serde::Serialize;

/// Takes the scheduler's lines for a person.
pub type Log<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// What became of one routine in one pass.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Visit {
    pub job: String,
    pub repo: String,
    pub run: Option<RunId>,
    pub outcome: Option<Outcome>,
    pub cost: Option<Cost>,
    pub end: End,
    pub what: String,
    pub is_paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    /// Its pull request is new, or has changed.
    Proposed,
    /// There was nothing new to propose.
    Quiet,
    /// It is green, and only a person can get it any further.
    Held,
    Failed,
    Skipped,
    /// It goes on in a later pass.
    Postponed,
}

/// How a routine's turn ended, and that in words.
pub struct Turnout {
    pub end: End,
    pub what: String,
}

impl Turnout {
    pub fn new(end: End, what: impl Into<String>) -> Self {
        Self {
            end,
            what: what.into(),
        }
    }
}
