//! The machine's sleep.

use greenlit_testkit::{processes_with, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::{FIX, job, wait_for_progress, world};

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its stand-in is for systemd's")]
fn the_inhibitor_lasts_as_long_as_the_run_however_that_ends() {
    let world = world();
    // A stand-in for systemd's, which also runs the command that follows its options.
    world.write(
        "../bin/systemd-inhibit",
        "#!/bin/sh\necho \"$1\" >\"${0%/*}/../inhibited\"; shift 3; \"$@\"; true\n",
    );
    world.sh("chmod +x ../bin/systemd-inhibit");
    world
        .greenlit(&["doctor"])
        .says("the machine is kept awake");
    world.sign_job(job(&format!("echo working; sleep 600; {FIX}"), json!({})));
    let running = world.start_run();
    let inhibitor = world.root.join("bin/systemd-inhibit");
    wait_for_progress(&world, "working", 1);
    assert_eq!(
        (
            processes_with(inhibitor.to_str().unwrap()),
            &*world.sh("cat ../inhibited")
        ),
        (1, "--what=idle:sleep")
    );
    running.signal(Signal::KILL);
    wait_until("the inhibitor is gone", || {
        processes_with(inhibitor.to_str().unwrap()) == 0
    });
}

#[test]
fn time_during_which_greenlit_cannot_run_does_not_count() {
    let world = world();
    world.sign_job(job(
        &format!("echo working; until test -e go; do sleep 0.1; done; rm go; {FIX}"),
        json!({ "maxWallMs": 600_000 }),
    ));
    let running = world.start_run();
    wait_for_progress(&world, "working", 1);
    let asleep = std::time::Duration::from_secs(12);
    running.signal(Signal::STOP);
    std::thread::sleep(asleep);
    running.signal(Signal::CONT);
    wait_until("the sleep is noticed", || !world.events("note").is_empty());
    world.sh("cd ../state/slots/*-0/live/tree; touch go");
    running
        .wait()
        .says("does not count against the time limit")
        .ends("green");
    let first = world.journal()[0].clone();
    let last = world.journal().pop().unwrap();
    let at = |entry: &serde_json::Value| {
        crate::text(&entry["at"])
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_millisecond()
    };
    assert!(at(&last) - at(&first) - last["elapsedMs"].as_i64().unwrap() >= 10_000);
}
