//! Tasks: an envelope, the list, and the log of refusals.

use console::{StyledObject, style};
use greenlit_core::record::Backend;
use greenlit_core::task::{Change, Status, Task, Trigger, Verb};
use greenlit_core::text;
use greenlit_core::text::{indent, visible, visible_name};
use greenlit_error::Error;
use greenlit_store::agents::Refused;
use greenlit_tasks::{Envelope, GitState, View};

use super::{door, heading, local, stages};
use crate::cli::failure;

fn status(status: Status) -> StyledObject<Status> {
    match status {
        Status::Completed => style(status).green(),
        Status::Blocked | Status::NeedsRevision => style(status).red(),
        Status::AwaitingOwner => style(status).yellow(),
        Status::Cancelled => style(status).dim(),
        _ => style(status),
    }
}

pub fn change(task: &Task, change: &Change) -> String {
    let why = match change.cause {
        Trigger::Verb(Verb::Pass | Verb::PrPass) if change.by.starts_with("rules (") => {
            "its checks are green; nobody has reviewed it".into()
        }
        Trigger::Verb(Verb::Documented) if change.by.starts_with("rules (") => {
            "nobody was asked for docs".into()
        }
        _ => format!("{}, by {}", change.cause, visible_name(&change.by)),
    };
    format!(
        "{} {}: {why}",
        style(format!("Task {}", task.id)).bold(),
        status(change.to)
    )
}

pub fn pull(task: &Task) -> Option<String> {
    let pull = task.pull.as_ref()?;
    Some(pull.url.as_deref().map_or(
        format!("number {}, kept on this machine", pull.number),
        visible_name,
    ))
}

fn line(task: &Task, depth: usize) -> String {
    let pull = task
        .pull
        .as_ref()
        .and_then(|pull| pull.url.as_deref())
        .map_or(String::new(), |url| {
            format!("  {}", style(visible_name(url)).dim())
        });
    format!(
        "{}{}  {:<22} {}{pull}\n",
        "  ".repeat(depth),
        task.id,
        status(task.status()),
        visible_name(&task.title)
    )
}

pub fn list(tasks: &[View]) -> String {
    match tasks {
        [] => "No open tasks. Add one: greenlit task new \"TITLE\" --job JOB".into(),
        tasks => tasks
            .iter()
            .map(|view| line(&view.task, view.task.above.len()))
            .collect(),
    }
}

pub fn refusals(refusals: &[Refused]) -> String {
    let line = |refused: &Refused| {
        let task = refused
            .task
            .as_ref()
            .map_or(String::new(), |id| format!(" {id}"));
        visible_name(&format!(
            "{}  {}: {}{task}: {}, {}",
            local(refused.at),
            refused.caller,
            refused.verb,
            refused.error,
            refused.message
        )) + "\n"
    };
    if refusals.is_empty() {
        "Nothing has been refused.".into()
    } else {
        refusals.iter().map(line).collect()
    }
}

/// Without `is_whole`, only what a verb may have changed.
pub fn describe(envelope: &Envelope, is_whole: bool) -> String {
    let mut text = match &envelope.error {
        Some(Error::Verb(refusal)) => {
            format!(
                "{}: {}\n{} {}\n",
                style(refusal.code).red().bold(),
                visible(&refusal.message),
                style("next:").bold(),
                visible(&refusal.remediate)
            )
        }
        Some(error) => failure::describe(error),
        None => String::new(),
    };
    let Some(view @ View { task, .. }) = &envelope.view else {
        return text;
    };
    let is_whole = is_whole && envelope.error.is_none();
    text += &format!(
        "{}{}  task {}: {}\n",
        if text.is_empty() { "" } else { "\n" },
        status(task.status()).bold(),
        task.id,
        visible_name(&task.title)
    );
    text.extend(task.block.iter().map(|block| visible(&block.reason) + "\n"));
    if !view.unreviewed.is_empty() && !task.status().is_over() {
        let files: Vec<String> = view
            .unreviewed
            .iter()
            .map(|path| visible_name(path))
            .collect();
        text += &format!(
            "It is not green until you have reviewed its changes to {}.\n",
            files.join(", ")
        );
    }
    let is_sent_back = envelope.is_red && task.status() == Status::NeedsRevision;
    text.extend(
        task.feedback
            .last()
            .filter(|_| is_sent_back)
            .map(|why| visible(why.lines().next().unwrap_or_default()) + "\n"),
    );
    text += &facts(view, envelope, is_whole);
    let section = |title: &str, items: Vec<String>| match items.is_empty() || !is_whole {
        true => String::new(),
        false => {
            heading(title)
                + &items
                    .iter()
                    .map(|item| format!("  - {}\n", indent(&visible(item), "    ").trim()))
                    .collect::<String>()
        }
    };
    text += &section(
        "Goal",
        (!task.goal.is_empty())
            .then(|| task.goal.clone())
            .into_iter()
            .collect(),
    );
    text += &section("Criteria", task.criteria.clone());
    text += &section(
        "Notes",
        task.notes
            .iter()
            .rev()
            .take(5)
            .rev()
            .map(|note| format!("{}: {}", note.by, text::clip(&note.text, 400)))
            .collect(),
    );
    text += &section(
        "Feedback for the next run",
        task.feedback
            .iter()
            .map(|feedback| text::clip(feedback, 2000))
            .collect(),
    );
    if !view.subtasks.is_empty() {
        text += &heading("Subtasks");
        for subtask in &view.subtasks {
            text += &line(subtask, 1);
            text.extend(
                subtask
                    .block
                    .iter()
                    .map(|block| indent(&visible(&block.reason), "    ")),
            );
        }
    }
    if let Some(judged) = task.judged.as_ref().filter(|judged| {
        is_whole
            || (envelope.is_red && !judged.judgement.is_green())
            || task.status() == Status::Verifying
    }) {
        let judgement = &judged.judgement;
        text += &heading(&format!("Checks, on {}", judged.commit.short()));
        text += &match view.runs.last().filter(|_| judgement.review.is_some()) {
            Some(run) if task.status() == Status::Blocked => {
                let rest = format!("greenlit diff {run} --review");
                stages::within(judgement, stages::Room::Screen)
                    + &stages::for_review_in_short(judgement, &rest)
            }
            _ => stages::stages(judgement) + &stages::for_review(judgement),
        };
    }
    if let Some(diff) = envelope.git.as_ref().and_then(|git| git.diff.as_ref()) {
        text += &format!("\n{}", stages::patch(diff));
    }
    let waiting: Vec<String> = envelope
        .waiting
        .iter()
        .map(|(id, error)| {
            format!(
                "Task {id}: {}",
                failure::in_words(error).replace('\n', "; ")
            )
        })
        .collect();
    text += &door::good_to_know(&waiting);
    text + &if view.next.is_empty() {
        String::new()
    } else {
        heading("Next") + &indent(&view.next.join("\n"), "  ")
    }
}

fn facts(
    View {
        task, spend, runs, ..
    }: &View,
    envelope: &Envelope,
    is_whole: bool,
) -> String {
    let landed = task.landed.as_ref().map(|landed| {
        format!(
            "{} on {}{}",
            landed.commit.short(),
            task.base,
            match &landed.batch {
                _ if landed.judged => String::new(),
                Some(batch) => format!(", in a batch that the gate passed as {}", batch.short()),
                None => ", a tree that the gate has not judged".into(),
            }
        )
    });
    let ids = |ids: Vec<String>| ids.join(", ");
    let mut rows = vec![
        ("Pull request", pull(task).unwrap_or_default()),
        ("Merged as", landed.unwrap_or_default()),
        (
            "Sandbox",
            task.judged
                .iter()
                .filter(|judged| judged.sandbox == Backend::None)
                .map(|_| "none, when the gate last ran")
                .collect(),
        ),
        (
            "Worktree",
            envelope
                .worktree
                .as_ref()
                .map_or(String::new(), |dir| dir.to_string_lossy().into()),
        ),
    ];
    if is_whole {
        rows.extend([
            ("Branch", format!("{}, into {}", task.branch, task.base)),
            ("Git", envelope.git.as_ref().map_or(String::new(), git)),
            (
                "Held by",
                task.claim
                    .as_ref()
                    .map_or(String::new(), |claim| claim.by.name.clone()),
            ),
            (
                "Part of",
                task.parent().map_or(String::new(), ToString::to_string),
            ),
            (
                "After",
                ids(task.after.iter().map(ToString::to_string).collect()),
            ),
            (
                "May change",
                task.limits
                    .scopes
                    .last()
                    .map_or(String::new(), |scope| scope.join(", ")),
            ),
            ("Runs", ids(runs.iter().map(ToString::to_string).collect())),
            (
                "Cost",
                format!(
                    "{spend}{}",
                    task.budget
                        .map_or(String::new(), |budget| format!(", of {budget}"))
                ),
            ),
        ]);
    }
    rows.iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(label, value)| format!("  {label:<14}{}\n", visible_name(value)))
        .collect()
}

fn git(git: &GitState) -> String {
    let parts = [
        Some(format!(
            "at {}, with {} changed",
            git.head.short(),
            text::count(git.changed.len(), "file")
        )),
        (!git.is_pushed).then(|| "not pushed".into()),
        git.is_behind_base.then(|| "behind its base".into()),
        (!git.unsaved.is_empty())
            .then(|| format!("{} not committed", text::count(git.unsaved.len(), "path"))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
