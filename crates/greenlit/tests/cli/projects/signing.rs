//! `project check` and `sign`, and what a signature does not cover.

use greenlit_testkit::board::{item, plain, waiting};
use serde_json::json;

use super::local;
use crate::text;

#[test]
fn one_signature_covers_the_plan_and_its_job() {
    let board = local();
    let rounds: &[&[String]] = &[&[plain("a", &[])]];
    board.write_plan("", rounds);
    assert_eq!(
        board
            .project(&["run", &board.plan])
            .says("not signed")
            .exits(2)
            .json()["outcome"],
        "unapproved-spec"
    );
    board.project(&["sign", &board.plan]).exits(2).says("--yes");

    board.sign_plan("", rounds);
    board.write_plan("", &[&[plain("a", &["check: `true`"])]]);
    board
        .project(&["run", &board.plan])
        .exits(2)
        .says("the plan was edited");
    board.write_plan("", rounds);
    board.set_job(json!({ "budgetUsd": 9 }));
    board
        .project(&["run", "p"])
        .exits(2)
        .says("the plan's job was edited");
    assert_eq!(board.greenlit(&["runs", "--json"]).json(), json!([]));

    board.sign_plan("", rounds).says("budgetUsd");
    board
        .project(&["run", &board.plan])
        .stands(0, "complete: a merged");
    // The plan's signature is not one for the job alone.
    board.run().ends("unapproved-spec");
}

#[test]
fn an_older_signed_plan_cannot_be_put_back() {
    let board = local();
    board.sign_plan("", &[&[plain("a", &[])]]);
    board.sh("cp ../job/plan.md ../job/plan.md.sig ..");
    board.sign_plan("", &[&[plain("b", &[])]]);
    board.sh("cp ../plan.md ../plan.md.sig ../job");
    board
        .project(&["run", &board.plan])
        .exits(2)
        .says("another version");
}

#[test]
fn a_plan_and_a_job_that_are_saved_another_way_keep_their_signature() {
    let board = local();
    board.sign_plan("", &[&[plain("a", &["check: `test -e src/a`"])]]);
    let plan = std::fs::read_to_string(&board.plan)
        .unwrap()
        .replace("- [", "* [")
        .replace("check:", "Check:");
    std::fs::write(
        &board.plan,
        format!("\u{feff}# Tonight\n\n{plan}")
            .replace("id:", "ID:")
            .replace('\n', "\r\n"),
    )
    .unwrap();
    let job = std::fs::read_to_string(&board.job)
        .unwrap()
        .replace("budgetUsd", "BudgetUSD");
    std::fs::write(&board.job, format!("\u{feff}{job}").replace('\n', "\r\n")).unwrap();
    board
        .project(&["run", &board.plan])
        .stands(0, "complete: a merged");
}

#[test]
fn check_names_each_mistake_and_stores_nothing() {
    let board = local();
    board.write_plan("paralel: 2", &[&[plain("a", &["after: nothing"])]]);
    let done = board
        .project(&["check", &board.plan])
        .says("did you mean `parallel`")
        .says("no item has the id `nothing`");
    assert_eq!(done.exits(2).json()["valid"], false);

    board.write_plan("", &[&[plain("a", &[])]]);
    let checked = board
        .project(&["check", &board.plan])
        .stands(0, "pending: a pending");
    assert_eq!(
        (&checked["valid"], &checked["branch"]),
        (&json!(true), &json!("greenlit/project/p"))
    );
    assert_eq!(board.project(&["list"]).json(), json!([]));
}

#[test]
fn a_cap_of_the_machines_that_the_plan_would_reach_is_named_beforehand() {
    let board = local();
    board.write_plan("", &[&[plain("a", &[]), plain("b", &[]), plain("c", &[])]]);
    for (cap, is_named) in [("2", true), ("3", false)] {
        board.greenlit(&["budget", "set", "--daily", cap]).exits(0);
        let warnings = &board.project(&["check", &board.plan]).exits(0).json()["warnings"];
        assert_eq!(
            warnings.to_string().contains("daily cap"),
            is_named,
            "{warnings}"
        );
    }
}

#[test]
fn the_estimate_comes_from_earlier_runs_and_follows_the_longest_chain() {
    let board = local();
    board.set_job(json!({ "maxWallMs": 600_000 }));
    let chain = [
        plain("b", &[]),
        plain("c", &["after: b"]),
        plain("d", &["after: c"]),
        plain("e", &[]),
    ];
    board.write_plan(
        "parallel: 4\nautoAdvance: 2h\nbudgetUsd: 3",
        &[&[plain("a", &[])], &chain],
    );
    let before = board.project(&["check", &board.plan]).exits(0).json();
    let estimate = &before["estimate"];
    assert_eq!(
        ["items", "seconds", "atMostSeconds", "waitingSeconds"].map(|key| estimate[key].clone()),
        [json!(5), json!(null), json!(2400), json!(7200)]
    );
    assert!(text(&before["warnings"][0]).contains("lasts for 3 runs"));

    board.project(&["sign", &board.plan, "--yes"]).exits(0);
    board.project(&["run"]).exits(0);
    let ms = board.greenlit(&["runs", "--json"]).json()[0]["elapsedMs"]
        .as_u64()
        .unwrap();
    let estimate = board.project(&["check", &board.plan]).exits(0).json()["estimate"].clone();
    assert_eq!(
        ["items", "fromRuns", "seconds", "usd"].map(|key| estimate[key].clone()),
        [
            json!(4),
            json!(1),
            json!((ms * 3).div_ceil(1000)),
            json!(null)
        ]
    );
}

#[test]
fn drift_in_a_file_that_the_plan_names_holds_the_round_until_it_is_signed_again() {
    let board = local();
    let rounds: &[&[String]] = &[&[plain("a", &[])], &[item("b", "echo b >>src/list", &[])]];
    board.sign_plan("autoAdvance: off", rounds);
    board.commit(&[("unnamed", "x\n")]);
    board
        .project(&["run"])
        .stands(0, "complete: a merged | pending: b pending");

    board.commit(&[("src/list", "first\nby hand\n")]);
    for _ in 0..2 {
        let held = board
            .project(&["run"])
            .says("+by hand")
            .stands(1, "complete: a merged | halted: b pending");
        assert!(text(&held["next"]["command"]).starts_with("greenlit project sign"));
    }
    assert_eq!(board.told(), "1 complete, 2 halted");
    assert!(text(&board.digests()[1]["likelyCause"]).contains("src/list"));

    board.sign_plan("autoAdvance: off", rounds).says("+by hand");
    board
        .project(&["run"])
        .stands(0, "complete: a merged | complete: b merged");
    assert_eq!(
        board.file("greenlit/project/p", "src/list"),
        "first\nby hand\nb"
    );
}

#[test]
fn an_agents_token_can_read_a_project_and_decide_nothing() {
    let mut board = local();
    board.sign_plan("", &[&[plain("a", &[])]]);
    let token = board.token("pm", "pm");
    board.set("GREENLIT_TOKEN", token);
    for args in [
        &["sign", &board.plan, "--yes"][..],
        &["run"],
        &["halt"],
        &["ack"],
        &["skip", "a"],
        &["abandon", "-m", "No"],
    ] {
        board.project(args).exits(2).says("GREENLIT_TOKEN");
    }
    board
        .greenlit(&["channel", "add", "command", "--", "sh"])
        .exits(2)
        .says("GREENLIT_TOKEN");
    assert_eq!(
        board.project(&["status"]).stands(0, "pending: a pending")["version"],
        1
    );
}

#[test]
fn merged_work_outlasts_its_line_in_the_plan_and_a_rewording_is_warned_of() {
    let board = local();
    board.sign_plan(
        "autoAdvance: off",
        &[&[plain("a", &[])], &[plain("b", &[])]],
    );
    board.project(&["run"]).exits(0);
    board
        .sign_plan("", &[&["- [x] c: Done\n".into()]])
        .says("`a` has merged, and is no longer in the plan");
    let done = board.project(&["run"]).stands(0, "complete: c skipped");
    assert!(
        text(&done["next"]["command"]).starts_with("greenlit accept"),
        "{done}"
    );
}

#[test]
fn an_edit_that_is_not_signed_lets_the_round_end_and_holds_the_next() {
    let board = local();
    board.sign_plan("", &[&[waiting("a")], &[plain("b", &[])]]);
    let running = board.start_project(&["run"]);
    board.wait_for_workers(&["a"]);
    board.write_plan("", &[&[plain("other", &[])]]);
    board.release(&["a"]);
    let held = running
        .wait()
        .stands(2, "complete: a merged | halted: b pending");
    assert!(
        text(&held["next"]["command"]).starts_with("greenlit project sign"),
        "{held}"
    );
}
