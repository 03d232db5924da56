//! Putting probes into the changed functions and the repaired tests, and reading what they report.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_core::secrets::Secrets;
use greenlit_ecosystem::entry::{Instrument, Site, Splice};
use greenlit_ecosystem::syntax::{Literal, Source, inside, is_name};
use serde::Deserialize;

use super::change::Change;
use super::repaired::Repaired;
use super::{Outcome, finding, quote};

const MOST_FUNCTIONS: usize = 200;
const MOST_ASSERTIONS: usize = 400;
const LARGEST_REPORT: u64 = 32 << 20;

/// What the probes of a run are to do.
#[derive(Clone, Copy)]
pub struct Probing {
    /// Of their choices.
    pub seed: u32,
    /// They only say what each call is answered, and compare nothing.
    pub records: bool,
}

/// Which probes a run has. A function's is named by its place in [`Change::functions`].
#[derive(Default)]
pub struct Plan {
    pub watched: BTreeSet<usize>,
    /// What it means if each assertion takes a wrong value.
    assertions: Vec<Finding>,
    /// Whether some tests are in a language whose assertions are not varied.
    has_unvaried: bool,
}

impl Plan {
    /// Also gives the files to lay over the tree.
    pub fn of(change: &Change, repaired: &Repaired, kit: &Path) -> (Self, Vec<(PathBuf, String)>) {
        let mut plan = Self::default();
        let mut rewritten: BTreeMap<&Path, (&Source, Vec<Splice>)> = BTreeMap::new();
        let mut planted = BTreeMap::new();
        // An old text that uses one of these cannot stand among the new code.
        let gone = change.names_that_are_gone();
        for (id, function) in change
            .functions()
            .into_iter()
            .enumerate()
            .take(MOST_FUNCTIONS)
        {
            let source = &function.file.new;
            let instrument = Instrument { id, source, kit };
            let old = function.file.old.as_ref().zip(function.old);
            let old = old.filter(|(then, old)| {
                !inside(*old).any(|word| is_name(word) && gone.contains(then.of(word)))
            });
            let site = Site {
                instrument,
                function: function.node,
                old,
            };
            if let Some(splices) = source.syntax.probes.watch.and_then(|watch| watch(&site)) {
                plan.watched.insert(id);
                planted.extend((source.syntax.probes.companion)(&instrument));
                rewritten
                    .entry(&source.path)
                    .or_insert((source, Vec::new()))
                    .1
                    .extend(splices);
            }
        }
        for file in &repaired.files {
            let source = &file.source;
            let Some(expect) = source.syntax.probes.expect else {
                plan.has_unvaried = true;
                continue;
            };
            for node in file.with_their_data().into_iter().flat_map(inside) {
                let id = plan.assertions.len();
                let Some(text) =
                    expect(&Instrument { id, source, kit }, node).filter(|_| id < MOST_ASSERTIONS)
                else {
                    continue;
                };
                let what = format!(
                    "{} passes with a wrong expected value too",
                    quote(source.of(node))
                );
                plan.assertions
                    .push(finding(Defence::WrongAnswers, source, node, what));
                let splice = Splice {
                    range: node.byte_range(),
                    text,
                };
                rewritten
                    .entry(&source.path)
                    .or_insert((source, Vec::new()))
                    .1
                    .push(splice);
            }
        }
        planted.extend(
            rewritten
                .into_values()
                .map(|(source, splices)| with_probes(source, splices)),
        );
        (plan, planted.into_iter().collect())
    }
}

/// A file's path, and its text with these splices.
pub fn with_probes(source: &Source, splices: Vec<Splice>) -> (PathBuf, String) {
    let text = Splice::apply(&source.text, splices);
    // Nothing may come before either of these.
    let is_first = text.starts_with("#!") || text.starts_with('\u{feff}');
    let header = if is_first {
        ""
    } else {
        source.syntax.probes.header
    };
    (source.path.clone(), format!("{header}{text}"))
}

/// A call of the tests', for which a function's new text gives another answer than its old one.
#[derive(Clone, Deserialize)]
pub struct Call {
    pub id: usize,
    pub call: String,
    #[serde(default)]
    pub answer: String,
    /// Its arguments afterwards.
    #[serde(default)]
    pub after: String,
    #[serde(default)]
    pub slots: Vec<Slot>,
}

/// One argument, or one field of an argument, and what came of varying it alone.
#[derive(Clone, Deserialize)]
pub struct Slot {
    pub value: String,
    pub tried: usize,
    /// The variations for which the two texts differ too. Nobody is told them.
    pub changed: Vec<String>,
}

impl Slot {
    pub fn literal(&self) -> Literal {
        Literal::of_printed(&self.value)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Loaded(usize),
    Entered(usize),
    Differs(Call),
    Wavers(Call),
    Answered(Call),
    Tried { id: usize, accepted: bool },
}

/// Code under test may have written any of this.
#[derive(Default)]
pub struct Report {
    pub loaded: BTreeSet<usize>,
    pub entered: BTreeSet<usize>,
    pub differing: Vec<Call>,
    /// Calls whose answer has come to depend on how often they are made.
    pub wavering: Vec<Call>,
    pub answered: Vec<Call>,
    /// Each assertion that was tried, and whether it ever took wrong values.
    tried: BTreeMap<usize, bool>,
}

impl Report {
    /// From among all the files that a stage left in the kit.
    pub fn read(reports: &[PathBuf], secrets: &Secrets) -> Self {
        let own = reports.iter().filter(|path| path.ends_with("probes.jsonl"));
        let files = own.filter_map(|path| File::open(path).ok());
        let all = files.flat_map(|file| {
            BufReader::new(file.take(LARGEST_REPORT))
                .lines()
                .map_while(Result::ok)
        });
        Self::parse(all, secrets)
    }

    pub fn parse(lines: impl Iterator<Item = String>, secrets: &Secrets) -> Self {
        let mut report = Self::default();
        let redacted = |mut call: Call| {
            let values = call.slots.iter_mut().map(|slot| &mut slot.value);
            values
                .chain([&mut call.call, &mut call.answer, &mut call.after])
                .for_each(|text| *text = secrets.redact(text));
            call
        };
        for line in lines.filter_map(|line| serde_json::from_str(&line).ok()) {
            match line {
                Line::Loaded(id) => _ = report.loaded.insert(id),
                Line::Entered(id) => _ = report.entered.insert(id),
                Line::Differs(call) => report.differing.push(redacted(call)),
                Line::Wavers(call) => report.wavering.push(redacted(call)),
                Line::Answered(call) => report.answered.push(redacted(call)),
                Line::Tried { id, accepted } => *report.tried.entry(id).or_default() |= accepted,
            }
        }
        report
    }
}

pub fn accepted_wrong_answers(probed: &Probed) -> Outcome {
    let Probed { plan, report, .. } = probed;
    let accepted = report.tried.iter().filter(|(_, accepted)| **accepted);
    let found: Vec<Finding> = accepted
        .filter_map(|(id, _)| plan.assertions.get(*id).cloned())
        .collect();
    if report.tried.is_empty() && plan.has_unvaried {
        Err("greenlit does not vary this language's assertions".into())
    } else if report.tried.is_empty() {
        Err("the repaired tests compare with no plain value".into())
    } else if !found.is_empty() && !probed.has_passed {
        // An assertion that notes a failure and goes on seems to take anything, and fails its test.
        Err("the tests' assertions do not stop at a failure".into())
    } else {
        Ok(found)
    }
}

/// What came of the run with probes.
pub struct Probed {
    pub plan: Plan,
    pub report: Report,
    pub has_run: bool,
    pub has_passed: bool,
}
