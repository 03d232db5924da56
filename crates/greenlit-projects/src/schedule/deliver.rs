//! A scheduled green becomes the job's one pull request, or brings that up to date.

use greenlit_core::door;
use greenlit_core::event::Decision;
use greenlit_core::ids::{Digest, ObjectId, RunId, TaskId};
use greenlit_core::record::Mended;
use greenlit_core::task::{Cause, Incident, Note, Status, Task};
use greenlit_error::Result;
use greenlit_git::{Merge, Repo};
use greenlit_runs::playbook::Heard;
use greenlit_runs::{locking, playbook};
use greenlit_store::routines::{Course, Routine, RoutinePull};
use greenlit_store::{Owner, Run, Store, ledger, records};
use greenlit_tasks::{
    Adoption, Branches, Divergence, Driver, Endings, ForgeLink, LockedTask, Outbox, TaskGate,
    TaskLocks, TaskService, Watcher,
};

use super::visit::{End, Turnout};

const BY: &str = "the schedule";
/// So many of a pull request's runs are remembered, and so many closed pull requests.
const MOST_RUNS: usize = 50;

pub struct RoutineDelivery<'a> {
    owner: Owner<'a>,
    repo: &'a Repo,
    store: &'a Store,
    forge: &'a ForgeLink<'a>,
    locks: &'a TaskLocks<'a>,
    branches: &'a Branches<'a>,
    gate: &'a TaskGate<'a>,
    outbox: &'a Outbox<'a>,
    watcher: &'a Watcher<'a>,
    endings: &'a Endings<'a>,
    driver: &'a Driver<'a>,
    adoption: &'a Adoption<'a>,
}

/// What a green has done to the job's pull request.
#[derive(Clone, Copy)]
enum PullChange {
    Opened,
    Updated,
    None,
}

fn keep_newest<T>(all: &mut Vec<T>) {
    all.drain(..all.len().saturating_sub(MOST_RUNS));
}

/// The same for two patches that add and remove the same lines, wherever the rest of the files has
/// moved them.
fn fingerprint(patch: &str) -> Digest {
    let has_binary = patch.lines().any(|line| line.starts_with("Binary files "));
    let telling = patch.lines().filter(|line| {
        line.starts_with(['+', '-'])
            || line.starts_with("diff ")
            || (has_binary && line.starts_with("index "))
    });
    Digest::of(telling.collect::<Vec<_>>().join("\n"))
}

fn turnout_of(task: &Task, change: PullChange) -> Turnout {
    let id = &task.id;
    let Some(pull) = &task.pull else {
        let why = task.block.as_ref().map_or("", |block| &block.reason);
        return Turnout::new(
            End::Failed,
            format!(
                "green, but task {id} is {}, with no pull request. {why}",
                task.status()
            ),
        );
    };
    let name = pull
        .url
        .clone()
        .unwrap_or_else(|| format!("the pull request of task {id}"));
    match change {
        PullChange::Opened => Turnout::new(End::Proposed, format!("green, and opened {name}")),
        PullChange::Updated => Turnout::new(End::Proposed, format!("green, and updated {name}")),
        PullChange::None => Turnout::new(
            End::Quiet,
            format!("green, and {name} has this change already."),
        ),
    }
}

impl<'a> RoutineDelivery<'a> {
    pub fn of(tasks: &'a TaskService<'a>, owner: Owner<'a>) -> Self {
        Self {
            owner,
            repo: &tasks.inputs.repo,
            store: &tasks.inputs.store,
            forge: &tasks.forge,
            locks: &tasks.locks,
            branches: &tasks.branches,
            gate: &tasks.gate,
            outbox: &tasks.outbox,
            watcher: &tasks.watcher,
            endings: &tasks.endings,
            driver: &tasks.driver,
            adoption: &tasks.adoption,
        }
    }

    /// Finds out whether a person has merged or closed the job's pull request.
    pub async fn look_at_pull(&self, routine: &mut Routine) -> Result<()> {
        let profile = self.owner.profile();
        let Some(RoutinePull {
            task, runs, change, ..
        }) = routine.course.proposal.clone()
        else {
            return Ok(());
        };
        let Some(mut locked) = self.locks.try_lock(&task)? else {
            return Ok(());
        };
        self.watcher.notice_forge(&mut locked).await?;
        let was_closed = locked
            .task
            .history
            .iter()
            .any(|change| change.cause == Incident::PullClosed.into());
        if locked.task.pull.is_none()
            && locked
                .task
                .block
                .as_ref()
                .is_some_and(|block| block.cause == Cause::Forge)
        {
            let reason = "It has no pull request any more. The next green gets its own.";
            self.endings
                .cancel(&mut locked, BY, Incident::NoPull.into(), reason)
                .await?;
            locked.save()?;
            if !was_closed {
                return self
                    .store
                    .change_routine(routine, |routine| routine.course.proposal = None);
            }
        }
        let heard = match locked.task.status() {
            Status::Completed => Heard::Accepted,
            Status::Cancelled => Heard::Rejected,
            _ => return Ok(()),
        };
        for run in &runs {
            playbook::hear(&profile.home, self.repo, run, heard).await?;
        }
        self.store.change_routine(routine, |routine| {
            let Course {
                proposal, declined, ..
            } = &mut routine.course;
            *proposal = None;
            declined.extend((heard == Heard::Rejected).then_some(change));
            keep_newest(declined);
        })
    }

    pub async fn propose(&self, routine: &mut Routine, run: &Run) -> Result<Turnout> {
        let profile = self.owner.profile();
        self.look_at_pull(routine).await?;
        let id = run.id();
        let commit = run.state.checkpoint();
        if records::show(&profile.home, id)?.is_returned() {
            return Ok(Turnout::new(
                End::Quiet,
                format!("green, and the task of run {id} has been cancelled."),
            ));
        }
        let change = fingerprint(
            &self
                .repo
                .patch(&run.state.request.baseline, commit, &[])
                .await?,
        );
        if let Some(prepared) = run
            .state
            .prepared
            .as_ref()
            .filter(|_| !run.state.attempts.is_empty())
        {
            let seed = run.state.request.seed.clone();
            let mended = Mended {
                seed,
                prepared: prepared.candidate.tree.clone(),
                green: commit.clone(),
            };
            self.store
                .change_routine(routine, |routine| routine.course.mended = Some(mended))?;
        }
        let is_undelivered = run.status != door::Status::Delivered;
        let (task, mut runs, pull_change) = match routine.course.proposal.clone() {
            None if is_undelivered && routine.course.declined.contains(&change) => {
                greenlit_runs::door::reject(
                    self.owner,
                    id,
                    "A person has closed a pull request with this very change.",
                )
                .await?;
                let what = "green, with the change of a pull request that was closed. It is not proposed again.";
                return Ok(Turnout::new(End::Quiet, what));
            }
            None if is_undelivered && self.has_landed(run).await? => {
                return Ok(Turnout::new(
                    End::Quiet,
                    "green, with a change that was merged while it ran.",
                ));
            }
            None => {
                let task = self.adoption.task_of(self.owner, id, None).await?;
                self.adoption.submit(&task).await?;
                (task, Vec::new(), PullChange::Opened)
            }
            Some(old) => {
                let mut locked = self.locks.lock(&old.task).await?;
                if let Err(why) = self.bring_up_to_date(&mut locked, &old.green, run).await? {
                    let what = format!(
                        "green, but {why}. Its pull request is left as it is, and run {id} waits at its door."
                    );
                    return Ok(Turnout::new(End::Held, what));
                }
                self.hand_over(id, &old.task).await?;
                // The forge may have been out of reach when this run was first proposed.
                let pull_change = match &old.runs[..] {
                    [only] if only == id => PullChange::Opened,
                    runs if old.change != change || runs.last() == Some(id) => PullChange::Updated,
                    _ => PullChange::None,
                };
                (old.task, old.runs, pull_change)
            }
        };
        runs.retain(|other| other != id);
        runs.push(id.clone());
        keep_newest(&mut runs);
        let pull = RoutinePull {
            task: task.clone(),
            green: commit.clone(),
            change,
            runs,
        };
        self.store
            .change_routine(routine, |routine| routine.course.proposal = Some(pull))?;
        let mut locked = self.locks.lock(&task).await?;
        self.outbox.flush(&mut locked).await?;
        Ok(turnout_of(&locked.task, pull_change))
    }

    /// Closes the run if the main line has its change already.
    async fn has_landed(&self, run: &Run) -> Result<bool> {
        let profile = self.owner.profile();
        let branch = self.forge.main_line().await?;
        let commit = self.forge.tip(&branch).await?;
        let merged = self.repo.merge(&commit, run.state.checkpoint()).await?;
        let has_it =
            merged.conflicts.is_empty() && merged.tree == self.repo.tree_of(&commit).await?;
        if has_it {
            let door = locking::take(&profile.home, run.id(), door::Verb::Accept).await?;
            door.decide(Decision::Accept {
                commit,
                branch,
                again: None,
                onto: None,
                originals: None,
            })?;
        }
        Ok(has_it)
    }

    async fn hand_over(&self, run: &RunId, task: &TaskId) -> Result<()> {
        let profile = self.owner.profile();
        let door = locking::take(&profile.home, run, door::Verb::Accept).await?;
        if door.run.status != door::Status::Delivered {
            door.decide(Decision::Deliver { task: task.clone() })?;
        }
        Ok(())
    }

    /// Puts a run's work in the place of `old`, under whatever people have added. Nothing is
    /// forced: the new head has the last one as a parent. The inner error is why that cannot be
    /// done.
    async fn bring_up_to_date(
        &self,
        locked: &mut LockedTask<'_>,
        old: &ObjectId,
        run: &Run,
    ) -> Result<std::result::Result<(), String>> {
        let repo = self.repo;
        let task = &locked.task;
        let work = run.state.checkpoint();
        if !task.status().is_in_review() || locked.merge_order().is_some() {
            return Ok(Err(format!("task {} is {}", task.id, task.status())));
        }
        let head = self.branches.head(task, Divergence::Rebuild).await?;
        let both = if repo.is_ancestor(work, &head).await? {
            head.clone()
        } else if self.branches.is_same_tree(old, &head).await? {
            work.clone()
        } else {
            match repo.replay(old, &head, work).await? {
                Merge::Clean(both) => both,
                Merge::Conflict(causes) => {
                    return Ok(Err(format!(
                        "it conflicts with a person's commits, in {}",
                        causes.join(", ")
                    )));
                }
            }
        };
        ledger::charge(
            self.store,
            task,
            run.id(),
            run.state.request.job.budget,
            Some(run.state.spend()),
        )?;
        let words = format!("Brought up to date by run {}.", run.id());
        let new = match self.branches.is_same_tree(&both, &head).await? {
            true if self.forge.fetch(&task.branch).await?.as_ref() == Some(&head) => {
                return Ok(Ok(()));
            }
            true => head.clone(),
            false => {
                let message = format!("{}\n\n{words}", task.title);
                self.branches
                    .new_commit(task, &repo.tree_of(&both).await?, &[&head, work], &message)
                    .await?
            }
        };
        // A red leaves the task as it was.
        let mut updated = task.clone();
        let Some(green) = self.gate.judge(&mut updated, &new).await? else {
            let red = updated
                .judged
                .as_ref()
                .and_then(|judged| judged.judgement.first_red());
            let red = red.map(|red| format!("`{}` fails: {}", red.name, red.summary));
            return Ok(Err(format!(
                "with a person's commits, {}",
                red.unwrap_or_default()
            )));
        };
        repo.move_branch(&updated.branch, Some(&head), &new).await?;
        self.branches.push(&mut updated, &new, false).await?;
        updated.notes.push(Note {
            by: BY.into(),
            text: words,
        });
        keep_newest(&mut updated.notes);
        locked.task = updated;
        locked.go(Status::AwaitingQa, BY, Incident::NewerRun)?;
        locked.open_pull(&green)?;
        locked.post_verdict();
        locked.save()?;
        self.driver.follow_the_rules(locked).await;
        Ok(Ok(()))
    }
}
