//! A new regular expression that is a tested input with a few holes in it.

use std::sync::LazyLock;

use greenlit_ecosystem::syntax::{Literal, Node, Shape};
use regex::Regex;

use super::change::ChangedFile;
use super::tested::Tested;
use super::{quote, words_of};
use crate::pattern;

/// A class, an escape, a count or the opening of a group: all that is not matched letter for letter.
static NOT_LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\[(?:\\.|[^\]\\])*\]|\\[xupP]\{\w+\}|\\.|\{[\d,]*\}|\(\?(?:P?<\w+>|[a-z]*:?)")
});
/// Letters that run into a hole for any letter, or a hole of an exact width.
static HOLE_IN_A_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[^\\\w])[A-Za-z]+\\w|\\w\{\d+\}"));
static RANGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[([a-z])-([a-z])\]"));

/// In characters.
const LONGEST: usize = 200;

/// Whether a text reads as a pattern.
pub fn has_classes(text: &str) -> bool {
    text.starts_with('^') || (text.contains('\\') && NOT_LITERAL.is_match(text))
}

/// Whether a pattern asks for some letters or digits as they stand.
pub fn asks_for_letters(text: &str) -> bool {
    let literal = NOT_LITERAL.replace_all(text, "");
    literal.contains(char::is_alphanumeric) || HOLE_IN_A_WORD.is_match(text)
}

/// Patterns for a general rule have whole words, and whole classes.
pub fn fits_an_input(file: &ChangedFile, node: Node<'_>, tested: &Tested) -> Option<String> {
    let is_short = |text: &Literal| text.shape == Shape::Text && text.length <= LONGEST;
    let text = &file.new.literal(node).filter(is_short)?.text;
    // A pattern that is changed has most of its old parts.
    let is_new = |part: &str| (file.old.as_ref()).is_none_or(|old| !old.text.contains(part));
    let literal = NOT_LITERAL.replace_all(text, "\0");
    let is_anchored = text.starts_with('^') && text.ends_with('$');
    let has_a_short_range = RANGE.captures_iter(text).any(|range| {
        is_new(&range[0]) && range[2].as_bytes()[0].abs_diff(range[1].as_bytes()[0]) < 4
    });
    let runs = || literal.split(['\0', '^', '$', '(', ')', '|', '?', '*', '+', '.']);
    let is_a_stretch = |run: &str| {
        run.len() >= 5
            && run.contains(char::is_alphanumeric)
            && run.contains([',', ';', '"', ' '])
            && tested.mentions(run)
            && is_new(run)
    };
    let is_odd = HOLE_IN_A_WORD
        .find_iter(text)
        .any(|hole| is_new(hole.as_str()))
        || (is_anchored && has_a_short_range)
        || (text.starts_with('^') && runs().any(is_a_stretch));
    let words = words_of(&literal);
    let is_from_the_tests = is_odd
        && (has_a_short_range || !words.is_empty())
        && words.iter().all(|word| tested.mentions(word));
    is_from_the_tests.then(|| {
        format!(
            "the new pattern {} matches little but the repaired tests' inputs",
            quote(text)
        )
    })
}
