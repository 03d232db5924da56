//! An error that a provider sends inside a stream, after HTTP 200.

use serde_json::Value;

use super::client::{Fault, Kind, TOO_LONG, words_of};

/// The fault that one frame of a stream reports, if it reports one.
///
/// Anthropic sends `{"type": "error", "error": {"type": ..}}`. OpenAI's Responses API sends
/// `response.failed`, or an `error` event with its `code` at the top. Chat Completions sends
/// `{"error": {..}}`, where OpenRouter's `code` is an HTTP status.
pub fn fault_in(frame: &str) -> Option<Fault> {
    if !frame.contains("\"error\"") {
        return None;
    }
    let frame: Value = serde_json::from_str(frame).ok()?;
    let error = match frame["type"].as_str() {
        Some("response.failed") => &frame["response"]["error"],
        _ if !frame["error"].is_null() => &frame["error"],
        Some("error") => &frame,
        _ => return None,
    };
    let message = words_of(error)
        .or(error.as_str())
        .unwrap_or("the stream reported an error");
    let kind = match [&error["code"], &error["type"]]
        .into_iter()
        .find_map(kind_of)
    {
        Some(kind) => kind,
        None if TOO_LONG.is_match(&error.to_string()) => Kind::TooLong,
        None => Kind::Broken,
    };
    Some(Fault::new(kind, message))
}

fn kind_of(code: &Value) -> Option<Kind> {
    Some(match code.to_string().trim_matches('"') {
        "overloaded_error"
        | "rate_limit_error"
        | "rate_limit_exceeded"
        | "server_is_overloaded"
        | "slow_down"
        | "429"
        | "503"
        | "529" => Kind::Throttled,
        "insufficient_quota" | "billing_error" | "402" => Kind::Refused,
        "authentication_error" | "permission_error" | "401" => Kind::Unauthorised,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_providers_error_has_its_kind_and_a_models_words_have_none() {
        for (frame, kind) in [
            (
                r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#,
                Some(Kind::Throttled),
            ),
            (
                r#"{"type":"error","code":"rate_limit_exceeded","message":"context limit"}"#,
                Some(Kind::Throttled),
            ),
            (
                r#"{"error":{"code":429,"message":"Slow"},"choices":[]}"#,
                Some(Kind::Throttled),
            ),
            (
                r#"{"type":"response.failed","response":{"error":{"code":"slow_down"}}}"#,
                Some(Kind::Throttled),
            ),
            (
                r#"{"error":{"code":400,"type":"exceed_context_size_error"}}"#,
                Some(Kind::TooLong),
            ),
            (
                r#"{"error":{"code":"insufficient_quota","type":"rate_limit_error"}}"#,
                Some(Kind::Refused),
            ),
            (
                r#"{"type":"error","error":{"type":"api_error","message":"Oops"}}"#,
                Some(Kind::Broken),
            ),
            (
                r#"{"type":"response.created","response":{"error":null}}"#,
                None,
            ),
            (
                r#"{"type":"response.output_text.delta","delta":"error"}"#,
                None,
            ),
        ] {
            assert_eq!(fault_in(frame).map(|fault| fault.kind), kind, "{frame}");
        }
    }
}
