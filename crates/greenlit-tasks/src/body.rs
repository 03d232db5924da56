//! What greenlit writes in a title, a commit or a review, and a task as a worker is told it.

use greenlit_core::project::ProjectProgress;
use greenlit_core::task::Task;
use greenlit_core::{message, text};

use crate::markdown::words;
use crate::team::Team;

pub fn review(title: &str, by: &str, said: &str) -> String {
    format!(
        "**{title}** by {}\n\n{}",
        words(by, 200),
        words(said, 16_000)
    )
}

pub fn brief(task: &Task) -> String {
    let criteria: String = task
        .criteria
        .iter()
        .map(|criterion| format!("\n- {criterion}"))
        .collect();
    let criteria = if criteria.is_empty() {
        criteria
    } else {
        format!("Acceptance criteria:{criteria}")
    };
    [&task.title, &task.goal, &criteria]
        .into_iter()
        .filter(|part| !part.is_empty())
        .cloned()
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// Of the task's pull request.
pub fn title_of(team: &Team, task: &Task) -> String {
    let subject = task
        .summary
        .as_deref()
        .filter(|_| task.is_adopted)
        .and_then(|summary| summary.lines().next());
    let title = message::inert(subject.unwrap_or(&task.title), None);
    let values = [
        ("task", task.id.as_str()),
        ("root", task.root().as_str()),
        ("title", &title),
    ];
    match subject.is_some() && !team.is_set("title") {
        true => text::one_line(&title, 255),
        false => text::one_line(&team.fill("title", &values), 255),
    }
}

/// What follows the title in the commit that merges the task. `project` is the one whose root it is.
pub fn below_the_title(task: &Task, project: Option<&ProjectProgress>) -> String {
    let why = task
        .summary
        .as_deref()
        .map(|summary| match task.is_adopted {
            true => summary.split_once('\n').map_or("", |(_, body)| body),
            false => summary,
        });
    let merged = project
        .into_iter()
        .flat_map(ProjectProgress::items)
        .filter(|one| one.is_merged_into(&task.id));
    let items: String = merged
        .map(|one| format!("- {}\n", text::one_line(&one.item.text, 200)))
        .collect();
    let text = message::inert(
        why.filter(|_| items.is_empty()).unwrap_or(&items).trim(),
        None,
    );
    message::with_trailer(&format!("title\n\n{text}"), &trailer(task))["title".len()..]
        .trim()
        .to_owned()
}

pub fn trailer(task: &Task) -> String {
    format!("Greenlit-Task: {}", task.id)
}

pub fn commit_message(team: &Team, task: &Task, message: &str) -> String {
    let (before, after) = team.commit_template(
        (task.root().as_str(), task.id.as_str()),
        &message::inert(&task.title, None),
    );
    message::with_trailer(
        &message::in_template(message, (&before, &after)),
        &trailer(task),
    )
}
