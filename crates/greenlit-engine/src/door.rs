//! What a person can do about a run. Each decision is one more entry in its journal, and none changes a verdict.

use std::path::Path;
use std::time::Duration;

use greenlit_core::door::{Status, Verb};
use greenlit_core::event::{Decision, Entry, Event, JOURNAL_VERSION};
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Judgement, Request};
use greenlit_core::state::RunState;
use greenlit_git::{Merge, Repo, files};
use greenlit_sandbox::Sandbox;
use jiff::Timestamp;

use crate::journal::{self, Journal};
use crate::owner::message;
use crate::run::{Recorder, Runner, Stop};
use crate::{Controls, Engine, Error, Observer, Result, Run};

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
        let entry = Entry { v: JOURNAL_VERSION, seq: self.entries + 1, at: Timestamp::now(), elapsed_ms, event };
        self.journal.append(&entry)?;
        self.entries += 1;
        self.run.state.apply(&entry);
        observer(&entry, &self.run.state);
        Ok(())
    }

    pub fn decide(mut self, decision: Decision) -> Result<Run> {
        self.record(Event::Decided { decision }, &|_, _| {})?;
        Ok(Run::of(self.run.state, false))
    }
}

fn cannot(verb: Verb, run: &Run) -> Error {
    let (id, verbs) = (run.id(), run.verbs());
    let stands = match (run.status, run.state.outcome()) {
        (Status::Waiting | Status::Paused, Some(outcome)) => format!("it ended {outcome}"),
        (Status::Running, _) => "it is running".into(),
        (Status::Expired, _) => "its pause has expired".into(),
        (status, _) => format!("it was {status}"),
    };
    let remedy = match verbs.iter().map(|verb| format!("`{verb}`")).collect::<Vec<_>>() {
        verbs if verbs.is_empty() => format!("`greenlit show {id}` says what was decided"),
        verbs => format!("what can follow: {}", verbs.join(", ")),
    };
    Error::refused(format!("cannot {verb} run {id}: {stands}"), remedy)
}

impl Engine {
    /// Locks a run for a verb, if the door's table allows that verb now.
    pub(crate) async fn hold(&self, id: &RunId, verb: Verb) -> Result<Held> {
        self.as_owner()?;
        let Some((journal, reader)) = Journal::take(&self.home.journal(id), LOCK_PATIENCE).await? else {
            return Err(match self.show(id)? {
                run if run.status == Status::Running => cannot(verb, &run),
                _ => Error::refused(format!("another command is deciding about run {id}"), "try again when it is done"),
            });
        };
        let run = Run::of(reader.state.ok_or_else(|| self.never_started(id))?, false);
        if run.verbs().contains(&verb) {
            Ok(Held { journal, run, entries: reader.entries })
        } else {
            Err(cannot(verb, &run))
        }
    }

    /// Asks the run's owner to stop, and waits until it has.
    pub async fn halt(&self, id: &RunId) -> Result<Run> {
        self.as_owner()?;
        let run = self.show(id)?;
        if run.status != Status::Running {
            return Err(cannot(Verb::Halt, &run));
        }
        let stopped = async {
            while journal::is_owned(&self.home.journal(id)) {
                // Asked again each time: an owner that is just starting clears what was asked of the one before.
                files::write_whole(&self.home.halt_request(id), b"")?;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            files::remove(&self.home.halt_request(id))
        };
        let late =
            |_| Error::refused(format!("run {id} has not stopped yet"), "the request stands; try `greenlit watch`");
        tokio::time::timeout(HALT_PATIENCE, stopped).await.map_err(late)??;
        self.show(id)
    }

    /// Sets a run aside, halting it first if it is running.
    pub async fn pause(&self, id: &RunId) -> Result<Run> {
        match self.show(id)? {
            run if run.status == Status::Paused => return Ok(run),
            run if run.status == Status::Running => drop(self.halt(id).await?),
            _ => {}
        }
        self.hold(id, Verb::Pause).await?.decide(Decision::Pause)
    }

    pub async fn reject(&self, id: &RunId, reason: &str) -> Result<Run> {
        let reason = message(reason, "a rejection needs a reason")?;
        let held = self.hold(id, Verb::Reject).await?;
        let request = &held.run.state.request;
        // A checkout that is gone has no branch to delete, and its runs can still be closed.
        if let (Ok(repo), Some(candidate)) = (self.repo(&request.repo).await, &held.run.state.candidate) {
            repo.delete_branch(&request.branch(), &candidate.commit).await?;
        }
        held.decide(Decision::Reject { reason })
    }

    /// Brings a green run's commit onto the branch that is checked out. If that has moved, the result is judged first.
    pub async fn accept(&self, id: &RunId, controls: Controls<'_>) -> Result<Run> {
        if let run @ Run { status: Status::Accepted, .. } = self.show(id)? {
            return Ok(run);
        }
        let held = self.hold(id, Verb::Accept).await?;
        let (state, request) = (&held.run.state, &held.run.state.request);
        let green = state.green_commit().ok_or_else(|| cannot(Verb::Accept, &held.run))?;
        let repo = self.repo(&request.repo).await?;
        let detached = || Error::refused("no branch is checked out", "switch to the branch that should get the change");
        let (branch, head) = (repo.current_branch().await?.ok_or_else(detached)?, repo.head().await?);
        if repo.is_ancestor(green, &head).await? {
            let commit = green.clone();
            return held.decide(Decision::Accept { commit, branch, again: None });
        }
        refuse_over_unsaved(&repo, state).await?;
        let commit =
            if head == request.baseline { green.clone() } else { replay(&repo, request, green, &head).await? };
        let again = match state.judgement_of(&repo.tree_of(&commit).await?) {
            Some(judgement) if judgement.is_green() => None,
            _ => Some(self.judge_on(&repo, request, (&branch, &head), &commit, controls).await?),
        };
        if repo.current_branch().await?.as_ref() != Some(&branch) || repo.head().await? != head {
            return Err(Error::refused("the checkout moved while the change was being judged", "accept it again"));
        }
        let in_the_way = |error: greenlit_git::Error| Error::refused(error.to_string(), SAVE_FIRST);
        repo.fast_forward(&commit).await.map_err(in_the_way)?;
        held.decide(Decision::Accept { commit, branch, again })
    }

    /// The run's close, on the change as it would land. The branch's own head is the baseline.
    async fn judge_on(
        &self,
        repo: &Repo,
        request: &Request,
        (branch, head): (&str, &ObjectId),
        commit: &ObjectId,
        controls: Controls<'_>,
    ) -> Result<Judgement> {
        let backend = controls.backend.unwrap_or(request.backend);
        let sandbox = Sandbox::open(backend, &self.variables).await?;
        let request = Request { seed: commit.clone(), baseline: head.clone(), backend, ..request.clone() };
        let (state, cancel) = (RunState::new(request.clone(), Timestamp::now()), controls.halt.child_token());
        let recorder = Recorder::new(state, 0, &|_| Ok(()), controls.observer, cancel.clone());
        let host = self.host(&request.run, repo, &sandbox);
        let runner = Runner { request: &request, host: &host, recorder: &recorder, cancel };
        let verdict = runner.judge_alone(commit, "accept").await;
        self.keep_disk_bounded();
        match verdict {
            Ok(verdict) if verdict.is_green() => Ok(verdict.into_record()),
            Ok(verdict) => Err(Error::RedOnBranch { branch: branch.into(), judgement: verdict.into_record().into() }),
            Err(Stop::Red(outcome, reason)) => Err(Error::Stopped { outcome, reason }),
            Err(Stop::Cancelled) => {
                Err(Error::Stopped { outcome: Outcome::Halted, reason: "nothing was accepted".into() })
            }
        }
    }
}

const SAVE_FIRST: &str = "commit or stash your changes, and accept again";

/// git would refuse too, but only after the close had been run again.
async fn refuse_over_unsaved(repo: &Repo, state: &RunState) -> Result<()> {
    let changes = state.candidate.iter().flat_map(|candidate| &candidate.changes.first);
    let changed: Vec<&Path> = changes.map(|change| Path::new(&change.path)).collect();
    match repo.unsaved().await?.iter().find(|unsaved| changed.contains(&unsaved.as_path())) {
        Some(path) => Err(Error::refused(format!("you have unsaved changes to {}", path.display()), SAVE_FIRST)),
        None => Ok(()),
    }
}

async fn replay(repo: &Repo, request: &Request, green: &ObjectId, head: &ObjectId) -> Result<ObjectId> {
    match repo.replay(&request.baseline, green, head).await? {
        // The branch has the change already.
        Merge::Clean(commit) if repo.tree_of(&commit).await? == repo.tree_of(head).await? => Ok(head.clone()),
        Merge::Clean(commit) => Ok(commit),
        Merge::Conflict(causes) => Err(Error::refused(
            format!("the change conflicts with what your branch has gained since: {}", causes.join(", ")),
            format!("run the job again from here, or merge `{}` by hand", request.branch()),
        )),
    }
}
