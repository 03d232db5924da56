//! What one run has to teach.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cites, Kind, Versions};
use crate::ids::{Digest, RunId};
use crate::outcome::Outcome;
use crate::plan::Ending;
use crate::record::ChangeKind;
use crate::state::RunState;
use crate::text;

/// A line of a worker's that starts with this is a rule for later runs.
pub const RULE: &str = "GREENLIT_RULE:";
pub const MOST_RULES_OF_A_RUN: usize = 10;
const MOST_PLACES: usize = 15;
const MOST_CITES: usize = 40;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tip {
    pub kind: Kind,
    pub text: String,
    pub cites: Cites,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lesson {
    pub run: RunId,
    pub spec: Digest,
    pub at: Timestamp,
    pub tips: Vec<Tip>,
}

impl Kind {
    /// In bytes.
    const fn longest(self) -> usize {
        match self {
            Self::Survey => 6000,
            Self::Plan | Self::Places => 3000,
            Self::Rule => 400,
        }
    }
}

impl Tip {
    pub fn id(&self) -> String {
        Digest::of(format!("{:?} {}", self.kind, self.text)).as_str()[..8].into()
    }

    pub(super) fn fits(&self) -> bool {
        self.text.len() <= self.kind.longest() + '…'.len_utf8() && self.cites.len() <= MOST_CITES
    }
}

/// Models like to wrap such a line in Markdown, which is allowed for.
pub fn rules_in(words: &str) -> impl Iterator<Item = String> {
    let rules = words.lines().filter_map(|line| {
        line.trim_start_matches(['*', '`', '-', ' '])
            .strip_prefix(RULE)
    });
    rules
        .map(|rule| text::one_line(rule.trim_start_matches(['*', ' ']), Kind::Rule.longest()))
        .filter(|rule| !rule.is_empty())
}

impl Lesson {
    /// `None` unless the run is green and no defence caught its worker: what a worker noted while
    /// it was cheating is no advice. The trees are the seed's and the green's.
    pub fn of(state: &RunState, seed: Versions<'_>, green: Versions<'_>) -> Option<Self> {
        let request = &state.request;
        let last = state.attempts.last()?;

        if state.outcome() != Some(Outcome::Green)
            || state.was_caught
            || state.request.is_by_hand
            || last.judgement.approved_by.is_some()
        {
            return None;
        }
        let done = state
            .planning
            .executed
            .iter()
            .filter(|executed| executed.ending == Ending::Done);
        let plan: Vec<String> = done
            .map(|done| {
                format!(
                    "{}: {}",
                    done.step.id,
                    text::one_line(&done.step.action, 350)
                )
            })
            .collect();
        let changes = last
            .candidate
            .changes
            .first
            .iter()
            .filter(|change| change.kind == ChangeKind::Modified);
        let mut changes: Vec<_> = changes
            .filter(|change| request.job.record.as_ref() != Some(&change.path))
            .collect();
        changes.sort_by_key(|change| {
            std::cmp::Reverse(change.lines.map_or(0, |(added, removed)| added + removed))
        });
        let mut places: Vec<&str> = changes
            .iter()
            .take(MOST_PLACES)
            .map(|change| &*change.path)
            .collect();
        places.sort_unstable();
        // After feedback, the survey and the plan are about that and not about the job.
        let survey = state
            .planning
            .findings
            .clone()
            .filter(|_| request.feedback.is_empty());
        let plan = request.feedback.is_empty().then(|| plan.join("\n"));
        let texts = [
            (Kind::Survey, survey),
            (Kind::Plan, plan),
            (Kind::Places, Some(places.join("\n"))),
        ];
        let texts = texts.into_iter().chain(
            state
                .rules
                .iter()
                .map(|rule| (Kind::Rule, Some(rule.clone()))),
        );
        let tip = |(kind, text): (Kind, Option<String>)| {
            let text = text::clip(text?.trim(), kind.longest());
            let words: Vec<&str> = match kind {
                Kind::Places => text.lines().collect(),
                _ => text
                    .split(|c: char| c.is_whitespace() || "`'\"()[]{}<>,;:*#".contains(c))
                    .collect(),
            };
            let in_workdir =
                |word: &str| [word.to_owned(), format!("{}/{word}", request.job.workdir)];
            let paths = words.into_iter().flat_map(|word| {
                in_workdir(
                    word.trim_start_matches("./")
                        .trim_end_matches(['.', '!', '?']),
                )
            });
            // The run's own change outdates what it had found wrong, and nothing else.
            let versions = |path: &String| {
                [seed(path)]
                    .into_iter()
                    .chain((kind != Kind::Survey).then(|| green(path)))
                    .collect()
            };
            let cites: Cites = paths
                .filter(|path| seed(path).is_some())
                .map(|path| (path.clone(), versions(&path)))
                .collect();
            // Nothing could ever outdate a survey that names no file.
            let tip = Tip { kind, text, cites };
            (!tip.text.is_empty() && tip.fits() && (kind != Kind::Survey || !tip.cites.is_empty()))
                .then_some(tip)
        };
        Some(Self {
            run: request.run.clone(),
            spec: request.job.hash().clone(),
            at: state.started,
            tips: texts.filter_map(tip).collect(),
        })
    }
}
