use greenlit_testkit::receiver::Receiver;
use serde_json::json;

use super::*;

fn gaps(receiver: &Receiver) -> Vec<Duration> {
    receiver
        .requests()
        .windows(2)
        .map(|pair| pair[1].at - pair[0].at)
        .collect()
}

#[tokio::test]
async fn an_outage_is_tried_again_after_one_two_and_four_seconds() {
    let receiver = Receiver::start();
    receiver.answer_with(&[500, 502, 503, 504]);
    let channel = webhook(&receiver.url());
    let delivery = async move {
        channel
            .deliver(&halt(), &Route::default(), &Variables::default())
            .await
    };
    let failed = tokio::spawn(delivery).await.unwrap().unwrap_err();
    assert!(
        failed.why.ends_with("answered 504: Gateway Timeout"),
        "{failed}"
    );
    assert_eq!((failed.tries, receiver.requests().len()), (4, 4));
    for (gap, seconds) in gaps(&receiver).into_iter().zip([1, 2, 4]) {
        assert!(gap >= Duration::from_secs(seconds), "{gap:?}");
    }
    let requests = receiver.requests();
    assert_eq!(
        requests[0].headers["webhook-id"],
        requests[3].headers["webhook-id"]
    );
    assert_ne!(
        requests[0].headers["webhook-timestamp"],
        requests[3].headers["webhook-timestamp"]
    );
}

#[tokio::test]
async fn trying_ends_with_the_first_success() {
    let receiver = Receiver::start();
    receiver.answer_with(&[408, 429]);
    deliver(&telegram(&receiver.url()), &halt()).await.unwrap();
    assert_eq!(
        receiver
            .requests()
            .iter()
            .map(|request| request.status)
            .collect::<Vec<_>>(),
        [408, 429, 200]
    );
}

#[tokio::test]
async fn an_answer_that_cannot_change_is_not_asked_for_again() {
    for status in [302, 307, 400, 401, 403, 404, 410, 413, 501] {
        let receiver = Receiver::start();
        receiver.then_answer(status, &[("location", "/elsewhere")], "");
        let failed = deliver(&slack(&receiver.url()), &halt()).await.unwrap_err();
        assert!(
            failed.why.contains(&format!("answered {status}")),
            "{failed}"
        );
        assert_eq!((failed.tries, receiver.requests().len()), (1, 1));
    }
}

#[tokio::test]
async fn a_short_wait_is_kept_however_it_is_asked_for() {
    let receiver = Receiver::start();
    receiver.then_answer(429, &[("retry-after", "1")], "");
    receiver.then_answer(
        429,
        &[],
        &json!({ "ok": false, "parameters": { "retry_after": 1 } }).to_string(),
    );
    deliver(&telegram(&receiver.url()), &halt()).await.unwrap();
    assert_eq!(
        gaps(&receiver)
            .iter()
            .map(|gap| *gap >= Duration::from_secs(1))
            .collect::<Vec<_>>(),
        [true, true]
    );
}

#[tokio::test]
async fn a_long_wait_is_left_to_the_outbox() {
    let receiver = Receiver::start();
    let dates = [
        ("date", "Sun, 06 Nov 1994 08:00:00 GMT"),
        ("retry-after", "Sun, 06 Nov 1994 08:10:00 GMT"),
    ];
    receiver.then_answer(429, &dates, "rate_limited");
    let failed = deliver(&slack(&receiver.url()), &halt()).await.unwrap_err();
    assert!(
        failed.why.starts_with("asked to wait 10m: ") && failed.why.ends_with("429: rate_limited"),
        "{failed}"
    );
    assert_eq!(failed.tries, 1);
}

#[tokio::test]
async fn a_page_that_is_not_telegrams_is_no_delivery() {
    let receiver = Receiver::start();
    receiver.then_answer(200, &[], "<html>Sign in</html>");
    let moved = json!({ "ok": false, "description": "upgraded", "parameters": { "migrate_to_chat_id": -1002 } });
    receiver.then_answer(400, &[], &moved.to_string());
    let failed = deliver(&telegram(&receiver.url()), &halt())
        .await
        .unwrap_err();
    assert!(
        failed
            .why
            .ends_with("answered 400: upgraded; the chat's id is now -1002"),
        "{failed}"
    );
    assert_eq!(failed.tries, 2);
}

#[tokio::test]
async fn a_silent_server_costs_each_try_its_deadline() {
    let address = server(say_nothing);
    for channel in [
        slack(&format!("http://{address}")),
        email(&format!("smtp://{address}"), None),
    ] {
        let failed = channel
            .deliver_with(IMPATIENT, &halt(), &Route::default(), &Variables::default())
            .await;
        assert_eq!(
            failed,
            Err(Undelivered {
                why: format!("{address} did not answer in 0.1s"),
                tries: 4,
                wait: Some(std::time::Duration::ZERO)
            })
        );
    }
}

#[tokio::test]
async fn a_broken_connection_is_tried_again_and_told_without_the_address() {
    let address = server(|_| Ok(()));
    let failed = deliver(&telegram(&format!("http://{address}")), &halt())
        .await
        .unwrap_err();
    assert!(
        failed
            .why
            .starts_with(&format!("the connection to {address} failed: ")),
        "{failed}"
    );
    assert_eq!((failed.tries, failed.why.contains("/bot")), (4, false));
}

#[tokio::test]
async fn an_endless_answer_is_not_read_to_its_end() {
    let address = server(|client| {
        client.read_exact(&mut [0])?;
        client
            .write_all(b"HTTP/1.1 400 No\r\n\r\n")
            .and_then(|()| never_stop(client))
    });
    let failed = deliver(&webhook(&format!("http://{address}")), &halt())
        .await
        .unwrap_err();
    assert!(
        failed.why.contains("answered 400: xxx") && failed.why.len() == 503,
        "{failed}"
    );
    let failed = deliver(
        &email(&format!("smtp://{}", server(never_stop)), None),
        &halt(),
    )
    .await
    .unwrap_err();
    assert!(
        failed.why.ends_with("the server sent over 128 KiB"),
        "{failed}"
    );
}
