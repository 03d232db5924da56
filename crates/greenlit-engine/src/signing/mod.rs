//! A person's yes to a job: a signature beside the job file, and a grant for this repository in the state folder.
//!
//! The signature says who approved these hashes. The grant says that this signer counts here, and that this is the
//! newest version they approved, so neither a clone nor an old signature brings any authority with it.

pub(crate) mod key;
pub(crate) mod signature;
pub mod terms;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use greenlit_core::ids::{Digest, JobName};
use greenlit_core::job::Job;
use greenlit_git::{At, Repo, files};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::signature::Statement;
use crate::{Controls, Engine, Error, JobFile, Result};

const GRANT_VERSION: u64 = 1;

/// That someone approved the job with this hash.
#[derive(Clone, Debug)]
pub struct Approval {
    pub(crate) spec: Digest,
    pub(crate) signer: String,
    /// Where what they signed is a plan, and the job is that plan's with some of its checks.
    pub(crate) plan: Option<Box<greenlit_core::project::Signed>>,
}

impl Approval {
    /// For a program that embeds greenlit and keeps approvals of its own. Commands get theirs by verifying.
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

/// Stands for all that a signature of the job would cover.
pub fn fingerprint(file: &JobFile) -> Digest {
    Digest::of(Statement::of(file).as_str())
}

pub fn signature_file(job_file: &Path) -> PathBuf {
    job_file.with_added_extension("sig")
}

/// What the signature beside a file vouches for, and its key. `what` is the kind of file, for the error.
pub(crate) fn signed_beside(
    file: &Path,
    what: &str,
) -> std::result::Result<(Statement, String), String> {
    let bytes = crate::read_at_most(&signature_file(file), 64 << 10)
        .map_err(|_| format!("the {what} is not signed"))?;
    signature::verify(&bytes).map_err(|why| format!("the {what}'s signature is not valid: {why}"))
}

impl Engine {
    /// What was last signed under this job's name in this repository.
    pub fn grant(&self, repo: &Repo, job: &Job) -> Result<Option<Grant>> {
        self.grant_named(repo, &job.name)
    }

    pub fn grant_named(&self, repo: &Repo, job: &JobName) -> Result<Option<Grant>> {
        let file = self.home.grant(repo, job);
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

    /// Signs with the SSH key at `key`, or else with greenlit's own, which is made on first use.
    pub async fn sign(&self, repo: &Repo, signed: &JobFile, key: Option<&Path>) -> Result<Grant> {
        let (job, statement) = (&signed.job, Statement::of(signed));
        self.calibrate(
            repo,
            job,
            Controls {
                observer: &|_, _| {},
                halt: &Default::default(),
                backend: None,
            },
        )
        .await?;
        let signer = self.sign_beside(&signed.path, &statement, key).await?;
        self.grant_to(repo, signed, signer)
    }

    /// Has the signature beside a job count in one more repository. The caller has had a person's yes to that.
    pub fn extend_grant(&self, repo: &Repo, file: &JobFile) -> Result<Grant> {
        self.as_owner()?;
        let no = |why: String| Error::Unapproved {
            why,
            file: Some(file.path.clone()),
        };
        match signed_beside(&file.path, "job").map_err(no)? {
            (signed, signer) if signed == Statement::of(file) => self.grant_to(repo, file, signer),
            _ => Err(no(
                "the job or its hidden files were edited after it was signed".into(),
            )),
        }
    }

    fn grant_to(&self, repo: &Repo, file: &JobFile, signer: String) -> Result<Grant> {
        let (job, statement) = (&file.job, Statement::of(file).as_str().to_owned());
        let [file, root] = [&*file.path, repo.root()].map(|path| {
            crate::job_file::place(path)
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
        let stored = self.home.grant(repo, &job.name);
        files::write_whole(&stored, &serde_json::to_vec_pretty(&grant).at(&stored)?)?;
        self.home.stir();
        Ok(grant)
    }

    /// Writes the signature file, and gives the fingerprint of the key.
    pub(crate) async fn sign_beside(
        &self,
        file: &Path,
        statement: &Statement,
        key: Option<&Path>,
    ) -> Result<String> {
        self.as_owner()?;
        let signature = match key {
            Some(key) => key::sign_with_ssh_keygen(key, statement, &self.variables).await?,
            None => key::sign_with_own(
                &self.home.signing_key(),
                signature::NAMESPACE,
                statement.as_str().as_bytes(),
            )?,
        };
        let text = format!("{}{}\n", statement.as_str(), signature.trim_end());
        let unusable = |why| {
            Error::refused(
                format!("that key cannot be used: {why}"),
                "use an ed25519 key",
            )
        };
        let (_, signer) = signature::verify(text.as_bytes()).map_err(unusable)?;
        if key::fingerprint(&self.home.machine_key()).as_ref() == Some(&signer) {
            return Err(Error::refused(
                "that key signs receipts, and cannot sign a job",
                "use another key, or none",
            ));
        }
        let beside = signature_file(file);
        // A repository could have put a link there.
        files::write_whole(&beside, text.as_bytes())?;
        fs::set_permissions(&beside, std::os::unix::fs::PermissionsExt::from_mode(0o644))
            .at(&beside)?;
        Ok(signer)
    }

    pub fn verify(&self, repo: &Repo, loaded: &JobFile) -> Result<Approval> {
        let (file, job) = (&loaded.path, &loaded.job);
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
        match self.grant(repo, job)? {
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
}
