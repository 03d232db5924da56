//! The single steps in which the hosted forges differ. `hosted` puts them together, and makes them
//! safe to repeat.

use async_trait::async_trait;
use greenlit_core::ids::ObjectId;
use jiff::Timestamp;
use serde::Deserialize;

use crate::ci::Run;
use crate::http::{Http, Reply, lacking};
use crate::issues::Filed;
use crate::{Comment, Method, NewPull, Pull, Result, Rules};

/// A pull request as the forge last saw it.
pub(crate) struct Seen {
    pub(crate) pull: Pull,
    /// With its draft prefix, where drafts have one.
    pub(crate) title: String,
    /// It can lag behind the branch.
    pub(crate) head: Option<ObjectId>,
    pub(crate) mergeability: Mergeability,
    pub(crate) labels: Vec<String>,
    pub(crate) reviewers: Vec<Account>,
}

/// How far the forge has got in working out whether a pull request can be merged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mergeability {
    /// Worth asking for the merge.
    Settled,
    Checking,
    Conflict,
    Behind,
    /// Gitea says the same for both.
    CheckingOrConflict,
}

/// The answer to a request to merge.
pub(crate) enum Sent {
    Accepted,
    Conflict,
    NotYet,
    Behind,
    /// Only its merge queue may merge it.
    ForTheQueue,
    Declined(String),
}

#[derive(Clone, Default, Deserialize)]
pub(crate) struct Account {
    pub(crate) id: i64,
    #[serde(default)]
    login: String,
    #[serde(default)]
    username: String,
}

impl Account {
    pub(crate) fn name(&self) -> &str {
        if self.login.is_empty() {
            &self.username
        } else {
            &self.login
        }
    }
}

pub(crate) fn is_same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

#[derive(Deserialize)]
pub(crate) struct Label {
    pub(crate) name: String,
}

/// A comment, a review or a comment on a line. GitHub and Gitea write them alike.
#[derive(Deserialize)]
pub(crate) struct Remark {
    pub(crate) id: u64,
    /// `None` for a deleted account.
    #[serde(alias = "author")]
    user: Option<Account>,
    pub(crate) body: Option<String>,
    created_at: Option<Timestamp>,
    submitted_at: Option<Timestamp>,
}

pub(crate) type Written = (Option<Timestamp>, Comment);

impl Remark {
    pub(crate) fn written(
        self,
        kind: &str,
        place: Option<String>,
        requests_changes: bool,
    ) -> Written {
        let id = format!("{kind}-{}", self.id);
        let author = self.user.unwrap_or_default().name().into();
        let comment = Comment {
            id,
            author,
            body: self.body.unwrap_or_default(),
            place,
            requests_changes,
        };
        (self.submitted_at.or(self.created_at), comment)
    }
}

/// What GitHub and Gitea both say of a repository.
#[derive(Deserialize)]
pub(crate) struct Repository {
    pub(crate) default_branch: String,
    pub(crate) private: bool,
    has_pull_requests: Option<bool>,
    archived: bool,
    permissions: Option<Permissions>,
}

#[derive(Deserialize)]
struct Permissions {
    push: bool,
}

impl Repository {
    pub(crate) async fn writable(http: &Http, user: &str) -> Result<Self> {
        let repository: Self = visible(http).await?;
        if repository.archived || repository.has_pull_requests == Some(false) {
            return Err(takes_no_pulls(http));
        }
        if !repository
            .permissions
            .as_ref()
            .is_some_and(|permissions| permissions.push)
        {
            return Err(may_not_push(http, user));
        }
        Ok(repository)
    }
}

/// A private repository is a 404 to a token that may not see it.
pub(crate) async fn visible<T: serde::de::DeserializeOwned>(http: &Http) -> Result<T> {
    let unseen = || {
        lacking(
            http.site.kind,
            format!(
                "{} does not exist, or the token may not see it",
                http.site.url
            ),
        )
    };
    http.get(http.repo(&[])?).await?.found()?.ok_or_else(unseen)
}

pub(crate) fn may_not_push(http: &Http, user: &str) -> crate::Error {
    let what = format!("the account `{user}` may not push to {}", http.site.url);
    crate::Error::Denied {
        what,
        remedy: "give it write access, or log in with another account's token".into(),
    }
}

pub(crate) fn takes_no_pulls(http: &Http) -> crate::Error {
    let what = format!(
        "{} is archived, or has pull requests switched off",
        http.site.url
    );
    crate::Error::Denied {
        what,
        remedy: "change that in the repository's settings".into(),
    }
}

#[async_trait]
pub(crate) trait Dialect: Send + Sync {
    /// In characters.
    const LONGEST_BODY: usize;
    /// What makes a title a draft's, on a forge with no flag for it. The first is the one to write.
    const DRAFT_PREFIXES: &[&str];

    fn http(&self) -> &Http;

    /// Markdown that the forge will only show, and not act on.
    fn inert(text: &str) -> String {
        text.to_owned()
    }

    /// Checks every right that the API can tell of, and says what it found.
    async fn check_rights(&self, user: &str) -> Result<crate::Access>;

    async fn rules(&self, branch: &str) -> Result<Rules>;

    async fn can_write(&self, user: &str) -> Result<bool>;

    async fn tip(&self, branch: &str) -> Result<Option<ObjectId>>;

    /// The open pull requests that do not come from a fork. It has those for this head and base,
    /// and may have more.
    async fn open_pulls(&self, head: &str, base: &str) -> Result<Vec<Seen>>;

    async fn read(&self, number: u64) -> Result<Seen>;

    async fn create(&self, new: &NewPull) -> Result<Seen>;

    async fn edit(&self, number: u64, title: &str, body: &str) -> Result<Seen>;

    /// It never creates a label.
    async fn add_label(&self, number: u64, name: &str) -> Result<()>;

    async fn add_reviewer(&self, number: u64, name: &str) -> Result<()>;

    async fn close(&self, number: u64) -> Result<()>;

    /// `title` is its title without a draft prefix.
    async fn mark_ready(&self, number: u64, title: &str) -> Result<()>;

    async fn written(&self, number: u64) -> Result<Vec<Written>>;

    async fn post_review(&self, number: u64, requests_changes: bool, body: &str) -> Result<()>;

    /// `id` is the number in that of a [`Comment`] on a line, and `place` is its place.
    async fn post_reply(&self, number: u64, id: u64, place: &str, body: &str) -> Result<()>;

    /// Of a run that [may have one](Run::may_have_a_log).
    async fn log(&self, commit: &ObjectId, run: &Run) -> Result<String>;

    async fn is_queued(&self, _number: u64) -> Result<bool> {
        Ok(false)
    }

    async fn enqueue(&self, _number: u64, _head: &ObjectId) -> Result<Sent> {
        Ok(Sent::Declined("this forge has no merge queue".into()))
    }

    async fn dequeue(&self, _number: u64) -> Result<()> {
        Ok(())
    }

    async fn statuses(&self, commit: &ObjectId) -> Result<Vec<Run>>;

    /// The statuses, and whatever else the forge has for CI.
    async fn runs(&self, commit: &ObjectId) -> Result<Vec<Run>> {
        self.statuses(commit).await
    }

    async fn post_status(&self, commit: &ObjectId, is_green: bool, description: &str)
    -> Result<()>;

    async fn send_merge(
        &self,
        number: u64,
        head: &ObjectId,
        method: Method,
        title: &str,
        message: &str,
    ) -> Result<Sent>;

    /// Fails where a list of issues would be empty, or an issue missing, only because none can be
    /// read.
    async fn check_issues(&self) -> Result<()>;

    /// It has every open issue with this label, in any letter case. It may have others, and some
    /// twice.
    async fn open_issues(&self, label: &str) -> Result<Vec<Filed>>;

    /// Whether `head` is known to have all of the branch `base`, so that the two cannot conflict.
    async fn contains(&self, _head: &ObjectId, _base: &str) -> Result<bool> {
        Ok(false)
    }
}

/// GitHub and Gitea refuse a request for changes on one's own pull request with a 422.
pub(crate) async fn review_or_comment(
    http: &Http,
    number: u64,
    requests_changes: bool,
    body: &str,
) -> Result<()> {
    let url = http.repo(&["pulls", &number.to_string(), "reviews"])?;
    let post = |event: &str| {
        http.post(
            url.clone(),
            serde_json::json!({ "event": event, "body": body }),
        )
    };
    let mut reply = post(if requests_changes {
        "REQUEST_CHANGES"
    } else {
        "COMMENT"
    })
    .await?;
    if requests_changes && reply.status == 422 {
        reply = post("COMMENT").await?;
    }
    reply.ok().map(drop)
}

/// As GitHub and Gitea both take it.
pub(crate) async fn post_status(
    http: &Http,
    commit: &ObjectId,
    is_green: bool,
    description: &str,
) -> Result<()> {
    let state = if is_green { "success" } else { "failure" };
    let status = serde_json::json!({ "context": crate::STATUS_NAME, "state": state, "description": description });
    http.post(http.repo(&["statuses", commit.as_str()])?, status)
        .await?
        .ok()
        .map(drop)
}

/// As GitHub and Gitea both take it.
pub(crate) async fn request_review(http: &Http, number: u64, name: &str) -> Result<()> {
    let url = http.repo(&["pulls", &number.to_string(), "requested_reviewers"])?;
    http.post(url, serde_json::json!({ "reviewers": [name] }))
        .await?
        .ok()
        .map(drop)
}

/// What an answer to a merge means, unless the forge has a meaning of its own for it.
pub(crate) fn sent(reply: Reply) -> Result<Sent> {
    match reply.status {
        400 | 404..500 if reply.said.is_empty() => Ok(Sent::Declined(reply.describe())),
        400 | 404..500 => Ok(Sent::Declined(reply.said)),
        _ => reply.ok().map(|_| Sent::Accepted),
    }
}

/// Those of the methods that a repository's settings do not switch off. `keys` are for a squash, a merge and a rebase.
pub(crate) fn methods(repository: &serde_json::Value, keys: [&str; 3]) -> Vec<Method> {
    let all = [Method::Squash, Method::Merge, Method::Rebase]
        .into_iter()
        .zip(keys);
    all.filter(|(_, key)| repository[key] != false)
        .map(|(method, _)| method)
        .collect()
}

/// The strings in a list.
pub(crate) fn strings(list: &serde_json::Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(serde_json::Value::as_str)
}

pub(crate) fn no_pull(number: u64) -> crate::Error {
    crate::Error::Refused(format!("there is no pull request {number}"))
}

/// A merge is never reported without its commit.
pub(crate) fn merged(number: u64, commit: Option<ObjectId>) -> Result<crate::PullState> {
    commit
        .map(crate::PullState::Merged)
        .ok_or_else(|| crate::Error::Unavailable {
            what: format!(
                "pull request {number} is merged, but the forge does not say as which commit"
            ),
            retry_after: None,
        })
}
