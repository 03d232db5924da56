//! A task's runs: taking money for one, starting or resuming it, and settling it.

use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use greenlit_core::event::Decision;
use greenlit_core::ids::ObjectId;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::outcome::Outcome;
use greenlit_core::task::{Role, Started, Task};
use greenlit_core::{Logged, door, text};
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_runs::start::{self, Start};
use greenlit_runs::{Controls, handover, locking, resume, venue};
use greenlit_store::{Profile, Run, Store, ledger, records};

use crate::branches::{BaseConflict, Branches};
use crate::jobs::SignedJobs;
use crate::locked::LockedTask;
use crate::{budget, request, tree};

const MOST_CRASHES: u32 = 3;

/// What a run is wanted for.
pub struct Errand {
    pub role: Role,
    pub head: ObjectId,
    /// What has to be merged in by hand.
    pub merging: Option<BaseConflict>,
    pub feedback: Vec<String>,
    pub question: Option<String>,
}

impl Errand {
    pub fn new(role: Role, head: ObjectId) -> Self {
        Self {
            role,
            head,
            merging: None,
            feedback: Vec::new(),
            question: None,
        }
    }
}

pub struct TaskRuns<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) controls: Controls<'a>,
    pub(crate) repo: Repo,
    pub(crate) store: Arc<Store>,
    pub(crate) jobs: Arc<SignedJobs<'a>>,
    pub(crate) branches: Arc<Branches<'a>>,
}

/// Whether a run is not to be resumed. The count of crashes comes from the journals, so no restart
/// resets it.
fn is_over_for_good(task: &Task, run: &Run) -> bool {
    match run.state.outcome() {
        Some(Outcome::ProviderRed) => {
            task.part.is_some() && task.crashes + run.state.crashes >= MOST_CRASHES
        }
        outcome => outcome.is_some_and(|outcome| !outcome.can_resume()),
    }
}

fn feedback_on(task: &Task, merging: &BaseConflict) -> String {
    let paths = merging.conflict.conflicts.iter().take(100);
    let paths: String = paths
        .map(|path| format!("- {}\n", text::visible_name(&path.to_string_lossy())))
        .collect();
    let base = &task.base;
    format!(
        "`{base}` has been merged in, and these files conflict. Keep what both sides meant, and leave no markers.\n{paths}"
    )
}

impl TaskRuns<'_> {
    /// The run that was started for this, and has not been taken yet. Its counters go on.
    pub(crate) async fn unfinished(
        &self,
        task: &Task,
        role: Role,
        head: &ObjectId,
        is_question: bool,
    ) -> Result<Option<Run>> {
        let Some(started) = task.started.as_ref().filter(|started| started.role == role) else {
            return Ok(None);
        };
        let Some(run) =
            records::show(&self.profile.home, &started.run).or_log("reading a task's run")
        else {
            return Ok(None);
        };
        let request = &run.state.request;
        let file = self.jobs.of_task(task).await?.0;
        // A crash can come between committing a run's work and recording that.
        let is_committed = run.state.ended.is_some()
            && self
                .branches
                .is_same_tree(head, run.state.checkpoint())
                .await?;
        let is_same_job =
            request.job.hash() == file.job.hash() && request.hidden == file.hidden.hashes();
        let is_same_errand =
            request.question().is_some() == is_question && (started.head == *head || is_committed);
        Ok((is_same_job && is_same_errand).then_some(run))
    }

    /// Gives a run that has ended for good. One that can be resumed is an error, and stays the
    /// task's.
    pub(crate) fn run<'s>(
        &'s self,
        locked: &'s mut LockedTask<'_>,
        errand: Errand,
    ) -> BoxFuture<'s, Result<Run>> {
        Box::pin(async move {
            let profile = self.profile;
            tree::check_project(&self.store, &locked.task)?;
            let run = match self
                .unfinished(
                    &locked.task,
                    errand.role,
                    &errand.head,
                    errand.question.is_some(),
                )
                .await?
            {
                Some(run) if is_over_for_good(&locked.task, &run) => run,
                Some(run) if handover::can_rejoin(profile, &run) => {
                    handover::rejoin(profile, run.id(), self.controls).await?
                }
                Some(run) => {
                    let locked_run =
                        locking::take(&profile.home, run.id(), door::Verb::Resume).await?;
                    let signed = self.jobs.of_task(&locked.task).await?;
                    resume::go_on(profile, locked_run, &self.repo, signed, self.controls).await?
                }
                None => self.start(locked, errand).await?,
            };
            let Some((outcome, reason)) = run
                .state
                .ended
                .clone()
                .filter(|_| !is_over_for_good(&locked.task, &run))
            else {
                return Ok(run);
            };
            if run.state.attempts_started == 0 {
                self.settle(&mut locked.task).await?;
                locked.save()?;
            }
            Err(Error::Stopped {
                outcome,
                reason: format!(
                    "Run {} of task {} stopped. {reason}",
                    run.id(),
                    locked.task.id
                ),
            })
        })
    }

    async fn start(&self, locked: &mut LockedTask<'_>, errand: Errand) -> Result<Run> {
        let Errand {
            role,
            head,
            merging,
            mut feedback,
            question,
        } = errand;
        self.settle(&mut locked.task).await?;
        let signed = self.jobs.of_task(&locked.task).await?;
        let (file, approval) = &signed;
        let venue = venue::to_work(self.profile, file, approval, self.controls.backend).await?;
        let mut seed = head.clone();
        if let Some(merging) = &merging {
            let message = "A merge with its conflicts marked";
            seed = self
                .repo
                .commit_tree(
                    &merging.conflict.tree,
                    &[&head, &merging.base],
                    message,
                    false,
                )
                .await?;
            feedback.push(feedback_on(&locked.task, merging));
        }
        let home = &self.profile.home;
        let mut request = request::for_task(
            home,
            &self.branches,
            &locked.task,
            &signed,
            &venue,
            &seed,
            role,
        )
        .await?;
        request.planned =
            question.is_none() && merging.is_none() && venue.wants_a_plan(&request.job);
        request.feedback = feedback;
        let fork = self.branches.fork_of(&locked.task, &seed).await?;
        let siblings = request::siblings(&locked.task, &fork).cloned();
        // Stored first: money that is reserved for a run which no task knows of would never be
        // given back.
        let merging = merging.map(|merging| (merging.base, merging.conflict.conflicts));
        locked.task.started = Some(Started {
            run: request.run.clone(),
            role,
            head,
            merging,
        });
        locked.save()?;
        let cap = budget::reserve(
            &self.store,
            &locked.task,
            &request.run,
            request.clone().narrowed().job.budget,
        )?;
        if let Some(brief) = &mut request.task {
            brief.limits.money = Some(cap);
            brief.question = question;
            brief.siblings = siblings;
        }
        let new = Start {
            repo: &self.repo,
            venue: &venue,
            approval,
            request,
            hidden: &file.hidden,
            notes: Vec::new(),
        };
        start::start(
            self.profile,
            new,
            std::future::ready(Ok(())),
            || Ok(()),
            self.controls,
        )
        .await
    }

    /// Settles the task's run, if it has one, and closes it.
    pub(crate) async fn settle(&self, task: &mut Task) -> Result<()> {
        let Some(Started { run, .. }) = &task.started else {
            return Ok(());
        };
        let mut spend = Spend::NOTHING;
        let mut crashes = 0;
        let mut at_most = Usd::ZERO;
        if self
            .profile
            .home
            .journal(run)
            .metadata()
            .is_ok_and(|journal| journal.len() > 0)
        {
            handover::recall(self.profile, run).await?;
            let locked = locking::take(&self.profile.home, run, door::Verb::Reject).await?;
            spend = locked.run.state.spend();
            crashes = locked.run.state.crashes;
            at_most = locked.run.state.cost_at_most();
            if locked.run.status != door::Status::Delivered {
                locked.decide(Decision::Deliver {
                    task: task.id.clone(),
                })?;
            }
        }
        if let Some(charge) = ledger::charges(&self.store, task)?
            .iter()
            .find(|charge| charge.run == *run)
        {
            ledger::charge(
                &self.store,
                task,
                run,
                charge.reserved.min(at_most),
                Some(spend),
            )?;
        }
        task.started = None;
        task.crashes += crashes;
        Ok(())
    }

    /// Stops those of these tasks' runs that are on the fleet, where a run outlives the command
    /// that started it.
    pub async fn recall_all(&self, tasks: &[Task]) -> Result<()> {
        let started = tasks.iter().filter_map(|task| task.started.as_ref());
        let recalls: Vec<_> = started
            .map(|started| handover::recall(self.profile, &started.run))
            .collect();
        try_join_all(recalls).await.map(drop)
    }
}
