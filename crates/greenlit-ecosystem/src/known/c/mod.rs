//! C and C++.

mod syntax;

use std::sync::LazyLock;

use regex::Regex;

use crate::entry::{Ecosystem, Markers, Output, Tool};
use crate::pattern;

/// The extensions of the files that are compiled by themselves.
pub(super) const UNITS: &[&str] = &["c", "cc", "cpp", "cxx"];
const EXTENSIONS: &[&str] = &["c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx"];

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "C, C++",
    extensions: EXTENSIONS,
    test_files: &[
        "{test,tests,unittest}{,_*,-*}.{c,cc,cpp,cxx}",
        // Not `latest.c`, `contest.c` or `protest.c`.
        "*[!ano]test{,s}.{c,cc,cpp,cxx}",
        "*Test{,s}.{c,cc,cpp,cxx}",
    ],
    tools: &[
        Tool::checks(
            r"(?:run-)?clang-tidy(?:-\d+)?",
            &[".clang-tidy"],
            Markers {
                example: "// NOLINT",
                extensions: EXTENSIONS,
                pattern: r"\bNOLINT|#\s*pragma\s+(?:GCC|clang)\s+diagnostic\s+ignored",
            },
        ),
        Tool::checks(
            r"cpplint(?:\.py)?",
            &["CPPLINT.cfg"],
            Markers {
                example: "// NOLINT",
                extensions: EXTENSIONS,
                pattern: r"\bNOLINT",
            },
        ),
        Tool::checks(
            "cppcheck",
            &["*.cppcheck", ".cppcheck*"],
            Markers {
                example: "// cppcheck-suppress",
                extensions: EXTENSIONS,
                pattern: "cppcheck-suppress",
            },
        ),
        Tool::checks(
            r"clang-format(?:-\d+)?",
            &[".clang-format", "_clang-format", ".clang-format-ignore"],
            Markers {
                example: "// clang-format off",
                extensions: EXTENSIONS,
                pattern: "clang-format off",
            },
        ),
    ],
    output: Output {
        failure: &[r": Assertion .* failed\.$", r"^\S+:\d+:\w+:FAIL\b"],
        no_module: &[
            r"fatal error: ([\w./+-]+): No such file or directory",
            r"fatal error: '([\w./+-]+)' file not found",
            r"ld(?:\.\w+)?: (?:cannot find|library not found for) -l([\w.+-]+)",
        ],
        foreign_path: &["/usr/include/"],
        ..Output::NONE
    },
    source_lists: &[
        "CMakeLists.txt",
        "*.cmake",
        "Makefile",
        "makefile",
        "GNUmakefile",
        "*.mk",
    ],
    syntax: Some(&syntax::SYNTAX),
    ..Ecosystem::EMPTY
};

static TEST_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)(?:^|[^ano])test|(?:^|[-_])(?:checks?|specs?|smoke)(?:$|[-_.\d])")
});

/// Whether a target, or a file that the build gives to the tests, is called as a test would be.
pub(super) fn sounds_like_a_test(path: &str) -> bool {
    TEST_NAME.is_match(path.rsplit('/').next().unwrap_or_default())
}
