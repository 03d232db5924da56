//! What is stored of a project: what was signed, and what people decided. Its progress is in its
//! tasks and in git.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::ids::{Digest, JobName, ObjectId, TaskId};
use crate::job::Job;
use crate::money::Usd;

/// The grant. Running items go by this copy, so an edit to the files does nothing until it is
/// signed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Signed {
    pub plan: Plan,
    pub file: PathBuf,
    pub job: Job,
    pub job_file: PathBuf,
    pub hidden: Vec<(usize, Digest)>,
    pub signer: String,
    pub at: Timestamp,
    /// The tip of the main line then, which drift is measured from.
    pub main_line: Option<ObjectId>,
}

/// What stopped a project. It is stored and shown as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopCause {
    /// Nothing is wrong with the project, so a scheduler goes on with it.
    #[serde(rename = "The process was told to stop.")]
    Signal,
    #[serde(untagged)]
    Other(String),
}

crate::task::shown_as_stored!(StopCause);

/// Why nothing is running. Only `resume` lifts a person's; greenlit's own is tried again by the
/// next `run`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    pub by: Option<String>,
    pub what: StopCause,
    pub remedy: String,
    /// What goes on from here.
    pub command: String,
    pub evidence: Vec<String>,
}

impl Stop {
    /// A project whose process was only told to stop goes on with the next one.
    pub fn needs_a_person(&self) -> bool {
        self.by.is_some() || self.what != StopCause::Signal
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decided {
    pub at: Timestamp,
    pub by: String,
    pub verb: String,
    pub items: Vec<JobName>,
    pub reason: String,
}

/// Kept by item and not by round, so that rounds can be renumbered. Each but `skipped` holds the
/// item's stamp, and lapses when the item ends in another way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// Why.
    pub skipped: Option<String>,
    pub reported: Option<String>,
    pub acked: Option<String>,
    pub accepted: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    /// Goes up with each write.
    pub version: u64,
    /// The user's checkout.
    pub repo: PathBuf,
    pub signed: Signed,
    pub stop: Option<Stop>,
    pub is_abandoned: bool,
    pub marks: BTreeMap<JobName, Mark>,
    /// Tasks that no longer stand for their item.
    pub retired: BTreeSet<TaskId>,
    /// Tasks whose work git no longer has, and how that shows.
    pub regressed: BTreeMap<TaskId, String>,
    pub round_ended: Option<Timestamp>,
    pub decisions: Vec<Decided>,
}

impl Project {
    pub fn new(repo: PathBuf, signed: Signed) -> Self {
        Self {
            version: 0,
            repo,
            signed,
            stop: None,
            is_abandoned: false,
            marks: BTreeMap::new(),
            retired: BTreeSet::new(),
            regressed: BTreeMap::new(),
            round_ended: None,
            decisions: Vec::new(),
        }
    }

    pub fn id(&self) -> &JobName {
        &self.signed.plan.id
    }

    pub fn mark(&mut self, item: &JobName) -> &mut Mark {
        self.marks.entry(item.clone()).or_default()
    }

    /// By default the job's for each item. A job whose cost cannot be read has none, as each run
    /// would use up a share.
    pub fn budget(&self) -> Option<Usd> {
        let Signed { plan, job, .. } = &self.signed;
        plan.budget.or(job
            .is_metered()
            .then(|| plan.items().fold(Usd::ZERO, |sum, _| sum + job.budget)))
    }
}
