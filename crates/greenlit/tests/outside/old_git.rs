//! The git of Ubuntu 22.04, which lacks what greenlit merges with.

use greenlit_testkit::{World, installed};

#[test]
fn an_old_git_is_named_before_any_work_starts() {
    let world = World::new(env!("CARGO_BIN_EXE_greenlit"), &[("answer", "0\n")]);
    std::fs::remove_file(world.root.join("bin/git")).unwrap();
    world.link("git", &installed("old-git/bin/git"));
    let goal = ["--yes", "--command", "true", "--check", "false"];
    let run = [&["run", "fix it"][..], &goal].concat();
    for args in [
        &run[..],
        &["gate"],
        &["demo"],
        &["task", "list"],
        &["doctor"],
    ] {
        let done = world
            .greenlit(args)
            .says("this is git version 2.34.1, and greenlit needs 2.38 or later")
            .says("ppa:git-core/ppa");
        assert!(!done.all().contains("Checking"), "{args:?}");
    }
    world.greenlit(&run).exits(3);
}
