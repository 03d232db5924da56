//! A night's work and a team's review on a real Gitea, whose main line is protected, takes only squashes, needs a slow
//! check, and moves while each run of that check goes on.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use greenlit_testkit::board::{Board, item, waiting};
use greenlit_testkit::crew::Crew;
use greenlit_testkit::forge::{Hosted, Protection, Who};
use greenlit_testkit::{text, wait_until};
use serde_json::json;

const ROOT: &str = "greenlit/project/p";

struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// It fails a head that has the word `sloppy`, with the cure in its output.
fn play_ci(board: &Board, stop: &AtomicBool) {
    let forge = board.forge();
    let git = |line: &str| board.sh(&format!("cd ../ci; git fetch -q; {line}"));
    let mut seen = BTreeSet::new();
    while !stop.load(Ordering::Relaxed) {
        for pull in forge.pulls().iter().filter(|pull| pull["state"] == "open") {
            let head = git(&format!("git rev-parse origin/{}", text(&pull["head"])));
            if !seen.insert(head.clone()) {
                continue;
            }
            forge.set_ci(&head, "slow", "pending");
            git(&format!(
                "git checkout -q origin/main; echo ok >moved-{head}; git add -A; git commit -qm Moved; git push -q origin HEAD:main"
            ));
            std::thread::sleep(Duration::from_secs(3));
            match git(&format!("git grep -l sloppy {head} -- src || true")).is_empty() {
                true => forge.set_ci(&head, "slow", "success"),
                false => forge.fail_ci(&head, "slow", "DO: echo tidy >src/wish"),
            }
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}

fn twelve_items() -> Vec<String> {
    let one = |number: usize| {
        let work = match number {
            3 | 8 => format!(
                "echo new >src/v{number}; echo 'grep -q new src/v{number}' >tests/v{number}.sh"
            ),
            _ => format!("echo ok >src/i{number}"),
        };
        item(
            &format!("i{number}"),
            &format!(
                "{work}; grep -qw 'Item {number}' CHANGELOG.md || sed -i '1a - Item {number}' CHANGELOG.md"
            ),
            &[],
        )
    };
    (1..=12).map(one).collect()
}

fn night_and_morning(board: &Board) {
    let forge = board.forge();
    let done = board.project(&["run"]).exits(0);
    let night = done.json();
    let root = text(&night["task"]);
    assert_eq!(night["next"]["command"], format!("greenlit approve {root}"));
    let [pull] = &forge.pulls()[..] else {
        panic!("not one pull request")
    };
    let number = pull["number"].as_u64().unwrap();
    assert_eq!(
        board.file(ROOT, "CHANGELOG.md").matches("- Item").count(),
        12
    );
    assert_eq!(
        board.status(root)["unreviewed"],
        json!(["tests/v3.sh", "tests/v8.sh"])
    );
    let runs = || {
        board
            .greenlit(&["runs", "--json", "--limit", "99"])
            .json()
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(runs(), 12, "{}", done.stderr);

    forge.add_label("ready");
    let [ours, theirs] = ["ours", "theirs"]
        .map(|name| forge.open_issue(name, &format!("DO: echo ok >src/{name}"), &[]));
    forge.label_issue(ours, Who::Maintainer, "ready");
    forge.label_issue(theirs, Who::Stranger, "ready");
    forge.comment(
        number,
        Who::Stranger,
        "/greenlit DO: echo stolen >src/stolen",
    );
    let _serving = board.start(&["serve", "--port", "0"]);
    forge.comment_on_line(number, "src/i1", 1, "@bot DO: echo sloppy >src/wish");
    wait_until("the comment is answered", || {
        forge.thread(number, "src/i1:1").len() == 2
    });
    wait_until("CI is answered", || {
        forge
            .comments(number)
            .iter()
            .any(|it| it.contains("On the failure of slow in CI"))
    });
    wait_until("it waits for its owner", || {
        board.status(root)["status"] == "awaiting_owner"
    });
    wait_until("the issue has a pull request", || forge.pulls().len() == 2);
    assert!(text(&forge.pulls()[1]["body"]).contains(&format!("Closes #{ours}")));

    board.greenlit(&["approve", root]).exits(0);
    let merged = board.greenlit(&["accept", root, "--json"]).is("completed");
    assert_eq!(merged["landed"]["judged"], true);
    let commit = text(&merged["landed"]["commit"]);
    assert_eq!(board.file("main", "src/wish"), "tidy");
    assert!(
        board
            .sh(&format!("git log -1 --format=%b {commit}"))
            .contains("- Do i12")
    );
    board.greenlit(&["verify", commit]).exits(0);
    assert_eq!((runs(), forge.pulls().len()), (15, 2));
}

#[test]
fn twelve_items_reach_main_through_a_review_red_ci_and_two_approvals() {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), Some(Hosted::gitea()));
    board.commit(&[
        ("CHANGELOG.md", "# Changes\n- The first\n"),
        ("src/v3", "old\n"),
        ("src/v8", "old\n"),
        ("tests/v3.sh", "grep -q old src/v3\n"),
        ("tests/v8.sh", "grep -q old src/v8\n"),
    ]);
    board.sh(&format!(
        "git push -q forge main; git clone -q {} ../ci",
        board.forge().push_url()
    ));
    board.forge().protect(Protection {
        checks: &["slow"],
        only: Some("squash"),
        ..Protection::default()
    });
    board.team(&[("ci", "required")]);
    board.write_job(Crew::job(json!({ "job": "issues", "issueLabel": "ready" })));
    board.sh("mv ../job/job.json ../job/issues.json");
    board
        .greenlit(&["job", "add", "../job/issues.json", "--yes"])
        .exits(0);
    board.set_job(json!({}));
    board.sign_plan("parallel: 4\nreviewTests: root", &[&twelve_items()]);
    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(&stop);
        scope.spawn(|| play_ci(&board, &stop));
        night_and_morning(&board);
    });
}

#[test]
fn a_long_turn_is_not_silence() {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    board.sign_plan("", &[&[waiting("slow")]]);
    let line = format!(
        "'{}' project run >../said 2>&1 & until grep -q 'slow is running' ../said; do sleep 1; done; touch \"$LATCH/slow\"; wait; cat ../said",
        env!("CARGO_BIN_EXE_greenlit")
    );
    assert!(board.sh(&line).contains("0 of 1 done; slow is running ("));
}
