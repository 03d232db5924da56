//! Values that are written out in code, in a form that compares across the ways to write them.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Node, Source, parts};

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    crate::pattern(r"(?s)\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]+)\}|(.))")
});
/// A type's name after a number, as in `7u8` and `7n`.
static SUFFIX: LazyLock<Regex> = LazyLock::new(|| crate::pattern(r"(?:[iu](?:\d+|size)|n)$"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Without its sign.
    Number(f64),
    Text,
    /// A list of numbers or texts.
    Series,
}

#[derive(Clone, Debug)]
pub struct Literal {
    pub shape: Shape,
    /// The value, without quotes and escapes.
    pub text: String,
    /// Equal for `"7"` and `7.0`, and for `[2, 1]` and `"1,2"`.
    pub key: String,
    /// In characters or items.
    pub length: usize,
}

impl Literal {
    /// A text that reads as a number, or as a list of numbers, has the key of that.
    pub fn of_text(text: &str) -> Self {
        let items = text.trim_matches(['[', ']', '(', ')']).split(',');
        let numbers: Option<Vec<String>> = items
            .map(|item| Some(decimal(item.trim().trim_start_matches('-'))?.to_string()))
            .collect();
        Self {
            shape: Shape::Text,
            key: numbers.map_or_else(|| text.to_lowercase(), sorted),
            length: text.chars().count(),
            text: text.to_owned(),
        }
    }

    /// Of a value as a program prints it: a number, a text with or without quotes, or anything else.
    pub fn of_printed(printed: &str) -> Self {
        let is_quoted = printed.len() > 1
            && printed.starts_with(['"', '\''])
            && printed.ends_with(&printed[..1]);
        match printed.parse() {
            Ok(number) if f64::is_finite(number) => Self::of_number(number),
            _ => Self::of_text(
                &unquoted(printed, false)
                    .filter(|_| is_quoted)
                    .unwrap_or_else(|| printed.to_owned()),
            ),
        }
    }

    pub fn of_number(number: f64) -> Self {
        Self {
            shape: Shape::Number(number.abs()),
            ..Self::of_text(&number.abs().to_string())
        }
    }
}

fn sorted(mut keys: Vec<String>) -> String {
    keys.sort();
    keys.join(",")
}

fn decimal(text: &str) -> Option<f64> {
    text.parse()
        .ok()
        .filter(|_| text.starts_with(|c: char| c.is_ascii_digit() || c == '.'))
}

fn number(written: &str) -> Option<f64> {
    let written = written.replace('_', "").to_lowercase();
    let written = SUFFIX.replace(&written, "");
    let radix = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((written.strip_prefix(prefix)?, radix)));
    match radix {
        Some((digits, radix)) => Some(u128::from_str_radix(digits, radix).ok()? as f64),
        None => {
            let digits = written.trim_end_matches("f32").trim_end_matches("f64");
            decimal(digits.trim_end_matches(['l', 'u', 'f', 'd', 'm']))
        }
    }
}

fn unquoted(written: &str, is_raw: bool) -> Option<String> {
    let start = written.find(['"', '\'', '`', '/'])?;
    let (prefix, quoted) = written.split_at(start);
    let quote = &quoted[..1];
    let is_triple = quoted.len() >= 6 && quoted.starts_with(&quote.repeat(3));
    let width = if is_triple { 3 } else { 1 };
    let text = quoted.get(width..(quoted.rfind(quote)? + 1).checked_sub(width)?)?;
    if is_raw || prefix.contains(['r', 'R']) || quote == "/" {
        return Some(text.to_owned());
    }
    let unescape = |escape: &Captures<'_>| match escape.get(4).map(|letter| letter.as_str()) {
        Some("n") => "\n".to_owned(),
        Some("r") => "\r".to_owned(),
        Some("t") => "\t".to_owned(),
        Some("0") => "\0".to_owned(),
        Some(other) => other.to_owned(),
        None => (escape.iter().skip(1).flatten())
            .filter_map(|digits| char::from_u32(u32::from_str_radix(digits.as_str(), 16).ok()?))
            .collect(),
    };
    Some(ESCAPE.replace_all(text, unescape).into_owned())
}

impl Source {
    pub fn literal(&self, node: Node<'_>) -> Option<Literal> {
        if !self.syntax.lists.contains(&node.kind()) {
            return self.scalar(node);
        }
        self.series(node, &parts(node))
    }

    /// The items of `node` as one value, if there are several and each is a number or a text.
    pub fn series(&self, node: Node<'_>, items: &[Node<'_>]) -> Option<Literal> {
        // A sign or a reference can stand around each item.
        let item = |item: Node<'_>| {
            std::iter::successors(Some(item), |outer| {
                outer
                    .named_child(0)
                    .filter(|_| outer.named_child_count() == 1)
            })
            .find_map(|inner| self.scalar(inner))
        };
        let items: Vec<Literal> = items.iter().copied().map(item).collect::<Option<_>>()?;
        (items.len() > 1).then(|| Literal {
            shape: Shape::Series,
            text: self
                .of(node)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            length: items.len(),
            key: sorted(items.into_iter().map(|item| item.key).collect()),
        })
    }

    fn scalar(&self, node: Node<'_>) -> Option<Literal> {
        if !node.is_named() {
            None
        } else if self.syntax.numbers.contains(&node.kind()) {
            number(self.of(node)).map(Literal::of_number)
        } else if self.syntax.strings.contains(&node.kind()) {
            let is_raw = node.kind().starts_with("raw_string");
            Some(Literal::of_text(&unquoted(self.of(node), is_raw)?))
        } else {
            None
        }
    }
}
