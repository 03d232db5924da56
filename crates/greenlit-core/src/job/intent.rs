//! The kind of work that a job is for.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Fix,
    Change,
    Refactor,
    Upgrade,
    Docs,
}

impl Intent {
    pub const NAMES: [(&str, Self); 5] = [
        ("fix", Self::Fix),
        ("change", Self::Change),
        ("refactor", Self::Refactor),
        ("upgrade", Self::Upgrade),
        ("docs", Self::Docs),
    ];

    pub fn named(name: &str) -> Option<Self> {
        let found = Self::NAMES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, intent)| *intent)
    }

    /// What such work is held to.
    pub const fn about(self) -> &'static str {
        match self {
            Self::Fix => "a test that failed before it passes",
            Self::Change => "a new or changed test shows it, or else you review it",
            Self::Refactor => "the tests stay as they are, and the code answers as it did",
            Self::Upgrade => "a dependency changes, and the tests pass",
            Self::Docs => "only documents and comments change",
        }
    }

    /// Whether a test is to show the work.
    pub const fn wants_a_test(self) -> bool {
        matches!(self, Self::Fix | Self::Change)
    }

    /// Whether the code and its tests are to mean what they did.
    pub const fn keeps_behaviour(self) -> bool {
        matches!(self, Self::Refactor | Self::Docs)
    }
}

impl fmt::Display for Intent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].0)
    }
}
