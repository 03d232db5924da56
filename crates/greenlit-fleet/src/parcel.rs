//! What passes between the owner and a machine at the start of an attempt, and at its end.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use greenlit_core::event::Entry;
use greenlit_core::ids::ObjectId;
use greenlit_error::{Error, Result};
use greenlit_gate::{Folder, Hidden, HiddenFile};
use greenlit_git::{Original, Part};
use greenlit_runs::orders::PaidQuery;
use greenlit_trust::job_signature::JobSignature;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parcel {
    /// As much of the journal as the run's state depends on.
    pub entries: Vec<Entry>,
    pub proof: JobSignature,
    pub question: Option<PaidQuery>,
    pub original: Original,
    /// The baseline, and then each other commit that the run may need.
    pub commits: Vec<ObjectId>,
    pub parts: BTreeSet<Part>,
    /// The built-in agent's.
    pub notes: Option<String>,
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
