//! What many languages share.

use crate::entry::{Ecosystem, Output};

#[rustfmt::skip]
const TEST_FILES: &[&str] = &[
    "test", "tests", "testdata", "test-data", "test_data", "fixtures", "*.snap", "*.golden", "*.expected", "expected.*",
    "expected[-_]*", "*.test.*", "*_test.*", "*-test.*",
];

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    test_files: TEST_FILES,
    output: Output {
        failure: &[r"^\s*FAIL[ :]\s*\S"],
        unparsed: &["syntax ?error", "parsing error"],
        ..Output::NONE
    },
    interpreters: &["perl"],
    ..Ecosystem::EMPTY
};
