//! The `plan-v1` format: how a worker means to do a job. It is configuration, and can only narrow
//! what was signed.

mod progress;
mod validate;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::progress::{
    Draft, Ending, Executed, Finding, Going, MOST_REPLANS, Move, Planning, Try,
};
pub use self::validate::{Outstanding, read};
use crate::ids::JobName;
use crate::job::Job;
use crate::scope::Globs;
use crate::verbs::Verbs;

pub const SCHEMA: &str = "plan-v1";
pub const MOST_STEPS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub schema: String,
    pub steps: Vec<PlanStep>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanStep {
    pub id: JobName,
    pub action: String,
    pub verbs: Verbs,
    /// How many model calls may pass between two looks at the exits.
    pub rounds: u32,
    pub write_scope: Vec<String>,
    pub exits: Vec<Exit>,
}

/// What shows that a step is done. None of them makes a run green.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    Written(String),
    Changed(String),
    Json(String),
    /// A stage of the close, by its name.
    Check(String),
}

impl PlanStep {
    pub fn writes(&self) -> bool {
        self.verbs.iter().any(|verb| verb.writes())
    }

    /// The job's own scope still applies, whatever the validation made of these globs.
    pub fn scope(&self, job: &Job) -> Globs {
        Globs::new(&self.write_scope)
            .unwrap_or_default()
            .within(&job.write_scope)
    }

    pub fn checks(&self) -> impl Iterator<Item = &String> {
        self.exits.iter().filter_map(|exit| {
            if let Exit::Check(stage) = exit {
                Some(stage)
            } else {
                None
            }
        })
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Written(path) => write!(f, "`{path}` is written"),
            Self::Changed(glob) => write!(f, "something in `{glob}` changes"),
            Self::Json(path) => write!(f, "`{path}` is valid JSON"),
            Self::Check(stage) => write!(f, "the check `{stage}` passes"),
        }
    }
}
