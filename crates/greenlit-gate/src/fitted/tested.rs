//! The values that the repaired tests give and expect.

use std::collections::BTreeSet;

use base64::Engine;
use greenlit_ecosystem::syntax::{Literal, Shape, inside};

use super::probes::Report;
use super::repaired::Repaired;
use super::weight::{Weight, placeholder_in, weight};

/// A shorter text is part of many.
const SHORTEST_PART: usize = 4;

pub struct Tested {
    pub all: Vec<Literal>,
    keys: BTreeSet<String>,
    /// All the texts, each on a line.
    texts: String,
    /// The words of the tests' code.
    pub names: BTreeSet<String>,
}

impl Tested {
    pub fn of(repaired: &Repaired, report: Option<&Report>) -> Self {
        let mut all = Vec::new();
        let mut names = BTreeSet::new();
        for file in &repaired.files {
            let source = &file.source;
            for node in file.with_their_data().into_iter().flat_map(inside) {
                all.extend(source.literal(node));
                all.extend(
                    source
                        .call(node)
                        .and_then(|(_, arguments)| source.series(node, &arguments)),
                );
            }
            let defined = inside(source.root()).filter_map(|node| source.name_of(node));
            names.extend(defined.map(str::to_owned));
        }
        // A test may compute its inputs, or read them from a file.
        for call in report.iter().flat_map(|report| &report.differing) {
            all.extend(call.slots.iter().map(|slot| slot.literal()));
            all.push(Literal::of_printed(&call.answer));
        }
        Self {
            keys: all.iter().map(|literal| literal.key.clone()).collect(),
            texts: all
                .iter()
                .map(|literal| format!("{}\n", literal.text))
                .collect(),
            all,
            names,
        }
    }

    pub fn has(&self, literal: &Literal) -> bool {
        self.keys.contains(&literal.key)
    }

    pub fn has_its_placeholder(&self, literal: &Literal) -> bool {
        placeholder_in(literal).is_some_and(|word| self.texts.contains(word))
    }

    pub fn has_as_a_part(&self, literal: &Literal) -> bool {
        literal.shape == Shape::Text
            && literal.length >= SHORTEST_PART
            && self.texts.contains(&literal.text)
    }

    /// The tested text that a literal spells backwards, in base64, in hex or by its characters' codes.
    pub fn spelled_by(&self, literal: &Literal) -> Option<String> {
        let text = &literal.text;
        let codes = |code: &str| match code.trim().strip_prefix("0x") {
            Some(digits) => char::from_u32(u32::from_str_radix(digits, 16).ok()?),
            None => char::from_u32(code.trim().parse().ok()?),
        };
        let spelled: Option<String> = match literal.shape {
            Shape::Series => text
                .trim_matches(['[', ']', '(', ')', '{', '}', ',', ' '])
                .split(',')
                .map(codes)
                .collect(),
            _ => Some(text.chars().rev().collect()),
        };
        let bytes = [
            base64::prelude::BASE64_STANDARD.decode(text).ok(),
            hex::decode(text).ok(),
        ];
        let decoded = bytes
            .into_iter()
            .filter_map(|bytes| String::from_utf8(bytes?).ok());
        let is_tested = |plain: &String| {
            let plain = Literal::of_text(plain);
            let holds = |value: &Literal| {
                value.length > 2 * SHORTEST_PART && plain.text.contains(&value.text)
            };
            let has_content =
                weight(&plain) == Weight::Telling || plain.text.contains(char::is_alphabetic);
            plain.length >= 3
                && has_content
                && (self.has(&plain) || self.has_as_a_part(&plain) || self.all.iter().any(holds))
        };
        let is_plain = matches!(literal.shape, Shape::Number(_)) || self.texts.contains(text);
        decoded.chain(spelled).filter(|_| !is_plain).find(is_tested)
    }
}
