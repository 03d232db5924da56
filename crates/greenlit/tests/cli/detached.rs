//! `run --detach`, and the MCP tool that starts such a run.

use greenlit_testkit::{World, text};
use serde_json::{Value, json};

use super::{FIX, job, signed, world};

/// Through a client that closes its end as soon as it has the answer.
fn call(world: &World, tool: &str, arguments: Value) -> Value {
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let lines = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}),
    ];
    world.write(
        world.root.join("calls"),
        &lines.map(|line| format!("{line}\n")).concat(),
    );
    let until = "until grep -q '\"id\":2' ../answers; do sleep 0.05; done";
    let line = format!(
        ": >../answers; (cat ../calls; {until}) | '{}' mcp chat >../answers; tail -1 ../answers",
        env!("CARGO_BIN_EXE_greenlit")
    );
    world.sh(&line).parse::<Value>().unwrap()["result"]["structuredContent"].clone()
}

#[test]
fn a_detached_run_goes_on_after_the_command_has_ended() {
    let world = signed(&format!("sleep 1; {FIX}"), json!({}));
    let run = world
        .greenlit(&["run", world.job_path(), "--detach", "--json"])
        .exits(0)
        .json();
    world
        .greenlit(&["watch", text(&run["run"]), "--json"])
        .ends("green");
}

#[test]
fn a_detached_run_that_cannot_begin_says_why() {
    let world = signed(FIX, json!({ "budgetUsd": 2 }));
    world.greenlit(&["budget", "set", "--daily", "1"]).exits(0);
    world
        .greenlit(&["run", world.job_path(), "--detach"])
        .says("daily cap")
        .exits(2);
}

#[test]
fn an_agent_starts_a_job_only_once_it_is_signed_and_not_again_until_the_person_has_decided() {
    let world = world();
    let start = || call(&world, "start", json!({ "job": world.job_path() }));
    world.write_job(job(FIX, json!({})));
    assert_eq!(start()["outcome"], "unapproved-spec");
    world.sign_job(job(FIX, json!({})));
    let run = start()["run"].clone();
    let result = call(&world, "result", json!({ "run": run, "waitSeconds": 50 }));
    assert_eq!(
        (&result["outcome"], &result["changes"][0]["path"]),
        (&json!("green"), &json!("src/answer"))
    );
    assert!(text(&start()["message"]).ends_with("of this job is waiting"));
    assert!(text(&call(&world, "accept", json!({}))["message"]).contains("no such tool"));
}
