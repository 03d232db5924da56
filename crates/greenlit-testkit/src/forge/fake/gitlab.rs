//! The part of GitLab's API that greenlit calls, for a project that merges with merge commits.

use serde_json::{Value, json};

use super::issues::Issue;
use super::state::{Check, Note, NoteKind, Pull, USERS, add_once, time, user_id};
use super::{Flavour, Visit, gitlab_ci};
use crate::forge::front::Answer;
use crate::forge::{BOT, MAINTAINER, STRANGER};

const PROJECT: &str = "acme/tools/widgets";
const LONGEST_TEXT: usize = 1_000_000;

fn refusal(status: u16, message: impl Into<Value>) -> Answer {
    Answer::json(status, json!({ "message": message.into() }))
}

fn found(value: Option<Value>) -> Answer {
    value.map_or_else(
        || refusal(404, "404 Not found"),
        |value| Answer::json(200, value),
    )
}

fn user(name: &str) -> Value {
    json!({ "id": user_id(name), "username": name, "name": name.to_uppercase(), "state": "active" })
}

fn user_with_id(id: u64) -> Option<&'static str> {
    USERS.into_iter().find(|name| user_id(name) == Some(id))
}

fn note(note: &Note) -> Value {
    let mut json = json!({
        "id": note.id, "body": note.body, "author": user(&note.author), "created_at": time(note.id),
        "system": note.kind == NoteKind::System, "internal": false,
    });
    if let NoteKind::OnLine(path, line) = &note.kind {
        json["position"] =
            json!({ "new_path": path, "old_path": path, "new_line": line, "old_line": null });
    }
    json
}

fn issue_state(issue: &Issue) -> &'static str {
    if issue.is_closed { "closed" } else { "opened" }
}

fn issue(origin: &str, issue: &Issue) -> Value {
    json!({
        "id": issue.number + 2000, "iid": issue.number, "title": issue.title, "state": issue_state(issue),
        "description": Some(&issue.body).filter(|body| !body.is_empty()), "author": user(MAINTAINER),
        "labels": issue.labels, "confidential": issue.is_confidential, "created_at": time(issue.number),
        "web_url": format!("{origin}/{PROJECT}/-/issues/{}", issue.number),
    })
}

pub(super) fn answer(visit: Visit, path: &[&str]) -> Answer {
    GitLab { visit }.route(path)
}

struct GitLab<'a> {
    visit: Visit<'a>,
}

impl GitLab<'_> {
    fn route(&mut self, path: &[&str]) -> Answer {
        let method = self.visit.call.method.as_str();
        let token = &self.visit.token;
        match path {
            ["api", "v4", "personal_access_tokens", "self"] => {
                found(Some(json!({ "scopes": token.scopes })))
            }
            _ if !(token.has("api") || (method == "GET" && token.has("read_api"))) => Answer::json(
                403,
                json!({ "error": "insufficient_scope", "scope": "api" }),
            ),
            _ if method != "GET" && token.user == STRANGER => refusal(403, "403 Forbidden"),
            ["api", "v4", "user"] => found(Some(user(&token.user))),
            ["api", "v4", "users"] => {
                let name = self.visit.call.parameter("username").unwrap_or_default();
                self.visit.page(
                    user_id(&name)
                        .and_then(user_with_id)
                        .map(user)
                        .into_iter()
                        .collect(),
                )
            }
            [
                "api",
                "v4",
                "projects",
                PROJECT,
                "merge_requests",
                number,
                rest @ ..,
            ] => match self.visit.state.number(number) {
                Some(number) => self.on_request(method, number, rest),
                None => found(None),
            },
            ["api", "v4", "projects", PROJECT, "issues", rest @ ..] => self.on_issues(method, rest),
            ["api", "v4", "projects", PROJECT, rest @ ..] => self.on_project(method, rest),
            _ => found(None),
        }
    }

    fn on_project(&mut self, method: &str, path: &[&str]) -> Answer {
        let visit = &self.visit;
        match (method, path) {
            ("GET", []) => found(Some(json!({
                "id": 1, "path_with_namespace": PROJECT, "default_branch": "main", "archived": false,
                "merge_requests_access_level": "enabled", "merge_trains_enabled": visit.state.rules().has_queue,
                "only_allow_merge_if_pipeline_succeeds": !visit.state.rules().checks.is_empty(),
                "squash_option": visit.state.rules().only.map_or("default_on", |only| if only == "squash" { "always" } else { "never" }),
                "issues_access_level": if visit.state.has_issues_off { "disabled" } else { "enabled" },
            }))),
            ("GET", ["members", "all", id]) => {
                found(id.parse().ok().and_then(user_with_id).map(|name| {
                    let mut member = user(name);
                    member["access_level"] = json!(match name {
                        MAINTAINER => 40,
                        BOT => 30,
                        _ => 20,
                    });
                    member
                }))
            }
            ("GET", ["labels"]) => {
                let part = visit
                    .call
                    .parameter("search")
                    .unwrap_or_default()
                    .to_lowercase();
                let similar = visit
                    .state
                    .labels
                    .iter()
                    .filter(|name| name.to_lowercase().contains(&part));
                visit.page(similar.map(|name| json!({ "name": name })).collect())
            }
            ("GET", ["labels", name]) => found(
                visit
                    .state
                    .labels
                    .iter()
                    .find(|it| it == name)
                    .map(|it| json!({ "name": it })),
            ),
            ("GET", ["repository", "branches", branch]) => found(
                visit
                    .bare
                    .tip(branch)
                    .map(|tip| json!({ "name": branch, "protected": *branch == "main" && visit.state.protection.is_some(), "commit": { "id": tip } })),
            ),
            ("GET", ["merge_requests"]) => {
                let is_asked_for = |pull: &&Pull| {
                    visit.asks_for("state", if pull.is_open() { "opened" } else { "closed" })
                        && visit.asks_for("source_branch", &pull.head)
                        && visit.asks_for("target_branch", &pull.base)
                };
                visit.page(
                    visit
                        .state
                        .pulls
                        .iter()
                        .rev()
                        .filter(is_asked_for)
                        .map(|it| self.request(it))
                        .collect(),
                )
            }
            ("POST", ["merge_requests"]) => self.open(),
            (_, ["merge_trains", "merge_requests", number]) => {
                let Some(number) = visit.state.number(number) else {
                    return found(None);
                };
                let pull = self.visit.state.pull(number);
                pull.is_queued |= method == "POST" && self.visit.body["sha"] == *pull.head_commit;
                found(pull.is_queued.then(|| json!({ "status": "fresh" })))
            }
            _ => gitlab_ci::answer(&mut self.visit, method, path).unwrap_or_else(|| found(None)),
        }
    }

    fn on_request(&mut self, method: &str, number: u64, path: &[&str]) -> Answer {
        let pull = self.visit.state.pull(number).clone();
        match (method, path) {
            ("GET", []) => {
                self.visit.state.pull(number).catch_up(self.visit.bare);
                found(Some(self.request(&pull)))
            }
            ("PUT", []) => self
                .too_long()
                .unwrap_or_else(|| Answer::json(200, self.edit(number))),
            ("PUT", ["merge"]) => self.merge(&pull),
            ("GET", ["notes"]) => {
                let mut notes: Vec<_> = pull.notes.iter().map(note).collect();
                if self.visit.call.parameter("sort").as_deref() != Some("asc") {
                    notes.reverse();
                }
                self.visit.page(notes)
            }
            ("POST", ["cancel_merge_when_pipeline_succeeds"]) => {
                self.visit.state.pull(number).is_queued = false;
                Answer::json(201, self.request(&pull))
            }
            ("GET", ["discussions"]) => self.visit.page(
                pull.notes
                    .iter()
                    .map(|it| json!({ "id": format!("d{}", it.id), "notes": [note(it)] }))
                    .collect(),
            ),
            ("POST", ["discussions", id, "notes"]) => found(
                pull.notes
                    .iter()
                    .find(|it| format!("d{}", it.id) == *id)
                    .map(|first| {
                        note(&self.visit.state.note(
                            number,
                            &self.visit.token.user,
                            first.kind.clone(),
                            crate::text(&self.visit.body["body"]),
                        ))
                    }),
            ),
            ("POST", ["notes"]) => self.too_long().unwrap_or_else(|| {
                let body =
                    self.run_quick_actions(number, &self.visit.text("body").unwrap_or_default());
                Answer::json(
                    201,
                    note(&self.visit.state.note(
                        number,
                        &self.visit.token.user,
                        NoteKind::Comment,
                        &body,
                    )),
                )
            }),
            _ => found(None),
        }
    }

    fn on_issues(&mut self, method: &str, path: &[&str]) -> Answer {
        let visit = &mut self.visit;
        match (method, path) {
            _ if visit.state.has_issues_off => refusal(403, "403 Forbidden"),
            ("GET", []) => {
                let labels = visit.call.parameter("labels").unwrap_or_default();
                let has_labels = |issue: &Issue| match labels.to_lowercase().as_str() {
                    "none" => issue.labels.is_empty(),
                    "any" => !issue.labels.is_empty(),
                    _ => labels
                        .split_terminator(',')
                        .all(|name| issue.labels.iter().any(|own| own == name)),
                };
                let mut all = visit.state.issues(visit.bare).clone();
                all.retain(|it| has_labels(it) && visit.asks_for("state", issue_state(it)));
                if visit.call.parameter("sort").as_deref() != Some("asc") {
                    all.reverse();
                }
                visit.page(all.iter().map(|it| issue(visit.origin, it)).collect())
            }
            ("POST", [number, "notes"]) => {
                let written = visit.state.note_on_issue(
                    visit.bare,
                    number.parse().unwrap_or(0),
                    &visit.token.user,
                    crate::text(&visit.body["body"]),
                );
                found(written.as_ref().map(note))
            }
            ("GET", [number, list]) => {
                let issue = visit
                    .state
                    .issue(visit.bare, number.parse().unwrap_or(0))
                    .cloned()
                    .unwrap_or_default();
                let event = |((who, label), id): (&(String, String), u64)| json!({ "id": id, "action": "add", "user": user(who), "label": { "name": label } });
                match *list {
                    "notes" => visit.page(issue.notes.iter().map(note).collect()),
                    "resource_label_events" => {
                        visit.page(issue.labelled.iter().zip(1..).map(event).collect())
                    }
                    _ => found(None),
                }
            }
            ("GET" | "PUT", [number]) => found(
                number
                    .parse()
                    .ok()
                    .and_then(|number| visit.state.issue(visit.bare, number))
                    .map(|it| {
                        it.is_confidential = visit.body["confidential"]
                            .as_bool()
                            .unwrap_or(it.is_confidential);
                        issue(visit.origin, it)
                    }),
            ),
            _ => found(None),
        }
    }

    fn merge_status(&self, pull: &Pull) -> &'static str {
        match pull.check {
            _ if !pull.is_open() => "not_open",
            _ if pull.is_draft => "draft_status",
            Check::Running => "checking",
            Check::Conflict => "conflict",
            Check::Clean if self.visit.state.is_behind(self.visit.bare, pull) => "need_rebase",
            Check::Clean if !gitlab_ci::lets_merge(self.visit.state, &pull.head_commit) => {
                "ci_must_pass"
            }
            Check::Clean => "mergeable",
        }
    }

    fn request(&self, pull: &Pull) -> Value {
        let state = match pull.merge_commit {
            Some(_) => "merged",
            None if pull.is_closed => "closed",
            None => "opened",
        };
        json!({
            "id": pull.number + 1000, "iid": pull.number, "title": pull.title, "description": pull.body, "state": state,
            "web_url": format!("{}/{PROJECT}/-/merge_requests/{}", self.visit.origin, pull.number),
            "source_branch": pull.head, "target_branch": pull.base, "source_project_id": 1, "target_project_id": 1,
            "sha": Some(&pull.head_commit).filter(|sha| !sha.is_empty()),
            "draft": pull.is_draft, "squash": pull.squashes,
            "merge_commit_sha": pull.merge_commit, "squash_commit_sha": pull.squash_commit,
            "detailed_merge_status": self.merge_status(pull), "author": user(&pull.author), "labels": pull.labels,
            "reviewers": pull.reviewers.iter().map(|name| user(name)).collect::<Value>(),
        })
    }

    fn too_long(&self) -> Option<Answer> {
        let limits = [
            ("title", 255),
            ("description", LONGEST_TEXT),
            ("body", LONGEST_TEXT),
        ];
        let (key, _) = limits
            .into_iter()
            .find(|(key, chars)| self.visit.is_too_long(key, *chars))?;
        Some(refusal(400, json!({ key: ["is too long"] })))
    }

    /// Gives the text that is left. It runs them inside code blocks too, which is more than GitLab
    /// does.
    fn run_quick_actions(&mut self, number: u64, text: &str) -> String {
        let bare = self.visit.bare;
        let pull = self.visit.state.pull(number);
        let mut left = String::new();
        for line in text.replace('\r', "").trim_start().split_inclusive('\n') {
            match line.to_lowercase().split([' ', '\n']).next() {
                Some("/close") => pull.is_closed = true,
                Some("/merge") => _ = pull.merge(bare, false, true, "Merged by a quick action"),
                _ => left.push_str(line),
            }
        }
        left
    }

    fn open(&mut self) -> Answer {
        let [head, base] =
            ["source_branch", "target_branch"].map(|key| self.visit.text(key).unwrap_or_default());
        if let Some(number) = self.visit.state.open_between(&head, &base) {
            return refusal(
                409,
                [format!(
                    "Another open merge request already exists for this source branch: !{number}"
                )],
            );
        }
        self.too_long().unwrap_or_else(|| {
            let pull = self.visit.state.open(
                Flavour::GitLab,
                self.visit.bare,
                &self.visit.token.user,
                &head,
                &base,
            );
            // As in a project that encourages squashing.
            pull.squashes = true;
            let number = pull.number;
            Answer::json(201, self.edit(number))
        })
    }

    fn edit(&mut self, number: u64) -> Value {
        let [title, body, event, labels] =
            ["title", "description", "state_event", "add_labels"].map(|key| self.visit.text(key));
        if let Some(body) = body {
            self.visit.state.pull(number).body = self.run_quick_actions(number, &body);
        }
        for label in labels.iter().flat_map(|labels| labels.split(',')) {
            add_once(&mut self.visit.state.labels, label);
            add_once(&mut self.visit.state.pull(number).labels, label);
        }
        if let Some(ids) = self.visit.body["reviewer_ids"].as_array() {
            let names = ids.iter().filter_map(|id| user_with_id(id.as_u64()?));
            self.visit.state.pull(number).reviewers = names.map(Into::into).collect();
            self.visit.state.note(
                number,
                &self.visit.token.user,
                NoteKind::System,
                "requested review",
            );
        }
        let pull = self.visit.state.pull(number);
        if let Some(title) = title {
            pull.is_draft = ["draft:", "[draft]", "(draft)"]
                .iter()
                .any(|prefix| title.to_lowercase().starts_with(prefix));
            pull.title = title;
        }
        pull.is_closed = event.map_or(pull.is_closed, |event| event == "close");
        pull.squashes = self.visit.body["squash"].as_bool().unwrap_or(pull.squashes);
        let pull = pull.clone();
        self.request(&pull)
    }

    fn merge(&mut self, pull: &Pull) -> Answer {
        if self
            .visit
            .text("sha")
            .is_some_and(|sha| sha != pull.head_commit)
        {
            return refusal(
                409,
                format!(
                    "SHA does not match HEAD of source branch: {}",
                    pull.head_commit
                ),
            );
        }
        if self.merge_status(pull) != "mergeable" {
            return refusal(405, "405 Method Not Allowed");
        }
        let squash = pull.squashes || self.visit.body["squash"] == true;
        let message = self
            .visit
            .text("merge_commit_message")
            .unwrap_or(pull.title.clone());
        let is_forbidden = !self
            .visit
            .state
            .allows(if squash { "squash" } else { "merge" });
        let stored = self.visit.state.pull(pull.number);
        if is_forbidden || !stored.merge(self.visit.bare, squash, true, &message) {
            return refusal(422, "Branch cannot be merged");
        }
        let merged = stored.clone();
        Answer::json(200, self.request(&merged))
    }
}
