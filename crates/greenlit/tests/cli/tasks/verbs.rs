//! A task worked verb by verb.

use greenlit_testkit::overlaid;
use serde_json::json;

use super::{causes, committed, local};
use crate::text;

#[test]
fn open_pr_names_all_that_is_missing_and_only_the_owner_reaches_the_main_line() {
    let crew = local();
    let main = crew.tip("main");
    let id = crew.add(None, "Add a thing", "", &[]);
    crew.task(&["open-pr", &id]).is_refused("WRONG_STATE");
    assert_eq!(
        crew.task(&["documented", &id]).is_refused("NO_PR")["missing"],
        json!(["pull request", "awaiting_documentation"])
    );
    assert!(text(&crew.task(&["claim", &id[..4]]).is("in_progress")["worktree"]).ends_with(&id));
    assert_eq!(
        crew.task(&["open-pr", &id]).is_refused("NO_COMMITS")["missing"],
        json!(["commit", "green", "note"])
    );

    crew.in_worktree(&id, "echo bad >src/thing; echo draft >src/draft");
    crew.task(&["commit", &id, "src/thing", "-m", "Add it"])
        .is("in_progress");
    assert_eq!(
        crew.in_worktree(&id, "git status --porcelain"),
        "?? src/draft"
    );
    assert_eq!(
        crew.task(&["verify", &id])
            .says("something is bad")
            .is_set_back("in_progress")["self_verified"],
        false
    );
    crew.task(&["commit", &id, "src/thing", "-m", "Again"])
        .is_refused("NOTHING_TO_COMMIT");
    crew.task(&["commit", &id, "../../check.sh", "-m", "Stray"])
        .is_refused("BAD_ARGUMENTS");

    for word in ["good", "better"] {
        crew.in_worktree(&id, &format!("echo {word} >src/thing"));
        assert_eq!(
            crew.task(&["commit", &id, "src/thing", "-m", "Mend it"])
                .is("in_progress")["self_verified"],
            false
        );
        assert_eq!(
            crew.task(&["verify", &id]).is("verifying")["self_verified"],
            true
        );
    }
    assert_eq!(
        crew.task(&["open-pr", &id]).is_refused("NO_NOTE")["missing"],
        json!(["note"])
    );
    crew.task(&["note", &id, "-m", "It is there."])
        .is("verifying");

    // A commit behind greenlit's back takes the green away too.
    crew.in_worktree(
        &id,
        "echo best >src/thing; git commit -qam More; git checkout -q -b elsewhere main",
    );
    crew.task(&["open-pr", &id]).is_refused("NOT_VERIFIED");
    crew.task(&["verify", &id]).is("verifying");
    let opened = crew.task(&["open-pr", &id]).is("awaiting_owner");
    assert!(causes(&opened).ends_with(&["open-pr", "pass", "documented", "complete"]));
    assert_eq!(crew.tip("main"), main);

    crew.task(&["approve", &id]).is("completed");
    assert_eq!(
        crew.sh("cat src/thing; git log -1 --format=%s; git status --porcelain"),
        format!("best\n[TASK-{id}:{id}] Add a thing")
    );
    crew.greenlit(&["verify", "HEAD"]).exits(0);
}

#[test]
fn a_subtask_can_only_narrow_and_its_scope_holds_for_commits_by_hand() {
    let crew = local();
    let root = crew.add(None, "Root", "", &["--scope", "src/**"]);
    crew.task(&["delegate", &root, "Wider", "--scope", "tests/**"])
        .is_refused("WIDENS");
    let narrow = |keys| {
        let mut job: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&crew.job).unwrap()).unwrap();
        job["writeScope"] = json!(["src/a/**"]);

        crew.write("../narrow.json", &overlaid(job, keys).to_string());
        crew.task(&["delegate", &root, "Leaf", "--job", "../narrow.json"])
    };
    narrow(json!({ "budgetUsd": 2, "env": ["SECRET"] }))
        .says("`budgetUsd`")
        .says("`env`")
        .is_refused("WIDENS");
    narrow(json!({ "close": [{ "name": "suite", "cmd": "true" }] })).is_refused("WIDENS");
    narrow(json!({ "close": [{ "name": "suite", "cmd": "sh check.sh" }, { "name": "more", "cmd": "true" }] }))
        .is_refused("UNAPPROVED_SPEC");
    let leaf = narrow(json!({ "budgetUsd": 0.5 })).is("pending");
    let leaf = text(&leaf["task"]);

    crew.task(&["claim", leaf]).is("in_progress");
    crew.in_worktree(leaf, "mkdir src/a; echo in >src/a/in; echo out >src/out");
    crew.task(&["commit", leaf, "src", "-m", "Both"])
        .is("in_progress");
    crew.task(&["verify", leaf])
        .says("CHANGED src/out")
        .is_set_back("in_progress");

    let deepest = crew.add(Some(leaf), "Third", "", &[]);
    crew.task(&["delegate", &deepest, "Fourth"])
        .is_refused("TOO_DEEP");
    crew.task(&["delegate", &root, "Cousin", "--after", &deepest])
        .is_refused("BAD_ARGUMENTS");
}

#[test]
fn a_weakened_test_blocks_until_the_owner_has_approved_that_very_change() {
    let crew = local();
    let id = committed(&crew, "echo other >src/list; echo true >tests/list.sh");
    let pm = crew.token("pm", "pat");
    let blocked = crew
        .task(&["verify", &id])
        .says("-grep -q first")
        .is_set_back("blocked");
    assert_eq!(blocked["next"], json!([format!("greenlit approve {id}")]));
    crew.task_as(&pm, &["unblock", &id])
        .is_refused("WRONG_ROLE");
    crew.task(&["unblock", &id, "--approve"]).is("in_progress");
    crew.task(&["verify", &id])
        .says("approved by A User")
        .is("verifying");

    crew.in_worktree(&id, "echo : >tests/list.sh");
    crew.task(&["commit", &id, "tests", "-m", "Otherwise"])
        .is("in_progress");
    crew.task(&["verify", &id]).is_set_back("blocked");
}

#[test]
fn cancelling_ends_the_subtasks_and_blocks_what_depended_on_it() {
    let crew = local();
    let root = crew.add(None, "Root", "", &[]);
    let cell = crew.add(Some(&root), "Cell", "", &[]);
    let leaf = crew.add(Some(&cell), "Leaf", "", &[]);
    let later = crew.add(Some(&root), "Later", "", &["--after", &cell]);
    assert_eq!(
        crew.task(&["claim", &later])
            .is_refused("DEPENDENCIES_OPEN")["missing"],
        json!([cell])
    );
    crew.task(&["block", &cell, "-m", "Wait"]).is("blocked");
    crew.task(&["claim", &leaf]).is_refused("PARENT_NOT_OPEN");
    crew.task(&["cancel", &cell, "-m", "Not needed"])
        .is("cancelled");
    let listed = crew.task(&["list"]).exits(0).json();
    assert_eq!(
        [0, 1, 2, 3].map(|at| listed[at]["status"].clone()),
        ["pending", "cancelled", "cancelled", "blocked"]
    );
    crew.task(&["unblock", &later]).is("pending");
    crew.task(&["claim", &later]).is("in_progress");
}

#[test]
fn only_a_task_with_no_diff_is_completed_without_a_pull_request() {
    let crew = local();
    crew.task(&["complete", &committed(&crew, "echo a >src/a")])
        .is_refused("HAS_DIFF");
    let main = crew.tip("main");
    let idle = crew.add(None, "Nothing to do", "true", &[]);
    crew.task(&["run", &idle])
        .says("changed nothing")
        .says(&format!("task complete {idle}"))
        .is_set_back("blocked");
    crew.task_as(&crew.token("pm", "pat"), &["complete", &idle])
        .is_refused("WRONG_STATE");
    assert!(crew.task(&["complete", &idle]).is("completed")["pr"].is_null());
    assert_eq!(crew.tip("main"), main);
}

#[test]
fn bad_input_is_named_and_other_peoples_text_does_not_steer_the_terminal() {
    let crew = local();
    assert_eq!(
        crew.task(&["new", "No job"]).is_refused("BAD_ARGUMENTS")["missing"],
        json!(["job"])
    );
    crew.task(&["new", "Two\nlines", "--job", crew.job_path()])
        .is_refused("BAD_ARGUMENTS");
    crew.task(&["claim", "%"]).is_refused("NO_SUCH_TASK");
    let id = crew.add(None, "修复 {task}", "\x1b[2J", &[]);
    assert_eq!(
        crew.task(&["block", &id, "-m", " "])
            .is_refused("BAD_ARGUMENTS")["missing"],
        json!(["message"])
    );
    crew.greenlit(&["task", "status", &id])
        .exits(0)
        .says("\\u{1b}[2J")
        .says(&format!("greenlit/task/{id}-task"));
    for (key, value) in [
        ("branch", "no-id"),
        ("branch", "a b/{task}"),
        ("title", "{nothing}"),
        ("qa", "nobody"),
        ("colour", "red"),
    ] {
        crew.greenlit(&["team", "set", key, value]).exits(2);
    }
    assert_eq!(
        crew.greenlit(&["team", "set", "Sign_Commits", "True", "--json"])
            .exits(0)
            .json()["settings"]["sign-commits"],
        "yes"
    );
    crew.write_job(greenlit_testkit::crew::Crew::job(json!({ "budgetUsd": 9 })));
    crew.task(&["run", &id]).is_refused("UNAPPROVED_SPEC");
}
