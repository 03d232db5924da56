//! `project run`: round after round, until the project is done or needs a person.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use greenlit_core::ids::JobName;
use greenlit_core::outcome::Outcome;
use greenlit_core::project::{Hold, RoundStanding, Standing, Stop};
use greenlit_core::task::{Code, Refusal, Status};
use greenlit_git::files;
use greenlit_notify::Digest;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{PlanFile, Report};
use crate::awake::Awake;
use crate::digests::Delivery;
use crate::task::Desk;
use crate::task::drive::halted;
use crate::{Error, Result, quoted};

/// How often the store is looked at for a halt or a new plan.
pub const LOOK: Duration = Duration::from_millis(100);
/// Long enough for a command that is only asking whether the project is running.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
/// Without `stay`, a round that is due later than this is left to another `project run`.
const LONGEST_WAIT: Duration = Duration::from_hours(1);
const CI_PATIENCE: Duration = Duration::from_mins(30);
const LONGEST_NAP: Duration = Duration::from_mins(1);

const TOLD_TO_STOP: &str = "The process was told to stop.";

pub fn is_by_a_signal(stop: &Stop) -> bool {
    stop.by.is_none() && stop.what == TOLD_TO_STOP
}

#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// Lifts a person's halt.
    pub resumes: bool,
    /// Starts the next round, although it is not due.
    pub now: bool,
    /// Waits for whatever it takes, until the last pull request is open.
    pub stay: bool,
    /// Waits for no later round, because a scheduler will come back for that.
    pub hurries: bool,
}

pub enum News<'a> {
    Round(&'a RoundStanding),
    Digest(&'a Digest),
    Undelivered(&'a Delivery),
    /// Nothing can go on for now.
    Waiting(&'a super::Next),
    Retrying(&'a Error, Duration),
}

/// How long to wait before trying again after so many faults in a row. The error is given back if that is no use.
pub fn pause_after(error: Error, faults: u32, tell: &dyn Fn(News<'_>)) -> Result<Duration> {
    let (tries, asked) = match &error {
        Error::Forge(greenlit_forge::Error::Unavailable { retry_after, .. }) => (10, *retry_after),
        Error::Git(greenlit_git::Error::Remote(_)) => (10, None),
        // Another command can have a ref or a task locked for a moment.
        Error::Git(greenlit_git::Error::Git { .. } | greenlit_git::Error::Moved(_))
        | Error::Verb(Refusal {
            code: Code::Busy | Code::HeadMoved,
            ..
        }) => (2, None),
        _ => (0, None),
    };
    if faults >= tries {
        return Err(error);
    }
    let pause = Duration::from_secs(1 << faults)
        .max(asked.unwrap_or_default())
        .min(LONGEST_WAIT);
    tell(News::Retrying(&error, pause));
    Ok(pause)
}

enum Then {
    GoOn,
    Wait(Duration),
    End,
    Hold(Stop),
}

struct Course<'a> {
    id: &'a JobName,
    pace: Pace,
    tell: &'a dyn Fn(News<'_>),
    /// Running the command is how a person starts a round under `autoAdvance: off`.
    is_first: bool,
    /// At first a person is there, and is told of a fault at once.
    can_retry: bool,
    moved: Instant,
    announced: Option<String>,
}

impl Desk<'_> {
    pub async fn run_project(
        &self,
        name: Option<&Path>,
        pace: Pace,
        tell: &dyn Fn(News<'_>),
    ) -> Result<Report> {
        self.engine.as_owner()?;
        let project = self.project(name)?;
        let (id, named) = (
            project.id(),
            name.map(|name| self.cwd.join(name))
                .filter(|file| file.is_file()),
        );
        PlanFile::load(named.as_ref().unwrap_or(&project.signed.file))?.verify(&project.signed)?;
        let busy = |_| {
            Error::refused(
                format!("project {id} is running already"),
                format!("see `greenlit project status {id}`"),
            )
        };
        let lock = timeout(LOCK_PATIENCE, files::lock(&self.project_lock(id)))
            .await
            .map_err(busy)??;
        self.store.change_project(id, |project, standing| {
            match standing.hold(Timestamp::now()) {
                Some(Hold::Abandoned) => Err(Error::refused(
                    format!("project {id} is abandoned"),
                    "signing its plan again starts it afresh",
                )),
                Some(Hold::Halted) if !pace.resumes => Err(Error::refused(
                    format!("project {id} is halted"),
                    format!("greenlit project resume {id}"),
                )),
                _ => {
                    project.stop = None;
                    Ok(())
                }
            }
        })?;
        let halt = self.controls.halt.child_token();
        let course = Course {
            id,
            pace,
            tell,
            is_first: true,
            can_retry: false,
            moved: Instant::now(),
            announced: None,
        };
        let ended = tokio::select! {
            ended = self.go_round_by_round(course, &halt) => ended,
            never = self.watch_for_halt(id, &halt) => match never {},
        };
        let (stop, error) = match ended {
            Ok(stop) => (stop, None),
            // A process that was only waiting has stopped nothing.
            Err(_) if halt.is_cancelled() => {
                let standing = self.store.standing(id)?;
                let was_working =
                    standing.current().is_some() && standing.hold(Timestamp::now()).is_none();
                (was_working.then(|| Self::stop_for(id, None)), None)
            }
            Err(error) => (Some(Self::stop_for(id, Some(&error))), Some(error)),
        };
        let digest = stop
            .map(|stop| self.stop_project(id, stop, None))
            .transpose()?
            .flatten();
        drop(lock);
        self.send(digest.as_slice(), tell).await?;
        Ok(Report {
            error,
            ..self.report(id)?
        })
    }

    /// With no error, it was a signal.
    fn stop_for(id: &JobName, error: Option<&Error>) -> Stop {
        if let Some(Error::UnapprovedPlan { why, file }) = error {
            let (what, command) = (
                format!("It cannot go on, because {why}."),
                format!("greenlit project sign {}", quoted(file)),
            );
            return Stop {
                by: None,
                what,
                remedy: "Read it, sign it, and run it again.".into(),
                command,
                evidence: Vec::new(),
            };
        }
        let what = error.map_or(TOLD_TO_STOP.into(), ToString::to_string);
        let remedy = match error.map(|error| (error.outcome(), error.remedy())) {
            None | Some((Some(Outcome::CapHalt), _)) => String::new(),
            Some((_, remedy)) => format!("First, {}.", remedy.unwrap_or("put that right".into())),
        };
        Stop {
            by: None,
            what,
            remedy,
            command: format!("greenlit project run {id}"),
            evidence: Vec::new(),
        }
    }

    async fn watch_for_halt(&self, id: &JobName, halt: &CancellationToken) -> Infallible {
        let mut seen = None;
        loop {
            let generation = self.store.generation().ok();
            if std::mem::replace(&mut seen, generation) != generation
                && self
                    .store
                    .project(id.as_str())
                    .is_ok_and(|project| project.stop.is_some() || project.is_abandoned)
            {
                halt.cancel();
            }
            sleep(LOOK).await;
        }
    }

    async fn go_round_by_round(
        &self,
        mut course: Course<'_>,
        halt: &CancellationToken,
    ) -> Result<Option<Stop>> {
        let mut faults = 0;
        loop {
            // Each turn reads the team's settings afresh.
            let (desk, generation) = (self.beside(halt)?, self.store.generation()?);
            let then = desk.advance(&mut course).await;
            self.waiting.replace(desk.waiting.take());
            let (nap, is_fault) = match then {
                Ok(Then::GoOn) => (Duration::ZERO, false),
                Ok(Then::Wait(nap)) => (nap.min(LONGEST_NAP), false),
                Ok(Then::End) => return Ok(None),
                Ok(Then::Hold(stop)) => return Ok(Some(stop)),
                Err(error) if !course.can_retry => return Err(error),
                Err(error) => (pause_after(error, faults, course.tell)?, true),
            };
            (faults, course.is_first, course.can_retry) =
                (if is_fault { faults + 1 } else { 0 }, false, true);
            let until = Instant::now() + nap;
            while !halt.is_cancelled()
                && Instant::now() < until
                && (is_fault || self.store.generation()? == generation)
            {
                sleep(LOOK).await;
            }
            if halt.is_cancelled() {
                return Err(halted());
            }
        }
    }

    /// One turn: look at what is so, report what has ended, and work the next round if it may start.
    async fn advance(&self, course: &mut Course<'_>) -> Result<Then> {
        let id = course.id;
        self.cancel_stale(id).await?;
        self.reconcile(id).await?;
        let standing = self.store.standing(id)?;
        // First, so that the last round's digest can link to the pull request.
        let is_through = standing.current().is_none() && !standing.project.is_abandoned;
        let submitted = if is_through {
            self.submit_root(&standing).await
        } else {
            Ok(false)
        };
        let digests = self.report_rounds(id)?;
        self.controls
            .halt
            .run_until_cancelled(self.send(&digests, course.tell))
            .await
            .ok_or_else(halted)??;
        if submitted? {
            course.moved = Instant::now();
        }
        let (standing, now) = (self.store.standing(id)?, Timestamp::now());
        let hold = standing.hold(now).filter(|hold| match hold {
            Hold::Until(_) => !(course.pace.now && course.is_first),
            Hold::Manual => !course.is_first,
            _ => true,
        });
        let wait = match (hold, standing.current()) {
            (Some(Hold::Abandoned | Hold::Halted), _) => None,
            (None, Some(round)) => match self.work(&standing, round, course).await? {
                Then::End => course.pace.stay.then_some(LONGEST_NAP),
                then => return Ok(then),
            },
            // The plan was signed again meanwhile, with less in it.
            (_, None) if !is_through => return Ok(Then::GoOn),
            (_, None) if self.expects_ci(course.moved.elapsed(), CI_PATIENCE)? => {
                Some(course.moved.elapsed().max(LOOK))
            }
            (_, None) => {
                let is_on_its_way = |status: Status| {
                    status == Status::Blocked
                        || (status.is_in_review() && status != Status::AwaitingOwner)
                };
                (course.pace.stay
                    && standing
                        .root
                        .as_ref()
                        .is_some_and(|root| is_on_its_way(root.status)))
                .then_some(LONGEST_NAP)
            }
            (Some(Hold::Until(due)), _) => Some(due.duration_since(now).unsigned_abs())
                .filter(|left| course.pace.stay || (*left <= LONGEST_WAIT && !course.pace.hurries)),
            (Some(Hold::Manual), _) => None,
            (Some(Hold::Partial | Hold::Ack), _) => course.pace.stay.then_some(LONGEST_NAP),
        };
        let next = self.next(&self.store.standing(id)?, false);
        if wait.is_some()
            && course.announced.replace(next.what.clone()).as_ref() != Some(&next.what)
        {
            (course.tell)(News::Waiting(&next));
        }
        Ok(wait.map_or(Then::End, Then::Wait))
    }

    async fn work(
        &self,
        standing: &Standing,
        round: &RoundStanding,
        course: &mut Course<'_>,
    ) -> Result<Then> {
        if let Some(stop) = self.preflight(standing).await? {
            return Ok(Then::Hold(stop));
        }
        let _awake = Awake::keep(&self.engine.variables);
        if course.is_first || !round.has_begun() {
            (course.tell)(News::Round(round));
        }
        if let Some(root) = self
            .open_root(standing)
            .await?
            .filter(|root| !round.has_begun() && root.status.takes_work())
        {
            self.catch_up(&root).await?;
        }
        let admitted = round.items.iter().map(|one| one.item.id.clone()).collect();
        // The dispatcher tries again for as long as that is any use.
        course.can_retry = false;
        let has_moved = self.work_round(course.id, &admitted, course.tell).await?;
        course.can_retry = true;
        let is_same = self.store.project(course.id.as_str())?.version == standing.project.version;
        let is_over = self
            .store
            .standing(course.id)?
            .current()
            .is_none_or(|now| now.number != round.number || now.status.has_ended());
        Ok(if has_moved || is_over || !is_same {
            Then::GoOn
        } else {
            Then::End
        })
    }

    pub(super) async fn send(&self, digests: &[Digest], tell: &dyn Fn(News<'_>)) -> Result<()> {
        digests.iter().for_each(|digest| tell(News::Digest(digest)));
        self.engine
            .deliver()
            .await?
            .iter()
            .for_each(|failed| tell(News::Undelivered(failed)));
        Ok(())
    }
}
