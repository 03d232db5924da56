//! A task's branch, here and on the forge. No commit is lost, and nothing is forced without the
//! owner.

use std::fs::File;
use std::sync::Arc;

use futures::future::BoxFuture;
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::task::{Code, Refusal, Task};
use greenlit_core::text;
use greenlit_ecosystem::paths::is_prose;
use greenlit_error::{Error, Result};
use greenlit_forge::Method;
use greenlit_fs::files;
use greenlit_git::Repo;
use greenlit_store::Store;
use tokio_util::sync::CancellationToken;

use crate::body;
use crate::failure::halted;
use crate::folder::TeamFolder;
use crate::forge_link::ForgeLink;
use crate::holdups::Holdups;
use crate::team::Team;

/// Two commits that do not merge. The tree has the markers in it.
pub type Conflict = greenlit_git::Merged;

/// A base that does not merge into a task's branch.
pub struct BaseConflict {
    pub base: ObjectId,
    pub conflict: Conflict,
}

/// What to do where the branch and the forge's differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Divergence {
    /// Merge what others have pushed, and refuse where pushed history is gone.
    Refuse,
    /// Bring every commit together.
    Rebuild,
    Force,
}

impl Divergence {
    pub(crate) fn forced_if(force: bool) -> Self {
        if force { Self::Force } else { Self::Refuse }
    }
}

pub fn conflicting(conflict: &Conflict) -> String {
    text::some_paths(&conflict.conflicts).unwrap_or_default()
}

pub struct Branches<'a> {
    pub(crate) repo: Repo,
    pub(crate) store: Arc<Store>,
    pub(crate) team: Arc<Team>,
    pub(crate) folder: TeamFolder,
    pub(crate) forge: Arc<ForgeLink<'a>>,
    pub(crate) holdups: Arc<Holdups>,
    pub(crate) halt: &'a CancellationToken,
}

impl Branches<'_> {
    /// A parent's is always taken before its subtask's.
    pub async fn lock(&self, branch: &str) -> Result<File> {
        let file = self
            .folder
            .lock(&format!("branch-{}", Digest::of(branch).short()));
        Ok(self
            .halt
            .run_until_cancelled(files::lock(&file))
            .await
            .ok_or_else(halted)??)
    }

    /// The tip of the task's base. A parent's branch is cut when the first subtask needs it.
    pub fn base_of<'s>(&'s self, task: &'s Task) -> BoxFuture<'s, Result<ObjectId>> {
        Box::pin(async move {
            let Some(parent) = task.parent() else {
                return self.forge.tip(&task.base).await;
            };
            if let Some(tip) = self.forge.fetch(&task.base).await? {
                return Ok(tip);
            }
            let parent = self.store.task(parent)?;
            if self
                .store
                .subtasks(&parent.id)?
                .iter()
                .any(|sibling| sibling.landed.is_some())
            {
                // Cutting it anew would drop their work without a word.
                return self.forge.tip(&task.base).await;
            }
            let start = self.base_of(&parent).await?;
            let cut = self.forge.cut_branch(&task.base, &start).await;
            match self.forge.fetch(&task.base).await? {
                // A sibling may have been quicker.
                Some(tip) => Ok(tip),
                None => cut.map(|()| start),
            }
        })
    }

    pub async fn fork(&self, head: &ObjectId, other: &ObjectId) -> Result<ObjectId> {
        let apart = || {
            Error::refused(
                "the task's branch and its base have no commit in common here",
                "if this clone is shallow, run `git fetch --unshallow`",
            )
        };
        self.repo.merge_base(head, other).await?.ok_or_else(apart)
    }

    /// Where `head` leaves the task's base.
    pub(crate) async fn fork_of(&self, task: &Task, head: &ObjectId) -> Result<ObjectId> {
        self.fork(head, &self.base_of(task).await?).await
    }

    /// The last commit that a person accepted. Two rungs that merge cleanly hold nothing else.
    pub(crate) async fn baseline(&self, task: &Task, head: &ObjectId) -> Result<ObjectId> {
        let fork = self
            .fork(head, &self.forge.tip(&task.main_line).await?)
            .await?;
        let Some(carried) = &task.carried else {
            return Ok(fork);
        };
        let merged = self.repo.merge(&fork, &carried.commit).await?;
        let is_only_rungs =
            merged.conflicts.is_empty() && merged.tree == self.repo.tree_of(head).await?;
        Ok(if is_only_rungs { head.clone() } else { fork })
    }

    pub async fn is_same_tree(&self, one: &ObjectId, other: &ObjectId) -> Result<bool> {
        Ok(one == other || self.repo.tree_of(one).await? == self.repo.tree_of(other).await?)
    }

    /// A ladder's task also counts for the history that it carries.
    pub(crate) async fn has_diff(&self, task: &Task, head: &ObjectId) -> Result<bool> {
        let fork = self.fork_of(task, head).await?;
        Ok(if task.carried.is_some() {
            fork != *head
        } else {
            !self.is_same_tree(&fork, head).await?
        })
    }

    pub async fn new_commit(
        &self,
        task: &Task,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId> {
        let mut message = body::commit_message(&self.team, task, message);
        if self.team.is_on("sign-off") || self.repo.commits().are_signed_off() {
            message = greenlit_core::message::signed_off(
                &message,
                &self.repo.identity().await.to_string(),
            );
        }
        Ok(self
            .repo
            .commit_tree(tree, parents, &message, self.team.is_on("sign-commits"))
            .await?)
    }

    /// Lines that were only added side by side are both kept, but not between two rungs, which merge unseen.
    pub async fn merge(&self, task: &Task, ours: &ObjectId, theirs: &ObjectId) -> Result<Conflict> {
        Ok(match task.carried {
            Some(_) => self.repo.merge(ours, theirs).await?,
            None => greenlit_git::merge_with_additions(&self.repo, ours, theirs, is_prose).await?,
        })
    }

    /// The one commit that puts an item's work, which is `head`, on `tip` as this tree.
    pub async fn landing(
        &self,
        task: &Task,
        tree: &ObjectId,
        [tip, head]: [&ObjectId; 2],
    ) -> Result<ObjectId> {
        let parents: &[&ObjectId] = if self.team.method() == Method::Merge {
            &[tip, head]
        } else {
            &[tip]
        };
        let message = format!(
            "{}\n\n{}",
            body::title_of(&self.team, task),
            body::below_the_title(task, None)
        );
        self.new_commit(task, tree, parents, &message).await
    }

    /// A commit that has both in its history. No branch is moved.
    pub async fn join(
        &self,
        task: &Task,
        head: &ObjectId,
        other: &ObjectId,
        name: &str,
    ) -> Result<std::result::Result<ObjectId, Conflict>> {
        if head == other || self.repo.is_ancestor(other, head).await? {
            return Ok(Ok(head.clone()));
        } else if self.repo.is_ancestor(head, other).await? {
            return Ok(Ok(other.clone()));
        }
        let merged = self.merge(task, head, other).await?;
        if !merged.conflicts.is_empty() {
            return Ok(Err(merged));
        }
        self.new_commit(task, &merged.tree, &[head, other], &format!("Merge {name}"))
            .await
            .map(Ok)
    }

    /// The task's own branch by name, whatever is checked out, with what the forge has that it
    /// lacks.
    pub fn head<'s>(
        &'s self,
        task: &'s Task,
        divergence: Divergence,
    ) -> BoxFuture<'s, Result<ObjectId>> {
        Box::pin(async move {
            let repo = &self.repo;
            let branch = &task.branch;
            // Under a rebase the branch's tip is not yet what the person means it to be.
            repo.check_not_held(branch)?;
            let local = repo.tip(branch).await?;
            let remote = self.forge.fetch(branch).await?;
            let known = match &task.pushed {
                Some(pushed) if task.pushed != local => repo.resolve(pushed.as_str()).await?,
                pushed => pushed.clone(),
            };
            let mut head = match local.as_ref().or(remote.as_ref()).or(known.as_ref()) {
                Some(head) => head.clone(),
                None => self.base_of(task).await?,
            };
            let to_join: Vec<&ObjectId> = match (&remote, &known) {
                _ if divergence == Divergence::Force => Vec::new(),
                // Someone has rewritten it on the forge, perhaps to take something out, and there
                // is nothing new here.
                (Some(remote), Some(known))
                    if head != *remote
                        && repo.is_ancestor(&head, known).await?
                        && !repo.is_ancestor(known, remote).await? =>
                {
                    self.set_aside(task, known).await?;
                    head = remote.clone();
                    Vec::new()
                }
                (remote, Some(known))
                    if divergence == Divergence::Refuse
                        && !repo.is_ancestor(known, &head).await?
                        && (remote.as_ref() == Some(&head)
                            || !repo.is_ancestor(&head, known).await?) =>
                {
                    let message = format!(
                        "`{branch}` no longer has commit {}, which was pushed",
                        known.short()
                    );
                    let remedy = "`unclaim` and `claim` bring both histories together; only the owner may use --force";
                    return Err(Refusal::new(Code::ForcePushForbidden, message, remedy).into());
                }
                _ => remote.iter().chain(&known).collect(),
            };
            for other in to_join {
                head = match self.join(task, &head, other, "what was pushed").await? {
                    Ok(both) => both,
                    Err(_) if divergence == Divergence::Rebuild => {
                        self.set_aside(task, &head).await?;
                        other.clone()
                    }
                    Err(conflict) => {
                        let paths = conflicting(&conflict);
                        let message = format!(
                            "someone has pushed to `{branch}`, and that conflicts in {paths}"
                        );
                        let remedy = format!("run `git merge {other}` in the worktree");
                        return Err(Refusal::new(Code::Conflict, message, remedy).into());
                    }
                };
            }
            repo.move_branch(branch, local.as_ref(), &head).await?;
            Ok(head)
        })
    }

    /// Gives a commit that cannot stay on the task's branch a branch of its own, and says so.
    async fn set_aside(&self, task: &Task, commit: &ObjectId) -> Result<()> {
        let name = format!("{}-kept-{}", task.branch, commit.short());
        let kept = self.repo.work().keep_on(&name, commit).await?;
        let what =
            format!("the branch had diverged, and the commits that do not fit are on `{kept}`");
        self.holdups.add(
            &task.id,
            Error::refused(what, "merge or delete that branch"),
        );
        Ok(())
    }

    pub async fn push(&self, task: &mut Task, head: &ObjectId, force: bool) -> Result<()> {
        let branch = &task.branch;
        let _turn = self.lock(branch).await?;
        let from = self.forge.fetch(branch).await?;
        if from.as_ref() != Some(head) {
            if let Some(from) = &from
                && !force
                && !self.repo.is_ancestor(from, head).await?
            {
                let message = format!("`{branch}` has moved on the forge");
                return Err(Refusal::new(
                    Code::HeadMoved,
                    message,
                    "run `sync-branch`, or try again",
                )
                .into());
            }
            self.forge.push(branch, from.as_ref(), head).await?;
        }
        task.pushed = Some(head.clone());
        Ok(())
    }

    /// Moves the branch to a commit that has the base in it, unless they conflict.
    pub(crate) async fn bring_in_base(
        &self,
        task: &Task,
        head: &ObjectId,
    ) -> Result<std::result::Result<ObjectId, BaseConflict>> {
        let base = self.base_of(task).await?;
        match self.join(task, head, &base, &task.base).await? {
            Ok(both) => {
                self.repo
                    .move_branch(&task.branch, Some(head), &both)
                    .await?;
                Ok(Ok(both))
            }
            Err(conflict) => Ok(Err(BaseConflict { base, conflict })),
        }
    }
}
