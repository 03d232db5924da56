//! tape, to whose harness the language's hook gives a listener.

use super::javascript;
use crate::entry::{Ecosystem, Hook, Output, Packages, Sample, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "tape",
    language: Some(&javascript::ECOSYSTEM),
    tools: &[Tool::tests("tape", javascript::TEST_CONFIG)],
    hook: Hook {
        files: &[("node_modules/tape.cjs", include_str!("../../kit/tape.cjs"))],
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Tape", json::titled_lines, SAMPLE)),
    canaries: Some(javascript::context::for_tape),
    output: Output {
        failure: &[r"^\s*not ok \s*\S"],
        ..Output::NONE
    },
    packages: Packages {
        plugins: &["tape$"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "npx tape test/sums.js",
    files: &[
        (
            "test/sums.js",
            "const test = require('tape');\ntest('adds', async (t) => { t.ok(1); });\n\
            test('halves', async (t) => { t.equal(1, 2); });\n",
        ),
        ("package.json", "{}"),
    ],
    report: r#"{"file": "/tree/test/sums.js", "id": "adds", "name": "adds", "result": "passed"}
{"file": "/tree/test/sums.js", "id": "halves", "name": "halves", "result": "failed"}
{"result": "end"}"#,
    passed: "adds",
    failed: "halves",
    failure_line: "not ok 2 - halves",
};
