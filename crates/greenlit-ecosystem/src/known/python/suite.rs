//! The command that runs a project's tests, with those of its own arguments that choose them.

use std::path::Path;

use super::environments::Environment;
use super::project::{Project, quoted};
use crate::paths;
use crate::stated::Stated;

/// Options of pytest's that take a value, and that say which tests run and how.
#[rustfmt::skip]
const KEPT: &[&str] = &[
    "--ignore", "--ignore-glob", "--deselect", "--doctest-glob", "--import-mode", "--asyncio-mode", "--ds", "-c", "-o", "-p",
    "-W", "-k", "-m",
];
/// Those that take a value, and are about reports or speed.
#[rustfmt::skip]
const DROPPED: &[&str] = &[
    "--cov", "--cov-report", "--cov-config", "--cov-fail-under", "--cov-context", "-n", "--numprocesses", "--dist", "--junitxml",
    "--junit-xml", "--tb", "--durations", "--timeout", "--maxfail", "--basetemp", "--rootdir", "--color", "--reruns", "-r",
    "--capture", "--log-level", "--log-cli-level", "--html",
];
const MOST_NAMED_FILES: usize = 20;

pub enum Suite {
    Pytest(Selection),
    /// What follows `python`.
    Python(Vec<String>),
}

#[derive(Clone, Default)]
pub struct Selection {
    options: Vec<String>,
    /// None means all that pytest finds.
    paths: Vec<String>,
}

impl Suite {
    /// `None` for a project with no tests.
    pub fn of(project: &Project<'_>, environments: &[Environment]) -> Option<Self> {
        let for_tests = environments.iter().filter(|one| one.is_for_tests);
        let commands = || for_tests.clone().flat_map(|one| &one.commands);
        let by_python = commands().find_map(|command| python_arguments(command, project));
        let selections: Vec<Selection> = commands()
            .filter_map(|command| Selection::read(pytest_arguments(command)?, project))
            .collect();
        if let (Some(words), []) = (by_python, &selections[..]) {
            return Some(Self::Python(words));
        }
        let mut selection = Selection::widest(&selections, project);
        let finds_tests = project.test_files().next().is_some()
            || project.pytest_setting("python_files").is_some();
        if finds_tests || !selection.paths.is_empty() {
            return Some(Self::Pytest(selection));
        }
        let is_lone = |path: &&Path| path.ends_with("test.py") || path.ends_with("tests.py");
        let lone = project.folder.paths().filter(is_lone);
        selection.paths = (lone.take(MOST_NAMED_FILES))
            .map(|path| format!("./{}", path.display()))
            .filter(|path| match project.folder.text(&path[2..]) {
                Some(text) => text.contains("def test"),
                None => project.folder.has("pyproject.toml") || project.folder.has("setup.py"),
            })
            .collect();
        (!selection.paths.is_empty()).then_some(Self::Pytest(selection))
    }

    /// What follows the name of the program.
    pub fn arguments(&self) -> String {
        match self {
            Self::Pytest(Selection { options, paths }) => quoted(options.iter().chain(paths)),
            Self::Python(words) => quoted(words),
        }
    }
}

/// Whether a command runs tests in a way that is known here.
pub fn is_run_by(command: &Stated, project: &Project<'_>) -> bool {
    pytest_arguments(command).is_some() || python_arguments(command, project).is_some()
}

fn pytest_arguments(command: &Stated) -> Option<&[String]> {
    let only_names = |word: &String| ["tox", "nox", "--version", "show"].contains(&&**word);
    let arguments = command.arguments_of("pytest");
    (arguments.or(command.arguments_of("py.test")))
        .filter(|_| !command.words.iter().any(only_names))
}

/// For unittest, and for a file of tests that is run as a script.
fn python_arguments(command: &Stated, project: &Project<'_>) -> Option<Vec<String>> {
    let is_python = |word: &String| word.starts_with("python") || word == "coverage";
    let start = command.words.iter().position(is_python)?;
    let words = &command.words[start + 1..];
    let is_script = |word: &String| {
        let name = word.rsplit('/').next().unwrap_or_default();
        ["test.py", "tests.py", "runtests.py", "run_tests.py"].contains(&name)
            && project.folder.has(word.trim_start_matches("./"))
    };
    let as_module = words.windows(2).position(|pair| pair == ["-m", "unittest"]);
    let words = &words[as_module.or_else(|| words.iter().position(is_script))?..];
    let is_known = |word: &&String| !word.contains(['$', '>', '*']);
    Some(words.iter().take_while(is_known).cloned().collect())
}

impl Selection {
    /// `None` where it names something that is not in the repository.
    fn read(arguments: &[String], project: &Project<'_>) -> Option<Self> {
        let mut selection = Self::default();
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next().filter(|word| !word.contains('>')) {
            let joined = word.split_once('=').filter(|_| word.starts_with("--"));
            let name = joined.map_or(&**word, |(name, _)| name);
            if KEPT.contains(&name) || DROPPED.contains(&name) {
                let value = joined.map(|(_, value)| value);
                let value = value.or_else(|| Some(words.next_if(|next| !next.starts_with('-'))?));
                // A job that picks a few tests is one of several.
                let is_kept = |value: &&str| {
                    KEPT.contains(&name)
                        && !value.contains('$')
                        && (!matches!(name, "-k" | "-m") || value.starts_with("not "))
                };
                let kept = value.filter(is_kept).map(|value| [name, value]);
                (selection.options).extend(kept.into_iter().flatten().map(str::to_owned));
            } else if matches!(name, "--doctest-modules" | "--strict-markers") {
                selection.options.push(word.clone());
            } else if !word.starts_with('-') && !word.contains('$') {
                selection.paths.push(path_of(word, project)?);
            }
        }
        Some(selection)
    }

    fn has_doctests(&self) -> bool {
        self.options
            .iter()
            .any(|word| word.starts_with("--doctest"))
    }

    /// One that runs what any of these does.
    fn widest(all: &[Self], project: &Project<'_>) -> Self {
        let first = all.iter().find(|one| one.has_doctests()).or(all.first());
        let mut widest = first.cloned().unwrap_or_default();
        if widest.paths.is_empty() {
            return widest;
        }
        let has_tests = |path: &String| {
            paths::is_test(path.as_ref()) || project.test_files().any(|file| file.starts_with(path))
        };
        let mut wanted: Vec<String> = all.iter().flat_map(|one| one.paths.clone()).collect();
        if all.iter().any(|one| one.paths.is_empty()) || !wanted.iter().any(has_tests) {
            if !widest.has_doctests() {
                widest.paths.clear();
                return widest;
            }
            // With no paths, every script in the repository would be imported for its doctests.
            let tops = project.test_files().filter_map(|file| file.iter().next());
            wanted.extend(tops.map(|top| format!("./{}", top.display())));
        }
        widest.paths.clear();
        for path in wanted {
            let path = path
                .strip_prefix("./")
                .filter(|rest| !rest.starts_with('-'))
                .unwrap_or(&path);
            if !widest
                .paths
                .iter()
                .any(|known| Path::new(path).starts_with(known))
            {
                widest
                    .paths
                    .retain(|known| !Path::new(known).starts_with(path));
                widest.paths.push(path.to_owned());
            }
        }
        widest
    }
}

/// The file or folder that a word means, which may be the name of an installed package.
fn path_of(word: &str, project: &Project<'_>) -> Option<String> {
    let path = word.split("::").next().unwrap_or_default();
    let path = path
        .split('*')
        .next()
        .filter(|start| *start != path)
        .map_or(path, |start| {
            start.rsplit_once('/').map_or("", |(folder, _)| folder)
        });
    let path = path.trim_start_matches("./").trim_end_matches('/');
    if matches!(path, "" | ".") {
        return Some(".".into());
    }
    let package = path.replace('.', "/");
    [
        path.to_owned(),
        format!("src/{path}"),
        format!("src/{package}"),
        package,
    ]
    .into_iter()
    .find(|path| project.holds(path))
}
