//! How a scripted reply looks in each provider's protocol.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::Reply;
use super::usage::{CACHE_READ, CACHE_WRITE, INPUT, OUTPUT};

#[derive(Clone, Copy)]
pub(super) enum Api {
    Messages,
    Responses,
}

enum Output<'a> {
    Text { text: &'a str, counted: bool },
    Call { name: &'a str, input: Value },
}

impl Api {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/messages" => Some(Self::Messages),
            "/v1/responses" => Some(Self::Responses),
            _ => None,
        }
    }

    /// `None` is the reply that never comes.
    pub(super) fn render(self, reply: &Reply, call: usize, model: &Value) -> Option<Response> {
        let output = match (reply, self) {
            (Reply::Hang, _) => return None,
            (Reply::Error { status, kind, message }, _) => return Some(error(*status, kind, message)),
            (Reply::UsageLimit { resets_at }, _) => return Some(self.usage_limit(*resets_at)),
            (Reply::Say(text), _) => Output::Text { text, counted: true },
            (Reply::SayUncounted(text), _) => Output::Text { text, counted: false },
            (Reply::Tool { name, input }, _) => Output::Call { name, input: input.clone() },
            (Reply::Shell(line), Self::Messages) => Output::Call { name: "Bash", input: json!({"command": line}) },
            (Reply::Shell(line), Self::Responses) => Output::Call { name: "exec_command", input: json!({"cmd": line}) },
        };
        let events = match self {
            Self::Messages => message_events(output, call, model),
            Self::Responses => response_events(output, call),
        };
        let frame = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
        Some(([("content-type", "text/event-stream")], events.iter().map(frame).collect::<String>()).into_response())
    }

    fn usage_limit(self, resets_at: i64) -> Response {
        let reset = resets_at.to_string();
        match self {
            Self::Messages => {
                let headers = [
                    ("anthropic-ratelimit-unified-status", "rejected"),
                    ("anthropic-ratelimit-unified-representative-claim", "five_hour"),
                    ("anthropic-ratelimit-unified-reset", &reset),
                ];
                (headers, error(429, "rate_limit_error", "the allowance is used up")).into_response()
            }
            Self::Responses => {
                let headers = [
                    ("x-codex-primary-used-percent", "100"),
                    ("x-codex-primary-window-minutes", "300"),
                    ("x-codex-primary-reset-at", &reset),
                ];
                let body = json!({"error": {"type": "usage_limit_reached", "resets_at": resets_at}});
                (StatusCode::TOO_MANY_REQUESTS, headers, Json(body)).into_response()
            }
        }
    }
}

/// One body serves both protocols: Anthropic's clients read `type`, and OpenAI's read `code` as well.
fn error(status: u16, kind: &str, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}});
    (StatusCode::from_u16(status).expect("a valid HTTP status"), Json(body)).into_response()
}

fn message_events(output: Output, call: usize, model: &Value) -> Vec<Value> {
    let (first_usage, last_usage) = match output {
        Output::Text { counted: false, .. } => (json!({}), json!({})),
        // As on the real service, only the closing event has the true output count.
        _ => (
            json!({
                "input_tokens": INPUT,
                "output_tokens": 1,
                "cache_read_input_tokens": CACHE_READ,
                "cache_creation_input_tokens": CACHE_WRITE,
            }),
            json!({"output_tokens": OUTPUT}),
        ),
    };
    let (block, delta, stop_reason) = match output {
        Output::Text { text, .. } => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Output::Call { name, input } => (
            json!({"type": "tool_use", "id": format!("toolu_{call}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
    };
    let message = json!({
        "id": format!("msg_{call}"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "usage": first_usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": last_usage}),
        json!({"type": "message_stop"}),
    ]
}

fn response_events(output: Output, call: usize) -> Vec<Value> {
    let input = INPUT + CACHE_READ + CACHE_WRITE;
    let usage = match output {
        Output::Text { counted: false, .. } => Value::Null,
        _ => json!({
            "input_tokens": input,
            "input_tokens_details": {"cached_tokens": CACHE_READ, "cache_write_tokens": CACHE_WRITE},
            "output_tokens": OUTPUT,
            "total_tokens": input + OUTPUT,
        }),
    };
    let item = match output {
        Output::Text { text, .. } => json!({
            "type": "message",
            "id": format!("msg_{call}"),
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
        Output::Call { name, input } => {
            let mut item = match input {
                Value::String(text) => json!({"type": "custom_tool_call", "input": text}),
                input => json!({"type": "function_call", "arguments": input.to_string()}),
            };
            (item["call_id"], item["name"]) = (json!(format!("call_{call}")), json!(name));
            if let Some((namespace, name)) = name.split_once('.') {
                (item["namespace"], item["name"]) = (json!(namespace), json!(name));
            }
            item
        }
    };
    let id = format!("resp_{call}");
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}
