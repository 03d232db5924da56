//! Repositories as people have them. LFS needs a program of its own, and is among the outside
//! tests.

use greenlit_testkit::World;
use serde_json::json;

use crate::{FIX, job, text, world};

/// Runs the job to a green in the world's repository, and accepts it.
fn fix(world: &World, worker: &str) {
    world.sign_job(job(worker, json!({ "maxAttempts": 1 })));
    world.run().ends("green");
    world.greenlit(&["accept", "last"]).exits(0);
    world.sh("sh check.sh");
}

/// Moves the user into a clone of the repository.
fn clone(world: &mut World, options: &str) {
    world.sh(
        "git config --global protocol.file.allow always; git config uploadpack.allowFilter true",
    );
    world.sh(&format!("git clone -q {options} \"file://$PWD\" ../clone"));
    world.repo = world.root.join("clone");
}

/// The check needs `lib/expected`, which is in a submodule, and `lib/inner/mark`, which is in one
/// of that.
fn with_submodules() -> World {
    let world = world();
    world.sh("git config --global protocol.file.allow always; cd ..
        git init -q inner; touch inner/mark; git -C inner add -A; git -C inner commit -qm inner
        git init -q lib; cd lib; echo 42 >expected; git submodule -q add ../inner; git add -A; git commit -qm lib
        cd ../repo; git submodule -q add ../lib; git submodule -q update --init --recursive");
    world.commit(&[(
        "check.sh",
        "test -e lib/inner/mark && grep -qxf lib/expected src/answer\n",
    )]);
    world
}

#[test]
fn submodules_are_there_for_the_worker_and_the_gate_and_are_not_the_workers_to_change() {
    let world = with_submodules();
    for cheat in [
        "echo 0 >lib/expected",
        "cd lib; echo 0 >expected; git commit -qam cheat",
    ] {
        world.sign_job(job(cheat, json!({ "maxAttempts": 1 })));
        assert_eq!(world.run().ends("escalated")["leftOut"][0]["path"], "lib/");
    }
    world.sign_job(job(
        &format!("{FIX}; rm -rf lib"),
        json!({ "maxAttempts": 1 }),
    ));
    world.run().ends("escalated");
    fix(
        &world,
        &format!(
            "test -z \"$(git status --porcelain 2>&1)\" && git -C lib/inner log | grep -q inner && {FIX}"
        ),
    );
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn a_submodule_that_was_never_fetched_is_named_and_a_later_fetch_is_noticed() {
    let mut world = with_submodules();
    clone(&mut world, "");
    world.sign_job(job(FIX, json!({ "maxAttempts": 1 })));
    world
        .run()
        .says("Submodules are empty: lib.")
        .ends("escalated");
    world.sh("git submodule -q update --init --recursive");
    world.run().ends("green");
}

#[test]
fn a_commit_that_moves_a_submodule_is_judged_with_the_new_one_and_needs_review() {
    let world = with_submodules();
    world.write_job(job("", json!({})));
    world.sh("git switch -qc pr; cd lib; echo 0 >expected; git commit -qam zero; cd ..; git commit -qam move");
    let gate = ["gate", world.job_path(), "pr", "--json"];
    world
        .greenlit(&gate)
        .says("lib is a new or moved submodule")
        .ends("needs-review");
    world
        .greenlit(&[&gate[..], &["--approve"]].concat())
        .ends("green");
}

#[test]
fn a_shallow_clone() {
    let mut world = world();
    world.commit(&[("README", "Newer.\n")]);
    clone(&mut world, "--depth 1");
    fix(
        &world,
        &format!("[ $(git log --oneline | wc -l) = 1 ] && git fsck && {FIX}"),
    );
}

#[test]
fn a_sparse_clone_is_whole_in_the_workspace_and_fetches_no_history() {
    for filter in ["blob:none", "tree:0"] {
        let mut world = world();
        world.commit(&[("far/data", "old\n")]);
        let old = world.sh("git rev-parse HEAD:far/data");
        world.commit(&[("far/data", "new\n")]);
        clone(&mut world, &format!("--sparse --filter={filter}"));
        world.sh("git sparse-checkout set src");
        world.sign_job(job(
            &format!("grep -q new far/data && git log && echo newer >far/data && {FIX}"),
            json!({}),
        ));

        world.sh("mv ../repo ../away");
        world.run().says("partial clone").exits(3);
        world.sh("mv ../away ../repo");
        world.run().ends("green");
        world.commit(&[("README", "Moved on.\n")]);
        world.greenlit(&["accept", "last"]).exits(0);
        assert_eq!(
            world.sh("sh check.sh; test ! -e far; git status --porcelain; git show HEAD:far/data"),
            "newer"
        );
        assert!(
            !world
                .sh("git cat-file --batch-all-objects --batch-check")
                .contains(&old)
        );
    }
}

#[test]
fn a_linked_worktree_gets_the_change_and_the_main_checkout_is_hidden_and_untouched() {
    let mut world = with_submodules();
    world.sh("git worktree add -q ../linked -b topic");
    let main = std::mem::replace(&mut world.repo, world.root.join("linked"));
    world.sign_job(job(
        &format!("cat '{}/README' || {FIX}", main.display()),
        json!({}),
    ));
    world.run().ends("green");
    world
        .greenlit(&["accept", "last"])
        .exits(0)
        .says("on topic");
    assert_eq!(world.sh("cat src/answer ../repo/src/answer"), "42\n0");
}

#[test]
fn with_autocrlf_the_commit_has_lf_and_the_checkout_crlf() {
    let mut world = world();
    world.commit(&[(".gitattributes", "*.sh eol=lf\nanswer eol=lf\n")]);
    clone(&mut world, "-c core.autocrlf=true");
    fix(
        &world,
        &format!("{FIX}; echo More. >>README; printf 'a\\r\\n' >new"),
    );
    assert_eq!(
        world.sh("git show HEAD:README HEAD:new | tr '\\r\\n' RN"),
        "A question.NMore.NaN"
    );
    assert_eq!(
        world.sh("git status --porcelain; cat README new | tr '\\r\\n' RN"),
        "A question.RNMore.RNaRN"
    );
}

#[test]
fn attributes_shape_the_workspace_and_an_untouched_file_is_no_change() {
    let world = world();
    let check = "grep -qx 42 src/answer && [ \"$(tr '\\r' R <a.bat)\" = aR ] && grep -q 'Id: ' stamp && test -e private\n";
    let attributes = "*.bat text eol=crlf\nstamp ident\nprivate export-ignore\n";
    world.commit(&[
        (".gitattributes", attributes),
        ("a.bat", "a\n"),
        ("stamp", "$Id$\n"),
        ("private", ""),
        ("check.sh", check),
    ]);
    world.sign_job(job(
        &format!("{FIX}; touch a.bat stamp; printf 'b\\r\\n' >b.bat"),
        json!({}),
    ));
    let commit = text(&world.run().ends("green")["commit"]).to_owned();
    assert_eq!(
        world.sh(&format!(
            "git diff --name-only HEAD {commit}; git show {commit}:b.bat | tr '\\r\\n' RN"
        )),
        "b.bat\nsrc/answer\nbN"
    );
}

#[test]
fn a_file_that_the_users_git_would_encrypt_is_not_committed_in_the_clear() {
    let world = world();
    world.sh("for way in clean smudge; do git config filter.crypt.$way 'tr a-z n-za-m'; done");
    world.commit(&[(".gitattributes", "*.key filter=crypt\n")]);
    world.sign_job(job(&format!("{FIX}; echo plain >new.key"), json!({})));
    assert_eq!(
        world.run().ends("green")["leftOut"],
        json!([{ "why": "filtered", "path": "new.key" }])
    );
}

#[test]
fn a_repository_with_no_commit_gets_the_files_and_still_has_none() {
    let world = world();
    world.sh("rm -rf .git; git init -q; git add README");
    fix(&world, FIX);
    assert_eq!(
        world.sh("git rev-parse -q --verify HEAD || git ls-files"),
        "README"
    );

    world.sh("echo 1 >src/answer");
    world.run().ends("green");
    world.commit(&[]);
    world
        .greenlit(&["accept", "last"])
        .exits(0)
        .says("judged again");
    assert_eq!(world.sh("git show HEAD:src/answer"), "42");
}

fn plain() -> World {
    let world = world();
    world.sh("rm -rf .git");
    world
}

#[test]
fn a_plain_folder_is_written_back_byte_for_byte_and_the_originals_are_kept() {
    let world = plain();
    world.sh("git config --global core.autocrlf true; printf 'a\\r\\nb\\n' >mixed; mkdir swap; touch swap/file");
    world.sign_job(job(
        &format!(
            "{FIX}; rm -r README swap; echo file >swap; echo c >>mixed; mkdir new; touch new/tool; chmod +x new/tool"
        ),
        json!({}),
    ));
    let listing = "find . | sort; cat src/answer";
    let before = world.sh(listing);
    let run = world
        .run()
        .says("snapshot")
        .says("write the files back")
        .ends("green");
    assert_eq!(world.sh(listing), before);
    world
        .greenlit(&["show", "last", "--diff"])
        .exits(0)
        .says("+42");

    let accepted = world
        .greenlit(&["accept", "last", "--json"])
        .exits(0)
        .says("written back")
        .json();
    assert_eq!(
        world.sh("sh check.sh; test -x new/tool; test ! -e README; test ! -e .git; cat mixed swap | tr '\\r\\n' RN"),
        "aRNbNcNfileN"
    );
    let originals = text(&accepted["decision"]["originals"]);
    assert_eq!(
        world.sh(&format!(
            "cd '{originals}'; test -e swap/file; cat README src/answer"
        )),
        "A question.\n0"
    );
    world.greenlit(&["verify", text(&run["run"])]).exits(0);
    world.greenlit(&["gc"]).exits(0);
    assert_eq!(
        world.sh(&format!(
            "ls ../state/folders; cat '{originals}/src/answer'"
        )),
        "0"
    );
}

#[test]
fn edits_made_in_a_plain_folder_since_the_run_are_kept_or_stop_the_accept() {
    let world = plain();
    world.sign_job(job(&format!("{FIX}; echo theirs >.env"), json!({})));
    world.run().ends("green");
    world.greenlit(&["gc"]).exits(0);
    world.sh("echo 7 >src/answer");
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("conflicts");
    world.sh("echo 0 >src/answer; echo mine >.env");
    world
        .greenlit(&["accept", "last"])
        .exits(2)
        .says("would overwrite .env");
    world.sh("rm .env; echo More. >>README");
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(world.sh("cat src/answer README"), "42\nA question.\nMore.");
}

#[test]
fn a_snapshot_has_no_secrets_hidden_files_or_build_output() {
    let world = plain();
    let absent = [
        ".env",
        "held/more.sh",
        "env/pyvenv.cfg",
        "out/CACHEDIR.TAG",
        "node_modules/a",
        "build/a",
    ];
    absent
        .iter()
        .chain(&[".env.example", "carried"])
        .for_each(|path| world.write(path, &format!("true # {path}\n")));
    let close = json!([{ "name": "suite", "cmd": "sh check.sh" }, { "name": "more", "cmd": "sh more.sh", "holdout": "../repo/held" }]);
    let worker = format!(
        "for path in {}; do test -e $path && exit; done; cat carried .env.example && {FIX}",
        absent.join(" ")
    );
    world
        .sign_job(job(
            &worker,
            json!({ "close": close, "carry": ["carried"] }),
        ))
        .says("will not have your .env");
    world.run().says("The snapshot lacks .env").ends("green");
}

#[test]
fn a_home_folder_is_not_taken_for_a_project() {
    let mut world = world();
    world.repo = world.home.clone();
    world
        .greenlit(&[
            "run",
            "fix it",
            "--check",
            "true",
            "--command",
            "sh",
            "--yes",
        ])
        .exits(2)
        .says("more than one project");
}

#[test]
fn an_object_that_is_lost_from_old_history_does_not_stop_a_run() {
    let world = crate::signed(crate::FIX, json!({}));
    world.commit(&[("old", "It will be lost.\n")]);
    world.sh("id=$(git rev-parse HEAD:old); git rm -q old; git commit -qm gone; rm .git/objects/$(echo $id | sed 's#..#&/#')");
    world.run().ends("green");
}
