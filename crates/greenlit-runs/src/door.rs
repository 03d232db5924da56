//! What a person can do about a run. Each decision is one more entry in its journal, and none
//! changes a verdict.

use greenlit_core::door::{Status, Verb};
use greenlit_core::event::Decision;
use greenlit_core::ids::RunId;
use greenlit_error::Result;
use greenlit_store::{Owner, Run, records, repositories};

use crate::locking::cannot;
use crate::message::message;
use crate::playbook::Heard;
use crate::{best_of, gc, halting, handover, locking, playbook, run_branch};

/// Asks the run's owner to stop, and waits until it has. Candidates stop together.
pub async fn halt(owner: Owner<'_>, id: &RunId) -> Result<Run> {
    let profile = owner.profile();
    let run = records::show(&profile.home, id)?;
    match run.status {
        Status::Running => {
            halting::ask_to_halt(&profile.home, id).await?;
            for other in best_of::others(&profile.home, &run) {
                halting::ask_to_halt(&profile.home, other.id()).await?;
            }
        }
        Status::Interrupted if run.state.handover.is_some() => {
            handover::recall(profile, id).await?
        }
        _ => return Err(cannot(Verb::Halt, &run)),
    }
    records::show(&profile.home, id)
}

/// Sets a run aside, halting it first if it is running.
pub async fn pause(owner: Owner<'_>, id: &RunId) -> Result<Run> {
    let profile = owner.profile();
    match records::show(&profile.home, id)? {
        run if run.status == Status::Paused => return Ok(run),
        run if run.status == Status::Running && run.state.request.task.is_none() => {
            drop(halt(owner, id).await?)
        }
        _ => {}
    }
    locking::hold(owner, id, Verb::Pause)
        .await?
        .decide(Decision::Pause)
}

pub async fn reject(owner: Owner<'_>, id: &RunId, reason: &str) -> Result<Run> {
    let profile = owner.profile();
    let reason = message(reason, "a rejection needs a reason")?;
    let locked = locking::hold(owner, id, Verb::Reject).await?;
    let state = &locked.run.state;
    // A checkout that is gone has no branch to delete, and its runs can still be closed.
    let repo = repositories::of_run(profile, &state.request)
        .await
        .ok()
        .filter(|_| state.candidate.is_some());
    let Some(repo) = repo else {
        return locked.decide(Decision::Reject { reason });
    };
    playbook::hear(&profile.home, &repo, id, Heard::Rejected).await?;
    // The decision comes first, so that no crash leaves a green at its door without its branch.
    let run = locked.decide(Decision::Reject { reason })?;
    if gc::is_over(&profile.home, &run) {
        run_branch::delete(&repo, &run.state).await?;
    }
    Ok(run)
}
