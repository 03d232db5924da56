//! What the gate records about work that may only fit the tests.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::Defence;

/// A sign that the work fits the tests without doing the job. It may be right all the same, so a
/// person decides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub defence: Defence,
    /// Empty for what the change leaves undone.
    pub path: String,
    /// From 1; 0 where there is no path.
    pub line: usize,
    /// How many more lines it is about.
    #[serde(default)]
    pub more: usize,
    /// The worker is told it.
    pub what: String,
}

impl Finding {
    /// One that is about no place in the change.
    pub fn of_the_whole(defence: Defence, what: String) -> Self {
        Self {
            defence,
            path: String::new(),
            line: 0,
            more: 0,
            what,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.is_empty() {
            true => f.write_str(&self.what),
            false => write!(f, "{}:{}: {}", self.path, self.line, self.what),
        }
    }
}

/// A defence that could not be applied to a change, and so says nothing for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Unreached {
    pub defence: Defence,
    pub why: String,
}

/// A line for each reason, which names the defences that it kept away.
pub fn unreached_lines(all: &[Unreached]) -> Vec<String> {
    let line = |group: &[Unreached]| {
        let names: Vec<String> = group.iter().map(|one| one.defence.to_string()).collect();
        format!("{}: {}", names.join(", "), group[0].why)
    };
    all.chunk_by(|a, b| a.why == b.why).map(line).collect()
}

/// What came of undoing the parts of a change, one at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Undone {
    pub parts: usize,
    pub tried: usize,
    /// Those without which the repaired and new tests pass all the same, each as `path:line`.
    pub unnoticed: Vec<String>,
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "undid {} of the change's {} parts, one at a time",
            self.tried, self.parts
        )?;
        match &self.unnoticed[..] {
            [] if self.tried == 0 => f.write_str("; the tests take too long"),
            [] => f.write_str("; the tests notice each"),
            places => write!(f, "; no repaired or new test notices {}", places.join(", ")),
        }
    }
}
