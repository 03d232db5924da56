//! Which programs a stage's commands use.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use greenlit_sandbox::Variables;
use regex::Regex;
use regex::bytes::RegexSet;

use crate::census::RunnerName;
use crate::entry::{Ecosystem, Launcher, Role, Tool};
use crate::known::ALL;
use crate::{pattern, reports, stated};

static NAMES: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(all().map(|(_, tool)| tool.as_a_word())).expect("valid patterns")
});
static INTERPRETERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("^(?:{})$", joined(|entry| entry.interpreters))));
static INSTALLERS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"^(?:\w+=\S* +)*(?:\S*/)?(?:{})(?:[^$`<>']|'[^']*')*$",
        joined(|entry| entry.packages.installers)
    ))
});

fn all() -> impl Iterator<Item = (&'static Ecosystem, &'static Tool)> {
    ALL.iter()
        .flat_map(|entry| entry.tools.iter().map(move |tool| (*entry, tool)))
}

/// The patterns that all the entries have in one field, as alternatives.
pub(crate) fn joined(field: fn(&Ecosystem) -> &'static [&'static str]) -> String {
    ALL.iter()
        .flat_map(|entry| field(entry))
        .copied()
        .collect::<Vec<_>>()
        .join("|")
}

/// The tools that these commands name, and those, other than checkers, that come with a runner that
/// reported.
pub fn in_use(commands: &str, runners: &BTreeSet<RunnerName>) -> Vec<&'static Tool> {
    let named = NAMES.matches(commands.as_bytes());
    let entries = runners
        .iter()
        .filter_map(|name| reports::entry_named(name.as_str()));
    let reported: Vec<&Ecosystem> = entries
        .flat_map(|entry| [Some(entry), entry.language])
        .flatten()
        .collect();
    let is_used = |(at, (entry, tool)): &(usize, (&Ecosystem, &Tool))| {
        named.matched(*at)
            || (tool.role != Role::Checks
                && reported.iter().any(|other| std::ptr::eq(*other, *entry)))
    };
    all()
        .enumerate()
        .filter(is_used)
        .map(|(_, (_, tool))| tool)
        .collect()
}

/// Whether these commands name a runner whose report greenlit reads.
pub fn names_a_runner(commands: &str) -> bool {
    let named = NAMES.matches(commands.as_bytes());
    all().enumerate().any(|(at, (entry, tool))| {
        named.matched(at) && tool.role == Role::Tests && entry.runner.is_some()
    })
}

/// A sentence on how to install a program, where that is known.
pub fn how_to_get(program: &str) -> Option<String> {
    let mut known = ALL.iter().flat_map(|entry| entry.programs);
    let (_, how) = known.find(|(name, _)| *name == program)?;
    Some(format!("To get it, {}.", how.trim_end_matches('.')))
}

/// A line for each program of a known ecosystem that these shell lines start, and that this machine
/// lacks. After a command that sets `PATH` or installs programs, nothing is sure.
pub fn missing<'a>(
    lines: impl Iterator<Item = &'a str>,
    variables: &Variables,
) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for line in lines {
        let commands = stated::commands(line).into_iter();
        let moves_the_path = |word: &String| {
            word.starts_with("PATH=") || word.ends_with("/activate") || word == "corepack"
        };
        for words in commands.take_while(|words| !words.iter().any(moves_the_path)) {
            let program = words.iter().find(|word| !word.contains('='));
            let absent = program.filter(|program| variables.which(program).is_none());
            found.extend(absent.and_then(|program| {
                Some(format!(
                    "`{program}` is not on PATH. {}",
                    how_to_get(program)?
                ))
            }));
        }
    }
    found
}

/// Whether a program runs the next word, options aside.
pub fn is_interpreter(program: &str) -> bool {
    INTERPRETERS.is_match(program)
}

/// Whether a command installs what manifests name, and looks through the project only to find
/// packages to link to.
pub fn only_installs(command: &str) -> bool {
    INSTALLERS.is_match(command)
}

pub fn launcher(program: &str) -> Option<&'static Launcher> {
    ALL.iter()
        .filter_map(|entry| entry.launcher.as_ref())
        .find(|launcher| launcher.programs.contains(&program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_is_named_by_a_whole_word() {
        let examples = |command| {
            in_use(command, &[].into())
                .iter()
                .filter_map(|tool| Some(tool.markers.as_ref()?.example))
                .collect::<Vec<_>>()
        };
        assert_eq!(examples(".venv/bin/mypy --strict src"), ["# type: ignore"]);
        assert_eq!(
            examples("env RUSTFLAGS=-Dwarnings cargo test"),
            ["#[allow(...)]"]
        );
        assert!(examples("cargo test truffle && cat mypy.txt").is_empty());
    }

    #[test]
    fn a_command_that_could_do_more_than_install_is_not_taken_for_an_installer() {
        for command in [
            ".venv/bin/pip install -e '.[test]'",
            "pip install 'pytest>=7'",
            "npm ci --offline",
            "CI=1 yarn",
            "uv sync --frozen",
        ] {
            assert!(only_installs(command), "{command}");
        }
        for command in [
            "yarn build",
            "npm run gen",
            "pip install $(ls libs)",
            "cargo build",
            "npm ci >gen.txt",
        ] {
            assert!(!only_installs(command), "{command}");
        }
    }
}
