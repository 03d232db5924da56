//! GitHub's CI and its rules, on the fake. A commit's jobs are those of one workflow, and a job called `queued workflow`
//! stands for a workflow that has no job yet.

use serde_json::{Value, json};

use super::Visit;
use super::github_json::Shapes;
use super::state::Status;
use crate::forge::front::Answer;

const NO_JOB_YET: &str = "queued workflow";

fn list(visit: &Visit<'_>, field: &str, items: Vec<Value>) -> Answer {
    let count = items.len();
    visit.page_in(items, |page| json!({ "total_count": count, field: page }))
}

fn rules(visit: &Visit<'_>) -> Vec<Value> {
    let rules = visit.state.rules();
    let checks: Vec<Value> = rules
        .checks
        .iter()
        .map(|name| json!({ "context": name }))
        .collect();
    let checks = json!({ "type": "required_status_checks", "parameters": { "required_status_checks": checks, "strict_required_status_checks_policy": rules.must_be_current } });
    let queue = json!({ "type": "merge_queue" });
    [
        (!rules.checks.is_empty()).then_some(checks),
        rules.has_queue.then_some(queue),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// `None` for a path that is not about these.
pub fn answer(visit: &Visit<'_>, shapes: Shapes<'_>, path: &[&str]) -> Option<Answer> {
    let token = &visit.token;
    let all = |commit: &str| {
        visit
            .state
            .statuses
            .iter()
            .rev()
            .filter(|it| it.commit == commit)
            .collect::<Vec<_>>()
    };
    let jobs = |commit: &str| {
        all(commit)
            .into_iter()
            .filter(|it| it.is_job && it.name != NO_JOB_YET)
            .collect::<Vec<_>>()
    };
    let with_id = |id: &str| {
        visit
            .state
            .statuses
            .iter()
            .find(|it| it.id.to_string() == id)
    };
    let is_fine_grained = !token.has("repo") && !token.user.ends_with("[bot]");
    let refused = Answer::json(
        403,
        json!({ "message": "Resource not accessible by personal access token" }),
    );
    Some(match path {
        ["commits", commit, _] if visit.bare.commit(commit).is_none() => {
            Answer::json(422, json!({ "message": "No commit found for SHA" }))
        }
        ["commits", commit, "statuses"] => visit.page(
            all(commit)
                .into_iter()
                .filter(|it| !it.is_job)
                .map(|it| shapes.status(it))
                .collect(),
        ),
        ["commits", _, "check-runs"] if is_fine_grained => refused,
        ["commits", commit, "check-runs"] => list(
            visit,
            "check_runs",
            jobs(commit)
                .into_iter()
                .map(|it| shapes.check_run(it))
                .collect(),
        ),
        ["actions", ..] if is_fine_grained && !token.has("actions=read") => refused,
        ["actions", "runs"] => {
            let commit = visit.call.parameter("head_sha")?;
            let states = visit.state.newest(|it| it.is_job && it.commit == commit);
            let state = ["pending", "failure", "cancelled", "success"]
                .into_iter()
                .find(|state| states.values().any(|one| one == state));
            let first = all(&commit).into_iter().rfind(|it| it.is_job).zip(state);
            let run = first.map(|(first, state)| {
                shapes.workflow_run(&Status {
                    state: state.into(),
                    ..first.clone()
                })
            });
            list(visit, "workflow_runs", Vec::from_iter(run))
        }
        ["actions", "runs", id, "jobs"] => list(
            visit,
            "jobs",
            jobs(&with_id(id)?.commit)
                .into_iter()
                .map(|it| shapes.job(it, id.parse().unwrap()))
                .collect(),
        ),
        ["actions", "jobs", id, "logs"] => Answer::json(302, Value::Null)
            .with("location", &format!("{}/signed-logs/{id}", visit.origin)),
        ["branches", name] => Answer::json(
            200,
            shapes.branch(
                name,
                &visit.bare.tip(name)?,
                *name == "main" && visit.state.protection.is_some(),
            ),
        ),
        ["rules", "branches", name] => visit.page(if *name == "main" {
            rules(visit)
        } else {
            Vec::new()
        }),
        _ => return None,
    })
}
