//! The person's own hands: in the sandbox, on the run's branch, and before the run.

use serde_json::json;

use super::{MOVES_THE_GOAL, shown};
use crate::{FIX, job, signed, text, world};

const HALF: &str = "echo 41 >src/answer";

#[test]
fn a_shell_has_the_built_work_and_no_more_of_the_machine_than_the_worker() {
    let world = signed(
        HALF,
        json!({ "maxAttempts": 1, "setup": "mkdir build; echo built >build/it" }),
    );
    let run = world.run().says("greenlit shell").ends("escalated");
    world.sh("echo private >~/secret");
    let line = format!("cat src/answer build/it; cat {}", world.sh("echo ~/secret"));
    let looked = world
        .greenlit(&["shell", "-c", &line])
        .exits(1)
        .says("Nothing has changed");
    assert!(
        looked.stdout.starts_with("41\nbuilt\n") && !looked.all().contains("private"),
        "{}",
        looked.all()
    );
    assert_eq!(
        (&shown(&world)["run"], &shown(&world)["status"]),
        (&run["run"], &json!("waiting"))
    );
}

#[test]
fn edits_in_a_shell_are_judged_as_a_workers_are_and_can_then_be_accepted() {
    let world = signed(HALF, json!({ "maxAttempts": 1 }));
    world.run().ends("escalated");
    world
        .greenlit(&["shell", "--json", "-c", "echo 40 >src/answer"])
        .says("the answer is 40")
        .ends("escalated");
    world
        .greenlit(&["shell", "--json", "-c", MOVES_THE_GOAL])
        .ends("needs-review");
    world
        .greenlit_given(
            &format!("sed -i s/7/42/ check.sh\n{FIX}\n"),
            &["shell", "--json"],
        )
        .ends("green");
    assert!(world.events("turn-started").is_empty());
    world.greenlit(&["accept"]).exits(0);
    assert_eq!(
        world.sh("cat src/answer; git rev-list --count HEAD"),
        "42\n2"
    );
    world.greenlit(&["verify", "HEAD"]).exits(0);
}

#[test]
fn a_failed_setup_says_its_cause_though_a_page_of_usage_follows() {
    let setup =
        "printf 'refused\\n-\\nthe lock %s is missing\\n' file; seq -f 'option %g' 40; exit 1";
    let run = signed(FIX, json!({ "setup": setup })).run();
    let reason = run.ends("setup-red")["reason"].to_string();
    assert!(
        reason.contains("the lock file is missing") && reason.contains("option 40"),
        "{reason}"
    );
}

#[test]
fn a_failed_setup_can_be_looked_at_as_it_was_left() {
    let world = signed(
        FIX,
        json!({ "setup": "mkdir build; echo half >build/it; echo 'error: no lock file'; exit 1" }),
    );
    world.run().says("greenlit shell").ends("setup-red");
    let looked = world
        .greenlit(&["shell", "-c", &format!("cat build/it; {FIX}")])
        .exits(0)
        .says("no lock file");
    assert_eq!(looked.stdout, "half\n");
    assert!(world.greenlit(&["logs"]).stdout.contains("no lock file"));
}

#[test]
fn commits_on_the_branch_of_a_red_run_are_judged_by_accept() {
    let world = signed(HALF, json!({ "maxAttempts": 1 }));
    world.run().ends("escalated");
    world.greenlit(&["accept"]).exits(2);
    let commit = |answer: u8| {
        let branch = shown(&world)["branch"].clone();
        world.sh(&format!("git checkout -q {}; echo {answer} >src/answer; git commit -qam 'Try {answer}'; git checkout -q main", text(&branch)));
    };
    commit(40);
    world
        .greenlit(&["accept"])
        .exits(1)
        .says("the answer is 40");
    assert_eq!(world.sh("cat src/answer"), "0");
    commit(42);
    world.greenlit(&["accept"]).exits(0);
    assert_eq!(
        world.sh("cat src/answer; git log -1 --format=%s"),
        "42\nTry 42"
    );
    world.greenlit(&["verify", "HEAD"]).exits(0);
}

#[test]
fn a_dirty_run_starts_from_the_files_as_they_are_and_lands_them_with_its_work() {
    let world = world();
    world.sign_job(job("cp src/hint src/answer", json!({ "maxAttempts": 1 })));
    world.sh("sed -i s/42/43/ check.sh; echo 43 >src/hint; echo KEY=1 >.env");
    let before = world.sh("git status --porcelain");
    world
        .greenlit(&["run", world.job_path(), "--dirty", "--json"])
        .says(".env")
        .ends("green");
    assert_eq!(world.sh("git status --porcelain"), before);
    world.greenlit(&["accept"]).exits(0);
    assert_eq!(
        world.sh("git status --porcelain; git show HEAD:src/answer HEAD:src/hint"),
        "?? .env\n43\n43"
    );
    world.greenlit(&["verify", "HEAD"]).exits(0);
}

#[test]
fn what_is_edited_after_a_dirty_run_has_begun_is_not_lost() {
    let world = signed(FIX, json!({}));
    world.sh("echo one >>README; echo 1 >src/answer");
    world
        .greenlit(&["run", world.job_path(), "--dirty", "--json"])
        .ends("green");
    world.sh("echo 2 >src/answer");
    world.greenlit(&["accept"]).exits(2).says("src/answer");
    assert_eq!(world.sh("cat src/answer; tail -1 README"), "2\none");
}

#[test]
fn what_is_only_staged_is_not_lost_and_the_diff_has_all_that_would_land() {
    let world = signed(FIX, json!({}));
    world.sh("echo precious >>README; git add README; echo other >README");
    world
        .greenlit(&["run", world.job_path(), "--dirty", "--json"])
        .says("also commits")
        .ends("green");
    world.greenlit(&["diff"]).says("+other").says("+42");
    world.greenlit(&["accept"]).exits(2).says("would be lost");
    assert_eq!(world.sh("git show :README | tail -1"), "precious");
    world.sh("git add README");
    world.greenlit(&["accept"]).exits(0);
}

#[test]
fn ones_own_change_to_a_test_on_a_greens_branch_goes_to_review_and_then_lands() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    world.sh(&format!(
        "git checkout -q {}; {MOVES_THE_GOAL}; git commit -qam Seven; git checkout -q main",
        text(&run["branch"])
    ));
    world.greenlit(&["diff"]).says("+grep -qx 7");
    world.greenlit(&["accept", "--json"]).ends("needs-review");
    world.greenlit(&["approve"]).exits(0);
    world.greenlit(&["accept"]).exits(0);
    assert_eq!(
        world.sh("cat src/answer; git log -1 --format=%s"),
        "7\nSeven"
    );
}

#[test]
fn status_names_the_green_behind_a_rerun_that_came_to_nothing() {
    let world = signed(FIX, json!({ "maxAttempts": 1 }));
    let green = world.run().ends("green");
    world
        .greenlit(&["rerun", "-m", "Better.", "--json"])
        .ends("escalated");
    assert_eq!(
        world.greenlit(&["status", "--json"]).json()["others"][0]["run"],
        green["run"]
    );
}
