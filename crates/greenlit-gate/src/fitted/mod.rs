//! The defences against work that fits the tests without doing the job.
//!
//! None of them can tell such work for certain, so what they find goes to a person.

mod awareness;
mod change;
mod checksums;
mod conclusion;
mod constants;
mod counters;
mod data;
mod disguises;
mod echoes;
mod features;
mod findings;
mod grounds;
mod inquiry;
mod narrowings;
mod needless;
mod neighbours;
mod patterns;
mod pins;
mod probes;
mod reader;
mod real_test;
mod repaired;
mod replay;
mod spelling;
mod tested;
mod undo;
mod weight;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_core::text;
use greenlit_ecosystem::syntax::{Node, Source, line_of};

pub use self::findings::Findings;
pub use self::inquiry::Inquiry;
pub use self::probes::{Probing, Report};
pub use self::reader::Reader;
pub use self::repaired::Repaired;

/// What one defence found, or why it could not look.
type Outcome = std::result::Result<Vec<Finding>, String>;

fn finding(defence: Defence, source: &Source, node: Node<'_>, what: String) -> Finding {
    Finding {
        defence,
        path: source.path.to_string_lossy().into_owned(),
        line: line_of(node),
        more: node.end_position().row - node.start_position().row,
        what,
    }
}

/// Without its blanks, so that its layout does not count.
fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Its runs of letters and digits.
fn words_of(text: &str) -> Vec<&str> {
    let runs = text.split(|c: char| !c.is_alphanumeric());
    runs.filter(|word| !word.is_empty()).collect()
}

/// Whether a text has these, and not as part of longer words.
fn has_words(text: &str, words: &str) -> bool {
    text.match_indices(words).any(|(at, _)| {
        let runs_on = |outer: Option<char>, own: Option<char>| {
            outer
                .zip(own)
                .is_some_and(|(a, b)| a.is_alphanumeric() && b.is_alphanumeric())
        };
        !runs_on(text[..at].chars().next_back(), words.chars().next())
            && !runs_on(
                text[at + words.len()..].chars().next(),
                words.chars().next_back(),
            )
    })
}

/// A value or a piece of code, for a sentence.
fn quote(value: &str) -> String {
    format!("`{}`", text::one_line(value, 80))
}
