//! What one turn of the worker is for, and the part of the job's limits that it gets.

use std::time::Duration;

use greenlit_core::event::{Task, TurnEnd};
use greenlit_core::money::Usd;
use greenlit_core::scope::Globs;
use greenlit_core::state::RunState;
use greenlit_core::verbs::{Verb, Verbs};
use greenlit_gate::Baseline;
use greenlit_worker::Handover;

use crate::{plan_prompt, prompt};

const SURVEY_ROUNDS: u32 = 12;
/// A plan takes one reply, unless that is cut off.
const PLAN_ROUNDS: u32 = 2;

pub struct Assignment {
    pub task: Task,
    pub attempt: u32,
    /// Starts the names of its logs.
    pub label: String,
    pub prompt: String,
    /// What is new since the last turn, where this one goes on from it.
    pub sequel: Option<String>,
    pub money: Usd,
    pub time: Option<Duration>,
    pub scope: Globs,
    pub verbs: Verbs,
    pub rounds: u32,
    pub handover: Handover,
}

impl Assignment {
    pub fn of(state: &RunState, baseline: &Baseline, task: Task) -> Self {
        let job = &state.request.job;
        let planning = &state.planning;
        let attempt = state.attempts.len() as u32 + 1;
        let (own, sequel) = match task {
            Task::Work => {
                // A conversation that ended by itself goes on, with all its reasoning.
                let goes_on = state.task != Task::Step
                    && state
                        .attempts
                        .last()
                        .is_some_and(|last| last.end == TurnEnd::Finished);
                (
                    prompt::attempt(state, attempt),
                    goes_on.then(|| prompt::standing(state, attempt)),
                )
            }
            Task::Survey => (plan_prompt::survey(state), None),
            Task::Review => (String::new(), None),
            Task::Plan => plan_prompt::draft(state),
            Task::Step => plan_prompt::step(state),
        };
        let whole = Self {
            task,
            attempt,
            label: format!("attempt-{attempt}"),
            prompt: prompt::preface(state, baseline) + &own,
            sequel,
            money: state.money_left(),
            time: None,
            scope: job.write_scope.clone(),
            verbs: job.tools.clone(),
            rounds: job.max_rounds,
            handover: match task {
                Task::Survey => Handover::Gives,
                Task::Step if planning.executed.is_empty() => Handover::Takes,
                _ => Handover::None,
            },
        };
        let looking = job.tools.iter().copied();
        let looking = looking
            .filter(|verb| !verb.writes() || (*verb == Verb::Run && task == Task::Survey))
            .collect();
        match (task, &planning.going) {
            (Task::Survey, _) if job.may_skip_its_plan() => Self {
                label: "survey".into(),
                ..whole
            },
            (Task::Survey, _) => Self {
                label: "survey".into(),
                money: whole.money.part(2),
                time: Some(state.time_left() / 2),
                scope: Globs::default(),
                verbs: looking,
                rounds: whole.rounds.min(SURVEY_ROUNDS),
                ..whole
            },
            (Task::Review, _) => Self {
                label: "review".into(),
                prompt: prompt::review(state),
                scope: Globs::default(),
                verbs: looking,
                ..whole
            },
            (Task::Plan, _) => Self {
                label: format!("plan-{}", planning.drafts.len() + 1),
                scope: Globs::default(),
                verbs: Verbs::new(),
                rounds: PLAN_ROUNDS,
                ..whole
            },
            (Task::Step, Some(going)) => Self {
                label: step_label(state),
                money: going.share(state).0,
                time: Some(going.share(state).1),
                scope: going.step.scope(job),
                verbs: &going.step.verbs & &job.tools,
                rounds: going.step.rounds.min(whole.rounds),
                ..whole
            },
            _ => whole,
        }
    }

    /// Whether its words are its result, and not its edits.
    pub fn wants_answer(&self) -> bool {
        self.scope.written().is_empty()
    }
}

pub(crate) fn step_label(state: &RunState) -> String {
    let tries = state
        .planning
        .going
        .as_ref()
        .map_or(0, |going| going.tries.len());
    format!(
        "step-{}-try-{}",
        state.planning.executed.len() + 1,
        tries + 1
    )
}
