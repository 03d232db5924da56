//! Shares the new text of a paragraph out among its pieces, which keeps each word in the run that
//! formats it.

use std::collections::HashMap;

use super::read::{Paragraph, Piece};
use super::xml::Span;
use crate::diff;

/// From here on, scripts put no spaces between words.
const FIRST_CJK: char = '\u{2E80}';

pub struct Shares {
    /// For a new run at the start.
    pub head: String,
    pub pieces: Vec<String>,
    /// For a new run at the end.
    pub tail: String,
}

pub fn share_out(paragraph: &Paragraph, formats: &[String], text: &str) -> Shares {
    let pieces = &paragraph.pieces;
    let mut shares = Shares {
        head: String::new(),
        pieces: vec![String::new(); pieces.len()],
        tail: String::new(),
    };
    let (old, old_at) = tokens(&paragraph.text);
    let (new, new_at) = tokens(text);
    let pairs = diff::align(&old, &new, |i, j| {
        usize::from(old[i] == new[j] && old[i] != " ")
    });
    let mut from = (0, 0);
    for (i, j) in pairs.into_iter().chain([(old.len(), new.len())]) {
        let replaced = old_at[from.0]..old_at[i];
        let added = &text[new_at[from.1]..new_at[j]];
        if !added.is_empty() {
            let owner = main_piece(overlaps(pieces, replaced.clone()), pieces, formats);
            match owner.or_else(|| piece_to_extend(pieces, replaced.start)) {
                Some(piece) => shares.pieces[piece] += added,
                None if replaced.start == paragraph.text.len() => shares.tail += added,
                None => shares.head += added,
            }
        }
        if i < old.len() {
            for (piece, span) in overlaps(pieces, old_at[i]..old_at[i + 1]) {
                shares.pieces[piece] += &paragraph.text[span];
            }
        }
        from = (i + 1, j + 1);
    }
    shares
}

/// The `rPr` of most of the text outside links.
pub fn main_format<'a>(paragraph: &'a Paragraph, formats: &'a [String]) -> &'a str {
    let pieces = &paragraph.pieces;
    let unlinked = overlaps(pieces, 0..paragraph.text.len())
        .filter(|(piece, _)| pieces[*piece].link.is_none());
    main_piece(unlinked, pieces, formats).map_or(&paragraph.mark_format, |piece| {
        &formats[pieces[piece].format]
    })
}

/// Words and single other characters, with the offset of each and of the end.
fn tokens(text: &str) -> (Vec<&str>, Vec<usize>) {
    let mut offsets = Vec::new();
    let mut in_word = false;
    for (offset, character) in text.char_indices() {
        let is_letter = character.is_alphanumeric() && character < FIRST_CJK;
        if !(in_word && is_letter) {
            offsets.push(offset);
        }
        in_word = is_letter;
    }
    offsets.push(text.len());
    (
        offsets
            .windows(2)
            .map(|ends| &text[ends[0]..ends[1]])
            .collect(),
        offsets,
    )
}

fn overlaps(pieces: &[Piece], span: Span) -> impl Iterator<Item = (usize, Span)> {
    let first = pieces.partition_point(|piece| piece.text.end <= span.start);
    let touched =
        (first..pieces.len()).take_while(move |&index| pieces[index].text.start < span.end);
    touched
        .map(move |index| {
            (
                index,
                pieces[index].text.start.max(span.start)..pieces[index].text.end.min(span.end),
            )
        })
        .filter(|(_, shared)| !shared.is_empty())
}

/// The first piece in the format that covers most of the spans.
fn main_piece(
    spans: impl Iterator<Item = (usize, Span)>,
    pieces: &[Piece],
    formats: &[String],
) -> Option<usize> {
    let mut totals = HashMap::new();
    for (index, span) in spans {
        totals
            .entry((&formats[pieces[index].format], pieces[index].link))
            .or_insert((index, 0))
            .1 += span.len();
    }
    totals
        .into_values()
        .max_by_key(|&(index, length)| (length, std::cmp::Reverse(index)))
        .map(|(index, _)| index)
}

/// Added words join the piece before them, unless they would lengthen a link or they start a column
/// after a tab.
fn piece_to_extend(pieces: &[Piece], at: usize) -> Option<usize> {
    let before = Some(pieces.partition_point(|piece| piece.text.end < at)).filter(|_| at > 0);
    let after = Some(pieces.partition_point(|piece| piece.text.end <= at))
        .filter(|&index| index < pieces.len());
    let unlinked = |index: Option<usize>| index.filter(|&index| pieces[index].link.is_none());
    let word_before = unlinked(before).filter(|&index| !pieces[index].is_gap);
    word_before
        .or(unlinked(after))
        .or(unlinked(before))
        .or(after.and(before))
}
