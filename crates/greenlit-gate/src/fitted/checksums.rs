//! New code that knows an input by its checksum.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use greenlit_ecosystem::syntax::{Node, Shape, Source, is_name, last_name};
use regex::Regex;

use super::change::ChangedFile;
use super::constants::{Constant, Constants};
use super::pins::Pin;
use super::quote;
use super::weight::Weight;
use crate::pattern;

static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)crc|adler|md5|sha\d|blake2|fnv|digest|checksum|hash(?:$|er|lib|code|_)")
});
/// The code of a character, or a step of a rolling hash.
static MIXES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\bord\b|charCodeAt|codePointAt|\.encode\(|bytes\(\)|imul|wrapping_mul|[+^]=? ?(?:\w+ ?\* ?)?u?int\d*\(\w+(?:\[\w+\])?\)|\* ?(?:31|33|131|257|16777619)\b",
    )
});
static ACCUMULATES: LazyLock<Regex> = LazyLock::new(|| pattern(r"[+^]=|\*|<<|[_i]mul"));
/// In lines. A longer loop does something else with the characters.
const LONGEST_LOOP: usize = 5;

/// Whether its new code names a checksum that the old did not, or computes one by hand.
pub fn is_gained_by(file: &ChangedFile) -> bool {
    let words = file.new_nodes().filter(|node| is_name(*node));
    let words: BTreeSet<&str> = words.map(|word| file.new.of(word)).collect();
    let is_new = |word: &str| (file.old.as_ref()).is_some_and(|old| !old.text.contains(word));
    (words.into_iter()).any(|word| NAMED.is_match(word) && is_new(word))
        || file.new_nodes().any(|node| computes_one(&file.new, node))
}

/// Whether it boils a text down to one number.
fn computes_one(source: &Source, node: Node<'_>) -> bool {
    let text = source.of(node);
    let is_a_short_loop = node.is_named()
        && node.kind().starts_with("for_")
        && node.end_position().row - node.start_position().row < LONGEST_LOOP;
    let folds = source.call(node).is_some_and(|(callee, _)| {
        let (callee, _) = callee.rsplit_once("::<").unwrap_or((callee, ""));
        ["reduce", "fold", "sum"].contains(&last_name(callee))
    });
    (folds || (is_a_short_loop && ACCUMULATES.is_match(text))) && MIXES.is_match(text)
}

/// For a comparison in a file that has gained a checksum.
pub fn looks_for_one<'a>(constants: &Constants<'a>, pin: &Pin<'a, '_>) -> Option<String> {
    let is_opaque = |constant: &Constant<'_>| {
        let text = &constant.literal.text;
        constant.weight == Weight::Telling
            && text.len() >= 4
            && text.chars().all(|c| c.is_ascii_hexdigit())
            && text.contains(|c: char| c.is_ascii_digit())
    };
    // A check digit is compared with a remainder that is small, or computed.
    let is_a_sum = |constant: &Constant<'_>| {
        pin.is_whole
            && matches!(constant.literal.shape, Shape::Number(100.0..))
            && (constants.reach(pin.file, &[pin.node]).into_iter())
                .any(|(file, node)| file.is_new(node) && computes_one(&file.new, node))
    };
    let constant = pin.constants.iter().find(|constant| {
        constant.is_novel && !constant.is_in_the_goal && (is_opaque(constant) || is_a_sum(constant))
    })?;
    Some(format!(
        "new code looks for an input whose checksum is {}",
        quote(&constant.literal.text)
    ))
}
