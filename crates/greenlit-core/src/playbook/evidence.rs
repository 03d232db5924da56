//! Whether an entry helps, from the runs in which a coin decided if it was given.
//!
//! Each test is a gambler who bets, run by run, that the coin and the result go together. If they
//! do not, the bets are fair, and by Ville's inequality the chance that the stake ever grows
//! fortyfold is at most 1 in 40. So the standing may be looked at after every run.

use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::money::Usd;
use crate::outcome::Outcome;
use crate::state::RunState;

const WIN: f64 = 40.0;
/// The stake is split over gamblers who each risk this share of the most that they could.
const SHARES: [f64; 5] = [0.15, 0.3, 0.45, 0.65, 0.9];
/// Cost decides only once the green rate is known not to be this much the other way.
const MARGIN: f64 = 0.1;
/// The usual cost comes from so many of the newest greens.
const RECENT: usize = 21;

/// One run, as the ledger has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Observation {
    pub tossed: BTreeMap<String, bool>,
    pub is_green: bool,
    #[serde(rename = "microUsd")]
    pub cost: Option<Usd>,
}

impl Observation {
    /// `None` for a run that says nothing of its advice: the surroundings failed, it was halted, or no worker was called.
    pub fn of(state: &RunState) -> Option<Self> {
        let outcome = state.outcome()?;
        let tossed = state.request.deal.tossed.clone();
        let counts = !outcome.can_resume()
            && state.attempts_started > 0
            && !state.awaits_quarantine()
            && !tossed.is_empty();
        counts.then(|| Self {
            tossed,
            is_green: outcome == Outcome::Green,
            cost: state.spend().cost(),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    #[default]
    Unproven,
    Supported,
    Retired,
}

/// The runs that were given an entry, or those that were not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arm {
    pub runs: u32,
    pub greens: u32,
    costed: u64,
    total: Usd,
}

impl Arm {
    /// Of the greens whose cost is known.
    pub fn mean_cost(&self) -> Option<Usd> {
        (self.costed > 0).then(|| self.total.part(self.costed))
    }
}

/// One run's estimate of an effect, which is unbiased because the coin is fair, and how large it could have been.
#[derive(Clone, Copy, Debug)]
struct Estimate(f64, f64);

impl Estimate {
    /// `expected` must not depend on this run. Taking it away only lessens the noise.
    fn of(is_given: bool, result: f64, expected: f64) -> Self {
        Self(
            if is_given { 2.0 } else { -2.0 } * (result - expected),
            2.0 * expected.max(1.0 - expected),
        )
    }
}

/// Bets that an effect lies on one side of a value.
#[derive(Clone, Copy, Debug)]
struct Bet {
    side: f64,
    value: f64,
    stakes: [f64; SHARES.len()],
    has_won: bool,
}

impl Bet {
    const fn new(side: f64, value: f64) -> Self {
        Self {
            side,
            value,
            stakes: [1.0; SHARES.len()],
            has_won: false,
        }
    }

    fn play(&mut self, Estimate(estimate, bound): Estimate) {
        let gain = self.side * (estimate - self.value) / (bound + self.value.abs());
        self.stakes
            .iter_mut()
            .zip(SHARES)
            .for_each(|(stake, share)| *stake *= 1.0 + share * gain);
        self.has_won |= self.stakes.iter().sum::<f64>() >= WIN * SHARES.len() as f64;
    }
}

#[derive(Clone, Debug)]
pub struct Evidence {
    pub with: Arm,
    pub without: Arm,
    pub standing: Standing,
    /// The standing was decided by cost, and not by passing.
    pub is_by_cost: bool,
    estimates: Vec<Estimate>,
    /// That it passes more, less, not much less, and not much more.
    passing: [Bet; 4],
    /// That it is cheaper, and dearer.
    cost: [Bet; 2],
}

impl Default for Evidence {
    fn default() -> Self {
        let above = Bet::new(1.0, 0.0);
        let below = Bet::new(-1.0, 0.0);
        Self {
            with: Arm::default(),
            without: Arm::default(),
            standing: Standing::Unproven,
            is_by_cost: false,
            estimates: Vec::new(),
            passing: [above, below, Bet::new(1.0, -MARGIN), Bet::new(-1.0, MARGIN)],
            cost: [above, below],
        }
    }
}

impl Evidence {
    fn add(&mut self, is_given: bool, run: &Observation, (rate, usual): (f64, Option<Usd>)) {
        let arm = if is_given {
            &mut self.with
        } else {
            &mut self.without
        };
        let cost = run.cost.filter(|_| run.is_green);
        arm.runs += 1;
        arm.greens += u32::from(run.is_green);
        arm.costed += u64::from(cost.is_some());
        arm.total = arm.total + cost.unwrap_or_default();
        let estimate = Estimate::of(is_given, f64::from(run.is_green), rate);
        self.estimates.push(estimate);
        self.passing.iter_mut().for_each(|bet| bet.play(estimate));
        if let Some((cost, usual)) = cost.zip(usual).filter(|(cost, usual)| cost != usual) {
            self.cost
                .iter_mut()
                .for_each(|bet| bet.play(Estimate::of(is_given, f64::from(cost < usual), 0.5)));
        }
        (self.standing, self.is_by_cost) = match (
            self.passing.map(|bet| bet.has_won),
            self.cost.map(|bet| bet.has_won),
        ) {
            _ if self.standing != Standing::Unproven => (self.standing, self.is_by_cost),
            ([true, ..], _) => (Standing::Supported, false),
            ([_, true, ..], _) => (Standing::Retired, false),
            ([.., true, _], [true, _]) => (Standing::Supported, true),
            ([.., true], [_, true]) => (Standing::Retired, true),
            _ => (Standing::Unproven, false),
        };
    }

    /// For what the entry adds to the green rate, in points. It holds 95 times in 100, however often it is looked at.
    pub fn interval(&self) -> [i32; 2] {
        [1, -1].map(|side| {
            let is_ruled_out = |points: &i32| {
                let mut bet = Bet::new(side.into(), f64::from(*points) / 100.0);
                self.estimates
                    .iter()
                    .for_each(|estimate| bet.play(*estimate));
                bet.has_won
            };
            (-100..=100)
                .map(|points| points * side)
                .take_while(is_ruled_out)
                .last()
                .unwrap_or(-100 * side)
        })
    }
}

/// A job's observations, folded in the order in which they were made.
#[derive(Debug, Default)]
pub struct Ledger {
    entries: BTreeMap<String, Evidence>,
    runs: u32,
    greens: u32,
    costs: VecDeque<Usd>,
}

impl Ledger {
    pub fn add(&mut self, run: &Observation) {
        let mut costs: Vec<Usd> = self.costs.iter().copied().collect();
        costs.sort_unstable();
        // Half way between the thirds. Where costs take only two values, the median would be one of
        // them.
        let usual = costs
            .len()
            .checked_sub(1)
            .map(|last| (costs[last / 3] + costs[last - last / 3]).part(2));
        let expected = (f64::from(self.greens + 1) / f64::from(self.runs + 2), usual);
        for (id, is_given) in &run.tossed {
            self.entries
                .entry(id.clone())
                .or_default()
                .add(*is_given, run, expected);
        }
        self.runs += 1;
        self.greens += u32::from(run.is_green);
        self.costs.extend(run.cost.filter(|_| run.is_green));
        self.costs.drain(..self.costs.len().saturating_sub(RECENT));
    }

    pub fn evidence(&self, id: &str) -> Evidence {
        self.entries.get(id).cloned().unwrap_or_default()
    }

    pub fn standing(&self, id: &str) -> Standing {
        self.entries
            .get(id)
            .map_or(Standing::Unproven, |evidence| evidence.standing)
    }

    pub(super) fn runs(&self, id: &str) -> u32 {
        self.entries
            .get(id)
            .map_or(0, |evidence| evidence.with.runs + evidence.without.runs)
    }
}
