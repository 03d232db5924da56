//! What else the scheduler keeps going in one repository: outboxes, the ladder and projects.

use futures::future::join_all;
use greenlit_core::ids::JobName;
use greenlit_core::task::Code;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_store::Owner;
use greenlit_tasks::TaskService;

use super::visit::Log;
use crate::project;
use crate::project::{Reports, RunOptions};

pub async fn tend(tasks: &TaskService<'_>, owner: Owner<'_>, log: Log<'_>) -> Result<()> {
    for task in tasks.inputs.store.tasks_with_an_outbox()? {
        if let Some(mut locked) = tasks.locks.try_lock(&task.id)? {
            tracing::debug!(task = %task.id, "the scheduler sends a task's outbox");
            tasks.outbox.flush(&mut locked).await?;
        }
    }
    // A sync that is still going from the last time is not queued behind.
    if tasks.inputs.team.ladder.is_some()
        && let Some(_turn) = files::try_lock(&tasks.inputs.folder.lock("scheduled-sync"))?
    {
        tracing::debug!(
            repo = tasks.inputs.repo.id(),
            "the scheduler syncs a ladder"
        );
        tasks
            .ladder
            .sync()
            .await?
            .into_iter()
            .filter_map(|step| step.error)
            // A step that waits for CI stays ordered, and is merged later.
            .filter(|error| !matches!(error, Error::Verb(refusal) if refusal.code.passes() || refusal.code == Code::NoCi))
            .try_for_each(Err)?;
    }
    let projects = Reports::of(tasks).to_advance()?;
    let going: Vec<_> = projects
        .into_iter()
        .map(|id| advance(tasks, owner, id, log))
        .collect();
    join_all(going).await.into_iter().collect()
}

async fn advance(
    tasks: &TaskService<'_>,
    owner: Owner<'_>,
    id: JobName,
    log: Log<'_>,
) -> Result<()> {
    tracing::debug!(project = %id, "the scheduler goes on with a project");
    log(&format!("project {id} goes on."));
    let options = RunOptions {
        hurries: true,
        ..RunOptions::default()
    };
    let report = project::run(tasks, owner, Some(id.as_str().as_ref()), options, &|_| {}).await?;
    log(&format!("project {id}: {}", report.next.what));
    Ok(())
}
