//! `[[service]]`, with `git daemon` for a database: it takes connections, and remembers what is
//! pushed to it.

use greenlit_testkit::processes_with;
use serde_json::{Value, json};

use crate::{FIX, signed, under_both};

const STORE: &str = "git init -q --bare \"$TMPDIR/db\"; cd \"$TMPDIR\"
    exec git daemon --export-all --enable=receive-pack --listen=127.0.0.1 --port=$PORT --base-path=. --interpolated-path=\"$PWD/db\"";
const IS_EMPTY: &str = "refs=$(git ls-remote $DB) && test -z \"$refs\"";
const WRITE: &str = "git push -q $DB HEAD:refs/heads/row";

fn store(cmd: &str) -> Value {
    json!([{ "name": "db", "cmd": cmd, "ready": "git ls-remote $DB", "variables": { "DB": "git://127.0.0.1:$PORT/db" } }])
}

#[test]
fn each_worker_and_each_gate_gets_a_new_one_and_none_is_left() {
    under_both(|sandbox| {
        let close = json!([
            { "name": "migrate", "cmd": format!("{IS_EMPTY} && {WRITE}") },
            { "name": "suite", "cmd": "git ls-remote $DB | grep row && sh check.sh" },
        ]);
        let worker = format!(
            "{IS_EMPTY} && {WRITE} && test -n \"$GREENLIT_PORT_DB\" && echo $((40 + GREENLIT_ATTEMPT)) >src/answer"
        );
        let world = signed(&worker, json!({ "service": store(STORE), "close": close }));
        assert_eq!(world.run_under(sandbox).ends("green")["attempts"], 2);
        assert_eq!(processes_with(world.state.to_str().unwrap()), 0);
    });
}

#[test]
fn one_that_does_not_start_at_the_seed_costs_nothing_and_is_explained() {
    for (cmd, why) in [
        ("echo no such disk; exit 1", "no such disk"),
        ("sleep 60", "was not ready on its port in 0.3s"),
    ] {
        let world = signed(
            FIX,
            json!({ "service": [{ "name": "db", "cmd": cmd, "timeoutMs": if cmd == "sleep 60" { 300 } else { 60_000 } }] }),
        );
        assert_eq!(world.run().says(why).ends("setup-red")["attempts"], 0);
    }
}

#[test]
fn one_that_the_work_breaks_is_a_red_attempt_that_the_worker_can_mend() {
    let worker = format!("{FIX}; test -e src/broken && rm src/broken || touch src/broken");
    let world = signed(
        &worker,
        json!({ "service": store(&format!("test -e src/broken && exit; {STORE}")) }),
    );
    let run = world.run().ends("green");
    assert!(
        world
            .log(&run, "attempt-2-prompt.md")
            .contains("The service `db` ended before it was ready")
    );
}

#[test]
fn it_cannot_write_to_the_tree_and_the_worker_cannot_reach_its_data() {
    under_both(|sandbox| {
        let worker = "ls ../../services/db/db || echo 1 >src/answer";
        let world = signed(
            worker,
            json!({ "service": store(&format!("echo 42 >src/answer; {STORE}")), "maxAttempts": 1 }),
        );
        world
            .run_under(sandbox)
            .says("the answer is 1")
            .ends("escalated");
    });
}
