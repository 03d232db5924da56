use serde_json::{Value, json};

use super::*;

fn changed(channel: Channel, field: &str, value: Value) -> Channel {
    let mut json = json!(channel);
    json[field] = value;
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_channel_is_described_without_its_secrets() {
    for (channel, kind, description) in [
        (
            slack("https://slack.test"),
            "slack",
            "an incoming webhook at slack.test",
        ),
        (
            telegram("http://[::1]:81"),
            "telegram",
            "chat -1001 through [::1]:81",
        ),
        (
            email("smtps://mail.test:465", Some("pw")),
            "email",
            "ann@shop.test, bo@shop.test through mail.test:465",
        ),
        (
            webhook("https://hooks.test/in/token?key=token"),
            "webhook",
            "https://hooks.test",
        ),
        (
            webhook("http://hooks.test/in"),
            "webhook",
            "http://hooks.test",
        ),
        (
            command(&["page", "--key", "token"]),
            "command",
            "page with 2 arguments",
        ),
    ] {
        assert_eq!(channel.check(), Ok(()));
        assert_eq!(
            (channel.kind(), channel.describe().as_str()),
            (kind, description)
        );
        assert_eq!(json!(channel)["kind"], kind);
    }
}

#[test]
fn bad_settings_are_refused_with_the_reason_and_no_secret() {
    let bot = || telegram(crate::TELEGRAM_API);
    let mail = || email("smtp://mail.test", Some("mail-pass-71"));
    for (channel, reason) in [
        (slack("http://slack.test"), "would travel unencrypted"),
        (
            slack("http://localhost.slack.test"),
            "would travel unencrypted",
        ),
        (slack("ftp://slack.test"), "must start with https://"),
        (telegram("http://bots.test"), "would travel unencrypted"),
        (
            changed(bot(), "token", json!("123:abc/../x")),
            "as BotFather gives it",
        ),
        (changed(bot(), "token", json!("")), "as BotFather gives it"),
        (
            changed(bot(), "chat", json!("my group")),
            "a Telegram chat is a number",
        ),
        (
            webhook("http://hooks.test/?token=1"),
            "would travel unencrypted",
        ),
        (webhook("https://me:pw@hooks.test"), "must not have a login"),
        (
            changed(
                webhook("https://hooks.test"),
                "secret",
                json!("whsec_c2hvcnQ="),
            ),
            "24 to 64 random bytes",
        ),
        (
            changed(
                webhook("https://hooks.test"),
                "secret",
                json!("a-plain-password"),
            ),
            "24 to 64 random bytes",
        ),
        (email("https://mail.test", None), "smtps://HOST:465"),
        (email("smtp:mail.test", None), "smtps://HOST:465"),
        (email("smtp://mail.test?tls=none", None), "smtps://HOST:465"),
        (
            email("smtp://me:pw@mail.test", None),
            "must not have a login",
        ),
        (
            changed(mail(), "user", Value::Null),
            "a password needs a user",
        ),
        (
            changed(mail(), "password", json!("")),
            "a user needs a password",
        ),
        (
            changed(mail(), "password", json!("mail-pass-71\n")),
            "line break",
        ),
        (changed(mail(), "to", json!([])), "at least one recipient"),
        (
            changed(mail(), "to", json!(["ann"])),
            "\"ann\" is not an e-mail address",
        ),
        (
            changed(mail(), "from", json!("\"A\r\nBcc: x@y.test\" <a@b.test>")),
            "is not an e-mail address",
        ),
        (command(&[]), "needs a program"),
        (command(&["./page"]), "absolute path"),
        (command(&["page", "a\0b"]), "NUL"),
    ] {
        let message = channel.check().expect_err(reason);
        assert!(message.contains(reason), "{message}");
        assert!(
            channel
                .secrets()
                .iter()
                .all(|secret| !message.contains(secret)),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_stored_channel_that_is_unsound_is_not_tried() {
    let receiver = greenlit_testkit::receiver::Receiver::start();
    let failed = deliver(
        &changed(telegram(&receiver.url()), "chat", json!("")),
        &halt(),
    )
    .await
    .unwrap_err();
    assert_eq!((failed.tries, receiver.requests().len()), (0, 0));
}
