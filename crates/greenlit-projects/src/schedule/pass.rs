//! One pass over what is due. Passes may overlap, in one process or in several: each routine has a
//! lock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::PoisonError;
use std::time::Duration;

use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Mended, Request};
use greenlit_core::text::quoted;
use greenlit_core::{Logged, text};
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_runs::start::Start;
use greenlit_runs::{Controls, handover, resume, start, venue};
use greenlit_store::routines::Routine;
use greenlit_store::{Owner, Run, Store, caps, database, records, repositories, routines};
use greenlit_tasks::{Presence, TaskService, halted};
use jiff::Timestamp;
use tokio::sync::{Mutex, MutexGuard, Semaphore};
use tokio::time::Instant;

use super::announce::announce;
use super::deliver::RoutineDelivery;
use super::register::check_schedulable;
use super::visit::{Log, Turnout, Visit};
use super::{clones, decide, intake};

const ISSUES_EVERY: Duration = Duration::from_mins(1);

/// How fast the scheduler starts runs.
#[derive(Clone, Copy)]
pub struct Throttle {
    pub parallel: usize,
    /// Between two starts.
    pub stagger: Duration,
}

/// When the last run started. It is held until the next has its money, so that the order of a pass
/// is that at the caps.
type StartTurn<'a> = MutexGuard<'a, Option<Instant>>;

pub struct Passes<'a> {
    owner: Owner<'a>,
    controls: Controls<'a>,
    log: Log<'a>,
    stagger: Duration,
    places: Semaphore,
    last_start: Mutex<Option<Instant>>,
    /// The routines that some pass of this process has in hand, or in its queue.
    taken: std::sync::Mutex<BTreeSet<String>>,
    /// When each that takes issues last looked for some.
    looked: std::sync::Mutex<BTreeMap<String, Instant>>,
    passed_over: intake::PassedOver,
}

impl<'a> Passes<'a> {
    pub fn new(owner: Owner<'a>, throttle: Throttle, log: Log<'a>, controls: Controls<'a>) -> Self {
        Self {
            owner,
            controls,
            log,
            stagger: throttle.stagger,
            places: Semaphore::new(throttle.parallel),
            last_start: Mutex::default(),
            taken: Default::default(),
            looked: Default::default(),
            passed_over: Default::default(),
        }
    }

    fn taken(&self) -> std::sync::MutexGuard<'_, BTreeSet<String>> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_rested(&self, routine: &Routine) -> bool {
        let mut looked = self.looked.lock().unwrap_or_else(PoisonError::into_inner);
        let has_rested = looked
            .get(&routine.key())
            .is_none_or(|at| at.elapsed() >= ISSUES_EVERY);
        if has_rested && routine.job.issue_label.is_some() {
            looked.insert(routine.key(), Instant::now());
        }
        has_rested
    }

    async fn take_issues(
        &self,
        store: &Store,
        presence: &Presence,
        routine: &mut Routine,
        label: &str,
    ) -> Result<Option<Turnout>> {
        let tasks = TaskService::open(self.owner.profile(), &routine.root, self.controls)
            .await?
            .with_presence(presence);
        let turnout = Box::pin(intake::take_issues(
            &tasks,
            self.owner,
            routine,
            label,
            &self.passed_over,
        ))
        .await?;
        if routine.course.retry.is_some() {
            store.change_routine(routine, |routine| routine.course.retry = None)?;
        }
        Ok(turnout)
    }

    /// Runs all that is due, and queues one digest for each job that has news.
    pub async fn pass(&self, presence: &Presence) -> Result<Vec<Visit>> {
        let profile = self.owner.profile();
        let now = Timestamp::now();
        let Some(store) = &database::shared(&profile.home)? else {
            return Ok(Vec::new());
        };
        // One that cannot be followed fails at its own turn, and holds up no other.
        repositories::follow_moves(profile, None)
            .await
            .or_log("following the repositories that have moved");
        let mut due = routines::all(&profile.home)?;
        due.retain(|routine| {
            routine.is_due(now) && self.has_rested(routine) && self.taken().insert(routine.key())
        });
        due.sort_by_key(|routine| decide::rank(&routine.course, routine.next()));
        let mut visits = Vec::new();
        for routine in due {
            tracing::debug!(routine = routine.key(), "the scheduler finds it due");
            visits.push(async move {
                let visited = self.visit(store, presence, &routine).await;
                self.taken().remove(&routine.key());
                visited
            });
        }
        let mut done = Vec::new();
        let mut first_error = None;
        for visited in futures::future::join_all(visits).await {
            match visited {
                Ok(visited) => done.extend(visited),
                Err(error) if first_error.is_none() => first_error = Some(error),
                Err(error) => tracing::warn!("a routine's turn failed: {error}"),
            }
        }
        announce(profile, store, &done, now)?;
        first_error.map_or(Ok(done.into_iter().map(|(_, visit)| visit).collect()), Err)
    }

    /// `None` where there is nothing to tell: the pass was halted, another has the routine, or a
    /// cap still holds it back.
    async fn visit(
        &self,
        store: &Store,
        presence: &Presence,
        due: &Routine,
    ) -> Result<Option<(Routine, Visit)>> {
        let key = due.key();
        let Ok(_place) = self.places.acquire().await else {
            return Ok(None);
        };
        let turn = self.last_start.lock().await;
        let Some(_lock) = files::try_lock(&self.owner.profile().home.schedule_lock(&key))? else {
            tracing::debug!(
                routine = key,
                "the scheduler leaves it to the process that has it"
            );
            return Ok(None);
        };
        let stored = store
            .routine(&due.repo_id, due.name())?
            .filter(|routine| routine.is_due(Timestamp::now()));
        let Some(mut routine) = stored.filter(|_| !self.controls.halt.is_cancelled()) else {
            tracing::debug!(
                routine = key,
                "the scheduler is halted, or finds it due no longer"
            );
            return Ok(None);
        };
        let mut run = None;
        let carried_out = match routine.job.issue_label.clone() {
            Some(label) => {
                drop(turn);
                self.take_issues(store, presence, &mut routine, &label)
                    .await
            }
            None => self
                .carry_out(store, presence, &mut routine, turn, &mut run)
                .await
                .map(Some),
        };
        let turnout = match carried_out {
            Ok(turnout) => turnout,
            Err(_) if self.controls.halt.is_cancelled() => None,
            Err(error) => decide::after_an_error(&routine.course, &error, run.is_some()),
        };
        tracing::debug!(
            routine = key,
            "the scheduler ends its turn as {:?}",
            turnout.as_ref().map(|turnout| turnout.end)
        );
        let Some(turnout) = turnout else {
            return Ok(None);
        };
        store.change_routine(&mut routine, |routine| {
            decide::record(
                &mut routine.course,
                &mut routine.served,
                &turnout,
                Timestamp::now(),
            )
        })?;
        let visit = Visit {
            job: routine.name().to_string(),
            repo: routine.place(),
            run: run.as_ref().map(|run| run.id().clone()),
            outcome: run.as_ref().and_then(|run| run.state.outcome()),
            cost: run.map(|run| run.state.spend().into()),
            end: turnout.end,
            what: text::one_line(&turnout.what, 600),
            is_paused: routine.course.paused.is_some(),
        };
        let paused = if visit.is_paused {
            " It is paused."
        } else {
            ""
        };
        (self.log)(&format!(
            "{} in {}: {}{paused}",
            visit.job, visit.repo, visit.what
        ));
        Ok(Some((routine, visit)))
    }

    /// `ran` is given the run, even if its delivery then fails.
    async fn carry_out(
        &self,
        store: &Store,
        presence: &Presence,
        routine: &mut Routine,
        turn: StartTurn<'_>,
        ran: &mut Option<Run>,
    ) -> Result<Turnout> {
        let profile = self.owner.profile();
        // A crash can come between storing a run's id and starting it.
        let begun = routine
            .course
            .run
            .as_ref()
            .and_then(|id| records::show(&profile.home, id).or_log("reading a routine's run"));
        if begun.is_none() {
            caps::has_room_for(&profile.home, routine.job.budget)?;
        }
        let tasks = TaskService::open(profile, &routine.root, self.controls)
            .await?
            .with_presence(presence);
        let run = match begun {
            Some(run) if handover::can_rejoin(profile, &run) => {
                tracing::debug!(run = %run.id(), "the scheduler rejoins a run on the fleet");
                drop(turn);
                handover::rejoin(profile, run.id(), self.controls).await?
            }
            Some(run) if decide::was_cut_short(run.status, run.state.outcome()) => {
                tracing::debug!(run = %run.id(), "the scheduler resumes a run");
                drop(turn);
                resume::resume(self.owner, run.id(), self.controls).await?
            }
            Some(run) => run,
            None => self.start(&tasks, store, routine, turn).await?,
        };
        let run = ran.insert(run);
        if self.controls.halt.is_cancelled() {
            return Err(halted());
        }
        let (outcome, reason) = run
            .state
            .ended
            .clone()
            .unwrap_or((Outcome::Halted, String::new()));
        match decide::after_a_run(run.id(), run.status, outcome, &reason) {
            Some(turnout) => Ok(turnout),
            None => {
                RoutineDelivery::of(&tasks, self.owner)
                    .propose(routine, run)
                    .await
            }
        }
    }

    async fn start(
        &self,
        tasks: &TaskService<'_>,
        store: &Store,
        routine: &mut Routine,
        mut turn: StartTurn<'_>,
    ) -> Result<Run> {
        let profile = self.owner.profile();
        let repo = &tasks.inputs.repo;
        let controls = self.controls;
        if let Some(last) = *turn {
            controls
                .halt
                .run_until_cancelled(tokio::time::sleep_until(last + self.stagger))
                .await
                .ok_or_else(halted)?;
        }
        let (file, approval) =
            tasks
                .jobs
                .of_file(&routine.file)
                .await
                .map_err(|error| match error {
                    Error::Unapproved { why, .. } => {
                        Error::refused(why, format!("greenlit job add {}", quoted(&routine.file)))
                    }
                    other => other,
                })?;
        if file.job.name != *routine.name() {
            let what = format!(
                "{} now holds the job `{}`",
                routine.file.display(),
                file.job.name
            );
            return Err(Error::refused(what, "remove this one, and add that"));
        }
        check_schedulable(&file)?;
        // What a person has said of the last pull request must be known before the playbook is
        // dealt.
        RoutineDelivery::of(tasks, self.owner)
            .look_at_pull(routine)
            .await?;
        let seed = clones::fresh_seed(tasks).await?;
        tracing::debug!(
            routine = routine.key(),
            seed = seed.short(),
            "the scheduler starts a run"
        );
        let venue = venue::to_work(profile, &file, &approval, controls.backend).await?;
        let is_same =
            |mended: &Mended| mended.seed == seed && routine.job.hash() == file.job.hash();
        let id = records::new_id(&profile.home)?;
        let request = Request {
            job_file: Some(file.path.clone()),
            planned: venue.wants_a_plan(&file.job),
            scheduled: true,
            mended: routine.course.mended.clone().filter(is_same),
            ..Request::new(
                id.clone(),
                file.job.clone(),
                repo.root(),
                (seed.clone(), seed.clone()),
                venue.backend(),
            )
        };
        // Stored first, so that a crash can neither lose the run nor lead to a second one.
        let store_its_id = async {
            store.change_routine(routine, |routine| {
                routine.job = file.job.clone();
                routine.course.run = Some(id);
            })
        };
        let pass_the_turn = move || {
            *turn = Some(Instant::now());
            drop(turn);
            Ok(())
        };
        let new = Start {
            repo,
            venue: &venue,
            approval: &approval,
            request,
            hidden: &file.hidden,
            notes: Vec::new(),
        };
        start::start(profile, new, store_its_id, pass_the_turn, controls).await
    }
}
