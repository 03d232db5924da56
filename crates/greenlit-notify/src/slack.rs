//! Slack's incoming webhooks.

use reqwest::Client;
use serde_json::{Value, json};
use url::Url;

use crate::pages::{Page, pages};
use crate::retry::Failure;
use crate::{Digest, http};

/// Slack states no limit for rich text. It is reported to refuse blocks of some 13,000 characters
/// in all.
const LONGEST_MESSAGE: usize = 8000;

pub fn check(url: &Url) -> Result<(), String> {
    http::check("Slack's webhook URL", url, true)
}

/// The path is the credential, and its last segment is the part that cannot be guessed.
pub fn secrets(url: &Url) -> Vec<String> {
    let last = url
        .path()
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .filter(|last| last.len() >= 16);
    [url.as_str(), url.path()]
        .into_iter()
        .chain(last)
        .filter(|part| *part != "/")
        .map(str::to_owned)
        .collect()
}

pub async fn send(client: &Client, url: &Url, digest: &Digest) -> Result<(), Failure> {
    for page in pages(digest, LONGEST_MESSAGE) {
        http::post(
            client.post(url.clone()),
            &http::host(url),
            message(&digest.subject(), &page).to_string(),
        )
        .await?;
    }
    Ok(())
}

/// In rich text a mention or a link is an element of its own, so no character of a `text` element
/// has a meaning. That leaves the notification's line, which is escaped.
fn message(subject: &str, page: &Page) -> Value {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let (heading, rest) = page.words.split_at(if page.words.starts_with(subject) {
        subject.len()
    } else {
        0
    });
    let mut elements = vec![
        json!({ "type": "text", "text": heading, "style": { "bold": true } }),
        text(rest),
    ];
    match Url::parse(&page.link) {
        _ if page.link.trim().is_empty() => {}
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && !page.link.contains(char::is_whitespace) =>
        {
            elements.extend([text("\n\n"), json!({ "type": "link", "url": page.link })]);
        }
        _ => elements.push(text(&format!("\n\n{}", page.link))),
    }
    elements.retain(|element| element["text"] != "");
    json!({
        "text": subject.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [{ "type": "rich_text", "elements": [{ "type": "rich_text_section", "elements": elements }] }],
    })
}
