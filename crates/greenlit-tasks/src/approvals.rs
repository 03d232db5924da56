//! The owner's yes to a task's review. It holds for the tasks that build on that work. A plan can leave the review of
//! its items' changes to tests to the root, and until then those count as allowed, for all but a merge of the root.

use std::collections::BTreeSet;
use std::path::Path;

use greenlit_core::approval::{Approved, DEFERRED, WHOLE_TREE};
use greenlit_core::record::Judgement;
use greenlit_core::task::{Status, Task};
use greenlit_ecosystem::paths::is_test;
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

/// What an item's newest verdict asks a person about, if that is only tests and its plan leaves those to the root.
pub fn to_defer(store: &Store, task: &Task) -> Result<Option<Approved>> {
    let shown = task.judged.as_ref().map(|judged| &judged.judgement);
    let shown = shown
        .filter(|shown| shown.review.is_some() && !shown.inconclusive && task.loss().is_none());
    let (Some(shown), Some(part), Some(_)) = (shown, &task.part, task.item().and(task.parent()))
    else {
        return Ok(None);
    };
    let mut deferred = Approved::of(DEFERRED, shown);
    deferred.content.files.remove(WHOLE_TREE);
    deferred.content.from.remove(WHOLE_TREE);
    let mut paths = deferred
        .content
        .files
        .keys()
        .chain(shown.findings.iter().map(|finding| &finding.path));
    let is_only_tests =
        !deferred.content.files.is_empty() && paths.all(|path| is_test(Path::new(path)));
    Ok(
        (is_only_tests && store.project(&part.project)?.signed.plan.reviews_at_root)
            .then_some(deferred),
    )
}

/// Those of the items whose work it includes, of its tree of tasks in the order of their merges, and then its own.
pub fn in_force(store: &Store, task: &Task) -> Result<Vec<Approved>> {
    let included = tree::all_of(store, task.part.as_ref().map_or(&[], |part| &part.includes))?;
    let mut tasks = store.with_approvals(task.root())?;
    tasks.retain(|other| other.id != task.id);
    tasks.sort_by_key(|other| {
        other
            .landed
            .as_ref()
            .and(other.history.last())
            .map(|change| change.at)
    });
    let tasks: Vec<&Task> = included.iter().chain(&tasks).chain([task]).collect();
    let deferred_by = |other: &&'_ Task| other.id == task.id || other.status() == Status::Completed;
    let by_people: Vec<&Approved> = tasks.iter().flat_map(|other| &other.approved).collect();
    let mut all: Vec<Approved> = Vec::new();
    for other in &tasks {
        let is_a_twin = |one: &&Approved| {
            tasks
                .iter()
                .flat_map(|other| &other.deferred)
                .any(|deferred| deferred.content == one.content)
        };
        all.extend(
            other
                .approved
                .iter()
                .filter(|one| other.parent().is_some() || !is_a_twin(one))
                .cloned(),
        );
        for deferred in other.deferred.iter().filter(|_| deferred_by(other)) {
            all.push(
                by_people
                    .iter()
                    .copied()
                    .find(|one| one.content == deferred.content)
                    .unwrap_or(deferred)
                    .clone(),
            );
        }
    }
    Ok(all)
}

/// What a project's root has of its items' changes to tests, and its owner has not approved.
pub fn unreviewed(store: &Store, task: &Task) -> Result<Vec<Approved>> {
    let mut all = task
        .project_of_root()
        .map(|_| in_force(store, task))
        .transpose()?
        .unwrap_or_default();
    all.retain(Approved::is_deferred);
    Ok(all)
}

pub fn unreviewed_files(store: &Store, task: &Task) -> Result<BTreeSet<String>> {
    Ok(unreviewed(store, task)?
        .into_iter()
        .flat_map(|one| one.content.files.into_keys())
        .collect())
}
