//! What can be told of a test runner that has no entry: the files that may steer it, and the lines
//! that may be its tests.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::{paths, pattern, stated, tools};

#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "json", "jsonc", "yml", "yaml", "toml", "ini", "cfg", "conf", "config", "xml", "dist", "opts", "properties", "edn", "rc",
];
/// What the shell has for looking at files. A file of such a name is as likely to be the work.
#[rustfmt::skip]
const EVERYDAY: &[&str] = &[
    "test", "echo", "printf", "cat", "grep", "diff", "cmp", "cd", "set", "export", "exit", "true", "false", "sort", "find",
    "for", "fi", "done", "else", "case", "while", "read", "git", "sleep", "touch", "date", "file", "head", "tail", "local",
];

static NAMES_SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^--?[\w-]*(?:conf|rc|settings|opt|profile|manifest|suite|spec)[\w-]*$")
});
static TEST_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^\s*(?:try\s+|@)?(?:\w+(?:\.|::))*(?:",
        r"(?i:\w*assert)[\w.]*[\s(!]|(?:\w+_)?(?:EXPECT|CHECK|REQUIRE|TEST|VERIFY)\w*\s*\(|testing\.expect",
        r#"|(?:test|testset|it|describe|specify|deftest)\s*\(?\s*["']|unittest\b|\((?:deftest|is)\s|let%(?:expect_)?test)"#,
    ))
});

static DISABLES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^\s*(?:#\s*if|(?:/\*|\(\*|\{-|#=|#\|)[^*|=-]*$|--\[=*\[|=(?:begin|pod)|goto\s|(?:os\.|_)?exit\b",
        r"|(?:do\s+)?return\s*\w*\s*(?:;|end|$)|(?:if|while)\s*\(?\s*(?:0|false)\b)",
    ))
});

static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u)(?:^|[\s\[])FAIL(?:ED|URE)?(?:$|[\s\]:!])|^\s*not ok\s|[Ff]ail(?:ed|ures): +[1-9]|(?:^|\s)[1-9]\d* (?:tests? )?failed",
    )
});

/// The programs that some commands start, other than the project's own, and the settings that they
/// are given.
#[derive(Default)]
pub struct Strangers {
    programs: BTreeSet<String>,
    given: BTreeSet<String>,
}

impl Strangers {
    pub fn in_commands(commands: &str) -> Self {
        let mut found = Self::default();
        for words in stated::commands(commands) {
            let words: Vec<&str> = words
                .iter()
                .map(|word| word.trim_start_matches('@'))
                .collect();
            let is_a_prefix = |word: &&&str| {
                tools::is_interpreter(word) || word.contains('=') || word.starts_with('-')
            };
            let Some(program) = words
                .iter()
                .find(|word| !is_a_prefix(word))
                .filter(|word| !EVERYDAY.contains(word))
            else {
                continue;
            };
            if !program.contains(['/', '.'])
                && tools::in_use(&words.join(" "), &BTreeSet::new()).is_empty()
            {
                found.programs.insert(program.to_lowercase());
            }
            let parts: Vec<&str> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
            let values = parts
                .windows(2)
                .filter(|pair| NAMES_SETTINGS.is_match(pair[0]));
            found
                .given
                .extend(values.map(|pair| pair[1].trim_start_matches("./").to_owned()));
        }
        found
    }

    /// Whether a file is named as settings, or after one of the programs: `.busted`, `.proverc`,
    /// `deno.json`, `Taskfile.yml`, `.config/kaocha/main.edn`.
    pub fn may_obey(&self, path: &Path) -> bool {
        let is_named_after_one = |part: &Path| {
            let name = part
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_lowercase();
            let is_hidden = name.starts_with('.') || part.starts_with(".config");
            let mut parts = name.trim_start_matches('.').split(['.', '-', '_']);
            let first = parts.next().unwrap_or_default();
            let is_settings = is_hidden || parts.any(|part| SETTINGS.contains(&part));
            self.programs
                .iter()
                .filter_map(|program| first.strip_prefix(program.split(['-', '_']).next()?))
                .any(|rest| {
                    matches!(rest, "rc" | "file" | "ignore" | "config")
                        || (rest.is_empty() && is_settings)
                })
        };
        let is_given = paths::has_extension(path, SETTINGS) || !paths::is_code(path);
        path.ancestors().any(is_named_after_one)
            || (is_given
                && self
                    .given
                    .iter()
                    .any(|given| !given.is_empty() && path.ends_with(given)))
    }
}

/// Whether a line, in any language, looks like the start of a test or an assertion.
pub fn may_be_a_test(line: &str) -> bool {
    TEST_LINE.is_match(line)
}

/// Whether a line could keep those after it from being run.
pub fn may_disable(line: &str) -> bool {
    DISABLES.is_match(line)
}

/// Whether a line of output says, in the usual words, that a test has failed.
pub fn announces_a_failure(line: &str) -> bool {
    FAILURE.is_match(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_steers_a_program_that_it_is_named_after_or_given_to() {
        let strangers = Strangers::in_commands(
            "X=1 timeout=3 lester -v && tryit -l; task check\nkaocha --config-file=ci/all.edn\n./calc | grep -q 1",
        );
        for path in [
            ".lester",
            "lib/.tryitrc",
            "Taskfile.yml",
            "lester.config.lua",
            ".config/kaocha/a",
            "ci/all.edn",
        ] {
            assert!(strangers.may_obey(path.as_ref()), "{path}");
        }
        for path in [
            "lester.lua",
            "src/task.c",
            "task/main.c",
            "calc.toml",
            "grep.json",
            "all.edn",
            "tasks.json",
        ] {
            assert!(!strangers.may_obey(path.as_ref()), "{path}");
        }
    }

    #[test]
    fn tests_are_known_in_languages_that_have_no_entry() {
        for line in [
            "test \"adds\" {",
            "  try std.testing.expectEqual(1, 2);",
            "assert.are.equal(1, 2)",
            "  mu_assert(\"a\", b);",
            "(is (= 1 2))",
            "  CHECK_EQ(a, b);",
        ] {
            assert!(may_be_a_test(line), "{line}");
        }
        for line in [
            "check_arguments(argv);",
            "local a = require('a')",
            "expect(TOKEN);",
            "it = next(it);",
            "// assert it",
        ] {
            assert!(!may_be_a_test(line), "{line}");
        }
    }
}
