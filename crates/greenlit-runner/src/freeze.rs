//! Turning a turn's work into a candidate.

use greenlit_core::event::{Event, Step, Task, TurnEnd};
use greenlit_core::record::{Candidate, LeftOut};
use greenlit_core::{calls, message};
use greenlit_git::{Edit, Freeze, Workspace};
use greenlit_worker::Worker;

use crate::assignment::Assignment;
use crate::live_run::LiveRun;
use crate::stop::Stop;

/// Commits the worker's changes, and puts them on the run's branch.
pub(crate) async fn freeze(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    worker: &dyn Worker,
    assignment: &Assignment,
    (end, unwritten): (&TurnEnd, Vec<LeftOut>),
) -> Result<Candidate, Stop> {
    run.step(Step::Freeze);
    let request = run.request;
    let sandbox = run.host.sandbox;
    let secrets = &run.secrets_with(worker);
    let policy = &run.host.toolchains;
    let scope = &assignment.scope;
    let (checkpoint, has_branch) = run.recorder.read(|state| {
        (
            state.checkpoint().clone(),
            state
                .candidate
                .as_ref()
                .is_some_and(|last| last.commit != request.baseline),
        )
    });
    // Outside a step's scope, the files stay as the steps before it left them.
    let seed = if assignment.task == Task::Step {
        &checkpoint
    } else {
        &request.seed
    };
    let mut frozen = workspace
        .freeze(&Freeze {
            seed,
            scope,
            secrets,
            sandbox,
            policy,
        })
        .await?;
    frozen.left_out.total += unwritten.len();
    frozen.left_out.first.splice(..0, unwritten);
    // Whatever the worker or an earlier run put at that path is gone.
    if let Some(path) = &request.job.record {
        let record = run
            .recorder
            .read(|state| calls::record(&request.job, &state.calls));
        let edit = if record.is_empty() {
            Edit::Remove
        } else {
            Edit::Content(record.into_bytes())
        };
        frozen.tree = workspace
            .tree_of(
                &workspace
                    .edited(&frozen.tree, &[(path.into(), edit)])
                    .await?,
            )
            .await?;
    }
    let commit = if frozen.tree == workspace.tree_of(&checkpoint).await? {
        checkpoint
    } else {
        // The checkpoint is still needed after a turn that was cut short, so the branch must keep
        // it alive.
        let cut_short = matches!(end, TurnEnd::Cancelled | TurnEnd::Throttled { .. });
        let parent = if cut_short {
            &checkpoint
        } else {
            &request.baseline
        };
        workspace
            .commit(
                &frozen.tree,
                parent,
                &run.recorder.read(message::of_run),
                &run.host.repo.identity().await,
            )
            .await?
    };
    let delivered = async {
        let is_due = has_branch || commit != request.baseline;
        if is_due {
            workspace.deliver(&commit, &request.branch()).await
        } else {
            Ok(())
        }
    };
    let (delivered, changes) = tokio::join!(delivered, workspace.changes(&frozen.tree));
    let changes = delivered.and(changes)?;
    let candidate = Candidate {
        commit,
        tree: frozen.tree,
        changes,
        left_out: frozen.left_out,
    };
    run.recorder.record(Event::Frozen {
        candidate: candidate.clone(),
    });
    Ok(candidate)
}
