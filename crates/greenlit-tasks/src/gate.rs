//! Whether a task's branch is green: by a receipt that still holds, or by a new hearing.

use std::sync::Arc;

use futures::future::BoxFuture;
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::record::{Backend, Request};
use greenlit_core::task::{Judged, Task};
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_runs::{Controls, venue};
use greenlit_store::{Profile, Store};
use greenlit_trust::grants::Approval;
use greenlit_trust::{Green, JobFile};
use serde_json::{Value, json};

use crate::approvals;
use crate::branches::Branches;
use crate::hearing::Hearing;
use crate::jobs::SignedJobs;
use crate::merged_work::{self, KeptCheck, MergedWork};
use crate::receipts::Receipts;

pub struct TaskGate<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) controls: Controls<'a>,
    pub(crate) repo: Repo,
    pub(crate) store: Arc<Store>,
    pub(crate) jobs: Arc<SignedJobs<'a>>,
    pub(crate) branches: Arc<Branches<'a>>,
    pub(crate) merged_work: Arc<MergedWork>,
    pub(crate) receipts: Arc<Receipts<'a>>,
}

/// Of all that a verdict depends on.
fn key_of(request: &Request, fork: &ObjectId, tree: &ObjectId, kept: &[KeptCheck]) -> Digest {
    let is_confined = request.backend != Backend::None;
    let mut all = json!([
        is_confined,
        request.job.hash(),
        request.hidden,
        request.baseline,
        fork,
        tree
    ])
    .to_string();
    all.extend(kept.iter().map(|check| check.stage.to_string()));
    Digest::of(all)
}

impl TaskGate<'_> {
    async fn hearing<'s>(
        &'s self,
        task: &'s Task,
        signed: (JobFile, Approval),
        head: &ObjectId,
    ) -> Result<Hearing<'s>> {
        Ok(Hearing {
            profile: self.profile,
            controls: self.controls,
            repo: &self.repo,
            store: &self.store,
            branches: &self.branches,
            venue: venue::to_judge(self.profile, &signed, self.controls.backend).await?,
            fork: self.branches.fork_of(task, head).await?,
            task,
            signed,
        })
    }

    /// The proof that `head` is green, which then has a receipt. Either way the verdict is put into
    /// the task. Nothing is run for a tree that has passed on the same terms. A project's root that is
    /// [provisional](Task::is_provisional) gets the proof, to open its pull request with, and no receipt.
    pub fn judge<'s>(
        &'s self,
        task: &'s mut Task,
        head: &'s ObjectId,
    ) -> BoxFuture<'s, Result<Option<Green>>> {
        Box::pin(async move {
            let green = self.judge_as_allowed(task, head).await?;
            let Some(deferred) = approvals::to_defer(&self.store, task)? else {
                return Ok(green);
            };
            let mut allowed = task.clone();
            allowed.deferred.push(deferred);
            let green = self.judge_as_allowed(&mut allowed, head).await?;
            if green.is_some() || allowed.loss().is_some() {
                *task = allowed;
            }
            Ok(green)
        })
    }

    fn judge_as_allowed<'s>(
        &'s self,
        task: &'s mut Task,
        head: &'s ObjectId,
    ) -> BoxFuture<'s, Result<Option<Green>>> {
        Box::pin(async move {
            let is_unreviewed = !approvals::unreviewed(&self.store, task)?.is_empty();
            let hearing = self
                .hearing(task, self.jobs.of_task(task).await?, head)
                .await?;
            let request = hearing.request(head).await?.narrowed();
            let tree = self.repo.tree_of(head).await?;
            let own = task.part.as_ref().map_or(&[][..], |part| &part.stages);
            let kept = self
                .merged_work
                .checks_in_force(task, own, head, &request.baseline)
                .await?;
            let key = key_of(&request, &hearing.fork, &tree, &kept);
            // A fleet's machines choose for themselves to do without a sandbox. That choice does
            // not hold for this one.
            let needs_sandbox = !request.fleet && request.backend != Backend::None;
            if let Some(earlier) = task.green()
                && earlier.key == key
                && !is_unreviewed
                && !(needs_sandbox && earlier.sandbox == Backend::None)
                && let Some(green) = self.receipts.green_for(task, &tree)
            {
                if earlier.commit != *head {
                    self.receipts.pass_on(task, head, &tree).await?;
                }
                task.judged = Some(Judged {
                    commit: head.clone(),
                    ..earlier.clone()
                });
                task.self_verified = true;
                return Ok(Some(green));
            }
            let mut found = hearing.hear(kept, head).await?;
            let mut losses = task.losses.clone();
            if found.judgement.is_green() {
                found.losses.extend(
                    self.merged_work
                        .dropped_work(task, &hearing.fork, head)
                        .await?,
                );
                found.judgement =
                    merged_work::with_losses(found.judgement, &found.losses, &task.losses);
                losses = merged_work::keys(&found.losses);
            }
            let green = found.proof()?;
            if let Some(green) = green.as_ref().filter(|_| !is_unreviewed) {
                self.receipts
                    .issue(task, green, hearing.claim(&found)?)
                    .await?;
            }
            let sandbox = found
                .site
                .sandbox
                .map_or(request.backend, |enforced| enforced.backend);
            task.losses = losses;
            task.self_verified = green.is_some();
            task.judged = Some(Judged {
                commit: head.clone(),
                key,
                sandbox,
                judgement: found.judgement,
                is_provisional: is_unreviewed && green.is_some(),
            });
            Ok(green)
        })
    }

    /// The proof that `head`, which has the work of `task` and of other items, is green with all
    /// their `checks`. It then has a receipt as its note.
    pub fn judge_batch<'s>(
        &'s self,
        task: &'s Task,
        checks: &'s [Value],
        head: &'s ObjectId,
    ) -> BoxFuture<'s, Result<Option<Green>>> {
        Box::pin(async move {
            let project = task.part.as_ref().map_or("", |part| &part.project);
            let hearing = self
                .hearing(task, self.jobs.of_project(project, checks).await?, head)
                .await?;
            let baseline = self.branches.baseline(task, head).await?;
            let kept = self
                .merged_work
                .checks_in_force(task, checks, head, &baseline)
                .await?;
            let found = hearing.hear(kept, head).await?;
            let green = found.proof()?;
            if let Some(green) = &green {
                self.receipts.attach(green, hearing.claim(&found)?).await?;
            }
            Ok(green)
        })
    }
}
