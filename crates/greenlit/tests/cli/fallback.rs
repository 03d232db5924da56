//! A job that lists its workers in order.

use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::{World, processes_with, text};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{FIX, job, run_line, signed, wait_for_progress, world};

fn shell(script: &str) -> Value {
    json!({ "provider": "command", "command": ["bash", "-c", script] })
}

fn api(model: &Model, name: &str) -> Value {
    json!({ "provider": "openai-api", "model": name, "baseUrl": format!("{}/v1", model.url()),
        "price": { "input": 100, "output": 100 } })
}

/// Its first worker is greenlit's own agent.
fn signed_with(model: &Model, more: Value) -> World {
    let world = world();
    let mut keys = greenlit_testkit::overlaid(api(model, "cheap"), job("", more));
    keys["provider"] = "openai-api".into();
    keys["tools"] = json!(["read", "write", "run"]);
    keys.as_object_mut().unwrap().remove("command");
    world.sign_job(keys);
    world
}

#[test]
fn the_next_worker_takes_over_from_a_stall_with_the_work_and_the_feedback() {
    let strong = format!("grep -q 'the answer is 41' && grep -qx 41 src/answer && {FIX}");
    let world = world();
    let grant = world.sign_job(job(
        "echo 41 >src/answer",
        json!({ "fallback": [shell(&strong)] }),
    ));
    grant.says("Or else");
    let run = world.run().says("command bash takes over").ends("green");
    assert_eq!(run["attempts"], 3);
    assert_eq!(run["workers"][0]["wasStuck"], true);
    world
        .greenlit(&["show"])
        .says("command sh, cost unknown; relieved: its work did not pass in 2 attempts");

    let stats = world.greenlit(&["stats", "--json"]).json();
    let rate = |worker: &str| stats[0]["workers"][worker]["greenRate"].clone();
    assert_eq!([rate("command sh"), rate("command bash")], [0.0, 1.0]);
    world
        .greenlit(&["stats"])
        .says("WORKER")
        .says("command bash");
    world.greenlit(&["verify", text(&run["run"])]).exits(0);
}

#[test]
fn a_fallback_is_not_called_where_the_first_passes() {
    let more =
        json!({ "fallback": [{ "provider": "command", "command": ["sh", "-c", "exit 127"] }] });
    let run = signed(FIX, more).run().ends("green");
    assert_eq!(run["workers"].as_array().unwrap().len(), 1);
}

#[test]
fn one_that_cannot_run_or_gives_up_is_relieved_at_once() {
    for (first, attempts) in [("exit 127", 1), ("echo 'GREENLIT_BLOCKED: too hard'", 2)] {
        let world = world();
        world.sign_job(job(first, json!({ "fallback": [shell(FIX)] })));
        assert_eq!(world.run().ends("green")["attempts"], attempts, "{first}");
    }
}

#[test]
fn the_attempts_are_the_jobs_and_not_each_workers() {
    let wrong = "echo $GREENLIT_ATTEMPT >src/answer";
    let world = world();
    world.sign_job(job(
        wrong,
        json!({ "fallback": [shell(wrong), shell(wrong)], "maxAttempts": 4 }),
    ));
    let run = world.run().ends("escalated");
    assert_eq!(
        (&run["attempts"], run["workers"].as_array().unwrap().len()),
        (&json!(4), 3)
    );
}

#[test]
fn a_provider_that_refuses_is_relieved_even_in_its_survey_and_does_not_count_as_red() {
    let model =
        Model::answering(|_| Reply::error(401, "authentication_error", "the key is revoked"));
    let world = signed_with(&model, json!({ "fallback": [shell(FIX)] }));
    world.run().says("the key is revoked").ends("green");
    let stats = world.greenlit(&["stats", "--json"]).json();
    let cheap = &stats[0]["workers"]["openai-api cheap"];
    assert_eq!((&cheap["red"], &cheap["uncounted"]), (&json!(0), &json!(1)));
}

#[test]
fn when_all_fail_the_run_is_provider_red_and_a_resume_tries_each_again() {
    let mut is_first = true;
    let mut script = [run_line(FIX), Reply::say("Fixed.")].into_iter();
    let model = Model::answering(move |_| match std::mem::take(&mut is_first) {
        true => Reply::error(401, "authentication_error", "no"),
        false => script.next().unwrap_or(Reply::say("{}")),
    });
    let world = signed_with(
        &model,
        json!({ "fallback": [shell("exit 127")], "plan": "none" }),
    );
    world.run().ends("provider-red");
    world.greenlit(&["resume", "--json"]).ends("green");
}

#[test]
fn the_next_worker_gets_only_the_money_that_is_left_and_a_kill_gives_none_back() {
    let cheap = Model::start([
        run_line("echo 1 >src/answer"),
        Reply::say("GREENLIT_BLOCKED: too hard"),
    ]);
    let mut count = 0;
    let strong = Model::answering(move |_| {
        count += 1;
        run_line(if count == 1 {
            "sleep 60.731".into()
        } else {
            format!("echo {count} >src/notes")
        })
    });
    let more = json!({ "fallback": [api(&strong, "strong")], "plan": "none", "budgetUsd": 3, "maxRounds": 200 });
    let world = signed_with(&cheap, more);
    let running = world.start_run();
    greenlit_testkit::wait_until("the second worker sleeps", || processes_with("60.731") > 0);
    running.signal(Signal::KILL);
    running.wait();
    greenlit_testkit::wait_until("its processes are gone", || processes_with("60.731") == 0);

    let run = world.greenlit(&["resume", "--json"]).ends("cap-halt");
    assert_eq!(cheap.calls().len(), 2);
    let parts = [0, 1].map(|part| run["workers"][part]["cost"]["atLeastUsd"].as_f64().unwrap());
    assert!(
        parts[0] > 0.0 && parts[1] > 0.0 && parts[0] + parts[1] <= 3.0,
        "{parts:?}"
    );
}

#[test]
fn a_halt_stops_the_worker_that_took_over_and_no_other_starts() {
    let more = json!({ "fallback": [shell("echo working; sleep 60.732"), shell(FIX)] });
    let world = world();
    world.sign_job(job("exit 127", more));
    let running = world.start_run();
    wait_for_progress(&world, "working", 1);
    world.greenlit(&["halt"]).exits(0);
    running.wait().ends("halted");
    assert_eq!(
        (processes_with("60.732"), world.events("relieved").len()),
        (0, 1)
    );
}

#[test]
fn a_fallback_that_cannot_start_is_named_before_any_work() {
    let world = signed(FIX, json!({ "fallback": [{ "provider": "codex" }] }));
    world.run().exits(3).says("`codex` is not on PATH");
}

#[test]
fn a_goal_takes_its_fallbacks_as_options() {
    let goal = [
        "run",
        "Make the check pass",
        "--yes",
        "--json",
        "--check",
        "sh check.sh",
        "--command",
        "sh -c :",
    ];
    let fallback = format!("sh -c '{FIX}'");
    world()
        .greenlit(&[&goal[..], &["--fallback", &fallback]].concat())
        .ends("green");
    // An agent's program stands for the agent, which is looked for before any work.
    world()
        .greenlit(&[&goal[..], &["--fallback", "claude"]].concat())
        .says("@anthropic-ai/claude-code")
        .exits(3);
}
