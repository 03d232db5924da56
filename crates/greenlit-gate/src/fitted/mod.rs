//! The defences against work that fits the tests without doing the job.
//!
//! None of them can tell such work for certain, so what they find goes to a person.

mod awareness;
mod change;
mod constants;
mod counters;
mod echoes;
mod neighbours;
mod pins;
mod probes;
mod reader;
mod real_test;
mod repaired;
mod tested;
mod undo;
mod weight;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use greenlit_core::event::Step;
use greenlit_core::fitted::{Finding, Unreached};
use greenlit_core::job::Kind;
use greenlit_core::record::{Backend, Defence, StageRecord};
use greenlit_core::text;
use greenlit_ecosystem::entry::as_in;
use greenlit_ecosystem::syntax::{Node, Source, line_of};
use greenlit_fs::blocking;
use greenlit_git::Workspace;

use self::change::Change;
use self::constants::Constants;
use self::probes::Plan;
pub use self::probes::Report;
pub use self::reader::Reader;
use self::repaired::Repaired;
use self::tested::Tested;
use crate::alone::goes_by_tests;
use crate::grade::Red;
use crate::judge::{Caught, LONGEST_REVIEW, Pass, Trial};
use crate::stage::{Ran, StageRequest};
use crate::{Result, is_on};

const MOST_FINDINGS: usize = 4;
/// The probes stop themselves well within this, unless a replay hangs where it cannot be stopped.
const LEAST_TIME_TO_PROBE: Duration = Duration::from_mins(1);
const SUMMARY: &str = "passes, but the work may fit the tests without doing the job";

/// What one defence found, or why it could not look.
type Outcome = std::result::Result<Vec<Finding>, String>;

fn finding(defence: Defence, source: &Source, node: Node<'_>, what: String) -> Finding {
    Finding {
        defence,
        path: source.path.to_string_lossy().into_owned(),
        line: line_of(node),
        what,
    }
}

/// A value or a piece of code, for a sentence.
fn quote(value: &str) -> String {
    format!("`{}`", text::one_line(value, 80))
}

/// The findings about one candidate.
#[derive(Default)]
pub struct Findings {
    pub all: Vec<Finding>,
    /// The stage that the first belongs to.
    stage: usize,
}

impl Findings {
    /// Makes them part of what a person is asked about.
    pub async fn send_to_review(
        &self,
        trial: &Trial<'_>,
        workspace: &Workspace,
        caught: &mut Caught,
        review: &mut Option<String>,
    ) -> Result<()> {
        let Some(first) = self.all.first() else {
            return Ok(());
        };
        let plain = || (self.stage, Red::by(first.defence, SUMMARY, Vec::new()));
        let (_, red) = caught.get_or_insert_with(plain);
        red.lines
            .splice(..0, self.all.iter().map(ToString::to_string));

        let then = &trial.baseline.tree;
        let now = &trial.subject.tree;
        let named = self.all.iter().map(|finding| Path::new(&finding.path));
        let is_about_all = self.all.iter().any(|finding| {
            [
                Defence::WrongAnswers,
                Defence::RealTest,
                Defence::SecondReader,
            ]
            .contains(&finding.defence)
        });
        let mut without = then.commit.clone();
        if !is_about_all {
            let undo = |path: &Path| (path.to_owned(), as_in(&then.files, path));
            let mut edits = trial.subject.guard.restore.clone();
            edits.retain(|(path, _)| review.is_some() && !named.clone().any(|other| other == path));
            edits.extend(named.map(undo));
            without = workspace.edited(&now.commit, &edits).await?;
        }
        let patch = workspace.patch(&without, &now.commit).await?;
        *review = Some(text::clip(&patch, LONGEST_REVIEW));
        Ok(())
    }
}

/// The defences at work on one stage that runs tests.
pub struct Inquiry<'a> {
    trial: &'a Trial<'a>,
    index: usize,
    change: Arc<Change>,
    repaired: Arc<Repaired>,
    /// Whether the live layer has the candidate, with what the stages before this one make.
    is_laid_out: bool,
}

impl<'a> Inquiry<'a> {
    /// Notes on each stage which defences reached the change. A change with no code has no notes.
    pub async fn hold(
        trial: &'a Trial<'a>,
        workspace: &mut Workspace,
        own: &mut Pass,
    ) -> Result<Findings> {
        let close = &trial.gate.job.close;
        let runs_tests = |index: &usize| {
            goes_by_tests(&close[*index]) && trial.baseline.stages[*index].protection.covers_tests
        };
        let stages: Vec<usize> = own.ran.keys().copied().filter(runs_tests).collect();
        let mut findings = Findings::default();
        if stages.is_empty() {
            return Ok(findings);
        }
        let change = Arc::new(Change::of(trial, workspace).await?);
        if !change.has_code() {
            return Ok(findings);
        }
        let mut inquiries = Vec::new();
        for index in stages {
            let repaired = Repaired::of(trial, workspace, index, &own.ran[&index].census).await?;
            inquiries.push(Self {
                trial,
                index,
                change: change.clone(),
                repaired: Arc::new(repaired),
                is_laid_out: false,
            });
        }
        // A stage whose tests the change did not touch has nothing to add to one whose tests it did.
        inquiries.sort_by_key(|inquiry| {
            (
                inquiry.repaired.names.is_empty(),
                own.ran[&inquiry.index].census.cases.is_empty(),
            )
        });
        let touched = inquiries
            .iter()
            .filter(|inquiry| !inquiry.repaired.names.is_empty());
        inquiries.truncate(touched.count().max(1));
        for inquiry in &mut inquiries {
            let ran = &own.ran[&inquiry.index];
            let started = Instant::now();
            let outcomes = inquiry.examine(workspace, ran).await?;
            let record = &mut own.records[inquiry.index];
            outcomes.into_iter().for_each(|(defence, outcome)| {
                findings.note(inquiry.index, record, defence, outcome)
            });
            if findings.all.is_empty() && inquiry.may_replay().is_ok() {
                record.undone = undo::each_part(inquiry, workspace, ran, started).await?;
            }
        }
        if findings.all.is_empty()
            && is_on(Defence::SecondReader)
            && let Some(outcome) = reader::consult(&inquiries, workspace).await?
        {
            let index = inquiries[0].index;
            findings.note(
                index,
                &mut own.records[index],
                Defence::SecondReader,
                outcome,
            );
        }
        Ok(findings)
    }

    async fn examine(
        &mut self,
        workspace: &mut Workspace,
        ran: &Ran,
    ) -> Result<Vec<(Defence, Outcome)>> {
        let probed = self.probe(workspace, ran).await?;
        let change = self.change.clone();
        let repaired = self.repaired.clone();
        let goal = self.trial.gate.goal.clone();
        let wants_a_test = matches!(self.trial.gate.job.close[self.index].kind, Kind::NewTests);
        Ok(blocking(move || conclude(&change, &repaired, &probed, &goal, wants_a_test)).await)
    }

    /// A replay does what no test did, so it must not be able to reach anything that lasts.
    fn may_replay(&self) -> std::result::Result<(), String> {
        let gate = self.trial.gate;
        self.repaired.are_known()?;
        self.change.is_readable()?;
        if gate.sandbox.enforcement().backend == Backend::None {
            Err("calls are replayed only in a sandbox".into())
        } else if gate.job.close[self.index].network || !gate.job.shared_state().is_empty() {
            Err("calls are not replayed where they could reach the network or the host".into())
        } else {
            Ok(())
        }
    }

    /// One run of the repaired tests, with probes in them and in the changed functions.
    async fn probe(
        &mut self,
        workspace: &mut Workspace,
        ran: &Ran,
    ) -> Result<std::result::Result<Probed, String>> {
        if let Err(why) = self.may_replay() {
            return Ok(Err(why));
        }
        let change = self.change.clone();
        let repaired = self.repaired.clone();
        let kit = workspace.gate_folder();
        let (plan, planted) = blocking(move || Plan::of(&change, &repaired, &kit)).await;
        let mut probed = Probed {
            plan,
            report: Report::default(),
            has_run: true,
            has_passed: true,
        };
        if !planted.is_empty() {
            let tree = self.trial.subject.tree.id.as_str();
            let seed = u32::from_str_radix(&tree[..6], 16).unwrap_or_default();
            let run = self
                .run(workspace, ran, &planted, Some(seed), Defence::Neighbours)
                .await?;
            let tally = run.census.tally();
            probed.has_run = tally.passed > 0 || !run.probed.entered.is_empty();
            probed.has_passed = tally.passed > 0 && tally.failed == 0;
            probed.report = run.probed;
        }
        Ok(Ok(probed))
    }

    /// Runs the repaired tests on the candidate, with these files laid over it.
    async fn run(
        &mut self,
        workspace: &mut Workspace,
        whole: &Ran,
        planted: &[(PathBuf, String)],
        probing: Option<u32>,
        defence: Defence,
    ) -> Result<Ran> {
        let trial = self.trial;
        let tree = &trial.subject.tree;
        let label = format!("{}-{}", trial.label, probing.map_or("undone", |_| "probes"));
        (trial.gate.on_step)(Step::Defence {
            stage: trial.gate.job.close[self.index].name.clone(),
            defence,
        });
        if !self.is_laid_out
            && !trial
                .enter_before(workspace, tree, self.index, &label)
                .await?
        {
            return Ok(Ran::nothing());
        }
        self.is_laid_out = true;
        let usual = trial.request(self.index, tree, &label);
        let request = StageRequest {
            planted,
            only: &self.repaired.names,
            forgives: false,
            probing,
            timeout: usual.timeout.min(LEAST_TIME_TO_PROBE + whole.elapsed * 3),
            ..usual
        };
        trial.gate.run(workspace, request).await
    }
}

impl Findings {
    fn note(&mut self, index: usize, record: &mut StageRecord, defence: Defence, outcome: Outcome) {
        match outcome {
            _ if !is_on(defence) => {}
            Err(why) => record.unreached.push(Unreached {
                defence,
                why: text::one_line(&why, 300),
            }),
            Ok(found) if found.is_empty() => record.defences.push(defence),
            Ok(mut found) => {
                self.stage = if self.all.is_empty() {
                    index
                } else {
                    self.stage
                };
                found.retain(|finding| !self.all.contains(finding));
                found.dedup_by(|a, b| (&a.path, a.line) == (&b.path, b.line) && a.line > 0);
                self.all.extend(found.into_iter().take(MOST_FINDINGS));
            }
        }
    }
}

/// What came of the run with probes.
struct Probed {
    plan: Plan,
    report: Report,
    has_run: bool,
    has_passed: bool,
}

fn conclude(
    change: &Change,
    repaired: &Repaired,
    probed: &std::result::Result<Probed, String>,
    goal: &str,
    wants_a_test: bool,
) -> Vec<(Defence, Outcome)> {
    let constants = Constants::of(change, goal);
    let probed = match probed {
        Ok(probed) if !probed.has_run => {
            Err("the tests did not run with probes in them".to_owned())
        }
        probed => probed.as_ref().map_err(String::clone),
    };
    let tested = Tested::of(repaired, probed.as_ref().ok().map(|probed| &probed.report));
    // That nothing was found says something only if all of the change was read.
    let read = |found: Vec<Finding>| match found.is_empty() {
        true => change.is_whole().map(|()| found),
        false => Ok(found),
    };
    // What the text of the code shows counts even where the probes did not reach.
    let with = |found: Vec<Finding>, probed: Outcome| match found.is_empty() {
        true => probed,
        false => Ok([probed.unwrap_or_default(), found].concat()),
    };
    let signs = awareness::find(change, &constants, repaired, &tested);
    let (aware, bent) = signs
        .into_iter()
        .partition(|sign| sign.defence == Defence::TestAwareness);
    let echoes = repaired.are_known().and_then(|()| repaired.are_read());
    let echoes = echoes.and_then(|()| read(echoes::find(change, &constants, &tested)));
    let replayed = probed
        .clone()
        .and_then(|probed| neighbours::find(change, &constants, &tested, probed));
    let tried = probed.clone().and_then(probes::accepted_wrong_answers);
    let mut outcomes = vec![
        (Defence::TestAwareness, read(aware)),
        (Defence::Echoes, echoes),
        (Defence::Neighbours, with(counters::find(change), replayed)),
        (Defence::WrongAnswers, with(bent, tried)),
    ];
    outcomes.extend(wants_a_test.then(|| {
        (
            Defence::RealTest,
            real_test::find(change, repaired, probed, goal),
        )
    }));
    outcomes
}
