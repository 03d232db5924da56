//! What else the scheduler keeps going: projects, ladders and outboxes. And `serve`, which does it all for ever.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use greenlit_core::ids::JobName;
use jiff::{SignedDuration, Timestamp};

use super::pass::{Scheduler, Visit};
use crate::task::Desk;
use crate::task::project::{News, Pace};
use crate::{Engine, Error, Result};

/// The calendar is looked at this often, because a timer does not count the time that the machine is asleep.
const LOOK: Duration = Duration::from_secs(2);
/// Each holds files open.
const CHECKOUTS_AT_ONCE: usize = 8;
/// These ask the forge.
const CHORES_EVERY: SignedDuration = SignedDuration::from_mins(5);

impl Engine {
    /// Every checkout that has had a task, a project, a ladder or a registered job.
    pub(crate) fn checkouts(&self) -> Result<Vec<PathBuf>> {
        self.shared_store()?.map_or(Ok(Vec::new()), |store| {
            store.bodies("checkouts UNION SELECT body -> '$.repo' FROM projects", [])
        })
    }
}

impl Desk<'_> {
    /// Those that a person has started, and that wait for nothing but a process.
    pub fn projects_to_advance(&self) -> Result<Vec<JobName>> {
        let mut reports = self.reports()?;
        reports.retain(|report| {
            let (standing, is_left) = (
                &report.standing,
                !report.is_running && !report.next.command.is_empty(),
            );
            let is_free = standing.project.stop.as_ref().map_or(
                !report.next.needs_person,
                crate::task::project::is_by_a_signal,
            );
            is_left
                && is_free
                && standing.hold(Timestamp::now()).is_none()
                && standing.rounds.iter().any(|round| round.has_begun())
        });
        Ok(reports
            .iter()
            .map(|report| report.standing.project.id().clone())
            .collect())
    }
}

impl Scheduler<'_> {
    /// One pass, and the chores beside it. A fault in one repository is told, and does not stop the others.
    pub async fn tick(&self) -> Result<Vec<Visit>> {
        let (visits, ()) = tokio::join!(self.pass(), self.chores());
        self.send().await;
        visits
    }

    /// Until it is halted. A long run holds up neither other jobs nor the chores.
    pub async fn serve(&self) {
        let (mut going, mut chores_at) = (
            FuturesUnordered::<LocalBoxFuture<'_, ()>>::new(),
            Timestamp::MIN,
        );
        let mut look = tokio::time::interval(LOOK);
        look.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = self.controls.halt.cancelled() => break,
                Some(()) = going.next() => continue,
                _ = look.tick() => {}
            }
            let pass = async {
                match self.pass().await {
                    Ok(visits) if visits.is_empty() => {}
                    Ok(_) => self.send().await,
                    Err(error) => self.complain("the schedule", &error),
                }
            };
            going.push(pass.boxed_local());
            if Timestamp::now().duration_since(chores_at).abs() >= CHORES_EVERY {
                chores_at = Timestamp::now();
                going.push(self.chores().then(|()| self.send()).boxed_local());
            }
        }
        going.collect::<()>().await;
    }

    async fn chores(&self) {
        let checkouts = self
            .engine
            .checkouts()
            .inspect_err(|error| self.complain("the store", error))
            .unwrap_or_default();
        let seen = RefCell::new(BTreeSet::new());
        let tend = async |root: PathBuf| {
            let tended = async {
                let desk = self
                    .engine
                    .desk(&root, self.controls)
                    .await?
                    .with_presence(&self.presence);
                let is_new = seen.borrow_mut().insert(desk.store.repo.clone());
                if is_new {
                    self.tend(&desk).await
                } else {
                    Ok(())
                }
            };
            tended
                .await
                .unwrap_or_else(|error| self.complain(&root.to_string_lossy(), &error));
        };
        futures::stream::iter(checkouts.into_iter().filter(|root| root.exists()))
            .for_each_concurrent(CHECKOUTS_AT_ONCE, tend)
            .await;
    }

    async fn tend(&self, desk: &Desk<'_>) -> Result<()> {
        for task in desk.store.bodies::<greenlit_core::task::Task>(
            "tasks WHERE repo = ?1 AND id IN (SELECT task FROM outbox)",
            [&desk.store.repo],
        )? {
            if let Some(mut held) = desk.try_hold(&task.id)? {
                held.flush().await?;
            }
        }
        // A sync that is still going from the last time is not queued behind.
        if desk.team.ladder.is_some()
            && let Some(_turn) =
                greenlit_git::files::try_lock(&desk.dir.join("locks/scheduled-sync"))?
        {
            desk.cascade()
                .await?
                .into_iter()
                .filter_map(|step| step.error)
                .try_for_each(Err)?;
        }
        let advance = async |id: JobName| {
            (self.tell)(&format!("project {id} goes on."));
            let report = desk
                .run_project(
                    Some(id.as_str().as_ref()),
                    Pace {
                        hurries: true,
                        ..Pace::default()
                    },
                    &|_: News<'_>| {},
                )
                .await?;
            (self.tell)(&format!("project {id}: {}", report.next.what));
            Ok::<_, Error>(())
        };
        futures::future::join_all(desk.projects_to_advance()?.into_iter().map(advance))
            .await
            .into_iter()
            .collect()
    }

    async fn send(&self) {
        match self.engine.deliver().await {
            Ok(failed) => failed.iter().for_each(|failed| {
                (self.tell)(&format!(
                    "A digest did not reach {}. It is in `greenlit inbox`.",
                    failed.channel
                ))
            }),
            Err(error) => self.complain("the outbox", &error),
        }
    }

    fn complain(&self, place: &str, error: &Error) {
        if !self.controls.halt.is_cancelled() {
            (self.tell)(&format!("{place}: {error}"));
        }
    }
}
