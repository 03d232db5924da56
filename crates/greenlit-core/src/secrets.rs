//! Recognising secrets, by their value or by their shape, and keeping them out of records.

mod files;
mod spellings;
mod stand_ins;
mod values;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

pub use self::files::{InFile, in_file, is_named_for_secrets};
pub use self::stand_ins::StandIns;
pub use self::values::in_variable;

/// Shorter values turn up in ordinary text by chance.
const SHORTEST: usize = 8;
/// Longer values are matched piece by piece, which bounds what a stream has to hold back.
pub const LONGEST: usize = 4096;
/// An escape can make six bytes of one.
const LONGEST_PIECE: usize = LONGEST / 6;
/// Of a very long value, only so many pieces are also known in their encodings.
const PIECES_ENCODED: usize = 100;
/// The widths at which encoders break their output: 60 for `xxd -p`, 64 for `openssl` and 76 for
/// `base64`, say.
const WRAPPED_WIDTHS: RangeInclusive<usize> = 48..=128;
const MASK: &str = "[redacted]";

const SHAPES: &str = concat!(
    r"(?-u)\b(?:sk-[A-Za-z0-9_-]{20,400}|[sr]k_live_[A-Za-z0-9]{16,200}|gh[pousr]_[A-Za-z0-9]{20,255}",
    r"|github_pat_[A-Za-z0-9_]{20,255}|glpat-[A-Za-z0-9_-]{20,255}|xox[abeprs]-[A-Za-z0-9-]{10,255}",
    r"|(?:AKIA|ASIA)[0-9A-Z]{16}\b|AIza[A-Za-z0-9_-]{35}|npm_[A-Za-z0-9]{36}|pypi-AgE[A-Za-z0-9_-]{20,400}",
    r"|greenlit_(?:panel_)?[0-9a-f]{64}|hf_[A-Za-z0-9]{30,100})|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----",
);
static SHAPED: LazyLock<Regex> = LazyLock::new(|| Regex::new(SHAPES).expect("a valid pattern"));

/// What the panel's token starts with.
pub const PANEL_TOKEN: &str = "greenlit_panel_";

pub fn holds_panel_token(text: &[u8]) -> bool {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("{PANEL_TOKEN}[0-9a-f]{{64}}")).expect("a valid pattern")
    });
    TOKEN.is_match(text)
}

/// Where the text holds something shaped like a well-known service's key.
pub fn key_shaped(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    // A name such as `sk-learn-pipeline-clean-up` has the prefix, but not the look of random text.
    let is_words = |key: &[u8]| {
        key.split(|byte| *byte == b'-')
            .all(|word| word.len() < 16 && word.iter().all(u8::is_ascii_lowercase))
    };
    SHAPED
        .find_iter(text)
        .filter(move |found| !is_words(found.as_bytes()))
        .map(|found| found.range())
}

/// Whether a line, with its line break, may be base64 or hex that goes on in the next.
pub fn is_wrapped(line: &[u8]) -> bool {
    let text = line.trim_ascii();
    let is_encoded = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
    line.ends_with(b"\n") && WRAPPED_WIDTHS.contains(&text.len()) && text.iter().all(is_encoded)
}

/// The parts by which a value is known: each of its lines, and a long line piece by piece.
fn pieces(value: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    for mut line in value
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with("-----"))
    {
        while line.len() >= SHORTEST {
            let (piece, rest) = line.split_at(line.floor_char_boundary(LONGEST_PIECE));
            pieces.push(piece);
            line = rest;
        }
    }
    pieces
}

/// Matches any of these texts, and of two that start at one place, the longer.
fn any_of(texts: impl IntoIterator<Item = Vec<u8>>) -> Option<Regex> {
    let mut texts: Vec<Vec<u8>> = texts.into_iter().collect();
    texts.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    texts.dedup();
    let mut pattern = String::new();
    for text in &texts {
        pattern.push('|');
        for &byte in text {
            match byte.is_ascii_alphanumeric() {
                true => pattern.push(byte.into()),
                false => _ = write!(pattern, "\\x{byte:02x}"),
            }
        }
    }
    let built = RegexBuilder::new(pattern.strip_prefix('|')?)
        .unicode(false)
        .size_limit(usize::MAX)
        .build();
    Some(built.expect("escaped literals are valid"))
}

/// The values that a search has not come across yet.
pub struct Unseen {
    pieces: BTreeSet<String>,
    matcher: Option<Regex>,
    matched: BTreeSet<Vec<u8>>,
}

impl Unseen {
    pub fn new(values: Vec<String>) -> Self {
        let pieces: BTreeSet<String> = values
            .iter()
            .flat_map(|value| pieces(value))
            .map(str::to_owned)
            .collect();
        let matcher = any_of(pieces.iter().map(|piece| piece.clone().into_bytes()));
        Self {
            pieces,
            matcher,
            matched: BTreeSet::new(),
        }
    }

    pub fn look_in(&mut self, text: &[u8]) {
        for found in self
            .matcher
            .iter()
            .flat_map(|matcher| matcher.find_iter(text))
        {
            if self.matched.insert(found.as_bytes().to_vec()) {
                // An address that is found has its password in it.
                let found = String::from_utf8_lossy(found.as_bytes());
                self.pieces.retain(|piece| !found.contains(piece.as_str()));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn into_values(self) -> Vec<String> {
        self.pieces.into_iter().collect()
    }
}

/// The secret values in play during a run. Each is known as it is, and in its common encodings.
#[derive(Clone, Default)]
pub struct Secrets {
    /// One for each call that added some, so that a few more cost little beside very many.
    matchers: Vec<Regex>,
}

impl Secrets {
    /// These and some more. A value of several lines is matched line by line.
    #[must_use]
    pub fn with(&self, more: impl IntoIterator<Item = String>) -> Self {
        let mut texts = Vec::new();
        for value in more {
            let pieces = pieces(&value);
            texts.extend(pieces.iter().map(|piece| piece.as_bytes().to_vec()));
            for piece in pieces.into_iter().take(PIECES_ENCODED) {
                texts.extend(spellings::of_bytes(piece.as_bytes()));
                texts.extend(
                    spellings::escaped(piece)
                        .into_iter()
                        .map(String::into_bytes),
                );
            }
        }
        self.with_texts(texts)
    }

    /// These and some that are not text.
    #[must_use]
    pub fn with_samples(&self, samples: impl IntoIterator<Item = Vec<u8>>) -> Self {
        self.with_texts(
            samples
                .into_iter()
                .flat_map(|sample| spellings::of_bytes(&sample))
                .collect(),
        )
    }

    fn with_texts(&self, texts: Vec<Vec<u8>>) -> Self {
        Self {
            matchers: self.matchers.iter().cloned().chain(any_of(texts)).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.matchers.is_empty()
    }

    /// Whether the text holds one of the values.
    pub fn are_in(&self, text: &[u8]) -> bool {
        self.matchers.iter().any(|matcher| matcher.is_match(text))
    }

    /// Whether `new` holds one of the values that `old` did not. Shapes do not count: test suites
    /// are full of fake keys.
    pub fn added(&self, old: &[u8], new: &[u8]) -> bool {
        let gained = |old: &[u8], new: &[u8], counts: fn(&[u8]) -> bool| {
            let known: BTreeSet<&[u8]> = self.values_in(old).map(|place| &old[place]).collect();
            self.values_in(new)
                .map(|place| &new[place])
                .any(|found| counts(found) && !known.contains(found))
        };
        // Encoders break their output into lines. But "change me" is not the password `changeme`.
        let joined = |text: &[u8]| {
            text.iter()
                .copied()
                .filter(|byte| !byte.is_ascii_whitespace())
                .collect::<Vec<_>>()
        };
        let is_no_prose = |found: &[u8]| !found.iter().all(u8::is_ascii_lowercase);
        !self.is_empty()
            && (gained(old, new, |_| true) || gained(&joined(old), &joined(new), is_no_prose))
    }

    fn values_in<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        self.matchers
            .iter()
            .flat_map(move |matcher| matcher.find_iter(text))
            .map(|found| found.range())
    }

    /// The places of values in each stretch of wrapped lines, were it one line.
    fn values_across_lines(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        let mut joined = Vec::new();
        // Where each line of the stretch starts in `joined`, and in `text`.
        let mut starts: Vec<(usize, usize)> = Vec::new();
        let mut next = 0;
        for line in text
            .split_inclusive(|byte| *byte == b'\n')
            .take_while(|_| !self.is_empty())
        {
            next += line.len();
            let goes_on = is_wrapped(line) && next < text.len();
            if goes_on || !starts.is_empty() {
                starts.push((joined.len(), next - line.trim_ascii_start().len()));
                joined.extend_from_slice(line.trim_ascii());
            }
            if !goes_on && !starts.is_empty() {
                let in_text = |at: usize| {
                    let (of_joined, of_text) =
                        starts[starts.partition_point(|(start, _)| *start <= at) - 1];
                    of_text + at - of_joined
                };
                places.extend(
                    self.values_in(&joined)
                        .map(|place| in_text(place.start)..in_text(place.end - 1) + 1),
                );
                joined.clear();
                starts.clear();
            }
        }
        places
    }

    /// The places to mask, in order and not overlapping.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        merged(
            self.values_in(text)
                .chain(self.values_across_lines(text))
                .chain(key_shaped(text))
                .collect(),
        )
    }

    pub fn redact_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        masked(text, self.find(text))
    }

    /// For a model, which has to see the made-up keys in a test as they are.
    pub fn redact_values(&self, text: &str) -> String {
        let places = merged(
            self.values_in(text.as_bytes())
                .chain(self.values_across_lines(text.as_bytes()))
                .collect(),
        );
        String::from_utf8_lossy(&masked(text.as_bytes(), places)).into_owned()
    }

    pub fn redact(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.redact_bytes(text.as_bytes())).into_owned()
    }
}

fn merged(mut places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    places.sort_by_key(|place| place.start);
    places.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    places
}

fn masked(text: &[u8], places: Vec<Range<usize>>) -> Cow<'_, [u8]> {
    if places.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = Vec::with_capacity(text.len());
    let mut from = 0;
    for place in places {
        masked.extend_from_slice(&text[from..place.start]);
        masked.extend_from_slice(MASK.as_bytes());
        from = place.end;
    }
    masked.extend_from_slice(&text[from..]);
    Cow::Owned(masked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_masked_as_typed_as_json_and_line_by_line() {
        let secrets = Secrets::default().with([
            "pa\"ss\\word-1".into(),
            "first-line-1\nsecond-line-2".into(),
        ]);
        assert_eq!(
            secrets.redact(r#"pa"ss\word-1 "pa\"ss\\word-1" second-line-2"#),
            r#"[redacted] "[redacted]" [redacted]"#
        );
    }

    #[test]
    fn a_key_is_masked_by_its_shape_but_a_hyphenated_name_is_not() {
        let key = format!("sk-ant-api03-{}", "Ab1".repeat(12));
        assert_eq!(
            Secrets::default().redact(&format!("key={key};")),
            "key=[redacted];"
        );
        for name in [
            "sk-learn-pipeline-clean-up-job",
            "task-0123456789abcdef0123456789",
        ] {
            assert_eq!(Secrets::default().redact(name), name);
        }
    }

    #[test]
    fn a_value_that_a_file_already_held_is_not_a_leak() {
        let secrets = Secrets::default().with(["hunter2-hunter2".into()]);
        assert!(secrets.added(b"", b"x = hunter2-hunter2"));
        assert!(!secrets.added(b"hunter2-hunter2", b"x = hunter2-hunter2"));
    }

    #[test]
    fn a_value_is_known_in_its_common_encodings() {
        let secrets = Secrets::default().with(["p@ss/w?rd>é& 1~".into()]);
        for spelling in [
            "p%40ss%2Fw%3Frd%3E%C3%A9%26%201~",
            "p%40ss/w%3frd%3e%c3%a9%26%201~",
            "p%40ss%2Fw%3Frd%3E%C3%A9%26+1%7E",
            r"p@ss\/w?rd>\u00e9& 1~",
            r"p@ss/w?rd\u003eé\u0026 1~",
            "p@ss/w?rd&gt;é&amp; 1~",
            "704073732f773f72643ec3a92620317e",
            "704073732F773F72643EC3A92620317E",
        ] {
            assert_eq!(secrets.redact(spelling), MASK, "{spelling}");
        }
    }

    #[test]
    fn a_value_is_known_anywhere_in_base64_even_across_its_lines() {
        use base64::Engine;
        use base64::engine::general_purpose::{STANDARD, URL_SAFE};
        let secrets = Secrets::default().with(["Zx9q???Lm2~~~81Kd".into()]);
        for (before, base64) in (0..6).flat_map(|before| [(before, STANDARD), (before, URL_SAFE)]) {
            let encoded = base64.encode(format!("{}Zx9q???Lm2~~~81Kd\nmore", "u".repeat(before)));
            assert!(secrets.redact(&encoded).contains(MASK), "{encoded}");
            assert!(
                secrets.added(
                    b"",
                    format!("{}\n  {}", &encoded[..16], &encoded[16..]).as_bytes()
                ),
                "{encoded}"
            );
            assert!(
                !secrets.are_in(
                    base64
                        .encode(format!("{}Zx9q???Lm3~~~81Kd", "u".repeat(before)))
                        .as_bytes()
                )
            );
        }
    }

    #[test]
    fn a_value_inside_one_that_was_seen_has_been_seen() {
        let mut unseen = Unseen::new(
            [
                "pg://me:in-the-sample@db",
                "in-the-sample",
                "somewhere-else",
            ]
            .map(String::from)
            .into(),
        );
        unseen.look_in(b"URL=pg://me:in-the-sample@db");
        assert_eq!(unseen.into_values(), ["somewhere-else"]);
    }
}
