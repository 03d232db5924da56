//! A whole project on three machines, of which one is killed and one is paused, with an owner that
//! is restarted.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use greenlit_testkit::board::{Board, item, states};
use greenlit_testkit::fleet::Fleet;
use greenlit_testkit::forge::Hosted;
use greenlit_testkit::model::{Model, Reply, Request};
use greenlit_testkit::{text, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::*;

const ROUNDS: [[&str; 4]; 3] = [
    ["a", "b", "c", "d"],
    ["e", "f", "g", "h"],
    ["slow", "j", "k", "l"],
];
const BUDGET_USD: f64 = 6.0;

/// It writes the item's file. The first turn of `killed` and of `paused` gets its second call and
/// no answer.
fn model(hung: Arc<Mutex<Vec<String>>>) -> Model {
    Model::answering(move |call: &Request| {
        let item = ROUNDS
            .as_flattened()
            .iter()
            .find(|item| call.mentions(&format!("DO: write src/{item}.")))
            .unwrap();
        let machine = call
            .credential()
            .unwrap()
            .rsplit('-')
            .next()
            .unwrap()
            .to_owned();
        let mut hung = hung.lock().unwrap();
        if !call.mentions("tool_result") {
            write(&format!("src/{item}"), "ok\n")
        } else if machine != "steady" && !hung.contains(&machine) {
            hung.push(machine);
            Reply::Hang
        } else {
            Reply::say("Done.")
        }
    })
}

#[test]
fn twelve_items_merge_once_each_within_every_cap() {
    let board = Board::new(BINARY, Some(Hosted::gitea()));
    let hung = Arc::default();
    let fleet = Fleet::new(BINARY, SHORT_BEAT);
    let model = model(Arc::clone(&hung));
    let close = json!([{ "name": "suite", "cmd": format!("sh check.sh && {{ [ ! -e src/slow ] || {WAIT}; }}") }]);
    board.set_job(agent(&model, json!({ "close": close })));
    let items = |round: [&str; 4]| {
        round.map(|id| {
            item(
                id,
                &format!("write src/{id}."),
                &[&format!("check: `grep -q ok src/{id}`")],
            )
        })
    };
    let rounds = ROUNDS.map(items);
    board.sign_plan(
        &format!("parallel: 3\nbudgetUsd: {BUDGET_USD}"),
        &[&rounds[0], &rounds[1], &rounds[2]],
    );
    board
        .greenlit(&["budget", "set", "--daily", &BUDGET_USD.to_string()])
        .exits(0);
    let mut panel = fleet.serve(&board);
    let machines = ["killed", "paused", "steady"].map(|name| fleet.machine(&board, name));
    let [killed, paused, _steady] = machines.each_ref().map(|machine| fleet.work(machine, &[]));

    let route = format!("{}/projects/p", panel.repo());
    panel
        .post(
            &format!("{route}/run"),
            text(&panel.get(&route)["version"]),
            json!({}),
        )
        .is(200);
    wait_until("two are in mid-run", || hung.lock().unwrap().len() == 2);
    let caught: Vec<Value> = status(&board)["machines"].as_array().unwrap()[..2]
        .iter()
        .map(|machine| machine["runs"][0].clone())
        .collect();
    killed.signal(Signal::KILL);
    paused.signal(Signal::STOP);
    wait_until("the paused one has lost its run", || {
        show(&board, text(&caught[1]))["machine"] == "steady"
    });
    paused.signal(Signal::CONT);
    paused.wait_until_it_says("is dropped here");

    wait_for_the_latch(&board);
    panel.serving.signal(Signal::KILL);
    panel.serving.wait();
    panel = fleet.serve(&board);
    release(&board);
    panel.serving.wait_until_it_says("project p: ");
    let project = board.standing();
    assert_eq!(
        project["taskStatus"],
        "awaiting_owner",
        "{}",
        panel.serving.said()
    );
    let merged = ROUNDS.map(|round| {
        format!(
            "complete: {}",
            round.map(|id| format!("{id} merged")).join(", ")
        )
    });
    assert_eq!(
        states(&project),
        merged.join(" | "),
        "{}",
        panel.serving.said()
    );

    let main = board.tip("main");
    let tip = board.tip("greenlit/project/p");
    let line = board.sh(&format!("git rev-list --first-parent {main}..{tip} | sort"));
    let items = project["rounds"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|round| round["items"].as_array().unwrap());
    let merges: BTreeSet<&str> = items.map(|item| text(&item["commit"])).collect();
    assert_eq!(
        (merges.len(), line.lines().collect::<Vec<_>>()),
        (12, merges.iter().copied().collect())
    );
    assert_eq!(
        (board.sources(), board.forge().pulls().len()),
        ("a b c d e f g h j k l list slow".into(), 1)
    );
    assert!(
        !board.state.join("slots").exists(),
        "the owner ran a gate itself"
    );

    // What the provider has answered is all on the books, and what it never answered is still set
    // aside.
    let runs = board.greenlit(&["runs", "--json"]).json();
    let usd = |key: &str| {
        runs.as_array()
            .unwrap()
            .iter()
            .map(|run| run["cost"][key].as_f64().unwrap())
            .collect::<Vec<_>>()
    };
    let known = usd("atLeastUsd");
    let reserved = usd("reservedUsd");
    let billed = (model.calls().len() - 2) as f64 * CALL_USD;
    let charged: f64 = known.iter().chain(&reserved).sum();
    assert!(
        known.len() == 12 && billed <= charged && charged <= BUDGET_USD,
        "{runs}"
    );
    assert!(
        known
            .iter()
            .zip(&reserved)
            .all(|(known, reserved)| known + reserved <= 1.0),
        "{runs}"
    );
    for (run, first) in caught.iter().zip(["killed", "paused"]) {
        let run = show(&board, text(run));
        assert!(
            run["machines"][0] == first && run["machines"][1].is_string(),
            "{run}"
        );
        assert!(
            run["cost"]["usd"].is_null() && run["cost"]["reservedUsd"].as_f64() > Some(0.0),
            "{run}"
        );
    }
    let after_the_pause = paused.said();
    assert!(
        after_the_pause
            .split("is dropped here")
            .nth(1)
            .unwrap()
            .contains(": green"),
        "{after_the_pause}"
    );
}
