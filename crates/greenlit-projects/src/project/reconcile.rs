//! Holding what the tasks say against git and the forge. An item counts only while its work is
//! really there.

use std::collections::BTreeMap;

use greenlit_core::ids::{JobName, ObjectId, TaskId};
use greenlit_core::project::{ItemProgress, ProjectProgress};
use greenlit_core::task::{Cause, Code, Status, Task};
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_store::Store;
use greenlit_tasks::{ForgeLink, MergedWork, TaskLocks, TaskService, Watcher};

pub struct Reconciler<'a> {
    repo: &'a Repo,
    store: &'a Store,
    forge: &'a ForgeLink<'a>,
    locks: &'a TaskLocks<'a>,
    watcher: &'a Watcher<'a>,
    merged_work: &'a MergedWork,
}

impl<'a> Reconciler<'a> {
    pub fn of(tasks: &'a TaskService<'a>) -> Self {
        Self {
            repo: &tasks.inputs.repo,
            store: &tasks.inputs.store,
            forge: &tasks.forge,
            locks: &tasks.locks,
            watcher: &tasks.watcher,
            merged_work: &tasks.merged_work,
        }
    }

    /// What cannot be read is an error, and changes nothing.
    pub async fn reconcile(&self, id: &JobName) -> Result<()> {
        self.read_the_forge(id).await?;
        let progress = self.store.progress(id)?;
        // A root that has been merged has delivered its items, and its branch may be gone.
        let is_delivered = |root: &TaskId| {
            progress
                .root
                .as_ref()
                .is_none_or(|open| open.id != *root || open.status().is_over())
        };
        let items: Vec<&ItemProgress> = progress.items().collect();
        let mut tips = BTreeMap::<&str, Option<ObjectId>>::new();
        let mut found = Vec::new();
        for one in items {
            let Some(task) = one
                .task
                .as_ref()
                .filter(|task| !task.parent().is_some_and(is_delivered))
            else {
                continue;
            };
            if !tips.contains_key(&*task.base) {
                tips.insert(&task.base, self.forge.fetch(&task.base).await?);
            }
            found.push((
                task.id.clone(),
                self.loss(&progress, &one.item.id, task, tips[&*task.base].as_ref())
                    .await?,
            ));
        }
        self.store.change_project(id, |project, _| {
            for (task, loss) in found {
                project.regressed.remove(&task);
                project.regressed.extend(loss.map(|loss| (task, loss)));
            }
            Ok(())
        })
    }

    async fn read_the_forge(&self, id: &JobName) -> Result<()> {
        for task in self.store.tasks_of(id)? {
            let is_watched = match task.status().is_over() {
                true => !self.store.outbox(&task.id)?.is_empty(),
                false => task.parent().is_none() && task.pull.is_some(),
            };
            if is_watched && let Some(mut locked) = self.locks.try_lock(&task.id)? {
                match self.watcher.notice_forge(&mut locked).await {
                    Err(Error::Verb(refusal)) if refusal.code == Code::NoBranch => {}
                    noticed => noticed?,
                }
            }
        }
        Ok(())
    }

    /// How an item that had landed has been lost. `tip` is that of its base.
    async fn loss(
        &self,
        progress: &ProjectProgress,
        item: &JobName,
        task: &Task,
        tip: Option<&ObjectId>,
    ) -> Result<Option<String>> {
        let Some(landed) = task
            .landed
            .as_ref()
            .filter(|_| task.status() == Status::Completed)
        else {
            return self.loss_of_a_pull(task);
        };
        let commit = &landed.commit;
        let branch = &task.base;
        Ok(match tip {
            None => Some(format!("The branch `{branch}` is gone.")),
            Some(tip) if !self.repo.lineage().has_in_history(tip, commit).await? => Some(format!(
                "Its commit {} is no longer on `{branch}`, which was rewritten.",
                commit.short()
            )),
            Some(tip)
                if self.repo.lineage().is_undone(commit, tip).await?
                    && !self.is_superseded(progress, item, commit).await?
                    && !self.merged_work.may_be_undone(task)? =>
            {
                Some(format!(
                    "Its commit {} has been reverted on `{branch}`.",
                    commit.short()
                ))
            }
            Some(_) => None,
        })
    }

    /// For an item that counted as done with its pull request open.
    fn loss_of_a_pull(&self, task: &Task) -> Result<Option<String>> {
        for id in task
            .part
            .iter()
            .flat_map(|part| &part.includes)
            .filter(|_| !task.status().is_over())
        {
            if self.store.task(id)?.status() == Status::Cancelled {
                return Ok(Some(format!(
                    "It includes the work of task {id}, which was cancelled."
                )));
            }
        }
        let closed = task
            .block
            .as_ref()
            .filter(|block| block.cause == Cause::Forge);
        let was_open = task
            .history
            .iter()
            .any(|change| change.to == Status::AwaitingOwner);
        Ok(closed
            .filter(|_| was_open)
            .map(|block| block.reason.clone()))
    }

    /// Whether an item that the plan has come later is what undid it, as one that removes a shim
    /// does.
    async fn is_superseded(
        &self,
        progress: &ProjectProgress,
        item: &JobName,
        commit: &ObjectId,
    ) -> Result<bool> {
        for later in progress.successors(item) {
            if let Some(later) = later.task.as_ref().and_then(|task| task.landed.as_ref())
                && let Some(before) = self.repo.resolve(&format!("{}^", later.commit)).await?
                && self.repo.is_ancestor(commit, &before).await?
                && self.repo.lineage().is_undone(commit, &later.commit).await?
                && !self.repo.lineage().is_undone(commit, &before).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
