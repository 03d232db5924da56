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
    ] {
        Running::start(crew.binary().env("GREENLIT_TOKEN", &pm).args(owners)).wait().exits(2).says("for a person");
    }
    crew.greenlit(&["team", "token", "owner"]).exits(2);
    for wrong in ["", "greenlit_guess"] {
        crew.task_as(wrong, &["approve", &id]).is_refused("BAD_TOKEN");
    }
    local().task_as(&pm, &["status", &id]).is_refused("BAD_TOKEN");

    let log = crew.task(&["refusals"]).exits(0).json();
    assert_eq!(log.as_array().unwrap().len(), 12);
    assert_eq!(
        [&log[11]["caller"], &log[11]["verb"], &log[11]["task"], &log[11]["error"]],
        ["dev (agent)", "approve", &id, "WRONG_ROLE"]
    );
    assert_eq!(log[0]["caller"], "an unknown token");
}

#[test]
fn an_agent_that_repeats_a_refused_verb_is_cut_off_and_its_claim_lapses() {
    let crew = local();
    let (id, [ann, bob]) = (crew.add(None, "A task", "", &[]), ["ann", "bob"].map(|name| crew.token("dev", name)));
    crew.task_as(&ann, &["claim", &id]).is("in_progress");
    crew.task_as(&bob, &["claim", &id]).says("held by ann").is_refused("WRONG_STATE");
    crew.task_as(&bob, &["verify", &id]).is_refused("NOT_HOLDER");
    for _ in 0..5 {
        crew.task_as(&ann, &["open-pr", &id]).is_refused("NO_COMMITS");
    }
    crew.task_as(&ann, &["note", &id, "-m", "Still here"]).is_refused("CUT_OFF");
    assert_eq!(causes(&crew.task_as(&bob, &["claim", &id]).is("in_progress")), ["claim", "a lapsed claim", "claim"]);

    crew.greenlit(&["team", "restore", "ann"]).exits(0);
    crew.task_as(&ann, &["open-pr", &id]).is_refused("WRONG_STATE");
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
    let seen = crew.task_as(&qa, &["status", &id, "--diff"]).says("+a").is("awaiting_qa");
    assert_eq!(seen["verbs"], json!(["status", "pass", "fail"]));
    crew.task_as(&qa, &["pass", &id]).is("awaiting_documentation");

    // What the documenter adds is judged again.
    crew.in_worktree(&id, "echo bad >src/guide");
    crew.task_as(&documenter, &["commit", &id, "src/guide", "-m", "Add a guide"]).is("awaiting_documentation");
    crew.task_as(&documenter, &["documented", &id]).is_set_back("needs_revision");
}

#[test]
fn a_commit_never_takes_a_secret() {
    let crew = local();
    let (id, dev) = (crew.add(None, "A task", "", &[]), crew.token("dev", "dev"));
    crew.task_as(&dev, &["claim", &id]).is("in_progress");
    crew.in_worktree(&id, &format!("echo {dev} >src/token"));
    crew.task_as(&dev, &["commit", &id, "src", "-m", "Oops"]).is_refused("SECRET_IN_COMMIT");
    crew.task_as(&dev, &["note", &id, "-m", &format!("My token is {dev}")]).is_refused("BAD_ARGUMENTS");
    assert_eq!(crew.records_holding(&dev), "");
}

#[test]
fn mcp_does_not_start_for_the_owner() {
    local().greenlit(&["mcp"]).exits(2).says("needs a token");
}
