//! How a task narrows its signed job. The job's document, and so its hash, stays as it was signed.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::roles::Role;
use crate::ids::{JobName, TaskId};
use crate::job::Job;
use crate::money::Usd;
use crate::scope::Globs;
use crate::verbs::Verbs;

/// The keys in which a subtask's job may differ from its parent's.
#[rustfmt::skip]
const FREE_KEYS: [&str; 9] =
    ["job", "goal", "description", "writeScope", "tools", "budgetUsd", "maxAttempts", "maxWallMs", "close"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// A path must be in each of these.
    pub scopes: Vec<Vec<String>>,
    pub tools: Option<Verbs>,
    #[serde(rename = "microUsd")]
    pub money: Option<Usd>,
    pub attempts: Option<u32>,
    pub wall_ms: Option<u64>,
}

/// What a run is told by the task that it is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskBrief {
    pub task: TaskId,
    pub role: Role,
    pub goal: String,
    pub limits: Limits,
    /// The run then changes nothing, and ends with the worker's answer.
    pub question: Option<String>,
    /// No person has accepted what `setup` reads of the baseline, so it is confined there too.
    pub has_workers_baseline: bool,
    /// Of a project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<JobName>,
    /// The commit that has its siblings' work, and none of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub siblings: Option<crate::ids::ObjectId>,
}

impl Limits {
    /// Whatever the limits say, the job is never the wider for it.
    pub fn apply(&self, job: &mut Job) {
        for scope in &self.scopes {
            job.write_scope = Globs::new(scope)
                .unwrap_or_default()
                .within(&job.write_scope);
        }
        job.tools
            .retain(|verb| self.tools.as_ref().is_none_or(|tools| tools.contains(verb)));
        job.budget = job.budget.min(self.money.unwrap_or(job.budget));
        job.max_attempts = job.max_attempts.min(self.attempts.unwrap_or(u32::MAX));
        job.max_wall = job
            .max_wall
            .min(self.wall_ms.map_or(Duration::MAX, Duration::from_millis));
    }

    /// The error names each glob that reaches outside the scope of `above`.
    pub fn narrow_scope(&mut self, above: &Job, scope: &[String]) -> Result<(), Vec<String>> {
        let wider: Vec<String> = scope
            .iter()
            .filter(|glob| !above.write_scope.contains(glob))
            .map(|glob| format!("the scope `{glob}`"))
            .collect();
        self.scopes
            .extend((!scope.is_empty()).then(|| scope.to_vec()));
        if wider.is_empty() { Ok(()) } else { Err(wider) }
    }

    /// Takes on the limits of `job`. The error names all in which it is not a narrowing of `above`.
    /// More stages are one.
    pub fn narrow_to(&mut self, above: &Job, job: &Job) -> Result<(), Vec<String>> {
        let old = above.document();
        let new = job.document();
        let stages = |job: &serde_json::Value| job["close"].as_array().cloned().unwrap_or_default();
        let keys: BTreeSet<&String> = [old, new]
            .into_iter()
            .filter_map(|job| job.as_object())
            .flat_map(|job| job.keys())
            .collect();
        let changed = keys
            .into_iter()
            .map(String::as_str)
            .filter(|key| !FREE_KEYS.contains(key) && old[key] != new[key]);
        let raised = [
            ("tools", !job.tools.is_subset(&above.tools)),
            ("budgetUsd", job.budget > above.budget),
            ("maxAttempts", job.max_attempts > above.max_attempts),
            ("maxWallMs", job.max_wall > above.max_wall),
            (
                "close",
                !stages(old).iter().all(|stage| stages(new).contains(stage)),
            ),
        ];
        let raised = raised
            .into_iter()
            .filter(|(_, is_wider)| *is_wider)
            .map(|(key, _)| key);
        let mut wider: Vec<String> = changed
            .chain(raised)
            .map(|key| format!("`{key}`"))
            .collect();
        self.scopes.push(above.write_scope.written().to_vec());
        wider.extend(
            self.narrow_scope(above, job.write_scope.written())
                .err()
                .unwrap_or_default(),
        );
        self.tools = Some(job.tools.clone());
        self.money = Some(job.budget);
        self.attempts = Some(job.max_attempts);
        self.wall_ms = Some(job.max_wall.as_millis() as u64);
        if wider.is_empty() { Ok(()) } else { Err(wider) }
    }
}
