//! The body of a task's pull request: what changed and why, and then the evidence.

use std::collections::BTreeSet;

use greenlit_core::fitted;
use greenlit_core::money::Spend;
use greenlit_core::project::{ItemProgress, ItemState, ProjectProgress};
use greenlit_core::record::{Backend, Judgement, StageStatus};
use greenlit_core::task::Task;

use crate::markdown::{section, words};

/// GitHub takes 65,536 characters, and the receipt comes last.
const LONGEST_BODY: usize = 60_000;
const NOTES_SHOWN: usize = 10;
const MOST_ROWS: usize = 100;

fn link(task: &Task) -> String {
    let name = format!("{} {}", task.id, words(&task.title, 200));
    match task.pull.as_ref().and_then(|pull| pull.url.as_deref()) {
        Some(url) => format!(
            "[{name}](<{}>) ({})",
            url.replace(['<', '>', '\n'], ""),
            task.status()
        ),
        None => format!("{name}, on the branch {}", words(&task.branch, 200)),
    }
}

fn stages(judgement: &Judgement) -> String {
    let mut table =
        String::from("| Stage | Result | Why | Defences that held |\n|---|---|---|---|\n");
    for stage in &judgement.stages {
        let result = match stage.status {
            StageStatus::Green => "green",
            StageStatus::Red => "**red**",
            StageStatus::NotRun => "not run",
        };
        let held: Vec<String> = stage.defences.iter().map(ToString::to_string).collect();
        let blind = if stage.exit_code_only {
            "; no test results could be read"
        } else {
            ""
        };
        let unreached: String = fitted::unreached_lines(&stage.unreached)
            .iter()
            .map(|line| format!("; could not try {}", words(line, 300)))
            .collect();
        table += &format!(
            "| {} | {result} | {}{blind} | {}{unreached} |\n",
            words(&stage.name, 80),
            words(&stage.summary, 200),
            held.join(", ")
        );
    }
    let approval = judgement.approved_by.as_ref().map_or(String::new(), |by| {
        format!(", approved by {}", words(by, 200))
    });
    table
        + "\n"
        + &section(
            &format!("Protected files that changed{approval}"),
            judgement.protected.lines(20, |path| words(path, 200)),
        )
        + &section(
            &format!("Doubts about the work{approval}"),
            judgement
                .findings
                .iter()
                .map(|finding| words(&finding.to_string(), 600))
                .collect::<Vec<_>>(),
        )
}

/// Its lines are not kept apart, since a commit's message is wrapped for a terminal.
fn paragraphs(text: &str) -> String {
    let each = text
        .split("\n\n")
        .map(str::trim)
        .filter(|paragraph| !paragraph.is_empty());
    let shown = |paragraph: &str| match paragraph
        .lines()
        .any(|line| line.starts_with(['-', '*', ' ', '>']))
    {
        true => words(paragraph, 4000),
        false => words(&paragraph.replace('\n', " "), 4000),
    };
    each.take(20)
        .map(|paragraph| shown(paragraph) + "\n\n")
        .collect()
}

fn lead(task: &Task, is_a_project: bool) -> String {
    let goal = if task.goal.is_empty() {
        &task.title
    } else {
        &task.goal
    };
    let goal = format!("### Goal\n\n{}\n\n", words(goal, 4000));
    let summary = task
        .summary
        .as_deref()
        .filter(|_| !is_a_project)
        .unwrap_or_default();
    // The subject of a run that was accepted is the title already.
    let summary = if task.is_adopted {
        summary.split_once('\n').map_or("", |(_, body)| body)
    } else {
        summary
    };
    match task.goal.trim() {
        own if !own.is_empty() && summary.contains(own) => paragraphs(summary),
        _ => paragraphs(summary) + &goal,
    }
}

/// What a project's root has, each with its checks, and what it lacks.
fn items(project: &ProjectProgress, root: &Task) -> String {
    let name = |one: &ItemProgress| {
        format!(
            "**{}**: {}",
            words(one.item.id.as_str(), 100),
            words(&one.item.text, 150)
        )
    };
    let merged = project
        .items()
        .filter(|one| one.is_merged_into(&root.id))
        .map(|one| {
            let checks: Vec<String> = one
                .item
                .checks
                .iter()
                .map(|check| words(&check.cmd, 80))
                .collect();
            match checks.is_empty() {
                true => format!(
                    "{}<br>No check of its own: guarded against regressions only",
                    name(one)
                ),
                false => format!("{}<br>Checked by: {}", name(one), checks.join("; ")),
            }
        });
    let is_missing = |one: &&ItemProgress| {
        one.state != ItemState::Merged && !(one.state == ItemState::Skipped && one.item.is_ticked)
    };
    let missing = project
        .items()
        .filter(is_missing)
        .map(|one| format!("{}<br>{}. {}", name(one), one.word(), words(&one.why, 200)));
    let first = |all: Vec<String>| {
        let more = all
            .len()
            .checked_sub(MOST_ROWS + 1)
            .map(|more| format!("and {} more", more + 1));
        all.into_iter().take(MOST_ROWS).chain(more)
    };
    section("These items are not in it", first(missing.collect()))
        + &section("Items", first(merged.collect()))
}

/// What a pull request's body shows beside the task itself.
pub struct PullContext {
    pub parent: Option<Task>,
    pub subtasks: Vec<Task>,
    /// The one whose root it is.
    pub project: Option<ProjectProgress>,
    /// The tests whose changes wait for the owner.
    pub unreviewed: BTreeSet<String>,
    pub spend: Spend,
    pub receipt: Option<String>,
}

pub fn of(
    task: &Task,
    PullContext {
        parent,
        subtasks,
        project,
        unreviewed,
        spend,
        receipt,
    }: PullContext,
) -> String {
    let mut body = lead(task, project.is_some());
    let merged = project
        .iter()
        .flat_map(ProjectProgress::items)
        .filter(|one| one.is_merged_into(&task.id));
    let closes: BTreeSet<u64> = merged
        .filter_map(|one| one.item.issue)
        .chain(task.closes.iter().copied())
        .collect();
    // Some forges would close an issue on a merge into any branch.
    body.extend(
        closes
            .iter()
            .filter(|_| task.parent().is_none())
            .map(|number| format!("Closes #{number}\n\n")),
    );
    if !unreviewed.is_empty() {
        body += &format!(
            "**This is not green until its changes to tests are reviewed.** The owner reads them, and runs `greenlit approve {}`.\n\n",
            task.id
        );
        body += &section(
            "Tests to review",
            unreviewed
                .iter()
                .take(MOST_ROWS)
                .map(|path| words(path, 200)),
        );
    }
    body.extend(project.iter().map(|project| items(project, task)));
    body += &section(
        "Acceptance criteria",
        task.criteria
            .iter()
            .take(50)
            .map(|criterion| words(criterion, 300)),
    );
    let notes = task
        .notes
        .iter()
        .skip(task.notes.len().saturating_sub(NOTES_SHOWN));
    body += &section(
        "Notes",
        notes.map(|note| format!("{}: {}", words(&note.by, 100), words(&note.text, 1000))),
    );
    body += &section("Part of", parent.iter().map(link));
    body += &section(
        "Subtasks",
        subtasks
            .iter()
            .filter(|task| task.item().is_none())
            .map(link),
    );
    body += "### The gate\n\n";
    body += &match &task.judged {
        Some(judged) => format!(
            "On commit `{}`, whose tree is `{}`:\n\n{}",
            judged.commit,
            judged.judgement.tree,
            stages(&judged.judgement)
        ),
        None => "It has not judged this change.\n\n".into(),
    };
    body.extend(
        task.judged
            .iter()
            .filter(|judged| judged.sandbox == Backend::None)
            .map(|_| "**The gate ran with no sandbox.**\n\n"),
    );
    body += &format!("Cost: {}\n\n", words(&spend.to_string(), 100));
    let Some((green, receipt)) = task.green().zip(receipt) else {
        return body;
    };
    let whole = format!(
        "<details><summary>Receipt</summary>\n\nSave it as a file, and run `greenlit verify FILE` in a clone.\n\n```json\n{receipt}```\n\n</details>\n"
    );
    match body.len() + whole.len() <= LONGEST_BODY {
        true => body + &whole,
        false => {
            body + &format!(
                "The receipt is too long to show. It is a note on `{}` in the author's clone.\n",
                green.commit
            )
        }
    }
}
