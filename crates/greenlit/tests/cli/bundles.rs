//! A job that is exported here, and run elsewhere.

use std::fs;
use std::path::PathBuf;

use greenlit_testkit::{Done, Running, World, text};
use serde_json::{Value, json};

use crate::{FIX, job};

/// A job with hidden files above its own folder, that has learned something. Gives the bundle, and
/// its signer.
fn exported() -> (World, PathBuf, String) {
    let mut world = crate::world();
    world.write(
        "../hidden/deep/check.sh",
        "grep -qx 42 src/answer # This is not for the worker's eyes.\n",
    );
    world.set("API_TOKEN", "tok-81c0de77aa19");
    let close = json!([{ "name": "suite", "cmd": "sh check.sh" }, { "name": "hidden", "cmd": "sh deep/check.sh", "holdout": "../hidden" }]);
    let rules = "echo 'GREENLIT_RULE: It is in src/answer.'; echo \"GREENLIT_RULE: I was in $PWD.\"; echo \"GREENLIT_RULE: Use $API_TOKEN.\"";
    world.sign_job(job(
        &format!("{FIX}; {rules}"),
        json!({ "close": close, "env": ["API_TOKEN"] }),
    ));
    world.run().ends("green");
    let done = world
        .greenlit(&["export", world.job_path(), "../out/bundle", "--json"])
        .exits(0)
        .json();
    let bundle = world.root.join("out/bundle");
    (world, bundle, text(&done["signer"]).to_owned())
}

/// Another machine: an empty home, and a copy of the bundle.
fn elsewhere(bundle: &std::path::Path) -> World {
    let world = crate::world();
    world.link("greenlit", env!("CARGO_BIN_EXE_greenlit").as_ref());
    world.sh(&format!(
        "cp -R '{}' ../copy; rm ../home/.gitconfig",
        bundle.display()
    ));
    world
}

fn run(world: &World, flags: &[&str]) -> Done {
    Running::start(
        world
            .command(world.root.join("copy/run"))
            .arg("--json")
            .args(flags),
    )
    .wait()
}

#[test]
fn a_bundle_runs_green_from_another_folder_with_an_empty_home() {
    let (first, bundle, signer) = exported();
    let there = elsewhere(&bundle);
    let private = Running::start(
        first
            .command("grep")
            .args(["-rlF", "-e", "tok-81c0de77aa19", "-e"])
            .arg(&first.root)
            .arg(&bundle),
    )
    .wait();
    assert_eq!(private.stdout, "");
    drop(first);
    run(&there, &[])
        .says("1 hidden file")
        .says("| It is in src/answer.")
        .says(&signer)
        .ends("unapproved-spec");
    run(&there, &["--signer", "SHA256:another"])
        .says("signed by another key")
        .ends("unapproved-spec");
    let done = run(&there, &["--signer", &signer]).ends("green");
    let prompt = there.log(&done, "attempt-1-prompt.md");
    assert!(
        prompt.contains("| It is in src/answer.")
            && !prompt.contains("I was in")
            && done["stages"][1]["status"] == "green"
    );
    there
        .greenlit(&["playbook", "fix"])
        .says("taken from a bundle");
    run(&there, &[]).ends("green");
    run(&elsewhere(&there.root.join("copy")), &["--yes"]).ends("green");
}

#[test]
fn one_changed_byte_in_any_of_its_files_makes_it_unapproved() {
    let (_first, bundle, signer) = exported();
    let there = elsewhere(&bundle);
    run(&there, &["--signer", &signer]).ends("green");
    let files =
        there.sh("cd ../copy; find . -type f ! -name .gitattributes ! -name run ! -name '*.sig'");
    assert_eq!(files.lines().count(), 5, "{files}");
    for path in files.lines().map(|file| there.root.join("copy").join(file)) {
        let bytes = fs::read(&path).unwrap();
        // A space that means nothing, a byte that breaks the format, and one in the middle.
        for (at, byte) in [
            (bytes.iter().position(|byte| *byte == b' ').unwrap(), b'\t'),
            (0, b'!'),
            (bytes.len() / 2, b'~'),
        ] {
            fs::write(&path, [&bytes[..at], &[byte], &bytes[at + 1..]].concat()).unwrap();
            run(&there, &["--signer", &signer, "--yes"])
                .says("was changed after")
                .ends("unapproved-spec");
        }
        fs::write(&path, bytes).unwrap();
    }
    there.write("../copy/job/hidden/more", "");
    run(&there, &["--yes"]).ends("unapproved-spec");
}

#[test]
fn the_runner_needs_the_pinned_greenlit() {
    let (_first, bundle, _) = exported();
    let there = elsewhere(&bundle);
    there.sh(
        "rm ../bin/greenlit; echo 'echo greenlit 9.9.9' >../bin/greenlit; chmod +x ../bin/greenlit",
    );
    run(&there, &["--yes"])
        .exits(2)
        .says("PATH has greenlit 9.9.9");
}

#[test]
fn what_would_leak_or_overwrite_is_not_exported() {
    let (mut world, ..) = exported();
    world.set("OPENAI_API_KEY", "model-key-77d1e0c4");
    let export = |dir: &str| world.greenlit(&["export", world.job_path(), dir]).exits(2);
    export("../out/bundle").says("is not empty");
    export("bundle").says("inside the repository");
    let absolute = json!([{ "name": "hidden", "cmd": "sh deep/check.sh", "holdout": world.root.join("hidden") }]);
    let leaks: [(Value, &str); 4] = [
        (
            json!({ "description": "model-key-77d1e0c4" }),
            "holds a secret",
        ),
        (
            json!({ "read": [world.home.join("tools")] }),
            "holds the path",
        ),
        (
            json!({ "env": ["API_TOKEN"], "description": "tok-81c0de77aa19" }),
            "holds a secret",
        ),
        (json!({ "close": absolute }), "is a path of this machine"),
    ];
    for (keys, why) in leaks {
        world.sign_job(job(FIX, keys));
        export("../new").says(why);
    }
    world.write_job(job(FIX, json!({})));
    export("../new").says("unapproved-spec");
    assert!(!world.root.join("new").exists());
}
