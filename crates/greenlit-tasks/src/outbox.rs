//! What a task still has to tell the forge. Each call is stored with the change that caused it, and
//! may be made twice.

use std::sync::Arc;

use futures::future::BoxFuture;
use greenlit_core::task::{Cause, Effect, Incident, Pull, Task};
use greenlit_error::{Error, Result};
use greenlit_forge::{NewPull, PullState};
use greenlit_store::outbox::Op;
use greenlit_store::{Store, ledger};

use crate::folder::TeamFolder;
use crate::forge_link::ForgeLink;
use crate::holdups::Holdups;
use crate::locked::LockedTask;
use crate::pull_body::{self, PullContext};
use crate::team::Team;
use crate::{approvals, body, tree};

pub struct Outbox<'a> {
    pub(crate) store: Arc<Store>,
    pub(crate) team: Arc<Team>,
    pub(crate) folder: TeamFolder,
    pub(crate) forge: Arc<ForgeLink<'a>>,
    pub(crate) holdups: Arc<Holdups>,
}

impl Outbox<'_> {
    /// Makes the calls in order, but for a merge. One that may work later stays, and keeps those
    /// after it waiting.
    pub fn flush<'s>(&'s self, locked: &'s mut LockedTask<'_>) -> BoxFuture<'s, Result<()>> {
        Box::pin(async move {
            while let Some((place, op)) = locked.next_call() {
                let refused = match self.send(&mut locked.task, &op).await {
                    Ok(()) => None,
                    Err(error @ Error::Forge(greenlit_forge::Error::Refused(_)))
                        if self.forge.is_connected() =>
                    {
                        Some(error)
                    }
                    Err(error) => return Err(error),
                };
                locked.remove_call(place);
                match refused {
                    Some(error)
                        if op == Op::Open
                            && locked.task.pull.is_none()
                            && !locked.task.status().is_over() =>
                    {
                        let reason = format!("The pull request could not be opened: {error}");
                        locked.apply([Effect::block(
                            Cause::Forge,
                            reason,
                            Incident::PullRefused,
                        )])?;
                    }
                    Some(error) => self.holdups.add(&locked.task.id, error),
                    None => {}
                }
                locked.save()?;
            }
            Ok(())
        })
    }

    /// As `flush`, where a forge that fails is no reason for the command to.
    pub(crate) async fn flush_or_hold_up(&self, locked: &mut LockedTask<'_>) {
        let sent = self.flush(locked).await;
        self.holdups.note(&locked.task.id, sent);
    }

    async fn send(&self, task: &mut Task, op: &Op) -> Result<()> {
        let forge = self.forge.api().await?;
        let number = task.pull.as_ref().map(|pull| pull.number);
        match (op, number) {
            (Op::Open, Some(number)) if forge.pull(number).await?.state != PullState::Open => {}
            (Op::Open, _) => {
                let (pull, notes) = forge.open_pull(&self.new_pull(task)?).await?;
                if !notes.is_empty() {
                    self.holdups.add(
                        &task.id,
                        Error::refused(notes.join("; "), "see `greenlit team`"),
                    );
                }
                task.pull = Some(Pull {
                    number: pull.number,
                    url: pull.url,
                });
            }
            (
                Op::Status {
                    commit,
                    is_green,
                    description,
                },
                _,
            ) => forge.set_status(commit, *is_green, description).await?,
            (
                Op::Review {
                    key,
                    requests_changes,
                    body,
                },
                Some(number),
            ) => forge.review(number, key, *requests_changes, body).await?,
            (Op::Close, Some(number)) => forge.close_pull(number).await?,
            (
                Op::Reply {
                    key,
                    id,
                    place,
                    body,
                },
                Some(number),
            ) => forge.reply(number, (id, place), key, body).await?,
            (Op::CommentOnIssue { key, number, body }, _) => {
                forge.comment_on_issue(*number, key, body).await?
            }
            (Op::Dequeue, Some(number)) => forge.dequeue(number).await?,
            (Op::Review { .. } | Op::Reply { .. } | Op::Dequeue | Op::Close, None)
            | (Op::Land { .. }, _) => {}
        }
        Ok(())
    }

    fn new_pull(&self, task: &Task) -> Result<NewPull> {
        let context = PullContext {
            parent: task.parent().map(|id| self.store.task(id)).transpose()?,
            subtasks: tree::live_subtasks(&self.store, task)?,
            project: task
                .project_of_root()
                .map(|id| self.store.progress(&id))
                .transpose()?,
            unreviewed: approvals::unreviewed_files(&self.store, task)?,
            spend: ledger::spend(&self.store, task)?,
            receipt: std::fs::read_to_string(self.folder.receipt(&task.id)).ok(),
        };
        // What a person has taken off the pull request is not put back.
        let names = |key| {
            if task.pull.is_none() {
                self.team.names(key)
            } else {
                Vec::new()
            }
        };
        Ok(NewPull {
            head: task.branch.clone(),
            base: task.base.clone(),
            title: body::title_of(&self.team, task),
            body: pull_body::of(task, context),
            is_draft: self.team.is_on("draft"),
            labels: names("labels"),
            reviewers: names("reviewers"),
        })
    }
}
