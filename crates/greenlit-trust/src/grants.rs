//! A person's yes to a job: a signature beside the job file, and a grant for this repository in the
//! state folder.
//!
//! The signature says who approved these hashes. The grant says that this signer counts here, and
//! that this is the newest version they approved, so neither a clone nor an old signature brings
//! any authority with it.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use greenlit_core::ids::{Digest, JobName};
use greenlit_core::job::Job;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use greenlit_store::{Home, Owner};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::job_file;
use crate::job_file::JobFile;
use crate::statement::{Statement, signed_beside};

const GRANT_VERSION: u64 = 1;

/// That someone approved the job with this hash.
#[derive(Clone, Debug)]
pub struct Approval {
    pub spec: Digest,
    pub signer: String,
    /// Where what they signed is a plan, and the job is that plan's with some of its checks.
    pub plan: Option<Box<greenlit_core::project::Signed>>,
}

impl Approval {
    /// For a program that embeds greenlit and keeps approvals of its own. Commands get theirs by
    /// verifying.
    pub fn vouched(spec: Digest, signer: String) -> Self {
        Self {
            spec,
            signer,
            plan: None,
        }
    }

    pub fn covers(&self, job: &Job) -> bool {
        self.spec == *job.hash()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    version: u64,
    statement: String,
    /// The fingerprint of the key.
    pub signer: String,
    pub signed_at: Timestamp,
    pub job: Job,
    /// Where the job's file was, and the checkout.
    #[serde(default)]
    pub file: Option<PathBuf>,
    #[serde(default)]
    pub repo: Option<PathBuf>,
}

impl Grant {
    /// Whether this grant is for exactly that job and those hidden files.
    pub fn is_for(&self, file: &JobFile) -> bool {
        self.statement == Statement::of(file).as_str()
    }
}

/// What was last signed under this job's name in this repository.
pub fn for_job(home: &Home, repo: &Repo, job: &Job) -> Result<Option<Grant>> {
    named(home, repo, &job.name)
}

pub fn named(home: &Home, repo: &Repo, job: &JobName) -> Result<Option<Grant>> {
    let file = home.grant(repo, job);
    let bytes = match fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.at(&file)?,
    };
    let damaged = |error: serde_json::Error| Error::Damaged {
        file: file.clone(),
        why: error.to_string(),
    };
    let value: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
    match value["version"].as_u64() {
        Some(version) if version > GRANT_VERSION => Err(Error::Newer { file, version }),
        _ => serde_json::from_value(value).map_err(damaged),
    }
}

/// Has the signature beside a job count in one more repository. The caller has had a person's yes
/// to that.
pub fn extend(owner: Owner<'_>, repo: &Repo, file: &JobFile) -> Result<Grant> {
    let profile = owner.profile();
    let no = |why: String| Error::Unapproved {
        why,
        file: Some(file.path.clone()),
    };
    match signed_beside(&file.path, "job").map_err(no)? {
        (signed, signer) if signed == Statement::of(file) => {
            grant_to(&profile.home, repo, file, signer)
        }
        _ => Err(no(
            "the job or its hidden files were edited after it was signed".into(),
        )),
    }
}

pub fn grant_to(home: &Home, repo: &Repo, file: &JobFile, signer: String) -> Result<Grant> {
    let job = &file.job;
    let statement = Statement::of(file).as_str().to_owned();
    let [file, root] = [&*file.path, repo.root()].map(|path| {
        job_file::place(path)
            .ok()
            .filter(|path| path.to_str().is_some())
    });
    let grant = Grant {
        version: GRANT_VERSION,
        statement,
        signer,
        signed_at: Timestamp::now(),
        job: job.clone(),
        file,
        repo: root,
    };
    let stored = home.grant(repo, &job.name);
    files::write_whole(&stored, &serde_json::to_vec_pretty(&grant).at(&stored)?)?;
    home.stir();
    Ok(grant)
}

pub fn verify(home: &Home, repo: &Repo, loaded: &JobFile) -> Result<Approval> {
    let file = &loaded.path;
    let job = &loaded.job;
    let no = |why: &str| Error::Unapproved {
        why: why.to_owned(),
        file: Some(file.to_owned()),
    };
    let (signed, signer) = signed_beside(file, "job").map_err(|why| no(&why))?;
    if signed != Statement::of(loaded) {
        let same_spec = signed.as_str().contains(job.hash().as_str());
        return Err(no(if same_spec {
            "the job's hidden files were edited after it was signed"
        } else {
            "the job was edited after it was signed"
        }));
    }
    match for_job(home, repo, job)? {
        None => Err(no(
            "the job has a signature, but nobody has signed it for this repository on this machine",
        )),
        Some(grant) if grant.statement != signed.as_str() => Err(no(
            "another version of this job was signed later, and replaced this one",
        )),
        Some(grant) if grant.signer != signer => {
            Err(no("the job is signed by a key that has no grant here"))
        }
        Some(_) => Ok(Approval::vouched(job.hash().clone(), signer)),
    }
}
