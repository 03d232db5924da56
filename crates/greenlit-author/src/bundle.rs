//! A job that travels: its file, its hidden files and its playbook, under one signature over every
//! byte.

use std::collections::BTreeMap;
use std::path::Path;

use greenlit_core::ids::Digest;
use greenlit_core::playbook::Entry;
use greenlit_core::scope;
use greenlit_error::{Error, Result};
use greenlit_fs::files::read_at_most;
use greenlit_git::Repo;
use greenlit_store::{Owner, database, playbooks};
use greenlit_trust::statement::{Statement, signed_beside};
use greenlit_trust::{JobFile, grants};
use serde::{Deserialize, Serialize};

pub const MANIFEST: &str = "bundle.json";
pub(crate) const PLAYBOOK: &str = "playbook.json";
pub(crate) const VERSION: u64 = 1;
const LARGEST_FILE: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub version: u64,
    /// The version that its runner asks for.
    pub greenlit: String,
    pub job: String,
    pub files: BTreeMap<String, Digest>,
}

#[derive(Serialize, Deserialize)]
pub struct Carried {
    pub version: u64,
    pub entries: Vec<Entry>,
}

/// One whose files are all as they were signed.
pub struct Bundle {
    pub file: JobFile,
    /// The fingerprint of the key.
    pub signer: String,
    /// Those that have a sound receipt.
    pub entries: Vec<Entry>,
}

pub(crate) fn receipt_of(entry: &Entry) -> String {
    format!(
        "receipts/{}.json",
        entry.taught_by.first().map_or("", |run| run.as_str())
    )
}

impl Bundle {
    /// Nothing in it is parsed before its hash has been checked.
    pub fn open(dir: &Path) -> Result<Self> {
        let no = |why: String| Error::Unapproved { why, file: None };
        let path = dir.join(MANIFEST);
        let bytes = read_at_most(&path, 16 << 20)?;
        let (signed, signer) = signed_beside(&path, "bundle").map_err(no)?;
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
                .and_then(|bytes| greenlit_trust::envelope::open(&bytes).ok());
            receipt.is_some_and(|(_, claim, _)| entry.taught_by.first() == Some(&claim.run))
        });
        Ok(Self {
            file,
            signer,
            entries,
        })
    }
}

/// Has the bundle's signer count in this repository, and takes its playbook on. The caller has had
/// a person's yes to that, or the fingerprint that they trust.
pub async fn take_on(owner: Owner<'_>, repo: &Repo, bundle: &Bundle) -> Result<()> {
    let profile = owner.profile();
    bundle.file.check_hidden(repo).await?;
    grants::extend(owner, repo, &bundle.file)?;
    playbooks::change(
        &database::of_repo(&profile.home, repo)?,
        &bundle.file.job.name,
        |playbook, ledger| {
            playbook.borrow(bundle.entries.clone(), "a bundle", ledger);
            Ok(())
        },
    )
}
