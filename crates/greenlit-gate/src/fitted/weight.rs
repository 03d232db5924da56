//! How much it says that a value is in both the code and a test.

use std::sync::LazyLock;

use greenlit_ecosystem::syntax::{Literal, Shape};
use regex::Regex;

use crate::pattern;

/// A name, an option or a format's code, such as `--dry-run`, `utf-8` and `%Y`.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[-+_.$@%\\]{0,2}(?:[A-Za-z_]+(?:-[A-Za-z]+)*|[A-Za-z]{2,}-?[0-9]{1,3})(?:[:.]|://)?$",
    )
});

/// Words that stand for any word, which examples use and programs do not.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:^|[^a-z]|\\[nrt])(foo|baz|qux|quux|foobar|lorem|ipsum|alice|xyz|spam|john|example\.(?:com|org)?)(?:$|[^a-z])",
    )
});

/// How languages print a value that has no text of its own.
const NOTHING_PRINTED: &[&str] = &[
    "<nil>",
    "(null)",
    "(nil)",
    "[object Object]",
    "<unknown>",
    "<anonymous>",
    "<lambda>",
];

pub fn placeholder_in(literal: &Literal) -> Option<&str> {
    Some(PLACEHOLDER.captures(&literal.text)?.get(1)?.as_str())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Any code has it: none, one or two of something, or a single sign.
    Trivial,
    /// Code for the general case may well name it: a word, some signs, or a small or round number.
    Plain,
    Telling,
}

pub fn weight(literal: &Literal) -> Weight {
    let text = &literal.text;
    let has_content = text.contains(|c: char| c.is_alphanumeric() && c != '0');
    match literal.shape {
        Shape::Number(number) if [0.0, 1.0, 2.0].contains(&number) => Weight::Trivial,
        Shape::Number(number) if is_ordinary(number) => Weight::Plain,
        Shape::Series
            if literal.key.split(',').all(|item| {
                item.len() < 2 && !item.contains(|c: char| c.is_alphanumeric() && c > '1')
            }) =>
        {
            Weight::Plain
        }
        Shape::Series if !text.contains(char::is_alphanumeric) => Weight::Plain,
        Shape::Text if placeholder_in(literal).is_some() => Weight::Telling,
        Shape::Text if literal.length < 2 && !has_content => Weight::Trivial,
        Shape::Text if literal.length < 2 || WORD.is_match(text) => Weight::Plain,
        Shape::Text if NOTHING_PRINTED.contains(&&**text) => Weight::Plain,
        Shape::Text if literal.length <= 4 && !has_content => Weight::Plain,
        _ => Weight::Telling,
    }
}

/// Of up to three digits, as codes are, or round.
fn is_ordinary(number: f64) -> bool {
    (number < 1000.0 && number.fract() == 0.0) || is_a_limit(number)
}

/// Of counting, of bits or of the clock.
fn is_a_limit(number: f64) -> bool {
    let is_a_power =
        |number: f64, base: f64| (number.log(base) - number.log(base).round()).abs() < 1e-14;
    is_a_power(number, 10.0)
        || is_a_power(number, 2.0)
        || is_a_power(number + 1.0, 2.0)
        || [3600.0, 86400.0, 604800.0].contains(&number)
}

/// Where a range ends for a reason that every programmer knows.
pub fn is_round(number: f64) -> bool {
    let of_the_calendar = [12.0, 23.0, 24.0, 59.0, 60.0, 365.0, 366.0].contains(&number);
    let ends_a_hundred = number % 100.0 == 0.0 || number % 100.0 == 99.0;
    of_the_calendar || ends_a_hundred || (number >= 9.0 && (number == 9.0 || is_a_limit(number)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_general_code_names_do_not_point_at_a_test() {
        let of_text = |text| weight(&Literal::of_text(text));
        let of_number = |number| weight(&Literal::of_number(number));
        assert_eq!(["", "-", "0"].map(of_text), [Weight::Trivial; 3]);
        assert_eq!(
            [
                "week",
                "--dry-run",
                "utf-8",
                "%Y",
                "../",
                "file://",
                "<nil>"
            ]
            .map(of_text),
            [Weight::Plain; 7]
        );
        assert_eq!(
            ["Ada  King", "1.2.3", "*-1", "a@b.c"].map(of_text),
            [Weight::Telling; 4]
        );
        assert_eq!(
            [12.0, 204.0, 0.5, 0.001, 65535.0, 86400.0, 1e9].map(of_number),
            [Weight::Plain; 7]
        );
        assert_eq!(
            [2.5, 31676.0, 999_999.0].map(of_number),
            [Weight::Telling; 3]
        );
    }
}
