//! Gitea and Forgejo.

use async_trait::async_trait;
use greenlit_core::ids::ObjectId;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::ci::{Run, Stand};
use crate::dialect::{
    self, Account, Dialect, Label, Mergeability, Remark, Repository, Seen, Sent, Written,
};
use crate::http::{Http, Reply, lacking, with_query};
use crate::issues::{self, Filed};
use crate::{Access, Error, Kind, Method, NewPull, Pull, PullState, Result, Rules};

pub(crate) struct Gitea(pub(crate) Http);

#[derive(Deserialize)]
struct PullRequest {
    number: u64,
    html_url: String,
    title: String,
    state: String,
    draft: bool,
    head: End,
    base: End,
    merged: bool,
    merge_commit_sha: Option<String>,
    mergeable: bool,
    labels: Option<Vec<Label>>,
    requested_reviewers: Option<Vec<Option<Account>>>,
}

#[derive(Deserialize)]
struct End {
    /// The branch. `ref` stops naming it once it is deleted.
    label: String,
    sha: String,
    repo_id: i64,
}

#[derive(Deserialize)]
struct Review {
    #[serde(flatten)]
    remark: Remark,
    state: String,
    dismissed: bool,
    comments_count: u64,
}

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    remark: Remark,
    path: String,
    /// A line of the new file, or 0 for a comment on the old one.
    position: u64,
    original_position: u64,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    status: String,
    description: String,
    #[serde(default)]
    target_url: String,
}

impl PullRequest {
    fn seen(self) -> Result<Seen> {
        let state = match self.state.as_str() {
            _ if self.merged => dialect::merged(
                self.number,
                self.merge_commit_sha.and_then(|sha| sha.parse().ok()),
            )?,
            "open" => PullState::Open,
            _ => PullState::Closed,
        };
        let head = self.head.label;
        let base = self.base.label;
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
            head: self.head.sha.parse().ok(),
            mergeability: if self.mergeable {
                Mergeability::Settled
            } else {
                Mergeability::CheckingOrConflict
            },
            labels: self
                .labels
                .into_iter()
                .flatten()
                .map(|label| label.name)
                .collect(),
            reviewers: self
                .requested_reviewers
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
        })
    }
}

impl Gitea {
    fn pull_url(&self, number: u64, rest: &[&str]) -> Result<Url> {
        self.0
            .repo(&[&["pulls", number.to_string().as_str()], rest].concat())
    }

    fn open_issues_url(&self) -> Result<Url> {
        Ok(with_query(
            self.0.repo(&["issues"])?,
            &[("state", "open"), ("type", "issues")],
        ))
    }

    async fn change(&self, number: u64, change: Value) -> Result<Reply> {
        self.0
            .patch(self.pull_url(number, &[])?, change)
            .await?
            .ok()
    }

    /// Only an administrator of the repository may ask for another account's rights. Anyone may
    /// list the assignees, who are those that can push, and the members of any team that can read
    /// pull requests.
    async fn can_write_as_assignee(&self, user: &str) -> Result<bool> {
        let assignees: Vec<Account> = self.0.get(self.0.repo(&["assignees"])?).await?.json()?;
        if !assignees
            .iter()
            .any(|account| account.name().eq_ignore_ascii_case(user))
        {
            return Ok(false);
        }
        let teams = self.0.get(self.0.repo(&["teams"])?).await?;
        // The owner is a person.
        if teams.status == 405 {
            return Ok(true);
        }
        let pushes = |team: &Value| {
            let writes =
                |right: &Value| matches!(right.as_str(), Some("write" | "admin" | "owner"));
            matches!(team["permission"].as_str(), Some("admin" | "owner"))
                || writes(&team["units_map"]["repo.code"])
        };
        if teams.json::<Vec<Value>>()?.iter().all(pushes) {
            return Ok(true);
        }
        Err(Error::Denied {
            what: format!("Gitea does not tell this token whether `{user}` may push, or only read"),
            remedy: "make the token's account an administrator of the repository".into(),
        })
    }
}

#[async_trait]
impl Dialect for Gitea {
    /// It sets no limit. This stays under the 1 MiB that proxies in front of it usually allow.
    const LONGEST_BODY: usize = 150_000;
    const DRAFT_PREFIXES: &[&str] = &["WIP:", "[WIP]"];

    fn http(&self) -> &Http {
        &self.0
    }

    async fn check_rights(&self, user: &str) -> Result<Access> {
        let repository = Repository::writable(&self.0, user).await?;
        // Labels and comments share a scope, which Gitea names if it is missing.
        self.0
            .get(with_query(
                self.0.repo(&["labels"])?,
                &[("page", "1"), ("limit", "1")],
            ))
            .await?
            .ok()?;
        Ok(Access {
            user: user.into(),
            default_branch: repository.default_branch,
            may_change_workflows: true,
        })
    }

    /// Only an administrator may read a protection itself, so its demand for a head that is up to date shows at the merge.
    async fn rules(&self, branch: &str) -> Result<Rules> {
        let repository: Value = dialect::visible(&self.0).await?;
        let path: Vec<_> = ["branches"].into_iter().chain(branch.split('/')).collect();
        let branch: Value = self
            .0
            .get(self.0.repo(&path)?)
            .await?
            .found()?
            .unwrap_or_default();
        let mut checks = Vec::new();
        if branch["enable_status_check"] == true {
            checks.extend(dialect::strings(&branch["status_check_contexts"]).map(str::to_owned));
        }
        Ok(Rules {
            methods: dialect::methods(
                &repository,
                ["allow_squash_merge", "allow_merge_commits", "allow_rebase"],
            ),
            checks,
            is_protected: branch["protected"] == true,
            is_for_others: branch["protected"] == true && branch["user_can_merge"] == false,
            wants_signatures: false,
        })
    }

    async fn can_write(&self, user: &str) -> Result<bool> {
        let reply = self
            .0
            .get(self.0.repo(&["collaborators", user, "permission"])?)
            .await?;
        if reply.status == 403 {
            return self.can_write_as_assignee(user).await;
        }
        let found = reply.found::<Value>()?;
        Ok(found.is_some_and(|found| {
            matches!(
                found["permission"].as_str(),
                Some("write" | "admin" | "owner")
            )
        }))
    }

    /// Asked of git itself: the table behind `branches` can lag behind a push.
    async fn tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        #[derive(Deserialize)]
        struct Ref {
            #[serde(rename = "ref")]
            name: String,
            object: Object,
        }
        #[derive(Deserialize)]
        struct Object {
            sha: ObjectId,
        }
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Matching {
            One(Ref),
            All(Vec<Ref>),
        }
        let path: Vec<_> = ["git", "refs", "heads"]
            .into_iter()
            .chain(branch.split('/'))
            .collect();
        // It matches by prefix.
        let refs = match self.0.get(self.0.repo(&path)?).await?.found()? {
            Some(Matching::One(one)) => vec![one],
            Some(Matching::All(all)) => all,
            None => Vec::new(),
        };
        Ok(refs
            .into_iter()
            .find(|it| it.name.strip_prefix("refs/heads/") == Some(branch))
            .map(|it| it.object.sha))
    }

    async fn open_pulls(&self, _: &str, base: &str) -> Result<Vec<Seen>> {
        let url = with_query(
            self.0.repo(&["pulls"])?,
            &[("state", "open"), ("base_branch", base), ("sort", "oldest")],
        );
        let pulls = self
            .0
            .list::<Option<PullRequest>>(url, None)
            .await?
            .into_iter()
            .flatten();
        pulls
            .filter(|pull| pull.head.repo_id == pull.base.repo_id)
            .map(PullRequest::seen)
            .collect()
    }

    async fn read(&self, number: u64) -> Result<Seen> {
        let found = self
            .0
            .get(self.pull_url(number, &[])?)
            .await?
            .found::<PullRequest>()?;
        found.ok_or_else(|| dialect::no_pull(number))?.seen()
    }

    async fn create(&self, new: &NewPull) -> Result<Seen> {
        let pull =
            json!({ "head": new.head, "base": new.base, "title": new.title, "body": new.body });
        self.0
            .post(self.0.repo(&["pulls"])?, pull)
            .await?
            .json::<PullRequest>()?
            .seen()
    }

    async fn edit(&self, number: u64, title: &str, body: &str) -> Result<Seen> {
        self.change(number, json!({ "title": title, "body": body }))
            .await?
            .json::<PullRequest>()?
            .seen()
    }

    async fn add_label(&self, number: u64, name: &str) -> Result<()> {
        let url = self.0.repo(&["issues", &number.to_string(), "labels"])?;
        self.0
            .post(url, json!({ "labels": [name] }))
            .await?
            .ok()
            .map(drop)
    }

    async fn add_reviewer(&self, number: u64, name: &str) -> Result<()> {
        dialect::request_review(&self.0, number, name).await
    }

    async fn close(&self, number: u64) -> Result<()> {
        self.change(number, json!({ "state": "closed" }))
            .await
            .map(drop)
    }

    async fn mark_ready(&self, number: u64, title: &str) -> Result<()> {
        self.change(number, json!({ "title": title }))
            .await
            .map(drop)
    }

    async fn written(&self, number: u64) -> Result<Vec<Written>> {
        // This list has no pages.
        let comments: Vec<Remark> = self
            .0
            .get(self.0.repo(&["issues", &number.to_string(), "comments"])?)
            .await?
            .json()?;
        let mut written: Vec<_> = comments
            .into_iter()
            .map(|it| it.written("comment", None, false))
            .collect();
        let reviews: Vec<Review> = self
            .0
            .list(self.pull_url(number, &["reviews"])?, None)
            .await?;
        for review in reviews
            .into_iter()
            .filter(|it| !matches!(it.state.as_str(), "PENDING" | "REQUEST_REVIEW"))
        {
            let url = self.pull_url(
                number,
                &["reviews", &review.remark.id.to_string(), "comments"],
            )?;
            written.push(review.remark.written(
                "review",
                None,
                review.state == "REQUEST_CHANGES" && !review.dismissed,
            ));
            if review.comments_count > 0 {
                written.extend(
                    self.0
                        .get(url)
                        .await?
                        .json::<Vec<LineComment>>()?
                        .into_iter()
                        .map(|it| {
                            let line = if it.position > 0 {
                                it.position
                            } else {
                                it.original_position
                            };
                            it.remark
                                .written("line", Some(format!("{}:{line}", it.path)), false)
                        }),
                );
            }
        }
        Ok(written)
    }

    async fn post_review(&self, number: u64, requests_changes: bool, body: &str) -> Result<()> {
        dialect::review_or_comment(&self.0, number, requests_changes, body).await
    }

    /// Its API has no replies, and it shows all comments on one line as one thread.
    async fn post_reply(&self, number: u64, _: u64, place: &str, body: &str) -> Result<()> {
        let (path, line) = place.rsplit_once(':').unwrap_or((place, ""));
        let comment =
            json!({ "path": path, "new_position": line.parse::<u64>().unwrap_or(1), "body": body });
        let review = json!({ "event": "COMMENT", "comments": [comment] });
        self.0
            .post(self.pull_url(number, &["reviews"])?, review)
            .await?
            .ok()
            .map(drop)
    }

    /// A job's status is named `WORKFLOW / JOB (EVENT)`, and does not have its id.
    async fn log(&self, commit: &ObjectId, run: &Run) -> Result<String> {
        let url = with_query(
            self.0.repo(&["actions", "runs"])?,
            &[("head_sha", commit.as_str())],
        );
        for workflow in self.0.list::<Value>(url, Some("workflow_runs")).await? {
            let url = self
                .0
                .repo(&["actions", "runs", &workflow["id"].to_string(), "jobs"])?;
            let is_it = |job: &Value| {
                job["conclusion"] == "failure"
                    && job["name"]
                        .as_str()
                        .is_some_and(|name| run.name.contains(&format!(" / {name} (")))
            };
            if let Some(job) = self
                .0
                .list(url, Some("jobs"))
                .await?
                .into_iter()
                .find(is_it)
            {
                return self
                    .0
                    .log(
                        self.0
                            .repo(&["actions", "jobs", &job["id"].to_string(), "logs"])?,
                    )
                    .await;
            }
        }
        Err(Error::Refused(format!(
            "no job has the name `{}`",
            run.name
        )))
    }

    async fn statuses(&self, commit: &ObjectId) -> Result<Vec<Run>> {
        // The default order is by the second, which is not stable from page to page.
        let url = with_query(
            self.0.repo(&["commits", commit.as_str(), "statuses"])?,
            &[("sort", "highestindex")],
        );
        let run = |status: Status| Run {
            name: status.context,
            series: String::new(),
            id: status.id,
            stand: match &*status.status {
                "pending" => Stand::Going,
                "success" | "skipped" => Stand::Passed,
                _ if status.description == "Has been cancelled" => Stand::CalledOff,
                _ => Stand::Failed,
            },
            may_have_a_log: status.target_url.contains("/actions/runs/"),
            description: status.description,
        };
        Ok(self.0.list(url, None).await?.into_iter().map(run).collect())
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
        let merge = json!({
            "Do": method, "head_commit_id": head, "MergeTitleField": title, "MergeMessageField": message,
            "delete_branch_after_merge": false,
        });
        let reply = self
            .0
            .post(self.pull_url(number, &["merge"])?, merge)
            .await?;
        match reply.status {
            405 if reply.said.contains("is behind the base branch") => Ok(Sent::Behind),
            405 if reply.said.contains("try again later") => Ok(Sent::NotYet),
            409 if reply.said.contains("out of date") => Ok(Sent::NotYet),
            // A conflict comes as git's output, and not as a message.
            409 if reply.body.get("StdErr").is_some() => Ok(Sent::Conflict),
            _ => dialect::sent(reply),
        }
    }

    async fn check_issues(&self) -> Result<()> {
        let repository: Value = dialect::visible(&self.0).await?;
        if repository["has_issues"] == false || repository["external_tracker"].is_object() {
            return Err(issues::switched_off(&self.0));
        }
        // A team can be given the code and not the issues.
        match self
            .0
            .get(with_query(
                self.open_issues_url()?,
                &[("page", "1"), ("limit", "1")],
            ))
            .await?
        {
            reply if reply.status == 404 => Err(lacking(
                Kind::Gitea,
                "its account has no access to Issues".into(),
            )),
            reply => reply.ok().map(drop),
        }
    }

    /// Gitea's filter is of no use: it drops a name that it does not know, and wants all of the
    /// labels that share one.
    async fn open_issues(&self, _: &str) -> Result<Vec<Filed>> {
        self.0.list(self.open_issues_url()?, None).await
    }

    async fn contains(&self, head: &ObjectId, base: &str) -> Result<bool> {
        let Some(base) = self.tip(base).await? else {
            return Ok(false);
        };
        let compared: Value = self
            .0
            .get(self.0.repo(&["compare", &format!("{head}...{base}")])?)
            .await?
            .json()?;
        Ok(compared["total_commits"] == 0)
    }
}
