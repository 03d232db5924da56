//! The names, dates and numbers that an edit added.

mod dates;
mod names;
mod numbers;
mod openers;
mod ordinary;
mod units;

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fact {
    pub kind: FactKind,
    pub text: String,
    /// From 1.
    pub line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FactKind {
    Name,
    Date,
    Number,
}

impl fmt::Display for FactKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            FactKind::Name => "name",
            FactKind::Date => "date",
            FactKind::Number => "number",
        })
    }
}

/// The facts in `text` that none of `originals` holds, each at its first place.
pub fn new_facts(originals: &[&str], text: &str) -> Vec<Fact> {
    let mut known = HashSet::new();
    let mut loose = numbers::Loose::default();
    for line in originals.iter().flat_map(|original| original.lines()) {
        let mut scan = Scan::new(line);
        let words = names::words(&scan.rest);
        loose.add(&words, &scan.mentions);
        known.extend(words);
        known.extend(
            scan.mentions
                .drain(..)
                .flat_map(|mention| mention.readings.into_iter().chain(mention.implies)),
        );
    }
    known.extend(loose.measures());
    let in_lower_case = names::lower_case_words(text);

    let mut facts = Vec::new();
    let mut reported = HashSet::new();
    for (number, line) in (1..).zip(text.lines()) {
        let Scan { rest, mut mentions } = Scan::new(line);
        mentions.extend(names::unknown(&rest, &known, &in_lower_case));
        mentions.sort_by_key(|mention| mention.span.start);
        for Mention {
            kind,
            span,
            readings,
            ..
        } in mentions
        {
            if !readings.iter().any(|reading| known.contains(reading))
                && readings
                    .into_iter()
                    .next()
                    .is_some_and(|reading| reported.insert(reading))
            {
                let rate = units::period(&line[span.end..]).filter(|_| kind == FactKind::Number);
                let end = span.end + rate.map_or(0, |(_, length)| length);
                facts.push(Fact {
                    kind,
                    text: line[span.start..end].replace(['*', '`'], ""),
                    line: number,
                });
            }
        }
    }
    facts
}

struct Mention {
    kind: FactKind,
    span: Range<usize>,
    /// What it may mean, each in one standard spelling. It is no new fact if an original has any of
    /// them, or if there are none.
    readings: Vec<String>,
    /// What else an original holds by holding this, such as the year of a date.
    implies: Vec<String>,
}

/// Covers what has been recognised, so that the year of a date is not also a number.
const TAKEN: &str = "\0";

/// A line with everything but its words recognised. `rest` keeps the offsets of the line.
struct Scan {
    rest: String,
    mentions: Vec<Mention>,
}

impl Scan {
    fn new(line: &str) -> Scan {
        static NUMBERING: LazyLock<Regex> = LazyLock::new(|| {
            let label = r"(?:[0-9]{1,2}(?:\.[0-9]{1,2})*|[a-zA-Z]|[ivx]{2,4})";
            let item = format!(r"^[\s>#*_+•-]*(?:\[[ xX]\]|\(?{label}[.)]|[0-9]{{3}}\.)[*_]*\s");
            pattern(&format!(r"{item}|^#+ [0-9]+(?:\.[0-9]+)+ |\[\^[0-9]+\]"))
        });
        static MARKUP: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"[*_`~\u{A0}\u{202F}]|&#?[a-z0-9]{2,6};"));
        let blank = |regex: &Regex, text: &str| {
            regex
                .replace_all(text, |c: &Captures| " ".repeat(c[0].len()))
                .into()
        };
        let mut scan = Scan {
            rest: blank(&NUMBERING, line),
            mentions: Vec::new(),
        };
        names::take_addresses(&mut scan);
        scan.rest = blank(&MARKUP, &scan.rest);
        dates::take(&mut scan);
        numbers::take(&mut scan);
        scan
    }

    /// `read` gets each match, and the text that it is in.
    fn take<M>(&mut self, regex: &Regex, read: impl Fn(&Captures, &str) -> M)
    where
        M: IntoIterator<Item = Mention>,
    {
        let found: Vec<Mention> = regex
            .captures_iter(&self.rest)
            .flat_map(|found| read(&found, &self.rest))
            .collect();
        for mention in &found {
            self.rest
                .replace_range(mention.span.clone(), &TAKEN.repeat(mention.span.len()));
        }
        self.mentions.extend(found);
    }
}

/// Word boundaries are ASCII, since the regex crate leaves its fast engine for Unicode ones.
fn pattern(source: &str) -> Regex {
    Regex::new(&source.replace(r"\b", r"(?-u:\b)")).expect("the patterns are constants")
}
