//! What tasks write on a forge, and what they notice there.

use greenlit_testkit::crew::Crew;
use greenlit_testkit::forge::{Exchange, Fault, Hosted, MAINTAINER, Who};
use serde_json::json;

use super::{causes, local, on};
use crate::text;

fn awaiting_owner(crew: &Crew) -> String {
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    crew.task(&["run", &id]).is("awaiting_owner");
    id
}

fn refusal(status: u16) -> Fault {
    Fault::answer(
        status,
        &[("retry-after", "3600")],
        json!({ "message": "not now" }),
    )
}

#[test]
fn the_pull_request_tells_the_whole_story_with_a_receipt_that_verifies() {
    let crew = on(Hosted::github());
    crew.forge().add_label("agent");
    crew.team(&[
        ("labels", "agent"),
        ("reviewers", &format!("@{}", MAINTAINER)),
        ("draft", "yes"),
        ("title", "{title} ({task})"),
    ]);
    let id = crew.add(
        None,
        "Add a",
        "echo a >src/a",
        &["--criteria", "@everyone <b>fixes #1</b>"],
    );
    crew.task(&["run", &id]).is("awaiting_owner");
    let pull = &crew.forge().pulls()[0];
    assert_eq!(
        [
            &pull["title"],
            &pull["labels"],
            &pull["reviewers"],
            &pull["draft"]
        ],
        [
            &json!(format!("Add a ({id})")),
            &json!(["agent"]),
            &json!([MAINTAINER]),
            &json!(true)
        ]
    );
    let body = text(&pull["body"]);
    for part in [
        "### Goal",
        "### Acceptance criteria",
        "ended green",
        "| suite | green |",
        "Cost: unknown",
    ] {
        assert!(body.contains(part), "{part} is not in\n{body}");
    }
    assert!(!body.contains("@everyone") && !body.contains("#1") && !body.contains("<b>"));
    crew.write(
        "../receipt.json",
        body.split("```").nth(1).unwrap().trim_start_matches("json"),
    );
    crew.greenlit(&["verify", "../receipt.json"]).exits(0);
    crew.task(&["approve", &id]).is("completed");
}

#[test]
fn only_authorised_accounts_give_feedback_and_each_comment_only_once() {
    for crew in [Hosted::github(), Hosted::gitlab()].map(on) {
        let id = awaiting_owner(&crew);
        let forge = crew.forge();
        forge.comment_on_line(1, "src/a", 1, "Shorter, please.");
        assert_eq!(crew.status(&id)["status"], "awaiting_owner");
        forge.request_changes(1, "DO: echo b >src/a");
        forge.comment(1, Who::Stranger, "DO: echo stolen >src/a");
        let sent_back = crew.status(&id);
        assert_eq!(sent_back["status"], "needs_revision");
        assert!(
            text(&sent_back["feedback"][0]).contains("src/a:1")
                && !sent_back["feedback"].to_string().contains("stolen")
        );
        let again = crew.task(&["run", &id]).is("awaiting_owner");
        assert_eq!(
            (
                crew.file(text(&again["branch"]), "src/a"),
                &crew.status(&id)["feedback"]
            ),
            ("b".into(), &json!([]))
        );

        crew.team(&[("authorised", "someone-else")]);
        forge.request_changes(1, "More");
        assert_eq!(
            (&crew.status(&id)["status"], forge.pulls().len()),
            (&json!("awaiting_owner"), 1)
        );
    }
}

#[test]
fn a_close_and_a_merge_on_the_forge_are_noticed() {
    let crew = on(Hosted::github());
    let id = awaiting_owner(&crew);
    crew.forge().close_by_hand(1);
    assert_eq!(
        crew.task(&["approve", &id]).is_refused("WRONG_STATE")["status"],
        "blocked"
    );
    crew.task(&["unblock", &id]).is("needs_revision");
    let again = crew.task(&["run", &id]).is("awaiting_owner");
    assert_eq!(
        (
            &again["pr"]["number"],
            again["runs"].as_array().unwrap().len()
        ),
        (&json!(2), 1)
    );

    crew.push("main", "echo other >src/other");
    crew.forge().merge_by_hand(2);
    let merged = crew
        .task(&["status", &id])
        .says("has not judged")
        .is("completed");
    assert_eq!(
        (causes(&merged).pop(), &merged["landed"]["judged"]),
        (Some("a merge on the forge"), &json!(false))
    );
}

#[test]
fn a_merge_with_git_is_noticed_where_there_is_no_server() {
    let crew = local();
    let id = awaiting_owner(&crew);
    crew.sh(&format!(
        "git merge -q {}",
        text(&crew.status(&id)["branch"])
    ));
    assert_eq!(
        crew.status(&id)["landed"],
        json!({ "commit": crew.tip("main"), "judged": true })
    );
}

#[test]
fn a_landed_tree_that_is_not_the_judged_one_blocks() {
    let crew = on(Hosted::github());
    let id = awaiting_owner(&crew);
    // The forge is asked twice, and someone else pushes in between.
    crew.forge()
        .inject("PUT", "/merge", Fault::RateLimit { seconds: 4 });
    let approving = crew.start(&["task", "approve", &id, "--json"]);
    greenlit_testkit::wait_until("the first try", || crew.forge().faults_left() == 0);
    approving.signal(rustix::process::Signal::STOP);
    crew.push("main", "echo other >src/other");
    approving.signal(rustix::process::Signal::CONT);
    assert_eq!(
        approving.wait().is_set_back("blocked")["blocked"]["cause"],
        "mismatch"
    );
    assert_eq!(
        crew.task(&["unblock", &id]).is("completed")["landed"]["judged"],
        false
    );
}

#[test]
fn a_forge_that_is_down_loses_no_call_and_a_withdrawn_merge_never_happens() {
    let crew = on(Hosted::github());
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    let forge = crew.forge();
    let main = crew.tip("main");
    (0..2).for_each(|_| forge.inject("POST", "/pulls", refusal(429)));
    let down = crew.task(&["run", &id]).exits(3).json();
    assert_eq!(
        (&down["status"], &down["error"], forge.pulls().len()),
        (&json!("awaiting_qa"), &json!("FORGE_FAILED"), 0)
    );
    forge.inject("POST", "/pulls", Fault::LostAnswer);
    crew.task(&["run", &id]).is("awaiting_owner");
    assert_eq!((forge.pulls().len(), forge.faults_left()), (1, 0));

    forge.inject("PUT", "/merge", refusal(429));
    crew.task(&["approve", &id]).exits(3);
    crew.task(&["block", &id, "-m", "On second thoughts"])
        .is("blocked");
    crew.task(&["unblock", &id]).is("awaiting_owner");
    assert_eq!(crew.tip("main"), main);

    forge.inject("PUT", "/merge", refusal(429));
    crew.task(&["approve", &id]).exits(3);
    crew.task(&["run", &id]).is("completed");
}

#[test]
fn a_pull_request_that_the_forge_refuses_blocks_the_task() {
    let crew = on(Hosted::github());
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    crew.forge().inject(
        "POST",
        "/pulls",
        Fault::answer(422, &[], json!({ "message": "not here" })),
    );
    crew.task(&["run", &id]).says("not here").exits(1);
    crew.task(&["unblock", &id]).is("needs_revision");
    crew.task(&["run", &id]).is("awaiting_owner");
}

#[test]
fn the_rules_wait_for_ci_and_send_back_what_it_fails() {
    let crew = on(Hosted::github());
    crew.team(&[("ci", "required")]);
    let root = crew.add(None, "Root", "", &[]);
    crew.add(Some(&root), "Leaf", "echo a >src/a", &[]);
    let branch = crew
        .task(&["run", &root, "--wait", "0"])
        .is("awaiting_pr_review")["branch"]
        .clone();
    let head = crew.tip(text(&branch));
    crew.forge().set_ci(&head, "build", "pending");
    crew.task(&["pr-pass", &root]).is_refused("CI_PENDING");
    crew.forge().set_ci(&head, "build", "failure");
    crew.forge().fail_ci(&head, "lint", "DO: echo b >src/b");
    crew.forge().set_ci(&head, "build", "success");
    crew.task(&["pr-pass", &root]).is_refused("CI_RED");

    let running = crew.start(&["task", "run", &root, "--json"]);
    greenlit_testkit::wait_until("a new head", || crew.tip(text(&branch)) != head);
    crew.forge()
        .set_ci(&crew.tip(text(&branch)), "build", "success");
    assert!(causes(&running.wait().is("awaiting_owner")).contains(&"a failure in CI"));
}

#[test]
fn a_missing_token_or_right_is_named_before_any_work() {
    let mut crew = on(Hosted::github());
    let url = crew.forge().url();
    let new = ["new", "A task", "--job", crew.job_path()].map(str::to_owned);
    let new = new.each_ref().map(String::as_str);
    crew.greenlit_given(&crew.forge().read_only_token(), &["forge", "login"])
        .exits(2);
    crew.greenlit(&["forge", "logout"]).exits(0);
    assert_eq!(
        crew.task(&new)
            .says("forge login")
            .is_refused("FORGE_DENIED")["missing"],
        json!(["token"])
    );
    crew.greenlit(&["forge"]).exits(2);

    crew.greenlit(&[
        "forge",
        "set",
        &url,
        "--kind",
        "github",
        "--token-env",
        "OUR_TOKEN",
    ])
    .exits(0)
    .says("or set OUR_TOKEN");
    let token = crew.forge().token();
    crew.set("OUR_TOKEN", &token);
    let id = crew.add(None, "A task", "env >src/env", &[]);
    let branch = crew.task(&["run", &id]).is("awaiting_owner")["branch"].clone();
    assert!(
        !crew.file(text(&branch), "src/env").contains("OUR_TOKEN")
            && crew.records_holding(&token).is_empty()
    );
    crew.greenlit(&["forge", "set", "local"])
        .exits(2)
        .says("under way");
}

#[test]
fn accept_with_pr_proposes_only_the_runs_own_change_and_only_once() {
    let crew = on(Hosted::gitlab());
    crew.commit(&[("src/unpushed", "mine\n")]);
    crew.sign_job(crate::job(
        "echo a >src/a",
        json!({ "close": [{ "name": "suite", "cmd": "cat src/a" }] }),
    ));
    let head = crew.sh("git rev-parse HEAD");
    let run = crew.run().says("--pr").ends("green");
    let [task, again] = [(); 2].map(|()| {
        crew.greenlit(&["accept", "last", "--pr", "--json"])
            .is("awaiting_owner")
    });
    assert_eq!(
        (&task["task"], &task["runs"], crew.forge().pulls().len()),
        (&again["task"], &json!([run["run"]]), 1)
    );
    assert_eq!(
        crew.status(text(&task["task"]))["git"]["changed"],
        json!(["src/a"])
    );
    assert_eq!(crew.sh("git rev-parse HEAD"), head);
    crew.greenlit(&["accept", "last"]).exits(2);
}

#[test]
fn a_merge_that_the_forge_has_made_and_not_yet_marked_is_the_tasks_own() {
    for method in ["squash", "merge"] {
        let crew = on(Hosted::github());
        crew.team(&[("merge", method)]);
        let id = awaiting_owner(&crew);
        let forge = crew.forge();
        let hold = forge.hold_next_merge();
        let approving = crew.start(&["task", "approve", &id]);
        hold.wait();
        drop(approving);
        drop(hold);
        let is_open =
            |call: &Exchange| call.path.ends_with("/pulls/1") && call.response["state"] == "open";
        let stale = forge
            .exchanges()
            .into_iter()
            .rfind(is_open)
            .unwrap()
            .response;
        (0..2)
            .for_each(|_| forge.inject("GET", "/pulls/1", Fault::answer(200, &[], stale.clone())));

        let task = crew.task(&["run", &id]).is("completed");
        assert_eq!(
            task["landed"],
            json!({ "commit": crew.tip("main"), "judged": true })
        );
        assert_eq!(forge.faults_left(), 0);
    }
}
