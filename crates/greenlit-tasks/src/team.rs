//! How a repository's tasks are done: who plays each role, the forge, the ladder and the templates.
//! A person sets it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use greenlit_core::state::RunState;
use greenlit_core::task::Role;
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_forge::{Method, Site};
use greenlit_git::Repo;
use greenlit_runs::wording::Wording;
use greenlit_store::{Home, json_file};
use serde::{Deserialize, Serialize};

use crate::folder::TeamFolder;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Player {
    Rules,
    Worker,
    /// Or an interactive agent with a token.
    Person,
}

enum Form {
    OneOf(&'static [&'static str]),
    /// Its placeholders. One that starts with `!` must be there.
    Template(&'static [&'static str]),
    Names,
    Count,
}

pub struct Setting {
    pub key: &'static str,
    pub default: &'static str,
    form: Form,
    pub about: &'static str,
}

const PLAYERS: Form = Form::OneOf(&["rules", "worker", "person"]);
const YES_OR_NO: Form = Form::OneOf(&["yes", "no"]);
const MOST_REVISIONS: u32 = 100;

const fn setting(
    key: &'static str,
    default: &'static str,
    form: Form,
    about: &'static str,
) -> Setting {
    Setting {
        key,
        default,
        form,
        about,
    }
}

#[rustfmt::skip]
pub const SETTINGS: [Setting; 18] = [
    setting("dev", "worker", Form::OneOf(&["worker", "person"]), "Who does the work"),
    setting("qa", "rules", PLAYERS, "Who holds a leaf's pull request against its criteria"),
    setting("documenter", "rules", PLAYERS, "Who brings the docs up to date"),
    setting("reviewer", "rules", PLAYERS, "Who reviews the pull request of a cell or a root"),
    setting("pm", "rules", PLAYERS, "Who submits cells and roots, and merges subtasks"),
    setting("ci", "required", Form::OneOf(&["required", "none"]), "`none` declares that the repository has no CI"),
    setting("max-revisions", "3", Form::Count, "How often a task may be sent back before it blocks"),
    setting("merge", "squash", Form::OneOf(&["squash", "merge", "rebase"]), "How a pull request is merged, where the repository allows that"),
    setting("title", "[TASK-{root}:{task}] {title}", Form::Template(&["root", "task", "title"]), "A pull request's title"),
    setting("branch", "greenlit/task/{task}-{slug}", Form::Template(&["root", "!task", "slug"]), "A new task's branch"),
    setting("commit", "{message}", Form::Template(&["root", "task", "title", "!message"]), "A commit's message"),
    setting("labels", "", Form::Names, "Labels for each pull request"),
    setting("reviewers", "", Form::Names, "Accounts to ask for a review"),
    setting("draft", "no", YES_OR_NO, "Open pull requests as drafts"),
    setting("sign-commits", "no", YES_OR_NO, "Sign commits as `git commit -S` would"),
    setting("sign-off", "no", YES_OR_NO, "End each commit's message as `git commit -s` would"),
    setting("authorised", "", Form::Names, "Accounts whose comments and labels count; if none, those that can push"),
    setting("watch", "yes", YES_OR_NO, "Under `serve` or `tick`, answer reviews, red CI and conflicts"),
];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hosting {
    pub site: Site,
    /// The variable that may hold this site's token.
    pub token_env: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ladder {
    /// The head rung first.
    pub rungs: Vec<String>,
    pub job: PathBuf,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Team {
    settings: BTreeMap<String, String>,
    /// `None` for the forge `local`.
    pub forge: Option<Hosting>,
    /// The owner has chosen the forge `local`, so none is looked for.
    #[serde(rename = "isLocal", skip_serializing_if = "std::ops::Not::not")]
    pub is_local: bool,
    pub ladder: Option<Ladder>,
}

impl Team {
    pub fn of(home: &Home, repo: &Repo) -> Result<Self> {
        json_file::load(TeamFolder(home.team_folder(repo)).team())
    }

    /// The texts before and after the message in a commit of a task with this id and title.
    pub(crate) fn commit_template(
        &self,
        (root, task): (&str, &str),
        title: &str,
    ) -> (String, String) {
        let values = [
            ("root", root),
            ("task", task),
            ("title", title),
            ("message", "\0"),
        ];
        let filled = self.fill("commit", &values);
        let (before, after) = filled.split_once('\0').unwrap_or_default();
        (before.to_owned(), after.replace('\0', ""))
    }

    /// For a run's commit. The template's `{task}` and `{root}` are then the run.
    pub fn wording(&self, state: &RunState) -> Wording {
        let run = state.request.run.as_str();
        let title = text::one_line(
            state
                .request
                .job
                .goal
                .trim()
                .lines()
                .next()
                .unwrap_or_default(),
            120,
        );
        Wording {
            message: None,
            template: self.commit_template((run, run), &title),
            signs: self.is_on("sign-commits"),
            signs_off: self.is_on("sign-off"),
            is_for_a_forge: false,
        }
    }

    pub fn get(&self, key: &str) -> &str {
        let default = SETTINGS
            .iter()
            .find(|setting| setting.key == key)
            .map_or("", |setting| setting.default);
        self.settings.get(key).map_or(default, String::as_str)
    }

    /// `None` brings the default back.
    pub(crate) fn set(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        let key = key
            .to_ascii_lowercase()
            .replace('_', "-")
            .replace("authorized", "authorised");
        let Some(setting) = SETTINGS.iter().find(|setting| setting.key == key) else {
            return Err(Error::refused(
                format!("`{key}` is not a setting"),
                "`greenlit team` lists them",
            ));
        };
        let value = value
            .map(|value| setting.form.read(value.trim()))
            .transpose();
        let value = value
            .map_err(|remedy| Error::refused(format!("that is not a value for `{key}`"), remedy))?;
        self.settings.remove(&key);
        self.settings.extend(value.map(|value| (key, value)));
        Ok(())
    }

    pub fn player(&self, role: Role) -> Player {
        match self.get(&role.to_string()) {
            "rules" => Player::Rules,
            "worker" => Player::Worker,
            _ => Player::Person,
        }
    }

    /// Unless the owner has said that the repository has none.
    pub fn has_ci(&self) -> bool {
        self.get("ci") != "none"
    }

    /// Whether it is the owner's choice, and not the default.
    pub(crate) fn is_set(&self, key: &str) -> bool {
        self.settings.contains_key(key)
    }

    /// Whether a person works on subtasks, or reviews them.
    pub fn has_a_person(&self) -> bool {
        [Role::Dev, Role::Qa, Role::Documenter, Role::Pm]
            .into_iter()
            .any(|role| self.player(role) == Player::Person)
    }

    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.get(key) == "yes"
    }

    pub(crate) fn names(&self, key: &str) -> Vec<String> {
        self.get(key)
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect()
    }

    pub(crate) fn max_revisions(&self) -> u32 {
        self.get("max-revisions").parse().unwrap_or(0)
    }

    pub(crate) fn method(&self) -> Method {
        match self.get("merge") {
            "merge" => Method::Merge,
            "rebase" => Method::Rebase,
            _ => Method::Squash,
        }
    }

    /// In one pass, so that braces in a value stay text.
    pub(crate) fn fill(&self, key: &str, values: &[(&str, &str)]) -> String {
        let mut parts = self.get(key).split('{');
        let start = parts.next().unwrap_or_default().to_owned();
        parts
            .filter_map(|part| part.split_once('}'))
            .fold(start, |text, (name, rest)| {
                text + values
                    .iter()
                    .find(|(known, _)| *known == name)
                    .map_or("", |(_, value)| value)
                    + rest
            })
    }
}

impl Form {
    /// The error says what would do.
    fn read(&self, value: &str) -> std::result::Result<String, String> {
        let word = value.to_ascii_lowercase();
        match self {
            _ if value.len() > 1000 || value.contains(|c: char| c.is_control() && c != '\n') => {
                Err("give up to 1,000 bytes of text".into())
            }
            Self::OneOf(words) => {
                let word = match &*word {
                    "true" | "on" => "yes",
                    "false" | "off" => "no",
                    word => word,
                };
                words
                    .contains(&word)
                    .then(|| word.to_owned())
                    .ok_or_else(|| format!("give {}", words.join(" or ")))
            }
            Self::Count
                if value
                    .parse()
                    .is_ok_and(|count: u32| count <= MOST_REVISIONS) =>
            {
                Ok(word)
            }
            Self::Count => Err(format!("give a number up to {MOST_REVISIONS}")),
            Self::Names => Ok(value
                .split([',', '\n'])
                .map(|name| name.trim().trim_start_matches('@'))
                .collect::<Vec<_>>()
                .join(", ")),
            Self::Template(names) => {
                let shown: Vec<String> = names
                    .iter()
                    .map(|name| format!("{{{}}}", name.trim_start_matches('!')))
                    .collect();
                let rest = shown
                    .iter()
                    .fold(value.to_owned(), |rest, name| rest.replace(name, " "));
                match names
                    .iter()
                    .zip(&shown)
                    .find(|(name, shown)| name.starts_with('!') && !value.contains(*shown))
                {
                    Some((_, needed)) => Err(format!("it must hold {needed}")),
                    None if value.is_empty() || rest.contains(['{', '}']) => {
                        Err(format!("its placeholders are {}", shown.join(", ")))
                    }
                    None => Ok(value.to_owned()),
                }
            }
        }
    }
}
