//! A task's branches and worktree, while the user is busy with git.

use greenlit_testkit::crew::Crew;

use crate::text;

fn local() -> Crew {
    Crew::new(env!("CARGO_BIN_EXE_greenlit"), None)
}

/// A root that the owner has claimed, with this edit committed.
fn committed(crew: &Crew, edit: &str) -> String {
    let id = crew.add(None, "By hand", "", &[]);
    crew.task(&["claim", &id]).is("in_progress");
    crew.in_worktree(&id, edit);
    crew.task(&["commit", &id, ".", "-m", "Edit"])
        .is("in_progress");
    id
}

/// Each stops half way, on `main`, with the command that ends it.
const OPERATIONS: [(&str, &str, &str); 4] = [
    ("rebase", "git rebase other", "git rebase --abort"),
    ("merge", "git merge other", "git merge --abort"),
    (
        "cherry-pick",
        "git cherry-pick other",
        "git cherry-pick --abort",
    ),
    ("bisect", "git bisect start main main~2", "git bisect reset"),
];

#[test]
fn approve_waits_for_the_end_of_whatever_holds_the_main_line_in_any_worktree() {
    let crew = local();
    crew.sh("git switch -qc other; echo theirs >notes; git add notes; git commit -qm theirs; git switch -q main");
    crew.commit(&[("notes", "mine\n")]);
    crew.commit(&[]);
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    crew.task(&["run", &id]).is("awaiting_owner");
    let before =
        crew.sh("git switch -q --detach; git worktree add -q ../second main; git rev-parse main");
    for (name, start, end) in OPERATIONS {
        crew.sh(&format!("cd ../second; {start} || true"));
        crew.task(&["approve", &id])
            .says(&format!("`git {name}` is under way"))
            .says("second")
            .is_refused("MERGE_FORBIDDEN");
        assert_eq!(
            crew.sh(&format!(
                "git rev-parse main; cd ../second; {end} >/dev/null"
            )),
            before
        );
    }
    crew.task(&["approve", &id]).is("completed");
    assert_eq!(
        crew.sh("cd ../second; git status --porcelain; cat src/a"),
        "a"
    );
}

#[test]
fn a_merge_whose_ref_cannot_move_changes_no_file_and_none_overwrites_an_ignored_one() {
    let crew = local();
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    crew.task(&["run", &id]).is("awaiting_owner");
    crew.sh("touch .git/refs/heads/main.lock");
    crew.task(&["approve", &id])
        .says("main.lock")
        .is_refused("MERGE_FORBIDDEN");
    assert_eq!(
        crew.sh("rm .git/refs/heads/main.lock; git status --porcelain"),
        ""
    );

    crew.sh("mkdir -p .git/info; echo src/a >>.git/info/exclude; echo mine >src/a");
    crew.task(&["approve", &id])
        .says("would overwrite src/a")
        .is_refused("MERGE_FORBIDDEN");
    assert_eq!(crew.sh("cat src/a; rm src/a"), "mine");
    crew.task(&["approve", &id]).is("completed");
}

#[test]
fn a_commit_does_not_cut_into_a_merge_or_a_rebase_in_the_tasks_worktree() {
    let crew = local();
    let id = committed(&crew, "echo mine >>src/list");
    crew.commit(&[("src/list", "first\ntheirs\n")]);
    let head = crew.in_worktree(&id, "git rev-parse HEAD");
    for operation in ["merge", "rebase"] {
        crew.in_worktree(
            &id,
            &format!("git {operation} main || echo first >src/list"),
        );
        let refused = crew
            .task(&["commit", &id, "src", "-m", "Resolve"])
            .says(&format!("`git {operation}` is under way"));
        assert!(refused.json()["error"].is_string());
        assert_eq!(
            crew.in_worktree(
                &id,
                &format!("git add src; git {operation} --abort; git rev-parse HEAD")
            ),
            head
        );
    }
}

#[test]
fn a_worktree_goes_with_its_task_only_if_it_has_nothing_of_a_persons() {
    let crew = local();
    crew.commit(&[(".gitignore", "*.db\n")]);
    crew.sh("git config status.showUntrackedFiles no");
    let hidden_edit = "git update-index --assume-unchanged check.sh; echo mine >check.sh";
    for (line, file) in [
        ("echo mine >dev.db", "dev.db"),
        ("echo mine >draft", "draft"),
        (hidden_edit, "check.sh"),
    ] {
        let id = committed(&crew, "echo a >src/a");
        crew.in_worktree(&id, line);
        let cancelled = crew.task(&["cancel", &id, "-m", "No"]).is("cancelled");
        assert!(text(&cancelled["worktree"]).ends_with(&id));
        assert_eq!(crew.in_worktree(&id, &format!("cat {file}")), "mine");
    }
    let id = committed(&crew, "echo a >src/a");
    crew.task(&["cancel", &id, "-m", "No"]).is("cancelled");
    assert!(!crew.repo.join(".worktrees").join(id).exists());
}

#[test]
fn a_worktree_that_the_user_made_is_never_removed() {
    let crew = local();
    let id = crew.add(None, "A task", "echo a >src/a", &[]);
    let branch = crew.task(&["run", &id]).is("awaiting_owner")["branch"].clone();
    crew.sh(&format!(
        "git worktree add -q .worktrees/mine {}",
        text(&branch)
    ));
    crew.task(&["approve", &id]).is("completed");
    assert_eq!(
        crew.sh("cd .worktrees/mine; git branch --show-current"),
        branch
    );
}
