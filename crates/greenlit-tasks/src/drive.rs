//! Going on unattended: the roles that the rules or a worker play.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use greenlit_core::ids::{ObjectId, TaskId};
use greenlit_core::task::{
    Caller, Cause, Code, Effect, Incident, Refusal, Role, Status, Task, Verb, decide,
};
use greenlit_error::{Error, Result};
use greenlit_store::Store;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::agents::Agents;
use crate::args::Args;
use crate::branches::{Branches, Divergence};
use crate::develop::Developer;
use crate::failure::halted;
use crate::forge_link::ForgeLink;
use crate::holdups::Holdups;
use crate::locked::{LockedTask, TaskLocks};
use crate::merge::Merger;
use crate::notice::Watcher;
use crate::outbox::Outbox;
use crate::reviewer::{Opinion, Reviewer};
use crate::runs::{Errand, TaskRuns};
use crate::team::{Player, Team};
use crate::verbs::Verbs;
use crate::{ci, tree};

/// How long CI may take to show up at all.
const CI_STARTS_WITHIN: Duration = Duration::from_mins(1);
const FIRST_NAP: Duration = Duration::from_millis(500);
const LONGEST_NAP: Duration = Duration::from_secs(30);

pub struct Driver<'a> {
    pub(crate) store: Arc<Store>,
    pub(crate) team: Arc<Team>,
    pub(crate) holdups: Arc<Holdups>,
    pub(crate) halt: &'a CancellationToken,
    pub(crate) agents: Arc<Agents<'a>>,
    pub(crate) forge: Arc<ForgeLink<'a>>,
    pub(crate) locks: Arc<TaskLocks<'a>>,
    pub(crate) branches: Arc<Branches<'a>>,
    pub(crate) outbox: Arc<Outbox<'a>>,
    pub(crate) watcher: Arc<Watcher<'a>>,
    pub(crate) merger: Arc<Merger<'a>>,
    pub(crate) verbs: Arc<Verbs<'a>>,
    pub(crate) runs: Arc<TaskRuns<'a>>,
    pub(crate) developer: Arc<Developer<'a>>,
    pub(crate) reviewer: Reviewer<'a>,
}

impl Driver<'_> {
    /// As `drive`, again and again while CI is expected, for up to `patience` at a time.
    pub(crate) async fn drive_past_ci(&self, id: &TaskId, patience: Duration) -> Result<()> {
        let mut since = Instant::now();
        let mut nap = FIRST_NAP;
        loop {
            self.holdups.forget(|_, _| true);
            if self.drive(id).await? {
                since = Instant::now();
                nap = FIRST_NAP;
            }
            if !self.expects_ci(since.elapsed(), patience)? {
                return Ok(());
            }
            self.halt
                .run_until_cancelled(tokio::time::sleep(nap))
                .await
                .ok_or_else(halted)?;
            nap = (nap * 2).min(LONGEST_NAP);
        }
    }

    pub fn expects_ci(&self, waited: Duration, patience: Duration) -> Result<bool> {
        let unreported = tree::all_of(&self.store, &self.holdups.with_code(Code::NoCi))?;
        // A pull request with no page has nowhere for CI to report.
        let may_start = waited < CI_STARTS_WITHIN && unreported.iter().any(Task::has_page);
        Ok(waited < patience && (may_start || !self.holdups.with_code(Code::CiPending).is_empty()))
    }

    /// Takes a task and its subtasks as far as they go without a person, and says whether any state
    /// changed. A subtask goes all the way before the next starts, which then has its work.
    pub fn drive<'s>(&'s self, id: &'s TaskId) -> BoxFuture<'s, Result<bool>> {
        Box::pin(async move {
            let mut has_moved = false;
            loop {
                let mut is_moving = self.drive_subtasks(id).await?;
                if self.halt.is_cancelled() {
                    return Err(halted());
                }
                self.holdups
                    .forget(|other, error| other == id && matches!(error, Error::Verb(_)));
                let Some(mut locked) = self.locks.try_lock(id)? else {
                    self.holdups.add(id, self.locks.busy(id)?.into());
                    return Ok(has_moved || is_moving);
                };
                match self.step(&mut locked).await {
                    Err(Error::Verb(Refusal {
                        code: Code::HeadMoved,
                        ..
                    })) if locked.task.status().is_in_review() => is_moving = true,
                    Err(Error::Verb(refusal)) if refusal.code != Code::ForgeDenied => {
                        self.holdups.add(id, refusal.into())
                    }
                    Err(error @ Error::Git(greenlit_git::Error::Rejected { .. })) => {
                        locked.apply(decide::release(&locked.task, Incident::RunOver))?;
                        let reason = format!("It cannot go on, because {error}");
                        locked.apply([Effect::block(
                            Cause::Forge,
                            reason,
                            Incident::PullRefused,
                        )])?;
                        locked.save()?;
                    }
                    stepped => stepped?,
                }
                if !is_moving && !locked.has_moved() {
                    return Ok(has_moved);
                }
                has_moved = true;
            }
        })
    }

    async fn drive_subtasks(&self, id: &TaskId) -> Result<bool> {
        let mut has_moved = false;
        if self.store.task(id)?.status().takes_work() {
            for subtask in self.store.subtasks(id)? {
                if !subtask.status().is_over() || !self.store.outbox(&subtask.id)?.is_empty() {
                    has_moved |= self.drive(&subtask.id).await?;
                }
            }
        }
        Ok(has_moved)
    }

    pub(crate) fn playing(&self, role: Role) -> Caller {
        self.agents.playing(self.team.player(role), role)
    }

    async fn step(&self, locked: &mut LockedTask<'_>) -> Result<()> {
        let role = if tree::has_subtasks(&self.store, &locked.task)? {
            Role::Pm
        } else {
            Role::Dev
        };
        let by = self.playing(role);
        self.watcher.notice_here(locked, &by.name).await?;
        self.watcher.notice_forge(locked).await?;
        locked.has_new_head = false;
        if locked.task.status().takes_work()
            && self.team.player(role) != Player::Person
            && decide::open_subtasks(&self.store.subtasks(&locked.task.id)?).is_none()
            && self.work(locked, &by).await?
        {
            self.submit(locked, &by).await?;
        }
        if self.team.player(Role::Dev) != Player::Person {
            self.reviewer.answer_questions(locked).await?;
        }
        self.look_after(locked, true).await
    }

    /// Claims the task, and has the worker do what is owed. Says whether the task is then to be
    /// submitted.
    async fn work(&self, locked: &mut LockedTask<'_>, by: &Caller) -> Result<bool> {
        if !locked.task.is_held_by(by) {
            self.verbs.act_plainly(locked, Verb::Claim, by).await?;
        }
        // A run that was resumed has not heard what came since it began, so another may follow it.
        loop {
            let task = &mut locked.task;
            tree::check_above(&self.store, task)?;
            let mut errand = Errand::new(
                Role::Dev,
                self.branches.head(task, Divergence::Rebuild).await?,
            );
            let is_resumed = self
                .runs
                .unfinished(task, Role::Dev, &errand.head, false)
                .await?
                .is_some();
            if !is_resumed {
                task.feedback_given = task.feedback.len();
                match self.branches.bring_in_base(task, &errand.head).await? {
                    Ok(both) => errand.head = both,
                    Err(conflict) => errand.merging = Some(conflict),
                }
            }
            let is_owed = !task.is_worked && (by.role == Role::Dev || !task.feedback.is_empty());
            if !is_resumed && !is_owed && errand.merging.is_none() {
                return Ok(true);
            } else if self.team.player(Role::Dev) == Player::Person {
                self.verbs.act_plainly(locked, Verb::Unclaim, by).await?;
                locked.discount_moves();
                return Ok(false);
            }
            self.try_the_push(task, &errand.head).await?;
            errand.feedback.clone_from(&task.feedback);
            let is_judged_next = self
                .developer
                .develop(locked, errand, &self.playing(Role::Dev).name)
                .await?;
            if !is_judged_next || locked.task.is_worked {
                return Ok(is_judged_next);
            }
        }
    }

    async fn submit(&self, locked: &mut LockedTask<'_>, by: &Caller) -> Result<()> {
        if by.role == Role::Dev {
            self.verbs.act_plainly(locked, Verb::Verify, by).await?;
            if locked.task.status() == Status::InProgress {
                locked.turn_back()?;
            }
        }
        if locked.task.status().is_held() {
            let verb =
                decide::submitting(&locked.task, tree::has_subtasks(&self.store, &locked.task)?);
            match self.verbs.act_plainly(locked, verb, by).await {
                Err(Error::Verb(Refusal {
                    code: Code::NoCommits,
                    ..
                })) => {
                    let reason = "The branch has no change of its own. If none is needed, `complete` the task.";
                    locked.apply(decide::release(&locked.task, Incident::EmptyDiff))?;
                    locked.apply([Effect::block(
                        Cause::Run,
                        reason.into(),
                        Incident::EmptyDiff,
                    )])?;
                }
                submitted => submitted?,
            }
        }
        locked.save()
    }

    /// Plays each role that the rules have. What stops that holds the task up, and is no error of
    /// the command's.
    pub async fn follow_the_rules(&self, locked: &mut LockedTask<'_>) {
        let reviewed = self.review(locked, false).await;
        self.holdups.note(&locked.task.id, reviewed);
    }

    /// Finishes a merge that was cut short, and plays each reviewing role that needs no person.
    /// Workers cost money, so only `drive` calls them.
    fn review<'s>(
        &'s self,
        locked: &'s mut LockedTask<'_>,
        with_workers: bool,
    ) -> BoxFuture<'s, Result<()>> {
        Box::pin(async move {
            while !self.merger.is_queued(locked) {
                if locked.merge_order().is_some() {
                    self.merger.land(locked).await?;
                }
                let Some(turn) = decide::review_turn(locked.task.status()) else {
                    break;
                };
                let player = self.team.player(turn.role);
                if player == Player::Person || (player == Player::Worker && !with_workers) {
                    break;
                }
                self.outbox.flush(locked).await?;
                let by = self.playing(turn.role);
                if turn.role == Role::Reviewer {
                    ci::act_on(&self.forge, locked).await?;
                }
                let opinion = match player {
                    _ if !locked.task.status().is_in_review() => break,
                    Player::Rules => Some(Opinion {
                        is_pass: true,
                        words: String::new(),
                    }),
                    _ => {
                        self.reviewer
                            .review(locked, &by, locked.under_review()?)
                            .await?
                    }
                };
                let Some(opinion) = opinion else {
                    return locked.save();
                };
                let verb = if opinion.is_pass {
                    turn.pass
                } else {
                    turn.fail
                };
                self.verbs
                    .act(locked, verb, &by, &Args::saying(opinion.words))
                    .await?;
            }
            self.outbox.flush(locked).await
        })
    }

    /// Reviews what is in review, and sends back a pull request that conflicts or fails CI.
    pub(crate) async fn look_after(
        &self,
        locked: &mut LockedTask<'_>,
        with_workers: bool,
    ) -> Result<()> {
        let waits = |locked: &LockedTask<'_>| {
            locked.task.has_page()
                && locked.task.status().is_in_review()
                && locked.merge_order().is_none()
        };
        if waits(locked) && locked.task.carried.is_none() {
            self.merger.notice_conflict(locked).await?;
        }
        match self.review(locked, with_workers).await {
            Err(Error::Verb(Refusal {
                code: Code::CiRed, ..
            })) => {}
            reviewed => reviewed?,
        }
        // GitLab may have had no pipeline for it to join.
        if waits(locked) && locked.task.is_provisional() {
            locked.post_verdict();
            self.outbox.flush(locked).await?;
        }
        match waits(locked) {
            // Only a merge, or a reviewer, waits for CI that may never come.
            true => match ci::act_on(&self.forge, locked).await {
                Err(Error::Verb(Refusal {
                    code: Code::NoCi, ..
                })) => Ok(()),
                acted => acted,
            },
            false => Ok(()),
        }
    }

    /// A repository that protects its main line may have rules for other branches too. Only a push shows those.
    async fn try_the_push(&self, task: &mut Task, head: &ObjectId) -> Result<()> {
        let is_new = task.pushed.is_none() && task.parent().is_none() && task.authors.is_empty();
        if is_new
            && self.forge.rules(&task.base).await?.is_protected
            && *head == self.branches.base_of(task).await?
        {
            self.branches.push(task, head, false).await?;
        }
        Ok(())
    }
}
