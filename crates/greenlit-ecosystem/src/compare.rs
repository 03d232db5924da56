//! Holding one census against the baseline's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::census::{Case, Census, Status};

/// Each failing test, less those that had failed among the `tolerated` too.
pub fn failures<'a, 'b>(
    now: &'a Census,
    tolerated: impl IntoIterator<Item = &'b Case>,
) -> Vec<&'a Case> {
    let mut allowance: BTreeMap<&str, usize> = BTreeMap::new();
    for case in tolerated.into_iter().filter(|case| case.can_be_tolerated()) {
        *allowance.entry(&case.id).or_default() += 1;
    }
    let mut is_allowed = |case: &Case| {
        allowance
            .get_mut(&*case.id)
            .is_some_and(|left| left.checked_sub(1).map(|less| *left = less).is_some())
    };
    now.cases
        .iter()
        .filter(|case| case.is_failure() && !is_allowed(case))
        .collect()
}

/// The ids that have fewer tests running now than had run, or had failed to load, then.
pub fn gone<'a>(then: &'a Census, now: &Census) -> BTreeSet<&'a str> {
    let mut balance: BTreeMap<&str, i64> = BTreeMap::new();
    for case in then
        .cases
        .iter()
        .filter(|case| case.status != Status::Skipped)
    {
        *balance.entry(&case.id).or_default() -= 1;
    }
    for case in now
        .cases
        .iter()
        .filter(|case| case.status != Status::Skipped)
    {
        if let Some(count) = balance.get_mut(&*case.id) {
            *count += 1;
        }
    }
    balance
        .into_iter()
        .filter(|(_, count)| *count < 0)
        .map(|(id, _)| id)
        .collect()
}

/// The ids that passed then and are not there now, of a test that still runs, with fewer parameters.
pub fn dwindled<'a>(then: &'a Census, now: &Census) -> BTreeSet<&'a str> {
    let ids: BTreeSet<&str> = now.cases.iter().map(|case| &*case.id).collect();
    let mut sizes: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    for (side, census) in [then, now].into_iter().enumerate() {
        for case in census
            .cases
            .iter()
            .filter(|case| case.status != Status::Skipped)
        {
            sizes.entry(&case.family).or_default()[side] += 1;
        }
    }
    let is_smaller = |case: &&Case| matches!(sizes[&*case.family], [before, left] if (1..before).contains(&left));
    let gone = then
        .cases
        .iter()
        .filter(|case| case.status == Status::Passed && !ids.contains(&*case.id));
    gone.filter(is_smaller).map(|case| &*case.id).collect()
}

/// A line for each test that ran at the baseline and does not run now, among those that `counts`.
///
/// An id that is gone is forgiven if its family has as many tests running as before: parameters may
/// change.
pub fn lost(then: &Census, now: &Census, counts: &dyn Fn(&Case) -> bool) -> Vec<String> {
    let has_run = |case: &&Case| matches!(case.status, Status::Passed | Status::Failed);
    let is_skipped = |case: &&Case| case.status == Status::Skipped;
    let ids = |cases: &mut dyn Iterator<Item = &Case>| {
        cases.map(|case| case.id.clone()).collect::<BTreeSet<_>>()
    };
    let running = ids(&mut now.cases.iter().filter(has_run));
    let skipped = ids(&mut now.cases.iter().filter(is_skipped));
    let mut balance: BTreeMap<&str, i64> = BTreeMap::new();
    for (census, step) in [(then, -1), (now, 1)] {
        // One test can fail several times: in each subtest, on each retry, and again in its
        // teardown.
        let mut failed = BTreeSet::new();
        let once = census
            .cases
            .iter()
            .filter(has_run)
            .filter(|case| case.status == Status::Passed || failed.insert(&case.id));
        once.for_each(|case| *balance.entry(&case.family).or_default() += step);
    }
    let mut lines = BTreeSet::new();
    let mut named: BTreeSet<&str> = BTreeSet::new();
    let wanted: Vec<&Case> = then
        .cases
        .iter()
        .filter(has_run)
        .filter(|case| counts(case))
        .collect();
    for case in wanted.iter().filter(|case| !running.contains(&case.id)) {
        if skipped.contains(&case.id) || balance[&*case.family] < 0 {
            lines.insert(format!(
                "{} {}",
                if skipped.contains(&case.id) {
                    "SKIPPED"
                } else {
                    "MISSING"
                },
                case.id
            ));
            named.insert(&case.family);
        }
    }
    // Several tests can share an id, as the doctests of one item do.
    let fewer = wanted
        .iter()
        .filter(|case| balance[&*case.family] < 0 && !named.contains(&*case.family));
    lines.extend(fewer.map(|case| format!("MISSING one of {}", case.id)));

    let loaded: BTreeSet<&Path> = now.files().collect();
    let broken = then
        .cases
        .iter()
        .filter(|case| case.status == Status::Broken && counts(case))
        .filter_map(Case::file);
    lines.extend(
        broken
            .filter(|file| !loaded.contains(file))
            .map(|file| format!("MISSING every test of {}", file.display())),
    );
    lines.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::census::RunnerName;

    /// Each word is a sign for its status, and an id. An id's first letter is its family and its file.
    fn census(words: &str) -> Census {
        let case = |word: &str| Case {
            runner: RunnerName::OTHER,
            id: word[1..].into(),
            family: word[1..2].into(),
            name: String::new(),
            place: Some(word[1..2].into()),
            status: match &word[..1] {
                "+" => Status::Passed,
                "-" => Status::Failed,
                "~" => Status::Skipped,
                _ => Status::Broken,
            },
            origin: None,
        };
        Census {
            cases: words.split_whitespace().map(case).collect(),
            ..Census::default()
        }
    }

    #[test]
    fn a_failure_is_tolerated_as_often_as_it_was_there() {
        let now = census("-a -a -b +c !d");
        let ids = failures(&now, &census("-a +b !d").cases)
            .into_iter()
            .map(|case| &*case.id);
        assert_eq!(ids.collect::<Vec<_>>(), ["a", "b"]);
    }

    #[test]
    fn an_id_is_gone_if_fewer_of_it_run() {
        let then = census("+a +a +b +c ~d !e -f");
        assert_eq!(
            Vec::from_iter(gone(&then, &census("+a ~b +c +c +f +g"))),
            ["a", "b", "e"]
        );
    }

    #[test]
    fn a_test_dwindles_if_it_still_runs_with_fewer_parameters() {
        let then = census("+a1 +a2 -a3 +b1 +b2 +c1 +d1 +d2 ~d3 +e1 +e2");
        assert_eq!(
            Vec::from_iter(dwindled(&then, &census("+a1 +b1 +b3 +d1 +d4 +e1 ~e2"))),
            ["a2"]
        );
    }

    #[test]
    fn parameters_may_change_and_not_become_fewer_or_skipped() {
        for (then, now, lines) in [
            ("+a1 -a2 ~b", "+a3 +a4", &[][..]),
            ("+a1 +a2", "+a1", &["MISSING a2"]),
            ("+a1 +a2", "+a1 ~a2 +a3", &["SKIPPED a2"]),
            ("+a +a +b", "+a +b", &["MISSING one of a"]),
            ("-a -a", "+a", &[]),
            ("+a1 +a2", "-a1 -a1", &["MISSING a2"]),
            ("!a !b", "+a1", &["MISSING every test of b"]),
        ] {
            assert_eq!(
                lost(&census(then), &census(now), &|_| true),
                lines,
                "{then} to {now}"
            );
        }
        assert!(lost(&census("+a !b"), &census(""), &|_| false).is_empty());
    }
}
