//! How a scripted reply looks in each provider's protocol.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::usage::{CACHE_READ, CACHE_WRITE, INPUT, OUTPUT};
use super::{Reply, Request};

#[derive(Clone, Copy)]
pub(super) enum Api {
    Messages,
    Responses,
    Chat,
    Gemini,
}

enum Block<'a> {
    Text(&'a str),
    Call { name: &'a str, arguments: String },
}

struct Output<'a> {
    blocks: Vec<Block<'a>>,
    usage: Option<[u64; 4]>,
    is_cut_off: bool,
}

impl Api {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/messages" => Some(Self::Messages),
            "/v1/responses" => Some(Self::Responses),
            "/v1/chat/completions" => Some(Self::Chat),
            _ if path.ends_with(":streamRawPredict") => Some(Self::Messages),
            _ if path.ends_with(":streamGenerateContent") => Some(Self::Gemini),
            _ => None,
        }
    }

    /// `None` is the reply that never comes.
    pub(super) fn render(self, reply: &Reply, call: usize, request: &Request) -> Option<Response> {
        let model = &request.body["model"];
        let in_bash;
        let reply = match reply {
            Reply::Shell(line)
                if request.body["tools"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|tool| tool["function"]["name"] == "bash") =>
            {
                in_bash = Reply::tool("bash", json!({"command": line, "description": "A line"}));
                &in_bash
            }
            other => other,
        };
        match reply {
            Reply::Hang => return None,
            Reply::Error {
                status,
                kind,
                message,
            } => return Some(error(*status, kind, message)),
            Reply::UsageLimit { resets_at } => return Some(self.usage_limit(*resets_at)),
            Reply::RetryAfter(wait) => {
                return Some(
                    (
                        [("retry-after", wait)],
                        error(429, "rate_limit_error", "slow down"),
                    )
                        .into_response(),
                );
            }
            _ => {}
        }
        let mut events = match self {
            Self::Messages => message_events(self.output(reply), call, model),
            Self::Responses => response_events(self.output(reply), call, model),
            Self::Chat => chat_events(self.output(reply), call),
            Self::Gemini => gemini_events(&self.output(reply)),
        };
        events.truncate(if matches!(reply, Reply::Broken | Reply::StreamError(_)) {
            2
        } else {
            events.len()
        });
        if let Reply::StreamError(kind) = reply {
            events.push(self.stream_error(kind, model));
        }
        let frame = |event: &Value| match (event["type"].as_str(), event.as_str()) {
            (Some(kind), _) => format!("event: {kind}\ndata: {event}\n\n"),
            (_, bare) => format!(
                "data: {}\n\n",
                bare.map_or_else(|| event.to_string(), str::to_owned)
            ),
        };
        Some(
            (
                [("content-type", "text/event-stream")],
                events.iter().map(frame).collect::<String>(),
            )
                .into_response(),
        )
    }

    fn output(self, reply: &Reply) -> Output<'_> {
        let of = |blocks| Output {
            blocks,
            usage: Some([INPUT, OUTPUT, CACHE_READ, CACHE_WRITE]),
            is_cut_off: false,
        };
        let call = |name, input: &Value| {
            of(vec![Block::Call {
                name,
                arguments: input.to_string(),
            }])
        };
        match (reply, self) {
            (Reply::Say(text), _) => of(vec![Block::Text(text)]),
            (Reply::SayUncounted(text), _) => Output {
                usage: None,
                ..of(vec![Block::Text(text)])
            },
            (Reply::Tool { name, input }, _) => call(name, input),
            (Reply::Shell(line), Self::Messages) => call("Bash", &json!({"command": line})),
            (Reply::Shell(line), Self::Gemini) => {
                call("run_shell_command", &json!({"command": line}))
            }
            (Reply::Shell(line), _) => call("exec_command", &json!({"cmd": line})),
            (Reply::Calls(calls), _) => of(calls
                .iter()
                .map(|(name, arguments)| Block::Call {
                    name,
                    arguments: arguments.clone(),
                })
                .collect()),
            (Reply::CutOff(reply), _) => Output {
                is_cut_off: true,
                ..self.output(reply)
            },
            (Reply::Using(usage, reply), _) => Output {
                usage: Some(*usage),
                ..self.output(reply)
            },
            _ => of(vec![Block::Text("The start of")]),
        }
    }

    fn stream_error(self, kind: &str, model: &Value) -> Value {
        let error = json!({"code": kind, "message": "Not now."});
        match self {
            Self::Messages => {
                json!({"type": "error", "error": {"type": kind, "message": "Not now."}})
            }
            Self::Responses => {
                let response =
                    json!({"id": "resp", "status": "failed", "model": model, "error": error});
                json!({"type": "response.failed", "response": response})
            }
            Self::Chat | Self::Gemini => json!({"error": error}),
        }
    }

    fn usage_limit(self, resets_at: i64) -> Response {
        let reset = resets_at.to_string();
        match self {
            Self::Messages => {
                let headers = [
                    ("anthropic-ratelimit-unified-status", "rejected"),
                    (
                        "anthropic-ratelimit-unified-representative-claim",
                        "five_hour",
                    ),
                    ("anthropic-ratelimit-unified-reset", &reset),
                ];
                (
                    headers,
                    error(429, "rate_limit_error", "the allowance is used up"),
                )
                    .into_response()
            }
            Self::Responses | Self::Chat | Self::Gemini => {
                let headers = [
                    ("x-codex-primary-used-percent", "100"),
                    ("x-codex-primary-window-minutes", "300"),
                    ("x-codex-primary-reset-at", &reset),
                ];
                let body =
                    json!({"error": {"type": "usage_limit_reached", "resets_at": resets_at}});
                (StatusCode::TOO_MANY_REQUESTS, headers, Json(body)).into_response()
            }
        }
    }
}

/// One body serves both protocols: Anthropic's clients read `type`, and OpenAI's read `code` as
/// well.
fn error(status: u16, kind: &str, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}});
    (
        StatusCode::from_u16(status).expect("a valid HTTP status"),
        Json(body),
    )
        .into_response()
}

impl Output<'_> {
    /// The first where it is cut off, the second where it calls a tool, and otherwise the third.
    fn stop_reason(&self, [cut_off, calls, done]: [&'static str; 3]) -> &'static str {
        let has_call = self
            .blocks
            .iter()
            .any(|block| matches!(block, Block::Call { .. }));
        if self.is_cut_off {
            cut_off
        } else if has_call {
            calls
        } else {
            done
        }
    }

    /// OpenAI's count of input includes the cached tokens.
    fn usage_by(&self, [input_name, output_name]: [&str; 2]) -> Value {
        let Some([fresh, output, read, written]) = self.usage else {
            return Value::Null;
        };
        json!({
            input_name: fresh + read + written,
            format!("{input_name}_details"): {"cached_tokens": read, "cache_write_tokens": written},
            output_name: output,
            "total_tokens": fresh + read + written + output,
        })
    }
}

fn message_events(output: Output, call: usize, model: &Value) -> Vec<Value> {
    // As on the real service, only the closing event has the true output count.
    let (first_usage, last_usage) = output.usage.map_or((json!({}), json!({})), |[input, output, read, written]| {
        (json!({"input_tokens": input, "output_tokens": 1, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}), json!({"output_tokens": output}))
    });
    let message = json!({
        "id": format!("msg_{call}"), "type": "message", "role": "assistant", "model": model, "content": [],
        "usage": first_usage,
    });
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, block) in output.blocks.iter().enumerate() {
        let (block, delta) = match block {
            Block::Text(text) => (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": text}),
            ),
            Block::Call { name, arguments } => (
                json!({"type": "tool_use", "id": format!("toolu_{call}_{index}"), "name": name, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": arguments}),
            ),
        };
        events.extend([
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ]);
    }
    let stop_reason = output.stop_reason(["max_tokens", "tool_use", "end_turn"]);
    events.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": last_usage}),
        json!({"type": "message_stop"}),
    ]);
    events
}

fn response_events(output: Output, call: usize, model: &Value) -> Vec<Value> {
    let id = format!("resp_{call}");
    let mut events = vec![json!({"type": "response.created", "response": {"id": id}})];
    for (index, block) in output.blocks.iter().enumerate() {
        let item = match block {
            Block::Text(text) => {
                let mut item = json!({"type": "message", "id": format!("msg_{call}"), "role": "assistant", "content": []});
                events.push(json!({"type": "response.output_item.added", "output_index": index, "item": item}));
                events.push(json!({"type": "response.output_text.delta", "output_index": index, "delta": text}));
                item["content"] = json!([{"type": "output_text", "text": text}]);
                item
            }
            Block::Call { name, arguments } => {
                let mut item = match serde_json::from_str::<String>(arguments) {
                    Ok(text) => json!({"type": "custom_tool_call", "input": text}),
                    Err(_) => json!({"type": "function_call", "arguments": arguments}),
                };
                (item["call_id"], item["name"]) =
                    (json!(format!("call_{call}_{index}")), json!(name));
                if let Some((namespace, name)) = name.split_once('.') {
                    (item["namespace"], item["name"]) = (json!(namespace), json!(name));
                }
                item
            }
        };
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    let status = output.stop_reason(["incomplete", "completed", "completed"]);
    let usage = output.usage_by(["input_tokens", "output_tokens"]);
    events.push(json!({"type": format!("response.{status}"), "response": {"id": id, "status": status, "model": model, "usage": usage}}));
    events
}

fn chat_events(output: Output, call: usize) -> Vec<Value> {
    let chunk = |delta: Value, reason: Option<&str>| json!({"id": format!("chat_{call}"), "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
    let mut events = vec![chunk(json!({"role": "assistant"}), None)];
    for (index, block) in output.blocks.iter().enumerate() {
        let deltas = match block {
            Block::Text(text) => vec![json!({"content": text})],
            Block::Call { name, arguments } => vec![
                json!({"tool_calls": [{"index": index, "id": format!("call_{call}_{index}"), "type": "function", "function": {"name": name, "arguments": ""}}]}),
                json!({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}),
            ],
        };
        events.extend(deltas.into_iter().map(|delta| chunk(delta, None)));
    }
    let reason = output.stop_reason(["length", "tool_calls", "stop"]);
    let usage = output.usage_by(["prompt_tokens", "completion_tokens"]);
    events.extend([
        chunk(json!({}), Some(reason)),
        json!({"choices": [], "usage": usage}),
        json!("[DONE]"),
    ]);
    events
}

/// Gemini counts no writes to its cache, so they are input here.
fn gemini_events(output: &Output) -> Vec<Value> {
    let part = |block: &Block| match block {
        Block::Text(text) => json!({"text": text}),
        Block::Call { name, arguments } => {
            json!({"functionCall": {"name": name, "args": arguments.parse::<Value>().unwrap_or_default()}})
        }
    };
    let parts: Vec<Value> = output.blocks.iter().map(part).collect();
    let usage = output.usage.map(|[fresh, output, read, written]| {
        json!({"promptTokenCount": fresh + read + written, "cachedContentTokenCount": read,
            "candidatesTokenCount": output, "totalTokenCount": fresh + read + written + output})
    });
    let reason = output.stop_reason(["MAX_TOKENS", "STOP", "STOP"]);
    vec![
        json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}], "usageMetadata": usage}),
    ]
}
