//! An owner and its machines, each a process of the shipped binary with a home of its own, and a real Temporal server.

mod faults;
mod greens;
mod project;
mod runs;
mod setup;

use greenlit_testkit::fleet::Fleet;
use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::{World, overlaid, processes_with, wait_until};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_greenlit");
const CHECK: &str =
    "grep -qx 42 src/answer || { echo \"FAIL: the answer is $(cat src/answer)\"; exit 1; }\n";
const FIX: &str = "echo 42 >src/answer";
/// A shell line that waits for `release`.
const WAIT: &str = r#"sh -c 'until [ -e "$0" ]; do sleep 0.05; done' "$LATCH/open""#;
/// At the price of `agent`, one call with the server's usual counts costs this much.
const CALL_USD: f64 = 0.00165;
/// For tests in which no machine is to lose its run, however loaded this one is; and for those that wait for that.
const LONG_BEAT: u32 = 120;
const SHORT_BEAT: u32 = 9;

/// An owner, which has no model key. Its check passes once `src/answer` holds 42.
fn owner() -> World {
    let mut world = World::new(
        BINARY,
        &[
            ("check.sh", CHECK),
            ("src/answer", "0\n"),
            (".gitignore", "build/\n"),
        ],
    );
    world.sh("mkdir ../latch");
    world.set("LATCH", world.root.join("latch"));
    world
}

fn job(owner: &World, worker: &str, more: Value) -> Value {
    let close = json!([{ "name": "suite", "cmd": "sh check.sh" }]);
    let latch = json!({ "env": ["LATCH"], "read": [owner.env["LATCH"]] });
    overlaid(
        overlaid(
            json!({ "provider": "command", "command": ["sh", "-c", worker], "close": close }),
            latch,
        ),
        more,
    )
}

fn scene(heartbeat: u32, worker: &str, more: Value) -> (World, Fleet) {
    let owner = owner();
    owner.sign_job(job(&owner, worker, more));
    (owner, Fleet::new(BINARY, heartbeat))
}

/// The keys that make greenlit's own agent the worker.
fn agent(model: &Model, more: Value) -> Value {
    let price = json!({ "input": 1, "output": 10, "cacheRead": 0.45, "cacheWrite": 2 });
    let worker = json!({ "provider": "anthropic-api", "command": null, "model": "claude-sonnet-4-6", "plan": "none" });
    overlaid(
        overlaid(worker, json!({ "baseUrl": model.url(), "price": price })),
        more,
    )
}

fn write(path: &str, content: &str) -> Reply {
    Reply::tool("write", json!({ "path": path, "content": content }))
}

fn is_waiting(owner: &World) -> bool {
    processes_with(&format!("{}/open", owner.env["LATCH"])) > 0
}

fn wait_for_the_latch(owner: &World) {
    wait_until("something waits at the latch", || is_waiting(owner));
}

fn release(owner: &World) {
    owner.write("../latch/open", "");
}

fn status(owner: &World) -> Value {
    owner
        .greenlit(&["fleet", "status", "--json"])
        .exits(0)
        .json()
}

fn show(owner: &World, run: &str) -> Value {
    owner.greenlit(&["show", run, "--json"]).exits(0).json()
}
