//! Jest, which the language's hook asks for a report in JSON.

use super::javascript;
use crate::entry::{Ecosystem, Output, Packages, Sample, TestRunner, Tool};
use crate::formats::json;

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Jest",
    language: Some(&javascript::ECOSYSTEM),
    tools: &[Tool::tests("jest", javascript::TEST_CONFIG)],
    runner: Some(TestRunner::new("Jest", json::jest, SAMPLE)),
    output: Output {
        failure: &[r"^\s*[✕●] \s*\S"],
        ..Output::NONE
    },
    packages: Packages {
        plugins: &["jest", "(?:babel|ts)-jest", "@jest/", "@swc/jest"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "npx jest",
    files: &[(
        "sums.test.js",
        "test('adds', () => { expect(1).toBe(1); });\n\
        test('halves', () => { expect(1).toBe(2); });\n",
    )],
    report: r#"{"testResults": [{"name": "/tree/sums.test.js", "status": "failed", "assertionResults": [
        {"ancestorTitles": [], "title": "adds", "status": "passed"},
        {"ancestorTitles": [], "title": "halves", "status": "failed"}]}]}"#,
    passed: "adds",
    failed: "halves",
    failure_line: "  ● halves",
};
