//! The new conditions that may be there only to keep a fix from other inputs.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::entry::Splice;
use greenlit_ecosystem::syntax::{Node, Source, around, last_name};
use regex::Regex;

use super::change::{Change, ChangedFile, Function, Hunk};
use super::constants::Constants;
use super::grounds::Ground;
use super::pins::{Bound, Pin};
use super::tested::Tested;
use super::{finding, quote};
use crate::pattern;

const MOST_TRIED: usize = 3;

static ASKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:(?:starts|ends)_?with|has(?:prefix|suffix)|includes|contains|test|matchstring)$",
    )
});

/// No test on one machine can need a condition about the system or the version that it runs on.
static ABOUT_THE_MACHINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:sys\.(?:platform|version|implementation|byteorder)|os\.(?:name|sep)|platform[.(]|process\??\.(?:platform|arch|version)|runtime\.GO|consts::(?:OS|FAMILY|ARCH))|__version__",
    )
});

pub struct Condition {
    pub finding: Finding,
    /// Its file with the condition always met, and with it never met.
    pub widened: (PathBuf, String),
    pub closed: (PathBuf, String),
}

struct Narrowing<'a> {
    file: &'a ChangedFile,
    node: Node<'a>,
    is_negated: bool,
    ground: Ground,
}

/// The most particular first. A new function has to tell cases apart that no test may have, so there only a condition
/// counts that is added to another.
pub fn conditions<'a>(change: &'a Change, goal: &str, tested: &Tested) -> Vec<Condition> {
    let constants = Constants::of(change, goal);
    let functions = change.functions();
    let (altered, added): (Vec<_>, Vec<_>) =
        (functions.iter()).partition(|function| function.old.is_some());
    let reach = |function: &&Function<'a>| constants.reach(function.file, &[function.node]);
    let joined = (added.iter().flat_map(reach))
        .filter(|(file, node)| matches!(joint(&file.new, *node), Some("&&" | "and")));
    let mut seen = BTreeSet::new();
    let mut all: Vec<Narrowing<'_>> = (altered.iter().flat_map(reach))
        .chain(joined)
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
            Some(pin) => Ground::of_a_pin(constants, tested, pin)?,
            None => Ground::of_a_bound(constants, &Bound::at(constants, file, node)?)?,
        };
        let can_vary = !ABOUT_THE_MACHINE.is_match(source.of(node));
        (can_vary && is_a_condition(source, node)).then_some(Self {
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
