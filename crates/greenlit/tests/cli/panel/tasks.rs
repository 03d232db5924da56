use greenlit_testkit::board::{Board, plain, waiting};
use greenlit_testkit::crew::Crew;
use greenlit_testkit::panel::Panel;
use greenlit_testkit::wait_until;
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

#[test]
fn only_the_commit_that_was_read_is_merged_whoever_else_has_looked_since() {
    let crew = Crew::new(env!("CARGO_BIN_EXE_greenlit"), None);
    let id = crew.add(None, "Add a", "echo a >src/a", &[]);
    let branch = crew.task(&["run", &id]).is("awaiting_owner")["branch"].clone();
    let panel = Panel::start(&crew);
    let post =
        |verb: &str, body| panel.post(&format!("{}/tasks/{id}/{verb}", panel.repo()), "*", body);
    let read = || post("status", json!({ "diff": true })).is(200)["git"]["head"].clone();
    let first = read();
    crew.push(text(&branch), "echo b >src/b");
    crew.task(&["run", &id]).is("awaiting_owner");
    let second = read();
    assert_eq!(
        post("approve", json!({ "read": first })).is(409)["error"],
        "refused"
    );
    assert_eq!(
        post("approve", json!({ "read": second })).is(200)["status"],
        "completed"
    );
    let git = &post("status", json!({ "diff": true })).is(200)["git"];
    let files = panel.get(&format!(
        "{}/changes/{}/{}",
        panel.repo(),
        text(&git["fork"]),
        text(&git["head"])
    ));
    assert_eq!(column(&files, "path"), ["src/a", "src/b"]);
}

#[test]
fn a_look_at_a_task_that_takes_long_refuses_no_decision() {
    let crew = Crew::new(env!("CARGO_BIN_EXE_greenlit"), None);
    let id = crew.add(None, "Add a", "echo a >src/a", &[]);
    crew.task(&["run", &id]).is("awaiting_owner");
    // The first diff waits to be let go.
    let git = r#"#!/bin/sh
bin=$(dirname "$0")
case " $* " in *" diff"*) mkdir "$bin/held" 2>/dev/null && cat "$bin/go" ;; esac
exec "$bin/real/git" "$@"
"#;
    crew.sh("cd ../bin; mkdir real; mv git real; mkfifo go");
    crew.write("../bin/git", git);
    crew.sh("chmod +x ../bin/git");
    let panel = Panel::start(&crew);
    let post =
        |verb: &str, body| panel.post(&format!("{}/tasks/{id}/{verb}", panel.repo()), "*", body);
    std::thread::scope(|scope| {
        let look = scope.spawn(|| post("status", json!({ "diff": true })));
        wait_until("the look is held", || crew.root.join("bin/held").exists());
        let decided = post("approve", json!({}));
        assert!(!look.is_finished());
        crew.sh(": >../bin/go");
        assert_eq!(decided.is(200)["status"], "completed");
        look.join().unwrap().is(200);
    });
}

#[test]
fn a_spent_budget_is_said_after_a_restart_and_can_be_raised() {
    let crew = Crew::new(env!("CARGO_BIN_EXE_greenlit"), None);
    let id = crew.add(None, "Add a", "echo a >src/a", &["--budget", "1"]);
    crew.task(&["run", &id]).is("awaiting_owner");
    crew.task(&["reject", &id, "-m", "DO: echo b >src/a"])
        .is("needs_revision");
    let panel = Panel::start(&crew);
    let path = format!("{}/tasks/{id}", panel.repo());
    panel.post(&format!("{path}/run"), "*", json!({})).is(200);
    panel.until(&path, |task| {
        task["troubles"][0].is_string() && task["shown"]["actions"][0]["verb"] == "run"
    });
    drop(panel);

    let panel = Panel::start(&crew);
    let spent = panel.get(&path);
    assert!(text(&spent["troubles"][0]).contains("is spent"));
    assert_eq!(
        spent["shown"]["actions"][0]["label"],
        "Raise the budget, and run"
    );
    let raise = |budget| panel.post(&format!("{path}/run"), "*", json!({ "budget": budget }));
    raise(0).is(400);
    raise(2).is(200);
    let done = panel.until(&path, |task| task["status"] == "awaiting_owner");
    assert_eq!(done["troubles"], json!([]));
}

#[test]
fn a_project_that_is_abandoned_in_mid_run_starts_nothing_more() {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    board.sign_plan(
        "parallel: 1",
        &[&[waiting("one"), plain("two", &[])], &[plain("three", &[])]],
    );
    let panel = Panel::start(&board);
    let path = format!("{}/projects/p", panel.repo());
    let post = |verb: &str, body| panel.post(&format!("{path}/{verb}"), "*", body);
    post("run", json!({})).is(200);
    board.wait_for_workers(&["one"]);
    let before = panel.get(&path)["tasks"].as_array().unwrap().len();
    let abandoned = post("abandon", json!({ "message": "Enough" })).is(200);
    assert_eq!(
        (&abandoned["badge"]["word"], &abandoned["actions"]),
        (&json!("abandoned"), &json!([]))
    );
    board.release(&["one"]);
    post("run", json!({ "now": true })).is(409);
    board.greenlit(&["tick"]).exits(0);
    let tasks = panel.get(&format!("{}/tasks", panel.repo()));
    assert_eq!(column(&tasks, "status"), vec!["cancelled"; before]);
}
