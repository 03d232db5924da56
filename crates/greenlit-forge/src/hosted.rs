//! [`Forge`] for any forge with a server. Each write starts by looking at what is there, so a whole
//! call can be tried again when an answer is lost.

use std::time::Duration;

use async_trait::async_trait;
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::retry::RetryPolicy;
use greenlit_core::{Logged, text};
use greenlit_git::Remote;
use greenlit_net::Route;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};

use crate::ci::{self, Run, Stand, newest};
use crate::dialect::{Account, Dialect, Mergeability, Seen, Sent, Written, is_same_name};
use crate::gitea::Gitea;
use crate::github::GitHub;
use crate::gitlab::GitLab;
use crate::http::{Http, lacking};
use crate::{
    Access, Ci, Comment, Error, Failure, Forge, Issue, Kind, Merge, MergeRequest, Method, NewPull,
    Pull, PullState, Result, Rules, STATUS_NAME, Site, issues,
};

/// For one call of the trait, with all its requests, waits and tries.
const DEADLINE: Duration = Duration::from_mins(3);
const AFTER_AN_OUTAGE: RetryPolicy = RetryPolicy {
    growth: 5.0,
    ..RetryPolicy::doubling(2, Duration::from_millis(200))
};
/// For asking again whether a pull request can be merged.
const WHILE_IT_CHECKS: RetryPolicy = RetryPolicy {
    retries: RetryPolicy::ENDLESS,
    first_pause: Duration::from_millis(50),
    growth: 1.5,
    longest_pause: Duration::from_secs(3),
};
/// How long a forge may take to make up its mind about a merge.
const MERGE_PATIENCE: Duration = Duration::from_secs(90);
/// After this long, "checking or in conflict" is taken for a conflict, if there can be one.
const CONFLICT_PATIENCE: Duration = Duration::from_secs(10);
const MOST_FAILURES: usize = 5;
const LONGEST_TITLE: usize = 255;
/// GitHub's, which is the shortest.
const LONGEST_DESCRIPTION: usize = 140;
/// It opens a review, where neither a quotation nor a cut can disturb it.
const REVIEW_MARK: &str = "<!-- greenlit review ";

/// It makes no call; [`Forge::access`] checks the token.
pub fn connect(site: &Site, token: &str, route: &Route) -> Result<Box<dyn Forge>> {
    let http = Http::new(site, token, route)?;
    let user = OnceCell::new();
    Ok(match site.kind {
        Kind::GitHub => Box::new(Hosted {
            forge: GitHub(http),
            user,
        }),
        Kind::Gitea => Box::new(Hosted {
            forge: Gitea(http),
            user,
        }),
        Kind::GitLab => Box::new(Hosted {
            forge: GitLab(http),
            user,
        }),
    })
}

struct Hosted<D> {
    forge: D,
    user: OnceCell<String>,
}

async fn persist<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    persist_for(DEADLINE, call).await
}

async fn persist_for<T, F: Future<Output = Result<T>>>(
    deadline: Duration,
    call: impl Fn() -> F,
) -> Result<T> {
    let tries = async move {
        for pause in (0..).map_while(|retried| AFTER_AN_OUTAGE.pause(retried, None)) {
            match call().await {
                Err(Error::Unavailable {
                    retry_after: None, ..
                }) => {}
                result => return result,
            }
            sleep(pause).await;
        }
        call().await
    };
    timeout(deadline, tries).await.unwrap_or_else(|_| {
        let what = format!(
            "the forge did not finish within {}",
            text::duration(deadline)
        );
        Err(Error::Unavailable {
            what,
            retry_after: None,
        })
    })
}

/// At most `chars` characters, the last of them `…` if it was cut.
fn cut(text: &str, chars: usize) -> String {
    match text.chars().nth(chars) {
        Some(_) => text.chars().take(chars - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

fn line(text: &str, chars: usize) -> String {
    cut(
        &text::plain(text)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        chars,
    )
}

fn mark_of(key: &str) -> String {
    format!("{REVIEW_MARK}{} -->", Digest::of(key).short())
}

impl<D: Dialect> Hosted<D> {
    async fn user(&self) -> Result<&str> {
        let http = self.forge.http();
        let ask = async || {
            if let Some(lease) = http.lease().await? {
                return Ok(lease.user);
            }
            Ok(http
                .get(http.api(&["user"])?)
                .await?
                .json::<Account>()?
                .name()
                .to_owned())
        };
        self.user.get_or_try_init(ask).await.map(String::as_str)
    }

    fn body(text: &str) -> String {
        cut(&D::inert(&text.replace('\0', "")), D::LONGEST_BODY)
    }

    fn pull_body(text: &str) -> String {
        let body = Self::body(text);
        if body.chars().count() < D::LONGEST_BODY {
            body
        } else {
            Self::body(&issues::closing_lines_first(text))
        }
    }

    fn title(text: &str, is_draft: bool) -> String {
        match D::DRAFT_PREFIXES.first().filter(|_| is_draft) {
            Some(prefix) => line(
                &format!("{prefix} {}", Self::undrafted(text)),
                LONGEST_TITLE,
            ),
            None => line(text, LONGEST_TITLE),
        }
    }

    fn undrafted(title: &str) -> &str {
        let title = title.trim_start();
        let starts = |prefix: &&&str| {
            title
                .get(..prefix.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
        };
        D::DRAFT_PREFIXES
            .iter()
            .find(starts)
            .map_or(title, |prefix| Self::undrafted(&title[prefix.len()..]))
    }

    async fn find(&self, new: &NewPull) -> Result<Option<Seen>> {
        let open = self.forge.open_pulls(&new.head, &new.base).await?;
        Ok(open
            .into_iter()
            .find(|seen| seen.pull.head == new.head && seen.pull.base == new.base))
    }

    async fn create_or_edit(&self, new: &NewPull) -> Result<Seen> {
        let body = Self::pull_body(&new.body);
        let open = match self.find(new).await? {
            Some(open) => open,
            None => {
                let title = Self::title(&new.title, new.is_draft);
                match self
                    .forge
                    .create(&NewPull {
                        title,
                        body: body.clone(),
                        ..new.clone()
                    })
                    .await
                {
                    // A duplicate's status is also that of other mistakes, so the list decides.
                    Err(Error::Refused(why)) => self.find(new).await?.ok_or(Error::Refused(why))?,
                    created => return created,
                }
            }
        };
        self.forge
            .edit(
                open.pull.number,
                &Self::title(&new.title, open.pull.is_draft),
                &body,
            )
            .await
    }

    /// Forges drop a name that they do not like in silence, so what counts is what the pull request
    /// has afterwards.
    async fn decorate(&self, seen: &Seen, new: &NewPull) -> Result<Vec<String>> {
        let has_label =
            |seen: &Seen, name: &str| seen.labels.iter().any(|label| is_same_name(label, name));
        let has_reviewer = |seen: &Seen, name: &str| {
            seen.reviewers
                .iter()
                .any(|user| is_same_name(user.name(), name))
        };
        let reason = |result: Result<()>, usual: &str| match result {
            Err(error @ Error::Unavailable { .. }) => Err(error),
            Err(error) => Ok(error.to_string()),
            Ok(()) => Ok(usual.to_owned()),
        };
        let number = seen.pull.number;
        let mut labels = Vec::new();
        let mut reviewers = Vec::new();
        for name in new.labels.iter().filter(|name| !has_label(seen, name)) {
            labels.push((
                name,
                reason(
                    self.forge.add_label(number, name).await,
                    "the repository has no such label",
                )?,
            ));
        }
        for name in new
            .reviewers
            .iter()
            .filter(|name| !has_reviewer(seen, name))
        {
            let added = self.forge.add_reviewer(number, name).await;
            reviewers.push((name, reason(added, "the forge did not take that account")?));
        }
        if labels.is_empty() && reviewers.is_empty() {
            return Ok(Vec::new());
        }
        let now = self.forge.read(number).await?;
        let labels = labels.iter().filter(|(name, _)| !has_label(&now, name));
        let reviewers = reviewers
            .iter()
            .filter(|(name, _)| !has_reviewer(&now, name));
        let notes = labels.map(|(name, why)| format!("the label `{name}` was not set: {why}"));
        Ok(notes
            .chain(reviewers.map(|(name, why)| format!("`{name}` was not asked to review: {why}")))
            .collect())
    }

    /// Anyone can write the mark, and must not be able to keep a comment away with it.
    async fn has_written(&self, written: &[Written], mark: &str) -> Result<bool> {
        let user = self.user().await?;
        Ok(written
            .iter()
            .any(|(_, comment)| comment.author == user && comment.body.starts_with(mark)))
    }

    async fn is_open(&self, number: u64) -> Result<bool> {
        Ok(self.forge.read(number).await?.pull.state == PullState::Open)
    }

    async fn among_issues<T, F: Future<Output = Result<T>>>(
        &self,
        read: impl Fn() -> F,
    ) -> Result<T> {
        let read = &read;
        let result = persist(move || async move {
            self.forge.check_issues().await?;
            read().await
        });
        result
            .await
            .map_err(|error| issues::naming_the_right(self.forge.http().site.kind, error))
    }

    /// Whatever the forge answers to a merge, the pull request is read again, and that decides.
    async fn land(&self, request: MergeRequest<'_>) -> Result<Merge> {
        let MergeRequest {
            number,
            head,
            base,
            method,
            title,
            message,
        } = request;
        let start = Instant::now();
        let mut waits = 0;
        let mut answer = Sent::NotYet;
        let mut was_marked_ready = false;
        let mut is_for_the_queue = method == Method::Queue;
        while start.elapsed() < MERGE_PATIENCE {
            let seen = self.forge.read(number).await?;
            match seen.pull.state {
                PullState::Merged(commit) => return Ok(Merge::Done(commit)),
                PullState::Closed => {
                    return Ok(Merge::Forbidden("the pull request is closed".into()));
                }
                PullState::Open => {}
            }
            let is_accepted = matches!(answer, Sent::Accepted);
            if !is_accepted && self.forge.tip(&seen.pull.head).await?.as_ref() != Some(head) {
                return Ok(Merge::HeadMoved);
            }
            is_for_the_queue |= matches!(answer, Sent::ForTheQueue);
            match (seen.mergeability, &answer) {
                _ if is_accepted || seen.head.as_ref() != Some(head) => {}
                _ if is_for_the_queue && self.forge.is_queued(number).await? => {
                    return Ok(Merge::Queued);
                }
                _ if seen.pull.is_draft && was_marked_ready => {
                    return Ok(Merge::Forbidden(
                        "the pull request is a draft, and could not be marked as ready".into(),
                    ));
                }
                _ if seen.pull.is_draft => {
                    self.forge
                        .mark_ready(number, Self::undrafted(&seen.title))
                        .await?;
                    was_marked_ready = true;
                }
                (Mergeability::Conflict, _) | (_, Sent::Conflict) => return Ok(Merge::Conflict),
                (Mergeability::Behind, _) | (_, Sent::Behind) => return Ok(Merge::Behind),
                (Mergeability::CheckingOrConflict, _)
                    if start.elapsed() > CONFLICT_PATIENCE
                        && !self.forge.contains(head, &seen.pull.base).await? =>
                {
                    return Ok(Merge::Conflict);
                }
                (Mergeability::Checking | Mergeability::CheckingOrConflict, _) => {
                    answer = Sent::NotYet
                }
                (Mergeability::Settled, Sent::Declined(why)) => {
                    return Ok(Merge::Forbidden(why.clone()));
                }
                (Mergeability::Settled, _) if is_for_the_queue => {
                    answer = self.forge.enqueue(number, head).await?;
                    if matches!(answer, Sent::Accepted) {
                        return Ok(Merge::Queued);
                    }
                }
                (Mergeability::Settled, _)
                    if base.is_some()
                        && self.forge.tip(&seen.pull.base).await?.as_ref() != base =>
                {
                    return Ok(Merge::HeadMoved);
                }
                (Mergeability::Settled, _) => {
                    answer = self
                        .forge
                        .send_merge(number, head, method, title, message)
                        .await?;
                    if !matches!(answer, Sent::NotYet) {
                        continue;
                    }
                }
            }
            sleep(WHILE_IT_CHECKS.pause(waits, None).unwrap_or_default()).await;
            waits += 1;
        }
        let what =
            format!("the forge is still working out whether pull request {number} can be merged");
        Err(Error::Unavailable {
            what,
            retry_after: Some(Duration::from_secs(30)),
        })
    }
}

#[async_trait]
impl<D: Dialect> Forge for Hosted<D> {
    async fn access(&self) -> Result<Access> {
        persist(|| async {
            let http = self.forge.http();
            let user = self.user().await?;
            let access = self.forge.check_rights(user).await?;
            let greeting = http.greet_git(user).await?;
            if matches!(greeting.status, 401 | 403 | 404) {
                return Err(lacking(
                    http.site.kind,
                    format!("the token may not push: {}", greeting.describe()),
                ));
            }
            greeting.ok()?;
            Ok(access)
        })
        .await
    }

    async fn remote(&self) -> Result<Remote> {
        let http = self.forge.http();
        let login = persist(|| async { http.git_login(self.user().await?).await }).await?;
        Ok(Remote {
            url: http.site.clone_url(),
            login: Some(login),
        })
    }

    async fn rules(&self, branch: &str) -> Result<Rules> {
        persist(|| self.forge.rules(branch)).await
    }

    async fn open_pull(&self, new: &NewPull) -> Result<(Pull, Vec<String>)> {
        persist(|| async {
            // GitLab would open one for a branch that is not there.
            for branch in [&new.head, &new.base] {
                if self.forge.tip(branch).await?.is_none() {
                    return Err(Error::Refused(format!(
                        "there is no branch `{branch}` on the forge"
                    )));
                }
            }
            let seen = self.create_or_edit(new).await?;
            let notes = self.decorate(&seen, new).await?;
            Ok((seen.pull, notes))
        })
        .await
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        persist(|| self.forge.read(number))
            .await
            .map(|seen| seen.pull)
    }

    async fn close_pull(&self, number: u64) -> Result<()> {
        persist(|| async {
            if !self.is_open(number).await? {
                return Ok(());
            }
            match self.forge.close(number).await {
                // The forge may just have noticed a merge that was pushed.
                Err(Error::Refused(_)) if !self.is_open(number).await? => Ok(()),
                closed => closed,
            }
        })
        .await
    }

    async fn review(
        &self,
        number: u64,
        key: &str,
        requests_changes: bool,
        body: &str,
    ) -> Result<()> {
        let mark = mark_of(key);
        let heading = if requests_changes {
            "**Changes requested**\n\n"
        } else {
            ""
        };
        let body = Self::body(&format!("{mark}\n\n{heading}{body}"));
        persist(|| async {
            if self
                .has_written(&self.forge.written(number).await?, &mark)
                .await?
            {
                return Ok(());
            }
            self.forge
                .post_review(number, requests_changes, &body)
                .await
        })
        .await
    }

    async fn reply(
        &self,
        number: u64,
        (id, place): (&str, &str),
        key: &str,
        body: &str,
    ) -> Result<()> {
        let mark = mark_of(key);
        let body = Self::body(&format!("{mark}\n\n{body}"));
        let id = id
            .rsplit('-')
            .next()
            .and_then(|id| id.parse().ok())
            .unwrap_or_default();
        persist(|| async {
            if self
                .has_written(&self.forge.written(number).await?, &mark)
                .await?
            {
                return Ok(());
            }
            match self.forge.post_reply(number, id, place, &body).await {
                // The thread, or its line, may be gone.
                Err(Error::Refused(_)) => self.forge.post_review(number, false, &body).await,
                posted => posted,
            }
        })
        .await
    }

    async fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        let mut written = persist(|| self.forge.written(number)).await?;
        written.sort_by_key(|(at, _)| *at);
        let comments = written.into_iter().map(|(_, comment)| comment);
        let says_something =
            |comment: &Comment| comment.requests_changes || !comment.body.trim().is_empty();
        Ok(comments
            .filter(|comment| says_something(comment) && !comment.body.starts_with(REVIEW_MARK))
            .collect())
    }

    async fn can_write(&self, user: &str) -> Result<bool> {
        let could_be_a_name = !user.trim_matches('.').is_empty() && !user.contains(['/', '\\']);
        Ok(could_be_a_name && persist(|| self.forge.can_write(user)).await?)
    }

    async fn set_status(&self, commit: &ObjectId, is_green: bool, description: &str) -> Result<()> {
        // GitHub refuses a description with a character outside the Basic Multilingual Plane.
        let description = line(
            &description.replace(|c: char| c.len_utf8() == 4, ""),
            LONGEST_DESCRIPTION,
        );
        persist(|| async {
            let is_it = |run: Run| {
                run.name == STATUS_NAME
                    && run.stand
                        == if is_green {
                            Stand::Passed
                        } else {
                            Stand::Failed
                        }
                    && run.description == description
            };
            if newest(self.forge.statuses(commit).await?).any(is_it) {
                return Ok(());
            }
            self.forge.post_status(commit, is_green, &description).await
        })
        .await
    }

    async fn ci(&self, commit: &ObjectId, required: &[String]) -> Result<Ci> {
        Ok(ci::sum(
            &ci::counted(persist(|| self.forge.runs(commit)).await?),
            required,
        ))
    }

    async fn failures(&self, commit: &ObjectId) -> Result<Vec<Failure>> {
        let runs = ci::counted(persist(|| self.forge.runs(commit)).await?);
        let mut failures = Vec::new();
        for run in runs
            .into_iter()
            .filter(|run| run.stand == Stand::Failed)
            .take(MOST_FAILURES)
        {
            // A log may have expired, or be closed to the token. The check's name is still worth telling.
            let log = match run.may_have_a_log {
                true => persist(|| self.forge.log(commit, &run))
                    .await
                    .or_log("reading a job's log"),
                false => None,
            };
            failures.push(Failure {
                log: ci::end_of(&log.unwrap_or(run.description)),
                name: run.name,
            });
        }
        Ok(failures)
    }

    async fn merge(&self, request: MergeRequest<'_>) -> Result<Merge> {
        let title = &line(request.title, LONGEST_TITLE);
        let message = &cut(&request.message.replace('\0', ""), D::LONGEST_BODY);
        persist(|| {
            self.land(MergeRequest {
                title,
                message,
                ..request
            })
        })
        .await
    }

    async fn is_queued(&self, number: u64) -> Result<bool> {
        persist(|| self.forge.is_queued(number)).await
    }

    async fn dequeue(&self, number: u64) -> Result<()> {
        persist(|| async {
            match self.forge.is_queued(number).await? {
                true => self.forge.dequeue(number).await,
                false => Ok(()),
            }
        })
        .await
    }

    async fn labeller(&self, number: u64, label: &str) -> Result<Option<String>> {
        persist(|| issues::labeller(self.forge.http(), number, label)).await
    }

    async fn comment_on_issue(&self, number: u64, key: &str, body: &str) -> Result<()> {
        let http = self.forge.http();
        let mark = mark_of(key);
        let body = serde_json::json!({ "body": Self::body(&format!("{mark}\n\n{body}")) });
        let url = issues::comments_url(http, number)?;
        persist(|| async {
            if !self
                .has_written(&issues::written(http, url.clone()).await?, &mark)
                .await?
            {
                http.post(url.clone(), body.clone()).await?.ok()?;
            }
            Ok(())
        })
        .await
    }

    async fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        let mut all = self.among_issues(|| self.forge.open_issues(label)).await?;
        all.retain(|filed| filed.labels().any(|name| is_same_name(name, label)));
        all.sort_by_key(|filed| (filed.created_at, filed.number));
        all.dedup_by_key(|filed| filed.number);
        Ok(all
            .into_iter()
            .filter_map(|filed| filed.issue().ok())
            .collect())
    }

    async fn issue(&self, number: u64) -> Result<Issue> {
        let http = self.forge.http();
        let url = http.repo(&["issues", &number.to_string()])?;
        self.among_issues(|| async { issues::one(number, http.get(url.clone()).await?) })
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_that_never_ends_is_given_up() {
        let result =
            persist_for(Duration::from_millis(1), std::future::pending::<Result<()>>).await;
        assert!(matches!(result, Err(Error::Unavailable { .. })));
    }

    #[test]
    fn every_draft_prefix_is_taken_off_a_title() {
        assert_eq!(
            Hosted::<GitLab>::undrafted("DRAFT: [Draft] (draft)Drafts: é"),
            "Drafts: é"
        );
        assert_eq!(
            Hosted::<Gitea>::title("wip: One\ntwo", true),
            "WIP: One two"
        );
        assert_eq!(Hosted::<GitHub>::title("WIP: ééé", true), "WIP: ééé");
    }
}
