//! CI that only GitHub has, its apps, and the merge queues of both fakes.

use greenlit_forge::{Ci, Error, Merge, MergeRequest, Method, app_login};
use greenlit_testkit::forge::{BOT, Hosted, Protection};

use crate::contract::{Bench, new_pull};

const RIGHTS: [&str; 3] = ["contents=write", "pull_requests=write", "statuses=write"];

#[tokio::test]
async fn a_fine_grained_token_reads_the_jobs_of_workflows_or_is_told_the_right() {
    let bench = Bench::new(Some(Hosted::github())).await;
    let server = bench.server();
    let head = bench.tip("main");
    server.fail_ci(head.as_str(), "test", "it broke");
    let forge = bench.with_token(&server.token_of(BOT, &[&RIGHTS[..], &["actions=read"]].concat()));
    assert_eq!(
        forge.ci(&head, &[]).await.unwrap(),
        Ci::Red(vec!["test".into()])
    );
    assert_eq!(forge.failures(&head).await.unwrap()[0].log, "it broke");
    let blind = bench
        .with_token(&server.token_of(BOT, &RIGHTS))
        .ci(&head, &[])
        .await;
    assert!(matches!(blind, Err(Error::Denied { remedy, .. }) if remedy.contains("Actions")));
}

#[tokio::test]
async fn a_workflow_with_no_job_yet_keeps_the_others_green_from_counting() {
    let bench = Bench::new(Some(Hosted::github())).await;
    let head = bench.tip("main");
    bench.server().set_ci(head.as_str(), "lint", "success");
    bench
        .server()
        .set_ci(head.as_str(), "queued workflow", "pending");
    assert_eq!(bench.forge.ci(&head, &[]).await.unwrap(), Ci::Pending);
}

#[tokio::test]
async fn an_app_is_the_author_and_renews_a_token_that_is_about_to_end() {
    for (seconds, is_renewed) in [(3600, false), (60, true)] {
        let bench = Bench::new(Some(Hosted::github())).await;
        let key = bench.server().install_app(&RIGHTS, seconds);
        let forge = bench.with_token(&app_login("7", &key.replace('\n', "\r\n")).unwrap());
        assert_eq!(forge.access().await.unwrap().user, "helper[bot]");
        bench.push("work", "work", "new");
        forge.open_pull(&new_pull("work")).await.unwrap();
        let [first, second] =
            [forge.remote().await, forge.remote().await].map(|remote| remote.unwrap().login);
        assert_eq!(first != second, is_renewed);
        let wrong = bench
            .with_token(&app_login("8", &key).unwrap())
            .access()
            .await;
        assert!(matches!(wrong, Err(Error::Denied { remedy, .. }) if remedy.contains("app's id")));
    }
    let bench = Bench::new(Some(Hosted::github())).await;
    let key = bench.server().install_app(&RIGHTS[..2], 3600);
    let lacking = bench
        .with_token(&app_login("7", &key).unwrap())
        .access()
        .await;
    assert!(matches!(lacking, Err(Error::Denied { what, .. }) if what.contains("Commit statuses")));
    assert!(app_login("7", "a token").is_err());
}

#[tokio::test]
async fn a_merge_queue_takes_a_pull_request_once_and_gives_it_back() {
    // On GitHub a queue may show only in the answer to a merge.
    for (server, method) in [
        (Hosted::github(), Method::Queue),
        (Hosted::github(), Method::Squash),
        (Hosted::gitlab(), Method::Queue),
    ] {
        let bench = Bench::new(Some(server)).await;
        bench.server().protect(Protection {
            has_queue: true,
            ..Protection::default()
        });
        assert_eq!(
            bench.forge.rules("main").await.unwrap().methods,
            [Method::Queue]
        );
        let (number, head) = bench.propose("work").await;
        let request = MergeRequest {
            number,
            head: &head,
            base: None,
            method,
            title: "It",
            message: "",
        };
        for _ in 0..2 {
            assert_eq!(bench.forge.merge(request).await.unwrap(), Merge::Queued);
        }
        assert!(bench.forge.is_queued(number).await.unwrap());
        bench.forge.dequeue(number).await.unwrap();
        assert!(bench.server().queued().is_empty());
    }
}
