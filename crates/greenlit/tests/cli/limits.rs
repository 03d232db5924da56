//! A program that runs away is stopped, and the stop is named. Every load here is bounded, and
//! every limit small.

use serde_json::{Value, json};

use crate::{FIX, job, signed, text, world};

/// Each goes well over [`small`], and then waits to be stopped.
const HOARDS: &str =
    "for i in 1 2 3; do { head -c 24000000 /dev/zero; sleep 60; } | tail -c 24000000 & done; wait";
const FORKS: &str = "for i in $(seq 60); do setsid sleep 60 & done; sleep 60";
const FILLS: &str =
    "mkdir -p junk; for i in $(seq 100); do head -c 2000000 /dev/zero >junk/$i; sleep 0.02; done";
/// As a test runner does that captures an endless output.
const FILLS_UNSEEN: &str = "exec 3>$TMPDIR/out; rm $TMPDIR/out; for i in $(seq 100); do head -c 2000000 /dev/zero >&3; sleep 0.02; done";
const MEMORY: &str = "went over its limit of 48 MiB of memory (`maxMemoryMb`)";
const PROCESSES: &str = "went over its limit of 40 processes and threads (`maxProcesses`)";
const DISK: &str = "went over its limit of 4 MiB of disk (`maxDiskMb`)";

fn small(more: Value) -> Value {
    greenlit_testkit::overlaid(
        json!({ "maxMemoryMb": 48, "maxProcesses": 40, "maxDiskMb": 4 }),
        more,
    )
}

fn limited(worker: &str, more: Value) -> greenlit_testkit::World {
    signed(worker, small(more))
}

#[test]
fn a_worker_is_stopped_at_each_limit_and_told_why() {
    let worker = format!(
        "echo $GREENLIT_ATTEMPT >src/answer; touch src/$GREENLIT_ATTEMPT
        case $GREENLIT_ATTEMPT in 1) {HOARDS};; 2) {FILLS};; 3) {FIX}; {FORKS};; esac"
    );
    let each = |sandbox: &str, is_ordinary: bool| {
        let mut world = world();
        world.write_job(job(&worker, small(json!({}))));
        if is_ordinary {
            world.as_ordinary_user();
        }
        let terms = world.greenlit(&["sign", world.job_path(), "--yes"]);
        terms.says("48 MiB of memory, 40 processes and threads, 4 MiB of disk");
        let run = world
            .run_under(sandbox)
            .says(MEMORY)
            .says(DISK)
            .says(PROCESSES)
            .ends("green");
        let stops: Vec<Value> = world
            .events("turn-ended")
            .iter()
            .map(|turn| turn["end"]["excess"].clone())
            .collect();
        let expected = [("memory", 48), ("disk", 4), ("processes", 40)];
        assert_eq!(
            stops,
            expected.map(|(resource, limit)| json!({ "resource": resource, "limit": limit }))
        );
        assert!(world.log(&run, "attempt-2-prompt.md").contains(MEMORY));
        assert!(
            world
                .log(&run, "attempt-3-prompt.md")
                .contains("what it wrote in that turn was dropped")
        );
        let changed = world.sh(&format!(
            "git diff --name-only HEAD {}",
            text(&run["commit"])
        ));
        assert_eq!(changed, "src/1\nsrc/3\nsrc/answer");
        assert_eq!(world.sh("find ../state -name junk"), "");
    };
    for (sandbox, is_ordinary) in [
        ("bubblewrap", false),
        ("bubblewrap", true),
        ("landlock", false),
        ("landlock", true),
    ] {
        each(sandbox, is_ordinary);
    }
}

#[test]
fn a_stage_that_the_work_sends_over_a_limit_is_red_and_leaves_no_files() {
    let cmd = format!("case $(cat src/answer) in 1) {FILLS_UNSEEN};; 2) {FILLS};; *) false;; esac");
    let keys = json!({ "close": [{ "name": "suite", "cmd": cmd }], "maxAttempts": 2 });
    let world = limited("echo $GREENLIT_ATTEMPT >src/answer", keys);
    let run = world.run().ends("escalated");
    assert!(world.log(&run, "attempt-2-prompt.md").contains(DISK));
    assert_eq!(run["stages"][0]["summary"], DISK);
    assert_eq!(world.sh("find ../state -name junk"), "");
}

#[test]
fn setup_a_service_or_the_close_at_the_seed_is_stopped_before_any_turn() {
    let in_shared_memory = "head -c 60000000 /dev/zero >/dev/shm/hoard; sleep 60";
    let close = |cmd: &str| json!({ "close": [{ "name": "suite", "cmd": cmd }] });
    for (sandbox, keys, why, outcome) in [
        ("bubblewrap", json!({ "setup": FILLS }), DISK, "setup-red"),
        (
            "landlock",
            json!({ "service": [{ "name": "db", "cmd": FORKS }] }),
            PROCESSES,
            "setup-red",
        ),
        ("landlock", close(in_shared_memory), MEMORY, "close-red"),
        (
            "bubblewrap",
            close(&in_shared_memory.replace("/dev/shm", "/tmp")),
            MEMORY,
            "close-red",
        ),
    ] {
        assert_eq!(
            limited(FIX, keys)
                .run_under(sandbox)
                .says(why)
                .ends(outcome)["attempts"],
            0
        );
    }
}

#[test]
fn a_service_that_is_stopped_during_a_stage_is_named_in_its_evidence() {
    let listens = "git daemon --listen=127.0.0.1 --port=$PORT";
    let service = format!("{listens} & until [ -e go ]; do sleep 0.02; done; {FORKS}");
    let waits = "grep -q 42 src/answer || exit; touch go; until [ -e \"$SIGNS/stopped\" ]; do sleep 0.02; done; false";
    let mut world = world();
    let signs = world.home.join("signs");
    world.set("SIGNS", &signs).write(signs.join("empty"), "");
    let keys = json!({
        "service": [{ "name": "db", "cmd": service }], "close": [{ "name": "suite", "cmd": waits }],
        "read": [signs], "env": ["SIGNS"], "maxAttempts": 1,
    });
    world.sign_job(job(FIX, small(keys)));
    let run = world.start_run();
    let is_stopped = || {
        world
            .sh("grep -rs 'greenlit stopped it' ../state/logs || true")
            .contains(PROCESSES)
    };
    greenlit_testkit::wait_until("the service is stopped", is_stopped);
    world.write(signs.join("stopped"), "");
    run.wait()
        .says(&format!(
            "greenlit stopped the service `db`: it {PROCESSES}"
        ))
        .ends("escalated");
}

#[test]
fn what_is_shared_was_there_before_or_is_given_back_does_not_count() {
    let shares =
        "big=$(yes | head -c 8000000); for i in $(seq 10); do { sleep 0.4; :; } & done; wait";
    let churns = "for i in $(seq 8); do head -c 1000000 /dev/zero >$TMPDIR/part; sleep 0.05; rm $TMPDIR/part; done";
    let setup = "mkdir build; head -c 3500000 /dev/zero >build/installed";
    let world = limited(
        &format!("({shares}); {churns}; {FIX}"),
        json!({ "setup": setup }),
    );
    world.run().ends("green");
    assert_eq!(world.events("turn-ended")[0]["end"]["how"], "finished");
}

#[test]
fn the_receipt_has_the_limits_that_held_and_an_unsigned_job_cannot_raise_them() {
    let world = signed(FIX, json!({ "maxProcesses": 20_000 }));
    let run = world.run().ends("green");
    let receipt = &world
        .greenlit(&["verify", "last", "--json"])
        .says("20000 processes")
        .json()["receipt"];
    let defaults = &run["sandbox"]["defaultLimits"];
    assert_eq!(
        receipt["limits"],
        json!({ "memoryMb": defaults["memoryMb"], "processes": 20_000, "diskMb": 65_536 })
    );
    assert!(
        defaults["memoryMb"].as_u64() > Some(256) && defaults["processes"].as_u64() <= Some(8192)
    );
    let holds = receipt["sandbox"]["holds"].as_array().unwrap();
    assert!(
        ["memory", "processes", "disk"]
            .iter()
            .all(|guard| holds.contains(&json!(guard)))
    );

    world.write_job(job(FIX, json!({ "maxProcesses": 30_000 })));
    let gate = [
        "gate",
        world.job_path(),
        text(&run["commit"]),
        "--base",
        "main",
    ];
    world
        .greenlit(&gate)
        .says("its `maxProcesses` was left out")
        .exits(0);
}
