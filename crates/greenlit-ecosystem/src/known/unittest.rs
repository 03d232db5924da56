//! Python's unittest, whose results the language's hook writes down as they come.

use std::io::BufRead;

use super::python;
use crate::census::Collector;
use crate::entry::{Ecosystem, Output, Sample, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "unittest",
    language: Some(&python::ECOSYSTEM),
    tools: &[Tool::tests("unittest", python::TEST_CONFIG)],
    runner: Some(TestRunner {
        spellings,
        names_foreign_skips: true,
        ..TestRunner::new("Unittest", read, SAMPLE)
    }),
    canaries: Some(python::canaries::as_methods),
    output: Output {
        failure: &[r"^(?:FAIL|ERROR): \S+ \("],
        no_tests: &["NO TESTS RAN", "Ran 0 tests in .*"],
        ..Output::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "python3 -m unittest",
    files: &[(
        "test_sums.py",
        "import unittest\nclass Sums(unittest.TestCase):\n    def test_adds(self):\n        self.assertEqual(1, 1)\n\
        \n    def test_halves(self):\n        self.assertEqual(1, 2)\n",
    )],
    report: r#"{"id": "test_sums.Sums.test_adds", "name": "test_adds", "file": "/tree/test_sums.py", "result": "passed"}
{"id": "test_sums.Sums.test_halves", "name": "test_halves", "file": "/tree/test_sums.py", "result": "failed"}
{"result": "end"}"#,
    passed: "test_adds",
    failed: "test_halves",
    failure_line: "FAIL: test_halves (test_sums.Sums.test_halves)",
};

fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    json::lines(report, found, |found, id, name, file, status| {
        found.case(id, name, file, status)
    });
}

/// As in `tests.test_sums.Sums`.
fn spellings(_before: &str, word: &str) -> Vec<String> {
    let module = word.split('.').find(|part| part.starts_with("test_"));
    module
        .filter(|_| word.contains('.') && !word.contains('/'))
        .map(|module| format!("{module}.py"))
        .into_iter()
        .collect()
}
