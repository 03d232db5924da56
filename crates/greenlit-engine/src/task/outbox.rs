//! What a task still has to tell the forge. Each call is stored with the change that caused it, and may be made twice.

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::task::{Cause, Pull};
use greenlit_forge::{NewPull, PullState};
use serde::{Deserialize, Serialize};

use super::body;
use super::held::Held;
use crate::{Error, Result};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Op {
    /// Opens the pull request, or brings its body up to date.
    Open,
    Status {
        commit: ObjectId,
        is_green: bool,
        description: String,
    },
    Review {
        key: String,
        requests_changes: bool,
        body: String,
    },
    Close,
    /// Never simply sent again: the base may have moved, so the whole merge is done anew.
    Land {
        by: String,
        verb: String,
    },
}

impl Held<'_> {
    /// Queues the gate's newest word, on a commit that has been pushed.
    pub fn post_verdict(&mut self) {
        let Some(judged) = self
            .task
            .judged
            .as_ref()
            .filter(|judged| self.task.pushed.as_ref() == Some(&judged.commit))
        else {
            return;
        };
        let description = judged
            .judgement
            .first_red()
            .map_or("Every stage of the close passes".into(), |red| {
                format!("The check {} fails", red.name)
            });
        self.outbox.push(Op::Status {
            commit: judged.commit.clone(),
            is_green: judged.judgement.is_green(),
            description,
        });
    }

    pub fn post_review(&mut self, title: &str, by: &str, words: &str, requests_changes: bool) {
        let key = Digest::of(format!("{} {}", self.task.id, self.task.history.len()))
            .short()
            .to_owned();
        self.outbox.push(Op::Review {
            key,
            requests_changes,
            body: body::review(title, by, words),
        });
    }

    /// Makes the calls in order, but for a merge. One that may work later stays, and keeps those after it waiting.
    pub async fn flush(&mut self) -> Result<()> {
        while let Some(at) = self
            .outbox
            .iter()
            .position(|op| !matches!(op, Op::Land { .. }))
        {
            let op = self.outbox[at].clone();
            let refused = match self.send(&op).await {
                Err(error @ Error::Forge(greenlit_forge::Error::Refused(_)))
                    if self.desk.connected.initialized() =>
                {
                    Some(error)
                }
                sent => sent.map(|()| None)?,
            };
            self.outbox.remove(at);
            match refused {
                Some(error)
                    if op == Op::Open
                        && self.task.pull.is_none()
                        && !self.task.status.is_over() =>
                {
                    self.block(
                        Cause::Forge,
                        format!("The pull request could not be opened: {error}"),
                        "greenlit",
                        "the forge's refusal",
                    );
                }
                refused => self
                    .desk
                    .wait_on(&self.task.id, refused.map_or(Ok(()), Err)),
            }
            self.save()?;
        }
        Ok(())
    }

    async fn send(&mut self, op: &Op) -> Result<()> {
        let (forge, team, task) = (self.desk.forge().await?, &self.desk.team, &self.task);
        match (op, task.pull.as_ref().map(|pull| pull.number)) {
            (Op::Open, Some(number)) if forge.pull(number).await?.state != PullState::Open => {}
            (Op::Open, number) => {
                // What a person has taken off the pull request is not put back.
                let names = |key| {
                    if number.is_none() {
                        team.names(key)
                    } else {
                        Vec::new()
                    }
                };
                let new = NewPull {
                    head: task.branch.clone(),
                    base: task.base.clone(),
                    title: self.title(),
                    body: self.body()?,
                    is_draft: team.is_on("draft"),
                    labels: names("labels"),
                    reviewers: names("reviewers"),
                };
                let (pull, notes) = forge.open_pull(&new).await?;
                if !notes.is_empty() {
                    self.desk.wait_on(
                        &task.id,
                        Err(Error::refused(notes.join("; "), "see `greenlit team`")),
                    );
                }
                self.task.pull = Some(Pull {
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
            (Op::Review { .. } | Op::Close, None) | (Op::Land { .. }, _) => {}
        }
        Ok(())
    }
}
