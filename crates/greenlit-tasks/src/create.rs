//! New tasks: a root from a signed job, and a subtask within its parent's.

use std::path::PathBuf;
use std::sync::Arc;

use greenlit_core::ids::TaskId;
use greenlit_core::scope::Globs;
use greenlit_core::task::{Code, Part, Refusal, Status, Task};
use greenlit_core::text;
use greenlit_core::text::slug;
use greenlit_error::Result;
use greenlit_git::flat_name;
use greenlit_store::{Owner, Store};
use greenlit_trust::JobFile;

use crate::args::{Args, bad};
use crate::forge_link::ForgeLink;
use crate::jobs::SignedJobs;
use crate::locked::{LockedTask, TaskLocks};
use crate::team::Team;
use crate::tree;

const LONGEST_TITLE: usize = 200;
const MOST_SUBTASKS: usize = 200;
/// The goal and the criteria together.
const LONGEST_BRIEF: usize = 128 << 10;

pub struct NewTasks<'a> {
    /// The checkout's.
    pub(crate) root: PathBuf,
    /// Where the caller is.
    pub(crate) cwd: PathBuf,
    pub(crate) store: Arc<Store>,
    pub(crate) team: Arc<Team>,
    pub(crate) forge: Arc<ForgeLink<'a>>,
    pub(crate) jobs: Arc<SignedJobs<'a>>,
    pub(crate) locks: Arc<TaskLocks<'a>>,
}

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

fn check_brief(args: &Args) -> std::result::Result<(), Refusal> {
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
    Refusal::all(faults.into_iter().flatten())
}

impl NewTasks<'_> {
    /// It is not stored yet. All that would stop its work later is named now: the signature, the
    /// token, the main line.
    pub async fn root(
        &self,
        _: Owner<'_>,
        args: &Args,
        id: Option<TaskId>,
    ) -> Result<LockedTask<'_>> {
        let no_job =
            || bad("a task needs a signed job", "name its file with --job").lacking(["job"]);
        let (file, _) = self
            .jobs
            .of_file(&self.cwd.join(args.job.as_ref().ok_or_else(no_job)?))
            .await?;
        if !args.after.is_empty() {
            return Err(bad(
                "only a subtask has siblings to wait for",
                "name its parent with --parent",
            )
            .into());
        }
        let main_line = self.forge.main_line().await?;
        self.forge.tip(&main_line).await?;
        self.forge.check_rules(&main_line).await?;
        let mut task = self.draft(args, id, Vec::new(), file.path)?;
        task.limits
            .narrow_scope(&file.job, &args.scope)
            .map_err(widens)?;
        // Where no cost can be read, each run would take the whole of a budget.
        task.budget = task
            .budget
            .or(file.job.is_metered().then_some(file.job.budget));
        task.closes.extend(file.job.issue);
        task.base.clone_from(&main_line);
        task.main_line = main_line;
        self.lock(task).await
    }

    /// A task with an id of its own, and no base yet.
    pub fn draft(
        &self,
        args: &Args,
        id: Option<TaskId>,
        above: Vec<TaskId>,
        job_file: PathBuf,
    ) -> Result<Task> {
        check_brief(args)?;
        let mut id = id.map_or_else(|| greenlit_fs::random().map(TaskId::from_random), Ok)?;
        while self.store.is_taken(&id)? {
            id = TaskId::from_random(greenlit_fs::random()?);
        }
        let mut task = Task::new(id, above, job_file);
        let words = slug(&args.title, "task");
        task.branch = self.team.fill(
            "branch",
            &[
                ("task", task.id.as_str()),
                ("root", task.root().as_str()),
                ("slug", &words),
            ],
        );
        task.title.clone_from(&args.title);
        task.goal.clone_from(&args.goal);
        task.criteria.clone_from(&args.criteria);
        task.budget = args.budget();
        Ok(task)
    }

    /// Locks a draft, under a name for its branch that git can make.
    pub async fn lock(&self, mut task: Task) -> Result<LockedTask<'_>> {
        // What kept its parent's branch from having folders in its name does the same to this one.
        task.branch = match task.parent().is_some() && !task.base.contains('/') {
            true => flat_name(&task.branch),
            false => {
                self.forge
                    .possible_name(task.branch.clone(), task.parent().is_none())
                    .await?
            }
        };
        self.locks.lock_new(task).await
    }

    pub fn save(&self, mut locked: LockedTask<'_>) -> Result<Task> {
        self.store.remember_checkout(&self.root)?;
        // In one transaction, so that `abandon` either finds the task or is found by it.
        self.store.together(|| {
            tree::check_not_abandoned(&self.store, &locked.task)?;
            locked.save()
        })?;
        Ok(locked.task)
    }

    /// A subtask can wait only for siblings that are there already, so dependencies never form a
    /// cycle.
    pub(crate) async fn delegate(&self, parent: &Task, args: &Args) -> Result<TaskId> {
        let siblings = self.store.subtasks(&parent.id)?;
        if parent.above.len() >= 2 || parent.carried.is_some() || siblings.len() >= MOST_SUBTASKS {
            let message = "tasks go three deep (root, cell, leaf), with up to 200 subtasks each; a ladder's task has none";
            return Err(
                Refusal::new(Code::TooDeep, message, "add it elsewhere in the tree").into(),
            );
        }
        let above = parent.above.iter().chain([&parent.id]).cloned().collect();
        let mut task = self.draft(args, None, above, parent.job_file.clone())?;
        for name in &args.after {
            let id = tree::find(&self.store, name)?;
            if !siblings
                .iter()
                .any(|sibling| sibling.id == id && sibling.status() != Status::Cancelled)
            {
                let message = format!("task {id} is not a sibling, or is cancelled");
                return Err(bad(message, "wait only for other subtasks of the same parent").into());
            }
            if !task.after.contains(&id) {
                task.after.push(id);
            }
        }
        let is_exceeded = |above: &Task| {
            above
                .budget
                .zip(task.budget)
                .is_some_and(|(theirs, own)| own > theirs)
        };
        if tree::all_of(&self.store, &task.above)?
            .iter()
            .any(is_exceeded)
        {
            return Err(widens(vec!["its budget".into()]).into());
        }
        self.narrow(&mut task, parent, args).await?;
        task.part = parent.part.clone().map(|part| Part {
            is_subtask: true,
            is_quiet: false,
            ..part
        });
        task.base.clone_from(&parent.branch);
        task.main_line.clone_from(&parent.main_line);
        Ok(self.save(self.lock(task).await?)?.id)
    }

    /// Gives a subtask its parent's limits, and those that `args` add.
    async fn narrow(&self, task: &mut Task, parent: &Task, args: &Args) -> Result<()> {
        let mut above = self.jobs.narrowed(parent).await?;
        task.limits = parent.limits.clone();
        let own = args
            .job
            .as_ref()
            .map(|file| JobFile::load(&self.cwd.join(file)))
            .transpose()?;
        if let Some(own) = own.filter(|own| own.job.hash() != above.hash()) {
            task.limits.narrow_to(&above, &own.job).map_err(widens)?;
            // Another close runs commands that nobody has signed with the parent's job.
            if own.job.document()["close"] != above.document()["close"] {
                if parent.part.is_some() {
                    return Err(
                        widens(vec!["its close, which a project's plan sets".into()]).into(),
                    );
                }
                task.job_file = self.jobs.of_file(&own.path).await?.0.path;
            } else if task.goal.is_empty() && own.job.goal != above.goal {
                task.goal = own.job.goal.trim().to_owned();
            }
            task.limits.apply(&mut above);
        }
        Ok(task
            .limits
            .narrow_scope(&above, &args.scope)
            .map_err(widens)?)
    }
}
