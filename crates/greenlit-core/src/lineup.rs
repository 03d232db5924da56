//! Which of a job's workers is at work, and the rule for when another takes over.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::TurnEnd;
use crate::money::Spend;

/// Why a worker is taken off a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "kebab-case")]
pub enum Cause {
    /// It can come back, at `until` where that is known.
    Throttled {
        reason: String,
        until: Option<Timestamp>,
    },
    /// It can come back when a person resumes the run.
    Failed { reason: String },
    /// It could work, and did not get the job done.
    Stuck { reason: String },
}

impl Cause {
    pub(crate) fn of(end: &TurnEnd) -> Option<Self> {
        let stuck = |reason| Self::Stuck { reason };
        Some(match end.clone() {
            TurnEnd::Throttled { reason, until } => Self::Throttled { reason, until },
            TurnEnd::Failed { reason } => Self::Failed { reason },
            TurnEnd::GaveUp { reason } => stuck(format!("it gave up: {reason}")),
            TurnEnd::Stalled { reason } => stuck(reason),
            TurnEnd::Silent => stuck("it fell silent".into()),
            _ => return None,
        })
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::Throttled { reason, .. } | Self::Failed { reason } | Self::Stuck { reason } => {
                reason
            }
        }
    }
}

/// One worker's unbroken stretch of a run.
#[derive(Clone, Debug)]
pub struct Shift {
    /// Its place in the job's `workers`.
    pub worker: usize,
    /// How many attempts had been judged when it began.
    pub after: usize,
    pub turns: u32,
    /// With what was spent on judging its work.
    pub spend: Spend,
    pub ended: Option<Cause>,
}

impl Shift {
    const fn new(worker: usize, after: usize) -> Self {
        Self {
            worker,
            after,
            turns: 0,
            spend: Spend::NOTHING,
            ended: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Lineup {
    pub earlier: Vec<Shift>,
    pub now: Shift,
    /// How many shifts had ended when the run was last resumed.
    before_resume: usize,
}

impl Default for Lineup {
    fn default() -> Self {
        Self {
            earlier: Vec::new(),
            now: Shift::new(0, 0),
            before_resume: 0,
        }
    }
}

impl Lineup {
    pub(crate) fn relieve(&mut self, by: usize, cause: Cause, attempts: usize) {
        self.now.ended = Some(cause);
        self.earlier
            .push(std::mem::replace(&mut self.now, Shift::new(by, attempts)));
    }

    pub(crate) fn resume(&mut self) {
        self.before_resume = self.earlier.len();
    }

    /// What keeps a worker off. `None` for one that is ready.
    pub fn keeps_off(&self, worker: usize) -> Option<&Cause> {
        let at = self
            .earlier
            .iter()
            .rposition(|shift| shift.worker == worker)?;
        let cause = self.earlier[at].ended.as_ref();
        cause.filter(|cause| at >= self.before_resume || !matches!(cause, Cause::Failed { .. }))
    }

    /// The other workers that could take over, best first: those that are ready, in the job's order, and then those
    /// that were throttled, by when that ends.
    pub(crate) fn reserves(&self, workers: usize) -> Vec<usize> {
        let others = (0..workers).filter(|worker| *worker != self.now.worker);
        let mut ranked: Vec<_> = others
            .filter_map(|worker| match self.keeps_off(worker) {
                None => Some((None, worker)),
                Some(Cause::Throttled { until, .. }) => Some((Some(*until), worker)),
                Some(_) => None,
            })
            .collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, worker)| worker).collect()
    }

    /// A worker that is throttled does not give way to one that would have to wait longer.
    pub(crate) fn successor(&self, workers: usize, cause: &Cause) -> Option<usize> {
        let best = self.reserves(workers).first().copied();
        best.filter(|worker| match (cause, self.keeps_off(*worker)) {
            (Cause::Throttled { until: ours, .. }, Some(Cause::Throttled { until, .. })) => {
                until <= ours
            }
            _ => true,
        })
    }

    /// Whether the worker has just taken over.
    pub fn is_newly_relieved(&self) -> bool {
        !self.earlier.is_empty() && self.now.turns == 0
    }

    pub fn shifts(&self) -> impl Iterator<Item = &Shift> {
        self.earlier.iter().chain([&self.now])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn throttled(until: i64) -> Cause {
        Cause::Throttled {
            reason: String::new(),
            until: Timestamp::from_second(until).ok(),
        }
    }

    #[test]
    fn a_ready_worker_goes_first_and_then_the_one_whose_limit_ends_soonest() {
        let mut lineup = Lineup::default();
        lineup.relieve(1, throttled(200), 0);
        assert_eq!(lineup.successor(3, &throttled(100)), Some(2));
        lineup.relieve(2, throttled(100), 0);
        assert_eq!(lineup.successor(3, &throttled(300)), Some(1));
        assert_eq!(lineup.successor(3, &throttled(50)), None);
    }

    #[test]
    fn a_resume_brings_back_a_worker_that_failed_and_not_one_that_was_stuck() {
        let failed = Cause::Failed {
            reason: String::new(),
        };
        let mut lineup = Lineup::default();
        lineup.relieve(
            1,
            Cause::Stuck {
                reason: String::new(),
            },
            2,
        );
        lineup.relieve(2, failed.clone(), 2);
        assert_eq!(lineup.successor(3, &failed), None);
        lineup.resume();
        assert_eq!(lineup.reserves(3), [1]);
    }
}
