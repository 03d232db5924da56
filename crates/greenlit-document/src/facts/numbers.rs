//! Numbers in digits or in English words, each read as its value and its unit.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::units::{self, Unit};
use super::{FactKind, Mention, Scan, pattern};

const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
                     sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
const ORDINALS: &str = "first second third fourth fifth sixth seventh eighth ninth tenth";
const SCALES: [(&str, f64); 11] = [
    ("dozen", 12.0),
    ("hundred", 1e2),
    ("thousand", 1e3),
    ("million", 1e6),
    ("billion", 1e9),
    ("trillion", 1e12),
    ("k", 1e3),
    ("m", 1e6),
    ("mm", 1e6),
    ("b", 1e9),
    ("bn", 1e9),
];
const UNITS: [(&str, &[&str]); 5] = [
    ("%", &["%", "percent", "per cent", "pct"]),
    ("$", &["$", "usd", "dollar", "dollars"]),
    ("€", &["€", "eur", "euro", "euros"]),
    ("£", &["£", "gbp", "pound", "pounds"]),
    ("¥", &["¥", "jpy", "yen"]),
];

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let any = |words: &str| format!(r"(?:{})\b", words.replace(' ', "|"));
    let small = any(SMALL);
    let tens = any(TENS);
    let scale = any("dozen hundred thousand million billion trillion");
    let unit = any(r"per\x20?cent pct usd eur gbp jpy yen dollars? euros? pounds?");
    let below_100 = format!("(?:{tens}(?:[ -]{small})?|{small})");
    let words =
        format!("(?:{below_100}|a +{scale})(?: +{scale}(?: +(?:and +)?{below_100})?){{0,3}}");
    let digits =
        r"[0-9]{1,3}(?:,[0-9]{3})+\b(?:\.[0-9]+)?|[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+(?:\.[0-9]+)*";
    let measure = units::any();
    let between = any("business working calendar full consecutive straight more");
    pattern(&format!(
        r"(?i)(?:(?<before>[$€£¥]|\b(?:usd|eur|gbp|jpy)) *|\b)(?:(?<digits>{digits})|(?<words>{words}))(?x)
          (?: (?<range> \x20* (?:[-–]|to) \x20* [$€£¥]? ) (?<upper>{digits}) )?
          (?<scale> (?:k|mm?|bn?)\b | \x20+ {scale} )?
          (?: (?:st|nd|rd|th|x)\b | \+? \x20* (?<after> % | [$€£¥](?-u:\B) | {unit} )
            | \+? (?:\x20*|-) (?:{between}\x20+)? (?<measure> {measure} ) )?"
    ))
});

/// The numbers and the units that the originals have apart from each other, as a table with a
/// heading does.
#[derive(Default)]
pub struct Loose {
    numbers: BTreeSet<String>,
    units: Vec<Unit>,
}

impl Loose {
    /// `words` are those of a line that belong to no mention.
    pub fn add(&mut self, words: &[String], mentions: &[Mention]) {
        let readings = mentions
            .iter()
            .filter_map(|mention| mention.readings.first());
        self.numbers.extend(
            readings
                .filter(|reading| reading.parse::<f64>().is_ok())
                .cloned(),
        );
        // A single letter is more often the end of "it's".
        for unit in words
            .iter()
            .filter(|word| word.len() > 1)
            .filter_map(|word| units::named(word))
        {
            if !self.units.contains(&unit) {
                self.units.push(unit);
            }
        }
    }

    /// Each number with each unit. "A year" is one of them.
    pub fn measures(&self) -> impl Iterator<Item = String> {
        let numbers = self.numbers.iter().map(String::as_str).chain(["1"]);
        let each = numbers.flat_map(|number| {
            self.units
                .iter()
                .map(move |unit| measured(number, 1.0, *unit))
        });
        each.flat_map(|measure| {
            rates(&measure, None)
                .chain([measure.clone()])
                .collect::<Vec<_>>()
        })
    }
}

/// An amount that is given with no period could be of any.
fn rates(amount: &str, period: Option<&str>) -> impl Iterator<Item = String> {
    let periods = units::PERIODS
        .into_iter()
        .filter(move |(name, _)| period.is_none_or(|period| period == *name));
    periods.map(move |(name, _)| format!("{amount}/{name}"))
}

fn measured(number: &str, scale: f64, unit: Unit) -> String {
    format!("{} {}", value(number, scale * unit.size), unit.base)
}

pub fn take(scan: &mut Scan) {
    scan.take(&NUMBER, numbers);
}

/// "third" is mostly no number, so it only vouches for "3rd".
pub fn ordinal(word: &str) -> Option<String> {
    position(ORDINALS, word).map(|index| (index + 1).to_string())
}

fn position(list: &str, word: &str) -> Option<usize> {
    list.split(' ').position(|entry| entry == word)
}

/// Both ends of "10-20%" have the unit.
fn numbers(found: &Captures, line: &str) -> Vec<Mention> {
    let whole = found.get_match().range();
    let is_in_word = line[..whole.start]
        .strip_suffix('.')
        .is_some_and(|before| before.ends_with(char::is_alphanumeric));
    if is_in_word && found.name("digits").is_some() {
        return Vec::new();
    }
    let group = |name: &str| {
        found
            .name(name)
            .map(|text| text.as_str().trim().to_lowercase())
    };
    let written = group("after").or(group("before"));
    let unit = UNITS
        .iter()
        .find(|(_, names)| written.as_deref().is_some_and(|w| names.contains(&w)))
        .map_or("", |u| u.0);
    let scale = group("scale").and_then(|word| scale(&word)).unwrap_or(1.0);

    let measure = group("measure")
        .and_then(|word| units::named(&word))
        .filter(|_| unit.is_empty());
    let period = units::period(&line[whole.end..]).map(|(period, _)| period);

    let mention = |span: Range<usize>, text: &str, is_lower_end: bool| {
        let plain = value(text, 1.0);
        let could_be_a_year = text.len() == 4
            && plain
                .parse()
                .is_ok_and(|year: u32| (1900..2100).contains(&year));
        let is_year = could_be_a_year && span.len() == 4;
        let amount = format!("{}{unit}", value(text, scale));
        let mut readings =
            vec![measure.map_or(amount.clone(), |measure| measured(text, scale, measure))];
        if is_lower_end {
            // As in "from 5 to 2 million" and "in 2020 - 40% more".
            readings.extend([format!("{plain}{unit}"), plain]);
        } else if could_be_a_year {
            // As in "the 1990s" and "the 2020 year-end".
            readings.push(amount.clone());
        }
        let mut implies = [readings.clone(), vec![amount]].concat();
        implies.extend(units::lent(&line[..span.start]).map(|lent| measured(text, scale, lent)));
        implies.extend(
            implies
                .iter()
                .flat_map(|implied| rates(implied, period))
                .collect::<Vec<_>>(),
        );
        if period.is_some() {
            readings = readings
                .iter()
                .flat_map(|reading| rates(reading, period))
                .collect();
        }
        if ["one", "one day"]
            .iter()
            .any(|idiom| line[span.clone()].eq_ignore_ascii_case(idiom))
        {
            readings.clear();
        }
        Mention {
            kind: if is_year {
                FactKind::Date
            } else {
                FactKind::Number
            },
            span,
            readings,
            implies,
        }
    };
    let first = group("digits").or(group("words")).unwrap_or_default();
    match found.name("range") {
        Some(range) => {
            vec![
                mention(whole.start..range.start(), &first, true),
                mention(range.end()..whole.end, &found["upper"], false),
            ]
        }
        None => vec![mention(whole, &first, false)],
    }
}

fn scale(word: &str) -> Option<f64> {
    SCALES
        .iter()
        .find(|(name, _)| *name == word)
        .map(|(_, scale)| *scale)
}

fn value(text: &str, scale: f64) -> String {
    let digits = text.replace(',', "");
    let number = match digits.parse::<f64>() {
        _ if !text.starts_with(|c: char| c.is_ascii_digit()) => from_words(text),
        Ok(number) if digits.len() <= 12 => number,
        // A version, or an id with more digits than a float keeps.
        _ => return digits,
    };
    let scaled = number * scale;
    // 4.1 times a million is not a whole number in floating point.
    let rounded = if scale > 1.0 {
        (scaled * 1e3).round() / 1e3
    } else {
        scaled
    };
    rounded.to_string()
}

fn from_words(text: &str) -> f64 {
    let mut total = 0.0;
    let mut group = 0.0;
    for word in text.split([' ', '-']) {
        match scale(word) {
            Some(scale) if scale < 1e3 => group *= scale,
            Some(scale) => {
                total += group * scale;
                group = 0.0;
            }
            None if word == "a" => group = 1.0,
            None => {
                group += position(SMALL, word)
                    .or(position(TENS, word).map(|n| 20 + 10 * n))
                    .unwrap_or(0) as f64
            }
        }
    }
    total + group
}
