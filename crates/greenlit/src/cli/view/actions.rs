//! A ruling as GitHub Actions shows it: annotations, and a step summary.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use greenlit_core::fitted;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{StageRecord, StageStatus};
use greenlit_core::text;
use greenlit_core::text::visible;
use greenlit_error::Error;
use greenlit_runs::commit_gate::Ruling;
use regex::Regex;

use super::ruling::{cautions, reason};

/// GitHub shows this many of each level for a step, and drops the rest.
const MOST_ANNOTATIONS: usize = 10;
/// GitHub drops a summary of over 1 MiB, and escaping can make text five times as long.
const LONGEST_QUOTE: usize = 40_000;

static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([\w./-]+\.\w{1,5})(?::|\(|", line )([1-9][0-9]{0,8})"#).expect("a valid pattern")
});

fn annotation(level: &str, properties: &[(&str, &str)], message: &str) -> String {
    let data = |text: &str| {
        visible(text)
            .replace('%', "%25")
            .replace('\n', "%0A")
            .replace("##[", "## [")
    };
    let property = |(name, value): &(&str, &str)| {
        format!(
            "{name}={}",
            data(value).replace(':', "%3A").replace(',', "%2C")
        )
    };
    format!(
        "::{level} {}::{}",
        properties
            .iter()
            .map(property)
            .collect::<Vec<_>>()
            .join(","),
        data(message)
    )
}

pub fn failure(error: &Error) -> String {
    annotation(
        "error",
        &[("title", "greenlit could not judge this")],
        &crate::cli::failure::in_words(error),
    )
}

pub fn annotations(ruling: &Ruling, report_only: bool) -> Vec<String> {
    let judgement = &ruling.judgement;
    let level = if report_only { "warning" } else { "error" };
    let reds = || {
        judgement
            .stages
            .iter()
            .filter(|stage| stage.status == StageStatus::Red)
    };
    let title = |stage: &StageRecord| format!("greenlit: {}", stage.name);
    let mut lines: Vec<String> = reds()
        .map(|stage| annotation(level, &[("title", &title(stage))], &stage.summary))
        .collect();
    let changed = judgement
        .protected
        .first
        .iter()
        .take(MOST_ANNOTATIONS)
        .map(|path| {
            let level = if judgement.asks_about_protected() {
                level
            } else {
                "notice"
            };
            annotation(
                level,
                &[("file", path), ("title", "greenlit: protected content")],
                "This change is part of how the work is judged.",
            )
        });
    lines.extend(changed);
    let mut seen = BTreeSet::new();
    for (stage, line) in
        reds().flat_map(|stage| stage.evidence.lines().map(move |line| (stage, line)))
    {
        let Some((_, [written, number])) = PLACE.captures(line).map(|found| found.extract()) else {
            continue;
        };
        if let Some(file) = file_named(ruling, written).filter(|file| seen.insert((*file, number)))
        {
            let place = [
                ("file", &*file.to_string_lossy()),
                ("line", number),
                ("title", &title(stage)),
            ];
            lines.push(annotation(level, &place, &text::one_line(line, 400)));
        }
    }
    let (notices, problems): (Vec<_>, Vec<_>) = lines
        .into_iter()
        .partition(|line| line.starts_with("::notice"));
    problems
        .into_iter()
        .take(MOST_ANNOTATIONS)
        .chain(notices)
        .collect()
}

/// A runner names a file from the root of the disk, or from a folder that it does not tell.
fn file_named<'a>(ruling: &'a Ruling, written: &str) -> Option<&'a Path> {
    let whole = written.split_once("/live/tree/");
    let written = written.trim_start_matches("./");
    let fits = |file: &&Path| {
        whole.map_or_else(
            || file.ends_with(written),
            |(_, inner)| *file == Path::new(inner),
        )
    };
    let found: Vec<&Path> = ruling
        .files
        .iter()
        .map(|file| file.as_path())
        .filter(fits)
        .collect();
    let exact = found
        .iter()
        .find(|file| **file == Path::new(&ruling.job.workdir).join(written));
    exact
        .or(found.first().filter(|_| found.len() == 1))
        .copied()
}

/// Markdown is not read inside an HTML block, which lasts until a blank line. So text never gets to
/// start a line.
fn html(text: &str) -> String {
    visible(&text::clip(text, LONGEST_QUOTE))
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('\n', "&#10;")
}

fn list(title: &str, items: &[String]) -> String {
    let items: String = items
        .iter()
        .map(|item| format!("<li>{}</li>", html(&text::clip(item, 300))))
        .collect();
    if items.is_empty() {
        items
    } else {
        format!("<h3>{}</h3><ul>{items}</ul>\n\n", html(title))
    }
}

pub fn summary(ruling: &Ruling, report_only: bool) -> String {
    let judgement = &ruling.judgement;
    let outcome = ruling.outcome();
    let (base, baseline) = &ruling.base;
    let mark = match outcome {
        Outcome::Green => "✅",
        Outcome::NeedsReview => "👀",
        _ => "❌",
    };
    let mut text = format!("## {mark} greenlit: {outcome}\n\n{}\n\n", reason(ruling));
    text += &format!(
        "<p>{} against {}, its merge base with <code>{}</code></p>\n\n",
        ruling.commit.short(),
        baseline.short(),
        html(base)
    );
    text += "<table><tr><th>Stage</th><th>Result</th><th>Why</th><th>Defences</th></tr>";
    for stage in &judgement.stages {
        let status = match stage.status {
            StageStatus::Green => "green",
            StageStatus::Red => "<b>red</b>",
            StageStatus::NotRun => "not run",
        };
        let held = stage
            .defences
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        let defences = stage
            .caught_by
            .map_or(held, |defence| format!("caught by {defence}"));
        let unreached: String = fitted::unreached_lines(&stage.unreached)
            .iter()
            .map(|line| format!("<br>could not try {}", html(line)))
            .collect();
        text += &format!(
            "<tr><td>{}</td><td>{status}</td><td>{}</td><td>{defences}{unreached}</td></tr>",
            html(&stage.name),
            html(&text::clip(&stage.summary, 300))
        );
    }
    text += "</table>\n\n";
    for stage in judgement
        .stages
        .iter()
        .filter(|stage| !stage.evidence.trim().is_empty())
        .take(2)
    {
        text += &format!(
            "<h3>{}</h3><pre>{}</pre>\n\n",
            html(&stage.name),
            html(stage.evidence.trim_end())
        );
    }
    let approval = judgement
        .approved_by
        .as_ref()
        .map_or(String::new(), |by| format!(", approved by {by}"));
    text += &list(
        &format!("Protected files that changed{approval}"),
        &judgement.protected.lines(50, String::clone),
    );
    text += &list(
        &format!("Findings{approval}"),
        &judgement
            .findings
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
    );
    text.extend(judgement.review.iter().map(|patch| {
        format!(
            "<details open><summary>The changes to review</summary><pre lang=\"diff\">{}</pre></details>\n\n",
            html(patch)
        )
    }));
    text += &list(
        "Unstable tests",
        &judgement.unstable().take(50).cloned().collect::<Vec<_>>(),
    );
    text + &list(
        "Good to know",
        &cautions(ruling, report_only)
            .into_iter()
            .take(50)
            .collect::<Vec<_>>(),
    )
}
