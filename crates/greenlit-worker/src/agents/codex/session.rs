//! Reading Codex's events. Its output has tokens only at the end and errors only as prose; its
//! transcript has the count of each call, the class of an error, and the time at which a usage
//! limit resets.

use greenlit_core::event::TurnEnd;
use greenlit_core::models;
use greenlit_core::money::{Price, Spend, Tokens, Usd};
use jiff::Timestamp;
use serde_json::Value;

use super::CLI;
use crate::cli::Session;
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct CodexSession {
    tally: Tally,
    /// The first that the transcript names.
    model: Option<String>,
    /// A subagent has used another, whose tokens are not told apart.
    has_other_models: bool,
    limit_resets: Option<Timestamp>,
    /// The transcript's account of the last failure.
    fault: Value,
    said: String,
    /// The turn's tokens, or the message that it failed with.
    result: Option<Result<Tokens, String>>,
}

impl CodexSession {
    fn item(&mut self, item: &Value, completed: bool) -> Vec<String> {
        let line = match (words(&item["type"]), completed) {
            ("command_execution", false) => {
                format!("Shell {}", shell_line(words(&item["command"])))
            }
            ("file_change", true) => {
                let verb = if item["status"] == "completed" {
                    "Edit"
                } else {
                    "could not edit"
                };
                let changes = item["changes"].as_array().into_iter().flatten();
                return changes
                    .map(|change| format!("{verb} {}", words(&change["path"])))
                    .collect();
            }
            ("web_search", true) => format!("WebSearch {}", words(&item["query"])),
            ("error", true) => words(&item["message"]).to_owned(),
            ("agent_message", true) => {
                words(&item["text"]).clone_into(&mut self.said);
                self.said.clone()
            }
            _ => return Vec::new(),
        };
        vec![line]
    }

    /// A failure's class and HTTP status. The transcript only classifies one that the CLI itself
    /// has reported.
    fn classify(&self, message: &str) -> (&str, Option<u64>) {
        let class = if self.fault["message"] == message {
            &self.fault["codex_error_info"]
        } else {
            &Value::Null
        };
        let details = class.as_object().and_then(|class| class.values().next());
        (
            words(class),
            details.and_then(|details| details["http_status_code"].as_u64()),
        )
    }

    /// Whether the server turned the call down. One that broke off instead may have been charged
    /// for.
    fn was_refused(&self, message: &str) -> bool {
        const REFUSALS: [&str; 5] = [
            "rate_limit_exceeded",
            "server_overloaded",
            "usage_limit_exceeded",
            "context_window_exceeded",
            "unauthorized",
        ];
        let (class, status) = self.classify(message);
        REFUSALS.contains(&class) || matches!(status, Some(400..500))
    }

    fn failure(&self, message: &str) -> TurnEnd {
        let throttled = TurnEnd::Throttled {
            reason: message.to_owned(),
            until: self.limit_resets,
        };
        match self.classify(message) {
            ("rate_limit_exceeded" | "server_overloaded", _) | (_, Some(429)) => throttled,
            // An empty account has this class too, and no wait will fill it.
            ("usage_limit_exceeded", _)
                if self.limit_resets.is_some() || message.contains("ry again") =>
            {
                throttled
            }
            // The work so far stands, and the next attempt starts a new conversation.
            ("context_window_exceeded", _) => TurnEnd::Finished,
            ("unauthorized", _) | (_, Some(401)) => {
                let remedy = CLI.how_to_log_in;
                TurnEnd::Failed {
                    reason: format!(
                        "Codex's credential was rejected ({message}). To fix it, {remedy}."
                    ),
                }
            }
            _ => TurnEnd::Failed {
                reason: format!("Codex failed: {message}"),
            },
        }
    }
}

impl Session for CodexSession {
    fn event(&mut self, event: &Value) -> Vec<String> {
        match words(&event["type"]) {
            "item.started" => return self.item(&event["item"], false),
            "item.completed" => return self.item(&event["item"], true),
            "error" => return vec![words(&event["message"]).to_owned()],
            "turn.completed" => self.result = Some(Ok(tokens(&event["usage"]))),
            "turn.failed" => self.result = Some(Err(words(&event["error"]["message"]).to_owned())),
            _ => {}
        }
        Vec::new()
    }

    /// A command that Codex refuses to run makes no event.
    fn remark(&self, line: &str) -> Option<String> {
        let (_, why) = line
            .split_once("exec_command failed: ")?
            .1
            .rsplit_once("` rejected: ")?;
        Some(format!(
            "denied Shell: {}",
            why.trim_end().trim_end_matches(['\\', '"', ')', ' ', '}'])
        ))
    }

    fn record(&mut self, record: &Value) {
        let payload = &record["payload"];
        match (words(&record["type"]), words(&payload["type"])) {
            // Each subagent has turns of its own.
            ("token_usage_record", _) => {
                self.tally.note(
                    words(&payload["turn_id"]),
                    tokens(&payload["turn_token_usage"]),
                );
            }
            ("turn_context", _) => {
                let model = words(&payload["model"]);
                self.has_other_models |=
                    self.model.get_or_insert_with(|| model.to_owned()) != model;
            }
            ("event_msg", "token_count") => {
                let windows =
                    ["primary", "secondary"].map(|window| &payload["rate_limits"][window]);
                let spent = windows
                    .into_iter()
                    .filter(|window| window["used_percent"].as_f64() >= Some(100.0));
                let resets = spent
                    .filter_map(|window| window["resets_at"].as_i64())
                    .max();
                self.limit_resets = resets.and_then(|second| Timestamp::from_second(second).ok());
            }
            ("event_msg", "task_complete") if payload["error"].is_object() => {
                self.fault = payload["error"].clone()
            }
            _ => {}
        }
    }

    fn end(&self) -> Option<TurnEnd> {
        Some(
            self.result
                .as_ref()?
                .as_ref()
                .map_or_else(|message| self.failure(message), |_| TurnEnd::Finished),
        )
    }

    fn spend(&self, price: Option<Price>) -> Spend {
        let (reported, counted) = match &self.result {
            // A server that reports no tokens comes out as zero of each.
            Some(Ok(tokens)) => (*tokens, *tokens != Tokens::default()),
            // A refused call is free, and the transcript has all the calls before it.
            Some(Err(message)) => (Tokens::default(), self.was_refused(message)),
            None => (Tokens::default(), false),
        };
        let tokens = self.tally.at_least(reported);
        let model = self.model.as_deref().unwrap_or_default();
        let listed = models::list_price(model);
        if let Some(price) = price.or(listed.filter(|_| !self.has_other_models)) {
            return Spend {
                tokens,
                at_least: price.of(tokens),
                exact: counted,
                ..Spend::NOTHING
            };
        }
        let guessed = listed
            .or(models::guessed_price(model))
            .map_or(Usd::ZERO, |price| price.of(tokens));
        Spend {
            tokens,
            guessed,
            ..Spend::UNKNOWN
        }
    }

    fn said(&self) -> &str {
        &self.said
    }
}

fn tokens(usage: &Value) -> Tokens {
    let names = [
        "input_tokens",
        "output_tokens",
        "cached_input_tokens",
        "cache_write_input_tokens",
    ];
    let [all_input, output, cache_read, cache_write] =
        names.map(|name| usage[name].as_u64().unwrap_or(0));
    Tokens {
        input: all_input
            .saturating_sub(cache_read)
            .saturating_sub(cache_write),
        output,
        cache_read,
        cache_write,
    }
}

/// The line that the model wrote, out of the `bash -c '...'` that Codex reports.
fn shell_line(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([_, flag, line]) if flag == "-c" => line.clone(),
        _ => command.to_owned(),
    }
}

fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
