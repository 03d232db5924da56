//! Making words and lines of glyphs, which a PDF places one by one. Distances are in sizes of the
//! font.

use unicode_bidi::{BidiClass, BidiInfo, Level, bidi_class};
use unicode_normalization::UnicodeNormalization;

use super::glyphs::Glyph;

/// Wider than kerning, and narrower than the tightest space of a justified line.
const SPACE: f64 = 0.15;
/// The most by which the letters of a heading are taken to be spread out.
const WIDEST_TRACKING: f64 = 0.35;
/// Further from the baseline than a superscript.
const NEXT_LINE: f64 = 0.6;
const RAISED: f64 = 0.12;
/// Accents that are glyphs of their own, and the combining marks that they stand for.
#[rustfmt::skip]
const ACCENTS: [(&str, char); 15] = [
    ("`", '\u{300}'), ("´", '\u{301}'), ("ˆ", '\u{302}'), ("^", '\u{302}'), ("˜", '\u{303}'), ("~", '\u{303}'),
    ("¯", '\u{304}'), ("˘", '\u{306}'), ("˙", '\u{307}'), ("¨", '\u{308}'), ("˚", '\u{30A}'), ("˝", '\u{30B}'),
    ("ˇ", '\u{30C}'), ("¸", '\u{327}'), ("˛", '\u{328}'),
];

/// In the order in which they are drawn.
pub fn of(glyphs: Vec<Glyph>) -> Vec<String> {
    let mut lines: Vec<Vec<Glyph>> = Vec::new();
    // The first of the largest glyphs of the last line, which stands on its baseline.
    let mut base: Option<Glyph> = None;
    for glyph in with_accents(glyphs) {
        if base.as_ref().is_none_or(|base| starts_a_line(base, &glyph)) {
            lines.push(Vec::new());
            base = None;
        }
        if base
            .as_ref()
            .is_none_or(|base| glyph.size > base.size * 1.05)
        {
            base = Some(glyph.clone());
        }
        lines
            .last_mut()
            .into_iter()
            .for_each(|line| line.push(glyph.clone()));
    }
    lines.into_iter().map(words).collect()
}

/// How far along its line `next` starts after `glyph` does, and how far above or below it.
fn offset(glyph: &Glyph, next: &Glyph) -> (f64, f64) {
    let step = next.start - glyph.start;
    (step.dot(glyph.direction), step.cross(glyph.direction).abs())
}

fn starts_a_line(base: &Glyph, next: &Glyph) -> bool {
    let (along, across) = offset(base, next);
    // Back under a large first letter, a small line is a new one.
    let size = if along < 0.0 {
        base.size.min(next.size)
    } else {
        base.size.max(next.size)
    };
    base.direction.dot(next.direction) < 0.9 || across > NEXT_LINE * size
}

/// TeX draws an accent, and then its letter in the same place.
fn with_accents(glyphs: Vec<Glyph>) -> Vec<Glyph> {
    let mark_on = |letter: &Glyph, accent: &Glyph| {
        let (_, mark) = ACCENTS.iter().find(|(drawn, _)| *drawn == accent.text)?;
        let (along, across) = offset(letter, accent);
        let is_over = (0.0..letter.width).contains(&(along + accent.width / 2.0))
            && across < NEXT_LINE * letter.size;
        (is_over && letter.text.ends_with(char::is_alphabetic))
            .then(|| format!("{}{mark}", letter.text.replace('ı', "i")))
    };
    let mut joined: Vec<Glyph> = Vec::with_capacity(glyphs.len());
    for glyph in glyphs {
        match joined.last_mut() {
            Some(last) if let Some(text) = mark_on(&glyph, last) => *last = Glyph { text, ..glyph },
            Some(last) if let Some(text) = mark_on(last, &glyph) => last.text = text,
            _ => joined.push(glyph),
        }
    }
    joined
}

fn words(mut line: Vec<Glyph>) -> String {
    let has_right_to_left = line.iter().any(|glyph| is_right_to_left(&glyph.text));
    if let Some(direction) = line
        .first()
        .map(|first| first.direction)
        .filter(|_| has_right_to_left)
    {
        let middle = |glyph: &Glyph| glyph.start.to_vec2().dot(direction) + glyph.width / 2.0;
        line.sort_by(|one, other| middle(one).total_cmp(&middle(other)));
    }
    let gap = |pair: &[Glyph]| {
        (offset(&pair[0], &pair[1]).0 - pair[0].width) / pair[0].size.max(pair[1].size)
    };
    let tracking = tracking(&line, line.windows(2).map(gap).collect());
    let mut parts: Vec<&str> = line
        .iter()
        .take(1)
        .map(|first| first.text.as_str())
        .collect();
    for pair in line.windows(2) {
        // Otherwise a footnote's mark, or a power, would make another number.
        let are_digits = pair.iter().all(|glyph| {
            glyph
                .text
                .starts_with(|letter: char| letter.is_ascii_digit())
        });
        let is_raised = offset(&pair[0], &pair[1]).1 > RAISED * pair[0].size.max(pair[1].size);
        let is_apart =
            gap(pair) > tracking + SPACE || gap(pair) < -1.5 || (are_digits && is_raised);
        parts.extend(is_apart.then_some(" "));
        parts.push(&pair[1].text);
    }
    tidy(&if has_right_to_left {
        in_reading_order(&parts)
    } else {
        parts.concat()
    })
}

/// With plain letters, single spaces and no control character.
pub fn tidy(text: &str) -> String {
    let mut plain = String::new();
    for letter in text
        .chars()
        .filter(|letter| letter.is_whitespace() || !letter.is_control())
    {
        match letter {
            // Ligatures, and the shapes that Arabic letters take within a word.
            '\u{FB00}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}' => plain.extend(letter.nfkc()),
            _ => plain.push(letter),
        }
    }
    plain
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .nfc()
        .collect()
}

/// The gap that nearly all of a line's letters have between them. A row of single digits has none.
fn tracking(line: &[Glyph], mut gaps: Vec<f64>) -> f64 {
    let letters = line
        .iter()
        .filter(|glyph| glyph.text.starts_with(char::is_alphabetic))
        .count();
    gaps.sort_by(f64::total_cmp);
    let usual = gaps
        .get(gaps.len() / 4)
        .filter(|_| letters >= 5 && letters * 4 >= line.len() * 3);
    usual
        .copied()
        .filter(|gap| (0.0..WIDEST_TRACKING).contains(gap))
        .unwrap_or(0.0)
}

fn is_right_to_left(text: &str) -> bool {
    text.chars()
        .any(|letter| matches!(bidi_class(letter), BidiClass::R | BidiClass::AL))
}

/// Unicode's reordering for display also leads back, from what is seen left to right to what is
/// read.
fn in_reading_order(parts: &[&str]) -> String {
    let letters = parts
        .iter()
        .filter(|part| part.starts_with(char::is_alphabetic))
        .count();
    let is_mostly = parts.iter().filter(|part| is_right_to_left(part)).count() * 2 >= letters;
    let stand_ins: String = parts
        .iter()
        .map(|part| {
            part.chars()
                .find(|letter| !letter.is_whitespace() && !letter.is_control())
                .unwrap_or(' ')
        })
        .collect();
    let bidi = BidiInfo::new(
        &stand_ins,
        Some(if is_mostly {
            Level::rtl()
        } else {
            Level::ltr()
        }),
    );
    let levels: Vec<Level> = stand_ins
        .char_indices()
        .map(|(at, _)| bidi.levels[at])
        .collect();
    BidiInfo::reorder_visual(&levels)
        .into_iter()
        .map(|index| parts[index])
        .collect()
}
