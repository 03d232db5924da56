use greenlit_forge::{Error, Merge, PullState, Site, connect};
use greenlit_net::Route;
use greenlit_testkit::forge::{BOT, Fault, Hosted, MAINTAINER, STRANGER};
use greenlit_testkit::wait_until;
use serde_json::{Value, json};

use crate::contract::issues::{labelled, refusal};
use crate::contract::{Bench, for_hosted_forges, new_pull, site};

const REPO: &str = "/repos/maintainer/widgets";

async fn on_gitea(case: impl AsyncFn(&Bench)) {
    case(&Bench::new(Some(Hosted::gitea())).await).await;
}

for_hosted_forges!(on_gitea);

#[tokio::test]
async fn an_empty_repository_can_be_checked() {
    let server = Hosted::gitea();
    let forge = connect(&site(&server), &server.token(), &Route::default()).unwrap();
    assert_eq!(forge.access().await.unwrap().default_branch, "main");
    assert!(matches!(
        forge.open_pull(&new_pull("work")).await,
        Err(Error::Refused(_))
    ));
}

#[tokio::test]
async fn a_slow_check_is_not_taken_for_a_conflict() {
    let bench = Bench::new(Some(Hosted::gitea())).await;
    let server = bench.server();
    let (number, head) = bench.propose("work").await;
    let mut checking = server.call(
        &server.token(),
        "GET",
        "/repos/maintainer/widgets/pulls/1",
        Value::Null,
    );
    checking["mergeable"] = false.into();
    // Enough reads to outlast the wait for a conflict.
    for _ in 0..13 {
        server.inject("GET", "/pulls/1", Fault::answer(200, &[], checking.clone()));
    }
    assert_eq!(
        bench.squash(number, &head).await,
        Merge::Done(bench.tip("main"))
    );
    assert!(
        server
            .exchanges()
            .iter()
            .any(|exchange| exchange.path.contains("/compare/"))
    );
}

#[tokio::test]
async fn a_member_of_a_team_that_only_reads_is_never_taken_for_a_writer() {
    let server = Hosted::gitea();
    let owner = server.token_of(MAINTAINER, &["all"]);
    let call = |method: &str, path: &str, body: Value| server.call(&owner, method, path, body);
    call("POST", "/orgs", json!({ "username": "acme" }));
    call(
        "POST",
        "/orgs/acme/repos",
        json!({ "name": "widgets", "private": true }),
    );
    let add_team = |right: &str, member: &str| {
        let units = json!({ "repo.code": right, "repo.pulls": right, "repo.issues": right });
        let team = json!({ "name": right, "permission": right, "units_map": units, "includes_all_repositories": true });
        call(
            "PUT",
            &format!(
                "/teams/{}/members/{member}",
                call("POST", "/orgs/acme/teams", team)["id"]
            ),
            Value::Null,
        );
    };
    let site = Site::new(
        Some(site(&server).kind),
        &server.url().replace(MAINTAINER, "acme"),
        None,
    )
    .unwrap();
    let forge = connect(&site, &server.token(), &Route::default()).unwrap();

    add_team("write", BOT);
    assert_eq!(forge.access().await.unwrap().user, BOT);
    assert!(
        forge.can_write(MAINTAINER).await.unwrap() && !forge.can_write(STRANGER).await.unwrap()
    );
    add_team("read", STRANGER);
    assert!(matches!(
        forge.can_write(STRANGER).await,
        Err(Error::Denied { .. })
    ));
    call(
        "PUT",
        &format!("/repos/acme/widgets/collaborators/{BOT}"),
        json!({ "permission": "admin" }),
    );
    assert!(
        forge.can_write(MAINTAINER).await.unwrap() && !forge.can_write(STRANGER).await.unwrap()
    );
}

#[tokio::test]
async fn a_pushed_merge_that_is_noticed_just_before_the_close_is_no_error() {
    let bench = Bench::new(Some(Hosted::gitea())).await;
    let server = bench.server();
    let (number, _) = bench.propose("work").await;
    let owner = server.token_of(MAINTAINER, &["all"]);
    server.call(
        &owner,
        "PATCH",
        REPO,
        json!({ "has_pull_requests": true, "autodetect_manual_merge": true }),
    );
    let read = || {
        server.call(
            &owner,
            "GET",
            &format!("{REPO}/pulls/{number}"),
            Value::Null,
        )
    };
    let open = read();
    bench
        .person("git checkout -q origin/main && git merge -q --no-ff -m m origin/work && git push -q origin HEAD:main");
    wait_until("Gitea notices the merge", || read()["merged"] == true);

    bench
        .forge
        .review(number, "landed", false, "Landed")
        .await
        .unwrap();
    server.inject("GET", "/pulls/1", Fault::answer(200, &[], open));
    bench.forge.close_pull(number).await.unwrap();
    assert!(
        server
            .exchanges()
            .iter()
            .any(|exchange| exchange.method == "PATCH" && exchange.status == 412)
    );
    assert_eq!(
        bench.forge.pull(number).await.unwrap().state,
        PullState::Merged(bench.tip("main"))
    );
}

#[tokio::test]
async fn issues_are_found_where_the_filter_of_gitea_fails() {
    let bench = Bench::new(Some(Hosted::gitea())).await;
    let server = bench.server();
    let number = bench.server().open_issue("One", "", &["ready"]);
    server.add_label("ready");
    let filtered = |label| {
        server.call(
            &server.token(),
            "GET",
            &format!("{REPO}/issues?labels={label}"),
            Value::Null,
        )
    };
    assert_eq!(
        (filtered("ready"), &filtered("missing")[0]["title"]),
        (json!([]), &json!("One"))
    );
    assert_eq!(
        (
            labelled(&bench, "ready").await,
            labelled(&bench, "missing").await
        ),
        (vec![number], vec![])
    );
}

#[tokio::test]
async fn an_issue_outlives_its_author_but_not_a_move_to_another_tracker() {
    let bench = Bench::new(Some(Hosted::gitea())).await;
    let server = bench.server();
    server.call(
        &server.token_of(STRANGER, &["all"]),
        "POST",
        &format!("{REPO}/issues"),
        json!({ "title": "One" }),
    );
    assert_eq!(bench.forge.issue(1).await.unwrap().author, STRANGER);
    server.call(
        &server.token_of("keeper", &["all"]),
        "DELETE",
        &format!("/admin/users/{STRANGER}"),
        Value::Null,
    );
    assert_eq!(bench.forge.issue(1).await.unwrap().author, "Ghost");

    // It is only a link on Gitea's pages, which may not be to loopback.
    let link = json!({ "external_tracker_url": "https://tracker.example.test" });
    let tracker = json!({ "has_issues": true, "external_tracker": link });
    server.call(
        &server.token_of(MAINTAINER, &["all"]),
        "PATCH",
        REPO,
        tracker,
    );
    assert!(refusal(bench.forge.issue(1).await).contains("has issues switched off"));
}

#[tokio::test]
async fn a_team_without_access_to_issues_is_told_so() {
    let server = Hosted::gitea();
    let owner = server.token_of(MAINTAINER, &["all"]);
    let call = |method: &str, path: &str, body: Value| server.call(&owner, method, path, body);
    call("POST", "/orgs", json!({ "username": "acme" }));
    call(
        "POST",
        "/orgs/acme/repos",
        json!({ "name": "widgets", "private": true }),
    );
    call(
        "POST",
        "/repos/acme/widgets/issues",
        json!({ "title": "One" }),
    );
    let units = json!({ "repo.code": "write", "repo.pulls": "write" });
    let team = json!({ "name": "code", "permission": "write", "units_map": units, "includes_all_repositories": true });
    call(
        "PUT",
        &format!(
            "/teams/{}/members/{BOT}",
            call("POST", "/orgs/acme/teams", team)["id"]
        ),
        Value::Null,
    );
    let site = Site::new(
        Some(site(&server).kind),
        &server.url().replace(MAINTAINER, "acme"),
        None,
    )
    .unwrap();
    let forge = connect(&site, &server.token(), &Route::default()).unwrap();
    for error in [
        forge.issues("ready").await.unwrap_err(),
        forge.issue(1).await.unwrap_err(),
    ] {
        assert!(
            matches!(&error, Error::Denied { what, .. } if what.ends_with("no access to Issues")),
            "{error:?}"
        );
    }
}

/// No runner is here, so Actions' answers are scripted.
#[tokio::test]
async fn a_job_of_actions_is_found_by_its_name_and_gives_its_log() {
    let bench = Bench::new(Some(Hosted::gitea())).await;
    let server = bench.server();
    let head = bench.tip("main");
    let status = json!({ "context": "CI / test (push)", "state": "failure", "description": "Failing after 3s", "target_url": "/maintainer/widgets/actions/runs/1/jobs/1" });
    server.call(
        &server.token(),
        "POST",
        &format!("{REPO}/statuses/{head}"),
        status,
    );
    assert_eq!(
        bench.forge.failures(&head).await.unwrap()[0].log,
        "Failing after 3s"
    );

    let job = |id: u64, name: &str| json!({ "id": id, "name": name, "conclusion": "failure" });
    for (path, body) in [
        ("/actions/runs", json!({ "workflow_runs": [{ "id": 4 }] })),
        (
            "/actions/runs/4/jobs",
            json!({ "jobs": [job(7, "lint"), job(8, "test")] }),
        ),
        ("/actions/jobs/8/logs", json!("it broke")),
    ] {
        server.inject("GET", path, Fault::answer(200, &[], body));
    }
    assert!(
        bench.forge.failures(&head).await.unwrap()[0]
            .log
            .contains("it broke")
    );
}
