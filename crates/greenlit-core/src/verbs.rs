//! What the built-in agent can be granted.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Read,
    Grep,
    Write,
    Edit,
    Recall,
    Get,
    Impact,
    Related,
    Recent,
    Compress,
    Peek,
    Stash,
    Remember,
    Forget,
    Run,
}

pub type Verbs = BTreeSet<Verb>;

impl Verb {
    #[rustfmt::skip]
    pub const NAMES: [(&str, Self); 15] = [
        ("read", Self::Read), ("grep", Self::Grep), ("write", Self::Write), ("edit", Self::Edit),
        ("recall", Self::Recall), ("get", Self::Get), ("impact", Self::Impact), ("related", Self::Related),
        ("recent", Self::Recent), ("compress", Self::Compress), ("peek", Self::Peek), ("stash", Self::Stash),
        ("remember", Self::Remember), ("forget", Self::Forget), ("run", Self::Run),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, verb)| *verb)
    }

    /// Whether it can change the workspace.
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Edit | Self::Run)
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].0)
    }
}

pub fn list<'a>(verbs: impl IntoIterator<Item = &'a Verb>) -> String {
    verbs
        .into_iter()
        .map(Verb::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}
