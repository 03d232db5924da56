//! Rust: its checkers, its canaries, and the tests that it keeps beside the code.

mod inline;
mod outline;
mod syntax;

use self::outline::Outline;
use crate::entry::{Ecosystem, Hook, Markers, Output, TestFile, Tool};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Rust",
    extensions: &["rs"],
    test_files: &["test.rs", "tests.rs", "*_tests.rs"],
    tools: &[
        Tool::checks(
            r"clippy|rustc|cargo(?: [+-]\S+)* (?:check|build|doc)|D ?warnings",
            &["clippy.toml", ".clippy.toml"],
            Markers {
                example: "#[allow(...)]",
                extensions: &["rs"],
                pattern: r"#\s*!?\s*\[\s*(?:cfg_attr\s*\([^\]]*?)?(?:r#)?(?:allow|expect|warn)\s*\([^)]*\)",
            },
        ),
        Tool::checks(
            r"rustfmt|cargo(?: [+-]\S+)* fmt",
            &["rustfmt.toml", ".rustfmt.toml"],
            Markers {
                example: "#[rustfmt::skip]",
                extensions: &["rs"],
                pattern: r"rustfmt\s*::\s*skip",
            },
        ),
    ],
    hook: Hook {
        files: &[("probe.rs", include_str!("../../../kit/probe.rs"))],
        ..Hook::NONE
    },
    canaries: Some(plant),
    syntax: Some(&syntax::SYNTAX),
    output: Output {
        unparsed: &[
            r"error\[E[0-9]{4}\]",
            "error: (?:expected|unexpected|unknown start|this file contains)",
        ],
        foreign_path: &["/rustc/"],
        ..Output::NONE
    },
    inline_tests: Some(&inline::TestItems),
    reports_source_files: true,
    ..Ecosystem::EMPTY
};

const ASSERTIONS: &[(&str, &str)] = &[
    ("assert!", "1 > 2"),
    ("assert_eq!", "1, 2"),
    ("assert_ne!", "1, 1"),
    ("panic!", ""),
];

/// They go into the module of a test that passed, which is known to be built.
fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let at = Outline::of(file.text)
        .tests
        .iter()
        .find(|(test, _)| file.passed.contains(test))?
        .1;
    let mut source = String::new();
    for (assertion, arguments) in TestFile::rows(ASSERTIONS) {
        if assertion == "assert!" || file.text.contains(assertion) {
            source += "#[test]\n#[rustfmt::skip]\n#[allow(warnings, clippy::all)]\n";
            source += &format!(
                "fn {}() {{ {assertion}({arguments}); }}\n",
                file.canary(assertion)
            );
        }
    }
    Some(file.with(&source, at))
}
