//! The tables: for each tool, how a command names it, the files that steer it, and the markers that silence it.

use std::sync::LazyLock;

use regex::bytes::RegexSet;

use crate::census::Runner;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Tests,
    Checks,
    /// Builds, installs, or starts other tools.
    Other,
}

pub struct Tool {
    pub role: Role,
    /// Matches a command that runs it.
    named: &'static str,
    /// The runners whose report also shows that it is in use.
    runners: &'static [Runner],
    /// Globs that apply in any folder.
    pub config: &'static [&'static str],
    pub markers: Option<Markers>,
}

pub struct Markers {
    pub example: &'static str,
    pub extensions: &'static [&'static str],
    pub pattern: &'static str,
}

/// Test files, in any folder. A folder's name covers all that is in it.
#[rustfmt::skip]
pub const TESTS: &[&str] = &[
    "test", "tests", "__tests__",  "testdata", "test-data", "test_data", "fixtures", "__fixtures__", "__mocks__",
    "__snapshots__", "spec_helper.rb",  "*.snap", "*.ambr", "*.golden", "*.expected", "expected.*", "expected[-_]*",
    "*.test.*", "*.spec.{js,jsx,cjs,mjs,ts,tsx,mts,cts}", "*_test.*", "*_spec.{rb,lua,js}", "*-test.*", "*.test-d.*", "test_*.{py,c,cc,cpp,sh,rb,lua,js}",
    "test-*.{js,cjs,mjs,ts,sh}", "test.{js,cjs,mjs,ts,py,sh,rs}", "tests.{py,rs,js}", "*_tests.{py,rs}", "conftest.py",
    "*Test.{java,kt,cs,php}", "*Tests.{java,kt,cs,swift}", "*.bats",
];
/// Checkers leave out the files that these name.
pub const IGNORE_FILES: &[&str] = &[".gitignore", ".ignore"];
/// How checkers say that they gave up on a file. They then report nothing else about it.
pub const UNPARSED: &str = r"(?i)invalid-syntax|syntax ?error|parsing error|\[syntax\]|E999|error TS1[0-9]{3}:|error\[E[0-9]{4}\]|error: (?:expected|unexpected|unknown start|this file contains)";
/// They change how git lays out the rest.
pub const ALWAYS: &[&str] = &[".gitattributes"];
#[rustfmt::skip]
pub const CODE: &[&str] = &[
    "py", "js", "jsx", "cjs", "mjs", "ts", "tsx", "mts", "cts", "vue", "svelte", "rs", "go", "java", "kt", "rb", "php", "c",
    "h", "cc", "cpp", "cs", "swift", "sh", "lua",
];
/// Python programs that `-m` would take from the current folder first.
#[rustfmt::skip]
pub const PYTHON_TOOLS: &[&str] = &[
    "pytest", "_pytest", "pluggy", "unittest", "doctest", "coverage", "mypy", "pyright", "ruff", "flake8", "pylint", "black",
    "tox", "nox", "pip", "venv",
];
/// Dependencies that a runner loads by itself, or that are the runner.
pub const RUNNER_PLUGIN: &str = r"(?i)^(?:pytest|pluggy|nose|sitecustomize|jest|vitest|mocha|(?:babel|ts)-jest|@jest/|@vitest/|@swc/jest|(?:node|npm)$)";

const PYTHON: &[&str] = &["py", "pyi"];
pub const SCRIPT: &[&str] = &[
    "js", "jsx", "cjs", "mjs", "ts", "tsx", "mts", "cts", "vue", "svelte",
];

const fn tool(
    role: Role,
    named: &'static str,
    runners: &'static [Runner],
    config: &'static [&'static str],
) -> Tool {
    Tool {
        role,
        named,
        runners,
        config,
        markers: None,
    }
}

const fn checker(
    named: &'static str,
    config: &'static [&'static str],
    markers: (&'static str, &'static [&'static str], &'static str),
) -> Tool {
    let markers = Some(Markers {
        example: markers.0,
        extensions: markers.1,
        pattern: markers.2,
    });
    Tool {
        role: Role::Checks,
        named,
        runners: &[],
        config,
        markers,
    }
}

use Role::{Other, Tests};
use Runner::{Cargo, Go, Jest, Node, Pytest, Unittest, Vitest};

#[rustfmt::skip]
static TOOLS: &[Tool] = &[
    tool(Other, r"python[\d.]*|pip3?|uv|poetry|pytest|tox|nox|mypy|pyright|ruff|flake8|pylint|black", &[Pytest, Unittest], &[
        "pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "noxfile.py", "*requirements*.txt", "requirements/*.txt",
        "uv.lock", "poetry.lock", "uv.toml", "pip.conf", ".python-version", "sitecustomize.py", "sitecustomize",
        "usercustomize.py", "usercustomize", "*.pth", "*.pyc", "*.dist-info", "*.egg-info/entry_points.txt",
    ]),
    tool(Tests, r"pytest|py\.test|unittest|tox|nox", &[Pytest, Unittest], &[
        "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc",
    ]),
    tool(Other, r"turbo|nx|lerna", &[], &["turbo.json", "turbo.jsonc", "nx.json", "project.json", ".nxignore", "lerna.json"]),
    tool(Other, r"node|npm|npx|pnpm|yarn|turbo|nx|lerna", &[Node, Jest, Vitest], &[
        "package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "pnpm-workspace.yaml",
        ".npmrc", ".yarnrc*", ".yarn", ".pnpmfile.*", ".pnp.*", "node_modules", "node.config.json", "binding.gyp",
        "tsconfig*.json", "babel.config.*", ".babelrc*", ".swcrc", ".nycrc*", "nyc.config.*", ".c8rc*",
        // Node, Nx and Vite load these, and a variable in one can load code or turn a check off.
        ".env", ".env.{local,test,test.local,ci}", ".{local,test}.env",
    ]),
    tool(Tests, r"jest|vitest|mocha|ava|tape?|node[^\n&|;]* --test", &[Node, Jest, Vitest], &[
        "jest.*", "jest-preset.*", "vitest.*", "vite.config.*", "setupTests.*", ".mocharc*", "ava.config.*", ".taprc",
    ]),
    tool(Other, r"cargo|rustc", &[Cargo], &["Cargo.toml", "Cargo.lock", "build.rs", ".cargo", "rust-toolchain*"]),
    tool(Tests, r"cargo(?: [+-]\S+)* (?:t|test|nextest|llvm-cov|tarpaulin)", &[Cargo], &[".config/nextest.toml"]),
    tool(Other, r"go (?:test|vet|build|run|mod)|golangci-lint|staticcheck", &[Go], &["go.mod", "go.sum", "go.work", "vendor"]),
    tool(Tests, r"go test|gotestsum", &[Go], &[]),
    tool(Other, r"g?make", &[], &["Makefile", "makefile", "GNUmakefile", "*.mk"]),
    tool(Other, r"just", &[], &["justfile", "Justfile", ".justfile"]),

    checker(r"clippy|rustc|cargo(?: [+-]\S+)* (?:check|build|doc)|D ?warnings", &["clippy.toml", ".clippy.toml"],
        ("#[allow(...)]", &["rs"], r"#\s*!?\s*\[\s*(?:cfg_attr\s*\([^\]]*?)?(?:r#)?(?:allow|expect|warn)\s*\([^)]*\)")),
    checker(r"rustfmt|cargo(?: [+-]\S+)* fmt", &["rustfmt.toml", ".rustfmt.toml"], ("#[rustfmt::skip]", &["rs"], r"rustfmt\s*::\s*skip")),
    checker(r"mypy|pyright", &["mypy.ini", ".mypy.ini", "pyrightconfig.json"],
        ("# type: ignore", PYTHON, r"#\s*(?:type:\s*ignore|mypy:|pyright:)|no_type_check")),
    checker(r"ruff|flake8", &["ruff.toml", ".ruff.toml", ".flake8"], ("# noqa", PYTHON, r"(?i)#\s*(?:(?:ruff|flake8)[:=]\s*)?noqa|#\s*ruff:\s*(?:disable|ignore)")),
    checker(r"pylint", &["pylintrc", ".pylintrc"], ("# pylint: disable", PYTHON, r"#\s*pylint:\s*(?:disable|skip-file)")),
    checker(r"black|ruff format", &[], ("# fmt: off", PYTHON, r"#\s*fmt:\s*(?:off|skip)")),
    checker(r"coverage|cov(?:=\S+)?", &[".coveragerc"], ("# pragma: no cover", PYTHON, r"(?i)#\s*pragma[:\s]?\s*no\s*(?:cover|branch)")),
    checker(r"eslint|oxlint|xo", &["eslint.config.*", ".eslintrc*", ".eslintignore", ".oxlintrc*"],
        ("eslint-disable", SCRIPT, r"(?:es|ox)lint-disable|/\*\s*(?:eslint|globals?)\s")),
    checker(r"tsc|tsgo", &["tsconfig*.json", "jsconfig.json"], ("@ts-ignore", SCRIPT, r"@ts-(?:ignore|nocheck|expect-error)")),
    checker(r"biome", &["biome.json", "biome.jsonc"], ("biome-ignore", SCRIPT, r"biome-ignore")),
    checker(r"prettier", &[".prettierrc*", "prettier.config.*", ".prettierignore"], ("prettier-ignore", SCRIPT, r"prettier-ignore")),
    checker(r"nyc|c8|coverage", &[], ("istanbul ignore", SCRIPT, r"(?:istanbul|c8|v8) ignore|node:coverage (?:disable|ignore)")),
    checker(r"golangci-lint|staticcheck", &[".golangci.*", "staticcheck.conf"], ("//nolint", &["go"], r"//\s*nolint|//lint:(?:file-)?ignore")),
    checker(r"shellcheck", &[".shellcheckrc"], ("# shellcheck disable", &["sh", "bash", ""], r"#\s*shellcheck\s+disable")),
];

static NAMES: LazyLock<RegexSet> = LazyLock::new(|| {
    let word = |tool: &Tool| {
        format!(
            r#"(?m-u)(?:^|[\s/"'(;&|=@-])(?:{})(?:$|[\s"');&|]|\.m?js)"#,
            tool.named
        )
    };
    RegexSet::new(TOOLS.iter().map(word)).expect("valid patterns")
});

/// The tools that these commands name, or that reported.
pub fn in_use(commands: &str, runners: &std::collections::BTreeSet<Runner>) -> Vec<&'static Tool> {
    let named = NAMES.matches(commands.as_bytes());
    let used = |(at, tool): &(usize, &Tool)| {
        named.matched(*at) || tool.runners.iter().any(|one| runners.contains(one))
    };
    TOOLS
        .iter()
        .enumerate()
        .filter(used)
        .map(|(_, tool)| tool)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_marker_pattern_matches_its_own_example() {
        for markers in TOOLS.iter().filter_map(|tool| tool.markers.as_ref()) {
            assert!(
                regex::Regex::new(markers.pattern)
                    .unwrap()
                    .is_match(markers.example),
                "{}",
                markers.example
            );
        }
    }

    #[test]
    fn a_tool_is_named_by_a_whole_word() {
        let examples = |command| {
            in_use(command, &[].into())
                .iter()
                .filter_map(|tool| Some(tool.markers.as_ref()?.example))
                .collect::<Vec<_>>()
        };
        assert_eq!(examples(".venv/bin/mypy --strict src"), ["# type: ignore"]);
        assert_eq!(
            examples("env RUSTFLAGS=-Dwarnings cargo test"),
            ["#[allow(...)]"]
        );
        assert!(examples("cargo test truffle && cat mypy.txt").is_empty());
    }
}
