//! What a person does with a finished run.

mod moves;
mod proof;
mod users_work;

use std::fs;

use serde_json::json;

use crate::{FIX, signed, text, wait_for_progress};

#[test]
fn accept_moves_the_branch_once_and_leaves_other_unsaved_work_alone() {
    let world = signed(FIX, json!({}));
    let run = world.run().says("greenlit accept").ends("green");
    world.write("README", "A draft.\n");
    for _ in 0..2 {
        assert_eq!(
            world
                .greenlit(&["accept", &text(&run["run"])[..6], "--json"])
                .exits(0)
                .json()["status"],
            "accepted"
        );
    }
    assert_eq!(world.sh("git rev-parse main"), run["commit"]);
    assert_eq!(world.sh("cat src/answer README"), "42\nA draft.");
    assert_eq!(world.events("decided").len(), 1);
    world
        .greenlit(&["reject", "last", "-m", "too late"])
        .exits(2)
        .says("it was accepted");
}

#[test]
fn accept_never_goes_over_unsaved_work() {
    let world = signed(
        &format!("{FIX}; mkdir docs; echo theirs >docs/new"),
        json!({}),
    );
    let run = world.run().ends("green");
    for (path, undo) in [
        ("src/answer", "git checkout -q ."),
        ("docs/new", "rm -r docs"),
    ] {
        world.write(path, "mine\n");
        world.greenlit(&["accept", "last"]).exits(2).says(path);
        assert_eq!(
            world.sh(&format!("cat {path}; git rev-parse HEAD; {undo}")),
            format!("mine\n{}", text(&run["seed"]))
        );
    }
    world.sh("git checkout -q --detach");
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("no branch");
}

#[test]
fn a_branch_that_moved_is_judged_again() {
    let world = signed(FIX, json!({}));
    world.run().ends("green");
    world.commit(&[("check.sh", "grep -qx 43 src/answer\n")]);
    let head = world.sh("git rev-parse HEAD");
    world
        .greenlit(&["accept", "last"])
        .exits(1)
        .says("no longer passes");
    assert_eq!(world.sh("git rev-parse HEAD; git status --porcelain"), head);

    world.commit(&[("check.sh", crate::CHECK), ("src/answer", "7\n")]);
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("conflicts")
        .says("src/answer");

    world.commit(&[("src/answer", "0\n"), ("README", "Moved on.\n")]);
    let accepted = world
        .greenlit(&["accept", "last", "--json"])
        .exits(0)
        .says("judged again")
        .json();
    assert_eq!(
        world.sh("git rev-parse HEAD^{tree}"),
        accepted["decision"]["again"]["tree"]
    );
    assert_eq!(
        world.sh("cat src/answer README; git status --porcelain"),
        "42\nMoved on."
    );
}

#[test]
fn only_a_green_can_be_accepted_and_reject_discards_the_work_but_keeps_the_reason() {
    let world = signed("echo 7 >src/answer", json!({ "maxAttempts": 1 }));
    world.run().ends("escalated");
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("it ended escalated")
        .says("`rerun`");
    world.greenlit(&["resume", "last"]).exits(2);
    world
        .greenlit(&["reject", "last", "-m", " "])
        .exits(2)
        .says("needs a reason");
    world
        .greenlit(&["reject", "last", "-m", "wrong idea"])
        .exits(0);
    assert_eq!(world.sh("git branch --list 'greenlit/*'"), "");
    let shown = world
        .greenlit(&["show", "last", "--json"])
        .exits(0)
        .says("rejected: wrong idea")
        .json();
    assert_eq!(shown["outcome"], "escalated");
}

#[test]
fn a_rerun_starts_from_the_last_candidate_with_the_feedback_and_fresh_counters() {
    let worker =
        format!("if grep -q 'try 42'; then {FIX}; else echo 7 >src/answer; echo kept >notes; fi");
    let world = signed(&worker, json!({ "maxAttempts": 1 }));
    let first = world.run().ends("escalated");
    world
        .greenlit(&["rerun", "last", "-m", ""])
        .exits(2)
        .says("needs feedback");
    let second = world
        .greenlit(&["rerun", "last", "-m", "try 42", "--json"])
        .ends("green");
    assert_eq!(
        (&second["seed"], &second["baseline"], &second["attempts"]),
        (&first["candidate"], &first["seed"], &json!(1))
    );
    assert_eq!(
        world
            .greenlit(&["show", text(&first["run"]), "--json"])
            .json()["status"],
        "rerun"
    );
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(
        world.sh("cat src/answer notes; git rev-list --count HEAD"),
        "42\nkept\n2"
    );
}

#[test]
fn a_rerun_of_a_green_needs_a_change_and_a_signature_that_still_stands() {
    let world = signed(FIX, json!({}));
    world.run().ends("green");
    world
        .greenlit(&["rerun", "last", "-m", "tidier, please", "--json"])
        .ends("step-stalled");
    world.write_job(crate::job(FIX, json!({ "budgetUsd": 99 })));
    world
        .greenlit(&["rerun", "last", "-m", "again", "--json"])
        .ends("unapproved-spec");
}

#[test]
fn a_pause_halts_a_run_keeps_it_and_expires_after_60_days() {
    let world = signed("echo working; sleep 600", json!({}));
    let running = world.start_run();
    wait_for_progress(&world, "working", 1);
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("it is running");
    assert_eq!(
        world.greenlit(&["pause", "last", "--json"]).exits(0).json()["status"],
        "paused"
    );
    let run = running.wait().ends("halted");

    let journal = world
        .state
        .join(format!("runs/{}/journal.jsonl", text(&run["run"])));
    let written = fs::read_to_string(&journal).unwrap();
    let at = world.events("decided")[0]["at"].clone();
    for (days, status) in [(59, "paused"), (61, "expired")] {
        let then = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days);
        fs::write(&journal, written.replace(text(&at), &then.to_string())).unwrap();
        assert_eq!(
            world.greenlit(&["runs", "--json"]).json()[0]["status"],
            status
        );
    }
    world.greenlit(&["resume", "last"]).exits(2).says("expired");
}

#[test]
fn resuming_a_paused_green_brings_it_back_to_the_door_for_free() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    world
        .greenlit(&["pause", "last"])
        .exits(0)
        .says("paused until");
    let back = world.greenlit(&["resume", "last", "--json"]).ends("green");
    assert_eq!(
        (&back["status"], &back["elapsedMs"], &back["attempts"]),
        (&json!("waiting"), &run["elapsedMs"], &json!(1))
    );
}

#[test]
fn runs_are_listed_newest_first_and_the_index_can_be_rebuilt() {
    let world = signed(FIX, json!({}));
    let ids = [(); 3].map(|()| world.run().ends("green")["run"].clone());
    let listed = world.greenlit(&["runs", "--json"]).exits(0).json();
    assert_eq!([2, 1, 0].map(|at| listed[at]["run"].clone()), ids);
    fs::remove_file(world.state.join("greenlit.db")).unwrap();
    assert_eq!(world.greenlit(&["runs", "--json"]).exits(0).json(), listed);

    fs::write(
        world
            .state
            .join(format!("runs/{}/journal.jsonl", text(&ids[0]))),
        "{\"v\":99}\n",
    )
    .unwrap();
    let rest = world
        .greenlit(&["runs", "--json"])
        .exits(0)
        .says("newer than this greenlit")
        .json();
    assert_eq!(rest.as_array().unwrap().len(), 2);
}

#[test]
fn gc_takes_what_is_over_and_leaves_what_waits() {
    let world = signed(FIX, json!({}));
    let waiting = world.run().ends("green");
    world.run().ends("green");
    world.greenlit(&["accept", "last"]).exits(0);
    let freed = world.greenlit(&["gc", "--json"]).exits(0).json();
    assert_eq!(
        (&freed["workspaces"], &freed["branches"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(
        world.sh("git branch --list 'greenlit/*'"),
        waiting["branch"]
    );
    assert_eq!(world.sh("find ../state/slots -mindepth 1 -type d"), "");
    world.greenlit(&["accept", text(&waiting["run"])]).exits(0);
}
