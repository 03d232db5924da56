//! What is done with a task besides one verb of its table.

use greenlit_core::ids::{ObjectId, TaskId};
use greenlit_core::task::{Code, Refusal, Task};
use greenlit_error::{Error, Result};
use greenlit_forge::Kind;
use greenlit_runs::door;
use greenlit_store::Owner;
use greenlit_tasks::TaskService;
use serde_json::Map;

use crate::views::task;

/// Refuses where the task's branch is not at the commit whose diff a person has read. A push after
/// this is refused by the verb itself.
pub async fn check_was_read(service: &TaskService<'_>, id: &TaskId, read: &ObjectId) -> Result<()> {
    let look = async |is_shown: bool| {
        let args = Map::from_iter([("diff".into(), is_shown.into())]);
        let now = service.call("status", id.as_str(), args).await;
        now.error.map_or(Ok(()), Err)?;
        let task = now.view.map(|view| view.task);
        let is_there = now.git.is_some_and(|git| git.head == *read);
        Ok::<_, Error>(task.filter(|task| is_there || task.landed.is_some()))
    };
    // Only a look with the diff records that a push has been seen, so none is taken at another commit.
    match look(false).await? {
        Some(task) if task.told_of_push.is_none() || look(true).await?.is_some() => return Ok(()),
        _ => {}
    }
    let what = "its branch has changed since you read the diff, so nothing was done";
    Err(Refusal::new(Code::HeadMoved, what, "read it again, and then decide").into())
}

/// Halts the runs of a task and of its subtasks, whichever process has them.
pub async fn halt_runs(owner: Owner<'_>, service: &TaskService<'_>, task: &Task) -> Result<()> {
    for run in task::running(service, task)? {
        let halted = door::halt(owner, &run).await;
        // It may have ended meanwhile.
        if halted.is_err() && task::running(service, task)?.contains(&run) {
            return halted.map(drop);
        }
    }
    Ok(())
}

/// Sets a repository's forge, and stores its token. Where the forge does not let greenlit in, the
/// one before it stays.
pub async fn connect_forge(
    owner: Owner<'_>,
    service: &mut TaskService<'_>,
    (address, kind): (&str, Option<Kind>),
    token: Option<String>,
) -> Result<()> {
    let before = service.inputs.team.clone();
    let is_same = before.forge.as_ref().is_some_and(|hosting| {
        hosting.site.url.as_str() == address && kind.is_none_or(|kind| kind == hosting.site.kind)
    });
    if !is_same {
        service
            .settings
            .set_forge(owner, address, kind, None, None)
            .await?;
        service.reload()?;
    }
    let tried = match token.filter(|token| !token.trim().is_empty()) {
        Some(token) => service.settings.log_in(owner, || Ok(token)).await.map(drop),
        None => service.forge.access().await.map(drop),
    };
    if tried.is_err() && !is_same {
        service.settings.put_forge_back(owner, &before).await?;
    }
    service.reload().and(tried)
}
