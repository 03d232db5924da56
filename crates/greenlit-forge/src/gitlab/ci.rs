//! A commit's pipelines, their jobs, and greenlit's own status among them.

use std::collections::BTreeMap;

use greenlit_core::ids::ObjectId;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ci::{Run, Stand};
use crate::http::{Http, with_query};
use crate::{Result, STATUS_NAME, dialect};

/// A job of a pipeline, or a status from outside, which GitLab also puts in a pipeline.
#[derive(Deserialize)]
struct Status {
    id: u64,
    name: String,
    status: String,
    description: Option<String>,
    #[serde(default)]
    allow_failure: bool,
    pipeline_id: Option<u64>,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    #[serde(rename = "ref")]
    branch: String,
    status: String,
    source: String,
}

impl Status {
    fn run(&self) -> Run {
        Run {
            name: self.name.clone(),
            series: String::new(),
            id: self.id,
            stand: match self.status.as_str() {
                "success" | "skipped" => Stand::Passed,
                "failed" | "canceled" | "manual" if self.allow_failure => Stand::Passed,
                "failed" => Stand::Failed,
                "canceled" => Stand::CalledOff,
                _ => Stand::Going,
            },
            description: self.description.clone().unwrap_or_default(),
            may_have_a_log: true,
        }
    }
}

impl Pipeline {
    /// What its jobs do not show: that more are to come, or that it failed before it had any. Its
    /// own status cannot be taken as it is, because greenlit's status counts towards it.
    fn run(&self, statuses: &[Status]) -> Option<Run> {
        let stand = match self.status.as_str() {
            "success" | "skipped" => return None,
            "failed" => Stand::Failed,
            "canceled" => Stand::CalledOff,
            _ => Stand::Going,
        };
        let shows_it = |job: &Status| job.pipeline_id == Some(self.id) && job.run().stand == stand;
        (!statuses.iter().any(shows_it)).then(|| Run {
            name: "pipeline".into(),
            series: self.branch.clone(),
            id: self.id,
            stand,
            ..Run::default()
        })
    }
}

pub(super) fn is_required(project: &Value) -> bool {
    project["only_allow_merge_if_pipeline_succeeds"] == true
}

async fn jobs(http: &Http, commit: &ObjectId) -> Result<Vec<Status>> {
    http.list(
        http.repo(&["repository", "commits", commit.as_str(), "statuses"])?,
        None,
    )
    .await
}

/// Oldest first.
async fn pipelines(http: &Http, commit: &ObjectId) -> Result<Vec<Pipeline>> {
    let url = with_query(http.repo(&["pipelines"])?, &[("sha", commit.as_str())]);
    let mut pipelines: Vec<Pipeline> = http.list(url, None).await?;
    pipelines.sort_by_key(|pipeline| pipeline.id);
    Ok(pipelines)
}

pub(super) async fn statuses(http: &Http, commit: &ObjectId) -> Result<Vec<Run>> {
    Ok(jobs(http, commit).await?.iter().map(Status::run).collect())
}

/// A pipeline for merged results, which a merge train needs, runs on a merge of the commit with its target.
async fn merged_results(http: &Http, commit: &ObjectId) -> Result<Vec<ObjectId>> {
    let read = async |path: &[&str]| -> Result<Value> {
        Ok(http
            .get(http.repo(path)?)
            .await?
            .found()?
            .unwrap_or_default())
    };
    let requests = read(&["repository", "commits", commit.as_str(), "merge_requests"]).await?;
    let is_its =
        |request: &&Value| request["state"] == "opened" && request["sha"] == commit.as_str();
    let mut merges = Vec::new();
    for request in requests.as_array().into_iter().flatten().filter(is_its) {
        let request = read(&["merge_requests", &request["iid"].to_string()]).await?;
        let merge = request["head_pipeline"]["sha"]
            .as_str()
            .and_then(|sha| sha.parse::<ObjectId>().ok());
        // Until the new head has a pipeline, this is that of an earlier one.
        if let Some(merge) = merge.filter(|merge| merge != commit)
            && let found = read(&["repository", "commits", merge.as_str()]).await?
            && dialect::strings(&found["parent_ids"]).any(|parent| parent == commit.as_str())
        {
            merges.push(merge);
        }
    }
    Ok(merges)
}

pub(super) async fn runs(http: &Http, commit: &ObjectId) -> Result<Vec<Run>> {
    let mut runs = runs_on(http, commit).await?;
    for merge in merged_results(http, commit).await? {
        runs.extend(runs_on(http, &merge).await?);
    }
    Ok(runs)
}

async fn runs_on(http: &Http, commit: &ObjectId) -> Result<Vec<Run>> {
    let pipelines = pipelines(http, commit).await?;
    let jobs = jobs(http, commit).await?;
    // GitLab makes an external pipeline only to hold statuses, which speak for themselves.
    let own = pipelines
        .iter()
        .filter(|pipeline| pipeline.source != "external");
    let newest: BTreeMap<_, _> = own.map(|pipeline| (&pipeline.branch, pipeline)).collect();
    // A commit can have a pipeline for its branch and one for its merge request, and a pass in one hides nothing in the other.
    let in_its_series = |job: &Status| Run {
        series: pipelines
            .iter()
            .find(|it| Some(it.id) == job.pipeline_id)
            .map(|it| it.branch.clone())
            .unwrap_or_default(),
        ..job.run()
    };
    Ok(jobs
        .iter()
        .map(in_its_series)
        .chain(newest.values().filter_map(|pipeline| pipeline.run(&jobs)))
        .collect())
}

/// A status that names no pipeline can get one of its own, which then counts as the merge request's. So it joins the
/// newest, and where a pipeline must pass and there is none yet, it is not posted.
pub(super) async fn post_status(
    http: &Http,
    commit: &ObjectId,
    is_green: bool,
    description: &str,
) -> Result<()> {
    let state = if is_green { "success" } else { "failed" };
    let mut status = json!({ "name": STATUS_NAME, "state": state, "description": description });
    match pipelines(http, commit).await?.pop() {
        Some(pipeline) => {
            status["pipeline_id"] = pipeline.id.into();
            status["ref"] = pipeline.branch.into();
        }
        None if is_required(&dialect::visible(http).await?) => return Ok(()),
        None => {}
    }
    http.post(http.repo(&["statuses", commit.as_str()])?, status)
        .await?
        .ok()
        .map(drop)
}
