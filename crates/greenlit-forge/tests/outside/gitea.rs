use greenlit_forge::{Error, Merge, Site, connect};
use greenlit_net::Route;
use greenlit_testkit::forge::{BOT, Fault, Hosted, MAINTAINER, STRANGER};
use serde_json::{Value, json};

use crate::contract::{Bench, for_hosted_forges, new_pull, site};

async fn on_gitea(case: impl AsyncFn(&Bench)) {
    case(&Bench::new(Some(Hosted::gitea())).await).await;
}

for_hosted_forges!(on_gitea);

#[tokio::test]
async fn an_empty_repository_can_be_checked() {
    let server = Hosted::gitea();
    let forge = connect(&site(&server), &server.token(), &Route::default()).unwrap();
    assert_eq!(forge.access().await.unwrap().default_branch, "main");
    assert!(matches!(forge.open_pull(&new_pull("work")).await, Err(Error::Refused(_))));
}

#[tokio::test]
async fn a_slow_check_is_not_taken_for_a_conflict() {
    let bench = Bench::new(Some(Hosted::gitea())).await;
    let (server, (number, head)) = (bench.server(), bench.propose("work").await);
    let mut checking = server.call(&server.token(), "GET", "/repos/maintainer/widgets/pulls/1", Value::Null);
    checking["mergeable"] = false.into();
    // Enough reads to outlast the wait for a conflict.
    for _ in 0..13 {
        server.inject("GET", "/pulls/1", Fault::answer(200, &[], checking.clone()));
    }
    assert_eq!(bench.squash(number, &head).await, Merge::Done(bench.tip("main")));
    assert!(server.exchanges().iter().any(|exchange| exchange.path.contains("/compare/")));
}

#[tokio::test]
async fn a_member_of_a_team_that_only_reads_is_never_taken_for_a_writer() {
    let server = Hosted::gitea();
    let owner = server.token_of(MAINTAINER, &["all"]);
    let call = |method: &str, path: &str, body: Value| server.call(&owner, method, path, body);
    call("POST", "/orgs", json!({ "username": "acme" }));
    call("POST", "/orgs/acme/repos", json!({ "name": "widgets", "private": true }));
    let add_team = |right: &str, member: &str| {
        let units = json!({ "repo.code": right, "repo.pulls": right, "repo.issues": right });
        let team = json!({ "name": right, "permission": right, "units_map": units, "includes_all_repositories": true });
        call("PUT", &format!("/teams/{}/members/{member}", call("POST", "/orgs/acme/teams", team)["id"]), Value::Null);
    };
    let site = Site::new(Some(site(&server).kind), &server.url().replace(MAINTAINER, "acme"), None).unwrap();
    let forge = connect(&site, &server.token(), &Route::default()).unwrap();

    add_team("write", BOT);
    assert_eq!(forge.access().await.unwrap().user, BOT);
    assert!(forge.can_write(MAINTAINER).await.unwrap() && !forge.can_write(STRANGER).await.unwrap());
    add_team("read", STRANGER);
    assert!(matches!(forge.can_write(STRANGER).await, Err(Error::Denied { .. })));
    call("PUT", &format!("/repos/acme/widgets/collaborators/{BOT}"), json!({ "permission": "admin" }));
    assert!(forge.can_write(MAINTAINER).await.unwrap() && !forge.can_write(STRANGER).await.unwrap());
}
