//! `tick` and `serve`: the passes over what is due, and the chores beside them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use greenlit_error::{Error, Result};
use greenlit_runs::{Controls, digests};
use greenlit_store::{Owner, routines};
use greenlit_tasks::{Presence, TaskService};
use jiff::{SignedDuration, Timestamp};

use super::chores;
use super::pass::{Passes, Throttle};
use super::visit::{Log, Visit};
use super::watch::Watch;

/// The calendar is looked at this often, because a timer does not count the time that the machine
/// is asleep.
const LOOK: Duration = Duration::from_secs(2);
/// Each holds files open.
const CHECKOUTS_AT_ONCE: usize = 8;
/// These ask the forge.
const CHORES_EVERY: SignedDuration = SignedDuration::from_mins(5);

pub struct Scheduler<'a> {
    owner: Owner<'a>,
    controls: Controls<'a>,
    log: Log<'a>,
    presence: Presence,
    passes: Passes<'a>,
    watch: Watch<'a>,
}

impl<'a> Scheduler<'a> {
    pub async fn new(
        owner: Owner<'a>,
        throttle: Throttle,
        log: Log<'a>,
        controls: Controls<'a>,
    ) -> Result<Self> {
        let presence = Presence::new(owner.profile()).await?;
        Ok(Self {
            owner,
            controls,
            log,
            presence,
            watch: Watch::new(owner.profile(), log, controls),
            passes: Passes::new(owner, throttle, log, controls),
        })
    }

    /// One pass, and the chores beside it. A fault in one repository is told, and does not stop the
    /// others.
    pub async fn tick(&self) -> Result<Vec<Visit>> {
        let (visits, ()) = tokio::join!(
            self.passes.pass(&self.presence).boxed(),
            async {
                self.watch().await;
                self.chores().await;
            }
            .boxed()
        );
        self.send().await;
        visits
    }

    /// Until it is halted. A long run holds up neither other jobs nor the chores.
    pub async fn serve(&self) {
        let mut going = FuturesUnordered::<BoxFuture<'_, ()>>::new();
        let mut chores_at = Timestamp::MIN;
        let mut look = tokio::time::interval(LOOK);
        look.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = self.controls.halt.cancelled() => break,
                Some(()) = going.next() => continue,
                _ = look.tick() => {}
            }
            going.push(Box::pin(async {
                match self.passes.pass(&self.presence).await {
                    Ok(visits) if visits.is_empty() => {}
                    Ok(_) => self.send().await,
                    Err(error) => self.complain("the schedule", &error),
                }
            }));
            going.push(Box::pin(self.watch()));
            if Timestamp::now().duration_since(chores_at).abs() >= CHORES_EVERY {
                tracing::debug!("the scheduler finds the chores due");
                chores_at = Timestamp::now();
                going.push(Box::pin(async {
                    self.chores().await;
                    self.send().await;
                }));
            }
        }
        while going.next().await.is_some() {}
    }

    async fn watch(&self) {
        if let Err(error) = self.watch.look(&self.presence).await {
            self.complain("the pull requests", &error);
        }
    }

    async fn chores(&self) {
        let profile = self.owner.profile();
        let mut checkouts = routines::checkouts(&profile.home)
            .inspect_err(|error| self.complain("the store", error))
            .unwrap_or_default();
        checkouts.retain(|root| root.exists());
        let seen = &Mutex::default();
        let tend = |root: PathBuf| async move {
            if let Err(error) = self.tend(&root, seen).await {
                self.complain(&root.to_string_lossy(), &error);
            }
        };
        futures::stream::iter(checkouts)
            .for_each_concurrent(CHECKOUTS_AT_ONCE, tend)
            .await;
    }

    /// `seen` are the repositories that have been tended by way of another checkout.
    async fn tend(&self, root: &std::path::Path, seen: &Mutex<BTreeSet<String>>) -> Result<()> {
        let tasks = TaskService::open(self.owner.profile(), root, self.controls)
            .await?
            .with_presence(&self.presence);
        let is_new = seen
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(tasks.inputs.repo.id());
        if is_new {
            chores::tend(&tasks, self.owner, self.log).await
        } else {
            Ok(())
        }
    }

    async fn send(&self) {
        let profile = self.owner.profile();
        match digests::deliver(profile).await {
            Ok(failed) => failed.iter().for_each(|failed| {
                (self.log)(&format!(
                    "A digest did not reach {}. It is in `greenlit inbox`.",
                    failed.channel
                ))
            }),
            Err(error) => self.complain("the outbox", &error),
        }
    }

    fn complain(&self, place: &str, error: &Error) {
        if !self.controls.halt.is_cancelled() {
            (self.log)(&format!("{place}: {error}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::{self, Directive, RunOptions};

    fn is_send<T: Send>(_: T) {}

    /// The compiler is what checks this.
    #[test]
    fn the_scheduler_and_a_projects_commands_can_move_between_threads() {
        is_send(
            |scheduler: Scheduler<'static>, tasks: TaskService<'static>| {
                is_send(scheduler.tick());
                is_send(scheduler.serve());
                is_send(project::run(
                    &tasks,
                    scheduler.owner,
                    None,
                    RunOptions::default(),
                    &|_| {},
                ));
                is_send(project::direct(
                    &tasks,
                    scheduler.owner,
                    None,
                    Directive::Halt,
                    "",
                    None,
                    &|_| {},
                ));
                is_send(project::status(&tasks, None));
                is_send(crate::inbox::inbox(
                    scheduler.owner,
                    &tasks.inputs.cwd,
                    scheduler.controls,
                ));
                is_send(scheduler);
            },
        );
    }
}
