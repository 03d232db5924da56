//! A person's own edits to a run's work: in its sandbox, or on its branch. They are judged in a run that has no worker.

use greenlit_core::approval::Approved;
use greenlit_core::door::{Status, Verb};
use greenlit_core::event::Unlanded;
use greenlit_core::ids::RunId;
use greenlit_core::message;
use greenlit_core::record::{Backend, Defence, Request};
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_runner::live_run::LiveRun;
use greenlit_runner::recorder::Recorder;
use greenlit_runner::visit::{self, Visit, Visitor};
use greenlit_store::{LockedRun, Owner, Profile, Run, config, records, repositories};
use greenlit_trust::job_file::hidden_of;

use crate::controls::Controls;
use crate::{disk, host, locking, resume, run_branch, workers};

const BY_HAND: &str = "You edited it by hand.";

/// Opens a run's newest work in its sandbox. Gives the run that has judged the edits, if there were any.
pub async fn shell(
    owner: Owner<'_>,
    id: &RunId,
    visitor: &dyn Visitor,
    controls: Controls<'_>,
) -> Result<(Visit, Option<Run>)> {
    let profile = owner.profile();
    let old = locking::hold(owner, id, Verb::Rerun)
        .await
        .map_err(|error| match error {
            Error::Refused { what, remedy } => {
                Error::refused(what.replacen("rerun run", "open run", 1), remedy)
            }
            other => other,
        })?;
    let state = &old.run.state;
    // What would keep the edits from being judged is said before they are made.
    let (repo, file, _) = resume::signed_again(profile, &state.request).await?;
    workers::check_worker(profile, &file.job)?;
    if run_branch::users_commits(&repo, state).await?.is_some() {
        let what = format!("`{}` has commits of yours", state.branch);
        return Err(Error::refused(
            what,
            format!("go on there; `greenlit accept {id}` judges them"),
        ));
    }
    let seed = run_branch::seed_of_rerun(&repo, state).await?;
    let request = resume::successor(state, records::new_id(&profile.home)?, seed);
    let backend = controls.backend.or(request
        .own_backend()
        .filter(|backend| *backend != Backend::None));
    let sandbox = profile.sandbox(backend).await?;
    let hidden = hidden_of(&request)?;
    let host = &host::open(
        profile,
        &request,
        config::read(&profile.home)?,
        (&repo, &sandbox, &hidden),
    )
    .await?;
    let fresh = RunState::new(request.clone(), jiff::Timestamp::now());
    let text = message::of_run(&fresh);
    let cancel = controls.halt.child_token();
    let recorder = &Recorder::new(fresh, 0, &|_| Ok(()), controls.observer, cancel.clone());
    let sets_up = state
        .judgement()
        .is_some_and(|judgement| judgement.set_up_again);
    let visit = Box::pin(visit::visit(
        &LiveRun {
            request: &request,
            host,
            recorder,
            cancel,
        },
        visitor,
        &text,
        sets_up,
    ))
    .await;
    disk::keep_disk_bounded(&profile.home).await;
    let visit = visit?;
    let Some(seed) = visit.edited.clone() else {
        return Ok((visit, None));
    };
    let kept = format!("your edits are on the branch `{}`", request.branch());
    let judged = judge(
        profile,
        old,
        Request {
            seed,
            ..request.clone()
        },
        controls,
    )
    .await;
    Ok((
        visit,
        Some(judged.map_err(|error| Error::refused(error.to_string(), kept))?),
    ))
}

/// The run that has judged the user's commits on a run's branch, if it has any.
pub async fn judge_commits(
    owner: Owner<'_>,
    id: &RunId,
    controls: Controls<'_>,
) -> Result<Option<Run>> {
    let profile = owner.profile();
    let run = records::show(&profile.home, id)?;
    if !run.verbs().contains(&Verb::Rerun) || run.status == Status::Rerun {
        return Ok(None);
    }
    let old = locking::hold(owner, id, Verb::Rerun).await?;
    let state = &old.run.state;
    let Some(seed) =
        run_branch::users_commits(&repositories::of_run(profile, &state.request).await?, state)
            .await?
    else {
        return Ok(None);
    };
    let request = resume::successor(state, records::new_id(&profile.home)?, seed);
    judge(profile, old, request, controls).await.map(Some)
}

/// The run that has judged a green on top of its branch, where it could not land for something that
/// only a person can allow. What they have allowed is asked about again only if it now loses more tests.
pub async fn judge_on_its_branch(
    owner: Owner<'_>,
    id: &RunId,
    controls: Controls<'_>,
) -> Result<Option<Run>> {
    let profile = owner.profile();
    let old = locking::hold(owner, id, Verb::Rerun).await?;
    let state = &old.run.state;
    let Some(Unlanded {
        branch: Some(branch),
        judgement: Some(red),
        ..
    }) = &state.unlanded
    else {
        return Ok(None);
    };
    let loses_more = red
        .first_red()
        .is_some_and(|stage| stage.caught_by == Some(Defence::Census))
        && red.review.is_none()
        && state.request.approved.iter().any(Approved::lets_tests_go);
    if red.review.is_none() && !loses_more {
        return Ok(None);
    }
    let repo = repositories::of_run(profile, &state.request).await?;
    let seed = run_branch::seed_of_rerun(&repo, state).await?;
    let mut request = resume::successor(state, records::new_id(&profile.home)?, seed);
    if resume::bring_up_to_date(&repo, &mut request, branch)
        .await?
        .is_none()
    {
        return Ok(None);
    }
    request.is_by_hand = true;
    request.is_rebased = true;
    request
        .approved
        .retain(|approved| !(loses_more && approved.lets_tests_go()));
    let why = match loses_more {
        true => format!(
            "`{branch}` has new tests, which the change that you allowed keeps from running too."
        ),
        false => format!("`{branch}` has moved, and there is more to review on top of it."),
    };
    request.feedback.push(why.clone());
    resume::succeed(profile, old, request, why, controls)
        .await
        .map(Some)
}

async fn judge(
    profile: &Profile,
    old: LockedRun,
    request: Request,
    controls: Controls<'_>,
) -> Result<Run> {
    resume::succeed(
        profile,
        old,
        Request {
            is_by_hand: true,
            ..request
        },
        BY_HAND.into(),
        controls,
    )
    .await
}
