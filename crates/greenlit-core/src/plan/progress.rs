//! How far a run has got with its plan, folded from the journal, and the rule for what it does
//! next.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Outstanding, Plan, PlanStep};
use crate::event::{Task, TurnEnd};
use crate::ids::{Digest, ObjectId};
use crate::money::Usd;
use crate::record::{Candidate, StageStatus};
use crate::state::{RunState, STRIKES};
use crate::verbs::Verbs;

pub const MOST_REPLANS: usize = 2;

/// One answer of the planner. It has either a plan or problems.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    pub text: String,
    pub plan: Option<Plan>,
    pub problems: Vec<String>,
    /// Verbs that it asked for, and that the job does not grant.
    pub wanted: Verbs,
}

/// An exit that does not hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub summary: String,
    pub evidence: String,
    /// Equal for two that are the same failure.
    pub failure: Digest,
    /// A defence made a check red that would have passed.
    #[serde(default)]
    pub is_caught: bool,
}

#[derive(Clone, Debug)]
pub struct Try {
    pub end: TurnEnd,
    pub unmet: Vec<Finding>,
    pub wrote_nothing: bool,
    /// It gave files that an earlier try had been refused for.
    pub repeat: bool,
}

/// The step that is under way.
#[derive(Clone, Debug)]
pub struct Going {
    pub step: PlanStep,
    /// For each exit, what its files were when the step began.
    pub marks: Vec<Digest>,
    pub tries: Vec<Try>,
    /// What remained of the run's money and time then.
    began_with: (Usd, Duration),
    /// How long the run had been throttled then.
    throttled_before: Duration,
    strikes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Done,
    Strikes,
    Stall,
    Money,
    Time,
    Tries,
    GaveUp,
}

/// A step as it was executed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Executed {
    #[serde(flatten)]
    pub step: PlanStep,
    pub ending: Ending,
    pub tries: usize,
    #[serde(rename = "microUsd")]
    pub charged: Usd,
    pub elapsed_ms: u64,
    pub commit: ObjectId,
    /// The worker's last words, which later steps are given.
    pub said: String,
}

#[derive(Clone, Debug, Default)]
pub struct Planning {
    pub findings: Option<String>,
    pub drafts: Vec<Draft>,
    pub executed: Vec<Executed>,
    pub going: Option<Going>,
    /// The steps that are not done, from the one that is under way.
    pub ahead: VecDeque<PlanStep>,
    /// What the last look at a step's exits found.
    pub unmet: Vec<Finding>,
    /// The newest work whose exits were looked at.
    pub checkpoint: Option<Candidate>,
    /// Set once the plan has no more to do, with the end that its attempt has.
    pub over: Option<TurnEnd>,
    has_plan: bool,
    is_given_up: bool,
    passed: BTreeSet<String>,
    refused_trees: Vec<ObjectId>,
}

#[derive(Clone, Debug)]
pub enum Move {
    Work(Task),
    Begin(PlanStep),
    Check(Candidate),
    Finish(Executed),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Done => "its exits hold",
            Self::Strikes => "two tries in a row changed nothing, or failed as an earlier one had",
            Self::Stall => "the worker stalled",
            Self::Money => "it used half of the money that remained",
            Self::Time => "it used half of the time that remained",
            Self::Tries => "it had as many tries as the job has attempts",
            Self::GaveUp => "the worker gave up",
        })
    }
}

impl Going {
    pub(crate) fn new(step: PlanStep, marks: Vec<Digest>, state: &RunState) -> Self {
        Self {
            step,
            marks,
            tries: Vec::new(),
            began_with: (state.money_left(), state.time_left()),
            throttled_before: state.throttled,
            strikes: 0,
        }
    }

    /// What is left of its half.
    pub fn share(&self, state: &RunState) -> (Usd, Duration) {
        let throttled = state.throttled.saturating_sub(self.throttled_before);
        (
            state.money_left().saturating_sub(self.began_with.0.part(2)),
            (state.time_left() + throttled).saturating_sub(self.began_with.1 / 2),
        )
    }

    fn ending(&self, state: &RunState) -> Option<Ending> {
        let job = &state.request.job;
        let last = self.tries.last();
        let (money, time) = self.share(state);
        Some(match last.map(|last| &last.end) {
            Some(TurnEnd::GaveUp { .. }) => Ending::GaveUp,
            _ if last.is_some_and(|last| last.unmet.is_empty()) => Ending::Done,
            Some(TurnEnd::Silent | TurnEnd::Stalled { .. }) => Ending::Stall,
            end if end == Some(&TurnEnd::OutOfMoney) || money == Usd::ZERO => Ending::Money,
            end if end == Some(&TurnEnd::OutOfTime) || time.is_zero() => Ending::Time,
            _ if self.strikes >= STRIKES => Ending::Strikes,
            // Nothing else would bound what such a worker spends.
            _ if !job.is_metered() && self.tries.len() >= job.max_attempts as usize => {
                Ending::Tries
            }
            _ => return None,
        })
    }
}

impl Planning {
    /// Keeps the findings, and the steps that are over.
    pub(crate) fn give_up(&mut self) {
        self.going = None;
        self.over = None;
        self.ahead.clear();
        self.is_given_up = true;
    }

    /// Whether the planner has had its redraft, and that was refused too.
    pub fn is_refused(&self) -> bool {
        !self.is_given_up
            && matches!(
                &self.drafts[..],
                [.., Draft { plan: None, .. }, Draft { plan: None, .. }]
            )
    }

    pub fn outstanding(&self, state: &RunState) -> Outstanding {
        let stages = state
            .at_the_start()
            .into_iter()
            .flat_map(|judgement| &judgement.stages);
        let red = stages.filter(|stage| {
            stage.status != StageStatus::Green && !self.passed.contains(&stage.name)
        });
        Outstanding {
            red: red.map(|stage| stage.name.clone()).collect(),
            owed: self
                .ahead
                .iter()
                .flat_map(PlanStep::checks)
                .cloned()
                .collect(),
        }
    }

    /// `unchecked` is work that the current step's last turn left.
    pub(crate) fn next(&self, state: &RunState, unchecked: Option<&Candidate>) -> Move {
        match (&self.going, unchecked, self.ahead.front()) {
            (Some(_), Some(candidate), _) => Move::Check(candidate.clone()),
            (Some(going), ..) => going
                .ending(state)
                .map_or(Move::Work(Task::Step), |ending| {
                    Move::Finish(Executed {
                        step: going.step.clone(),
                        ending,
                        tries: going.tries.len(),
                        charged: going.began_with.0.saturating_sub(state.money_left()),
                        elapsed_ms: going
                            .began_with
                            .1
                            .saturating_sub(state.time_left())
                            .as_millis() as u64,
                        commit: state.checkpoint().clone(),
                        said: state.said.clone(),
                    })
                }),
            (None, _, Some(step)) if self.has_plan => Move::Begin(step.clone()),
            _ => Move::Work(if self.findings.is_none() {
                Task::Survey
            } else {
                Task::Plan
            }),
        }
    }

    pub(crate) fn turn_ended(&mut self, task: Task, end: &TurnEnd) {
        if let (Task::Survey | Task::Plan, TurnEnd::GaveUp { .. })
        | (Task::Plan, TurnEnd::OutOfMoney) = (task, end)
        {
            self.over = Some(end.clone());
        }
    }

    pub(crate) fn drafted(&mut self, draft: &Draft) {
        self.drafts.push(draft.clone());
        if let Some(plan) = &draft.plan {
            self.ahead = plan.steps.iter().cloned().collect();
            self.has_plan = true;
        } else if self.is_refused() {
            self.over = Some(TurnEnd::Finished);
        }
    }

    pub(crate) fn checked(
        &mut self,
        end: TurnEnd,
        candidate: Candidate,
        wrote_nothing: bool,
        unmet: &[Finding],
    ) {
        let Some(going) = &mut self.going else { return };
        let failures = |unmet: &[Finding]| {
            unmet
                .iter()
                .map(|finding| finding.failure.clone())
                .collect::<Vec<_>>()
        };
        let seen = going
            .tries
            .iter()
            .any(|earlier| failures(&earlier.unmet) == failures(unmet));
        let repeat = !wrote_nothing && self.refused_trees.contains(&candidate.tree);
        going.strikes = if wrote_nothing || repeat || seen {
            going.strikes + 1
        } else {
            0
        };
        going.tries.push(Try {
            end,
            unmet: unmet.to_vec(),
            wrote_nothing,
            repeat,
        });
        self.refused_trees
            .extend((!unmet.is_empty()).then(|| candidate.tree.clone()));
        self.checkpoint = Some(candidate);
        self.unmet = unmet.to_vec();
    }

    pub(crate) fn finished(&mut self, executed: &Executed) {
        let last = self.going.take().and_then(|mut going| going.tries.pop());
        self.executed.push(executed.clone());
        let failed = self
            .executed
            .iter()
            .filter(|executed| executed.ending != Ending::Done)
            .count();
        self.over = match executed.ending {
            Ending::GaveUp => last.map(|last| last.end),
            Ending::Done => {
                self.passed.extend(executed.step.checks().cloned());
                self.ahead.pop_front();
                self.ahead.is_empty().then_some(TurnEnd::Finished)
            }
            _ => {
                self.has_plan = false;
                (failed > MOST_REPLANS).then_some(TurnEnd::Finished)
            }
        };
    }
}
