//! What a fake forge remembers, whichever API it speaks.

use std::collections::HashMap;

use super::Flavour;
use super::git::Bare;
use super::issues::Issue;
use crate::forge::{BOT, MAINTAINER, Protection, STRANGER};

pub const USERS: [&str; 3] = [MAINTAINER, STRANGER, BOT];

#[derive(Clone)]
pub struct Token {
    pub user: String,
    pub scopes: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Check {
    #[default]
    Running,
    Clean,
    Conflict,
}

#[derive(Clone, Default)]
pub struct Pull {
    pub number: u64,
    pub author: String,
    pub head: String,
    pub base: String,
    pub title: String,
    pub body: String,
    pub is_draft: bool,
    pub is_closed: bool,
    pub squashes: bool,
    /// The tip that the merge left.
    pub merge_commit: Option<String>,
    pub squash_commit: Option<String>,
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
    pub notes: Vec<Note>,
    /// The tips that the forge has noticed.
    pub head_commit: String,
    pub base_commit: String,
    pub check: Check,
    pub has_closed_issues: bool,
    pub is_queued: bool,
}

#[derive(Clone, PartialEq)]
pub enum NoteKind {
    Comment,
    Review(&'static str),
    OnLine(String, u64),
    System,
}

#[derive(Clone)]
pub struct Note {
    pub id: u64,
    pub author: String,
    pub kind: NoteKind,
    pub body: String,
}

#[derive(Clone)]
pub struct Status {
    pub id: u64,
    pub commit: String,
    pub name: String,
    /// In GitHub's words.
    pub state: String,
    pub description: Option<String>,
    /// From the forge's own CI, and not through the API.
    pub is_job: bool,
    pub log: String,
    /// The pipeline that it was told to join.
    pub pipeline: Option<u64>,
}

#[derive(Default)]
pub struct State {
    pub tokens: HashMap<String, Token>,
    pub pulls: Vec<Pull>,
    pub labels: Vec<String>,
    pub statuses: Vec<Status>,
    pub protection: Option<Protection>,
    pub app: Option<super::app::App>,
    pub issues: Vec<Issue>,
    pub has_issues_off: bool,
    /// The last commit whose message has closed what it names.
    pub searched_up_to: Option<String>,
    last_id: u64,
}

pub fn user_id(user: &str) -> Option<u64> {
    USERS
        .iter()
        .position(|known| known.eq_ignore_ascii_case(user))
        .map(|at| at as u64 + 1)
}

/// Later ids are later times.
pub fn time(id: u64) -> String {
    format!(
        "2026-01-01T{:02}:{:02}:{:02}Z",
        id / 3600,
        id / 60 % 60,
        id % 60
    )
}

pub fn add_once(list: &mut Vec<String>, name: &str) {
    if !list.iter().any(|known| known == name) {
        list.push(name.into());
    }
}

impl Token {
    pub fn has(&self, scope: &str) -> bool {
        self.scopes.iter().any(|known| known == scope)
    }
}

impl Pull {
    pub fn is_open(&self) -> bool {
        !self.is_closed && self.merge_commit.is_none()
    }

    /// One step of the forge's background work. It takes one to notice a push, and another to check
    /// the merge. A push that brings the head into the base counts as the merge.
    pub fn catch_up(&mut self, bare: &Bare) {
        let (true, Some(head), Some(base)) =
            (self.is_open(), bare.tip(&self.head), bare.tip(&self.base))
        else {
            return;
        };
        if (&head, &base) != (&self.head_commit, &self.base_commit) {
            if head == self.head_commit {
                self.merge_commit = bare.landing(&head, &self.base_commit, &base);
            }
            self.head_commit = head;
            self.base_commit = base;
            self.check = Check::Running;
        } else if self.check == Check::Running {
            self.check = if bare.merged_tree(&base, &head).is_some() {
                Check::Clean
            } else {
                Check::Conflict
            };
        }
    }

    /// Puts copies of its commits on the base.
    pub fn rebase(&mut self, bare: &Bare) -> bool {
        let head = bare.tip(&self.head).unwrap();
        self.merge_commit = bare.rebased(&bare.tip(&self.base).unwrap(), &head);
        self.merge_commit
            .iter()
            .for_each(|tip| bare.set(&format!("refs/heads/{}", self.base), tip));
        self.merge_commit.is_some()
    }

    /// False on a conflict. With `squash`, `keeps_merge` puts a merge commit on top of the squashed
    /// one.
    pub fn merge(&mut self, bare: &Bare, squash: bool, keeps_merge: bool, message: &str) -> bool {
        let head = bare.tip(&self.head).unwrap();
        let base = bare.tip(&self.base).unwrap();
        let Some(tree) = bare.merged_tree(&base, &head) else {
            return false;
        };
        self.squash_commit = squash.then(|| bare.commit_tree(&tree, &[&base], message));
        let tip = match &self.squash_commit {
            Some(squashed) if !keeps_merge => squashed.clone(),
            squashed => {
                bare.commit_tree(&tree, &[&base, squashed.as_ref().unwrap_or(&head)], message)
            }
        };
        bare.set(&format!("refs/heads/{}", self.base), &tip);
        bare.set(&format!("refs/pull/{}/head", self.number), &head);
        self.head_commit = head;
        self.merge_commit = Some(tip);
        true
    }
}

impl State {
    pub fn rules(&self) -> Protection {
        self.protection.clone().unwrap_or_default()
    }

    pub fn allows(&self, method: &str) -> bool {
        self.rules().only.is_none_or(|only| only == method)
    }

    /// Whether the rules want the base in a pull request's head, and it is not there.
    pub fn is_behind(&self, bare: &Bare, pull: &Pull) -> bool {
        pull.base == "main"
            && self.rules().must_be_current
            && bare
                .tip("main")
                .is_some_and(|tip| !bare.has(&pull.head, &tip))
    }

    /// The state of the newest run of each name, by name.
    pub fn newest(
        &self,
        is_it: impl Fn(&Status) -> bool,
    ) -> std::collections::BTreeMap<&str, &str> {
        self.statuses
            .iter()
            .filter(|status| is_it(status))
            .map(|status| (&*status.name, &*status.state))
            .collect()
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    #[track_caller]
    pub fn pull(&mut self, number: u64) -> &mut Pull {
        self.pulls
            .iter_mut()
            .find(|pull| pull.number == number)
            .expect("a pull request with that number")
    }

    pub fn number(&self, text: &str) -> Option<u64> {
        text.parse()
            .ok()
            .filter(|number| self.pulls.iter().any(|pull| pull.number == *number))
    }

    /// GitHub counts issues and pull requests together, and GitLab apart.
    pub fn next_number(&self, flavour: Flavour, is_pull: bool) -> u64 {
        let count = match flavour {
            Flavour::GitHub => self.pulls.len() + self.issues.len(),
            Flavour::GitLab if is_pull => self.pulls.len(),
            Flavour::GitLab => self.issues.len(),
        };
        count as u64 + 1
    }

    pub fn open_between(&self, head: &str, base: &str) -> Option<u64> {
        self.pulls
            .iter()
            .find(|pull| pull.is_open() && pull.head == head && pull.base == base)
            .map(|pull| pull.number)
    }

    pub fn open(
        &mut self,
        flavour: Flavour,
        bare: &Bare,
        author: &str,
        head: &str,
        base: &str,
    ) -> &mut Pull {
        self.pulls.push(Pull {
            number: self.next_number(flavour, true),
            author: author.into(),
            head: head.into(),
            base: base.into(),
            head_commit: bare.tip(head).unwrap_or_default(),
            base_commit: bare.tip(base).unwrap_or_default(),
            ..Pull::default()
        });
        self.pulls.last_mut().unwrap()
    }

    pub fn note(&mut self, number: u64, author: &str, kind: NoteKind, body: &str) -> Note {
        let note = Note {
            id: self.next_id(),
            author: author.into(),
            kind,
            body: body.into(),
        };
        self.pull(number).notes.push(note.clone());
        note
    }

    pub fn report(
        &mut self,
        commit: &str,
        name: &str,
        state: &str,
        description: Option<&str>,
        is_job: bool,
    ) -> Status {
        let commit = commit.into();
        let name = name.into();
        let state = state.into();
        let description = description.map(Into::into);
        let status = Status {
            id: self.next_id(),
            commit,
            name,
            state,
            description,
            is_job,
            log: String::new(),
            pipeline: None,
        };
        self.statuses.push(status.clone());
        status
    }
}
