//! Several candidates for one job, side by side. Each is a run of its own, with an equal part of the budget.

use std::time::Duration;

use futures::future::join_all;
use greenlit_core::Logged;
use greenlit_core::best_of::{BestOf, Standing, rank};
use greenlit_core::door::{Status, Verb};
use greenlit_core::event::{Decision, Entry, Event};
use greenlit_core::ids::RunId;
use greenlit_core::job::{Job, Provider};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_git::Repo;
use greenlit_runner::live_run::LiveRun;
use greenlit_runner::recorder::Recorder;
use greenlit_runner::rivals;
use greenlit_sandbox::Sandbox;
use greenlit_store::{Home, Owner, Profile, Run, caps, config, records};
use greenlit_trust::{JobFile, admission};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::controls::Controls;
use crate::launch::{self, NewRun, Seeded};
use crate::start::{self, Start};
use crate::venue::Venue;
use crate::{digests, host, locking, workers};

/// For the first candidate to renew a stored login, since a refresh token works only once.
const HEAD_START: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Contest {
    pub candidates: u8,
    /// Otherwise the first green stops the others.
    pub waits_for_all: bool,
}

/// Held until the candidates have been compared.
fn lock_of(home: &Home, best_of: &BestOf) -> std::path::PathBuf {
    home.schedule_lock(&format!("candidates-{}", best_of.runs[0]))
}

/// Whether it is one of several that have not been compared yet.
pub fn is_contested(home: &Home, run: &Run) -> bool {
    run.state
        .request
        .best_of
        .iter()
        .any(|best_of| files::is_locked(&lock_of(home, best_of)))
}

/// Refuses a job whose candidates could disturb each other.
pub fn check(profile: &Profile, job: &Job) -> Result<()> {
    let (what, remedy) = if job.stands_alone() {
        (
            "each candidate would make the job's calls of MCP tools again",
            "run it without --best-of",
        )
    } else if !job.shared_state().is_empty() {
        (
            "the candidates would share what is behind the job's host ports or sockets",
            "make that a `service`, or run it without --best-of",
        )
    } else if profile.is_with_the_fleet() {
        (
            "candidates run on one machine, and not on the fleet",
            "add --here",
        )
    } else {
        return Ok(());
    };
    Err(Error::refused(what, remedy))
}

/// Gives the candidate that ranks first. Only a person asks for this, because each has the job's attempts and time.
pub async fn run(
    owner: Owner<'_>,
    repo: &Repo,
    file: &JobFile,
    contest: Contest,
    controls: Controls<'_>,
) -> Result<Run> {
    let profile = owner.profile();
    check(profile, &file.job)?;
    let approvals = &[admission::admit(&profile.home, repo, file).await?];
    caps::has_room_for(&profile.home, file.job.budget)?;
    let new = NewRun {
        repo,
        job: &file.job,
        file: Some(file),
        approvals,
        worker: None,
    };
    let Seeded {
        venue,
        approval,
        request,
        notes,
    } = launch::seeded(profile, new, None, controls).await?;
    let Venue::Here { sandbox, .. } = &venue else {
        unreachable!("a fleet has been refused")
    };
    let runs = (0..contest.candidates).map(|_| records::new_id(&profile.home));
    let best_of = BestOf {
        runs: runs.collect::<Result<_>>()?,
        share: file.job.budget.part(contest.candidates.into()),
    };

    let _going = files::lock(&lock_of(&profile.home, &best_of)).await?;
    let stop = &controls.halt.child_token();
    let is_measured = CancellationToken::new();
    let has_answered = CancellationToken::new();
    let observer = |entry: &Entry, state: &RunState| {
        if matches!(entry.event, Event::TurnStarted { .. }) {
            is_measured.cancel();
        } else if matches!(
            entry.event,
            Event::Progress { .. } | Event::Spent { .. } | Event::TurnEnded { .. }
        ) {
            has_answered.cancel();
        }
        (controls.observer)(entry, state);
    };
    let candidate = async |id: &RunId| {
        let is_first = best_of.number(id) == 1;
        if !is_first {
            stop.run_until_cancelled(is_measured.cancelled()).await;
            if matches!(file.job.provider, Provider::Agent(_)) {
                stop.run_until_cancelled(tokio::time::timeout(
                    HEAD_START,
                    has_answered.cancelled(),
                ))
                .await;
            }
        }
        if stop.is_cancelled() && !is_first {
            return Ok(None);
        }
        // Each has a conversation of its own.
        let worker = workers::lineup(profile, &file.job)?;
        let venue = &Venue::Here {
            sandbox: sandbox.clone(),
            worker,
            why: None,
        };
        let request = Request {
            run: id.clone(),
            best_of: Some(best_of.clone()),
            ..request.clone()
        };
        let new = Start {
            repo,
            venue,
            approval,
            request,
            hidden: &file.hidden,
            notes: notes.clone(),
        };
        let controls = Controls {
            observer: &observer,
            halt: stop,
            ..controls
        };
        Box::pin(start::start(
            profile,
            new,
            async { Ok(()) },
            || Ok(()),
            controls,
        ))
        .await
        .map(Some)
    };
    let each = best_of.runs.iter().map(async |id| {
        let ended = candidate(id).await;
        let outcome = ended.iter().flatten().find_map(|run| run.state.outcome());
        // The others were stopped already, unless it was a person who halted this one.
        let is_won = outcome == Some(Outcome::Green) && !contest.waits_for_all;
        if is_won || outcome == Some(Outcome::Halted) || !is_measured.is_cancelled() {
            stop.cancel();
        }
        ended
    });
    let mut ended = join_all(each).await.into_iter();
    let mut runs: Vec<Run> = ended.next().transpose()?.flatten().into_iter().collect();
    let mut troubles = Vec::new();
    for other in ended {
        match other {
            Ok(run) => runs.extend(run),
            Err(error) => troubles.push(format!("A candidate could not be run: {error}")),
        }
    }

    let mut standings: Vec<Standing> = runs.iter().map(|run| Standing::of(&run.state)).collect();
    let was_halted = standings.iter().any(|one| one.outcome == Outcome::Halted);
    if contest.waits_for_all && !was_halted {
        let tried = try_on_each_other(
            profile,
            (repo, sandbox, file),
            &runs,
            &mut standings,
            controls,
        )
        .await;
        troubles.extend(tried.err().map(|error| {
            format!("The candidates were not tried with each other's tests: {error}")
        }));
    }
    rank(&mut standings);
    // Where a person halted them with nothing to show, each can be resumed.
    let is_decided = !was_halted || standings[0].outcome == Outcome::Green;
    let best = close(&profile.home, &standings, troubles, is_decided).await?;
    digests::announce(profile, repo, &best.state).or_log("announcing the best candidate");
    Ok(best)
}

async fn try_on_each_other(
    profile: &Profile,
    (repo, sandbox, file): (&Repo, &Sandbox, &JobFile),
    runs: &[Run],
    standings: &mut [Standing],
    controls: Controls<'_>,
) -> Result<()> {
    let usable = runs
        .iter()
        .zip(standings)
        .filter(|(_, one)| one.is_usable());
    let (commits, standings): (Vec<_>, Vec<_>) = usable
        .map(|(run, one)| (run.state.checkpoint().clone(), one))
        .unzip();
    if commits.len() < 2 {
        return Ok(());
    }
    let request = &runs[0].state.request;
    let host = &host::open(
        profile,
        request,
        config::read(&profile.home)?,
        (repo, sandbox, &file.hidden),
    )
    .await?;
    let cancel = controls.halt.child_token();
    let state = RunState::new(request.clone(), Timestamp::now());
    let recorder = &Recorder::new(state, 0, &|_| Ok(()), &|_, _| {}, cancel.clone());
    let live = LiveRun {
        request,
        host,
        recorder,
        cancel,
    };
    let results = Box::pin(rivals::try_on_each_other(&live, &commits)).await?;
    for (one, passes) in standings.into_iter().zip(results) {
        one.others_tried = passes.len();
        one.others_failed = passes.iter().filter(|passed| !**passed).count();
    }
    Ok(())
}

/// Writes the comparison into each journal, and leaves only the first at the door.
async fn close(
    home: &Home,
    standings: &[Standing],
    troubles: Vec<String>,
    is_decided: bool,
) -> Result<Run> {
    let best = &standings[0].run;
    for one in standings
        .iter()
        .filter(|_| standings.len() > 1 || !troubles.is_empty())
    {
        // A person may be deciding about it already.
        let Ok(mut locked) = locking::take(home, &one.run, Verb::Pause).await else {
            continue;
        };
        let notes = troubles.iter().cloned().map(|text| Event::Note { text });
        for event in notes.chain([Event::Compared {
            standings: standings.to_vec(),
        }]) {
            locked.record(event, &|_, _| {})?;
        }
        if is_decided && one.run != *best && locked.run.status == Status::Waiting {
            locked.decide(Decision::Outdone { by: best.clone() })?;
        }
    }
    records::show(home, best)
}

/// The other candidates of a run that have begun.
pub(crate) fn others(home: &Home, run: &Run) -> Vec<Run> {
    let all = run
        .state
        .request
        .best_of
        .iter()
        .flat_map(|best_of| &best_of.runs);
    all.filter(|id| *id != run.id())
        .filter_map(|id| records::show(home, id).ok())
        .collect()
}

/// Once a person has taken one candidate, no other waits for them.
pub async fn close_the_others(home: &Home, taken: &Run) {
    for other in others(home, taken) {
        if let Ok(locked) = locking::take(home, other.id(), Verb::Pause).await
            && matches!(locked.run.status, Status::Waiting | Status::Interrupted)
        {
            locked
                .decide(Decision::Outdone {
                    by: taken.id().clone(),
                })
                .or_log("closing a candidate");
        }
    }
}
