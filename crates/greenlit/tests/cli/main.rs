//! The shipped binary, used as a person would use it. These need only git, a shell and the sandbox.

mod about;
mod agent;
mod best_of;
mod bundles;
mod commit_gate;
mod config;
mod contract;
mod detached;
mod door;
mod dotenv;
mod ecosystems;
mod everyday;
mod fallback;
mod flaky;
mod formats;
mod guards;
mod hidden;
mod hooks;
mod ignores;
mod interview;
mod jobs;
mod kinds;
mod library;
// Memory and threads are measured only there.
#[cfg(target_os = "linux")]
mod limits;
mod log;
mod mistakes;
mod network;
mod panel;
mod pdfs;
mod plans;
mod playbooks;
mod prepare;
mod projects;
mod proposals;
mod receipts;
mod recovery;
mod results;
mod review;
mod rubrics;
mod runs;
mod sandbox;
mod schedule;
mod services;
mod setup;
mod shapes;
mod state_folder;
mod tasks;
mod time;
mod workspaces;

use greenlit_testkit::model::Reply;
use greenlit_testkit::{World, overlaid, text};
use serde_json::{Value, json};

const CHECK: &str =
    "grep -qx 42 src/answer || { echo \"FAIL: the answer is $(cat src/answer)\"; exit 1; }\n";
const FIX: &str = "echo 42 >src/answer";
const SANDBOXES: &[&str] = if cfg!(target_os = "macos") {
    &["seatbelt"]
} else {
    &["bubblewrap", "landlock"]
};

/// A repository whose check passes once `src/answer` holds 42.
fn world() -> World {
    let files = [
        ("check.sh", CHECK),
        ("src/answer", "0\n"),
        ("README", "A question.\n"),
        (".gitignore", "build/\n"),
    ];
    World::new(env!("CARGO_BIN_EXE_greenlit"), &files)
}

/// A job whose worker is this shell script.
fn job(worker: &str, more: Value) -> Value {
    let close = json!([{ "name": "suite", "cmd": "sh check.sh" }]);
    let job = json!({ "provider": "command", "command": ["sh", "-c", worker], "close": close });
    overlaid(job, more)
}

fn signed(worker: &str, more: Value) -> World {
    let world = world();
    world.sign_job(job(worker, more));
    world
}

/// A reply that has greenlit's own agent run this shell line.
fn run_line(line: impl Into<String>) -> Reply {
    Reply::tool("run", json!({ "command": line.into() }))
}

/// The commands that a help text lists, in any of its groups.
fn commands_in(help: &str) -> impl Iterator<Item = &str> {
    let groups = help.split("\n\n").filter(|part| {
        part.lines()
            .next()
            .is_some_and(|title| title.contains("ommands") && title.ends_with(':'))
    });
    let lines = groups
        .flat_map(|group| group.lines().skip(1))
        .filter(|line| !line.starts_with("   "));
    lines
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
}

/// Runs a test under each of this system's sandboxes.
fn under_both(test: impl Fn(&str)) {
    SANDBOXES.iter().copied().for_each(test);
}

/// Waits until the worker has printed this word, for the `nth` time in the run.
fn wait_for_progress(world: &World, word: &str, nth: usize) {
    let count = || {
        world
            .events("progress")
            .iter()
            .filter(|event| event["text"] == word)
            .count()
    };
    greenlit_testkit::wait_until(word, || count() >= nth);
}
