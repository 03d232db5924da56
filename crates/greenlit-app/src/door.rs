//! A person's decision about a run, and the evidence for it.

use std::path::Path;

use greenlit_core::door::{Status, Verb};
use greenlit_core::ids::{Digest, ObjectId, RunId};
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_runs::review::{self, Excerpt};
use greenlit_runs::texts::{self, Rewritten};
use greenlit_runs::wording::Wording;
use greenlit_runs::{Controls, accept, best_of, door, message, quarantine, resume, step_in};
use greenlit_store::{Owner, Profile, Run, records, repositories};
use greenlit_tasks::Team;
use greenlit_trust::JobFile;
use greenlit_trust::grants::Grant;
use schemars::JsonSchema;
use serde::Serialize;

/// One of the door's verbs, with what it needs.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    Accept {
        /// The checkout that gets it, or else the run's own.
        dir: Option<&'a Path>,
        /// For the commit, in place of the worker's.
        message: Option<&'a str>,
    },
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
        Choice::Accept { dir, message } => {
            let message = message
                .map(|text| message::message(text, "a commit needs a message"))
                .transpose()?;
            let run = accept(owner, id, dir, message, controls).await?;
            if run.status == Status::Accepted {
                best_of::close_the_others(&owner.profile().home, &run).await;
            }
            Ok(run)
        }
        // Their commits are new to the gate, and may raise other questions than they have seen.
        Choice::Approve => match step_in::judge_commits(owner, id, controls).await? {
            Some(judged) => Ok(judged),
            None => accept::approve(owner, id, controls).await,
        },
        Choice::Resume => resume::resume(owner, id, controls).await,
        Choice::Rerun { feedback } => resume::rerun(owner, id, feedback, controls).await,
        Choice::Pause => door::pause(owner, id).await,
        Choice::Reject { reason } => door::reject(owner, id, reason).await,
        Choice::Halt => door::halt(owner, id).await,
    }
}

/// The person's own commits are judged as a run of their own where the run is not green, or where they need a review.
async fn accept(
    owner: Owner<'_>,
    id: &RunId,
    dir: Option<&Path>,
    message: Option<String>,
    controls: Controls<'_>,
) -> Result<Run> {
    let mut run = records::show(&owner.profile().home, id)?;
    if !run.verbs().contains(&Verb::Accept) {
        match step_in::judge_commits(owner, id, controls).await? {
            Some(judged) if !judged.verbs().contains(&Verb::Accept) => return Ok(judged),
            judged => run = judged.unwrap_or(run),
        }
    }
    let wording = Wording {
        message,
        ..wording(owner.profile(), &run).await?
    };
    let accepted = accept::accept(owner, run.id(), dir, &wording, controls).await;
    let Err(Error::Red { judgement, .. }) = &accepted else {
        return accepted;
    };
    let mut judged = None;
    if judgement.review.is_some() {
        judged = step_in::judge_commits(owner, run.id(), controls).await?;
    }
    if judged.is_none() {
        judged = step_in::judge_on_its_branch(owner, run.id(), controls).await?;
    }
    judged.map_or(accepted, Ok)
}

/// The team's. A repository that has gone has none.
async fn wording(profile: &Profile, run: &Run) -> Result<Wording> {
    Ok(
        match repositories::of_run(profile, &run.state.request).await {
            Ok(repo) => Team::of(&profile.home, &repo)?.wording(&run.state),
            Err(_) => Wording::default(),
        },
    )
}

/// The message that `accept` would give the run's commit, less greenlit's own trailers.
pub async fn commit_message(profile: &Profile, run: &Run) -> Result<String> {
    let repo = repositories::of_run(profile, &run.state.request).await?;
    let drafted = greenlit_core::message::of_run(&run.state);
    let wording = Team::of(&profile.home, &repo)?.wording(&run.state);
    Ok(greenlit_core::message::bare(
        &wording.of(&repo, &run.state, &drafted).await,
    ))
}

/// What a person has made of that message in a form. One that they leave as it is stays the worker's.
pub async fn own_message(
    profile: &Profile,
    run: &Run,
    typed: Option<String>,
) -> Result<Option<String>> {
    let Some(typed) = typed.map(|text| text.replace("\r\n", "\n")) else {
        return Ok(None);
    };
    let is_the_draft = typed.trim() == commit_message(profile, run).await?.trim();
    Ok((!is_the_draft).then_some(typed))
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
    let claim = review::claim(&profile.home, run);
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
        envelope: std::fs::read_to_string(run.receipt(&profile.home)).unwrap_or_default(),
    });
    Evidence {
        receipt,
        documents: documents.unwrap_or_default(),
        excerpts: excerpts.unwrap_or_default(),
        problems,
    }
}
