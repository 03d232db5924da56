//! `verify`: a receipt's signature, and then its close, run again here.

use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::record::{Judgement, Request};
use greenlit_git::{At, Repo};
use greenlit_sandbox::Sandbox;

use super::{
    Claim, Envelope, NAMESPACE, PAYLOAD_TYPE, PREDICATE_TYPE, STATEMENT_TYPE, Statement,
    pre_authentication,
};
use crate::run::Host;
use crate::signing::key;
use crate::{Controls, Engine, Error, JobFile, Result, job_file};

/// What the person who verifies knows from elsewhere.
#[derive(Default)]
pub struct Expected<'a> {
    /// The receipt must be for this job. Its hidden files are taken from beside it.
    pub job: Option<&'a Path>,
    /// The fingerprint of the key that must have signed it.
    pub key: Option<&'a str>,
}

pub struct Verification {
    pub commit: ObjectId,
    pub claim: Claim,
    pub key: String,
    /// The key is this machine's, a trusted one of its fleet, or the one that was expected.
    pub is_trusted: bool,
    /// What the gate says now.
    pub judgement: Judgement,
}

/// The commit, the claim, and the fingerprint of the key that signed them.
pub(crate) fn open(receipt: &[u8]) -> std::result::Result<(ObjectId, Claim, String), String> {
    let envelope: Envelope = serde_json::from_str(&encoding_rs::UTF_8.decode(receipt).0)
        .map_err(|error| error.to_string())?;
    let decode = |text: &str| STANDARD.decode(text).map_err(|error| error.to_string());
    let (payload, signature) = (
        decode(&envelope.payload)?,
        decode(&envelope.signatures.first().ok_or("it is not signed")?.sig)?,
    );
    let key = key::verify(&signature, NAMESPACE, &pre_authentication(&payload))?;
    let statement: Statement<serde_json::Value> =
        serde_json::from_slice(&payload).map_err(|error| error.to_string())?;
    if [
        &*envelope.payload_type,
        &statement.kind,
        &statement.predicate_type,
    ] != [PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE]
    {
        return Err(format!(
            "this version does not know its type, {}",
            statement.predicate_type
        ));
    }
    let (claim, [subject]) = (
        serde_json::from_value::<Claim>(statement.predicate).map_err(|error| error.to_string())?,
        statement.subject,
    );
    if claim.spec_hash != *claim.job.hash()
        || claim.judgement.tree != subject.digest.git_tree
        || !claim.judgement.is_green()
    {
        return Err("it contradicts itself".into());
    }
    Ok((subject.digest.git_commit, claim, key))
}

impl Engine {
    /// `name` is a run, a commit that has a receipt as its note, or a receipt's file.
    pub async fn verify_receipt(
        &self,
        dir: &Path,
        name: &str,
        expected: Expected<'_>,
        controls: Controls<'_>,
    ) -> Result<Verification> {
        self.as_owner()?;
        let repo = self.repo(dir).await?;
        let (receipt, named) = self.find_receipt(&repo, dir, name).await?;
        let (commit, claim, key) = open(&receipt).map_err(Error::BadReceipt)?;
        let bad = |why: &str| Err(Error::BadReceipt(why.into()));
        let is_ours = key::fingerprint(&self.home.machine_key()).as_ref() == Some(&key)
            || self.machine_with(&key)?.is_some();
        if named.is_some_and(|named| named != commit) {
            return bad("it is about another commit");
        } else if expected.key.is_some_and(|expected| expected != key) {
            return bad(&format!("it is signed by another key, {key}"));
        } else if repo
            .note(&commit)
            .await
            .ok()
            .flatten()
            .is_some_and(|note| open(note.as_bytes()).is_err())
        {
            return bad("its copy in the commit's note has been altered");
        }
        for needed in [&commit, &claim.baseline] {
            let missing = || {
                Error::refused(
                    format!("commit {} is not in this repository", needed.short()),
                    "fetch it first",
                )
            };
            repo.resolve(needed.as_str()).await?.ok_or_else(missing)?;
        }
        if repo.tree_of(&commit).await? != claim.judgement.tree {
            return bad("the commit's tree is not the one that it names");
        }
        let given = expected.job.map(JobFile::load).transpose()?;
        if given.as_ref().is_some_and(|given| {
            *given.job.hash() != claim.spec_hash || given.hidden.hashes() != claim.hidden
        }) {
            return bad("it is for another job, or other hidden files");
        }

        // A receipt comes with a repository, and so grants nothing: only a job that was signed here gets what it names.
        let (mut job, mut config) = (claim.job.clone(), self.config()?);
        if !is_ours
            && self
                .grant(&repo, &job)
                .ok()
                .flatten()
                .is_none_or(|grant| grant.job.hash() != job.hash())
        {
            job.revoke();
            config.forget_registry_logins(&self.variables);
        }
        // The receipt's quotes are checked again, and no model is called.
        job.judge = None;
        let sandbox = Sandbox::choose(controls.backend, &self.variables).await?;
        let local = self
            .show(&claim.run)
            .ok()
            .and_then(|run| run.state.request.job_file);
        let commits = (commit.clone(), claim.baseline.clone());
        let request = Request {
            job_file: given.map(|given| given.path).or(local),
            signer: claim.signer.clone(),
            hidden: claim.hidden.clone(),
            ..Request::new(
                claim.run.clone(),
                job,
                repo.root(),
                commits,
                sandbox.enforcement().backend,
            )
        };
        let hidden = job_file::hidden_of(&request)?;
        let approved_by = claim.judgement.approved_by.clone();
        let host = Host {
            results: None,
            recorded: Some(&claim.judgement),
            ..self
                .host(&request, config, (&repo, &sandbox, &hidden))
                .await?
        };
        let judgement = self
            .judge_alone(&host, &request, approved_by, "verify", controls)
            .await
            .verdict?;
        Ok(Verification {
            commit,
            claim,
            is_trusted: is_ours || expected.key.is_some(),
            key,
            judgement,
        })
    }

    /// The receipt, and the commit that it was found on.
    async fn find_receipt(
        &self,
        repo: &Repo,
        dir: &Path,
        name: &str,
    ) -> Result<(Vec<u8>, Option<ObjectId>)> {
        if dir.join(name).is_file() {
            return Ok((crate::read_at_most(&dir.join(name), 16 << 20)?, None));
        }
        if let Ok(id) = self.find(name, dir).await {
            let (state, file) = (self.show(&id)?.state, self.home.receipt(&id));
            if state.last_judged().is_none() || state.green_commit().is_none() {
                return Err(Error::refused(
                    format!("run {id} has no receipt"),
                    "only a run that ends green has one",
                ));
            }
            self.ensure_receipt(repo, &state).await?;
            return Ok((
                std::fs::read(&file).at(&file)?,
                state.green_commit().cloned(),
            ));
        }
        let mut commits: Vec<ObjectId> = repo.resolve(name).await?.into_iter().collect();
        if let Ok(run) = name.parse::<RunId>() {
            commits.extend(repo.commits_of(&run).await?);
        }
        for commit in commits {
            if let Some(note) = repo.note(&commit).await? {
                return Ok((note.into_bytes(), Some(commit)));
            }
        }
        let remedy = "name a green run, as in `greenlit verify last`; a clone has no receipts until you run: \
            git fetch origin refs/notes/greenlit:refs/notes/greenlit";
        Err(Error::refused(
            format!("`{name}` is not a run, a receipt's file, or a commit with a receipt"),
            remedy,
        ))
    }
}
