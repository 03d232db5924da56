//! The two decisions that ask the gate again: approving protected changes, and accepting onto a
//! branch that has moved.

use std::path::Path;

use greenlit_core::door::{Status, Verb};
use greenlit_core::event::{Decision, Event};
use greenlit_core::ids::RunId;
use greenlit_core::record::Request;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_runner::stop::Stop;
use greenlit_store::{Owner, Run, records, repositories};
use greenlit_trust::claim::Claim;
use greenlit_trust::receipt;

use crate::checkout::Target;
use crate::controls::Controls;
use crate::landing::Landing;
use crate::locking::cannot;
use crate::playbook::Heard;
use crate::question::GateQuery;
use crate::run_branch::Work;
use crate::wording::Wording;
use crate::{checkout, locking, playbook, rejudge};

/// Allows what a run's review shows. The gate then judges that tree with every other defence. Later
/// runs of the same work are not asked about it again.
pub async fn approve(owner: Owner<'_>, id: &RunId, controls: Controls<'_>) -> Result<Run> {
    let profile = owner.profile();
    let mut locked = locking::hold(owner, id, Verb::Approve).await?;
    let request = Request {
        seed: locked.run.state.checkpoint().clone(),
        ..locked.run.state.request.clone()
    };
    let repo = repositories::of_run(profile, &request).await?;
    let asking = GateQuery::new(Some(repo.identity().await.to_string()), "approve");
    let answer = rejudge::judge_again(
        profile,
        &mut locked,
        (&repo, &request),
        asking,
        Controls {
            backend: None,
            ..controls
        },
    )
    .await?;
    let (green, site) = answer.into_green("the work does not pass, even with your approval")?;
    let judgement = green.judgement().clone();
    let claim = Claim::about(
        &locked.run.state.request,
        &judgement,
        site,
        locked.run.state.spend(),
    );
    locked.record(Event::Approved { judgement }, &|_, _| {})?;
    files::write_whole(
        &profile.home.receipt(id),
        &receipt::attach(&profile.home, &repo, &green, &request.seed, claim).await?,
    )?;
    Ok(Run::of(locked.run.state, false))
}

/// Brings a green run's work onto the branch that is checked out at `dir`, or where that is no
/// checkout of its repository, in the run's own. Anything but the very commit that passed is judged
/// first.
pub async fn accept(
    owner: Owner<'_>,
    id: &RunId,
    dir: Option<&Path>,
    wording: &Wording,
    controls: Controls<'_>,
) -> Result<Run> {
    let profile = owner.profile();
    let run = records::show(&profile.home, id)?;
    if run.status == Status::Accepted {
        return Ok(run);
    }
    if !run.verbs().contains(&Verb::Accept) {
        return Err(cannot(Verb::Accept, &run));
    }
    let repo = checkout::for_accepting(profile, &run.state, dir).await?;
    // Accepts take turns, so that each is judged on top of the one before.
    let turn = profile.home.team_folder(&repo).join("locks/accept");
    let halted = || Error::from(Stop::Cancelled);
    let _turn = controls
        .halt
        .run_until_cancelled(files::lock(&turn))
        .await
        .ok_or_else(halted)??;
    if let run @ Run {
        status: Status::Accepted,
        ..
    } = records::show(&profile.home, id)?
    {
        return Ok(run);
    }
    let mut locked = locking::hold(owner, id, Verb::Accept).await?;
    let green = rejudge::green_of(profile, &repo, &mut locked, controls).await?;
    let state = &locked.run.state.clone();
    let target = Target::of(profile, &repo, &state.request).await?;
    let work = Work::of(&repo, state, &target.head).await?;
    let mut landed = (work.tip().clone(), None);
    if !repo.is_ancestor(work.tip(), &target.head).await? {
        let landing = Landing {
            profile,
            repo: &repo,
            state,
            work: &work,
            target: &target,
            controls,
        };
        landed = landing.land(&mut locked, green, wording).await?;
    }
    let originals = Some(profile.home.originals(id))
        .filter(|originals| target.branch.is_none() && originals.exists());
    let (commit, again) = landed;
    let run = locked.decide(Decision::Accept {
        commit,
        branch: target.branch.unwrap_or_default(),
        onto: again.is_some().then_some(target.head),
        again: again.map(Box::new),
        originals,
    })?;
    playbook::hear(&profile.home, &repo, id, Heard::Accepted)
        .await
        .map(|()| run)
}
