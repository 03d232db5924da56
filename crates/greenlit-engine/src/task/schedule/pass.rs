//! One pass over what is due. Passes may overlap, in one process or in several: each routine has a lock.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use std::time::Duration;

use greenlit_core::door::Status;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_core::text;
use greenlit_git::files;
use greenlit_notify::{Digest, Kind};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use tokio::sync::{Mutex, MutexGuard, Semaphore};
use tokio::time::Instant;

use super::Routine;
use crate::digests::blank;
use crate::task::store::Store;
use crate::task::{Desk, Presence};
use crate::{Controls, Cost, Engine, Error, Result, Run, quoted, repositories};

/// So many in a row pause a job.
const MOST_FAILURES: u32 = 3;
/// A forge that is out of reach, as it is when a laptop wakes, is tried again this often before that is a failure.
const MOST_RETRIES: u32 = 12;
const RETRY_AFTER: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy)]
pub struct Pace {
    pub parallel: usize,
    /// Between two starts.
    pub stagger: Duration,
}

pub struct Scheduler<'a> {
    pub(super) engine: &'a Engine,
    pub(super) controls: Controls<'a>,
    pub(super) presence: Presence,
    pub(super) tell: &'a dyn Fn(&str),
    stagger: Duration,
    seats: Semaphore,
    /// Held until a run has its money, so that the order of a pass is the order at the caps.
    turnstile: Mutex<()>,
    last_start: Cell<Option<Instant>>,
    /// The routines that some pass of this process has in hand, or in its queue.
    taken: RefCell<BTreeSet<String>>,
}

/// What became of one routine in one pass.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Visit {
    pub job: String,
    pub repo: String,
    pub run: Option<RunId>,
    pub outcome: Option<Outcome>,
    pub cost: Option<Cost>,
    pub end: End,
    pub what: String,
    pub is_paused: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    /// Its pull request is new, or has changed.
    Proposed,
    /// There was nothing new to propose.
    Quiet,
    /// It is green, and only a person can get it any further.
    Held,
    Failed,
    Skipped,
    /// It goes on in a later pass.
    Postponed,
}

impl Engine {
    pub async fn scheduler<'a>(
        &'a self,
        pace: Pace,
        tell: &'a dyn Fn(&str),
        controls: Controls<'a>,
    ) -> Result<Scheduler<'a>> {
        self.as_owner()?;
        let (presence, seats) = (Presence::new(self).await?, Semaphore::new(pace.parallel));
        Ok(Scheduler {
            engine: self,
            controls,
            presence,
            tell,
            stagger: pace.stagger,
            seats,
            turnstile: Mutex::default(),
            last_start: Cell::default(),
            taken: RefCell::default(),
        })
    }
}

fn is_out_of_reach(error: &Error) -> bool {
    matches!(
        error,
        Error::Forge(greenlit_forge::Error::Unavailable { .. })
            | Error::Git(greenlit_git::Error::Remote(_))
    )
}

impl Scheduler<'_> {
    /// Runs all that is due, what a cap has skipped first, and queues one digest for each job that has news.
    pub async fn pass(&self) -> Result<Vec<Visit>> {
        let (engine, now) = (self.engine, Timestamp::now());
        let Some(store) = &engine.shared_store()? else {
            return Ok(Vec::new());
        };
        // One that cannot be followed fails at its own turn, and holds up no other.
        _ = repositories::follow_moves(engine, None).await;
        let mut due = engine.routines()?;
        due.retain(|routine| routine.is_due(now) && self.taken.borrow_mut().insert(routine.key()));
        due.sort_by_key(|routine| {
            (
                routine.course.run.is_none(),
                routine.course.skipped.unwrap_or(Timestamp::MAX),
                routine.next(),
            )
        });
        let visit = async |routine: Routine| {
            let (key, visit) = (routine.key(), self.visit(store, routine).await);
            self.taken.borrow_mut().remove(&key);
            visit
        };
        let visits = futures::future::join_all(due.into_iter().map(visit)).await;
        let mut by_job: BTreeMap<String, Vec<(Routine, Visit)>> = BTreeMap::new();
        let (done, failed): (Vec<_>, Vec<_>) = visits
            .into_iter()
            .filter_map(Result::transpose)
            .partition(Result::is_ok);
        let all: Vec<Visit> = done
            .iter()
            .flatten()
            .map(|(_, visit)| visit.clone())
            .collect();
        done.into_iter()
            .flatten()
            .for_each(|done| by_job.entry(done.1.job.clone()).or_default().push(done));
        by_job
            .values()
            .try_for_each(|visits| self.announce(store, visits, now))?;
        failed
            .into_iter()
            .try_for_each(|failed| failed.map(drop))
            .map(|()| all)
    }

    /// `None` where there is nothing to tell: the pass was halted, another has the routine, or a cap still holds it back.
    async fn visit(&self, store: &Store, routine: Routine) -> Result<Option<(Routine, Visit)>> {
        let (Ok(_seat), turn) = (self.seats.acquire().await, self.turnstile.lock().await) else {
            return Ok(None);
        };
        let Some(_lock) = files::try_lock(&self.engine.home.schedule_lock(&routine.key()))? else {
            return Ok(None);
        };
        let routine = store
            .routine(&routine.repo_id, routine.name())?
            .filter(|routine| routine.is_due(Timestamp::now()));
        let Some(mut routine) = routine.filter(|_| !self.controls.halt.is_cancelled()) else {
            return Ok(None);
        };
        let (mut run, was_skipped) = (None, routine.course.skipped.is_some());
        let ended = self.carry_out(store, &mut routine, turn, &mut run).await;
        let retries = routine.course.retry.map_or(0, |(count, _)| count) + 1;
        let (end, what) = match ended {
            Err(_) if self.controls.halt.is_cancelled() => return Ok(None),
            Err(Error::Stopped {
                outcome: Outcome::CapHalt,
                reason,
            }) if run.is_none() => (End::Skipped, reason),
            Err(error) if is_out_of_reach(&error) && retries <= MOST_RETRIES => (
                End::Postponed,
                format!("{error}. It is tried again in 5 minutes."),
            ),
            Err(error) => (
                End::Failed,
                [Some(error.to_string()), error.remedy()]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join("; "),
            ),
            Ok(ended) => ended,
        };
        if end == End::Skipped && was_skipped {
            return Ok(None);
        }
        let (now, what) = (Timestamp::now(), text::one_line(&what, 600));
        store.change_routine(&mut routine, |Routine { served, course, .. }| {
            (course.last, course.retry) =
                (Some(what.clone()), (end == End::Postponed).then(|| (retries, now + RETRY_AFTER)));
            if end == End::Skipped {
                course.skipped.get_or_insert(now);
            } else if end != End::Postponed {
                // Times that passed while it ran are missed, so that a slow job does not run back to back.
                (*served, course.run, course.skipped) = (Some(now), None, None);
                course.failures = if matches!(end, End::Failed | End::Held) { course.failures + 1 } else { 0 };
            }
            if course.failures >= MOST_FAILURES {
                course.paused = Some(format!(
                    "It failed, or could not be delivered, {MOST_FAILURES} times in a row. The last time: {what}"
                ));
            }
        })?;

        let visit = Visit {
            job: routine.name().to_string(),
            repo: routine.place(),
            run: run.as_ref().map(|run: &Run| run.id().clone()),
            outcome: run.as_ref().and_then(|run| run.state.outcome()),
            cost: run.map(|run| run.state.spend().into()),
            end,
            what,
            is_paused: routine.course.paused.is_some(),
        };
        (self.tell)(&format!(
            "{} in {}: {}{}",
            visit.job,
            visit.repo,
            visit.what,
            if visit.is_paused {
                " It is paused."
            } else {
                ""
            }
        ));
        Ok(Some((routine, visit)))
    }

    async fn carry_out(
        &self,
        store: &Store,
        routine: &mut Routine,
        turn: MutexGuard<'_, ()>,
        ran: &mut Option<Run>,
    ) -> Result<(End, String)> {
        let engine = self.engine;
        let begun = routine
            .course
            .run
            .as_ref()
            .and_then(|id| engine.show(id).ok());
        if begun.is_none() {
            engine.has_room_for(routine.job.budget)?;
        }
        let desk = &engine
            .desk(&routine.root, self.controls)
            .await?
            .with_presence(&self.presence);
        let run = match begun {
            // The scheduler was stopped while it ran.
            Some(run) if engine.can_rejoin(&run) => {
                drop(turn);
                engine.rejoin(run.id(), self.controls).await?
            }
            Some(run)
                if run.status == Status::Interrupted
                    || (run.status == Status::Waiting
                        && run.state.outcome() == Some(Outcome::Halted)) =>
            {
                drop(turn);
                engine.resume(run.id(), self.controls).await?
            }
            Some(run) => run,
            None => self.start(desk, store, routine, turn).await?,
        };
        let (run, id) = (&*ran.insert(run.clone()), run.id());
        let (outcome, reason) = run
            .state
            .ended
            .clone()
            .unwrap_or((Outcome::Halted, String::new()));
        match outcome {
            _ if self.controls.halt.is_cancelled() => Err(crate::task::drive::halted()),
            Outcome::AlreadyGreen => Ok((End::Quiet, "already-green.".into())),
            Outcome::Green
                if matches!(
                    run.status,
                    Status::Waiting | Status::Paused | Status::Delivered
                ) =>
            {
                desk.propose(store, routine, run).await
            }
            Outcome::Green | Outcome::Halted => {
                Ok((End::Quiet, format!("run {id} is in a person's hands.")))
            }
            _ => Ok((End::Failed, format!("run {id} ended {outcome}. {reason}"))),
        }
    }

    async fn start(
        &self,
        desk: &Desk<'_>,
        store: &Store,
        routine: &mut Routine,
        turn: MutexGuard<'_, ()>,
    ) -> Result<Run> {
        let (engine, repo, controls) = (self.engine, &desk.repo, self.controls);
        if let Some(last) = self.last_start.get() {
            controls
                .halt
                .run_until_cancelled(tokio::time::sleep_until(last + self.stagger))
                .await
                .ok_or_else(crate::task::drive::halted)?;
        }
        let (file, approval) = desk
            .signed(&routine.file)
            .await
            .map_err(|error| match error {
                Error::Unapproved { why, .. } => {
                    Error::refused(why, format!("greenlit job add {}", quoted(&routine.file)))
                }
                other => other,
            })?;
        if file.job.name != *routine.name() {
            return Err(Error::refused(
                format!(
                    "{} now holds the job `{}`",
                    routine.file.display(),
                    file.job.name
                ),
                "remove this one, and add that",
            ));
        }
        engine.check_schedulable(&file)?;
        // What a person has said of the last pull request must be known before the playbook is dealt.
        desk.look_at_proposal(store, routine).await?;
        let (seed, venue) = (
            desk.fresh_seed().await?,
            engine
                .venue_to_work(&file, &approval, controls.backend)
                .await?,
        );
        let request = venue.host(Request {
            job_file: Some(file.path.clone()),
            hidden: file.hidden.hashes(),
            signer: approval.signer,
            planned: venue.wants_a_plan(&file.job),
            scheduled: true,
            mended: routine
                .course
                .mended
                .clone()
                .filter(|mended| mended.seed == seed && routine.job.hash() == file.job.hash()),
            ..Request::new(
                engine.new_id()?,
                file.job.clone(),
                repo.root(),
                (seed.clone(), seed),
                venue.backend(),
            )
        });
        let ready = engine.ready(&venue, &request, (repo, &file.hidden)).await?;
        // Stored first, so that a crash can neither lose the run nor lead to a second one.
        store.change_routine(routine, |routine| {
            (routine.job, routine.course.run) = (file.job.clone(), Some(request.run.clone()))
        })?;
        let held = engine.create(repo, request, controls).await?;
        self.last_start.set(Some(Instant::now()));
        drop(turn);
        engine.drive(held, Vec::new(), ready, controls).await
    }

    fn announce(&self, store: &Store, visits: &[(Routine, Visit)], at: Timestamp) -> Result<()> {
        let lines = |is_it: &dyn Fn(&Visit) -> bool| -> Vec<String> {
            visits
                .iter()
                .filter(|(_, visit)| is_it(visit))
                .map(|(_, visit)| format!("{}: {}", visit.repo, visit.what))
                .collect()
        };
        let (proposed, amiss) = (
            lines(&|visit| visit.end == End::Proposed),
            lines(&|visit| matches!(visit.end, End::Held | End::Failed | End::Skipped)),
        );
        if (proposed.is_empty() && amiss.is_empty()) || self.engine.channels()?.is_empty() {
            return Ok(());
        }
        let (job, paused) = (
            &visits[0].0.job,
            visits
                .iter()
                .filter(|(_, visit)| visit.is_paused)
                .map(|(_, visit)| &*visit.repo)
                .collect::<Vec<_>>(),
        );
        let spend = visits
            .iter()
            .filter_map(|(_, visit)| visit.cost)
            .fold(greenlit_core::money::Spend::NOTHING, |sum, cost| {
                sum + cost.into()
            });
        let sum = format!(
            "Of {}: {} proposed, {} amiss. Cost: {spend}.",
            text::count(visits.len(), "run"),
            proposed.len(),
            amiss.len()
        );
        let digest = Digest {
            version: 1,
            what_landed: proposed,
            evidence: [sum].into_iter().chain(amiss).collect(),
            what_halted: if paused.is_empty() {
                String::new()
            } else {
                format!("The job has paused itself in {}.", paused.join(", "))
            },
            next_step: if paused.is_empty() {
                "greenlit inbox".into()
            } else {
                format!("Mend it, and then: greenlit job resume {}", job.name)
            },
            how_to_stop: format!("greenlit job pause {}", job.name),
            ..blank(
                format!("job-{}-{}", job.name, at.as_millisecond()),
                Kind::Schedule,
                job.name.as_str(),
                &text::one_line(&job.goal, 200),
            )
        };
        store
            .together(|| self.engine.enqueue(store, digest, job))
            .map(drop)
    }
}
