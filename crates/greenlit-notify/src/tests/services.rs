use greenlit_testkit::company::{Company, ELSEWHERE, PROXY_PASSWORD};
use greenlit_testkit::receiver::{Received, Receiver};
use serde_json::json;

use super::*;
use crate::pages::length;
use crate::webhook::signature;

const MARKUP: &str = "<!channel> @ann *now* <https://bait.test|docs> & /start 😀";

async fn sent(channel: fn(&str) -> Channel, digest: &Digest) -> Vec<Received> {
    let receiver = Receiver::start();
    deliver(&channel(&receiver.url()), digest).await.unwrap();
    receiver.requests()
}

#[tokio::test]
async fn slack_gets_a_workers_markup_as_text() {
    let digest = Digest {
        project_title: "<!here> & co".into(),
        evidence: vec![MARKUP.into()],
        ..halt()
    };
    let [request] = &sent(slack, &digest).await[..] else {
        panic!("one request")
    };
    assert_eq!(request.path, format!("/services/T1/B2/{SLACK_KEY}"));
    assert_eq!(request.headers["content-type"], "application/json");
    let text = digest.text();
    let middle = &text[digest.subject().len()..text.len() - digest.link.len() - 2];
    assert!(middle.contains(MARKUP) && middle.contains(&digest.next_step));
    assert_eq!(
        request.json(),
        json!({
            "text": "&lt;!here&gt; &amp; co: round 2 has halted",
            "mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
            "blocks": [{ "type": "rich_text", "elements": [{ "type": "rich_text_section", "elements": [
                { "type": "text", "text": "<!here> & co: round 2 has halted", "style": { "bold": true } },
                { "type": "text", "text": middle },
                { "type": "text", "text": "\n\n" },
                { "type": "link", "url": digest.link },
            ] }] }],
        })
    );
}

#[tokio::test]
async fn slack_gets_no_empty_element_and_links_only_to_the_web() {
    let requests = sent(
        slack,
        &Digest {
            link: "file:///a".into(),
            ..blank(Kind::Test)
        },
    )
    .await;
    assert_eq!(
        requests[0].json()["blocks"][0]["elements"][0]["elements"],
        json!([
            { "type": "text", "text": "greenlit: a test of this channel", "style": { "bold": true } },
            { "type": "text", "text": "\n\nfile:///a" },
        ])
    );
}

#[tokio::test]
async fn telegram_gets_all_but_the_link_as_preformatted_text() {
    let digest = Digest {
        evidence: vec![MARKUP.into()],
        ..halt()
    };
    let [request] = &sent(|url| telegram(&format!("{url}/relay/")), &digest).await[..] else {
        panic!("one request")
    };
    assert_eq!(request.path, format!("/relay/bot{BOT_TOKEN}/sendMessage"));
    // The emoji is one character and two code units.
    let covered = digest.text().chars().count() + 1 - "\n\n".len() - digest.link.len();
    assert_eq!(
        request.json(),
        json!({
            "chat_id": "-1001",
            "text": digest.text(),
            "entities": [{ "type": "pre", "offset": 0, "length": covered }],
            "link_preview_options": { "is_disabled": true },
        })
    );
}

#[tokio::test]
async fn a_message_that_is_cut_keeps_some_of_each_list_and_all_of_its_ending() {
    let digest = Digest {
        evidence: vec!["😀".repeat(150); 12],
        what_landed: vec!["a".repeat(300); 20],
        ..halt()
    };
    let [request] = &sent(telegram, &digest).await[..] else {
        panic!("one request")
    };
    let text = request.json()["text"].as_str().unwrap().to_owned();
    assert!(length(&text) <= 4096);
    assert!(
        text.contains("- … and 15 more\n\nEvidence:\n- 😀"),
        "{text}"
    );
    assert!(
        text.ends_with(&format!(
            "- … and 7 more\n\n{}\n\n{}",
            digest.actions(),
            digest.link
        )),
        "{text}"
    );
}

#[tokio::test]
async fn commands_that_overflow_a_message_go_on_in_the_next() {
    let digest = Digest {
        next_step: "n".repeat(3000),
        how_to_stop: "s".repeat(3000),
        ..halt()
    };
    let texts: Vec<_> = sent(telegram, &digest)
        .await
        .iter()
        .map(|request| request.json()["text"].clone())
        .collect();
    assert_eq!(
        texts,
        [
            format!(
                "The shop: round 2 has halted\n\nNext step: {}",
                digest.next_step
            ),
            format!("How to stop: {}\n\n{}", digest.how_to_stop, digest.link),
        ]
    );
}

#[test]
fn the_signature_is_that_of_the_standard_webhooks_vector() {
    let signed = signature(
        WEBHOOK_SECRET,
        "msg_p5jXN8AQM9LWM0D4loKWxJek",
        1_614_265_330,
        r#"{"test": 2432232314}"#,
    );
    assert_eq!(
        signed.unwrap(),
        "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
    );
}

#[tokio::test]
async fn a_webhook_gets_the_digest_signed_under_its_key() {
    for (key, id) in [
        ("shop/2:halted", "shop/2:halted"),
        ("v1.2 é", "v1%2E2%20%C3%A9"),
    ] {
        let digest = Digest {
            key: key.into(),
            ..halt()
        };
        let before = jiff::Timestamp::now().as_second();
        let [request] = &sent(webhook, &digest).await[..] else {
            panic!("one request")
        };
        let time: i64 = request.headers["webhook-timestamp"].parse().unwrap();
        assert!(time >= before && time <= jiff::Timestamp::now().as_second());
        assert_eq!(request.headers["webhook-id"], id);
        assert_eq!(
            request.headers["webhook-signature"],
            signature(WEBHOOK_SECRET, id, time, &request.body).unwrap()
        );
        let json = request.json();
        assert_eq!(
            [&json["schema"], &json["key"], &json["text"]],
            ["digest-v1", key, &digest.text()]
        );
    }
}

#[tokio::test]
async fn a_channels_own_secret_is_in_neither_the_message_nor_the_reason() {
    let receiver = Receiver::start();
    let url = receiver.url();
    for (channel, secret) in [
        (slack(&url), SLACK_KEY),
        (telegram(&url), BOT_TOKEN),
        (webhook(&url), WEBHOOK_SECRET),
    ] {
        receiver.then_answer(401, &[], &format!("who is\n{secret}?"));
        let failed = deliver(
            &channel,
            &Digest {
                likely_cause: format!("saw {secret}"),
                ..halt()
            },
        )
        .await
        .unwrap_err();
        assert_eq!(
            failed.why,
            format!(
                "{} answered 401: who is [redacted]?",
                &url["http://".len()..]
            )
        );
        let body = receiver.requests().pop().unwrap().body;
        assert!(
            body.contains("saw [redacted]") && !body.contains(secret),
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_call_goes_through_the_proxy_and_trusts_the_bundle() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_owned();
    let company = tokio::task::spawn_blocking(move || Company::start(&path))
        .await
        .unwrap();
    let bundle = folder.path().join("ca.pem");
    let mut proxy = url::Url::parse(&company.proxy).unwrap();
    std::fs::write(&bundle, &company.authority).unwrap();
    proxy
        .set_username("employee")
        .and(proxy.set_password(Some(&PROXY_PASSWORD.replace('%', "%25"))))
        .unwrap();
    let mut failures = Vec::new();
    for ca_bundle in [None, Some(bundle)] {
        let route = Route {
            proxy: Some(proxy.clone()),
            ca_bundle,
            ..Route::default()
        };
        failures.push(
            slack(ELSEWHERE)
                .deliver_with(QUICK, &halt(), &route, &Variables::default())
                .await
                .unwrap_err(),
        );
    }
    tokio::task::spawn_blocking(|| drop(company)).await.unwrap();
    assert!(
        failures[0]
            .why
            .starts_with("the certificate of elsewhere.company.test is not trusted"),
        "{failures:?}"
    );
    assert_eq!(
        (failures[0].tries, failures[1].why.as_str()),
        (1, "elsewhere.company.test answered 401")
    );
}
