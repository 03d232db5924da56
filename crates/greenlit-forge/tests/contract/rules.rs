//! Protected branches, and the CI that they ask for.

use greenlit_forge::{Ci, Failure, Merge, MergeRequest, Method};
use greenlit_testkit::forge::Protection;

use super::Bench;

pub async fn a_required_check_is_waited_for_and_its_own_status_is_none(bench: &Bench) {
    let server = bench.server();
    assert!(!bench.forge.rules("main").await.unwrap().is_protected);
    server.protect(Protection {
        checks: &["test"],
        only: Some("squash"),
        ..Protection::default()
    });
    let rules = bench.forge.rules("main").await.unwrap();
    assert_eq!(
        (&rules.methods[..], rules.is_protected, rules.is_for_others),
        (&[Method::Squash][..], true, false)
    );

    let (number, head) = bench.propose("work").await;
    for state in [None, Some("failure")] {
        state
            .iter()
            .for_each(|state| server.set_ci(head.as_str(), "test", state));
        bench.forge.set_status(&head, true, "green").await.unwrap();
        let expected = state.map_or(Ci::Pending, |_| Ci::Red(vec!["test".into()]));
        assert_eq!(
            bench.forge.ci(&head, &rules.checks).await.unwrap(),
            expected
        );
        assert!(matches!(
            bench.squash(number, &head).await,
            Merge::Forbidden(_)
        ));
    }
    server.set_ci(head.as_str(), "test", "success");
    assert_eq!(
        bench.forge.ci(&head, &rules.checks).await.unwrap(),
        Ci::Green
    );
    assert_eq!(
        bench.squash(number, &head).await,
        Merge::Done(bench.tip("main"))
    );
}

pub async fn a_cancelled_check_is_no_failure_and_a_failure_has_its_log(bench: &Bench) {
    let server = bench.server();
    let (_, head) = bench.propose("work").await;
    server.set_ci(head.as_str(), "lint", "cancelled");
    assert_eq!(
        bench.forge.ci(&head, &[]).await.unwrap(),
        Ci::CalledOff(vec!["lint".into()])
    );
    let log = "2026-01-01T00:00:00.1234567Z \x1b[31mit broke\x1b[0m\n##[error]Exit 1\nCleaning up";
    server.fail_ci(head.as_str(), "test", log);
    let failure = Failure {
        name: "test".into(),
        log: "it broke\n##[error]Exit 1".into(),
    };
    assert_eq!(bench.forge.failures(&head).await.unwrap(), [failure]);
}

pub async fn a_head_that_must_be_current_is_found_behind(bench: &Bench) {
    bench.server().protect(Protection {
        must_be_current: true,
        ..Protection::default()
    });
    bench.push("work", "early", "early");
    bench.push("main", "other", "other");
    let (number, head) = bench.propose("work").await;
    assert_eq!(bench.squash(number, &head).await, Merge::Behind);
}

pub async fn a_base_that_has_moved_merges_nothing(bench: &Bench) {
    let judged = bench.tip("main");
    bench.push("work", "early", "early");
    let now = bench.push("main", "other", "other");
    let (number, head) = bench.propose("work").await;
    let request = MergeRequest {
        number,
        head: &head,
        base: Some(&judged),
        method: Method::Squash,
        title: "It",
        message: "",
    };
    assert_eq!(bench.forge.merge(request).await.unwrap(), Merge::HeadMoved);
    assert_eq!(bench.tip("main"), now);
}

pub async fn a_push_against_the_rules_is_no_outage(bench: &Bench) {
    bench.server().forbid_pushes("closed");
    let remote = bench.forge.remote().await.unwrap();
    let pushed = bench
        .repo
        .remotes()
        .push(&remote, "closed/a", None, &bench.tip("main"))
        .await;
    assert!(
        matches!(pushed, Err(greenlit_git::Error::Rejected { .. })),
        "{pushed:?}"
    );
}
