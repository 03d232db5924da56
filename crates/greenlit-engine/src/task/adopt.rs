//! `accept --pr`: a green run becomes a task with an open pull request.

use greenlit_core::door;
use greenlit_core::event::Decision;
use greenlit_core::ids::{Digest, ObjectId, RunId, TaskId};
use greenlit_core::state::RunState;
use greenlit_core::task::{Note, Role, Status, Verb};
use greenlit_core::text;
use greenlit_git::Merge;

use super::args::Args;
use super::{Desk, Envelope};
use crate::playbook::Heard;
use crate::run_branch::{self, Work};
use crate::{Error, Result, repositories};

impl Desk<'_> {
    pub async fn adopt(&self, run: &RunId) -> Envelope {
        let mut about = None;
        let result = async {
            self.owner("accept")?;
            let shown = self.engine.show(run)?;
            let id = match &shown.state.decision {
                Some((Decision::Deliver { task }, _)) if !shown.is_returned() => task.clone(),
                _ => self.task_of(run).await?,
            };
            let mut held = self.hold(about.insert(id)).await?;
            if held.task.status == Status::Pending && held.task.is_worked {
                let by = &held.playing(Role::Dev);
                held.act(Verb::Claim, by, &Args::default()).await?;
                held.act(Verb::Verify, by, &Args::default()).await?;
                match held.task.status {
                    Status::Verifying => _ = held.act(Verb::OpenPr, by, &Args::default()).await?,
                    Status::InProgress => held.turn_back(),
                    _ => {}
                }
                held.save()?;
            }
            let advanced = held.advance(false).await;
            self.wait_on(&held.task.id, advanced);
            Ok(held.was_set_back())
        }
        .await;
        self.answer("accept", about, result).await
    }

    /// The task is named after the run, so that a crash half way cannot make two.
    async fn task_of(&self, run: &RunId) -> Result<TaskId> {
        let door = self.engine.hold(run, door::Verb::Accept).await?;
        let (state, request) = (&door.run.state, &door.run.state.request);
        let name = match state.deliveries {
            0 => run.to_string(),
            earlier => Digest::of(format!("{run} {earlier}")).to_string(),
        };
        let named = name[..8].parse::<TaskId>().ok();
        let earlier = self.store.starting(&name[..8])?.pop().filter(|task| {
            task.job_file.as_path() == request.job_file.as_deref().unwrap_or("".as_ref())
        });
        let id = match earlier {
            Some(task) => task.id,
            None => {
                if request.snapshot
                    || request.job_file.is_none()
                    || repositories::of_run(self.engine, request).await?.id() != self.repo.id()
                {
                    let what = "a pull request needs a run of a job file, from a commit of this repository";
                    return Err(Error::refused(what, "accept it without --pr"));
                }
                let mut args = Args::default();
                let first = request.job.goal.trim().lines().next().unwrap_or_default();
                (args.title, args.job) = (
                    text::one_line(first, 120).trim_end_matches('.').to_owned(),
                    request.job_file.clone(),
                );
                args.goal = request.job.goal.trim().to_owned();
                let mut held = self.root(&args, named).await?;
                let head = self.on_main_line(state, &held.task.base).await?;
                if let Some((by, judgement)) = state
                    .judgement()
                    .and_then(|judgement| Some((judgement.approved_by.as_ref()?, judgement)))
                {
                    let approved = held.approval(by, judgement, state.checkpoint()).await?;
                    held.task.approved.push(approved);
                }
                held.task.branch = self.repo.keep_on(&held.task.branch, &head).await?;
                // Its cost stays on the budgets of the task that had it first.
                if state.deliveries == 0 {
                    self.store
                        .charge(&held.task, run, request.job.budget, Some(state.spend()))?;
                }
                let prepared = request
                    .job
                    .prepare
                    .as_ref()
                    .map_or(String::new(), |line| format!(" It began with: {line}"));
                held.task.notes.push(match request.scheduled {
                    true => Note {
                        by: "the schedule".into(),
                        text: format!("From run {run}.{prepared}"),
                    },
                    false => Note {
                        by: self.person.clone(),
                        text: format!("Accepted from run {run}."),
                    },
                });

                held.task.is_worked = true;
                held.save_new()?
            }
        };
        // The scheduler proposes a run. Only a person accepts one.
        if !request.scheduled {
            self.engine.hear(&self.repo, run, Heard::Accepted).await?;
        }
        door.decide(Decision::Deliver { task: id.clone() })
            .map(|_| id)
    }

    /// Only the run's own change is proposed, and not the unmerged commits that it may have started from.
    async fn on_main_line(&self, state: &RunState, main_line: &str) -> Result<ObjectId> {
        run_branch::check_is_kept(&self.repo, state, state.checkpoint()).await?;
        let baseline = &state.request.baseline;
        let tip = self.tip(main_line).await?;
        let work = Work::of(&self.repo, state, &tip).await?;
        if self.repo.is_ancestor(baseline, &tip).await? {
            return Ok(work.tip().clone());
        }
        match work.replay(&self.repo, baseline, &tip).await? {
            Merge::Clean(commit) => Ok(commit),
            Merge::Conflict(causes) => Err(Error::refused(
                format!(
                    "the run started from commits that `{main_line}` lacks, and does not apply without them: {}",
                    causes.join(", ")
                ),
                format!("bring those commits into `{main_line}` on the forge first"),
            )),
        }
    }
}
