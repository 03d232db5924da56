//! What the gate said: each check, its evidence, and what a person is asked about.

use std::time::Duration;

use console::style;
use greenlit_core::fitted;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Defence, Judgement, Listed, StageRecord, StageStatus};
use greenlit_core::text;
use greenlit_core::text::{indent, visible, visible_name};
use greenlit_runner::gist;
use greenlit_store::Run;

use super::{heading, soft};

const TESTS_SHOWN: usize = 25;
const PATCH_SHOWN: usize = 14;
const WIDEST: usize = 300;
/// A worker's reason is often one long line.
const WIDEST_QUOTE: usize = 700;

/// How much of each part is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    /// A review, which fits on one screen.
    Screen,
    Usual,
    Full,
}

impl Room {
    pub fn of(run: &Run) -> Self {
        let is_asked = run
            .state
            .judgement()
            .is_some_and(|last| last.review.is_some());
        if is_asked && run.state.outcome() == Some(Outcome::NeedsReview) {
            Self::Screen
        } else {
            Self::Usual
        }
    }

    pub const fn lines(self, on_a_screen: usize, usually: usize) -> usize {
        match self {
            Self::Screen => on_a_screen,
            Self::Usual => usually,
            Self::Full => usize::MAX,
        }
    }
}

pub fn stages(judgement: &Judgement) -> String {
    within(judgement, Room::Usual)
}

pub fn within(judgement: &Judgement, room: Room) -> String {
    let stage = |stage: &StageRecord| match (room, stage.status) {
        (Room::Screen, StageStatus::NotRun) => String::new(),
        (Room::Screen, StageStatus::Green) => stage_line(stage),
        _ => {
            stage_line(stage)
                + &held_by(stage)
                + &reach(stage)
                + &set_aside(stage)
                + &evidence(stage, room)
        }
    };
    judgement.stages.iter().map(stage).collect()
}

/// The cause of a failure, and the tests that it does not name.
fn evidence(stage: &StageRecord, room: Room) -> String {
    if !stage.criteria.is_empty() {
        return soft::criteria(stage);
    }
    let cause = quote(&gist(&stage.evidence, room.lines(4, 16)), usize::MAX);
    let is_unnamed =
        |test: &&String| !cause.contains(test.rsplit([':', '.', '/']).next().unwrap_or_default());
    let unnamed: Listed<_> = stage
        .failing
        .iter()
        .filter(|_| stage.status == StageStatus::Red)
        .filter(is_unnamed)
        .collect();
    let names = unnamed.lines(room.lines(1, 5), |test| {
        format!("failing: {}", visible_name(test))
    });
    cause
        + &names
            .iter()
            .map(|line| format!("    {line}\n"))
            .collect::<String>()
}

/// What a person is asked about or has approved, and where they are asked, the changes themselves.
pub fn for_review(judgement: &Judgement) -> String {
    let changes = judgement.review.as_ref();
    let changes = changes.map_or(String::new(), |review| format!("\n{}", patch(review)));
    approved_findings(judgement) + &protected(judgement, usize::MAX) + &changes
}

/// The same in a few lines. `rest` is the command that prints all of it.
pub fn for_review_in_short(judgement: &Judgement, rest: &str) -> String {
    let mut lines = Vec::new();
    let mut is_in_a_hunk = false;
    for line in judgement.review.iter().flat_map(|review| review.lines()) {
        is_in_a_hunk = line.starts_with("@@") || (is_in_a_hunk && !line.starts_with("diff "));
        if line.starts_with("diff ")
            || (is_in_a_hunk && !line.starts_with(' '))
            || line.starts_with(['n', 'd', 'B'])
        {
            lines.push(text::clip(line, WIDEST));
        }
    }
    let cut = lines.split_off(lines.len().min(PATCH_SHOWN)).len();
    let notice = (cut > 0).then(|| {
        format!(
            "{} of it: {rest}\n",
            style(text::count(cut, "more line")).bold()
        )
    });
    format!(
        "{}\n{}{}",
        protected(judgement, 3),
        patch(&lines.join("\n")),
        notice.unwrap_or_default()
    )
}

/// Until they are approved, findings are the evidence of a red stage.
fn approved_findings(judgement: &Judgement) -> String {
    let Some(by) = judgement
        .approved_by
        .as_ref()
        .filter(|_| !judgement.findings.is_empty())
    else {
        return String::new();
    };
    let lines = judgement.findings.iter();
    let lines: String = lines
        .map(|finding| format!("  {}\n", visible_name(&finding.to_string())))
        .collect();
    let by = visible_name(by);
    heading(&format!("Findings, approved by {by}")) + &lines
}

fn protected(judgement: &Judgement, most: usize) -> String {
    if judgement.protected.total == 0 {
        return String::new();
    }
    let title = match (&judgement.approved_by, judgement.is_green()) {
        (Some(by), _)
            if judgement.review.is_some()
                || judgement
                    .stages
                    .iter()
                    .any(|stage| stage.defences.contains(&Defence::GuardedRun)) =>
        {
            format!(
                "Protected files that changed; only earlier changes were approved, by {}",
                visible_name(by)
            )
        }
        (Some(by), _) => format!(
            "Protected files that changed, approved by {}",
            visible_name(by)
        ),
        (None, true)
            if judgement
                .stages
                .iter()
                .any(|stage| stage.defences.contains(&Defence::GuardedRun)) =>
        {
            "Protected files that changed; the checks pass as they were before, too".into()
        }
        (None, _) if judgement.awaits_setup() => {
            "Changed files that `setup` reads, or that are protected".into()
        }
        (None, _) => "Protected files that changed".into(),
    };
    let files = indent(
        &judgement
            .protected
            .lines(most, |path| visible_name(path))
            .join("\n"),
        "  ",
    );
    heading(&title) + &files
}

/// What the defences against fitted work could not say, and what the tests do not notice.
fn reach(stage: &StageRecord) -> String {
    let unreached = fitted::unreached_lines(&stage.unreached).into_iter();
    let lines = unreached.map(|line| format!("could not try {line}"));
    lines
        .chain(stage.undone.iter().map(ToString::to_string))
        .filter(|_| stage.status == StageStatus::Green)
        .map(|line| format!("        {}\n", visible_name(&line)))
        .collect()
}

fn set_aside(stage: &StageRecord) -> String {
    let lists = [
        ("unstable", &stage.unstable),
        ("failed in quarantine", &stage.quarantined),
    ];
    let line =
        |what, test: &String| format!("        {}: {}\n", style(what).yellow(), visible_name(test));
    lists
        .iter()
        .flat_map(|(what, tests)| {
            tests
                .iter()
                .take(TESTS_SHOWN)
                .map(move |test| line(what, test))
        })
        .collect()
}

fn held_by(stage: &StageRecord) -> String {
    let names: Vec<String> = stage.defences.iter().map(ToString::to_string).collect();
    let line = match (stage.caught_by, stage.status) {
        (Some(defence), _) => format!("caught by: {defence}"),
        (_, StageStatus::Green) if stage.exit_code_only => {
            format!(
                "{}; held by: {}",
                style("no test results could be read").yellow(),
                names.join(", ")
            )
        }
        (_, StageStatus::Green) if !names.is_empty() => format!("held by: {}", names.join(", ")),
        _ => return String::new(),
    };
    format!("        {line}\n")
}

pub fn stage_line(stage: &StageRecord) -> String {
    let time = format!(
        " ({}{})",
        text::duration(Duration::from_millis(stage.duration_ms)),
        if stage.cached {
            ", a stored result"
        } else {
            ""
        }
    );
    let (word, time) = match stage.status {
        StageStatus::Green => (style("green").green(), time),
        StageStatus::Red => (style("red  ").red(), time),
        StageStatus::NotRun => (style("-    ").dim(), String::new()),
    };
    format!(
        "  {word} {}: {}{time}\n",
        visible_name(&stage.name),
        visible_name(&stage.summary)
    )
}

/// The last lines of someone else's text.
pub fn quote(words: &str, most: usize) -> String {
    let lines: Vec<&str> = words
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let cut = lines.len().saturating_sub(most);
    let notice = if cut > 0 {
        format!("    [{} cut]\n", text::count(cut, "earlier line"))
    } else {
        String::new()
    };
    notice
        + &lines[cut..]
            .iter()
            .map(|line| format!("    | {}\n", visible(&text::clip(line, WIDEST_QUOTE))))
            .collect::<String>()
}

pub fn patch(patch: &str) -> String {
    let line = |line: &str| match (visible(line), line.as_bytes().first()) {
        (line, _)
            if line.starts_with("+++ ")
                || line.starts_with("--- ")
                || line.starts_with("diff ") =>
        {
            style(line).bold()
        }
        (line, Some(b'+')) => style(line).green(),
        (line, Some(b'-')) => style(line).red(),
        (line, Some(b'@')) => style(line).cyan(),
        (line, _) => style(line),
    };
    patch
        .lines()
        .map(|text| format!("{}\n", line(text)))
        .collect()
}
