//! What a terminal and the panel both say about a run.

use crate::doubt::Doubt;
use crate::event::{Decision, Event, Step, Task};
use crate::ids::{Label, Labels, MachineName};
use crate::job::Job;
use crate::outcome::Outcome;
use crate::record::{Backend, Enforcement, Judgement, Listed};
use crate::state::RunState;
use crate::text::{self, visible_name};

/// What did not stand behind the verdict.
pub fn limits(sandbox: Option<&Enforcement>, job: &Job) -> Vec<String> {
    let mut limits = Vec::new();
    match sandbox {
        Some(found) if found.backend == Backend::None => {
            limits.push(
                "There was no sandbox: the worker could reach your files, and the gate.".into(),
            );
        }
        Some(found) => limits.extend(
            found
                .shortfalls()
                .iter()
                .map(|shortfall| format!("Under {}, {shortfall}.", found.backend)),
        ),
        None => {}
    }
    limits.extend(caveats(job));
    limits
}

/// What a job's green does not stand for.
pub fn caveats(job: &Job) -> Vec<String> {
    let shared = job
        .shared_state()
        .into_iter()
        .map(|what| format!("The stages could use the host's {what}, which is shared state."));
    let tests: Listed<&String> = job.quarantine.iter().collect();
    let judge = job.judge.iter().map(|judge| {
        format!(
            "This is a softgreen job: {} chose the quotes, and it can misread.",
            judge.model
        )
    });
    let tolerated: Listed<&String> = job.tolerated.iter().collect();
    judge
        .chain(shared)
        .chain(tolerated.lines(10, |test| {
            format!("Tolerated, so it may fail as it did at the seed: {test}")
        }))
        .chain(tests.lines(10, |test| {
            format!("In quarantine, so its failure does not count: {test}")
        }))
        .collect()
}

/// For work that made more tests pass, and is red for none but those that failed before it.
pub(crate) fn red_as_at_the_seed(state: &RunState) -> Option<String> {
    let now = state.attempts.last()?.judgement.first_red()?;
    let mut stages = state.at_seed.as_ref()?.stages.iter();
    let then = stages.find(|stage| stage.name == now.name)?;
    let [tally, before] = [now.tests.as_ref()?, then.tests.as_ref()?];
    // Where those that failed last time fail again, no others are run.
    let is_partial =
        now.caught_by.is_none() && tally.passed + tally.failed < before.passed + before.failed;
    let has_gained = tally.passed > before.passed || is_partial;
    let test = now.failing.first()?;
    (has_gained && now.failing.iter().all(|test| then.failing.contains(test))).then(|| {
        format!(
            "\nEach test that still fails did so before the work too. If the goal is not about it, name it in the \
            job's `tolerate` (--tolerate {}), or make the stage `no-regressions`. If it passes in your shell, look \
            at --setup, and at `CI=true`, which --no-ci takes away.",
            text::quoted(test)
        )
    })
}

/// Why the last try to accept a run failed, unless it has landed since.
pub fn unlanded(state: &RunState) -> Option<String> {
    let refusal = state
        .unlanded
        .as_ref()
        .filter(|_| !matches!(state.decision, Some((Decision::Accept { .. }, _))))?;
    let place = refusal
        .branch
        .as_ref()
        .map_or("your files".into(), |branch| {
            format!("`{branch}` at {}", refusal.onto.short())
        });
    Some(
        match refusal.judgement.as_ref().and_then(Judgement::first_red) {
            Some(red) => {
                let tests: Listed<&String> = red.failing.iter().collect();
                let tests = tests.lines(3, |test| (*test).clone());
                let failing =
                    (!tests.is_empty()).then(|| format!(" Failing: {}.", tests.join(", ")));
                format!(
                    "It was not accepted: on top of {place}, the check `{}` fails ({}).{}",
                    red.name,
                    red.summary,
                    failing.unwrap_or_default()
                )
            }
            None => format!(
                "It was not accepted: it conflicts with {place}, in {}.",
                refusal.conflicts.join(", ")
            ),
        },
    )
}

/// What the door asks.
pub fn question(state: &RunState) -> &'static str {
    match state.outcome() {
        _ if state.awaits_quarantine() => "May the job stop counting those tests' failures?",
        Some(Outcome::Green) if state.unlanded.is_some() => {
            "Should the worker go on from the branch as it is now?"
        }
        Some(Outcome::Green) => "Do you want this change?",
        Some(Outcome::AlreadyGreen) => {
            "There was nothing to fix. Do you want a change all the same?"
        }
        Some(Outcome::NeedsReview) => state
            .judgement()
            .and_then(Doubt::of)
            .unwrap_or(Doubt::Protected)
            .question(),
        Some(Outcome::Halted) => "The run is halted. Should it go on?",
        Some(Outcome::SetupRed | Outcome::CloseRed) => {
            "Repair the machine and resume, or correct the job and run it anew."
        }
        Some(Outcome::ProviderRed) => "Repair the worker or its login, and resume.",
        Some(Outcome::PlanRed) => {
            "Should it try again with a hint, or with `plan = \"none\"` in the job?"
        }
        Some(Outcome::Blocked) => "Can you give the worker what it lacks?",
        _ => "Should it try again, with a hint from you?",
    }
}

/// What a run is busy with from this event on, if the event changes that.
pub fn doing(event: &Event, state: &RunState) -> Option<String> {
    Some(match event {
        Event::Step {
            step: Step::Workspace,
        } => "preparing the workspace".into(),
        Event::Step { step: Step::Setup } => "setup".into(),
        Event::Step {
            step: Step::SetupAgain,
        } => "setup, on the changed files".into(),
        Event::Step {
            step: Step::Services,
        } => "starting the services".into(),
        Event::Step {
            step: Step::FailedFirst { .. },
        } => "checking what failed last time".into(),
        Event::Step {
            step: Step::Stability { .. },
        } => "trying the failed tests at the seed".into(),
        Event::Step {
            step: Step::Prepare,
        } => "prepare".into(),
        Event::Step {
            step: Step::Servers,
        } => "starting the MCP servers".into(),
        Event::Step {
            step: Step::Calibration | Step::Rubric { .. },
        } => "asking the judge".into(),
        Event::Call { .. } => format!(
            "attempt {} of {}",
            state.attempts_started, state.request.job.max_attempts
        ),
        Event::Step { step: Step::Freeze } => "collecting the changes".into(),
        Event::Step {
            step: Step::Stage { stage },
        } => format!("checking {}", visible_name(&text::clip(stage, 24))),
        Event::Step {
            step: Step::Defence { stage, defence },
        } => {
            format!("{defence} of {}", visible_name(&text::clip(stage, 24)))
        }
        Event::TurnStarted { attempt, task } => match (task, &state.planning.going) {
            (Task::Survey, _) if state.request.job.may_skip_its_plan() => "working".into(),
            (Task::Survey, _) => "surveying".into(),
            (Task::Review, _) if state.request.inquiry.is_some() => "exploring".into(),
            (Task::Review, _) => "reviewing".into(),
            (Task::Plan, _) => "planning".into(),
            (Task::Step, Some(going)) => {
                format!(
                    "step {}, try {}",
                    text::clip(going.step.id.as_str(), 24),
                    going.tries.len() + 1
                )
            }
            _ => format!("attempt {attempt} of {}", state.request.job.max_attempts),
        },
        Event::Waiting { .. } => "waiting for the provider".into(),
        Event::HandedOver => format!(
            "waiting for a machine with {}",
            labels(&state.request.job.labels)
        ),
        Event::Claimed { .. } => "fetching the seed".into(),
        _ => return None,
    })
}

pub fn labels(labels: &Labels) -> String {
    match labels.iter().map(Label::as_str).collect::<Vec<_>>()[..] {
        [] => "no label".into(),
        [one] => format!("the label {one}"),
        ref all => format!("the labels {}", all.join(", ")),
    }
}

/// `None` for a run that no machine of a fleet has had.
pub fn whereabouts(state: &RunState) -> Option<String> {
    let mut places: Vec<&str> = state.machines.iter().map(MachineName::as_str).collect();
    places.extend((state.machine.is_none() && state.handover.is_none()).then_some("this machine"));
    (!state.machines.is_empty()).then(|| format!("On {}", places.join(", then on ")))
}
