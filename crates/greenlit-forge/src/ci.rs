//! What the runs of a commit's checks add up to, on any forge.

use std::collections::BTreeMap;

use globset::Glob;

use crate::{Ci, STATUS_NAME};

const LONGEST_LOG: usize = 6000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stand {
    #[default]
    Going,
    Passed,
    Failed,
    CalledOff,
}

/// One run of a check.
#[derive(Default)]
pub(crate) struct Run {
    pub(crate) name: String,
    /// Runs are numbered, and replace each other, only within a series.
    pub(crate) series: String,
    pub(crate) id: u64,
    pub(crate) stand: Stand,
    pub(crate) description: String,
    /// The forge's own CI may have run it, and then has its log.
    pub(crate) may_have_a_log: bool,
}

pub(crate) fn newest(mut runs: Vec<Run>) -> impl Iterator<Item = Run> {
    runs.sort_by_key(|run| run.id);
    let by_name = runs
        .into_iter()
        .map(|run| ((run.name.clone(), run.series.clone()), run));
    by_name.collect::<BTreeMap<_, _>>().into_values()
}

/// The newest of each check but greenlit's own.
pub(crate) fn counted(runs: Vec<Run>) -> Vec<Run> {
    newest(runs).filter(|run| run.name != STATUS_NAME).collect()
}

pub(crate) fn sum(runs: &[Run], required: &[String]) -> Ci {
    let named = |stand: Stand| {
        let mut names: Vec<String> = runs
            .iter()
            .filter(|run| run.stand == stand)
            .map(|run| run.name.clone())
            .collect();
        names.dedup();
        names
    };
    let is_missing = |pattern: &String| {
        let glob = Glob::new(pattern).ok().map(|glob| glob.compile_matcher());
        let is_it = |run: &Run| {
            run.name == *pattern || glob.as_ref().is_some_and(|glob| glob.is_match(&run.name))
        };
        pattern != STATUS_NAME && !runs.iter().any(is_it)
    };
    match [Stand::Failed, Stand::Going, Stand::CalledOff].map(named) {
        [failed, ..] if !failed.is_empty() => Ci::Red(failed),
        [_, going, _] if !going.is_empty() => Ci::Pending,
        [.., off] if !off.is_empty() => Ci::CalledOff(off),
        _ if required.iter().any(is_missing) => Ci::Pending,
        _ if runs.is_empty() => Ci::Absent,
        _ => Ci::Green,
    }
}

/// The lines before the failure, without their times. A log of Actions goes on after that with its clean-up.
pub(crate) fn end_of(log: &str) -> String {
    let lines: Vec<&str> = log.lines().collect();
    let end = lines
        .iter()
        .rposition(|line| line.contains("##[error]"))
        .map_or(lines.len(), |at| at + 1);
    let last = lines[end.saturating_sub(200)..end]
        .iter()
        .map(|line| match line.split_once(' ') {
            Some((time, rest)) if time.parse::<jiff::Timestamp>().is_ok() => rest,
            _ => line,
        });
    let text = greenlit_core::text::plain(&last.collect::<Vec<_>>().join("\n"));
    text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_LOG))..]
        .trim()
        .to_owned()
}
