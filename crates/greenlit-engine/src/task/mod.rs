//! Tasks: runs carried through review to a merge. The commands, the MCP tools and `task run` all act through a [`Desk`].

mod adopt;
mod agents;
mod args;
mod body;
mod branch;
mod create;
mod drive;
mod dropped;
mod envelope;
mod held;
mod inbox;
mod judge;
mod ladder;
mod merge;
mod merged_work;
mod notice;
mod outbox;
pub mod project;
mod purse;
mod runs;
pub mod schedule;
mod setup;
pub(crate) mod store;
mod team;
mod verbs;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use greenlit_core::ids::TaskId;
use greenlit_core::record::Backend;
use greenlit_core::task::{Caller, Change, Code, NEW_TASK, Refusal, Role, Task, Verb};
use greenlit_git::Repo;
use serde_json::{Map, Value};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

pub(crate) use self::agents::has_token;
pub use self::agents::{Agent, Presence, Refused, TOKEN};
use self::args::Args;
pub(crate) use self::envelope::joined;
pub use self::envelope::{Envelope, GitState, View};
use self::setup::Connected;
use self::store::Store;
pub use self::team::{SETTINGS, Team};
use crate::signing::Approval;
use crate::{Controls, Engine, Error, JobFile, Result, config, repositories};

/// One caller's dealings with one repository's tasks, for the length of a command.
pub struct Desk<'a> {
    engine: &'a Engine,
    /// The user's checkout, even where the caller is in a task's worktree.
    repo: Repo,
    /// Where the caller is.
    cwd: PathBuf,
    dir: PathBuf,
    pub team: Team,
    store: Rc<Store>,
    person: String,
    connected: Rc<OnceCell<Connected>>,
    controls: Controls<'a>,
    /// Hears each change of state once it is stored.
    pub on_change: &'a dyn Fn(&Task, &Change),
    presence: Option<&'a Presence>,
    /// A project's merge queue will carry out the merges of its items.
    has_queue: bool,
    /// What kept a task from going further, although nothing was refused.
    waiting: RefCell<Vec<(TaskId, Error)>>,
}

impl Engine {
    pub async fn desk<'a>(&'a self, cwd: &Path, controls: Controls<'a>) -> Result<Desk<'a>> {
        self.outside_a_run()?;
        if controls.backend == Some(Backend::None) {
            self.as_owner()?;
        }
        let repo = repositories::discover(self, cwd).await?.outside_worktrees();
        let dir = self.home.desk(&repo);
        Ok(Desk {
            engine: self,
            team: config::load(dir.join("team.json"))?,
            store: Store::open(self.home.tasks(), repo.id())?.into(),
            person: repo.identity().await.to_string(),
            cwd: cwd.to_owned(),
            connected: Rc::default(),
            has_queue: false,
            on_change: &|_, _| {},
            presence: None,
            waiting: RefCell::default(),
            repo,
            dir,
            controls,
        })
    }
}

impl<'a> Desk<'a> {
    /// The claims that are made from here lapse when `presence` is gone.
    #[must_use]
    pub fn with_presence(self, presence: &'a Presence) -> Self {
        Self {
            presence: Some(presence),
            ..self
        }
    }

    /// For work that goes on beside this desk's, and can be halted by itself.
    fn beside<'b>(&'b self, halt: &'b CancellationToken) -> Result<Desk<'b>> {
        Ok(Desk {
            team: config::load(self.dir.join("team.json"))?,
            controls: Controls {
                halt,
                ..self.controls
            },
            waiting: RefCell::default(),
            repo: self.repo.clone(),
            cwd: self.cwd.clone(),
            dir: self.dir.clone(),
            store: self.store.clone(),
            person: self.person.clone(),
            connected: self.connected.clone(),
            ..*self
        })
    }

    /// One verb of the table, and then whatever the rules alone can do.
    pub async fn call(&self, verb: &str, name: &str, args: Map<String, Value>) -> Envelope {
        let (mut about, mut git) = (None, None);
        let result = async {
            let caller = self.caller()?;
            let id = &about.insert(self.find(name)?).clone();
            let unknown = || {
                Refusal::new(
                    Code::BadArguments,
                    format!("there is no verb `{verb}`"),
                    "use one from `next`",
                )
            };
            let verb = Verb::named(verb).ok_or_else(unknown)?;
            verb.check_role(&caller)?;
            let args = Args::read(verb.row().params, args)?;
            if verb == Verb::Status {
                git = self.look(id, &caller.name, args.diff).await?;
                return Ok(false);
            }
            let mut held = self.hold(id).await?;
            let made = held.act(verb, &caller, &args).await?;
            let advanced = held.advance(false).await;
            self.wait_on(id, advanced);
            about = made.or(about.take());
            let is_set_back = !matches!(
                verb,
                Verb::Fail
                    | Verb::PrFail
                    | Verb::Reject
                    | Verb::Block
                    | Verb::Unblock
                    | Verb::Unclaim
                    | Verb::Note
                    | Verb::Delegate
            ) && held.was_set_back();
            Ok(is_set_back || (verb == Verb::Verify && !held.task.self_verified))
        }
        .await;
        Envelope {
            git,
            ..self.answer(verb, about, result).await
        }
    }

    /// A new root, or with `parent`, what `delegate` does.
    pub async fn new_task(&self, parent: Option<&str>, args: Map<String, Value>) -> Envelope {
        if let Some(parent) = parent {
            return self.call("delegate", parent, args).await;
        }
        let made = async {
            self.owner("new")?;
            self.root(&Args::read(NEW_TASK, args)?, None)
                .await?
                .save_new()
        };
        match made.await {
            Ok(id) => self.answer("new", Some(id), Ok(false)).await,
            Err(error) => self.answer("new", None, Err(error)).await,
        }
    }

    /// Oldest first, each followed by its subtasks. Without `all`, only the trees that are still open.
    pub fn list(&self, all: bool) -> Result<Vec<View>> {
        let (caller, mut tasks) = (self.caller()?, self.store.all()?);
        let places: std::collections::HashMap<TaskId, (usize, bool)> = tasks
            .iter()
            .enumerate()
            .map(|(at, task)| (task.id.clone(), (at, task.status.is_over())))
            .collect();
        tasks.retain(|task| all || !task.status.is_over() || !places[task.root()].1);
        tasks.sort_by_cached_key(|task| {
            task.above
                .iter()
                .chain([&task.id])
                .map(|id| places[id].0)
                .collect::<Vec<_>>()
        });
        tasks
            .into_iter()
            .map(|task| self.view(task, Some(&caller)))
            .collect()
    }

    /// As it is stored. Neither git nor the forge is asked.
    pub fn stored(&self, id: &TaskId) -> Result<Option<View>> {
        let task = self.store.starting(id.as_str())?.pop();
        task.map(|task| self.view(task, Some(&self.caller()?)))
            .transpose()
    }

    fn find(&self, name: &str) -> Result<TaskId> {
        let start = name.trim().to_ascii_lowercase();
        let message = match &self.store.starting(&start)?[..] {
            [task] if !start.is_empty() => return Ok(task.id.clone()),
            [_, _] => format!("more than one task starts with `{start}`"),
            _ => format!(
                "this repository has no task `{}`",
                greenlit_core::text::clip(name, 40)
            ),
        };
        Err(
            Refusal::new(Code::NoSuchTask, message, "`greenlit task list` lists them")
                .lacking(["task"])
                .into(),
        )
    }

    fn owner(&self, command: &str) -> Result<Caller> {
        let refusal = Refusal::new(
            Code::WrongRole,
            format!("`{command}` is for the owner"),
            "leave it to them",
        )
        .lacking(["role"]);
        Ok(Some(self.caller()?)
            .filter(|caller| caller.role == Role::Owner)
            .ok_or(refusal)?)
    }

    /// The job as it is signed now, which need not be as it was when the task was made.
    async fn signed(&self, file: &Path) -> Result<(JobFile, Approval)> {
        let file = JobFile::load(file).map_err(|error| match error {
            Error::UnreadableJob(_) => Error::refused(
                error.to_string(),
                "name a job file; a task's own must stay at its path until the task is over",
            ),
            other => other,
        })?;
        crate::owner::for_trees_alone(&file.job)?;
        let approval = self.engine.admit(&self.repo, &file).await?;
        Ok((file, approval))
    }

    fn wait_on(&self, id: &TaskId, result: Result<()>) {
        if let Err(error) = result {
            let mut waiting = self.waiting.borrow_mut();
            waiting.retain(|(other, _)| other != id);
            waiting.push((id.clone(), error));
        }
    }
}
