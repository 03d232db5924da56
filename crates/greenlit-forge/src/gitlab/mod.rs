//! GitLab. A pull request is a merge request, and its number is the `iid`.

mod ci;

use async_trait::async_trait;
use greenlit_core::ids::ObjectId;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::ci::Run;
use crate::dialect::{self, Account, Dialect, Label, Mergeability, Remark, Seen, Sent, Written};
use crate::http::{Http, Reply, lacking, with_query};
use crate::issues::{self, Filed};
use crate::{Access, Error, Kind, Method, NewPull, Pull, PullState, Result, Rules};

/// The lowest role that can push.
const DEVELOPER: u64 = 30;
/// The note that GitLab itself writes when a reviewer requests changes.
const REQUESTED_CHANGES: &str = "requested changes";
/// In a filter, and in any letter case, these stand for having no label or having some.
const SPECIAL_LABELS: [&str; 3] = ["none", "any", "no label"];

pub(crate) struct GitLab(pub(crate) Http);

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    title: String,
    state: String,
    draft: bool,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    sha: Option<ObjectId>,
    merge_commit_sha: Option<ObjectId>,
    squash_commit_sha: Option<ObjectId>,
    squash: bool,
    detailed_merge_status: String,
    labels: Vec<String>,
    reviewers: Option<Vec<Account>>,
}

#[derive(Deserialize)]
struct Note {
    #[serde(flatten)]
    remark: Remark,
    system: bool,
    /// An internal note is hidden from some who can read the merge request, and so must not be
    /// repeated there.
    #[serde(default)]
    internal: bool,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct Position {
    new_path: Option<String>,
    new_line: Option<u64>,
    old_line: Option<u64>,
}

impl MergeRequest {
    fn seen(self) -> Result<Seen> {
        // A fast-forward leaves no merge commit.
        let landed = self
            .merge_commit_sha
            .or(self.squash_commit_sha)
            .or(self.sha.clone());
        let state = match self.state.as_str() {
            "merged" => dialect::merged(self.iid, landed)?,
            "closed" => PullState::Closed,
            _ => PullState::Open,
        };
        let mergeability = match self.detailed_merge_status.as_str() {
            _ if self.state == "locked" => Mergeability::Checking,
            "unchecked" | "checking" | "preparing" | "approvals_syncing" | "ci_still_running" => {
                Mergeability::Checking
            }
            "need_rebase" => Mergeability::Behind,
            "conflict" | "broken_status" => Mergeability::Conflict,
            _ => Mergeability::Settled,
        };
        let head = self.source_branch;
        let base = self.target_branch;
        Ok(Seen {
            pull: Pull {
                number: self.iid,
                url: Some(self.web_url),
                head,
                base,
                is_draft: self.draft,
                state,
            },
            title: self.title,
            head: self.sha,
            mergeability,
            labels: self.labels,
            reviewers: self.reviewers.unwrap_or_default(),
        })
    }
}

impl GitLab {
    fn request_url(&self, number: u64, rest: &[&str]) -> Result<Url> {
        self.0
            .repo(&[&["merge_requests", number.to_string().as_str()], rest].concat())
    }

    fn train_url(&self, number: u64) -> Result<Url> {
        self.0
            .repo(&["merge_trains", "merge_requests", &number.to_string()])
    }

    async fn merge_request(&self, number: u64) -> Result<MergeRequest> {
        self.0
            .get(self.request_url(number, &[])?)
            .await?
            .found()?
            .ok_or_else(|| dialect::no_pull(number))
    }

    async fn change(&self, number: u64, change: Value) -> Result<Reply> {
        self.0
            .put(self.request_url(number, &[])?, change)
            .await?
            .ok()
    }

    async fn account(&self, name: &str) -> Result<Option<Account>> {
        let url = with_query(self.0.api(&["users"])?, &[("username", name)]);
        let accounts: Vec<Account> = self.0.get(url).await?.json()?;
        Ok(accounts
            .into_iter()
            .find(|account| account.name().eq_ignore_ascii_case(name)))
    }
}

#[async_trait]
impl Dialect for GitLab {
    /// Its limit is a million, and in places it counts bytes.
    const LONGEST_BODY: usize = 250_000;
    const DRAFT_PREFIXES: &[&str] = &["Draft:", "[Draft]", "(Draft)"];

    fn http(&self) -> &Http {
        &self.0
    }

    /// GitLab runs a line such as `/merge` with the writer's rights, and drops carriage returns
    /// before it looks. A word joiner in front shows as nothing, in prose and in code, so where a
    /// code block ends does not have to be guessed.
    fn inert(text: &str) -> String {
        let defuse = |line: &str| {
            let word = line
                .split_whitespace()
                .next()
                .and_then(|word| word.strip_prefix('/'));
            match word {
                Some(name) if !name.is_empty() && !name.contains('/') => {
                    line.replacen('/', "\u{2060}/", 1)
                }
                _ => line.to_owned(),
            }
        };
        text.replace('\r', "")
            .split_inclusive('\n')
            .map(defuse)
            .collect()
    }

    async fn check_rights(&self, user: &str) -> Result<Access> {
        // Only an access token can describe itself. Another kind is judged by what it is refused.
        let token = self
            .0
            .get(self.0.api(&["personal_access_tokens", "self"])?)
            .await?;
        if token.body["scopes"]
            .as_array()
            .is_some_and(|scopes| !scopes.contains(&"api".into()))
        {
            return Err(lacking(
                Kind::GitLab,
                "the token lacks the `api` scope".into(),
            ));
        }
        let project: Value = dialect::visible(&self.0).await?;
        if project["archived"] == true || project["merge_requests_access_level"] == "disabled" {
            return Err(dialect::takes_no_pulls(&self.0));
        }
        if !self.can_write(user).await? {
            return Err(dialect::may_not_push(&self.0, user));
        }
        // An empty project may have none yet.
        let default_branch = project["default_branch"].as_str().unwrap_or("main").into();
        Ok(Access {
            user: user.into(),
            default_branch,
            may_change_workflows: true,
        })
    }

    /// Whether a merge leaves a merge commit is the project's own choice. Only squashing is the caller's.
    async fn rules(&self, branch: &str) -> Result<Rules> {
        let project: Value = dialect::visible(&self.0).await?;
        let url = self.0.repo(&["repository", "branches", branch])?;
        let branch: Value = self.0.get(url).await?.found()?.unwrap_or_default();
        Ok(Rules {
            methods: match project["squash_option"].as_str() {
                _ if project["merge_trains_enabled"] == true => vec![Method::Queue],
                Some("never") => vec![Method::Merge],
                Some("always") => vec![Method::Squash],
                _ => vec![Method::Squash, Method::Merge],
            },
            checks: Vec::from_iter(ci::is_required(&project).then(|| "*".into())),
            is_protected: branch["protected"] == true,
            ..Rules::default()
        })
    }

    async fn can_write(&self, user: &str) -> Result<bool> {
        let Some(account) = self.account(user).await? else {
            return Ok(false);
        };
        let member = self
            .0
            .get(self.0.repo(&["members", "all", &account.id.to_string()])?)
            .await?
            .found::<Value>()?;
        Ok(member.is_some_and(|it| {
            it["state"] == "active" && it["access_level"].as_u64() >= Some(DEVELOPER)
        }))
    }

    async fn tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        #[derive(Deserialize)]
        struct Branch {
            commit: Commit,
        }
        #[derive(Deserialize)]
        struct Commit {
            id: ObjectId,
        }
        let found = self
            .0
            .get(self.0.repo(&["repository", "branches", branch])?)
            .await?
            .found::<Branch>()?;
        Ok(found.map(|branch| branch.commit.id))
    }

    async fn open_pulls(&self, head: &str, base: &str) -> Result<Vec<Seen>> {
        let query = [
            ("state", "opened"),
            ("source_branch", head),
            ("target_branch", base),
        ];
        let all = self
            .0
            .list::<MergeRequest>(with_query(self.0.repo(&["merge_requests"])?, &query), None)
            .await?;
        all.into_iter()
            .filter(|it| it.source_project_id == Some(it.target_project_id))
            .map(MergeRequest::seen)
            .collect()
    }

    async fn read(&self, number: u64) -> Result<Seen> {
        self.merge_request(number).await?.seen()
    }

    async fn create(&self, new: &NewPull) -> Result<Seen> {
        let request = json!({
            "source_branch": new.head, "target_branch": new.base, "title": new.title, "description": new.body,
            "remove_source_branch": false,
        });
        self.0
            .post(self.0.repo(&["merge_requests"])?, request)
            .await?
            .json::<MergeRequest>()?
            .seen()
    }

    async fn edit(&self, number: u64, title: &str, body: &str) -> Result<Seen> {
        self.change(number, json!({ "title": title, "description": body }))
            .await?
            .json::<MergeRequest>()?
            .seen()
    }

    async fn add_label(&self, number: u64, name: &str) -> Result<()> {
        // A name of digits is also tried as an id.
        match self
            .0
            .get(self.0.repo(&["labels", name])?)
            .await?
            .found::<Label>()?
        {
            Some(label) if label.name == name => self
                .change(number, json!({ "add_labels": name }))
                .await
                .map(drop),
            _ => Ok(()),
        }
    }

    async fn add_reviewer(&self, number: u64, name: &str) -> Result<()> {
        let Some(account) = self.account(name).await? else {
            return Ok(());
        };
        let present = self.read(number).await?.reviewers;
        let ids: Vec<_> = present
            .iter()
            .chain([&account])
            .map(|account| account.id)
            .collect();
        self.change(number, json!({ "reviewer_ids": ids }))
            .await
            .map(drop)
    }

    async fn close(&self, number: u64) -> Result<()> {
        self.change(number, json!({ "state_event": "close" }))
            .await
            .map(drop)
    }

    async fn mark_ready(&self, number: u64, title: &str) -> Result<()> {
        self.change(number, json!({ "title": title }))
            .await
            .map(drop)
    }

    async fn written(&self, number: u64) -> Result<Vec<Written>> {
        let url = with_query(
            self.request_url(number, &["notes"])?,
            &[("order_by", "created_at"), ("sort", "asc")],
        );
        let written = |mut note: Note| {
            if note.internal
                || (note.system && note.remark.body.take().as_deref() != Some(REQUESTED_CHANGES))
            {
                return None;
            }
            let place = note.position.and_then(|at| {
                let path = at.new_path?;
                Some(
                    at.new_line
                        .or(at.old_line)
                        .map_or(path.clone(), |line| format!("{path}:{line}")),
                )
            });
            Some(note.remark.written("note", place, note.system))
        };
        Ok(self
            .0
            .list(url, None)
            .await?
            .into_iter()
            .filter_map(written)
            .collect())
    }

    async fn post_review(&self, number: u64, _: bool, body: &str) -> Result<()> {
        self.0
            .post(
                self.request_url(number, &["notes"])?,
                json!({ "body": body }),
            )
            .await?
            .ok()
            .map(drop)
    }

    async fn post_reply(&self, number: u64, id: u64, _: &str, body: &str) -> Result<()> {
        let threads: Vec<Value> = self
            .0
            .list(self.request_url(number, &["discussions"])?, None)
            .await?;
        let has_it = |thread: &&Value| {
            thread["notes"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|note| note["id"] == id)
        };
        let thread = threads
            .iter()
            .find(has_it)
            .and_then(|thread| thread["id"].as_str());
        let thread = thread.ok_or_else(|| Error::Refused(format!("there is no note {id}")))?;
        let url = self.request_url(number, &["discussions", thread, "notes"])?;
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
            .log(self.0.repo(&["jobs", &run.id.to_string(), "trace"])?)
            .await
    }

    async fn post_status(
        &self,
        commit: &ObjectId,
        is_green: bool,
        description: &str,
    ) -> Result<()> {
        ci::post_status(&self.0, commit, is_green, description).await
    }

    async fn is_queued(&self, number: u64) -> Result<bool> {
        let car = self
            .0
            .get(self.train_url(number)?)
            .await?
            .found::<Value>()?;
        Ok(
            car.is_some_and(|car| {
                !matches!(car["status"].as_str(), Some("merged" | "skip_merged"))
            }),
        )
    }

    async fn enqueue(&self, number: u64, head: &ObjectId) -> Result<Sent> {
        dialect::sent(
            self.0
                .post(self.train_url(number)?, json!({ "sha": head }))
                .await?,
        )
    }

    async fn dequeue(&self, number: u64) -> Result<()> {
        let url = self.request_url(number, &["cancel_merge_when_pipeline_succeeds"])?;
        self.0.post(url, json!({})).await?.ok().map(drop)
    }

    async fn send_merge(
        &self,
        number: u64,
        head: &ObjectId,
        method: Method,
        title: &str,
        message: &str,
    ) -> Result<Sent> {
        // The call to merge can turn squashing on, but not off.
        if method == Method::Merge && self.merge_request(number).await?.squash {
            self.change(number, json!({ "squash": false })).await?;
        }
        let message = format!("{title}\n\n{message}");
        let merge = json!({
            "sha": head, "squash": method == Method::Squash, "should_remove_source_branch": false,
            "merge_commit_message": message, "squash_commit_message": message,
        });
        let reply = self
            .0
            .put(self.request_url(number, &["merge"])?, merge)
            .await?;
        match reply.status {
            409 => Ok(Sent::NotYet),
            // If it is the token that has gone bad, the read that follows says so.
            401 => Ok(Sent::Declined(
                "the token's account may not merge into that branch".into(),
            )),
            // This answer gives no reason.
            405 => {
                let status = self.merge_request(number).await?.detailed_merge_status;
                let why = format!(
                    "GitLab does not allow the merge: {}",
                    greenlit_core::text::one_line(&status, 100)
                );
                Ok(if status == "mergeable" {
                    Sent::NotYet
                } else {
                    Sent::Declined(why)
                })
            }
            _ => dialect::sent(reply),
        }
    }

    async fn check_issues(&self) -> Result<()> {
        let project: Value = dialect::visible(&self.0).await?;
        if project["issues_access_level"] == "disabled" {
            Err(issues::switched_off(&self.0))
        } else {
            Ok(())
        }
    }

    async fn open_issues(&self, label: &str) -> Result<Vec<Filed>> {
        let query = [
            ("state", "opened"),
            ("order_by", "created_at"),
            ("sort", "asc"),
        ];
        let url = with_query(self.0.repo(&["issues"])?, &query);
        if SPECIAL_LABELS
            .iter()
            .any(|special| dialect::is_same_name(special, label))
        {
            return self.0.list(url, None).await;
        }
        // The filter minds letter case, and the search for labels does not.
        let similar: Vec<Label> = self
            .0
            .list(
                with_query(self.0.repo(&["labels"])?, &[("search", label)]),
                None,
            )
            .await?;
        let mut all = Vec::new();
        for Label { name } in similar
            .iter()
            .filter(|it| dialect::is_same_name(&it.name, label))
        {
            all.extend(
                self.0
                    .list(with_query(url.clone(), &[("labels", name)]), None)
                    .await?,
            );
        }
        Ok(all)
    }
}
