//! The user's own ignore rules keep what an agent drops out of the commit.

use greenlit_testkit::{World, text};
use serde_json::json;

use crate::{FIX, signed};

const DROPPINGS: &str =
    "echo chat >.agent.history; echo kept >.agent.conf; mkdir scratch; echo note >scratch/note";

fn dropping() -> World {
    signed(&format!("{DROPPINGS}; {FIX}"), json!({}))
}

fn committed(world: &World) -> String {
    let run = world.run().ends("green");
    let paths = run["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| text(&change["path"]));
    paths.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_global_file_counts_wherever_git_looks_for_it() {
    for (file, setting) in [
        (".config/git/ignore", "true"),
        ("xdg/git/ignore", "true"),
        (
            "ignored",
            "git config --global core.excludesFile '~/ignored'",
        ),
    ] {
        let mut world = dropping();
        if file.starts_with("xdg") {
            let folder = world.home.join("xdg");
            world.set("XDG_CONFIG_HOME", folder);
        }
        world.write(world.home.join(file), "\u{feff}.agent*\r\nscratch/");
        world.sh(setting);
        assert_eq!(committed(&world), "src/answer", "{file}");
    }
}

#[test]
fn the_repositorys_rules_overrule_the_users_in_a_linked_worktree_too() {
    let mut world = dropping();
    world.write(world.home.join(".config/git/ignore"), ".agent*\nanswer\n");
    world.write(".git/info/exclude", "scratch/\n");
    world.commit(&[(".gitignore", "!.agent.conf\n")]);
    world.sh("git worktree add -q ../linked");
    world.repo = world.root.join("linked");
    world
        .greenlit(&["sign", world.job_path(), "--yes"])
        .exits(0);
    assert_eq!(committed(&world), ".agent.conf src/answer");
}

#[test]
fn the_global_file_counts_in_a_plain_folder() {
    let world = dropping();
    world.write(world.home.join(".config/git/ignore"), ".agent*\nscratch/\n");
    world.sh("rm -rf .git");
    world
        .greenlit(&["sign", world.job_path(), "--yes"])
        .exits(0);
    assert_eq!(committed(&world), "src/answer");
}
