//! The commands on tasks, as the terminal, the panel and the MCP tools call them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::money::Usd;
use greenlit_core::task::{Caller, NEW_TASK, Refusal, Role, Status, Verb};
use greenlit_error::{Error, Result};
use greenlit_runner::awake::Awake;
use greenlit_store::outbox::Op;
use serde_json::{Map, Value};

use crate::args::{Args, bad};
use crate::ci::check_ci;
use crate::envelope::{Envelope, GitState, View};
use crate::failure::halted;
use crate::service::TaskService;
use crate::{body, tree};

/// Whether a task that is sent back or blocked after this verb was found wanting, and not just as
/// the caller asked.
fn can_find_a_red(verb: Verb) -> bool {
    !matches!(
        verb,
        Verb::Fail
            | Verb::PrFail
            | Verb::Reject
            | Verb::Block
            | Verb::Unblock
            | Verb::Unclaim
            | Verb::Note
            | Verb::Delegate
    )
}

impl TaskService<'_> {
    /// One verb of the table, and then whatever the rules alone can do.
    pub async fn call(&self, verb: &str, name: &str, args: Map<String, Value>) -> Envelope {
        let mut about = None;
        let mut git = None;
        let result = async {
            let caller = self.agents.caller()?;
            let id = about.insert(tree::find(&self.inputs.store, name)?).clone();
            let verb = Verb::named(verb)
                .ok_or_else(|| bad(format!("there is no verb `{verb}`"), "use one from `next`"))?;
            verb.check_role(&caller)?;
            let args = Args::read(verb.row().params, args)?;
            if verb == Verb::Status {
                git = self.look(&id, &caller, args.diff).await?;
                return Ok(false);
            }
            let mut locked = self.locks.lock(&id).await?;
            let made = self.verbs.act(&mut locked, verb, &caller, &args).await?;
            self.driver.follow_the_rules(&mut locked).await;
            about = Some(made.unwrap_or(id));
            Ok((can_find_a_red(verb) && locked.was_set_back())
                || (verb == Verb::Verify && !locked.task.self_verified))
        }
        .await;
        Envelope {
            git,
            ..self.answers.envelope(verb, about, result).await
        }
    }

    /// Goes on with a merge that stays ordered after the verb, for up to `patience`. Any other answer is given back.
    pub async fn see_merged(
        &self,
        answer: Envelope,
        patience: Duration,
        tell: impl Fn(&Error),
    ) -> Envelope {
        let (Some(view), Some(first)) = (&answer.view, &answer.error) else {
            return answer;
        };
        let id = &view.task.id;
        let is_ordered = || {
            Ok::<_, Error>(
                self.inputs
                    .store
                    .outbox(id)?
                    .iter()
                    .any(|op| matches!(op, Op::Land { .. })),
            )
        };
        let waits = |error: &Error| matches!(error, Error::Verb(refusal) if refusal.code.passes());
        if !waits(first) || !is_ordered().unwrap_or(false) {
            return answer;
        }
        tell(first);
        let began = Instant::now();
        let mut told = began;
        let result = async {
            while is_ordered()? {
                let nap = (began.elapsed() / 10).clamp(Duration::from_millis(500), Duration::from_secs(30));
                self.inputs.controls.halt.run_until_cancelled(tokio::time::sleep(nap)).await.ok_or_else(halted)?;
                let Some(mut locked) = self.locks.try_lock(id)? else {
                    continue;
                };
                let landed = self.merger.land(&mut locked).await;
                self.outbox.flush_or_hold_up(&mut locked).await;
                match landed {
                    Err(Error::Verb(refusal)) if refusal.code.passes() && began.elapsed() > patience => {
                        let remediate = format!("the merge stays ordered, for `serve`, `tick` or `greenlit task run {id}`");
                        return Err(Refusal { remediate, ..refusal }.into());
                    }
                    Err(error) if waits(&error) && told.elapsed() > Duration::from_mins(1) => {
                        tell(&error);
                        told = Instant::now();
                    }
                    Err(error) if waits(&error) => {}
                    landed => landed?,
                }
            }
            Ok(self.inputs.store.task(id)?.status() != Status::Completed)
        }
        .await;
        self.answers
            .envelope("approve", Some(id.clone()), result)
            .await
    }

    /// For `status`, which waits for no lock, and shows what is stored where the forge cannot be
    /// reached.
    async fn look(
        &self,
        id: &TaskId,
        caller: &Caller,
        with_diff: bool,
    ) -> Result<Option<GitState>> {
        if let Some(mut locked) = self.locks.try_lock(id)? {
            self.watcher.notice_here(&mut locked, &caller.name).await?;
            let noticed = self.watcher.notice_forge(&mut locked).await;
            if with_diff
                && caller.role == Role::Owner
                && locked.task.status().is_in_review()
                && !locked.task.was_read
            {
                locked.task.was_read = true;
                locked.save()?;
            }
            if with_diff
                && locked
                    .task
                    .told_of_push
                    .as_mut()
                    .is_some_and(|told| told.insert(caller.name.clone()))
            {
                locked.save()?;
            }
            let waits = locked.task.has_page() && locked.task.status().is_in_review();
            match (noticed, locked.under_review()) {
                (Ok(()), Ok(head)) if waits => self.holdups.note(
                    id,
                    check_ci(&self.forge, &mut locked.task, &head)
                        .await
                        .map(drop),
                ),
                (noticed, _) => self.holdups.note(id, noticed),
            }
        }
        match self
            .answers
            .git_state(&self.inputs.store.task(id)?, with_diff)
            .await
        {
            Err(error) if !with_diff => {
                self.holdups.add(id, error);
                Ok(None)
            }
            state => state,
        }
    }

    /// A new root, or with `parent`, what `delegate` does.
    pub async fn new_task(&self, parent: Option<&str>, args: Map<String, Value>) -> Envelope {
        if let Some(parent) = parent {
            return self.call(Verb::Delegate.row().name, parent, args).await;
        }
        let made = async {
            let owner = self.agents.owner("new")?;
            let locked = self
                .new_tasks
                .root(owner, &Args::read(NEW_TASK, args)?, None)
                .await?;
            self.forge
                .check_may_change(&body::brief(&locked.task))
                .await?;
            let task = self.new_tasks.save(locked)?;
            if self.forge.rules(&task.base).await?.is_for_others {
                let what = format!("the token's account may not merge into `{}`", task.base);
                self.holdups.add(
                    &task.id,
                    Error::refused(
                        what,
                        "merge its pull request on the forge, when it is there",
                    ),
                );
            }
            Ok(task)
        };
        match made.await {
            Ok(task) => self.answers.envelope("new", Some(task.id), Ok(false)).await,
            Err(error) => self.answers.envelope("new", None, Err(error)).await,
        }
    }

    /// Takes a task and its subtasks as far as they go without a person, waiting up to `patience`
    /// for CI.
    pub async fn run(&self, name: &str, budget: Option<Usd>, patience: Duration) -> Envelope {
        let store = &self.inputs.store;
        let mut about = None;
        let result = async {
            let id = about.insert(tree::find(store, name)?).clone();
            tree::check_project(store, &store.task(&id)?)?;
            let owner = self.agents.owner("run")?;
            if budget.is_some() {
                let mut locked = self.locks.lock(&id).await?;
                locked.task.budget = budget;
                locked.save()?;
            }
            self.forge.access().await?;
            let _awake = Awake::keep(&owner.profile().variables);
            self.driver.drive_past_ci(&id, patience).await?;
            Ok(tree::down_from(store, &store.task(&id)?)?
                .iter()
                .any(|task| task.status() == Status::Blocked))
        }
        .await;
        self.answers.envelope("run", about, result).await
    }

    /// Makes a green run a task with an open pull request.
    pub async fn adopt(&self, run: &RunId, message: Option<&str>) -> Envelope {
        let mut about = None;
        let result = async {
            let id = self
                .adoption
                .task_of(self.agents.owner("accept")?, run, message)
                .await?;
            self.adoption.submit(about.insert(id)).await
        }
        .await;
        self.answers.envelope("accept", about, result).await
    }

    /// Oldest first, each followed by its subtasks. Without `all`, only the trees that are still
    /// open.
    pub fn list(&self, all: bool) -> Result<Vec<View>> {
        let caller = self.agents.caller()?;
        let mut tasks = self.inputs.store.all()?;
        let places: HashMap<TaskId, usize> =
            tasks.iter().map(|task| task.id.clone()).zip(0..).collect();
        let is_over: Vec<bool> = tasks.iter().map(|task| task.status().is_over()).collect();
        tasks.retain(|task| all || !task.status().is_over() || !is_over[places[task.root()]]);
        tasks.sort_by_cached_key(|task| {
            task.above
                .iter()
                .chain([&task.id])
                .map(|id| places[id])
                .collect::<Vec<_>>()
        });
        tasks
            .into_iter()
            .map(|task| self.answers.view(task, Some(&caller)))
            .collect()
    }

    /// As it is stored. Neither git nor the forge is asked.
    pub fn stored(&self, id: &TaskId) -> Result<Option<View>> {
        let task = self.inputs.store.starting(id.as_str())?.pop();
        task.map(|task| self.answers.view(task, Some(&self.agents.caller()?)))
            .transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_send<T: Send>(_: T) {}

    /// The compiler is what checks this.
    #[test]
    fn the_service_and_its_commands_can_move_between_threads() {
        is_send(|tasks: TaskService<'static>, run: RunId| {
            is_send(&tasks);
            is_send(tasks.call("", "", Map::new()));
            is_send(tasks.new_task(None, Map::new()));
            is_send(tasks.run("", None, Duration::ZERO));
            is_send(tasks.adopt(&run, None));
            is_send(tasks.ladder.sync());
            is_send(tasks.ladder.promote(None));
            is_send(TaskService::open(
                tasks.inputs.profile,
                &tasks.inputs.cwd,
                tasks.inputs.controls,
            ));
            is_send(tasks);
        });
    }
}
