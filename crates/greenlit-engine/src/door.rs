//! What a person can do about a run. Each decision is one more entry in its journal, and none changes a verdict.

use std::time::Duration;

use greenlit_core::door::{Status, Verb};
use greenlit_core::event::{Decision, Entry, Event, JOURNAL_VERSION};
use greenlit_core::ids::RunId;
use greenlit_core::state::RunState;
use greenlit_git::files;
use jiff::Timestamp;

use crate::journal::{self, Journal};
use crate::owner::message;
use crate::playbook::Heard;
use crate::{Engine, Error, Observer, Result, Run, repositories, run_branch};

/// Long enough for a reader that is only asking whether the run has an owner.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
const HALT_PATIENCE: Duration = Duration::from_mins(2);

/// A run whose journal this process has locked.
pub(crate) struct Held {
    pub journal: Journal,
    pub run: Run,
    pub entries: u64,
}

impl Held {
    /// Records something that takes none of the run's time.
    pub fn record(&mut self, event: Event, observer: Observer<'_>) -> Result<()> {
        let elapsed_ms = self.run.state.elapsed.as_millis() as u64;
        let entry = Entry {
            v: JOURNAL_VERSION,
            seq: self.entries + 1,
            at: Timestamp::now(),
            elapsed_ms,
            event,
        };
        self.append(&entry)
            .map(|()| observer(&entry, &self.run.state))
    }

    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        self.journal.append(entry)?;
        self.entries += 1;
        self.run.state.apply(entry);
        Ok(())
    }

    pub fn decide(mut self, decision: Decision) -> Result<Run> {
        self.record(Event::Decided { decision }, &|_, _| {})?;
        Ok(Run::of(self.run.state, false))
    }
}

pub(crate) fn cannot(verb: Verb, run: &Run) -> Error {
    let (id, verbs) = (run.id(), run.verbs());
    let stands = match (run.status, run.state.outcome()) {
        (Status::Waiting | Status::Paused, Some(outcome)) => format!("it ended {outcome}"),
        (Status::Running, _) => "it is running".into(),
        (Status::Expired, _) => "its pause has expired".into(),
        (status, _) => format!("it was {status}"),
    };
    if run.status == Status::Running && run.state.handover.is_some() && verb == Verb::Resume {
        return Error::refused(
            format!("run {id} is running on the fleet"),
            format!("leave out --here, or first: greenlit halt {id}"),
        );
    } else if let Some(terms) = run
        .state
        .request
        .task
        .as_ref()
        .filter(|_| !run.is_returned())
    {
        let what = format!("cannot {verb} run {id}: it is part of task {}", terms.task);
        return Error::refused(
            what,
            format!("`greenlit task status {}` says what can follow", terms.task),
        );
    }
    let remedy = match verbs
        .iter()
        .map(|verb| format!("`{verb}`"))
        .collect::<Vec<_>>()
    {
        verbs if verbs.is_empty() => format!("`greenlit show {id}` says what was decided"),
        verbs => format!("what can follow: {}", verbs.join(", ")),
    };
    Error::refused(format!("cannot {verb} run {id}: {stands}"), remedy)
}

impl Engine {
    /// Locks a run for a verb, if the door's table allows that verb now.
    pub(crate) async fn hold(&self, id: &RunId, verb: Verb) -> Result<Held> {
        self.as_owner()?;
        let held = self.take(id, verb).await?;
        if held.run.verbs().contains(&verb) {
            Ok(held)
        } else {
            Err(cannot(verb, &held.run))
        }
    }

    pub(crate) async fn take(&self, id: &RunId, verb: Verb) -> Result<Held> {
        let file = self.home.journal(id);
        let is_the_fleets =
            |state: &RunState| state.handover.is_some() && crate::fleet::is_ordered(&file);
        let taken = Journal::take(&file, LOCK_PATIENCE).await?;
        let Some((journal, reader)) =
            taken.filter(|(_, reader)| !reader.state.as_ref().is_some_and(is_the_fleets))
        else {
            return Err(match self.show(id)? {
                run if run.status == Status::Running => cannot(verb, &run),
                _ => Error::refused(
                    format!("another command is deciding about run {id}"),
                    "try again when it is done",
                ),
            });
        };
        let run =
            Run::of(reader.state.ok_or_else(|| self.never_started(id))?, false).with_delivery(self);
        Ok(Held {
            journal,
            run,
            entries: reader.entries,
        })
    }

    /// Asks the run's owner to stop, and waits until it has.
    pub async fn halt(&self, id: &RunId) -> Result<Run> {
        self.as_owner()?;
        let run = self.show(id)?;
        match run.status {
            Status::Running => self.ask_to_halt(id).await?,
            Status::Interrupted if run.state.handover.is_some() => self.recall(id).await?,
            _ => return Err(cannot(Verb::Halt, &run)),
        }
        self.show(id)
    }

    pub(crate) async fn ask_to_halt(&self, id: &RunId) -> Result<()> {
        let stopped = async {
            while journal::is_owned(&self.home.journal(id)) {
                // Asked again each time: an owner that is just starting clears what was asked of the one before.
                files::write_whole(&self.home.halt_request(id), b"")?;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            files::remove(&self.home.halt_request(id))
        };
        let late = |_| {
            Error::refused(
                format!("run {id} has not stopped yet"),
                "the request stands; try `greenlit watch`",
            )
        };
        Ok(tokio::time::timeout(HALT_PATIENCE, stopped)
            .await
            .map_err(late)??)
    }

    /// Sets a run aside, halting it first if it is running.
    pub async fn pause(&self, id: &RunId) -> Result<Run> {
        match self.show(id)? {
            run if run.status == Status::Paused => return Ok(run),
            run if run.status == Status::Running && run.state.request.task.is_none() => {
                drop(self.halt(id).await?)
            }
            _ => {}
        }
        self.hold(id, Verb::Pause).await?.decide(Decision::Pause)
    }

    pub async fn reject(&self, id: &RunId, reason: &str) -> Result<Run> {
        let reason = message(reason, "a rejection needs a reason")?;
        let held = self.hold(id, Verb::Reject).await?;
        let state = &held.run.state;
        // A checkout that is gone has no branch to delete, and its runs can still be closed.
        let repo = repositories::of_run(self, &state.request)
            .await
            .ok()
            .filter(|_| state.candidate.is_some());
        let Some(repo) = repo else {
            return held.decide(Decision::Reject { reason });
        };
        self.hear(&repo, id, Heard::Rejected).await?;
        // The decision comes first, so that no crash leaves a green at its door without its branch.
        let run = held.decide(Decision::Reject { reason })?;
        if self.is_over(&run) {
            run_branch::delete(&repo, &run.state).await?;
        }
        Ok(run)
    }
}
