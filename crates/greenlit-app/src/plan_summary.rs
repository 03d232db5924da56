//! What a signature on a plan grants beside its job, in words, and what differs from an earlier one.

use std::time::Duration;

use greenlit_core::project::{Deliver, Item, ItemProgress, Signed};
use greenlit_core::text;
use greenlit_projects::project::{Estimate, Outlook, PlanFile, guard};

fn estimate(estimate: &Estimate) -> Vec<(&'static str, String)> {
    let time = |seconds| text::duration(Duration::from_secs(seconds));
    let likely = match estimate.seconds {
        None => "none yet, because this job has not run here".into(),
        Some(seconds) => {
            let cost = estimate
                .usd
                .map_or("an unknown cost".into(), |usd| format!("${usd:.2}"));
            format!(
                "about {} and {cost}, from {} of this job",
                time(seconds),
                text::count(estimate.from_runs, "run")
            )
        }
    };
    let most = estimate
        .at_most_usd
        .map_or("an unknown cost".into(), |usd| format!("${usd:.2}"));
    vec![
        ("To do", text::count(estimate.items, "item")),
        ("Estimate", likely),
        (
            "At most",
            format!(
                "{most}; {} of the workers' time, if no item is sent back",
                time(estimate.at_most_seconds)
            ),
        ),
        (
            "Waits",
            if estimate.waiting_seconds == 0 {
                String::new()
            } else {
                format!("{} between rounds", time(estimate.waiting_seconds))
            },
        ),
    ]
}

/// Each with its label. Some may be empty.
pub fn rows(outlook: &Outlook) -> Vec<(&'static str, String)> {
    let progress = &outlook.report.progress;
    let plan = &outlook.report.progress.project.signed.plan;
    let advance = plan
        .auto_advance
        .map_or("when you run it again".into(), |wait| {
            format!(
                "by themselves after {}, up to {} past the last that you acknowledged",
                text::duration(wait),
                plan.max_unacked
            )
        });
    let mut facts = vec![
        (
            "Delivers",
            if plan.deliver == Deliver::Branch {
                format!(
                    "{}, as one pull request",
                    progress.branch().unwrap_or_default()
                )
            } else {
                "a pull request for each item".into()
            },
        ),
        ("At once", text::count(plan.parallel, "item")),
        (
            "Budget",
            progress
                .project
                .budget()
                .map_or("none, beside the job's for each run".into(), |budget| {
                    budget.to_string()
                }),
        ),
        ("Rounds start", advance),
        (
            "If partial",
            if plan.continues_on_partial {
                "it goes on"
            } else {
                "it waits for you"
            }
            .into(),
        ),
    ];
    facts.extend(plan.reviews_at_root.then(|| {
        (
            "Test changes",
            "merge unreviewed; you review them once, at the root".into(),
        )
    }));
    facts.extend(estimate(&outlook.estimate));
    facts
}

/// What it is held to, unless it is done.
pub fn about_item(
    outlook: &Outlook,
    ItemProgress { item, state, .. }: &ItemProgress,
) -> Vec<String> {
    let kinds = outlook.stages[&item.id].iter().map(|stage| {
        if stage["kind"] == "new-tests" {
            "check, as a new test"
        } else {
            "check"
        }
    });
    let mut lines: Vec<String> = kinds
        .zip(&item.checks)
        .map(|(kind, check)| format!("{kind}: {}", check.cmd))
        .collect();
    lines.extend(lines.is_empty().then(|| guard(item).to_owned()));
    lines.extend((!item.after.is_empty()).then(|| {
        format!(
            "after {}",
            item.after
                .iter()
                .map(|id| id.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        )
    }));
    lines.extend(item.issue.map(|number| format!("closes issue {number}")));
    lines.extend((!item.notes.is_empty()).then(|| {
        format!(
            "and {} of notes for its worker",
            text::count(item.notes.lines().count(), "line")
        )
    }));
    if state.is_done() { Vec::new() } else { lines }
}

/// Each id after a sign: `+` for a new item, `~` for a changed one, and `-` for one that has gone.
pub fn changed_items(earlier: &Signed, file: &PlanFile) -> Vec<String> {
    let find = |items: &mut dyn Iterator<Item = &Item>, like: &Item| {
        items.filter(|item| item.id == like.id).last().cloned()
    };
    let mut lines = Vec::new();
    for item in file.plan.items() {
        match find(&mut earlier.plan.items(), item) {
            None => lines.push(format!("+ {}", item.id)),
            Some(old) if old != *item => lines.push(format!("~ {}", item.id)),
            Some(_) => {}
        }
    }
    lines.extend(
        earlier
            .plan
            .items()
            .filter(|old| find(&mut file.plan.items(), old).is_none())
            .map(|old| format!("- {}", old.id)),
    );
    lines
}
