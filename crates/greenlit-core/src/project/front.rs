//! A plan's front matter: flat YAML between two lines of dashes.

use std::ops::Range;
use std::time::Duration;

use jiff::fmt::friendly::SpanParser;
use jiff::{SpanRelativeTo, Unit};
use serde_json::Value;
use yaml_rust2::parser::{Event, Parser};

use super::{Deliver, Plan};
use crate::job::Problem;
use crate::job::document::{Data, Entry, Node};
use crate::job::reader::{Field, Problems, respelled};
use crate::money::Usd;

const KEYS: &[&str] = &[
    "schema",
    "id",
    "title",
    "job",
    "parallel",
    "budgetUsd",
    "autoAdvance",
    "maxUnacked",
    "deliver",
    "onPartial",
    "reviewTests",
];
const LONGEST: usize = 16 << 10;
const MOST_PARALLEL: usize = 64;
const DEFAULT_WAIT: Duration = Duration::from_hours(24);
const LONGEST_WAIT: Duration = Duration::from_hours(366 * 24);

/// Where the YAML is, and where the body starts. Whatever stands above it is a title, and is passed
/// over.
pub fn find(text: &str) -> Result<(Range<usize>, usize), Vec<Problem>> {
    let mut at = 0;
    let lines = text.split_inclusive('\n').map(|line| {
        at += line.len();
        (at - line.len()..at, line.trim())
    });
    let before_items = lines.take_while(|(_, line)| !super::lines::starts_an_item(line));
    let mut rules = before_items
        .filter(|(_, line)| line.len() >= 3 && line.chars().all(|c| c == '-'))
        .map(|(at, _)| at);
    let mut open = rules.next();
    // A title that is underlined with dashes has a rule of its own.
    while let Some((first, second)) = open.clone().zip(rules.next()) {
        if text[first.end..second.start].contains(':') {
            return Ok((first.end..second.start, second.end));
        }
        open = Some(second);
    }
    let message = "a plan starts with front matter: a line `---`, then `id: NAME` and `job: FILE`, then another `---`";
    Err(vec![Problem::new(open.unwrap_or(0..0), message)])
}

/// Every value is text here, so that `id: 2027` and `autoAdvance: off` are not read as a number and
/// a flag.
fn document(text: &str, place: Range<usize>) -> Result<Node, Problem> {
    let yaml = &text[place.clone()];
    if yaml.len() > LONGEST {
        return Err(Problem::new(
            place.start..place.start,
            "the front matter can be at most 16 KiB",
        ));
    }
    let line = |number: usize| {
        let start = place.start
            + yaml
                .split_inclusive('\n')
                .take(number.max(1) - 1)
                .map(str::len)
                .sum::<usize>();
        start
            ..text[start..]
                .find('\n')
                .map_or(text.len(), |length| start + length)
    };
    let mut parser = Parser::new_from_str(yaml);
    let mut entries = Vec::new();
    let mut key = None;
    let mut is_open = false;
    loop {
        let (event, mark) = parser.next_token().map_err(|error| {
            let message = format!(
                "not YAML: {}; a value with `: ` in it needs quotes",
                error.info()
            );
            Problem::new(line(error.marker().line()), message)
        })?;
        match (event, key.take()) {
            (Event::StreamEnd, _) => {
                return Ok(Node {
                    span: place,
                    data: Data::Table(entries),
                });
            }
            (Event::MappingStart(..), _) if !is_open => is_open = true,
            (Event::Scalar(name, ..), None) if is_open => key = Some((name, line(mark.line()))),
            (Event::Scalar(value, ..), Some((name, span))) => entries.push(Entry {
                key: respelled(&name, KEYS).map_or(name, str::to_owned),
                key_span: span.clone(),
                value: Node {
                    span,
                    data: Data::Scalar(Value::from(value.trim())),
                },
            }),
            (
                Event::StreamStart | Event::DocumentStart | Event::DocumentEnd | Event::MappingEnd,
                _,
            ) => {}
            _ => {
                return Err(Problem::new(
                    line(mark.line()),
                    "each line of the front matter is `key: value`",
                ));
            }
        }
    }
}

fn count(field: Field<'_>, most: usize) -> Option<usize> {
    let read = |text: &str| text.parse().ok().filter(|count| (1..=most).contains(count));
    field.parsed(|text| read(text).ok_or(format!("expected a whole number from 1 to {most}")))
}

fn dollars(text: &str) -> Result<Usd, &'static str> {
    let amount = text
        .trim_start_matches('$')
        .trim()
        .parse()
        .ok()
        .and_then(Usd::from_dollars);
    amount
        .filter(|usd| *usd > Usd::ZERO)
        .ok_or("expected dollars above zero, with a point for cents: 20 or 7.50")
}

fn wait(text: &str) -> Result<Option<Duration>, &'static str> {
    let text = text.to_lowercase();
    if matches!(&*text, "off" | "false" | "no" | "never") {
        return Ok(None);
    }
    let span = SpanParser::new()
        .parse_span(if text == "0" { "0s" } else { &text })
        .ok();
    let seconds = span.and_then(|span| {
        span.total((Unit::Second, SpanRelativeTo::days_are_24_hours()))
            .ok()
    });
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| *time <= LONGEST_WAIT)
        .map(Some)
        .ok_or("expected `off`, or up to a year with its unit: 0s, 30m, 24h")
}

/// The plan has no rounds yet, and its title may be empty.
pub fn read(text: &str, place: Range<usize>) -> Result<Plan, Vec<Problem>> {
    let node = document(text, place).map_err(|problem| vec![problem])?;
    let problems = Problems::default();
    let plan = Field::root(&node, &problems).table(KEYS).and_then(|table| {
        table.get("schema").map(|schema| schema.word(&["plan-v1"]));
        let id = table
            .required("id")
            .and_then(|id| id.parsed(|id| id.to_lowercase().parse()));
        let job = table.required("job").and_then(Field::text);
        let title = table
            .get("title")
            .and_then(Field::any_text)
            .map(|title| crate::text::one_line(title, 190));
        let parallel = table
            .get("parallel")
            .and_then(|field| count(field, MOST_PARALLEL));
        let budget = table
            .get("budgetUsd")
            .and_then(|field| field.parsed(dollars));
        let auto_advance = table
            .get("autoAdvance")
            .and_then(|field| field.parsed(wait));
        let max_unacked = table
            .get("maxUnacked")
            .and_then(|field| count(field, super::MOST_ITEMS));
        let ways = [
            ("branch", Deliver::Branch),
            ("pr-per-item", Deliver::PrPerItem),
        ];
        let deliver = table.get("deliver").and_then(|field| field.one_of(&ways));
        let continues = table
            .get("onPartial")
            .and_then(|field| field.one_of(&[("wait", false), ("continue", true)]));
        let reviews_at_root = table.get("reviewTests").and_then(|field| {
            match field.one_of(&[("item", false), ("root", true)])? {
                true if deliver == Some(Deliver::PrPerItem) => {
                    field.refuse("under `deliver: pr-per-item` there is no root")
                }
                at_root => Some(at_root),
            }
        });
        Some(Plan {
            id: id?,
            title: title.unwrap_or_default(),
            job: job?,
            parallel: parallel.unwrap_or(1),
            budget,
            auto_advance: auto_advance.unwrap_or(Some(DEFAULT_WAIT)),
            max_unacked: max_unacked.unwrap_or(2),
            deliver: deliver.unwrap_or(Deliver::Branch),
            continues_on_partial: continues.unwrap_or(false),
            reviews_at_root: reviews_at_root.unwrap_or(false),
            notes: String::new(),
            rounds: Vec::new(),
        })
    });
    let problems = problems.into_sorted();
    plan.filter(|_| problems.is_empty()).ok_or(problems)
}
