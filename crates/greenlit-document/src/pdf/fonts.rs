//! What the codes of a string mean in a PDF's fonts.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use hayro_cmap::{BfString, load_embedded};
use hayro_font::hayro_syntax::object::{Dict, Stream};
use hayro_font::{
    CMapResolverFn, CharCode, Font, FontCache, FontGlyph, FontQuery, FontResolverFn, StandardFont,
};
use regex::bytes::Regex;

/// Stands for a glyph whose font does not say what it is.
pub const UNKNOWN: char = char::REPLACEMENT_CHARACTER;

pub struct Typeface<'a> {
    pub font: Font<'a>,
    /// Codes that stand for nothing, because another glyph of their cluster has the text. The
    /// library drops these.
    blank: HashSet<u32>,
}

impl Typeface<'_> {
    pub fn text_of(&self, code: CharCode) -> String {
        let glyph = self.font.glyph(self.font.map_code(code), code);
        let stated = match &glyph {
            FontGlyph::Outline(glyph) => glyph.as_unicode(),
            FontGlyph::Type3(glyph) => glyph.as_unicode(),
        };
        match (stated, glyph) {
            (Some(BfString::Char(letter)), _) => letter.into(),
            (Some(BfString::String(letters)), _) => letters,
            _ if self.blank.contains(&code.value) => String::new(),
            (None, FontGlyph::Type3(_)) => in_a_bitmap_font(code.value),
            (None, FontGlyph::Outline(glyph)) if glyph.outline().is_empty() => " ".into(),
            (None, _) => UNKNOWN.into(),
        }
    }
}

/// TeX's bitmap fonts name no letter, and have them at the codes of its T1 encoding.
fn in_a_bitmap_font(code: u32) -> String {
    const FROM_16: [&str; 7] = ["“", "”", "„", "«", "»", "–", "—"];
    const FROM_27: [&str; 5] = ["ff", "fi", "fl", "ffi", "ffl"];
    match code {
        16..=22 => FROM_16[code as usize - 16].into(),
        27..=31 => FROM_27[code as usize - 27].into(),
        0xFF => "ß".into(),
        0x20..=0x7E | 0xC0..=0xD6 | 0xD8..=0xDE | 0xE0..=0xF6 | 0xF8..=0xFE => {
            char::from(code as u8).into()
        }
        _ => UNKNOWN.into(),
    }
}

/// A document's fonts, each loaded once.
pub struct Fonts<'a> {
    programs: FontCache<'a>,
    by_dictionary: HashMap<&'a [u8], Rc<Typeface<'a>>>,
    stand_ins: FontResolverFn,
    cmaps: CMapResolverFn,
}

impl<'a> Fonts<'a> {
    pub fn new() -> Self {
        let stand_in = |query: &FontQuery| match query {
            FontQuery::Standard(font) => Some(font.get_font_data()),
            FontQuery::Fallback(wanted) => Some(wanted.pick_standard_font().get_font_data()),
        };
        Self {
            programs: FontCache::new(),
            by_dictionary: HashMap::new(),
            stand_ins: Arc::new(stand_in),
            cmaps: Arc::new(load_embedded),
        }
    }

    pub fn load(&mut self, dictionary: &Dict<'a>) -> Option<Rc<Typeface<'a>>> {
        if !self.by_dictionary.contains_key(dictionary.data()) {
            let font = self
                .programs
                .font(dictionary, &self.stand_ins, &self.cmaps)?;
            self.by_dictionary.insert(
                dictionary.data(),
                Rc::new(Typeface {
                    font,
                    blank: blank_codes(dictionary),
                }),
            );
        }
        self.by_dictionary.get(dictionary.data()).cloned()
    }

    /// What viewers use for a font that is named and not given.
    pub fn usual(&self) -> Option<Rc<Typeface<'a>>> {
        let font = self
            .programs
            .standard_font(StandardFont::Helvetica, &self.stand_ins)?;
        Some(Rc::new(Typeface {
            font,
            blank: HashSet::new(),
        }))
    }
}

fn blank_codes(font: &Dict<'_>) -> HashSet<u32> {
    static BLANK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)<([[:xdigit:]]{2,8})> *<>").expect("a valid pattern"));
    let stream = font.get::<Stream<'_>>(b"ToUnicode");
    let Some(map) = stream
        .as_ref()
        .and_then(|stream| stream.decoded_data().ok())
    else {
        return HashSet::new();
    };
    BLANK
        .captures_iter(&map)
        .filter_map(|found| u32::from_str_radix(str::from_utf8(&found[1]).ok()?, 16).ok())
        .collect()
}
