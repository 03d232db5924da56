//! Merging into a branch that has rules, and what a pull request may say.

use greenlit_testkit::crew::Crew;
use greenlit_testkit::forge::{BOT, Hosted, Protection};
use greenlit_testkit::{World, wait_until};
use serde_json::json;

use super::on;
use crate::text;

/// A task that waits for its owner, and its branch.
fn open(forge: Hosted, protection: Protection) -> (Crew, String, String) {
    let crew = on(forge);
    crew.team(&[("ci", "required")]);
    crew.forge().protect(protection);
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    let branch =
        text(&crew.task(&["run", &id, "--wait", "0"]).is("awaiting_owner")["branch"]).to_owned();
    (crew, id, branch)
}

#[test]
fn an_ordinary_task_is_not_merged_without_green_ci_and_its_status_says_so() {
    let (crew, id, branch) = open(
        Hosted::github(),
        Protection {
            only: Some("rebase"),
            ..Protection::default()
        },
    );
    crew.task(&["approve", &id]).is_refused("NO_CI");
    crew.forge().set_ci(&crew.tip(&branch), "test", "failure");
    assert_eq!(crew.status(&id)["waiting"][0]["error"], "CI_RED");
    crew.task(&["approve", &id]).is_refused("CI_RED");
    crew.forge().set_ci(&crew.tip(&branch), "test", "success");
    crew.push("main", "echo other >src/other");
    assert_eq!(
        crew.task(&["approve", &id]).is("completed")["landed"]["judged"],
        true
    );
    assert_eq!(
        crew.sh(&format!("git log -1 --format=%s {}", crew.tip("main"))),
        "A task"
    );
}

#[test]
fn a_merge_waits_for_the_checks_on_the_head_that_it_pushed() {
    for forge in [Hosted::github(), Hosted::gitlab()] {
        let (crew, id, branch) = open(
            forge,
            Protection {
                checks: &["test"],
                must_be_current: true,
                only: Some("merge"),
                ..Protection::default()
            },
        );
        let head = crew.tip(&branch);
        crew.forge().set_ci(&head, "test", "success");
        crew.push("main", "echo other >src/other");
        let approving = crew.start(&["task", "approve", &id, "--json"]);
        wait_until("a new head", || crew.tip(&branch) != head);
        assert_eq!(crew.forge().pulls()[0]["state"], "open");
        crew.forge().set_ci(&crew.tip(&branch), "test", "success");
        assert_eq!(approving.wait().is("completed")["landed"]["judged"], true);
    }
}

#[test]
fn a_merge_goes_through_the_forges_queue_and_a_block_takes_it_out() {
    for forge in [Hosted::github(), Hosted::gitlab()] {
        let (crew, id, branch) = open(
            forge,
            Protection {
                has_queue: true,
                ..Protection::default()
            },
        );
        crew.forge().set_ci(&crew.tip(&branch), "test", "success");
        let queue = || {
            let approving = crew.start(&["task", "approve", &id, "--json"]);
            wait_until("it is queued", || crew.forge().queued() == [1]);
            approving
        };
        let approving = queue();
        crew.task(&["block", &id, "-m", "Wait"]).is("blocked");
        assert!(crew.forge().queued().is_empty());
        approving.wait().exits(1);
        crew.task(&["unblock", &id]).is("awaiting_owner");

        let approving = queue();
        crew.forge().run_queue(false);
        approving
            .wait()
            .says("out of its merge queue")
            .is_refused("MERGE_FORBIDDEN");
        let approving = queue();
        crew.push("main", "echo other >src/other");
        crew.forge().run_queue(true);
        approving.wait().is("completed");
    }
}

#[test]
fn what_a_rule_or_a_token_forbids_is_found_before_any_run() {
    let crew = on(Hosted::github());
    let forge = crew.forge();
    let new = |title| crew.task(&["new", title, "--job", crew.job_path()]);
    new("Mend .github/workflows/ci.yml")
        .says("`workflow` scope")
        .is_refused("FORGE_DENIED");

    forge.protect(Protection::default());
    forge.forbid_pushes("greenlit");
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    let blocked = crew
        .task(&["run", &id])
        .says("GH013")
        .is_set_back("blocked");
    assert_eq!(blocked["runs"], json!([]));

    let fine_grained = forge.token_of(
        BOT,
        &["contents=write", "pull_requests=write", "statuses=write"],
    );
    crew.greenlit_given(&fine_grained, &["forge", "login"])
        .exits(0);
    new("With no CI").is("pending");
    crew.team(&[("ci", "required")]);
    new("With CI")
        .says("read access to Actions")
        .is_refused("FORGE_DENIED");
}

#[test]
fn an_app_opens_and_merges_a_pull_request_and_its_key_is_in_no_record() {
    let crew = on(Hosted::github());
    let key = crew.forge().install_app(
        &["contents=write", "pull_requests=write", "statuses=write"],
        3600,
    );
    crew.greenlit_given(&key, &["forge", "login", "--app", "7"])
        .exits(0)
        .says("Ready, as helper[bot]");
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    crew.task(&["run", &id]).is("awaiting_owner");
    crew.task(&["approve", &id]).is("completed");
    assert!(
        crew.records_holding(key.lines().nth(3).unwrap()).is_empty()
            && crew.records_holding("ghs-of").is_empty()
    );
}

#[test]
fn a_title_or_a_message_closes_no_issue_and_pings_nobody() {
    let crew = on(Hosted::github());
    let issue = crew.forge().open_issue("Another", "", &[]);
    crew.team(&[("merge", "merge")]);
    let id = crew.add(
        None,
        "It closes #1, says @everyone [skip ci]",
        "echo a >src/a # fixes GH-1",
        &[],
    );
    crew.task(&["run", &id]).is("awaiting_owner");
    crew.task(&["approve", &id]).is("completed");
    let all =
        crew.sh(&format!("git log {}", crew.tip("main"))) + &crew.forge().pulls()[0].to_string();
    assert!(all.contains("It closes issue 1") && crew.forge().issue_is_open(issue));
    assert!(
        !["@everyone", "GH-1", "[skip ci]"]
            .iter()
            .any(|it| all.contains(it)),
        "{all}"
    );
}

#[test]
fn accept_with_pr_asks_for_the_forge_first_and_leads_with_the_commits_words() {
    let forge = Hosted::github();
    let world: World = crate::signed(
        &format!(
            "{}; printf 'GREENLIT_COMMIT: Give the answer\\n\\nIt was\\nwrong.\\n'",
            crate::FIX
        ),
        json!({}),
    );
    world.sh(&format!(
        "git push -q {} main; git remote add origin {}",
        forge.push_url(),
        forge.url()
    ));
    world.run().ends("green");
    let accept = || world.greenlit(&["accept", "--pr"]);
    accept().exits(2).says("greenlit forge set --kind");
    world
        .greenlit(&["forge", "set", "--kind", "github"])
        .exits(0);
    accept().exits(2).says("greenlit forge login");
    assert_eq!(
        world.greenlit(&["task", "list", "--json"]).json(),
        json!([])
    );
    world
        .greenlit_given(&forge.token(), &["forge", "login"])
        .exits(0);
    accept().exits(0);
    let pull = &forge.pulls()[0];
    assert_eq!(pull["title"], "Give the answer");
    assert!(
        text(&pull["body"]).starts_with("It was wrong.\n\n### Goal"),
        "{pull}"
    );

    // A forge that is known by its host needs only the token.
    let world: World = crate::signed(crate::FIX, json!({}));
    world.sh("git remote add origin git@github.com:acme/widgets.git");
    world.run().ends("green");
    world
        .greenlit(&["accept", "--pr"])
        .exits(2)
        .says("no token for https://github.com/acme/widgets");
}
