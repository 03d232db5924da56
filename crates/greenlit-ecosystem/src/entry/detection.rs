//! How a kind of project is usually set up and tested, judged from its committed files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use greenlit_sandbox::Variables;

use crate::stated::Stated;

pub struct Detection {
    /// What a person calls the projects that it finds.
    pub title: &'static str,
    /// Globs, from the folder, for the files whose text it needs.
    pub reads: &'static [&'static str],
    /// `None` for a folder that is no such project.
    pub recipe: fn(&Folder<'_>) -> Option<Recipe>,
    /// Whether it counts only where no other kind is found, nor an earlier one like it.
    pub is_last_resort: bool,
}

/// A project's `setup` and its check.
pub struct Recipe {
    pub name: &'static str,
    pub setup: Option<String>,
    pub check: String,
    /// What the check leads to, where that is a script of the project's.
    pub script: String,
    /// If there are any, its setup serves only a command that has one of these words.
    pub only_for: &'static [&'static str],
    /// The setup for a check of the user's that makes its environment in a way of its own.
    pub setup_for: fn(&str) -> Option<String>,
    /// The linters and type checkers that the project itself uses, and that `setup` installs.
    pub checkers: Vec<Checker>,
}

/// A stage that may find no more than it does at the seed.
pub struct Checker {
    pub name: &'static str,
    /// It changes no file.
    pub cmd: String,
    /// A pattern, with no group, for a line that reports one finding.
    pub finding: &'static str,
}

impl Recipe {
    pub fn new(name: &'static str, setup: Option<&str>, check: &str) -> Self {
        Self {
            name,
            setup: setup.map(str::to_owned),
            check: check.to_owned(),
            script: String::new(),
            only_for: &[],
            setup_for: |_| None,
            checkers: Vec::new(),
        }
    }

    /// Itself with the setup that these checks of the user's need, if it has any for them.
    pub fn for_checks(mut self, checks: &[String]) -> Option<Self> {
        let own: Vec<String> = checks
            .iter()
            .filter_map(|check| (self.setup_for)(check))
            .collect();
        if own.is_empty() {
            return self.serves(checks).then_some(self);
        }
        let usual = self.setup.take().filter(|_| self.serves(checks));
        self.setup = Some(
            usual
                .into_iter()
                .chain(own)
                .collect::<Vec<_>>()
                .join(" && "),
        );
        self.checkers.clear();
        Some(self)
    }

    /// Whether its setup is of use to checks that the user chose.
    pub fn serves(&self, checks: &[String]) -> bool {
        self.only_for.is_empty()
            || checks
                .iter()
                .any(|check| self.only_for.iter().any(|word| check.contains(word)))
    }
}

/// A folder of a repository, which may be a project.
pub struct Folder<'a> {
    /// All the repository's files, from its root.
    pub(crate) files: &'a [PathBuf],
    pub(crate) dir: &'a Path,
    /// By the path from `dir`.
    pub(crate) texts: BTreeMap<PathBuf, String>,
    pub(crate) stated: Vec<Stated>,
    pub(crate) variables: &'a Variables,
}

impl Folder<'_> {
    pub fn is_root(&self) -> bool {
        self.dir.as_os_str().is_empty()
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains(&self.dir.join(path))
    }

    /// The text of a file that [`Detection::reads`] names, if it is there.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.texts.get(Path::new(path)).map(String::as_str)
    }

    /// Its files at any depth, each by its path from here.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files
            .iter()
            .filter_map(|path| path.strip_prefix(self.dir).ok())
    }

    /// The commands that the project says it runs here, the most telling source first.
    pub fn stated(&self) -> &[Stated] {
        &self.stated
    }

    /// The names of the files in it, at any depth.
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.paths().filter_map(|path| path.file_name()?.to_str())
    }

    /// Those of these files that the nearest folder with any of them has, from here up to the root.
    pub fn nearest(&self, names: &[&'static str]) -> Vec<&'static str> {
        let found_in = |dir: &Path| {
            names
                .iter()
                .copied()
                .filter(|name| self.files.contains(&dir.join(name)))
                .collect()
        };
        self.dir
            .ancestors()
            .map(found_in)
            .find(|found: &Vec<_>| !found.is_empty())
            .unwrap_or_default()
    }

    /// Whether a program is on this machine's `PATH`.
    pub fn can_run(&self, program: &str) -> bool {
        self.variables.which(program).is_some()
    }
}
