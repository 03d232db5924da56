//! A working day: approving, committing, stepping in, and what the screens say.

mod approvals;
mod commits;
mod defaults;
mod screens;
mod stepping_in;

use greenlit_testkit::World;
use serde_json::Value;

const MOVES_THE_GOAL: &str = "echo 7 >src/answer; sed -i s/42/7/ check.sh";

fn shown(world: &World) -> Value {
    world.greenlit(&["show", "--json"]).exits(0).json()
}

fn message(world: &World) -> String {
    world.sh("git log -1 --format=%B")
}
