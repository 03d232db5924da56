//! The merge queue. Items that are ready together are gated as one tree, and a red batch is halved
//! until an item stands alone, when it is merged or sent back as any task is.

use greenlit_core::ids::TaskId;
use greenlit_core::task::Code;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_store::Store;
use greenlit_tasks::{
    Branches, Endings, ForgeLink, Holdups, LockedTask, Merger, Outbox, SignedJobs, TaskGate,
    TaskLocks, TaskService, Watcher, check_above, check_ci,
};
use serde_json::Value;

use super::dispatcher::is_under_repair;

pub struct MergeQueue<'a> {
    repo: &'a Repo,
    store: &'a Store,
    holdups: &'a Holdups,
    forge: &'a ForgeLink<'a>,
    locks: &'a TaskLocks<'a>,
    jobs: &'a SignedJobs<'a>,
    branches: &'a Branches<'a>,
    gate: &'a TaskGate<'a>,
    outbox: &'a Outbox<'a>,
    watcher: &'a Watcher<'a>,
    endings: &'a Endings<'a>,
    merger: &'a Merger<'a>,
}

#[derive(PartialEq, Eq)]
enum BatchResult {
    /// Fewer than two of its items could be joined.
    NotJudged,
    Red,
    Green,
}

/// `stages`, and those of `more` whose names they lack.
fn with_more(stages: &[Value], more: &[Value]) -> Vec<Value> {
    let mut all = stages.to_vec();
    for stage in more {
        if all.iter().all(|known| known["name"] != stage["name"]) {
            all.push(stage.clone());
        }
    }
    all
}

impl<'a> MergeQueue<'a> {
    pub fn of(tasks: &'a TaskService<'a>) -> Self {
        Self {
            repo: &tasks.inputs.repo,
            store: &tasks.inputs.store,
            holdups: &tasks.holdups,
            forge: &tasks.forge,
            locks: &tasks.locks,
            jobs: &tasks.jobs,
            branches: &tasks.branches,
            gate: &tasks.gate,
            outbox: &tasks.outbox,
            watcher: &tasks.watcher,
            endings: &tasks.endings,
            merger: &tasks.merger,
        }
    }

    /// Says whether any task's state changed.
    pub async fn merge(&self, ids: &[TaskId]) -> Result<bool> {
        let all: Vec<LockedTask<'_>> = ids
            .iter()
            .filter_map(|id| self.locks.try_lock(id).transpose())
            .collect::<Result<_>>()?;
        let mut batches = vec![all];
        let mut has_moved = false;
        while let Some(mut batch) = batches.pop() {
            let is_together = batch.len() > 1;
            let is_red = is_together && self.land_together(&mut batch).await? == BatchResult::Red;
            if let [alone] = &mut batch[..] {
                self.land_alone(alone).await?;
            }
            // The others wait behind it, so that it is repaired once.
            if batch
                .iter()
                .any(|locked| locked.has_moved() && is_under_repair(&locked.task))
            {
                return Ok(true);
            }
            has_moved |= batch.iter().any(LockedTask::has_moved);
            batch.retain(|locked| is_together && locked.merge_order().is_some());
            if is_red {
                tracing::debug!(items = batch.len(), "the merge queue halves a red batch");
                let second = batch.split_off(batch.len() / 2);
                batches.extend([second, batch]);
            } else {
                batches.extend(batch.into_iter().rev().map(|locked| vec![locked]));
            }
        }
        Ok(has_moved)
    }

    async fn land_alone(&self, locked: &mut LockedTask<'_>) -> Result<()> {
        let landed = self.merger.land(locked).await;
        let sent = self.outbox.flush(locked).await;
        match landed.and(sent) {
            Err(Error::Verb(refusal)) if refusal.code != Code::ForgeDenied => {
                self.holdups.add(&locked.task.id, refusal.into())
            }
            other => other?,
        }
        Ok(())
    }

    /// An item that conflicts or adds nothing is left out, and keeps its order.
    async fn land_together(&self, batch: &mut [LockedTask<'_>]) -> Result<BatchResult> {
        let branch = batch[0].task.base.clone();
        let _turn = self.branches.lock(&branch).await?;
        let base = self.forge.tip(&branch).await?;
        let mut tip = base.clone();
        let mut members = Vec::new();
        let mut checks = Vec::new();
        for locked in batch {
            self.watcher.notice_forge(locked).await?;
            let task = &locked.task;
            // What is wrong with one that is left out is said when it is merged by itself.
            let is_ready = locked.merge_order().is_some()
                && task.base == branch
                && check_above(self.store, task).is_ok();
            let (true, Ok(head), Some(part)) = (is_ready, locked.under_review(), &task.part) else {
                continue;
            };
            let merged = self.branches.merge(task, &tip, &head).await?;
            if check_ci(self.forge, &mut task.clone(), &head)
                .await
                .is_err()
            {
                continue;
            }
            let with_its = with_more(&checks, &part.stages);
            let fits = self.jobs.of_project(&part.project, &with_its).await.is_ok();
            if fits && merged.conflicts.is_empty() && merged.tree != self.repo.tree_of(&tip).await?
            {
                tip = self
                    .branches
                    .landing(task, &merged.tree, [&tip, &head])
                    .await?;
                checks = with_its;
                members.push(locked);
            }
        }
        let [first, _, ..] = &members[..] else {
            return Ok(BatchResult::NotJudged);
        };
        let Some(green) = self.gate.judge_batch(&first.task, &checks, &tip).await? else {
            return Ok(BatchResult::Red);
        };
        for locked in &mut members {
            locked.task.batches.push(tip.clone());
            locked.save()?;
        }
        // A push that reports a failure may still have gone through, so git is asked either way.
        if let Err(error) = self.forge.merge_batch(&green, &branch, &base, &tip).await {
            tracing::warn!(
                "a green batch was not pushed to {branch}, so its items are merged one by one: {error}"
            );
        }
        for locked in members {
            self.endings.notice_batch(locked).await?;
        }
        Ok(BatchResult::Green)
    }
}
