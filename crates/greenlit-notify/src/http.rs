//! The HTTP that Slack, Telegram and webhooks share, and what a status means.

use std::time::Duration;

use greenlit_net::{LOOPBACK, explain};
use jiff::Timestamp;
use reqwest::RequestBuilder;
use reqwest::header::{CONTENT_TYPE, DATE, HeaderMap, RETRY_AFTER, USER_AGENT};
use serde_json::Value;
use url::Url;

use crate::retry::Failure;

/// The rest of an answer is not read.
const LONGEST_ANSWER: usize = 128 << 10;
const AGENT: &str = concat!("greenlit/", env!("CARGO_PKG_VERSION"));

/// Only the names that no proxy is asked for: to another loopback address, plain text could leave
/// the machine.
pub fn is_loopback(url: &Url) -> bool {
    LOOPBACK
        .split(',')
        .any(|name| name.eq_ignore_ascii_case(bare_host(url)))
}

pub fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

/// The part of an address that may be shown. The rest of it can be a credential.
pub fn host(url: &Url) -> String {
    url[url::Position::BeforeHost..url::Position::AfterPort].to_owned()
}

pub fn check(what: &str, url: &Url, carries_secret: bool) -> Result<(), String> {
    match url.scheme() {
        "http" | "https" if !url.username().is_empty() || url.password().is_some() => {
            Err(format!("{what} must not have a login in it"))
        }
        "http" if carries_secret && !is_loopback(url) => Err(format!(
            "{what} must start with https://, or a secret would travel unencrypted"
        )),
        "http" | "https" => Ok(()),
        _ => Err(format!("{what} must start with https://")),
    }
}

/// The JSON of a 2xx answer, or `Null` if it has none.
pub async fn post(request: RequestBuilder, host: &str, body: String) -> Result<Value, Failure> {
    let request = request
        .header(USER_AGENT, AGENT)
        .header(CONTENT_TYPE, "application/json")
        .body(body);
    let broken =
        |error: reqwest::Error| Failure::of_connection(host, &explain(&error.without_url()));
    let mut response = request.send().await.map_err(broken)?;
    let mut bytes = Vec::new();
    // The status stands even if the body breaks off.
    while bytes.len() < LONGEST_ANSWER
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend_from_slice(&chunk);
    }
    let json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    if response.status().is_success() {
        return Ok(json);
    }
    let status = response.status().as_u16();
    let body = String::from_utf8_lossy(&bytes);
    let mut why = format!("{host} answered {status}");
    match ["description", "message", "error"]
        .iter()
        .find_map(|key| json[key].as_str())
        .unwrap_or(&body)
        .trim()
    {
        _ if response.status().is_redirection() => why += ", a redirect, which is not followed",
        said if said.is_empty() || said.starts_with('<') => {}
        said => why += &format!(": {said}"),
    }
    if let Some(chat) = json["parameters"]["migrate_to_chat_id"].as_i64() {
        why += &format!("; the chat's id is now {chat}");
    }
    let may_pass = matches!(status, 408 | 425 | 429 | 500 | 502..=504 | 506..);
    let asked = json["parameters"]["retry_after"]
        .as_u64()
        .max(retry_after(response.headers()));
    Err(Failure {
        why,
        wait: may_pass.then(|| Duration::from_secs(asked.unwrap_or(0))),
    })
}

/// In seconds. A date is measured by the server's own clock.
fn retry_after(headers: &HeaderMap) -> Option<u64> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name| {
        Some(
            jiff::fmt::rfc2822::parse(header(name)?)
                .ok()?
                .timestamp()
                .as_second(),
        )
    };
    let now = date(DATE).unwrap_or_else(|| Timestamp::now().as_second());
    header(RETRY_AFTER)?
        .parse()
        .ok()
        .or_else(|| (date(RETRY_AFTER)? - now).try_into().ok())
}
