//! The merge queue. Items that are ready together are gated as one tree, and a red batch is halved until an item stands
//! alone, when it is merged or sent back as any task is.

use greenlit_core::ids::{ObjectId, TaskId};
use greenlit_core::task::Code;

use crate::task::Desk;
use crate::task::held::Held;
use crate::task::outbox::Op;
use crate::{Error, Result};

pub const LARGEST_BATCH: usize = 8;

impl Desk<'_> {
    /// Says whether any task's state changed.
    pub(super) async fn merge_queue(&self, ids: &[TaskId]) -> Result<bool> {
        let held: Vec<Held<'_>> = ids
            .iter()
            .filter_map(|id| self.try_hold(id).transpose())
            .collect::<Result<_>>()?;
        let (mut batches, mut has_moved) = (vec![held], false);
        while let Some(mut batch) = batches.pop() {
            let is_together = batch.len() > 1;
            let is_red = is_together && self.land_together(&mut batch).await? == Some(false);
            if let [alone] = &mut batch[..] {
                match alone.land().await.and(alone.flush().await) {
                    Err(Error::Verb(refusal)) if refusal.code != Code::ForgeDenied => {
                        self.wait_on(&alone.task.id, Err(refusal.into()))
                    }
                    landed => landed?,
                }
            }
            has_moved |= batch
                .iter()
                .any(|held| held.task.history.len() > held.history.0);
            batch.retain(|held| is_together && held.order().is_some());
            if is_red {
                let second = batch.split_off(batch.len() / 2);
                batches.extend([second, batch]);
            } else {
                batches.extend(batch.into_iter().rev().map(|held| vec![held]));
            }
        }
        Ok(has_moved)
    }

    /// Gives the gate's word, if it was asked. An item that conflicts or adds nothing is left out, and keeps its order.
    async fn land_together(&self, batch: &mut [Held<'_>]) -> Result<Option<bool>> {
        let branch = batch[0].task.base.clone();
        let (_turn, base) = (self.lock_branch(&branch).await?, self.tip(&branch).await?);
        let (mut tip, mut members, mut checks) = (base.clone(), Vec::new(), Vec::new());
        for held in batch {
            held.notice_forge().await?;
            let is_ready =
                held.order().is_some() && held.task.base == branch && held.check_above().is_ok();
            let (true, Ok((_, head)), Some(part)) =
                (is_ready, held.under_review(), &held.task.part)
            else {
                continue;
            };
            let merged = self.repo.merge(&tip, &head).await?;
            let mut with_its = checks.clone();
            super::tasks::add_stages(&mut with_its, &part.stages);
            let fits = self
                .signed_in_project(&part.project, &with_its)
                .await
                .is_ok();
            if fits && merged.conflicts.is_empty() && merged.tree != self.repo.tree_of(&tip).await?
            {
                tip = held
                    .new_commit(&merged.tree, &[&tip, &head], &held.title())
                    .await?;
                checks = with_its;
                members.push(held);
            }
        }
        let [first, _, ..] = &members[..] else {
            return Ok(None);
        };
        if !first.judge_with(&checks, &tip).await? {
            return Ok(Some(false));
        }
        for held in &mut members {
            held.task.batches.push(tip.clone());
            held.save()?;
        }
        // The branch goes from one judged tree to another in one step. If the forge will not have that, each item is
        // still in the queue, and is merged by itself.
        _ = self
            .repo
            .push(
                &self.connected().await?.access.remote,
                &branch,
                Some(&base),
                &tip,
            )
            .await;
        for held in members {
            held.notice_batch().await?;
        }
        Ok(Some(true))
    }
}

impl Held<'_> {
    /// The green batch with this task in it that its base has.
    pub async fn batch_on_base(&self) -> Result<Option<ObjectId>> {
        for batch in self.task.batches.iter().rev() {
            if self
                .desk
                .repo
                .has_in_history(&self.desk.tip(&self.task.base).await?, batch)
                .await?
            {
                return Ok(Some(batch.clone()));
            }
        }
        Ok(None)
    }

    /// Completes the task if git shows that a batch has merged it, and says so. Not every forge notices that itself.
    pub async fn notice_batch(&mut self) -> Result<bool> {
        let (Some(batch), Some(head)) = (self.batch_on_base().await?, &self.task.pushed) else {
            return Ok(false);
        };
        let Some(commit) = self.desk.repo.landing_of(head, &batch).await? else {
            return Ok(false);
        };
        let words = format!(
            "As commit {commit}, in a batch whose last commit, {batch}, has passed the gate."
        );
        self.post_review("Merged", "the merge queue", &words, false);
        self.outbox.push(Op::Close);
        self.landed(&commit, &self.task.base.clone()).await?;
        self.flush().await.map(|()| true)
    }
}
