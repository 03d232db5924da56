//! A job's `prepare` line, which changes the files before any worker does.

use greenlit_core::event::{Event, Step, Task, TurnEnd};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Candidate, Exclusion, LeftOut, Mended};
use greenlit_gate::{Baseline, Verdict};
use greenlit_git::Workspace;
use greenlit_worker::Worker;

use crate::assignment::Assignment;
use crate::live_run::LiveRun;
use crate::setup::Install;
use crate::stop::Stop;
use crate::{freeze, judging};

/// The worker, if one is needed, goes on in the same layer, which has whatever `prepare` installed.
pub async fn prepare(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
    worker: &dyn Worker,
) -> Result<Option<Verdict>, Stop> {
    let request = run.request;
    let line = run.request.job.prepare.as_deref().unwrap_or_default();
    workspace.enter_work(&request.seed).await?;
    run.step(Step::Prepare);
    let passed = Install::new("prepare", line, workspace)
        .run(run, workspace)
        .await?;
    passed.map_err(|said| Stop::Red(Outcome::SetupRed, said))?;
    let whole = run
        .recorder
        .read(|state| Assignment::of(state, baseline, Task::Work));
    let mut candidate = freeze::freeze(
        run,
        workspace,
        worker,
        &whole,
        (&TurnEnd::Finished, Vec::new()),
    )
    .await?;
    if let Some(Mended { green, .. }) = request
        .mended
        .as_ref()
        .filter(|mended| mended.prepared == candidate.tree)
        && workspace.fetch(green).await.is_ok()
    {
        run.note(
            "`prepare` made the same change as before, so the work that was done on it then is judged again.".into(),
        );
        let tree = workspace.tree_of(green).await?;
        candidate = Candidate {
            commit: green.clone(),
            changes: workspace.changes(&tree).await?,
            tree,
            ..candidate
        };
        workspace.deliver(green, &request.branch()).await?;
        workspace.discard_work();
        run.recorder.record(Event::Frozen {
            candidate: candidate.clone(),
        });
    }
    let verdict = match judging::leak_in(run, &candidate) {
        None if candidate.commit == request.seed => {
            let dropped = candidate
                .left_out
                .first
                .iter()
                .find(|left| !matches!(left.why, Exclusion::Ignored | Exclusion::SetupOutput));
            let why = |left: &LeftOut| {
                format!(
                    "Nothing that `prepare` changed can be kept. It changed {}: {}.",
                    left.path, left.why
                )
            };
            dropped.map_or(Ok(None), |left| {
                Err(Stop::Red(Outcome::SetupRed, why(left)))
            })?
        }
        None => Some(
            judging::verdict(run, workspace, baseline, &candidate.commit, None, "prepare").await?,
        ),
        leak => leak,
    };
    let judged = verdict
        .as_ref()
        .map(|verdict| (candidate, verdict.record().clone()));
    run.recorder.record(Event::Prepared { judged });
    Ok(verdict)
}
