//! Machines that die, stop or are cut off, and an owner and a Temporal that restart.

use greenlit_testkit::fleet::{Cable, Fleet, Temporal};
use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::{text, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::*;

#[test]
fn another_machine_goes_on_from_the_last_finished_step_with_what_is_left_of_the_money() {
    let owner = owner();
    let fleet = Fleet::new(BINARY, SHORT_BEAT);
    let model = Model::start([
        write("src/notes", "a start\n"),
        Reply::say("So far."),
        Reply::Hang,
        write("src/answer", "42\n"),
        Reply::say("Done."),
    ]);
    owner.sign_job(job(&owner, "", agent(&model, json!({ "budgetUsd": 0.5 }))));
    let _panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    let two = fleet.machine(&owner, "two");
    let first = fleet.work(&one, &[]);
    let running = owner.start_run();
    model.wait_for_calls(3);
    first.signal(Signal::KILL);
    let _second = fleet.work(&two, &[]);

    let run = running.wait().says("two has it now").ends("green");
    assert_eq!(
        (&run["machines"], &run["attempts"]),
        (&json!(["one", "two"]), &json!(2))
    );
    assert_eq!(
        owner.sh(&format!("git show {}:src/notes", text(&run["commit"]))),
        "a start"
    );
    // The call that was never answered may have cost all that it was allowed, and a call is allowed
    // half of what is left.
    let most: Vec<f64> = model
        .calls()
        .iter()
        .map(|call| call.body["max_tokens"].as_f64().unwrap() * 10.0 / 1e6)
        .collect();
    let left = 0.5 - 2.0 * CALL_USD - most[2];
    assert!(most[2] > 0.2 && most[3] <= left / 2.0, "{most:?}");
    assert_eq!(
        (&run["cost"]["usd"], &run["cost"]["atLeastUsd"]),
        (&json!(null), &json!(4.0 * CALL_USD))
    );
    assert!(run["cost"]["reservedUsd"].as_f64().unwrap() >= most[2]);
    wait_until("the first is missed", || {
        status(&owner)["machines"][0]["status"] == "away"
    });
}

#[test]
fn a_machine_that_is_cut_off_stops_by_itself_and_one_that_is_stopped_hands_its_run_back() {
    let (owner, fleet) = scene(SHORT_BEAT, &format!("{WAIT}; {FIX}"), json!({}));
    let cables = [
        Cable::to(&fleet.address),
        Cable::to(&fleet.temporal.address),
    ];
    let _panel = fleet.serve(&owner);
    let one = fleet.machine_through(&owner, "one", &cables[0].address);
    let first = one.work_through(&cables[1].address, &[]);
    let running = owner.start_run();
    wait_for_the_latch(&owner);
    cables.iter().for_each(|cable| cable.set_cut(true));
    first.wait_until_it_says("the owner has not been heard");
    assert!(!is_waiting(&owner));

    let two = fleet.machine(&owner, "two");
    let second = fleet.work(&two, &[]);
    wait_for_the_latch(&owner);
    second.signal(Signal::TERM);
    second.wait().exits(0).says("handed back");
    assert!(!is_waiting(&owner));
    assert_eq!(
        status(&owner)["backlog"][0]["runs"][0],
        show(&owner, "last")["run"]
    );

    release(&owner);
    cables.iter().for_each(|cable| cable.set_cut(false));
    let run = running.wait().ends("green");
    assert_eq!(
        (&run["machines"], &run["attempts"]),
        (&json!(["one", "two", "one"]), &json!(1))
    );
}

#[test]
fn a_late_green_is_refused() {
    let (owner, fleet) = scene(
        SHORT_BEAT,
        &format!("[ -z \"$LATE\" ] || {WAIT}; {FIX}; echo \"$LATE\" >src/by"),
        json!({ "env": ["LATCH", "LATE"] }),
    );
    let _panel = fleet.serve(&owner);
    let mut late = fleet.machine(&owner, "late");
    let two = fleet.machine(&owner, "two");
    late.set("LATE", "late");
    let paused = fleet.work(&late, &[]);
    let running = owner.start_run();
    wait_for_the_latch(&owner);
    paused.signal(Signal::STOP);
    let _second = fleet.work(&two, &[]);
    let run = running.wait().ends("green");
    let journal = owner.journal();

    release(&owner);
    paused.signal(Signal::CONT);
    paused.wait_until_it_says("is dropped here");
    assert_eq!((owner.journal(), &run["machine"]), (journal, &json!("two")));
    assert_eq!(
        owner.sh(&format!("git show {}:src/by", text(&run["branch"]))),
        ""
    );
}

#[test]
fn a_restarted_owner_picks_up_a_scheduled_run_that_never_stopped() {
    let owner = owner();
    let fleet = Fleet::new(BINARY, LONG_BEAT);
    owner.write_job(job(
        &owner,
        &format!("{WAIT}; {FIX}"),
        json!({ "cadence": { "unit": "day", "every": 1 } }),
    ));
    owner.greenlit(&["team", "set", "ci", "none"]).exits(0);
    owner
        .greenlit(&["job", "add", owner.job_path(), "--yes"])
        .exits(0);
    let mut panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    let _working = fleet.work(&one, &[]);
    wait_for_the_latch(&owner);
    for signal in [Signal::TERM, Signal::KILL] {
        panel.serving.signal(signal);
        panel.serving.wait();
        assert_eq!(show(&owner, "last")["status"], "interrupted");
        panel = fleet.serve(&owner);
        assert_eq!(show(&owner, "last")["status"], "running");
    }
    owner
        .greenlit(&["serve", "--temporal", &fleet.temporal.address])
        .exits(2)
        .says("another `serve` owns");
    release(&owner);
    wait_until("it is proposed", || {
        owner.greenlit(&["job", "list", "--json"]).json()[0]["task"].is_string()
    });
    assert_eq!(
        owner
            .greenlit(&["runs", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        [
            owner.events("claimed").len(),
            owner.events("turn-started").len()
        ],
        [1, 1]
    );
}

#[test]
fn a_workflow_that_temporal_loses_is_started_again_and_one_that_is_ended_there_halts_its_run() {
    let (owner, mut fleet) = scene(SHORT_BEAT, &format!("{WAIT}; {FIX}"), json!({}));
    let _panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    let running = owner.start_run();
    wait_until("it is queued", || fleet.temporal.workflows().len() == 1);
    fleet.temporal.server.signal(Signal::KILL);
    wait_until("Temporal has gone", || fleet.temporal.server.has_ended());
    fleet.temporal = Temporal::start_at(fleet.temporal.address.clone());
    let _working = fleet.work(&one, &[]);
    wait_for_the_latch(&owner);

    wait_until("it is listed", || fleet.temporal.workflows().len() == 1);
    fleet
        .temporal
        .ask(&[
            "workflow",
            "terminate",
            "-w",
            &fleet.temporal.workflows()[0],
        ])
        .exits(0);
    assert_eq!(
        running.wait().ends("halted")["reason"],
        "Its workflow was ended in Temporal."
    );
    wait_until("the worker has gone", || !is_waiting(&owner));
}

#[test]
fn a_machine_that_only_temporal_has_lost_keeps_its_run() {
    let (owner, fleet) = scene(SHORT_BEAT, &format!("{WAIT}; {FIX}"), json!({}));
    let cable = Cable::to(&fleet.temporal.address);
    let _panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    let two = fleet.machine(&owner, "two");
    let _first = one.work_through(&cable.address, &[]);
    let running = owner.start_run();
    wait_for_the_latch(&owner);
    cable.set_cut(true);
    let second = fleet.work(&two, &[]);
    second.wait_until_it_says("another attempt has it");
    cable.set_cut(false);
    release(&owner);
    assert_eq!(running.wait().ends("green")["machines"], json!(["one"]));
    assert_eq!(owner.events("turn-started").len(), 1);
}

#[test]
fn with_no_owner_a_run_is_halted_for_good_or_taken_over_once_its_machine_has_stopped() {
    let (owner, fleet) = scene(SHORT_BEAT, &format!("{WAIT}; {FIX}"), json!({}));
    owner
        .greenlit(&["budget", "set", "--daily", "1.5"])
        .exits(0);
    let panel = fleet.serve(&owner);
    let queued = owner.start_run();
    wait_until("it is queued", || {
        status(&owner)["backlog"][0]["runs"].is_array()
    });
    drop((queued, panel));
    owner
        .greenlit(&["show", "last"])
        .says("whose owner is not serving");
    assert_eq!(
        owner.greenlit(&["halt", "last", "--json"]).exits(0).json()["outcome"],
        "halted"
    );
    assert_eq!(status(&owner)["backlog"], json!([]));

    // It fits under the cap only if the first has given its money back.
    let panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    let working = fleet.work(&one, &[]);
    let running = owner.start_run();
    wait_for_the_latch(&owner);
    drop((running, panel));
    let resumed = owner.start(&["resume", "last", "--json"]);
    resumed.wait_until_it_says("Resuming");
    assert!(resumed.said().contains("must have stopped"));
    working.wait_until_it_says("the owner has not been heard");
    release(&owner);
    resumed.wait().ends("green");
}
