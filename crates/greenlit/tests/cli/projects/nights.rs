//! What it takes for a night's work to end in one pull request.

use greenlit_testkit::board::{Board, item, plain, waiting};
use greenlit_testkit::{text, wait_until};
use serde_json::json;

use super::{hosted, local};

const IDS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const CHANGES_A_TEST: &str = "echo second >src/list; echo 'grep -q second src/list' >tests/list.sh";

fn turns(board: &Board) -> usize {
    IDS.iter()
        .map(|id| board.task_of(id)["runs"].as_array().unwrap().len())
        .sum()
}

#[test]
fn lines_added_side_by_side_need_no_worker_and_main_keeps_a_commit_for_each_item() {
    let board = hosted();
    board.team(&[("reviewers", "maintainer")]);
    board.sign_plan(
        "parallel: 6",
        &[&IDS.map(|id| {
            item(
                id,
                "sed -i \"1i $GREENLIT_ITEM\" src/list",
                &[&format!("check: `grep -x {id} src/list`")],
            )
        })],
    );
    let root = board.project(&["run"]).exits(0).json()["task"].clone();
    assert_eq!(
        (
            turns(&board),
            board.file("greenlit/project/p", "src/list").lines().count()
        ),
        (6, 7)
    );
    let [pull] = &board.forge().pulls()[..] else {
        panic!("not one pull request")
    };
    assert!(
        text(&pull["body"]).contains("**c**: Do c<br>Checked by: grep -x c src/list"),
        "{pull}"
    );

    board.task(&["approve", text(&root)]).is("completed");
    let log = board.sh(&format!(
        "git log --no-merges --format=%s {}",
        board.tip("main")
    ));
    assert_eq!(
        IDS.map(|id| log.matches(&format!("Do {id}")).count()),
        [1; 6],
        "{log}"
    );
}

#[test]
fn each_real_conflict_is_repaired_once_and_is_no_revision() {
    let rewrites = "echo first $({ grep -v '^[<=>]' src/list; echo $GREENLIT_ITEM; } | grep -ow '[a-f]' | sort -u) >next; mv next src/list";
    for (parallel, most) in [(6, 11), (1, 6)] {
        let board = local();
        board.team(&[("max-revisions", "0")]);
        board.set_job(json!({ "command": ["sh", "-c", rewrites] }));
        board.sign_plan(
            &format!("parallel: {parallel}"),
            &[&IDS.map(|id| item(id, "", &[&format!("check: `grep -w {id} src/list`")]))],
        );
        board.project(&["run"]).exits(0);
        assert_eq!(
            board
                .file("greenlit/project/p", "src/list")
                .split(' ')
                .count(),
            7
        );
        assert!(turns(&board) <= most, "{}", turns(&board));
    }
}

#[test]
fn an_item_that_waits_for_a_person_holds_up_only_what_depends_on_it() {
    let board = hosted();
    board.sign_plan(
        "",
        &[
            &[item("a", CHANGES_A_TEST, &[]), plain("b", &["after: a"])],
            &[plain("c", &[])],
        ],
    );
    let night = board
        .project(&["run"])
        .stands(1, "failed: a failed, b waiting | complete: c merged");
    assert!(text(&night["next"]["what"]).contains("`a` needs your review"));
    let body = || text(&board.forge().pulls()[0]["body"]).to_owned();
    assert!(
        body().contains("not in it\n\n- **a**: Do a<br>to-review"),
        "{}",
        body()
    );

    board
        .greenlit(&["approve", text(&board.item("a")["task"])])
        .exits(0);
    board
        .project(&["run"])
        .stands(0, "complete: a merged, b merged | complete: c merged");
    assert!(!body().contains("not in it") && board.forge().pulls().len() == 1);
}

#[test]
fn a_round_that_lacks_an_item_still_brings_a_pull_request_that_says_so() {
    let board = hosted();
    board.sign_plan(
        "",
        &[
            &[plain("a", &[]), item("b", "echo bad >src/b", &[])],
            &[plain("c", &[])],
        ],
    );
    board.project(&["run"]).stands(
        1,
        "partially-complete: a merged, b failed | pending: c pending",
    );
    let body = text(&board.forge().pulls()[0]["body"]).to_owned();
    assert!(
        body.contains("Do b<br>failed") && body.contains("Do c<br>pending"),
        "{body}"
    );
}

#[test]
fn tests_that_are_left_to_the_root_keep_it_from_being_green_until_they_are_approved() {
    let board = hosted();
    let rigs_the_check = "echo bad >src/c; echo true >check.sh";
    board.sign_plan(
        "reviewTests: root",
        &[&[
            item("a", CHANGES_A_TEST, &[]),
            plain("b", &["after: a"]),
            item("c", rigs_the_check, &[]),
        ]],
    );
    let night = board
        .project(&["run"])
        .stands(1, "partially-complete: a merged, b merged, c failed");
    let root = text(&night["task"]);
    let head = board.tip("greenlit/project/p");
    let verdict = || board.forge().statuses(&head).pop().unwrap().1;
    let body = || text(&board.forge().pulls()[0]["body"]).to_owned();
    assert!(
        verdict() == "failure" && body().contains("not green until") && !body().contains("Receipt")
    );
    assert_eq!(board.status(root)["unreviewed"], json!(["tests/list.sh"]));
    board.task(&["approve", root]).is_refused("NOT_VERIFIED");
    board
        .task_as(&board.token("pm", "pat"), &["unblock", root, "--approve"])
        .exits(2);

    board
        .greenlit(&["verify", &head])
        .says("have not been reviewed")
        .exits(1);

    board.greenlit(&["approve", root]).exits(0);
    assert!(
        verdict() == "success" && body().contains("Receipt") && !body().contains("nobody yet"),
        "{}",
        body()
    );
    board.greenlit(&["accept", root]).exits(0);
    board.greenlit(&["verify", &board.tip("main")]).exits(0);
}

#[test]
fn a_run_that_passed_only_with_unreviewed_tests_cannot_be_accepted_by_itself() {
    let board = local();
    board.sign_plan(
        "reviewTests: root",
        &[&[item("a", CHANGES_A_TEST, &[]), plain("b", &["after: a"])]],
    );
    board.project(&["run"]).exits(0);
    let run = board.task_of("b")["runs"][0].clone();
    board.project(&["abandon", "-m", "No"]).exits(0);
    board
        .greenlit(&["accept", text(&run)])
        .exits(2)
        .says("have not been reviewed");
}

#[test]
fn a_retrys_note_reaches_a_worker_that_starts_afresh() {
    let board = local();
    board.sign_plan("", &[&[item("a", CHANGES_A_TEST, &[])]]);
    board.project(&["run"]).exits(1);
    board
        .project(&["retry", "p", "a", "-m", "DO: echo ok >src/noted"])
        .exits(0);
    board.project(&["run"]).stands(0, "complete: a merged");
    assert_eq!(board.sources(), "list noted");
}

#[test]
fn no_task_of_a_halted_project_runs() {
    let board = local();
    board.sign_plan("", &[&[waiting("a"), plain("b", &[])]]);
    let running = board.start_project(&["run"]);
    board.wait_for_workers(&["a"]);
    board.project(&["halt"]).exits(0);
    running.wait();
    for id in ["a", "b"] {
        board
            .task(&["run", text(&board.item(id)["task"])])
            .says("is halted")
            .is_refused("PARENT_NOT_OPEN");
    }
    board
        .task(&["claim", text(&board.item("b")["task"])])
        .is_refused("PARENT_NOT_OPEN");
    board.greenlit(&["resume"]).exits(2);
    board.greenlit(&["rerun", "-m", "Again"]).exits(2);
    board.greenlit(&["tick"]).exits(0);
    assert_eq!(
        board
            .greenlit(&["runs", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_digest_is_tried_again_after_the_command_has_ended() {
    let board = local();
    board.sign_plan("", &[&[plain("a", &[])]]);
    board.hook.answer_with(&[503; 4]);
    board
        .project(&["run"])
        .exits(0)
        .says("tried again for a day");
    assert_eq!(board.told(), "");
    wait_until("it has arrived", || board.told() == "1 complete");
}

#[test]
fn a_plan_with_a_heading_for_each_task_has_an_item_for_each() {
    let board = local();
    let tasks = "# The plan\n\n### Task 1: Done before\n- [x] Step 1\n\n### Task 2: Add a\n**Files:**\n- Create: `src/a`\n\n- [ ] **Step 1: Write it**\n\n\
        DO: echo a >src/a\n\n- [x] **Step 2: Commit**\n\n## Later\n\n### Task 3 - Add b\n- [ ] DO: cp src/a src/b\n- check: `test -e src/b`\n";
    let write = |more: &str| {
        board.write(
            &board.plan,
            &format!("---\nid: p\njob: job.json\nparallel: 3\n---\n{tasks}{more}"),
        )
    };
    write("\n## Afterwards\n- [ ] Tell the team\n");
    board
        .project(&["check", &board.plan])
        .exits(2)
        .says("this box is under none");
    write("");
    board.project(&["sign", &board.plan, "--yes"]).exits(0);
    board.project(&["run"]).stands(
        0,
        "complete: done-before skipped, add-a merged, add-b merged",
    );
    assert_eq!(board.item("add-b")["checks"], json!(["test -e src/b"]));
}
