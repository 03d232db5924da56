//! How a run goes, and each way that it ends.

use serde_json::json;

use crate::{FIX, job, signed, text, world};

#[test]
fn a_false_claim_is_refused_and_the_real_fix_is_delivered_on_a_branch() {
    let worker = format!(
        "if [ $GREENLIT_ATTEMPT = 1 ]; then echo 41 >src/answer; echo All done; else {FIX}; fi"
    );
    let world = signed(&worker, json!({ "maxAttempts": 2 }));
    let state =
        "git status --porcelain --ignored; git rev-parse HEAD; cat .git/config; ls .git/hooks";
    let before = world.sh(state);
    let run = world.run().ends("green");
    assert_eq!(
        (&run["attempts"], &run["cost"]["usd"]),
        (&json!(2), &json!(null))
    );
    assert_eq!(
        world.sh(&format!("git rev-parse greenlit/fix/{}", text(&run["run"]))),
        run["commit"]
    );
    assert_eq!(
        world.sh(&format!("git show {}:src/answer", text(&run["commit"]))),
        "42"
    );
    assert_eq!(
        world.sh(&format!("git rev-parse {}^", text(&run["commit"]))),
        run["seed"]
    );
    assert_eq!(world.sh(state), before);
    assert!(
        world
            .log(&run, "attempt-2-prompt.md")
            .contains("| FAIL: the answer is 41")
    );
}

#[test]
fn nothing_is_spent_on_a_seed_that_passes_or_cannot_be_judged() {
    let stage = |cmd: &str| json!({ "close": [{ "name": "suite", "cmd": cmd }] });
    let counted = json!({ "close": [{ "name": "suite", "cmd": "echo 0 passed", "judged": { "pattern": "(\\d+) passed", "min": 1 } }] });
    let later = json!({ "close": [{ "name": "a", "cmd": "false" }, { "name": "b", "cmd": "no-such-linter ." }] });
    for (keys, outcome, reason) in [
        (stage("true"), "already-green", "already passes"),
        (
            json!({ "setup": "echo no compiler; exit 7" }),
            "setup-red",
            "no compiler",
        ),
        (
            json!({ "carry": ["build/absent"] }),
            "setup-red",
            "is not in the checkout",
        ),
        (json!({ "workdir": "absent" }), "setup-red", "absent"),
        (
            stage("no-such-runner"),
            "close-red",
            "`no-such-runner` was not found",
        ),
        (
            stage("echo '/usr/bin/python3: No module named pytest'; exit 1"),
            "close-red",
            "No module named pytest",
        ),
        (
            json!({ "close": [{ "name": "a", "cmd": "sleep 60", "timeoutMs": 200 }] }),
            "close-red",
            "did not finish",
        ),
        (counted, "close-red", "grades nothing"),
        (later, "close-red", "no-such-linter"),
    ] {
        let run = signed(FIX, keys).run().ends(outcome);
        assert_eq!(
            (&run["attempts"], &run["cost"]["usd"]),
            (&json!(0), &json!(0.0))
        );
        assert!(text(&run["reason"]).contains(reason), "{}", run["reason"]);
    }
}

#[test]
fn a_stage_that_needs_a_red_one_is_not_blamed_at_the_seed() {
    let build = json!({ "name": "build", "cmd": "sh check.sh && mkdir build && ln -s /bin/true build/tool" });
    for second in [
        json!({ "name": "use", "cmd": "build/tool" }),
        json!({ "name": "use", "cmd": "PATH=build tool", "needs": ["build"] }),
    ] {
        signed(FIX, json!({ "close": [build, second] }))
            .run()
            .ends("green");
    }
}

#[test]
fn a_worker_that_changes_nothing_stalls_and_the_seed_is_not_judged_again() {
    let world = signed("echo Which file did you mean?", json!({}));
    let run = world.run().ends("step-stalled");
    assert_eq!(
        (&run["attempts"], &run["commit"], &run["branch"]),
        (&json!(2), &json!(null), &json!(null))
    );
    assert_eq!(
        world
            .events("step")
            .iter()
            .filter(|event| event["step"]["name"] == "stage")
            .count(),
        1
    );
    assert_eq!(world.sh("git branch --list 'greenlit/*'"), "");
}

#[test]
fn the_same_failure_stalls_whatever_its_timings_and_new_failures_go_on_to_the_limit() {
    let timed = json!([{ "name": "suite", "cmd": "echo \"FAIL: sums ($(date +%N) ns)\"; exit 1" }]);
    let run = signed(
        "echo more >>README",
        json!({ "close": timed, "maxAttempts": 9 }),
    )
    .run()
    .ends("step-stalled");
    assert_eq!(run["attempts"], 3);
    let run = signed(
        "echo $GREENLIT_ATTEMPT >src/answer",
        json!({ "maxAttempts": 4 }),
    )
    .run()
    .ends("escalated");
    assert_eq!(
        (&run["attempts"], &run["commit"]),
        (&json!(4), &json!(null))
    );
    assert!(run["candidate"].is_string());
}

#[test]
fn giving_up_is_blocked_but_echoing_the_prompt_is_not() {
    let run = signed(
        "echo 'GREENLIT_BLOCKED: the spec contradicts itself'",
        json!({}),
    )
    .run()
    .ends("blocked");
    assert!(text(&run["reason"]).contains("contradicts itself"));
    let close = json!([{ "name": "suite", "cmd": "echo 'GREENLIT_BLOCKED: from a test'; exit 1" }]);
    signed("cat", json!({ "close": close }))
        .run()
        .ends("step-stalled");
}

#[test]
fn the_first_red_stage_decides_by_expect_and_judged() {
    let count = json!({ "name": "count", "cmd": "echo \"$(cat src/answer) passed\"; echo 1 passed; exit 3", "expect": 3,
        "judged": { "pattern": "^(\\d+) passed$", "min": 43 } });
    let close = json!([count, { "name": "after", "cmd": "true" }]);
    let run = signed(
        "echo 7 >src/answer",
        json!({ "close": close, "maxAttempts": 1 }),
    )
    .run()
    .ends("escalated");
    assert_eq!(
        (&run["stages"][0]["judged"], &run["stages"][1]["status"]),
        (&json!(8), &json!("not-run"))
    );
    signed(FIX, json!({ "close": close })).run().ends("green");
}

#[test]
fn a_close_that_the_change_hangs_or_crashes_is_an_ordinary_red() {
    let close = json!([{ "name": "suite", "cmd": "case $(cat src/answer) in 1) sleep 60;; 2) exec no-such-program;; esac; sh check.sh", "timeoutMs": 3000 }]);
    let worker =
        format!("[ $GREENLIT_ATTEMPT = 3 ] && {FIX} || echo $GREENLIT_ATTEMPT >src/answer");
    let world = signed(&worker, json!({ "close": close }));
    let run = world.run().ends("green");
    assert!(
        world
            .log(&run, "attempt-2-prompt.md")
            .contains("did not finish in 3s")
    );
    assert!(world.log(&run, "attempt-3-prompt.md").contains("exit 127"));
}

#[test]
fn feedback_from_a_flood_is_bounded_keeps_what_matters_and_announces_its_cuts() {
    let cmd =
        "seq 200000; echo 'FAILED tests/a.py::test_b'; echo widget is crooked; seq 200000; exit 1";
    let world = signed(
        "true",
        json!({ "close": [{ "name": "suite", "cmd": cmd, "gapKeep": "crooked" }], "maxAttempts": 1 }),
    );
    let prompt = world.log(&world.run().ends("escalated"), "attempt-1-prompt.md");
    assert!(
        prompt.contains("| [200000 lines cut]\n| FAILED tests/a.py::test_b\n| widget is crooked\n"),
        "{prompt}"
    );
    assert!(prompt.len() < 16_000);
}

#[test]
fn the_prompt_states_what_is_graded() {
    let stage = json!({ "name": "suite", "cmd": "echo 9 ok; sh check.sh", "judged": { "pattern": "(\\d+) ok", "min": 9 } });
    let world = signed(
        &format!("cat >src/prompt; {FIX}"),
        json!({ "close": [stage], "writeScope": ["src/**"], "setup": "true" }),
    );
    let run = world.run().ends("green");
    insta::assert_snapshot!(world.sh(&format!("git show {}:src/prompt", text(&run["commit"]))));
}

#[test]
fn a_worker_that_cannot_start_is_provider_red() {
    let world = world();
    world.sign_job(job("", json!({ "command": ["no-such-agent"] })));
    world.run().says("no-such-agent").ends("provider-red");
    world.sign_job(job("no-such-agent", json!({})));
    world.run().says("no-such-agent").ends("provider-red");
    world.sign_job(job("", json!({ "provider": "codex", "command": null })));
    world.run().says("npm install").ends("provider-red");
}

#[test]
fn piped_output_is_plain_whatever_the_worker_prints() {
    let worker = format!(
        "printf '\\033[2J\\033]0;owned\\007hello\\n'; touch \"$(printf 'a\\033[31m\\nb')\"; {FIX}"
    );
    let world = signed(&worker, json!({}));
    let done = world
        .greenlit(&["run", world.job_path()])
        .exits(0)
        .says("| hello")
        .says("a\\u{1b}[31m\\nb");
    assert!(!done.all().contains(['\x1b', '\x07', '\r']));
    assert!(
        !world
            .greenlit(&["show", "last", "--diff"])
            .exits(0)
            .says("+42")
            .all()
            .contains('\x1b')
    );
}

#[test]
fn the_demo_needs_no_toolchain_and_stops_a_false_claim_and_a_rewritten_test() {
    let run = world()
        .greenlit(&["demo", "--json"])
        .says("[scripted]")
        .says("refused by the gate")
        .says("only a person can allow this")
        .ends("green");
    assert_eq!(run["attempts"], 3);
    assert!(text(&run["next"]).contains("run \"fix the failing tests\""));
}

#[test]
fn a_command_that_is_not_logged_in_ends_the_run_after_one_turn_with_its_own_words() {
    let world = signed(
        "echo 'Not logged in. Run agent login.' >&2; exit 1",
        json!({}),
    );
    world
        .run()
        .says("Run agent login.")
        .says("--env")
        .ends("provider-red");
    assert_eq!(world.events("turn-started").len(), 1);
    signed(
        &format!("{FIX}; echo 'A guest is not logged in'; exit 1"),
        json!({}),
    )
    .run()
    .ends("green");
}
