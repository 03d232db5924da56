//! Projects: where one stands, what a plan would do, and a run as it goes.

use console::{StyledObject, style};
use greenlit_app::plan_summary;
use greenlit_core::project::{ItemProgress, ItemState, RoundProgress, RoundStatus, Signed};
use greenlit_core::task::{Cause, Change, Status, Task};
use greenlit_core::text;
use greenlit_core::text::{indent, visible, visible_name};
use greenlit_projects::project::{Drift, News, Next, Outlook, PlanFile, Report, guard};
use greenlit_store::deliveries::Delivery;
use greenlit_store::projects::Proposal;

use super::task::pull;
use super::{door, grant, heading, local, stages};
use crate::cli::failure;

fn state(one: &ItemProgress) -> StyledObject<String> {
    let word = style(one.word());
    match one.state {
        _ if one.state.has_landed() => word.green(),
        _ if one.needs_review() => word.yellow(),
        ItemState::Failed | ItemState::Regressed => word.red(),
        ItemState::Waiting => word.yellow(),
        ItemState::Pending | ItemState::Skipped => word.dim(),
        _ => word,
    }
}

fn status(round: &RoundProgress) -> StyledObject<String> {
    let word = style(round.word());
    match round.status {
        RoundStatus::Complete => word.green(),
        RoundStatus::Failed if !round.needs_review() => word.red(),
        RoundStatus::Failed | RoundStatus::PartiallyComplete | RoundStatus::Halted => word.yellow(),
        RoundStatus::Pending | RoundStatus::Running => word,
    }
}

fn name(round: &RoundProgress) -> String {
    let title = if round.title.is_empty() {
        String::new()
    } else {
        format!(": {}", visible_name(&round.title))
    };
    style(format!("Round {}{title}", round.number))
        .bold()
        .to_string()
}

fn rows(rows: &[(&str, String)]) -> String {
    let filled = rows.iter().filter(|(_, value)| !value.is_empty());
    filled
        .map(|(label, value)| format!("  {label:<14}{}\n", visible_name(value)))
        .collect()
}

fn title(report: &Report) -> String {
    let project = &report.progress.project;
    format!(
        "{} {}\n",
        style(format!("Project {}:", project.id())).bold(),
        visible_name(&project.signed.plan.title)
    )
}

/// Each round, with a line for each item and whatever `more` has to say under it.
fn rounds(report: &Report, longest: usize, more: impl Fn(&ItemProgress) -> Vec<String>) -> String {
    let mut text = String::new();
    for round in &report.progress.rounds {
        let is_left = round.status == RoundStatus::Running && !report.is_running;
        text += &format!(
            "\n{}  {}{}\n",
            name(round),
            status(round),
            if is_left {
                ", with no process on it now"
            } else {
                ""
            }
        );
        for one in &round.items {
            text += &format!(
                "  {:<10} {}: {}\n",
                state(one),
                one.item.id,
                visible_name(&text::clip(&one.item.text, longest))
            );
            // The bar keeps a line of the plan's own from passing for an item.
            text.extend(more(one).iter().map(|line| {
                format!(
                    "{:13}{}\n",
                    "",
                    style(visible(line).replace('\n', "\n           | ")).dim()
                )
            }));
        }
    }
    text
}

pub fn next(next: &Next) -> String {
    format!(
        "{}\n{}",
        visible(&next.what),
        indent(&visible_name(&next.command), "  ")
    )
}

pub fn describe(report: &Report) -> String {
    let progress = &report.progress;
    let project = &report.progress.project;
    let root = progress.root.as_ref();
    let facts = rows(&[
        ("Status", report.standing().to_string()),
        ("Branch", progress.branch().unwrap_or_default()),
        (
            "Pull request",
            root.and_then(|root| {
                Some(format!(
                    "{} (task {}, {})",
                    pull(root)?,
                    root.id,
                    root.status().in_words()
                ))
            })
            .unwrap_or_default(),
        ),
        (
            "Cost",
            format!(
                "{}{}",
                report.spend,
                project
                    .budget()
                    .map_or(String::new(), |budget| format!(", of {budget}"))
            ),
        ),
        ("Version", project.version.to_string()),
    ]);
    let items = rounds(report, 100, |one| {
        let task = one.task.iter().flat_map(|task| {
            let landed = task
                .landed
                .as_ref()
                .map(|landed| format!("commit {}", landed.commit.short()));
            [
                Some(format!("task {}", task.id)),
                landed.or(pull(task).filter(|_| one.state == ItemState::PrOpen)),
            ]
            .into_iter()
            .flatten()
        });
        let unchecked = (one.state.has_landed() && one.item.checks.is_empty())
            .then(|| guard(&one.item).to_owned());
        let lines = [
            task.chain(unchecked).collect::<Vec<_>>().join(", "),
            text::one_line(&one.why, 400),
        ];
        lines.into_iter().filter(|line| !line.is_empty()).collect()
    });
    let reasoned = project
        .decisions
        .iter()
        .filter(|decided| !decided.reason.is_empty());
    let decisions: String = reasoned
        .map(|it| {
            let items: String = it.items.iter().map(|id| format!(" {id}")).collect();
            format!(
                "  {}  {}{items}: {}\n",
                local(it.at),
                it.verb,
                text::one_line(&it.reason, 300)
            )
        })
        .collect();
    let waiting = report.waiting.iter().map(|(id, error)| {
        format!(
            "Task {id}: {}",
            failure::in_words(error).replace('\n', "; ")
        )
    });
    let unread = report
        .error
        .as_ref()
        .filter(|_| project.stop.is_none())
        .map(|error| format!("This may be out of date: {error}"));
    let decisions = if decisions.is_empty() {
        decisions
    } else {
        heading("Decisions") + &decisions
    };
    let notes = door::good_to_know(&waiting.chain(unread).collect::<Vec<_>>());
    title(report)
        + &facts
        + &items
        + &decisions
        + &notes
        + &heading("Next")
        + &indent(&next(&report.next), "  ")
}

pub fn list(reports: &[Report]) -> String {
    let line = |report: &Report| title(report) + &indent(&next(&report.next), "  ");
    if reports.is_empty() {
        "No projects yet. Draft one: greenlit project plan \"GOAL\"".into()
    } else {
        reports.iter().map(line).collect()
    }
}

/// All that a signature on the plan grants, beside its job.
pub fn outlook(outlook: &Outlook) -> String {
    let items = rounds(&outlook.report, 1000, |one| {
        plan_summary::about_item(outlook, one)
    });
    let facts = plan_summary::rows(outlook);
    title(&outlook.report) + &rows(&facts) + &items + &door::good_to_know(&outlook.warnings) + " \n"
}

pub fn drift(drift: &Drift) -> String {
    heading("Files that the plan names have changed on the main line")
        + &indent(&visible(&drift.commits.join("\n")), "  ")
        + &stages::patch(&drift.patch)
}

pub fn changes(earlier: &Signed, file: &PlanFile, drifted: Option<&Drift>) -> String {
    let lines = plan_summary::changed_items(earlier, file);
    let changed =
        indent(&lines.join("\n"), "  ") + &grant::differences(&earlier.job, &file.job.job);
    let when = local(earlier.at);
    let since = match changed.is_empty() {
        true if file.is_what(earlier) => format!("Unchanged since it was signed on {when}.\n"),
        true => format!("It was last signed on {when}, with the same items.\n"),
        false => heading(&format!("Changed since it was signed on {when}")) + &changed,
    };
    since + &drifted.map_or(String::new(), drift) + " \n"
}

pub fn proposals(proposals: &[Proposal], if_none: &str) -> String {
    let entry = |proposal: &Proposal| {
        let checks: String = proposal
            .item
            .checks
            .iter()
            .map(|check| format!("\ncheck: {}", check.cmd))
            .collect();
        let fate = if proposal.is_pending() {
            String::new()
        } else {
            format!(
                "\n{}. {}",
                serde_json::json!(proposal.status)
                    .as_str()
                    .unwrap_or_default(),
                proposal.reason
            )
        };
        let more = indent(
            visible(&format!(
                "{}{checks}{fate}",
                text::clip(&proposal.item.notes, 1000)
            ))
            .trim(),
            "        | ",
        );
        format!(
            "{}  {}\n{more}",
            style(&proposal.id).bold(),
            visible_name(&proposal.item.text)
        )
    };
    let next = "  greenlit project proposals accept ID --into PLAN\n  greenlit project proposals reject ID -m REASON";
    match proposals {
        [] => if_none.into(),
        all => {
            all.iter().map(entry).collect::<String>()
                + &if all.iter().any(Proposal::is_pending) {
                    heading("Next") + next
                } else {
                    String::new()
                }
        }
    }
}

pub fn undelivered(delivery: &Delivery) -> String {
    let why = visible_name(delivery.failure.as_deref().unwrap_or_default());
    format!(
        "{} A digest did not reach {}, and is in `greenlit inbox`: {why}{}",
        style("!").yellow().bold(),
        delivery.channel,
        if delivery.retry.is_some() {
            ". It is tried again for a day."
        } else {
            ""
        }
    )
}

pub fn news(news: &News<'_>) -> String {
    match news {
        News::Round(round) => name(round),
        News::Digest(digest) => style(visible_name(&digest.subject())).bold().to_string(),
        News::Undelivered(delivery) => undelivered(delivery),
        News::Still(line) => style(format!("  {line}")).dim().to_string(),
        News::Waiting(waiting) => format!("Waiting. {}", next(waiting)),
        News::Retrying(error, pause) => {
            format!(
                "{} Trying again in {}: {}",
                style("!").yellow().bold(),
                text::duration(*pause),
                visible_name(&error.to_string())
            )
        }
    }
}

/// Only the changes that a person would want to hear of, out of the many that each item goes
/// through.
pub fn change(task: &Task, change: &Change) -> String {
    let said = match change.to {
        Status::Completed if task.landed.is_some() => style("merged".to_owned()).green(),
        Status::Completed | Status::Cancelled => style(change.to.to_string()),
        Status::AwaitingPrReview | Status::AwaitingOwner => {
            style("its pull request is open".to_owned()).green()
        }
        Status::NeedsRevision => style(format!("sent back, for {}", change.cause)).yellow(),
        Status::Blocked
            if task
                .block
                .as_ref()
                .is_some_and(|block| block.cause == Cause::NeedsReview) =>
        {
            style(format!(
                "waits for your review: greenlit task status {}",
                task.id
            ))
            .yellow()
        }
        Status::Blocked => style(format!(
            "failed. {}",
            text::one_line(task.block.as_ref().map_or("", |block| &block.reason), 300)
        ))
        .red(),
        _ => return String::new(),
    };
    let name = task.item().map_or("the project", |item| item.as_str());
    if change.to == Status::AwaitingOwner && task.item().is_none() {
        String::new()
    } else {
        format!("  {name}: {said}")
    }
}
