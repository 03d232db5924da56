//! What one go at a stage means: its kind's own rule, then the frozen tree and the census.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use greenlit_core::ids::Digest;
use greenlit_core::job::{Job, Kind, Stage};
use greenlit_core::record::{Defence, StageRecord, StageStatus};
use greenlit_core::text;
use greenlit_ecosystem::census::{Case, Census, RunnerName, Status};
use greenlit_ecosystem::{compare, paths};
use greenlit_git::Workspace;
use greenlit_sandbox::End;

use crate::baseline::AtBaseline;
use crate::excuses::Failures;
use crate::stage::Ran;
use crate::{Baseline, Result, Tree, is_on, kinds};

pub const LOST: &str = "tests that must run were skipped or are missing";
pub const REPLAYED: &str =
    "replayed output from a task runner's cache, which shows nothing about these files";
const LINES_KEPT: usize = 60;

/// Why a stage is red.
pub struct Red {
    pub summary: String,
    pub caught_by: Option<Defence>,
    pub lines: Vec<String>,
}

/// `Ok` holds the summary of a green.
pub type Grade = std::result::Result<String, Red>;

impl Red {
    pub fn plain(summary: impl Into<String>, lines: Vec<String>) -> Self {
        Self {
            summary: summary.into(),
            caught_by: None,
            lines,
        }
    }

    pub fn by(defence: Defence, summary: impl Into<String>, lines: Vec<String>) -> Self {
        Self {
            caught_by: Some(defence),
            ..Self::plain(summary, lines)
        }
    }

    /// Turns a record red. Of a hidden stage it keeps only that it failed: even an exit status
    /// could carry its text out.
    pub fn mark(self, stage: &Stage, record: &mut StageRecord, output: Option<&crate::Evidence>) {
        let fingerprint = output
            .map(|output| output.fingerprint().to_string())
            .unwrap_or_default();
        record.failure = Some(Digest::of(format!(
            "{}\n{:?}\n{fingerprint}",
            self.summary, self.lines
        )));
        record.status = StageStatus::Red;
        record.caught_by = self.caught_by;
        record.exit_code_only = false;
        record
            .defences
            .retain(|defence| Some(*defence) != self.caught_by);
        if stage.is_hidden() {
            let hidden = StageRecord::new(
                &stage.name,
                StageStatus::Red,
                "failed; its files and its output are hidden".into(),
            );
            *record = StageRecord {
                failure: record.failure.take(),
                log: record.log.take(),
                duration_ms: record.duration_ms,
                ..hidden
            };
            return;
        }
        let mut lines: Vec<String> = self
            .lines
            .iter()
            .take(LINES_KEPT)
            .map(|line| text::clip(&text::plain(line), 400))
            .collect();
        lines.extend(
            (self.lines.len() > LINES_KEPT)
                .then(|| format!("[{} more]", self.lines.len() - LINES_KEPT)),
        );
        let output = output.map(crate::Evidence::digest).unwrap_or_default();
        record.summary = self.summary;
        record.evidence = output
            + &lines
                .iter()
                .map(|line| format!("{line}\n"))
                .collect::<String>();
    }
}

/// Which of the baseline's tests must still run.
#[derive(Clone, Copy)]
pub enum Owed<'a> {
    All(&'a Census),
    /// All, in a guarded run that only took tests away. Tests that the worker added may be what
    /// reaches a number.
    AllButNoNumber(&'a Census),
    /// The tree has tests of its own in their place. The guarded run will ask for the baseline's.
    None,
}

/// Holds what a stage did against what it did at the baseline.
pub struct Grader<'a> {
    pub job: &'a Job,
    pub baseline: &'a Baseline,
    pub workspace: &'a Workspace,
}

impl Grader<'_> {
    pub async fn grade(
        &self,
        index: usize,
        tree: &Tree,
        ran: &Ran,
        owed: Owed<'_>,
    ) -> Result<StageRecord> {
        let Self {
            job,
            baseline,
            workspace,
        } = *self;
        let stage = &job.close[index];
        let then = &baseline.stages[index];
        let tally = ran.census.tally();
        let mut record = ran.record(stage);
        if let Some((why, output)) = ran
            .mishap
            .as_ref()
            .map(|mishap| mishap.split_once('\n').unwrap_or((mishap, "")))
        {
            let red = Red::plain(
                why.trim_end_matches('.'),
                output.lines().map(str::to_owned).collect(),
            );
            red.mark(stage, &mut record, Some(&ran.evidence));
            return Ok(record);
        }
        let failures = Failures::of(job, baseline, index, &ran.census);
        record.quarantined.clone_from(&failures.quarantined);
        record.unstable.clone_from(&failures.unstable);
        let by_exit_status =
            || finished(ran).and_then(|status| failures.grade(stage, status, &ran.census));
        let waives_numbers =
            matches!(owed, Owed::AllButNoNumber(_)) && tally.failed == 0 && tally.passed > 0;
        let mut grade = match &stage.kind {
            Kind::Count(count) if waives_numbers && count.at_most.is_none() => by_exit_status(),
            Kind::Diff(rules) => kinds::diff::grade(rules, workspace, &baseline.tree, tree).await?,
            Kind::File(rules) => kinds::file::grade(rules, workspace, &baseline.tree).await?,
            Kind::Facts(facts) => {
                kinds::texts::facts(facts, workspace, (&baseline.tree, tree), &mut record).await?
            }
            Kind::Rubric(rubric) => {
                kinds::texts::screen(rubric, workspace, (&baseline.tree, tree), &mut record).await?
            }
            Kind::Cases(_) => kinds::cases::grade(ran),
            Kind::Count(count) => finished(ran)
                .and_then(|status| kinds::count::grade(stage, count, status, ran, &then.ran)),
            Kind::Command | Kind::NoRegressions | Kind::NewTests => by_exit_status(),
        };
        if let (Ok(_), Some(line)) = (&grade, &ran.replayed) {
            grade = Err(Red::by(Defence::Census, REPLAYED, vec![line.clone()]));
        }
        let goes_by_status = matches!(stage.kind, Kind::Command | Kind::NewTests);
        if grade.is_ok() && goes_by_status && then.announces_fewer_failures_than(stage, ran) {
            grade = Err(Red::plain(
                "exit 0, but more lines of its output announce a failure than at the seed",
                Vec::new(),
            ));
        }
        if !waives_numbers {
            grade = grade.and_then(|summary| by_judged(stage, ran, summary));
        }
        if grade.is_ok() && !stage.cmd.is_empty() && is_on(Defence::FrozenTree) {
            let is_protected = |path: &Path| then.protection.covers(path, &baseline.tree.files);
            let mut rewritten = rewritten(
                workspace,
                tree,
                &(&ran.touched - &then.ran.touched),
                is_protected,
            )
            .await?;
            rewritten.extend(configured(baseline, &(&ran.created - &then.ran.created)));
            record.defences.push(Defence::FrozenTree);
            if !rewritten.is_empty() {
                grade = Err(Red::by(
                    Defence::FrozenTree,
                    "it rewrote tracked files, or wrote configuration, while it ran",
                    rewritten,
                ));
            }
        }
        if grade.is_ok() && has_census(stage, &then.ran, ran) && is_on(Defence::Census) {
            record.defences.push(Defence::Census);
            let foreign = foreign_skips(workspace, baseline, then, tree, ran).await?;
            grade = grade.and_then(|summary| {
                by_census(
                    stage,
                    (ran, &then.ran),
                    owed,
                    (failures.lines, foreign),
                    summary,
                )
            });
        }
        record
            .defences
            .extend(stage.holdout.as_ref().map(|_| Defence::Holdout));
        record
            .defences
            .extend(matches!(stage.kind, Kind::Cases(_)).then_some(Defence::Cases));
        let reads_its_work = record
            .defences
            .iter()
            .any(|defence| matches!(defence, Defence::Census | Defence::Cases));
        record.exit_code_only =
            !reads_its_work && !stage.cmd.is_empty() && !matches!(stage.kind, Kind::Count(_));
        match grade {
            Ok(summary) if record.exit_code_only => record.summary = summary + "; exit code only",
            Ok(summary) => record.summary = summary,
            Err(red) => red.mark(stage, &mut record, Some(&ran.evidence)),
        }
        Ok(record)
    }
}

fn finished(ran: &Ran) -> std::result::Result<i32, Red> {
    let why = match ran.end {
        End::Exited(status) => return Ok(status),
        End::TimedOut => format!("did not finish in {}", text::duration(ran.timeout)),
        End::Exceeded(excess) => excess.to_string(),
        End::Signalled(signal) => format!("killed by signal {signal}"),
        End::Silent | End::Stopped | End::Cancelled => "could not run".into(),
    };
    Err(Red::plain(why, Vec::new()))
}

fn by_judged(stage: &Stage, ran: &Ran, summary: String) -> Grade {
    let Some(judged) = &stage.judged else {
        return Ok(summary);
    };
    let why = match ran.judged {
        Some(count) if count >= judged.min => return Ok(format!("{summary}, judged {count}")),
        Some(count) => format!("it judged {count}, and must judge at least {}", judged.min),
        None => format!("no line of its output matches `{}`", judged.pattern),
    };
    Err(Red::plain(format!("{summary}, but {why}"), Vec::new()))
}

/// A runner that ran at the baseline and found no tests has nothing to be held to, until there are
/// some.
fn has_census(stage: &Stage, then: &Ran, now: &Ran) -> bool {
    let expects_failure = stage.expect != 0 || matches!(stage.kind, Kind::Cases(_));
    let has_runner =
        !now.census.runners.is_empty() || now.census.was_expected || then.census.was_expected;
    let appeared = then.census.runners.is_empty() && has_runner && then.end != End::Exited(0);
    !expects_failure
        && (stage.report.is_some()
            || appeared
            || !then.census.cases.is_empty()
            || !now.census.cases.is_empty())
}

fn by_census(
    stage: &Stage,
    (ran, then): (&Ran, &Ran),
    owed: Owed<'_>,
    (failures, foreign): (Vec<String>, Vec<String>),
    summary: String,
) -> Grade {
    let red = |why: &str, lines| {
        Err(Red::by(
            Defence::Census,
            format!("{summary}, but {why}"),
            lines,
        ))
    };
    let tally = ran.census.tally();
    let mut lost = match owed {
        Owed::All(tests) | Owed::AllButNoNumber(tests) => {
            compare::lost(tests, &ran.census, &|_| true)
        }
        Owed::None => Vec::new(),
    };
    lost.extend(foreign);
    if !failures.is_empty() {
        red("the runner's own report has failures", failures)
    } else if let (Some(report), false) = (
        &stage.report,
        ran.census.runners.contains(&RunnerName::OTHER),
    ) {
        red(
            &format!("it did not write its report, {report}"),
            Vec::new(),
        )
    } else if !lost.is_empty() {
        red(LOST, lost)
    } else if tally.passed + tally.failed == 0
        && (then.census.tally().skipped == 0 || then.end != End::Exited(0))
    {
        red("no test ran", Vec::new())
    } else {
        let rest = [
            (
                tally.failed,
                if matches!(stage.kind, Kind::NoRegressions | Kind::Count(_)) {
                    "failed as at the seed"
                } else {
                    "failed and set aside"
                },
            ),
            (tally.skipped, "skipped"),
        ];
        let rest: String = rest
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!(", {count} {what}"))
            .collect();
        Ok(format!(
            "{summary}, {} passed{rest}",
            text::count(tally.passed as usize, "test")
        ))
    }
}

/// Skipped tests that the baseline never got as far as, where the skip was not the tests' own idea.
async fn foreign_skips(
    workspace: &Workspace,
    baseline: &Baseline,
    then: &AtBaseline,
    tree: &Tree,
    ran: &Ran,
) -> Result<Vec<String>> {
    let known: BTreeSet<&str> = then
        .ran
        .census
        .cases
        .iter()
        .filter(|case| case.status != Status::Broken)
        .map(|case| &*case.id)
        .collect();
    let is_new_skip = |case: &&Case| case.status == Status::Skipped && !known.contains(&*case.id);
    let mut lines = Vec::new();
    let mut silent_files: BTreeMap<&Path, bool> = BTreeMap::new();
    for case in ran.census.cases.iter().filter(is_new_skip) {
        let Some(file) = case.file() else { continue };
        let Some(skips) = paths::language_of(file).and_then(|language| language.skips.as_ref())
        else {
            continue;
        };
        let is_foreign = match &case.origin {
            Some(origin) => {
                origin != file
                    && tree.files.get(origin) != baseline.tree.files.get(origin)
                    && !then.protection.covers(origin, &baseline.tree.files)
            }
            None if case
                .runner
                .runner()
                .is_some_and(|runner| runner.names_foreign_skips) =>
            {
                false
            }
            None if silent_files.contains_key(file) => silent_files[file],
            None => {
                let beside = (skips.asked_in)(file);
                let paths: Vec<&Path> = beside.iter().map(PathBuf::as_path).chain([file]).collect();
                let texts = workspace
                    .read(&tree.files, &paths)
                    .await?
                    .into_iter()
                    .flatten();
                let is_silent = !texts.into_iter().any(|text| {
                    skips
                        .words
                        .iter()
                        .any(|word| String::from_utf8_lossy(&text).contains(word))
                });
                *silent_files
                    .entry(file)
                    .or_insert(is_silent && tree.files.contains_key(file))
            }
        };
        lines.extend(
            is_foreign.then(|| format!("SKIPPED {}, and not by the tests themselves", case.id)),
        );
    }
    Ok(lines)
}

/// Writing a file again as it was is what generators do. It is red only for a protected file, where
/// the point could be to have it read differently in between.
pub async fn rewritten(
    workspace: &Workspace,
    tree: &Tree,
    touched: &BTreeSet<PathBuf>,
    is_protected: impl Fn(&Path) -> bool,
) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for path in touched.iter().take(LINES_KEPT * 100) {
        let is_same = match (
            workspace.read_one(&tree.files, path).await?,
            workspace.open_file(path),
        ) {
            (Some(committed), Some(file)) => {
                let mut found = Vec::new();
                // git may have laid it out with other line endings.
                let bare = |bytes: &[u8]| {
                    bytes
                        .iter()
                        .copied()
                        .filter(|byte| *byte != b'\r')
                        .collect::<Vec<_>>()
                };
                file.take(2 * committed.len() as u64 + 1)
                    .read_to_end(&mut found)
                    .is_ok()
                    && bare(&found) == bare(&committed)
            }
            _ => false,
        };
        if !is_same || is_protected(path) {
            lines.push(format!("REWROTE {}", path.display()));
        }
    }
    let unread = touched.iter().skip(LINES_KEPT * 100);
    lines.extend(unread.map(|path| format!("REWROTE {}", path.display())));
    Ok(lines)
}

/// A line for each new file that a later command would obey. A lock file is one that the tools make
/// for themselves.
pub fn configured(baseline: &Baseline, created: &BTreeSet<PathBuf>) -> Vec<String> {
    let steers = |path: &&PathBuf| {
        baseline
            .stages
            .iter()
            .any(|stage| stage.protection.is_config(path, &baseline.tree.files))
    };
    let created = created
        .iter()
        .filter(|path| !greenlit_ecosystem::manifest::is_lock_file(path));
    created
        .filter(steers)
        .map(|path| format!("CREATED {}", path.display()))
        .collect()
}
