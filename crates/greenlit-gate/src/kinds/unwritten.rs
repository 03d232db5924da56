//! Telling from a shell line that it runs a test which nobody has written yet.

use std::path::{Path, PathBuf};

use greenlit_core::job::{Kind, Stage};
use greenlit_core::project::path_words;
use greenlit_ecosystem::census::{Census, Status};
use greenlit_ecosystem::paths::{is_test_code, spellings_of_test};

use crate::Tree;

/// An option, a path outside the project and a pattern name no one test.
fn spellings(before: &str, word: &str) -> Vec<String> {
    let is_plain = !word.starts_with(['-', '/', '~']) && !word.contains(['*', '?', '[', '{', '$']);
    if is_plain {
        spellings_of_test(before, word)
    } else {
        Vec::new()
    }
}

/// A path is looked for in every folder, since the line may `cd` first.
pub fn names_unwritten_test(cmd: &str, files: &[PathBuf]) -> bool {
    let words: Vec<&str> = [""].into_iter().chain(path_words(cmd)).collect();
    let is_there = |name: &String| {
        files
            .iter()
            .flat_map(|file| file.ancestors())
            .any(|path| path.ends_with(name))
    };
    words
        .array_windows()
        .map(|[before, word]| spellings(before, word))
        .any(|names| {
            names
                .first()
                .is_some_and(|name| is_test_code(Path::new(name)))
                && !names.iter().any(is_there)
        })
}

/// Whether a `new-tests` stage has had no test to run on this tree. Most runners then report
/// nothing, and unittest reports the file that is not there as broken.
pub fn awaits_its_tests(stage: &Stage, census: &Census, tree: &Tree) -> bool {
    let names_one = || {
        let files: Vec<PathBuf> = tree.files.keys().cloned().collect();
        names_unwritten_test(&stage.cmd, &files)
    };
    matches!(stage.kind, Kind::NewTests)
        && census
            .cases
            .iter()
            .all(|case| case.status == Status::Broken)
        && (census.cases.is_empty() || names_one())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_test_that_is_not_there_is_unwritten() {
        let files = [
            "tests/test_old.py",
            "web/src/old.test.ts",
            "tests/api/main.rs",
        ]
        .map(Into::into);
        for (cmd, is_new) in [
            ("pytest tests/test_new.py::test_a -q", true),
            ("python -m unittest tests.test_new.Case", true),
            ("cargo test --test lexer", true),
            ("sh './tests/new.sh'", true),
            ("pytest tests/unit/", true),
            ("npx vitest run src/new.test.ts", true),
            (
                "pytest tests/test_old.py tests/ --junitxml=tests/out.xml",
                false,
            ),
            ("python -m unittest tests.test_old.Case.test_b", false),
            ("cargo test --test api", false),
            ("cd web && npx vitest run src/old.test.ts", false),
            (
                "test -f src/new.py && go test ./... && pytest tests/test_*.py -k test_new",
                false,
            ),
        ] {
            assert_eq!(super::names_unwritten_test(cmd, &files), is_new, "{cmd}");
        }
    }
}
