//! `-v`, `GREENLIT_LOG`, and the log that `serve` keeps.

use std::fs;

use greenlit_testkit::panel::Panel;
use greenlit_testkit::wait_until;
use serde_json::json;

use crate::{FIX, signed};

const SECRET: &str = "c0ffee-7f3a9d2b-not-for-logs";

#[test]
fn the_log_times_each_git_call_and_sandbox_and_has_no_secret() {
    let mut world = signed(
        &format!("test -n \"$DEPLOY_TOKEN\" && {FIX}"),
        json!({ "env": ["DEPLOY_TOKEN"] }),
    );
    world.set("DEPLOY_TOKEN", SECRET);
    let done = world.greenlit(&["run", world.job_path(), "-v", "--json"]);
    let said = done.all();
    done.ends("green");
    for source in ["greenlit_git", "greenlit_sandbox"] {
        assert!(
            said.lines()
                .any(|line| line.contains(source) && line.contains("ms=")),
            "{source}\n{said}"
        );
    }
    assert!(!said.contains(SECRET));
}

#[test]
fn the_variable_sets_the_level_and_there_is_no_log_without_it() {
    let mut world = signed(FIX, json!({}));
    for (level, is_logged) in [("", false), ("warn", false), (" Debug", true)] {
        world.set("GREENLIT_LOG", level);
        assert_eq!(
            world
                .greenlit(&["runs"])
                .exits(0)
                .all()
                .contains("git rev-parse"),
            is_logged,
            "{level}"
        );
    }
    world.set("GREENLIT_LOG", "loud");
    world
        .greenlit(&["runs"])
        .exits(2)
        .says("GREENLIT_LOG is `loud`");
}

#[test]
fn serve_keeps_a_log_of_bounded_size_without_its_token() {
    let world = signed(FIX, json!({}));
    let file = world.state.join("trace.log");
    fs::write(&file, "an old line\n".repeat((4 << 20) / 12)).unwrap();
    let panel = Panel::start(&world);
    wait_until("its first line", || {
        fs::read_to_string(&file).is_ok_and(|log| log.contains("Serving"))
    });
    let log = fs::read_to_string(&file).unwrap();
    assert!(
        !log.contains("an old line") && !log.contains(&panel.token),
        "{log}"
    );
    assert!(fs::metadata(world.state.join("trace.log.1")).unwrap().len() <= 4 << 20);
}
