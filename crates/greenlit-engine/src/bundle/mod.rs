//! A job that travels: its file, its hidden files and its playbook, under one signature over every byte.

mod export;
mod pipeline;

use std::collections::BTreeMap;
use std::path::Path;

use greenlit_core::ids::Digest;
use greenlit_core::playbook::Entry;
use greenlit_core::scope;
use greenlit_git::Repo;
use serde::{Deserialize, Serialize};

pub use self::pipeline::Pipeline;
use crate::signing::{Statement, signed_beside};
use crate::{Engine, Error, JobFile, Result, read_at_most};

pub const MANIFEST: &str = "bundle.json";
const PLAYBOOK: &str = "playbook.json";
const VERSION: u64 = 1;
const LARGEST_FILE: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u64,
    /// The version that its runner asks for.
    greenlit: String,
    job: String,
    files: BTreeMap<String, Digest>,
}

#[derive(Serialize, Deserialize)]
struct Carried {
    version: u64,
    entries: Vec<Entry>,
}

/// One whose files are all as they were signed.
pub struct Bundle {
    pub file: JobFile,
    /// The fingerprint of the key.
    pub signer: String,
    /// Those that have a sound receipt.
    pub entries: Vec<Entry>,
}

fn receipt_of(entry: &Entry) -> String {
    format!(
        "receipts/{}.json",
        entry.taught_by.first().map_or("", |run| run.as_str())
    )
}

impl Bundle {
    /// Nothing in it is parsed before its hash has been checked.
    pub fn open(dir: &Path) -> Result<Self> {
        let (no, path) = (
            |why: String| Error::Unapproved { why, file: None },
            dir.join(MANIFEST),
        );
        let (bytes, (signed, signer)) = (
            read_at_most(&path, 16 << 20)?,
            signed_beside(&path, "bundle").map_err(no)?,
        );
        if signed != Statement::of_bundle(&bytes) {
            return Err(no(format!(
                "{MANIFEST} was changed after the bundle was signed"
            )));
        }
        let damaged = |error: serde_json::Error| Error::Damaged {
            file: path.clone(),
            why: error.to_string(),
        };
        let manifest: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if let Some(version) = manifest["version"]
            .as_u64()
            .filter(|version| *version > VERSION)
        {
            return Err(Error::Newer {
                file: path,
                version,
            });
        }
        let manifest: Manifest = serde_json::from_value(manifest).map_err(damaged)?;
        let read = |name: &str| {
            let bytes = scope::relative(name)
                .ok()
                .and_then(|name| read_at_most(&dir.join(name), LARGEST_FILE + 1).ok());
            let bytes = bytes.filter(|bytes| manifest.files.get(name) == Some(&Digest::of(bytes)));
            bytes.ok_or_else(|| {
                no(format!(
                    "{name} is missing, or was changed after the bundle was signed"
                ))
            })
        };
        manifest
            .files
            .keys()
            .chain([&manifest.job])
            .try_for_each(|name| read(name).map(drop))?;
        let file = JobFile::load(&dir.join(&manifest.job))?;
        let root = dir.canonicalize().unwrap_or_default();
        if file
            .hidden
            .folders()
            .any(|(_, folder)| !folder.path.starts_with(&root))
        {
            return Err(no("the job's hidden files are outside the bundle".into()));
        } else if signed_beside(&file.path, "job").map_err(no)?
            != (Statement::of(&file), signer.clone())
        {
            return Err(no(
                "the job's hidden files are not those that the bundle was signed with".into(),
            ));
        }
        let Carried { mut entries, .. } =
            serde_json::from_slice(&read(PLAYBOOK)?).map_err(damaged)?;
        entries.retain(|entry| {
            let receipt = read(&receipt_of(entry))
                .ok()
                .and_then(|bytes| crate::receipt::open(&bytes).ok());
            receipt.is_some_and(|(_, claim, _)| entry.taught_by.first() == Some(&claim.run))
        });
        Ok(Self {
            file,
            signer,
            entries,
        })
    }
}

impl Engine {
    /// Has the bundle's signer count in this repository, and takes its playbook on. The caller has had a person's yes to
    /// that, or the fingerprint that they trust.
    pub async fn take_on(&self, repo: &Repo, bundle: &Bundle) -> Result<()> {
        bundle.file.check_hidden(repo).await?;
        self.extend_grant(repo, &bundle.file)?;
        self.store(repo)?
            .change_playbook(&bundle.file.job.name, |playbook, ledger| {
                playbook.borrow(bundle.entries.clone(), "a bundle", ledger);
                Ok(())
            })
    }
}
