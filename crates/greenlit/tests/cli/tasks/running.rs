//! `task run`: workers in each role, revisions, money, and leaves that meet.

use greenlit_testkit::crew::Crew;
use greenlit_testkit::model::{Model, Reply};
use rustix::process::Signal;
use serde_json::json;

use super::{causes, local};
use crate::{text, wait_for_progress};

#[test]
fn two_leaves_that_are_red_together_do_not_both_merge() {
    let crew = local();
    crew.team(&[("pm", "person")]);
    let root = crew.add(None, "Both", "", &[]);
    let leaves = ["left", "right"]
        .map(|side| crew.add(Some(&root), side, &format!("echo x >src/{side}"), &[]));
    let branch = crew.task(&["run", &root]).is("pending")["branch"].clone();
    assert!(
        leaves
            .iter()
            .all(|leaf| crew.status(leaf)["self_verified"] == true)
    );

    let merging = leaves
        .each_ref()
        .map(|leaf| crew.start(&["task", "complete", leaf, "--json"]));
    let mut ends = merging.map(|running| text(&running.wait().json()["status"]).to_owned());
    ends.sort();
    assert_eq!(ends, ["completed", "needs_revision"]);
    assert_eq!(
        crew.sh(&format!(
            "git ls-tree --name-only {} src/ | wc -l",
            text(&branch)
        )),
        "2"
    );
}

#[test]
fn a_leaf_cannot_weaken_the_test_that_its_sibling_added() {
    let crew = local();
    let root = crew.add(None, "Root", "", &[]);
    crew.add(
        Some(&root),
        "Add a test",
        "echo a >src/a; echo 'grep -q a src/a' >tests/a.sh",
        &[],
    );
    let cheat = crew.add(Some(&root), "Break it", "echo b >src/a; rm tests/a.sh", &[]);
    let honest = crew.add(
        Some(&root),
        "Add to it",
        "echo more >>src/a; echo true >tests/b.sh",
        &[],
    );
    crew.task(&["run", &root]).is_set_back("pending");
    assert_eq!(
        (
            &crew.status(&cheat)["blocked"]["cause"],
            &crew.status(&honest)["status"]
        ),
        (&json!("needs-review"), &json!("completed"))
    );
}

#[test]
fn workers_play_every_role_and_a_missing_ci_must_be_declared() {
    let crew = local();
    crew.team(&["qa", "documenter", "reviewer", "pm"].map(|role| (role, "worker")));
    let root = crew.add(None, "Root", "", &[]);
    let leaf = crew.add(
        Some(&root),
        "Leaf",
        "echo sloppy >src/a",
        &["--criteria", "It is tidy"],
    );
    assert_eq!(
        crew.task(&["run", &root]).is("awaiting_pr_review")["waiting"][0]["error"],
        "NO_CI"
    );
    crew.team(&[("ci", "none")]);
    let branch = crew.task(&["run", &root]).is("awaiting_owner")["branch"].clone();
    assert_eq!(
        ["src/a", "docs.md"].map(|path| crew.file(text(&branch), path)),
        ["tidy", "docs"]
    );

    let leaf = crew.status(&leaf);
    assert_eq!(
        causes(&leaf),
        [
            "claim",
            "verify",
            "open-pr",
            "fail",
            "claim",
            "verify",
            "open-pr",
            "pass",
            "documented",
            "complete"
        ]
    );
    assert_eq!(
        (leaf["runs"].as_array().unwrap().len(), &leaf["cost"]["usd"]),
        (7, &json!(null))
    );
    let review = crew
        .greenlit(&["show", text(&leaf["runs"][1]), "--json"])
        .exits(0)
        .json();
    assert_eq!(
        (&review["outcome"], &review["status"]),
        (&json!("answered"), &json!("delivered"))
    );
    let prompt = crew.log(&review, "review-prompt.md");
    assert!(
        prompt.contains("| +sloppy") && prompt.contains("It is tidy"),
        "{prompt}"
    );
    crew.greenlit(&["accept", text(&leaf["runs"][0])])
        .exits(2)
        .says("part of task");
}

#[test]
fn a_review_with_no_verdict_is_not_a_pass() {
    let crew = local();
    crew.team(&[("qa", "worker")]);
    let id = crew.add(None, "A task", "echo puzzling >src/a", &[]);
    assert_eq!(
        crew.task(&["run", &id])
            .says("no clear verdict")
            .is_set_back("blocked")["blocked"]["back"],
        "awaiting_qa"
    );
}

#[test]
fn the_revision_cap_blocks_and_only_the_owner_lifts_it() {
    let crew = local();
    crew.team(&[("max-revisions", "1")]);
    let id = crew.add(None, "A task", "echo 0 >src/a", &[]);
    for (round, after) in [(1, "needs_revision"), (2, "blocked")] {
        crew.task(&["run", &id]).is("awaiting_owner");
        crew.task(&["reject", &id, "-m", &format!("DO: echo {round} >src/a")])
            .is(after);
    }
    crew.task(&["run", &id]).is_set_back("blocked");
    crew.task_as(&crew.token("pm", "pm"), &["unblock", &id])
        .is_refused("WRONG_ROLE");
    crew.task(&["unblock", &id]).is("needs_revision");
    let again = crew.task(&["run", &id]).is("awaiting_owner");
    assert_eq!(
        (
            crew.file(text(&again["branch"]), "src/a"),
            &again["pr"]["number"],
            &again["feedback"]
        ),
        ("2".into(), &json!(1), &json!([]))
    );
}

#[test]
fn an_unknown_cost_counts_as_its_whole_reservation() {
    let crew = local();
    let root = crew.add(None, "Root", "", &["--budget", "1.5"]);
    let leaves = ["a", "b", "c"]
        .map(|name| crew.add(Some(&root), name, &format!("echo x >src/{name}"), &[]));
    assert_eq!(
        crew.task(&["run", &root]).says("is spent").exits(1).json()["error"],
        "CAP_HALT"
    );
    assert_eq!(
        leaves
            .each_ref()
            .map(|leaf| crew.status(leaf)["runs"].as_array().unwrap().len()),
        [1, 1, 0]
    );
    crew.task(&["run", &root, "--budget", "2"])
        .is("awaiting_pr_review");
}

#[test]
fn the_built_in_agent_does_a_task_and_reviews_it_within_one_budget() {
    let write = Reply::tool("write", json!({ "path": "src/a", "content": "a\n" }));
    let mut crew = local();
    let model = Model::start([
        write,
        Reply::say("Written."),
        Reply::say("It does.\nVERDICT: pass"),
    ]);
    crew.set("ANTHROPIC_API_KEY", "a-made-up-key");
    let agent = json!({ "provider": "anthropic-api", "command": null, "baseUrl": model.url(), "plan": "none", "price": { "input": 1, "output": 1 } });
    crew.sign_job(Crew::job(agent));
    crew.team(&[("qa", "worker")]);
    let id = crew.add(None, "Add a", "", &["--scope", "src/a"]);
    let done = crew.task(&["run", &id]).is("awaiting_owner");
    let runs = [0, 1].map(|at| {
        crew.greenlit(&["show", text(&done["runs"][at]), "--json"])
            .json()["cost"]["usd"]
            .as_f64()
            .unwrap()
    });
    assert!(
        runs[1] > 0.0 && (done["cost"]["usd"].as_f64().unwrap() - runs[0] - runs[1]).abs() < 1e-9
    );
    assert_eq!(done["budgetUsd"], 1.0);
    assert!(
        !model.calls()[2].body["tools"]
            .as_array()
            .unwrap()
            .iter()
            .any(|tool| tool["name"] == "write")
    );
}

#[test]
fn after_a_kill_the_same_run_goes_on_and_the_dead_claim_does_not_hold() {
    let crew = local();
    crew.write("../switch/hang", "");
    crew.sign_job(Crew::job(json!({ "read": [crew.root.join("switch")] })));
    let line = format!(
        "echo working; [ ! -e '{}/switch/hang' ] || sleep 600; echo a >src/a",
        crew.root.display()
    );
    let id = crew.add(None, "A task", &line, &[]);
    let running = crew.start(&["task", "run", &id]);
    wait_for_progress(&crew, "working", 1);
    assert_eq!(
        crew.task(&["run", &id]).is("in_progress")["waiting"][0]["error"],
        "BUSY"
    );
    running.signal(Signal::KILL);
    running.wait();
    assert_eq!(crew.status(&id)["status"], "pending");

    // Neither a base that has moved nor a hint starts it afresh, and the hint gets a run of its
    // own.
    crew.sh("rm ../switch/hang");
    crew.commit(&[("src/other", "other\n")]);
    crew.task(&["block", &id, "-m", "Wait"]).is("blocked");
    crew.task(&["unblock", &id, "-m", "DO: echo b >src/b"])
        .is("pending");
    let done = crew
        .task(&["run", &id])
        .says("Resuming run")
        .is("awaiting_owner");
    assert_eq!(
        (
            done["runs"].as_array().unwrap().len(),
            &crew.status(&id)["git"]["changed"]
        ),
        (2, &json!(["src/a", "src/b"]))
    );
}

#[test]
fn a_pms_hint_counts_as_a_revision() {
    let crew = local();
    crew.team(&[("max-revisions", "0")]);
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    let pm = crew.token("pm", "pm");
    crew.task(&["run", &id]).is("awaiting_owner");
    crew.task_as(&pm, &["block", &id, "-m", "Hm"]).is("blocked");
    assert_eq!(
        crew.task_as(&pm, &["unblock", &id, "-m", "Again"])
            .is("blocked")["blocked"]["cause"],
        "revisions"
    );
}

#[test]
fn a_new_subtask_answers_a_rejection() {
    let crew = local();
    crew.team(&[("ci", "none")]);
    let root = crew.add(None, "Root", "", &["--budget", "5"]);
    crew.task(&["delegate", &root, "Dear", "--budget", "6"])
        .is_refused("WIDENS");
    crew.add(Some(&root), "A", "echo a >src/a", &[]);
    crew.task(&["run", &root]).is("awaiting_owner");
    crew.task(&["reject", &root, "-m", "B is missing"])
        .is("needs_revision");
    crew.add(Some(&root), "B", "echo b >src/b", &[]);
    assert_eq!(
        crew.task(&["run", &root]).is("awaiting_owner")["runs"],
        json!([])
    );
}

#[test]
fn a_ladders_conflict_outside_the_scope_costs_no_run_and_is_resolved_by_hand() {
    let crew = local();
    crew.sign_job(Crew::job(json!({ "writeScope": ["src/**"] })));
    crew.push("prod", "echo 2 >VERSION");
    crew.push("main", "echo 3 >VERSION");
    let early = crew.add(None, "Early", "", &[]);
    crew.greenlit(&["ladder", "set", "prod", "main", "--job", crew.job_path()])
        .exits(2)
        .says(&early);
    crew.greenlit(&["ladder", "set", "main", "prod", "--job", crew.job_path()])
        .exits(0);
    let stopped = crew.greenlit(&["ladder", "sync", "--json"]).exits(1).json();
    let id = text(&stopped["steps"][0]["task"]);
    assert_eq!(
        crew.task(&["run", id])
            .says("VERSION")
            .is_set_back("blocked")["runs"],
        json!([])
    );
    crew.task(&["unblock", id]).is("needs_revision");
    crew.task(&["claim", id]).is("in_progress");
    crew.in_worktree(id, "git merge -q --no-edit -X theirs main");
    crew.task(&["verify", id]).is("verifying");
}
