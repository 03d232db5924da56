//! How a run has gone so far: the steps of its plan, its turns, and all that the gate has said.

use greenlit_core::plan::{Ending, PlanStep};
use greenlit_core::record::Judgement;
use greenlit_core::state::RunState;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum StepState {
    Done,
    /// Before its exits held.
    Ended,
    Going,
    Ahead,
}

#[derive(Serialize, JsonSchema)]
pub struct Step {
    id: String,
    action: String,
    /// What shows that it is done.
    exits: Vec<String>,
    state: StepState,
    tries: usize,
    why: Vec<String>,
}

/// One turn of the worker. Its entries are those above `after`, up to `until`.
#[derive(Serialize, JsonSchema)]
pub struct Turn {
    pub title: String,
    pub after: u64,
    pub until: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Judged {
    title: String,
    /// The tree had been judged before, and the gate was not run again.
    repeat: bool,
    judgement: Judgement,
}

pub fn steps(state: &RunState) -> Vec<Step> {
    let step = |step: &PlanStep, state, tries, why| Step {
        id: step.id.to_string(),
        action: step.action.clone(),
        exits: step.exits.iter().map(ToString::to_string).collect(),
        state,
        tries,
        why,
    };
    let planning = &state.planning;
    let executed = planning.executed.iter().map(|done| match done.ending {
        Ending::Done => step(&done.step, StepState::Done, done.tries, Vec::new()),
        ending => step(
            &done.step,
            StepState::Ended,
            done.tries,
            vec![ending.to_string()],
        ),
    });
    let unmet = || {
        planning
            .unmet
            .iter()
            .map(|finding| finding.summary.clone())
            .collect()
    };
    let going = planning.going.iter().map(|going| {
        step(
            &going.step,
            StepState::Going,
            going.tries.len() + 1,
            unmet(),
        )
    });
    // The first of those ahead is the one that is going, or has just ended early.
    let is_listed = planning.going.is_some()
        || planning
            .executed
            .last()
            .is_some_and(|last| last.ending != Ending::Done);
    let ahead = planning
        .ahead
        .iter()
        .skip(is_listed.into())
        .map(|ahead| step(ahead, StepState::Ahead, 0, Vec::new()));
    executed.chain(going).chain(ahead).collect()
}

pub fn judged(state: &RunState) -> Vec<Judged> {
    let one = |title: String, repeat, judgement: &Judgement| Judged {
        title,
        repeat,
        judgement: judgement.clone(),
    };
    let seed = state
        .at_seed
        .iter()
        .map(|judgement| one("Before any change".into(), false, judgement));
    let prepared = state
        .prepared
        .iter()
        .map(|prepared| one("After prepare".into(), false, &prepared.judgement));
    let attempts = state.attempts.iter().zip(1..).map(|(attempt, number)| {
        one(
            format!("Attempt {number}"),
            attempt.repeat,
            &attempt.judgement,
        )
    });
    let landed = state
        .landed()
        .map(|(_, _, judgement)| one("As it landed".into(), false, judgement));
    seed.chain(prepared).chain(attempts).chain(landed).collect()
}
