//! The modules that a new Python file could take the place of.

use std::path::{Path, PathBuf};

use crate::census::Imports;

/// Python programs that `-m` would take from the current folder first.
#[rustfmt::skip]
const TOOLS: &[&str] = &[
    "pytest", "_pytest", "pluggy", "unittest", "doctest", "coverage", "mypy", "pyright", "ruff", "flake8", "pylint", "black",
    "tox", "nox", "pip", "venv",
];

impl Imports {
    /// With those that a stage's commands could import before any hook has run.
    pub fn with_tools(mut self, commands: &str, workdir: &Path) -> Self {
        if commands.contains("python") || !self.names.is_empty() {
            self.names
                .extend(TOOLS.iter().map(|name| (*name).to_owned()));
            self.roots.insert(workdir.to_owned());
        }
        self
    }

    /// Whether a new file would be imported in place of a module, other than one at a path that
    /// `is_the_projects`.
    pub fn is_shadowed_by(&self, path: &Path, is_the_projects: impl Fn(&Path) -> bool) -> bool {
        let is_module = path
            .extension()
            .is_some_and(|extension| ["py", "pyc", "so"].iter().any(|known| extension == *known));
        let shadows_in = |root: &PathBuf| {
            let Some(top) = path
                .strip_prefix(root)
                .ok()
                .and_then(|rest| rest.iter().next()?.to_str())
            else {
                return false;
            };
            let name = top.split('.').next().unwrap_or_default();
            let forms = |root: &PathBuf| [root.join(name), root.join(format!("{name}.py"))];
            self.names.contains(name)
                && !self
                    .roots
                    .iter()
                    .flat_map(forms)
                    .any(|form| is_the_projects(&form))
        };
        is_module && self.roots.iter().any(shadows_in)
    }
}
