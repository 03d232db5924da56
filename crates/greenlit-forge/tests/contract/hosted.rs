//! What only a forge with a server has: tokens, people, CI, limits and a network that fails.

use std::collections::BTreeSet;

use greenlit_forge::{Ci, Error, Merge, Method, NewPull, PullState};
use greenlit_testkit::forge::{BOT, Fault, MAINTAINER, STRANGER, Who};
use serde_json::json;

use super::{Bench, new_pull};

pub async fn a_token_that_lacks_a_right_is_told_which(bench: &Bench) {
    let server = bench.server();
    let (enough, lacking): (&[&str], &[(&[&str], &str)]) = match server.kind() {
        "github" => (
            &["contents=write", "pull_requests=write", "statuses=write"],
            &[
                (&["gist"], "may not see it"),
                (&["contents=write", "statuses=write"], "Pull requests"),
                (
                    &["contents=write", "pull_requests=write"],
                    "Commit statuses",
                ),
                (&["pull_requests=write", "statuses=write"], "may not push"),
            ],
        ),
        "gitea" => (
            &["write:repository", "write:issue", "read:user"],
            &[
                (&["write:repository", "write:issue"], "read:user"),
                (&["write:repository", "read:user"], "read:issue"),
                (
                    &["read:repository", "write:issue", "read:user"],
                    "may not push",
                ),
            ],
        ),
        _ => (
            &["api"],
            &[(&["read_api", "write_repository"], "`api` scope")],
        ),
    };
    assert_eq!(
        bench
            .with_token(&server.token_of(BOT, enough))
            .access()
            .await
            .unwrap()
            .user,
        BOT
    );

    let mut tokens: Vec<_> = lacking
        .iter()
        .map(|(scopes, named)| (server.token_of(BOT, scopes), *named))
        .collect();
    tokens.push((server.token_of(STRANGER, enough), "`stranger` may not push"));
    tokens.push((server.read_only_token(), "token"));
    tokens.push(("0123456789abcdef0123456789abcdef01234567".into(), "401"));
    for (token, named) in tokens {
        let Err(Error::Denied { what, remedy }) = bench.with_token(&token).access().await else {
            panic!("{named}")
        };
        assert!(
            what.contains(named) && !what.contains(&token),
            "{named}: {what}"
        );
        assert!(remedy.contains("token"), "{remedy}");
    }

    bench.push("work", "work", "new");
    let opened = bench
        .with_token(&server.read_only_token())
        .open_pull(&new_pull("work"))
        .await;
    assert!(matches!(opened, Err(Error::Denied { .. })), "{opened:?}");
    assert!(server.pulls().is_empty());
}

pub async fn labels_and_reviewers_that_cannot_be_set_are_named(bench: &Bench) {
    let server = bench.server();
    ["needs review", "area/é"]
        .iter()
        .for_each(|label| server.add_label(label));
    bench.push("work", "work", "new");
    let labels = ["area/é", "missing", "needs review"].map(Into::into).into();
    let new = NewPull {
        labels,
        reviewers: vec!["nobody".into(), MAINTAINER.into()],
        ..new_pull("work")
    };
    for _ in 0..2 {
        let (pull, notes) = bench.forge.open_pull(&new).await.unwrap();
        assert!(pull.url.unwrap().starts_with(&server.url()));
        assert!(
            notes.len() == 2 && notes[0].contains("`missing`") && notes[1].contains("`nobody`"),
            "{notes:?}"
        );
        let pull = &server.pulls()[0];
        assert_eq!(
            (&pull["labels"], &pull["reviewers"]),
            (&json!(["area/é", "needs review"]), &json!([MAINTAINER]))
        );
        assert_eq!(bench.forge.comments(1).await.unwrap(), []);
    }
}

pub async fn text_is_cut_to_the_limits_and_never_runs(bench: &Bench) {
    let server = bench.server();
    bench.push("work", "work", "new");
    let actions = " /merge\n/close\n\r/CLOSE now\n/cl\rose\n```\n/merge\n```\n/usr/bin/env\n";
    let title = format!("One\nline {}", "é".repeat(400));
    let body = format!("{actions}{}", "é".repeat(1_100_000));
    for _ in 0..2 {
        let new = NewPull {
            title: title.clone(),
            body: body.clone(),
            is_draft: true,
            ..new_pull("work")
        };
        bench.forge.open_pull(&new).await.unwrap();
    }
    for _ in 0..2 {
        bench.forge.review(1, "key", true, &body).await.unwrap();
    }
    let ([pull], [review]) = (&server.pulls()[..], &server.comments(1)[..]) else {
        panic!("not one of each")
    };
    assert_eq!(pull["state"], "open");
    assert!(pull["title"].as_str().unwrap().starts_with("One line ééé"));
    for text in [pull["body"].as_str().unwrap(), review] {
        assert!(
            text.contains("/close\n") && text.contains("\n/usr/bin/env\n") && text.ends_with("é…")
        );
    }
}

pub async fn every_page_of_comments_is_read(bench: &Bench) {
    let server = bench.server();
    let (number, _) = bench.propose("work").await;
    for n in 0..4 {
        server.comment(number, Who::Maintainer, &format!("comment {n}"));
        server.comment_on_line(number, "work", 1, &format!("line {n}"));
    }
    server.comment(number, Who::Stranger, "unasked");
    server.request_changes(number, "change it");
    bench
        .forge
        .review(number, "key", false, "its own")
        .await
        .unwrap();

    let comments = bench.forge.comments(number).await.unwrap();
    let with = |body: &str| {
        comments
            .iter()
            .filter(|it| it.body.starts_with(body))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        ["comment", "line", "unasked", "change it"].map(|body| with(body).len()),
        [4, 4, 1, 1]
    );
    assert_eq!(comments.iter().filter(|it| !it.body.is_empty()).count(), 10);
    assert!(
        with("line")
            .iter()
            .all(|it| it.place.as_deref() == Some("work:1") && it.author == MAINTAINER)
    );
    assert_eq!(
        (
            with("unasked")[0].author.as_str(),
            &with("unasked")[0].place
        ),
        (STRANGER, &None)
    );
    let requesting: Vec<_> = comments
        .iter()
        .filter(|it| it.requests_changes)
        .map(|it| &it.author)
        .collect();
    assert_eq!(requesting, [MAINTAINER]);
    assert_eq!(
        comments
            .iter()
            .map(|it| &it.id)
            .collect::<BTreeSet<_>>()
            .len(),
        comments.len()
    );
    assert!(
        bench.forge.can_write(MAINTAINER).await.unwrap()
            && !bench.forge.can_write(STRANGER).await.unwrap()
    );

    // A stranger's copy of a review's text does not stand in for it.
    let (other, _) = bench.propose("other").await;
    server.comment(
        other,
        Who::Stranger,
        server
            .comments(number)
            .iter()
            .find(|it| it.contains("its own"))
            .unwrap(),
    );
    bench
        .forge
        .review(other, "key", false, "its own")
        .await
        .unwrap();
    assert_eq!(server.comments(other).len(), 2);
}

pub async fn only_the_newest_run_of_each_name_counts(bench: &Bench) {
    let server = bench.server();
    let (_, head) = bench.propose("work").await;
    let red = |names: &[&str]| Ci::Red(names.iter().map(|&name| name.into()).collect());
    for (name, state, expected) in [
        ("test", "pending", Ci::Pending),
        ("lint", "failure", red(&["lint"])),
        ("test", "failure", red(&["lint", "test"])),
        ("lint", "success", red(&["test"])),
        ("test", "pending", Ci::Pending),
        ("test", "success", Ci::Green),
        ("docs", "success", Ci::Green),
        ("lint", "pending", Ci::Pending),
        ("lint", "success", Ci::Green),
    ] {
        server.set_ci(head.as_str(), name, state);
        assert_eq!(
            bench.forge.ci(&head, &[]).await.unwrap(),
            expected,
            "{name} {state}"
        );
    }
    bench.forge.set_status(&head, false, "red").await.unwrap();
    assert_eq!(bench.forge.ci(&head, &[]).await.unwrap(), Ci::Green);
    assert_eq!(
        bench.forge.ci(&bench.tip("main"), &[]).await.unwrap(),
        Ci::Absent
    );

    server.inject("GET", "/statuses", Fault::answer(403, &[], json!({})));
    assert!(bench.forge.ci(&head, &[]).await.is_err());
}

pub async fn a_lost_answer_repeats_no_write(bench: &Bench) {
    let server = bench.server();
    let head = bench.push("work", "work", "new");
    let calls = match server.kind() {
        "github" => [("POST", "/pulls"), ("POST", "/reviews"), ("PUT", "/merge")],
        "gitea" => [("POST", "/pulls"), ("POST", "/reviews"), ("POST", "/merge")],
        _ => [
            ("POST", "/merge_requests"),
            ("POST", "/notes"),
            ("PUT", "/merge"),
        ],
    };
    for (method, path) in calls.into_iter().chain([("POST", head.as_str())]) {
        server.inject(method, path, Fault::RateLimit { seconds: 0 });
        server.inject(method, path, Fault::LostAnswer);
    }
    let (pull, _) = bench.forge.open_pull(&new_pull("work")).await.unwrap();
    bench
        .forge
        .review(pull.number, "key", false, "once")
        .await
        .unwrap();
    bench.forge.set_status(&head, true, "once").await.unwrap();
    assert_eq!(
        bench.squash(pull.number, &head).await,
        Merge::Done(bench.tip("main"))
    );

    assert_eq!(server.faults_left(), 0);
    assert_eq!(
        [
            server.pulls().len(),
            server.comments(1).len(),
            server.statuses(head.as_str()).len()
        ],
        [1, 1, 1]
    );
    assert_eq!(
        bench.person("git rev-list --first-parent --count origin/main"),
        "2"
    );
}

pub async fn a_merge_whose_caller_died_is_found(bench: &Bench) {
    let server = bench.server();
    let (number, head) = bench.propose("work").await;
    let hold = server.hold_next_merge();
    let hold = tokio::select! {
        merge = bench.forge.merge(greenlit_forge::MergeRequest { number, head: &head, base: None, method: Method::Squash, title: "Subject", message: "" }) => panic!("not held: {merge:?}"),
        hold = tokio::task::spawn_blocking(move || { hold.wait(); hold }) => hold.unwrap(),
    };
    assert_eq!(server.pulls()[0]["state"], "merged");
    assert_eq!(
        bench.squash(number, &head).await,
        Merge::Done(bench.tip("main"))
    );
    drop(hold);
    assert_eq!(
        bench.person("git rev-list --first-parent --count origin/main"),
        "2"
    );
}

pub async fn a_merge_against_the_rules_is_forbidden(bench: &Bench) {
    let (number, head) = bench.propose("work").await;
    bench.server().protect(greenlit_testkit::forge::Protection {
        only: Some("merge"),
        ..Default::default()
    });
    let merge = bench.squash(number, &head).await;
    assert!(
        matches!(&merge, Merge::Forbidden(why) if why.to_lowercase().contains("merge")),
        "{merge:?}"
    );
    assert_eq!(
        bench.forge.pull(number).await.unwrap().state,
        PullState::Open
    );
}

pub async fn a_reply_goes_into_its_thread_once(bench: &Bench) {
    let server = bench.server();
    let (number, _) = bench.propose("work").await;
    server.comment_on_line(number, "work", 1, "Why?");
    let asked = bench.forge.comments(number).await.unwrap();
    for _ in 0..2 {
        bench
            .forge
            .reply(number, (&asked[0].id, "work:1"), "key", "Because.")
            .await
            .unwrap();
    }
    assert!(
        matches!(&server.thread(number, "work:1")[..], [_, reply] if reply.ends_with("Because."))
    );
    assert_eq!(bench.forge.comments(number).await.unwrap(), asked);
}
