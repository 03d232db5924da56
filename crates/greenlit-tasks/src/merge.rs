//! Merging: under a lock on the target, bring the base into the head, gate that, merge that head,
//! and compare the trees.

use std::ops::ControlFlow;
use std::sync::Arc;

use futures::future::BoxFuture;
use greenlit_core::ids::ObjectId;
use greenlit_core::task::decide::MergeOrder;
use greenlit_core::task::{Code, Effect, GREENLIT, Incident, Refusal, Status, Task};
use greenlit_error::Result;
use greenlit_forge::{Merge, Method};
use greenlit_git::Repo;
use greenlit_store::Store;

use crate::branches::{Branches, conflicting};
use crate::endings::Endings;
use crate::failure::is_out_of_reach;
use crate::forge_link::{ForgeLink, MergeRequest};
use crate::gate::TaskGate;
use crate::locked::LockedTask;
use crate::notice::Watcher;
use crate::outbox::Outbox;
use crate::team::Team;
use crate::{body, tree};

/// How often the base may move while the gate runs.
const TRIES: usize = 3;

pub struct Merger<'a> {
    pub(crate) repo: Repo,
    pub(crate) store: Arc<Store>,
    pub(crate) team: Arc<Team>,
    pub(crate) forge: Arc<ForgeLink<'a>>,
    pub(crate) branches: Arc<Branches<'a>>,
    pub(crate) gate: Arc<TaskGate<'a>>,
    pub(crate) outbox: Arc<Outbox<'a>>,
    pub(crate) watcher: Arc<Watcher<'a>>,
    pub(crate) endings: Arc<Endings<'a>>,
    /// A project's merge queue will carry out the merges of its items.
    pub(crate) has_queue: bool,
}

impl Merger<'_> {
    /// Whether its merge is ordered, and is left to its project's queue.
    pub(crate) fn is_queued(&self, locked: &LockedTask<'_>) -> bool {
        self.has_queue
            && locked.merge_order().is_some()
            && locked.task.item().is_some()
            && locked.task.parent().is_some()
    }

    /// Carries out the merge that is in the outbox. It stays there only if the forge could not be
    /// reached.
    pub fn land<'s>(&'s self, locked: &'s mut LockedTask<'_>) -> BoxFuture<'s, Result<()>> {
        Box::pin(async move {
            let landed = self.keep_trying(locked).await;
            if !landed.as_ref().is_err_and(is_out_of_reach) {
                locked.withdraw_merge_order();
            }
            locked.save().and(landed)
        })
    }

    async fn keep_trying(&self, locked: &mut LockedTask<'_>) -> Result<()> {
        let _turn = self.branches.lock(&locked.task.base).await?;
        for _ in 0..TRIES {
            self.watcher.notice_forge(locked).await?;
            let Some(order) = locked.merge_order() else {
                return Ok(());
            };
            if self.try_once(locked, order).await?.is_break() {
                return Ok(());
            }
        }
        let message = format!(
            "`{}` or the pull request kept changing during the merge",
            locked.task.base
        );
        Err(Refusal::new(Code::Busy, message, "try again").into())
    }

    /// It is to be tried again where the base or the head has moved meanwhile.
    async fn try_once(
        &self,
        locked: &mut LockedTask<'_>,
        order: MergeOrder,
    ) -> Result<ControlFlow<()>> {
        tree::check_above(&self.store, &locked.task)?;
        let (number, reviewed) = locked.under_review()?;
        let target = locked.task.base.clone();
        let base = self.branches.base_of(&locked.task).await?;
        if let Some(commit) = self.merge_on(&locked.task, &base, &reviewed).await? {
            locked.close_pull();
            return self
                .endings
                .landed(locked, commit, target)
                .await
                .map(ControlFlow::Break);
        }
        let head = match self
            .branches
            .join(&locked.task, &reviewed, &base, &target)
            .await?
        {
            Ok(head) => head,
            Err(conflict) => {
                let feedback = format!(
                    "The work conflicts with `{target}`, in {}.",
                    conflicting(&conflict)
                );
                let effects = [
                    Effect::TellNextRun(feedback),
                    Effect::revise(GREENLIT, Incident::Conflict),
                ];
                return locked.apply(effects).map(ControlFlow::Break);
            }
        };
        let Some(green) = self.gate.judge(&mut locked.task, &head).await? else {
            return locked.turn_back().map(ControlFlow::Break);
        };
        if locked.task.carried.is_none() && self.branches.is_same_tree(&head, &base).await? {
            locked.post_review(
                "Closed",
                GREENLIT,
                "The base has this change already.",
                false,
            );
            locked.close_pull();
            return locked
                .go(Status::Completed, &order.by, order.verb)
                .map(ControlFlow::Break);
        }
        if head != reviewed {
            // Stored first, so that after a crash the push is known as greenlit's own.
            locked.save()?;
            self.branches.push(&mut locked.task, &head, false).await?;
            locked.post_verdict();
            locked.open_pull(&green)?;
        }
        locked.save()?;
        self.outbox.flush(locked).await?;
        if self.forge.tip(&target).await? != base {
            return Ok(ControlFlow::Continue(()));
        }
        let request = MergeRequest {
            number,
            head: &head,
            method: self.method_for(&locked.task)?,
            title: body::title_of(&self.team, &locked.task),
            trailer: body::trailer(&locked.task),
        };
        match self.forge.merge(&green, request).await? {
            Merge::Done(commit) => self
                .endings
                .landed(locked, commit, target)
                .await
                .map(ControlFlow::Break),
            Merge::HeadMoved | Merge::Conflict => Ok(ControlFlow::Continue(())),
            Merge::Forbidden(why) => {
                let remedy = "put that right, and merge it again";
                Err(Refusal::new(
                    Code::MergeForbidden,
                    format!("the merge is not allowed: {why}"),
                    remedy,
                )
                .into())
            }
        }
    }

    /// A forge moves the branch before it marks the pull request, so a merge that a killed process
    /// asked for can be on `base` while the pull request still reads as open.
    async fn merge_on(
        &self,
        task: &Task,
        base: &ObjectId,
        head: &ObjectId,
    ) -> Result<Option<ObjectId>> {
        match self
            .repo
            .lineage()
            .newest_with_line(head, base, &body::trailer(task))
            .await?
        {
            Some(commit) if self.branches.is_same_tree(&commit, head).await? => Ok(Some(commit)),
            _ => Ok(None),
        }
    }

    /// A squash would leave the rungs with no record of what they have had from each other, and
    /// stacked items too.
    fn method_for(&self, task: &Task) -> Result<Method> {
        let is_built_on = match (&task.part, task.item(), task.parent()) {
            (Some(part), Some(item), None) => self
                .store
                .project(&part.project)?
                .signed
                .plan
                .items()
                .any(|other| other.after.contains(item)),
            _ => false,
        };
        Ok(if task.carried.is_some() || is_built_on {
            Method::Merge
        } else {
            self.team.method()
        })
    }
}
