//! Every test's id and result, as a runner reported them.

mod places;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{BufRead, Read};
use std::path::PathBuf;

use greenlit_core::record::Tally;
use greenlit_core::secrets::Secrets;
use serde::{Deserialize, Serialize};

pub use self::places::Places;

pub(crate) const MOST_TESTS: usize = 1_000_000;
pub(crate) const LONGEST_ID: usize = 1000;
const LONGEST_LINE: u64 = 64 << 10;

/// The name of the runner that reported a test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunnerName(Cow<'static, str>);

impl RunnerName {
    /// Whatever wrote the stage's `report`.
    pub const OTHER: Self = Self::new("Other");

    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
    /// Not a test, but something that kept tests from running: a file that did not load, a runner
    /// that did not finish.
    Broken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    pub runner: RunnerName,
    pub id: String,
    /// The id less its parameters, which can differ from run to run.
    pub family: String,
    /// The name that its source gives it.
    pub name: String,
    /// Its file; for a runner that does not say, its package's folder.
    pub place: Option<PathBuf>,
    pub status: Status,
    /// The file that asked for a skip.
    pub origin: Option<PathBuf>,
}

impl Case {
    fn new(
        runner: RunnerName,
        id: &str,
        name: &str,
        place: Option<PathBuf>,
        status: Status,
    ) -> Self {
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

    /// Whether it is a failure that a job can live with. A runner that stopped early hides what it
    /// did not reach.
    pub fn can_be_tolerated(&self) -> bool {
        self.status == Status::Failed || (self.is_failure() && self.place.is_some())
    }

    pub fn is_failure(&self) -> bool {
        matches!(self.status, Status::Failed | Status::Broken)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    pub cases: Vec<Case>,
    /// Includes a runner that found no tests.
    pub runners: BTreeSet<RunnerName>,
    /// A runner was started that should report, whether or not it got that far.
    pub was_expected: bool,
    pub imports: Imports,
    /// At least so many failing tests were kept out of the exit status.
    pub forgiven: u64,
}

/// The top-level names that a stage's code could import, and the tree's folders on its path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Imports {
    pub names: BTreeSet<String>,
    pub roots: BTreeSet<PathBuf>,
}

impl Census {
    /// A failure that was kept out of the exit status must be in a report. A later run may have
    /// written over that.
    pub fn account_for_the_forgiven(&mut self) {
        if self.forgiven > self.tally().failed {
            self.cases.push(Case::new(
                RunnerName::OTHER,
                "a test that is in no report",
                "",
                None,
                Status::Broken,
            ));
        }
    }

    fn add(&mut self, case: Case) {
        self.runners.insert(case.runner.clone());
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

    /// A report is read from a file, so it has not been through the redaction of a program's
    /// output.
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
        let passed = count(|case| case.status == Status::Passed);
        let skipped = count(|case| case.status == Status::Skipped);
        Tally {
            passed,
            failed: count(Case::is_failure),
            skipped,
        }
    }
}

/// Takes the tests that are read from one runner's report.
pub struct Collector<'a> {
    /// Turns the paths in the report into files of the tree.
    pub places: &'a Places,
    pub(crate) runner: RunnerName,
    /// How many whole reports were in the file, for a runner whose hook leaves a `.started` file
    /// for each.
    pub(crate) whole_reports: usize,
    census: &'a mut Census,
}

impl<'a> Collector<'a> {
    pub(crate) fn new(runner: RunnerName, places: &'a Places, census: &'a mut Census) -> Self {
        Self {
            places,
            runner,
            whole_reports: 0,
            census,
        }
    }

    /// A test, to be given to [`Self::add`]. `id` tells it from all others, and is the same in each
    /// run. `name` is what its source calls it. `place` is its file, from [`Places::file`].
    pub fn case(&self, id: &str, name: &str, place: Option<PathBuf>, status: Status) -> Case {
        Case::new(self.runner.clone(), id, name, place, status)
    }

    pub fn add(&mut self, case: Case) {
        self.census.add(case);
    }

    /// Notes that the report breaks off, which is a failure. `what` names the runner or the suite.
    pub fn unfinished(&mut self, what: &str) {
        self.add(self.case(
            &format!("{what} ended before it had reported"),
            "",
            None,
            Status::Broken,
        ));
    }
}

/// A report's lines, each cut to a length that no real result line has.
pub fn lines(mut report: impl BufRead) -> impl Iterator<Item = String> {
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
