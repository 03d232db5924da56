//! What a worker is told in a run that has a plan. Two of these give the whole text, and the part
//! that is new since the last turn.

use greenlit_core::event::TurnEnd;
use greenlit_core::job::Job;
use greenlit_core::plan::{Ending, Finding, Going, MOST_STEPS, PlanStep, SCHEMA};
use greenlit_core::state::RunState;
use greenlit_core::text::indent;
use greenlit_core::verbs::Verb;
use greenlit_core::{text, verbs};
use serde_json::json;

use crate::evidence::{QUOTE, at_the_seed, left_out, output};

pub(crate) fn survey(state: &RunState) -> String {
    let (title, start) = match state.request.job.may_skip_its_plan() {
        true => (
            "the job, or a survey",
            "If one worker can do this job in one go, as with most, do it now. If it needs a plan of several checked \
             steps, change no file.",
        ),
        false => (
            "survey",
            "Change nothing yet: whatever you write in this turn is thrown away.",
        ),
    };
    format!(
        "\n# Your task now: {title}\n\n{}\n\
         {start} For a survey, look through the repository, and answer \
         with what someone needs who is to plan this job and cannot look: the files and symbols that matter, with their \
         paths; the likely causes; and what depends on what. Use at most 600 words.\n",
        at_the_seed(state)
    )
}

pub fn draft(state: &RunState) -> (String, Option<String>) {
    let job = &state.request.job;
    let planning = &state.planning;
    let mut text = format!("{}\n# Your task now: plan\n\n", so_far(state));
    match planning.executed.last() {
        None => text += &at_the_seed(state),
        Some(last) => {
            text += &format!(
                "The step `{}` ended early: {}. Its changes are kept.\n{}",
                last.step.id,
                last.ending,
                unmet(&planning.unmet)
            );
            text += &format!(
                "\nPlan what is left in another way. Your steps take the place of these:\n\n{}\n",
                json!(planning.ahead)
            );
            let owed: Vec<String> = planning.outstanding(state).owed.into_iter().collect();
            text.extend((!owed.is_empty()).then(|| {
                format!(
                    "\nSome step must still have each of these checks: `{}`.\n",
                    owed.join("`, `")
                )
            }));
        }
    }
    text += &form(job);
    let money = if job.is_metered() {
        format!("{} and ", state.money_left())
    } else {
        String::new()
    };
    text += &format!(
        "\nWhat remains is {money}{}. A step may use half of what remains when it starts.\n",
        text::duration(state.time_left())
    );
    let Some(refused) = planning.drafts.last().filter(|draft| draft.plan.is_none()) else {
        return (text, None);
    };
    let news = format!(
        "\nYour plan was refused. You have one redraft: answer with the whole plan, corrected.\n\n{}",
        indent(&refused.problems.join("\n"), "- ")
    );
    (
        format!(
            "{text}\nYou answered:\n\n{}{news}",
            indent(&text::clip(&refused.text, 16_000), QUOTE)
        ),
        Some(news),
    )
}

fn form(job: &Job) -> String {
    let offered: Vec<&str> = job
        .close
        .iter()
        .filter(|stage| stage.offer)
        .map(|stage| &*stage.name)
        .collect();
    let scope = job.write_scope.written();
    let rounds = job.max_rounds;
    let exit = offered.first().map_or(
        json!({ "changed": scope[0] }),
        |stage| json!({ "check": stage }),
    );
    let step = json!({ "id": "a-short-name", "action": "What to do, and where.", "verbs": job.tools, "rounds": rounds.min(20), "writeScope": scope, "exits": [exit] });
    let check = match &offered[..] {
        [] => String::new(),
        offered => format!(
            "  - `{{\"check\": NAME}}`: one of `{}` passes. Use these wherever you can. Give a check that fails now only to \
             the last step that it needs.\n",
            offered.join("`, `")
        ),
    };
    let lacking: Vec<&Verb> = Verb::NAMES
        .iter()
        .map(|(_, verb)| verb)
        .filter(|verb| !job.tools.contains(verb))
        .collect();
    let wants = match &lacking[..] {
        [] => String::new(),
        _ => format!(
            "- The job does not grant {}. To ask its owner for one, for a later run, add `\"wants\": [VERB]` beside `steps`.\n",
            verbs::list(lacking)
        ),
    };
    format!(
        "\nChange no file. Answer with one JSON object of this form, and no other keys:\n\n{}\n\n\
         - 1 to {MOST_STEPS} steps, done in order, each by a new worker who has the job, the survey and its own `action`. \
         Use as few as will do: one is often enough.\n\
         - `verbs` are among those above. A step that has none of write, edit and run only looks and reports, and has \
         an empty `writeScope` and `exits`.\n{wants}\
         - `rounds`: how many replies, 1 to {rounds}, the worker has before the exits are looked at. It goes on while it makes progress.\n\
         - `writeScope`: globs inside those above. Other changes are not kept.\n\
         - `exits`: all must hold for the step to be done.\n{check}\
         \x20 - `{{\"written\": PATH}}`: the step writes this file.\n\
         \x20 - `{{\"changed\": GLOB}}`: the step changes a file that matches.\n\
         \x20 - `{{\"json\": PATH}}`: this file is valid JSON.\n",
        json!({ "schema": SCHEMA, "steps": [step] })
    )
}

pub fn step(state: &RunState) -> (String, Option<String>) {
    let Some(going) = &state.planning.going else {
        return Default::default();
    };
    let PlanStep {
        id,
        action,
        rounds,
        write_scope,
        exits,
        ..
    } = &going.step;
    let planning = &state.planning;
    let mut text = format!(
        "{}\n# Your task now: the step `{id}` of the plan\n\n{}\n\n",
        so_far(state),
        action.trim()
    );
    if going.step.writes() {
        let exits: Vec<String> = exits.iter().map(ToString::to_string).collect();
        text += &format!(
            "In this step only changes to `{}` are kept. It is done when {}. That is looked at when you stop, or after {}, \
             and you are told what does not hold.\n",
            write_scope.join("`, `"),
            exits.join(", and "),
            text::count(*rounds as usize, "round")
        );
    } else {
        text += "Change nothing. Answer in at most 250 words, which the later steps are given.\n";
    }
    let later: Vec<String> = planning
        .ahead
        .iter()
        .skip(1)
        .map(|step| format!("{}: {}", step.id, text::one_line(&step.action, 200)))
        .collect();
    text.extend((!later.is_empty()).then(|| {
        format!(
            "\nLeave these to later steps:\n{}",
            indent(&later.join("\n"), "- ")
        )
    }));
    let news = after_a_try(state, going);
    text += &match (&news, planning.executed.last()) {
        (Some(news), _) => format!("\nThe folder is as your last try left it.\n{news}"),
        (None, Some(last)) if last.ending != Ending::Done => unmet(&planning.unmet),
        (None, _) => format!("\n{}", at_the_seed(state)),
    };
    (text, news)
}

fn after_a_try(state: &RunState, going: &Going) -> Option<String> {
    let last = going.tries.last()?;
    let remark = match last.end {
        _ if last.repeat => {
            "You have repeated an edit that was rejected: the files are just as they were on an earlier try. Try something different.\n"
        }
        TurnEnd::Finished if last.wrote_nothing => "That try changed nothing that is kept.\n",
        _ => "",
    };
    let left_out = state
        .planning
        .checkpoint
        .as_ref()
        .map(left_out)
        .unwrap_or_default();
    Some(format!(
        "The step is not done.\n{remark}{left_out}{}",
        unmet(&last.unmet)
    ))
}

fn unmet(findings: &[Finding]) -> String {
    findings
        .iter()
        .map(|finding| {
            format!(
                "\nAs the files are now, {}.\n{}",
                finding.summary,
                output(&finding.evidence)
            )
        })
        .collect()
}

/// The survey, and the steps that are over.
pub(crate) fn so_far(state: &RunState) -> String {
    let planning = &state.planning;
    let mut text = String::new();
    if let Some(findings) = planning
        .findings
        .as_ref()
        .filter(|findings| !findings.is_empty())
    {
        let when = if state.request.deal.survey().is_some() {
            "in an earlier run; the files that it names are as they were then"
        } else {
            "before any change"
        };
        text += &format!(
            "\n# What a survey found, {when}\n\n{}",
            indent(findings, QUOTE)
        );
    }
    text.extend((!planning.executed.is_empty()).then_some("\n# The steps so far\n"));
    for executed in &planning.executed {
        let action = text::one_line(&executed.step.action, 300);
        text += &format!(
            "\n`{}` ({action}) is over: {}.\n{}",
            executed.step.id,
            executed.ending,
            indent(&executed.said, QUOTE)
        );
    }
    text
}
