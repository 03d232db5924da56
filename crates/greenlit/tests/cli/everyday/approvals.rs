//! An approval is of content, and lasts as long as that content does.

use greenlit_testkit::board::{Board, item, plain};
use greenlit_testkit::crew::Crew;
use serde_json::json;

use super::{MOVES_THE_GOAL, shown};
use crate::{signed, text};

/// Does what the feedback's last line after `DO:` says, or else moves the goal.
fn told() -> String {
    format!(
        "line=$(sed -n 's/.*DO: //p' | tail -1); if [ -n \"$line\" ]; then eval \"$line\"; else {MOVES_THE_GOAL}; fi"
    )
}

#[test]
fn it_outlasts_a_rerun_and_a_moved_branch_and_the_receipt_still_names_who_gave_it() {
    let world = signed(&told(), json!({}));
    world.run().ends("needs-review");
    world.greenlit(&["approve"]).exits(0);
    let again = world
        .greenlit(&["rerun", "-m", "DO: echo seven >notes", "--json"])
        .ends("green");
    assert_eq!(again["attempts"], 1);
    assert!(
        world
            .log(&again, "attempt-1-prompt.md")
            .contains("check.sh")
    );
    world.commit(&[("README", "Moved on.\n")]);
    world.greenlit(&["accept"]).exits(0);
    let verified = world
        .greenlit(&["verify", "HEAD", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        verified["receipt"]["approvedBy"],
        "A User <user@example.test>"
    );
}

#[test]
fn a_later_change_to_the_same_file_is_asked_about_alone() {
    let world = signed(&told(), json!({}));
    world.run().ends("needs-review");
    world.greenlit(&["approve"]).exits(0);
    let feedback = "DO: echo 9 >src/answer; sed -i 's/qx 7/qx 9/' check.sh";
    let again = world
        .greenlit(&["rerun", "-m", feedback, "--json"])
        .ends("needs-review");
    let review = text(&again["review"]);
    assert!(
        review.contains("-grep -qx 7") && review.contains("+grep -qx 9") && !review.contains("42"),
        "{review}"
    );
    assert_eq!(world.greenlit(&["diff", "--review"]).stdout, review);
}

#[test]
fn an_approval_is_no_leave_to_fail_the_approved_check() {
    let world = signed(&told(), json!({ "maxAttempts": 1 }));
    world.run().ends("needs-review");
    world.greenlit(&["approve"]).exits(0);
    world
        .greenlit(&["rerun", "-m", "DO: echo 8 >src/answer", "--json"])
        .ends("escalated");
}

#[test]
fn a_run_that_was_not_approved_hands_nothing_on() {
    let world = signed(&told(), json!({}));
    world.run().ends("needs-review");
    world
        .greenlit(&["rerun", "-m", "DO: echo seven >notes", "--json"])
        .ends("needs-review");
}

#[test]
fn a_worker_that_has_given_its_reason_is_not_asked_again() {
    let worker = format!("{MOVES_THE_GOAL}; echo 'GREENLIT_REVIEW: the goal asks for seven'");
    let run = signed(&worker, json!({}))
        .run()
        .says("the goal asks for seven")
        .ends("needs-review");
    assert_eq!(run["attempts"], 1);
}

#[test]
fn the_door_keeps_the_words_of_every_attempt() {
    let worker = format!(
        "if [ -e src/tried ]; then echo 'Second thoughts.'; else touch src/tried; echo 'First thoughts.'; fi; {MOVES_THE_GOAL}"
    );
    let world = signed(&worker, json!({}));
    world.run().ends("needs-review");
    world
        .greenlit(&["show"])
        .says("First thoughts.")
        .says("Second thoughts.");
    assert_eq!(shown(&world)["words"][0]["said"], "First thoughts.");
}

#[test]
fn the_same_two_verbs_serve_a_task_and_only_accept_merges() {
    let world = signed(MOVES_THE_GOAL, json!({}));
    let task = world
        .greenlit(&["task", "new", "Seven", "--job", world.job_path(), "--json"])
        .exits(0)
        .json();
    let id = text(&task["task"]);
    world
        .greenlit(&["task", "run", id])
        .says(&format!("greenlit approve {id}"));
    world.greenlit(&["accept", id]).exits(2);
    world.greenlit(&["approve", id]).exits(0);
    let ran = world
        .greenlit(&["task", "run", id])
        .says(&format!("greenlit accept {id}"))
        .says("nobody has reviewed it");
    assert!(!ran.all().contains("pass, by"), "{}", ran.all());
    world.greenlit(&["approve", id]).exits(2);
    assert_eq!(world.sh("git show main:src/answer"), "0");
    world.greenlit(&["accept", id]).exits(0);
    assert_eq!(world.sh("git show main:src/answer"), "7");
}

const RENAMES_THE_FIRST: &str = "sed -i s/first/second/ src/list tests/list.sh";

#[test]
fn it_outlasts_feedback_on_the_pull_request_of_an_approved_run() {
    let crew = Crew::new(env!("CARGO_BIN_EXE_greenlit"), None);
    let close = json!([{ "name": "suite", "cmd": "sh check.sh" }, { "name": "new", "kind": "diff", "changed": true }]);
    crew.sign_job(Crew::job(json!({ "goal": format!("DO: {RENAMES_THE_FIRST}"), "close": close,
        "command": ["sh", "-c", format!("if grep -q NOTES; then echo ok >src/notes; else {RENAMES_THE_FIRST}; fi")] })));
    crew.run().ends("needs-review");
    crew.greenlit(&["approve"]).exits(0);
    let task = crew
        .greenlit(&["accept", "--pr", "-m", "feat: second", "--json"])
        .exits(0)
        .json();
    let id = text(&task["task"]);
    assert_eq!(
        crew.sh(&format!("git log -1 --format=%s {}", text(&task["branch"]))),
        "feat: second"
    );
    crew.task(&["run", id]).is("awaiting_owner");
    crew.task(&["reject", id, "-m", "Add NOTES."]).exits(0);
    crew.task(&["run", id]).is("awaiting_owner");
    crew.greenlit(&["accept", id]).exits(0);
    assert_eq!(crew.sh("cat src/list src/notes"), "second\nok");
}

#[test]
fn it_outlasts_a_round_and_the_next_review_has_nothing_of_a_siblings() {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    board.commit(&[
        ("src/other", "old\n"),
        ("tests/other.sh", "grep -q old src/other\n"),
    ]);
    let other = item("c", "sed -i s/old/new/ src/other tests/other.sh", &[]);
    board.sign_plan(
        "",
        &[
            &[item("a", RENAMES_THE_FIRST, &[])],
            &[plain("b", &[]), other],
        ],
    );
    let waiting = board
        .greenlit(&["project", "run", &board.plan])
        .exits(1)
        .says("waits for your review");
    assert!(!waiting.all().contains("failed"), "{}", waiting.all());
    board
        .greenlit(&["approve", text(&board.item("a")["task"])])
        .exits(0);
    board.project(&["run"]).stands(
        1,
        "complete: a merged | partially-complete: b merged, c failed",
    );
    assert_eq!(board.task_of("b")["runs"].as_array().unwrap().len(), 1);
    let review = board.task_of("c")["review"].to_string();
    assert!(
        review.contains("tests/other.sh") && !review.contains("list"),
        "{review}"
    );
    board
        .greenlit(&["approve", text(&board.item("c")["task"])])
        .exits(0);
    let done = board
        .project(&["run"])
        .stands(0, "complete: a merged | complete: b merged, c merged");
    board.greenlit(&["accept", text(&done["task"])]).exits(0);
    assert_eq!(board.sh("cat src/list src/other src/b"), "second\nnew\nok");
}
