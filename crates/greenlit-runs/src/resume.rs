//! Going on from a run that has stopped: `resume` and `rerun`.

use greenlit_core::door::Verb;
use greenlit_core::event::{Decision, Event};
use greenlit_core::ids::RunId;
use greenlit_core::record::{Backend, Request};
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

/// Starts a new run from this one's last candidate, with feedback, and with fresh money and time.
pub async fn rerun(
    owner: Owner<'_>,
    id: &RunId,
    feedback: &str,
    controls: Controls<'_>,
) -> Result<Run> {
    let profile = owner.profile();
    let feedback = message(
        feedback,
        "a rerun needs feedback: say what should be different",
    )?;
    let old = locking::hold(owner, id, Verb::Rerun).await?;
    let state = &old.run.state;
    let before = &old.run.state.request;
    let (repo, file, approval) = signed_again(profile, before).await?;
    // Going without a sandbox is asked for each time.
    let backend = controls.backend.or(before
        .own_backend()
        .filter(|backend| *backend != Backend::None));
    let venue = venue::to_work(profile, &file, &approval, backend).await?;
    let new_id = records::new_id(&profile.home)?;
    let request = Request {
        run: new_id.clone(),
        planned: venue.wants_a_plan(&file.job),
        calls: state.calls.clone(),
        job: file.job.clone(),
        repo: repo.root().to_owned(),
        seed: run_branch::seed_of_rerun(&repo, state).await?,
        feedback: [&before.feedback[..], std::slice::from_ref(&feedback)].concat(),
        rerun_of: Some(id.clone()),
        scheduled: false,
        ..before.clone()
    };
    let budget = request.job.budget;
    let turn_down = async {
        caps::has_room_for(&profile.home, budget)?;
        playbook::hear(&profile.home, &repo, id, Heard::Rejected).await
    };
    let close_old = || {
        old.decide(Decision::Rerun {
            feedback,
            run: new_id,
        })
        .map(drop)
    };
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
