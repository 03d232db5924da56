//! What a person does to a project while it runs, and afterwards.

use greenlit_testkit::board::{item, plain, waiting};
use rustix::process::Signal;
use serde_json::json;

use super::{hosted, local};
use crate::text;

#[test]
fn a_halt_stops_the_workers_and_only_resume_lifts_it() {
    let board = local();
    board.sign_plan("parallel: 2", &[&["a", "b"].map(waiting)]);
    let running = board.start_project(&["run"]);
    board.wait_for_workers(&["a", "b"]);
    board.project(&["halt", "-m", "Wrong week"]).exits(0);
    assert!(!board.is_working("a") && !board.is_working("b"));
    running.wait().stands(1, "halted: a halted, b halted");
    assert_eq!(board.told(), "1 halted");
    let digest = &board.digests()[0];
    assert!(
        text(&digest["likelyCause"]).contains("Wrong week")
            && text(&digest["nextStep"]).ends_with("greenlit project resume p")
    );

    board
        .project(&["run"])
        .exits(2)
        .says("greenlit project resume p");
    board.release(&["a", "b"]);
    board
        .project(&["resume"])
        .stands(0, "complete: a merged, b merged");
    assert_eq!(
        (
            board
                .greenlit(&["runs", "--json"])
                .json()
                .as_array()
                .unwrap()
                .len(),
            board.told()
        ),
        (2, "1 halted, 1 complete".into())
    );
}

#[test]
fn a_signal_is_reported_and_the_next_run_goes_on() {
    let board = local();
    board.sign_plan("", &[&[waiting("a")]]);
    let running = board.start_project(&["run"]);
    board.wait_for_workers(&["a"]);
    running.signal(Signal::TERM);
    running.wait().exits(1);
    assert_eq!(
        (board.is_working("a"), board.told()),
        (false, "1 halted".into())
    );
    board.release(&["a"]);
    board.project(&["run"]).stands(0, "complete: a merged");
}

#[test]
fn a_newly_signed_plan_stops_and_starts_only_the_items_that_it_changes() {
    let board = local();
    board.sign_plan(
        "parallel: 4",
        &[&["kept", "dropped", "changed", "skipped"].map(waiting)],
    );
    let running = board.start_project(&["run"]);
    board.wait_for_workers(&["kept", "dropped", "changed", "skipped"]);
    let [kept, dropped] = ["kept", "dropped"].map(|id| board.item(id)["task"].clone());

    let again = [
        waiting("added"),
        item("changed", "echo new >src/changed", &[]),
        waiting("skipped"),
        waiting("kept"),
    ];
    board
        .sign_plan("parallel: 4", &[&again])
        .says("+ added")
        .says("~ changed")
        .says("- dropped");
    board.project(&["skip", "skipped"]).exits(0);
    board.wait_for_workers(&["added"]);
    greenlit_testkit::wait_until("three have stopped", || {
        ["dropped", "changed", "skipped"]
            .iter()
            .all(|id| !board.is_working(id))
    });
    board.release(&["kept", "added"]);
    running.wait().stands(
        0,
        "complete: added merged, changed merged, skipped skipped, kept merged",
    );

    assert_eq!(
        (
            board.sources(),
            board.file("greenlit/project/p", "src/changed")
        ),
        ("added changed kept list".into(), "new".into())
    );
    assert_eq!(board.status(text(&dropped))["status"], "cancelled");
    let runs = board.status(text(&kept))["runs"].clone();
    let journal = std::fs::read_to_string(
        board
            .state
            .join("runs")
            .join(text(&runs[0]))
            .join("journal.jsonl"),
    )
    .unwrap();
    assert!(
        runs[1].is_null() && !journal.contains("resumed"),
        "{journal}"
    );
}

#[test]
fn a_decision_on_a_stale_version_is_refused_and_racing_ones_are_all_kept() {
    let board = local();
    let ids = ["a", "b", "c", "d", "e", "f"];
    let version =
        board.sign_plan("", &[&ids.map(|id| plain(id, &[]))]).json()["version"].to_string();
    board
        .project(&["skip", "a", "--if-version", &version])
        .exits(0);
    for verb in [&["skip", "b"][..], &["halt"], &["abandon", "-m", "No"]] {
        board
            .project(&[verb, &["--if-version", &version]].concat())
            .exits(2)
            .says("nothing was changed");
    }
    let racing: Vec<_> = ids[1..5]
        .iter()
        .map(|id| board.start_project(&["skip", id]))
        .collect();
    racing
        .into_iter()
        .for_each(|running| _ = running.wait().exits(0));
    let after = board.project(&["status"]).stands(
        0,
        "pending: a skipped, b skipped, c skipped, d skipped, e skipped, f pending",
    );
    assert_eq!(after["version"], 6);
}

#[test]
fn abandoning_closes_the_pull_request_and_signing_again_starts_on_a_new_branch() {
    let board = hosted();
    let rounds: &[&[String]] = &[&[plain("a", &[])]];
    board.sign_plan("", rounds);
    board.project(&["run"]).exits(0);
    board.project(&["abandon"]).exits(2).says("needs a reason");
    board.project(&["abandon", "-m", "Not needed"]).exits(0);
    assert_eq!(
        board
            .forge()
            .pulls()
            .iter()
            .map(|pull| text(&pull["state"]))
            .collect::<Vec<_>>(),
        ["closed"]
    );
    assert_eq!(
        (board.sources(), board.greenlit(&["inbox", "--json"]).json()),
        ("a list".into(), json!([]))
    );
    board.project(&["resume"]).exits(2).says("abandoned");

    board.sign_plan("", rounds);
    assert_eq!(
        board.project(&["run"]).stands(0, "complete: a merged")["branch"],
        "greenlit/project/p.2"
    );
}

#[test]
fn a_person_claims_an_item_and_gets_a_worktree_that_is_never_a_stale_one() {
    let board = local();
    board.team(&[("dev", "person")]);
    board.sign_plan("", &[&["a", "b"].map(|id| plain(id, &[]))]);
    let waits = board
        .project(&["run"])
        .stands(0, "running: a ready, b ready");
    let [a, b] = ["a", "b"].map(|id| text(&board.item(id)["task"]).to_owned());
    assert_eq!(waits["next"]["command"], format!("greenlit task claim {a}"));
    assert!(!board.repo.join(".worktrees").exists());

    board.write(".worktrees/p/1/b/mine", "From before.\n");
    board.task(&["claim", &b]).exits(2).says(".worktrees/p/1/b");
    board.task(&["claim", &a]).is("in_progress");
    board.sh("echo ok >.worktrees/p/1/a/src/a");
    for verb in [
        &["commit", &a, ".", "-m", "Add a"][..],
        &["verify", &a],
        &["note", &a, "-m", "By hand"],
        &["open-pr", &a],
    ] {
        board.task(verb).exits(0);
    }
    board
        .project(&["status"])
        .stands(0, "running: a merged, b ready");
    assert_eq!(
        board.sh(
            "grep -c worktrees .git/info/exclude; git status --porcelain; find .worktrees -type f"
        ),
        "1\n.worktrees/p/1/b/mine"
    );
}
