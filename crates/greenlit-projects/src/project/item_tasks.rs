//! Giving a project its root and its items their tasks, and ending those that no item wants any
//! more.

use greenlit_core::ids::{JobName, ObjectId, TaskId};
use greenlit_core::project::{Deliver, ItemProgress, ItemState, ProjectProgress};
use greenlit_core::task::{Cause, Effect, GREENLIT, Incident, Note, Part, Status, Task, Verb};
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::{Owner, Store};
use greenlit_tasks::{
    Agents, Args, Branches, Driver, ForgeLink, LockedTask, NewTasks, TaskGate, TaskLocks,
    TaskService, Team, Verbs, conflicting,
};
use greenlit_trust::plan_checks::stages;

const LONGEST_CONTEXT: usize = 12 << 10;
const UNCHECKED: &str = "guarded against regressions only";
/// Who the notes are by that a project puts on its tasks.
const PLAN: &str = "The plan";

pub struct ItemTasks<'a> {
    repo: &'a Repo,
    store: &'a Store,
    team: &'a Team,
    agents: &'a Agents<'a>,
    forge: &'a ForgeLink<'a>,
    locks: &'a TaskLocks<'a>,
    branches: &'a Branches<'a>,
    gate: &'a TaskGate<'a>,
    new_tasks: &'a NewTasks<'a>,
    verbs: &'a Verbs<'a>,
    driver: &'a Driver<'a>,
}

/// The unmerged work that an item's branch starts from.
#[derive(Default)]
struct Stack {
    start: Option<ObjectId>,
    includes: Vec<TaskId>,
}

fn note(text: String) -> Note {
    Note {
        by: PLAN.into(),
        text,
    }
}

/// What a worker is told beside the item's title.
fn goal(progress: &ProjectProgress, round: usize, one: &ItemProgress, title: &str) -> String {
    let plan = &progress.project.signed.plan;
    let context = [&plan.notes, &plan.rounds[round - 1].notes]
        .map(|notes| text::clip(notes, LONGEST_CONTEXT));
    let place = format!(
        "This is the item `{}` of the project \"{}\". Its other items are not yours to do.",
        one.item.id, plan.title
    );
    let parts = [
        if title == one.item.text {
            ""
        } else {
            &one.item.text
        },
        &one.item.notes,
        &place,
        &context[0],
        &context[1],
    ];
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}

impl<'a> ItemTasks<'a> {
    pub fn of(tasks: &'a TaskService<'a>) -> Self {
        Self {
            repo: &tasks.inputs.repo,
            store: &tasks.inputs.store,
            team: &tasks.inputs.team,
            agents: &tasks.agents,
            forge: &tasks.forge,
            locks: &tasks.locks,
            branches: &tasks.branches,
            gate: &tasks.gate,
            new_tasks: &tasks.new_tasks,
            verbs: &tasks.verbs,
            driver: &tasks.driver,
        }
    }

    async fn new_part(
        &self,
        progress: &ProjectProgress,
        args: &Args,
        root: Option<&Task>,
    ) -> Result<LockedTask<'a>> {
        let above = root.iter().map(|root| root.id.clone()).collect();
        let mut task =
            self.new_tasks
                .draft(args, None, above, progress.project.signed.job_file.clone())?;
        task.main_line = match root {
            Some(root) => root.main_line.clone(),
            None => self.forge.main_line().await?,
        };
        task.base = root.map_or(&task.main_line, |root| &root.branch).clone();
        task.part = Some(Part {
            project: progress.project.id().to_string(),
            ..Part::default()
        });
        self.new_tasks.lock(task).await
    }

    /// The root, in a state in which it takes work.
    pub async fn open_root(&self, progress: &ProjectProgress) -> Result<Option<Task>> {
        let open = progress
            .root
            .as_ref()
            .filter(|root| !root.status().is_over());
        // The reconciler has reported what was lost with a deleted branch.
        if let Some(root) = open.filter(|_| !progress.has_work)
            && self.forge.fetch(&root.branch).await?.is_none()
        {
            self.forge
                .cut_branch(&root.branch, &self.forge.tip(&root.main_line).await?)
                .await?;
        }
        Ok(match open {
            _ if progress.project.signed.plan.deliver == Deliver::PrPerItem => None,
            Some(root) if root.status().is_in_review() => {
                Some(self.take_out_of_review(&root.id).await?)
            }
            Some(root) => Some(root.clone()),
            None => Some(self.new_root(progress).await?),
        })
    }

    async fn take_out_of_review(&self, root: &TaskId) -> Result<Task> {
        let mut locked = self.locks.lock(root).await?;
        if locked.task.status().is_in_review() {
            locked.go(Status::NeedsRevision, GREENLIT, Incident::MoreItems)?;
            locked
                .task
                .part
                .iter_mut()
                .for_each(|part| part.stages.clear());
            // With no forge the branch is the only copy, and what a person takes out of it must
            // stay out.
            if self.team.forge.is_none() {
                locked.task.pushed = None;
            }
            locked.save()?;
        }
        Ok(locked.task)
    }

    /// A branch that is there already is never taken over.
    async fn new_root(&self, progress: &ProjectProgress) -> Result<Task> {
        let plan = &progress.project.signed.plan;
        let id = progress.project.id();
        let args = Args {
            title: plan.title.clone(),
            goal: text::clip(&plan.notes, LONGEST_CONTEXT),
            ..Args::default()
        };
        let mut locked = self.new_part(progress, &args, None).await?;
        let earlier = self.store.tasks_of(id)?;
        for number in 1.. {
            let suffix = if number == 1 {
                String::new()
            } else {
                format!(".{number}")
            };
            let branch = self
                .forge
                .possible_name(format!("greenlit/project/{id}{suffix}"), true)
                .await?;
            let is_used = earlier.iter().any(|task| task.branch == branch)
                || self.repo.tip(&branch).await?.is_some();
            if !is_used && self.forge.fetch(&branch).await?.is_none() {
                locked.task.branch = branch;
                break;
            }
        }
        self.new_tasks.save(locked)
    }

    /// Before a round, brings the main line into the project's branch if the gate passes the two
    /// together. If not, that is left for when the root is submitted, where a worker can mend it.
    pub async fn bring_in_main_line(&self, root: &Task) -> Result<()> {
        let Some(tip) = self.forge.fetch(&root.branch).await? else {
            return Ok(());
        };
        let mut locked = self.locks.lock(&root.id).await?;
        let main_line = self.forge.tip(&root.main_line).await?;
        if let Ok(both) = self
            .branches
            .join(&locked.task, &tip, &main_line, &root.main_line)
            .await?
            && both != tip
            && (both == main_line || self.gate.judge(&mut locked.task, &both).await?.is_some())
        {
            self.branches.push(&mut locked.task, &both, false).await?;
        }
        Ok(())
    }

    /// Gives a task to each item of the current round whose predecessors are done.
    pub async fn add(&self, id: &JobName) -> Result<()> {
        let progress = self.store.progress(id)?;
        // Its tasks have been retired, so each item looks as if it had never begun.
        if progress.project.is_abandoned {
            return Ok(());
        }
        let root = self.open_root(&progress).await?;
        let Some(round) = progress.current() else {
            return Ok(());
        };
        let free: Vec<&ItemProgress> = round
            .items
            .iter()
            .filter(|one| progress.is_free(one))
            .collect();
        let mut files = None;
        for one in free {
            let title = text::one_line(&one.item.text, 190);
            let args = Args {
                goal: goal(&progress, round.number, one, &title),
                title,
                ..Args::default()
            };
            let mut locked = self.new_part(&progress, &args, root.as_ref()).await?;
            if files.is_none() {
                let base = self.branches.base_of(&locked.task).await?;
                let baseline = self
                    .branches
                    .fork(&base, &self.forge.tip(&locked.task.main_line).await?)
                    .await?;
                files = Some(self.repo.files(&baseline).await?);
            }
            let stack = self.stack(&mut locked, &progress, one).await?;
            locked.task.closes.extend(one.item.issue);
            if one.item.checks.is_empty() {
                locked.task.notes.push(note(format!(
                    "It has no check of its own: it is {UNCHECKED}."
                )));
            }
            locked.task.part = Some(Part {
                project: id.to_string(),
                item: Some(one.item.id.clone()),
                hash: Some(one.item.hash()),
                round: round.number,
                stages: stages(&one.item, files.as_deref().unwrap_or_default()),
                stacked_on: stack.start,
                includes: stack.includes,
                is_subtask: false,
                is_quiet: root.is_some() && !self.team.has_a_person(),
            });
            // Its earlier task, which would have had these, is gone.
            let retries = progress.project.decisions.iter().filter(|decided| {
                decided.verb == "retry"
                    && !decided.reason.is_empty()
                    && decided.items.contains(&one.item.id)
            });
            locked.apply(retries.map(|decided| {
                Effect::TellNextRun(format!("{} says:\n{}", decided.by, decided.reason))
            }))?;
            self.new_tasks.save(locked)?;
        }
        Ok(())
    }

    /// Under `pr-per-item`, starts the branch from the open pull requests that the item depends on.
    async fn stack(
        &self,
        locked: &mut LockedTask<'_>,
        progress: &ProjectProgress,
        one: &ItemProgress,
    ) -> Result<Stack> {
        let mut stack = Stack::default();
        for other in &one.item.after {
            let open = progress
                .item(other)
                .filter(|other| other.state == ItemState::PrOpen);
            let Some(task) = open.and_then(|other| other.task.as_ref()) else {
                continue;
            };
            stack.includes.push(task.id.clone());
            let Some(head) = &task.pushed else { continue };
            match self
                .branches
                .join(
                    &locked.task,
                    stack.start.as_ref().unwrap_or(head),
                    head,
                    other.as_str(),
                )
                .await?
            {
                Ok(both) => stack.start = Some(both),
                Err(conflict) => {
                    let paths = conflicting(&conflict);
                    let reason = format!(
                        "The items that it depends on conflict in {paths}. Merge their pull requests first."
                    );
                    locked.apply([Effect::block(Cause::Dependency, reason, Incident::Conflict)])?;
                    return Ok(Stack::default());
                }
            }
            let words = format!(
                "It includes the work of the item `{other}`, whose pull request comes first."
            );
            locked.task.notes.push(note(words));
        }
        if let Some(start) = &stack.start {
            self.repo
                .move_branch(&locked.task.branch, None, start)
                .await?;
        }
        Ok(stack)
    }

    /// Says whether there was any. One that another command has locked is left for the next time.
    pub async fn cancel_stale(&self, owner: Owner<'_>, id: &JobName) -> Result<bool> {
        let stale = self.store.change_project(id, |project, progress| {
            project
                .retired
                .extend(progress.stale.iter().map(|task| task.id.clone()));
            Ok(progress.stale.clone())
        })?;
        let by = self.agents.person(owner);
        let args = Args::saying("The project no longer wants this task.");
        let mut has_moved = false;
        for task in stale {
            if let Some(mut locked) = self
                .locks
                .try_lock(&task.id)?
                .filter(|locked| !locked.task.status().is_over())
            {
                let cancelled = self.verbs.act(&mut locked, Verb::Cancel, &by, &args).await;
                // It is refused where the task turns out to have been merged.
                if !locked.task.status().is_over() {
                    cancelled?;
                }
                has_moved = true;
            }
        }
        Ok(has_moved)
    }

    /// Takes the root as far as it goes, once the project is at rest.
    pub async fn submit_root(&self, progress: &ProjectProgress) -> Result<bool> {
        let Some(root) = progress
            .root
            .as_ref()
            .filter(|root| !root.status().is_over() && progress.has_work)
        else {
            return Ok(false);
        };
        self.driver.drive(&root.id).await
    }
}
