//! Halts, crashes and `resume`.

use std::fs;

use greenlit_testkit::{SETSID, processes_with, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::{FIX, signed, text, wait_for_progress};

/// Attempt 1 is red. Attempt 2 hangs after half its work unless `GO` is set, and fixes only on top
/// of attempt 1.
fn two_steps(mark: &str) -> String {
    format!(
        "[ $GREENLIT_ATTEMPT = 1 ] && echo 1 >src/answer && exit
        [ -n \"$GO\" ] && grep -qx 1 src/answer && {FIX} && exit
        touch half; {SETSID} sh -c 'sleep 600; : {mark}' & echo working; sleep 600"
    )
}

#[test]
fn however_it_is_stopped_a_run_leaves_no_process_and_resumes_with_the_work_that_it_showed() {
    for (how, signal) in [
        ("halt", None),
        ("int", Some(Signal::INT)),
        ("term", Some(Signal::TERM)),
        ("kill", Some(Signal::KILL)),
    ] {
        let mark = format!("mark-{how}-{}", std::process::id());
        let mut world = signed(
            &two_steps(&mark),
            json!({ "env": ["GO"], "maxAttempts": 2 }),
        );
        let running = world.start_run();
        wait_for_progress(&world, "working", 1);
        assert!(processes_with(&mark) > 0);
        world
            .greenlit(&["resume", "last"])
            .exits(2)
            .says("it is running");
        match signal {
            Some(signal) => running.signal(signal),
            None => drop(world.greenlit(&["halt", "last"]).exits(0)),
        }
        let stopped = running.wait();
        if how == "kill" {
            wait_until("the worker dies with greenlit", || {
                processes_with(&mark) == 0
            });
            assert_eq!(
                world.greenlit(&["runs", "--json"]).json()[0]["status"],
                "interrupted"
            );
        } else {
            assert_eq!(processes_with(&mark), 0);
            let halted = stopped.ends("halted");
            world.sh(&format!("git cat-file -e {}:half", text(&halted["branch"])));
            world.sh("git reflog expire --expire=now --all && git gc -q --prune=now");
        }
        let before = world.journal().last().unwrap()["elapsedMs"].as_u64();
        let run = world
            .set("GO", "1")
            .greenlit(&["resume", "last", "--json"])
            .ends("green");
        assert_eq!(run["attempts"], 2);
        assert!(run["elapsedMs"].as_u64() > before);
        // A run that is killed has shown nothing of its last turn.
        let kept = if how == "kill" { "" } else { "half\n" };
        let commit = text(&run["commit"]);
        assert_eq!(
            world.sh(&format!(
                "git ls-tree --name-only {commit} half; git rev-list --count {commit}"
            )),
            format!("{kept}2")
        );
        assert_eq!(world.sh("git branch --list 'greenlit*'"), run["branch"]);
    }
}

#[test]
fn a_journal_cut_off_anywhere_resumes_to_the_same_green() {
    let worker = format!(
        "[ $GREENLIT_ATTEMPT = 2 ] && grep -qx 1 src/answer && {FIX} || echo 1 >src/answer"
    );
    let world = signed(&worker, json!({ "maxAttempts": 2, "setup": "mkdir build" }));
    let run = world.run().ends("green");
    let file = world
        .state
        .join(format!("runs/{}/journal.jsonl", text(&run["run"])));
    let whole = fs::read_to_string(&file).unwrap();
    let ends: Vec<usize> = whole.match_indices('\n').map(|(at, _)| at + 1).collect();
    assert!(ends.len() > 15);
    for (nth, end) in ends[..ends.len() - 1].iter().enumerate() {
        // Every other crash is in the middle of writing an entry.
        fs::write(&file, &whole[..end + 20 * (nth % 2)]).unwrap();
        let again = world.greenlit(&["resume", "last", "--json"]).ends("green");
        assert_eq!(again["attempts"], 2);
        assert!(
            fs::read_to_string(&file)
                .unwrap()
                .starts_with(&whole[..*end])
        );
        assert_eq!(
            world.sh(&format!("git show {}:src/answer", text(&again["commit"]))),
            "42"
        );
    }
}

#[test]
fn a_kill_at_any_step_is_resumed() {
    for entries in 1..16 {
        let world = signed(
            FIX,
            json!({ "setup": "mkdir build && seq 100 >build/out", "maxAttempts": 1 }),
        );
        let running = world.start_run();
        wait_until("the step", || {
            world.journal().len() >= entries || !world.events("ended").is_empty()
        });
        running.signal(Signal::KILL);
        running.wait();
        let verb = if world.events("ended").is_empty() {
            "resume"
        } else {
            "show"
        };
        assert_eq!(
            world.greenlit(&[verb, "last", "--json"]).ends("green")["attempts"],
            1
        );
    }
}

#[test]
fn time_that_was_used_stays_used() {
    let world = signed("echo working; sleep 600", json!({ "maxWallMs": 600_000 }));
    let running = world.start_run();
    wait_for_progress(&world, "working", 1);
    running.signal(Signal::KILL);
    running.wait();
    let mut last = world.journal().pop().unwrap();
    let file = world.state.join(format!(
        "runs/{}/journal.jsonl",
        text(&world.journal()[0]["request"]["run"])
    ));
    last["elapsedMs"] = 599_900.into();
    fs::write(
        &file,
        format!("{}{last}\n", fs::read_to_string(&file).unwrap()),
    )
    .unwrap();
    world
        .greenlit(&["resume", "last", "--json"])
        .ends("wall-halt");
}

#[test]
fn a_failure_of_the_surroundings_is_resumed_once_they_are_mended() {
    let mut world = signed(
        FIX,
        json!({ "setup": "test -n \"$MIRROR\"", "env": ["MIRROR"] }),
    );
    world
        .run()
        .says("MIRROR, which is not set")
        .ends("setup-red");
    world
        .set("MIRROR", "up")
        .greenlit(&["resume", "last", "--json"])
        .ends("green");
}

#[test]
fn watch_follows_a_run_from_another_process_to_its_door() {
    let world = signed("echo working; sleep 600", json!({}));
    let running = world.start_run();
    wait_for_progress(&world, "working", 1);
    let watching = world.start(&["watch", "last", "--json"]);
    world.greenlit(&["halt", "last"]).exits(0);
    assert_eq!(
        watching.wait().says("| working").ends("halted"),
        running.wait().ends("halted")
    );
    world.greenlit(&["halt", "last"]).exits(2);
}
