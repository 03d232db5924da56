//! One call to a model, and what its failure means.

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use futures::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    ChatOptions, ChatRequest, ChatStreamEvent, MessageContent, ReasoningEffort, StopReason,
    StreamEnd, ToolChoice, Usage,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use greenlit_core::job::{Job, Provider};
use greenlit_core::money::Tokens;
use greenlit_core::text;
use greenlit_net::{Route, explain};
use greenlit_sandbox::Variables;
use jiff::Timestamp;
use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::stream_error::fault_in;
use crate::Unavailable;

/// Far more than the output limit allows an honest server to send.
const MOST_EVENTS: usize = 200_000;
const MOST_BYTES: usize = 4 << 20;

/// How Anthropic, OpenAI, vLLM and llama.cpp say it.
pub static TOO_LONG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)prompt is too long|request_too_large|context[ _](?:length|size|window|limit)")
        .expect("a valid pattern")
});

/// Where a job's calls go.
pub struct Server {
    kind: AdapterKind,
    url: String,
    pub model: String,
    pub key: Option<String>,
    pub key_name: &'static str,
    /// OpenAI caches by itself, and sends requests with the same key to the same cache.
    cache_key: Option<String>,
    is_open_router: bool,
}

pub struct Reply {
    pub content: MessageContent,
    /// `None` where the server counted nothing.
    pub tokens: Option<Tokens>,
    pub is_cut_off: bool,
    pub is_declined: bool,
}

pub struct Fault {
    pub kind: Kind,
    pub message: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The request may have been served, in part or in whole, and so may be charged for.
    Broken,
    Unreachable,
    Throttled,
    Unwell,
    TooLong,
    Unauthorised,
    Refused,
}

impl Server {
    pub fn of(job: &Job, model: &str, variables: &Variables) -> Result<Self, Unavailable> {
        let is_anthropic = job.provider == Provider::AnthropicApi;
        let (url_name, usual) = if is_anthropic {
            ("ANTHROPIC_BASE_URL", "https://api.anthropic.com")
        } else {
            ("OPENAI_BASE_URL", "https://api.openai.com")
        };
        let written = job
            .base_url
            .as_deref()
            .or(variables.get(url_name))
            .unwrap_or(usual);
        let not_an_address = || Unavailable {
            problem: "the model's address is not valid".into(),
            remedy: format!("correct `baseUrl` or {url_name}"),
        };
        let mut url = url::Url::parse(written.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(not_an_address)?;
        // Anthropic's addresses are written without the version, and OpenAI's with it.
        let path = url.path().trim_end_matches('/').to_owned();
        let lacks_version = path.is_empty() || (is_anthropic && !path.ends_with("/v1"));
        url.set_path(&format!(
            "{path}{}/",
            if lacks_version { "/v1" } else { "" }
        ));
        let is_open_router = url.host_str() == Some("openrouter.ai");
        let key_name = match is_anthropic {
            _ if is_open_router => "OPENROUTER_API_KEY",
            true => "ANTHROPIC_API_KEY",
            false => "OPENAI_API_KEY",
        };
        let key = variables.get(key_name).map(|key| key.trim().to_owned());
        if key.is_none() && (is_open_router || url.as_str().starts_with(usual)) {
            return Err(Unavailable {
                problem: format!("{key_name} is not set"),
                remedy: "set it, or name a local server in `baseUrl`".into(),
            });
        }
        // OpenAI's newer models take tools only through its Responses API.
        let own = AdapterKind::from_model(model).ok().filter(|kind| {
            matches!(kind, AdapterKind::OpenAI | AdapterKind::OpenAIResp) && !is_anthropic
        });
        let kind = if is_anthropic {
            AdapterKind::Anthropic
        } else {
            own.unwrap_or(AdapterKind::OpenAI)
        };
        let cache_key = own.map(|_| format!("greenlit-{}", job.hash().short()));
        Ok(Self {
            kind,
            url: url.into(),
            model: model.into(),
            key,
            key_name,
            cache_key,
            is_open_router,
        })
    }

    pub fn wants_markers(&self) -> bool {
        self.kind == AdapterKind::Anthropic
    }

    pub fn client(route: &Route) -> Result<genai::Client, String> {
        let client = route.client().map_err(|error| error.to_string())?;
        genai::Client::builder()
            .with_reqwest(client)
            .build()
            .map_err(|error| error.to_string())
    }

    fn options(&self, most_output: u64, without_tools: bool) -> ChatOptions {
        let options = ChatOptions::default()
            .with_max_tokens(most_output as u32)
            .with_capture_usage(true);
        // Anthropic needs its thinking sent back. OpenAI gives reasoning only to verified
        // organisations.
        let mut options = options
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            .with_capture_reasoning_content(self.wants_markers());
        // The library would read the end of a name such as `mistral-medium` as an effort, unless it
        // is given one that it does not send.
        options.reasoning_effort =
            (self.kind == AdapterKind::OpenAI).then_some(ReasoningEffort::Budget(0));
        options.tool_choice = without_tools.then_some(ToolChoice::None);
        options.prompt_cache_key.clone_from(&self.cache_key);
        let mut more = json!({ "model": self.model });
        if self.is_open_router && !self.wants_markers() && self.model.starts_with("anthropic/") {
            more["cache_control"] = json!({ "type": "ephemeral" });
        }
        options.with_extra_body(more)
    }

    pub async fn call(
        &self,
        client: &genai::Client,
        request: ChatRequest,
        most_output: u64,
        without_tools: bool,
    ) -> Result<Reply, Fault> {
        let endpoint = Endpoint::from_owned(&*self.url);
        let auth = AuthData::from_single(self.key.as_deref().unwrap_or("none"));
        let target = ServiceTarget {
            endpoint,
            auth,
            model: ModelIden::new(self.kind, self.model.clone()),
        };
        // The library drops the code of a `response.failed`, so errors are read from the frames
        // themselves.
        let (report, reported) = mpsc::sync_channel(1);
        let options = self
            .options(most_output, without_tools && request.tools.is_some())
            .with_raw_frame_fn(move |_, frame| {
                // Only the first is wanted.
                if let Some(fault) = fault_in(frame.data) {
                    _ = report.try_send(fault);
                }
            });
        let started = client
            .exec_chat_stream(target, request, Some(&options))
            .await;
        let mut events = started
            .map_err(|error| Fault::new(Kind::Refused, &error.to_string()))?
            .stream
            .take(MOST_EVENTS);
        let mut bytes = 0;
        while let Some(event) = events.next().await.filter(|_| bytes < MOST_BYTES) {
            if let Ok(fault) = reported.try_recv() {
                return Err(fault);
            }
            match event.map_err(fault_of)? {
                ChatStreamEvent::End(end)
                    if end.captured_stop_reason.is_some() || end.captured_usage.is_some() =>
                {
                    return Ok(reply_of(end));
                }
                ChatStreamEvent::Chunk(chunk) | ChatStreamEvent::ReasoningChunk(chunk) => {
                    bytes += chunk.content.len()
                }
                ChatStreamEvent::ToolCallChunk(chunk) => {
                    bytes = bytes.max(chunk.tool_call.fn_arguments.as_str().map_or(0, str::len))
                }
                _ => {}
            }
        }
        Err(reported
            .try_recv()
            .unwrap_or_else(|_| Fault::new(Kind::Broken, "the reply broke off")))
    }
}

fn reply_of(end: StreamEnd) -> Reply {
    Reply {
        content: end.captured_content.unwrap_or_default(),
        tokens: end.captured_usage.and_then(tokens_of),
        is_cut_off: matches!(end.captured_stop_reason, Some(StopReason::MaxTokens(_))),
        is_declined: end.captured_stop_reason.is_some_and(|reason| {
            matches!(reason, StopReason::ContentFilter(_)) || reason.raw() == "refusal"
        }),
    }
}

/// The library's count of input includes the cached tokens.
fn tokens_of(usage: Usage) -> Option<Tokens> {
    let count = |tokens: Option<i32>| u64::try_from(tokens.unwrap_or(0)).ok();
    let details = usage.prompt_tokens_details.unwrap_or_default();
    let cache_read = count(details.cached_tokens)?;
    let cache_write = count(details.cache_creation_tokens)?;
    let input = count(usage.prompt_tokens)
        .filter(|all| *all > 0)?
        .saturating_sub(cache_read + cache_write);
    Some(Tokens {
        input,
        output: count(Some(usage.completion_tokens?))?,
        cache_read,
        cache_write,
    })
}

impl Fault {
    pub fn new(kind: Kind, message: &str) -> Self {
        Self {
            kind,
            message: text::clip(message, 8000),
            retry_after: None,
        }
    }
}

pub fn words_of(body: &Value) -> Option<&str> {
    [&body["error"]["message"], &body["message"], &body["error"]]
        .into_iter()
        .find_map(Value::as_str)
}

fn fault_of(error: genai::Error) -> Fault {
    match error {
        genai::Error::HttpError {
            status,
            body,
            headers,
            ..
        } => {
            let kind = match status.as_u16() {
                400 | 413 if TOO_LONG.is_match(&body) => Kind::TooLong,
                401 | 403 => Kind::Unauthorised,
                // No wait fills an empty account.
                429 if body.contains("insufficient_quota") => Kind::Refused,
                429 | 529 => Kind::Throttled,
                408 | 500.. => Kind::Unwell,
                _ => Kind::Refused,
            };
            let parsed = serde_json::from_str(&body).unwrap_or_default();
            let message = format!(
                "HTTP {}: {}",
                status.as_u16(),
                words_of(&parsed).unwrap_or(&body)
            );
            Fault {
                retry_after: retry_after(&headers),
                ..Fault::new(kind, &message)
            }
        }
        genai::Error::WebStream { error, .. } => match error.downcast::<genai::Error>() {
            Ok(inner) => fault_of(*inner),
            Err(error) => {
                let never_left = error
                    .downcast_ref::<reqwest::Error>()
                    .is_some_and(|error| error.is_connect() || error.is_builder());
                Fault::new(
                    if never_left {
                        Kind::Unreachable
                    } else {
                        Kind::Broken
                    },
                    &explain(&*error),
                )
            }
        },
        other => Fault::new(Kind::Broken, &other.to_string()),
    }
}

/// Seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?.trim();
    let wait = match value.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(value)
            .ok()?
            .duration_since(Timestamp::now())
            .try_into()
            .unwrap_or_default(),
    };
    Some(wait.min(Duration::from_hours(30 * 24)))
}
