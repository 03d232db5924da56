//! GitHub and GitHub Enterprise.

use async_trait::async_trait;
use greenlit_core::ids::ObjectId;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::dialect::{
    self, Account, Dialect, Label, Mergeability, Remark, Repository, Run, Seen, Sent, Written,
};
use crate::http::{Http, lacking, with_query};
use crate::issues::{self, Filed};
use crate::{Error, Kind, Method, NewPull, Pull, PullState, Result};

const MARK_READY: &str = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";

pub(crate) struct GitHub(pub(crate) Http);

#[derive(Deserialize)]
struct PullRequest {
    number: u64,
    node_id: String,
    html_url: String,
    title: String,
    state: String,
    #[serde(default)]
    draft: bool,
    head: End,
    base: End,
    merged_at: Option<String>,
    /// Until it is merged, this is a trial merge.
    merge_commit_sha: Option<String>,
    mergeable: Option<bool>,
    labels: Vec<Label>,
    requested_reviewers: Option<Vec<Account>>,
}

#[derive(Deserialize)]
struct End {
    #[serde(rename = "ref")]
    branch: String,
    sha: ObjectId,
    repo: Option<Id>,
}

#[derive(Deserialize, PartialEq)]
struct Id {
    id: u64,
}

#[derive(Deserialize)]
struct Review {
    #[serde(flatten)]
    remark: Remark,
    state: String,
}

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    remark: Remark,
    pull_request_review_id: Option<u64>,
    path: String,
    line: Option<u64>,
    original_line: Option<u64>,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    state: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    app: Option<Id>,
    check_suite: Option<Id>,
}

impl CheckRun {
    fn app(&self) -> Option<u64> {
        self.app.as_ref().map(|app| app.id)
    }

    fn was_called_off(&self) -> bool {
        matches!(self.conclusion.as_deref(), Some("cancelled" | "stale"))
    }
}

/// Each run of a workflow is a suite, and a re-run stays in its suite. So a pass in one never hides
/// a failure in another. A job that was cancelled gives way to a later one of its name, as when a
/// new run of a workflow takes its place.
fn runs_of(checks: &[CheckRun]) -> Vec<Run> {
    let is_replaced = |check: &CheckRun| {
        check.was_called_off()
            && checks.iter().any(|other| {
                other.id > check.id && other.name == check.name && other.app() == check.app()
            })
    };
    let run = |check: &CheckRun| {
        let passed = matches!(
            check.conclusion.as_deref(),
            Some("success" | "neutral" | "skipped")
        );
        Run {
            name: check.name.clone(),
            series: format!(
                "app {:?}, suite {:?}",
                check.app(),
                check.check_suite.as_ref().map(|suite| suite.id)
            ),
            id: check.id,
            passed: (check.status == "completed").then_some(passed),
            description: String::new(),
        }
    };
    checks
        .iter()
        .filter(|check| !is_replaced(check))
        .map(run)
        .collect()
}

impl PullRequest {
    fn seen(self) -> Result<Seen> {
        let state = match (self.merged_at, self.state.as_str()) {
            (Some(_), _) => dialect::merged(
                self.number,
                self.merge_commit_sha.and_then(|sha| sha.parse().ok()),
            )?,
            (None, "open") => PullState::Open,
            (None, _) => PullState::Closed,
        };
        let head = self.head.branch;
        let base = self.base.branch;
        Ok(Seen {
            pull: Pull {
                number: self.number,
                url: Some(self.html_url),
                head,
                base,
                is_draft: self.draft,
                state,
            },
            title: self.title,
            head: Some(self.head.sha),
            mergeability: match self.mergeable {
                None => Mergeability::Checking,
                Some(true) => Mergeability::Settled,
                Some(false) => Mergeability::Conflict,
            },
            labels: self.labels.into_iter().map(|label| label.name).collect(),
            reviewers: self.requested_reviewers.unwrap_or_default(),
        })
    }
}

impl GitHub {
    fn pull_url(&self, number: u64, rest: &[&str]) -> Result<Url> {
        self.0
            .repo(&[&["pulls", number.to_string().as_str()], rest].concat())
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        self.0
            .get(self.pull_url(number, &[])?)
            .await?
            .found()?
            .ok_or_else(|| dialect::no_pull(number))
    }

    /// A fine-grained token's rights cannot be read. GitHub checks them before a request's content,
    /// so a request that can never succeed tells whether the right is there.
    async fn probe(&self, right: &str, url: Url, body: Value) -> Result<()> {
        match self.0.post(url, body).await?.status {
            403 => Err(lacking(
                Kind::GitHub,
                format!("the token lacks write access to {right}"),
            )),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Dialect for GitHub {
    const LONGEST_BODY: usize = 65_536;
    const DRAFT_PREFIXES: &[&str] = &[];

    fn http(&self) -> &Http {
        &self.0
    }

    async fn check_rights(&self, user: &str) -> Result<String> {
        let Repository {
            default_branch,
            private,
            ..
        } = Repository::writable(&self.0, user).await?;
        match self
            .0
            .get(self.0.api(&["user"])?)
            .await?
            .ok()?
            .header("x-oauth-scopes")
            .filter(|all| !all.is_empty())
        {
            Some(scopes) => {
                let suffices =
                    |scope: &str| scope == "repo" || (scope == "public_repo" && !private);
                if !scopes.split(',').map(str::trim).any(suffices) {
                    return Err(lacking(
                        Kind::GitHub,
                        "the token lacks the `repo` scope".into(),
                    ));
                }
            }
            None => {
                let onto_itself = json!({ "head": default_branch, "base": default_branch });
                self.probe("Pull requests", self.0.repo(&["pulls"])?, onto_itself)
                    .await?;
                let on_no_commit = self.0.repo(&["statuses", &"0".repeat(40)])?;
                self.probe(
                    "Commit statuses",
                    on_no_commit,
                    json!({ "state": "pending" }),
                )
                .await?;
            }
        }
        Ok(default_branch)
    }

    async fn can_write(&self, user: &str) -> Result<bool> {
        let found = self
            .0
            .get(self.0.repo(&["collaborators", user, "permission"])?)
            .await?
            .found::<Value>()?;
        Ok(found
            .is_some_and(|found| matches!(found["permission"].as_str(), Some("admin" | "write"))))
    }

    async fn tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        #[derive(Deserialize)]
        struct Ref {
            object: Object,
        }
        #[derive(Deserialize)]
        struct Object {
            sha: ObjectId,
        }
        let path: Vec<_> = ["git", "ref", "heads"]
            .into_iter()
            .chain(branch.split('/'))
            .collect();
        match self.0.get(self.0.repo(&path)?).await? {
            // The repository is empty.
            reply if reply.status == 409 => Ok(None),
            reply => Ok(reply.found::<Ref>()?.map(|found| found.object.sha)),
        }
    }

    async fn open_pulls(&self, head: &str, base: &str) -> Result<Vec<Seen>> {
        let head = format!("{}:{head}", self.0.site.project()?[0]);
        let url = with_query(
            self.0.repo(&["pulls"])?,
            &[("state", "open"), ("head", &head), ("base", base)],
        );
        let pulls = self.0.list::<PullRequest>(url, None).await?;
        pulls
            .into_iter()
            .filter(|pull| pull.head.repo == pull.base.repo)
            .map(PullRequest::seen)
            .collect()
    }

    async fn read(&self, number: u64) -> Result<Seen> {
        self.pull_request(number).await?.seen()
    }

    async fn create(&self, new: &NewPull) -> Result<Seen> {
        let url = self.0.repo(&["pulls"])?;
        let post = |draft: bool| {
            let body = json!({ "head": new.head, "base": new.base, "title": new.title, "body": new.body, "draft": draft });
            self.0.post(url.clone(), body)
        };
        let mut reply = post(new.is_draft).await?;
        // Not every plan has drafts.
        if reply.status == 422 && reply.said.contains("Draft pull requests are not supported") {
            reply = post(false).await?;
        }
        reply.json::<PullRequest>()?.seen()
    }

    async fn edit(&self, number: u64, title: &str, body: &str) -> Result<Seen> {
        let change = json!({ "title": title, "body": body });
        self.0
            .patch(self.pull_url(number, &[])?, change)
            .await?
            .json::<PullRequest>()?
            .seen()
    }

    async fn add_label(&self, number: u64, name: &str) -> Result<()> {
        let Some(label) = self
            .0
            .get(self.0.repo(&["labels", name])?)
            .await?
            .found::<Label>()?
        else {
            return Ok(());
        };
        let url = self.0.repo(&["issues", &number.to_string(), "labels"])?;
        self.0
            .post(url, json!({ "labels": [label.name] }))
            .await?
            .ok()
            .map(drop)
    }

    async fn add_reviewer(&self, number: u64, name: &str) -> Result<()> {
        dialect::request_review(&self.0, number, name).await
    }

    async fn close(&self, number: u64) -> Result<()> {
        self.0
            .patch(self.pull_url(number, &[])?, json!({ "state": "closed" }))
            .await?
            .ok()
            .map(drop)
    }

    /// The REST API cannot do it.
    async fn mark_ready(&self, number: u64, _: &str) -> Result<()> {
        let mut url = self.0.api(&["graphql"])?;
        url.set_path(&url.path().replace("/api/v3/graphql", "/api/graphql"));
        let variables = json!({ "id": self.pull_request(number).await?.node_id });
        let reply = self
            .0
            .post(url, json!({ "query": MARK_READY, "variables": variables }))
            .await?
            .ok()?;
        let what = format!(
            "pull request {number} could not be marked as ready: {}",
            reply.said
        );
        match &reply.body["errors"][0] {
            Value::Null => Ok(()),
            error if error["type"] == "RATE_LIMITED" => Err(Error::Unavailable {
                what,
                retry_after: Some(std::time::Duration::from_secs(60)),
            }),
            error if error["type"] == "FORBIDDEN" => Err(lacking(Kind::GitHub, what)),
            _ => Err(Error::Refused(what)),
        }
    }

    async fn written(&self, number: u64) -> Result<Vec<Written>> {
        let comments: Vec<Remark> = self
            .0
            .list(
                self.0.repo(&["issues", &number.to_string(), "comments"])?,
                None,
            )
            .await?;
        let reviews: Vec<Review> = self
            .0
            .list(self.pull_url(number, &["reviews"])?, None)
            .await?;
        let on_lines: Vec<LineComment> = self
            .0
            .list(self.pull_url(number, &["comments"])?, None)
            .await?;
        // The token's own account sees its reviews before they are sent.
        let (unsent, reviews): (Vec<_>, Vec<_>) = reviews
            .into_iter()
            .partition(|review| review.state == "PENDING");
        let is_sent = |it: &LineComment| {
            !unsent
                .iter()
                .any(|review| Some(review.remark.id) == it.pull_request_review_id)
        };

        let mut written: Vec<_> = comments
            .into_iter()
            .map(|it| it.written("comment", None, false))
            .collect();
        written.extend(reviews.into_iter().map(|it| {
            it.remark
                .written("review", None, it.state == "CHANGES_REQUESTED")
        }));
        written.extend(on_lines.into_iter().filter(is_sent).map(|it| {
            let place = it
                .line
                .or(it.original_line)
                .map_or(it.path.clone(), |line| format!("{}:{line}", it.path));
            it.remark.written("line", Some(place), false)
        }));
        Ok(written)
    }

    async fn post_review(&self, number: u64, requests_changes: bool, body: &str) -> Result<()> {
        dialect::review_or_comment(&self.0, number, requests_changes, body).await
    }

    async fn statuses(&self, commit: &ObjectId) -> Result<Vec<Run>> {
        let statuses: Vec<Status> = self
            .0
            .list(
                self.0.repo(&["commits", commit.as_str(), "statuses"])?,
                None,
            )
            .await?;
        let run = |status: Status| Run {
            name: status.context,
            series: String::new(),
            id: status.id,
            passed: (status.state != "pending").then(|| status.state == "success"),
            description: status.description.unwrap_or_default(),
        };
        Ok(statuses.into_iter().map(run).collect())
    }

    async fn runs(&self, commit: &ObjectId) -> Result<Vec<Run>> {
        // The default filter goes by the time of completion, which a run in progress does not have.
        let url = with_query(
            self.0.repo(&["commits", commit.as_str(), "check-runs"])?,
            &[("filter", "all")],
        );
        let checks: Vec<CheckRun> = self.0.list(url, Some("check_runs")).await?;
        let mut runs = self.statuses(commit).await?;
        runs.extend(runs_of(&checks));
        Ok(runs)
    }

    async fn post_status(
        &self,
        commit: &ObjectId,
        is_green: bool,
        description: &str,
    ) -> Result<()> {
        dialect::post_status(&self.0, commit, is_green, description).await
    }

    async fn send_merge(
        &self,
        number: u64,
        head: &ObjectId,
        method: Method,
        title: &str,
        message: &str,
    ) -> Result<Sent> {
        let merge = json!({ "sha": head, "merge_method": method, "commit_title": title, "commit_message": message });
        let reply = self
            .0
            .put(self.pull_url(number, &["merge"])?, merge)
            .await?;
        let is_passing = ["Base branch was modified", "Merge already in progress"]
            .iter()
            .any(|it| reply.said.contains(it));
        if reply.status == 409 || is_passing {
            Ok(Sent::NotYet)
        } else {
            dialect::sent(reply)
        }
    }

    async fn check_issues(&self) -> Result<()> {
        let repository: Value = dialect::visible(&self.0).await?;
        if repository["has_issues"] == false {
            Err(issues::switched_off(&self.0))
        } else {
            Ok(())
        }
    }

    async fn open_issues(&self, label: &str) -> Result<Vec<Filed>> {
        let mut query = vec![("state", "open"), ("sort", "created"), ("direction", "asc")];
        // The filter takes a comma to be between two labels.
        if !label.contains(',') {
            query.push(("labels", label));
        }
        self.0
            .list(with_query(self.0.repo(&["issues"])?, &query), None)
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(id: u64, suite: u64, conclusion: &str) -> CheckRun {
        let suite = json!({ "id": suite });
        let check = json!({ "id": id, "name": "test", "status": "completed", "conclusion": conclusion, "check_suite": suite });
        serde_json::from_value(check).unwrap()
    }

    #[test]
    fn a_job_of_another_workflow_replaces_a_cancelled_one_and_not_a_failed_one() {
        let runs = runs_of(&[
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
