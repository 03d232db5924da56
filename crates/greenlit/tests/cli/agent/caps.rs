//! What runs whose cost is known take from this machine's caps.

use std::fs;

use greenlit_testkit::model::Reply;
use greenlit_testkit::{World, text};
use serde_json::json;

use super::{CALL_USD, CHAT, done, fix, scene};

/// What the month has used, in calls.
fn set_cap(world: &World, usd: &str) -> f64 {
    let budget = world
        .greenlit(&["budget", "set", "--monthly", usd, "--json"])
        .exits(0)
        .json();
    (budget["monthly"]["usedUsd"].as_f64().unwrap() / CALL_USD).round()
}

#[test]
fn a_run_that_has_ended_counts_at_its_cost_and_not_at_its_budget() {
    let (world, _model) = scene(
        CHAT,
        (0..3).flat_map(|_| [fix(), done()]),
        json!({ "plan": "none" }),
    );
    world.run().ends("green");
    // Room for the budget of $10, beside four calls and not six.
    assert_eq!(set_cap(&world, "10.008"), 2.0);
    world.run().ends("green");
    world.run().ends("green");
    world.run().says("monthly cap").ends("cap-halt");
}

#[test]
fn a_call_that_broke_counts_at_its_reservation() {
    let (world, _model) = scene(
        CHAT,
        [Reply::Broken, fix(), done()],
        json!({ "plan": "none" }),
    );
    let reserved = world.run().ends("green")["cost"]["reservedUsd"]
        .as_f64()
        .unwrap();
    assert_eq!(set_cap(&world, "100"), 2.0 + (reserved / CALL_USD).round());
}

#[test]
fn all_of_this_months_runs_count_and_none_from_before() {
    let (world, _model) = scene(CHAT, [fix(), done()], json!({ "plan": "none" }));
    let run = world.run().ends("green");
    let runs = world.state.join("runs");
    let first = text(&run["run"]);
    let started = text(&world.journal()[0]["at"]).to_owned();
    let journal = fs::read_to_string(runs.join(first).join("journal.jsonl")).unwrap();
    for number in 0..230 {
        let id = format!("{number:010x}");
        let at = if number < 10 {
            "2025-01-01T00:00:00Z"
        } else {
            &started
        };
        world.write(
            runs.join(&id).join("journal.jsonl"),
            &journal.replace(first, &id).replacen(&started, at, 1),
        );
    }
    world.sh("rm ../state/greenlit.db*");
    assert_eq!(set_cap(&world, "100"), 2.0 * 221.0);
}

#[test]
fn rejecting_a_run_that_crashed_frees_what_it_had_not_spent() {
    let (world, model) = scene(
        CHAT,
        [Reply::Hang, fix(), done()],
        json!({ "plan": "none" }),
    );
    set_cap(&world, "11");
    let running = world.start_run();
    model.wait_for_calls(1);
    running.signal(rustix::process::Signal::KILL);
    running.wait();
    world.run().says("monthly cap").ends("cap-halt");
    world
        .greenlit(&["reject", "last", "-m", "It crashed."])
        .exits(0);
    world.run().ends("green");
    // The call that was under way stays charged.
    assert!(set_cap(&world, "11") * CALL_USD > 0.32);
}

#[test]
fn the_interviews_composer_is_held_to_the_caps() {
    let (world, model) = scene(CHAT, [done()], json!({}));
    set_cap(&world, "0.01");
    world.write(
        "../answers.toml",
        "goal = 'Make the check pass.'\ntemplate = 'compose'\n",
    );
    let worker = ["--base-url", model.url(), "--model", "m", "--price", "1,10"];
    world
        .greenlit(&[&["init", "--answers", "../answers.toml"], &worker[..]].concat())
        .says("monthly cap");
    assert!(model.calls().is_empty());
}

#[test]
fn a_cli_that_has_no_price_for_its_model_is_given_what_is_left_by_its_own_guess() {
    let mut world = crate::world();
    let claude = r#"#!/bin/sh
        cat >/dev/null; while [ "$1" != --max-budget-usd ]; do shift; done
        echo "$GREENLIT_ATTEMPT" | tr 123 abc >src/answer
        echo '{"type":"result","is_error":false,"result":"'$2'","total_cost_usd":0.5,"modelUsage":{"m":{"inputTokens":9,"costBasis":"unknown"}}}'"#;
    world.write("../bin/claude", claude);
    world.sh("chmod +x ../bin/claude");
    world.set("ANTHROPIC_API_KEY", super::KEY);
    world.sign_job(crate::job(
        "",
        json!({ "provider": "claude-code", "command": null, "model": "m" }),
    ));
    assert!(world.run().ends("cap-halt")["cost"]["usd"].is_null());
    let allowed: Vec<_> = world
        .events("turn-ended")
        .iter()
        .map(|end| text(&end["said"]).to_owned())
        .collect();
    assert_eq!(allowed, ["1", "0.5"]);
}
