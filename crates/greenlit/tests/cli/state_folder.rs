//! The default state folder, and one that is found where macOS keeps applications' files.

use std::path::PathBuf;

use greenlit_testkit::World;
use rustix::process::Signal;
use serde_json::json;

use crate::{FIX, job, text, wait_for_progress, world};

const FORMER: &str = "Library/Application Support/greenlit";
const USUAL: &str = ".local/state/greenlit";

/// Its state is at the former place, and no variable names one.
fn with_a_former_folder(worker: &str, more: serde_json::Value) -> World {
    let mut world = world();
    world.env.remove("GREENLIT_HOME");
    world.state = world.home.join(FORMER);
    world.write_job(job(worker, more));
    there(&world, &["sign", world.job_path(), "--yes"])
        .wait()
        .exits(0);
    world
}

fn there(world: &World, args: &[&str]) -> greenlit_testkit::Running {
    let mut command = world.binary();
    command.env("GREENLIT_HOME", world.home.join(FORMER));
    greenlit_testkit::Running::start(command.args(args))
}

fn real_place(world: &World) -> PathBuf {
    let real = world.home.join(FORMER).canonicalize().unwrap();
    real.strip_prefix(&world.home).unwrap().to_owned()
}

#[test]
fn a_former_folder_is_taken_along_with_its_keys_and_runs_but_not_its_workspaces() {
    let close =
        json!([{ "name": "suite", "cmd": "pwd -P | grep -Fxf build/place && sh check.sh" }]);
    let keys = json!({ "setup": "mkdir -p build; pwd -P >build/place", "close": close });
    let world = with_a_former_folder(FIX, keys);
    let first = there(&world, &["run", world.job_path(), "--json"])
        .wait()
        .ends("green");

    let second = world.run().ends("green");
    assert_eq!(real_place(&world), PathBuf::from(USUAL));
    assert!(text(&second["logs"]).contains(USUAL));
    let verified = world.greenlit(&["verify", text(&first["run"]), "--json"]);
    assert_eq!(verified.exits(0).json()["trusted"], true);
    // As a service does that was installed before.
    there(&world, &["accept", text(&first["run"])])
        .wait()
        .exits(0);
    assert_eq!(world.sh("cat src/answer"), "42");
}

#[test]
fn it_stays_for_as_long_as_a_run_is_using_it() {
    let world = with_a_former_folder("echo working; sleep 600", json!({}));
    let running = there(&world, &["run", world.job_path(), "--json"]);
    wait_for_progress(&world, "working", 1);
    world.greenlit(&["show", "last"]);
    assert_eq!(real_place(&world), PathBuf::from(FORMER));
    assert!(!world.home.join(USUAL).exists());

    running.signal(Signal::TERM);
    running.wait();
    world.greenlit(&["runs"]).exits(0).says("halted");
    assert_eq!(real_place(&world), PathBuf::from(USUAL));
}

#[test]
fn it_is_used_in_place_where_moving_it_would_lose_something() {
    for kept in [
        format!("{USUAL}/notes"),
        format!("{FORMER}/clones/one/file"),
    ] {
        let world = with_a_former_folder(FIX, json!({}));
        world.write(world.home.join(&kept), "");
        assert!(text(&world.run().ends("green")["logs"]).contains(FORMER));
        assert!(world.home.join(kept).exists());
    }
}
