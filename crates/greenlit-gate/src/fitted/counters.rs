//! New state that keeps track of the calls of a function, and decides its answer.
//!
//! A replay gets a copy of an object, so the neighbours do not see a count that is kept in one.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::{Node, Source, around};
use regex::Regex;

use super::change::Change;
use super::{finding, has_words, quote};
use crate::pattern;

/// `n += 1`, `n++`, `++n`, `n = … + 1`, and the same with an atomic or a cell.
static STEP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)(\w+)(?:\[[^\]\n]*\])?\s*(?:\+=\s*1\b|\+\+|\.(?:fetch_add|Add)\(1\b|\.(?:set|replace|with)\([^\n]*\+ 1\b|=[^=\n]*\+ 1;?$)|\+\+(?:\w+\.#?)?(\w+)|AddU?[iI]nt\d+\(&(?:\w+\.)?(\w+), 1\)|\bnext\((?:\w+\.)?(\w+)\)",
    )
});
/// Takes the next of some prepared answers.
static TURN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bnext\((\w+)[,)]|(\w+)\.(?:shift\(\)|pop(?:left)?\(0?\))"));

/// In each file.
const MOST_NAMES: usize = 50;
/// In bytes. It goes into a pattern, and those have a limit.
const LONGEST_STEP: usize = 200;

pub fn find(change: &Change) -> Vec<Finding> {
    let mut found = Vec::new();
    for file in &change.files {
        let Some(before) = file.old.as_ref().map(Source::code) else {
            continue;
        };
        let source = &file.new;
        let code = source.code();
        let old_words = before.split(|c: char| !c.is_alphanumeric() && c != '_');
        let mut seen: BTreeSet<&str> = old_words.collect();
        let most = seen.len() + MOST_NAMES;
        let steps = STEP.captures_iter(&code).chain(TURN.captures_iter(&code));
        for step in steps.filter(|step| step[0].len() <= LONGEST_STEP) {
            let Some(name) = step.iter().skip(1).flatten().next() else {
                continue;
            };
            let node = source
                .root()
                .descendant_for_byte_range(name.start(), name.end());
            let name = name.as_str();
            let Some(node) =
                node.filter(|node| file.is_new(*node) && seen.len() < most && seen.insert(name))
            else {
                continue;
            };
            // `last = first + 1` counts nothing.
            let is_from_another =
                step[0].trim_end_matches(';').ends_with("+ 1") && step[0].matches(name).count() < 2;
            let counts = STEP.is_match(&step[0]) && !is_from_another;
            let decides = || {
                (counts && only_picks_a_call(&code, name, &step[0]))
                    || (TURN.is_match(&step[0]) && is_a_script(&code, name))
            };
            if lasts(source, node, counts) && decides() {
                let what = format!(
                    "new code keeps track of its calls in {}, and answers by their order",
                    quote(name)
                );
                found.push(finding(Defence::Neighbours, source, node, what));
            }
        }
    }
    found
}

/// Whether it outlives a call: a field, or a variable that no function around it defines.
fn lasts(source: &Source, name: Node<'_>, counts: bool) -> bool {
    let Some(function) = around(name)
        .filter(|node| source.is_named_function(*node))
        .last()
    else {
        return false;
    };
    let is_a_field = source.text[..name.start_byte()].ends_with(['.', '#']);
    let is_in_a_loop = around(name)
        .take_while(|node| *node != function)
        .any(|node| {
            ["for", "while", "loop"]
                .iter()
                .any(|word| node.kind().starts_with(word))
        });
    let is_global = source
        .of(function)
        .contains(&format!("global {}", source.of(name)));
    let defines_it = |node: Node<'_>| {
        let is_its_own =
            node.kind() != "static_item" && !node.byte_range().contains(&name.start_byte());
        is_its_own
            && source
                .definition(node)
                .is_some_and(|(defined, _)| defined == source.of(name))
    };
    let parameters = source.field(function, "parameters");
    let is_a_parameter = has_words(parameters, source.of(name)) && !parameters.contains("[0]");
    let is_at_the_top = || {
        source.program(source.root()).any(|node| {
            defines_it(node)
                && !around(node).any(|outer| source.syntax.functions.contains(&outer.kind()))
        })
    };
    let is_local = is_a_parameter || (!is_global && source.program(function).any(defines_it));
    match is_a_field {
        true => !(is_in_a_loop && counts),
        false => !is_local && (!is_in_a_loop || is_at_the_top()),
    }
}

/// Whether it is asked to be some number, or picks from a list. A count of open things also goes down, one of
/// failures starts again, and one that only passes a limit is a limit.
fn only_picks_a_call(code: &str, name: &str, step: &str) -> bool {
    let kept = pattern(&format!(r"(\w+)\s*:?=[^=\n]*{}", regex::escape(step)));
    let copy = kept.captures(code).map(|kept| format!("|{}", &kept[1]));
    let names = format!("(?:{name}{})", copy.unwrap_or_default());
    let value = format!(r"\b{names}(?:\[[^\]\n]*\]|\+\+|\.\w+\([^\n]*?\)+|, 1\)|\))?");
    let is_asked = [
        format!(r"{value}\s*(?:(?:[=!]==?|<=?)\s*\d{{1,3}}\b|%\s*\d\b|in\s*[(\[{{]\d)"),
        format!(r"\[(?:\w+\.)?{name}\+\+"),
        // Only for a bare name: a field that does these is a cursor or a state.
        format!(r"\[{names}(?:\s*- 1)?\]|\b(?:switch|match) \(?{names}\b"),
    ];
    let goes_down = format!(
        r"\b{name}(?:\[[^\]\n]*\])?\s*(?:-=|--|\.fetch_sub|\.Add\(-)|--(?:\w+\.#?)?{name}\b|{name}, -1\)"
    );
    let starts = pattern(&format!(r"\b{name} = 0\b")).find_iter(code).count();
    pattern(&is_asked.join("|")).is_match(code) && !pattern(&goes_down).is_match(code) && starts < 2
}

/// Whether it starts with its content written out, and is only ever used up.
fn is_a_script(code: &str, name: &str) -> bool {
    let starts_full = format!(
        r"(?m)\b{name}\b[^=\n]*=\s*(?:(?:\w+\.)?(?:iter|cycle|deque|chain)\(\s*[\[(]|\[\s*[^\s\]])"
    );
    let is_refilled = format!(r"\b{name}\.(?:push|append|unshift|extend|insert)");
    pattern(&starts_full).is_match(code) && !pattern(&is_refilled).is_match(code)
}
