//! The moves of a plan that are not the worker's: taking its answers, and looking at a step's
//! exits.

use std::path::Path;

use greenlit_core::event::{Event, Task, TurnEnd};
use greenlit_core::ids::Digest;
use greenlit_core::plan::{Executed, Exit, Finding, PlanStep};
use greenlit_core::record::{Candidate, Exclusion, StageRecord};
use greenlit_core::scope::Globs;
use greenlit_core::{plan, text};
use greenlit_gate::{Baseline, Verdict};
use greenlit_git::{Listing, Workspace};

use crate::assignment::step_label;
use crate::judging;
use crate::live_run::LiveRun;
use crate::stop::Stop;

const LONGEST_FINDINGS: usize = 12_000;

/// Changes when a file that the exit is about does.
fn mark(exit: &Exit, files: &Listing) -> Digest {
    let globs = if let Exit::Changed(glob) = exit {
        Globs::new([glob]).unwrap_or_default()
    } else {
        Globs::default()
    };
    let is_about =
        |path: &Path| globs.matches(path) || matches!(exit, Exit::Written(own) if path == own);
    Digest::of(format!(
        "{:?}",
        files
            .iter()
            .filter(|(path, _)| is_about(path))
            .collect::<Vec<_>>()
    ))
}

fn of_stage(red: &StageRecord) -> Finding {
    let summary = format!("the check `{}` fails: {}", red.name, red.summary);
    Finding {
        failure: red.failure.clone().unwrap_or_else(|| Digest::of(&summary)),
        summary,
        evidence: red.evidence.clone(),
        is_caught: red.caught_by.is_some(),
    }
}

/// A turn that was cut short from outside has no answer, and is done again.
pub(crate) fn take_answer(run: &LiveRun<'_>, task: Task, end: &TurnEnd, answer: &str) {
    match (task, end) {
        (
            _,
            TurnEnd::Cancelled
            | TurnEnd::Throttled { .. }
            | TurnEnd::Failed { .. }
            | TurnEnd::GaveUp { .. },
        )
        | (Task::Plan, TurnEnd::OutOfMoney) => {}
        (_, TurnEnd::OutOfMoney) if run.request.inquiry.is_some() => {}
        (Task::Plan, _) => {
            let draft = plan::read(
                answer,
                &run.request.job,
                &run.recorder.read(|state| state.planning.outstanding(state)),
            );
            run.recorder.record(Event::Drafted { draft });
        }
        _ if run.request.inquiry.is_some() => run.recorder.record(Event::Surveyed {
            findings: answer.into(),
        }),
        _ => run.recorder.record(Event::Surveyed {
            findings: text::clip(answer.trim(), LONGEST_FINDINGS),
        }),
    }
}

pub(crate) async fn begin(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    step: PlanStep,
) -> Result<(), Stop> {
    let files = workspace
        .list(&run.recorder.read(|state| state.checkpoint().clone()))
        .await?;
    let marks = step.exits.iter().map(|exit| mark(exit, &files)).collect();
    run.recorder.record(Event::StepStarted { step, marks });
    Ok(())
}

/// The stages are run only once the cheap exits hold.
pub async fn check(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
    candidate: &Candidate,
) -> Result<(), Stop> {
    let (Some(going), label) = run
        .recorder
        .read(|state| (state.planning.going.clone(), step_label(state)))
    else {
        return Ok(());
    };
    let job = &run.request.job;
    let files = workspace.list(&candidate.commit).await?;
    let leak = judging::leak_in(run, candidate).map(Verdict::into_record);
    let mut unmet: Vec<Finding> = leak
        .iter()
        .filter_map(|leak| leak.first_red())
        .map(of_stage)
        .collect();
    for (exit, before) in going.step.exits.iter().zip(&going.marks) {
        let is_filled = |path: &String| {
            files
                .get(Path::new(path))
                .is_some_and(|file| file.is_file() && !file.is_empty())
        };
        let why = match exit {
            Exit::Written(path) | Exit::Json(path) if !is_filled(path) => {
                format!("`{path}` is missing or empty")
            }
            Exit::Written(path) | Exit::Changed(path) if mark(exit, &files) == *before => {
                format!("`{path}` has not changed in this step")
            }
            Exit::Json(path) => {
                let bytes = workspace
                    .read_one(&files, path.as_ref())
                    .await?
                    .unwrap_or_default();
                let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(
                    &encoding_rs::UTF_8.decode(&bytes).0,
                ) else {
                    continue;
                };
                format!("`{path}` is not valid JSON: {error}")
            }
            _ => continue,
        };
        unmet.push(Finding {
            failure: Digest::of(&why),
            summary: why,
            evidence: String::new(),
            is_caught: false,
        });
    }
    let stages: Vec<usize> = (0..job.close.len())
        .filter(|index| {
            going
                .step
                .checks()
                .any(|name| *name == job.close[*index].name)
        })
        .collect();
    if unmet.is_empty() && !stages.is_empty() {
        unmet.extend(
            judging::first_red(run, workspace, baseline, &candidate.commit, &stages, &label)
                .await?
                .as_ref()
                .map(of_stage),
        );
    }
    run.recorder.record(Event::Checked { unmet });
    Ok(())
}

/// What a step wrote outside its scope must not turn up in the next one, whose scope may hold it.
pub fn finish(run: &LiveRun<'_>, workspace: &mut Workspace, step: Executed) {
    let is_stray = |candidate: &Candidate| {
        let left_out = &candidate.left_out;
        candidate.commit != step.commit
            || left_out
                .first
                .iter()
                .any(|left| left.why <= Exclusion::OutOfScope)
    };
    if run
        .recorder
        .read(|state| state.candidate.as_ref().is_some_and(is_stray))
    {
        workspace.discard_work();
    }
    run.recorder.record(Event::StepEnded { step });
}
