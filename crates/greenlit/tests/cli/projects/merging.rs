//! The merge queue, a pull request for each item, and work that is lost from its branch.

use greenlit_testkit::board::{Board, item, plain};
use greenlit_testkit::{text, wait_until};
use serde_json::json;

use super::{hosted, local};

/// Runs these items as one round, with the first one's merge held up until all the others wait in
/// the queue.
fn queue_behind_the_first(board: &Board, items: &[String]) -> greenlit_testkit::Done {
    board.sign_plan("parallel: 8", &[items]);
    let hold = board.forge().hold_next_push("greenlit/project/p");
    let running = board.start_project(&["run"]);
    hold.wait();
    board.release(&["go"]);
    let queued = || {
        board.project(&["list"]).json()[0]["rounds"]
            .to_string()
            .matches("\"queued\"")
            .count()
    };
    wait_until("all are queued", || queued() == items.len());
    drop(hold);
    running.wait()
}

fn behind(id: &str, line: &str) -> String {
    item(
        id,
        &format!("until [ -e \"$LATCH/go\" ]; do sleep 0.05; done; {line}"),
        &[],
    )
}

#[test]
fn items_that_are_ready_together_are_gated_as_one_tree() {
    let board = hosted();
    let [b, c, d, e] = ["b", "c", "d", "e"].map(|id| behind(id, "echo ok >src/$GREENLIT_ITEM"));
    queue_behind_the_first(&board, &[plain("a", &[]), b, c, d, e]).exits(0);
    assert_eq!(board.sources(), "a b c d e list");
    // The last to arrive can miss the batch.
    let batches = ["b", "c", "d", "e"].map(|id| board.task_of(id)["landed"]["batch"].clone());
    let batch = batches.iter().find(|batch| batch.is_string()).unwrap();
    assert!(batches.iter().filter(|other| *other == batch).count() > 1);
    board.greenlit(&["verify", text(batch)]).exits(0);
    assert_eq!(
        board
            .forge()
            .pulls()
            .iter()
            .filter(|pull| pull["state"] == "open")
            .count(),
        1
    );
}

#[test]
fn a_red_batch_is_halved_and_only_the_item_at_fault_goes_back_to_its_worker() {
    let board = hosted();
    let items = [
        plain("left", &[]),
        behind("b", "echo ok >src/b"),
        behind("right", "echo ok >src/right"),
        behind("c", "echo ok >src/c"),
        behind("d", "echo ok >src/d"),
    ];
    queue_behind_the_first(&board, &items).exits(0);
    assert_eq!(board.sources(), "b c d left list middle");
    assert_eq!(
        ["left", "b", "right", "c", "d"]
            .map(|id| board.task_of(id)["runs"].as_array().unwrap().len()),
        [1, 1, 2, 1, 1]
    );
    // No commit that the branch has pointed at had both.
    let both = "for commit in $(git rev-list --first-parent FETCH_HEAD); do git ls-tree --name-only $commit:src; done | grep -c right || true";
    assert_eq!(
        (board.tip("greenlit/project/p").len(), board.sh(both)),
        (40, "0".into())
    );
}

#[test]
fn a_conflict_goes_back_to_its_worker() {
    let board = hosted();
    let items = [
        item("a", "echo first a >src/list", &[]),
        behind("b", "echo first b >src/list"),
        behind("c", "echo ok >src/c"),
    ];
    queue_behind_the_first(&board, &items)
        .says("b: sent back")
        .stands(0, "complete: a merged, b merged, c merged");
    assert_eq!(
        board.file("greenlit/project/p", "src/list"),
        "first b\nfirst a"
    );
}

#[test]
fn a_reverted_item_stops_the_advance_until_it_is_done_again() {
    let board = local();
    board.sign_plan(
        "autoAdvance: off\nonPartial: continue",
        &[&["a", "b"].map(|id| plain(id, &[])), &[plain("c", &[])]],
    );
    board.project(&["run"]).exits(0);
    // A later edit of an item's file is no loss of it.
    board.push("greenlit/project/p", "echo more >>src/b");
    board.push(
        "greenlit/project/p",
        &format!("git revert --no-edit {}", text(&board.item("a")["commit"])),
    );

    let stopped = board.project(&["run"]).says("has been reverted").stands(
        1,
        "partially-complete: a regressed, b merged | pending: c pending",
    );
    assert_eq!(
        (text(&stopped["next"]["command"]), board.told()),
        (
            "greenlit project retry p a",
            "1 complete, 1 partially-complete".into()
        )
    );
    board.project(&["retry"]).exits(0);
    board
        .project(&["run"])
        .stands(0, "complete: a merged, b merged | pending: c pending");
    assert_eq!(board.sources(), "a b list");
}

#[test]
fn an_item_that_is_rewritten_away_has_regressed_and_is_back_when_its_commit_is() {
    let board = local();
    board.sign_plan("", &[&[plain("a", &[]), plain("b", &["after: a"])]]);
    let root = board.project(&["run"]).exits(0).json()["task"].clone();
    let tip = board.tip("greenlit/project/p");
    board.sh(&format!(
        "git branch -f greenlit/project/p {}",
        text(&board.item("a")["commit"])
    ));
    board
        .project(&["status"])
        .says("was rewritten")
        .stands(0, "partially-complete: a merged, b regressed");
    board.sh(&format!("git branch -f greenlit/project/p {tip}"));
    board
        .project(&["status"])
        .stands(0, "complete: a merged, b merged");
    board.project(&["run"]).exits(0);
    board
        .task(&["status", text(&root), "--diff"])
        .is("awaiting_owner");
    board.task(&["approve", text(&root)]).is("completed");
}

#[test]
fn under_pr_per_item_each_has_its_own_and_starts_from_what_it_depends_on() {
    let board = hosted();
    let main = board.tip("main");
    let items = [
        plain("a", &[]),
        item("b", "cp src/a src/b; echo edited >src/a", &["after: a"]),
        plain("c", &["after: b"]),
    ];
    board.sign_plan("deliver: pr-per-item\nparallel: 2", &[&items]);
    let done = board
        .project(&["run"])
        .stands(0, "complete: a pr-open, b pr-open, c pr-open");
    assert_eq!(
        (&done["branch"], board.tip("main"), board.told()),
        (&json!(null), main, "1 complete".into())
    );
    assert!(
        board
            .forge()
            .pulls()
            .iter()
            .all(|pull| pull["base"] == "main" && pull["state"] == "open")
    );

    for id in ["a", "b"] {
        board
            .task(&["approve", text(&board.item(id)["task"])])
            .is("completed");
    }
    board.forge().close_by_hand(3);
    board
        .project(&["status"])
        .stands(0, "partially-complete: a merged, b merged, c regressed");
    assert_eq!(board.file("main", "src/b"), "ok");
}

#[test]
fn resolving_a_conflict_cannot_erase_what_the_other_item_is_checked_for() {
    let board = hosted();
    board.set_job(json!({ "command": ["sh", "-c", "[ $GREENLIT_ITEM = a ] || until [ -e \"$LATCH/go\" ]; do sleep 0.05; done; echo first $GREENLIT_ITEM >src/list"] }));
    let items = ["a", "b"].map(|id| item(id, "", &[&format!("check: `grep -w {id} src/list`")]));
    queue_behind_the_first(&board, &items)
        .says("item-a")
        .stands(1, "partially-complete: a merged, b failed");
    assert_eq!(board.file("greenlit/project/p", "src/list"), "first a");
}

#[test]
fn a_root_that_would_lose_an_item_to_the_main_line_blocks_and_says_so() {
    let board = local();
    board.set_job(json!({ "command": ["sh", "-c", "echo first ${GREENLIT_ITEM:-main} >src/list; echo ok >src/other"] }));
    board.sign_plan("", &[&[item("a", "", &["check: `grep -w a src/list`"])]]);
    let root = board.project(&["run"]).exits(0).json()["task"].clone();
    board.commit(&[("src/list", "first main\n")]);
    board
        .task(&["approve", text(&root)])
        .is_set_back("needs_revision");
    for _ in 0..2 {
        assert_eq!(
            board.project(&["run"]).exits(1).json()["taskStatus"],
            "blocked"
        );
    }
    assert_eq!(board.told(), "1 complete, 1 halted");
}

#[test]
fn a_later_item_may_undo_an_earlier_one() {
    let board = local();
    let undo = |id, what: &str, more| item(id, &format!("rm src/{what}"), more);
    let first = [
        plain("shim", &[]),
        plain("prop", &[]),
        plain("kept", &[]),
        undo("unprop", "prop", &["after: prop"]),
    ];
    board.sign_plan("", &[&first, &[undo("unshim", "shim", &[])]]);
    board.project(&["run"]).exits(0);
    assert_eq!(
        (board.sources(), board.told()),
        ("kept list".into(), "1 complete, 2 complete".into())
    );
}

#[test]
fn the_items_of_a_deleted_branch_have_regressed_and_can_be_done_again() {
    let board = local();
    board.sign_plan("", &[&[plain("a", &[])]]);
    board.project(&["run"]).exits(0);
    board.sh("git branch -D greenlit/project/p");
    board
        .project(&["status"])
        .says("is gone")
        .stands(0, "failed: a regressed");
    board.project(&["retry"]).exits(0);
    assert_eq!(
        board.project(&["run"]).stands(0, "complete: a merged")["taskStatus"],
        "awaiting_owner"
    );
    assert_eq!(board.sources(), "a list");
}

#[test]
fn a_stacked_pull_request_never_brings_in_work_that_was_not_approved() {
    let board = local();
    board.sign_plan(
        "deliver: pr-per-item",
        &[&[plain("a", &[]), plain("b", &["after: a"])]],
    );
    board.project(&["run"]).exits(0);
    let approve = || board.task(&["approve", text(&board.item("b")["task"])]);
    approve().is_refused("DEPENDENCIES_OPEN");
    board
        .task(&["cancel", text(&board.item("a")["task"]), "-m", "No"])
        .exits(0);
    approve().is_refused("DEPENDENCIES_OPEN");
    board.project(&["skip", "a"]).exits(0);
    assert_eq!(
        board.project(&["next"]).json()["command"],
        "greenlit project retry p b"
    );
    board.project(&["retry"]).exits(0);
    board
        .project(&["run"])
        .stands(0, "complete: a skipped, b pr-open");
    approve().is("completed");
    assert_eq!(board.sh("ls src | tr '\\n' ' '"), "b list");
}

/// The worker of `b` waits for `go`, and each keeps only its own line, also in a conflict.
const KEEPS_ITS_OWN: &str = "[ $GREENLIT_ITEM = a ] || until [ -e \"$LATCH/go\" ]; do sleep 0.05; done; \
    if grep -q LOST && [ -e \"$LATCH/listens\" ]; then echo a >>src/list; else echo first of $GREENLIT_ITEM >src/list; fi";

fn approve_the_loss(board: &Board, id: &str) {
    board
        .task(&["unblock", text(&board.item(id)["task"]), "--approve"])
        .exits(0);
}

#[test]
fn a_resolution_that_drops_an_item_with_no_check_waits_for_the_owner() {
    let board = hosted();
    board.set_job(json!({ "command": ["sh", "-c", KEEPS_ITS_OWN] }));
    queue_behind_the_first(&board, &["a", "b"].map(|id| item(id, "", &[])))
        .says("drops one side's work in src/list")
        .stands(1, "partially-complete: a merged, b failed");
    assert_eq!(board.file("greenlit/project/p", "src/list"), "first of a");
    assert!(text(&board.task_of("b")["review"]).contains("+first of a"));
    approve_the_loss(&board, "b");
    assert_eq!(
        board
            .project(&["run"])
            .stands(0, "complete: a merged, b merged")["taskStatus"],
        "awaiting_owner"
    );
}

#[test]
fn a_worker_that_puts_dropped_work_back_needs_nobody() {
    let board = hosted();
    board.set_job(json!({ "command": ["sh", "-c", KEEPS_ITS_OWN] }));
    board.release(&["listens"]);
    queue_behind_the_first(&board, &["a", "b"].map(|id| item(id, "", &[])))
        .stands(0, "complete: a merged, b merged");
    assert_eq!(
        board.file("greenlit/project/p", "src/list"),
        "first of b\na"
    );
}

#[test]
fn an_item_that_writes_over_one_that_it_does_not_come_after_waits_for_the_owner() {
    let board = local();
    board.sign_plan(
        "",
        &[&[
            plain("a", &[]),
            plain("c", &[]),
            item("b", "echo other >src/a", &["after: c"]),
        ]],
    );
    board
        .project(&["run"])
        .says("the item `a`")
        .stands(1, "partially-complete: a merged, c merged, b failed");
}

#[test]
fn a_merged_items_check_holds_for_later_rounds_until_the_owner_lets_it_go() {
    let board = local();
    let later = [
        item("unshim", "rm -f src/shim", &[]),
        plain("c", &["after: unshim"]),
    ];
    board.sign_plan(
        "",
        &[&[plain("shim", &["check: `test -e src/shim`"])], &later],
    );
    board.project(&["run"]).says("item-shim").stands(
        1,
        "complete: shim merged | failed: unshim failed, c waiting",
    );
    assert_eq!(board.sources(), "list shim");
    approve_the_loss(&board, "unshim");
    let done = board.project(&["run"]).stands(
        0,
        "complete: shim merged | complete: unshim merged, c merged",
    );
    assert_eq!(
        (text(&done["taskStatus"]), &*board.sources()),
        ("awaiting_owner", "c list")
    );
}

#[test]
fn a_check_that_a_push_has_broken_stops_the_root_and_no_later_item() {
    let board = local();
    board.sign_plan(
        "autoAdvance: off",
        &[
            &[plain("a", &["check: `grep -x ok src/a`"])],
            &[plain("b", &[])],
        ],
    );
    board.project(&["run"]).exits(0);
    board.push("greenlit/project/p", "echo broken >src/a");
    let stopped = board
        .project(&["run"])
        .says("item-a")
        .stands(1, "complete: a merged | complete: b merged");
    assert_eq!(stopped["taskStatus"], "blocked");
}

#[test]
fn an_items_new_test_stays_in_force_although_the_close_does_not_run_it() {
    let board = local();
    let tested = item(
        "a",
        "echo ok >src/a; mkdir -p spec; echo 'grep -x ok src/a' >spec/a_test.sh",
        &["new-tests: `sh spec/a_test.sh`"],
    );
    board.sign_plan(
        "",
        &[
            &[tested],
            &[plain("b", &[]), item("c", "echo changed >src/a", &[])],
        ],
    );
    board.project(&["run"]).stands(
        1,
        "complete: a merged | partially-complete: b merged, c failed",
    );
    assert_eq!(board.file("greenlit/project/p", "src/a"), "ok");
}
