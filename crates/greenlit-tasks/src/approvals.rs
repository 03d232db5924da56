//! The owner's yes to a task's review. It holds for the tasks that build on that work.

use greenlit_core::approval::Approved;
use greenlit_core::record::Judgement;
use greenlit_core::task::Task;
use greenlit_error::Result;
use greenlit_store::Store;

use crate::tree;

/// To what a judgement of the task shows.
pub fn of(task: &Task, by: &str, shown: &Judgement) -> Approved {
    Approved {
        losses: task.loss().map(|_| task.losses.clone()).unwrap_or_default(),
        ..Approved::of(by, shown)
    }
}

/// Those of the items whose work it includes, of its tree of tasks, and then its own.
pub fn in_force(store: &Store, task: &Task) -> Result<Vec<Approved>> {
    let included = tree::all_of(store, task.part.as_ref().map_or(&[], |part| &part.includes))?;
    let others = included
        .into_iter()
        .chain(store.tree(task.root())?)
        .filter(|other| other.id != task.id);
    Ok(others
        .flat_map(|other| other.progress.approved)
        .chain(task.approved.clone())
        .collect())
}
