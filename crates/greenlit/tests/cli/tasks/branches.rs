//! A task's branch among other people's commits.

use greenlit_testkit::forge::Hosted;

use super::{committed, local, on};
use crate::text;

#[test]
fn sync_branch_clears_the_green_and_a_conflict_changes_nothing() {
    let crew = local();
    let id = committed(&crew, "echo first mine >src/list");
    crew.task(&["verify", &id]).is("verifying");
    crew.commit(&[("src/other", "theirs\n")]);
    assert_eq!(
        crew.task(&["sync-branch", &id]).is("in_progress")["self_verified"],
        false
    );
    assert_eq!(crew.in_worktree(&id, "cat src/other"), "theirs");

    crew.commit(&[("src/list", "first\ntheirs\n")]);
    let head = crew.in_worktree(&id, "git rev-parse HEAD");
    crew.task(&["sync-branch", &id])
        .says("src/list")
        .is_refused("CONFLICT");
    assert_eq!(
        crew.in_worktree(&id, "git rev-parse HEAD; git status --porcelain"),
        head
    );
}

#[test]
fn only_the_owner_may_force_a_push_and_claiming_again_loses_no_commit() {
    for crew in [local(), on(Hosted::github())] {
        let id = crew.add(None, "A task", "", &[]);
        let dev = crew.token("dev", "dev");
        let branch = crew.task_as(&dev, &["claim", &id]).is("in_progress")["branch"].clone();
        crew.in_worktree(&id, "echo a >src/a");
        crew.task_as(&dev, &["commit", &id, "src", "-m", "A"])
            .is("in_progress");
        crew.in_worktree(
            &id,
            "git reset -q --hard HEAD~; echo b >src/b; git add src; git commit -qm B",
        );
        crew.task_as(&dev, &["sync-branch", &id])
            .is_refused("FORCE_PUSH_FORBIDDEN");
        crew.task_as(&dev, &["sync-branch", &id, "--force"])
            .is_refused("FORCE_PUSH_FORBIDDEN");

        crew.task_as(&dev, &["unclaim", &id]).is("pending");
        crew.task(&["claim", &id]).is("in_progress");
        crew.task(&["sync-branch", &id]).is("in_progress");
        assert_eq!(
            ["src/a", "src/b"].map(|path| crew.file(text(&branch), path)),
            ["a", "b"]
        );

        crew.in_worktree(&id, "git reset -q --hard main; echo c >src/c");
        crew.task(&["commit", &id, "src", "-m", "C", "--force"])
            .is("in_progress");
        assert_eq!(
            crew.sh(&format!(
                "git ls-tree --name-only {} src/",
                crew.tip(text(&branch))
            )),
            "src/c\nsrc/list"
        );
    }
}

#[test]
fn commits_that_conflict_with_what_was_pushed_get_a_branch_of_their_own() {
    let crew = on(Hosted::github());
    let id = committed(&crew, "echo a >src/a");
    let branch = crew.status(&id)["branch"].clone();
    crew.push(text(&branch), "echo theirs >src/a");
    let mine = crew.in_worktree(
        &id,
        "echo mine >src/a; git commit -qam Mine; git rev-parse HEAD",
    );
    crew.task(&["verify", &id]).is_refused("CONFLICT");
    crew.task(&["unclaim", &id]).is("pending");
    crew.task(&["claim", &id]).says("-kept-").is("in_progress");
    assert_eq!(
        crew.in_worktree(
            &id,
            "cat src/a; git branch --format='%(objectname)' --list '*-kept-*'"
        ),
        format!("theirs\n{mine}")
    );
}

#[test]
fn approving_never_goes_over_unsaved_work_and_judges_a_main_line_that_has_moved() {
    let crew = local();
    let id = crew.add(None, "Left", "echo l >src/left", &[]);
    crew.task(&["run", &id]).is("awaiting_owner");
    crew.write("src/left", "mine\n");
    crew.task(&["approve", &id])
        .says("src/left")
        .is_refused("MERGE_FORBIDDEN");
    assert_eq!(crew.sh("cat src/left; rm src/left"), "mine");
    assert_eq!(
        crew.task(&["run", &id]).is("awaiting_owner")["landed"],
        serde_json::Value::Null
    );

    crew.commit(&[("src/right", "r\n")]);
    crew.task(&["approve", &id])
        .says("left and right")
        .is_set_back("needs_revision");
    assert_eq!(crew.sh("ls src"), "list\nright");
}

#[test]
fn a_push_after_the_review_is_judged_and_reviewed_again() {
    let crew = on(Hosted::github());
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    let branch = crew.task(&["run", &id]).is("awaiting_owner")["branch"].clone();
    crew.push(text(&branch), "echo bad >src/a");
    assert_eq!(
        crew.task(&["approve", &id]).is_refused("HEAD_MOVED")["status"],
        "awaiting_qa"
    );
    crew.task(&["pass", &id]).is_set_back("needs_revision");
    assert_eq!(
        crew.forge().statuses(&crew.tip(text(&branch))),
        [("greenlit".to_owned(), "failure".to_owned())]
    );
}

#[test]
fn commits_follow_the_teams_templates_and_are_signed() {
    let crew = local();
    crew.tools(&["ssh-keygen"]);
    crew.sh("ssh-keygen -q -t ed25519 -N '' -f ../key; git config gpg.format ssh; git config user.signingKey \"$PWD/../key\"");
    crew.team(&[
        ("sign-commits", "yes"),
        ("commit", "feat({task}): {message}"),
        ("branch", "ann/{slug}-{task}"),
        ("merge", "merge"),
    ]);
    let id = crew.add(None, "Add {root}", "echo a >src/a", &[]);
    assert_eq!(
        crew.task(&["run", &id]).is("awaiting_owner")["branch"],
        format!("ann/add-root-{id}")
    );
    crew.task(&["approve", &id]).is("completed");
    assert_eq!(
        crew.sh("git log -1 --format=%s HEAD^2"),
        format!("feat({id}): Add {{root}}")
    );
    assert_eq!(
        crew.sh("for commit in HEAD HEAD^2; do git cat-file commit $commit; done | grep -c 'BEGIN SSH SIG'"),
        "2"
    );
}

#[test]
fn a_branch_that_is_reset_to_its_base_has_not_been_merged() {
    let crew = local();
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    crew.task(&["run", &id]).is("awaiting_owner");
    crew.task(&["reject", &id, "-m", "Start over"])
        .is("needs_revision");
    crew.task(&["claim", &id]).is("in_progress");
    crew.in_worktree(&id, "git reset -q --hard main");
    assert_eq!(crew.status(&id)["status"], "in_progress");
}

#[test]
fn a_subtask_that_drops_its_siblings_work_in_a_conflict_is_not_merged() {
    let crew = greenlit_testkit::crew::Crew::new(env!("CARGO_BIN_EXE_greenlit"), None);
    let root = crew.add(None, "Both", "true", &[]);
    let [one, two] = ["one", "two"]
        .map(|name| crew.add(Some(&root), name, &format!("echo {name} >>src/list"), &[]));
    let token = crew.token("dev", "dana");
    crew.task_as(&token, &["claim", &two]).exits(0);
    crew.in_worktree(&two, "echo two >>src/list; git commit -qam two");
    crew.task(&["run", &one]).is("completed");
    let base = crew.tip(greenlit_testkit::text(&crew.status(&root)["branch"]));
    crew.in_worktree(&two, &format!("git merge -q -X ours --no-edit {base}"));
    let verified = crew.task_as(&token, &["verify", &two]).json();
    assert_eq!(
        (&verified["status"], &verified["self_verified"]),
        (&"in_progress".into(), &false.into()),
        "{verified}"
    );
    assert!(
        verified
            .to_string()
            .contains("drops one side's work in src/list"),
        "{verified}"
    );
    crew.in_worktree(&two, "echo one >>src/list; git commit -qam 'Keep both'");
    crew.task_as(&token, &["verify", &two]).is("verifying");
}
