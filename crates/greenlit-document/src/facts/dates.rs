//! Dates, each read as `year-month-day` with 0 for what it leaves out. A year alone is read as a
//! number.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{FactKind, Mention, Scan, pattern};

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const MONTH: &str = "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|\
                     sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)";

/// Longer forms come first. A `tail` lends its year to the date, and is left for a later form.
const FORMS: [&str; 10] = [
    r"(?<year>YEAR)[-/.](?<month>1-12)[-/.](?<day>1-31)",
    r"(?<month>1-31)[-/.](?<day>1-31)[-/.](?<year>YEAR)(?<either_way>)",
    r"(?<month>1-31)/(?<day>1-31)/(?<year>[0-9]{2})(?<either_way>)",
    r"(?<day>1-31)(?:st|nd|rd|th)?\.? +(?:of +)?(?<month>MONTH)(?:\.?,? +(?<year>YEAR))?",
    r"(?<month>MONTH)\.? +(?<day>1-31)(?:st|nd|rd|th)?(?:,? +(?<year>YEAR))?",
    r"(?<month>MONTH)(?<tail>\.? *(?:[-–—]|to) *MONTH\.? +(?<year>YEAR))",
    r"(?<month>MONTH)\.?(?:,? +(?:of +)?|[-/]| *['’])(?<year>YEAR)",
    r"(?<month>MONTH)\.? *['’](?<year>[0-9]{2})",
    r"(?<month>1-12)[-/.](?<year>YEAR)",
    r"(?<month>MONTH)",
];

pub fn take(scan: &mut Scan) {
    static DATES: LazyLock<[Regex; FORMS.len()]> = LazyLock::new(|| FORMS.map(form));
    static YEAR_FIRST: LazyLock<Regex> =
        LazyLock::new(|| form(r"(?<year>YEAR)[-/–](?<end>[0-9]{2})"));
    for regex in DATES.iter() {
        scan.take(regex, date);
    }
    scan.take(&YEAR_FIRST, month_or_last_year);
}

fn form(source: &str) -> Regex {
    let source = source
        .replace("1-12", "1[0-2]|0?[1-9]")
        .replace("1-31", "3[01]|[12][0-9]|0?[1-9]");
    pattern(&format!(
        r"(?i)\b{}\b",
        source
            .replace("YEAR", "(?:19|20)[0-9]{2}")
            .replace("MONTH", MONTH)
    ))
}

fn date(found: &Captures, line: &str) -> Option<Mention> {
    let whole = found.get(0)?.range();
    let number = |name: &str| {
        found
            .name(name)
            .and_then(|digits| digits.as_str().parse().ok())
            .unwrap_or(0)
    };
    let named = (1..)
        .zip(MONTHS)
        .find(|(_, name)| found["month"].to_lowercase().starts_with(name));
    let month = named.map_or(number("month"), |(month, _)| month);
    let day = number("day");
    let year = match number("year") {
        short if found.name("year").is_some_and(|year| year.len() == 2) => {
            short + if short < 50 { 2000 } else { 1900 }
        }
        year => year,
    };
    // With no year, "may" and "march" are more often verbs, and "Mar" may start "María".
    let is_word = found["month"].starts_with(char::is_lowercase)
        || line[whole.end..].starts_with(char::is_alphabetic);
    let opens_a_wish = &found[0] == "May" && line[..whole.start].trim_end().is_empty();
    if year == 0 && (is_word || opens_a_wish) {
        return None;
    }
    let orders = [(month, day), (day, month)];
    let orders = &orders[..if found.name("either_way").is_some() {
        2
    } else {
        1
    }];
    let end = found.name("tail").map_or(whole.end, |tail| tail.start());
    let dates: Vec<_> = orders
        .iter()
        .filter(|(month, _)| *month <= 12)
        .map(|&(m, d)| (year, m, d))
        .collect();
    (!dates.is_empty()).then(|| mention(whole.start..end, &dates))
}

/// "2020-01" is a month, "2018-19" is two years, and "2010-12" is either.
fn month_or_last_year(found: &Captures, _: &str) -> Option<Mention> {
    let year: u32 = found["year"].parse().ok()?;
    let end: u32 = found["end"].parse().ok()?;
    let last_year = Some(year / 100 * 100 + end).filter(|last| *last > year);
    if (1..=12).contains(&end) {
        let mut month = mention(found.get(0)?.range(), &[(year, end, 0)]);
        month
            .readings
            .extend(last_year.map(|last| last.to_string()));
        return Some(month);
    }
    Some(mention(found.name("end")?.range(), &[(last_year?, 0, 0)]))
}

fn mention(span: std::ops::Range<usize>, dates: &[(u32, u32, u32)]) -> Mention {
    let spell = |date| match date {
        (year, 0, 0) => format!("{year}"),
        (year, month, day) => format!("{year}-{month}-{day}"),
    };
    let vaguer = dates
        .iter()
        .flat_map(|&(y, m, d)| [(y, m, 0), (y, 0, 0), (0, m, d), (0, m, 0)]);
    Mention {
        kind: FactKind::Date,
        span,
        readings: dates.iter().copied().map(spell).collect(),
        implies: vaguer
            .filter(|date| *date != (0, 0, 0))
            .map(spell)
            .collect(),
    }
}
