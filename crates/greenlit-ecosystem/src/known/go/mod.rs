//! Go, and `go test`. Its report is the output of each test binary, from which Go's own JSON is
//! made too.

mod syntax;

use std::io::BufRead;
use std::sync::LazyLock;

use regex::Regex;

use crate::census::{Case, Collector, Status, lines};
use crate::entry::{
    Checker, Detection, Ecosystem, Folder, Format, Hook, Located, Manifest, Markers, Output,
    Packages, Recipe, Role, Sample, TestFile, TestRunner, Tool,
};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Go",
    extensions: &["go"],
    test_files: &["*_test.go"],
    tools: &[
        Tool::tests("go test|gotestsum", &[]),
        Tool {
            compiles: true,
            ..Tool::builds(
                "go (?:test|vet|build|run|mod)|golangci-lint|staticcheck",
                &["go.mod", "go.sum", "go.work", "vendor"],
            )
        },
        Tool {
            role: Role::Checks,
            ..Tool::builds("go vet|gofmt", &[])
        },
        Tool::checks(
            r"golangci-lint|staticcheck",
            &[".golangci.*", "staticcheck.conf"],
            Markers {
                example: "//nolint",
                extensions: &["go"],
                pattern: r"//\s*nolint|//lint:(?:file-)?ignore",
            },
        ),
    ],
    hook: Hook {
        files: &[(
            "bin/greenlit-gotest",
            include_str!("../../../kit/gotest.sh"),
        )],
        prepare: |stage| stage.append("GOFLAGS", " ", "-exec=greenlit-gotest -count=1"),
        ..Hook::NONE
    },
    runner: Some(TestRunner {
        located: Located::ByPackage {
            holding: None,
            is_in: |file, package, _| {
                file.parent() == Some(package) && file.to_string_lossy().ends_with("_test.go")
            },
            keyword: "func ",
        },
        builds_in_home: true,
        ..TestRunner::new("Go", read, SAMPLE)
    }),
    canaries: Some(plant),
    syntax: Some(&syntax::SYNTAX),
    output: Output {
        failure: &[r"^\s*--- FAIL: \s*\S"],
        no_runner: &["go: cannot find main module.*"],
        no_dependencies: &[r".*proxy\.golang\.org.*dial tcp.*"],
        replayed: &[r"^ok\s+\S+\s+\(cached\)"],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "Go",
        reads: &[],
        recipe,
        is_last_resort: false,
    }),
    programs: &[("go", "install Go from https://go.dev/dl")],
    packages: Packages {
        manifests: &[
            Manifest {
                files: &["go.mod"],
                format: Format::Lines {
                    is_owned,
                    is_forbidden: is_replacement,
                },
                is_package: true,
            },
            Manifest {
                files: &["go.sum"],
                format: Format::Lock,
                is_package: false,
            },
        ],
        hosts: &["proxy.golang.org", "sum.golang.org"],
        installers: &["go mod download"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let runs = |program: &str, first: &str| {
        let mut calls = folder
            .stated()
            .iter()
            .filter_map(|command| command.arguments_of(program));
        calls.any(|words| first.is_empty() || words.first().is_some_and(|word| word == first))
    };
    let is_configured = folder
        .paths()
        .any(|path| path.to_string_lossy().starts_with(".golangci."));
    let all = [
        ("vet", "go vet ./...", runs("go", "vet")),
        (
            "gofmt",
            "gofmt -l .",
            runs("gofmt", "") || runs("go", "fmt"),
        ),
        (
            "golangci",
            "golangci-lint run --max-issues-per-linter=0 --max-same-issues=0",
            is_configured && folder.can_run("golangci-lint"),
        ),
        (
            "staticcheck",
            "staticcheck ./...",
            runs("staticcheck", "") && folder.can_run("staticcheck"),
        ),
    ];
    let checkers = all
        .into_iter()
        .filter(|(.., is_used)| *is_used)
        .map(|(name, cmd, _)| Checker {
            name,
            cmd: cmd.into(),
            finding: r"^\S+\.go(?::\d+|$)",
        });
    folder.has("go.mod").then(|| Recipe {
        checkers: checkers.collect(),
        ..Recipe::new("go", Some("go mod download"), "go test ./...")
    })
}

const SAMPLE: Sample = Sample {
    command: "go test ./...",
    files: &[
        (
            "sums_test.go",
            "package sums\nimport \"testing\"\nfunc TestAdds(t *testing.T) {}\n\
            func TestHalves(t *testing.T) { t.Errorf(\"no\") }\n",
        ),
        ("go.mod", "module sums\n"),
    ],
    report: "/tree\n--- PASS: TestAdds (0.00s)\n--- FAIL: TestHalves (0.00s)\nFAIL\n",
    passed: "TestAdds",
    failed: "TestHalves",
    failure_line: "--- FAIL: TestHalves (0.00s)",
};

static RESULT: LazyLock<Regex> =
    LazyLock::new(|| crate::pattern(r"--- (PASS|FAIL|SKIP): (\S+) \("));

/// The first line is the kit's: the package's folder.
fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    let mut lines = lines(report);
    let package = found.places.inside(lines.next().unwrap_or_default());
    let suite = format!("./{}", package.clone().unwrap_or_default().display());
    let mut ended = false;
    for line in lines {
        ended |= line == "PASS" || line == "FAIL";
        let Some(result) = RESULT.captures(&line) else {
            continue;
        };
        let status = match &result[1] {
            "PASS" => Status::Passed,
            "FAIL" => Status::Failed,
            _ => Status::Skipped,
        };
        let function = result[2].split('/').next().unwrap_or_default();
        let case = found.case(
            &format!("{suite}: {}", &result[2]),
            function,
            package.clone(),
            status,
        );
        found.add(Case {
            family: format!("{suite}: {}", case.name),
            ..case
        });
    }
    if !ended {
        found.unfinished(&suite);
    }
}

/// Names that are written the same way, and arguments that make each of them fail.
#[rustfmt::skip]
const ASSERTIONS: &[(&str, &str)] = &[
    ("t.Error t.Errorf t.Fatal t.Fatalf", "\"no\""), ("t.Fail t.FailNow", ""), ("assert.Equal require.Equal", "t, 1, 2"),
    ("assert.True require.True", "t, false"), ("assert.False require.False", "t, true"), ("assert.Nil require.Nil", "t, 1"),
    ("assert.Error require.Error assert.NotNil require.NotNil", "t, nil"),
];

fn plant(file: &mut TestFile<'_>) -> Option<String> {
    let mut source = String::new();
    for (callee, arguments) in TestFile::rows(ASSERTIONS) {
        let is_used =
            file.calls(callee) && (callee.starts_with("t.") || file.text.contains("/testify/"));
        if is_used || callee == "t.Fail" {
            source += &format!(
                "func Test_{}(t *testing.T) {{\n\t{callee}({arguments})\n}}\n\n",
                file.canary(callee)
            );
        }
    }
    Some(file.with(&source, file.text.len()))
}

/// The lines of `go.mod` that name Go's version or a dependency's.
fn is_owned(line: &str) -> bool {
    !is_replacement(line)
        && (line == ")"
            || line.starts_with("require")
            || line.starts_with("go ")
            || line.contains(" v"))
}

fn is_replacement(line: &str) -> bool {
    line.contains("=>")
}
