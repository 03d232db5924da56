//! Cargo, and the test binaries that it or nextest starts. Stable Rust has no report but their
//! output.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::Path;
use std::sync::LazyLock;

use greenlit_git::Listing;
use regex::Regex;

use super::rust;
use crate::census::{Collector, MOST_TESTS, Status, lines};
use crate::entry::{
    Checker, Detection, Ecosystem, Folder, Format, Hook, Located, Manifest, Output, Packages,
    Recipe, Sample, Surroundings, TestRunner, Tool,
};
use crate::pattern;
use crate::stated::Stated;

const LIBTEST: &str = include_str!("../../kit/libtest.sh");

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "`cargo test`, nextest",
    language: Some(&rust::ECOSYSTEM),
    programs: &[("cargo", "install Rust from https://rustup.rs")],
    tools: &[
        Tool {
            compiles: true,
            ..Tool::builds(
                "cargo|rustc",
                &[
                    "Cargo.toml",
                    "Cargo.lock",
                    "build.rs",
                    ".cargo",
                    "rust-toolchain*",
                ],
            )
        },
        Tool::tests(
            r"cargo(?: [+-]\S+)* (?:t|test|nextest|llvm-cov|tarpaulin)",
            &[".config/nextest.toml"],
        ),
    ],
    hook: Hook {
        shims: &[("cargo", include_str!("../../kit/shim-cargo.sh"))],
        files: &[
            ("bin/greenlit-libtest", LIBTEST),
            ("bin/greenlit-rustdoc", LIBTEST),
        ],
        variables: &[("RUSTDOC", "greenlit-rustdoc")],
        prepare,
        pipe: None,
    },
    runner: Some(TestRunner {
        located: Located::ByPackage {
            holding: Some("test]"),
            is_in,
            keyword: "fn ",
        },
        spellings,
        ..TestRunner::new("Cargo", read, SAMPLE)
    }),
    output: Output {
        failure: &[r"^test .+ \.\.\. FAILED"],
        no_runner: &[
            "error: no such command: .*",
            r"error: could not find `Cargo\.toml`.*",
        ],
        no_dependencies: &[
            "error: failed to (?:get|download) `[^`]+`.*",
            "As a reminder, you're using offline mode.*",
            r"(?:note: )?offline mode \(via `--offline`\).*",
            ".*attempting to make an HTTP request, but --offline.*",
        ],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "Cargo",
        reads: &[],
        recipe,
        is_last_resort: false,
    }),
    packages: Packages {
        manifests: &[
            Manifest {
                files: &["Cargo.toml"],
                format: Format::Toml,
                is_package: true,
            },
            Manifest {
                files: &["Cargo.lock"],
                format: Format::Lock,
                is_package: false,
            },
        ],
        registries: &["index.crates.io", "registry+https://github.com"],
        hosts: &["index.crates.io", "static.crates.io"],
        names_hosts: |path| {
            [".cargo/config.toml", "Cargo.lock"]
                .iter()
                .any(|name| path.ends_with(name))
        },
        installers: &["cargo fetch"],
        build_hooks: &["build.rs"],
        ..Packages::NONE
    },
    is_ordinary_module: |path, files| {
        path.ends_with("build.rs") && !files.contains_key(path.with_file_name("Cargo.toml"))
    },
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: "cargo test --workspace",
    files: &[
        (
            "tests/sums.rs",
            "#[test]\nfn adds() { assert_eq!(1, 1); }\n#[test]\nfn halves() { panic!() }\n",
        ),
        ("Cargo.toml", "[package]\nname = \"sums\"\n"),
    ],
    report: "/tree\nsums\n\nrunning 2 tests\ntest adds ... ok\ntest halves ... FAILED\n\n\
        test result: FAILED. 1 passed; 1 failed; 0 ignored\n",
    passed: "adds",
    failed: "halves",
    failure_line: "test halves ... FAILED",
};

fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let setup = if folder.has("Cargo.lock") {
        "cargo fetch --locked"
    } else {
        "cargo fetch"
    };
    if !folder.has("Cargo.toml") {
        return None;
    }
    let features = features(folder);
    let mut checkers = Vec::new();
    if let Some(words) = stated(folder, "clippy").next() {
        let is_wide = words
            .iter()
            .any(|word| word == "--all-targets" || word == "--tests");
        let targets = if is_wide { " --all-targets" } else { "" };
        checkers.push(Checker {
            name: "clippy",
            cmd: format!(
                "cargo clippy --workspace --offline --message-format=short{targets}{features}"
            ),
            finding: r"^\S+:\d+:\d+: (?:warning|error)",
        });
    }
    checkers.extend(stated(folder, "fmt").next().map(|_| Checker {
        name: "rustfmt",
        cmd: "cargo fmt --all --check".into(),
        finding: "^Diff in ",
    }));
    let check = format!("cargo test --workspace --no-fail-fast --offline{features}");
    Some(Recipe {
        checkers,
        ..Recipe::new("cargo", Some(setup), &check)
    })
}

/// The arguments of each of the project's uses of a subcommand, on the default toolchain.
fn stated<'a>(folder: &'a Folder<'_>, subcommand: &'a str) -> impl Iterator<Item = &'a [String]> {
    let calls = folder
        .stated()
        .iter()
        .filter_map(|command: &Stated| command.arguments_of("cargo"));
    calls.filter_map(move |words| match words {
        [first, rest @ ..] if first == subcommand => Some(rest),
        [stable, second, rest @ ..] if stable == "+stable" && second == subcommand => Some(rest),
        _ => None,
    })
}

/// The features that all of the project's own test runs have, where it has more than the default.
/// One that only some have may need another toolchain or system.
fn features(folder: &Folder<'_>) -> String {
    let chosen = |words: &[String]| {
        let parts: Vec<&str> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
        let list = parts
            .windows(2)
            .find(|pair| matches!(pair[0], "--features" | "-F"));
        match list.filter(|pair| !pair[1].contains('$')) {
            Some(pair) => format!(" --features {}", greenlit_core::text::quoted(pair[1])),
            None if parts.contains(&"--all-features") => " --all-features".to_owned(),
            None => String::new(),
        }
    };
    let mut all = stated(folder, "test")
        .chain(stated(folder, "nextest"))
        .map(chosen);
    let first = all.next().unwrap_or_default();
    if all.all(|other| other == first) {
        first
    } else {
        String::new()
    }
}

fn prepare(stage: &mut Surroundings<'_>) {
    let processor = std::env::consts::ARCH.to_uppercase();
    for system in ["UNKNOWN_LINUX_GNU", "UNKNOWN_LINUX_MUSL", "APPLE_DARWIN"] {
        stage.policy.set(
            &format!("CARGO_TARGET_{processor}_{system}_RUNNER"),
            "greenlit-libtest",
        );
    }
}

fn is_in(file: &Path, package: &Path, files: &Listing) -> bool {
    file.extension().is_some_and(|extension| extension == "rs")
        && file
            .ancestors()
            .find(|dir| files.contains_key(dir.join("Cargo.toml")))
            == Some(package)
}

/// As in `--test lexer`.
fn spellings(before: &str, word: &str) -> Vec<String> {
    let is_a_target = before == "--test" && !word.contains(['/', '.']);
    if is_a_target {
        vec![format!("tests/{word}.rs"), format!("tests/{word}")]
    } else {
        Vec::new()
    }
}

/// A test that writes past the capture can leave text in front.
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\.(?: (.*))?$")
});
static START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^running [0-9]+ tests?$"));
static END: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^test result: \w+\. ([0-9]+) passed; ([0-9]+) failed;"));
static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r" ?\(line [0-9]+\)"));

/// The first two lines are the kit's: the package's folder, and the binary's name.
fn read(report: &mut dyn BufRead, found: &mut Collector<'_>) {
    let mut lines = lines(report);
    let package = found.places.inside(lines.next().unwrap_or_default());
    let suite = lines.next().unwrap_or_default();
    let suite = package
        .clone()
        .unwrap_or_default()
        .join(suite)
        .to_string_lossy()
        .into_owned();
    let mut open: Option<BTreeMap<String, Status>> = None;
    let mut in_failures = false;
    let record = |found: &mut Collector<'_>, tests: BTreeMap<String, Status>| {
        for (path, status) in tests {
            // A doctest is named by its line, which any edit above it moves.
            let id = format!("{suite}: {}", LINE_NUMBER.replace(&path, ""));
            let name = if path.contains(' ') {
                ""
            } else {
                path.rsplit("::").next().unwrap_or_default()
            };
            found.add(found.case(&id, name, package.clone(), status));
        }
    };
    for line in lines {
        let Some(tests) = &mut open else {
            open = START.is_match(&line).then(BTreeMap::new);
            continue;
        };
        if let Some(totals) = END.captures(&line) {
            let count = |wanted| tests.values().filter(|status| **status == wanted).count();
            let said = |group: usize| totals[group].parse().unwrap_or(usize::MAX);
            if said(2) > count(Status::Failed) || count(Status::Passed) > said(1) {
                found.add(found.case(
                    &format!("{suite}: its totals differ from its results"),
                    "",
                    None,
                    Status::Broken,
                ));
            }
            record(found, open.take().unwrap_or_default());
            in_failures = false;
        } else if in_failures || line == "failures:" {
            // With `--nocapture`, a test's own output stands where its result would, and only this
            // list has it.
            in_failures = true;
            line.strip_prefix("    ")
                .and_then(|name| tests.get_mut(name))
                .into_iter()
                .for_each(|status| *status = Status::Failed);
        } else if let Some(test) = TEST.captures(&line).filter(|_| tests.len() < MOST_TESTS) {
            let result = test.get(2).map_or("", |result| result.as_str());
            let is_ignored = result == "ignored" || result.starts_with("ignored, ");
            let status = if result == "FAILED" {
                Status::Failed
            } else if is_ignored {
                Status::Skipped
            } else {
                Status::Passed
            };
            if !result.starts_with("bench:") {
                let known = tests.entry(test[1].to_owned()).or_insert(status);
                *known = if status == Status::Failed {
                    status
                } else {
                    *known
                };
            }
        }
    }
    if let Some(tests) = open {
        // Without the list of failures, only a failure is known for sure.
        record(
            found,
            tests
                .into_iter()
                .filter(|(_, status)| *status != Status::Passed)
                .collect(),
        );
        found.unfinished(&suite);
    }
}
