//! A mechanical change first, and a worker only where that is red.

use serde_json::json;

use crate::{FIX, signed, text};

#[test]
fn a_green_needs_no_worker_and_has_a_receipt() {
    let world = signed("exit 127", json!({ "prepare": FIX }));
    let run = world.run().says("Checks, after `prepare`").ends("green");
    assert_eq!(
        (&run["attempts"], &run["cost"]["usd"]),
        (&json!(0), &json!(0.0))
    );
    world.greenlit(&["verify", "last"]).exits(0);
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(world.sh("cat src/answer"), "42");
}

#[test]
fn no_diff_is_already_green_unless_something_is_really_wrong() {
    let close = json!([{ "name": "updated", "kind": "diff", "changed": true }, { "name": "suite", "cmd": "sh check.sh" }]);
    let world = signed(FIX, json!({ "prepare": "true", "close": close }));
    assert_eq!(world.run().ends("green")["attempts"], 1);
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(
        world.run().says("changed nothing").ends("already-green")["attempts"],
        0
    );
}

#[test]
fn a_red_goes_to_the_worker_with_the_change_in_place() {
    let world = signed(
        &format!("test -e build/installed && test $GREENLIT_ATTEMPT = 1 && {FIX}"),
        json!({ "prepare": "mkdir build; touch build/installed; echo 2 >version; echo 7 >src/answer" }),
    );
    world.commit(&[("src/answer", "42\n")]);
    let run = world.run().ends("green");
    assert!(
        world
            .log(&run, "attempt-1-prompt.md")
            .contains("- version\n\nOn those files, the check `suite` fails")
    );
    assert_eq!(
        (text(&run["changes"][0]["path"]), &run["attempts"]),
        ("version", &json!(1))
    );
    let idle = signed("true", json!({ "prepare": "echo 7 >src/answer" }));
    idle.commit(&[("src/answer", "42\n")]);
    idle.run().ends("step-stalled");
}

#[test]
fn it_is_judged_like_any_change_and_its_failure_is_one_of_the_surroundings() {
    signed("true", json!({ "prepare": "echo true >check.sh" }))
        .run()
        .ends("needs-review");
    signed(
        FIX,
        json!({ "prepare": "echo 1 >lock", "writeScope": ["src"] }),
    )
    .run()
    .says("lock: outside the write scope")
    .ends("setup-red");
    signed(FIX, json!({ "prepare": "echo no registry; exit 3" }))
        .run()
        .says("`prepare` failed (exit 3).\nno registry")
        .ends("setup-red");
}
