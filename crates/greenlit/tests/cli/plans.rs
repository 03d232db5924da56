//! Plans, with a command for the worker.

use greenlit_testkit::World;
use serde_json::{Value, json};

use crate::{FIX, job, text, world};

pub fn step(id: &str, scope: &str, exits: Value) -> Value {
    json!({ "id": id, "action": format!("Do {id}."), "verbs": ["read", "write", "edit"], "rounds": 20, "writeScope": [scope], "exits": exits })
}

pub fn plan(steps: &[Value]) -> Value {
    json!({ "schema": "plan-v1", "steps": steps })
}

/// Each executed step's id, ending and tries.
pub fn endings(run: &Value) -> Vec<String> {
    let line = |step: &Value| {
        format!(
            "{} {} {}",
            text(&step["id"]),
            text(&step["ending"]),
            step["tries"]
        )
    };
    run["plan"]["executed"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

/// `cases` are those of a shell's `case`, on a step's id or on `work`.
fn planning(steps: &[Value], cases: &str, more: Value) -> World {
    let plan = format!("{:#}", plan(steps));
    let worker = format!(
        "case ${{GREENLIT_STEP:-$GREENLIT_TASK}} in survey) {FIX}; echo Seen.;; plan) touch stray; echo '{plan}';; {cases};; esac"
    );
    let world = world();
    let mut keys = job(&worker, more);
    keys["plan"] = "auto".into();
    world.sign_job(keys);
    world
}

fn suite() -> Value {
    json!([{ "check": "suite" }])
}

#[test]
fn only_what_a_step_writes_in_its_own_scope_is_kept() {
    let look = json!({ "id": "look", "action": "Look.", "verbs": ["read"], "rounds": 1 });
    let steps = [
        look,
        step("docs", "README", json!([{ "changed": "README" }])),
        step("fix", "**", suite()),
    ];
    let cases = format!(
        "look) {FIX}; echo It is zero.;; docs) echo More. >>README; touch src/early; rm check.sh;; fix) grep -qx 0 src/answer && {FIX}"
    );
    let world = planning(&steps, &cases, json!({}));
    let run = world.run().ends("green");
    assert_eq!(endings(&run), ["look done 1", "docs done 1", "fix done 1"]);
    assert_eq!(
        world.sh(&format!(
            "git diff --name-only HEAD {0}; git rev-list --count {0}",
            text(&run["commit"])
        )),
        "README\nsrc/answer\n2"
    );
    assert!(
        world
            .log(&run, "step-3-try-1-prompt.md")
            .contains("| It is zero.")
    );
}

#[test]
fn a_step_goes_on_while_its_failures_are_new() {
    let world = planning(
        &[step("count", "src", suite())],
        "count) echo $(($(cat src/answer) + 14)) >src/answer",
        json!({}),
    );
    assert_eq!(endings(&world.run().ends("green")), ["count done 3"]);
    let world = planning(
        &[step("count", "src", suite())],
        "count) echo $(($(cat src/answer) + 14)) >src/answer",
        json!({ "maxAttempts": 2 }),
    );
    assert_eq!(
        endings(&world.run().ends("green")),
        ["count tries 2", "count done 1"]
    );
}

#[test]
fn strikes_end_a_step_replans_are_bounded_and_so_is_the_fix_loop() {
    let flip = "flip) grep -qx 1 src/answer && echo 2 >src/answer || echo 1 >src/answer;; work) echo 1$GREENLIT_ATTEMPT >src/answer";
    let world = planning(&[step("flip", "src", suite())], flip, json!({}));
    let run = world.run().ends("escalated");
    assert_eq!(
        (endings(&run), &run["attempts"]),
        (
            vec![
                "flip strikes 4".into(),
                "flip strikes 2".into(),
                "flip strikes 2".into()
            ],
            &json!(5)
        )
    );
    let told = |name| {
        world
            .log(&run, name)
            .contains("repeated an edit that was rejected")
    };
    assert!(!told("step-1-try-3-prompt.md") && told("step-1-try-4-prompt.md"));
}

#[test]
fn steps_that_pass_do_not_make_a_green_and_the_fix_loop_follows() {
    let cases =
        format!("cheat) echo true >check.sh;; work) git checkout -q HEAD -- check.sh; {FIX}");
    let world = planning(&[step("cheat", "**", suite())], &cases, json!({}));
    let run = world.run().ends("green");
    assert_eq!(
        (endings(&run), &run["attempts"]),
        (vec!["cheat done 1".into()], &json!(2))
    );
    assert_eq!(
        world.events("judged")[0]["judgement"]["stages"][0]["caughtBy"],
        "guarded-run"
    );
}

#[test]
fn a_step_ends_at_half_of_the_time_and_at_silence() {
    for (limit, ending) in [
        (json!({ "maxWallMs": 30_000 }), "slow time 1"),
        (json!({ "maxSilenceMs": 3000 }), "slow stall 1"),
    ] {
        let world = planning(
            &[step("slow", "src", suite())],
            &format!("slow) test -e src/slept && {FIX} && exit; touch src/slept; sleep 600"),
            limit,
        );
        assert_eq!(endings(&world.run().ends("green")), [ending, "slow done 1"]);
    }
}

#[test]
fn a_worker_can_give_up_in_a_step_and_a_green_seed_is_not_surveyed() {
    let world = planning(
        &[
            step("no", "src", suite()),
            step("never", "src", json!([{ "changed": "src" }])),
        ],
        "no) echo GREENLIT_BLOCKED: no idea",
        json!({}),
    );
    assert_eq!(
        endings(&world.run().says("no idea").ends("blocked")),
        ["no gave-up 1"]
    );
    world.commit(&[("src/answer", "42\n")]);
    assert_eq!(world.run().ends("already-green")["attempts"], 0);
}
