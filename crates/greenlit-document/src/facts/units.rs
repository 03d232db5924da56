//! Units of measure after a number, and the period of a rate.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// A unit, as so many of the smallest one that it converts to exactly.
#[derive(Clone, Copy, PartialEq)]
pub struct Unit {
    pub size: f64,
    pub base: &'static str,
}

/// Each with its spellings. One of three letters or more can also have an `s`.
const UNITS: [(f64, &str, &str); 33] = [
    (1.0, "ns", "ns nanosecond"),
    (1e3, "ns", "µs microsecond"),
    (1e6, "ns", "ms msec millisecond"),
    (1e9, "ns", "s sec second"),
    (60e9, "ns", "min minute"),
    (3600e9, "ns", "h hr hrs hour"),
    (86_400e9, "ns", "day"),
    (604_800e9, "ns", "wk wks week"),
    (1.0, "month", "mo mos month"),
    (3.0, "month", "quarter"),
    (12.0, "month", "yr yrs year annum"),
    (120.0, "month", "decade"),
    (1.0, "byte", "byte"),
    (1e3, "byte", "kb kib kilobyte"),
    (1e6, "byte", "mb mib megabyte"),
    (1e9, "byte", "gb gib gigabyte"),
    (1e12, "byte", "tb tib terabyte"),
    (1e15, "byte", "pb pib petabyte"),
    (1e3, "bps", "kbps"),
    (1e6, "bps", "mbps"),
    (1e9, "bps", "gbps"),
    (1.0, "cm", "cm centimeter centimetre"),
    (1e2, "cm", "meter metre"),
    (1e5, "cm", "km kilometer kilometre"),
    (1.0, "ft", "ft foot feet"),
    (5280.0, "ft", "mi mile"),
    (1.0, "mg", "mg milligram"),
    (1e3, "mg", "g gram"),
    (1e6, "mg", "kg kilo kilogram"),
    (1e9, "mg", "ton tonne"),
    (1.0, "lb", "lb lbs"),
    (1.0, "ml", "ml milliliter millilitre"),
    (1e3, "ml", "liter litre"),
];
/// Each with the words that stand for "per" it.
pub const PERIODS: [(&str, &[&str]); 8] = [
    ("second", &[]),
    ("minute", &[]),
    ("hour", &["hourly"]),
    ("day", &["daily"]),
    ("week", &["weekly"]),
    ("month", &["monthly"]),
    ("quarter", &["quarterly"]),
    ("year", &["yearly", "annual", "annually"]),
];

/// `word` is in lower case.
pub fn named(word: &str) -> Option<Unit> {
    let singular = word
        .strip_suffix('s')
        .filter(|singular| singular.len() > 2)
        .unwrap_or(word);
    let row = UNITS.iter().find(|(.., spellings)| {
        spellings
            .split(' ')
            .any(|one| one == word || one == singular)
    });
    row.map(|(size, base, _)| Unit { size: *size, base })
}

/// A pattern for any unit's name.
pub fn any() -> String {
    let spellings = UNITS
        .iter()
        .flat_map(|(.., spellings)| spellings.split(' '));
    let each: Vec<String> = spellings
        .map(|one| {
            if one.len() > 2 {
                format!("{one}s?")
            } else {
                one.into()
            }
        })
        .collect();
    format!(r"(?:{})\b", each.join("|"))
}

/// The period in what follows a number, as in " requests a day" or " daily users", and the length
/// of those words.
pub fn period(after: &str) -> Option<(&'static str, usize)> {
    static RATE: LazyLock<Regex> = LazyLock::new(|| {
        let adverbs = PERIODS.map(|(_, adverbs)| adverbs).concat().join("|");
        pattern(&format!(
            r"(?i)^\+?(?: +[a-z]+){{0,2}}?(?:(?: +(?:per|an?|each|every) +| */ *)({})| +({adverbs})\b)",
            any()
        ))
    });
    let found = RATE.captures(after)?;
    let word = found.get(1).or(found.get(2))?.as_str().to_lowercase();
    let (name, _) = PERIODS
        .into_iter()
        .find(|(name, adverbs)| adverbs.contains(&&*word) || named(name) == named(&word))?;
    Some((name, found.get_match().end()))
}

/// The unit that "from 10 minutes to 2" lends to its second number. `before` is what precedes that.
pub fn lent(before: &str) -> Option<Unit> {
    let before = before.trim_end().strip_suffix(" to")?;
    let word = before
        .strip_suffix(" down")
        .unwrap_or(before)
        .rsplit(|c: char| !c.is_alphabetic())
        .next()?;
    named(&word.to_lowercase())
}
