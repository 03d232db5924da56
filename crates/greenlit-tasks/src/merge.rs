//! Merging: under a lock on the target, bring the base into the head, gate that, merge that head,
//! and compare the trees.

use std::sync::Arc;

use futures::future::BoxFuture;
use greenlit_core::ids::ObjectId;
use greenlit_core::task::decide::MergeOrder;
use greenlit_core::task::{Code, GREENLIT, Incident, Owed, Refusal, Status, Task, decide};
use greenlit_error::{Error, Result};
use greenlit_forge::{Merge, MergeRequest, Method};
use greenlit_git::Repo;
use greenlit_store::Store;

use crate::branches::{Branches, Conflict, conflicting};
use crate::ci::check_ci;
use crate::endings::Endings;
use crate::failure::is_out_of_reach;
use crate::forge_link::ForgeLink;
use crate::gate::TaskGate;
use crate::locked::LockedTask;
use crate::notice::Watcher;
use crate::outbox::Outbox;
use crate::team::Team;
use crate::{body, method, tree};

/// How often the base may move while the gate runs.
const TRIES: usize = 4;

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

enum Try {
    Over,
    /// The base or the head has moved meanwhile.
    Again,
    /// The rules want the base in the head.
    Behind,
}

fn forbidden(why: &str) -> Error {
    Refusal::new(
        Code::MergeForbidden,
        format!("the merge is not allowed: {why}"),
        "put that right, and merge it again",
    )
    .into()
}

fn in_the_queue() -> Error {
    Refusal::new(
        Code::CiPending,
        "it is in the forge's merge queue",
        "wait for it",
    )
    .lacking(["ci"])
    .into()
}

pub(crate) fn check_is_reviewed(task: &Task) -> Result<()> {
    let remedy = format!(
        "read them with `greenlit task status {0} --diff`, and allow them: greenlit approve {0}",
        task.id
    );
    match task.is_provisional() {
        true => Err(Refusal::new(
            Code::NotVerified,
            "its changes to tests have not been reviewed",
            remedy,
        )
        .lacking(["green"])
        .into()),
        false => Ok(()),
    }
}

fn send_back(locked: &mut LockedTask<'_>, conflict: &Conflict) -> Result<()> {
    let base = locked.task.base.clone();
    let words = format!(
        "The work conflicts with `{base}`, in {}.",
        conflicting(conflict)
    );
    locked.apply(decide::after_a_conflict(&locked.task, words.clone()))?;
    if locked.task.has_page() {
        let id = format!("conflict-{}", conflict.tree);
        locked.task.owed.push(Owed {
            id,
            place: None,
            about: format!("the conflict with {base}"),
            words,
            is_question: false,
        });
    }
    Ok(())
}

impl Merger<'_> {
    /// Whether its merge is ordered, and is left to its project's queue.
    pub(crate) fn is_queued(&self, locked: &LockedTask<'_>) -> bool {
        self.has_queue
            && locked.merge_order().is_some()
            && locked.task.item().is_some()
            && locked.task.parent().is_some()
    }

    /// Carries out the merge that is in the outbox. It stays there only while it waits: for CI, for the forge's queue,
    /// for a base that keeps moving, or for a forge that could not be reached.
    pub fn land<'s>(&'s self, locked: &'s mut LockedTask<'_>) -> BoxFuture<'s, Result<()>> {
        Box::pin(async move {
            let landed = self.keep_trying(locked).await;
            let passes = |error: &Error| {
                is_out_of_reach(error)
                    || matches!(
                        error,
                        Error::Verb(Refusal {
                            code: Code::CiPending | Code::Busy,
                            ..
                        })
                    )
            };
            if !landed.as_ref().is_err_and(passes) {
                locked.withdraw_merge_order();
            }
            locked.save().and(landed)
        })
    }

    async fn keep_trying(&self, locked: &mut LockedTask<'_>) -> Result<()> {
        let _turn = self.branches.lock(&locked.task.base).await?;
        let mut must_be_current = false;
        for _ in 0..TRIES {
            let was_dropped = self.was_dropped_from_the_queue(&locked.task).await?;
            self.watcher.notice_forge(locked).await?;
            let Some(order) = locked.merge_order() else {
                return Ok(());
            };
            if was_dropped {
                return Err(forbidden("the forge has taken it out of its merge queue"));
            } else if locked.task.queued.is_some() {
                return Err(in_the_queue());
            }
            match self.try_once(locked, order, must_be_current).await? {
                Try::Over => return Ok(()),
                Try::Again => {}
                Try::Behind => must_be_current = true,
            }
        }
        let message = format!(
            "`{}` or the pull request kept changing during the merge",
            locked.task.base
        );
        Err(Refusal::new(
            Code::Busy,
            message,
            "the merge stays ordered; `task run` tries it again",
        )
        .into())
    }

    /// Or merged by it, which the next look at the pull request shows.
    async fn was_dropped_from_the_queue(&self, task: &Task) -> Result<bool> {
        match (&task.queued, &task.pull) {
            (Some(_), Some(pull)) => Ok(!self.forge.api().await?.is_queued(pull.number).await?),
            _ => Ok(false),
        }
    }

    async fn try_once(
        &self,
        locked: &mut LockedTask<'_>,
        order: MergeOrder,
        must_be_current: bool,
    ) -> Result<Try> {
        tree::check_above(&self.store, &locked.task)?;
        let reviewed = locked.under_review()?;
        let target = locked.task.base.clone();
        let base = self.branches.base_of(&locked.task).await?;
        if let Some(commit) = self.merge_on(&locked.task, &base, &reviewed).await? {
            locked.close_pull();
            return self
                .endings
                .landed(locked, commit, target)
                .await
                .map(|()| Try::Over);
        }
        let head = match self
            .branches
            .join(&locked.task, &reviewed, &base, &target)
            .await?
        {
            Ok(head) => head,
            Err(conflict) => return send_back(locked, &conflict).map(|()| Try::Over),
        };
        // Each push starts CI anew, so with a base that keeps moving it would never be green on the newest head. A head
        // that CI has passed stays, where the forge can merge it and its rules allow. The gate judges the two together.
        let needs_a_push = head != reviewed
            && locked.task.has_page()
            && (must_be_current
                || !self
                    .repo
                    .merge(&reviewed, &base)
                    .await?
                    .conflicts
                    .is_empty());
        let has_ci = match check_ci(&self.forge, &mut locked.task, &reviewed).await {
            Err(Error::Verb(Refusal {
                code: Code::CiPending,
                ..
            })) if needs_a_push => true,
            checked => checked?,
        };
        let Some(green) = self.gate.judge(&mut locked.task, &head).await? else {
            return locked.turn_back().map(|()| Try::Over);
        };
        check_is_reviewed(&locked.task)?;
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
                .map(|()| Try::Over);
        }
        let Some(number) = locked.task.pull.as_ref().map(|pull| pull.number) else {
            let commit = self
                .branches
                .landing(&locked.task, green.tree(), [&base, &reviewed])
                .await?;
            locked.task.batches.push(commit.clone());
            locked.save()?;
            self.forge
                .merge_batch(&green, &target, &base, &commit)
                .await?;
            return self
                .endings
                .landed(locked, commit, target)
                .await
                .map(|()| Try::Over);
        };
        let pushes = head != reviewed && (needs_a_push || !has_ci);
        if pushes {
            // Stored first, so that after a crash the push is known as greenlit's own.
            locked.save()?;
            self.branches.push(&mut locked.task, &head, false).await?;
            locked.open_pull(&green)?;
        }
        let pinned = if pushes { &head } else { &reviewed };
        locked.post_verdict();
        locked.save()?;
        self.outbox.flush(locked).await?;
        if pushes {
            check_ci(&self.forge, &mut locked.task, &head).await?;
        }
        let project = locked
            .task
            .project_of_root()
            .map(|id| self.store.progress(&id))
            .transpose()?;
        let request = MergeRequest {
            number,
            head: pinned,
            base: Some(&base),
            method: method::choose(&self.forge, &self.store, &locked.task, (&base, pinned)).await?,
            title: &body::title_of(&self.team, &locked.task),
            message: &body::below_the_title(&locked.task, project.as_ref()),
        };
        match self.forge.merge(&green, &head, request).await? {
            Merge::Done(commit) => self
                .endings
                .landed(locked, commit, target)
                .await
                .map(|()| Try::Over),
            Merge::Queued => {
                locked.task.queued = Some(pinned.clone());
                Err(in_the_queue())
            }
            Merge::Conflict if request.method == Method::Rebase => Err(forbidden(
                "it is to be rebased, and its commits conflict one by one",
            )),
            Merge::Behind => Ok(Try::Behind),
            Merge::HeadMoved | Merge::Conflict => Ok(Try::Again),
            Merge::Forbidden(why) => Err(forbidden(&why)),
        }
    }

    /// For a pull request that waits: one that the forge cannot merge goes back, to a worker only if that needs one.
    pub(crate) async fn notice_conflict(&self, locked: &mut LockedTask<'_>) -> Result<()> {
        let head = locked.under_review()?;
        let base = self.branches.base_of(&locked.task).await?;
        if self.repo.merge(&head, &base).await?.conflicts.is_empty() {
            return Ok(());
        }
        match self.branches.merge(&locked.task, &head, &base).await? {
            merged if merged.conflicts.is_empty() => {
                locked.go(Status::NeedsRevision, GREENLIT, Incident::NewerBase)?
            }
            conflict => send_back(locked, &conflict)?,
        }
        locked.save()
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
            Some(commit)
                if self.branches.is_same_tree(&commit, head).await?
                    || task.green().map(|green| &green.judgement.tree)
                        == Some(&self.repo.tree_of(&commit).await?) =>
            {
                Ok(Some(commit))
            }
            _ => Ok(None),
        }
    }
}
