//! A release's files, made of the tests' binary and installed from a folder.

use std::path::Path;

use greenlit_testkit::{Done, Running, World};
use yaml_rust2::YamlLoader;

const TARGETS: [&str; 4] = [
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
];

#[test]
fn the_install_script_and_the_action_put_a_checked_binary_and_its_manual_in_place() {
    let binary = env!("CARGO_BIN_EXE_greenlit");
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut world = World::new(binary, &[]);
    world.tools(&[
        "tar",
        "gzip",
        "mktemp",
        "sha256sum",
        "curl",
        "ruby",
        "man",
        "tbl",
        "nroff",
        "groff",
        "troff",
        "grotty",
        "preconv",
        "col",
    ]);
    world.set("ROOT", root).set("BINARY", binary);
    // The debug binary is large, and how tightly it is packed does not matter here.
    world.sh(&format!(
        "GZIP=-1 \"$ROOT/scripts/archive\" \"$BINARY\" {} dist",
        TARGETS[0]
    ));
    let release = "\"$ROOT/scripts/release-files\" dist 0.1.0 https://forge.test/greenlit";
    world.try_sh(release).exits(1).says("have no archive");
    for target in &TARGETS[1..] {
        world.sh(&format!(
            "cd dist; ln greenlit-{}.tar.gz greenlit-{target}.tar.gz",
            TARGETS[0]
        ));
    }
    let notes = world.sh(release);
    assert_eq!(world.sh("ruby -c dist/greenlit.rb"), "Syntax OK");
    let formula = world.sh("cat dist/greenlit.rb dist/install.sh");
    assert_eq!(
        formula
            .matches("https://forge.test/greenlit/releases/download/v0.1.0")
            .count(),
        5
    );
    assert_eq!(
        formula
            .matches(&world.sh("head -c 64 dist/SHA256SUMS"))
            .count(),
        4
    );

    let files = url::Url::from_file_path(world.repo.join("dist")).unwrap();
    world.set("GREENLIT_FILES", files.as_str());
    world
        .try_sh("sh dist/install.sh")
        .exits(0)
        .says("Add ")
        .says("greenlit doctor");
    assert!(
        world
            .sh("~/.local/bin/greenlit --version")
            .starts_with("greenlit ")
    );
    assert!(
        world
            .sh("man -M ~/.local/share/man greenlit-task-claim")
            .contains("worktree")
    );
    the_action_installs_only_what_was_pinned(&world, &notes);
    world.try_sh("rm ~/.local/bin/greenlit; echo >>dist/greenlit-x86_64-apple-darwin.tar.gz; sh dist/install.sh")
        .exits(1)
        .says("checksum");
    world.sh("test ! -e ~/.local/bin/greenlit");
}

/// Runs the Action's step, with the checksum that the release's notes give.
fn the_action_installs_only_what_was_pinned(world: &World, notes: &str) {
    let action = YamlLoader::load_from_str(include_str!("../../../../action.yml")).unwrap();
    let step = action[0]["runs"]["steps"][0]["run"].as_str().unwrap();
    let run = |version: &str, checksum: &str| {
        world.write("../path", "");
        let mut bash = world.command("bash");
        bash.args(["-ec", step]).envs([
            ("VERSION", version),
            ("GREENLIT_CHECKSUM", checksum),
            ("GITHUB_ACTION_PATH", &world.env["ROOT"]),
            ("RUNNER_TEMP", &world.env["HOME"]),
            ("GITHUB_PATH", "../path"),
        ]);
        Running::start(&mut bash).wait()
    };
    let version = env!("CARGO_PKG_VERSION");
    let (_, checksum) = notes
        .trim_end_matches('`')
        .split_once("--checksum ")
        .unwrap();
    run(version, checksum).exits(0);
    assert_eq!(
        world.sh("\"$(cat ../path)/greenlit\" --version"),
        format!("greenlit {version}")
    );

    let refuses = |done: Done, why: &str| {
        assert_ne!(done.says(why).code, Some(0));
        assert_eq!(world.sh("cat ../path"), "");
    };
    refuses(run("9.9.9", checksum), "9.9.9 was asked for");
    refuses(run(version, ""), "give the input `checksum`");
    // Whoever can replace an archive can replace the list too.
    world.sh("echo >>dist/SHA256SUMS");
    refuses(run(version, checksum), "the checksum that was pinned");
}
