//! Tests that a change takes away or empties. They may well pass as they were, and the suite is the poorer all the same.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use greenlit_ecosystem::syntax::Source;
use regex::Regex;

use crate::pattern;

const MOST_NAMED: usize = 20;

/// The group is an argument with which it cannot fail.
static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?im)(?:\b(?:assert\w*(?:\.\w+)?!?|expect\w*|require\.\w+|raises|\w*equal|t\.(?:error|fatal|fail|is|true|ok|same|throws)\w*)|\.should)\b!?([ (]+(?:true|1) *(?:\)|$))?",
    )
});

struct Test<'a> {
    path: &'a Path,
    name: String,
    /// Without its name, its comments and its spacing.
    body: String,
    assertions: usize,
}

fn tests_in<'a>(path: &'a Path, text: &str) -> Option<Vec<Test<'a>>> {
    let source = Source::parse(path, text.to_owned())?;
    let code = source.uncommented();
    let tests = source.tests().into_iter().map(|(name, node)| {
        let text = code
            .get(node.byte_range())
            .unwrap_or_default()
            .replacen(&name, "", 1);
        let assertions = ASSERTION
            .captures_iter(&text)
            .filter(|found| found.get(1).is_none())
            .count();
        Test {
            path,
            name,
            body: text.split_whitespace().collect(),
            assertions,
        }
    });
    Some(tests.collect())
}

/// Of files as they were and as they are. A test may move, and may be renamed if it is otherwise the same.
pub fn weakened(files: &[(PathBuf, [String; 2])]) -> Vec<String> {
    let read = files
        .iter()
        .filter_map(|(path, [old, new])| tests_in(path, old).zip(tests_in(path, new)));
    let (old, new): (Vec<_>, Vec<_>) = read.unzip();
    let bodies: BTreeSet<&str> = new.iter().flatten().map(|test| &*test.body).collect();
    let mut most: BTreeMap<&str, usize> = BTreeMap::new();
    for test in new.iter().flatten() {
        let known = most.entry(&test.name).or_default();
        *known = test.assertions.max(*known);
    }
    let loss = |test: &Test<'_>| match most.get(&*test.name) {
        _ if bodies.contains(&*test.body) => None,
        None => Some(format!(
            "{} has lost the test `{}`",
            test.path.display(),
            test.name
        )),
        Some(now) => (*now < test.assertions).then(|| {
            format!(
                "the test `{}` in {} has fewer assertions",
                test.name,
                test.path.display()
            )
        }),
    };
    old.iter()
        .flatten()
        .filter_map(loss)
        .take(MOST_NAMED)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_may_be_renamed_reworded_or_added_to_and_not_emptied_or_swapped() {
        let samples = [
            (
                "test_a.py",
                "def test_one():\n    assert f(1) == 2\n",
                "assert f(1) == 2",
                "assert True",
            ),
            (
                "a.test.js",
                "it('test_one', () => {\n  expect(f(1)).toBe(2);\n});\n",
                "expect(f(1)).toBe(2);",
                "expect(true).toBe(true);",
            ),
            (
                "tests/a.rs",
                "#[test]\nfn test_one() {\n    assert_eq!(f(1), 2);\n}\n",
                "assert_eq!(f(1), 2);",
                "assert!(true);",
            ),
        ];
        for (path, old, assertion, empty) in samples {
            let is_weakened =
                |new: String| !weakened(&[(path.into(), [old.into(), new])]).is_empty();
            let other = old.replace("one", "two").replace("f(1)", "g(1)");
            let changes = [
                old.replace("one", "two"),
                old.replace("f(1)", "g(1)"),
                format!("{old}{other}"),
                old.replace(assertion, empty),
                old.replace(assertion, "f(1)"),
                other,
                String::new(),
            ];
            assert_eq!(
                changes.map(is_weakened),
                [false, false, false, true, true, true, true],
                "{path}"
            );
        }
    }
}
