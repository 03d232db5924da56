//! A webhook, signed as the Standard Webhooks specification says.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::Client;
use sha2::Sha256;
use url::Url;

use crate::retry::Failure;
use crate::{Digest, http};

const PREFIX: &str = "whsec_";
/// A full stop parts the id from the time in what is signed, so an id must not have one.
const NOT_IN_AN_ID: &AsciiSet = &CONTROLS.add(b' ').add(b'.').add(b'%');

/// The signing secret never travels, but a query often holds a token.
pub fn check(url: &Url, secret: &str) -> Result<(), String> {
    http::check("the webhook's URL", url, url.query().is_some())?;
    key(secret).map(drop)
}

pub fn secrets(url: &Url, secret: &str) -> Vec<String> {
    let bare = secret.trim_start_matches(PREFIX).trim_end_matches('=');
    let tokens = url
        .query_pairs()
        .map(|(_, value)| value.into_owned())
        .filter(|value| value.len() >= 16);
    [secret, bare]
        .map(str::to_owned)
        .into_iter()
        .chain(tokens)
        .collect()
}

fn key(secret: &str) -> Result<Vec<u8>, String> {
    let key = secret
        .strip_prefix(PREFIX)
        .and_then(|rest| STANDARD_NO_PAD.decode(rest.trim_end_matches('=')).ok());
    key.filter(|key| (24..=64).contains(&key.len()))
        .ok_or_else(|| {
            format!(
                "a webhook's secret is `{PREFIX}` and then 24 to 64 random bytes in base64; \
             `echo {PREFIX}$(openssl rand -base64 32)` makes one"
            )
        })
}

pub fn signature(secret: &str, id: &str, time: i64, body: &str) -> Result<String, String> {
    let mut mac =
        Hmac::<Sha256>::new_from_slice(&key(secret)?).expect("HMAC takes a key of any length");
    mac.update(format!("{id}.{time}.{body}").as_bytes());
    Ok(format!(
        "v1,{}",
        STANDARD.encode(mac.finalize().into_bytes())
    ))
}

pub async fn send(
    client: &Client,
    url: &Url,
    secret: &str,
    digest: &Digest,
) -> Result<(), Failure> {
    let id = utf8_percent_encode(&digest.key, NOT_IN_AN_ID).to_string();
    let time = Timestamp::now().as_second();
    let body = digest.json();
    let request = client
        .post(url.clone())
        .header("webhook-id", &id)
        .header("webhook-timestamp", time)
        .header(
            "webhook-signature",
            signature(secret, &id, time, &body).map_err(Failure::lasting)?,
        );
    http::post(request, &http::host(url), body).await.map(drop)
}
