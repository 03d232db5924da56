//! What has happened to a task while nobody was acting on it: among its relatives, to its holder,
//! and on the forge.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use greenlit_core::secrets::Secrets;
use greenlit_core::task::address::{self, Address};
use greenlit_core::task::decide::Upkeep;
use greenlit_core::task::{Effect, GREENLIT, Incident, Owed, Status, decide};
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_forge::{Comment, PullState};
use greenlit_store::Store;

use crate::agents::Agents;
use crate::endings::Endings;
use crate::forge_link::ForgeLink;
use crate::locked::LockedTask;
use crate::outbox::Outbox;
use crate::tree;

const MOST_OWED: usize = 100;
const LONGEST_COMMENT: usize = 17 << 10;

pub struct Watcher<'a> {
    pub(crate) store: Arc<Store>,
    pub(crate) agents: Arc<Agents<'a>>,
    pub(crate) forge: Arc<ForgeLink<'a>>,
    pub(crate) outbox: Arc<Outbox<'a>>,
    pub(crate) endings: Arc<Endings<'a>>,
}

fn let_go_of_pull(locked: &mut LockedTask<'_>, reason: String, incident: Incident) -> Result<()> {
    locked.task.pull = None;
    locked.task.comments_seen.clear();
    locked.task.owed.clear();
    locked.apply(decide::after_losing_the_pull(
        &locked.task,
        reason,
        incident,
    ))
}

fn feedback_in(
    Comment {
        author,
        body,
        place,
        requests_changes,
        ..
    }: &Comment,
) -> String {
    let place = place
        .as_ref()
        .map_or(String::new(), |place| format!(", at {place}"));
    let did = if *requests_changes {
        "asked for changes"
    } else {
        "wrote"
    };
    Secrets::default().redact(&format!(
        "{author} {did} on the pull request{place}:\n{body}"
    ))
}

impl Watcher<'_> {
    /// Needs no forge. The claim of `caller` is left alone, since they are back.
    pub(crate) async fn notice_here(
        &self,
        locked: &mut LockedTask<'_>,
        caller: &str,
    ) -> Result<()> {
        let above = tree::all_of(&self.store, &locked.task.above)?;
        let after = tree::all_of(&self.store, &locked.task.after)?;
        match decide::upkeep(&locked.task, caller, &above, &after) {
            Some(Upkeep::Cancel(reason)) => {
                self.endings
                    .cancel(locked, GREENLIT, Incident::CancelledParent.into(), &reason)
                    .await?
            }
            Some(Upkeep::Apply(effect)) => locked.apply([effect])?,
            Some(Upkeep::CheckClaim(claim)) if self.agents.has_lapsed(claim)? => {
                locked.apply(decide::release(&locked.task, Incident::LapsedClaim))?
            }
            Some(Upkeep::CheckClaim(_)) | None => return Ok(()),
        }
        locked.save()
    }

    /// Sends what is in the outbox, and reads the pull request.
    pub fn notice_forge<'s>(&'s self, locked: &'s mut LockedTask<'_>) -> BoxFuture<'s, Result<()>> {
        Box::pin(async move {
            self.outbox.flush(locked).await?;
            let task = &locked.task;
            if task.status().is_over()
                || task.landed.is_some()
                || self.endings.notice_batch(locked).await?
            {
                return Ok(());
            }
            let Some(number) = locked.task.pull.as_ref().map(|pull| pull.number) else {
                return Ok(());
            };
            let pull = self.forge.api().await?.pull(number).await?;
            let stored = serde_json::to_string(&locked.task).ok();
            match pull.state {
                PullState::Merged(commit) => {
                    return self.endings.landed(locked, commit, pull.base).await;
                }
                PullState::Closed => {
                    let reason = format!("Pull request {number} was closed on the forge.");
                    let_go_of_pull(locked, reason, Incident::PullClosed)?;
                }
                PullState::Open
                    if pull.head != locked.task.branch || pull.base != locked.task.base =>
                {
                    let reason = format!(
                        "Pull request {number} is now from `{}` into `{}`.",
                        pull.head, pull.base
                    );
                    let_go_of_pull(locked, reason, Incident::PullChanged)?;
                }
                PullState::Open => {
                    self.notice_comments(locked, number).await?;
                    self.notice_head(locked).await?;
                }
            }
            match stored == serde_json::to_string(&locked.task).ok() {
                true => Ok(()),
                false => locked.save(),
            }
        })
    }

    async fn notice_comments(&self, locked: &mut LockedTask<'_>, number: u64) -> Result<()> {
        let mut new = self.forge.api().await?.comments(number).await?;
        new.retain(|comment| !locked.task.comments_seen.contains(&comment.id));
        // All are asked about first, so that a forge that fails leaves no comment half taken.
        let mut authorised = BTreeMap::new();
        for comment in &new {
            if !authorised.contains_key(&comment.author) {
                authorised.insert(
                    comment.author.clone(),
                    self.forge.is_authorised(&comment.author).await?,
                );
            }
        }
        locked
            .task
            .comments_seen
            .extend(new.iter().map(|comment| comment.id.clone()));
        new.retain(|comment| {
            authorised[&comment.author]
                && (comment.requests_changes || !comment.body.trim().is_empty())
        });
        let own = &self.forge.access().await?.user;
        let mut wants_a_change = None;
        for comment in &new {
            let address = address::of(
                &comment.body,
                Some(own.as_str()).filter(|own| *own != comment.author),
            );
            let is_question = address == Some(Address::Question) && !comment.requests_changes;
            let is_a_request = comment.requests_changes || address == Some(Address::Change);
            let mut words = feedback_in(comment);
            if !is_question {
                locked.apply([Effect::TellNextRun(words)])?;
                words = locked.task.feedback.last().cloned().unwrap_or_default();
            }
            wants_a_change = wants_a_change.or(is_a_request.then_some(&comment.author));
            // A remark on a line goes to the next run, so it is answered with that run's push.
            if (is_question || is_a_request || comment.place.is_some())
                && locked.task.owed.len() < MOST_OWED
            {
                locked.task.owed.push(Owed {
                    id: comment.id.clone(),
                    place: comment.place.clone(),
                    about: format!(
                        "{}'s {}",
                        comment.author,
                        if comment.requests_changes {
                            "review"
                        } else {
                            "comment"
                        }
                    ),
                    words: text::clip(&words, LONGEST_COMMENT),
                    is_question,
                });
            }
        }
        match wants_a_change {
            Some(author) => locked.apply(decide::after_a_request_for_changes(&locked.task, author)),
            None => Ok(()),
        }
    }

    /// A review is of one head. The documenter's is the only one that is expected to move it.
    async fn notice_head(&self, locked: &mut LockedTask<'_>) -> Result<()> {
        if !locked.task.status().is_in_review() {
            return Ok(());
        }
        let head = self.forge.tip(&locked.task.branch).await?;
        let is_ours = locked.merge_order().is_some()
            && locked
                .task
                .green()
                .is_some_and(|green| green.commit == head);
        if locked.task.pushed.replace(head.clone()) == Some(head) || is_ours {
            return Ok(());
        }
        locked.task.self_verified = false;
        locked.has_new_head = locked.task.status() != Status::AwaitingDocumentation;
        if locked.has_new_head {
            locked.task.told_of_push = Some(Default::default());
        }
        locked.apply(decide::after_a_push(
            &locked.task,
            tree::has_subtasks(&self.store, &locked.task)?,
        ))
    }
}
