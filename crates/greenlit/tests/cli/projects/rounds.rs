//! Items and rounds: order, checks, failures, money, and when the next round starts.

use greenlit_testkit::board::{item, plain, waiting};
use greenlit_testkit::wait_until;
use rustix::process::Signal;
use serde_json::json;

use super::local;
use crate::text;

fn impossible(id: &str) -> String {
    item(id, "echo bad >src/$GREENLIT_ITEM", &[])
}

#[test]
fn rounds_run_in_order_to_a_pull_request_that_waits_for_the_person() {
    let board = local();
    let main = board.tip("main");
    let first = [
        item(
            "b",
            "cp src/a src/b",
            &["after: a", "check: `grep -q ok src/b`"],
        ),
        plain("a", &[]),
        "- [x] old: Done\n".into(),
    ];
    board.sign_plan(
        "parallel: 2",
        &[&first, &[item("c", "cp src/b src/c", &[])]],
    );
    let done = board.project(&["run", &board.plan]).stands(
        0,
        "complete: b merged, a merged, old skipped | complete: c merged",
    );

    assert_eq!(
        (board.sources(), board.tip("main"), board.told()),
        ("a b c list".into(), main, "1 complete, 2 complete".into())
    );
    assert_eq!(
        [&board.item("a")["guard"], &board.item("b")["guard"]],
        ["guarded against regressions only", "guarded by its check"]
    );
    assert_eq!(
        board.sh("git status --porcelain; ls -A | grep -c worktrees || true"),
        "0"
    );
    let approve = format!("greenlit accept {}", text(&done["task"]));
    assert_eq!(
        [&done["taskStatus"], &done["next"]["command"]],
        ["awaiting_owner", &approve]
    );
    assert_eq!(
        board
            .greenlit(&["inbox", "--json"])
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|one| text(&one["command"]))
            .collect::<Vec<_>>(),
        [&approve]
    );

    let runs = board.greenlit(&["runs", "--json"]).json();
    board.project(&["run"]).exits(0);
    assert_eq!(
        (
            board.greenlit(&["runs", "--json"]).json(),
            board.digests().len()
        ),
        (runs, 2)
    );
    board
        .task(&["approve", text(&done["task"])])
        .is("completed");
    assert_eq!(
        (
            board.file("main", "src/c"),
            &board.project(&["next"]).json()["command"]
        ),
        ("ok".into(), &json!(""))
    );
    board.greenlit(&["verify", &board.tip("main")]).exits(0);
}

#[test]
fn no_more_items_run_at_once_than_the_plan_allows() {
    let board = local();
    board.sign_plan("parallel: 2", &[&["a", "b", "c"].map(waiting)]);
    let running = board.start_project(&["run"]);
    board.wait_for_workers(&["a", "b"]);
    board
        .project(&["status"])
        .stands(0, "running: a running, b running, c ready");
    board.project(&["run"]).exits(2).says("running already");
    board.release(&["b"]);
    board.wait_for_workers(&["a", "c"]);
    board.release(&["a", "c"]);
    running
        .wait()
        .stands(0, "complete: a merged, b merged, c merged");
}

#[test]
fn an_item_counts_only_if_it_changes_something_and_passes_its_check() {
    let board = local();
    let test = |id: &str, body: &str| {
        item(
            id,
            &format!("echo ok >src/{id}; echo '{body}' >tests/{id}.sh"),
            &[&format!("check: `sh tests/{id}.sh`")],
        )
    };
    let items = [
        item("idle", "echo All done", &[]),
        plain("wrong", &["check: `grep -q 42 src/wrong`"]),
        test("empty", "true"),
        test("real", "grep -q ok src/real"),
    ];
    let signed = board.sign_plan("parallel: 2", &[&items]);
    signed.says("check, as a new test: sh tests/real.sh");
    board.project(&["run"]).stands(
        1,
        "partially-complete: idle failed, wrong failed, empty failed, real merged",
    );
    assert_eq!(board.sources(), "list real");
}

#[test]
fn a_later_item_cannot_weaken_the_test_of_an_earlier_one() {
    let board = local();
    let first = item(
        "a",
        "echo a >src/a; echo 'grep -q a src/a' >tests/a.sh",
        &["check: `sh tests/a.sh`"],
    );
    board.sign_plan(
        "",
        &[
            &[first],
            &[item("b", "echo b >src/a; echo true >tests/a.sh", &[])],
        ],
    );
    let stopped = board
        .project(&["run"])
        .stands(1, "complete: a merged | failed: b failed");
    assert!(
        text(&stopped["next"]["what"]).contains("needs your review"),
        "{stopped}"
    );
}

#[test]
fn a_partial_round_waits_until_it_is_accepted_with_a_reason() {
    let board = local();
    board.sign_plan(
        "",
        &[
            &[plain("a", &[]), impossible("b")],
            &[plain("c", &[]), plain("d", &["after: b"])],
        ],
    );
    let waits = "partially-complete: a merged, b failed | pending: c pending, d waiting";
    for _ in 0..2 {
        assert_eq!(
            board.project(&["run"]).stands(1, waits)["next"]["command"],
            "greenlit project accept-partial p -m REASON"
        );
    }
    board
        .project(&["accept-partial"])
        .exits(2)
        .says("needs a reason");
    board
        .project(&["accept-partial", "--reason", "It can wait"])
        .stands(0, waits);
    board.project(&["run"]).stands(
        1,
        "partially-complete: a merged, b failed | partially-complete: c merged, d waiting",
    );

    board.project(&["skip", "B"]).exits(0);
    let done = board.project(&["run"]).stands(
        0,
        "complete: a merged, b skipped | complete: c merged, d merged",
    );
    assert_eq!(
        [&done["decisions"][0]["reason"], &done["taskStatus"]],
        ["It can wait", "awaiting_owner"]
    );
    assert_eq!(
        board.told(),
        "1 partially-complete, 2 partially-complete, 2 complete"
    );
}

#[test]
fn under_continue_only_those_that_depend_on_the_failed_item_wait_and_a_retry_frees_them() {
    let board = local();
    board.sign_plan(
        "onPartial: continue",
        &[
            &[impossible("b")],
            &[plain("c", &[]), plain("d", &["after: b"])],
        ],
    );
    let short = board.project(&["run"]).stands(
        1,
        "failed: b failed | partially-complete: c merged, d waiting",
    );
    assert_eq!(short["taskStatus"], "awaiting_owner");
    assert!(
        board
            .sh("cat ../state/tasks/*/pulls.json")
            .contains("not in it\\n\\n- **b**")
    );

    board
        .project(&["retry", "p", "b", "-m", "DO: echo ok >src/b"])
        .exits(0);
    let done = board
        .project(&["run"])
        .stands(0, "complete: b merged | complete: c merged, d merged");
    assert_eq!(
        (&done["pr"], &done["taskStatus"], board.sources()),
        (&short["pr"], &short["taskStatus"], "b c d list".into())
    );
}

#[test]
fn three_crashes_fail_an_item_and_a_restart_does_not_reset_the_count() {
    let board = local();
    board.set_job(json!({ "maxAttempts": 10 }));
    board.sign_plan(
        "",
        &[&[item("a", "echo Segmentation fault; exit 139", &[])]],
    );
    for crashes in 1..3 {
        let dying = board.start_project(&["run"]);
        wait_until("the worker has crashed", || {
            board.events("ended").len() >= crashes
        });
        dying.signal(Signal::KILL);
        dying.wait();
    }
    board
        .project(&["run"])
        .says("crashed 3 times")
        .stands(1, "failed: a failed");
    assert_eq!(board.events("ended").len(), 3);
    assert_eq!(board.told(), "1 failed");
}

#[test]
fn the_budget_holds_across_items_until_a_person_raises_it() {
    let board = local();
    let rounds: &[&[String]] = &[&["a", "b", "c"].map(|id| plain(id, &[]))];
    board.sign_plan("budgetUsd: 2\nparallel: 3", rounds);
    for _ in 0..2 {
        let spent = board
            .project(&["run"])
            .says("Raise `budgetUsd`")
            .exits(1)
            .json();
        assert_eq!(
            [&spent["rounds"][0]["status"], &spent["error"]],
            ["halted", "CAP_HALT"]
        );
        assert_eq!(
            board
                .greenlit(&["runs", "--json"])
                .json()
                .as_array()
                .unwrap()
                .len(),
            2
        );
        assert_eq!(board.sources().split(' ').count(), 3);
    }
    assert_eq!(board.told(), "1 halted");
    board.sign_plan("budgetUsd: 3\nparallel: 3", rounds);
    board
        .project(&["run"])
        .stands(0, "complete: a merged, b merged, c merged");
}

#[test]
fn rounds_advance_at_most_two_past_the_last_ack() {
    let board = local();
    let rounds = ["a", "b", "c", "d", "e", "f"].map(|id| [plain(id, &[])]);
    board.sign_plan("", &rounds.each_ref().map(|round| &round[..]));
    for merged in ["a b c list", "a b c d e list"] {
        assert_eq!(
            board.project(&["run"]).exits(0).json()["next"]["command"],
            "greenlit project ack p"
        );
        assert_eq!(board.sources(), merged);
        board.project(&["ack"]).exits(0);
    }
    assert_eq!(
        board.project(&["run"]).exits(0).json()["taskStatus"],
        "awaiting_owner"
    );
}

#[test]
fn the_next_round_is_not_started_before_it_is_due() {
    let board = local();
    let rounds: &[&[String]] = &[&[plain("a", &[])], &[plain("b", &[])], &[plain("c", &[])]];
    board.sign_plan("# autoAdvance has its default", rounds);
    for _ in 0..2 {
        board.project(&["run"]).says("Round 2 is due at").stands(
            0,
            "complete: a merged | pending: b pending | pending: c pending",
        );
    }
    board.project(&["run", "--now"]).stands(
        0,
        "complete: a merged | complete: b merged | pending: c pending",
    );

    let staying = board.start_project(&["run", "--stay"]);
    wait_until("it is waiting", || board.standing()["running"] == true);
    board.sign_plan("autoAdvance: 1s", rounds);
    staying.wait().stands(
        0,
        "complete: a merged | complete: b merged | complete: c merged",
    );
}

#[test]
fn an_item_that_fails_on_a_suite_that_was_red_before_says_so() {
    let board = local();
    board.commit(&[("src/old", "bad\n")]);
    board.sign_plan("", &[&[plain("a", &[])]]);
    board
        .project(&["run"])
        .says("`suite` was red before it began")
        .stands(1, "failed: a failed");
}
