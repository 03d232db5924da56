//! Where pull requests live. Every call that writes can be made twice with the effect of once,
//! because a crash can come between a call and the record of it.

mod app;
mod ci;
mod dialect;
mod gitea;
mod github;
mod gitlab;
mod hosted;
mod http;
mod issues;
mod local;
mod site;
mod vault;

use std::time::Duration;

use async_trait::async_trait;
use greenlit_core::ids::ObjectId;
use greenlit_git::Remote;
use serde::{Deserialize, Serialize};

pub use self::app::app_login;
pub use self::hosted::connect;
pub use self::local::Local;
pub use self::site::{Kind, Site};
pub use self::vault::{KeySource, Vault};

/// The name of greenlit's own commit status, which is never CI.
pub const STATUS_NAME: &str = "greenlit";

/// No message holds the token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The token is missing or rejected, or lacks a right. `remedy` says which, and what to do.
    #[error("{what}")]
    Denied { what: String, remedy: String },
    /// The forge is down, out of reach or limiting the rate. The call may or may not have taken
    /// effect.
    #[error("{what}")]
    Unavailable {
        what: String,
        retry_after: Option<Duration>,
    },
    /// It will not work on another try.
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// What a token that has every right that tasks need finds.
#[derive(Clone)]
pub struct Access {
    /// The token's account.
    pub user: String,
    pub default_branch: String,
    /// False only where the token is known to lack the right to change CI's workflow files.
    pub may_change_workflows: bool,
}

/// What a repository asks of a merge into one branch, as far as the token may know.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// Those that are allowed.
    pub methods: Vec<Method>,
    /// Globs, each of which some check's name must match.
    pub checks: Vec<String>,
    pub is_protected: bool,
    /// Only other accounts may merge into it.
    pub is_for_others: bool,
    pub wants_signatures: bool,
}

#[derive(Clone, Debug, Default)]
pub struct NewPull {
    pub head: String,
    pub base: String,
    /// One line. It is cut to the forge's limit, as the body is.
    pub title: String,
    /// Markdown.
    pub body: String,
    pub is_draft: bool,
    pub labels: Vec<String>,
    /// Account names.
    pub reviewers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pull {
    pub number: u64,
    /// As the forge gives it. `None` where there is no page.
    pub url: Option<String>,
    pub head: String,
    pub base: String,
    pub is_draft: bool,
    pub state: PullState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PullState {
    Open,
    Closed,
    /// With the commit that the merge left at the tip of the base.
    Merged(ObjectId),
}

/// Of every check but [`STATUS_NAME`], by the newest run of each name. What cannot be read is an
/// error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ci {
    Green,
    /// The names of those that failed.
    Red(Vec<String>),
    /// One has not ended, or one that is required has not begun.
    Pending,
    /// None has failed, and these were cancelled or wait for a person. That says nothing of the code.
    CalledOff(Vec<String>),
    /// Nothing has reported on this commit.
    Absent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    #[default]
    Squash,
    Merge,
    Rebase,
    /// The forge's merge queue, which has a method of its own.
    Queue,
}

/// A check that has failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub name: String,
    /// The end of its log, or else what it reported. It may be empty.
    pub log: String,
}

#[derive(Clone, Copy)]
pub struct MergeRequest<'a> {
    pub number: u64,
    pub head: &'a ObjectId,
    /// Where the base must still be. No forge pins that, so it is looked at just before the merge.
    pub base: Option<&'a ObjectId>,
    pub method: Method,
    pub title: &'a str,
    pub message: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Now or earlier, as this commit.
    Done(ObjectId),
    /// The head, or the base, is no longer the one that was named.
    HeadMoved,
    Conflict,
    /// The rules want a head that has all of the base.
    Behind,
    /// It is in the forge's merge queue.
    Queued,
    /// The forge's rules forbid it, as with a disabled method or a missing approval, or the pull
    /// request is closed.
    Forbidden(String),
}

/// Something that was written on a pull request: a comment, a comment on a line, or a review.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    /// Unique among all the kinds, within its pull request.
    pub id: String,
    pub author: String,
    pub body: String,
    /// `path:line`, for one on a line.
    pub place: Option<String>,
    pub requests_changes: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    /// On GitLab, the `iid`.
    pub number: u64,
    pub title: String,
    pub body: String,
    /// For a deleted account it is empty, or the forge's stand-in, such as `ghost`.
    pub author: String,
    pub url: String,
    pub is_open: bool,
    /// A new label changes it too.
    pub updated: Option<jiff::Timestamp>,
}

#[async_trait]
pub trait Forge: Send + Sync {
    /// Fails with [`Error::Denied`] unless the token can push, and open and merge pull requests.
    async fn access(&self) -> Result<Access>;

    /// Asked for at each use, since an app's token lasts an hour.
    async fn remote(&self) -> Result<Remote>;

    async fn rules(&self, branch: &str) -> Result<Rules>;

    /// Opens a pull request, or gives the open one with this head and base that title and body. The
    /// notes say which labels or reviewers could not be set. A body that is cut keeps its lines of
    /// the form `Closes #12`.
    async fn open_pull(&self, new: &NewPull) -> Result<(Pull, Vec<String>)>;

    async fn pull(&self, number: u64) -> Result<Pull>;

    /// Does nothing to one that is not open.
    async fn close_pull(&self, number: u64) -> Result<()>;

    /// Posts a review, or a comment where the forge does not allow one, unless one with this `key`
    /// is there already. It never counts as an approval on the forge, which only a person can give.
    async fn review(
        &self,
        number: u64,
        key: &str,
        requests_changes: bool,
        body: &str,
    ) -> Result<()>;

    /// As [`Forge::review`], in the thread of the comment with this id and place.
    async fn reply(&self, number: u64, to: (&str, &str), key: &str, body: &str) -> Result<()>;

    /// Without those of [`Forge::review`] and [`Forge::reply`], and the forge's own.
    async fn comments(&self, number: u64) -> Result<Vec<Comment>>;

    /// Whether an account may push to the repository.
    async fn can_write(&self, user: &str) -> Result<bool>;

    async fn set_status(&self, commit: &ObjectId, is_green: bool, description: &str) -> Result<()>;

    /// `required` are [`Rules::checks`].
    async fn ci(&self, commit: &ObjectId, required: &[String]) -> Result<Ci>;

    async fn failures(&self, commit: &ObjectId) -> Result<Vec<Failure>>;

    /// Merges only if the head is still `head`. A draft is marked as ready first, and no branch is
    /// deleted. It waits for a forge that has not seen the push yet, or is still working out
    /// whether it can merge.
    async fn merge(&self, request: MergeRequest<'_>) -> Result<Merge>;

    async fn is_queued(&self, number: u64) -> Result<bool>;

    /// Does nothing to one that is in no merge queue.
    async fn dequeue(&self, number: u64) -> Result<()>;

    /// The open issues that have this label, in any letter case, oldest first. Never pull requests,
    /// nor confidential issues.
    async fn issues(&self, label: &str) -> Result<Vec<Issue>>;

    /// Refused if there is none, if the number is a pull request's, or if the issue is
    /// confidential.
    async fn issue(&self, number: u64) -> Result<Issue>;

    /// The account that last gave an issue this label.
    async fn labeller(&self, number: u64, label: &str) -> Result<Option<String>>;

    /// Unless a comment with this `key` is there already.
    async fn comment_on_issue(&self, number: u64, key: &str, body: &str) -> Result<()>;
}
