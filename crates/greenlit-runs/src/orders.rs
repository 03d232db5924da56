//! The orders by which a run is handed to a fleet.
//!
//! A process leaves an order in the state folder and lets go of the journal, which it then only
//! reads. `serve` takes the run into custody, and appends what a machine reports.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_core::ids::{Digest, Labels, MachineName, RunId};
use greenlit_core::money::Usd;
use greenlit_core::outcome::Outcome;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_store::home::{FLEET_LOCK, ORDERS};
use greenlit_store::{Home, Owner, json_file};
use greenlit_trust::job_signature::JobSignature;
use greenlit_trust::machines::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::question::GateQuery;

/// The built-in agent's notes, which travel among the logs.
pub const NOTES: &str = "notes.json";

/// That a journal is the fleet's to write.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkOrder {
    /// The number of the entry that handed it over. The order is void once the journal has moved on
    /// from that.
    pub handover: u64,
    pub given: Timestamp,
    pub labels: Labels,
    pub proof: JobSignature,
    /// `None` for a run.
    pub question: Option<PaidQuery>,
    pub claim: Option<Claim>,
    /// How many machines have begun with it.
    pub claims: u32,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaidQuery {
    #[serde(flatten)]
    pub asking: GateQuery,
    /// For a rubric's judge.
    #[serde(rename = "microUsd")]
    pub money: Usd,
}

/// The fence: only this attempt is heard.
#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    pub attempt: u32,
    pub machine: MachineName,
    pub key: Key,
    /// Of the secret that the machine shows with each request.
    pub pass: Digest,
}

impl WorkOrder {
    pub fn journal(&self, home: &Home, id: &RunId) -> PathBuf {
        if self.question.is_some() {
            home.gate_journal(id)
        } else {
            home.journal(id)
        }
    }
}

/// Whether a `serve --temporal` is running on this state folder.
pub fn has_a_fleet(home: &Home) -> bool {
    files::is_locked(&home.fleet().join(FLEET_LOCK))
}

/// Makes this process the fleet's one owner, for as long as it keeps the file.
pub async fn own_the_fleet(owner: Owner<'_>) -> Result<File> {
    let profile = owner.profile();
    let taken = |_| {
        Error::refused(
            "another `serve` owns this state folder's fleet",
            "stop that one first",
        )
    };
    // Long enough for commands that are only asking whether there is an owner.
    let lock = profile.home.fleet().join(FLEET_LOCK);
    let lock = tokio::time::timeout(Duration::from_secs(1), files::lock(&lock))
        .await
        .map_err(taken)??;
    files::make_empty(&scratch(&profile.home))?;
    Ok(lock)
}

/// For files on their way between the owner and a machine.
pub fn scratch(home: &Home) -> PathBuf {
    home.fleet().join("scratch")
}

pub fn all(home: &Home) -> Vec<RunId> {
    let files = std::fs::read_dir(home.fleet().join(ORDERS))
        .into_iter()
        .flatten()
        .flatten();
    files
        .filter_map(|file| file.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn has_order(home: &Home, id: &RunId) -> bool {
    home.order(id).exists()
}

pub fn read(home: &Home, id: &RunId) -> Result<Option<WorkOrder>> {
    json_file::load(home.order(id))
}

pub const HALTED: &str = "The run was halted.";

/// The lock of the process that waits for a question's answer.
pub fn asker_of(journal: &Path) -> std::path::PathBuf {
    journal.with_file_name("asker.lock")
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: String,
    /// For a green.
    pub receipt: Option<String>,
    pub elapsed_ms: u64,
}

impl Ending {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self {
            outcome,
            reason: reason.into(),
            receipt: None,
            elapsed_ms: 0,
        }
    }

    pub fn halted() -> Self {
        Self::new(Outcome::Halted, HALTED)
    }

    /// What is wrong with a machine is no fault of the job's, so the run can be resumed once that
    /// is mended.
    pub fn of_fault(error: &Error) -> Self {
        let outcome = error
            .outcome()
            .filter(|outcome| outcome.can_resume())
            .unwrap_or(Outcome::SetupRed);
        let remedy = error.remedy().map_or(String::new(), |remedy| {
            format!(" On that machine, {remedy}.")
        });
        Self::new(
            outcome,
            format!("The fleet's machine could not take it on: {error}.{remedy}"),
        )
    }
}
