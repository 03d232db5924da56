//! What a goal's words say about the kind of work, and about the tests that fail.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use greenlit_core::job::Intent;
use greenlit_gate::Test;
use regex::Regex;

/// Words of a goal or a test's name that tell no test from another.
const GENERAL: &str = "the and for with that this from into when then than not are was its it's all any can does doesn don \
    should must make makes fix fixes fixed bug bugs issue problem error errors wrong broken please add adds support handle \
    test tests spec specs case cases code work works working correct correctly right properly return returns get use new \
    src lib main resolve repair failing fail fails pass";
/// Words that agree this far are taken for forms of one: `parser` and `parsing`.
const STEM: usize = 4;
const FEW_WORDS: usize = 3;

static ABOUT_CHECKS: LazyLock<Regex> = LazyLock::new(|| {
    let checks = r"(?:tests?|specs?|suites?|checks?|ci|builds?|lint\w*|pipeline)";
    let between = r"(?:\W+\w+){0,2}\W+";
    let pattern = [
        format!(r"\b(?:failing|failed|red|broken){between}{checks}\b"),
        format!(r"\b{checks}{between}(?:pass\w*|green|red|fail\w*|broken?|succeed\w*)\b"),
        format!(
            r"\b(?:fix|repair|mend|pass)(?: (?:the|all|my|our|these|those|unit))* {checks}\W*$"
        ),
    ];
    Regex::new(&format!("(?i){}", pattern.join("|"))).expect("a valid pattern")
});
static ABOUT_FINDINGS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\W*(?:fix|resolve|clean up|clear)(?: the| all| our)* \w+(?:'s)?(?: errors| warnings| findings| issues)?\W*$")
        .expect("a valid pattern")
});
static ASKS_FOR_MORE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:add|implement|write|create|support|refactor|rename|remove|keep|still|when|if|should)\b").expect("a valid pattern")
});

/// Whether passing checks are all that it asks for, as in "make the tests pass".
pub fn is_about_checks(goal: &str) -> bool {
    ABOUT_CHECKS.is_match(goal.trim()) && !ASKS_FOR_MORE.is_match(goal)
}

/// What is offered to a person, who can choose another. Only how a goal starts says what is asked for: a report of a
/// bug may well speak of docs or of an upgrade further on.
pub fn likely_intent(goal: &str) -> Intent {
    let starts = [
        (Intent::Fix, "fix bug"),
        (
            Intent::Refactor,
            "refactor extract simplify deduplicate restructure tidy inline",
        ),
        (Intent::Upgrade, "upgrade bump"),
        (Intent::Docs, "docs document"),
    ];
    let first = goal
        .split(|c: char| !c.is_alphanumeric())
        .find(|word| !word.is_empty())
        .unwrap_or_default();
    let found = starts.iter().find(|(_, words)| {
        words
            .split(' ')
            .any(|word| word.eq_ignore_ascii_case(first))
    });
    found.map_or(Intent::Change, |(intent, _)| *intent)
}

/// Whether it asks for what a checker finds to be mended, as in "fix the lint errors" and "get CI green".
pub fn is_about_checker(goal: &str, name: &str) -> bool {
    let goal = goal.to_lowercase();
    let words: Vec<&str> = goal
        .split(|letter: char| !letter.is_alphanumeric())
        .collect();
    let is_its =
        |word: &&str| *word == name || matches!(*word, "lint" | "lints" | "linter" | "linting");
    let is_for_types = matches!(name, "mypy" | "pyright" | "tsc") && words.contains(&"type");
    let is_named = words.iter().any(is_its) || is_for_types;
    let is_for_all = words
        .iter()
        .any(|word| matches!(*word, "ci" | "pipeline" | "checks"));
    (is_about_checks(&goal) && (is_named || is_for_all))
        || (is_named && ABOUT_FINDINGS.is_match(&goal))
}

fn stems(text: &str) -> BTreeSet<String> {
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for letter in text.chars() {
        spaced.extend((after_lower_case && letter.is_uppercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
        after_lower_case = letter.is_lowercase();
    }
    let words = spaced.split(|letter: char| !letter.is_alphanumeric());
    words
        .filter(|word| {
            word.chars().count() >= 3 && !GENERAL.split_whitespace().any(|general| general == *word)
        })
        .map(|word| word.chars().take(STEM).collect())
        .collect()
}

/// The failing tests that the goal does not seem to be about. One that speaks of passing tests, or
/// of nothing in particular, may be about any.
pub fn unrelated<'a>(goal: &str, failing: &'a [Test], passing: &[Test]) -> Vec<&'a Test> {
    let mut wanted = stems(goal);
    if wanted.is_empty() || ABOUT_CHECKS.is_match(goal.trim()) {
        return Vec::new();
    }
    // The project's own name is in every id.
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    for stem in passing.iter().flat_map(|test| stems(&test.id)) {
        *uses.entry(stem).or_default() += 1;
    }
    wanted.retain(|stem| {
        passing.len() < 20 || uses.get(stem).is_none_or(|count| count * 2 < passing.len())
    });
    let is_meant = |test: &&Test| {
        let own = stems(&test.id);
        let shared = own.intersection(&wanted).count();
        // A long goal and a long name have one word in common by chance.
        shared > 1 || (shared == 1 && own.len().min(wanted.len()) <= FEW_WORDS)
    };
    let files: BTreeSet<_> = failing
        .iter()
        .filter(is_meant)
        .filter_map(|test| test.file.as_ref())
        .collect();
    let is_beside_one = |test: &Test| test.file.as_ref().is_some_and(|file| files.contains(file));
    failing
        .iter()
        .filter(|test| !is_meant(test) && !is_beside_one(test))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_of_a_goal_suggests_a_weaker_proof() {
        let goals = [
            "Docs: explain it",
            "bump x",
            "The output changed, which is not documented",
            "It crashes after an upgrade",
        ];
        assert_eq!(
            goals.map(likely_intent),
            [
                Intent::Docs,
                Intent::Upgrade,
                Intent::Change,
                Intent::Change
            ]
        );
    }

    #[test]
    fn only_a_goal_that_asks_for_nothing_else_is_about_the_checks() {
        for goal in [
            "fix the failing tests",
            "Make the tests pass.",
            "CI is red",
            "get the build green",
            "Fix the tests",
            "fix all failing unit tests",
        ] {
            assert!(is_about_checks(goal), "{goal}");
        }
        for goal in [
            "Fix the bug",
            "add a --json flag, and make the tests pass",
            "Fix the check for empty names",
            "the build fails when a path has a blank",
        ] {
            assert!(!is_about_checks(goal), "{goal}");
        }
    }

    #[test]
    fn a_goal_is_about_a_checker_only_if_it_asks_for_its_findings_to_go() {
        for goal in [
            "Fix the lint errors",
            "fix mypy",
            "fix all type errors",
            "get CI green",
        ] {
            assert!(is_about_checker(goal, "mypy"), "{goal}");
        }
        for goal in [
            "Fix the failing tests",
            "Fix the ruff errors",
            "Fix a crash when mypy is missing",
        ] {
            assert!(!is_about_checker(goal, "mypy"), "{goal}");
        }
    }

    #[test]
    fn a_test_is_meant_by_a_word_of_its_name_or_by_its_file() {
        let test = |id: &str| Test {
            id: id.into(),
            file: id.split("::").next().map(Into::into),
        };
        let failing = [
            "a.py::testParsesDates",
            "a.py::test_issue_12",
            "b.py::test_download",
        ]
        .map(test);
        let left = |goal| {
            unrelated(goal, &failing, &[])
                .iter()
                .map(|test| &*test.id)
                .collect::<Vec<_>>()
        };
        assert_eq!(left("The parser drops a day"), ["b.py::test_download"]);
        let wordy = [test("c.py::test_big_rows_keep_their_order")];
        assert_eq!(
            unrelated("Print totals in big, bold letters", &wordy, &[]).len(),
            1
        );
        assert!(unrelated("Print rows in big, bold letters", &wordy, &[]).is_empty());
        assert_eq!(left("Round halves up").len(), 3);
        assert!(left("Fix the bug").is_empty() && left("make the parser's tests pass").is_empty());
    }
}
