//! `project run`: round after round, until the project is done or needs a person.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use futures::future::BoxFuture;
use greenlit_core::Logged;
use greenlit_core::ids::JobName;
use greenlit_core::outcome::Outcome;
use greenlit_core::project::{Hold, ProjectProgress, RoundProgress, Stop, StopCause};
use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_runner::awake::Awake;
use greenlit_runs::venue;
use greenlit_store::{Owner, Store};
use greenlit_tasks::{Budget, TaskService, halted};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::digest::Digests;
use super::drift::drift;
use super::item_tasks::ItemTasks;
use super::news::{News, Tell};
use super::pacing::{LONGEST_NAP, LOOK, RunOptions, Step, Turn};
use super::plan_file::PlanFile;
use super::reconcile::Reconciler;
use super::report::Report;
use super::reports::Reports;
use super::retry::Retries;
use super::round::RoundWork;
use super::{news, pacing};

/// Long enough for a command that is only asking whether the project is running.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
const CI_PATIENCE: Duration = Duration::from_mins(30);

/// What follows one turn.
enum Then {
    GoOnAfter(Duration),
    End,
    Stop(Stop),
}

/// One `project run`, from turn to turn.
struct ProjectRun<'a> {
    owner: Owner<'a>,
    id: &'a JobName,
    options: RunOptions,
    tell: Tell<'a>,
    is_first_turn: bool,
    /// At first a person is there, and is told of a fault at once.
    can_retry: bool,
    root_moved: Instant,
    /// What it last said that it waits for.
    announced: Option<String>,
}

/// `name` is as for [`Reports::find`].
pub fn run<'a>(
    tasks: &'a TaskService<'a>,
    owner: Owner<'a>,
    name: Option<&'a Path>,
    options: RunOptions,
    tell: Tell<'a>,
) -> BoxFuture<'a, Result<Report>> {
    Box::pin(async move {
        let store = &tasks.inputs.store;
        let reports = Reports::of(tasks);
        let project = reports.find(name)?;
        let id = project.id();
        let named = name
            .map(|name| tasks.inputs.cwd.join(name))
            .filter(|file| file.is_file());
        PlanFile::load(named.as_ref().unwrap_or(&project.signed.file))?.verify(&project.signed)?;
        let busy = |_| {
            Error::refused(
                format!("project {id} is running already"),
                format!("see `greenlit project status {id}`"),
            )
        };
        let lock = timeout(LOCK_PATIENCE, files::lock(&reports.lock_of(id)))
            .await
            .map_err(busy)??;
        lift_stop(store, id, options)?;
        let halt = tasks.inputs.controls.halt.child_token();
        let mut project_run = ProjectRun {
            owner,
            id,
            options,
            tell,
            is_first_turn: true,
            can_retry: false,
            root_moved: Instant::now(),
            announced: None,
        };
        let ended = tokio::select! {
            ended = project_run.turn_after_turn(tasks, &halt) => ended,
            never = watch_for_halt(store, id, &halt) => match never {},
            never = news::pulse(store, id, tell) => match never {},
        };
        let (stop, error) = match ended {
            Ok(stop) => (stop, None),
            // A process that was only waiting has stopped nothing.
            Err(_) if halt.is_cancelled() || store.project(id.as_str())?.is_abandoned => {
                let progress = store.progress(id)?;
                let was_working =
                    progress.current().is_some() && progress.hold(Timestamp::now()).is_none();
                (
                    was_working.then(|| stop_until_run(id, StopCause::Signal, String::new())),
                    None,
                )
            }
            Err(error) => (Some(stop_for(id, &error)), Some(error)),
        };
        let digest = stop
            .map(|stop| Digests::of(tasks).stop(id, stop, None))
            .transpose()?
            .flatten();
        drop(lock);
        news::send(owner.profile(), digest.as_slice(), tell).await?;
        Ok(Report {
            error,
            ..reports.report(id)?
        })
    })
}

fn lift_stop(store: &Store, id: &JobName, options: RunOptions) -> Result<()> {
    store.change_project(id, |project, progress| {
        match progress.hold(Timestamp::now()) {
            Some(Hold::Abandoned) => Err(Error::refused(
                format!("project {id} is abandoned"),
                "signing its plan again starts it afresh",
            )),
            Some(Hold::Halted) if !options.resumes => Err(Error::refused(
                format!("project {id} is halted"),
                format!("greenlit project resume {id}"),
            )),
            _ => {
                project.stop = None;
                Ok(())
            }
        }
    })
}

fn stop_until_run(id: &JobName, what: StopCause, remedy: String) -> Stop {
    Stop {
        by: None,
        what,
        remedy,
        command: format!("greenlit project run {id}"),
        evidence: Vec::new(),
    }
}

fn stop_for(id: &JobName, error: &Error) -> Stop {
    if let Error::UnapprovedPlan { why, file } = error {
        return Stop {
            by: None,
            what: StopCause::Other(format!("It cannot go on, because {why}.")),
            remedy: "Read it, sign it, and run it again.".into(),
            command: format!("greenlit project sign {}", quoted(file)),
            evidence: Vec::new(),
        };
    }
    let remedy = match error.outcome() {
        Some(Outcome::CapHalt) => String::new(),
        _ => format!(
            "First, {}.",
            error.remedy().unwrap_or("put that right".into())
        ),
    };
    stop_until_run(id, StopCause::Other(error.to_string()), remedy)
}

async fn watch_for_halt(store: &Store, id: &JobName, halt: &CancellationToken) -> Infallible {
    let mut seen = None;
    loop {
        // A store that cannot be read is for the work itself to report.
        let generation = store.generation().ok();
        if std::mem::replace(&mut seen, generation) != generation
            && let Some(project) = store
                .project(id.as_str())
                .or_log("looking for a project's halt")
            && (project.stop.is_some() || project.is_abandoned)
        {
            halt.cancel();
        }
        sleep(LOOK).await;
    }
}

/// What must be so before a round works: the signature, the worker, money, and no drift. Drift is
/// no fault, and is given as a stop.
async fn preflight(tasks: &TaskService<'_>, progress: &ProjectProgress) -> Result<Option<Stop>> {
    let store = &tasks.inputs.store;
    let project = &progress.project;
    // `sign` writes the signature before the grant, so a mismatch may be only a moment old.
    let verify = || {
        PlanFile::load(&project.signed.file)?.verify(&store.project(project.id().as_str())?.signed)
    };
    if verify().is_err() {
        sleep(Duration::from_millis(300)).await;
        verify()?;
    }
    let (file, approval) = tasks.jobs.of_project(project.id().as_str(), &[]).await?;
    let profile = tasks.inputs.profile;
    venue::to_work(profile, &file, &approval, tasks.inputs.controls.backend).await?;
    let unfinished = progress.items().filter(|one| one.state.is_unfinished());
    let brief = unfinished
        .flat_map(|one| one.item.texts())
        .collect::<Vec<_>>()
        .join("\n");
    tasks
        .forge
        .check_rules(&tasks.forge.main_line().await?)
        .await?;
    tasks.forge.check_may_change(&brief).await?;
    if progress.current().is_some_and(|round| !round.has_begun())
        && let Some(budget) = Budget::of_project(store, project)?
        && let Err(spent @ Error::Stopped { .. }) = budget.left()
    {
        return Err(spent);
    }
    Ok(drift(tasks, progress)
        .await?
        .map(|drift| drift.stop(&project.signed.file)))
}

impl ProjectRun<'_> {
    async fn turn_after_turn(
        &mut self,
        tasks: &TaskService<'_>,
        halt: &CancellationToken,
    ) -> Result<Option<Stop>> {
        let store = &tasks.inputs.store;
        let mut faults = 0;
        loop {
            let afresh = tasks.beside(halt)?;
            let generation = store.generation()?;
            let then = self.turn(&afresh).await;
            tasks.holdups.forget(|_, _| true);
            afresh
                .holdups
                .take()
                .into_iter()
                .for_each(|(id, error)| tasks.holdups.add(&id, error));
            let is_fault = then.is_err();
            let nap = match then {
                Ok(Then::GoOnAfter(nap)) => nap.min(LONGEST_NAP),
                Ok(Then::End) => return Ok(None),
                Ok(Then::Stop(stop)) => return Ok(Some(stop)),
                Err(error) => {
                    let pause = Retries::of(&error)
                        .pause_after(faults)
                        .filter(|_| self.can_retry);
                    tracing::debug!(project = %self.id, faults, "a turn has failed, and its retry is after {pause:?}");
                    let Some(pause) = pause else {
                        return Err(error);
                    };
                    (self.tell)(News::Retrying(&error, pause));
                    pause
                }
            };
            faults = if is_fault { faults + 1 } else { 0 };
            self.is_first_turn = false;
            self.can_retry = true;
            let until = Instant::now() + nap;
            while !halt.is_cancelled()
                && Instant::now() < until
                && (is_fault || store.generation()? == generation)
            {
                sleep(LOOK).await;
            }
            if halt.is_cancelled() {
                return Err(halted());
            }
        }
    }

    /// Looks at what is so, and reports what has ended. Says whether the project was at rest.
    async fn catch_up(&mut self, tasks: &TaskService<'_>) -> Result<bool> {
        let items = ItemTasks::of(tasks);
        items.cancel_stale(self.owner, self.id).await?;
        Reconciler::of(tasks).reconcile(self.id).await?;
        let progress = tasks.inputs.store.progress(self.id)?;
        let is_through = progress.is_at_rest();
        // First, so that the last round's digest can link to the pull request.
        let submitted = if is_through {
            items.submit_root(&progress).await
        } else {
            Ok(false)
        };
        let digests = Digests::of(tasks).report_rounds(self.id)?;
        let sent = news::send(self.owner.profile(), &digests, self.tell);
        tasks
            .inputs
            .controls
            .halt
            .run_until_cancelled(sent)
            .await
            .ok_or_else(halted)??;
        if submitted? {
            self.root_moved = Instant::now();
        }
        Ok(is_through)
    }

    async fn turn(&mut self, tasks: &TaskService<'_>) -> Result<Then> {
        let store = &tasks.inputs.store;
        let was_through = self.catch_up(tasks).await?;
        let progress = store.progress(self.id)?;
        let now = Timestamp::now();
        let waited = self.root_moved.elapsed();
        let turn = Turn {
            is_first: self.is_first_turn,
            hold: progress.hold(now),
            has_round: progress.current().is_some(),
            was_through,
            awaits_ci: tasks
                .driver
                .expects_ci(waited, CI_PATIENCE)?
                .then_some(waited),
            root: progress.root.as_ref().map(|root| root.status()),
        };
        let mut step = pacing::decide(turn, self.options, now);
        tracing::debug!(project = %self.id, hold = ?turn.hold, "the project decides: {step:?}");
        if let (Step::WorkRound, Some(round)) = (step, progress.current()) {
            if let Some(stop) = preflight(tasks, &progress).await? {
                return Ok(Then::Stop(stop));
            }
            step = if self.work(tasks, &progress, round).await? {
                Step::LookAgain
            } else {
                self.options.for_a_person()
            };
        }
        Ok(match step {
            Step::WorkRound | Step::LookAgain => Then::GoOnAfter(Duration::ZERO),
            Step::End => Then::End,
            Step::Wait(nap) => {
                let next = Reports::of(tasks).next(&store.progress(self.id)?, false);
                if self.announced.replace(next.what.clone()).as_ref() != Some(&next.what) {
                    (self.tell)(News::Waiting(&next));
                }
                Then::GoOnAfter(nap)
            }
        })
    }

    /// Says whether anything has changed meanwhile.
    async fn work(
        &mut self,
        tasks: &TaskService<'_>,
        progress: &ProjectProgress,
        round: &RoundProgress,
    ) -> Result<bool> {
        let _awake = Awake::keep(&self.owner.profile().variables);
        if self.is_first_turn || !round.has_begun() {
            (self.tell)(News::Round(round));
        }
        let items = ItemTasks::of(tasks);
        if let Some(root) = items.open_root(progress).await?
            && !round.has_begun()
            && root.status().takes_work()
        {
            items.bring_in_main_line(&root).await?;
        }
        let admitted = round.items.iter().map(|one| one.item.id.clone()).collect();
        // The dispatcher tries again for as long as that is any use.
        self.can_retry = false;
        let has_moved = RoundWork {
            tasks,
            owner: self.owner,
            project: self.id,
            admitted: &admitted,
            tell: self.tell,
        }
        .work()
        .await?;
        self.can_retry = true;
        let after = tasks.inputs.store.progress(self.id)?;
        let is_over = after
            .current()
            .is_none_or(|now| now.number != round.number || now.status.has_ended());
        Ok(has_moved || is_over || after.project.version != progress.project.version)
    }
}
