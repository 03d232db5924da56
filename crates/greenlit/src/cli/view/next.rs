//! Where a run stands, and the commands that can follow.

use console::style;
use greenlit_app::views::run::actions::{about_money, offers};
use greenlit_core::door::{PAUSE_LASTS, Status, Verb};
use greenlit_core::event::Decision;
use greenlit_core::outcome::Outcome;
use greenlit_core::text::{visible, visible_name};
use greenlit_core::words::{labels, question, unlanded};
use greenlit_store::Run;

use super::{local, soft};

/// What was decided, or what is being asked.
pub fn standing(run: &Run) -> String {
    let id = run.id();
    if let Some(call) = run.state.asking().filter(|_| run.status == Status::Running) {
        return soft::asking(id, call);
    }
    let line = match (&run.state.decision, run.status) {
        (
            Some((
                Decision::Accept {
                    originals: Some(originals),
                    ..
                },
                _,
            )),
            _,
        ) => format!(
            "Run {id} is accepted, and its files are written back.\nThe originals are in {}",
            visible_name(&originals.to_string_lossy())
        ),
        (
            Some((
                Decision::Accept {
                    commit,
                    branch,
                    again,
                    onto,
                    ..
                },
                _,
            )),
            _,
        ) => {
            let is_moved = onto
                .as_ref()
                .is_none_or(|onto| *onto != run.state.request.baseline);
            let again = if again
                .as_ref()
                .is_some_and(|again| is_moved || run.state.judgement_of(&again.tree).is_none())
            {
                " It is not the run's own commit, so it was judged again."
            } else {
                ""
            };
            format!(
                "Run {id} is accepted: {} is on {}.{again}",
                commit.short(),
                visible_name(branch)
            )
        }
        (Some((Decision::Deliver { task }, _)), _) if run.is_returned() => {
            format!(
                "Run {id} went to task {task}, whose work was given up. {}",
                question(&run.state)
            )
        }
        (Some((Decision::Deliver { task }, _)), _) => {
            format!("Run {id} has gone to its task: greenlit task status {task}")
        }
        (Some((Decision::Answered, _)), _) => {
            format!("Run {id} only answered a question, and changed nothing.")
        }
        (Some((Decision::Reject { reason }, _)), _) => {
            format!("Run {id} is rejected: {}", visible(reason))
        }
        (Some((Decision::Rerun { feedback, run }, _)), _) => {
            format!("Run {id} was rerun as {run}: {}", visible(feedback))
        }
        (Some((Decision::Outdone { by }, _)), _) => {
            format!("Run {id} gave way to the candidate {by}.")
        }
        (Some((_, at)), Status::Paused) => {
            format!("Run {id} is paused until {}.", local(*at + PAUSE_LASTS))
        }
        (_, Status::Expired) => {
            format!("Run {id} was paused for more than 60 days, and has expired.")
        }
        (_, Status::Running) => match run.state.resumes_at {
            Some(at) => format!(
                "Run {id} is waiting for its provider, and goes on at {}.",
                local(at)
            ),
            None if run.state.handover.is_some() && run.state.machine.is_none() => {
                format!(
                    "Run {id} is waiting for a machine with {}.",
                    labels(&run.state.request.job.labels)
                )
            }
            None => format!("Run {id} is running."),
        },
        (_, Status::Interrupted) if run.state.handover.is_some() => {
            format!(
                "Run {id} is the fleet's, whose owner is not serving. `greenlit serve --temporal` takes it up again."
            )
        }
        _ if let Some(terms) = &run.state.request.task => {
            format!(
                "Run {id} is part of a task, and goes on with it: greenlit task run {}",
                terms.task
            )
        }
        (_, Status::Interrupted) => {
            format!("Run {id} was interrupted: its process ended before it did.")
        }
        _ => question(&run.state).into(),
    };
    let next = commands(run);
    let width = next
        .iter()
        .map(|(command, _)| command.len())
        .max()
        .unwrap_or(0);
    let next: String = next
        .iter()
        .map(|(command, does)| format!("  {command:width$}  {}\n", style(does).dim()))
        .collect();
    let refusal = unlanded(&run.state).map_or(String::new(), |why| visible_name(&why) + "\n");
    let money = about_money(run).map_or(String::new(), |words| words + "\n");
    format!("{refusal}{money}{}\n{next}", style(line).bold())
}

pub fn commands(run: &Run) -> Vec<(String, &'static str)> {
    let id = run.id();
    let look = match (run.status, run.work()) {
        (Status::Running, _) => Some((format!("greenlit watch {id}"), "follow it")),
        (Status::Waiting | Status::Paused | Status::Outdone, Some(_)) => {
            Some((format!("greenlit show {id} --diff"), "read the change"))
        }
        _ => None,
    };
    let mut next: Vec<_> = look.into_iter().collect();
    let is_broken = matches!(
        run.state.outcome(),
        Some(Outcome::SetupRed | Outcome::CloseRed)
    );
    let is_red = matches!(
        run.state.outcome(),
        Some(Outcome::Escalated | Outcome::StepStalled | Outcome::CapHalt | Outcome::WallHalt)
    );
    if run.verbs().contains(&Verb::Rerun) && (is_broken || is_red) {
        next.push((format!("greenlit logs {id}"), "read all of the output"));
        next.push((
            format!("greenlit shell {id}"),
            if is_broken {
                "look around in its sandbox"
            } else {
                "finish it yourself, in its sandbox"
            },
        ));
    }
    next.extend(
        offers(run)
            .into_iter()
            .map(|offer| (offer.command, offer.does)),
    );
    next
}
