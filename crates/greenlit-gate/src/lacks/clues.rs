//! The lines of a stage's output that may speak of its surroundings. Whether they do is for the
//! machine and the repository to say.

use std::sync::LazyLock;

use greenlit_ecosystem::output::NO_MODULE;
use regex::Regex;

use crate::pattern;

const MOST_CLUES: usize = 200;

static NO_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"([A-Za-z][\w+-]*(?:\.\d+)?)";
    pattern(
        &[
            format!(r"(?:sh|\.\w+|/\w+): (?:line )?(?:\d+: )?{name}: (?:command )?not found"),
            format!(r"(?:env|make(?:\[\d+\])?): ['‘]?{name}['’]?: No such file"),
            format!(r#"spawn(?:Sync)? {name} ENOENT"#),
            format!(r#"(?:exec: |Cannot run program )"{name}""#),
        ]
        .join("|"),
    )
});
static NO_FILE_OR_PROGRAM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"FileNotFoundError: .*: '([A-Za-z][\w+-]*)'$"));
static FROM_A_SHELL_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(?:\S*/)?(?:ba|da)?sh: "));
static NO_PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)No such file|ENOENT|EACCES|Permission denied|Operation not permitted|can(?:no|')t (?:open|find|load)|failed to (?:read|open)|does not exist|NoSuchFile",
    )
});
static READ_ONLY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)Read-only file system|EROFS"));
static PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"['‘`]([^'’`\n]+)['’`]|"([^"\n]+)"|([\w.~@+-]*[/.][\w./@+-]*\w)"#));
static REFUSED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)Connection refused|ECONNREFUSED"));
static OFFLINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)Temporary failure in name resolution|EAI_AGAIN|Could not resolve host|UnknownHostException|Network is unreachable|ENETUNREACH|dial tcp: lookup",
    )
});
static NO_BRANCH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"fatal: (?:ambiguous argument|bad revision|Not a valid object name) '?([A-Za-z][\w/-]*(?:\.\w[\w/-]*)*)",
    )
});

static NO_REGISTRY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)Name or service not known|ENOTFOUND|Unknown host|no such host|NU1301|Could not (?:reach host|fetch specs)|Could not transfer artifact",
    )
});

/// Whether a line of an installer's says that it could not reach a host.
pub fn reaches_no_host(line: &str) -> bool {
    OFFLINE.is_match(line) || NO_REGISTRY.is_match(line)
}

#[derive(Debug, PartialEq)]
pub enum Clue<'a> {
    Module(&'a str),
    Program(&'a str),
    /// A name that a script called. It may be a function that is yet to be written.
    Command(&'a str),
    Path(&'a str),
    ReadOnly(&'a str),
    Branch(&'a str),
    /// These two have the words that say so.
    Refused(&'a str),
    Offline(&'a str),
}

fn named<'a>(pattern: &'a Regex, line: &'a str) -> impl Iterator<Item = &'a str> {
    let matches = pattern.captures_iter(line);
    matches.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.as_str()))
}

/// Each with its line.
pub fn find(output: &str) -> Vec<(Clue<'_>, &str)> {
    let starts_programs = output.contains("subprocess.py");
    let mut clues = Vec::new();
    for line in output.lines() {
        let mut found = Vec::new();
        if READ_ONLY.is_match(line) {
            found.extend(
                named(&PATH, line)
                    .filter(|path| path.starts_with('/'))
                    .last()
                    .map(Clue::ReadOnly),
            );
        } else if NO_PATH.is_match(line) {
            found.extend(named(&PATH, line).map(Clue::Path));
        }
        let is_a_function = line.ends_with("not found") && !FROM_A_SHELL_LINE.is_match(line);
        found.extend(named(&NO_PROGRAM, line).map(if is_a_function {
            Clue::Command
        } else {
            Clue::Program
        }));
        found.extend(
            named(&NO_FILE_OR_PROGRAM, line)
                .filter(|_| starts_programs)
                .map(Clue::Program),
        );
        found.extend(
            named(&NO_MODULE, line)
                .filter(|name| !name.starts_with(['.', '/']))
                .map(Clue::Module),
        );
        found.extend(named(&NO_BRANCH, line).map(Clue::Branch));
        found.extend(
            REFUSED
                .find(line)
                .map(|words| Clue::Refused(words.as_str())),
        );
        found.extend(
            OFFLINE
                .find(line)
                .map(|words| Clue::Offline(words.as_str())),
        );
        for clue in found {
            if clues.len() < MOST_CLUES && clues.iter().all(|(known, _)| *known != clue) {
                clues.push((clue, line.trim()));
            }
        }
    }
    clues
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_words_give_the_name() {
        for (line, clue) in [
            ("/bin/sh: 1: pandoc: not found", Clue::Program("pandoc")),
            (
                "test/run.sh: line 3: jq: command not found",
                Clue::Command("jq"),
            ),
            (
                "make: gcc-14: No such file or directory",
                Clue::Program("gcc-14"),
            ),
            ("Error: spawn ffmpeg ENOENT", Clue::Program("ffmpeg")),
            (
                "exec: \"protoc\": executable file not found in $PATH",
                Clue::Program("protoc"),
            ),
            (
                "open ../data/a.csv: no such file or directory",
                Clue::Path("../data/a.csv"),
            ),
            (
                "Error: ENOENT: no such file or directory, open 'a b/c'",
                Clue::Path("a b/c"),
            ),
            (
                "OSError: [Errno 30] Read-only file system: '/opt/x'",
                Clue::ReadOnly("/opt/x"),
            ),
            (
                "fatal: ambiguous argument 'origin/v1.2...HEAD': unknown revision",
                Clue::Branch("origin/v1.2"),
            ),
            (
                "connect ECONNREFUSED 127.0.0.1:5432",
                Clue::Refused("ECONNREFUSED"),
            ),
        ] {
            assert!(
                find(line).contains(&(clue, line)),
                "{line}: {:?}",
                find(line)
            );
        }
        assert_eq!(
            find("AssertionError: 404: user: not found\nexpected 1, got 2"),
            []
        );
    }
}
