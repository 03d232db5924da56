//! Fakes of GitHub and GitLab, which keep state and merge for real. Like the real ones they are
//! slow to notice a push.

mod app;
mod git;
mod github;
mod github_ci;
mod github_json;
mod gitlab;
mod gitlab_ci;
mod issues;
mod state;

use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use self::git::Bare;
use self::issues::Issue;
use self::state::{NoteKind, State, Token, add_once};
use super::front::{Answer, Call, Front, Port};
use super::{MAINTAINER, People, Protection, Remark, STRANGER};

const PAGE: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flavour {
    GitHub,
    GitLab,
}

impl Flavour {
    pub fn path(self) -> &'static str {
        match self {
            Self::GitHub => "/acme/widgets",
            Self::GitLab => "/acme/tools/widgets",
        }
    }

    pub fn api_path(self) -> &'static str {
        match self {
            Self::GitHub => "/api/v3",
            Self::GitLab => "/api/v4",
        }
    }
}

pub(super) struct Fake {
    flavour: Flavour,
    origin: String,
    bare: Bare,
    state: Mutex<State>,
}

/// A call to the API by a known token.
struct Visit<'a> {
    call: &'a Call,
    body: Value,
    token: Token,
    origin: &'a str,
    bare: &'a Bare,
    state: &'a mut State,
}

fn text_answer(text: &str) -> Answer {
    Answer {
        body: text.to_owned().into(),
        ..Answer::json(200, Value::Null)
    }
    .with("content-type", "text/plain")
}

impl Visit<'_> {
    fn text(&self, key: &str) -> Option<String> {
        self.body[key].as_str().map(str::to_owned)
    }

    fn is_too_long(&self, key: &str, chars: usize) -> bool {
        self.text(key)
            .is_some_and(|text| text.chars().count() > chars)
    }

    /// Whether the query has no such filter, or has this value for it.
    fn asks_for(&self, name: &str, value: &str) -> bool {
        self.call
            .parameter(name)
            .is_none_or(|wanted| wanted == value)
    }

    fn page(&self, items: Vec<Value>) -> Answer {
        self.page_in(items, |page| page)
    }

    fn page_in(&self, items: Vec<Value>, wrap: impl FnOnce(Value) -> Value) -> Answer {
        let page: usize = self
            .call
            .parameter("page")
            .and_then(|page| page.parse().ok())
            .unwrap_or(1)
            .max(1);
        let answer = Answer::json(
            200,
            wrap(
                items
                    .iter()
                    .skip((page - 1) * PAGE)
                    .take(PAGE)
                    .cloned()
                    .collect(),
            ),
        );
        if page * PAGE >= items.len() {
            return answer;
        }
        let mut next =
            url::Url::parse(&format!("{}{}", self.origin, self.call.uri.path())).unwrap();
        let others = self
            .call
            .query()
            .into_iter()
            .filter(|(name, _)| name != "page");
        next.query_pairs_mut()
            .extend_pairs(others)
            .append_pair("page", &(page + 1).to_string());
        answer.with("link", &format!("<{next}>; rel=\"next\""))
    }
}

impl Fake {
    pub fn start(flavour: Flavour) -> (Front, Arc<Self>) {
        let port = Port::take();
        let fake = Arc::new(Self {
            flavour,
            origin: port.origin.clone(),
            bare: Bare::new(),
            state: Mutex::default(),
        });
        let served = Arc::clone(&fake);
        let front = port.serve(move |call| {
            let fake = Arc::clone(&served);
            async {
                tokio::task::spawn_blocking(move || fake.answer(&call))
                    .await
                    .unwrap()
            }
        });
        (front, fake)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn queued(&self) -> Vec<u64> {
        self.state()
            .pulls
            .iter()
            .filter(|pull| pull.is_queued)
            .map(|pull| pull.number)
            .collect()
    }

    pub fn run_queue(&self, passes: bool) {
        for pull in self.state().pulls.iter_mut().filter(|pull| pull.is_queued) {
            pull.is_queued = false;
            assert!(!passes || pull.merge(&self.bare, true, false, "From the queue"));
        }
    }

    pub fn install_app(&self, rights: &[&str], seconds: i64) -> String {
        let (app, pem) = app::App::new(rights, seconds);
        self.state().app = Some(app);
        pem
    }

    fn answer(&self, call: &Call) -> Answer {
        let path = call.uri.path();
        if let Some(rest) = path.strip_prefix(&format!("{}.git", self.flavour.path())) {
            return self.answer_git(call, rest);
        }
        let state = &mut *self.state();
        if let Some(id) = path.strip_prefix("/signed-logs/") {
            let job = state.statuses.iter().find(|job| job.id.to_string() == id);
            return job
                .filter(|_| call.header("authorization").is_empty())
                .map_or(Answer::json(403, Value::Null), |job| text_answer(&job.log));
        } else if state.app.is_some()
            && let Some(answer) = app::answer(state, call)
        {
            return answer;
        }
        let Some(token) = call
            .header("authorization")
            .strip_prefix("Bearer ")
            .and_then(|it| state.tokens.get(it))
        else {
            let message = if self.flavour == Flavour::GitHub {
                "Bad credentials"
            } else {
                "401 Unauthorized"
            };
            return Answer::json(401, json!({ "message": message }));
        };
        let names: Vec<_> = path
            .split('/')
            .skip(1)
            .map(|name| percent_decode_str(name).decode_utf8_lossy())
            .collect();
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        let visit = Visit {
            call,
            body: call.json(),
            token: token.clone(),
            origin: &self.origin,
            bare: &self.bare,
            state,
        };
        match self.flavour {
            Flavour::GitHub => github::answer(visit, &names),
            Flavour::GitLab => gitlab::answer(visit, &names),
        }
    }

    fn answer_git(&self, call: &Call, rest: &str) -> Answer {
        let login = call
            .header("authorization")
            .strip_prefix("Basic ")
            .and_then(|login| STANDARD.decode(login).ok());
        let login = String::from_utf8(login.unwrap_or_default()).unwrap_or_default();
        let Some(token) = login
            .split_once(':')
            .and_then(|(_, token)| self.state().tokens.get(token).cloned())
        else {
            return Answer::json(401, Value::Null).with("www-authenticate", "Basic realm=\"git\"");
        };
        let may_push = token.user != STRANGER
            && ["repo", "contents=write", "api", "write_repository"]
                .iter()
                .any(|scope| token.has(scope));
        if call.uri.to_string().ends_with("git-receive-pack") && !may_push {
            return Answer {
                body: "Write access to repository not granted.".into(),
                ..Answer::json(403, Value::Null)
            }
            .with("content-type", "text/plain");
        }
        self.bare.serve(call, rest, &token.user)
    }
}

impl People for Fake {
    fn issue_token(&self, user: &str, scopes: &[&str]) -> String {
        let mut state = self.state();
        let token = format!("secret-7c41e9-{}-of-the-fake", state.next_id());
        state.tokens.insert(
            token.clone(),
            Token {
                user: user.into(),
                scopes: scopes.iter().map(|&it| it.into()).collect(),
            },
        );
        token
    }

    fn pulls(&self) -> Vec<Value> {
        let summary = |pull: &state::Pull| {
            let state = match pull.merge_commit {
                Some(_) => "merged",
                None if pull.is_closed => "closed",
                None => "open",
            };
            json!({
                "number": pull.number, "head": pull.head, "base": pull.base, "title": pull.title, "body": pull.body,
                "state": state, "draft": pull.is_draft, "labels": pull.labels, "reviewers": pull.reviewers,
            })
        };
        self.state().pulls.iter().map(summary).collect()
    }

    fn write(&self, number: u64, user: &str, remark: Remark, body: &str) {
        let notes = match (remark, self.flavour) {
            (Remark::Comment, _) => vec![(NoteKind::Comment, body)],
            (Remark::OnLine(path, line), _) => vec![(NoteKind::OnLine(path.into(), line), body)],
            (Remark::ChangeRequest, Flavour::GitHub) => {
                vec![(NoteKind::Review("CHANGES_REQUESTED"), body)]
            }
            (Remark::ChangeRequest, Flavour::GitLab) => {
                vec![
                    (NoteKind::Comment, body),
                    (NoteKind::System, "requested changes"),
                ]
            }
        };
        let mut state = self.state();
        for (kind, body) in notes {
            state.note(number, user, kind, body);
        }
    }

    fn comments(&self, number: u64) -> Vec<String> {
        let notes = self.state().pull(number).notes.clone();
        notes
            .into_iter()
            .filter(|note| note.kind != NoteKind::System)
            .map(|note| note.body)
            .collect()
    }

    fn set_ci(&self, commit: &str, name: &str, state: &str, log: &str) {
        assert!(
            self.bare.commit(commit).is_some(),
            "{commit} was not pushed"
        );
        let mut all = self.state();
        all.report(commit, name, state, None, true);
        all.statuses.last_mut().unwrap().log = log.into();
    }

    fn statuses(&self, commit: &str) -> Vec<(String, String)> {
        let all = self.state().statuses.clone();
        all.into_iter()
            .filter(|status| status.commit == commit)
            .map(|status| (status.name, status.state))
            .collect()
    }

    fn merge(&self, number: u64) {
        let mut state = self.state();
        let pull = state.pull(number);
        let has_merged = pull.is_open()
            && pull.merge(&self.bare, false, true, &format!("Merged by {MAINTAINER}"));
        pull.is_draft = false;
        drop(state);
        assert!(has_merged, "pull request {number} cannot be merged");
    }

    fn close(&self, number: u64) {
        self.state().pull(number).is_closed = true;
    }

    fn add_label(&self, name: &str) {
        add_once(&mut self.state().labels, name);
    }

    fn protect(&self, protection: Protection) {
        self.state().protection = Some(protection);
    }

    fn forbid_pushes(&self, prefix: &str) {
        self.bare.forbid_pushes(prefix);
    }

    fn label_issue(&self, number: u64, user: &str, label: &str) {
        let mut state = self.state();
        let issue = state.issue(&self.bare, number).unwrap();
        add_once(&mut issue.labels, label);
        issue.labelled.push((user.into(), label.into()));
    }

    fn issue_comments(&self, number: u64) -> Vec<String> {
        self.state()
            .issue(&self.bare, number)
            .unwrap()
            .notes
            .iter()
            .map(|note| note.body.clone())
            .collect()
    }

    fn threads(&self, number: u64) -> Vec<(String, String)> {
        let on_a_line = |note: state::Note| match note.kind {
            NoteKind::OnLine(path, line) => Some((format!("{path}:{line}"), note.body)),
            _ => None,
        };
        self.state()
            .pull(number)
            .notes
            .clone()
            .into_iter()
            .filter_map(on_a_line)
            .collect()
    }

    fn open_issue(&self, title: &str, body: &str, labels: &[&str]) -> u64 {
        let mut state = self.state();
        let number = state.next_number(self.flavour, false);
        let mut issue = Issue {
            number,
            title: title.into(),
            body: body.into(),
            ..Issue::default()
        };
        for &name in labels {
            // GitHub's labels cannot differ only in letter case.
            let is_it = |known: &&String| {
                self.flavour == Flavour::GitHub && known.to_lowercase() == name.to_lowercase()
            };
            let name = state
                .labels
                .iter()
                .find(is_it)
                .map_or(name.into(), String::clone);
            add_once(&mut state.labels, &name);
            add_once(&mut issue.labels, &name);
            issue.labelled.push((MAINTAINER.into(), name));
        }
        state.issues(&self.bare).push(issue);
        number
    }

    fn issue_is_open(&self, number: u64) -> bool {
        !self
            .state()
            .issue(&self.bare, number)
            .expect("an issue with that number")
            .is_closed
    }

    fn close_issue(&self, number: u64) {
        self.state()
            .issue(&self.bare, number)
            .expect("an issue with that number")
            .is_closed = true;
    }

    fn switch_off_issues(&self) {
        self.state().has_issues_off = true;
    }
}
