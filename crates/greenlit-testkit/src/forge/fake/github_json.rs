//! GitHub's objects, with every field that its API description requires.

use serde_json::{Value, json};

use super::issues::Issue;
use super::state::{Check, Note, NoteKind, Pull, Status, time, user_id};
use crate::forge::{MAINTAINER, STRANGER};

/// Until it is merged, a pull request names a trial merge that is on no branch.
const TRIAL_MERGE: &str = "7e57000000000000000000000000000000000000";

#[derive(Clone, Copy)]
pub struct Shapes<'a> {
    pub origin: &'a str,
}

trait Fill: Sized {
    /// Gives each of these space-separated keys the value.
    fn with(self, keys: &str, value: impl Into<Value>) -> Value;
}

impl Fill for Value {
    fn with(mut self, keys: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        keys.split_whitespace()
            .for_each(|key| self[key] = value.clone());
        self
    }
}

impl Shapes<'_> {
    fn api(self) -> String {
        format!("{}/api/v3/repos/acme/widgets", self.origin)
    }

    /// What all objects have.
    fn object(self, id: u64, fields: Value) -> Value {
        fields
            .with("id", id)
            .with("node_id", format!("N_{id}"))
            .with("url", self.api())
            .with("created_at updated_at", time(id))
    }

    fn user(self, login: &str) -> Value {
        let links =
            "avatar_url events_url followers_url following_url gists_url html_url organizations_url
            received_events_url repos_url starred_url subscriptions_url";
        let user =
            json!({ "login": login, "type": "User", "site_admin": false, "gravatar_id": "" });
        self.object(user_id(login).unwrap_or(99), user)
            .with(links, format!("{}/{login}", self.origin))
    }

    pub fn profile(self, login: &str) -> Value {
        let user = self
            .user(login)
            .with("bio blog company email hireable location name", Value::Null);
        user.with("followers following public_gists public_repos", 0)
    }

    pub fn repository(self, visitor: &str) -> Value {
        let links = "archive_url assignees_url blobs_url branches_url collaborators_url comments_url commits_url
            compare_url contents_url contributors_url deployments_url downloads_url events_url forks_url
            git_commits_url git_refs_url git_tags_url git_url hooks_url issue_comment_url issue_events_url issues_url
            keys_url labels_url languages_url merges_url milestones_url notifications_url pulls_url releases_url
            ssh_url stargazers_url statuses_url subscribers_url subscription_url svn_url tags_url teams_url
            trees_url";
        let counts =
            "forks forks_count network_count open_issues open_issues_count size stargazers_count
            subscribers_count watchers watchers_count";
        let page = format!("{}/acme/widgets", self.origin);
        let repository = json!({
            "name": "widgets", "full_name": "acme/widgets", "owner": self.user("acme"), "private": true,
            "has_issues": true,
            "default_branch": "main", "html_url": page, "clone_url": format!("{page}.git"), "pushed_at": time(0),
            "permissions": { "admin": visitor == MAINTAINER, "push": visitor != STRANGER, "pull": true },
        });
        self.object(1, repository)
            .with(links, self.api())
            .with(counts, 0)
            .with("description homepage language license mirror_url", Value::Null)
            .with("archived disabled fork has_discussions has_downloads has_pages has_projects has_wiki", false)
    }

    pub fn reference(self, branch: &str, tip: &str) -> Value {
        let object = json!({ "type": "commit", "sha": tip, "url": self.api() });
        json!({ "ref": format!("refs/heads/{branch}"), "node_id": "R_1", "url": self.api(), "object": object })
    }

    pub fn label(self, name: &str) -> Value {
        let label = json!({ "name": name, "description": "", "color": "00aa00", "default": false });
        self.object(1, label)
            .with("archived_at archived_by", Value::Null)
    }

    fn page_of(self, pull: &Pull) -> String {
        format!("{}/acme/widgets/pull/{}", self.origin, pull.number)
    }

    fn links(self, names: &str) -> Value {
        json!({}).with(names, json!({ "href": self.api() }))
    }

    /// As lists have it, with nothing on whether it can be merged.
    pub fn short_pull(self, pull: &Pull) -> Value {
        let end = |branch: &str, tip: &str| {
            let end = json!({ "ref": branch, "label": format!("acme:{branch}"), "sha": tip });
            end.with("user", self.user("acme"))
                .with("repo", self.repository(&pull.author))
        };
        let fields = json!({
            "number": pull.number, "title": pull.title, "body": Some(&pull.body).filter(|body| !body.is_empty()),
            "state": if pull.is_open() { "open" } else { "closed" }, "draft": pull.is_draft, "locked": false,
            "head": end(&pull.head, &pull.head_commit), "base": end(&pull.base, &pull.base_commit),
            "user": self.user(&pull.author), "author_association": "COLLABORATOR", "html_url": self.page_of(pull),
            "merge_commit_sha": pull.merge_commit.as_deref().unwrap_or(TRIAL_MERGE),
            "merged_at": pull.merge_commit.as_ref().map(|_| time(0)), "closed_at": (!pull.is_open()).then(|| time(0)),
            "labels": pull.labels.iter().map(|name| self.label(name)).collect::<Value>(),
            "requested_reviewers": pull.reviewers.iter().map(|name| self.user(name)).collect::<Value>(),
            "_links": self.links("comments commits html issue review_comment review_comments self statuses"),
        });
        let links = "comments_url commits_url diff_url issue_url patch_url review_comment_url review_comments_url statuses_url";
        self.object(pull.number + 1000, fields)
            .with("node_id", format!("PR_{}", pull.number))
            .with(links, self.api())
            .with("assignee auto_merge milestone", Value::Null)
    }

    pub fn pull(self, pull: &Pull) -> Value {
        let (mergeable, state) = match pull.check {
            Check::Clean if pull.is_open() => (Some(true), "clean"),
            Check::Conflict if pull.is_open() => (Some(false), "dirty"),
            _ => (None, "unknown"),
        };
        self.short_pull(pull)
            .with("mergeable", mergeable)
            .with("mergeable_state", state)
            .with("merged", pull.merge_commit.is_some())
            .with("merged_by", Value::Null)
            .with("maintainer_can_modify", false)
            .with(
                "additions changed_files comments commits deletions review_comments",
                0,
            )
    }

    pub fn issue(self, issue: &Issue) -> Value {
        let fields = json!({
            "number": issue.number, "title": issue.title, "body": Some(&issue.body).filter(|body| !body.is_empty()),
            "state": if issue.is_closed { "closed" } else { "open" }, "closed_at": issue.is_closed.then(|| time(0)),
            "html_url": format!("{}/acme/widgets/issues/{}", self.origin, issue.number), "locked": false, "comments": 0,
            "labels": issue.labels.iter().map(|name| self.label(name)).collect::<Value>(),
            "user": self.user(MAINTAINER),
        });
        self.object(issue.number + 2000, fields)
            .with(
                "comments_url events_url labels_url repository_url",
                self.api(),
            )
            .with("assignee milestone", Value::Null)
    }

    pub fn pull_as_issue(self, pull: &Pull) -> Value {
        let Pull {
            number,
            title,
            body,
            labels,
            ..
        } = pull.clone();
        self.issue(&Issue {
            number,
            title,
            body,
            labels,
            is_closed: !pull.is_open(),
            ..Issue::default()
        })
        .with("user", self.user(&pull.author))
        .with("html_url", self.page_of(pull))
        .with(
            "pull_request",
            json!({}).with("diff_url html_url patch_url url", self.page_of(pull)),
        )
    }

    pub fn note(self, pull: &Pull, note: &Note) -> Value {
        let fields = json!({ "body": note.body, "user": self.user(&note.author), "html_url": self.page_of(pull) });
        let common = self
            .object(note.id, fields)
            .with("author_association", "NONE");
        let on_diff = |note: Value| {
            let note = note
                .with("pull_request_url", self.api())
                .with("commit_id", pull.head_commit.as_str());
            note.with("_links", self.links("html pull_request self"))
        };
        match &note.kind {
            NoteKind::Review(state) => on_diff(common)
                .with("state", *state)
                .with("submitted_at", time(note.id)),
            NoteKind::OnLine(path, line) => on_diff(common)
                .with("path", path.as_str())
                .with("line original_line", *line)
                .with("original_commit_id", pull.head_commit.as_str())
                .with("diff_hunk", "@@")
                .with("pull_request_review_id", Value::Null),
            NoteKind::Comment | NoteKind::System => common.with("issue_url", self.api()),
        }
    }

    pub fn labelled(self, id: u64, user: &str, label: &str) -> Value {
        let fields = json!({ "event": "labeled", "actor": self.user(user), "label": { "name": label, "color": "00aa00" } });
        self.object(id, fields)
            .with("commit_id commit_url performed_via_github_app", Value::Null)
    }

    pub fn branch(self, name: &str, tip: &str, is_protected: bool) -> Value {
        let link = self.api();
        let inner = json!({ "message": "", "comment_count": 0, "url": link, "tree": { "sha": tip, "url": link } }).with("author committer", Value::Null);
        let commit = json!({ "sha": tip, "node_id": "C_1", "parents": [], "commit": inner })
            .with("url html_url comments_url", &*link)
            .with("author committer", Value::Null);
        json!({ "name": name, "commit": commit, "protected": is_protected, "protection": {}, "protection_url": link, "_links": { "html": link, "self": link } })
    }

    pub fn workflow_run(self, run: &Status) -> Value {
        let fields = json!({ "name": "CI", "workflow_id": 1, "run_number": 1, "event": "pull_request", "head_commit": null });
        let check = self.check_run(run);
        let own = ["status", "conclusion", "head_sha", "pull_requests"]
            .into_iter()
            .fold(fields, |fields, key| fields.with(key, check[key].clone()));
        self.object(run.id, own)
            .with("repository head_repository", self.repository(MAINTAINER))
            .with("head_branch display_title path", "ci")
            .with("html_url jobs_url logs_url check_suite_url cancel_url rerun_url artifacts_url workflow_url", self.api())
    }

    pub fn job(self, job: &Status, run: u64) -> Value {
        self.check_run(job)
            .with("run_id", run)
            .with("labels", json!([]))
            .with("run_url check_run_url", self.api())
            .with(
                "workflow_name head_branch runner_id runner_name runner_group_id runner_group_name",
                Value::Null,
            )
    }

    pub fn status(self, status: &Status) -> Value {
        let fields = json!({ "context": status.name, "state": status.state, "description": status.description });
        self.object(status.id, fields)
            .with("avatar_url creator target_url", Value::Null)
    }

    pub fn check_run(self, run: &Status) -> Value {
        let has_ended = run.state != "pending";
        let output = json!({ "annotations_count": 0, "annotations_url": self.api() })
            .with("summary text title", Value::Null);
        let fields = json!({
            "name": run.name, "head_sha": run.commit, "output": output, "pull_requests": [], "started_at": time(run.id),
            "status": if has_ended { "completed" } else { "in_progress" },
            "conclusion": has_ended.then_some(&run.state), "completed_at": has_ended.then(|| time(run.id)),
        });
        self.object(run.id, fields).with(
            "app check_suite details_url external_id html_url",
            Value::Null,
        )
    }
}
