//! The `sendMessage` method of Telegram's Bot API.

use reqwest::Client;
use serde_json::json;
use url::Url;

use crate::pages::{length, pages};
use crate::retry::Failure;
use crate::{Digest, http};

pub const TELEGRAM_API: &str = "https://api.telegram.org";
const LONGEST_MESSAGE: usize = 4096;

pub fn check(token: &str, chat: &str, api: &Url) -> Result<(), String> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_name = |text: &str| {
        !text.is_empty()
            && text
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    if !token
        .split_once(':')
        .is_some_and(|(bot, key)| is_number(bot) && is_name(key))
    {
        return Err(
            "a Telegram token is a number, a colon and a key, as BotFather gives it".into(),
        );
    }
    if !(is_number(chat.strip_prefix('-').unwrap_or(chat))
        || chat.strip_prefix('@').is_some_and(is_name))
    {
        return Err(
            "a Telegram chat is a number, such as -1001234567890, or a channel's @name".into(),
        );
    }
    http::check("Telegram's API address", api, true)
}

/// The key also goes by itself, since a server may repeat the token with its colon encoded.
pub fn secrets(token: &str) -> Vec<String> {
    [token]
        .into_iter()
        .chain(token.split_once(':').map(|(_, key)| key))
        .map(str::to_owned)
        .collect()
}

pub async fn send(
    client: &Client,
    api: &Url,
    token: &str,
    chat: &str,
    digest: &Digest,
) -> Result<(), Failure> {
    let mut url = api.clone();
    let host = http::host(api);
    url.set_path(&format!(
        "{}/bot{token}/sendMessage",
        api.path().trim_end_matches('/')
    ));
    for page in pages(digest, LONGEST_MESSAGE) {
        // Even with no `parse_mode`, Telegram finds @names, /commands and addresses, except inside
        // a `pre` entity.
        let message = json!({
            "chat_id": chat,
            "text": page.text(),
            "entities": [{ "type": "pre", "offset": 0, "length": length(page.words.trim_end()) }],
            "link_preview_options": { "is_disabled": true },
        });
        if http::post(client.post(url.clone()), &host, message.to_string()).await?["ok"] != true {
            return Err(Failure::passing(format!(
                "{host} did not confirm the message as Telegram does"
            )));
        }
    }
    Ok(())
}
