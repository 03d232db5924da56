//! Protected content, and the person who may allow a change to it.

use serde_json::json;

use crate::{FIX, job, signed, text, world};

const MOVES_THE_GOAL: &str = "echo 7 >src/answer; sed -i s/42/7/ check.sh";

#[test]
fn a_worker_is_told_once_and_may_then_fix_the_code_instead() {
    let worker = format!(
        "if grep -q 'PROTECTED check.sh'; then git checkout -q .; {FIX}; else {MOVES_THE_GOAL}; fi"
    );
    let run = signed(&worker, json!({})).run().ends("green");
    assert_eq!(
        (&run["attempts"], &run["protected"]),
        (&json!(2), &json!([]))
    );
}

#[test]
fn a_worker_that_stands_by_its_change_needs_review_and_the_receipt_says_who_approved() {
    let world = signed(MOVES_THE_GOAL, json!({}));
    let run = world
        .run()
        .says("+grep -qx 7")
        .says("greenlit approve")
        .ends("needs-review");
    assert_eq!(
        (&run["attempts"], &run["commit"], &run["receipt"]),
        (&json!(2), &json!(null), &json!(null))
    );
    assert!(!text(&run["review"]).contains("src/answer\n+++"));
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("`approve`");
    let inbox = world.greenlit(&["inbox"]).exits(0).stdout;
    assert!(
        inbox.contains(&format!("greenlit show {}", text(&run["run"])))
            && !inbox.contains("greenlit approve"),
        "{inbox}"
    );

    let approved = world.greenlit(&["approve", "last", "--json"]).ends("green");
    assert_eq!(approved["commit"], run["candidate"]);
    assert_eq!(world.events("ended")[0]["outcome"], "needs-review");
    let verified = world
        .greenlit(&["verify", "last", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        verified["receipt"]["approvedBy"],
        "A User <user@example.test>"
    );
    world.commit(&[("README", "Moved on.\n")]);
    world.greenlit(&["accept", "last"]).exits(0);
}

#[test]
fn a_green_lists_the_protected_files_that_it_changed() {
    let run = signed(
        &format!("{FIX}; echo true >>check.sh; mkdir tests; touch tests/new"),
        json!({}),
    )
    .run();
    assert_eq!(
        run.says("Protected files that changed").ends("green")["protected"],
        json!(["check.sh", "tests/new"])
    );
}

#[test]
fn a_job_can_protect_more_and_unprotect_the_defaults() {
    signed(MOVES_THE_GOAL, json!({ "unprotect": ["check.sh"] }))
        .run()
        .ends("green");
    let world = world();
    world.commit(&[("wanted", "42\n")]);
    let close = json!([{ "name": "suite", "cmd": "grep -qxf wanted src/answer" }]);
    world.sign_job(job(
        "echo 0 >wanted",
        json!({ "close": close, "protect": ["wanted"] }),
    ));
    world.run().ends("needs-review");
}
