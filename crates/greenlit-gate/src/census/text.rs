//! The output of one test binary. Stable Rust has no other format, and Go's JSON is made from these same lines.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::LazyLock;

use regex::Regex;

use super::{Case, Census, MOST_TESTS, Places, Runner, Status, lines};
use crate::pattern;

/// A test that writes past the capture can leave text in front.
static RUST_TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\.(?: (.*))?$")
});
static RUST_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^running [0-9]+ tests?$"));
static RUST_END: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^test result: \w+\. ([0-9]+) passed; ([0-9]+) failed;"));
static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r" ?\(line [0-9]+\)"));
static GO_TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"--- (PASS|FAIL|SKIP): (\S+) \("));

/// The first two lines are the kit's: the package's folder, and the binary's name.
pub fn libtest(report: impl BufRead, places: &Places<'_>, census: &mut Census) {
    let mut lines = lines(report);
    let (package, suite) = (
        places.inside(lines.next().unwrap_or_default()),
        lines.next().unwrap_or_default(),
    );
    let suite = package
        .clone()
        .unwrap_or_default()
        .join(suite)
        .to_string_lossy()
        .into_owned();
    let mut open: Option<BTreeMap<String, Status>> = None;
    let mut in_failures = false;
    let record = |census: &mut Census, tests: BTreeMap<String, Status>| {
        for (path, status) in tests {
            // A doctest is named by its line, which any edit above it moves.
            let id = format!("{suite}: {}", LINE_NUMBER.replace(&path, ""));
            let name = if path.contains(' ') {
                ""
            } else {
                path.rsplit("::").next().unwrap_or_default()
            };
            census.add(Case::new(Runner::Cargo, &id, name, package.clone(), status));
        }
    };
    for line in lines {
        let Some(tests) = &mut open else {
            open = RUST_START.is_match(&line).then(BTreeMap::new);
            continue;
        };
        if let Some(totals) = RUST_END.captures(&line) {
            let count = |wanted| tests.values().filter(|status| **status == wanted).count();
            let said = |group: usize| totals[group].parse().unwrap_or(usize::MAX);
            if said(2) > count(Status::Failed) || count(Status::Passed) > said(1) {
                census.add(Case::new(
                    Runner::Cargo,
                    &format!("{suite}: its totals differ from its results"),
                    "",
                    None,
                    Status::Broken,
                ));
            }
            record(census, open.take().unwrap_or_default());
            in_failures = false;
        } else if in_failures || line == "failures:" {
            // With `--nocapture`, a test's own output stands where its result would, and only this list has it.
            in_failures = true;
            line.strip_prefix("    ")
                .and_then(|name| tests.get_mut(name))
                .into_iter()
                .for_each(|status| *status = Status::Failed);
        } else if let Some(found) = RUST_TEST
            .captures(&line)
            .filter(|_| tests.len() < MOST_TESTS)
        {
            let result = found.get(2).map_or("", |result| result.as_str());
            let is_ignored = result == "ignored" || result.starts_with("ignored, ");
            let status = if result == "FAILED" {
                Status::Failed
            } else if is_ignored {
                Status::Skipped
            } else {
                Status::Passed
            };
            if !result.starts_with("bench:") {
                let known = tests.entry(found[1].to_owned()).or_insert(status);
                *known = if status == Status::Failed {
                    status
                } else {
                    *known
                };
            }
        }
    }
    census.runners.insert(Runner::Cargo);
    if let Some(tests) = open {
        // Without the list of failures, only a failure is known for sure.
        record(
            census,
            tests
                .into_iter()
                .filter(|(_, status)| *status != Status::Passed)
                .collect(),
        );
        census.add(Case::unfinished(Runner::Cargo, &suite));
    }
}

/// The first line is the kit's: the package's folder.
pub fn go(report: impl BufRead, places: &Places<'_>, census: &mut Census) {
    let mut lines = lines(report);
    let package = places.inside(lines.next().unwrap_or_default());
    let suite = format!("./{}", package.clone().unwrap_or_default().display());
    let mut ended = false;
    for line in lines {
        ended |= line == "PASS" || line == "FAIL";
        let Some(found) = GO_TEST.captures(&line) else {
            continue;
        };
        let status = match &found[1] {
            "PASS" => Status::Passed,
            "FAIL" => Status::Failed,
            _ => Status::Skipped,
        };
        let function = found[2].split('/').next().unwrap_or_default();
        let case = Case::new(
            Runner::Go,
            &format!("{suite}: {}", &found[2]),
            function,
            package.clone(),
            status,
        );
        census.add(Case {
            family: format!("{suite}: {}", case.name),
            ..case
        });
    }
    census.runners.insert(Runner::Go);
    if !ended {
        census.add(Case::unfinished(Runner::Go, &suite));
    }
}
