//! Tokens, roles, claims, and the log of refusals.

use greenlit_testkit::Running;
use serde_json::json;

use super::{causes, committed, local};

#[test]
fn no_token_acts_as_the_owner_and_only_refusals_are_logged() {
    let crew = local();
    let id = crew.add(None, "Add a thing", "echo a >src/a", &[]);
    crew.task(&["run", &id]).is("awaiting_owner");
    for role in ["dev", "qa", "documenter", "reviewer", "pm"] {
        let token = crew.token(role, role);
        crew.task_as(&token, &["status", &id]).is("awaiting_owner");
        for verb in ["approve", "run"] {
            crew.task_as(&token, &[verb, &id]).is_refused("WRONG_ROLE");
        }
        assert_eq!(crew.records_holding(&token), "");
    }
    let pm = crew.token("pm", "pm");
    for owners in [
        &["sign", crew.job_path(), "--yes"][..],
        &["team", "token", "qa"],
        &["team", "set", "ci", "none"],
        &["forge", "set", "local"],
        &["ladder", "unset"],
        &["run", crew.job_path()],
    ] {
        Running::start(crew.binary().env("GREENLIT_TOKEN", &pm).args(owners))
            .wait()
            .exits(2)
            .says("for a person");
    }
    crew.greenlit(&["team", "token", "owner"]).exits(2);
    for wrong in ["", "greenlit_guess"] {
        crew.task_as(wrong, &["approve", &id])
            .is_refused("BAD_TOKEN");
    }
    local()
        .task_as(&pm, &["status", &id])
        .is_refused("BAD_TOKEN");

    let log = crew.task(&["refusals"]).exits(0).json();
    assert_eq!(log.as_array().unwrap().len(), 12);
    assert_eq!(
        [
            &log[11]["caller"],
            &log[11]["verb"],
            &log[11]["task"],
            &log[11]["error"]
        ],
        ["dev (agent)", "approve", &id, "WRONG_ROLE"]
    );
    assert_eq!(log[0]["caller"], "an unknown token");
}

#[test]
fn an_agent_that_repeats_a_refused_verb_is_cut_off_and_its_claim_lapses() {
    let crew = local();
    let id = crew.add(None, "A task", "", &[]);
    let [ann, bob] = ["ann", "bob"].map(|name| crew.token("dev", name));
    crew.task_as(&ann, &["claim", &id]).is("in_progress");
    crew.task_as(&bob, &["claim", &id])
        .says("held by ann")
        .is_refused("WRONG_STATE");
    crew.task_as(&bob, &["verify", &id])
        .is_refused("NOT_HOLDER");
    for _ in 0..5 {
        crew.task_as(&ann, &["open-pr", &id])
            .is_refused("NO_COMMITS");
    }
    crew.task_as(&ann, &["note", &id, "-m", "Still here"])
        .is_refused("CUT_OFF");
    assert_eq!(
        causes(&crew.task_as(&bob, &["claim", &id]).is("in_progress")),
        ["claim", "a lapsed claim", "claim"]
    );

    crew.greenlit(&["team", "restore", "ann"]).exits(0);
    crew.task_as(&ann, &["open-pr", &id])
        .is_refused("WRONG_STATE");
    crew.greenlit(&["team", "revoke", "bob"]).exits(0);
    crew.task_as(&ann, &["claim", &id]).is("in_progress");
}

#[test]
fn an_author_cannot_pass_their_own_work_in_any_role() {
    let crew = local();
    crew.team(&[("qa", "person"), ("documenter", "person")]);
    let id = committed(&crew, "echo a >src/a");
    crew.task(&["verify", &id]).is("verifying");
    crew.task(&["note", &id, "-m", "Done"]).is("verifying");
    crew.task(&["open-pr", &id]).is("awaiting_qa");
    crew.task(&["pass", &id]).is_refused("IS_AUTHOR");

    let [qa, documenter] = ["qa", "documenter"].map(|role| crew.token(role, role));
    let seen = crew
        .task_as(&qa, &["status", &id, "--diff"])
        .says("+a")
        .is("awaiting_qa");
    assert_eq!(seen["verbs"], json!(["status", "pass", "fail"]));
    crew.task_as(&qa, &["pass", &id])
        .is("awaiting_documentation");

    // What the documenter adds is judged again.
    crew.in_worktree(&id, "echo bad >src/guide");
    crew.task_as(
        &documenter,
        &["commit", &id, "src/guide", "-m", "Add a guide"],
    )
    .is("awaiting_documentation");
    crew.task_as(&documenter, &["documented", &id])
        .is_set_back("needs_revision");
}

#[test]
fn a_commit_never_takes_a_secret() {
    let crew = local();
    let id = crew.add(None, "A task", "", &[]);
    let dev = crew.token("dev", "dev");
    crew.task_as(&dev, &["claim", &id]).is("in_progress");
    crew.in_worktree(&id, &format!("echo {dev} >src/token"));
    crew.task_as(&dev, &["commit", &id, "src", "-m", "Oops"])
        .is_refused("SECRET_IN_COMMIT");
    crew.task_as(&dev, &["note", &id, "-m", &format!("My token is {dev}")])
        .is_refused("BAD_ARGUMENTS");
    crew.in_worktree(&id, "git add src; git commit -qm Oops");
    crew.task_as(&dev, &["sync-branch", &id])
        .is_refused("SECRET_IN_COMMIT");
    assert_eq!(crew.records_holding(&dev), "");
}

#[test]
fn a_commit_never_takes_a_secret_that_the_job_carries() {
    let crew = local();
    crew.commit(&[(".gitignore", ".env\n")]);
    crew.write(".env", "DB_PASSWORD=Qw7Zk20PxLm4\n");
    crew.sign_job(greenlit_testkit::crew::Crew::job(
        serde_json::json!({ "carry": [".env"] }),
    ));
    let id = crew.add(None, "A task", "", &[]);
    let dev = crew.token("dev", "dev");
    crew.task_as(&dev, &["claim", &id]).is("in_progress");
    crew.in_worktree(&id, "echo Qw7Zk20PxLm4 >src/db");
    crew.task_as(&dev, &["commit", &id, "src", "-m", "Oops"])
        .is_refused("SECRET_IN_COMMIT");
}

#[test]
fn mcp_does_not_start_for_the_owner() {
    local().greenlit(&["mcp"]).exits(2).says("needs a token");
}

#[test]
fn each_reviewer_hears_of_a_push_whoever_noticed_it_first() {
    let crew = local();
    crew.team(&[("qa", "person"), ("documenter", "person")]);
    let id = committed(&crew, "echo a >src/a");
    let [qa, documenter] = ["qa", "documenter"].map(|role| crew.token(role, role));
    crew.task(&["verify", &id]).is("verifying");
    crew.task(&["note", &id, "-m", "Done"]).is("verifying");
    crew.task(&["open-pr", &id]).is("awaiting_qa");
    crew.in_worktree(&id, "echo unseen >src/a; git commit -qam More");
    crew.status(&id);
    crew.task_as(&qa, &["pass", &id]).is_refused("HEAD_MOVED");
    crew.task_as(&qa, &["pass", &id])
        .is("awaiting_documentation");

    // Code from the documenter goes through QA, and prose does not.
    for (file, after) in [("src/code", "awaiting_qa"), ("guide.md", "awaiting_owner")] {
        crew.in_worktree(&id, &format!("echo more >{file}"));
        crew.task_as(&documenter, &["commit", &id, file, "-m", "More"])
            .is("awaiting_documentation");
        crew.task_as(&documenter, &["documented", &id]).is(after);
        if after == "awaiting_qa" {
            crew.task_as(&qa, &["pass", &id])
                .is("awaiting_documentation");
        }
    }
    crew.task(&["approve", &id]).is_refused("HEAD_MOVED");
    crew.task(&["approve", &id]).is("completed");
}

#[test]
fn a_green_from_outside_the_sandbox_is_said_and_does_not_carry_over() {
    let crew = local();
    let id = committed(&crew, "echo a >src/a");
    crew.task_as(
        &crew.token("dev", "dev"),
        &["verify", &id, "--sandbox", "none"],
    )
    .is_refused("REFUSED");
    assert_eq!(
        crew.task(&["verify", &id, "--sandbox", "none"])
            .says("none, when the gate")
            .is("verifying")["sandbox"],
        "none"
    );
    crew.task(&["note", &id, "-m", "Done"]).is("verifying");
    assert_ne!(
        crew.task(&["open-pr", &id]).is("awaiting_owner")["sandbox"],
        "none"
    );
}
