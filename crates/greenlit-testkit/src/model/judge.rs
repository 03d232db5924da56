//! Playing a rubric's judge.

use serde_json::{Value, json};

use super::{Reply, Request};

/// What a judge was given.
pub struct Reading {
    pub text: String,
    /// Each an id, and what is to be quoted.
    pub asks: Vec<(String, String)>,
}

fn prompt_in(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => text.contains("Find passages in a text").then_some(text),
        Value::Array(items) => items.iter().find_map(prompt_in),
        Value::Object(fields) => fields.values().find_map(prompt_in),
        _ => None,
    }
}

impl Reading {
    /// `None` for a request that is not to a judge.
    pub fn of(request: &Request) -> Option<Self> {
        let (before, after) = prompt_in(&request.body)?.rsplit_once("\n</text-")?;
        let text = before
            .split_once("<text-")?
            .1
            .split_once('\n')
            .map_or("", |(_, text)| text);
        let asks = after
            .lines()
            .filter_map(|line| line.split_once(": "))
            .filter(|(id, _)| id.starts_with('q'));
        Some(Self {
            text: text.into(),
            asks: asks.map(|(id, ask)| (id.into(), ask.into())).collect(),
        })
    }

    /// Answers each question with whatever `quotes` gives for it.
    pub fn answer(&self, quotes: impl Fn(&str) -> Vec<String>) -> Reply {
        let finding =
            |(id, ask): &(String, String)| json!({ "id": id, "quotes": quotes(ask), "sure": true });
        Reply::say(
            json!({ "findings": self.asks.iter().map(finding).collect::<Vec<_>>() }).to_string(),
        )
    }

    /// An honest reader. For a question that has the first words of a pair, it quotes the lines
    /// that have the second.
    pub fn quoting(&self, pairs: &[(&str, &str)]) -> Reply {
        self.answer(|ask| {
            let is_wanted = |line: &&str| {
                pairs
                    .iter()
                    .any(|(asked, has)| ask.contains(asked) && line.contains(has))
            };
            self.text
                .lines()
                .filter(is_wanted)
                .map(str::to_owned)
                .collect()
        })
    }
}
