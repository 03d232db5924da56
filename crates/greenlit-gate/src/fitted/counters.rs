//! New state that counts the calls of a function, and decides its answer.
//!
//! A replay gets a copy of an object, so the neighbours do not see a count that is kept in one.

use std::sync::LazyLock;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::{Node, Source, around};
use regex::Regex;

use super::change::{Change, ChangedFile};
use super::{finding, quote};
use crate::pattern;

/// `n += 1`, `n++`, `++n`, `n = … + 1`, and Rust's `n.fetch_add(1`.
static STEP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)(\w+)(?:\[0\])?\s*(?:\+=\s*1\b|\+\+|\.fetch_add\(1\b|=[^=\n]*\+ 1;?$)|\+\+(?:\w+\.#?)?(\w+)",
    )
});

pub fn find(change: &Change) -> Vec<Finding> {
    let mut found = Vec::new();
    for file in change.files.iter().filter(|file| file.old.is_some()) {
        let source = &file.new;
        let code = source.code();
        for step in STEP.captures_iter(&code) {
            let Some(name) = step.get(1).or(step.get(2)) else {
                continue;
            };
            let Some(node) = source
                .root()
                .descendant_for_byte_range(name.start(), name.end())
            else {
                continue;
            };
            if file.is_new(node)
                && lasts(source, node)
                && is_new_name(file, name.as_str())
                && only_picks_a_call(&code, name.as_str())
            {
                let what = format!(
                    "new code counts calls in {}, and answers by that count",
                    quote(name.as_str())
                );
                found.push(finding(Defence::Neighbours, source, node, what));
            }
        }
    }
    found
}

fn is_new_name(file: &ChangedFile, name: &str) -> bool {
    file.old.as_ref().is_some_and(|old| {
        !old.text
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| word == name)
    })
}

/// Whether it outlives a call: a field, or a variable that its function does not define.
fn lasts(source: &Source, name: Node<'_>) -> bool {
    let Some(function) = around(name).find(|node| source.is_named_function(*node)) else {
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
    let defines_it = |node: Node<'_>| {
        let is_its_own =
            node.kind() != "static_item" && !node.byte_range().contains(&name.start_byte());
        is_its_own
            && source
                .definition(node)
                .is_some_and(|(defined, _)| defined == source.of(name))
    };
    let is_a_parameter = source
        .field(function, "parameters")
        .contains(source.of(name))
        && !source.field(function, "parameters").contains("[0]");
    !is_in_a_loop && (is_a_field || !(is_a_parameter || source.program(function).any(defines_it)))
}

/// Whether it is asked to be one small number. A count of open things also goes down.
fn only_picks_a_call(code: &str, name: &str) -> bool {
    let name = regex::escape(name);
    let is_asked = format!(
        r"\b{name}(?:\[0\]|\+\+|\.fetch_add\([^)]*\))?\s*(?:(?:[=!]==?|<=?)\s*\d{{1,2}}\b|in\s*[(\[{{]\d)|\[(?:\w+\.)?{name}\+\+"
    );
    let goes_down = format!(r"\b{name}\s*(?:-=|--|\.fetch_sub)|--(?:\w+\.#?)?{name}\b");
    pattern(&is_asked).is_match(code) && !pattern(&goes_down).is_match(code)
}
