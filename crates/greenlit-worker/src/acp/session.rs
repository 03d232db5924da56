//! Reading what an agent reports over the protocol: progress, tokens, cost, and how the turn ends.

use std::time::Duration;

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, PromptResponse, SessionUpdate, StopReason, Usage,
};
use greenlit_core::event::TurnEnd;
use greenlit_core::money::{Price, Spend, Tokens, Usd};
use serde::Deserialize;
use serde_json::Value;

use super::ending;
use super::ledger::{Call, Ledger};
use crate::LONGEST_ANSWER;
use crate::cli::Session;

const AUTHENTICATION_REQUIRED: i64 = -32000;

/// What one agent tells beyond the protocol.
pub(crate) struct Dialect {
    /// Reads a record of its transcript.
    pub record: for<'a> fn(&'a Value) -> Option<Noted<'a>>,
    /// Whether its last piece of message is really its provider's error. It is told whether the result has tokens.
    pub is_an_error: fn(&str, bool) -> bool,
    /// The wait that a thought announces.
    pub wait_in: fn(&str) -> Option<Duration>,
}

impl Dialect {
    pub const PLAIN: Self = Self {
        record: |_| None,
        is_an_error: |_, _| false,
        wait_in: |_| None,
    };
}

pub(crate) enum Noted<'a> {
    Call(Call<'a>),
    Retry(Duration),
    /// HTTP's, for the error that follows.
    Status(i64),
}

enum Over {
    Stopped(StopReason),
    Error { words: String, code: Option<i64> },
}

pub(crate) struct AcpSession {
    dialect: &'static Dialect,
    /// Its words since its last tool.
    said: String,
    last_piece: String,
    /// The part of a line that has not been shown.
    unshown: String,
    title: String,
    ledger: Ledger,
    tokens: Option<Tokens>,
    cost: Option<Usd>,
    status: Option<i64>,
    throttling: Option<Duration>,
    over: Option<Over>,
}

/// Agents differ in whether the input has the cached tokens and the output the thoughts. The total tells.
fn tokens_of(usage: &Usage) -> Tokens {
    let [cache_read, cache_write, thoughts] = [
        usage.cached_read_tokens,
        usage.cached_write_tokens,
        usage.thought_tokens,
    ]
    .map(Option::unwrap_or_default);
    let cached = cache_read.saturating_add(cache_write);
    let beyond = usage
        .total_tokens
        .saturating_sub(usage.input_tokens)
        .saturating_sub(usage.output_tokens);
    let is_apart = beyond >= cached;
    let thoughts = thoughts.min(if is_apart { beyond - cached } else { beyond });
    let input = if is_apart {
        usage.input_tokens
    } else {
        usage.input_tokens.saturating_sub(cached)
    };
    Tokens {
        input,
        output: usage.output_tokens.saturating_add(thoughts),
        cache_read,
        cache_write,
    }
}

impl AcpSession {
    pub(crate) fn new(dialect: &'static Dialect) -> Self {
        Self {
            dialect,
            said: String::new(),
            last_piece: String::new(),
            unshown: String::new(),
            title: String::new(),
            ledger: Ledger::default(),
            tokens: None,
            cost: None,
            status: None,
            throttling: None,
            over: None,
        }
    }

    fn rest_of_the_line(&mut self) -> Vec<String> {
        Vec::from_iter(Some(std::mem::take(&mut self.unshown)).filter(|rest| !rest.is_empty()))
    }

    fn words(&mut self, piece: String) -> Vec<String> {
        if self.said.len() < 2 * LONGEST_ANSWER {
            self.said += &piece;
        }
        self.unshown += &piece;
        self.last_piece = piece;
        let is_long = self.unshown.len() > LONGEST_ANSWER;
        let whole = self
            .unshown
            .rfind('\n')
            .map(|end| end + 1)
            .or(is_long.then_some(self.unshown.len()));
        self.unshown
            .drain(..whole.unwrap_or(0))
            .as_str()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    fn tool(&mut self, title: Option<String>) -> Vec<String> {
        let mut lines = self.rest_of_the_line();
        self.said.clear();
        self.last_piece.clear();
        if let Some(title) = title.filter(|title| *title != self.title) {
            lines.push(title.clone());
            self.title = title;
        }
        lines
    }

    fn update(&mut self, update: SessionUpdate) -> Vec<String> {
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(piece),
                ..
            }) => self.words(piece.text),
            SessionUpdate::AgentThoughtChunk(ContentChunk {
                content: ContentBlock::Text(thought),
                ..
            }) => {
                self.throttling = (self.dialect.wait_in)(&thought.text);
                self.throttling
                    .iter()
                    .map(|_| thought.text.clone())
                    .collect()
            }
            SessionUpdate::ToolCall(call) => {
                // Until it has its arguments, its title is only the tool's name.
                let is_bare = call
                    .raw_input
                    .as_ref()
                    .and_then(Value::as_object)
                    .is_some_and(|input| input.keys().all(|key| key == "cwd"));
                let line = call
                    .raw_input
                    .as_ref()
                    .and_then(|input| input["command"].as_str())
                    .map(str::to_owned);
                self.tool(line.or(Some(call.title)).filter(|_| !is_bare))
            }
            SessionUpdate::ToolCallUpdate(update) if update.fields.title.is_some() => {
                self.tool(update.fields.title)
            }
            SessionUpdate::UsageUpdate(usage) => {
                let dollars = usage
                    .cost
                    .filter(|cost| cost.currency.eq_ignore_ascii_case("usd"));
                self.cost = self
                    .cost
                    .max(dollars.and_then(|cost| Usd::from_dollars(cost.amount)));
                Vec::new()
            }
            _ => Vec::new(),
        }
    }
}

impl Session for AcpSession {
    fn event(&mut self, message: &Value) -> Vec<String> {
        if self.over.is_some() {
            return Vec::new();
        } else if message["method"] == "session/update" {
            return SessionUpdate::deserialize(&message["params"]["update"])
                .map_or(Vec::new(), |update| self.update(update));
        } else if let (Some(words), Some(_)) =
            (message["error"]["message"].as_str(), message.get("id"))
        {
            let data = &message["error"]["data"];
            let details = [data, &data["details"], &data["message"], &data["errorName"]]
                .into_iter()
                .find_map(Value::as_str);
            let words = details.map_or(words.into(), |details| format!("{words} ({details})"));
            self.over = Some(Over::Error {
                words,
                code: message["error"]["code"].as_i64(),
            });
        } else if let Ok(result) = PromptResponse::deserialize(&message["result"]) {
            self.tokens = result
                .usage
                .as_ref()
                .map(tokens_of)
                .filter(|tokens| *tokens != Tokens::default());
            self.over = Some(
                match (self.dialect.is_an_error)(&self.last_piece, self.tokens.is_some()) {
                    true => Over::Error {
                        words: self.last_piece.clone(),
                        code: None,
                    },
                    false => Over::Stopped(result.stop_reason),
                },
            );
        } else {
            return Vec::new();
        }
        self.rest_of_the_line()
    }

    fn take_throttling(&mut self) -> Option<Duration> {
        self.throttling.take()
    }

    fn record(&mut self, record: &Value) {
        match (self.dialect.record)(record) {
            Some(Noted::Call(call)) => self.ledger.note(&call),
            Some(Noted::Retry(wait)) => self.throttling = Some(wait),
            Some(Noted::Status(status)) => self.status = Some(status),
            None => {}
        }
    }

    fn end(&self) -> Option<TurnEnd> {
        Some(match self.over.as_ref()? {
            Over::Stopped(StopReason::Refusal) => TurnEnd::GaveUp {
                reason: "its model refused to go on".into(),
            },
            Over::Stopped(_) => TurnEnd::Finished,
            Over::Error {
                words,
                code: Some(AUTHENTICATION_REQUIRED),
            } => TurnEnd::Failed {
                reason: format!("The agent is not logged in: {words}"),
            },
            Over::Error { words, code } => ending::of_error(words.clone(), self.status.or(*code)),
        })
    }

    fn spend(&self, price: Option<Price>) -> Spend {
        let cost = self.cost.filter(|cost| !cost.is_zero());
        let reported = Spend {
            tokens: self.tokens.unwrap_or_default(),
            at_least: cost.unwrap_or_default(),
            exact: cost.is_some(),
            ..Spend::NOTHING
        };
        let spend = self.ledger.spend().unwrap_or(reported);
        let spend = match price.filter(|_| spend.tokens != Tokens::default()) {
            Some(price) => Spend {
                tokens: spend.tokens,
                at_least: price.of(spend.tokens),
                ..Spend::NOTHING
            },
            None => spend,
        };
        // A call that is refused costs nothing. One that fails in another way may have broken off.
        let is_refused =
            |status: &i64| (400..500).contains(status) || *status == AUTHENTICATION_REQUIRED;
        match &self.over {
            Some(Over::Stopped(_)) => spend,
            Some(Over::Error { code, .. })
                if self.status.or(*code).as_ref().is_some_and(is_refused) =>
            {
                let is_untouched = spend.tokens == Tokens::default()
                    && self.title.is_empty()
                    && self.said.is_empty();
                Spend {
                    exact: spend.exact || is_untouched,
                    ..spend
                }
            }
            _ => Spend {
                exact: false,
                ..spend
            },
        }
    }

    fn said(&self) -> &str {
        &self.said
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tokens_are_counted_once_however_the_agent_splits_them() {
        for [input, output, total] in [
            [1000, 50, 1050],
            [600, 43, 1050],
            [1000, 43, 1050],
            [600, 50, 1050],
        ] {
            let usage = json!({ "inputTokens": input, "outputTokens": output, "totalTokens": total, "thoughtTokens": 7, "cachedReadTokens": 400 });
            let tokens = tokens_of(&Usage::deserialize(&usage).unwrap());
            assert_eq!(
                tokens,
                Tokens {
                    input: 600,
                    output: 50,
                    cache_read: 400,
                    cache_write: 0
                },
                "{usage}"
            );
        }
    }
}
