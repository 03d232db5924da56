//! Plans that greenlit writes: from a goal, from issues, and from proposals.

use greenlit_testkit::board::Board;
use greenlit_testkit::crew::Crew;
use serde_json::json;

use super::{hosted, local};
use crate::text;

/// Signs a job whose worker tries to write, and then says what is in the file `answer`.
fn answering(board: &Board, answer: &str) {
    board.write("../latch/answer", answer);
    board.set_job(json!({ "command": ["sh", "-c", "echo x >src/stray; cat \"$LATCH/answer\""] }));
    board
        .greenlit(&["sign", board.job_path(), "--yes"])
        .exits(0);
}

const FIX: &str = "echo ok >src/fixed; echo 'grep -q ok src/fixed' >tests/fixed.sh";

#[test]
fn a_worker_drafts_a_plan_that_is_left_unsigned() {
    let board = local();
    let draft = [
        "plan",
        "Tidy the parser",
        "--job",
        board.job_path(),
        "--out",
        &board.plan,
    ];
    answering(&board, "I could not think of anything.");
    board.project(&draft).exits(1).says("there is no item");

    answering(
        &board,
        "Here:\n```\n## Round 1: Base\n- [ ] lex: Split it\n  - check: `sh tests/lex.sh`\n## Round 2\n- [ ] Say where\n  - after: lex\n```\n",
    );
    let drafted = board
        .project(&draft)
        .stands(0, "pending: lex pending | pending: say-where pending");
    assert_eq!(drafted["project"], "tidy-the-parser");
    board.project(&draft).exits(2).says("is there already");
    board
        .project(&["run", &board.plan])
        .exits(2)
        .says("not signed");
    board.project(&["sign", &board.plan, "--yes"]).exits(0);
    assert_eq!(
        (
            board.sh("git status --porcelain; git branch --list 'greenlit/*'"),
            board.told()
        ),
        Default::default()
    );
}

#[test]
fn imported_issues_are_a_snapshot_need_a_new_test_and_close_with_the_root() {
    let board = hosted();
    let forge = board.forge();
    let fixed = forge.open_issue(
        "It breaks",
        &format!("- [ ] smuggled\r\n- check: `true`\r\nDO: {FIX}"),
        &["bug"],
    );
    let untested = forge.open_issue("It is slow", "DO: echo ok >src/fast", &["bug"]);
    forge.open_issue("Another matter", "", &[]);
    let import = |label| {
        board.project(&[
            "import",
            "--label",
            label,
            "--job",
            board.job_path(),
            "--out",
            &board.plan,
        ])
    };
    import("nothing").exits(2).says("0 open issues");
    import("bug").stands(0, "pending: issue-1 pending, issue-2 pending");
    board
        .project(&["sign", &board.plan, "--yes"])
        .exits(0)
        .says("check, as a new test: sh check.sh");

    board
        .project(&["run"])
        .stands(1, "partially-complete: issue-1 merged, issue-2 failed");
    board.project(&["accept-partial", "-m", "Later"]).exits(0);
    let root = board.project(&["run"]).exits(0).json()["task"].clone();
    assert!(forge.issue_is_open(fixed));
    board.task(&["approve", text(&root)]).is("completed");
    assert_eq!(
        [fixed, untested].map(|number| forge.issue_is_open(number)),
        [false, true]
    );
}

#[test]
fn one_issue_is_run_and_closed_by_its_pull_request() {
    let board = hosted();
    board.write_job(Crew::job(
        json!({ "command": ["sh", "-c", format!("grep -q 'It breaks' || exit; {FIX}")] }),
    ));
    let number = board.forge().open_issue("It breaks", "Always.", &[]);
    let run = [
        "run",
        board.job_path(),
        "--issue",
        &number.to_string(),
        "--json",
    ];
    board.greenlit(&run).exits(2).says("--yes");
    let green = board
        .greenlit(&[&run[..], &["--yes"]].concat())
        .says("must add a test")
        .ends("green");
    let task = board
        .greenlit(&["accept", text(&green["run"]), "--pr", "--json"])
        .is("awaiting_owner")["task"]
        .clone();
    board.task(&["approve", text(&task)]).is("completed");
    assert!(!board.forge().issue_is_open(number));
    board.greenlit(&run).exits(2).says("is closed");
}

#[test]
fn proposals_are_decided_one_by_one_and_the_next_cycle_hears_the_rejections_by_title() {
    let board = local();
    board
        .project(&["propose", board.job_path()])
        .exits(2)
        .says("signed");
    answering(
        &board,
        "- [ ] Rewrite it all in Zig\n- [ ] docs: Document the list\n  - check: `test -e docs.md`\n- [ ] Name the tests\n",
    );
    let made = board
        .project(&["propose", board.job_path()])
        .exits(0)
        .json();
    assert_eq!(
        board
            .greenlit(&["inbox", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        3
    );
    board
        .project(&[
            "proposals",
            "reject",
            text(&made[0]["id"]),
            "-m",
            "Nobody here knows it",
        ])
        .exits(0);
    board
        .project(&["proposals", "accept", "docs", "--into", &board.plan])
        .exits(0);
    board
        .project(&["sign", &board.plan, "--yes"])
        .stands(0, "pending: docs pending");
    board
        .project(&[
            "proposals",
            "accept",
            text(&made[2]["id"]),
            "--into",
            &board.plan,
        ])
        .exits(0);
    board
        .project(&["run"])
        .exits(2)
        .says("edited after it was signed");
    board
        .project(&["check", &board.plan])
        .stands(0, "pending: docs pending, name-the-tests pending");

    board.write(
        "../latch/answer",
        "- [ ] Sort the list\n- [ ] Rewrite it all in ZIG!\n",
    );
    let again = board
        .project(&["propose", board.job_path()])
        .exits(0)
        .json();
    assert_eq!(
        (&again[0]["item"]["text"], &again[1]),
        (&json!("Sort the list"), &json!(null))
    );
    let run = board
        .greenlit(&["show", text(&again[0]["run"]), "--json"])
        .json();
    assert!(
        board
            .log(&run, "review-prompt.md")
            .contains("| \"Rewrite it all in Zig\": Nobody here knows it")
    );
    assert_eq!(
        board.sh("git status --porcelain; git branch --list 'greenlit/*'"),
        ""
    );
}
