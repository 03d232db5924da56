//! Tasks against a real Gitea and the official MCP client, and the tests of tasks that are too long
//! for the quick loop.

mod stories;
mod walk;

use greenlit_testkit::crew::Crew;
use greenlit_testkit::forge::Hosted;
use greenlit_testkit::{Running, installed};
use serde_json::json;

fn on(hosted: Option<Hosted>) -> Crew {
    Crew::new(env!("CARGO_BIN_EXE_greenlit"), hosted)
}

#[test]
fn a_tree_reaches_the_main_line_through_every_mishap() {
    for forge in [Hosted::gitea, Hosted::github, Hosted::gitlab] {
        stories::a_tree_reaches_the_main_line_through_every_mishap(&on(Some(forge())));
    }
}

#[test]
fn hotfixes_cascade_and_work_is_promoted() {
    for forge in [
        Some(Hosted::gitea as fn() -> Hosted),
        Some(Hosted::github),
        Some(Hosted::gitlab),
        None,
    ] {
        stories::hotfixes_cascade_and_work_is_promoted(&on(forge.map(|start| start())));
    }
}

#[test]
fn the_official_mcp_client_works_a_task_to_an_open_pull_request() {
    let mut crew = on(Some(Hosted::gitea()));
    let id = crew.add(None, "Add a greeting", "", &[]);
    let token = crew.token("dev", "ada");
    crew.tools(&["node"]);
    crew.set("NODE_PATH", installed("forge/node_modules"));
    let client = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/outside/tasks/mcp-client.cjs"
    );
    let seen = Running::start(
        crew.command("node")
            .env("GREENLIT_TOKEN", token)
            .args([client, env!("CARGO_BIN_EXE_greenlit")]),
    )
    .wait()
    .exits(0)
    .json();

    let tools = json!([
        "list",
        "claim",
        "unclaim",
        "delegate",
        "note",
        "status",
        "commit",
        "sync-branch",
        "verify",
        "open-pr",
        "block"
    ]);
    assert_eq!(seen["tools"], tools);
    assert_eq!(
        seen["early"],
        json!({ "isError": true, "error": "NO_COMMITS", "missing": ["commit", "green", "note"] })
    );
    assert_eq!(
        [
            &seen["approve"]["error"],
            &seen["role"]["error"],
            &seen["opened"]
        ],
        ["WRONG_ROLE", "BAD_ARGUMENTS", "awaiting_owner"]
    );
    let pulls = crew.forge().pulls();
    assert_eq!(
        (pulls.len(), &pulls[0]["state"], &pulls[0]["title"]),
        (
            1,
            &json!("open"),
            &json!(format!("[TASK-{id}:{id}] Add a greeting"))
        )
    );

    // A claim lasts only as long as the client that made it.
    assert_eq!(
        crew.task(&["reject", &id, "-m", "Again"])
            .is("needs_revision")["holder"],
        json!(null)
    );
    Running::start(
        crew.command("node")
            .env("GREENLIT_TOKEN", crew.token("dev", "bea"))
            .args([client, env!("CARGO_BIN_EXE_greenlit"), "only-claim"]),
    )
    .wait()
    .exits(0);
    let after = crew.status(&id);
    assert_eq!(
        (
            &after["status"],
            &after["history"].as_array().unwrap().last().unwrap()["cause"]
        ),
        (&json!("needs_revision"), &json!("a lapsed claim"))
    );
}
