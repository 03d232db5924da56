use greenlit_testkit::crew::Crew;
use greenlit_testkit::panel::Panel;
use serde_json::json;

use super::{column, version};
use crate::{FIX, signed, text};

#[test]
fn a_task_goes_from_new_to_merged_through_its_verbs() {
    let crew = Crew::new(env!("CARGO_BIN_EXE_greenlit"), None);
    let panel = Panel::start(&crew);
    let tasks = format!("{}/tasks", panel.repo());
    assert_eq!(
        panel
            .post(&tasks, "", json!({ "job": crew.job_path() }))
            .is(400)["missing"],
        json!(["title"])
    );
    let new = panel
        .post(
            &tasks,
            "",
            json!({ "title": "Add a", "goal": "DO: echo a >src/a", "job": crew.job_path() }),
        )
        .is(200);
    let path = format!("{tasks}/{}", text(&new["task"]));
    let verb =
        |verb: &str, version: &str| panel.post(&format!("{path}/{verb}"), version, json!({}));
    assert_eq!(column(&panel.get("/tasks"), "title"), ["Add a"]);
    assert_eq!(verb("approve", "*").is(409)["status"], "pending");
    verb("run", version(&new)).is(200);
    let open = panel.until(&path, |task| task["status"] == "awaiting_owner");
    verb("approve", version(&new)).is(412);
    assert_eq!(
        verb("approve", version(&open)).is(200)["status"],
        "completed"
    );
    assert_eq!(
        (
            crew.file("main", "src/a").trim(),
            column(&panel.get(&tasks), "title")
        ),
        ("a", vec!["Add a"])
    );
}

#[test]
fn a_green_run_becomes_a_pull_request() {
    let world = signed(FIX, json!({}));
    let panel = Panel::start(&world);
    let run = world.run().ends("green");
    let task = panel
        .post(
            &format!("/runs/{}/open-pr", text(&run["run"])),
            "*",
            json!({}),
        )
        .is(200);
    assert_eq!(
        (&task["status"], &task["pr"]["number"]),
        (&json!("awaiting_owner"), &json!(1))
    );
    assert_eq!(column(&panel.get("/inbox"), "kind"), ["task"]);
}
