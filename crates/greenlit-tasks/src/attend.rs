//! Attending to a task while nobody watches. Nothing is paid for unless something on its pull request asks for work.

use std::sync::Arc;

use greenlit_core::ids::TaskId;
use greenlit_core::outcome::Outcome;
use greenlit_core::task::{Cause, Code, Effect, GREENLIT, Incident, Role, Task, decide};
use greenlit_error::{Error, Result};

use crate::drive::Driver;
use crate::replies;
use crate::team::Player;

pub struct Attendant<'a> {
    pub(crate) driver: Arc<Driver<'a>>,
}

impl Attendant<'_> {
    /// A step of the ladder is mended only when a person says so, and a project's root only while no item is on its way.
    fn wants_work(&self, task: &Task) -> Result<bool> {
        let store = &self.driver.store;
        let is_projects_turn = match task.project_of_root() {
            Some(project) => !store.progress(&project)?.is_at_rest(),
            None => false,
        };
        let has_a_question =
            task.status().is_in_review() && task.owed.iter().any(|one| one.is_question);
        let is_sent_back =
            task.status().takes_work() && task.carried.is_none() && !is_projects_turn;
        let team = &self.driver.team;
        let is_for_a_worker =
            (has_a_question || is_sent_back) && team.player(Role::Dev) != Player::Person;
        let is_to_review = decide::review_turn(task.status())
            .is_some_and(|turn| team.player(turn.role) == Player::Worker);
        Ok((is_for_a_worker || is_to_review) && crate::tree::check_project(store, task).is_ok())
    }

    /// Looks at the task's pull request, and does what that calls for. An error may only be what holds it up.
    pub async fn attend(&self, id: &TaskId) -> Result<()> {
        let driver = &self.driver;
        let Some(mut locked) = driver.locks.try_lock(id)? else {
            return Ok(());
        };
        let was_ordered = locked.merge_order().is_some();
        let watches = driver.team.is_on("watch");
        let looked = if watches {
            driver.watcher.notice_here(&mut locked, GREENLIT).await?;
            driver.watcher.notice_forge(&mut locked).await?;
            driver.look_after(&mut locked, false).await
        } else if was_ordered {
            driver.merger.land(&mut locked).await
        } else {
            Ok(())
        };
        match looked {
            Err(Error::Verb(refusal)) if refusal.code != Code::ForgeDenied => {
                if was_ordered && locked.merge_order().is_none() {
                    replies::after_a_refused_merge(&mut locked, &refusal.message);
                    locked.save()?;
                }
                driver.holdups.add(id, refusal.into());
            }
            looked => looked?,
        }
        driver.outbox.flush(&mut locked).await?;
        let has_stopped = locked.task.block.is_some() && !locked.task.owed.is_empty();
        let wants_work = watches && (has_stopped || self.wants_work(&locked.task)?);
        drop(locked);
        if wants_work {
            self.work(id).await?;
        }
        let passes = |error: &Error| matches!(error, Error::Verb(refusal) if refusal.code.passes() || refusal.code == Code::NoCi);
        driver
            .holdups
            .take()
            .into_iter()
            .map(|(_, error)| error)
            .find(|error| !passes(error))
            .map_or(Ok(()), Err)
    }

    /// Takes a task as far as it goes. Where that is short of what was asked, it is blocked, so that nothing is paid for
    /// again and again, and whoever asked is told why.
    pub async fn work(&self, id: &TaskId) -> Result<()> {
        let driver = &self.driver;
        let stop = match driver.drive(id).await {
            Err(Error::Stopped { outcome, reason }) if !driver.halt.is_cancelled() => Some((
                if outcome == Outcome::Halted {
                    Cause::Owner
                } else {
                    Cause::Run
                },
                reason,
            )),
            driven => driven.map(|_| None)?,
        };
        let mut locked = driver.locks.lock(id).await?;
        if let Some((cause, reason)) = stop.filter(|_| !locked.task.status().is_over()) {
            locked.apply(decide::release(&locked.task, Incident::RunOver))?;
            locked.apply([Effect::block(cause, reason, Incident::RunStopped)])?;
        }
        if let Some(block) = locked.task.block.clone() {
            replies::after_a_stop(&mut locked, &block.reason);
            locked.save()?;
        }
        driver.outbox.flush(&mut locked).await
    }
}
