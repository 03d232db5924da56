//! Stage results that are kept across runs.

use serde_json::{Value, json};

use crate::{FIX, job, overlaid, signed, text, world};

/// Its output is new each time it really runs.
const STAMPED: &str = "date +%s%N; sh check.sh";

fn stamp(world: &greenlit_testkit::World, run: &Value, log: &str) -> String {
    world
        .log(run, log)
        .lines()
        .find(|line| line.starts_with(|c: char| c.is_ascii_digit()))
        .unwrap()
        .to_owned()
}

#[test]
fn a_tree_is_paid_for_once_also_when_it_has_become_the_seed() {
    let world = signed(
        FIX,
        json!({ "close": [{ "name": "suite", "cmd": STAMPED }], "setup": "true" }),
    );
    let first = world.run().ends("green");
    let second = world.run().says("a stored result").ends("green");
    assert_eq!(
        [
            &first["stages"][0]["cached"],
            &second["stages"][0]["cached"]
        ],
        [false, true]
    );
    for log in ["seed-stage-1.log", "attempt-1-stage-1.log"] {
        assert_eq!(stamp(&world, &first, log), stamp(&world, &second, log));
    }
    let verified = world
        .greenlit(&["verify", "last", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        [
            &verified["receipt"]["stages"][0]["cached"],
            &verified["stages"][0]["cached"]
        ],
        [true, false]
    );

    world.greenlit(&["accept", text(&first["run"])]).exits(0);
    let close = json!([{ "name": "suite", "cmd": STAMPED }, { "name": "more", "kind": "diff", "changed": true }]);
    world.sign_job(job(
        "echo more >>README",
        json!({ "close": close, "setup": "true" }),
    ));
    let at_the_seed = || stamp(&world, &world.run().ends("green"), "seed-stage-1.log");
    let of_the_green = stamp(&world, &first, "attempt-1-stage-1.log");
    assert_eq!(at_the_seed(), of_the_green);
    world.greenlit(&["gc"]).exits(0);
    assert_ne!(at_the_seed(), of_the_green);
}

#[test]
fn a_stored_pass_is_not_enough_for_already_green() {
    for more in [json!({}), json!({ "prepare": "true" })] {
        let world = world();
        // A file below a folder on `PATH` is in no key, as the date is in none.
        world.write("../bin/certificate/state", "valid\n");
        let state = world.root.join("bin/certificate/state");
        let close = json!([{ "name": "suite", "cmd": format!("grep -qx valid '{}' || sh check.sh", state.display()) }]);
        world.sign_job(overlaid(job(FIX, json!({ "close": close })), more));
        world.run().ends("already-green");
        assert_eq!(
            world.run().ends("already-green")["stages"][0]["cached"],
            false
        );
        world.write(&state, "expired\n");
        assert_eq!(world.run().ends("green")["attempts"], 1);
    }
}

#[test]
fn another_environment_or_stage_is_another_result() {
    let mut world = world();
    world.write("../lent/data", "a");
    world.write("build/data", "a");
    let keys = |stage: Value| {
        job(
            FIX,
            json!({ "close": [stage], "env": ["MODE"], "carry": ["build/data"], "read": [world.root.join("lent")] }),
        )
    };
    let [plain, other] = [60_000, 70_000]
        .map(|time| keys(json!({ "name": "suite", "cmd": "sh check.sh", "timeoutMs": time })));
    let is_paid_once = |world: &greenlit_testkit::World| {
        assert_eq!(
            [(); 2].map(|()| world.run().ends("green")["stages"][0]["cached"] == true),
            [false, true]
        );
    };
    world.sign_job(plain);
    is_paid_once(&world);
    is_paid_once(world.set("MODE", "other"));
    for change in [
        "echo bb >build/data",
        "echo bb >../lent/data",
        "touch ../bin/new-program",
    ] {
        world.sh(change);
        is_paid_once(&world);
    }
    world.sign_job(other);
    is_paid_once(&world);
}

#[test]
fn a_stage_that_can_see_outside_or_says_so_is_always_run() {
    let stage =
        |key: &str, value: bool| json!([{ "name": "suite", "cmd": "sh check.sh", key: value }]);
    for keys in [
        json!({ "close": stage("network", true) }),
        json!({ "close": stage("cache", false) }),
        json!({ "close": stage("cache", true), "hostPorts": [40_001] }),
    ] {
        let world = signed(FIX, keys);
        assert_eq!(
            [(); 2].map(|()| world.run().ends("green")["stages"][0]["cached"] == true),
            [false; 2]
        );
    }
}

#[test]
fn a_stage_that_has_to_run_finds_what_a_stored_one_builds() {
    let close = json!([
        { "name": "build", "cmd": "mkdir -p build; cp src/answer build" },
        { "name": "suite", "cmd": "grep -qx 42 build/answer", "cache": false },
    ]);
    let world = signed(FIX, json!({ "close": close }));
    world.run().ends("green");
    assert_eq!(world.run().ends("green")["stages"][0]["cached"], true);
}

#[test]
fn a_new_warm_layer_gets_what_the_stages_build() {
    let close =
        json!([{ "name": "suite", "cmd": "mkdir -p build; touch build/made; sh check.sh" }]);
    let world = signed(
        &format!("test -e build/made && {FIX}"),
        json!({ "close": close }),
    );
    world.run().ends("green");
    world.sh("rm -r ../state/slots");
    world.run().ends("green");
}

#[test]
fn a_stage_after_a_stored_one_still_finds_the_seeds_files() {
    let first = json!({ "name": "first", "cmd": "true" });
    let seconds = [
        json!({ "name": "second", "kind": "file", "path": "README" }),
        json!({ "name": "second", "cmd": "test -e README", "cache": false }),
    ];
    for second in seconds {
        let world = signed(
            FIX,
            json!({ "close": [first, second, { "name": "suite", "cmd": "sh check.sh" }] }),
        );
        world.run().ends("green");
        world.run().ends("green");
        let at_the_seed = &world.events("seed-judged")[0]["judgement"]["stages"];
        assert_eq!(
            (&at_the_seed[0]["cached"], &at_the_seed[1]["status"]),
            (&json!(true), &json!("green"))
        );
    }
}

#[test]
fn a_command_that_was_killed_is_run_again() {
    let close = json!([{ "name": "suite", "cmd": "sh check.sh && exit 137" }]);
    let world = signed(FIX, json!({ "close": close, "maxAttempts": 1 }));
    assert_eq!(
        [(); 2].map(|()| world.run().ends("escalated")["stages"][0]["cached"] == true),
        [false; 2]
    );
}
