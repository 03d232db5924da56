//! GitLab's pipelines, on the fake. A commit's jobs share one. Statuses that name none get another, which is then the newest.

use serde_json::{Value, json};

use super::state::{State, Status};
use super::{Visit, text_answer};
use crate::forge::front::Answer;

fn pipeline_of(state: &State, status: &Status) -> u64 {
    let is_alike = |other: &&Status| {
        other.commit == status.commit && other.is_job == status.is_job && other.pipeline.is_none()
    };
    status
        .pipeline
        .unwrap_or_else(|| state.statuses.iter().find(is_alike).unwrap().id)
}

fn word(state: &str) -> String {
    state
        .replace("failure", "failed")
        .replace("cancelled", "canceled")
}

fn job(state: &State, status: &Status) -> Value {
    json!({
        "id": status.id, "sha": status.commit, "name": status.name, "status": word(&status.state),
        "description": status.description, "allow_failure": false, "pipeline_id": pipeline_of(state, status),
    })
}

/// Newest first.
fn pipelines(state: &State, commit: &str) -> Vec<Value> {
    let pipeline = |first: &Status| {
        let states = state.newest(|status| pipeline_of(state, status) == first.id);
        let worst = ["pending", "failure", "cancelled"]
            .into_iter()
            .find(|one| states.values().any(|state| state == one));
        json!({
            "id": first.id, "sha": commit, "ref": "branch", "status": word(worst.unwrap_or("success")).replace("pending", "running"),
            "source": if first.is_job { "push" } else { "external" },
        })
    };
    let firsts = state
        .statuses
        .iter()
        .rev()
        .filter(|status| status.commit == commit && pipeline_of(state, status) == status.id);
    firsts.map(pipeline).collect()
}

/// "Pipelines must succeed" goes by the newest alone.
pub fn lets_merge(state: &State, commit: &str) -> bool {
    state.rules().checks.is_empty()
        || pipelines(state, commit)
            .first()
            .is_some_and(|newest| newest["status"] == "success")
}

fn report(visit: &mut Visit<'_>, commit: &str) -> Answer {
    let [name, state, description] = ["name", "state", "description"].map(|key| visit.text(key));
    let state = match state.as_deref() {
        Some(state @ ("success" | "pending")) => state,
        Some("failed") => "failure",
        _ => return Answer::json(400, json!({ "error": "state does not have a valid value" })),
    };
    visit.state.report(
        commit,
        &name.unwrap_or("default".into()),
        state,
        description.as_deref(),
        false,
    );
    visit.state.statuses.last_mut().unwrap().pipeline = visit.body["pipeline_id"].as_u64();
    Answer::json(201, job(visit.state, visit.state.statuses.last().unwrap()))
}

/// `None` for a path that is not about these.
pub fn answer(visit: &mut Visit<'_>, method: &str, path: &[&str]) -> Option<Answer> {
    let state = &*visit.state;
    Some(match (method, path) {
        ("GET", ["pipelines"]) => visit.page(pipelines(state, &visit.call.parameter("sha")?)),
        ("GET", ["repository", "commits", commit, "statuses"])
            if visit.bare.commit(commit).is_some() =>
        {
            visit.page(
                state
                    .statuses
                    .iter()
                    .filter(|status| status.commit == *commit)
                    .map(|status| job(state, status))
                    .collect(),
            )
        }
        ("GET", ["jobs", id, "trace"]) => text_answer(
            &state
                .statuses
                .iter()
                .find(|job| job.is_job && job.id.to_string() == *id)?
                .log,
        ),
        ("POST", ["statuses", commit]) if visit.bare.commit(commit).is_some() => {
            report(visit, commit)
        }
        _ => return None,
    })
}
