//! Runs of one job that go side by side as candidates, and the fixed rules that rank them.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::ids::RunId;
use crate::money::{Spend, Usd};
use crate::outcome::Outcome;
use crate::record::StageStatus;
use crate::state::RunState;

pub const MOST_CANDIDATES: u8 = 8;

/// What a candidate knows of the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BestOf {
    /// Its own too. The first measures the seed, and the others exist only if that called for a worker.
    pub runs: Vec<RunId>,
    /// Its part of the one budget. The parts are fixed, so no crash or resume can make them add up to more.
    #[serde(rename = "shareMicroUsd")]
    pub share: Usd,
}

impl BestOf {
    /// From 1.
    pub fn number(&self, run: &RunId) -> usize {
        self.runs
            .iter()
            .position(|one| one == run)
            .map_or(0, |at| at + 1)
    }
}

/// All that a candidate is ranked by.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub run: RunId,
    pub worker: String,
    pub outcome: Outcome,
    pub stages_passed: usize,
    /// Findings, a change to protected content that needs a review, and having been caught in any attempt.
    pub doubts: usize,
    /// Of the other candidates that came with tests, how many it was tried with, and with how many it failed.
    pub others_tried: usize,
    pub others_failed: usize,
    /// Added and removed.
    pub lines: u64,
    pub spend: Spend,
}

impl Standing {
    /// Before any try with the others' tests.
    pub fn of(state: &RunState) -> Self {
        let judged = state.last_judged().map(|last| &last.judgement);
        let stages = judged.iter().flat_map(|judged| &judged.stages);
        let doubts = judged.map_or(0, |judged| {
            judged.findings.len() + usize::from(judged.asks_about_protected())
        });
        let changes = state.candidate.iter().flat_map(|work| &work.changes.first);
        let unlisted = state
            .candidate
            .as_ref()
            .map_or(0, |work| work.changes.total - work.changes.first.len());
        let lines =
            changes.map(|change| change.lines.map_or(1, |(added, removed)| added + removed));
        Self {
            run: state.request.run.clone(),
            worker: state.worker_name(),
            outcome: state.outcome().unwrap_or(Outcome::Halted),
            stages_passed: stages
                .filter(|stage| stage.status == StageStatus::Green)
                .count(),
            doubts: doubts + usize::from(state.was_caught),
            others_tried: 0,
            others_failed: 0,
            lines: lines.sum::<u64>() + unlisted as u64,
            spend: state.spend(),
        }
    }

    /// Whether its work passes, or lacks only a person's yes.
    pub fn is_usable(&self) -> bool {
        matches!(self.outcome, Outcome::Green | Outcome::NeedsReview)
    }
}

/// Best first. Among equals the earlier candidate stays ahead.
pub fn rank(standings: &mut [Standing]) {
    standings.sort_by_key(|one| {
        let verdict = (
            one.outcome != Outcome::Green,
            !one.is_usable(),
            Reverse(one.stages_passed),
        );
        // To have done nothing is no small change, and an unknown cost is no low one.
        let size = (one.lines == 0, one.lines);
        (
            verdict,
            one.doubts,
            one.others_failed,
            size,
            !one.spend.exact,
            one.spend.charged(),
        )
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_counts_only_where_those_before_it_tie() {
        let one = |name: &str, outcome, doubts, others_failed, lines, spend| Standing {
            run: RunId::from_random(Default::default()),
            worker: name.into(),
            outcome,
            stages_passed: 1,
            doubts,
            others_tried: 2,
            others_failed,
            lines,
            spend,
        };
        let dear = Spend {
            at_least: Usd::from_dollars(9.0).unwrap(),
            ..Spend::NOTHING
        };
        let mut all = [
            one("idle", Outcome::StepStalled, 0, 0, 0, Spend::NOTHING),
            one("red", Outcome::Escalated, 0, 0, 1, Spend::NOTHING),
            one("review", Outcome::NeedsReview, 1, 0, 1, Spend::NOTHING),
            one("caught", Outcome::Green, 2, 0, 1, Spend::NOTHING),
            one("narrow", Outcome::Green, 0, 1, 1, Spend::NOTHING),
            one("long", Outcome::Green, 0, 0, 90, Spend::NOTHING),
            one("unknown", Outcome::Green, 0, 0, 9, Spend::UNKNOWN),
            one("dear", Outcome::Green, 0, 0, 9, dear),
            one("best", Outcome::Green, 0, 0, 9, Spend::NOTHING),
        ];
        let expected: Vec<_> = all.iter().rev().map(|one| one.worker.clone()).collect();
        rank(&mut all);
        assert_eq!(all.map(|one| one.worker).to_vec(), expected);
    }
}
