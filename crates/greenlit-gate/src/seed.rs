//! Telling a close that fails at the seed, which is the job, from one that cannot do its part.

use std::sync::LazyLock;

use greenlit_core::job::{Kind, Stage};
use greenlit_ecosystem::census::RunnerName;
use greenlit_ecosystem::output::{NO_DEPENDENCIES, NO_RUNNER, NO_TESTS};
use greenlit_ecosystem::tools;
use greenlit_sandbox::End;
use regex::Regex;

use crate::stage::Ran;

static MISSING_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)(\S+): (?:command )?not found$").expect("a valid pattern"));

/// Why a close cannot be used.
#[derive(Clone)]
pub struct Unusable {
    pub why: String,
    /// Its stage runs, and could not tell done from not begun.
    pub grades_nothing: bool,
}

impl Unusable {
    pub(crate) fn new(why: String) -> Self {
        Self {
            why,
            grades_nothing: false,
        }
    }

    fn grading_nothing(why: String) -> Self {
        Self {
            why: format!("grades nothing: {why}"),
            grades_nothing: true,
        }
    }
}

/// What follows the news that a program is missing, with no full stop.
pub(crate) fn how_to_get(program: &str) -> String {
    tools::how_to_get(program).map_or(String::new(), |how| {
        format!(". {}", how.trim_end_matches('.'))
    })
}

/// Why this stage cannot be used, as the rest of a sentence about it.
pub fn fault(stage: &Stage, ran: &Ran, after_red: bool, is_alone: bool) -> Option<Unusable> {
    if ran.replayed.is_some() {
        return Some(Unusable::new(format!(
            "{}; take the cache option out of the command",
            crate::grade::REPLAYED
        )));
    }
    // A new-tests stage may name a file that the worker is to write.
    if stage.cmd.is_empty() || (matches!(stage.kind, Kind::NewTests) && ran.end != End::Exited(127))
    {
        return None;
    }
    // The program that it runs may be the very thing that the worker is to write.
    let after_red =
        after_red || matches!(stage.kind, Kind::Cases(_) | Kind::NewTests) || stage.is_an_items();
    let output = ran.evidence.digest();
    let said = |pattern: &Regex| {
        pattern
            .find(&output)
            .map(|line| line.as_str().trim_matches(['=', ' ']).to_owned())
    };
    let as_expected = ran.end == End::Exited(stage.expect);
    // A runner that names a failing test did run, whatever else the tests printed.
    let named_nothing = !ran.evidence.names_a_failure() && ran.census.cases.is_empty();
    match ran.end {
        End::Stopped => return Some(Unusable::new(format!("cannot run: {}", output.trim()))),
        End::TimedOut if !after_red => {
            return Some(Unusable::new(format!(
                "did not finish in {} at the seed. If it is only slow, raise its `timeoutMs`. If the bug is that it hangs, \
                give that test a time limit of its own, or leave it for the worker to add in a `new-tests` stage",
                greenlit_core::text::duration(ran.timeout)
            )));
        }
        End::Exceeded(excess) if !after_red => {
            return Some(Unusable::new(format!("{excess} at the seed")));
        }
        End::Exited(status @ (126 | 127)) if !as_expected => {
            // Behind a red stage, a missing path may be something that the earlier stage would have
            // built.
            let missing = MISSING_COMMAND
                .captures(&output)
                .map(|found| found[1].to_owned());
            return match missing {
                Some(program) if !after_red || !program.contains('/') => {
                    Some(Unusable::new(format!(
                        "cannot run: `{program}` was not found{}",
                        how_to_get(&program)
                    )))
                }
                None if !after_red => Some(Unusable::new(format!("cannot run (exit {status})"))),
                _ => None,
            };
        }
        _ => {}
    }
    if !as_expected && named_nothing {
        if let Some(line) = said(&NO_RUNNER) {
            return Some(Unusable::new(format!("cannot run: {line}")));
        }
        if said(&NO_DEPENDENCIES).is_some() {
            return Some(Unusable::new(
                "cannot run: it needs downloads, and a stage has no network; fetch them in `setup`"
                    .into(),
            ));
        }
    }
    match (&stage.kind, &stage.report) {
        (Kind::NoRegressions, _) if !as_expected && ran.census.cases.is_empty() => {
            return Some(Unusable::new(
                "fails with no list of tests, so a regression could not be told; give it a `report`".into(),
            ));
        }
        (Kind::Count(count), _) if ran.count.is_none() && !after_red => {
            return Some(Unusable::grading_nothing(format!(
                "`{}` found no number in its output",
                count.pattern
            )));
        }
        (_, Some(report)) if as_expected && !ran.census.runners.contains(&RunnerName::OTHER) => {
            return Some(Unusable::new(format!("did not write its report, {report}")));
        }
        _ => {}
    }
    if is_alone
        && as_expected
        && !ran.census.runners.is_empty()
        && ran.census.cases.is_empty()
        && stage.judged.is_none()
    {
        return Some(Unusable::grading_nothing(
            "its test runner found no tests".into(),
        ));
    }
    if after_red || !named_nothing {
        return None;
    }
    match (&stage.judged, said(&NO_TESTS)) {
        (Some(judged), _)
            if ran.judged.unwrap_or(0) == 0 && (as_expected || !ran.evidence.names_an_error()) =>
        {
            Some(Unusable::grading_nothing(format!(
                "`{}` counted no work in its output",
                judged.pattern
            )))
        }
        (None, Some(line)) if stage.expect == 0 && !ran.evidence.names_an_error() => {
            Some(Unusable::grading_nothing(line))
        }
        _ => None,
    }
}
