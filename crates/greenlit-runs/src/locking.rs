//! Locking a run for one of the door's verbs.

use std::time::Duration;

use greenlit_core::approval::Approved;
use greenlit_core::door::{Status, Verb};
use greenlit_core::ids::RunId;
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_store::journal::Journal;
use greenlit_store::{Home, LockedRun, Owner, Run, journal, records};

/// Long enough for a reader that is only asking whether the run has an owner.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

pub fn cannot(verb: Verb, run: &Run) -> Error {
    let id = run.id();
    let verbs = run.verbs();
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

/// Locks a run for a verb, if the door's table allows that verb now.
pub async fn hold(owner: Owner<'_>, id: &RunId, verb: Verb) -> Result<LockedRun> {
    let profile = owner.profile();
    let locked = take(&profile.home, id, verb).await?;
    if !locked.run.verbs().contains(&verb) {
        Err(cannot(verb, &locked.run))
    } else if verb == Verb::Accept
        && locked
            .run
            .state
            .request
            .approved
            .iter()
            .any(Approved::is_deferred)
    {
        let what = format!(
            "run {id} builds on a project's changes to tests, which have not been reviewed"
        );
        Err(Error::refused(
            what,
            "bring its work in through the project, or merge its branch yourself",
        ))
    } else {
        Ok(locked)
    }
}

pub async fn take(home: &Home, id: &RunId, verb: Verb) -> Result<LockedRun> {
    let file = home.journal(id);
    let is_the_fleets = |state: &RunState| state.handover.is_some() && journal::is_ordered(&file);
    let taken = Journal::take(&file, LOCK_PATIENCE).await?;
    let Some((journal, reader)) =
        taken.filter(|(_, reader)| !reader.state.as_ref().is_some_and(is_the_fleets))
    else {
        return Err(match records::show(home, id)? {
            run if run.status == Status::Running => cannot(verb, &run),
            _ => Error::refused(
                format!("another command is deciding about run {id}"),
                "try again when it is done",
            ),
        });
    };
    let run = records::with_delivery(
        home,
        Run::of(
            reader
                .state
                .ok_or_else(|| records::never_started(home, id))?,
            false,
        ),
    );
    Ok(LockedRun {
        journal,
        run,
        entries: reader.entries,
    })
}
