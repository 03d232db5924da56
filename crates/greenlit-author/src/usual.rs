//! The repository's own `greenlit.toml`, which gives a proposed job its setup and its checks.

use std::path::{Path, PathBuf};

use greenlit_core::job::{Job, Kind};
use greenlit_error::Result;
use greenlit_fs::At;
use greenlit_git::Repo;
use greenlit_trust::JobFile;
use toml::{Table, Value};

pub const FILE: &str = "greenlit.toml";
const TAKEN: [&str; 6] = [
    "service",
    "protect",
    "unprotect",
    "quarantine",
    "tolerate",
    "ci",
];
/// What opens the user's machine is theirs to give, and never a repository's.
const GRANTS: [&str; 5] = ["env", "read", "carry", "hostPorts", "hostSockets"];

pub struct Usual {
    path: PathBuf,
    pub(crate) job: Job,
    /// Those that run a command, each as a plain check.
    pub(crate) checks: Vec<Table>,
}

impl Usual {
    /// The nearest, from `dir` up to the root. One that runs no command is for some other work.
    pub fn find(repo: &Repo, dir: &Path) -> Result<Option<Self>> {
        let dir = dir.canonicalize().at(dir)?;
        let folders = dir
            .ancestors()
            .take_while(|folder| folder.starts_with(repo.root()));
        let Some(path) = folders
            .map(|folder| folder.join(FILE))
            .find(|path| path.is_file())
        else {
            return Ok(None);
        };
        let job = JobFile::load_close(&path)?.job;
        let written = job.document()["close"].as_array().into_iter().flatten();
        let checks = job
            .close
            .iter()
            .zip(written)
            .filter_map(|(stage, written)| {
                let mut check = Table::try_from(written).ok()?;
                match stage.kind {
                    _ if stage.is_hidden() => return None,
                    Kind::NewTests => _ = check.remove("kind"),
                    Kind::Command | Kind::NoRegressions | Kind::Count(_) => {}
                    _ => return None,
                }
                Some(check)
            });
        let checks: Vec<Table> = checks.collect();
        Ok((!checks.is_empty()).then_some(Self { path, job, checks }))
    }

    /// What the checks depend on. A list is added to the one that is there.
    pub(crate) fn add_to(&self, document: &mut Table) {
        for key in TAKEN {
            match (
                document.get_mut(key),
                Value::try_from(&self.job.document()[key]),
            ) {
                (Some(Value::Array(own)), Ok(Value::Array(more))) => {
                    let more: Vec<Value> = more
                        .into_iter()
                        .filter(|item| !own.contains(item))
                        .collect();
                    own.extend(more);
                }
                (None, Ok(value)) => _ = document.insert(key.into(), value),
                _ => {}
            }
        }
    }

    /// What the person is told before they sign `proposed`.
    pub fn notice(&self, proposed: &Job) -> String {
        let lacks = |key: &&str| {
            self.job.document().get(key).is_some() && proposed.document().get(key).is_none()
        };
        let left: Vec<String> = GRANTS
            .into_iter()
            .filter(lacks)
            .map(|key| format!("`{key}`"))
            .collect();
        let mut text = format!(
            "Setup and checks are those of {}, unless you gave others.",
            self.path.display()
        );
        if !left.is_empty() {
            text += &format!(
                "\nIts {} would open your machine, and is not taken. Options such as --env give that.",
                left.join(" and ")
            );
        }
        text
    }
}
