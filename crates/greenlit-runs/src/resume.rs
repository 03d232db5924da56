//! Going on from a run that has stopped: `resume` and `rerun`.

use greenlit_core::door::Verb;
use greenlit_core::event::{Decision, Event};
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::record::{Backend, Request};
use greenlit_core::state::RunState;
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_store::index::Index;
use greenlit_store::{LockedRun, Owner, Profile, Run, caps, records, repositories};
use greenlit_trust::grants::Approval;
use greenlit_trust::{JobFile, admission};

use crate::controls::Controls;
use crate::message::message;
use crate::playbook::Heard;
use crate::start::Start;
use crate::{drive, locking, playbook, run_branch, start, venue};

/// Goes on from the newest work, with the money, time and attempts that are left.
pub async fn resume(owner: Owner<'_>, id: &RunId, controls: Controls<'_>) -> Result<Run> {
    let profile = owner.profile();
    let locked = locking::hold(owner, id, Verb::Resume).await?;
    if locked
        .run
        .state
        .outcome()
        .is_some_and(|outcome| !outcome.can_resume())
    {
        return locked.decide(Decision::Unpause);
    }
    let (repo, file, approval) = signed_again(profile, &locked.run.state.request).await?;
    run_branch::check_can_resume(&repo, &locked.run.state).await?;
    go_on(profile, locked, &repo, (file, approval), controls).await
}

/// `file` is the job as it is signed now.
pub async fn go_on(
    profile: &Profile,
    locked: LockedRun,
    repo: &Repo,
    (file, approval): (JobFile, Approval),
    controls: Controls<'_>,
) -> Result<Run> {
    let id = locked.run.id();
    let request = &locked.run.state.request;
    if file.job.hash() != request.job.hash() || file.hidden.hashes() != request.hidden {
        let remedy =
            format!("`greenlit rerun {id} -m TEXT` takes its work on under the job as it is now");
        return Err(Error::refused(
            format!("the job has changed since run {id} started"),
            remedy,
        ));
    }
    let venue = venue::to_work(
        profile,
        &file,
        &approval,
        controls.backend.or(request.own_backend()),
    )
    .await?;
    let ready = venue::ready(profile, &venue, request, (repo, &file.hidden)).await?;
    caps::reserve(&profile.home, request)?;
    Index::open(&profile.home)?.reopen(id)?;
    drive::drive(profile, locked, vec![Event::Resumed], ready, controls).await
}

/// Starts a new run from this one's last candidate, with feedback, and with fresh money and time. One that did not
/// land starts from its branch as that is now, and needs no feedback.
pub async fn rerun(
    owner: Owner<'_>,
    id: &RunId,
    feedback: &str,
    controls: Controls<'_>,
) -> Result<Run> {
    let profile = owner.profile();
    let old = locking::hold(owner, id, Verb::Rerun).await?;
    let state = &old.run.state;
    let repo = repositories::of_run(profile, &state.request).await?;
    let mut request = successor(
        state,
        records::new_id(&profile.home)?,
        run_branch::seed_of_rerun(&repo, state).await?,
    );
    let news = match state
        .unlanded
        .as_ref()
        .and_then(|refusal| refusal.branch.as_deref())
    {
        Some(branch) => bring_up_to_date(&repo, &mut request, branch).await?,
        None => None,
    };
    let red = state
        .unlanded
        .as_ref()
        .and_then(|refusal| refusal.judgement.as_ref()?.first_red());
    let news = news.or(red.map(|red| {
        format!(
            "The work could not be accepted, because the check `{}` fails. Mend that.",
            red.name
        )
    }));
    let feedback = match &news {
        Some(news) if feedback.trim().is_empty() => news.clone(),
        _ => message(
            feedback,
            "a rerun needs feedback: say what should be different",
        )?,
    };
    request.feedback.extend(
        news.into_iter()
            .filter(|news| *news != feedback)
            .chain([feedback.clone()]),
    );
    succeed(profile, old, request, feedback, controls).await
}

/// The request of a run that goes on with this one's work.
pub(crate) fn successor(state: &RunState, run: RunId, seed: ObjectId) -> Request {
    Request {
        run,
        seed,
        calls: state.calls.clone(),
        draft: state.draft.clone(),
        rerun_of: Some(state.request.run.clone()),
        scheduled: false,
        is_by_hand: false,
        is_rebased: false,
        best_of: None,
        ..state.request.clone()
    }
}

/// Makes a branch's tip the baseline, with the work merged into it. Gives what the worker is told of that, unless
/// the branch is where it was.
pub(crate) async fn bring_up_to_date(
    repo: &Repo,
    request: &mut Request,
    branch: &str,
) -> Result<Option<String>> {
    let was = request.uncommitted_on.as_ref().unwrap_or(&request.baseline);
    let Some(tip) = repo.tip(branch).await?.filter(|tip| tip != was) else {
        return Ok(None);
    };
    // The branch may have been rebased, so its own history does not say where the two part.
    let start = run_branch::start_of_change(repo, request, &tip).await?;
    let theirs = repo
        .commit_tree(&repo.tree_of(&tip).await?, &[&start], branch, false)
        .await?;
    let merged = repo.merge(&theirs, &request.seed).await?;
    let message = repo.commits().message(&request.seed).await?;
    request.seed = repo
        .commit_tree(&merged.tree, &[&tip], &message, false)
        .await?;
    request.baseline = tip;
    request.uncommitted_on = None;
    let task = match text::some_paths(&merged.conflicts) {
        Some(paths) => {
            format!("They conflict in {paths}. Keep what both sides meant, and leave no markers.")
        }
        None => "Make the two pass together.".into(),
    };
    request.conflicts = merged.conflicts;
    Ok(Some(format!(
        "`{branch}` has moved, and has been merged with the work. {task}"
    )))
}

/// Starts a successor under the job as it is signed now, and closes the old run with these words.
pub(crate) async fn succeed(
    profile: &Profile,
    old: LockedRun,
    request: Request,
    feedback: String,
    controls: Controls<'_>,
) -> Result<Run> {
    let id = old.run.id().clone();
    let (repo, file, approval) = signed_again(profile, &old.run.state.request).await?;
    // Going without a sandbox is asked for each time.
    let backend = controls.backend.or(request
        .own_backend()
        .filter(|backend| *backend != Backend::None));
    let venue = venue::to_work(profile, &file, &approval, backend).await?;
    let run = request.run.clone();
    let request = Request {
        planned: venue.wants_a_plan(&file.job)
            && !request.is_by_hand
            && request.conflicts.is_empty(),
        job: file.job.clone(),
        repo: repo.root().to_owned(),
        ..request
    };
    let budget = request.job.budget;
    let turn_down = async {
        caps::has_room_for(&profile.home, budget)?;
        playbook::hear(&profile.home, &repo, &id, Heard::Rejected).await
    };
    let close_old = || old.decide(Decision::Rerun { feedback, run }).map(drop);
    let new = Start {
        repo: &repo,
        venue: &venue,
        approval: &approval,
        request,
        hidden: &file.hidden,
        notes: Vec::new(),
    };
    start::start(profile, new, turn_down, close_old, controls).await
}

/// More spending needs the signature to stand now, not only when the run began.
pub(crate) async fn signed_again(
    profile: &Profile,
    request: &Request,
) -> Result<(Repo, JobFile, Approval)> {
    let what = format!(
        "run {} was started by a program, with a worker of its own",
        request.run
    );
    let file = request
        .job_file
        .as_ref()
        .ok_or_else(|| Error::refused(what, "start a new run from that program"))?;
    let repo = repositories::of_run(profile, request).await?;
    let file = JobFile::load(file)?;
    let approval = admission::admit(&profile.home, &repo, &file).await?;
    Ok((repo, file, approval))
}
