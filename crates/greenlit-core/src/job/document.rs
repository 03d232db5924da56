//! A job file as a tree of values that remember where they were written, whether it was TOML or
//! JSON.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::{Number, Value};
use toml::de::{DeTable, DeValue};

use super::Problem;

pub type Span = Range<usize>;

#[derive(Debug)]
pub struct Node {
    pub span: Span,
    pub data: Data,
}

#[derive(Debug)]
pub enum Data {
    Scalar(Value),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    pub fn to_json(&self) -> Value {
        match &self.data {
            Data::Scalar(value) => value.clone(),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Table(entries) => entries
                .iter()
                .map(|entry| (entry.key.clone(), entry.value.to_json()))
                .collect(),
        }
    }

    pub fn kind(&self) -> &'static str {
        match &self.data {
            Data::Scalar(Value::String(_)) => "text",
            Data::Scalar(Value::Number(_)) => "a number",
            Data::Scalar(Value::Bool(_)) => "true or false",
            Data::Scalar(_) => "an empty value",
            Data::List(_) => "a list",
            Data::Table(_) => "a table",
        }
    }
}

/// A JSON job starts with a brace or a comment, and a TOML document can start with neither.
pub fn is_json(text: &str) -> bool {
    ["{", "//", "/*"]
        .iter()
        .any(|start| text.trim_start().starts_with(start))
        && !is_commented_toml(text)
}

/// TOML under a comment of the wrong kind is best explained by TOML's parser.
fn is_commented_toml(text: &str) -> bool {
    let first = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with("//"));
    first.is_some_and(|line| !line.starts_with(['{', '/']))
}

pub fn parse(text: &str) -> Result<Node, Vec<Problem>> {
    if is_json(text) {
        parse_json(text)
    } else {
        parse_toml(text)
    }
}

fn parse_toml(text: &str) -> Result<Node, Vec<Problem>> {
    let (table, errors) = DeTable::parse_recoverable(text);
    let mut problems: Vec<_> = errors
        .iter()
        .map(|error| Problem::new(error.span().unwrap_or(0..0), error.message()))
        .collect();
    // One slip makes the parser stumble several times on the same line.
    problems.sort_by_key(|problem| problem.span.start);
    problems.dedup_by(|next, kept| {
        text.get(kept.span.start..next.span.start)
            .is_some_and(|gap| !gap.contains('\n'))
    });
    if problems.is_empty() {
        Ok(from_toml(0..0, &DeValue::Table(table.into_inner())))
    } else {
        Err(problems)
    }
}

fn from_toml(span: Span, value: &DeValue<'_>) -> Node {
    let data = match value {
        DeValue::String(text) => Data::Scalar(text.as_ref().into()),
        DeValue::Integer(n) => Data::Scalar(i64::from_str_radix(n.as_str(), n.radix()).ok().into()),
        DeValue::Float(n) => Data::Scalar(n.as_str().parse::<f64>().ok().into()),
        DeValue::Boolean(flag) => Data::Scalar((*flag).into()),
        DeValue::Datetime(time) => Data::Scalar(time.to_string().into()),
        DeValue::Array(items) => Data::List(
            items
                .iter()
                .map(|item| from_toml(item.span(), item.get_ref()))
                .collect(),
        ),
        DeValue::Table(table) => Data::Table(
            table
                .iter()
                .map(|(key, value)| Entry {
                    key: key.get_ref().to_string(),
                    key_span: key.span(),
                    value: from_toml(value.span(), value.get_ref()),
                })
                .collect(),
        ),
    };
    Node { span, data }
}

fn parse_json(text: &str) -> Result<Node, Vec<Problem>> {
    // Comments and trailing commas have one reading. The parser's other liberties do not.
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    match jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options) {
        Ok(parsed) => parsed
            .value
            .map(from_json)
            .ok_or_else(|| vec![Problem::new(0..0, "the file is empty")]),
        Err(error) => Err(vec![Problem::new(
            error.range().start..error.range().end,
            error.kind().to_string(),
        )]),
    }
}

fn from_json(value: ast::Value<'_>) -> Node {
    let span = value.start()..value.end();
    let data = match value {
        ast::Value::StringLit(text) => Data::Scalar(text.value.as_ref().into()),
        ast::Value::NumberLit(n) => Data::Scalar(n.value.parse::<Number>().ok().into()),
        ast::Value::BooleanLit(flag) => Data::Scalar(flag.value.into()),
        ast::Value::NullKeyword(_) => Data::Scalar(Value::Null),
        ast::Value::Array(list) => Data::List(list.elements.into_iter().map(from_json).collect()),
        ast::Value::Object(object) => Data::Table(
            object
                .properties
                .into_iter()
                .map(|property| Entry {
                    key_span: property.name.start()..property.name.end(),
                    key: property.name.into_string(),
                    value: from_json(property.value),
                })
                .collect(),
        ),
    };
    Node { span, data }
}
