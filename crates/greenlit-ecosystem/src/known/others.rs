//! What many languages share, and the little that is known of those with no entry of their own.

use crate::entry::{Ecosystem, Output};

#[rustfmt::skip]
const TEST_FILES: &[&str] = &[
    "test", "tests", "testdata", "test-data", "test_data", "fixtures", "*.snap", "*.golden", "*.expected", "expected.*",
    "expected[-_]*", "*.test.*", "*_test.*", "*-test.*", "*_spec.lua", "test_*.lua", "*Tests.swift",
];

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["swift", "lua"],
    test_files: TEST_FILES,
    output: Output {
        failure: &[r"^\s*FAIL[ :]\s*\S"],
        unparsed: &["syntax ?error", "parsing error"],
        ..Output::NONE
    },
    interpreters: &["perl"],
    ..Ecosystem::EMPTY
};
