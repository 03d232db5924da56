//! Every test's id and result, read outside the sandbox from what the runners wrote.

mod compare;
mod json;
mod junit;
mod places;
mod text;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use greenlit_core::record::Tally;
use greenlit_core::secrets::Secrets;
use serde::{Deserialize, Serialize};

pub use self::compare::{failures, lost};
pub use self::places::Places;

/// Reading stops here, and what was not read counts as not run.
pub const LARGEST_REPORT: u64 = 256 << 20;
const MOST_TESTS: usize = 1_000_000;
const LONGEST_LINE: u64 = 64 << 10;
const LONGEST_ID: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Runner {
    Pytest,
    Unittest,
    Cargo,
    Node,
    Jest,
    Vitest,
    Go,
    /// Whatever wrote the stage's `report`.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
    /// Not a test, but something that kept tests from running: a file that did not load, a runner that did not finish.
    Broken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    pub runner: Runner,
    pub id: String,
    /// The id less its parameters, which can differ from run to run.
    pub family: String,
    /// The name that its source gives it.
    pub name: String,
    /// Its file; for cargo and go, which do not say, its package's folder.
    pub place: Option<PathBuf>,
    pub status: Status,
    /// The file that asked for a skip.
    pub origin: Option<PathBuf>,
}

impl Case {
    fn new(runner: Runner, id: &str, name: &str, place: Option<PathBuf>, status: Status) -> Self {
        let [id, name] = [id, name].map(|text| greenlit_core::text::clip(text, LONGEST_ID));
        Self {
            runner,
            family: id.clone(),
            id,
            name,
            place,
            status,
            origin: None,
        }
    }

    fn unfinished(runner: Runner, what: &str) -> Self {
        Self::new(
            runner,
            &format!("{what} ended before it had reported"),
            "",
            None,
            Status::Broken,
        )
    }

    pub fn is_failure(&self) -> bool {
        matches!(self.status, Status::Failed | Status::Broken)
    }

    /// The file that holds it, where the runner says.
    pub fn file(&self) -> Option<&Path> {
        self.place
            .as_deref()
            .filter(|_| !matches!(self.runner, Runner::Cargo | Runner::Go))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    pub cases: Vec<Case>,
    /// Includes a runner that found no tests.
    pub runners: BTreeSet<Runner>,
    /// A runner was started that should report, whether or not it got that far.
    pub was_expected: bool,
    pub imports: Imports,
    /// At least so many failing tests were kept out of the exit status.
    pub forgiven: u64,
}

/// The top-level names that Python could import, and the tree's folders on its path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Imports {
    pub names: BTreeSet<String>,
    pub roots: BTreeSet<PathBuf>,
}

impl Census {
    /// Reads the kit's files. Each is named after its runner.
    pub fn read(reports: &[PathBuf], places: &Places<'_>) -> Self {
        let (mut census, mut started, mut documents) = (Self::default(), 0, 0);
        for path in reports {
            let (Some(name), Ok(file)) = (
                path.file_name().and_then(|name| name.to_str()),
                File::open(path),
            ) else {
                continue;
            };
            let report = BufReader::new(file.take(LARGEST_REPORT));
            match name.split(['-', '.']).next().unwrap_or_default() {
                "pytest" if name.ends_with(".started") => started += 1,
                "pytest" => documents += junit::read(report, Runner::Pytest, places, &mut census),
                "unittest" => json::lines(report, Runner::Unittest, places, &mut census),
                "node" => json::lines(report, Runner::Node, places, &mut census),
                "jest" => json::jest(report, Runner::Jest, places, &mut census),
                "vitest" => json::jest(report, Runner::Vitest, places, &mut census),
                "cargo" => text::libtest(report, places, &mut census),
                "go" => text::go(report, places, &mut census),
                "forgiven" => {
                    let counts = lines(report).filter_map(|count| count.parse().ok());
                    census.forgiven = counts.fold(census.forgiven, u64::saturating_add);
                }
                "expected" => census.was_expected = true,
                "python" => json::imports(report, places, &mut census),
                _ => {}
            }
        }
        if started > documents {
            census.add(Case::unfinished(Runner::Pytest, "pytest"));
        }
        census
    }

    /// Adds a JUnit XML file that the job names.
    pub fn read_junit(&mut self, file: File, places: &Places<'_>) {
        junit::read(
            BufReader::new(file.take(LARGEST_REPORT)),
            Runner::Other,
            places,
            self,
        );
    }

    /// A failure that was kept out of the exit status must be in a report. A later run may have written over that.
    pub fn account_for_the_forgiven(&mut self) {
        if self.forgiven > self.tally().failed {
            self.cases.push(Case::new(
                Runner::Other,
                "a test that is in no report",
                "",
                None,
                Status::Broken,
            ));
        }
    }

    fn add(&mut self, case: Case) {
        self.runners.insert(case.runner);
        if self.cases.len() < MOST_TESTS {
            self.cases.push(case);
        } else if self.cases.len() == MOST_TESTS {
            self.cases.push(Case::new(
                case.runner,
                "more than a million tests were reported",
                "",
                None,
                Status::Broken,
            ));
        }
    }

    /// A report is read from a file, so it has not been through the redaction of a program's output.
    pub fn redact(&mut self, secrets: &Secrets) {
        for case in self
            .cases
            .iter_mut()
            .filter(|case| !secrets.find(case.id.as_bytes()).is_empty())
        {
            for text in [&mut case.id, &mut case.family, &mut case.name] {
                *text = secrets.redact(text);
            }
        }
    }

    pub fn tally(&self) -> Tally {
        let count = |wanted: fn(&Case) -> bool| {
            self.cases.iter().filter(|case| wanted(case)).count() as u64
        };
        let (passed, skipped) = (
            count(|case| case.status == Status::Passed),
            count(|case| case.status == Status::Skipped),
        );
        Tally {
            passed,
            failed: count(Case::is_failure),
            skipped,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.cases.iter().filter_map(Case::file)
    }
}

/// A report's lines, each cut to a length that no real result line has.
fn lines(mut report: impl BufRead) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        (&mut report)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .ok()
            .filter(|size| *size > 0)?;
        if !line.ends_with(b"\n") {
            report.skip_until(b'\n').ok()?;
        }
        Some(greenlit_core::text::plain(
            String::from_utf8_lossy(&line).trim_end(),
        ))
    })
}

#[cfg(test)]
mod tests;
