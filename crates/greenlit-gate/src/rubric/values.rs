//! The numbers and dates in a quote. One that can be read in two ways is given in both.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::{Captures, Regex};

use crate::pattern;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:(?:^|[\s($€£:=])(-))?((?:[0-9]{1,3}(?:[ '][0-9]{3})+\b|[0-9]+)(?:[.,][0-9]+)*)(?:(k|m|bn?)\b| (thousand|million|billion)\b)?",
    )
});

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december",
];

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let month = format!(
        r"({}|{}|sept)\.?",
        MONTHS.join("|"),
        MONTHS.map(|month| &month[..3]).join("|")
    );
    let day = "([0-9]{1,2})(?:st|nd|rd|th)?";
    let forms = [
        "([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})".to_owned(),
        "([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})".to_owned(),
        format!("{day} (?:of )?{month},? ([0-9]{{4}})"),
        format!("{month} {day},? ([0-9]{{4}})"),
        format!("{month},? ([0-9]{{4}})"),
    ];
    pattern(&format!(r"(?i)\b(?:{})", forms.join("|")))
});

/// The matches of `whole` that the pattern's group has any part of, so that a value is never cut
/// short.
fn picked<'a>(whole: &Regex, quote: &'a str, place: Option<&Regex>) -> Vec<Captures<'a>> {
    let groups = place.map(|place| {
        place
            .captures_iter(quote)
            .filter_map(|found| Some(found.get(1).or(found.get(0))?.range()))
            .collect::<Vec<_>>()
    });
    let is_picked = |found: &Captures<'_>| {
        let start = found
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map_or(0, |first| first.start());
        let end = found.get_match().end();
        groups.as_ref().is_none_or(|groups| {
            groups
                .iter()
                .any(|group| group.start < end && start < group.end)
        })
    };
    whole.captures_iter(quote).filter(is_picked).collect()
}

pub fn numbers(quote: &str, place: Option<&Regex>) -> Vec<f64> {
    let mut values = Vec::new();
    for found in picked(&NUMBER, quote, place) {
        let written = found[2].replace([' ', '\''], "");
        let scale = match found
            .get(3)
            .or(found.get(4))
            .map(|word| word.as_str().as_bytes()[0].to_ascii_lowercase())
        {
            Some(b'k' | b't') => 1e3,
            Some(b'm') => 1e6,
            Some(_) => 1e9,
            None => 1.0,
        };
        // A comma groups thousands only where three digits follow it. Otherwise it is a decimal
        // one.
        let is_grouped = written
            .split('.')
            .next()
            .is_some_and(|whole| whole.split(',').skip(1).all(|group| group.len() == 3));
        let is_english = is_grouped
            && written.split('.').count() <= 2
            && written.split('.').skip(1).all(|rest| !rest.contains(','));
        let digits = if is_english {
            written.replace(',', "")
        } else {
            written.replace('.', "").replace(',', ".")
        };
        let sign = if found.get(1).is_some() { -1.0 } else { 1.0 };
        values.push(digits.parse::<f64>().unwrap_or(f64::NAN) * scale * sign);
    }
    values
}

pub fn dates(quote: &str, place: Option<&Regex>) -> Vec<Date> {
    let mut values = Vec::new();
    for found in picked(&DATE, quote, place) {
        let parts: Vec<&str> = found
            .iter()
            .skip(1)
            .flatten()
            .map(|part| part.as_str())
            .collect();
        let named = |part: &str| {
            MONTHS
                .iter()
                .position(|month| part.to_lowercase().starts_with(&month[..3]))
                .map(|at| at as i8 + 1)
        };
        let date = |year: &str, month: &str, day: &str| {
            Date::new(
                year.parse().ok()?,
                named(month).or(month.parse().ok())?,
                day.parse().ok()?,
            )
            .ok()
        };
        values.extend(
            match parts[..] {
                [year, month, day] if year.len() == 4 && named(year).is_none() => {
                    [date(year, month, day), None]
                }
                [one, other, year] => [date(year, one, other), date(year, other, one)],
                [month, year] => [
                    date(year, month, "1"),
                    date(year, month, "1").map(Date::last_of_month),
                ],
                _ => [None, None],
            }
            .into_iter()
            .flatten(),
        );
    }
    values
}
