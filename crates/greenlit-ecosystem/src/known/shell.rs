//! The shell, and the programs that only start another.

use crate::entry::{Ecosystem, Markers, Packages, Tool};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["sh"],
    test_files: &["test_*.sh", "test-*.sh", "test.sh", "*.bats"],
    tools: &[
        Tool::builds("just", &["justfile", "Justfile", ".justfile"]),
        Tool::checks(
            r"shellcheck",
            &[".shellcheckrc"],
            Markers {
                example: "# shellcheck disable",
                extensions: &["sh", "bash", ""],
                pattern: r"#\s*shellcheck\s+disable",
            },
        ),
    ],
    packages: Packages {
        installers: &[r"cd \S+$", r"set -\w+$"],
        ..Packages::NONE
    },
    interpreters: &[
        r"(?:ba|da|z)?sh|source|\.|exec|then|do|if|!|time|command",
        "env|run|timeout|nice|nohup|stdbuf|xargs|xvfb-run",
    ],
    ..Ecosystem::EMPTY
};
