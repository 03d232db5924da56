//! One stage of a job's close.

use std::time::Duration;

use regex::Regex;

use super::reader::Field;
use super::validate::milliseconds;

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "name", "cmd", "expect", "kind", "timeoutMs", "network", "needs", "offer", "gapKeep", "judged", "report", "holdout",
    "cases",
];

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub cmd: String,
    pub expect: i32,
    pub timeout: Option<Duration>,
    pub network: bool,
    /// Earlier stages whose output this one uses.
    pub needs: Vec<String>,
    pub gap_keep: Option<Regex>,
    pub judged: Option<Judged>,
}

/// Proof that a stage did some work: the numbers that `pattern` captures from its output must add up to `min`.
#[derive(Clone, Debug)]
pub struct Judged {
    pub pattern: Regex,
    pub min: u64,
}

/// `earlier` holds the names of the stages before this one, and gains this one's.
pub(super) fn read(field: Field<'_>, earlier: &mut Vec<String>, unsupported: &mut Vec<String>) -> Option<Stage> {
    let table = field.table(KEYS)?;
    let needs = table.list("needs", |need| {
        need.parsed(|name| match earlier.iter().any(|stage| stage == name) {
            true => Ok(name.to_owned()),
            false => Err(format!("no earlier stage is named `{name}`")),
        })
    });
    let name = table.required("name").and_then(|field| {
        field.parsed(|name| {
            if earlier.iter().any(|stage| stage == name) {
                Err(format!("an earlier stage is also named `{name}`"))
            } else if name.len() > 64 || name.contains(char::is_control) {
                Err("a stage's name is one line of at most 64 bytes".to_owned())
            } else {
                Ok(name.to_owned())
            }
        })
    });
    earlier.extend(name.clone());
    table.get("kind").map(|kind| kind.word(&["command"]));
    table.get("offer").map(Field::flag);
    for key in ["report", "holdout", "cases"] {
        unsupported.extend(table.get(key).and_then(Field::text).map(|_| format!("`{key}` in a stage")));
    }
    let cmd = table.required("cmd").and_then(Field::text);
    let expect = table.get("expect").and_then(|expect| expect.whole(0..=255));
    let timeout = table.get("timeoutMs").and_then(milliseconds);
    let network = table.get("network").and_then(Field::flag);
    let gap_keep = table.get("gapKeep").and_then(|pattern| pattern.parsed(regex));
    let judged = table.get("judged").and_then(judged);
    Some(Stage {
        name: name?,
        cmd: cmd?,
        expect: expect.unwrap_or(0) as i32,
        timeout,
        network: network.unwrap_or(false),
        needs,
        gap_keep,
        judged,
    })
}

fn regex(pattern: &str) -> Result<Regex, String> {
    // The library's message draws the pattern over several lines, and ends with the cause.
    Regex::new(pattern).map_err(|error| {
        let cause = error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        format!("not a regular expression: {cause}")
    })
}

fn counting_regex(pattern: &str) -> Result<Regex, String> {
    let regex = regex(pattern)?;
    match regex.captures_len() {
        1 => Err("the pattern needs a group that captures the number, as in `(\\d+) passed`".into()),
        _ => Ok(regex),
    }
}

fn judged(field: Field<'_>) -> Option<Judged> {
    let table = field.table(&["pattern", "min"])?;
    let pattern = table.required("pattern").and_then(|pattern| pattern.parsed(counting_regex));
    let min = table.required("min").and_then(|min| min.whole(1..=1 << 53));
    Some(Judged { pattern: pattern?, min: min? })
}
