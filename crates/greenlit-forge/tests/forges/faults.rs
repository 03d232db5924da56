//! The HTTP that all hosted forges share, against a server that misbehaves.

use std::time::Duration;

use greenlit_forge::{Error, connect};
use greenlit_net::Route;
use greenlit_testkit::forge::{Fault, Hosted, Who};
use serde_json::{Value, json};

use crate::contract::{Bench, site};

async fn with_a_pull() -> Bench {
    let bench = Bench::new(Some(Hosted::github())).await;
    bench.propose("work").await;
    bench
}

#[tokio::test]
async fn a_long_rate_limit_says_when_to_come_back() {
    let bench = with_a_pull().await;
    let now = ("date", "Thu, 01 Jan 2026 00:00:00 GMT");
    let secondary = json!({ "message": "You have exceeded a secondary rate limit." });
    for (fault, seconds) in [
        (Fault::RateLimit { seconds: 120 }, 120),
        (
            Fault::answer(
                429,
                &[now, ("retry-after", "Thu, 01 Jan 2026 00:05:00 GMT")],
                json!({}),
            ),
            300,
        ),
        (
            Fault::answer(
                403,
                &[
                    now,
                    ("x-ratelimit-remaining", "0"),
                    ("x-ratelimit-reset", "1767226500"),
                ],
                json!({}),
            ),
            900,
        ),
        (
            Fault::answer(
                429,
                &[
                    now,
                    ("ratelimit-remaining", "0"),
                    ("ratelimit-reset", "1767225640"),
                ],
                json!({}),
            ),
            40,
        ),
        (
            Fault::answer(
                403,
                &[
                    ("x-ratelimit-remaining", "17"),
                    ("x-ratelimit-reset", "1767226500"),
                ],
                secondary,
            ),
            60,
        ),
        (
            Fault::answer(503, &[("retry-after", "99999999999")], json!({})),
            86_400,
        ),
    ] {
        bench.server().inject("GET", "/pulls/1", fault);
        let Err(Error::Unavailable { retry_after, .. }) = bench.forge.pull(1).await else {
            panic!("{seconds}")
        };
        assert_eq!(retry_after, Some(Duration::from_secs(seconds)));
    }
}

#[tokio::test]
async fn short_limits_and_outages_are_tried_again_but_not_for_ever() {
    let bench = with_a_pull().await;
    for (fault, survived) in [
        (Fault::RateLimit { seconds: 0 }, 3),
        (Fault::answer(502, &[], Value::Null), 2),
    ] {
        let inject = |times| {
            (0..times).for_each(|_| bench.server().inject("GET", "/pulls/1", fault.clone()))
        };
        inject(survived);
        assert_eq!(bench.forge.pull(1).await.unwrap().number, 1);
        inject(survived + 1);
        assert!(matches!(
            bench.forge.pull(1).await,
            Err(Error::Unavailable { .. })
        ));
        assert_eq!(bench.server().faults_left(), 0);
    }
}

#[tokio::test]
async fn the_token_follows_no_link_or_redirect_to_another_server() {
    let bench = with_a_pull().await;
    let other = Hosted::github();
    let elsewhere = format!("{}/user", site(&other).api);
    ["one", "two", "three"]
        .iter()
        .for_each(|body| bench.server().comment(1, Who::Maintainer, body));
    let link = format!("<{elsewhere}>; rel=\"next\"");
    bench.server().inject(
        "GET",
        "/issues/1/comments",
        Fault::answer(200, &[("link", &link)], json!([])),
    );
    assert_eq!(bench.forge.comments(1).await.unwrap()[0].body, "three");

    bench.server().inject(
        "GET",
        "/pulls/1",
        Fault::answer(301, &[("location", &elsewhere)], json!({})),
    );
    assert!(
        bench
            .forge
            .pull(1)
            .await
            .unwrap_err()
            .to_string()
            .contains("has moved")
    );
    assert!(other.exchanges().is_empty());
}

#[tokio::test]
async fn a_list_without_end_and_a_huge_answer_are_refused() {
    let bench = with_a_pull().await;
    for _ in 0..101 {
        bench.server().inject(
            "GET",
            "/reviews",
            Fault::answer(200, &[("link", "<more>; rel=\"next\"")], json!([])),
        );
    }
    assert!(
        bench
            .forge
            .comments(1)
            .await
            .unwrap_err()
            .to_string()
            .contains("more than 100 pages")
    );
    assert_eq!(bench.server().faults_left(), 1);

    bench.server().inject(
        "GET",
        "/pulls/1",
        Fault::answer(200, &[], "x".repeat(32 << 20).into()),
    );
    assert!(
        bench
            .forge
            .pull(1)
            .await
            .unwrap_err()
            .to_string()
            .contains("over 32 MiB")
    );
}

#[tokio::test]
async fn no_error_holds_the_token_or_steers_the_terminal() {
    let bench = with_a_pull().await;
    let token = bench.server().token();
    for status in [200, 401, 403, 422, 429] {
        let echo = json!({ "message": format!("\u{1b}[2J{token}"), "number": token, "errors": [{ "value": token }] });
        bench
            .server()
            .inject("GET", "/pulls/1", Fault::answer(status, &[], echo));
        let error = bench.forge.pull(1).await.unwrap_err();
        assert!(
            !format!("{error:?}").contains(&token) && !error.to_string().contains('\u{1b}'),
            "{error:?}"
        );
    }
}

#[test]
fn connecting_makes_no_call_and_refuses_a_token_that_is_not_one() {
    let server = Hosted::gitlab();
    assert!(
        connect(
            &site(&server),
            &format!("{}\r\n", server.token()),
            &Route::default()
        )
        .is_ok()
    );
    for token in ["", " \n", "two words", "a\nhost=other", "tökén"] {
        assert!(
            matches!(
                connect(&site(&server), token, &Route::default()),
                Err(Error::Denied { .. })
            ),
            "{token}"
        );
    }
    assert!(server.exchanges().is_empty());
}
