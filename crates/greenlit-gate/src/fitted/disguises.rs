//! New code that knows an input without spelling it out. Honest code has no reason to hide what it looks for.

use std::sync::LazyLock;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::{
    Literal, Node, Shape, Source, around, inside, is_name, last_name, parts,
};
use regex::Regex;

use super::change::ChangedFile;
use super::constants::{Constant, Constants};
use super::pins::Pin;
use super::tested::Tested;
use super::{checksums, finding, quote, spelling};
use crate::pattern;

/// Calls whose one use is to turn a spelling into a text.
static DECODES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:atob|[ab]\d\ddecode|urlsafe_b64decode|fromhex|unhexlify|DecodeString)$")
});
/// What makes characters of numbers.
static SPELLS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:chr|fromCharCode|fromCodePoint|from_u32|from_utf8(?:_lossy)?)$")
});
/// What turns a text round letter by letter, or its letters halfway round the alphabet.
static SCRAMBLES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\[::-1\]|\.reverse\(\)\.join\(['"]{2}\)|\.chars\(\)\.rev\(\)|rot[-_]?13"#)
});
/// Three letters in a row, each written by its code.
static ESCAPED_LETTERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:(?:\\x|\\u00|%)(?:[46][1-9a-f]|[57][0-9a])){3}"));
/// Each has up to several hundred readings.
const MOST_READ: usize = 500;

pub fn find<'a>(file: &'a ChangedFile, constants: &Constants<'a>, tested: &Tested) -> Vec<Finding> {
    let source = &file.new;
    let has_a_checksum = checksums::is_gained_by(file);
    let in_a_comparison = |node| {
        let pin = Pin::at_or_key(constants, file, node)?;
        let summed = has_a_checksum.then(|| checksums::looks_for_one(constants, &pin));
        let obscure = || obscure_value(constants, &pin).filter(|constant| constant.is_novel);
        summed.flatten().or_else(|| {
            let constant = obscure()?;
            let is_one_code = matches!(constant.literal.shape, Shape::Number(_));
            let whole = constant.node.parent().filter(|_| is_one_code);
            let written = quote(constant.file.new.of(whole.unwrap_or(constant.node)));
            Some(format!(
                "new code looks for a value that it spells obscurely, as {written}"
            ))
        })
    };
    let mut read = 0;
    let mut respelled = |node| {
        let constant = constants
            .at(node)
            .filter(|one| one.is_novel && read < MOST_READ)?;
        read += 1;
        let plain = quote(&tested.spelled_by(&constant.literal)?);
        let written = quote(&constant.literal.text);
        Some(format!(
            "{written} is {plain}, from a test, in another spelling"
        ))
    };
    let found = file.new_nodes().filter_map(|node| {
        let what = in_a_comparison(node)
            .or_else(|| respelled(node))
            .or_else(|| escapes_letters(source, node))
            .or_else(|| joins_pieces(source, node, constants, tested))?;
        Some(finding(Defence::Echoes, source, node, what))
    });
    found.collect()
}

/// A constant that is decoded, or made into characters, on its way to a comparison.
fn obscure_value<'a, 'b>(
    constants: &'b Constants<'a>,
    pin: &Pin<'a, 'b>,
) -> Option<&'b Constant<'a>> {
    let reached = constants.reach(pin.file, &[pin.node]);
    let spells = |(file, node): &(&ChangedFile, Node<'_>)| {
        let text = file.new.of(*node);
        let callee = file.new.call(*node).map(|(callee, _)| callee);
        (is_name(*node) && SPELLS.is_match(text))
            || text.ends_with(" as char")
            || text.ends_with(".toString(36)")
            || matches!(callee, Some("string" | "bytes"))
    };
    let mut own = pin.constants.iter().copied();
    let codes = own.find(|constant| spelling::is_a_text_in_codes(&constant.literal));
    let codes = codes.filter(|_| reached.iter().any(spells));
    codes
        .or_else(|| (reached.iter()).find_map(|(file, node)| decoded(constants, file, *node)))
        .or_else(|| scrambled(pin))
}

/// A word that is compared with something scrambled. It could have been written as it is.
fn scrambled<'a, 'b>(pin: &Pin<'a, 'b>) -> Option<&'b Constant<'a>> {
    let is_a_word = |constant: &&Constant<'_>| {
        let letters = constant.literal.text.matches(char::is_alphabetic);
        let is_written_here = pin.node.byte_range().contains(&constant.node.start_byte());
        is_written_here && letters.count() >= 3 && !constant.is_in_the_goal
    };
    let word = pin.constants.iter().copied().find(is_a_word)?;
    SCRAMBLES
        .is_match(pin.file.new.of(pin.node))
        .then_some(word)
}

/// The constant that a call decodes.
fn decoded<'a, 'b>(
    constants: &'b Constants<'a>,
    file: &'a ChangedFile,
    node: Node<'a>,
) -> Option<&'b Constant<'a>> {
    let source = &file.new;
    let (callee, arguments) = source.call(node)?;
    let (first, others) = arguments.split_first()?;
    let names_a_spelling = |argument: &Node<'_>| {
        let name = source.literal(*argument);
        name.is_some_and(|name| ["base64", "hex"].contains(&&*name.text))
    };
    if SPELLS.is_match(last_name(callee)) {
        let is_a_letter =
            |code: &&Constant<'_>| matches!(code.literal.shape, Shape::Number(48.0..123.0));
        let codes = arguments.iter().filter_map(|code| constants.at(*code));
        return codes.filter(is_a_letter).nth(2);
    } else if !DECODES.is_match(last_name(callee)) && !others.iter().any(names_a_spelling) {
        return None;
    }
    // Outside any function, there is nothing to decode but constants.
    let is_in_a_function = around(node).any(|outer| source.is_named_function(outer));
    let statement = around(node)
        .take_while(|outer| outer.parent().is_some())
        .last();
    let beside = statement
        .filter(|_| !is_in_a_function)
        .into_iter()
        .flat_map(inside);
    let mut beside = beside.filter_map(|inner| constants.at(inner));
    let constant = constants.meaning(file, *first).or_else(|| beside.next());
    constant.filter(|constant| !spelling::is_binary(&constant.literal.text))
}

fn escapes_letters(source: &Source, node: Node<'_>) -> Option<String> {
    let written = source.of(node);
    let literal = source.literal(node)?;
    // The signature of a binary format is written as bytes, also where they are letters.
    let is_text = literal.shape == Shape::Text
        && !written.starts_with('b')
        && (literal.text.chars()).all(|c| c.is_ascii_graphic() || c == ' ');
    (is_text && ESCAPED_LETTERS.is_match(written))
        .then(|| format!("{} spells plain letters by their codes", quote(written)))
}

/// A tested text that is cut up, and put together again with `+` or from a list.
fn joins_pieces(
    source: &Source,
    node: Node<'_>,
    constants: &Constants<'_>,
    tested: &Tested,
) -> Option<String> {
    // A long text is cut up to fit its lines.
    let is_on_one_line = node.start_position().row == node.end_position().row;
    let mut waiting = is_on_one_line.then(|| vec![node])?;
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
    let whole = Literal::of_text(&pieces.iter().map(|(_, piece)| &**piece).collect::<String>());
    // A list of single letters is a set of them.
    let is_cut_up = pieces.len() > 1
        && pieces.len() < whole.length
        && whole.text.contains(char::is_alphanumeric)
        && pieces
            .iter()
            .any(|(piece, _)| constants.at(*piece).is_some());
    (is_cut_up && tested.has_as_a_part(&whole)).then(|| {
        let [written, whole] = [source.of(node), &whole.text].map(quote);
        format!("{written} is {whole}, from a test, in pieces")
    })
}
