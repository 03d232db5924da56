//! What only one forge does.

use std::os::unix::fs::MetadataExt;

use greenlit_forge::{Ci, Merge, NewPull, PullState};
use greenlit_testkit::forge::{Fault, Hosted};
use serde_json::{Value, json};

use crate::contract::issues::{labelled, refusal};
use crate::contract::{Bench, new_pull};

fn ok(body: Value) -> Fault {
    Fault::answer(200, &[], body)
}

#[tokio::test]
async fn a_pull_that_appears_after_the_look_is_reused() {
    for (server, list) in [
        (Hosted::github(), "/pulls"),
        (Hosted::gitlab(), "/merge_requests"),
    ] {
        let bench = Bench::new(Some(server)).await;
        bench.propose("work").await;
        bench.server().inject("GET", list, ok(json!([])));
        let (pull, _) = bench
            .forge
            .open_pull(&NewPull {
                title: "Newer".into(),
                ..new_pull("work")
            })
            .await
            .unwrap();
        assert_eq!(
            (pull.number, &bench.pulls()[0]["title"]),
            (1, &json!("Newer"))
        );
        assert!(
            bench
                .server()
                .exchanges()
                .iter()
                .any(|exchange| matches!(exchange.status, 409 | 422))
        );
    }
}

#[tokio::test]
async fn a_merge_that_is_turned_away_for_the_moment_is_asked_for_again() {
    for (server, message) in [
        (Hosted::github(), "Base branch was modified."),
        (Hosted::gitlab(), "405 Method Not Allowed"),
    ] {
        let bench = Bench::new(Some(server)).await;
        let (number, head) = bench.propose("work").await;
        bench.server().inject(
            "PUT",
            "/merge",
            Fault::answer(405, &[], json!({ "message": message })),
        );
        assert_eq!(
            bench.squash(number, &head).await,
            Merge::Done(bench.tip("main"))
        );
        assert_eq!(bench.server().faults_left(), 0);
    }
}

#[tokio::test]
async fn github_without_drafts_gets_an_ordinary_pull() {
    let bench = Bench::new(Some(Hosted::github())).await;
    bench.push("work", "work", "new");
    let errors = json!({ "errors": [{ "message": "Draft pull requests are not supported in this repository." }] });
    bench
        .server()
        .inject("POST", "/pulls", Fault::answer(422, &[], errors));
    assert!(
        !bench
            .forge
            .open_pull(&NewPull {
                is_draft: true,
                ..new_pull("work")
            })
            .await
            .unwrap()
            .0
            .is_draft
    );
}

#[tokio::test]
async fn on_github_a_check_run_does_not_hide_a_status_of_the_same_name() {
    let bench = Bench::new(Some(Hosted::github())).await;
    let server = bench.server();
    let commit = bench.tip("main");
    let path = format!("/repos/acme/widgets/statuses/{commit}");
    server.call(
        &server.token(),
        "POST",
        &path,
        json!({ "context": "test", "state": "error" }),
    );
    server.set_ci(commit.as_str(), "test", "success");
    assert_eq!(
        bench.forge.ci(&commit, &[]).await.unwrap(),
        Ci::Red(vec!["test".into()])
    );
}

#[tokio::test]
async fn on_gitlab_a_pipeline_counts_for_what_its_jobs_do_not_show() {
    let bench = Bench::new(Some(Hosted::gitlab())).await;
    let server = bench.server();
    let commit = bench.tip("main");
    let pipeline = |id: u64, status: &str| json!({ "id": id, "ref": "main", "source": "push", "status": status });
    let job = |status: &str, may_fail: bool| {
        let job = json!({ "id": 1, "name": "job", "status": status, "allow_failure": may_fail, "pipeline_id": 1 });
        Value::Array(vec![job])
    };
    for (pipelines, jobs, expected) in [
        (json!([pipeline(1, "created")]), json!([]), Ci::Pending),
        (
            json!([pipeline(1, "failed")]),
            json!([]),
            Ci::Red(vec!["pipeline".into()]),
        ),
        (
            json!([pipeline(1, "failed"), { "id": 2, "ref": "refs/merge-requests/1/head", "source": "merge_request_event", "status": "success" }]),
            json!([job("failed", false)[0], { "id": 2, "name": "job", "status": "success", "pipeline_id": 2 }]),
            Ci::Red(vec!["job".into()]),
        ),
        (json!([pipeline(1, "skipped")]), json!([]), Ci::Absent),
        (
            json!([pipeline(1, "success")]),
            job("failed", true),
            Ci::Green,
        ),
        (
            json!([pipeline(1, "success")]),
            job("manual", true),
            Ci::Green,
        ),
        (
            json!([pipeline(1, "manual")]),
            job("manual", false),
            Ci::Pending,
        ),
        (
            json!([pipeline(1, "canceled")]),
            job("canceled", false),
            Ci::CalledOff(vec!["job".into()]),
        ),
        (
            json!([pipeline(2, "pending"), pipeline(1, "success")]),
            job("success", false),
            Ci::Pending,
        ),
    ] {
        server.inject("GET", "/pipelines", ok(pipelines.clone()));
        server.inject("GET", "/statuses", ok(jobs));
        assert_eq!(
            bench.forge.ci(&commit, &[]).await.unwrap(),
            expected,
            "{pipelines}"
        );
    }
}

#[tokio::test]
async fn on_gitlab_a_protected_branch_forbids_the_merge_without_blaming_the_token() {
    let bench = Bench::new(Some(Hosted::gitlab())).await;
    let (number, head) = bench.propose("work").await;
    bench.server().inject(
        "PUT",
        "/merge",
        Fault::answer(401, &[], json!({ "message": "401 Unauthorized" })),
    );
    assert!(
        matches!(bench.squash(number, &head).await, Merge::Forbidden(why) if why.contains("may not merge"))
    );
}

#[tokio::test]
async fn the_gitlab_fake_does_run_a_quick_action_that_reaches_it() {
    let bench = Bench::new(Some(Hosted::gitlab())).await;
    let server = bench.server();
    let _ = bench.propose("work").await;
    let notes = "/projects/acme%2Ftools%2Fwidgets/merge_requests/1/notes";
    server.call(
        &server.token(),
        "POST",
        notes,
        json!({ "body": "Fine.\n/merge" }),
    );
    assert_eq!(server.pulls()[0]["state"], "merged");
}

#[tokio::test]
async fn on_gitlab_a_confidential_issue_is_left_out_and_refused() {
    let bench = Bench::new(Some(Hosted::gitlab())).await;
    let server = bench.server();
    let [secret, public] =
        ["A secret", "Public"].map(|title| server.open_issue(title, title, &["ready", "Any"]));
    let path = format!("/projects/acme%2Ftools%2Fwidgets/issues/{secret}");
    server.call(
        &server.token(),
        "PUT",
        &path,
        json!({ "confidential": true }),
    );
    assert_eq!(
        [
            labelled(&bench, "ready").await,
            labelled(&bench, "any").await
        ],
        [[public], [public]]
    );
    let why = refusal(bench.forge.issue(secret).await);
    assert!(
        why.starts_with("issue 1 is confidential") && !why.contains("secret"),
        "{why}"
    );
}

#[tokio::test]
async fn on_github_an_issue_can_lose_its_author_or_be_moved_or_deleted() {
    let bench = Bench::new(Some(Hosted::github())).await;
    let server = bench.server();
    let number = bench.server().open_issue("One", "", &["ready"]);
    let mut issue = server.call(
        &server.token(),
        "GET",
        "/repos/acme/widgets/issues/1",
        Value::Null,
    );
    // The description also allows a label to be only its name.
    (issue["user"], issue["labels"]) = (Value::Null, json!(["ready"]));
    server.inject("GET", "/issues", ok(json!([issue])));
    assert_eq!(bench.forge.issues("ready").await.unwrap()[0].author, "");
    for (status, why) in [
        (301, "issue 1 has moved to another repository"),
        (410, "issue 1 was deleted"),
    ] {
        server.inject("GET", "/issues/1", Fault::answer(status, &[], json!({})));
        assert_eq!(refusal(bench.forge.issue(number).await), why);
    }
}

#[tokio::test]
async fn a_refusal_to_close_counts_while_the_pull_is_open() {
    let bench = Bench::new(Some(Hosted::github())).await;
    let (number, _) = bench.propose("work").await;
    bench.server().inject(
        "PATCH",
        "/pulls/1",
        Fault::answer(422, &[], json!({ "message": "Not now" })),
    );
    assert!(refusal(bench.forge.close_pull(number).await).ends_with("Not now"));
}

#[tokio::test]
async fn the_local_forge_has_no_issues_and_says_what_to_do() {
    let bench = Bench::new(None).await;
    for why in [
        refusal(bench.forge.issues("ready").await),
        refusal(bench.forge.issue(1).await),
    ] {
        assert!(
            why.contains("has no issues") && why.contains("`greenlit forge set`"),
            "{why}"
        );
    }
}

#[tokio::test]
async fn the_local_forge_writes_on_a_read_only_what_is_new() {
    let bench = Bench::new(None).await;
    let (number, _) = bench.propose("work").await;
    // While it is open, no new file can get its inode.
    let first = std::fs::File::open(bench.file()).unwrap();
    assert_eq!(
        bench.forge.pull(number).await.unwrap().state,
        PullState::Open
    );
    assert_eq!(
        bench.file().metadata().unwrap().ino(),
        first.metadata().unwrap().ino()
    );

    let head = bench.push("work", "more", "second");
    bench.forge.pull(number).await.unwrap();
    assert_eq!(bench.pulls()[0]["proposed"], head.as_str());
}

#[tokio::test]
async fn on_gitlab_a_pipeline_for_merged_results_counts_for_the_head_that_it_merged() {
    let bench = Bench::new(Some(Hosted::gitlab())).await;
    let server = bench.server();
    let (_, head) = bench.propose("work").await;
    let merge = bench.push("trial", "trial", "merged");
    server.set_ci(head.as_str(), "lint", "success");
    server.set_ci(merge.as_str(), "test", "failure");
    for (parent, expected) in [
        (&head, Ci::Red(vec!["test".into()])),
        (&bench.tip("main"), Ci::Green),
    ] {
        server.inject(
            "GET",
            "/merge_requests",
            ok(json!([{ "iid": 1, "state": "opened", "sha": head }])),
        );
        server.inject(
            "GET",
            "/merge_requests/1",
            ok(json!({ "head_pipeline": { "sha": merge } })),
        );
        server.inject("GET", merge.as_str(), ok(json!({ "parent_ids": [parent] })));
        assert_eq!(bench.forge.ci(&head, &[]).await.unwrap(), expected);
    }
}
