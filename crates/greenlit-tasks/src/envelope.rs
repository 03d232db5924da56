//! The answer to every verb: the task as it stands, what can follow, and any refusal.

use std::path::PathBuf;

use greenlit_core::cost::Cost;
use greenlit_core::ids::{ObjectId, RunId, TaskId};
use greenlit_core::json::joined;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::task::{Task, Verb};
use greenlit_error::Error;
use serde::Serialize;
use serde_json::{Value, json};

use crate::failure::trouble;

/// Something that takes a task further.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Run,
    /// Its diff.
    Read,
    /// The changes that its review shows.
    Allow,
    Verb(Verb),
}

impl Way {
    pub fn command(self, id: &TaskId) -> String {
        match self {
            Self::Run => format!("greenlit task run {id}"),
            Self::Read => format!("greenlit task status {id} --diff"),
            Self::Allow => format!("greenlit approve {id}"),
            Self::Verb(Verb::Approve) => format!("greenlit accept {id}"),
            Self::Verb(verb) => {
                let needed = verb.row().params.iter().filter(|param| param.is_required);
                let words = needed.map(|param| match param.name {
                    "message" => " -m TEXT",
                    _ => " FILE...",
                });
                format!("greenlit task {verb} {id}{}", words.collect::<String>())
            }
        }
    }
}

/// A task as one caller sees it.
pub struct View {
    pub task: Task,
    pub subtasks: Vec<Task>,
    pub spend: Spend,
    pub runs: Vec<RunId>,
    /// Of a project's root: the tests whose changes wait for the owner.
    pub unreviewed: std::collections::BTreeSet<String>,
    /// All that the table allows the caller now.
    pub verbs: Vec<Verb>,
    pub ways: Vec<Way>,
    /// The commands for those.
    pub next: Vec<String>,
    /// Of its own budget, if it has one, after the runs that are over.
    pub money_left: Option<Usd>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GitState {
    pub head: ObjectId,
    /// Where its own work starts.
    pub fork: ObjectId,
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

impl View {
    /// What a list has of each task.
    pub fn summary(&self) -> Value {
        let task = &self.task;
        json!({
            "task": task.id,
            "status": task.status(),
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
        let task = &self.task;
        let judgement = self.task.judged.as_ref().map(|judged| &judged.judgement);
        let subtask = |task: &Task| json!({ "task": task.id, "status": task.status(), "title": task.title, "pr": task.pull });
        let more = json!({
            "verbs": self.verbs.iter().map(Verb::to_string).collect::<Vec<_>>(),
            "goal": task.goal,
            "criteria": task.criteria,
            "job": task.job_file.to_string_lossy(),
            "scope": task.limits.scopes.last(),
            "self_verified": task.self_verified,
            "stages": judgement.map_or(&[][..], |judgement| &judgement.stages),
            "sandbox": task.judged.as_ref().map(|judged| judged.sandbox),
            "findings": judgement.map_or(&[][..], |judgement| &judgement.findings),
            "review": judgement.and_then(|judgement| judgement.review.as_ref()),
            "unreviewed": self.unreviewed,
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
