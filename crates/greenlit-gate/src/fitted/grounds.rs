//! What a new condition goes by, where that is something that a general fix seldom would.

use std::sync::LazyLock;

use greenlit_ecosystem::syntax::{Node, Shape, inside, is_name, parts};
use regex::Regex;

use super::change::ChangedFile;
use super::constants::{Constant, Constants};
use super::pins::{Bound, Pin, measures};
use super::tested::Tested;
use super::weight::Weight;
use super::{has_words, patterns};
use crate::pattern;

/// What gives a place or an order as a number.
static SEARCHES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)(?:index|find|search|compare|cmp|sign|exit|code|status)\w*(?:\(|$)")
});

/// What a condition goes by. The later, the less likely that a general fix would.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ground {
    /// None, one or two.
    Number,
    Ceiling,
    /// A table or a pattern with a name.
    Named,
    Value,
}

impl Ground {
    pub fn of_a_pin<'a>(
        constants: &Constants<'a>,
        tested: &Tested,
        pin: &Pin<'a, '_>,
    ) -> Option<Self> {
        let is_asked_for =
            |constant: &&Constant<'_>| constant.is_in_the_goal && constant.weight > Weight::Trivial;
        if goes_beyond(pin, tested) || pin.constants.iter().any(is_asked_for) {
            return None;
        }
        let source = &pin.file.new;
        let mut named = (inside(pin.node).filter(|node| is_name(*node)))
            .filter_map(|name| constants.meaning(pin.file, name));
        // What a name in it was computed from says nothing about the comparison, and nor does an index.
        let mut own = inside(pin.node)
            .filter(|node| !(is_an_index(*node) && source.syntax.numbers.contains(&node.kind())))
            .filter_map(|node| constants.at(node));
        if own.any(|own| is_particular(own, pin)) {
            return Some(Self::Value);
        } else if named.any(|constant| {
            constant.is_novel && constant.weight == Weight::Telling && is_particular(constant, pin)
        }) {
            return Some(Self::Named);
        }
        let (left, _, right) = source.operation(pin.node)?;
        let asks_if_it_is_set = pin.is_negated() && source.of(right) == "0";
        (!asks_if_it_is_set && is_an_odd_number(constants, pin.file, left, right))
            .then_some(Self::Number)
    }

    pub fn of_a_bound<'a>(constants: &Constants<'a>, bound: &Bound<'a, '_>) -> Option<Self> {
        if bound.is_an_arbitrary_ceiling() {
            return Some(Self::Ceiling);
        }
        let Constant { file, node, .. } = bound.limit;
        let asks_for_a_sign = file.new.of(*node) == "0";
        let subject = parts(bound.node).into_iter().find(|part| part != node)?;
        let is_low = bound.is_a_ceiling
            && !bound.is_on_a_size
            && !asks_for_a_sign
            && is_an_odd_number(constants, file, subject, *node);
        is_low.then_some(Self::Number)
    }
}

fn is_an_index(node: Node<'_>) -> bool {
    let outer = node
        .parent()
        .filter(|outer| outer.start_byte() < node.start_byte());
    outer.is_some_and(|outer| {
        outer.kind().starts_with("subscript") || outer.kind() == "index_expression"
    })
}

/// Whether it lists several plain values, of which the tests lack some. That was not made from them.
fn goes_beyond(pin: &Pin<'_, '_>, tested: &Tested) -> bool {
    let is_a_list = |constant: &&&Constant<'_>| constant.literal.shape == Shape::Series;
    let (lists, items): (Vec<&&Constant<'_>>, Vec<_>) = pin.constants.iter().partition(is_a_list);
    !lists.is_empty()
        && items.iter().all(|item| item.weight < Weight::Telling)
        && items
            .iter()
            .any(|item| !tested.mentions(&item.literal.text))
}

/// Whether there is no everyday reason to compare something with this small number. General code asks whether there is
/// none or only one, whether a number is even, what a search came to, and whether a depth is back at its start.
fn is_an_odd_number<'a>(
    constants: &Constants<'a>,
    file: &'a ChangedFile,
    subject: Node<'a>,
    number: Node<'a>,
) -> bool {
    let source = &file.new;
    let is_a_habit =
        || (number.parent()).is_some_and(|outer| has_words(file.old_text(), source.of(outer)));
    let written = source.of(subject);
    let goes_up_and_down = || {
        let steps_back = ["--", " -= 1"].map(|step| format!("{written}{step}"));
        steps_back.iter().any(|step| has_words(&source.text, step))
    };
    let is_odd = match source.of(number) {
        "0" | "1" => {
            !measures(constants, file, subject)
                && !written.contains('%')
                && !SEARCHES.is_match(written)
                && !goes_up_and_down()
        }
        other => other == "2",
    };
    is_odd && constants.at(number).is_some() && !is_a_habit()
}

/// A sign or two, the code of one, and whole classes of characters are the syntax of an input, and not its content.
fn is_particular(constant: &Constant<'_>, pin: &Pin<'_, '_>) -> bool {
    let literal = &constant.literal;
    let written = constant.file.new.of(constant.node);
    let is_syntax = match literal.shape {
        Shape::Number(code) => {
            code < 128.0
                && (written.starts_with("0x") || pin.file.new.of(pin.node).contains("charCodeAt"))
        }
        _ if patterns::has_classes(&literal.text) => !patterns::asks_for_letters(&literal.text),
        _ if literal.text.contains("0123456789")
            || literal.text.to_lowercase().contains("abcdefghij") =>
        {
            true
        }
        _ => literal.length <= 2 && !literal.text.contains(char::is_alphanumeric),
    };
    constant.weight > Weight::Trivial && !is_syntax
}
