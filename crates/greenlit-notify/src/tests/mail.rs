use std::io::{BufRead, BufReader};

use greenlit_testkit::receiver::{Mailbox, Tls};

use super::*;
use crate::email::{Encryption, Server, message};

/// Sends the first reply, and each of the others after a line from the client. Returns the next
/// line.
fn recite(client: &mut TcpStream, replies: &[&str]) -> std::io::Result<String> {
    let mut reader = BufReader::new(client.try_clone()?);
    let mut line = Vec::new();
    for reply in replies {
        client.write_all(format!("{reply}\r\n").as_bytes())?;
        line.clear();
        reader.read_until(b'\n', &mut line)?;
    }
    Ok(String::from_utf8_lossy(&line).into_owned())
}

#[tokio::test]
async fn a_mail_has_the_text_and_keeps_its_id_on_a_redelivery() {
    let mailbox = Mailbox::start();
    let digest = Digest {
        next_step: format!("echo é=100% {}\n.\n.. done", "x".repeat(1200)),
        ..halt()
    };
    for digest in [
        &digest,
        &digest,
        &Digest {
            key: "another".into(),
            ..halt()
        },
    ] {
        deliver(&email(&mailbox.url(), None), digest).await.unwrap();
    }
    let [mail, again, other] = &mailbox.messages()[..] else {
        panic!("three messages")
    };
    assert_eq!(
        (mail.from.as_str(), mail.to.join(" ").as_str()),
        ("bot@shop.test", "ann@shop.test bo@shop.test")
    );
    assert_eq!(mail.text(), digest.text());
    for (name, value) in [
        ("subject", "The shop: round 2 has halted"),
        ("from", "greenlit <bot@shop.test>"),
        ("content-type", "text/plain; charset=utf-8"),
        ("mime-version", "1.0"),
        ("auto-submitted", "auto-generated"),
    ] {
        assert_eq!(mail.header(name).as_deref(), Some(value));
    }
    assert!(
        mail.header("date").is_some()
            && mail.data.is_ascii()
            && mail.data.lines().all(|line| line.len() <= 78)
    );
    assert_eq!(mail.header("message-id"), again.header("message-id"));
    assert_ne!(mail.header("message-id"), other.header("message-id"));
}

#[tokio::test]
async fn a_title_adds_no_header() {
    let mailbox = Mailbox::start();
    let digest = Digest {
        project_title: "a\r\nBcc: x@y.test =?utf-8?q?=0A?=".into(),
        ..halt()
    };
    deliver(&email(&mailbox.url(), None), &digest)
        .await
        .unwrap();
    let mail = &mailbox.messages()[0];
    assert_eq!(
        mail.header("subject").unwrap(),
        "a Bcc: x@y.test = ?utf-8?q?=0A?=: round 2 has halted"
    );
    assert_eq!((mail.header("bcc"), mail.to.len()), (None, 2));
}

#[tokio::test]
async fn a_4xx_is_tried_again_and_a_5xx_is_not() {
    let mailbox = Mailbox::start();
    mailbox.answer_with(&[451, 550]);
    let failed = deliver(&email(&mailbox.url(), None), &halt())
        .await
        .unwrap_err();
    assert!(failed.why.ends_with("answered 550: Not taken"), "{failed}");
    assert_eq!((failed.tries, mailbox.messages().len()), (2, 0));
}

#[tokio::test]
async fn a_recipient_who_is_refused_is_named_and_the_others_get_the_mail() {
    let mailbox = Mailbox::start();
    let server = Server::new(&mailbox.url().parse().unwrap(), None, &Route::default()).unwrap();
    for to in [
        &["gone@shop.test".into(), "ann@shop.test".into()][..],
        &["gone@shop.test".into()],
    ] {
        let failed = server
            .send(&message("a@b.test", to, &halt()).unwrap())
            .await
            .unwrap_err();
        assert!(
            failed.why.contains("for gone@shop.test, ") && failed.wait.is_none(),
            "{failed:?}"
        );
    }
    let [mail] = &mailbox.messages()[..] else {
        panic!("one message")
    };
    assert_eq!(mail.to, ["ann@shop.test"]);
}

#[tokio::test]
async fn a_login_goes_over_tls_only_to_a_server_that_is_trusted() {
    for tls in [Tls::Offered, Tls::FromTheStart] {
        let mailbox = Mailbox::with(tls);
        let bundle = tempfile::NamedTempFile::new().unwrap();
        let channel = email(&mailbox.url(), Some("mail-pass-71"));
        let failed = deliver(&channel, &halt()).await.unwrap_err();
        assert!(
            failed.why.contains("is not trusted") && failed.tries == 1,
            "{failed:?}"
        );

        std::fs::write(&bundle, &mailbox.certificate).unwrap();
        let route = Route {
            ca_bundle: Some(bundle.path().into()),
            ..Route::default()
        };
        channel
            .deliver_with(QUICK, &halt(), &route, &Variables::default())
            .await
            .unwrap();
        let [mail] = &mailbox.messages()[..] else {
            panic!("one message")
        };
        assert_eq!(
            (mail.was_encrypted, &mail.login),
            (true, &Some(("bot".into(), "mail-pass-71".into())))
        );
    }
}

#[tokio::test]
async fn off_the_loopback_nothing_is_sent_without_starttls() {
    let at = |url: &str| Server::new(&url.parse().unwrap(), None, &Route::default()).unwrap();
    let mailbox = Mailbox::start();
    let mut server = at(&mailbox.url());
    server.encryption = at("smtp://mail.test:587").encryption;
    assert_eq!(server.encryption, Encryption::StartTls);
    let failed = server
        .send(&message("a@b.test", &["c@d.test".into()], &halt()).unwrap())
        .await
        .unwrap_err();
    assert!(
        failed
            .why
            .ends_with("does not offer STARTTLS, so nothing was sent"),
        "{failed:?}"
    );
    assert_eq!((failed.wait, mailbox.messages().len()), (None, 0));
}

#[tokio::test]
async fn replies_slipped_in_before_tls_starts_break_the_handshake() {
    let address = server(|client| {
        recite(
            client,
            &[
                "220 hi",
                "250-hi\r\n250 STARTTLS",
                "220 go\r\n250-hi\r\n250 AUTH PLAIN",
            ],
        )
        .map(drop)
    });
    let failed = deliver(
        &email(&format!("smtp://{address}"), Some("mail-pass-71")),
        &halt(),
    )
    .await
    .unwrap_err();
    assert!(failed.why.contains("corrupt message"), "{failed}");
}

#[tokio::test]
async fn a_refusal_that_repeats_even_a_short_password_does_not_show_it() {
    let address = server(|client| {
        let login = recite(client, &["220 hi", "250-hi\r\n250 AUTH PLAIN"])?;
        client.write_all(format!("535 pw7 is wrong in {login}").as_bytes())
    });
    let failed = deliver(&email(&format!("smtp://{address}"), Some("pw7")), &halt()).await;
    let why = format!("{address} answered 535: [redacted] is wrong in AUTH PLAIN [redacted]");
    assert_eq!(
        failed,
        Err(Undelivered {
            why,
            tries: 1,
            wait: None
        })
    );
}
