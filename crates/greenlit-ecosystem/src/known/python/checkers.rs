//! The linters, formatters and type checkers that a Python project runs.

use super::environments::Environment;
use super::project::{Project, quoted};
use crate::entry::Checker;
use crate::pattern;

/// As in `a.py:1:2: F401`, or the arrow of a longer report.
const AT_A_PLACE: &str = r"^\S+:\d+:\d+: |^\s*--> \S+:\d+:\d+";
/// Options that take the next word.
#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "--select", "--ignore", "--extend-select", "--extend-ignore", "--exclude", "--config", "--config-file", "--max-line-length",
    "--max-complexity", "--line-length", "-l", "-p", "-m", "--package", "--project", "--python-version", "--target-version",
];
/// Options that choose what is checked, and neither change a file nor how a finding is printed.
#[rustfmt::skip]
const ALONE: &[&str] = &[
    "--strict", "--ignore-missing-imports", "--check-untyped-defs", "--disallow-untyped-defs", "--explicit-package-bases",
    "--preview", "-S", "--skip-string-normalization",
];

struct Known {
    name: &'static str,
    program: &'static str,
    /// The word after the program's name, for one that has several jobs.
    verb: Option<&'static str>,
    /// Its ids in pre-commit. A type checker has other packages there, and so other findings.
    hooks: &'static [&'static str],
    options: &'static str,
    finding: &'static str,
}

#[rustfmt::skip]
const KNOWN: &[Known] = &[
    Known { name: "ruff", program: "ruff", verb: Some("check"), hooks: &["ruff", "ruff-check"],
        options: "check --no-fix --extend-exclude .venv", finding: AT_A_PLACE },
    Known { name: "ruff-format", program: "ruff", verb: Some("format"), hooks: &["ruff-format"],
        options: "format --check", finding: r"^Would reformat: |^\S+:\d+:\d+: |^\s*--> \S+:\d+:\d+" },
    Known { name: "flake8", program: "flake8", verb: None, hooks: &["flake8"],
        options: "--extend-exclude .venv", finding: AT_A_PLACE },
    Known { name: "black", program: "black", verb: None, hooks: &["black", "black-jupyter"],
        options: "--check --force-exclude '/\\.venv/'", finding: "^would reformat |^error: cannot " },
    Known { name: "mypy", program: "mypy", verb: None, hooks: &[], options: "", finding: r"^\S+: error: " },
    Known { name: "pyright", program: "pyright", verb: None, hooks: &[], options: "", finding: r":\d+:\d+ - error: " },
];

/// Each checker, with a command that needs the virtualenv on `PATH`, and the package to install.
pub fn of(project: &Project<'_>, environments: &[Environment]) -> Vec<(Checker, String)> {
    let checker = |known: &Known| {
        let commands = environments.iter().flat_map(|one| &one.commands);
        let mut stated = commands.filter_map(|command| command.arguments_of(known.program));
        let is_hooked = |id: &&str| pre_commit_revision(project, id).is_some();
        let mut arguments = stated
            .find_map(|words| known.arguments(words, project))
            .or_else(|| known.hooks.iter().any(is_hooked).then(Vec::new))?;
        let names_files = arguments
            .iter()
            .any(|word| !word.starts_with('-') && is_path(word, project));
        if known.program == "black" && !names_files {
            arguments.push(".".into());
        }
        let parts = [known.program, known.options, &quoted(&arguments)];
        let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        let checker = Checker {
            name: known.name,
            cmd: parts.join(" "),
            finding: known.finding,
        };
        Some((checker, known.requirement(project)))
    };
    KNOWN.iter().filter_map(checker).collect()
}

fn is_path(word: &str, project: &Project<'_>) -> bool {
    matches!(word, "." | "./") || project.holds(word.trim_start_matches("./"))
}

impl Known {
    /// `None` for another job of the program's, or for files that are not here.
    fn arguments(&self, words: &[String], project: &Project<'_>) -> Option<Vec<String>> {
        let mut words = words.iter().peekable();
        let verb =
            words.next_if(|word| self.verb.is_some() && matches!(&***word, "check" | "format"));
        if self
            .verb
            .is_some_and(|own| own != verb.map_or("check", String::as_str))
        {
            return None;
        }
        let mut kept = Vec::new();
        let mut follows_unknown = false;
        while let Some(word) = words.next() {
            let name = word.split('=').next().unwrap_or_default();
            if name == "--version" {
                return None;
            } else if WITH_VALUE.contains(&&**word) {
                kept.extend([word, words.next()?]);
            } else if WITH_VALUE.contains(&name) || ALONE.contains(&name) || is_path(word, project)
            {
                kept.push(word);
            } else if !word.starts_with('-') && !follows_unknown {
                return None;
            }
            follows_unknown = word.starts_with('-') && kept.last() != Some(&word);
        }
        let is_known = kept.iter().all(|word| !word.contains('$'));
        is_known.then(|| kept.into_iter().cloned().collect())
    }

    /// ruff and black change their minds from one version to the next, and install anywhere.
    fn requirement(&self, project: &Project<'_>) -> String {
        let locked = || {
            let entry = pattern(&format!(
                r#"(?m)^name = "{}"\r?\nversion = "([\d.]+)""#,
                self.program
            ));
            let mut locks = ["uv.lock", "poetry.lock", "pdm.lock"].into_iter();
            locks.find_map(|lock| Some(entry.captures(project.text(lock))?.get(1)?.as_str()))
        };
        let hooked = || {
            let same = KNOWN.iter().filter(|other| other.program == self.program);
            let revision = (same.flat_map(|other| other.hooks))
                .find_map(|id| pre_commit_revision(project, id))?;
            let version = revision.trim_start_matches('v');
            let is_version =
                version.contains('.') && version.chars().all(|c| c.is_ascii_digit() || c == '.');
            // Before that, ruff had neither of its verbs.
            (is_version && !version.starts_with("0.0.")).then_some(version)
        };
        match self.program {
            "ruff" | "black" => match hooked().or_else(locked) {
                Some(version) => format!("{}=={version}", self.program),
                None => self.program.into(),
            },
            // Otherwise it downloads Node when it first runs.
            "pyright" => "pyright[nodejs]".into(),
            program => program.into(),
        }
    }
}

/// The `rev` of the repository that a hook of pre-commit's is from.
fn pre_commit_revision<'a>(project: &'a Project<'_>, hook: &str) -> Option<&'a str> {
    let mut revision = "";
    for line in project.text(".pre-commit-config.yaml").lines() {
        let mut words = line.split_whitespace().filter(|word| *word != "-");
        match (
            words.next(),
            words.next().map(|value| value.trim_matches(['"', '\''])),
        ) {
            (Some("repo:"), _) => revision = "",
            (Some("rev:"), Some(value)) => revision = value,
            (Some("id:"), Some(id)) if id == hook => return Some(revision),
            _ => {}
        }
    }
    None
}
