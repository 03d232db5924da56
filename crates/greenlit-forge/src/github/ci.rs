//! A commit's statuses, check runs and runs of workflows.

use std::collections::BTreeMap;

use greenlit_core::ids::ObjectId;
use serde::Deserialize;
use serde_json::Value;

use super::Id;
use crate::ci::{Run, Stand};
use crate::http::{Http, with_query};
use crate::{Error, Result};

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    state: String,
    description: Option<String>,
}

/// Or a workflow's job, which is one and has its id.
#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    #[serde(default)]
    app: Value,
    check_suite: Option<Id>,
    run_id: Option<u64>,
    #[serde(default)]
    output: Value,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: u64,
    name: Option<String>,
    workflow_id: u64,
    event: String,
    status: Option<String>,
    conclusion: Option<String>,
}

fn stand(status: &str, conclusion: Option<&str>) -> Stand {
    match conclusion {
        _ if status != "completed" => Stand::Going,
        Some("success" | "neutral" | "skipped") => Stand::Passed,
        Some("cancelled" | "stale" | "action_required") => Stand::CalledOff,
        _ => Stand::Failed,
    }
}

impl CheckRun {
    fn run(&self) -> Run {
        let said =
            ["title", "summary", "text"].map(|key| self.output[key].as_str().unwrap_or_default());
        Run {
            name: self.name.clone(),
            series: format!(
                "app {}, suite {:?}",
                self.app["id"],
                self.check_suite
                    .as_ref()
                    .map(|suite| suite.id)
                    .or(self.run_id)
            ),
            id: self.id,
            stand: stand(&self.status, self.conclusion.as_deref()),
            description: said.join("\n"),
            may_have_a_log: self.app["slug"]
                .as_str()
                .is_none_or(|slug| slug == "github-actions"),
        }
    }
}

/// Each run of a workflow is a suite, and a re-run stays in its suite. So a pass in one never hides
/// a failure in another. A job that was cancelled gives way to a later one of its name, as when a
/// new run of a workflow takes its place.
fn of_checks(checks: &[CheckRun]) -> Vec<Run> {
    let has_a_later = |check: &CheckRun| {
        checks.iter().any(|other| {
            other.id > check.id && other.name == check.name && other.app["id"] == check.app["id"]
        })
    };
    let each = checks.iter().map(|check| (check, check.run()));
    each.filter(|(check, run)| run.stand != Stand::CalledOff || !has_a_later(check))
        .map(|(_, run)| run)
        .collect()
}

/// What the jobs do not show: that more are to come, or that a workflow ended before it had any.
fn of_workflows(workflows: &[WorkflowRun], jobs: &[Run]) -> Vec<Run> {
    let mut newest = BTreeMap::new();
    for one in workflows {
        newest.insert((one.workflow_id, &one.event), one);
    }
    let run = |one: &WorkflowRun| {
        let stand = stand(
            one.status.as_deref().unwrap_or_default(),
            one.conclusion.as_deref(),
        );
        let is_replaced = stand == Stand::CalledOff
            && workflows
                .iter()
                .any(|other| other.id > one.id && other.workflow_id == one.workflow_id);
        (stand != Stand::Passed && !is_replaced && jobs.iter().all(|job| job.stand != stand)).then(
            || Run {
                name: one.name.clone().unwrap_or("a workflow".into()),
                series: format!("workflow {} on {}", one.workflow_id, one.event),
                id: one.id,
                stand,
                ..Run::default()
            },
        )
    };
    newest.into_values().filter_map(run).collect()
}

pub(super) async fn statuses(http: &Http, commit: &ObjectId) -> Result<Vec<Run>> {
    let statuses: Vec<Status> = http
        .list(http.repo(&["commits", commit.as_str(), "statuses"])?, None)
        .await?;
    let run = |status: Status| Run {
        name: status.context,
        id: status.id,
        stand: match &*status.state {
            "pending" => Stand::Going,
            "success" => Stand::Passed,
            _ => Stand::Failed,
        },
        description: status.description.unwrap_or_default(),
        ..Run::default()
    };
    Ok(statuses.into_iter().map(run).collect())
}

/// A fine-grained token cannot read a private repository's check runs, and reads the jobs of its workflows instead.
pub(super) async fn runs(http: &Http, commit: &ObjectId) -> Result<Vec<Run>> {
    // The default filter goes by the time of completion, which a run in progress does not have.
    let url = with_query(
        http.repo(&["commits", commit.as_str(), "check-runs"])?,
        &[("filter", "all")],
    );
    let checks = http.list::<CheckRun>(url, Some("check_runs")).await;
    let url = with_query(
        http.repo(&["actions", "runs"])?,
        &[("head_sha", commit.as_str())],
    );
    let (checks, mut workflows) = match (
        checks,
        http.list::<WorkflowRun>(url, Some("workflow_runs")).await,
    ) {
        (Err(Error::Denied { .. }), Err(Error::Denied { what, .. })) => {
            return Err(Error::Denied {
                what: format!("the token may not read CI: {what}"),
                remedy: "give it read access to Actions; if there is no CI, say so: greenlit team set ci none".into(),
            });
        }
        (Err(Error::Denied { .. }), workflows) => {
            let workflows = workflows?;
            let mut jobs = Vec::new();
            for one in &workflows {
                jobs.extend(
                    http.list::<CheckRun>(
                        http.repo(&["actions", "runs", &one.id.to_string(), "jobs"])?,
                        Some("jobs"),
                    )
                    .await?,
                );
            }
            (jobs, workflows)
        }
        (checks, Err(Error::Denied { .. } | Error::Refused(_))) => (checks?, Vec::new()),
        (checks, workflows) => (checks?, workflows?),
    };
    workflows.sort_by_key(|one| one.id);
    let jobs = of_checks(&checks);
    let mut runs = statuses(http, commit).await?;
    runs.extend(of_workflows(&workflows, &jobs));
    runs.extend(jobs);
    Ok(runs)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(id: u64, suite: u64, conclusion: &str) -> CheckRun {
        let suite = json!({ "id": suite });
        let check = json!({ "id": id, "name": "test", "status": "completed", "conclusion": conclusion, "check_suite": suite });
        serde_json::from_value(check).unwrap()
    }

    #[test]
    fn a_job_of_another_workflow_replaces_a_cancelled_one_and_not_a_failed_one() {
        let runs = of_checks(&[
            check(1, 1, "failure"),
            check(2, 2, "cancelled"),
            check(3, 3, "success"),
            check(4, 3, "failure"),
        ]);
        assert_eq!(runs.iter().map(|run| run.id).collect::<Vec<_>>(), [1, 3, 4]);
        assert_ne!(runs[0].series, runs[1].series);
        assert_eq!(runs[1].series, runs[2].series);
    }
}
