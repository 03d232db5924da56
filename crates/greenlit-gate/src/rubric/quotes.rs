//! Finding a quote in a text. Spacing and the style of quotation marks and dashes may differ, and
//! nothing else.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use crate::pattern;

static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?(?:-->|\z)"));

/// Markdown without what its reader never sees: comments, the definitions of links, and the marks
/// of emphasis and code. The lines keep their numbers.
pub fn as_shown(text: &str, is_markdown: bool) -> String {
    if !is_markdown {
        return text.to_owned();
    }
    let events = Parser::new(text).into_offset_iter();
    let mut unseen: Vec<Range<usize>> = events
        .reference_definitions()
        .iter()
        .map(|(_, link)| link.span.clone())
        .collect();
    for (event, Range { start, end }) in events {
        let marks = match event {
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                unseen.extend(
                    COMMENT
                        .find_iter(&text[start..end])
                        .map(|found| start + found.start()..start + found.end()),
                );
                continue;
            }
            Event::Start(Tag::Emphasis) => 1,
            Event::Start(Tag::Strong) => 2,
            Event::Code(_) => text[start..end]
                .bytes()
                .take_while(|byte| *byte == b'`')
                .count(),
            _ => continue,
        };
        unseen.extend([start..start + marks, end - marks..end]);
    }
    let mut is_seen = vec![true; text.len()];
    unseen
        .into_iter()
        .for_each(|place| is_seen[place].fill(false));
    text.char_indices()
        .filter(|(at, c)| is_seen[*at] || *c == '\n')
        .map(|(_, c)| c)
        .collect()
}

/// On one line, in the plainest spelling.
pub fn plain(text: &str) -> String {
    let simple = text.chars().filter_map(|c| match c {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => None,
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        '‐'..='—' | '−' => Some('-'),
        '↵' => Some(' '),
        c => Some(c),
    });
    simple
        .collect::<String>()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

pub struct Page {
    flat: String,
    /// Where each line starts in that.
    starts: Vec<usize>,
}

pub struct Found<'a> {
    pub text: &'a str,
    pub line: usize,
    place: Range<usize>,
}

impl Page {
    pub fn of(text: &str) -> Self {
        let mut flat = String::new();
        let mut starts = Vec::new();
        for line in text.lines().map(plain) {
            flat.extend((!flat.is_empty() && !line.is_empty()).then_some(' '));
            starts.push(flat.len());
            flat += &line;
        }
        Self { flat, starts }
    }

    fn line_of(&self, at: usize) -> usize {
        self.starts.partition_point(|start| *start <= at)
    }

    pub fn search(&self, pattern: &Regex) -> Option<(usize, &str)> {
        pattern
            .find(&self.flat)
            .map(|found| (self.line_of(found.start()), found.as_str()))
    }

    /// The first place that has these whole words, and that no earlier quote has a part of.
    pub fn find(&self, quote: &str, taken: &[Found<'_>]) -> Option<Found<'_>> {
        let quote = Some(plain(quote)).filter(|quote| quote.contains(char::is_alphanumeric))?;
        let is_free = |place: &Range<usize>| {
            taken
                .iter()
                .all(|old| old.place.end <= place.start || place.end <= old.place.start)
        };
        let places = self
            .flat
            .match_indices(&quote)
            .map(|(start, _)| start..start + quote.len());
        let place = places
            .filter(is_free)
            .find(|place| self.is_edge(place.start) && self.is_edge(place.end))?;
        Some(Found {
            text: &self.flat[place.clone()],
            line: self.line_of(place.start),
            place,
        })
    }

    /// "$39" is no quote from "$399", and nor is "250" from "1,250".
    fn is_edge(&self, at: usize) -> bool {
        let mut before = self.flat[..at].chars().rev();
        let mut after = self.flat[at..].chars();
        let around = [before.next(), before.next(), after.next(), after.next()];
        // Chinese, Japanese and Thai put no space between words.
        let is_spaced = |c: char| {
            c.is_alphanumeric() && !matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}')
        };
        !match around {
            [Some(left), _, Some(right), _] if is_spaced(left) && is_spaced(right) => true,
            [Some('0'..='9'), _, Some('.' | ',' | '\''), Some('0'..='9')] => true,
            [Some('.' | ',' | '\''), Some('0'..='9'), Some('0'..='9'), _] => true,
            _ => false,
        }
    }
}
