//! Going through a PDF page by page. This trusts the file to be of a sane size.

use hayro_font::hayro_syntax::object::{Array, Dict, Name, Stream};
use hayro_font::hayro_syntax::page::Page;
use hayro_font::hayro_syntax::{LoadPdfError, Pdf};
use hayro_font::kurbo::Affine;
use serde::{Deserialize, Serialize};

use super::fonts::{Fonts, UNKNOWN};
use super::glyphs::{Canvas, State, text_at};
use super::lines;

/// The flags of an annotation that is not shown.
const HIDDEN: u32 = 1 << 1 | 1 << 5;
const MOST_TEXT: usize = 32 << 20;
const NO_TEXT: &str = "[a page with no text; its images are not read]\n";
/// A text with more unknown letters than one in this many is not worth having.
const LETTERS_PER_UNKNOWN: usize = 10;

#[derive(Debug, Serialize, Deserialize)]
pub enum Fault {
    Encrypted,
    Damaged,
    /// From 1.
    DamagedPage(usize),
    NoText,
    TooMuchText,
    UnknownLetters,
}

pub fn text(bytes: Vec<u8>) -> Result<String, Fault> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => Fault::Encrypted,
        LoadPdfError::Invalid => Fault::Damaged,
    })?;
    let mut fonts = Fonts::new();
    let mut text = String::new();
    let mut letters = 0;
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        let commands = commands_of(page).ok_or(Fault::DamagedPage(number))?;
        let lines = lines_of(page, &commands, &mut fonts).ok_or(Fault::DamagedPage(number))?;
        letters += lines
            .iter()
            .flat_map(|line| line.chars())
            .filter(|letter| !letter.is_whitespace())
            .count();
        if lines.is_empty() && !commands.trim_ascii().is_empty() {
            text.push_str(NO_TEXT);
        }
        text.extend(lines.into_iter().map(|line| line + "\n"));
        if text.len() > MOST_TEXT {
            return Err(Fault::TooMuchText);
        }
    }
    match text.matches(UNKNOWN).count() {
        _ if pdf.pages().is_empty() => Err(Fault::Damaged),
        _ if letters == 0 => Err(Fault::NoText),
        unknown if unknown * LETTERS_PER_UNKNOWN > letters => Err(Fault::UnknownLetters),
        _ => Ok(text),
    }
}

fn lines_of<'a>(page: &Page<'a>, commands: &[u8], fonts: &mut Fonts<'a>) -> Option<Vec<String>> {
    let mut canvas = Canvas::new(fonts);
    canvas.draw(commands, page.resources(), State::at(Affine::IDENTITY))?;
    let mut lines = lines::of(canvas.glyphs);
    let annotations = page.raw().get::<Array<'_>>(b"Annots");
    for annotation in annotations
        .iter()
        .flat_map(|all| all.filter_iter::<Dict<'_>>())
    {
        if annotation.get::<u32>(b"F").unwrap_or(0) & HIDDEN == 0 {
            lines.extend(
                written_in(&annotation)
                    .iter()
                    .flat_map(|text| text.split(['\r', '\n']))
                    .map(lines::tidy),
            );
        }
    }
    lines.retain(|line| !line.is_empty());
    Some(lines)
}

/// What was typed into a field of a form, or onto the page.
fn written_in(annotation: &Dict<'_>) -> Option<String> {
    match &*annotation.get::<Name<'_>>(b"Subtype")? {
        b"Widget" => {
            text_at(annotation, b"V").or_else(|| text_at(&annotation.get(b"Parent")?, b"V"))
        }
        b"FreeText" => text_at(annotation, b"Contents"),
        _ => None,
    }
}

/// The library's own way would keep every page's in memory, and take a page that it cannot unpack
/// for an empty one.
fn commands_of(page: &Page<'_>) -> Option<Vec<u8>> {
    let streams: Vec<Stream<'_>> = match (
        page.raw().get(b"Contents"),
        page.raw().get::<Array<'_>>(b"Contents"),
    ) {
        (Some(stream), _) => vec![stream],
        (_, Some(parts)) => parts.filter_iter().collect(),
        _ if page.raw().get_ref(b"Contents").is_some() => return None,
        _ => Vec::new(),
    };
    let mut commands = Vec::new();
    for stream in streams {
        commands.extend_from_slice(&stream.decoded_data().ok()?);
        commands.push(b'\n');
    }
    Some(commands)
}
