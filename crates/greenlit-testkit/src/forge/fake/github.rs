//! The part of GitHub's API that greenlit calls.

use serde_json::{Value, json};

use super::github_json::Shapes;
use super::state::{Check, NoteKind, Pull, add_once, user_id};
use super::{Flavour, Visit};
use crate::forge::front::Answer;
use crate::forge::{BOT, MAINTAINER, STRANGER};
use crate::text;

const LONGEST_BODY: usize = 65_536;

fn refusal(status: u16, message: &str) -> Answer {
    Answer::json(
        status,
        json!({ "message": message, "documentation_url": "https://docs.example.test" }),
    )
}

fn not_found() -> Answer {
    refusal(404, "Not Found")
}

fn invalid(why: Value) -> Answer {
    let message = if why.is_string() {
        "Unprocessable Entity"
    } else {
        "Validation Failed"
    };
    Answer::json(
        422,
        json!({ "message": message, "errors": [why], "documentation_url": "https://docs.example.test" }),
    )
}

fn invalid_because(message: &str) -> Answer {
    invalid(json!({ "code": "custom", "message": message }))
}

pub(super) fn answer(visit: Visit, path: &[&str]) -> Answer {
    let is_classic = !visit.token.scopes.iter().any(|scope| scope.contains('='));
    let scopes = visit.token.scopes.join(", ");
    let mut github = GitHub {
        shapes: Shapes {
            origin: visit.origin,
        },
        visit,
    };
    let answer = github.route(path, is_classic);
    if is_classic {
        answer.with("x-oauth-scopes", &scopes)
    } else {
        answer
    }
}

struct GitHub<'a> {
    visit: Visit<'a>,
    shapes: Shapes<'a>,
}

impl GitHub<'_> {
    fn route(&mut self, path: &[&str], is_classic: bool) -> Answer {
        let method = self.visit.call.method.as_str();
        let token = &self.visit.token;
        if self.visit.call.header("user-agent").is_empty() {
            return refusal(403, "Please make sure your request has a User-Agent header");
        }
        let right = match path {
            [.., "merge"] => "contents=write",
            [.., "statuses", _] => "statuses=write",
            _ => "pull_requests=write",
        };
        match path {
            ["api", "v3", "user"] if token.user.ends_with("[bot]") => {
                refusal(403, "Resource not accessible by integration")
            }
            ["api", "v3", "user"] => Answer::json(200, self.shapes.profile(&token.user)),
            _ if is_classic && !token.has("repo") => not_found(),
            _ if method != "GET"
                && (token.user == STRANGER || !(is_classic || token.has(right))) =>
            {
                refusal(403, "Resource not accessible by personal access token")
                    .with("x-accepted-github-permissions", right)
            }
            ["api", "v3", "repos", "acme", "widgets", "issues", rest @ ..]
                if method == "GET" && rest.len() < 2 =>
            {
                if is_classic || token.has("issues=read") || token.has("issues=write") {
                    return self.read_issues(rest.first().copied());
                }
                refusal(403, "Resource not accessible by personal access token")
                    .with("x-accepted-github-permissions", "issues=read")
            }
            ["api", "graphql"] => self.graphql(),
            [
                "api",
                "v3",
                "repos",
                "acme",
                "widgets",
                "pulls" | "issues",
                number,
                rest @ ..,
            ] => match self.visit.state.number(number) {
                Some(number) => self.on_pull(method, path[5], number, rest),
                None => self.on_issue(method, number.parse().unwrap_or(0), &rest.join("/")),
            },
            ["api", "v3", "repos", "acme", "widgets", rest @ ..] => {
                self.on_repository(method, rest)
            }
            _ => not_found(),
        }
    }

    fn on_repository(&mut self, method: &str, path: &[&str]) -> Answer {
        let visit = &self.visit;
        let shapes = self.shapes;
        let found =
            |value: Option<Value>| value.map_or_else(not_found, |value| Answer::json(200, value));
        match (method, path) {
            ("GET", []) => {
                let mut repository = shapes.repository(&visit.token.user);
                repository["has_issues"] = json!(!visit.state.has_issues_off);
                for (key, method) in [
                    ("allow_squash_merge", "squash"),
                    ("allow_merge_commit", "merge"),
                    ("allow_rebase_merge", "rebase"),
                ] {
                    repository[key] = visit.state.allows(method).into();
                }
                Answer::json(200, repository)
            }
            ("GET", ["pulls"]) => {
                let is_asked_for = |pull: &&Pull| {
                    visit.asks_for("state", if pull.is_open() { "open" } else { "closed" })
                        && visit.asks_for("head", &format!("acme:{}", pull.head))
                        && visit.asks_for("base", &pull.base)
                };
                visit.page(
                    visit
                        .state
                        .pulls
                        .iter()
                        .rev()
                        .filter(is_asked_for)
                        .map(|it| shapes.short_pull(it))
                        .collect(),
                )
            }
            ("POST", ["pulls"]) => self.open(),
            ("GET", ["git", "ref", "heads", branch @ ..]) => {
                let branch = branch.join("/");
                found(
                    visit
                        .bare
                        .tip(&branch)
                        .map(|tip| shapes.reference(&branch, &tip)),
                )
            }
            ("GET", ["labels", name]) => found(
                visit
                    .state
                    .labels
                    .iter()
                    .find(|it| it.eq_ignore_ascii_case(name))
                    .map(|it| shapes.label(it)),
            ),
            ("GET", ["collaborators", user, "permission"]) => found(user_id(user).map(|_| {
                let role = [(MAINTAINER, "admin"), (BOT, "write")]
                    .into_iter()
                    .find(|(it, _)| it.eq_ignore_ascii_case(user));
                let role = role.map_or("read", |(_, role)| role);
                json!({ "permission": role, "role_name": role, "user": null })
            })),
            ("POST", ["statuses", commit]) => self.report(commit),
            ("GET", _) => super::github_ci::answer(visit, shapes, path).unwrap_or_else(not_found),
            _ => not_found(),
        }
    }

    fn on_pull(&mut self, method: &str, under: &str, number: u64, path: &[&str]) -> Answer {
        let shapes = self.shapes;
        let pull = self.visit.state.pull(number).clone();
        let notes = |is_it: fn(&NoteKind) -> bool| {
            pull.notes
                .iter()
                .filter(|note| is_it(&note.kind))
                .map(|note| shapes.note(&pull, note))
                .collect()
        };
        match (method, under, path) {
            ("GET", "pulls", []) => {
                self.visit.state.pull(number).catch_up(self.visit.bare);
                let mut shown = shapes.pull(&pull);
                if shown["mergeable"] == true && self.visit.state.is_behind(self.visit.bare, &pull)
                {
                    shown["mergeable_state"] = "behind".into();
                }
                Answer::json(200, shown)
            }
            ("PATCH", "pulls", []) => self
                .too_long()
                .unwrap_or_else(|| Answer::json(200, self.edit(number))),
            ("PUT", "pulls", ["merge"]) => self.merge(number),
            ("GET", "issues", ["comments"]) => {
                self.visit.page(notes(|kind| *kind == NoteKind::Comment))
            }
            ("GET", "pulls", ["comments"]) => self
                .visit
                .page(notes(|kind| matches!(kind, NoteKind::OnLine(..)))),
            ("GET", "pulls", ["reviews"]) => self
                .visit
                .page(notes(|kind| matches!(kind, NoteKind::Review(_)))),
            ("POST", "pulls", ["reviews"]) => self.review(&pull),
            ("POST", "pulls", ["comments", id, "replies"]) => {
                let first = pull.notes.iter().find(|note| {
                    note.id.to_string() == *id && matches!(note.kind, NoteKind::OnLine(..))
                });
                first.map_or_else(not_found, |first| {
                    let note = self.visit.state.note(
                        number,
                        &self.visit.token.user,
                        first.kind.clone(),
                        text(&self.visit.body["body"]),
                    );
                    Answer::json(201, shapes.note(&pull, &note))
                })
            }
            ("POST", "issues", ["labels"]) => {
                for name in self.names("labels") {
                    add_once(&mut self.visit.state.labels, &name);
                    add_once(&mut self.visit.state.pull(number).labels, &name);
                }
                Answer::json(
                    200,
                    self.visit
                        .state
                        .pull(number)
                        .labels
                        .iter()
                        .map(|name| shapes.label(name))
                        .collect(),
                )
            }
            ("POST", "pulls", ["requested_reviewers"]) => {
                let names = self.names("reviewers");
                if names
                    .iter()
                    .any(|name| *name == pull.author || user_id(name).is_none())
                {
                    return refusal(
                        422,
                        "Reviews may only be requested from collaborators other than the author.",
                    );
                }
                let pull = self.visit.state.pull(number);
                names
                    .iter()
                    .for_each(|name| add_once(&mut pull.reviewers, name));
                Answer::json(201, shapes.short_pull(pull))
            }
            _ => not_found(),
        }
    }

    /// One, or the list. Every pull request is an issue too.
    fn read_issues(&mut self, number: Option<&str>) -> Answer {
        let visit = &mut self.visit;
        let shapes = self.shapes;
        let mut all: Vec<_> = visit
            .state
            .issues(visit.bare)
            .iter()
            .map(|issue| shapes.issue(issue))
            .collect();
        all.retain(|_| !visit.state.has_issues_off);
        all.extend(
            visit
                .state
                .pulls
                .iter()
                .map(|pull| shapes.pull_as_issue(pull)),
        );
        if let Some(number) = number {
            let found = all
                .into_iter()
                .find(|it| it["number"].as_u64() == number.parse().ok());
            return found.map_or_else(not_found, |issue| Answer::json(200, issue));
        }
        let labels = visit
            .call
            .parameter("labels")
            .unwrap_or_default()
            .to_lowercase();
        all.retain(|it| {
            let own = it["labels"].as_array().unwrap();
            let has = |name: &str| {
                own.iter()
                    .any(|label| text(&label["name"]).to_lowercase() == name)
            };
            visit.asks_for("state", text(&it["state"])) && labels.split_terminator(',').all(has)
        });
        all.sort_by_key(|it| it["number"].as_u64());
        if visit.call.parameter("direction").as_deref() != Some("asc") {
            all.reverse();
        }
        visit.page(all)
    }

    fn names(&self, key: &str) -> Vec<String> {
        serde_json::from_value(self.visit.body[key].clone()).unwrap_or_default()
    }

    fn too_long(&self) -> Option<Answer> {
        let is_too_long =
            self.visit.is_too_long("title", 256) || self.visit.is_too_long("body", LONGEST_BODY);
        is_too_long.then(|| invalid_because("The title or body is too long"))
    }

    fn open(&mut self) -> Answer {
        let [head, base] = ["head", "base"].map(|key| self.visit.text(key).unwrap_or_default());
        let (Some(tip), Some(_)) = (self.visit.bare.tip(&head), self.visit.bare.tip(&base)) else {
            return invalid(
                json!({ "resource": "PullRequest", "field": "head", "code": "invalid" }),
            );
        };
        if self.visit.state.open_between(&head, &base).is_some() {
            return invalid_because(&format!("A pull request already exists for acme:{head}."));
        }
        if self.visit.bare.has(&base, &tip) {
            return invalid_because(&format!("No commits between {base} and {head}"));
        }
        self.too_long().unwrap_or_else(|| {
            let pull = self.visit.state.open(
                Flavour::GitHub,
                self.visit.bare,
                &self.visit.token.user,
                &head,
                &base,
            );
            pull.is_draft = self.visit.body["draft"] == true;
            let number = pull.number;
            Answer::json(201, self.edit(number))
        })
    }

    fn edit(&mut self, number: u64) -> Value {
        let [title, body, state] = ["title", "body", "state"].map(|key| self.visit.text(key));
        let pull = self.visit.state.pull(number);
        pull.title = title.unwrap_or(pull.title.clone());
        pull.body = body.unwrap_or(pull.body.clone());
        pull.is_closed = state.map_or(pull.is_closed, |state| state == "closed");
        self.shapes.pull(pull)
    }

    fn graphql(&mut self) -> Answer {
        let query = self.visit.text("query").unwrap_or_default();
        let variables = &self.visit.body["variables"];
        let error = |kind: &str, message: &str| {
            Answer::json(
                200,
                json!({ "errors": [{ "type": kind, "message": message }] }),
            )
        };
        let number = variables["id"]
            .as_str()
            .and_then(|id| self.visit.state.number(id.strip_prefix("PR_")?));
        let Some(number) = number else {
            return error("NOT_FOUND", "Could not resolve to a node");
        };
        let pull = self.visit.state.pull(number);
        match [
            "markPullRequestReadyForReview",
            "enqueuePullRequest",
            "dequeuePullRequest",
            "isInMergeQueue",
        ]
        .iter()
        .position(|name| query.contains(name))
        {
            Some(0) => pull.is_draft = false,
            Some(1) if pull.is_queued || variables["head"] != *pull.head_commit => {
                return error("UNPROCESSABLE", "It cannot be queued");
            }
            Some(asked @ (1 | 2)) => pull.is_queued = asked == 1,
            Some(_) => {}
            None => return error("NOT_FOUND", "No such field"),
        }
        Answer::json(
            200,
            json!({ "data": { "node": { "isInMergeQueue": pull.is_queued } } }),
        )
    }

    fn on_issue(&mut self, method: &str, number: u64, list: &str) -> Answer {
        let visit = &mut self.visit;
        let shapes = self.shapes;
        let Some(issue) = visit.state.issue(visit.bare, number).cloned() else {
            return not_found();
        };
        let shown = |note| shapes.note(&Pull::default(), note);
        match (method, list) {
            ("GET", "events") => visit.page(
                issue
                    .labelled
                    .iter()
                    .zip(1..)
                    .map(|((user, label), id)| shapes.labelled(id, user, label))
                    .collect(),
            ),
            ("GET", "comments") => visit.page(issue.notes.iter().map(shown).collect()),
            ("POST", "comments") => Answer::json(
                201,
                shown(
                    &visit
                        .state
                        .note_on_issue(
                            visit.bare,
                            number,
                            &visit.token.user,
                            text(&visit.body["body"]),
                        )
                        .unwrap(),
                ),
            ),
            _ => not_found(),
        }
    }

    fn review(&mut self, pull: &Pull) -> Answer {
        let state = match self.visit.body["event"].as_str() {
            _ if self.visit.is_too_long("body", LONGEST_BODY) => {
                return invalid("Body is too long".into());
            }
            Some("COMMENT") => "COMMENTED",
            Some(_) if pull.author == self.visit.token.user => {
                return invalid("Can not request changes on your own pull request".into());
            }
            Some("REQUEST_CHANGES") => "CHANGES_REQUESTED",
            Some(_) => "APPROVED",
            None => "PENDING",
        };
        let body = self.visit.text("body").unwrap_or_default();
        let note = self.visit.state.note(
            pull.number,
            &self.visit.token.user,
            NoteKind::Review(state),
            &body,
        );
        Answer::json(200, self.shapes.note(pull, &note))
    }

    fn report(&mut self, commit: &str) -> Answer {
        let [name, state, description] =
            ["context", "state", "description"].map(|key| self.visit.text(key));
        if self.visit.bare.commit(commit).is_none() {
            return refusal(422, "No commit found for SHA");
        }
        if self.visit.is_too_long("description", 140)
            || description
                .iter()
                .flat_map(|it| it.chars())
                .any(|c| c > '\u{ffff}')
        {
            return invalid_because("description is too long, or has 4-byte Unicode");
        }
        let name = name.unwrap_or("default".into());
        let state = state.unwrap_or_default();
        Answer::json(
            201,
            self.shapes.status(&self.visit.state.report(
                commit,
                &name,
                &state,
                description.as_deref(),
                false,
            )),
        )
    }

    fn merge(&mut self, number: u64) -> Answer {
        let [pinned, method, title, message] =
            ["sha", "merge_method", "commit_title", "commit_message"]
                .map(|key| self.visit.text(key));
        let bare = self.visit.bare;
        let squash = method.as_deref() == Some("squash");
        let asked = self.visit.state.pull(number).clone();
        let state = &self.visit.state;
        let rules = if asked.base == "main" {
            state.rules()
        } else {
            Default::default()
        };
        let checks = state.newest(|status| Some(&status.commit) == bare.tip(&asked.head).as_ref());
        if !state.allows(method.as_deref().unwrap_or("merge")) {
            return refusal(405, "Such merges are not allowed on this repository.");
        } else if rules.has_queue {
            return refusal(405, "Changes must be made through the merge queue");
        } else if let Some(name) = rules
            .checks
            .iter()
            .find(|name| checks.get(*name) != Some(&"success") || state.is_behind(bare, &asked))
        {
            return refusal(
                405,
                &format!("Required status check \"{name}\" is expected."),
            );
        }
        let pull = self.visit.state.pull(number);
        let message = format!(
            "{}\n\n{}",
            title.unwrap_or(pull.title.clone()),
            message.unwrap_or_default()
        );
        if pull.is_draft {
            refusal(405, "Pull Request is still a draft")
        } else if pull.is_open() && pinned.is_some() && pinned != bare.tip(&pull.head) {
            refusal(
                409,
                "Head branch was modified. Review and try the merge again.",
            )
        } else if pull.is_open() && pull.check == Check::Running {
            refusal(
                405,
                "Base branch was modified. Review and try the merge again.",
            )
        } else if pull.is_open()
            && if method.as_deref() == Some("rebase") {
                pull.rebase(bare)
            } else {
                pull.merge(bare, squash, false, &message)
            }
        {
            Answer::json(
                200,
                json!({ "sha": pull.merge_commit, "merged": true, "message": "Pull Request successfully merged" }),
            )
        } else {
            refusal(405, "Pull Request is not mergeable")
        }
    }
}
