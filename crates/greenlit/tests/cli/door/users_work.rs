//! The user works beside greenlit: on its branches, in other worktrees, and at the same moment.
//! Nothing is lost.

use greenlit_testkit::crew::Crew;
use greenlit_testkit::forge::Hosted;
use greenlit_testkit::{Running, World};
use serde_json::{Value, json};

use crate::{FIX, job, signed, text, wait_for_progress, world};

fn commit_on(world: &World, run: &Value, line: &str) -> String {
    let branch = text(&run["branch"]);
    world.sh(&format!(
        "git switch -q {branch}; {line}; git add -A; git commit -qm Mine; git rev-parse HEAD; git switch -q main"
    ))
}

fn crew(hosted: Option<Hosted>) -> Crew {
    Crew::new(env!("CARGO_BIN_EXE_greenlit"), hosted)
}

#[test]
fn accept_refuses_a_runs_branch_and_a_checkout_in_a_rebase() {
    let world = signed(FIX, json!({}));
    world.commit(&[("README", "Mine.\n")]);
    let run = world.run().ends("green");
    world.sh(&format!("git switch -q {}", text(&run["branch"])));
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("own branch")
        .says("switch to");
    world.sh("git switch -qc other main~; echo Theirs. >README; git commit -qam theirs; git switch -q main; ! git rebase other");
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("`git rebase` is under way")
        .says("git rebase --abort");
    world.sh("git rebase --abort; git tag main");
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(world.sh("git rev-parse refs/heads/main"), run["commit"]);
}

#[test]
fn accept_acts_on_the_worktree_that_it_is_typed_in_and_not_on_a_copy() {
    let mut world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    world.sh("git worktree add -q -b feature ../second; cp -a . ../copy");
    world.repo = world.root.join("copy");
    world
        .greenlit(&["accept", text(&run["run"])])
        .exits(2)
        .says("a copy or a clone");
    world.repo = world.root.join("second");
    assert_eq!(
        world
            .greenlit(&["accept", "last", "--json"])
            .exits(0)
            .json()["decision"]["branch"],
        "feature"
    );
    assert_eq!(world.sh("cat src/answer ../repo/src/answer"), "42\n0");
}

#[test]
fn a_green_outlives_the_worktree_that_it_was_run_in() {
    let mut world = signed(FIX, json!({}));
    world.sh("git worktree add -q -b feature ../second");
    world.repo = world.root.join("second");
    world.run().ends("green");
    world.repo = world.root.join("repo");
    world.sh("git worktree remove ../second");
    world
        .greenlit(&["show", "last", "--diff"])
        .exits(0)
        .says("+42");
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(world.sh("cat src/answer"), "42");
}

#[test]
fn accept_judges_the_users_commits_on_the_runs_branch_and_brings_them_along() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    commit_on(&world, &run, "echo 43 >src/answer");
    world
        .greenlit(&["accept", "last"])
        .exits(1)
        .says("with your commits");
    let mine = commit_on(&world, &run, "echo 42 >src/answer; echo mine >notes");
    world
        .greenlit(&["accept", "last"])
        .exits(0)
        .says("judged again");
    assert_eq!(world.sh("git rev-parse main"), mine);
    world.greenlit(&["verify", "main"]).exits(0);
}

#[test]
fn an_amended_green_is_replayed_on_a_branch_that_has_moved() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    commit_on(
        &world,
        &run,
        "touch amended; git add amended; git commit -q --amend --no-edit; touch added",
    );
    world.commit(&[("README", "Moved on.\n")]);
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(
        world.sh("cat amended added src/answer; git log -1 --format=%s"),
        "42\nMine"
    );
}

#[test]
fn a_pull_request_and_a_rerun_have_the_users_commits_too() {
    let world = signed(&format!("{FIX}; ! grep -q Again || touch again"), json!({}));
    let run = world.run().ends("green");
    let mine = commit_on(&world, &run, "echo mine >notes");
    let again = world
        .greenlit(&["rerun", "last", "-m", "Again", "--json"])
        .ends("green");
    assert_eq!(again["seed"], mine);
    commit_on(&world, &again, "echo more >>notes");
    let task = world
        .greenlit(&["accept", "last", "--pr", "--json"])
        .is("awaiting_owner");
    assert_eq!(
        world.sh(&format!("git show {}:notes", text(&task["branch"]))),
        "mine\nmore"
    );
}

#[test]
fn a_run_leaves_a_branch_that_the_user_takes_meanwhile() {
    let mut world = world();
    let latch = world.root.join("latch");
    let wait = "echo working; until [ -e \"$LATCH/go\" ]; do sleep 0.05; done";
    let worker =
        format!("if [ $GREENLIT_ATTEMPT = 1 ]; then echo 1 >src/answer; else {wait}; {FIX}; fi");
    world.set("LATCH", &latch).sh("mkdir ../latch");
    world.sign_job(job(&worker, json!({ "env": ["LATCH"], "read": [latch] })));
    let running = world.start_run();
    wait_for_progress(&world, "working", 1);
    let early = world.greenlit(&["show", "last", "--json"]).json();
    let mine = commit_on(&world, &early, "echo mine >notes");
    world.sh("touch ../latch/go");
    let run = running.wait().ends("green");
    let taken = text(&early["branch"]);
    let own = text(&run["branch"]);
    assert_eq!(
        world.sh(&format!("git rev-parse {taken} {own}")),
        format!("{mine}\n{}", text(&run["commit"]))
    );

    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("has commits of yours")
        .says(&format!("git branch -m {taken}"));
    world.greenlit(&["reject", "last", "-m", "No"]).exits(0);
    world.greenlit(&["gc"]).exits(0);
    assert_eq!(
        world.sh("git branch --format='%(objectname)' --list 'greenlit*'"),
        mine
    );
}

#[test]
fn resume_does_not_go_past_the_users_commits() {
    let world = signed("touch half; echo working; sleep 600", json!({}));
    let running = world.start_run();
    wait_for_progress(&world, "working", 1);
    world.greenlit(&["halt", "last"]).exits(0);
    commit_on(&world, &running.wait().ends("halted"), "echo mine >notes");
    world
        .greenlit(&["resume", "last"])
        .exits(2)
        .says("has commits of yours")
        .says("greenlit rerun");
}

#[test]
fn accepts_at_the_same_moment_all_land_and_leave_nothing_staged() {
    let close = json!([{ "name": "changed", "kind": "diff", "changed": true }]);
    let world = signed("touch file-$(date +%s%N)", json!({ "close": close }));
    let runs = [(); 3].map(|()| world.run().ends("green"));
    let accepts: Vec<Running> = runs
        .iter()
        .chain(&runs)
        .map(|run| world.start(&["accept", text(&run["run"])]))
        .collect();
    accepts
        .into_iter()
        .for_each(|accept| _ = accept.wait().exits(0));
    assert_eq!(
        world
            .sh("git status --porcelain; git ls-files 'file-*' | wc -l; git rev-list --count HEAD"),
        "3\n4"
    );
}

#[test]
fn a_checked_out_run_can_be_rejected_and_a_pruned_one_says_what_is_left_to_do() {
    let world = signed(FIX, json!({}));
    let branch = world.run().ends("green")["branch"].clone();
    world.sh(&format!("git switch -q {}", text(&branch)));
    world.greenlit(&["reject", "last", "-m", "No"]).exits(0);
    assert_eq!(
        world.sh("git status --porcelain; git branch --show-current; git switch -q main"),
        branch
    );

    let branch = world.run().ends("green")["branch"].clone();
    world.sh(&format!(
        "git branch -qD {}; git reflog expire --expire=now --all; git gc -q --prune=now",
        text(&branch)
    ));
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("git has pruned")
        .says("run the job again");
}

#[test]
fn an_approval_of_many_files_outlasts_your_own_edit_of_one() {
    let world = world();
    world.sh("mkdir tests; for n in $(seq 1000 1500); do seq 9 >tests/$n; done");
    world.commit(&[("check.sh", "head -n 1 tests/1500 | grep -qx new\n")]);
    world.sign_job(job(
        "sed -i 1s/.*/new/ tests/*",
        json!({ "maxAttempts": 1, "protect": ["tests/**"] }),
    ));
    world.run().ends("needs-review");
    world.greenlit(&["approve", "last", "--json"]).ends("green");
    world.sh("echo mine >>tests/1500; git commit -qam Mine");
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(
        world.sh("head -1 tests/1500; tail -1 tests/1500"),
        "new\nmine"
    );
}

#[test]
fn an_approval_does_not_stretch_to_what_the_user_has_committed_on_top() {
    let world = world();
    world.commit(&[
        ("check.sh", "grep -qx new tests/a && sh tests/b\n"),
        ("tests/a", "old\n"),
        ("tests/b", "true\n"),
    ]);
    world.sign_job(job(
        "echo new >tests/a",
        json!({ "maxAttempts": 1, "protect": ["tests/**"] }),
    ));
    world.run().ends("needs-review");
    let run = world.greenlit(&["approve", "last", "--json"]).ends("green");
    commit_on(&world, &run, "echo : >tests/b");
    let asked = world.greenlit(&["accept", "last", "--json"]);
    assert!(text(&asked.ends("needs-review")["review"]).contains("tests/b"));
    commit_on(&world, &run, "echo true >tests/b; touch notes");
    world.greenlit(&["accept", text(&run["run"])]).exits(0);
}

#[test]
fn a_green_can_be_accepted_after_a_rejected_rerun_a_long_pause_and_gc() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    let id = text(&run["run"]);
    let tidy = || {
        world.greenlit(&["gc"]).exits(0);
        world.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    };
    world.greenlit(&["pause", id]).exits(0);
    world.sh(&format!(
        "sed -i '$s/\"at\":\"..../\"at\":\"2001/' ../state/runs/{id}/journal.jsonl"
    ));
    tidy();
    assert_eq!(
        world.greenlit(&["show", id, "--json"]).json()["status"],
        "waiting"
    );
    world
        .greenlit(&["rerun", id, "-m", "Once more", "--json"])
        .ends("step-stalled");
    world.greenlit(&["reject", "last", "-m", "No"]).exits(0);
    tidy();
    world
        .greenlit(&["show", id])
        .says(&format!("greenlit accept {id}"));
    world.greenlit(&["accept", id]).exits(0);
    assert_eq!(world.sh("git rev-parse main"), run["commit"]);
}

#[test]
fn a_green_comes_back_from_each_task_that_is_cancelled() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    for _ in 0..2 {
        let task = world
            .greenlit(&["accept", "last", "--pr", "--json"])
            .is("awaiting_owner");
        world.greenlit(&["accept", "last"]).exits(2);
        assert_eq!(world.greenlit(&["gc", "--json"]).json()["branches"], 0);
        world
            .greenlit(&["task", "cancel", text(&task["task"]), "-m", "No"])
            .exits(0);
    }
    world
        .greenlit(&["show", "last"])
        .says("Do you want this change?");
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(world.sh("git rev-parse main"), run["commit"]);

    let crew = crew(None);
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    crew.task(&["run", &id]).is("awaiting_owner");
    crew.task(&["cancel", &id, "-m", "No"]).is("cancelled");
    crew.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(crew.sh("cat src/a"), "a");

    let root = crew.add(None, "A root", "", &[]);
    let leaf = crew.add(Some(&root), "A leaf", "echo b >src/b", &[]);
    crew.team(&[("ci", "none")]);
    crew.task(&["run", &root]).is("awaiting_owner");
    assert_eq!(crew.status(&leaf)["status"], "completed");
    crew.greenlit(&["gc"]).exits(0);
    crew.greenlit(&["accept", "last"])
        .exits(2)
        .says("part of task");
    crew.task(&["cancel", &root, "-m", "No"]).is("cancelled");
    assert_ne!(crew.sh("git branch --list 'greenlit/fix/*'"), "");
    crew.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(crew.sh("cat src/b"), "b");
}

#[test]
fn a_branch_named_greenlit_is_in_nobodys_way() {
    let world = signed(FIX, json!({}));
    world.sh("git switch -qc greenlit");
    let run = world.run().ends("green");
    assert_eq!(
        world.sh(&format!("git rev-parse {}", text(&run["branch"]))),
        run["commit"]
    );
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(world.greenlit(&["gc", "--json"]).json()["branches"], 1);

    world.sh("git update-ref -d refs/notes/greenlit; git notes --ref greenlit/mine add -m Mine");
    world.run().exits(2).says("rename refs/notes/greenlit/mine");

    for (crew, line) in [
        (crew(None), "git branch greenlit"),
        (
            crew(Some(Hosted::github())),
            "git push -q forge main:greenlit",
        ),
    ] {
        crew.sh(line);
        let id = crew.add(None, "A task", "echo a >src/a", &[]);
        assert_eq!(
            crew.task(&["run", &id]).is("awaiting_owner")["branch"],
            format!("greenlit-task-{id}-a-task")
        );
    }
}

#[test]
fn a_plain_folder_keeps_its_modes() {
    let world = world();
    world
        .sh("rm -rf .git; mkdir private; touch private/old; chmod 700 private; chmod 600 src/answer; chmod 640 README");
    world.sign_job(job(
        &format!("{FIX}; chmod +x README; mv private/old private/new"),
        json!({}),
    ));
    world.run().ends("green");
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(
        world.sh("find src/answer README private -maxdepth 0 -printf '%m '; ls private"),
        "600 750 700 new"
    );
}

#[test]
fn a_plain_folders_green_is_accepted_after_git_init() {
    let first_commit = "git init -q; git add -A; git commit -qm first";
    for (line, proof) in [
        ("git init -q", "cat src/answer"),
        (first_commit, "git show HEAD:src/answer"),
    ] {
        let world = world();
        world.sh("rm -rf .git");
        world.sign_job(job(FIX, json!({})));
        world.run().ends("green");
        world.sh(line);
        world
            .greenlit(&["show", "last", "--diff"])
            .exits(0)
            .says("+42");
        world.greenlit(&["accept", "last"]).exits(0);
        assert_eq!(world.sh(proof), "42");
    }
}

#[test]
fn gc_leaves_the_work_of_an_unreadable_journal_and_files_that_are_not_its_own() {
    let world = world();
    world.sh("rm -rf .git");
    world.sign_job(job(FIX, json!({})));
    let run = world.run().ends("green");
    let journal = format!("../state/runs/{}/journal.jsonl", text(&run["run"]));
    world.sh(&format!(
        "cp {journal} ../saved; sed -i 1s/./x/ {journal}; rm ../state/greenlit.db"
    ));
    world.sh("for dir in results folders slots; do mkdir -p ../state/$dir/mine; done");
    world.greenlit(&["gc"]).exits(0);
    world.sh(&format!("cp ../saved {journal}"));
    world.greenlit(&["accept", "last"]).exits(0);
    world.greenlit(&["gc"]).exits(0);
    assert_eq!(
        world.sh("cat src/answer; ls -d ../state/*/mine | wc -l"),
        "42\n3"
    );
}
