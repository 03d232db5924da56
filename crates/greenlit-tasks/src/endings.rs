//! How a task ends: merged, by greenlit or by a person, or cancelled.

use std::sync::Arc;

use futures::future::BoxFuture;
use greenlit_core::Logged;
use greenlit_core::ids::ObjectId;
use greenlit_core::task::{Landed, Note, Status, Task, Trigger, decide};
use greenlit_error::Result;
use greenlit_git::Repo;

use crate::forge_link::ForgeLink;
use crate::locked::LockedTask;
use crate::outbox::Outbox;
use crate::receipts::Receipts;
use crate::runs::TaskRuns;
use crate::{body, worktrees};

pub struct Endings<'a> {
    pub(crate) repo: Repo,
    pub(crate) forge: Arc<ForgeLink<'a>>,
    pub(crate) receipts: Arc<Receipts<'a>>,
    pub(crate) runs: Arc<TaskRuns<'a>>,
    pub(crate) outbox: Arc<Outbox<'a>>,
}

impl Endings<'_> {
    pub async fn cancel(
        &self,
        locked: &mut LockedTask<'_>,
        by: &str,
        trigger: Trigger,
        reason: &str,
    ) -> Result<()> {
        self.runs.settle(&mut locked.task).await?;
        locked.task.notes.push(Note {
            by: by.to_owned(),
            text: format!("Cancelled: {reason}"),
        });
        if locked.has_pull() {
            locked.post_review("Cancelled", by, reason, false);
            locked.close_pull();
        }
        locked.go(Status::Cancelled, by, trigger)?;
        worktrees::remove(&self.repo, &locked.task).await;
        Ok(())
    }

    /// The pull request has been merged into `base`, as `commit`.
    pub(crate) fn landed<'s>(
        &'s self,
        locked: &'s mut LockedTask<'_>,
        commit: ObjectId,
        base: String,
    ) -> BoxFuture<'s, Result<()>> {
        Box::pin(async move {
            self.repo
                .remotes()
                .fetch_commit(&self.forge.remote().await?, &commit)
                .await?;
            let tree = self.repo.tree_of(&commit).await?;
            let has_passed = locked
                .task
                .green()
                .is_some_and(|green| green.judgement.tree == tree);
            if has_passed {
                self.receipts.pass_on(&locked.task, &commit, &tree).await?;
            }
            self.runs.settle(&mut locked.task).await?;
            let batch = self.batch_on_base(&locked.task).await?;
            let landed = Landed {
                judged: has_passed || batch.as_ref() == Some(&commit),
                batch: batch.filter(|batch| !has_passed || *batch != commit),
                commit,
            };
            let effect = decide::after_landing(&locked.task, &landed, &base, locked.merge_order());
            locked.task.landed = Some(landed);
            locked.task.queued = None;
            locked.apply([effect])?;
            locked.save()?;
            if locked.task.status() == Status::Completed {
                self.tidy(&locked.task).await;
            }
            Ok(())
        })
    }

    /// The green batch with this task in it that its base has.
    async fn batch_on_base(&self, task: &Task) -> Result<Option<ObjectId>> {
        for batch in task.batches.iter().rev() {
            if self
                .repo
                .lineage()
                .has_in_history(&self.forge.tip(&task.base).await?, batch)
                .await?
            {
                return Ok(Some(batch.clone()));
            }
        }
        Ok(None)
    }

    /// Completes the task if git shows that a batch has merged it, and says so. Not every forge
    /// notices that itself.
    pub async fn notice_batch(&self, locked: &mut LockedTask<'_>) -> Result<bool> {
        let Some(batch) = self.batch_on_base(&locked.task).await? else {
            return Ok(false);
        };
        let Some(head) = &locked.task.pushed else {
            return Ok(false);
        };
        let Some(commit) = self
            .repo
            .lineage()
            .newest_with_line(head, &batch, &body::trailer(&locked.task))
            .await?
        else {
            return Ok(false);
        };
        let words = format!(
            "As commit {commit}, in a batch whose last commit, {batch}, has passed the gate."
        );
        locked.post_review("Merged", "the merge queue", &words, false);
        locked.close_pull();
        let base = locked.task.base.clone();
        self.landed(locked, commit, base).await?;
        self.outbox.flush(locked).await.map(|()| true)
    }

    /// The worktree and the local branch go, unless they hold something that was not pushed, or are
    /// in use.
    pub(crate) async fn tidy(&self, task: &Task) {
        let tidied = async {
            if let Some(tip) = self.repo.tip(&task.branch).await?
                && let Some(pushed) = &task.pushed
                && self.repo.is_ancestor(&tip, pushed).await?
            {
                worktrees::remove(&self.repo, task).await;
                self.repo.delete_branch(&task.branch, &tip).await?;
            }
            Ok::<_, greenlit_git::Error>(())
        };
        tidied.await.or_log("deleting a task's branch");
    }
}
