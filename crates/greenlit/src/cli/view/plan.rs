//! A run's plan: as it is drafted, and as it was executed.

use console::style;
use greenlit_core::plan::{Draft, Ending, Executed, PlanStep};
use greenlit_core::state::RunState;
use greenlit_core::text::{self, visible, visible_name};
use serde_json::{Value, json};

use super::heading;

fn title(step: &PlanStep) -> String {
    format!("{}: {}", step.id, text::one_line(&step.action, 90))
}

pub fn draft(draft: &Draft) -> String {
    let step = |step: &PlanStep| {
        let exits: Vec<String> = step.exits.iter().map(ToString::to_string).collect();
        let terms = if exits.is_empty() {
            "only looks".into()
        } else {
            format!(
                "in {}, until {}",
                step.write_scope.join(", "),
                exits.join(" and ")
            )
        };
        format!(
            "  {}\n    {}\n",
            title(step),
            style(visible_name(&terms)).dim()
        )
    };
    match &draft.plan {
        Some(plan) => plan.steps.iter().map(step).collect(),
        None => draft
            .problems
            .iter()
            .map(|problem| format!("  {} {}\n", style("refused").red(), visible_name(problem)))
            .collect(),
    }
}

pub fn executed(state: &RunState, executed: &Executed) -> String {
    let tries = if executed.tries == 1 {
        "1 try".into()
    } else {
        format!("{} tries", executed.tries)
    };
    let cost = if state.request.job.is_metered() {
        format!(", {}", executed.charged)
    } else {
        String::new()
    };
    match executed.ending {
        Ending::Done => format!(
            "  {} {} ({tries}{cost})\n",
            style("done ").green(),
            title(&executed.step)
        ),
        ending => {
            format!(
                "  {} {} ({tries}{cost})\n        {ending}\n",
                style("ended").yellow(),
                title(&executed.step)
            )
        }
    }
}

pub fn describe(state: &RunState) -> String {
    let planning = &state.planning;
    let mut text: String = planning
        .executed
        .iter()
        .map(|step| executed(state, step))
        .collect();
    // The first of those ahead is listed already if it has just ended early.
    let ended_early = planning.going.is_none()
        && planning
            .executed
            .last()
            .is_some_and(|last| last.ending != Ending::Done);
    text.extend(
        planning
            .ahead
            .iter()
            .skip(usize::from(ended_early))
            .map(|step| format!("  {} {}\n", style("-    ").dim(), title(step))),
    );
    text.extend(
        planning
            .drafts
            .last()
            .filter(|last| last.plan.is_none())
            .map(draft),
    );
    if text.is_empty() {
        text
    } else {
        heading("Plan") + &text
    }
}

/// What the user could sign, for the verbs that the worker asked for.
pub fn wanted(state: &RunState) -> String {
    if state.wanted.is_empty() {
        return String::new();
    }
    let names = greenlit_core::verbs::list(&state.wanted);
    let tools = json!(&state.request.job.tools | &state.wanted);
    heading(&format!(
        "The worker asked for a verb that the job does not grant: {names}"
    )) + &visible(&format!(
        "  To grant it, put this in the job and sign it again:\n  tools = {}\n",
        tools.to_string().replace(',', ", ")
    ))
}

pub fn to_json(state: &RunState) -> Value {
    let planning = &state.planning;
    let plan = json!({ "survey": planning.findings, "drafts": planning.drafts, "executed": planning.executed });
    if state.request.planned {
        plan
    } else {
        Value::Null
    }
}
