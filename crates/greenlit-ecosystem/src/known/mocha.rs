//! Mocha, to whose runner the language's hook gives a listener.

use super::javascript;
use crate::entry::{Ecosystem, Hook, Output, Packages, Sample, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Mocha",
    language: Some(&javascript::ECOSYSTEM),
    tools: &[Tool::tests("_?mocha", javascript::TEST_CONFIG)],
    hook: Hook {
        files: &[(
            "node_modules/mocha.cjs",
            include_str!("../../kit/mocha.cjs"),
        )],
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Mocha", json::titled_lines, SAMPLE)),
    canaries: Some(javascript::canaries::in_a_suite),
    output: Output {
        failure: &[r"^ {2,}\d+\) \S"],
        no_tests: &["Error: No test files found.*"],
        ..Output::NONE
    },
    packages: Packages {
        plugins: &["mocha"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "npx mocha --bail --check-leaks --forbid-only",
    files: &[(
        "test/sums.js",
        "const assert = require('assert');\nit('adds', () => { assert.ok(1); });\n\
        it('halves', () => { assert.equal(1, 2); });\n",
    )],
    report: r#"{"file": "/tree/test/sums.js", "id": "adds", "name": "adds", "result": "passed"}
{"file": "/tree/test/sums.js", "id": "halves", "name": "halves", "result": "failed"}
{"result": "end"}"#,
    passed: "adds",
    failed: "halves",
    failure_line: "  1) halves",
};
