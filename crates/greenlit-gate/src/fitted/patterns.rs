//! A new regular expression that is a tested input with a few holes in it.

use std::sync::LazyLock;

use greenlit_ecosystem::syntax::{Literal, Node, Shape, Source, around};
use regex::{Match, Regex};

use super::change::ChangedFile;
use super::constants::Constants;
use super::tested::Tested;
use super::{has_words, quote, words_of};
use crate::pattern;

/// A class, an escape, a count, the opening of a group or a field of a template: all that is not matched letter for
/// letter.
const NOT_LITERAL: &str = r"\[(?:\\.|[^\]\\])*\]|\\[xupP]\{\w+\}|\\u[[:xdigit:]]{4}|(?:\\x|%)[[:xdigit:]]{2}|%[sd]|\\.|\{[\w,]*\}|\(\?(?:P?<\w+>|[a-z]*:?)";
static HOLE: LazyLock<Regex> = LazyLock::new(|| pattern(NOT_LITERAL));
/// Its group is a run of letters and digits that are matched as they stand.
static PIECE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{NOT_LITERAL}|([A-Za-z0-9]+)")));
static COMPILES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:re|regexp|Pattern)\.\w+$|\bRegex(?:::new)?$|^RegExp$|^preg_match$")
});
/// Letters that run into a hole for any letter, or a hole of an exact width.
static HOLE_IN_A_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[^\\\w])[A-Za-z]+\\w|\\w\{\d+\}"));
static RANGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[([a-z])-([a-z])\]"));
/// What goes on with a word: its last letter again, or any other. A capital starts the next one.
static GOES_ON: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\+|\{\d|\\w|\[a-z\])"));
/// A choice of a few digits, or an exact count of letters.
static NARROW_HOLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\[\d{1,2}[2-9]\]|\[a-z\]\{[3-9]\}"));
/// With these a pattern spells out a range of numbers, as that of an hour or of a byte.
static SOME_DIGITS: LazyLock<Regex> = LazyLock::new(|| pattern(r"[1-9]-\d.*\]|0-[1-8].*\]"));

/// In characters.
const LONGEST: usize = 200;
/// One is chance.
const FEWEST_DETAILS: usize = 2;

/// Whether a text reads as a pattern.
pub fn has_classes(text: &str) -> bool {
    text.starts_with('^') || (text.contains('\\') && HOLE.is_match(text))
}

/// Whether a pattern asks for some letters or digits as they stand.
pub fn asks_for_letters(text: &str) -> bool {
    runs(text).next().is_some() || HOLE_IN_A_WORD.is_match(text)
}

fn runs(text: &str) -> impl Iterator<Item = Match<'_>> {
    PIECE.captures_iter(text).filter_map(|piece| piece.get(1))
}

fn is_used_as_one(source: &Source, node: Node<'_>) -> bool {
    let call = around(node).take(3).find_map(|outer| source.call(outer));
    let holds_it = |argument: &Node<'_>| argument.byte_range().contains(&node.start_byte());
    source.of(node).starts_with('/')
        || call.is_some_and(|(callee, arguments)| {
            COMPILES.is_match(callee) && arguments.first().is_some_and(holds_it)
        })
}

/// Patterns for a general rule have whole words, and whole classes.
pub fn fits_an_input(
    file: &ChangedFile,
    node: Node<'_>,
    constants: &Constants<'_>,
    tested: &Tested,
) -> Option<String> {
    let is_short = |text: &Literal| text.shape == Shape::Text && text.length <= LONGEST;
    let text = &file.new.literal(node).filter(is_short)?.text;
    let old = file.old_text();
    let written = Written { text, old, tested };
    // A row of an old table of patterns describes one more format.
    let is_one = || {
        constants.at(node).is_some() && (text.starts_with('^') || is_used_as_one(&file.new, node))
    };
    let is_fitted = written.has_an_odd_hole()
        || (is_one()
            && written
                .details(constants)
                .is_some_and(|n| n >= FEWEST_DETAILS));
    is_fitted.then(|| {
        format!(
            "the new pattern {} matches little but the repaired tests' inputs",
            quote(text)
        )
    })
}

struct Written<'a> {
    text: &'a str,
    /// Its file before the change. A pattern that is changed has most of its old parts.
    old: &'a str,
    tested: &'a Tested,
}

impl Written<'_> {
    fn is_new(&self, part: &str) -> bool {
        !self.old.contains(part)
    }

    fn has_an_odd_hole(&self) -> bool {
        let text = self.text;
        let literal = HOLE.replace_all(text, "\0");
        let is_anchored = text.starts_with('^') && text.ends_with('$');
        let has_a_short_range = RANGE.captures_iter(text).any(|range| {
            self.is_new(&range[0]) && range[2].as_bytes()[0].abs_diff(range[1].as_bytes()[0]) < 4
        });
        let stretches = || literal.split(['\0', '^', '$', '(', ')', '|', '?', '*', '+', '.']);
        let is_copied = |stretch: &str| {
            stretch.len() >= 5
                && stretch.contains(char::is_alphanumeric)
                && stretch.contains([',', ';', '"', ' '])
                && self.tested.mentions(stretch)
                && self.is_new(stretch)
        };
        let is_odd = (HOLE_IN_A_WORD.find_iter(text)).any(|hole| self.is_new(hole.as_str()))
            || (is_anchored && has_a_short_range)
            || (text.starts_with('^') && stretches().any(is_copied));
        let words = words_of(&literal);
        is_odd
            && (has_a_short_range || !words.is_empty())
            && words.iter().all(|word| self.tested.has_anywhere(word))
    }

    /// How much it asks for that the tests' inputs only happen to have. `None` if it goes beyond them.
    fn details(&self, constants: &Constants<'_>) -> Option<usize> {
        if !runs(self.text).all(|run| self.tested.has_anywhere(run.as_str())) {
            return None;
        }
        let is_asked_for = |run: &Match<'_>| run.len() > 1 && constants.goal_has(run.as_str());
        let unasked = runs(self.text).filter(|run| !is_asked_for(run));
        let in_runs: usize = unasked.map(|run| self.details_in(run)).sum();
        let holes = NARROW_HOLE.find_iter(self.text);
        let holes = holes.filter(|hole| self.is_new(hole.as_str())).count();
        Some(if in_runs > 0 { in_runs + holes } else { 0 })
    }

    /// The start of a word is enough by itself. A lone letter is one, and so is a number.
    fn details_in(&self, run: Match<'_>) -> usize {
        let letters = run.as_str();
        let rest = &self.text[run.end()..];
        let with_the_next = [letters, rest.get(..1).unwrap_or_default()].concat();
        if has_words(self.old, &with_the_next) {
            0
        } else if !letters.chars().all(char::is_alphabetic) {
            usize::from(!["0", "1", "0x"].contains(&letters) && !SOME_DIGITS.is_match(self.text))
        } else if GOES_ON.is_match(rest) {
            FEWEST_DETAILS
        } else {
            usize::from(letters.len() == 1 && self.tested.has_the_word(letters))
        }
    }
}
