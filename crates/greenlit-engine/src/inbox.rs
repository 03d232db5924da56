//! Everything on this machine that waits for a person, most urgent first. It is read from the store, and calls no forge.

use std::path::PathBuf;

use greenlit_core::door::Status;
use greenlit_core::outcome::Outcome;
use greenlit_core::text;
use schemars::JsonSchema;
use serde::Serialize;

use crate::digests::{Digest, door_command};
use crate::{Controls, Engine, Result};

/// In the order of urgency.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "WaitingKind")]
pub enum Kind {
    Call,
    Undelivered,
    Job,
    Project,
    Task,
    Run,
    Proposal,
}

#[derive(Serialize)]
pub struct Waiting {
    pub kind: Kind,
    pub id: String,
    /// The checkout to run the command in, where that matters.
    pub repo: Option<String>,
    pub title: String,
    pub what: String,
    pub command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

impl Waiting {
    pub(crate) fn new(
        kind: Kind,
        id: impl ToString,
        title: &str,
        what: String,
        command: String,
    ) -> Self {
        Self {
            kind,
            id: id.to_string(),
            repo: None,
            title: text::one_line(title, 200),
            what,
            command,
            digest: None,
        }
    }
}

impl Engine {
    /// `here` is looked at too, because a task from before checkouts were recorded does not name its own.
    pub async fn inbox(
        &self,
        here: &std::path::Path,
        controls: Controls<'_>,
    ) -> Result<Vec<Waiting>> {
        self.as_owner()?;
        let mut all = Vec::new();
        for delivery in self.deliveries()? {
            let what = format!(
                "Not delivered to {}: {}",
                delivery.channel,
                delivery
                    .failure
                    .as_deref()
                    .unwrap_or("it is still in the outbox")
            );
            let waiting = Waiting::new(
                Kind::Undelivered,
                &delivery.digest.key,
                &delivery.digest.subject(),
                what,
                "greenlit inbox retry".into(),
            );
            all.push(Waiting {
                digest: Some(delivery.digest),
                ..waiting
            });
        }
        let mut seen = Vec::new();
        for routine in self
            .routines()?
            .into_iter()
            .filter(|routine| routine.course.failures > 0)
        {
            let (name, place, last) = (
                routine.name(),
                routine.place(),
                routine.course.last.as_deref().unwrap_or_default(),
            );
            let (what, command) = match &routine.course.paused {
                Some(why) => (
                    format!("It has paused itself in {place}. {why}"),
                    format!("greenlit job resume {name}"),
                ),
                None => (
                    format!("Its last turn in {place} went wrong: {last}"),
                    "greenlit job list".into(),
                ),
            };
            all.push(Waiting::new(
                Kind::Job,
                name,
                &routine.job.goal,
                what,
                command,
            ));
        }
        if self.home.has_tasks() {
            for root in self.checkouts()?.iter().map(PathBuf::as_path).chain([here]) {
                // A checkout that is gone has nothing that could be decided.
                let Ok(desk) = self.desk(root, controls).await else {
                    continue;
                };
                let (id, root) = desk.checkout();
                if !seen.contains(&id) {
                    seen.push(id);
                    all.extend(desk.inbox()?.into_iter().map(|waiting| Waiting {
                        repo: Some(root.to_string_lossy().into()),
                        ..waiting
                    }));
                }
            }
        }
        for summary in self.open_runs()? {
            if summary.status == Status::Running
                && let run = self.show(&summary.run)?
                && let Some(call) = run.state.asking()
            {
                let (what, id) = (format!("It wants to call {}", call.title()), &summary.run);
                all.push(Waiting::new(
                    Kind::Call,
                    id,
                    &run.state.request.job.goal,
                    what,
                    format!("greenlit allow {id} {}", call.number),
                ));
            } else if matches!(summary.status, Status::Waiting | Status::Interrupted)
                && summary.outcome != Some(Outcome::AlreadyGreen)
                && let run = self.show(&summary.run)?
                && let Some(command) = door_command(&run)
            {
                let what = summary
                    .outcome
                    .zip(summary.reason)
                    .map_or("It was interrupted.".into(), |(outcome, reason)| {
                        format!("It ended {outcome}. {reason}")
                    });
                let waiting = Waiting::new(
                    Kind::Run,
                    &summary.run,
                    &run.state.request.job.goal,
                    what,
                    command,
                );
                all.push(Waiting {
                    repo: Some(summary.repo.to_string_lossy().into()),
                    ..waiting
                });
            }
        }
        all.sort_by_key(|waiting| waiting.kind);
        Ok(all)
    }
}
