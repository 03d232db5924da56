//! Holding what the tasks say against git and the forge. An item counts only while its work is really there.

use std::collections::BTreeMap;

use greenlit_core::ids::{JobName, ObjectId, TaskId};
use greenlit_core::project::{ItemStanding, Standing};
use greenlit_core::task::{Cause, Code, Status};

use crate::task::{Desk, merged_work};
use crate::{Error, Result};

impl Desk<'_> {
    /// What cannot be read is an error, and changes nothing.
    pub(super) async fn reconcile(&self, id: &JobName) -> Result<()> {
        for task in self.store.tasks_of(id)? {
            let is_watched =
                task.parent().is_none() && task.pull.is_some() && !task.status.is_over();
            if (is_watched || (task.status.is_over() && !self.store.outbox(&task.id)?.is_empty()))
                && let Some(mut held) = self.try_hold(&task.id)?
            {
                match held.notice_forge().await {
                    Err(Error::Verb(refusal)) if refusal.code == Code::NoBranch => {}
                    noticed => noticed?,
                }
            }
        }
        let (standing, mut tips, mut found) = (
            self.store.standing(id)?,
            BTreeMap::<_, Option<ObjectId>>::new(),
            Vec::new(),
        );
        for (one, task) in standing
            .items()
            .filter_map(|one| Some((one, one.task.as_ref()?)))
        {
            // A root that has been merged has delivered its items, and its branch may be gone.
            let is_delivered = |root: &TaskId| {
                standing
                    .root
                    .as_ref()
                    .is_none_or(|open| open.id != *root || open.status.is_over())
            };
            if !task.parent().is_some_and(is_delivered) {
                if !tips.contains_key(&task.base) {
                    tips.insert(&task.base, self.fetch(&task.base).await?);
                }
                found.push((
                    task.id.clone(),
                    self.loss(&standing, one, tips[&task.base].as_ref()).await?,
                ));
            }
        }
        self.store.change_project(id, |project, _| {
            for (task, loss) in found {
                project.regressed.remove(&task);
                project.regressed.extend(loss.map(|loss| (task, loss)));
            }
            Ok(())
        })
    }

    /// How an item that had landed has been lost. `tip` is that of its base.
    async fn loss(
        &self,
        standing: &Standing,
        one: &ItemStanding,
        tip: Option<&ObjectId>,
    ) -> Result<Option<String>> {
        let Some(task) = &one.task else {
            return Ok(None);
        };
        let Some(landed) = task
            .landed
            .as_ref()
            .filter(|_| task.status == Status::Completed)
        else {
            for id in task
                .part
                .iter()
                .flat_map(|part| &part.includes)
                .filter(|_| !task.status.is_over())
            {
                if self.store.task(id)?.status == Status::Cancelled {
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
            return Ok(closed
                .filter(|_| was_open)
                .map(|block| block.reason.clone()));
        };
        let (commit, branch) = (&landed.commit, &task.base);
        Ok(match tip {
            None => Some(format!("The branch `{branch}` is gone.")),
            Some(tip) if !self.repo.has_in_history(tip, commit).await? => Some(format!(
                "Its commit {} is no longer on `{branch}`, which was rewritten.",
                commit.short()
            )),
            Some(tip)
                if self.repo.is_undone(commit, tip).await?
                    && !self.is_superseded(standing, one, commit).await?
                    && !merged_work::allowed(self, task)?
                        .contains(&merged_work::key_of_a_task(task)) =>
            {
                Some(format!(
                    "Its commit {} has been reverted on `{branch}`.",
                    commit.short()
                ))
            }
            Some(_) => None,
        })
    }

    /// Whether an item that the plan has come later is what undid it, as one that removes a shim does.
    async fn is_superseded(
        &self,
        standing: &Standing,
        one: &ItemStanding,
        commit: &ObjectId,
    ) -> Result<bool> {
        for later in standing
            .successors(&one.item.id)
            .iter()
            .filter_map(|later| later.task.as_ref()?.landed.as_ref())
        {
            if let Some(before) = self.repo.resolve(&format!("{}^", later.commit)).await?
                && self.repo.is_ancestor(commit, &before).await?
                && self.repo.is_undone(commit, &later.commit).await?
                && !self.repo.is_undone(commit, &before).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
