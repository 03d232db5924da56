//! The verbs of whoever works on a task, from `claim` to the pull request.

use std::sync::Arc;

use greenlit_core::ids::ObjectId;
use greenlit_core::task::{
    Caller, CallerKind, Claim, Code, Effect, GREENLIT, Incident, Refusal, Status, Task, Verb,
    decide,
};
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::Store;
use jiff::Timestamp;

use crate::args::Args;
use crate::branches::{BaseConflict, Branches, Divergence, conflicting};
use crate::forge_link::{ForgeLink, not_verified};
use crate::gate::TaskGate;
use crate::jobs::SignedJobs;
use crate::locked::LockedTask;
use crate::worktrees::Worktrees;
use crate::{replies, tree};

pub struct WorkVerbs<'a> {
    pub repo: Repo,
    pub store: Arc<Store>,
    pub forge: Arc<ForgeLink<'a>>,
    pub jobs: Arc<SignedJobs<'a>>,
    pub branches: Arc<Branches<'a>>,
    pub worktrees: Arc<Worktrees<'a>>,
    pub gate: Arc<TaskGate<'a>>,
}

fn check_fits(verb: Verb, task: &Task, has_subtasks: bool) -> std::result::Result<(), Refusal> {
    let fitting = decide::submitting(task, has_subtasks);
    let code = match verb {
        _ if verb == fitting => return Ok(()),
        Verb::OpenPr => Code::HasSubtasks,
        _ if !has_subtasks => Code::NoSubtasks,
        _ => Code::WrongState,
    };
    Err(Refusal::new(
        code,
        format!("this task is submitted with `{fitting}`"),
        "use that",
    ))
}

/// Names all that a branch with this tree lacks for a pull request.
fn check_is_ready(
    task: &Task,
    subtasks: &[Task],
    tree: &ObjectId,
    has_diff: bool,
) -> std::result::Result<(), Refusal> {
    let is_leaf = subtasks.is_empty();
    let is_verified = task.self_verified
        && task
            .green()
            .is_some_and(|green| green.judgement.tree == *tree);
    let no_commit = || {
        let remedy =
            "`commit` the work (or, if none is needed, have the owner `complete` the task)";
        Refusal::new(
            Code::NoCommits,
            "the branch has no change of its own",
            remedy,
        )
        .lacking(["commit"])
    };
    let no_note = || {
        Refusal::new(
            Code::NoNote,
            "it has no note",
            "say what was done with `note`",
        )
        .lacking(["note"])
    };
    let needs = [
        decide::open_subtasks(subtasks),
        (!has_diff).then(no_commit),
        (is_leaf && !is_verified).then(not_verified),
        (is_leaf && task.notes.is_empty()).then(no_note),
    ];
    Refusal::all(needs.into_iter().flatten())
}

impl WorkVerbs<'_> {
    pub async fn claim(&self, locked: &mut LockedTask<'_>, by: &Caller) -> Result<()> {
        let task = &mut locked.task;
        tree::check_project(&self.store, task)?;
        tree::check_above(&self.store, task)?;
        decide::check_claim(
            by,
            &tree::all_of(&self.store, &task.after)?,
            tree::has_subtasks(&self.store, task)?,
        )?;
        self.jobs.of_task(task).await?;
        let head = self.branches.head(task, Divergence::Rebuild).await?;
        let base = self.branches.base_of(task).await?;
        if task.pull.is_none()
            && task.started.is_none()
            && self.repo.is_ancestor(&head, &base).await?
        {
            self.repo
                .move_branch(&task.branch, Some(&head), &base)
                .await?;
        }
        // What had been pushed is on the branch now, or has a branch of its own.
        if let Some(pushed) = self.forge.fetch(&task.branch).await? {
            task.pushed = Some(pushed);
        }
        if by.kind() != CallerKind::Greenlit {
            self.worktrees.open(task).await?;
        }
        locked.go(Status::InProgress, &by.name, Verb::Claim)?;
        locked.task.claim = Some(Claim {
            by: by.clone(),
            seen: Timestamp::now(),
        });
        Ok(())
    }

    /// `commit` and `sync-branch`.
    pub async fn change_branch(
        &self,
        locked: &mut LockedTask<'_>,
        verb: Verb,
        by: &Caller,
        args: &Args,
    ) -> Result<()> {
        let task = &locked.task;
        let head = self
            .branches
            .head(task, Divergence::forced_if(args.force))
            .await?;
        let head = match verb {
            Verb::Commit => self.worktrees.commit_files(task, &head, &args.files, &args.message).await?,
            _ => self.branches.bring_in_base(task, &head).await?.map_err(|BaseConflict { base, conflict }| {
                let paths = conflicting(&conflict);
                Refusal::new(
                    Code::Conflict,
                    format!("`{}` conflicts with this branch in {paths}, so nothing was changed", task.base),
                    format!("in the worktree, run `git merge {base}`, resolve it and `git commit`; then `sync-branch`"),
                )
            })?,
        };
        self.check_commits_of(task, by, &head).await?;
        locked.task.self_verified = false;
        locked.task.authors.insert(by.name.clone());
        if locked.task.status().is_held() {
            locked.go(Status::InProgress, &by.name, verb)?;
        }
        locked.save()?;
        self.branches
            .push(&mut locked.task, &head, args.force)
            .await
    }

    pub async fn verify(&self, locked: &mut LockedTask<'_>, by: &Caller) -> Result<()> {
        let head = self.branches.head(&locked.task, Divergence::Refuse).await?;
        let green = self.gate.judge(&mut locked.task, &head).await?;
        locked.go(
            if green.is_some() {
                Status::Verifying
            } else {
                Status::InProgress
            },
            &by.name,
            Verb::Verify,
        )?;
        locked.apply(decide::block_for_review(&locked.task))?;
        locked.post_verdict();
        Ok(())
    }

    /// `open-pr`, `submit-up` and `submit-root`.
    pub async fn submit(
        &self,
        locked: &mut LockedTask<'_>,
        verb: Verb,
        by: &Caller,
        force: bool,
    ) -> Result<()> {
        let task = &locked.task;
        tree::check_above(&self.store, task)?;
        let subtasks = tree::live_subtasks(&self.store, task)?;
        check_fits(verb, task, !subtasks.is_empty())?;
        let head = self
            .branches
            .head(task, Divergence::forced_if(force))
            .await?;
        let has_diff = self.branches.has_diff(task, &head).await?;
        check_is_ready(task, &subtasks, &self.repo.tree_of(&head).await?, has_diff)?;
        if task.feedback_owed > task.feedback_given {
            return locked.apply([Effect::revise(GREENLIT, Incident::LateFeedback)]);
        }
        self.check_commits_of(task, by, &head).await?;
        let Some(green) = self.gate.judge(&mut locked.task, &head).await? else {
            return locked.turn_back();
        };
        let task = &mut locked.task;
        let is_new = task.pushed.as_ref() != Some(&head);
        self.branches.push(task, &head, force).await?;
        task.authors.insert(by.name.clone());
        let given = std::mem::take(&mut task.feedback_given).min(task.feedback.len());
        task.feedback.drain(..given);
        task.feedback_owed = 0;
        task.is_worked = true;
        // What the owner has read is no longer what they would merge.
        let setback = task
            .history
            .iter()
            .rfind(|change| change.from.is_in_review() && change.to == Status::NeedsRevision);
        if setback.is_none_or(|change| change.cause != Incident::NewerBase.into()) {
            task.told_of_push =
                (task.was_read && by.kind() == CallerKind::Greenlit).then(Default::default);
        }
        locked.go(decide::first_review(!subtasks.is_empty()), &by.name, verb)?;
        locked.open_pull(&green)?;
        locked.post_verdict();
        replies::after_the_work(locked, is_new);
        Ok(())
    }

    /// An agent can commit with git itself, and it is greenlit that would publish that.
    async fn check_commits_of(&self, task: &Task, by: &Caller, head: &ObjectId) -> Result<()> {
        if by.kind() != CallerKind::Agent {
            return Ok(());
        }
        self.worktrees
            .check_for_secrets(task, &self.branches.fork_of(task, head).await?, head)
            .await
    }
}
