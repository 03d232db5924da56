//! Questions about a task's relatives, answered from the store.

use std::collections::BTreeSet;

use greenlit_core::ids::TaskId;
use greenlit_core::task::{Code, Refusal, Status, Task};
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_store::Store;

/// `name` is the start of an id.
pub fn find(store: &Store, name: &str) -> Result<TaskId> {
    let start = name.trim().to_ascii_lowercase();
    let message = match &store.starting(&start)?[..] {
        [task] if !start.is_empty() => return Ok(task.id.clone()),
        [_, _] => format!("more than one task starts with `{start}`"),
        _ => format!("this repository has no task `{}`", text::clip(name, 40)),
    };
    Err(
        Refusal::new(Code::NoSuchTask, message, "`greenlit task list` lists them")
            .lacking(["task"])
            .into(),
    )
}

pub fn all_of(store: &Store, ids: &[TaskId]) -> Result<Vec<Task>> {
    ids.iter().map(|id| store.task(id)).collect()
}

/// Without those that were cancelled.
pub fn live_subtasks(store: &Store, task: &Task) -> Result<Vec<Task>> {
    let mut subtasks = store.subtasks(&task.id)?;
    subtasks.retain(|task| task.status() != Status::Cancelled);
    Ok(subtasks)
}

pub fn has_subtasks(store: &Store, task: &Task) -> Result<bool> {
    Ok(!live_subtasks(store, task)?.is_empty())
}

/// The task as it is stored, and all that are part of it.
pub fn down_from(store: &Store, top: &Task) -> Result<Vec<Task>> {
    let mut all = store.tree(top.root())?;
    all.retain(|task| task.id == top.id || task.above.contains(&top.id));
    Ok(all)
}

/// Of the task, and while it is under review, of its subtasks.
pub fn authors(store: &Store, task: &Task) -> Result<BTreeSet<String>> {
    let mut authors = task.authors.clone();
    let is_judged = matches!(task.status(), Status::AwaitingQa | Status::AwaitingPrReview);
    if is_judged && !store.subtasks(&task.id)?.is_empty() {
        authors.extend(
            down_from(store, task)?
                .into_iter()
                .flat_map(|other| other.progress.authors),
        );
    }
    Ok(authors)
}

/// A halted project may get new tasks, which wait with it.
pub fn check_not_abandoned(store: &Store, task: &Task) -> Result<()> {
    match &task.part {
        Some(part) if store.project(&part.project)?.is_abandoned => check_project(store, task),
        _ => Ok(()),
    }
}

/// No work on a project's task starts while a person has halted or abandoned the project.
pub fn check_project(store: &Store, task: &Task) -> Result<()> {
    let Some(project) = task
        .part
        .as_ref()
        .map(|part| store.project(&part.project))
        .transpose()?
    else {
        return Ok(());
    };
    let id = project.id();
    let (state, remedy) = match &project.stop {
        _ if project.is_abandoned => (
            "abandoned",
            "signing its plan again starts it afresh".into(),
        ),
        Some(stop) if stop.by.is_some() => ("halted", format!("greenlit project resume {id}")),
        _ => return Ok(()),
    };
    Err(Refusal::new(
        Code::ParentNotOpen,
        format!("project {id}, which this is part of, is {state}"),
        remedy,
    )
    .into())
}

/// A task is worked on and merged only while all those above it are.
pub fn check_above(store: &Store, task: &Task) -> Result<()> {
    for id in &task.above {
        let status = store.task(id)?.status();
        if !status.takes_work() {
            let message = format!("task {id}, which this is part of, is {status}");
            let remedy = format!("see `greenlit task status {id}`");
            return Err(Refusal::new(Code::ParentNotOpen, message, remedy)
                .lacking([id])
                .into());
        }
    }
    Ok(())
}
