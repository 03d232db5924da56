//! Whether one side's change is still there in what a merge, or later work, made of it.
//!
//! It goes by words and not by lines, so two edits of one line can be joined, and code can be moved
//! or reformatted.

use std::collections::{HashMap, HashSet};

/// A larger file is compared whole, as a binary one is.
const LARGEST_TEXT: usize = 8 << 20;

/// One file as four commits have it. Where it is missing, it is empty.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub base: &'a [u8],
    /// With the change that is looked for.
    pub side: &'a [u8],
    /// What that was merged with.
    pub other: &'a [u8],
    pub result: &'a [u8],
}

type Counts<'a> = HashMap<&'a str, usize>;

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| text.len() <= LARGEST_TEXT && !text.contains('\0'))
        .unwrap_or_default()
}

fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphanumeric() || c == '_')
}

/// How often each word and each sign occurs.
fn count(bytes: &[u8]) -> Counts<'_> {
    let mut counts = Counts::new();
    let text = text(bytes);
    let is_sign = |c: char| !c.is_alphanumeric() && c != '_';
    for token in text
        .split(is_sign)
        .chain(text.matches(is_sign))
        .filter(|token| !token.trim().is_empty())
    {
        *counts.entry(token).or_default() += 1;
    }
    counts
}

struct Tokens<'a>([Counts<'a>; 4]);

impl<'a> Tokens<'a> {
    fn of(file: &Versions<'a>) -> Self {
        Self([file.base, file.side, file.other, file.result].map(count))
    }

    /// In the base, the side, the other and the result.
    fn counts(&self, token: &str) -> [usize; 4] {
        self.0
            .each_ref()
            .map(|counts| counts.get(token).copied().unwrap_or(0))
    }

    /// The words that the side added or removed; or if there is none, the signs.
    fn changed(&self) -> Vec<&'a str> {
        let [base, side, ..] = &self.0;
        let all = side.keys().chain(base.keys()).copied();
        let (words, signs): (Vec<_>, _) = all
            .filter(|token| base.get(token) != side.get(token))
            .partition(|token| is_word(token));
        if words.is_empty() { signs } else { words }
    }
}

/// The places among `files` of those in which a part of the side's change is gone. They are looked
/// at together, since a word may have moved from one to another.
pub fn dropped(files: &[Versions<'_>]) -> Vec<usize> {
    let all: Vec<Tokens<'_>> = files.iter().map(Tokens::of).collect();
    let is_explained = |token: &str| {
        all.iter()
            .map(|tokens| tokens.counts(token))
            .any(|[base, side, other, result]| {
                let is_renamed = other < base;
                let has_moved_here = result > side.max(other).max(base);
                is_renamed || has_moved_here
            })
    };
    let has_dropped = |(file, tokens): (&Versions<'_>, &Tokens<'_>)| {
        let changed = tokens.changed();
        if changed.is_empty() {
            let is_only_space = file
                .side
                .iter()
                .filter(not_space)
                .eq(file.base.iter().filter(not_space));
            return !is_only_space && file.result == file.other && file.result != file.side;
        }
        let only_removes = changed
            .iter()
            .map(|token| tokens.counts(token))
            .all(|[base, side, ..]| side < base);
        changed.iter().any(|token| match tokens.counts(token) {
            [base, side, _, result] if side > base => result <= base && !is_explained(token),
            [base, side, other, result] => {
                (side == 0 || only_removes) && other == base && result >= base
            }
        })
    };
    files
        .iter()
        .zip(&all)
        .enumerate()
        .filter(|(_, file)| has_dropped(*file))
        .map(|(place, _)| place)
        .collect()
}

fn not_space(byte: &&u8) -> bool {
    !byte.is_ascii_whitespace()
}

/// Whether any of the lines that the side added is in `content`.
pub fn has_a_line_of(file: &Versions<'_>, content: &[u8]) -> bool {
    let lines = |bytes| text(bytes).lines().map(str::trim).collect::<HashSet<_>>();
    let before = lines(file.base);
    let says_something = |line: &&str| line.contains(char::is_alphanumeric);
    lines(file.side)
        .intersection(&lines(content))
        .copied()
        .filter(says_something)
        .any(|line| !before.contains(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(files: &[[&str; 4]]) -> Vec<usize> {
        let files = files.iter().map(|file| file.map(str::as_bytes));
        dropped(
            &files
                .map(|[base, side, other, result]| Versions {
                    base,
                    side,
                    other,
                    result,
                })
                .collect::<Vec<_>>(),
        )
    }

    #[test]
    fn a_resolution_that_keeps_only_the_other_side_has_dropped_the_change() {
        for file in [
            ["base", "work of one", "work of two", "work of two"],
            [
                "a\nb",
                "a\nimport x\nb",
                "a\nimport y\nb",
                "a\nimport y\nb\nmore",
            ],
            ["if a < b {}", "if a <= b {}", "if a < c {}", "if a < c {}"],
            [
                "keep\nold\n",
                "keep\n",
                "keep\nold\nnew\n",
                "keep\nold\nnew\n",
            ],
            ["gone", "", "gone too", "gone too"],
            ["x", "x y", "", ""],
            ["\0a", "\0b", "\0c", "\0c"],
        ] {
            assert_eq!(places(&[file]), [0], "{file:?}");
        }
    }

    #[test]
    fn a_change_that_is_joined_moved_or_renamed_is_still_there() {
        for files in [
            &[[
                "f(a)",
                "f(a, b)",
                "f(a, c)",
                "f(\n    a,\n    b,\n    c,\n)",
            ]][..],
            &[["one", "one\ntwo", "one\ntwo\nthree", "one\ntwo\nthree"]],
            &[["old()", "old()\nold(more)", "new()", "new()\nnew(more)"]],
            &[
                ["", "old(more)", "", "new(more)"],
                ["fn old", "fn old", "fn new", "fn new"],
            ],
            &[["f(a)", "f(a, b)", "", ""], ["", "", "f(a)", "f(a, b)"]],
            &[["a b", "a\n  b", "a c", "a c"]],
        ] {
            assert_eq!(places(files), [0; 0], "{files:?}");
        }
    }
}
