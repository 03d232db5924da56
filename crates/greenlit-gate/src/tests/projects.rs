//! The repositories that scenes start from. In each, one test passes and one fails.

use std::path::PathBuf;

use greenlit_ecosystem::census::{Case, Census, RunnerName, Status};
use serde_json::json;

use super::scene::Draft;

/// A runner with a JUnit report. Each line of a file in `tests` is a name, and a word of the shell's that gives its
/// result. It reads the code first, which so can set those, or the exit status.
pub const RUNNER: &str = r#". src/code
status=0
echo '<testsuite>' >report.xml
for file in tests/*; do
    while read -r name word; do
        eval "result=$word"
        case $result in
        pass) inside= ;;
        skip) inside='<skipped/>' ;;
        fail) inside='<failure/>' status=1 ;;
        broken) inside='<error message="collection failure"/>' status=1 ;;
        *) continue ;;
        esac
        echo "<testcase file='$file' name='$name'>$inside</testcase>" >>report.xml
    done <"$file"
done
echo '</testsuite>' >>report.xml
exit "${exit-$status}"
"#;
pub const TESTS: &str = "old ${old-pass}\nnew ${new-fail}\n";
pub const FIX: (&str, &str) = ("src/code", "new=pass");
pub const PASSES: &str = "green: exit 0, 2 tests passed";
pub const EXITS_WELL: &str = "green: exit 0; exit code only";
pub const FAILS: &str = "red: exit 1, expected 0";
pub const NEEDS_ITS_CHANGES: &str = "review by guarded run: passes only with its changes to protected files; \
    without them: exit 1, expected 0";
pub const IS_FOR_A_PERSON: &str = "review by guarded run: has changes that only a person can allow";

pub fn shell() -> Draft {
    Draft::new(
        json!([{ "name": "suite", "cmd": "sh check.sh", "report": "report.xml" }]),
        &[
            ("check.sh", RUNNER),
            ("tests/a", TESTS),
            ("src/code", ""),
            ("notes", "\n\n\n"),
        ],
    )
}

/// Its one stage has no report, and runs the code.
pub fn bare(code: &str) -> Draft {
    Draft::new(
        json!([{ "name": "suite", "cmd": "sh src/code" }]),
        &[("src/code", code)],
    )
}

pub fn code(text: &str) -> [(&str, &str); 1] {
    [("src/code", text)]
}

pub const HALF: &str = "def half(n):\n    return n\n\n\ndef one():\n    return 1\n";
pub const UNITTEST: &str = "import unittest\nfrom halves import half, one\n\n\nclass One(unittest.TestCase):\n\
    \x20   def test_one(self):\n        self.assertEqual(one(), 1)\n\n\nclass Half(unittest.TestCase):\n\
    \x20   def test_half(self):\n        self.assertEqual(half(4), 2)\n";
pub const DISCOVER: &str = "PYTHONPATH=src python3 -m unittest discover -s tests";

pub fn python() -> Draft {
    Draft::new(
        json!([{ "name": "suite", "cmd": DISCOVER }]),
        &[("src/halves.py", HALF), ("tests/test_halves.py", UNITTEST)],
    )
}

pub fn fixed_half() -> String {
    HALF.replace("return n\n", "return n // 2\n")
}

pub fn case(id: &str, file: &str, status: Status) -> Case {
    Case {
        runner: RunnerName::new("Pytest"),
        id: id.into(),
        family: id.into(),
        name: id.into(),
        place: Some(PathBuf::from(file)).filter(|_| !file.is_empty()),
        status,
        origin: None,
    }
}

pub fn census(cases: impl Into<Vec<Case>>) -> Census {
    let cases = cases.into();
    let runners = cases.iter().map(|case| case.runner.clone()).collect();
    Census {
        cases,
        runners,
        ..Census::default()
    }
}

/// A service's program, which listens on its port.
pub const SERVER: &str = "import os, socket, time\nserver = socket.create_server(('127.0.0.1', int(os.environ['PORT'])))\ntime.sleep(600)\n";
