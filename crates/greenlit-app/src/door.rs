//! A person's decision about a run, and the evidence for it.

use std::path::Path;

use greenlit_core::ids::{Digest, ObjectId, RunId};
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_runs::review::{self, Excerpt};
use greenlit_runs::texts::{self, Rewritten};
use greenlit_runs::{Controls, accept, door, quarantine, resume};
use greenlit_store::Profile;
use greenlit_store::{Owner, Run};
use greenlit_trust::JobFile;
use greenlit_trust::grants::Grant;
use schemars::JsonSchema;
use serde::Serialize;

/// One of the door's verbs, with what it needs.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// Into the checkout at this folder, or else the run's own.
    Accept(Option<&'a Path>),
    Approve,
    Resume,
    Rerun {
        feedback: &'a str,
    },
    Pause,
    Reject {
        reason: &'a str,
    },
    Halt,
}

/// Gives the run as it then stands. After a rerun that is the new one.
pub async fn decide(
    owner: Owner<'_>,
    id: &RunId,
    choice: Choice<'_>,
    controls: Controls<'_>,
) -> Result<Run> {
    match choice {
        Choice::Accept(dir) => accept::accept(owner, id, dir, controls).await,
        Choice::Approve => accept::approve(owner, id, controls).await,
        Choice::Resume => resume::resume(owner, id, controls).await,
        Choice::Rerun { feedback } => resume::rerun(owner, id, feedback, controls).await,
        Choice::Pause => door::pause(owner, id).await,
        Choice::Reject { reason } => door::reject(owner, id, reason).await,
        Choice::Halt => door::halt(owner, id).await,
    }
}

pub enum Quarantined {
    /// It lacked only this, and is to be resumed.
    CanGoOn,
    /// It stays as it ended. Later runs have the quarantine.
    Ended(Box<Run>),
}

/// Has `sign` sign the job with the run's unstable tests set aside.
pub async fn quarantine(
    owner: Owner<'_>,
    id: &RunId,
    sign: impl AsyncFnOnce(&Repo, &JobFile) -> Result<Grant>,
) -> Result<Quarantined> {
    let run = quarantine::quarantine(owner, id, sign).await?;
    Ok(if run.state.outcome().is_none() {
        Quarantined::CanGoOn
    } else {
        Quarantined::Ended(run.into())
    })
}

/// Its signature has been checked. `greenlit verify` also runs the close again.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    /// The fingerprint of the machine's key.
    key: String,
    issued: String,
    spec_hash: Digest,
    signer: String,
    seed: ObjectId,
    tree: ObjectId,
    /// As it is stored.
    envelope: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Evidence {
    receipt: Option<Receipt>,
    documents: Vec<Rewritten>,
    excerpts: Vec<Excerpt>,
    /// Why one of those is missing.
    problems: Vec<String>,
}

/// What a person reads at the door besides the journal.
pub async fn evidence(profile: &Profile, run: &Run) -> Evidence {
    let claim = review::claim(&profile.home, run.id());
    let documents = texts::of_run(profile, run).await;
    let excerpts = review::excerpts(profile, run).await;
    let problems = [
        claim.as_ref().err(),
        documents.as_ref().err(),
        excerpts.as_ref().err(),
    ];
    let problems = problems
        .into_iter()
        .flatten()
        .map(ToString::to_string)
        .collect();
    let receipt = claim.ok().flatten().map(|(claim, key)| Receipt {
        key,
        issued: claim.issued.to_string(),
        spec_hash: claim.spec_hash,
        signer: claim.signer,
        seed: claim.seed,
        tree: claim.judgement.tree,
        envelope: std::fs::read_to_string(profile.home.receipt(run.id())).unwrap_or_default(),
    });
    Evidence {
        receipt,
        documents: documents.unwrap_or_default(),
        excerpts: excerpts.unwrap_or_default(),
        problems,
    }
}
