//! The engine's half of a fleet: who is trusted, and how a run gets to another machine and back. It knows no network.
//!
//! A process hands a run over by leaving an order in the state folder and letting go of the journal, which it then only
//! reads. `serve` takes the run into [`Custody`], and appends what a machine reports. There the run is a [`Guest`].

mod custody;
mod guest;
mod handover;
mod parcel;
mod proof;
mod status;
mod trust;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_core::ids::{Digest, Labels, MachineName, RunId};
use greenlit_core::money::Usd;
use greenlit_git::files;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use self::custody::{Custody, Refusal};
pub use self::guest::Guest;
pub use self::parcel::{Ending, Parcel};
pub(crate) use self::proof::Proof;
pub use self::status::{Backlog, Machine, Presence, Seen, Status};
pub use self::trust::{Key, Membership, Signed};
use crate::venue::Asking;
use crate::{Engine, Error, Home, Result, config, journal};

pub(crate) const FOLDER: &str = "fleet";
/// The built-in agent's notes, which travel among the logs.
const NOTES: &str = "notes.json";
const ORDERS: &str = "orders";
/// Held by the one `serve` that owns the fleet.
const LOCK: &str = "owner.lock";

/// That a journal is the fleet's to write.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Order {
    /// The number of the entry that handed it over. The order is void once the journal has moved on from that.
    handover: u64,
    given: Timestamp,
    labels: Labels,
    proof: Proof,
    /// `None` for a run.
    question: Option<Question>,
    claim: Option<Claim>,
    /// How many machines have begun with it.
    claims: u32,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Question {
    #[serde(flatten)]
    asking: Asking,
    /// For a rubric's judge.
    #[serde(rename = "microUsd")]
    money: Usd,
}

/// The fence: only this attempt is heard.
#[derive(Clone, Serialize, Deserialize)]
struct Claim {
    attempt: u32,
    machine: MachineName,
    key: Key,
    /// Of the secret that the machine shows with each request.
    pass: Digest,
}

impl Home {
    fn order(&self, id: &RunId) -> PathBuf {
        self.fleet().join(ORDERS).join(id.as_str())
    }

    fn journal_of(&self, id: &RunId, order: &Order) -> PathBuf {
        if order.question.is_some() {
            self.gate_journal(id)
        } else {
            self.journal(id)
        }
    }
}

/// Whether there is an order for a run's journal, and an owner to carry it out.
pub(crate) fn is_ordered(journal: &Path) -> bool {
    let (Some(id), Some(home)) = (
        journal.parent().and_then(Path::file_name),
        journal.ancestors().nth(3),
    ) else {
        return false;
    };
    home.join(FOLDER).join(ORDERS).join(id).exists()
        && journal::is_locked(&home.join(FOLDER).join(LOCK))
}

impl Engine {
    /// Whether a `serve --temporal` is running on this state folder.
    pub fn has_a_fleet(&self) -> bool {
        journal::is_locked(&self.home.fleet().join(LOCK))
    }

    /// The same engine, with its runs going to the fleet. Once `leaving` has fired, a halt leaves them to go on there.
    #[must_use]
    pub fn with_the_fleet(&self, leaving: &CancellationToken) -> Self {
        Self {
            leaving: Some(leaving.clone()),
            ..self.clone()
        }
    }

    pub fn is_with_the_fleet(&self) -> bool {
        self.leaving.is_some()
    }

    /// Makes this process the fleet's one owner, for as long as it keeps the file.
    pub async fn own_the_fleet(&self) -> Result<File> {
        self.as_owner()?;
        let taken = |_| {
            Error::refused(
                "another `serve` owns this state folder's fleet",
                "stop that one first",
            )
        };
        // Long enough for commands that are only asking whether there is an owner.
        let lock = self.home.fleet().join(LOCK);
        let lock = tokio::time::timeout(Duration::from_secs(1), files::lock(&lock))
            .await
            .map_err(taken)??;
        files::make_empty(&self.scratch())?;
        Ok(lock)
    }

    /// For files on their way between the owner and a machine.
    pub fn scratch(&self) -> PathBuf {
        self.home.fleet().join("scratch")
    }

    pub fn orders(&self) -> Vec<RunId> {
        let files = std::fs::read_dir(self.home.fleet().join(ORDERS))
            .into_iter()
            .flatten()
            .flatten();
        files
            .filter_map(|file| file.file_name().to_str()?.parse().ok())
            .collect()
    }

    pub fn has_order(&self, id: &RunId) -> bool {
        self.home.order(id).exists()
    }

    fn order(&self, id: &RunId) -> Result<Option<Order>> {
        config::load(self.home.order(id))
    }
}
