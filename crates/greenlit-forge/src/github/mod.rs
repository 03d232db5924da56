//! GitHub and GitHub Enterprise.

mod ci;
mod rules;

use async_trait::async_trait;
use greenlit_core::ids::ObjectId;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::ci::Run;
use crate::dialect::{
    self, Account, Dialect, Label, Mergeability, Remark, Repository, Seen, Sent, Written,
};
use crate::http::{Http, lacking, with_query};
use crate::issues::{self, Filed};
use crate::{Access, Error, Kind, Method, NewPull, Pull, PullState, Result, Rules};

const MARK_READY: &str = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";
const IS_QUEUED: &str =
    "query($id: ID!) { node(id: $id) { ... on PullRequest { isInMergeQueue } } }";
const ENQUEUE: &str = "mutation($id: ID!, $head: GitObjectID!) { enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId } }";
const DEQUEUE: &str =
    "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }";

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
    mergeable_state: Option<String>,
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
    in_reply_to_id: Option<u64>,
    path: String,
    line: Option<u64>,
    original_line: Option<u64>,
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
                Some(true) if self.mergeable_state.as_deref() == Some("behind") => {
                    Mergeability::Behind
                }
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

    /// For what the REST API cannot do. The query gets the pull request as `$id`.
    async fn ask_about(
        &self,
        number: u64,
        query: &str,
        mut variables: Value,
        purpose: &str,
    ) -> Result<Value> {
        let mut url = self.0.api(&["graphql"])?;
        url.set_path(&url.path().replace("/api/v3/graphql", "/api/graphql"));
        variables["id"] = self.pull_request(number).await?.node_id.into();
        let reply = self
            .0
            .post(url, json!({ "query": query, "variables": variables }))
            .await?
            .ok()?;
        let what = format!(
            "pull request {number} could not be {purpose}: {}",
            reply.said
        );
        match &reply.body["errors"][0] {
            Value::Null => Ok(reply.body["data"].clone()),
            error if error["type"] == "RATE_LIMITED" => Err(Error::Unavailable {
                what,
                retry_after: Some(std::time::Duration::from_secs(60)),
            }),
            error if error["type"] == "FORBIDDEN" => Err(lacking(Kind::GitHub, what)),
            _ => Err(Error::Refused(what)),
        }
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

    async fn check_rights(&self, user: &str) -> Result<Access> {
        if let Some(lease) = self.0.lease().await? {
            lease.check_rights()?;
            return Ok(Access {
                user: user.into(),
                default_branch: dialect::visible::<Repository>(&self.0)
                    .await?
                    .default_branch,
                may_change_workflows: lease.permissions["workflows"] == "write",
            });
        }
        let mut may_change_workflows = true;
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
                may_change_workflows = scopes.split(',').any(|scope| scope.trim() == "workflow");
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
        Ok(Access {
            user: user.into(),
            default_branch,
            may_change_workflows,
        })
    }

    async fn rules(&self, branch: &str) -> Result<Rules> {
        rules::of(&self.0, branch).await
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

    async fn mark_ready(&self, number: u64, _: &str) -> Result<()> {
        self.ask_about(number, MARK_READY, json!({}), "marked as ready")
            .await
            .map(drop)
    }

    async fn is_queued(&self, number: u64) -> Result<bool> {
        let data = self
            .ask_about(
                number,
                IS_QUEUED,
                json!({}),
                "looked for in the merge queue",
            )
            .await?;
        Ok(data["node"]["isInMergeQueue"] == true)
    }

    async fn enqueue(&self, number: u64, head: &ObjectId) -> Result<Sent> {
        match self
            .ask_about(
                number,
                ENQUEUE,
                json!({ "head": head }),
                "put in the merge queue",
            )
            .await
        {
            Err(Error::Refused(why)) => Ok(Sent::Declined(why)),
            asked => asked.map(|_| Sent::Accepted),
        }
    }

    async fn dequeue(&self, number: u64) -> Result<()> {
        self.ask_about(number, DEQUEUE, json!({}), "taken out of the merge queue")
            .await
            .map(drop)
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

    /// Only the first comment of a thread takes replies.
    async fn post_reply(&self, number: u64, id: u64, _: &str, body: &str) -> Result<()> {
        let on_lines: Vec<LineComment> = self
            .0
            .list(self.pull_url(number, &["comments"])?, None)
            .await?;
        let first = on_lines
            .iter()
            .find(|it| it.remark.id == id)
            .and_then(|it| it.in_reply_to_id)
            .unwrap_or(id);
        let url = self.pull_url(number, &["comments", &first.to_string(), "replies"])?;
        self.0
            .post(url, json!({ "body": body }))
            .await?
            .ok()
            .map(drop)
    }

    async fn statuses(&self, commit: &ObjectId) -> Result<Vec<Run>> {
        ci::statuses(&self.0, commit).await
    }

    async fn runs(&self, commit: &ObjectId) -> Result<Vec<Run>> {
        ci::runs(&self.0, commit).await
    }

    async fn log(&self, _: &ObjectId, run: &Run) -> Result<String> {
        self.0
            .log(
                self.0
                    .repo(&["actions", "jobs", &run.id.to_string(), "logs"])?,
            )
            .await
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
        } else if reply.said.contains("through the merge queue") {
            Ok(Sent::ForTheQueue)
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
