//! Failing tests that do not count, and what a stage's exit status then says.
//!
//! A runner exits the same way for one failure as for a hundred, and a script for its tests as for
//! its linter. So in a stage that can excuse a test, the kit keeps failing tests from failing the
//! runner. The census then speaks for the tests, and the exit status for all the rest.

use std::collections::BTreeSet;

use greenlit_core::job::{Job, Kind, Stage};
use greenlit_ecosystem::census::{Case, Census, Status};
use greenlit_ecosystem::compare;
use greenlit_sandbox::End;

use crate::Baseline;
use crate::grade::{Grade, Red};
use crate::stage::Ran;

const CANNOT_TELL: &str = "greenlit cannot tell whether anything failed but the tests that are excused; have the command exit 0 \
    when only tests fail, and its report will speak for them";

impl Baseline {
    /// Whether a failure of this test is passed over. For an unstable one, that can never lead to a
    /// green.
    pub(crate) fn excuses(&self, job: &Job, id: &str) -> bool {
        job.quarantine.contains(id) || self.history().has_unstable(id)
    }

    /// The failures in `census`, less those that the stage had here and may keep.
    pub(crate) fn untolerated<'a>(
        &self,
        job: &Job,
        index: usize,
        census: &'a Census,
    ) -> Vec<&'a Case> {
        // A count is allowed to be of failures, so there too only a new one is red.
        let tolerates_all = matches!(job.close[index].kind, Kind::NoRegressions | Kind::Count(_));
        let then = self.stages[index].ran.census.cases.iter();
        compare::failures(
            census,
            then.filter(|case| tolerates_all || job.tolerated.contains(&case.id)),
        )
    }

    /// The tolerated tests that fail as the baseline has them, in `guarded`, and not in `own`. The
    /// work has then changed them, and not what they test.
    pub(crate) fn evaded(job: &Job, own: &Census, guarded: &Census) -> Vec<String> {
        let failing = |census: &Census| -> BTreeSet<String> {
            let tolerated = census
                .cases
                .iter()
                .filter(|case| case.is_failure() && job.tolerated.contains(&case.id));
            tolerated.map(|case| case.id.clone()).collect()
        };
        (&failing(guarded) - &failing(own)).into_iter().collect()
    }

    /// Whether this stage's runners are to exit 0 when only tests fail.
    pub(crate) fn forgives(&self, job: &Job, index: usize) -> bool {
        let stage = &job.close[index];
        let has_excuses = !job.quarantine.is_empty()
            || !job.tolerated.is_empty()
            || self.history().has_any_unstable();
        stage.expect == 0
            && (matches!(stage.kind, Kind::NoRegressions)
                || (has_excuses && matches!(stage.kind, Kind::Command | Kind::NewTests)))
    }
}

/// A stage's failing tests, sorted by whether they count.
pub struct Failures {
    /// One for each that counts.
    pub lines: Vec<String>,
    pub quarantined: Vec<String>,
    pub unstable: Vec<String>,
    is_forgiving: bool,
}

impl Failures {
    pub fn of(job: &Job, baseline: &Baseline, index: usize, census: &Census) -> Self {
        let is_excused =
            |case: &&Case| case.status == Status::Failed && baseline.excuses(job, &case.id);
        let (excused, counted): (Vec<&Case>, Vec<&Case>) = baseline
            .untolerated(job, index, census)
            .into_iter()
            .partition(is_excused);
        let excused: BTreeSet<String> = excused.into_iter().map(|case| case.id.clone()).collect();
        let (quarantined, unstable) = excused
            .into_iter()
            .partition(|id| job.quarantine.contains(id));
        let lines = counted
            .iter()
            .map(|case| format!("FAILED {}", case.id))
            .collect();
        Self {
            lines,
            quarantined,
            unstable,
            is_forgiving: baseline.forgives(job, index),
        }
    }

    pub fn grade(&self, stage: &Stage, status: i32, census: &Census) -> Grade {
        let red = |summary: String| Err(Red::plain(summary, Vec::new()));
        let unexpected = format!("exit {status}, expected {}", stage.expect);
        let has_excused = self.is_forgiving && census.tally().failed > 0;
        if self.is_forgiving && !self.lines.is_empty() {
            let is_tolerant = matches!(stage.kind, Kind::NoRegressions);
            let summary = if is_tolerant {
                "tests fail that did not fail at the seed"
            } else {
                "tests fail"
            };
            Err(Red::plain(summary, self.lines.clone()))
        } else if status == stage.expect {
            Ok(format!("exit {status}"))
        } else if has_excused && census.forgiven > 0 {
            red(format!(
                "{unexpected}, and not because of the tests that are excused"
            ))
        } else if has_excused && !self.unstable.is_empty() {
            // The verdict stays red for those.
            Ok(format!("exit {status}"))
        } else if has_excused {
            red(format!("exit {status}, and {CANNOT_TELL}"))
        } else {
            red(unexpected)
        }
    }
}

/// Why no work could make this stage green, short of mending tests that it is meant to excuse.
pub fn fault(job: &Job, stage: &Stage, at_baseline: &Ran) -> Option<String> {
    let End::Exited(status @ 1..) = at_baseline.end else {
        return None;
    };
    let is_excused = |case: &Case| {
        matches!(stage.kind, Kind::NoRegressions)
            || job.quarantine.contains(&case.id)
            || job.tolerated.contains(&case.id)
    };
    let census = &at_baseline.census;
    let has_excused = census
        .cases
        .iter()
        .any(|case| case.status == Status::Failed && is_excused(case));
    (has_excused && census.forgiven == 0)
        .then(|| format!("exits {status} at the seed, and {CANNOT_TELL}"))
}
