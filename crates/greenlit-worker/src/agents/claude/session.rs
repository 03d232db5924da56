//! Reading Claude Code's `stream-json` events.

use std::time::Duration;

use greenlit_core::event::TurnEnd;
use greenlit_core::money::{Price, Spend, Tokens, Usd};
use greenlit_core::text;
use jiff::Timestamp;
use serde_json::Value;

use super::CLI;
use crate::cli::Session;
use crate::tally::Tally;

/// Too many requests, and overloaded.
const THROTTLING: [u64; 2] = [429, 529];
/// It retries a rejected credential for minutes. The first retries may follow a refresh, so they
/// are allowed.
const MOST_REJECTIONS: u64 = 3;

#[derive(Default)]
pub(crate) struct ClaudeSession {
    tally: Tally,
    /// The message being streamed, whose closing event does not name it.
    streaming: String,
    /// Its running cost, which only its transcript has.
    estimate: Usd,
    /// A model that it has no price for has answered. It then makes one up.
    foreign_model: bool,
    limit_resets: Option<Timestamp>,
    throttling: Option<Duration>,
    /// The class of the last failed call, such as `rate_limit`.
    fault: String,
    said: String,
    result: Option<Totals>,
    end: Option<TurnEnd>,
}

struct Totals {
    tokens: Tokens,
    cost: Option<Usd>,
    /// Its own total, even where that is made up.
    claimed: Usd,
    /// False where the model answered and the server reported no tokens.
    counted: bool,
}

impl ClaudeSession {
    fn count(&mut self, message: &Value) {
        let tokens = tokens(&message["usage"]);
        if tokens != Tokens::default() {
            self.foreign_model |= !words(&message["model"]).starts_with("claude-");
            self.tally.note(words(&message["id"]), tokens);
        }
    }

    fn assistant(&mut self, event: &Value) -> Vec<String> {
        // The CLI reports a failed call as a message in the model's name.
        if let Some(fault) = event["error"].as_str() {
            fault.clone_into(&mut self.fault);
            return Vec::new();
        }
        self.fault.clear();
        self.count(&event["message"]);
        let blocks = event["message"]["content"].as_array().into_iter().flatten();
        let line = |block: &Value| match words(&block["type"]) {
            "text" => {
                if event["parent_tool_use_id"].is_null() {
                    words(&block["text"]).clone_into(&mut self.said);
                }
                Some(words(&block["text"]).to_owned())
            }
            "tool_use" => {
                let fields = [
                    "file_path",
                    "notebook_path",
                    "command",
                    "pattern",
                    "url",
                    "query",
                    "description",
                ];
                let subject = fields
                    .iter()
                    .find_map(|field| block["input"][field].as_str());
                Some(format!(
                    "{} {}",
                    words(&block["name"]),
                    subject.unwrap_or_default()
                ))
            }
            _ => None,
        };
        blocks.filter_map(line).collect()
    }

    fn system(&mut self, event: &Value) -> Option<String> {
        match words(&event["subtype"]) {
            "api_retry" => {
                let status = event["error_status"].as_u64();
                if event["error"] == "authentication_failed"
                    && event["attempt"].as_u64() >= Some(MOST_REJECTIONS)
                {
                    self.end = Some(rejected(&format!("HTTP {}", status.unwrap_or(401))));
                }
                let what = match status {
                    Some(status) if THROTTLING.contains(&status) => {
                        format!("throttled (HTTP {status})")
                    }
                    Some(status) => format!("the call failed (HTTP {status})"),
                    None => "the provider did not answer".to_owned(),
                };
                let delay = Duration::from_millis(
                    event["retry_delay_ms"].as_f64().unwrap_or_default() as u64,
                );
                self.throttling = status
                    .filter(|status| THROTTLING.contains(status))
                    .map(|_| delay);
                Some(format!(
                    "{what}; retry {} in {}",
                    event["attempt"],
                    text::duration(delay)
                ))
            }
            "permission_denied" => Some(format!(
                "denied {}: {}",
                words(&event["tool_name"]),
                words(&event["message"])
            )),
            "model_fallback" => Some(words(&event["content"]).to_owned()),
            _ => None,
        }
    }

    /// `subtype` is not read: it says `success` after a failed call too.
    fn result(&mut self, event: &Value) {
        let failed = event["is_error"] == true;
        let errors: Vec<_> = event["errors"]
            .as_array()
            .into_iter()
            .flatten()
            .map(words)
            .collect();
        let message = event["result"]
            .as_str()
            .map_or_else(|| errors.join("; "), str::to_owned);
        let status = event["api_error_status"].as_u64();
        self.result = Some(totals(event, failed));
        self.end = Some(
            match (words(&event["terminal_reason"]), self.fault.as_str()) {
                ("budget_exhausted", _) => TurnEnd::OutOfMoney,
                _ if !failed => {
                    self.said = message;
                    TurnEnd::Finished
                }
                // The conversation ran out of room. The work so far stands, and the next attempt
                // starts a new one.
                ("prompt_too_long" | "blocking_limit" | "max_turns", _)
                | (_, "max_output_tokens") => {
                    self.said = message;
                    TurnEnd::Finished
                }
                (_, "authentication_failed") => rejected(&message),
                (_, fault)
                    if fault != "billing_error"
                        && status.is_some_and(|status| THROTTLING.contains(&status)) =>
                {
                    TurnEnd::Throttled {
                        reason: message,
                        until: self.limit_resets,
                    }
                }
                (_, "rate_limit" | "overloaded") => TurnEnd::Throttled {
                    reason: message,
                    until: self.limit_resets,
                },
                _ => TurnEnd::Failed {
                    reason: format!("Claude Code failed: {message}"),
                },
            },
        );
    }
}

impl Session for ClaudeSession {
    fn event(&mut self, event: &Value) -> Vec<String> {
        match (words(&event["type"]), words(&event["event"]["type"])) {
            ("assistant", _) => return self.assistant(event),
            ("system", _) => return self.system(event).into_iter().collect(),
            ("stream_event", "message_start") => {
                words(&event["event"]["message"]["id"]).clone_into(&mut self.streaming);
                self.count(&event["event"]["message"]);
            }
            ("stream_event", "message_delta") => self
                .tally
                .note(&self.streaming, tokens(&event["event"]["usage"])),
            ("rate_limit_event", _) => {
                let limit = &event["rate_limit_info"];
                let resets = limit["resetsAt"]
                    .as_i64()
                    .filter(|_| limit["status"] == "rejected");
                self.limit_resets = resets.and_then(|second| Timestamp::from_second(second).ok());
            }
            ("result", _) => self.result(event),
            _ => {}
        }
        Vec::new()
    }

    fn take_throttling(&mut self) -> Option<Duration> {
        self.throttling.take()
    }

    fn record(&mut self, record: &Value) {
        // Subagents' calls are in the transcripts alone.
        if record["type"] == "assistant" {
            self.count(&record["message"]);
        } else if record["attachment"]["type"] == "budget_usd" {
            self.estimate = self
                .estimate
                .max(dollars(&record["attachment"]["used"]).unwrap_or_default());
        }
    }

    fn end(&self) -> Option<TurnEnd> {
        self.end.clone()
    }

    fn spend(&self, price: Option<Price>) -> Spend {
        let tokens = self.tally.at_least(
            self.result
                .as_ref()
                .map(|totals| totals.tokens)
                .unwrap_or_default(),
        );
        let counted = self.result.as_ref().is_some_and(|totals| totals.counted);
        let (at_least, exact) = match (price, &self.result) {
            (Some(price), _) => (price.of(tokens), counted),
            (None, Some(totals)) => (
                totals.cost.unwrap_or_default(),
                counted && totals.cost.is_some(),
            ),
            (None, None) if self.foreign_model => (Usd::ZERO, false),
            (None, None) => (self.estimate, false),
        };
        // It keeps `--max-budget-usd` by its guess, so the next turn must be given that much less.
        let guessed = match (price, &self.result) {
            (None, Some(totals)) if totals.cost.is_none() => totals.claimed.max(self.estimate),
            (None, None) if self.foreign_model => self.estimate,
            _ => Usd::ZERO,
        };
        Spend {
            tokens,
            at_least,
            exact,
            guessed,
            ..Spend::NOTHING
        }
    }

    fn said(&self) -> &str {
        &self.said
    }
}

/// From `modelUsage`, because `usage` leaves out subagents, and is empty when the budget ran out.
fn totals(result: &Value, failed: bool) -> Totals {
    let models = || {
        result["modelUsage"]
            .as_object()
            .into_iter()
            .flat_map(|models| models.values())
    };
    let names = [
        "inputTokens",
        "outputTokens",
        "cacheReadInputTokens",
        "cacheCreationInputTokens",
    ];
    let tokens = models().fold(Tokens::default(), |sum, model| {
        sum + named_tokens(model, names)
    });
    let priced = models().all(|model| model["costBasis"] != "unknown");
    let refused = failed
        && result["modelUsage"]
            .as_object()
            .is_some_and(|models| models.is_empty());
    let total = dollars(&result["total_cost_usd"]);
    Totals {
        tokens,
        cost: total.filter(|_| priced),
        claimed: total.unwrap_or_default(),
        counted: refused || tokens != Tokens::default(),
    }
}

fn rejected(message: &str) -> TurnEnd {
    let remedy = CLI.how_to_log_in;
    TurnEnd::Failed {
        reason: format!("Claude Code's credential was rejected ({message}). To fix it, {remedy}."),
    }
}

fn tokens(usage: &Value) -> Tokens {
    named_tokens(
        usage,
        [
            "input_tokens",
            "output_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
        ],
    )
}

fn named_tokens(usage: &Value, names: [&str; 4]) -> Tokens {
    let [input, output, cache_read, cache_write] =
        names.map(|name| usage[name].as_u64().unwrap_or(0));
    Tokens {
        input,
        output,
        cache_read,
        cache_write,
    }
}

fn dollars(value: &Value) -> Option<Usd> {
    Usd::from_dollars(value.as_f64()?)
}

fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
