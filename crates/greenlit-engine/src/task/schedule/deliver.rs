//! A scheduled green becomes the job's one pull request, or brings that up to date.

use greenlit_core::door;
use greenlit_core::event::Decision;
use greenlit_core::ids::{Digest, ObjectId, RunId, TaskId};
use greenlit_core::record::Mended;
use greenlit_core::task::{Cause, Note, Status};
use greenlit_git::Merge;

use super::pass::End;
use super::{Course, Proposal, Routine};
use crate::playbook::Heard;
use crate::task::Desk;
use crate::task::branch::Divergence;
use crate::task::held::Held;
use crate::task::outbox::Op;
use crate::task::store::Store;
use crate::{Result, Run};

const BY: &str = "the schedule";
/// So many of a pull request's runs are remembered, and so many closed pull requests.
const MOST_RUNS: usize = 50;

impl Desk<'_> {
    /// Finds out whether a person has merged or closed it.
    pub(super) async fn look_at_proposal(
        &self,
        store: &Store,
        routine: &mut Routine,
    ) -> Result<()> {
        let Some(Proposal {
            task, runs, change, ..
        }) = routine.course.proposal.clone()
        else {
            return Ok(());
        };
        let Some(mut held) = self.try_hold(&task)? else {
            return Ok(());
        };
        held.notice_forge().await?;
        let was_closed = held
            .task
            .history
            .iter()
            .any(|change| change.cause == "a closed pull request");
        if held.task.pull.is_none()
            && held
                .task
                .block
                .as_ref()
                .is_some_and(|block| block.cause == Cause::Forge)
        {
            held.cancel(
                BY,
                "no pull request",
                "It has no pull request any more. The next green gets its own.",
            )
            .await?;
            held.save()?;
            if !was_closed {
                return store.change_routine(routine, |routine| routine.course.proposal = None);
            }
        }
        let heard = match held.task.status {
            Status::Completed => Heard::Accepted,
            Status::Cancelled => Heard::Rejected,
            _ => return Ok(()),
        };
        for run in &runs {
            self.engine.hear(&self.repo, run, heard).await?;
        }
        store.change_routine(routine, |routine| {
            let Course {
                proposal, declined, ..
            } = &mut routine.course;
            *proposal = None;
            declined.extend((heard == Heard::Rejected).then_some(change));
            declined.drain(..declined.len().saturating_sub(MOST_RUNS));
        })
    }

    /// The same for two changes that add and remove the same lines, wherever the rest of the files has moved them.
    async fn fingerprint(&self, from: &ObjectId, to: &ObjectId) -> Result<Digest> {
        let patch = self.repo.patch(from, to, &[]).await?;
        let has_binary = patch.lines().any(|line| line.starts_with("Binary files "));
        let telling = patch.lines().filter(|line| {
            line.starts_with(['+', '-'])
                || line.starts_with("diff ")
                || (has_binary && line.starts_with("index "))
        });
        Ok(Digest::of(telling.collect::<Vec<_>>().join("\n")))
    }

    pub(super) async fn propose(
        &self,
        store: &Store,
        routine: &mut Routine,
        run: &Run,
    ) -> Result<(End, String)> {
        self.look_at_proposal(store, routine).await?;
        let (id, green) = (run.id(), run.state.checkpoint());
        if self.engine.show(id)?.is_returned() {
            return Ok((
                End::Quiet,
                format!("green, and the task of run {id} has been cancelled."),
            ));
        }
        let change = self.fingerprint(&run.state.request.baseline, green).await?;
        if let Some(prepared) = run
            .state
            .prepared
            .as_ref()
            .filter(|_| !run.state.attempts.is_empty())
        {
            let (seed, prepared) = (
                run.state.request.seed.clone(),
                prepared.candidate.tree.clone(),
            );
            store.change_routine(routine, |routine| {
                routine.course.mended = Some(Mended {
                    seed,
                    prepared,
                    green: green.clone(),
                })
            })?;
        }
        let (task, mut runs, word) = match routine.course.proposal.clone() {
            None if routine.course.declined.contains(&change)
                && run.status != door::Status::Delivered =>
            {
                self.engine
                    .reject(
                        id,
                        "A person has closed a pull request with this very change.",
                    )
                    .await?;
                return Ok((
                    End::Quiet,
                    "green, with the change of a pull request that was closed. It is not proposed again.".into(),
                ));
            }
            None if run.status != door::Status::Delivered && self.has_landed(run).await? => {
                return Ok((
                    End::Quiet,
                    "green, with a change that was merged while it ran.".into(),
                ));
            }
            None => {
                let envelope = self.adopt(id).await;
                let task = envelope.view.map(|view| view.task.id);
                (
                    envelope
                        .error
                        .map_or(Ok(task), Err)?
                        .ok_or_else(crate::task::drive::halted)?,
                    Vec::new(),
                    Some("opened"),
                )
            }
            Some(old) => {
                let mut held = self.hold(&old.task).await?;
                if let Err(why) = held.bring_up_to_date(&old.green, run).await? {
                    let what = format!(
                        "green, but {why}. Its pull request is left as it is, and run {id} waits at its door."
                    );
                    return Ok((End::Held, what));
                }
                self.hand_over(id, &old.task).await?;
                // The forge may have been out of reach when this run was first proposed.
                let word = match &old.runs[..] {
                    [only] if only == id => Some("opened"),
                    runs => (old.change != change || runs.last() == Some(id)).then_some("updated"),
                };
                (old.task, old.runs, word)
            }
        };
        runs.retain(|other| other != id);
        runs.push(id.clone());
        runs.drain(..runs.len().saturating_sub(MOST_RUNS));
        let proposal = Proposal {
            task: task.clone(),
            green: green.clone(),
            change,
            runs,
        };
        store.change_routine(routine, |routine| routine.course.proposal = Some(proposal))?;
        let mut held = self.hold(&task).await?;
        held.flush().await?;
        Ok(match (&held.task.pull, word) {
            (None, _) => {
                let why = held.task.block.as_ref().map_or("", |block| &block.reason);
                (
                    End::Failed,
                    format!(
                        "green, but task {task} is {}, with no pull request. {why}",
                        held.task.status
                    ),
                )
            }
            (Some(pull), word) => {
                let name = pull
                    .url
                    .clone()
                    .unwrap_or_else(|| format!("the pull request of task {task}"));
                word.map_or(
                    (
                        End::Quiet,
                        format!("green, and {name} has this change already."),
                    ),
                    |word| (End::Proposed, format!("green, and {word} {name}")),
                )
            }
        })
    }

    /// Closes the run if the main line has its change already.
    async fn has_landed(&self, run: &Run) -> Result<bool> {
        let branch = self.main_line().await?;
        let commit = self.tip(&branch).await?;
        let merged = self.repo.merge(&commit, run.state.checkpoint()).await?;
        let has_it =
            merged.conflicts.is_empty() && merged.tree == self.repo.tree_of(&commit).await?;
        if has_it {
            self.engine
                .take(run.id(), door::Verb::Accept)
                .await?
                .decide(Decision::Accept {
                    commit,
                    branch,
                    again: None,
                    originals: None,
                })?;
        }
        Ok(has_it)
    }

    async fn hand_over(&self, run: &RunId, task: &TaskId) -> Result<()> {
        let door = self.engine.take(run, door::Verb::Accept).await?;
        if door.run.status != door::Status::Delivered {
            door.decide(Decision::Deliver { task: task.clone() })?;
        }
        Ok(())
    }
}

impl Held<'_> {
    /// Puts a new green in the place of `old`, under whatever people have added. Nothing is forced: the new head has the
    /// last one as a parent. The inner error is why that cannot be done.
    async fn bring_up_to_date(
        &mut self,
        old: &ObjectId,
        run: &Run,
    ) -> Result<std::result::Result<(), String>> {
        let (desk, repo, green) = (self.desk, &self.desk.repo, run.state.checkpoint());
        if !self.task.status.is_in_review() || self.order().is_some() {
            return Ok(Err(format!(
                "task {} is {}",
                self.task.id, self.task.status
            )));
        }
        let head = self.head(Divergence::Rebuild).await?;
        let both = if repo.is_ancestor(green, &head).await? {
            head.clone()
        } else if desk.is_same_tree(old, &head).await? {
            green.clone()
        } else {
            match repo.replay(old, &head, green).await? {
                Merge::Clean(both) => both,
                Merge::Conflict(causes) => {
                    return Ok(Err(format!(
                        "it conflicts with a person's commits, in {}",
                        causes.join(", ")
                    )));
                }
            }
        };
        desk.store.charge(
            &self.task,
            run.id(),
            run.state.request.job.budget,
            Some(run.state.spend()),
        )?;
        let (message, before) = (
            format!(
                "{}\n\nBrought up to date by run {}.",
                self.task.title,
                run.id()
            ),
            self.task.clone(),
        );
        let new = match desk.is_same_tree(&both, &head).await? {
            true if desk.fetch(&self.task.branch).await?.as_ref() == Some(&head) => {
                return Ok(Ok(()));
            }
            true => head.clone(),
            false => {
                self.new_commit(&repo.tree_of(&both).await?, &[&head, green], &message)
                    .await?
            }
        };
        if !self.judge(&new).await? {
            let red = self
                .task
                .judged
                .as_ref()
                .and_then(|judged| judged.judgement.first_red())
                .map(|red| format!("`{}` fails: {}", red.name, red.summary));
            self.task = before;
            return Ok(Err(format!(
                "with a person's commits, {}",
                red.unwrap_or_default()
            )));
        }
        repo.move_branch(&self.task.branch, Some(&head), &new)
            .await?;
        self.push(&new, false).await?;
        self.task.notes.push(Note {
            by: BY.into(),
            text: format!("Brought up to date by run {}.", run.id()),
        });
        let surplus = self.task.notes.len().saturating_sub(MOST_RUNS);
        self.task.notes.drain(..surplus);
        self.go(Status::AwaitingQa, BY, "a newer run");
        self.outbox.push(Op::Open);
        self.post_verdict();
        self.save()?;
        let advanced = self.advance(false).await;
        desk.wait_on(&self.task.id, advanced);
        Ok(Ok(()))
    }
}
