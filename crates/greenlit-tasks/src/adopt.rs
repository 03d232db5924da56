//! `accept --pr`: a green run becomes a task with an open pull request.

use std::sync::Arc;

use greenlit_core::event::Decision;
use greenlit_core::ids::{Digest, ObjectId, RunId, TaskId};
use greenlit_core::state::RunState;
use greenlit_core::task::{Note, Role, Status, Verb};
use greenlit_core::{door, text};
use greenlit_error::{Error, Result};
use greenlit_git::{Merge, Repo};
use greenlit_runs::playbook::Heard;
use greenlit_runs::run_branch::Work;
use greenlit_runs::wording::Wording;
use greenlit_runs::{locking, playbook, run_branch};
use greenlit_store::{Owner, Profile, Store, ledger, records, repositories};

use crate::agents::Agents;
use crate::args::Args;
use crate::create::NewTasks;
use crate::drive::Driver;
use crate::forge_link::ForgeLink;
use crate::locked::TaskLocks;
use crate::verbs::Verbs;

pub struct Adoption<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) repo: Repo,
    pub(crate) store: Arc<Store>,
    pub(crate) agents: Arc<Agents<'a>>,
    pub(crate) forge: Arc<ForgeLink<'a>>,
    pub(crate) locks: Arc<TaskLocks<'a>>,
    pub(crate) new_tasks: Arc<NewTasks<'a>>,
    pub(crate) verbs: Arc<Verbs<'a>>,
    pub(crate) driver: Arc<Driver<'a>>,
}

impl Adoption<'_> {
    /// The run's task, which is made if need be. It is named after the run, so that a crash half
    /// way cannot make two. `message` is the person's own, for its commit.
    pub async fn task_of(
        &self,
        owner: Owner<'_>,
        run: &RunId,
        message: Option<&str>,
    ) -> Result<TaskId> {
        let shown = records::show(&self.profile.home, run)?;
        if let Some((Decision::Deliver { task }, _)) = &shown.state.decision
            && !shown.is_returned()
        {
            return Ok(task.clone());
        }
        let door = locking::hold(owner, run, door::Verb::Accept).await?;
        let state = &door.run.state;
        let name = match state.deliveries {
            0 => run.to_string(),
            earlier => Digest::of(format!("{run} {earlier}")).to_string(),
        };
        let earlier = self.store.starting(&name[..8])?.pop();
        let id =
            match earlier.filter(|task| Some(&task.job_file) == state.request.job_file.as_ref()) {
                Some(task) => task.id,
                None => {
                    self.new_task(owner, state, name[..8].parse().ok(), message)
                        .await?
                }
            };
        // The scheduler proposes a run. Only a person accepts one.
        if !state.request.scheduled {
            playbook::hear(&self.profile.home, &self.repo, run, Heard::Accepted).await?;
        }
        let taken = door.decide(Decision::Deliver { task: id.clone() })?;
        greenlit_runs::best_of::close_the_others(&self.profile.home, &taken).await;
        Ok(id)
    }

    /// Gates the task's branch and opens its pull request, unless that has been done. Says whether
    /// it was set back.
    pub async fn submit(&self, id: &TaskId) -> Result<bool> {
        let mut locked = self.locks.lock(id).await?;
        if locked.task.status() == Status::Pending && locked.task.is_worked {
            let by = self.driver.playing(Role::Dev);
            self.verbs
                .act_plainly(&mut locked, Verb::Claim, &by)
                .await?;
            self.verbs
                .act_plainly(&mut locked, Verb::Verify, &by)
                .await?;
            match locked.task.status() {
                Status::Verifying => {
                    self.verbs
                        .act_plainly(&mut locked, Verb::OpenPr, &by)
                        .await?
                }
                Status::InProgress => locked.turn_back()?,
                _ => {}
            }
            locked.save()?;
        }
        self.driver.follow_the_rules(&mut locked).await;
        Ok(locked.was_set_back())
    }

    async fn new_task(
        &self,
        owner: Owner<'_>,
        state: &RunState,
        id: Option<TaskId>,
        message: Option<&str>,
    ) -> Result<TaskId> {
        let request = &state.request;
        let run = &request.run;
        if request.snapshot
            || request.job_file.is_none()
            || repositories::of_run(self.profile, request).await?.id() != self.repo.id()
        {
            let what = "a pull request needs a run of a job file, from a commit of this repository";
            return Err(Error::refused(what, "accept it without --pr"));
        }
        let goal = request.job.goal.trim();
        let args = Args {
            title: text::one_line(goal.lines().next().unwrap_or_default(), 120)
                .trim_end_matches('.')
                .to_owned(),
            goal: goal.to_owned(),
            job: request.job_file.clone(),
            ..Args::default()
        };
        let mut locked = self.new_tasks.root(owner, &args, id).await?;
        let task = &mut locked.task;
        let head = self.on_main_line(state, &task.base, message).await?;
        task.summary = Some(greenlit_core::message::bare(
            &self.repo.commits().message(&head).await?,
        ));
        task.is_adopted = true;
        task.approved.clone_from(&request.approved);
        task.branch = self.repo.work().keep_on(&task.branch, &head).await?;
        // Its cost stays on the budgets of the task that had it first.
        if state.deliveries == 0 {
            ledger::charge(
                &self.store,
                task,
                run,
                request.job.budget,
                Some(state.spend()),
            )?;
        }
        let prepared = request
            .job
            .prepare
            .as_ref()
            .map_or(String::new(), |line| format!(" It began with: {line}"));
        task.notes.push(match request.scheduled {
            true => Note {
                by: "the schedule".into(),
                text: format!("From run {run}.{prepared}"),
            },
            false => Note {
                by: self.agents.person(owner).name,
                text: format!("Accepted from run {run}."),
            },
        });
        task.is_worked = true;
        Ok(self.new_tasks.save(locked)?.id)
    }

    /// Only the run's own change is proposed, and not the unmerged commits that it may have started
    /// from.
    async fn on_main_line(
        &self,
        state: &RunState,
        main_line: &str,
        message: Option<&str>,
    ) -> Result<ObjectId> {
        run_branch::check_is_kept(&self.repo, state, state.checkpoint()).await?;
        let baseline = &state.request.baseline;
        let tip = self.forge.tip(main_line).await?;
        let work = Work::of(&self.repo, state, &tip).await?;
        let wording = Wording {
            message: message.map(str::to_owned),
            is_for_a_forge: self.forge.team.forge.is_some(),
            ..self.forge.team.wording(state)
        };
        if self.repo.is_ancestor(baseline, &tip).await? {
            let fork = self
                .repo
                .merge_base(work.tip(), &tip)
                .await?
                .unwrap_or(baseline.clone());
            return wording.apply(&self.repo, state, &fork, work.tip()).await;
        }
        match work.replay(&self.repo, &state.request, &tip).await? {
            Merge::Clean(commit) => wording.apply(&self.repo, state, &tip, &commit).await,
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
