//! AVA, to whose main process the language's hook gives a listener.

use super::javascript;
use crate::entry::{Ecosystem, Hook, Output, Packages, Sample, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "AVA",
    language: Some(&javascript::ECOSYSTEM),
    tools: &[Tool::tests("ava", javascript::TEST_CONFIG)],
    hook: Hook {
        files: &[("node_modules/ava.cjs", include_str!("../../kit/ava.cjs"))],
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Ava", json::titled_lines, SAMPLE)),
    canaries: Some(javascript::context::for_ava),
    output: Output {
        failure: &[r"^\s*✘ \[fail\]: \S"],
        no_tests: &[r"\s*[✘✖] Couldn.t find any files to test"],
        ..Output::NONE
    },
    packages: Packages {
        plugins: &["ava$", "@ava/"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "npx ava --fail-fast",
    files: &[
        (
            "test.js",
            "import test from 'ava';\ntest('adds', (t) => { t.true(1 === 1); });\n\
            test('halves', (t) => { t.is(1, 2); });\n",
        ),
        ("package.json", r#"{"type": "module"}"#),
    ],
    report: r#"{"file": "/tree/test.js", "id": "adds", "name": "adds", "result": "passed"}
{"file": "/tree/test.js", "id": "halves", "name": "halves", "result": "failed"}
{"result": "end"}"#,
    passed: "adds",
    failed: "halves",
    failure_line: "  ✘ [fail]: halves",
};
