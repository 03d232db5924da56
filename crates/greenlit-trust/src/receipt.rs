//! Issuing receipts, and finding the green that a run's own receipt proves.

use greenlit_core::Logged;
use greenlit_core::ids::ObjectId;
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_git::Repo;
use greenlit_store::Home;

use crate::claim::Claim;
use crate::envelope;
use crate::green::Green;

/// Signs a claim with this machine's key. It must be about the green's tree.
pub async fn sign(
    home: &Home,
    repo: &Repo,
    green: &Green,
    commit: &ObjectId,
    claim: Claim,
) -> Result<Vec<u8>> {
    if claim.judgement.tree != *green.tree() || !claim.judgement.is_green() {
        return Err(Error::BadReceipt(
            "it would not say what the gate found".into(),
        ));
    }
    let content = repo.commits().content(commit).await?;
    envelope::seal(home, commit, &content, claim)
}

/// Signs a claim, and puts it on its commit as a note.
pub async fn attach(
    home: &Home,
    repo: &Repo,
    green: &Green,
    commit: &ObjectId,
    claim: Claim,
) -> Result<Vec<u8>> {
    green.check_is_for(repo, commit).await?;
    let receipt = sign(home, repo, green, commit, claim).await?;
    repo.notes()
        .set_note(commit, &receipt, &home.notes_lock())
        .await?;
    Ok(receipt)
}

/// Gives a commit the receipt of another that has the same tree.
pub async fn reissue(
    home: &Home,
    repo: &Repo,
    receipt: &[u8],
    commit: &ObjectId,
) -> Result<Vec<u8>> {
    let (green, claim) = Green::with_claim(home, receipt)?;
    attach(home, repo, &green, commit, claim).await
}

/// Gives a run that has ended green its receipt, unless it has one.
pub async fn keep_for_run(home: &Home, repo: &Repo, green: &Green, state: &RunState) -> Result<()> {
    let (Some(commit), Some(last)) = (state.green_commit(), state.last_judged()) else {
        return Ok(());
    };
    let file = home.receipt(&state.request.run);
    if !file.exists() {
        files::write_whole(
            &file,
            &attach(home, repo, green, commit, Claim::of(state, &last.judgement)).await?,
        )?;
    }
    Ok(())
}

/// `None` where the run has no receipt that is sound, trusted and about its last tree.
pub fn green_of_run(home: &Home, state: &RunState) -> Option<Green> {
    let last = state.green_commit().and(state.last_judged())?;
    let receipt = std::fs::read(home.receipt(&state.request.run)).ok()?;
    let green = Green::of_receipt(home, &receipt).or_log("checking a run's receipt")?;
    (*green.tree() == last.candidate.tree).then_some(green)
}
