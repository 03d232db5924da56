//! The environment ladder. Each step between two rungs is a task, on a branch of its own, so no rung is ever a head.

use greenlit_core::ids::TaskId;
use greenlit_core::task::{Caller, Carried, Status, Task, Verb};
use greenlit_git::files;

use super::args::Args;
use super::branch::conflicting;
use super::outbox::Op;
use super::team::Ladder;
use super::{Desk, Envelope};
use crate::{Error, Result};

impl Desk<'_> {
    fn ladder(&self) -> Result<&Ladder> {
        let none = || {
            Error::refused(
                "there is no ladder",
                "set one: greenlit ladder set main staging prod --job JOB",
            )
        };
        self.team.ladder.as_ref().ok_or_else(none)
    }

    /// Carries what each rung has down to the one below, and stops at the first step that needs someone.
    pub async fn cascade(&self) -> Result<Vec<Envelope>> {
        let (owner, rungs) = (self.owner("ladder sync")?, &self.ladder()?.rungs);
        let (_turn, mut steps) = (
            files::lock(&self.dir.join("locks/ladder")).await?,
            Vec::new(),
        );
        for (at, [lower, upper]) in rungs.array_windows().enumerate().rev() {
            // A task from an earlier day may not carry all that the rung has now.
            for _ in 0..2 {
                let Some(id) = self.carry(&owner, upper, lower, "Sync").await? else {
                    break;
                };
                let mut held = self.hold(&id).await?;
                let is_routine = at > 0
                    && held.task.status == Status::AwaitingOwner
                    && held.task.authors.is_empty();
                let result = if is_routine {
                    held.act(Verb::Approve, &owner, &Args::default())
                        .await
                        .map(drop)
                } else {
                    Ok(())
                };
                let status = held.task.status;
                steps.push(
                    self.answer(
                        "ladder sync",
                        Some(id),
                        result.map(|()| status != Status::Completed && !status.is_in_review()),
                    )
                    .await,
                );
                if status != Status::Completed {
                    return Ok(steps);
                }
            }
        }
        Ok(steps)
    }

    /// Opens a pull request from `from`, or else from the lowest rung that has something new, into the one above it.
    pub async fn promote(&self, from: Option<&str>) -> Result<Vec<Envelope>> {
        let (owner, rungs) = (self.owner("ladder promote")?, &self.ladder()?.rungs);
        let below_the_top = &rungs[..rungs.len() - 1];
        if let Some(from) = from.filter(|from| !below_the_top.iter().any(|rung| rung == from)) {
            return Err(Error::refused(
                format!("no rung is above `{from}`"),
                format!("promote {}", below_the_top.join(" or ")),
            ));
        }
        let _turn = files::lock(&self.dir.join("locks/ladder")).await?;
        for [lower, upper] in rungs
            .array_windows()
            .filter(|[lower, _]| from.is_none_or(|from| from == lower))
        {
            if let Some(id) = self.carry(&owner, lower, upper, "Promote").await? {
                let is_red = !self.store.task(&id)?.status.is_in_review();
                return Ok(vec![
                    self.answer("ladder promote", Some(id), Ok(is_red)).await,
                ]);
            }
        }
        Ok(Vec::new())
    }

    /// The open task that takes `from` into `to`, or else a new one. `None` if `to` would gain nothing.
    async fn carry(
        &self,
        owner: &Caller,
        from: &str,
        to: &str,
        word: &str,
    ) -> Result<Option<TaskId>> {
        let is_it = |task: &Task| {
            !task.status.is_over()
                && task.base == to
                && task
                    .carried
                    .as_ref()
                    .is_some_and(|carried| carried.rung == from)
        };
        if let Some(task) = self.store.all()?.into_iter().find(is_it) {
            let mut held = self.hold(&task.id).await?;
            held.notice_forge().await?;
            if !held.task.status.is_over() {
                return Ok(Some(task.id));
            }
        }
        let (source, target) = (self.tip(from).await?, self.tip(to).await?);
        let merged = self.repo.merge(&target, &source).await?;
        if merged.conflicts.is_empty() && merged.tree == self.repo.tree_of(&target).await? {
            return Ok(None);
        }
        let mut args = Args::default();
        (args.title, args.job) = (
            format!("{word} {from} into {to}"),
            Some(self.ladder()?.job.clone()),
        );
        args.goal = format!("Bring what `{from}` has into `{to}`, and change nothing else.");
        let mut held = self.root(&args, None).await?;
        (held.task.base, held.task.main_line) = (to.to_owned(), to.to_owned());
        held.task.carried = Some(Carried {
            rung: from.to_owned(),
            commit: source.clone(),
        });
        let head = match held.join(&source, &target, to).await? {
            Ok(head) if held.judge(&head).await? => {
                held.task.is_worked = true;
                held.go(Status::AwaitingOwner, &owner.name, "the ladder");
                head
            }
            Ok(head) => {
                held.turn_back();
                head
            }
            Err(conflict) => {
                held.tell_next_run(&format!(
                    "`{from}` conflicts with `{to}`, in {}.",
                    conflicting(&conflict)
                ));
                held.go(Status::NeedsRevision, &owner.name, "a conflict");
                source
            }
        };
        self.repo
            .move_branch(&held.task.branch, None, &head)
            .await?;
        held.push(&head, false).await?;
        held.outbox.push(Op::Open);
        held.post_verdict();
        held.save()?;
        held.flush().await?;
        Ok(Some(held.task.id))
    }
}
