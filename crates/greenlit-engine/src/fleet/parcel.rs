//! What passes between the owner and a machine at the start of an attempt, and at its end.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use greenlit_core::event::Entry;
use greenlit_core::ids::ObjectId;
use greenlit_core::outcome::Outcome;
use greenlit_gate::{Folder, Hidden, HiddenFile};
use greenlit_git::{Original, Part};
use serde::{Deserialize, Serialize};

use super::{Proof, Question};
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parcel {
    /// As much of the journal as the run's state depends on.
    pub(super) entries: Vec<Entry>,
    pub(super) proof: Proof,
    pub(super) question: Option<Question>,
    pub(super) original: Original,
    /// The baseline, and then each other commit that the run may need.
    pub(super) commits: Vec<ObjectId>,
    pub(super) parts: BTreeSet<Part>,
    /// The built-in agent's.
    pub(super) notes: Option<String>,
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
        Self::new(Outcome::Halted, super::handover::HALTED)
    }

    /// What is wrong with a machine is no fault of the job's, so the run can be resumed once that is mended.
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

/// For each folder its stage, and each file's path, content and whether it is a program.
type Packed<Bytes> = Vec<(usize, Vec<(OsString, Bytes, bool)>)>;

pub fn pack(hidden: &Hidden) -> Result<Vec<u8>> {
    fn files(folder: &Folder) -> Vec<(OsString, &[u8], bool)> {
        folder
            .files
            .iter()
            .map(|(path, file)| (path.into(), &file.content[..], file.executable))
            .collect()
    }
    let packed: Packed<&[u8]> = hidden
        .folders()
        .map(|(stage, folder)| (stage, files(folder)))
        .collect();
    postcard::to_stdvec(&packed).map_err(|error| Error::Hidden(error.to_string()))
}

/// The files stay in memory. `nowhere` is what stands for their folders.
pub fn unpack(bytes: &[u8], nowhere: &Path) -> Result<Hidden> {
    let packed: Packed<Vec<u8>> =
        postcard::from_bytes(bytes).map_err(|error| Error::Hidden(error.to_string()))?;
    let file = |(path, content, executable): (OsString, _, _)| {
        (
            path.into(),
            HiddenFile {
                content,
                executable,
            },
        )
    };
    let folder = |files: Vec<_>| Folder {
        path: nowhere.to_owned(),
        files: files.into_iter().map(file).collect(),
    };
    Ok(packed
        .into_iter()
        .map(|(stage, files)| (stage, folder(files)))
        .collect())
}
