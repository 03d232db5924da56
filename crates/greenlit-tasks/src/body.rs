//! All that greenlit writes on a forge, and a task as a worker is told it.

use greenlit_core::money::Spend;
use greenlit_core::record::{Backend, Judgement, StageStatus};
use greenlit_core::task::Task;
use greenlit_core::text;
use greenlit_core::{fitted, message};

use crate::team::Team;

/// GitHub takes 65,536 characters, and the receipt comes last.
const LONGEST_BODY: usize = 60_000;
const NOTES_SHOWN: usize = 10;

/// Text that is not read as Markdown, HTML, a mention, a reference that closes an issue, or a slash
/// command.
fn words(text: &str, most: usize) -> String {
    let mut safe = String::new();
    let text = text::clip(&text::plain(text.trim()), most).replace("://", ":\u{200b}//");
    for c in text.chars() {
        match c {
            '\n' => safe += "<br>",
            '@' | '#' | '!' | '%' => safe.extend(['\\', c, '\u{200b}']),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => {
                safe.extend(['\\', c])
            }
            '-' | '+' | '/' | '=' if safe.is_empty() => safe.extend(['\\', c]),
            c => safe.push(c),
        }
    }
    safe
}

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

fn section(title: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String = items
        .into_iter()
        .map(|item| format!("- {item}\n"))
        .collect();
    if items.is_empty() {
        items
    } else {
        format!("### {title}\n\n{items}\n")
    }
}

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

/// Of the task's pull request.
pub fn title_of(team: &Team, task: &Task) -> String {
    let values = [
        ("task", task.id.as_str()),
        ("root", task.root().as_str()),
        ("title", &task.title),
    ];
    text::one_line(&team.fill("title", &values), 255)
}

pub fn trailer(task: &Task) -> String {
    format!("Greenlit-Task: {}", task.id)
}

pub fn commit_message(team: &Team, task: &Task, message: &str) -> String {
    let (before, after) =
        team.commit_template((task.root().as_str(), task.id.as_str()), &task.title);
    message::with_trailer(
        &message::in_template(message, (&before, &after)),
        &trailer(task),
    )
}

/// What a pull request's body shows beside the task itself.
pub struct PullContext {
    pub parent: Option<Task>,
    pub subtasks: Vec<Task>,
    pub spend: Spend,
    pub receipt: Option<String>,
}

pub fn of_pull(
    task: &Task,
    PullContext {
        parent,
        subtasks,
        spend,
        receipt,
    }: PullContext,
) -> String {
    let mut body = format!(
        "### Goal\n\n{}\n\n",
        words(
            if task.goal.is_empty() {
                &task.title
            } else {
                &task.goal
            },
            4000
        )
    );
    // Some forges would close an issue on a merge into any branch.
    body.extend(
        task.closes
            .iter()
            .filter(|_| task.parent().is_none())
            .map(|number| format!("Closes #{number}\n\n")),
    );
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
    body += &section("Subtasks", subtasks.iter().map(link));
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

#[cfg(test)]
mod tests {
    #[test]
    fn other_peoples_words_stay_words() {
        let safe = super::words(
            "/merge\n<img src=x> @all fixes #1 | [a](http://b)\x1b[2J",
            100,
        );
        assert_eq!(
            safe.replace('\u{200b}', "·"),
            r"\/merge<br>\<img src=x\> \@·all fixes \#·1 \| \[a\](http:·//b)"
        );
    }
}
