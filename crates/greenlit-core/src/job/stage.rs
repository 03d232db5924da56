//! One stage of a job's close.

use std::time::Duration;

use regex::Regex;

use super::kind::{self, Kind};
use super::reader::Field;
use super::validate::milliseconds;
use crate::record::{StageRecord, StageStatus};
use crate::scope;

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub kind: Kind,
    /// Empty for the kinds that run nothing.
    pub cmd: String,
    pub expect: i32,
    pub timeout: Option<Duration>,
    pub network: bool,
    /// Earlier stages whose output this one uses.
    pub needs: Vec<String>,
    /// Whether a step of a plan may use it as a check.
    pub offer: bool,
    pub gap_keep: Option<Regex>,
    pub judged: Option<Judged>,
    /// A JUnit XML file, or a folder of them, that the command writes. Relative to where it runs.
    pub report: Option<String>,
    /// A folder, relative to the job file, that is laid over the tree for this stage.
    pub holdout: Option<String>,
    /// Whether a result may be used again for the same tree and environment.
    pub cache: bool,
    /// Whether the tests that failed last may be run ahead of the others.
    pub failed_first: bool,
}

impl Stage {
    /// Starts the name of a stage that a project's item adds to its job.
    pub const OF_AN_ITEM: &str = "item-";

    pub fn is_an_items(&self) -> bool {
        self.name.starts_with(Self::OF_AN_ITEM)
    }

    /// The folder of files that the worker must never see, as the job names it.
    pub fn hidden_folder(&self) -> Option<&str> {
        if let Kind::Cases(folder) = &self.kind {
            Some(folder)
        } else {
            self.holdout.as_deref()
        }
    }

    /// What it takes to pass, as the rest of a sentence about the stage. The signer and the worker
    /// both read this.
    pub fn requirement(&self) -> String {
        let exit = format!("must exit with status {}", self.expect);
        let mut terms = vec![match &self.kind {
            Kind::Command => exit,
            Kind::NoRegressions => {
                "must have no failing test that does not fail at the seed".into()
            }
            Kind::Cases(_) => {
                format!(
                    "is given hidden inputs on stdin, must print the right output for each, and {exit}"
                )
            }
            Kind::NewTests => {
                format!(
                    "{exit}, and the change must add a test that fails without the rest of the change"
                )
            }
            Kind::Count(count) => count.requirement(),
            Kind::Diff(rules) => rules.requirement(),
            Kind::File(rules) => rules.requirement(),
            Kind::Facts(facts) => facts.requirement(),
            Kind::Rubric(rubric) => rubric.requirement(),
        }];
        terms.extend(
            self.holdout
                .as_ref()
                .map(|_| "hidden tests are added for it, and only pass or fail is told".into()),
        );
        terms.extend(
            self.report
                .as_ref()
                .map(|report| format!("its tests' results are read from `{report}`")),
        );
        let judged = |judged: &Judged| {
            format!(
                "the numbers that `{}` captures in its output must add up to {} or more",
                judged.pattern, judged.min
            )
        };
        terms.extend(self.judged.as_ref().map(judged));
        terms.join("; ")
    }

    /// Whether it is red on files that nobody has changed, however sound they are.
    pub fn asks_for_a_change(&self) -> bool {
        matches!(self.kind, Kind::Diff(_) | Kind::NewTests | Kind::Rubric(_))
    }

    /// Whether a record of it at the seed shows nothing wrong there.
    pub fn is_sound(&self, record: &StageRecord) -> bool {
        record.status == StageStatus::Green
            || (self.asks_for_a_change() && record.tests.is_none_or(|tests| tests.failed == 0))
    }

    /// The files whose text it reads.
    pub fn texts(&self) -> Vec<&String> {
        match &self.kind {
            Kind::Facts(facts) => facts.sources.iter().chain([&facts.path]).collect(),
            Kind::Rubric(rubric) => vec![&rubric.path],
            _ => Vec::new(),
        }
    }

    pub fn is_hidden(&self) -> bool {
        self.hidden_folder().is_some()
    }
}

/// Proof that a stage did some work: the numbers that `pattern` captures from its output must add
/// up to `min`.
#[derive(Clone, Debug)]
pub struct Judged {
    pub pattern: Regex,
    pub min: u64,
}

/// `earlier` holds the names of the stages before this one, and gains this one's.
pub(super) fn read(field: Field<'_>, earlier: &mut Vec<String>) -> Option<Stage> {
    let table = field.table(kind::KEYS)?;
    let needs = table.list("needs", |need| {
        need.parsed(|name| match earlier.iter().any(|stage| stage == name) {
            true => Ok(name.to_owned()),
            false => Err(format!("no earlier stage is named `{name}`")),
        })
    });
    let name = table.required("name").and_then(|field| {
        field.parsed(|name| {
            if earlier.iter().any(|stage| stage == name) {
                Err(format!("an earlier stage is also named `{name}`"))
            } else if name.len() > 64 || name.contains(char::is_control) {
                Err("a stage's name is one line of at most 64 bytes".to_owned())
            } else {
                Ok(name.to_owned())
            }
        })
    });
    earlier.extend(name.clone());
    let kind = kind::read(field, &table);
    // Each check of a hidden stage tells the worker something, so that has to be asked for.
    let is_offered = ["holdout", "cases", "criteria"]
        .iter()
        .all(|key| table.get(key).is_none());
    let offer = table
        .get("offer")
        .and_then(Field::flag)
        .unwrap_or(is_offered);
    let report = table.get("report").and_then(|path| path.parsed(inner_path));
    let holdout = table.get("holdout").and_then(Field::text);
    let cmd = if kind::runs_nothing(&table) {
        Some(String::new())
    } else {
        table.required("cmd").and_then(Field::text)
    };
    let expect = table.get("expect").and_then(|expect| expect.whole(0..=255));
    let timeout = table.get("timeoutMs").and_then(milliseconds);
    let network = table.get("network").and_then(Field::flag);
    let gap_keep = table
        .get("gapKeep")
        .and_then(|pattern| pattern.parsed(regex));
    let judged = table.get("judged").and_then(judged);
    let [cache, failed_first] =
        ["cache", "failedFirst"].map(|key| table.get(key).and_then(Field::flag).unwrap_or(true));
    Some(Stage {
        name: name?,
        kind: kind?,
        cmd: cmd?,
        report,
        holdout,
        expect: expect.unwrap_or(0) as i32,
        timeout,
        network: network.unwrap_or(false),
        needs,
        offer,
        gap_keep,
        judged,
        cache,
        failed_first,
    })
}

pub(super) fn inner_path(path: &str) -> Result<String, String> {
    Some(scope::relative(path)?)
        .filter(|path| !path.is_empty())
        .ok_or_else(|| "name a file in the repository".into())
}

/// A file that the worker writes, and whose text the gate reads.
pub(super) fn document_path(path: &str) -> Result<String, String> {
    match inner_path(path)? {
        path if path.to_lowercase().ends_with(".pdf") => {
            Err("a PDF is only read; name a text or .docx file to write".into())
        }
        path => Ok(path),
    }
}

pub(super) fn regex(pattern: &str) -> Result<Regex, String> {
    // The library's message draws the pattern over several lines, and ends with the cause.
    Regex::new(pattern).map_err(|error| {
        let cause = error
            .to_string()
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .to_owned();
        format!("not a regular expression: {cause}")
    })
}

fn counting_regex(pattern: &str) -> Result<Regex, String> {
    let regex = regex(pattern)?;
    match regex.captures_len() {
        1 => {
            Err("the pattern needs a group that captures the number, as in `(\\d+) passed`".into())
        }
        _ => Ok(regex),
    }
}

fn judged(field: Field<'_>) -> Option<Judged> {
    let table = field.table(&["pattern", "min"])?;
    let pattern = table
        .required("pattern")
        .and_then(|pattern| pattern.parsed(counting_regex));
    let min = table.required("min").and_then(|min| min.whole(1..=1 << 53));
    Some(Judged {
        pattern: pattern?,
        min: min?,
    })
}
