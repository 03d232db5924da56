//! Keys and fixed words that were typed in another letter case. They are respelled before the job
//! is hashed.

use serde_json::Value;

use super::document::{Data, Node};
use super::reader::respelled;
use super::validate::JOB_KEYS;
use super::{Provider, kind, mcp, rubric, service, workers};
use crate::verbs::Verb;

/// The keys of the table under this key. Those of `conditions`, `variables` and `jsonSchema` are
/// the user's own.
pub fn keys_under(key: &str) -> &'static [&'static str] {
    match key {
        "" => JOB_KEYS,
        "close" => kind::KEYS,
        "service" => service::KEYS,
        "mcp" => mcp::KEYS,
        "fallback" => workers::KEYS,
        "judge" => rubric::JUDGE_KEYS,
        "criteria" => rubric::CRITERION_KEYS,
        "examples" => rubric::EXAMPLE_KEYS,
        "judged" => &["pattern", "min"],
        "price" => &["input", "output", "cacheRead", "cacheWrite"],
        "cadence" => &["unit", "every", "cron", "tz"],
        "escalation" => &["mode"],
        _ => &[],
    }
}

fn words_of(key: &str) -> Vec<&'static str> {
    match key {
        "provider" => Provider::names()
            .into_iter()
            .map(|(name, _)| name)
            .collect(),
        "tools" => Verb::NAMES.map(|(name, _)| name).into(),
        "kind" => kind::CATALOGUE.map(|(name, ..)| name).into(),
        "schema" => vec!["job-v1"],
        "verdictType" => vec!["green", "softgreen"],
        "playbook" => super::Learning::NAMES.map(|(name, _)| name).into(),
        "rule" => rubric::RULES.into(),
        "verdict" => vec!["pass", "fail"],
        "plan" => vec!["auto", "none"],
        "require" => vec!["all", "no-regressions"],
        "unit" => vec!["hour", "day", "week"],
        "mode" => vec!["decision-ready"],
        "atMost" | "atLeast" => vec!["seed"],
        _ => Vec::new(),
    }
}

/// `key` is empty for the whole job.
pub fn respell(node: &mut Node, key: &str) {
    match &mut node.data {
        Data::Scalar(Value::String(word)) => respelled(word, &words_of(key))
            .into_iter()
            .for_each(|known| *word = known.into()),
        Data::Scalar(_) => {}
        Data::List(items) => items.iter_mut().for_each(|item| respell(item, key)),
        Data::Table(entries) => {
            for entry in entries {
                if let Some(known) = keys_under(key)
                    .iter()
                    .find(|known| known.eq_ignore_ascii_case(&entry.key))
                {
                    entry.key = (*known).into();
                    // A server's `tools` are its own, and not verbs.
                    if key != "mcp" {
                        respell(&mut entry.value, known);
                    }
                }
            }
        }
    }
}
