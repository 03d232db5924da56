//! `run --best-of N`.

use std::sync::atomic::{AtomicUsize, Ordering};

use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::{World, overlaid, processes_with, text, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{FIX, job, run_line, signed, world};

/// Each conversation gets the next of these shell lines, and then ends.
fn dealing(lines: &[&str]) -> Model {
    let lines: Vec<String> = lines.iter().map(|line| format!("{line} # dealt")).collect();
    let next = AtomicUsize::new(0);
    Model::answering(move |request| match request.mentions("# dealt") {
        true => Reply::say("Done."),
        false => run_line(&lines[next.fetch_add(1, Ordering::Relaxed) % lines.len()]),
    })
}

fn sign(world: &World, model: &Model, more: Value) {
    let keys = json!({ "provider": "openai-api", "model": "m", "baseUrl": format!("{}/v1", model.url()),
        "price": { "input": 100, "output": 100 }, "tools": ["run"], "plan": "none", "secondReader": false,
        "maxAttempts": 1, "budgetUsd": 40, "close": [{ "name": "suite", "cmd": "sh check.sh" }] });
    world.sign_job(overlaid(keys, more));
}

fn best_of<'a>(world: &'a World, more: &[&'a str]) -> Vec<&'a str> {
    [&["run", world.job_path(), "--json", "--best-of"], more].concat()
}

fn each(list: &Value, key: &str) -> Vec<Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|one| one[key].clone())
        .collect()
}

fn runs(world: &World) -> Value {
    world.greenlit(&["runs", "--json"]).json()
}

#[test]
fn the_first_green_stops_the_others_and_stands_alone_at_the_door() {
    let world = world();
    let model = dealing(&["sleep 60.741", "sleep 60.741", FIX]);
    sign(&world, &model, json!({}));
    let best = world.greenlit(&best_of(&world, &["3"])).ends("green");
    assert_eq!(processes_with("60.741"), 0);
    assert_eq!(
        each(&best["candidates"], "outcome"),
        ["green", "halted", "halted"]
    );

    // Only one of them ran the close on the seed.
    let measured = each(&best["candidates"], "run").into_iter().filter(|run| {
        let journal = world
            .state
            .join("runs")
            .join(text(run))
            .join("journal.jsonl");
        let journal = std::fs::read_to_string(journal).unwrap();
        journal
            .lines()
            .any(|line| line.contains("seed-judged") && line.contains("\"cached\":false"))
    });
    assert_eq!(measured.count(), 1);

    let status = world.greenlit(&["status", "--json"]).json();
    assert_eq!(
        (&status["run"]["run"], &status["others"]),
        (&best["run"], &json!([]))
    );
    world.greenlit(&["show"]).says("Candidates, best first");
    world.greenlit(&["accept"]).exits(0);
    assert_eq!(world.sh("cat src/answer").trim(), "42");
}

#[test]
fn ranking_prefers_work_that_passes_the_others_tests_and_then_the_smaller_and_any_green_can_be_accepted()
 {
    let world = world();
    let check = "for t in tests/*.sh; do sh $t || exit 1; done\n";
    world.commit(&[
        ("check.sh", check),
        ("tests/test_a.sh", "grep -qx 42 src/answer\n"),
    ]);
    let thorough =
        format!("{FIX}; echo m >src/unit; echo 'grep -qx m src/unit' >tests/test_unit.sh");
    let long = format!("{FIX}; echo m >src/unit; yes | head -30 >src/padding");
    let model = dealing(&[FIX, &long, &thorough, "echo 7 >src/answer"]);
    sign(&world, &model, json!({}));
    let best = world
        .greenlit(&best_of(&world, &["4", "--rank"]))
        .ends("green");
    let candidates = &best["candidates"];
    assert_eq!(each(candidates, "lines"), [4, 33, 2, 2]);
    assert_eq!(each(candidates, "othersFailed"), [0, 0, 1, 0]);
    assert_eq!(candidates[3]["outcome"], "escalated");

    let third = text(&candidates[2]["run"]);
    world
        .greenlit(&["show", third])
        .says("gave way to the candidate");
    world.greenlit(&["accept", third]).exits(0);
    assert_eq!(world.sh("ls src").trim(), "answer");
    assert!(!each(&runs(&world), "status").contains(&json!("waiting")));
    assert_eq!(world.greenlit(&["show", "--json"]).json()["run"], third);
}

#[test]
fn a_seed_that_needs_no_worker_or_cannot_be_measured_starts_no_other_candidate() {
    for (cmd, outcome) in [
        ("test -f README", "already-green"),
        ("no-such-program", "close-red"),
    ] {
        let world = signed(FIX, json!({ "close": [{ "name": "suite", "cmd": cmd }] }));
        world.greenlit(&best_of(&world, &["4"])).ends(outcome);
        assert_eq!(runs(&world).as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_halt_of_one_stops_all_and_leaves_each_to_be_resumed() {
    let world = signed("sleep 60.742", json!({}));
    let running = world.start(&best_of(&world, &["3"]));
    wait_until("all three work", || {
        running.said().matches(", in run ").count() == 3
    });
    world.greenlit(&["halt"]).exits(0);
    assert_eq!(processes_with("60.742"), 0);
    running.wait().ends("halted");
    assert_eq!(each(&runs(&world), "status"), ["waiting"; 3]);
}

#[test]
fn after_a_kill_no_process_is_left_and_resuming_them_all_stays_within_the_one_budget() {
    let world = world();
    let count = AtomicUsize::new(0);
    let model = Model::answering(move |_| match count.fetch_add(1, Ordering::Relaxed) {
        count @ 0..3 => run_line(format!("sleep 60.743{count}")),
        count => run_line(format!("echo {count} >src/notes")),
    });
    sign(&world, &model, json!({ "budgetUsd": 6, "maxRounds": 200 }));
    world.greenlit(&["budget", "set", "--daily", "6"]).exits(0);
    let running = world.start(&best_of(&world, &["3"]));
    model.wait_for_calls(3);
    wait_until("each has its answer, and sleeps", || {
        (0..3).all(|count| processes_with(&format!("60.743{count}")) > 0)
    });
    running.signal(Signal::KILL);
    running.wait();
    wait_until("their processes are gone", || processes_with("60.743") == 0);
    world
        .greenlit(&best_of(&world, &["2"]))
        .says("daily cap")
        .exits(1);

    let resumed = each(&runs(&world), "run").into_iter().map(|run| {
        let run = world
            .greenlit(&["resume", text(&run), "--json"])
            .ends("cap-halt");
        run["cost"]["atLeastUsd"].as_f64().unwrap()
    });
    let spent: Vec<f64> = resumed.collect();
    assert!(
        spent.len() == 3 && spent.iter().all(|one| (0.5..=2.0).contains(one)),
        "{spent:?}"
    );
}

#[test]
fn a_rerun_of_a_candidate_has_the_whole_budget() {
    let world = signed(
        "echo $GREENLIT_ATTEMPT >src/answer",
        json!({ "maxAttempts": 1, "budgetUsd": 8 }),
    );
    world.greenlit(&best_of(&world, &["2"])).ends("escalated");
    world.greenlit(&["show"]).says("a budget of $4.00");
    world
        .greenlit(&["rerun", "-m", "Again."])
        .says("a budget of $8.00");
}

#[test]
fn candidates_that_would_share_a_host_port_are_refused() {
    let world = world();
    world.sign_job(job(FIX, json!({ "hostPorts": [5432] })));
    world
        .greenlit(&best_of(&world, &["2"]))
        .says("would share what is behind");
    assert_eq!(runs(&world), json!([]));
}

#[test]
fn watching_a_detached_candidate_ends_at_the_best() {
    let world = world();
    let model = dealing(&["true", &format!("sleep 2; {FIX}")]);
    sign(&world, &model, json!({}));
    let first = world
        .greenlit(&best_of(&world, &["2", "--detach"]))
        .exits(0)
        .json();
    let best = world
        .greenlit(&["watch", text(&first["run"]), "--json"])
        .ends("green");
    assert_eq!(each(&best["candidates"], "run").len(), 2);
}

#[test]
fn after_a_halt_the_candidate_at_the_door_is_the_last_run() {
    let world = signed("sleep 60.742", json!({}));
    let running = world.start(&best_of(&world, &["2"]));
    wait_until("both work", || world.events("turn-started").len() == 2);
    running.signal(Signal::INT);
    let best = running.wait().json();
    assert_eq!(
        world.greenlit(&["show", "--json"]).json()["run"],
        best["run"]
    );
}
