//! The environment ladder. Each step between two rungs is a task, on a branch of its own, so no
//! rung is ever a head.

use std::sync::Arc;

use greenlit_core::ids::TaskId;
use greenlit_core::task::{Carried, Effect, Incident, Status, Task, Verb};
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_git::Repo;
use greenlit_store::{Owner, Store};

use crate::agents::Agents;
use crate::answers::Answers;
use crate::args::Args;
use crate::branches::{Branches, conflicting};
use crate::create::NewTasks;
use crate::envelope::Envelope;
use crate::folder::TeamFolder;
use crate::forge_link::ForgeLink;
use crate::gate::TaskGate;
use crate::locked::TaskLocks;
use crate::notice::Watcher;
use crate::outbox::Outbox;
use crate::team::{Ladder, Team};
use crate::verbs::Verbs;

pub struct LadderService<'a> {
    pub(crate) repo: Repo,
    pub(crate) store: Arc<Store>,
    pub(crate) team: Arc<Team>,
    pub(crate) folder: TeamFolder,
    pub(crate) agents: Arc<Agents<'a>>,
    pub(crate) forge: Arc<ForgeLink<'a>>,
    pub(crate) locks: Arc<TaskLocks<'a>>,
    pub(crate) branches: Arc<Branches<'a>>,
    pub(crate) gate: Arc<TaskGate<'a>>,
    pub(crate) outbox: Arc<Outbox<'a>>,
    pub(crate) watcher: Arc<Watcher<'a>>,
    pub(crate) new_tasks: Arc<NewTasks<'a>>,
    pub(crate) verbs: Arc<Verbs<'a>>,
    pub(crate) answers: Arc<Answers<'a>>,
}

impl LadderService<'_> {
    fn ladder(&self) -> Result<&Ladder> {
        let none = || {
            Error::refused(
                "there is no ladder",
                "set one: greenlit ladder set main staging prod --job JOB",
            )
        };
        self.team.ladder.as_ref().ok_or_else(none)
    }

    /// Carries what each rung has down to the one below, and stops at the first step that needs
    /// someone.
    pub async fn sync(&self) -> Result<Vec<Envelope>> {
        let owner = self.agents.owner("ladder sync")?;
        let rungs = &self.ladder()?.rungs;
        let _turn = files::lock(&self.folder.lock("ladder")).await?;
        let mut steps = Vec::new();
        for (at, [lower, upper]) in rungs.array_windows().enumerate().rev() {
            // A task from an earlier day may not carry all that the rung has now.
            for _ in 0..2 {
                let Some(id) = self.carry(owner, upper, lower, "Sync").await? else {
                    break;
                };
                let mut locked = self.locks.lock(&id).await?;
                let is_routine = at > 0
                    && locked.task.status() == Status::AwaitingOwner
                    && locked.task.authors.is_empty();
                let approved = match is_routine {
                    true => {
                        self.verbs
                            .act_plainly(&mut locked, Verb::Approve, &self.agents.person(owner))
                            .await
                    }
                    false => Ok(()),
                };
                let status = locked.task.status();
                let is_red =
                    approved.map(|()| status != Status::Completed && !status.is_in_review());
                steps.push(self.answers.envelope("ladder sync", Some(id), is_red).await);
                if status != Status::Completed {
                    return Ok(steps);
                }
            }
        }
        Ok(steps)
    }

    /// Opens a pull request from `from`, or else from the lowest rung that has something new, into
    /// the one above it.
    pub async fn promote(&self, from: Option<&str>) -> Result<Vec<Envelope>> {
        let owner = self.agents.owner("ladder promote")?;
        let rungs = &self.ladder()?.rungs;
        let below_the_top = &rungs[..rungs.len() - 1];
        if let Some(from) = from.filter(|from| !below_the_top.iter().any(|rung| rung == from)) {
            let remedy = format!("promote {}", below_the_top.join(" or "));
            return Err(Error::refused(format!("no rung is above `{from}`"), remedy));
        }
        let _turn = files::lock(&self.folder.lock("ladder")).await?;
        for [lower, upper] in rungs.array_windows() {
            if from.is_none_or(|from| from == lower)
                && let Some(id) = self.carry(owner, lower, upper, "Promote").await?
            {
                let is_red = !self.store.task(&id)?.status().is_in_review();
                return Ok(vec![
                    self.answers
                        .envelope("ladder promote", Some(id), Ok(is_red))
                        .await,
                ]);
            }
        }
        Ok(Vec::new())
    }

    async fn open_step(&self, from: &str, to: &str) -> Result<Option<TaskId>> {
        let is_it = |task: &Task| {
            !task.status().is_over()
                && task.base == to
                && task
                    .carried
                    .as_ref()
                    .is_some_and(|carried| carried.rung == from)
        };
        let Some(task) = self.store.all()?.into_iter().find(is_it) else {
            return Ok(None);
        };
        let mut locked = self.locks.lock(&task.id).await?;
        self.watcher.notice_forge(&mut locked).await?;
        Ok((!locked.task.status().is_over()).then_some(task.id))
    }

    /// The open task that takes `from` into `to`, or else a new one. `None` if `to` would gain
    /// nothing.
    async fn carry(
        &self,
        owner: Owner<'_>,
        from: &str,
        to: &str,
        word: &str,
    ) -> Result<Option<TaskId>> {
        if let Some(id) = self.open_step(from, to).await? {
            return Ok(Some(id));
        }
        let source = self.forge.tip(from).await?;
        let target = self.forge.tip(to).await?;
        let merged = self.repo.merge(&target, &source).await?;
        if merged.conflicts.is_empty() && merged.tree == self.repo.tree_of(&target).await? {
            return Ok(None);
        }
        let args = Args {
            title: format!("{word} {from} into {to}"),
            goal: format!("Bring what `{from}` has into `{to}`, and change nothing else."),
            job: Some(self.ladder()?.job.clone()),
            ..Args::default()
        };
        let mut locked = self.new_tasks.root(owner, &args, None).await?;
        locked.task.base = to.to_owned();
        locked.task.main_line = to.to_owned();
        locked.task.carried = Some(Carried {
            rung: from.to_owned(),
            commit: source.clone(),
        });
        let by = self.agents.person(owner).name;
        let mut green = None;
        let head = match self
            .branches
            .join(&locked.task, &source, &target, to)
            .await?
        {
            Ok(head) => {
                green = self.gate.judge(&mut locked.task, &head).await?;
                locked.task.is_worked = green.is_some();
                match green {
                    Some(_) => locked.go(Status::AwaitingOwner, &by, Incident::Ladder)?,
                    None => locked.turn_back()?,
                }
                head
            }
            Err(conflict) => {
                let feedback = format!(
                    "`{from}` conflicts with `{to}`, in {}.",
                    conflicting(&conflict)
                );
                locked.apply([
                    Effect::TellNextRun(feedback),
                    Effect::go(Status::NeedsRevision, &by, Incident::Conflict),
                ])?;
                source
            }
        };
        self.repo
            .move_branch(&locked.task.branch, None, &head)
            .await?;
        self.branches.push(&mut locked.task, &head, false).await?;
        match &green {
            Some(green) => locked.open_pull(green)?,
            None => locked.open_pull_to_mend()?,
        }
        locked.post_verdict();
        locked.save()?;
        self.outbox.flush(&mut locked).await?;
        Ok(Some(locked.task.id))
    }
}
