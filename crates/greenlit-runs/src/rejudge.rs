//! Asking the gate again about a run that is at its door.

use greenlit_core::event::Event;
use greenlit_core::money::Spend;
use greenlit_core::record::Request;
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::{LockedRun, Profile};
use greenlit_trust::job_file::hidden_of;
use greenlit_trust::{Green, receipt};

use crate::controls::Controls;
use crate::question::{GateAnswer, GateQuery};
use crate::venue;

/// A rubric's judge is paid from what the run has left.
pub(crate) async fn judge_again(
    profile: &Profile,
    locked: &mut LockedRun,
    (repo, request): (&Repo, &Request),
    query: GateQuery,
    controls: Controls<'_>,
) -> Result<GateAnswer> {
    let hidden = hidden_of(request)?;
    let venue = venue::to_judge_again(profile, request, controls.backend).await?;
    let mut request = venue.host(request.clone());
    request.job.budget = locked.run.state.unspent();
    let answer = venue::judge_at(profile, &venue, (repo, &request, &hidden), query, controls).await;
    if answer.spend != Spend::NOTHING {
        locked.record(
            Event::Consulted {
                spend: answer.spend,
            },
            &|_, _| {},
        )?;
    }
    Ok(answer)
}

/// The proof of a run that ended green: its receipt. Where that is missing or not trusted, as after
/// a crash just before it was signed, the gate is asked again.
pub(crate) async fn green_of(
    profile: &Profile,
    repo: &Repo,
    locked: &mut LockedRun,
    controls: Controls<'_>,
) -> Result<Green> {
    let state = locked.run.state.clone();
    if let Some(green) = receipt::green_of_run(&profile.home, &state) {
        return Ok(green);
    }
    let approved_by = state
        .judgement()
        .and_then(|judgement| judgement.approved_by.clone());
    let request = Request {
        repo: repo.root().to_owned(),
        seed: state.checkpoint().clone(),
        ..state.request.clone()
    };
    let answer = judge_again(
        profile,
        locked,
        (repo, &request),
        GateQuery::new(approved_by, "again"),
        controls,
    )
    .await?;
    let (green, _) = answer
        .into_green("the run has no receipt that counts here, and its work no longer passes")?;
    receipt::keep_for_run(&profile.home, repo, &green, &state).await?;
    Ok(green)
}
