//! What a person is told, and its wording.

use std::fmt;

use greenlit_core::secrets::Secrets;
use greenlit_core::text;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::tone;

const MOST_EVIDENCE: usize = 10;
const MOST_LANDED: usize = 20;
const LONGEST_TITLE: usize = 200;
const LONGEST_ENTRY: usize = 300;
const LONGEST_REASON: usize = 500;
const LONGEST_NAME_IN_SUBJECT: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Complete,
    PartiallyComplete,
    Halted,
    Failed,
    /// One run waits at its door.
    Door,
    /// A run waits for a person to allow a call that has effects.
    Call,
    /// What one pass of the scheduler did with one job, in all its repositories.
    Schedule,
    Test,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Complete => "complete",
            Self::PartiallyComplete => "partially-complete",
            Self::Halted => "halted",
            Self::Failed => "failed",
            Self::Door => "door",
            Self::Call => "call",
            Self::Schedule => "schedule",
            Self::Test => "test",
        })
    }
}

/// Any text may be empty: a halt about which little is known must still be told.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Digest {
    /// Names the event. It is the same on a redelivery.
    pub key: String,
    pub kind: Kind,
    /// For [`Kind::Door`], the job's name.
    pub project_id: String,
    /// For [`Kind::Door`], the job's goal.
    pub project_title: String,
    pub round: Option<u32>,
    pub round_title: String,
    /// Of the project's state.
    pub version: u64,
    pub what_landed: Vec<String>,
    pub evidence: Vec<String>,
    pub likely_cause: String,
    pub next_step: String,
    pub how_to_stop: String,
    pub link: String,
    pub what_halted: String,
}

impl Digest {
    /// Short, free of debug output, and without secrets. A field that had text keeps some.
    ///
    /// `secrets` should hold those of every channel: once a secret is cut in two, delivery cannot
    /// recognise it.
    #[must_use]
    pub fn tidied(self, secrets: &Secrets) -> Self {
        let entries = |list: &[String], most| -> Vec<String> {
            tone::first(list, most)
                .iter()
                .map(|entry| tone::words(entry, LONGEST_ENTRY, secrets))
                .collect()
        };
        Self {
            project_title: tone::title(&self.project_title, LONGEST_TITLE, secrets),
            round_title: tone::title(&self.round_title, LONGEST_TITLE, secrets),
            what_landed: entries(&self.what_landed, MOST_LANDED),
            evidence: entries(&self.evidence, MOST_EVIDENCE),
            likely_cause: tone::words(&self.likely_cause, LONGEST_REASON, secrets),
            what_halted: tone::words(&self.what_halted, LONGEST_REASON, secrets),
            ..self.masked(secrets)
        }
    }

    pub(crate) fn masked(&self, secrets: &Secrets) -> Self {
        let mask = |field: &String| tone::masked(field, secrets);
        Self {
            key: mask(&self.key),
            kind: self.kind,
            project_id: mask(&self.project_id),
            project_title: mask(&self.project_title),
            round: self.round,
            round_title: mask(&self.round_title),
            version: self.version,
            what_landed: self.what_landed.iter().map(mask).collect(),
            evidence: self.evidence.iter().map(mask).collect(),
            likely_cause: mask(&self.likely_cause),
            next_step: mask(&self.next_step),
            how_to_stop: mask(&self.how_to_stop),
            link: mask(&self.link),
            what_halted: mask(&self.what_halted),
        }
    }

    /// One short line.
    pub fn subject(&self) -> String {
        let names = match self.kind {
            Kind::Door | Kind::Call | Kind::Schedule => [&self.project_id, &self.project_title],
            _ => [&self.project_title, &self.project_id],
        };
        let name = names
            .map(|name| tone::flat(name))
            .into_iter()
            .find(|name| !name.is_empty());
        let name = text::clip(
            name.as_deref().unwrap_or("greenlit"),
            LONGEST_NAME_IN_SUBJECT,
        );
        let round = self
            .round
            .map_or_else(|| "the work".to_owned(), |round| format!("round {round}"));
        match self.kind {
            Kind::Complete => format!("{name}: {round} is complete"),
            Kind::PartiallyComplete => format!("{name}: {round} is partially complete"),
            Kind::Halted => format!("{name}: {round} has halted"),
            Kind::Failed => format!("{name}: {round} has failed"),
            Kind::Door => format!("{name}: a run waits at its door"),
            Kind::Call => format!("{name}: a run waits for you to allow a call"),
            Kind::Schedule if self.what_halted.is_empty() => {
                format!("{name}: its scheduled runs are over")
            }
            Kind::Schedule => format!("{name}: the job has paused itself"),
            Kind::Test => format!("{name}: a test of this channel"),
        }
    }

    /// All of it as plain text, less the empty fields.
    pub fn text(&self) -> String {
        paragraphs([
            self.report(usize::MAX),
            self.actions(),
            text::plain(&self.link),
        ])
    }

    /// What happened, with at most `most` entries of each list. Each value stays on its line, so
    /// that a worker's words cannot pose as the next step.
    pub(crate) fn report(&self, most: usize) -> String {
        let line = |label, value: &str| labelled(label, &tone::flat(value));
        let list = |label: &str, entries: &[String]| {
            let entries: String = tone::first(entries, most)
                .iter()
                .map(|entry| format!("\n- {}", tone::flat(entry)))
                .collect();
            if entries.is_empty() {
                entries
            } else {
                format!("{label}:{entries}")
            }
        };
        let goal = if matches!(self.kind, Kind::Door | Kind::Call | Kind::Schedule) {
            self.project_title.as_str()
        } else {
            ""
        };
        let round = if self.round.is_some() {
            "Round"
        } else {
            "About"
        };
        paragraphs([
            lines([
                self.subject(),
                line("Goal", goal),
                line(round, &self.round_title),
            ]),
            lines([
                line("What halted", &self.what_halted),
                line("Likely cause", &self.likely_cause),
            ]),
            list("What passed", &self.what_landed),
            list("Evidence", &self.evidence),
        ])
    }

    pub(crate) fn actions(&self) -> String {
        let action = |label, value: &str| labelled(label, &text::plain(value));
        lines([
            action("Next step", &self.next_step),
            action("How to stop", &self.how_to_stop),
        ])
    }

    /// What a webhook or a command is sent.
    pub(crate) fn json(&self) -> String {
        let mut json = json!(self);
        json["schema"] = "digest-v1".into();
        json["text"] = self.text().into();
        json.to_string()
    }
}

fn labelled(label: &str, value: &str) -> String {
    if value.trim().is_empty() {
        String::new()
    } else {
        format!("{label}: {value}")
    }
}

fn lines<const N: usize>(parts: [String; N]) -> String {
    joined(parts, "\n")
}

pub(crate) fn paragraphs<const N: usize>(parts: [String; N]) -> String {
    joined(parts, "\n\n")
}

fn joined<const N: usize>(parts: [String; N], between: &str) -> String {
    parts
        .into_iter()
        .filter(|part| !part.trim().is_empty())
        .collect::<Vec<_>>()
        .join(between)
}
