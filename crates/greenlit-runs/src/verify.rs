//! `verify`: a receipt's signature, and then its close, run again here.

use std::path::Path;

use greenlit_core::door::Verb;
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::record::{Judgement, Request};
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use greenlit_runner::host::Host;
use greenlit_store::{Owner, Profile, config, lookup, records, repositories};
use greenlit_trust::claim::Claim;
use greenlit_trust::envelope::open;
use greenlit_trust::{JobFile, grants, job_file, machines};

use crate::controls::Controls;
use crate::{host, local_gate, locking, rejudge};

const NOTES_AT_ONCE: usize = 100;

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

/// `name` is a run, a commit that has a receipt as its note, or a receipt's file.
pub async fn verify_receipt(
    owner: Owner<'_>,
    dir: &Path,
    name: &str,
    expected: Expected<'_>,
    controls: Controls<'_>,
) -> Result<Verification> {
    let profile = owner.profile();
    let repo = repositories::open(profile, dir).await?;
    let (receipt, named) = find_receipt(profile, &repo, dir, name, controls).await?;
    let (given_for, claim, key) = open(&receipt).map_err(Error::BadReceipt)?;
    let bad = |why: &str| Err(Error::BadReceipt(why.into()));
    let is_ours = machines::is_trusted(&profile.home, &key)?;
    // A receipt is about a tree, so any commit that has that tree will do.
    let commit = match (named, repo.resolve(given_for.as_str()).await?) {
        (Some(commit), _) | (None, Some(commit)) => commit,
        (None, None) => repo
            .commits()
            .with_tree(&claim.judgement.tree)
            .await?
            .unwrap_or(given_for),
    };
    if expected.key.is_some_and(|expected| expected != key) {
        return bad(&format!("it is signed by another key, {key}"));
    } else if repo
        .notes()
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
    if claim.judgement.approved_by.as_deref() == Some(greenlit_core::approval::DEFERRED) {
        return bad("it is for a project's work whose changes to tests have not been reviewed");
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

    // A receipt comes with a repository, and so grants nothing: only a job that was signed here
    // gets what it names.
    let mut job = claim.job.clone();
    let mut config = config::read(&profile.home)?;
    if !is_ours
        && grants::for_job(&profile.home, &repo, &job)
            .ok()
            .flatten()
            .is_none_or(|grant| grant.job.hash() != job.hash())
    {
        job.revoke();
        config.forget_registry_logins(&profile.variables);
    }
    // The receipt's quotes are checked again, and no model is called.
    job.judge = None;
    let sandbox = profile.sandbox(controls.backend).await?;
    let local = records::show(&profile.home, &claim.run)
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
        ..host::open(profile, &request, config, (&repo, &sandbox, &hidden)).await?
    };
    let judgement =
        local_gate::judge_alone(profile, &host, &request, approved_by, "verify", controls)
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

/// The commit's own note, or else that of another commit with its tree, as before an amend or a squash.
async fn receipt_of(repo: &Repo, commit: &ObjectId) -> Result<Option<Vec<u8>>> {
    if let Some(note) = repo.notes().note(commit).await? {
        return Ok(Some(note.into_bytes()));
    }
    let tree = repo.tree_of(commit).await?;
    for some in repo
        .notes()
        .that_may_be_about(&tree)
        .await?
        .chunks(NOTES_AT_ONCE)
    {
        let mut texts = repo.notes().texts(some).await?.into_iter();
        if let found @ Some(_) =
            texts.find(|text| open(text).is_ok_and(|(_, claim, _)| claim.judgement.tree == tree))
        {
            return Ok(found);
        }
    }
    Ok(None)
}

/// The receipt, and the commit that it was found on.
async fn find_receipt(
    profile: &Profile,
    repo: &Repo,
    dir: &Path,
    name: &str,
    controls: Controls<'_>,
) -> Result<(Vec<u8>, Option<ObjectId>)> {
    if dir.join(name).is_file() {
        return Ok((files::read_at_most(&dir.join(name), 16 << 20)?, None));
    }
    if let Ok(id) = lookup::find(profile, name, dir).await {
        let run = records::show(&profile.home, &id)?;
        let file = run.receipt(&profile.home);
        let state = &run.state;
        if let Some((_, commit, _)) = state.landed()
            && let Some(note) = repo.notes().note(commit).await?
        {
            return Ok((note.into_bytes(), Some(commit.clone())));
        }
        if state.last_judged().is_none() || state.green_commit().is_none() {
            return Err(Error::refused(
                format!("run {id} has no receipt"),
                "only a run that ends green has one",
            ));
        }
        if !file.exists() {
            let mut locked = locking::take(&profile.home, &id, Verb::Accept).await?;
            rejudge::green_of(profile, repo, &mut locked, controls).await?;
        }
        let commit = state
            .landed()
            .filter(|_| file != profile.home.receipt(&id))
            .map(|(_, commit, _)| commit);
        return Ok((
            std::fs::read(&file).at(&file)?,
            commit.or(state.green_commit()).cloned(),
        ));
    }
    let mut commits: Vec<ObjectId> = repo.resolve(name).await?.into_iter().collect();
    if let Ok(run) = name.parse::<RunId>() {
        commits.extend(repo.notes().commits_of(&run).await?);
    }
    for commit in commits {
        if let Some(receipt) = receipt_of(repo, &commit).await? {
            return Ok((receipt, Some(commit)));
        }
    }
    let remedy = "name a green run, as in `greenlit verify last`; a clone has no receipts until you run: \
        git fetch origin refs/notes/greenlit:refs/notes/greenlit";
    Err(Error::refused(
        format!("`{name}` is not a run, a receipt's file, or a commit with a receipt"),
        remedy,
    ))
}
