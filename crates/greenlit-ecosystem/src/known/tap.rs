//! node-tap, where the language's hook reads what each test file prints to the runner.

use super::javascript;
use crate::entry::{Ecosystem, Hook, Output, Packages, Sample, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "node-tap",
    language: Some(&javascript::ECOSYSTEM),
    tools: &[Tool::tests("tap", javascript::TEST_CONFIG)],
    hook: Hook {
        files: &[("node_modules/tap.cjs", include_str!("../../kit/tap.cjs"))],
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Tap", json::titled_lines, SAMPLE)),
    canaries: Some(javascript::context::for_tap),
    output: Output {
        failure: &[r"^\s*not ok \s*\S"],
        ..Output::NONE
    },
    packages: Packages {
        plugins: &["tap$", "@tapjs/"],
        ..Packages::NONE
    },
    test_files: &["tap-snapshots"],
    litter: &[".tap"],
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "npx tap --bail --disable-coverage --allow-empty-coverage",
    files: &[
        (
            "test/sums.js",
            "const { test } = require('tap');\ntest('adds', async (t) => { t.ok(1); });\n\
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
