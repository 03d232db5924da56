//! Merging: under a lock on the target, bring the base into the head, gate that, merge that head, and compare the trees.

use greenlit_core::ids::ObjectId;
use greenlit_core::task::{Cause, Code, Landed, Refusal, Status};
use greenlit_forge::{Merge, Method};

use super::branch::conflicting;
use super::held::Held;
use super::outbox::Op;
use crate::{Error, Result};

/// How often the base may move while the gate runs.
const TRIES: usize = 3;

impl Held<'_> {
    pub fn order(&self) -> Option<(String, String)> {
        self.outbox.iter().find_map(|op| {
            if let Op::Land { by, verb } = op {
                Some((by.clone(), verb.clone()))
            } else {
                None
            }
        })
    }

    /// Whether its merge is ordered, and is left to its project's queue.
    pub fn is_queued(&self) -> bool {
        self.desk.has_queue
            && self.order().is_some()
            && self.task.item().is_some()
            && self.task.parent().is_some()
    }

    pub fn withdraw_order(&mut self) {
        self.outbox.retain(|op| !matches!(op, Op::Land { .. }));
    }

    /// Carries out the merge that is in the outbox. It stays there only if the forge could not be reached.
    pub async fn land(&mut self) -> Result<()> {
        let landed = self.try_to_land().await;
        if !matches!(
            landed,
            Err(Error::Forge(greenlit_forge::Error::Unavailable { .. })
                | Error::Git(greenlit_git::Error::Remote(_)))
        ) {
            self.withdraw_order();
        }
        self.save().and(landed)
    }

    async fn try_to_land(&mut self) -> Result<()> {
        let desk = self.desk;
        let _turn = desk.lock_branch(&self.task.base).await?;
        for _ in 0..TRIES {
            self.notice_forge().await?;
            let Some((by, verb)) = self.order() else {
                return Ok(());
            };
            self.check_above()?;
            let ((number, reviewed), base) =
                (self.under_review()?, desk.base_of(&self.task).await?);
            if let Some(commit) = self.merge_on(&base, &reviewed).await? {
                self.outbox.push(Op::Close);
                return self.landed(&commit, &self.task.base.clone()).await;
            }
            let head = match self.join(&reviewed, &base, &self.task.base).await? {
                Ok(head) => head,
                Err(conflict) => {
                    self.conflicts_in(&conflicting(&conflict));
                    return Ok(());
                }
            };
            if !self.judge(&head).await? {
                self.turn_back();
                return Ok(());
            }
            if self.task.carried.is_none() && desk.is_same_tree(&head, &base).await? {
                self.post_review(
                    "Closed",
                    "greenlit",
                    "The base has this change already.",
                    false,
                );
                self.outbox.push(Op::Close);
                self.go(Status::Completed, &by, verb);
                return Ok(());
            }
            if head != reviewed {
                // Stored first, so that after a crash the push is known as greenlit's own.
                self.save()?;
                self.push(&head, false).await?;
                self.post_verdict();
                self.outbox.push(Op::Open);
            }
            self.save()?;
            self.flush().await?;
            if desk.tip(&self.task.base).await? != base {
                continue;
            }
            // A squash would leave the rungs with no record of what they have had from each other, and stacked items too.
            let method = if self.task.carried.is_some() || self.is_built_on()? {
                Method::Merge
            } else {
                desk.team.method()
            };
            match desk
                .forge()
                .await?
                .merge(number, &head, method, &self.title(), &self.trailer())
                .await?
            {
                Merge::Done(commit) => return self.landed(&commit, &self.task.base.clone()).await,
                Merge::HeadMoved | Merge::Conflict => {}
                Merge::Forbidden(why) => {
                    return Err(Refusal::new(
                        Code::MergeForbidden,
                        format!("the merge is not allowed: {why}"),
                        format!("put that right, and `{verb}` again"),
                    )
                    .into());
                }
            }
        }
        Err(Refusal::new(
            Code::Busy,
            format!(
                "`{}` or the pull request kept changing during the merge",
                self.task.base
            ),
            "try again",
        )
        .into())
    }

    pub fn trailer(&self) -> String {
        format!("Greenlit-Task: {}", self.task.id)
    }

    /// A forge moves the branch before it marks the pull request, so a merge that a killed process asked for can be on
    /// `base` while the pull request still reads as open.
    async fn merge_on(&self, base: &ObjectId, head: &ObjectId) -> Result<Option<ObjectId>> {
        let repo = &self.desk.repo;
        match repo.newest_with_line(head, base, &self.trailer()).await? {
            Some(commit) if self.desk.is_same_tree(&commit, head).await? => Ok(Some(commit)),
            _ => Ok(None),
        }
    }

    fn conflicts_in(&mut self, paths: &str) {
        self.tell_next_run(&format!(
            "The work conflicts with `{}`, in {paths}.",
            self.task.base
        ));
        self.revise("greenlit", "a conflict");
    }

    /// The pull request has been merged into `base`, by greenlit or by a person.
    pub async fn landed(&mut self, commit: &ObjectId, base: &str) -> Result<()> {
        let (desk, repo) = (self.desk, &self.desk.repo);
        repo.fetch_commit(&desk.connected().await?.access.remote, commit)
            .await?;
        let tree = repo.tree_of(commit).await?;
        let judged = self
            .task
            .green()
            .is_some_and(|green| green.judgement.tree == tree);
        if judged && self.receipt_file().exists() {
            self.pass_receipt_to(commit).await?;
        }
        self.drop_run().await?;
        let batch = self.batch_on_base().await?;
        let judged = judged || batch.as_ref() == Some(commit);
        self.task.landed = Some(Landed {
            commit: commit.clone(),
            judged,
            batch: batch.clone(),
        });
        let reason = match self.order() {
            _ if base != self.task.base => format!(
                "It was merged into `{base}`, and not into `{}`.",
                self.task.base
            ),
            Some(_) if !judged && batch.is_none() => format!(
                "The merge left commit {} on `{base}`, whose tree is not the one that the gate passed.",
                commit.short()
            ),
            order => {
                let (by, cause) =
                    order.unwrap_or_else(|| ("a person".into(), "a merge on the forge".into()));
                self.go(Status::Completed, &by, cause);
                self.save()?;
                self.tidy().await;
                return Ok(());
            }
        };
        self.block(
            Cause::Mismatch,
            format!("{reason} Look at it; `unblock` then completes the task."),
            "greenlit",
            "a mismatch",
        );
        self.save()
    }

    /// The worktree and the local branch go, unless they hold something that was not pushed, or are in use.
    pub async fn tidy(&self) {
        let (repo, branch) = (&self.desk.repo, &self.task.branch);
        if let (Ok(Some(tip)), Some(pushed)) = (repo.tip(branch).await, &self.task.pushed)
            && repo.is_ancestor(&tip, pushed).await.unwrap_or(false)
        {
            self.remove_worktree().await;
            _ = repo.delete_branch(branch, &tip).await;
        }
    }
}
