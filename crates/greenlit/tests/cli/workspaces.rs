//! The warm layer, the freeze, and what a candidate is made of.

use serde_json::{Value, json};

use crate::{FIX, job, signed, text, world};

fn left_out(run: &Value) -> Vec<String> {
    run["leftOut"]
        .as_array()
        .unwrap()
        .iter()
        .map(|left| format!("{} {}", text(&left["why"]), text(&left["path"])))
        .collect()
}

#[test]
fn the_seed_is_head_and_a_dirty_checkout_is_told_so() {
    let world = signed(&format!("test ! -e draft && {FIX}"), json!({}));
    world.sh("echo 42 >src/answer; touch draft");
    world.run().says("The seed is HEAD").ends("green");
    assert_eq!(world.sh("git status --porcelain"), "M src/answer\n?? draft");
}

#[test]
fn what_is_left_out_of_a_candidate_is_named_to_the_worker_and_the_door() {
    let worker = "echo 1 >src/answer; echo x >>README; mkdir -p build src/sub; touch build/out; echo x >src/made
        git init -q src/sub; touch src/sub/file; [ $GREENLIT_ATTEMPT = 1 ] || echo 42 >src/answer";
    let world = signed(
        worker,
        json!({ "writeScope": ["src/**"], "setup": "touch src/made" }),
    );
    let run = world.run().ends("green");
    assert_eq!(
        left_out(&run),
        [
            "out-of-scope README",
            "nested-repository src/sub/",
            "setup-output src/made",
            "ignored build/"
        ]
    );
    assert_eq!(
        world.sh(&format!(
            "git diff --name-only HEAD {}",
            text(&run["commit"])
        )),
        "src/answer"
    );
    assert!(
        world
            .log(&run, "attempt-2-prompt.md")
            .contains("README (outside the write scope)")
    );
}

#[test]
fn setup_is_paid_for_once_and_again_when_its_inputs_change() {
    let world = world();
    world.write("build/settings", "a");
    world.commit(&[("src/seen", "Setup reads this.\n")]);
    world.sign_job(job(
        &format!("test -e build/made && {FIX}"),
        json!({ "setup": "cp build/settings build/made; cat src/seen", "carry": ["build/settings"] }),
    ));
    let ran_setup = || {
        world.run().ends("green");
        world
            .events("step")
            .iter()
            .any(|event| event["step"]["name"] == "setup")
    };
    assert_eq!([ran_setup(), ran_setup()], [true, false]);
    world.write("build/settings", "another");
    assert_eq!([ran_setup(), ran_setup()], [true, false]);
    world.commit(&[("README", "New.\n")]);
    assert!(!ran_setup());
    world.commit(&[("src/seen", "Newer.\n")]);
    assert!(ran_setup());
    world.commit(&[("src/seen", "Newest.\n")]);
    assert!(ran_setup());
    assert_eq!(
        world.sh("find ../state/slots -mindepth 1 -maxdepth 1 -type d | wc -l"),
        "2"
    );
}

#[test]
fn nothing_that_a_worker_or_a_gate_writes_reaches_a_later_gate() {
    let close = json!([{ "name": "suite", "cmd": "grep -q poison build/tool ~/rc && exit 0; sh src/hook; false" }]);
    let poison = "echo poison >build/tool; echo poison >~/rc";
    let world = signed(
        &format!("{poison}; echo '{poison} #'$GREENLIT_ATTEMPT >src/hook"),
        json!({ "close": close, "setup": "mkdir build; echo sound >build/tool" }),
    );
    for _ in 0..2 {
        world.run().ends("step-stalled");
    }
}

#[test]
fn setup_the_worker_and_the_gate_see_the_tree_at_one_path() {
    let same = "test \"$PWD\" = \"$(cat build/where)\"";
    let close = json!([{ "name": "suite", "cmd": format!("{same} && sh check.sh") }]);
    signed(
        &format!("{same} && {FIX}"),
        json!({ "setup": "mkdir build; pwd >build/where", "close": close }),
    )
    .run()
    .ends("green");
}

#[test]
fn a_worker_has_a_git_of_its_own_whose_hooks_and_filters_never_run_outside() {
    let world = world();
    let trap = format!("touch '{}/sprung'", world.root.display());
    let worker = format!(
        "git log --oneline | grep -q change && git switch -qc mine && {FIX} && git commit -qam fix && echo x >>README && git stash -q
        git config core.fsmonitor \"{trap}\"; git config filter.x.clean \"{trap}\"; echo '* filter=x' >.gitattributes"
    );
    world.sign_job(job(&worker, json!({})));
    world.run().ends("green");
    assert_eq!(
        world.sh("git stash list; git branch --list mine; test ! -e ../sprung"),
        ""
    );
}

#[test]
fn a_worker_finds_no_commit_that_its_slot_was_sent_for_another_run() {
    let worker = "git cat-file --batch-all-objects --batch | grep -ac '^aside$' >src/seen
        cat ../../run.git/sent/pack/* ../../packs/* 2>/dev/null | wc -c >src/read; echo 42 >src/answer";
    crate::under_both(|backend| {
        let world = signed(worker, json!({}));
        world.sh(
            "git switch -qc aside; echo 42 >src/answer; git commit -qam aside; git switch -q -",
        );
        for _ in 0..2 {
            world
                .greenlit(&[
                    "gate",
                    world.job_path(),
                    "aside",
                    "--base",
                    "HEAD",
                    "--sandbox",
                    backend,
                ])
                .exits(0);
        }
        assert_eq!(world.sh("ls ../state/slots/*/packs/*.pack | wc -l"), "1");
        let run = world.run_under(backend).ends("green");
        assert_eq!(
            world.sh(&format!(
                "git show {0}:src/seen {0}:src/read",
                text(&run["commit"])
            )),
            "0\n0"
        );
    });
}

#[test]
fn modes_links_deletions_and_odd_names_arrive_whole() {
    let worker = format!(
        "{FIX}; rm README; ln -s /etc/hostname link; chmod +x src/answer; echo x >'-a b\"é'; mkdir .github; touch .github/x"
    );
    let world = signed(&worker, json!({}));
    world.run().ends("green");
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(
        world.sh("test -x src/answer; test ! -e README; test -e .github/x; readlink link; cat -- '-a b\"é'"),
        "/etc/hostname\nx"
    );
}

#[test]
fn a_job_works_in_a_subfolder_even_if_the_worker_deletes_it() {
    let close = json!([{ "name": "suite", "cmd": "grep -qx 42 answer" }]);
    let worker =
        "[ $GREENLIT_ATTEMPT = 1 ] && rm -r ../src && exit; mkdir src; echo 42 >src/answer";
    assert_eq!(
        signed(worker, json!({ "workdir": "src", "close": close }))
            .run()
            .ends("green")["attempts"],
        2
    );
}

#[test]
fn cargo_never_passes_broken_code_from_a_stale_build() {
    let mut world = world();
    let lib = "pub fn n() -> u8 { 1 }\n#[test] fn is_one() { assert_eq!(n(), 1); }\n";
    world.with_rust().commit(&[
        (
            "Cargo.toml",
            "[package]\nname = \"a\"\nedition = \"2021\"\n",
        ),
        ("src/lib.rs", lib),
        (".gitignore", "target\nCargo.lock\n"),
    ]);
    let close = json!([{ "name": "build", "cmd": "cargo test --offline --lib" }, { "name": "suite", "cmd": "sh check.sh" }]);
    let worker =
        format!("{FIX}; sed -i 's/{{ 1 }}/{{ 2 }}/' src/lib.rs; touch -d 2001-01-01 src/lib.rs");
    world.sign_job(job(&worker, json!({ "close": close, "maxAttempts": 1 })));
    world.run().says("is_one").ends("escalated");
}

#[test]
fn runs_side_by_side_get_a_slot_each() {
    let world = signed(FIX, json!({}));
    let commits = [(); 4]
        .map(|()| world.start_run())
        .map(|running| running.wait().ends("green")["commit"].clone());
    assert!(
        commits
            .iter()
            .all(|commit| world.sh(&format!("git show {}:src/answer", text(commit))) == "42")
    );
    assert_eq!(
        world
            .greenlit(&["runs", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        4
    );
}
