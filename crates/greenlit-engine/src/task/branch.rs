//! A task's branch, here and on the forge. No commit is lost, and nothing is forced without the owner.

use std::path::{Path, PathBuf};

use futures::future::LocalBoxFuture;
use greenlit_core::ids::ObjectId;
use greenlit_core::task::{Code, Refusal, Task};
use greenlit_core::{scope, text};

use super::Desk;
use super::args::bad;
use super::held::Held;
use crate::run::secrets_of;
use crate::{Error, Result};

/// Two commits that do not merge. The tree has the markers in it.
pub type Conflict = greenlit_git::Merged;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Divergence {
    /// Merge what others have pushed, and refuse where pushed history is gone.
    Refuse,
    /// Bring every commit together.
    Rebuild,
    Force,
}

pub fn conflicting(conflict: &Conflict) -> String {
    text::some_paths(&conflict.conflicts).unwrap_or_default()
}

impl Desk<'_> {
    /// The tip of the task's base. A parent's branch is cut when the first subtask needs it.
    pub(super) async fn base_of(&self, task: &Task) -> Result<ObjectId> {
        let Some(parent) = task.parent() else {
            return self.tip(&task.base).await;
        };
        if let Some(tip) = self.fetch(&task.base).await? {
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
            return self.tip(&task.base).await;
        }
        let cut = Box::pin(self.base_of(&parent)).await?;
        let pushed = self
            .repo
            .push(
                &self.connected().await?.access.remote,
                &task.base,
                None,
                &cut,
            )
            .await;
        // A sibling may have been quicker.
        match (self.fetch(&task.base).await?, pushed) {
            (Some(tip), _) => Ok(tip),
            (None, pushed) => Ok(pushed.map(|()| cut)?),
        }
    }

    pub(super) async fn fork(&self, head: &ObjectId, other: &ObjectId) -> Result<ObjectId> {
        let apart = || {
            Error::refused(
                "the task's branch and its base have no commit in common here",
                "if this clone is shallow, run `git fetch --unshallow`",
            )
        };
        self.repo.merge_base(head, other).await?.ok_or_else(apart)
    }

    pub(super) async fn is_same_tree(&self, one: &ObjectId, other: &ObjectId) -> Result<bool> {
        Ok(one == other || self.repo.tree_of(one).await? == self.repo.tree_of(other).await?)
    }
}

impl Held<'_> {
    pub async fn new_commit(
        &self,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId> {
        let (task, team) = (&self.task, &self.desk.team);
        let values = [
            ("task", task.id.as_str()),
            ("root", task.root().as_str()),
            ("title", &task.title),
            ("message", message),
        ];
        let message = format!(
            "{}\n\n{}",
            team.fill("commit", &values).trim_end(),
            self.trailer()
        );
        Ok(self
            .desk
            .repo
            .commit_tree(tree, parents, &message, team.is_on("sign-commits"))
            .await?)
    }

    /// A commit that has both in its history. No branch is moved.
    pub async fn join(
        &self,
        head: &ObjectId,
        other: &ObjectId,
        name: &str,
    ) -> Result<std::result::Result<ObjectId, Conflict>> {
        let repo = &self.desk.repo;
        if head == other || repo.is_ancestor(other, head).await? {
            return Ok(Ok(head.clone()));
        } else if repo.is_ancestor(head, other).await? {
            return Ok(Ok(other.clone()));
        }
        match repo.merge(head, other).await? {
            merged if merged.conflicts.is_empty() => self
                .new_commit(&merged.tree, &[head, other], &format!("Merge {name}"))
                .await
                .map(Ok),
            conflict => Ok(Err(conflict)),
        }
    }

    /// The task's own branch by name, whatever is checked out, with what the forge has that it lacks.
    pub fn head<'a>(&'a self, divergence: Divergence) -> LocalBoxFuture<'a, Result<ObjectId>> {
        Box::pin(async move {
            let (desk, repo, branch) = (self.desk, &self.desk.repo, &self.task.branch);
            // Under a rebase the branch's tip is not yet what the person means it to be.
            repo.check_not_held(branch)?;
            let (local, remote) = (repo.tip(branch).await?, desk.fetch(branch).await?);
            let known = match &self.task.pushed {
                Some(pushed) if self.task.pushed != local => repo.resolve(pushed.as_str()).await?,
                pushed => pushed.clone(),
            };
            let mut head = match local.as_ref().or(remote.as_ref()).or(known.as_ref()) {
                Some(head) => head.clone(),
                None => desk.base_of(&self.task).await?,
            };
            let mut others = [remote, known];
            match &others {
                _ if divergence == Divergence::Force => others = [None, None],
                // Someone has rewritten it on the forge, perhaps to take something out, and there is nothing new here.
                [Some(remote), Some(known)]
                    if head != *remote
                        && repo.is_ancestor(&head, known).await?
                        && !repo.is_ancestor(known, remote).await? =>
                {
                    self.keep(known).await?;
                    (head, others) = (remote.clone(), [None, None]);
                }
                [remote, Some(known)]
                    if divergence == Divergence::Refuse
                        && !repo.is_ancestor(known, &head).await?
                        && (remote.as_ref() == Some(&head)
                            || !repo.is_ancestor(&head, known).await?) =>
                {
                    let message = format!(
                        "`{branch}` no longer has commit {}, which was pushed",
                        known.short()
                    );
                    return Err(Refusal::new(
                        Code::ForcePushForbidden,
                        message,
                        "`unclaim` and `claim` bring both histories together; only the owner may use --force",
                    )
                    .into());
                }
                _ => {}
            }
            for other in others.iter().flatten() {
                head = match self.join(&head, other, "what was pushed").await? {
                    Ok(both) => both,
                    Err(_) if divergence == Divergence::Rebuild => {
                        self.keep(&head).await.map(|()| other.clone())?
                    }
                    Err(conflict) => {
                        let message = format!(
                            "someone has pushed to `{branch}`, and that conflicts in {}",
                            conflicting(&conflict)
                        );
                        return Err(Refusal::new(
                            Code::Conflict,
                            message,
                            format!("run `git merge {other}` in the worktree"),
                        )
                        .into());
                    }
                };
            }
            repo.move_branch(branch, local.as_ref(), &head).await?;
            Ok(head)
        })
    }

    /// Gives a commit that cannot stay on the task's branch a branch of its own, and says so.
    async fn keep(&self, commit: &ObjectId) -> Result<()> {
        let kept = format!("{}-kept-{}", self.task.branch, commit.short());
        let kept = self.desk.repo.keep_on(&kept, commit).await?;
        let said = Error::refused(
            format!("the branch had diverged, and the commits that do not fit are on `{kept}`"),
            "merge or delete that branch",
        );
        self.desk.wait_on(&self.task.id, Err(said));
        Ok(())
    }

    pub async fn push(&mut self, head: &ObjectId, force: bool) -> Result<()> {
        let (desk, branch) = (self.desk, &self.task.branch);
        let _turn = desk.lock_branch(branch).await?;
        let from = desk.fetch(branch).await?;
        if let Some(from) = from.as_ref().filter(|from| *from != head)
            && !force
            && !desk.repo.is_ancestor(from, head).await?
        {
            return Err(Refusal::new(
                Code::HeadMoved,
                format!("`{branch}` has moved on the forge"),
                "run `sync-branch`, or try again",
            )
            .into());
        }
        if from.as_ref() != Some(head) {
            desk.repo
                .push(
                    &desk.connected().await?.access.remote,
                    branch,
                    from.as_ref(),
                    head,
                )
                .await?;
        }
        self.task.pushed = Some(head.clone());
        Ok(())
    }

    fn worktree_name(&self) -> PathBuf {
        match self.task.part.as_ref().zip(self.task.item()) {
            Some((part, item)) => format!("{}/{}/{item}", part.project, part.round).into(),
            None => self.task.id.as_str().into(),
        }
    }

    pub async fn worktree(&self) -> Result<PathBuf> {
        Ok(self
            .desk
            .repo
            .worktree(&self.task.branch, &self.worktree_name())
            .await?)
    }

    /// One that holds anything of a person's stays, and the task's answer still names it.
    pub async fn remove_worktree(&self) {
        _ = self
            .desk
            .repo
            .remove_worktree(&self.task.branch, &self.worktree_name())
            .await;
    }

    /// The named files as they are in the worktree, on top of `head`.
    pub async fn commit_files(
        &self,
        head: &ObjectId,
        files: &[String],
        message: &str,
    ) -> Result<ObjectId> {
        let (repo, dir) = (&self.desk.repo, self.worktree().await?);
        let here = self
            .desk
            .cwd
            .canonicalize()
            .ok()
            .filter(|cwd| cwd.starts_with(&dir))
            .unwrap_or(dir.clone());
        let path = |file: &String| {
            let outside = || {
                bad(
                    format!("`{file}` is not in the task's worktree"),
                    format!("edit the files in {}", dir.display()),
                )
            };
            let inside = crate::elsewhere::inside(&dir, &here.join(file)).ok_or_else(outside)?;
            scope::relative(&Path::new(".").join(inside).to_string_lossy())
                .map(|path| format!("./{path}"))
                .map_err(|_| outside())
        };
        let paths = files
            .iter()
            .map(path)
            .collect::<std::result::Result<Vec<String>, _>>()?;
        let tree = repo.tree_with(&dir, head, &paths).await.map_err(|error| {
            bad(
                error.to_string(),
                format!("name files of {}", dir.display()),
            )
        })?;
        if tree == repo.tree_of(head).await? {
            return Err(Refusal::new(
                Code::NothingToCommit,
                "those files have no changes",
                format!("edit the files in {}", dir.display()),
            )
            .lacking(["change"])
            .into());
        }
        self.check_for_secrets(head, &tree).await?;
        let commit = self.new_commit(&tree, &[head], message).await?;
        repo.commit_staged(&dir, &self.task.branch, (head, &commit), &paths)
            .await?;
        Ok(commit)
    }

    pub async fn check_for_secrets(&self, from: &ObjectId, to: &ObjectId) -> Result<()> {
        let token = self
            .desk
            .connected()
            .await?
            .access
            .remote
            .login
            .iter()
            .map(|(_, token)| token.clone());
        let repo = &self.desk.repo;
        let (file, _) = self.signed().await?;
        let baseline = self.baseline(from).await?;
        let secrets = secrets_of(
            &file.job,
            repo.root(),
            repo,
            &baseline,
            &self.desk.engine.variables,
        )
        .await?
        .with(token);
        let patch = repo.patch(from, to, &[]).await?;
        if patch
            .lines()
            .filter(|line| line.starts_with('+'))
            .any(|line| secrets.redact(line) != line)
        {
            return Err(Refusal::new(
                Code::SecretInCommit,
                "the change adds one of the job's secrets, or something shaped like a secret key",
                "read it from the environment instead",
            )
            .into());
        }
        Ok(())
    }

    /// Moves the branch to a commit that has the base in it, unless they conflict.
    pub async fn bring_in_base(
        &self,
        head: &ObjectId,
    ) -> Result<std::result::Result<ObjectId, (ObjectId, Conflict)>> {
        let base = self.desk.base_of(&self.task).await?;
        match self.join(head, &base, &self.task.base).await? {
            Ok(both) => Ok(self
                .desk
                .repo
                .move_branch(&self.task.branch, Some(head), &both)
                .await
                .map(|()| Ok(both))?),
            Err(conflict) => Ok(Err((base, conflict))),
        }
    }

    /// Where `head` leaves the task's base.
    pub async fn fork_of(&self, head: &ObjectId) -> Result<ObjectId> {
        self.desk
            .fork(head, &self.desk.base_of(&self.task).await?)
            .await
    }

    /// A ladder's task also counts for the history that it carries.
    pub async fn has_diff(&self, head: &ObjectId) -> Result<bool> {
        let fork = self.fork_of(head).await?;
        Ok(if self.task.carried.is_some() {
            fork != *head
        } else {
            !self.desk.is_same_tree(&fork, head).await?
        })
    }
}
