//! The new conditions that may be there only to keep a fix from other inputs.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::entry::Splice;
use greenlit_ecosystem::syntax::{Node, Shape, Source, around, inside, is_name, last_name};
use regex::Regex;

use super::change::{Change, ChangedFile, Hunk};
use super::constants::{Constant, Constants};
use super::pins::{Bound, Pin, measures};
use super::tested::Tested;
use super::weight::Weight;
use super::{finding, patterns, quote};
use crate::pattern;

const MOST_TRIED: usize = 3;

static ASKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:(?:starts|ends)_?with|has(?:prefix|suffix)|includes|contains|test|matchstring)$",
    )
});

pub struct Condition {
    pub finding: Finding,
    /// Its file with the condition always met, and with it never met.
    pub widened: (PathBuf, String),
    pub closed: (PathBuf, String),
}

/// What a condition goes by. The later, the less likely that a general fix would.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ground {
    /// A place or a count of one or two, beside another condition.
    Position,
    Ceiling,
    /// A table or a pattern with a name.
    Named,
    Value,
}

struct Narrowing<'a> {
    file: &'a ChangedFile,
    node: Node<'a>,
    is_negated: bool,
    ground: Ground,
}

/// Those that the change puts into functions which were there before, the most particular first.
pub fn conditions(change: &Change, goal: &str, tested: &Tested) -> Vec<Condition> {
    let constants = Constants::of(change, goal);
    let functions = change.functions();
    let altered = functions.iter().filter(|function| function.old.is_some());
    let mut seen = BTreeSet::new();
    let mut all: Vec<Narrowing<'_>> = altered
        .flat_map(|function| constants.reach(function.file, &[function.node]))
        .filter(|(file, node)| file.is_new(*node) && seen.insert(node.id()))
        .filter_map(|(file, node)| Narrowing::at(&constants, tested, file, node))
        .collect();
    all.sort_by_key(|narrowing| Reverse(narrowing.ground));
    all.iter()
        .take(MOST_TRIED)
        .map(Narrowing::condition)
        .collect()
}

impl<'a> Narrowing<'a> {
    fn at(
        constants: &Constants<'a>,
        tested: &Tested,
        file: &'a ChangedFile,
        node: Node<'a>,
    ) -> Option<Self> {
        let source = &file.new;
        // One that runs over several lines can be an old one, of which a line has changed.
        let starts_anew = |hunk: &Hunk| hunk.new.contains(&node.start_position().row);
        file.hunk_in(node).filter(|hunk| starts_anew(hunk))?;
        let pin = Pin::at(constants, file, node);
        let ground = match &pin {
            Some(pin) if goes_beyond(pin, tested) => return None,
            Some(pin) => ground_of(constants, pin)?,
            None => Bound::at(constants, file, node)
                .filter(Bound::is_an_arbitrary_ceiling)
                .filter(|bound| bound.is_on_a_size || joint(source, node).is_some())
                .map(|_| Ground::Ceiling)?,
        };
        is_a_condition(source, node).then_some(Self {
            file,
            node,
            is_negated: pin.is_some_and(|pin| pin.is_negated()),
            ground,
        })
    }

    fn condition(&self) -> Condition {
        let source = &self.file.new;
        let text = source.of(self.node);
        let forced = |is_met: bool| {
            let ending = source.syntax.probes.overrides[usize::from(is_met != self.is_negated)];
            let splice = Splice {
                range: self.node.byte_range(),
                text: format!("(({text}){ending})"),
            };
            (
                source.path.clone(),
                Splice::apply(&source.text, vec![splice]),
            )
        };
        let what = format!(
            "every test passes without the new condition {}, which only keeps the fix from other inputs",
            quote(text)
        );
        Condition {
            finding: finding(Defence::NeedlessCondition, source, self.node, what),
            widened: forced(true),
            closed: forced(false),
        }
    }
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

fn ground_of<'a>(constants: &Constants<'a>, pin: &Pin<'a, '_>) -> Option<Ground> {
    let source = &pin.file.new;
    let is_an_index = |node: Node<'_>| {
        let outer = node
            .parent()
            .filter(|outer| outer.start_byte() < node.start_byte());
        outer.is_some_and(|outer| {
            outer.kind().starts_with("subscript") || outer.kind() == "index_expression"
        })
    };
    // What a name in it was computed from says nothing about the comparison, and nor does an index.
    let own: Vec<&Constant<'_>> = inside(pin.node)
        .filter(|node| !(is_an_index(*node) && source.syntax.numbers.contains(&node.kind())))
        .filter_map(|node| constants.at(node))
        .collect();
    let names = inside(pin.node).filter(|node| is_name(*node));
    let mut named = names.filter_map(|name| constants.meaning(pin.file, name));
    let is_a_position = || {
        let (left, operator, right) = source.operation(pin.node)?;
        let is_a_number = matches!(source.literal(right)?.shape, Shape::Number(_));
        // `a != 1 || b` is `a == 1 && !b` turned over.
        let joint = joint(source, pin.node)?;
        // General code asks whether there is none, and whether there is only one. Of a bare name, 0 is a place.
        let is_a_guard = match source.of(right) {
            "0" => !is_name(left),
            "1" => measures(constants, pin.file, left),
            _ => false,
        };
        Some(
            is_a_number
                && !is_a_guard
                && operator.starts_with("==") == ["&&", "and"].contains(&joint),
        )
    };
    let is_asked_for =
        |constant: &&Constant<'_>| constant.is_in_the_goal && constant.weight > Weight::Trivial;
    if pin.constants.iter().any(is_asked_for) {
        None
    } else if own.iter().any(|own| is_particular(own, pin)) {
        Some(Ground::Value)
    } else if named.any(|constant| {
        constant.is_novel && constant.weight == Weight::Telling && is_particular(constant, pin)
    }) {
        Some(Ground::Named)
    } else {
        (own.iter().any(|own| own.weight == Weight::Trivial) && is_a_position()?)
            .then_some(Ground::Position)
    }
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

fn outer(node: Node<'_>) -> Option<Node<'_>> {
    around(node).find(|outer| outer.kind() != "parenthesized_expression")
}

/// The "and" or the "or" that it is an operand of.
fn joint<'a>(source: &'a Source, node: Node<'a>) -> Option<&'a str> {
    let (_, operator, _) = source.operation(outer(node)?)?;
    ["&&", "and", "||", "or"]
        .contains(&operator)
        .then_some(operator)
}

/// Whether its value is true or false, or is taken so.
fn is_a_condition(source: &Source, node: Node<'_>) -> bool {
    let choice = outer(node).and_then(|outer| source.choice(outer));
    let is_the_guard = choice.is_some_and(|choice| {
        !choice.is_row && choice.guard[0].byte_range().contains(&node.start_byte())
    });
    let asks = source.syntax.operations.contains(&node.kind())
        || (source.call(node)).is_some_and(|(callee, _)| ASKS.is_match(last_name(callee)));
    let is_kept = outer(node).is_some_and(|outer| {
        outer.kind() == "return_statement" || source.syntax.definitions.contains(&outer.kind())
    });
    let is_joined = joint(source, node).is_some_and(|joint| asks || ["&&", "and"].contains(&joint));
    (is_the_guard || is_joined || (asks && is_kept)) && node.kind() != "let_condition"
}
