//! Node's own runner, `node:test`, which the language's shim gives a reporter.

use super::javascript;
use crate::entry::{Ecosystem, Hook, Output, Sample, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "`node:test`",
    language: Some(&javascript::ECOSYSTEM),
    tools: &[Tool::tests(
        r"node[^\n&|;]* --test",
        javascript::TEST_CONFIG,
    )],
    hook: Hook {
        files: &[(
            "node_modules/reporter.cjs",
            include_str!("../../kit/reporter.cjs"),
        )],
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Node", json::titled_lines, SAMPLE)),
    output: Output {
        failure: &[r"^\s*(?:not ok |✖ )\s*\S"],
        ..Output::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "node --test",
    files: &[(
        "sums.test.js",
        "import test from 'node:test';\nimport assert from 'assert';\ntest('adds', () => { assert.ok(1); });\n\
        test('halves', () => { assert.equal(1, 2); });\n",
    )],
    report: r#"{"file": "/tree/sums.test.js", "id": "adds", "name": "adds", "result": "passed"}
{"file": "/tree/sums.test.js", "id": "halves", "name": "halves", "result": "failed"}
{"result": "end"}"#,
    passed: "adds",
    failed: "halves",
    failure_line: "not ok 2 - halves",
};
