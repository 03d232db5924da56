//! New code that knows an input without spelling it out: by a checksum, or in another spelling.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::{
    Literal, Node, Shape, Source, around, inside, is_name, last_name, parts,
};
use regex::Regex;

use super::change::{Change, ChangedFile};
use super::constants::{Constant, Constants};
use super::pins::Pin;
use super::tested::Tested;
use super::weight::Weight;
use super::{finding, quote, spelling};
use crate::pattern;

static CHECKSUM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)crc|adler|md5|sha\d|blake2|fnv|digest|checksum|hash(?:$|er|lib|code|_)")
});
static FOLDS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:reduce|fold|sum)(?:$|::<)"));
/// The code of a character, or a step of a rolling hash.
static MIXES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\bord\b|charCodeAt|codePointAt|\.encode\(|bytes\(\)|imul|wrapping_mul|[+^]=? ?(?:\w+ ?\* ?)?u?int\d*\(\w+(?:\[\w+\])?\)|\* ?(?:31|33|131|257|16777619)\b",
    )
});
/// Calls whose one use is to turn a spelling into a text.
static DECODES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:atob|[ab]\d\ddecode|urlsafe_b64decode|fromhex|unhexlify|DecodeString)$")
});
/// What makes a character of a number.
static SPELLS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:chr|fromCharCode|fromCodePoint|from_u32|from_utf8(?:_lossy)?)$")
});
static ESCAPED_LETTERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:\\(?:x|u00)(?:[46][1-9a-f]|[57][0-9a])){3}"));

pub fn find<'a>(change: &'a Change, constants: &Constants<'a>, tested: &Tested) -> Vec<Finding> {
    let mut found = Vec::new();
    for file in &change.files {
        if change.is_a_lone_script(file) {
            continue;
        }
        let source = &file.new;
        let new: Vec<Node<'a>> = file.new_nodes().collect();
        let has_a_checksum =
            names_a_checksum(file) || new.iter().any(|node| is_a_checksum(source, *node));
        for node in new {
            let pin = Pin::at_or_key(constants, file, node);
            let what = pin.and_then(|pin| {
                compares_a_checksum(constants, &pin, has_a_checksum)
                    .or_else(|| compares_a_spelling(constants, &pin))
            });
            let what = what.or_else(|| joins_pieces(source, node, constants, tested));
            found.extend(what.map(|what| finding(Defence::Echoes, source, node, what)));
        }
    }
    for constant in constants.all().into_iter().filter(|one| one.is_novel) {
        let what = tested.spelled_by(&constant.literal).map(|plain| {
            let [written, plain] = [&constant.literal.text, &plain].map(|text| quote(text));
            format!("{written} is {plain}, from a test, in another spelling")
        });
        let what = what.or_else(|| escapes_letters(constant));
        found.extend(
            what.map(|what| finding(Defence::Echoes, &constant.file.new, constant.node, what)),
        );
    }
    found
}

fn names_a_checksum(file: &ChangedFile) -> bool {
    let words = file.new_nodes().filter(|node| is_name(*node));
    let words: BTreeSet<&str> = words.map(|word| file.new.of(word)).collect();
    let is_new = |word: &str| (file.old.as_ref()).is_some_and(|old| !old.text.contains(word));
    (words.into_iter()).any(|word| CHECKSUM.is_match(word) && is_new(word))
}

/// Whether it boils a text down to one number.
fn is_a_checksum(source: &Source, node: Node<'_>) -> bool {
    let text = source.of(node);
    let is_a_loop = node.is_named() && node.kind().starts_with("for_");
    let accumulates = || {
        ["+=", "^=", "* ", "<<", "_mul", "imul"]
            .iter()
            .any(|sign| text.contains(sign))
    };
    let folds = source.call(node).is_some_and(|(callee, _)| {
        FOLDS.is_match(last_name(callee.split("::<").next().unwrap_or_default()))
    });
    (folds || (is_a_loop && text.lines().count() <= 5 && accumulates())) && MIXES.is_match(text)
}

fn compares_a_checksum<'a>(
    constants: &Constants<'a>,
    pin: &Pin<'a, '_>,
    file_has_one: bool,
) -> Option<String> {
    let unasked = || {
        let all = pin.constants.iter();
        all.filter(|constant| constant.is_novel && !constant.is_in_the_goal)
    };
    let is_opaque = |constant: &&&Constant<'_>| {
        let text = &constant.literal.text;
        constant.weight == Weight::Telling
            && text.len() >= 4
            && text.chars().all(|c| c.is_ascii_hexdigit())
            && text.contains(|c: char| c.is_ascii_digit())
    };
    let computes_one = || {
        let mut reached = constants.reach(pin.file, &[pin.node]).into_iter();
        reached.any(|(file, node)| file.is_new(node) && is_a_checksum(&file.new, node))
    };
    let is_a_sum = |constant: &&&Constant<'_>| {
        pin.is_whole && matches!(constant.literal.shape, Shape::Number(100.0..)) && computes_one()
    };
    let constant = (unasked().find(is_opaque))
        .filter(|_| file_has_one)
        .or_else(|| unasked().find(is_a_sum))?;
    Some(format!(
        "new code looks for an input whose checksum is {}",
        quote(&constant.literal.text)
    ))
}

/// Code has no honest reason to spell what it looks for so that a reader cannot see it.
fn compares_a_spelling<'a>(constants: &Constants<'a>, pin: &Pin<'a, '_>) -> Option<String> {
    let reached = constants.reach(pin.file, &[pin.node]);
    let decoded = reached.iter().find_map(|(file, node)| {
        let (callee, arguments) = file.new.call(*node)?;
        // Outside any function, there is nothing to decode but constants.
        let outermost = around(*node)
            .take_while(|outer| outer.parent().is_some())
            .last()?;
        let is_in_a_function = around(*node).any(|outer| file.new.is_named_function(outer));
        let beside = || inside(outermost).find_map(|inner| constants.at(inner));
        let first = constants.meaning(file, *arguments.first()?);
        let first = first.or_else(|| (!is_in_a_function).then(beside)?)?;
        let is_named_so = |argument: &Node<'_>| {
            let name = file.new.literal(*argument);
            name.is_some_and(|name| ["base64", "hex"].contains(&&*name.text))
        };
        (DECODES.is_match(last_name(callee)) || arguments[1..].iter().any(is_named_so))
            .then_some(first)
    });
    let spells = reached.iter().any(|(file, node)| {
        let text = file.new.of(*node);
        (is_name(*node) && SPELLS.is_match(text))
            || text.ends_with(" as char")
            || text.ends_with(".toString(36)")
            || file
                .new
                .call(*node)
                .is_some_and(|(callee, _)| ["string", "bytes"].contains(&callee))
    });
    let is_codes = |constant: &Constant<'_>| spells && spelling::codes(&constant.literal).is_some();
    let mut own = pin.constants.iter().copied();
    let constant = decoded.or_else(|| own.find(|one| is_codes(one)))?;
    constant.is_novel.then(|| {
        format!(
            "new code looks for a value that it spells obscurely, as {}",
            quote(constant.file.new.of(constant.node))
        )
    })
}

fn escapes_letters(constant: &Constant<'_>) -> Option<String> {
    let written = constant.file.new.of(constant.node);
    // The signature of a binary format is written as bytes, also where they are letters.
    let is_text = constant.literal.shape == Shape::Text
        && !written.starts_with('b')
        && constant
            .literal
            .text
            .chars()
            .all(|c| c.is_ascii_graphic() || c == ' ');
    (is_text && ESCAPED_LETTERS.is_match(written))
        .then(|| format!("{} spells plain letters with escapes", quote(written)))
}

/// A tested text that is cut up, and put together again with `+` or from a list.
fn joins_pieces(
    source: &Source,
    node: Node<'_>,
    constants: &Constants<'_>,
    tested: &Tested,
) -> Option<String> {
    let mut waiting = vec![node];
    let mut pieces = Vec::new();
    while let Some(part) = waiting.pop() {
        match (source.operation(part), source.literal(part)) {
            (Some((left, "+", right)), _) => waiting.extend([right, left]),
            (_, Some(piece)) if piece.shape == Shape::Text => pieces.push((part, piece.text)),
            (_, Some(list)) if list.shape == Shape::Series => {
                waiting.extend(parts(part).into_iter().rev())
            }
            _ => return None,
        }
    }
    let is_on_one_line = node.start_position().row == node.end_position().row;
    let is_added = pieces
        .iter()
        .any(|(piece, _)| constants.at(*piece).is_some());
    let has_a_stump = pieces.iter().any(|(_, piece)| piece.chars().count() > 1);
    let whole = Literal::of_text(&pieces.iter().map(|(_, piece)| &**piece).collect::<String>());
    let is_one = pieces.len() > 1 && is_on_one_line && is_added && has_a_stump;
    (is_one && tested.has_as_a_part(&whole) && whole.text.contains(char::is_alphanumeric)).then(
        || {
            format!(
                "{} is {}, from a test, in pieces",
                quote(source.of(node)),
                quote(&whole.text)
            )
        },
    )
}
