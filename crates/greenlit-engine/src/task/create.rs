//! New tasks: a root from a signed job, and a subtask within its parent's.

use std::path::PathBuf;

use greenlit_core::ids::TaskId;
use greenlit_core::scope::Globs;
use greenlit_core::task::{Code, Limits, Part, Progress, Refusal, Status, Task};
use greenlit_core::text;

use super::Desk;
use super::args::{Args, bad};
use super::held::Held;
use crate::propose::slug;
use crate::{JobFile, Result};

const LONGEST_TITLE: usize = 200;
const MOST_SUBTASKS: usize = 200;
/// The goal and the criteria together.
const LONGEST_BRIEF: usize = 128 << 10;

fn widens(what: Vec<String>) -> Refusal {
    let message = format!(
        "a task can only narrow the job above it, and this differs in {}",
        what.join(", ")
    );
    Refusal::new(
        Code::Widens,
        message,
        "keep within that job, or have the owner sign a wider one for the root",
    )
}

impl Desk<'_> {
    /// It is not stored yet. All that would stop its work later is named now: the signature, the token, the main line.
    pub(super) async fn root(&self, args: &Args, id: Option<TaskId>) -> Result<Held<'_>> {
        let no_job =
            || bad("a task needs a signed job", "name its file with --job").lacking(["job"]);
        let (file, _) = self
            .signed(&self.cwd.join(args.job.as_ref().ok_or_else(no_job)?))
            .await?;
        if !args.after.is_empty() {
            return Err(bad(
                "only a subtask has siblings to wait for",
                "name its parent with --parent",
            )
            .into());
        }
        let main_line = self.main_line().await?;
        self.tip(&main_line).await?;
        let mut task = self.task(args, id, Vec::new(), file.path)?;
        task.limits
            .narrow_scope(&file.job, &args.scope)
            .map_err(widens)?;
        // Where no cost can be read, each run would take the whole of a budget.
        task.budget = task
            .budget
            .or(file.job.is_metered().then_some(file.job.budget));
        task.closes.extend(file.job.issue);
        self.hold_new(Task {
            base: main_line.clone(),
            main_line,
            ..task
        })
        .await
    }

    pub(super) fn task(
        &self,
        args: &Args,
        id: Option<TaskId>,
        above: Vec<TaskId>,
        job_file: PathBuf,
    ) -> Result<Task> {
        let is_line =
            args.title.len() <= LONGEST_TITLE && text::visible_name(&args.title) == args.title;
        let is_short =
            args.goal.len() + args.criteria.iter().map(String::len).sum::<usize>() <= LONGEST_BRIEF;
        let faults = [
            (!is_line).then(|| {
                bad(
                    "a title is one line of up to 200 bytes",
                    "put the rest in the goal",
                )
            }),
            (!is_short).then(|| {
                bad(
                    "the goal and the criteria are over 128 KiB",
                    "split the task",
                )
            }),
            Globs::new(&args.scope).err().map(|why| {
                bad(
                    format!("the scope cannot be read: {why}"),
                    "give globs such as src/**",
                )
            }),
        ];
        Refusal::all(faults.into_iter().flatten())?;
        let mut id = id.map_or_else(|| crate::random().map(TaskId::from_random), Ok)?;
        while self.store.is_taken(&id)? {
            id = TaskId::from_random(crate::random()?);
        }
        let names = [
            ("task", id.as_str()),
            ("root", above.first().unwrap_or(&id).as_str()),
            ("slug", &slug(&args.title, "task")),
        ];
        Ok(Task {
            branch: self.team.fill("branch", &names),
            id,
            above,
            title: args.title.clone(),
            goal: args.goal.clone(),
            criteria: args.criteria.clone(),
            after: Vec::new(),
            job_file,
            limits: Limits::default(),
            budget: args.budget(),
            base: String::new(),
            main_line: String::new(),
            carried: None,
            status: Status::Pending,
            progress: Progress::default(),
        })
    }
}

impl Held<'_> {
    /// A subtask can wait only for siblings that are there already, so dependencies never form a cycle.
    pub async fn delegate(&self, args: &Args) -> Result<TaskId> {
        let (desk, parent) = (self.desk, &self.task);
        let siblings = desk.store.subtasks(&parent.id)?;
        if parent.above.len() >= 2 || parent.carried.is_some() || siblings.len() >= MOST_SUBTASKS {
            let message = "tasks go three deep (root, cell, leaf), with up to 200 subtasks each; a ladder's task has none";
            return Err(
                Refusal::new(Code::TooDeep, message, "add it elsewhere in the tree").into(),
            );
        }
        let mut task = desk.task(
            args,
            None,
            [&parent.above[..], std::slice::from_ref(&parent.id)].concat(),
            parent.job_file.clone(),
        )?;
        for name in &args.after {
            let id = desk.find(name)?;
            if !siblings
                .iter()
                .any(|sibling| sibling.id == id && sibling.status != Status::Cancelled)
            {
                return Err(bad(
                    format!("task {id} is not a sibling, or is cancelled"),
                    "wait only for other subtasks of the same parent",
                )
                .into());
            }
            task.after
                .extend(Some(id).filter(|id| !task.after.contains(id)));
        }
        for id in &task.above {
            if desk
                .store
                .task(id)?
                .budget
                .zip(task.budget)
                .is_some_and(|(theirs, own)| own > theirs)
            {
                return Err(widens(vec!["its budget".into()]).into());
            }
        }
        let (mut above, mut limits) = (self.signed().await?.0.job, parent.limits.clone());
        let signed = above.hash().clone();
        limits.apply(&mut above);
        if let Some(own) = args
            .job
            .as_ref()
            .map(|file| JobFile::load(&desk.cwd.join(file)))
            .transpose()?
            .filter(|own| *own.job.hash() != signed)
        {
            limits.narrow_to(&above, &own.job).map_err(widens)?;
            // Another close runs commands that nobody has signed with the parent's job.
            if own.job.document()["close"] != above.document()["close"] {
                if parent.part.is_some() {
                    return Err(
                        widens(vec!["its close, which a project's plan sets".into()]).into(),
                    );
                }
                task.job_file = desk.signed(&own.path).await?.0.path;
            } else if task.goal.is_empty() && own.job.goal != above.goal {
                task.goal = own.job.goal.trim().to_owned();
            }
            limits.apply(&mut above);
        }
        limits.narrow_scope(&above, &args.scope).map_err(widens)?;
        task.part = parent.part.clone().map(|part| Part {
            is_subtask: true,
            ..part
        });
        desk.hold_new(Task {
            limits,
            base: parent.branch.clone(),
            main_line: parent.main_line.clone(),
            ..task
        })
        .await?
        .save_new()
    }
}
