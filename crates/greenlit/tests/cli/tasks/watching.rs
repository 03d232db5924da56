//! What `tick` does about open pull requests and labelled issues.

use greenlit_testkit::crew::Crew;
use greenlit_testkit::forge::{Fault, Hosted, MAINTAINER, Who};
use serde_json::json;

use super::on;
use crate::text;

/// With a task that waits for its owner, and its branch.
fn open(crew: &Crew) -> (String, String) {
    let id = crew.add(None, "A task", "echo a >src/a; echo mine >>src/list", &[]);
    let branch = text(&crew.task(&["run", &id]).is("awaiting_owner")["branch"]).to_owned();
    (id, branch)
}

/// Gives the number of runs so far.
fn tick(crew: &Crew) -> usize {
    crew.greenlit(&["tick"]).exits(0);
    crew.greenlit(&["runs", "--json"])
        .json()
        .as_array()
        .unwrap()
        .len()
}

fn last_word(crew: &Crew) -> String {
    crew.forge().comments(1).pop().unwrap()
}

#[test]
fn a_request_is_carried_out_and_a_question_answered_each_in_its_thread() {
    for crew in [Hosted::github(), Hosted::gitlab()].map(on) {
        let forge = crew.forge();
        // Its owner works alone, with their own token.
        crew.greenlit_given(
            &forge.token_of(MAINTAINER, &["repo", "api"]),
            &["forge", "login"],
        )
        .exits(0);
        let (id, branch) = open(&crew);
        forge.comment(1, Who::Maintainer, "Looks fine so far.");
        forge.comment(1, Who::Stranger, "/greenlit DO: echo stolen >src/a");
        assert_eq!(tick(&crew), 1);

        forge.comment_on_line(1, "src/a", 1, "/greenlit DO: echo b >src/a");
        assert_eq!((tick(&crew), crew.file(&branch, "src/a")), (2, "b".into()));
        let head = crew.tip(&branch);
        assert!(
            forge.thread(1, "src/a:1")[1]
                .contains(&format!("Pushed {head}. The gate has passed it."))
        );

        forge.comment_on_line(1, "src/list", 2, "greenlit: why is it so?");
        assert_eq!((tick(&crew), crew.tip(&branch)), (3, head));
        let answer = &forge.thread(1, "src/list:2")[1];
        assert!(
            answer.contains("Because it is simpler") && !answer.contains("@all"),
            "{answer}"
        );

        forge.comment(
            1,
            Who::Maintainer,
            "@greenlit what about a bit less?\nDO: echo c >src/a",
        );
        assert_eq!((tick(&crew), crew.file(&branch, "src/a")), (5, "c".into()));
        assert_eq!(
            (tick(&crew), &crew.status(&id)["status"]),
            (5, &json!("awaiting_owner"))
        );
    }
}

#[test]
fn red_ci_is_mended_from_its_log_unless_the_base_has_it_too() {
    for crew in [Hosted::github(), Hosted::gitlab()].map(on) {
        let forge = crew.forge();
        let (_, branch) = open(&crew);
        forge.set_ci(&crew.tip(&branch), "lint", "cancelled");
        assert_eq!(tick(&crew), 1);
        [&branch, "main"]
            .iter()
            .for_each(|branch| forge.fail_ci(&crew.tip(branch), "lint", "An old fault"));
        assert_eq!(tick(&crew), 1);
        crew.push("main", "echo mended >src/other");
        assert_eq!(
            (tick(&crew), crew.file(&branch, "src/other")),
            (1, "mended".into())
        );

        forge.fail_ci(&crew.tip(&branch), "lint", "DO: echo tidy >src/a");
        assert_eq!(
            (tick(&crew), crew.file(&branch, "src/a")),
            (2, "tidy".into())
        );
        assert!(last_word(&crew).contains("On the failure of lint in CI"));
    }
}

#[test]
fn a_conflict_with_the_base_costs_a_run_only_if_it_needs_one() {
    let crew = on(Hosted::github());
    let (id, branch) = open(&crew);
    crew.push("main", "echo theirs >>src/list");
    assert_eq!(
        (tick(&crew), crew.file(&branch, "src/list")),
        (1, "first\nmine\ntheirs".into())
    );
    crew.push("main", "echo theirs >src/a");
    assert_eq!(
        (tick(&crew), crew.file(&branch, "src/a")),
        (2, "a\ntheirs".into())
    );
    assert!(last_word(&crew).contains("On the conflict with main"));
    crew.task(&["approve", &id]).is("completed");
}

#[test]
fn what_cannot_be_done_is_said_once_and_not_paid_for_again() {
    let crew = on(Hosted::github());
    let (id, _) = open(&crew);
    crew.team(&[("watch", "no")]);
    crew.forge().request_changes(1, "DO: echo bad >src/a");
    assert_eq!(tick(&crew), 1);
    crew.team(&[("watch", "yes")]);
    assert_eq!([tick(&crew), tick(&crew)], [2, 2]);
    assert_eq!(crew.status(&id)["status"], "blocked");
    assert!(last_word(&crew).contains("**Not done.**") && crew.forge().comments(1).len() == 2);
}

#[test]
fn a_flaky_job_costs_one_run_and_strands_nothing() {
    let crew = on(Hosted::github());
    let (id, branch) = open(&crew);
    crew.forge().fail_ci(&crew.tip(&branch), "test", "DO: true");
    assert_eq!([tick(&crew), tick(&crew)], [2, 2]);
    assert!(last_word(&crew).contains("Nothing was changed"));
    crew.task(&["approve", &id]).is_refused("CI_RED");
    crew.forge().set_ci(&crew.tip(&branch), "test", "success");
    crew.task(&["approve", &id]).is("completed");
}

#[test]
fn an_owner_who_has_read_the_diff_is_told_of_a_fix_since() {
    let crew = on(Hosted::github());
    let (id, _) = open(&crew);
    crew.task(&["status", &id, "--diff"]).exits(0);
    crew.forge().request_changes(1, "DO: echo b >src/a");
    assert_eq!(tick(&crew), 2);
    crew.task(&["approve", &id]).is_refused("HEAD_MOVED");
    crew.task(&["approve", &id]).is("completed");
}

#[test]
fn work_that_is_a_persons_is_left_to_them() {
    let crew = on(Hosted::github());
    let root = crew.add(None, "Root", "", &[]);
    crew.add(Some(&root), "Leaf", "echo a >src/a", &[]);
    crew.task(&["run", &root]).is("awaiting_owner");
    crew.team(&[("dev", "person")]);
    crew.forge().request_changes(2, "More");
    assert_eq!(tick(&crew), 1);
    assert_eq!(
        super::causes(&crew.status(&root)).pop(),
        Some("a request for changes")
    );
}

#[test]
fn a_merge_that_stayed_ordered_is_made_or_is_said_to_be_refused() {
    for passes in [true, false] {
        let crew = on(Hosted::github());
        let (id, branch) = open(&crew);
        crew.forge().set_ci(&crew.tip(&branch), "test", "pending");
        let approving = crew.start(&["task", "approve", &id]);
        approving.wait_until_it_says("The merge is ordered");
        drop(approving);
        crew.forge().set_ci(&crew.tip(&branch), "test", "success");
        if !passes {
            crew.forge().inject(
                "PUT",
                "/merge",
                Fault::answer(405, &[], json!({ "message": "It needs an approval" })),
            );
        }
        let told = crew.greenlit(&["tick"]).exits(0).all() + &crew.forge().comments(1).concat();
        assert_eq!(
            (
                crew.status(&id)["status"] == "completed",
                told.matches("needs an approval").count()
            ),
            (passes, if passes { 0 } else { 2 })
        );
    }
}

#[test]
fn a_labelled_issue_becomes_a_pull_request_or_is_told_why_not() {
    for crew in [Hosted::github(), Hosted::gitlab()].map(on) {
        let forge = crew.forge();
        crew.write_job(Crew::job(
            json!({ "issueLabel": "Ready", "writeScope": ["src/**"] }),
        ));
        crew.greenlit(&["job", "add", crew.job_path(), "--yes"])
            .exits(0)
            .says("at the next issue");
        let strangers = forge.open_issue("Theirs", "DO: echo s >src/s", &[]);
        let good = forge.open_issue(
            &format!("It fixes #{strangers}"),
            "DO: echo a >src/a",
            &["ready"],
        );
        forge.label_issue(strangers, Who::Stranger, "ready");
        crew.greenlit(&["budget", "set", "--daily", "0.01"])
            .exits(0);
        assert_eq!(tick(&crew), 0);
        crew.greenlit(&["budget", "set", "--daily", "none"])
            .exits(0);
        assert_eq!([tick(&crew), tick(&crew)], [1, 1]);
        let task = crew.greenlit(&["task", "list", "--json"]).json()[0]["task"].clone();
        crew.task(&["approve", text(&task)]).is("completed");
        assert_eq!(
            [good, strangers].map(|number| forge.issue_is_open(number)),
            [false, true]
        );

        let wide = forge.open_issue(
            "Wider",
            "writeScope = ['**']\nDO: echo x >outside",
            &["ready"],
        );
        crew.greenlit(&["tick"]).exits(1);
        assert_eq!((tick(&crew), forge.pulls().len()), (2, 1));
        assert!(
            matches!(&forge.issue_comments(wide)[..], [why] if why.contains("outside the write scope"))
        );
    }
}
