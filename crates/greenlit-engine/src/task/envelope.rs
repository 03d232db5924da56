//! The answer to every verb: the task as it stands, what can follow, and any refusal.

use std::path::PathBuf;

use greenlit_core::ids::{ObjectId, RunId, TaskId};
use greenlit_core::money::Spend;
use greenlit_core::task::{Caller, Cause, Role, Status, TABLE, Task, Verb};
use greenlit_core::text;
use serde::Serialize;
use serde_json::{Value, json};

use super::Desk;
use super::store::Charge;
use super::team::Player;
use crate::{Cost, Error, Result};

const LONGEST_DIFF: usize = 1 << 20;
/// These are open to the caller without being the way forward.
const ASIDE: [Verb; 6] = [
    Verb::Unclaim,
    Verb::Delegate,
    Verb::Status,
    Verb::SyncBranch,
    Verb::Block,
    Verb::Cancel,
];

/// A task as one caller sees it.
pub struct View {
    pub task: Task,
    pub subtasks: Vec<Task>,
    pub spend: Spend,
    pub runs: Vec<RunId>,
    /// All that the table allows the caller now.
    pub verbs: Vec<Verb>,
    pub next: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GitState {
    pub head: ObjectId,
    pub is_pushed: bool,
    pub is_behind_base: bool,
    pub changed: Vec<String>,
    pub unsaved: Vec<String>,
    pub diff: Option<String>,
}

pub struct Envelope {
    pub view: Option<View>,
    pub worktree: Option<PathBuf>,
    pub git: Option<GitState>,
    /// What keeps this task, or one of its subtasks, from going further.
    pub waiting: Vec<(TaskId, Error)>,
    /// The verb was carried out, and the work did not pass.
    pub is_red: bool,
    pub error: Option<Error>,
}

pub fn submitting(task: &Task, has_subtasks: bool) -> Verb {
    match (has_subtasks, task.parent()) {
        (false, _) => Verb::OpenPr,
        (true, Some(_)) => Verb::SubmitUp,
        (true, None) => Verb::SubmitRoot,
    }
}

pub fn code(error: &Error) -> String {
    match error {
        Error::Verb(refusal) => refusal.code.to_string(),
        Error::Forge(_) | Error::Git(greenlit_git::Error::Remote(_)) => "FORGE_FAILED".into(),
        other => other.class().0.to_ascii_uppercase().replace('-', "_"),
    }
}

pub(super) fn trouble(error: &Error) -> Value {
    let missing = if let Error::Verb(refusal) = error {
        &refusal.missing[..]
    } else {
        &[]
    };
    let remediate = error
        .remedy()
        .unwrap_or("put that right, and try again".into());
    json!({ "error": code(error), "message": error.to_string(), "remediate": remediate, "missing": missing })
}

impl Desk<'_> {
    /// `result` says whether the work was found wanting.
    pub(super) async fn answer(
        &self,
        verb: &str,
        id: Option<TaskId>,
        result: Result<bool>,
    ) -> Envelope {
        let (is_red, mut error) = (matches!(result, Ok(true)), result.err());
        if let Some(refused) = error.as_ref().filter(|error| error.class().1 == 2) {
            error = self.log(verb, id.as_ref(), refused).err().or(error);
        }
        let view = id
            .map(|id| self.view(self.store.task(&id)?, self.caller().ok().as_ref()))
            .transpose();
        let view = view.unwrap_or_else(|failure| {
            error.get_or_insert(failure);
            None
        });
        let worktree = match &view {
            Some(view) => self
                .repo
                .checkout_of(&view.task.branch)
                .await
                .ok()
                .flatten(),
            None => None,
        };
        Envelope {
            view,
            worktree,
            git: None,
            waiting: self.waiting.take(),
            is_red,
            error,
        }
    }

    pub(super) fn view(&self, task: Task, caller: Option<&Caller>) -> Result<View> {
        let (subtasks, authors, id) = (
            self.store.subtasks(&task.id)?,
            self.authors(&task)?,
            &task.id,
        );
        let has_subtasks = subtasks.iter().any(|task| task.status != Status::Cancelled);
        let is_owner = caller.is_some_and(|caller| caller.role == Role::Owner);
        let fits = |verb: &Verb| match verb {
            Verb::OpenPr | Verb::SubmitUp | Verb::SubmitRoot => {
                *verb == submitting(&task, has_subtasks)
            }
            Verb::Unblock => {
                is_owner
                    || task
                        .block
                        .as_ref()
                        .is_some_and(|block| block.cause.is_for_pm())
            }
            _ => true,
        };
        let allowed = TABLE.iter().map(|row| row.verb).filter(|verb| {
            caller.is_some_and(|caller| verb.check(&task, caller, &authors).is_ok())
        });
        let verbs: Vec<Verb> = allowed.filter(fits).collect();
        let charges = self.store.charges(&task)?;
        let own = charges
            .iter()
            .filter(|charge| charge.tasks.last() == Some(id));
        let runs: Vec<RunId> = own.map(|charge| charge.run.clone()).collect();
        let leads_on = |verb: &&Verb| match verb {
            Verb::Note => task.status.is_held() && task.notes.is_empty() && !has_subtasks,
            Verb::Commit | Verb::Verify => task.status != Status::Verifying && !has_subtasks,
            Verb::Complete => task.status == Status::AwaitingPmReview,
            verb => !ASIDE.contains(verb),
        };
        let needs_approval = task
            .block
            .as_ref()
            .is_some_and(|block| block.cause == Cause::NeedsReview)
            && task
                .judged
                .as_ref()
                .is_some_and(|judged| judged.judgement.review.is_some());
        let command = |verb: &Verb| {
            let needed = verb.row().params.iter().filter(|param| param.is_required);
            let words: String = needed
                .map(|param| {
                    if param.name == "message" {
                        " -m TEXT"
                    } else {
                        " FILE..."
                    }
                })
                .collect();
            format!(
                "greenlit task {verb} {id}{words}{}",
                if needs_approval { " --approve" } else { "" }
            )
        };
        let role = match task.status {
            Status::Pending | Status::NeedsRevision => {
                Some(if has_subtasks { Role::Pm } else { Role::Dev })
            }
            Status::InProgress | Status::Verifying => task
                .claim
                .as_ref()
                .filter(|claim| super::drive::is_greenlits(&claim.by))
                .map(|claim| claim.by.role),
            Status::AwaitingQa => Some(Role::Qa),
            Status::AwaitingDocumentation => Some(Role::Documenter),
            Status::AwaitingPrReview => Some(Role::Reviewer),
            Status::AwaitingPmReview => Some(Role::Pm),
            _ => None,
        };
        let can_run = role.is_some_and(|role| self.team.player(role) != Player::Person)
            || (task.status.takes_work() && subtasks.iter().any(|task| !task.status.is_over()));
        let mut next: Vec<String> = (is_owner && can_run)
            .then(|| format!("greenlit task run {id}"))
            .into_iter()
            .collect();
        next.extend(
            task.status
                .is_in_review()
                .then(|| format!("greenlit task status {id} --diff")),
        );
        next.extend(verbs.iter().filter(leads_on).map(command));
        if next.is_empty() && caller.is_some() {
            next.push(match task.parent() {
                _ if !task.status.is_over() => format!("greenlit task status {id}"),
                Some(parent) => format!("greenlit task status {parent}"),
                None => "greenlit task list".into(),
            });
        }

        Ok(View {
            spend: Charge::total(&charges),
            runs,
            task,
            subtasks,
            verbs,
            next,
        })
    }

    /// For `status`, which waits for no lock, and shows what is stored where the forge cannot be reached.
    pub(super) async fn look(
        &self,
        id: &TaskId,
        caller: &str,
        with_diff: bool,
    ) -> Result<Option<GitState>> {
        if let Some(mut held) = self.try_hold(id)? {
            held.notice_here(caller).await?;
            let noticed = held.notice_forge().await;
            if with_diff
                && held
                    .task
                    .told_of_push
                    .as_mut()
                    .is_some_and(|told| told.insert(caller.to_owned()))
            {
                held.save()?;
            }
            self.wait_on(id, noticed);
        }
        match self.git_state(&self.store.task(id)?, with_diff).await {
            Err(error) if !with_diff => {
                self.wait_on(id, Err(error));
                Ok(None)
            }
            state => state,
        }
    }

    async fn git_state(&self, task: &Task, with_diff: bool) -> Result<Option<GitState>> {
        let (repo, remote) = (&self.repo, self.fetch(&task.branch).await?);
        let local = repo
            .tip(&task.branch)
            .await?
            .filter(|_| !task.status.is_in_review());
        let (Some(head), Some(base), None) = (
            local.or(remote.clone()),
            self.fetch(&task.base).await?,
            &task.landed,
        ) else {
            return Ok(None);
        };
        let (fork, names) = (self.fork(&head, &base).await?, |paths: Vec<PathBuf>| {
            paths
                .iter()
                .take(500)
                .map(|path| path.to_string_lossy().into())
                .collect()
        });
        let unsaved = match repo.checkout_of(&task.branch).await? {
            Some(dir) => repo.at(&dir).unsaved().await?,
            None => Vec::new(),
        };
        Ok(Some(GitState {
            is_pushed: remote.as_ref() == Some(&head),
            is_behind_base: fork != base,
            changed: names(repo.changed_paths(&fork, &head).await?),
            unsaved: names(unsaved),
            diff: if with_diff {
                Some(text::clip(
                    &repo.patch(&fork, &head, &[]).await?,
                    LONGEST_DIFF,
                ))
            } else {
                None
            },
            head,
        }))
    }
}

impl View {
    /// What a list has of each task.
    pub fn summary(&self) -> Value {
        let task = &self.task;
        json!({
            "task": task.id,
            "status": task.status,
            "next": self.next,
            "title": task.title,
            "parent": task.parent(),
        "project": task.part.as_ref().map(|part| &part.project),
        "item": task.item(),
            "root": task.root(),
            "after": task.after,
            "branch": task.branch,
            "base": task.base,
            "holder": task.claim.as_ref().map(|claim| &claim.by.name),
            "pr": task.pull,
            "cost": Cost::from(self.spend),
        })
    }

    pub fn to_json(&self) -> Value {
        let (task, judgement) = (
            &self.task,
            self.task.judged.as_ref().map(|judged| &judged.judgement),
        );
        let subtask = |task: &Task| json!({ "task": task.id, "status": task.status, "title": task.title, "pr": task.pull });
        let more = json!({
            "verbs": self.verbs.iter().map(Verb::to_string).collect::<Vec<_>>(),
            "goal": task.goal,
            "criteria": task.criteria,
            "job": task.job_file.to_string_lossy(),
            "scope": task.limits.scopes.last(),
            "self_verified": task.self_verified,
            "stages": judgement.map_or(&[][..], |judgement| &judgement.stages),
            "sandbox": task.judged.as_ref().map(|judged| judged.sandbox),
            "review": judgement.and_then(|judgement| judgement.review.as_ref()),
            "subtasks": self.subtasks.iter().map(subtask).collect::<Vec<_>>(),
            "notes": task.notes,
            "feedback": task.feedback,
            "revisions": task.revisions,
            "runs": self.runs,
            "budgetUsd": task.budget.map(|budget| budget.dollars()),
            "blocked": task.block,
            "landed": task.landed,
            "history": task.history[task.history.len().saturating_sub(100)..],
        });
        joined(self.summary(), more)
    }
}

pub(crate) fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

impl Envelope {
    pub fn failed(error: Error) -> Self {
        Self {
            view: None,
            worktree: None,
            git: None,
            waiting: Vec::new(),
            is_red: false,
            error: Some(error),
        }
    }

    pub fn exit_code(&self) -> u8 {
        self.error
            .as_ref()
            .map_or(self.is_red.into(), |error| error.class().1)
    }

    pub fn to_json(&self) -> Value {
        let task = self.view.as_ref().map_or(
            json!({ "task": null, "status": null, "next": ["greenlit task list"] }),
            View::to_json,
        );
        let waiting: Vec<Value> = self
            .waiting
            .iter()
            .map(|(id, error)| joined(json!({ "task": id }), trouble(error)))
            .collect();
        let more = json!({ "worktree": self.worktree.as_ref().map(|dir| dir.to_string_lossy()), "git": self.git, "waiting": waiting });
        joined(
            self.error.as_ref().map_or(json!({}), trouble),
            joined(task, more),
        )
    }
}
