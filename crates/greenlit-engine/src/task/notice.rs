//! What has happened to a task while nobody was acting on it: among its relatives, to its holder, and on the forge.

use greenlit_core::secrets::Secrets;
use greenlit_core::task::{Cause, Status};
use greenlit_forge::{Comment, PullState};

use super::held::Held;

use crate::Result;

impl Held<'_> {
    /// Needs no forge. The claim of `caller` is left alone, since they are back.
    pub async fn notice_here(&mut self, caller: &str) -> Result<()> {
        let store = &self.desk.store;
        let cancelled = |ids: &[_]| -> Result<Option<String>> {
            let all = ids
                .iter()
                .map(|id| store.task(id))
                .collect::<Result<Vec<_>>>()?;
            Ok(all
                .iter()
                .find(|task| task.status == Status::Cancelled)
                .map(|task| task.id.to_string()))
        };
        if self.task.status.is_over() {
            return Ok(());
        } else if let Some(id) = cancelled(&self.task.above)? {
            self.cancel(
                "greenlit",
                "its parent's end",
                &format!("Task {id}, which this is part of, was cancelled."),
            )
            .await?;
        } else if let Some(id) = cancelled(&self.task.after)?.filter(|_| self.task.block.is_none())
        {
            let reason = format!(
                "It depends on task {id}, which was cancelled. `unblock` drops that dependency."
            );
            self.block(
                Cause::Dependency,
                reason,
                "greenlit",
                "a cancelled dependency",
            );
        } else if let Some(claim) = self
            .task
            .claim
            .as_ref()
            .filter(|claim| self.task.status.is_held() && claim.by.name != caller)
            && self.desk.has_lapsed(claim)?
        {
            self.go(self.task.unclaimed(), "greenlit", "a lapsed claim");
        } else {
            return Ok(());
        }
        self.save()
    }

    /// Sends what is in the outbox, and reads the pull request.
    pub async fn notice_forge(&mut self) -> Result<()> {
        self.flush().await?;
        let Some(number) = self.task.pull.as_ref().map(|pull| pull.number) else {
            return Ok(());
        };
        if self.task.status.is_over() || self.task.landed.is_some() {
            return Ok(());
        }
        if self.notice_batch().await? {
            return Ok(());
        }
        let pull = self.desk.forge().await?.pull(number).await?;
        match pull.state {
            PullState::Merged(commit) => return self.landed(&commit, &pull.base).await,
            PullState::Closed => self.let_go_of_pull(
                format!("Pull request {number} was closed on the forge."),
                "a closed pull request",
            ),
            PullState::Open if (&pull.head, &pull.base) != (&self.task.branch, &self.task.base) => {
                self.let_go_of_pull(
                    format!(
                        "Pull request {number} is now from `{}` into `{}`.",
                        pull.head, pull.base
                    ),
                    "a changed pull request",
                );
            }
            PullState::Open => {
                self.notice_comments(number).await?;
                self.notice_head().await?;
            }
        }
        self.save()
    }

    /// After `unblock`, the work is submitted again, as a new pull request.
    fn let_go_of_pull(&mut self, reason: String, cause: &str) {
        (self.task.pull, self.task.comments_seen) = Default::default();
        // A block that only the owner can lift keeps its own cause.
        if self
            .task
            .block
            .as_ref()
            .is_none_or(|block| block.cause.is_for_pm())
        {
            self.block(Cause::Forge, reason, "greenlit", cause);
        }
        self.unblock_to_revision();
    }

    /// A task that was blocked in review cannot go back there.
    fn unblock_to_revision(&mut self) {
        if let Some(block) = &mut self.task.block
            && block.back.is_in_review()
        {
            block.back = Status::NeedsRevision;
        }
    }

    async fn notice_comments(&mut self, number: u64) -> Result<()> {
        let (forge, authorised) = (self.desk.forge().await?, self.desk.team.names("authorised"));
        let (mut new, mut known) = (Vec::new(), std::collections::BTreeMap::new());
        for comment in forge
            .comments(number)
            .await?
            .into_iter()
            .filter(|comment| !self.task.comments_seen.contains(&comment.id))
        {
            if !known.contains_key(&comment.author) {
                let is_named = authorised
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(&comment.author));
                known.insert(
                    comment.author.clone(),
                    if authorised.is_empty() {
                        forge.can_write(&comment.author).await?
                    } else {
                        is_named
                    },
                );
            }
            new.push(comment);
        }
        let mut asker = None;
        for Comment {
            id,
            author,
            body,
            place,
            requests_changes,
        } in new
        {
            self.task.comments_seen.insert(id);
            if known[&author] && (requests_changes || !body.trim().is_empty()) {
                let place = place.map_or(String::new(), |place| format!(", at {place}"));
                let did = if requests_changes {
                    "asked for changes"
                } else {
                    "wrote"
                };
                self.tell_next_run(&Secrets::default().redact(&format!(
                    "{author} {did} on the pull request{place}:\n{body}"
                )));
                asker = asker.or(requests_changes.then_some(author));
            }
        }
        match asker {
            Some(author) if self.task.status.is_in_review() => {
                self.revise(&author, "a request for changes")
            }
            Some(_) => {
                self.owe_work();
                self.unblock_to_revision();
            }
            None => {}
        }
        Ok(())
    }

    /// A review is of one head. The documenter's is the only one that is expected to move it.
    async fn notice_head(&mut self) -> Result<()> {
        if !self.task.status.is_in_review() {
            return Ok(());
        }
        let head = self.desk.tip(&self.task.branch).await?;
        let is_ours =
            self.order().is_some() && self.task.green().is_some_and(|green| green.commit == head);
        if self.task.pushed.replace(head.clone()) == Some(head) || is_ours {
            return Ok(());
        }
        self.task.self_verified = false;
        self.has_moved = self.task.status != Status::AwaitingDocumentation;
        if self.has_moved {
            self.task.told_of_push = Some(Default::default());
        }
        if let Status::AwaitingPmReview | Status::AwaitingOwner = self.task.status {
            let review = if self.subtasks()?.is_empty() {
                Status::AwaitingQa
            } else {
                Status::AwaitingPrReview
            };
            self.go(review, "greenlit", "a push after the review");
        }
        Ok(())
    }
}
