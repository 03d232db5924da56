//! Giving a project its root and its items their tasks, and ending those that no item wants any more.

use greenlit_core::ids::{JobName, ObjectId, TaskId};
use greenlit_core::project::{Deliver, ItemStanding, ItemState, Standing};
use greenlit_core::task::{Cause, Code, Note, Part, Refusal, Status, Task, Verb};
use greenlit_core::text;
use serde_json::Value;

use super::plan_file::stages;
use crate::Result;
use crate::task::Desk;
use crate::task::args::Args;
use crate::task::branch::conflicting;
use crate::task::held::Held;

const LONGEST_CONTEXT: usize = 12 << 10;
const UNCHECKED: &str = "guarded against regressions only";

/// What a worker is told beside the item's title.
fn goal(standing: &Standing, round: usize, one: &ItemStanding, title: &str) -> String {
    let plan = &standing.project.signed.plan;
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

impl Desk<'_> {
    async fn new_part(
        &self,
        standing: &Standing,
        (title, goal): (String, String),
        root: Option<&Task>,
    ) -> Result<Held<'_>> {
        let mut args = Args::default();
        (args.title, args.goal) = (title, goal);
        let above = root.iter().map(|root| root.id.clone()).collect();
        let mut task = self.task(&args, None, above, standing.project.signed.job_file.clone())?;
        task.main_line = match root {
            Some(root) => root.main_line.clone(),
            None => self.main_line().await?,
        };
        task.base = root.map_or(&task.main_line, |root| &root.branch).clone();
        task.part = Some(Part {
            project: standing.project.id().to_string(),
            ..Part::default()
        });
        self.hold_new(task).await
    }

    /// The root, in a state in which it takes work. A branch that is there already is never taken over.
    pub(super) async fn open_root(&self, standing: &Standing) -> Result<Option<Task>> {
        let (plan, id) = (&standing.project.signed.plan, standing.project.id());
        let open = standing.root.as_ref().filter(|root| !root.status.is_over());
        // The reconciler has reported what was lost with a deleted branch.
        if let Some(root) = open.filter(|_| !standing.has_work)
            && self.fetch(&root.branch).await?.is_none()
        {
            self.repo
                .push(
                    &self.connected().await?.access.remote,
                    &root.branch,
                    None,
                    &self.tip(&root.main_line).await?,
                )
                .await?;
        }
        match open {
            _ if plan.deliver == Deliver::PrPerItem => return Ok(None),
            Some(root) if root.status.is_in_review() => {
                let mut held = self.hold(&root.id).await?;
                if held.task.status.is_in_review() {
                    held.go(Status::NeedsRevision, "greenlit", "more items");
                    held.task
                        .part
                        .iter_mut()
                        .for_each(|part| part.stages.clear());
                    // With no forge the branch is the only copy, and what a person takes out of it must stay out.
                    held.task.pushed.take_if(|_| self.team.forge.is_none());
                    held.save()?;
                }
                return Ok(Some(held.task));
            }
            Some(root) => return Ok(Some(root.clone())),
            None => {}
        }
        let mut held = self
            .new_part(
                standing,
                (plan.title.clone(), text::clip(&plan.notes, LONGEST_CONTEXT)),
                None,
            )
            .await?;
        let earlier = self.store.tasks_of(id)?;
        for number in 1.. {
            let branch = format!(
                "greenlit/project/{id}{}",
                if number == 1 {
                    String::new()
                } else {
                    format!(".{number}")
                }
            );
            let branch = self.possible_name(branch, true).await?;
            let is_used = earlier.iter().any(|task| task.branch == branch)
                || self.repo.tip(&branch).await?.is_some();
            if !is_used && self.fetch(&branch).await?.is_none() {
                held.task.branch = branch;
                break;
            }
        }
        let root = held.task.clone();
        held.save_new().map(|_| Some(root))
    }

    /// Before a round, brings the main line into the project's branch if the gate passes the two together. If not, that
    /// is left for when the root is submitted, where a worker can mend it.
    pub(super) async fn catch_up(&self, root: &Task) -> Result<()> {
        let Some(tip) = self.fetch(&root.branch).await? else {
            return Ok(());
        };
        let (mut held, main_line) = (self.hold(&root.id).await?, self.tip(&root.main_line).await?);
        if let Ok(both) = held.join(&tip, &main_line, &root.main_line).await?
            && both != tip
            && (both == main_line || held.judge(&both).await?)
        {
            held.push(&both, false).await?;
        }
        Ok(())
    }

    /// Gives a task to each item of the current round whose predecessors are done.
    pub(super) async fn add_tasks(&self, id: &JobName) -> Result<()> {
        let standing = self.store.standing(id)?;
        let (Some(round), root) = (standing.current(), self.open_root(&standing).await?) else {
            return Ok(());
        };
        let mut files = None;
        for one in round.items.iter().filter(|one| standing.is_free(one)) {
            let title = text::one_line(&one.item.text, 190);
            let mut held = self
                .new_part(
                    &standing,
                    (title.clone(), goal(&standing, round.number, one, &title)),
                    root.as_ref(),
                )
                .await?;
            if files.is_none() {
                let baseline = self
                    .fork(
                        &self.base_of(&held.task).await?,
                        &self.tip(&held.task.main_line).await?,
                    )
                    .await?;
                files = Some(self.repo.files(&baseline).await?);
            }
            let (stacked_on, includes) = held.stack(&standing, one).await?;
            held.task.closes.extend(one.item.issue);
            held.task.notes.extend(
                one.item
                    .checks
                    .is_empty()
                    .then(|| note(format!("It has no check of its own: it is {UNCHECKED}."))),
            );
            held.task.part = Some(Part {
                project: id.to_string(),
                item: Some(one.item.id.clone()),
                hash: Some(one.item.hash()),
                round: round.number,
                stages: stages(&one.item, files.as_deref().unwrap_or_default()),
                stacked_on,
                includes,
                is_subtask: false,
            });
            held.save_new()?;
        }
        Ok(())
    }

    /// Says whether there was any. One that another command has locked is left for the next time.
    pub(super) async fn cancel_stale(&self, id: &JobName) -> Result<bool> {
        let stale = self.store.change_project(id, |project, standing| {
            project
                .retired
                .extend(standing.stale.iter().map(|task| task.id.clone()));
            Ok(standing.stale.clone())
        })?;
        let (owner, mut has_moved) = (self.caller()?, false);
        for task in stale {
            if let Some(mut held) = self
                .try_hold(&task.id)?
                .filter(|held| !held.task.status.is_over())
            {
                match held
                    .act(
                        Verb::Cancel,
                        &owner,
                        &Args::saying("The project no longer wants this task."),
                    )
                    .await
                {
                    // It turned out to have been merged.
                    Err(_) if held.task.status.is_over() => {}
                    cancelled => _ = cancelled?,
                }
                has_moved = true;
            }
        }
        Ok(has_moved)
    }

    /// Takes the root as far as it goes, once no round has work left.
    pub(super) async fn submit_root(&self, standing: &Standing) -> Result<bool> {
        let Some(root) = standing.root.as_ref().filter(|root| !root.status.is_over()) else {
            return Ok(false);
        };
        let is_in_it = |one: &&ItemStanding| {
            one.state == ItemState::Merged
                && one.task.as_ref().and_then(Task::parent) == Some(&root.id)
        };
        let merged: Vec<&ItemStanding> = standing.items().filter(is_in_it).collect();
        if !standing.has_work {
            return Ok(false);
        } else if root.status.takes_work() {
            let list = |words: &str, ids: Vec<&str>| {
                (!ids.is_empty()).then(|| note(format!("{words}: {}.", ids.join(", "))))
            };
            let missing = standing.items().filter(|one| {
                one.state.is_missing() || (one.state == ItemState::Skipped && !one.item.is_ticked)
            });
            let unchecked = merged.iter().filter(|one| one.item.checks.is_empty());
            let mut held = self.hold(&root.id).await?;
            held.task.closes = merged.iter().filter_map(|one| one.item.issue).collect();
            held.task.notes.retain(|note| note.by != PLAN);
            held.task.notes.extend(list(
                "These items are not in it",
                missing.map(|one| one.item.id.as_str()).collect(),
            ));
            held.task.notes.extend(list(
                &format!("These are {UNCHECKED}"),
                unchecked.map(|one| one.item.id.as_str()).collect(),
            ));
            held.save()?;
        }
        self.drive(&root.id).await
    }
}

pub fn add_stages(stages: &mut Vec<Value>, more: &[Value]) {
    for stage in more {
        if stages.iter().all(|known| known["name"] != stage["name"]) {
            stages.push(stage.clone());
        }
    }
}

const PLAN: &str = "The plan";

fn note(text: String) -> Note {
    Note {
        by: PLAN.into(),
        text,
    }
}

impl Held<'_> {
    /// Under `pr-per-item`, starts the branch from the open pull requests that the item depends on.
    async fn stack(
        &mut self,
        standing: &Standing,
        one: &ItemStanding,
    ) -> Result<(Option<ObjectId>, Vec<TaskId>)> {
        let open = one
            .item
            .after
            .iter()
            .filter_map(|id| standing.item(id))
            .filter(|other| other.state == ItemState::PrOpen);
        let includes = open
            .clone()
            .flat_map(|other| &other.task)
            .map(|task| task.id.clone())
            .collect();
        let mut start: Option<ObjectId> = None;
        for (other, head) in
            open.filter_map(|other| Some((&other.item.id, other.task.as_ref()?.pushed.as_ref()?)))
        {
            match self
                .join(start.as_ref().unwrap_or(head), head, other.as_str())
                .await?
            {
                Ok(both) => start = Some(both),
                Err(conflict) => {
                    let paths = conflicting(&conflict);
                    let reason = format!(
                        "The items that it depends on conflict in {paths}. Merge their pull requests first."
                    );
                    self.block(Cause::Dependency, reason, "greenlit", "a conflict");
                    return Ok(Default::default());
                }
            }
            self.task.notes.push(note(format!(
                "It includes the work of the item `{other}`, whose pull request comes first."
            )));
        }
        if let Some(start) = &start {
            self.desk
                .repo
                .move_branch(&self.task.branch, None, start)
                .await?;
        }
        Ok((start, includes))
    }

    /// A pull request that has another's commits in it would merge those too.
    pub(in crate::task) fn unmerged_below(&self) -> Result<Option<Refusal>> {
        let included = self
            .task
            .part
            .iter()
            .flat_map(|part| &part.includes)
            .map(|id| self.desk.store.task(id));
        let open = included
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .find(|task| task.status != Status::Completed);
        Ok(open.map(|Task { id, status, .. }| {
            let remedy = if status.is_over() {
                "have this item done again without it: greenlit project next".into()
            } else {
                format!("approve that first: greenlit task status {id} --diff")
            };
            Refusal::new(
                Code::DependenciesOpen,
                format!("it includes the work of task {id}, which is {status}"),
                remedy,
            )
            .lacking([id.as_str()])
        }))
    }

    /// Whether the pull request of another item is to start from this one's commits.
    pub(in crate::task) fn is_built_on(&self) -> Result<bool> {
        let (Some(part), Some(item), None) =
            (&self.task.part, self.task.item(), self.task.parent())
        else {
            return Ok(false);
        };
        Ok(self
            .desk
            .store
            .project(&part.project)?
            .signed
            .plan
            .items()
            .any(|other| other.after.contains(item)))
    }
}
