//! The worktree in which a person or an agent edits a task, and the commits that are made from it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use greenlit_core::ids::ObjectId;
use greenlit_core::task::{Code, Refusal, Task};
use greenlit_core::{Logged, scope};
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_runner::surroundings::secrets_of;
use greenlit_runs::commit_gate::inside;
use greenlit_sandbox::Variables;

use crate::args::bad;
use crate::branches::Branches;
use crate::forge_link::ForgeLink;
use crate::jobs::SignedJobs;

pub struct Worktrees<'a> {
    pub repo: Repo,
    /// Where the caller is.
    pub cwd: PathBuf,
    pub variables: &'a Variables,
    pub forge: Arc<ForgeLink<'a>>,
    pub jobs: Arc<SignedJobs<'a>>,
    pub branches: Arc<Branches<'a>>,
}

fn name_of(task: &Task) -> PathBuf {
    match task.part.as_ref().zip(task.item()) {
        Some((part, item)) => format!("{}/{}/{item}", part.project, part.round).into(),
        None => task.id.as_str().into(),
    }
}

/// One that holds anything of a person's stays, and the task's answer still names it.
pub async fn remove(repo: &Repo, task: &Task) {
    repo.remove_worktree(&task.branch, &name_of(task))
        .await
        .or_log("removing a task's worktree");
}

impl Worktrees<'_> {
    /// It is made if need be.
    pub async fn open(&self, task: &Task) -> Result<PathBuf> {
        Ok(self.repo.worktree(&task.branch, &name_of(task)).await?)
    }

    /// The named files as they are in the worktree, on top of `head`.
    pub async fn commit_files(
        &self,
        task: &Task,
        head: &ObjectId,
        files: &[String],
        message: &str,
    ) -> Result<ObjectId> {
        let dir = self.open(task).await?;
        let here = self
            .cwd
            .canonicalize()
            .ok()
            .filter(|cwd| cwd.starts_with(&dir))
            .unwrap_or(dir.clone());
        let edit_there = format!("edit the files in {}", dir.display());
        let mut paths = Vec::new();
        for file in files {
            let outside = || {
                bad(
                    format!("`{file}` is not in the task's worktree"),
                    &edit_there,
                )
            };
            let path = inside(&dir, &here.join(file)).ok_or_else(outside)?;
            let path = scope::relative(&Path::new(".").join(path).to_string_lossy())
                .map_err(|_| outside())?;
            paths.push(format!("./{path}"));
        }
        let tree = self.repo.tree_with(&dir, head, &paths).await;
        let tree = tree.map_err(|error| {
            bad(
                error.to_string(),
                format!("name files of {}", dir.display()),
            )
        })?;
        if tree == self.repo.tree_of(head).await? {
            let refusal = Refusal::new(
                Code::NothingToCommit,
                "those files have no changes",
                edit_there,
            );
            return Err(refusal.lacking(["change"]).into());
        }
        self.check_for_secrets(task, head, &tree).await?;
        let commit = self
            .branches
            .new_commit(task, &tree, &[head], message)
            .await?;
        self.repo
            .commit_staged(&dir, &task.branch, (head, &commit), &paths)
            .await?;
        Ok(commit)
    }

    pub async fn check_for_secrets(
        &self,
        task: &Task,
        from: &ObjectId,
        to: &ObjectId,
    ) -> Result<()> {
        let repo = &self.repo;
        let token = self.forge.remote().await?.login.map(|(_, token)| token);
        let (file, _) = self.jobs.of_task(task).await?;
        let baseline = self.branches.baseline(task, from).await?;
        let secrets = secrets_of(&file.job, repo.root(), repo, &baseline, self.variables)
            .await?
            .with(token);
        let patch = repo.patch(from, to, &[]).await?;
        if patch
            .lines()
            .filter(|line| line.starts_with('+'))
            .any(|line| secrets.redact(line) != line)
        {
            let message =
                "the change adds one of the job's secrets, or something shaped like a secret key";
            return Err(Refusal::new(
                Code::SecretInCommit,
                message,
                "read it from the environment instead",
            )
            .into());
        }
        Ok(())
    }
}
