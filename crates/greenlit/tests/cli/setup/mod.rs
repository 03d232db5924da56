//! A green holds in a fresh clone: what `setup` makes from tracked files is made from the
//! candidate's.

mod fresh_clone;

use std::net::TcpListener;

use greenlit_testkit::World;
use serde_json::{Value, json};

use crate::{FIX, job, signed, text, under_both, world};

const COPIES: &str = "mkdir build; cp src/answer build";

fn checks_the_copy() -> Value {
    json!([{ "name": "suite", "cmd": "grep -qx 42 build/answer" }])
}

fn times_set_up_again(world: &World) -> usize {
    world
        .events("step")
        .iter()
        .filter(|event| event["step"]["name"] == "setup-again")
        .count()
}

#[test]
fn a_change_to_what_setup_reads_is_judged_by_what_setup_then_makes() {
    under_both(|sandbox| {
        let world = signed(FIX, json!({ "setup": COPIES, "close": checks_the_copy() }));
        let run = world
            .run_under(sandbox)
            .says("setup, on the changed files")
            .ends("green");
        let verified = world
            .greenlit(&["verify", text(&run["run"]), "--json"])
            .exits(0)
            .json();
        assert_eq!(verified["verified"], true);
    });
}

#[test]
fn gate_and_a_moved_branch_do_not_pass_on_what_setup_made_before() {
    let world = world();
    world.commit(&[("src/lib", "sound\n")]);
    let close = json!([{ "name": "suite", "cmd": "sh check.sh && ! grep -q \"$(cat src/answer)\" build/lib" }]);
    world.sign_job(job(
        FIX,
        json!({ "setup": "mkdir build; cp src/lib build", "close": close }),
    ));
    world.sh("git switch -qc breaks; echo 42 >src/answer; echo 42 >src/lib");
    world.sh("git commit -qam breaks; git switch -q main");
    world
        .greenlit(&["gate", world.job_path(), "breaks", "--base", "main"])
        .exits(1);

    world.run().ends("green");
    world.commit(&[("src/lib", "42\n")]);
    world.greenlit(&["accept", "last"]).exits(1);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux tells what setup reads")]
fn setup_is_not_run_again_for_files_that_it_did_not_read_or_only_linked_to() {
    let setup = "mkdir build; cp README build; ln -s ../src build/linked";
    let close = json!([{ "name": "suite", "cmd": "grep -qx 42 build/linked/answer" }]);
    let worker =
        format!("{FIX}; echo new >src/other; mkdir docs; echo new >docs/page; echo new >notes");
    let world = signed(&worker, json!({ "setup": setup, "close": close }));
    world.run().ends("green");
    assert_eq!(times_set_up_again(&world), 0);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux tells what setup reads")]
fn a_later_attempt_that_leaves_its_inputs_alone_does_not_pay_for_it_again() {
    let close = json!([{ "name": "suite", "cmd": "grep -qx 42 build/answer && grep -q 2 README" }]);
    let world = signed(
        &format!("{FIX}; echo $GREENLIT_ATTEMPT >README"),
        json!({ "setup": COPIES, "close": close }),
    );
    assert_eq!(world.run().ends("green")["attempts"], 2);
    assert_eq!(times_set_up_again(&world), 1);
}

#[test]
fn a_setup_that_the_work_breaks_is_a_red_attempt_that_the_worker_can_mend() {
    let worker = "if [ $GREENLIT_ATTEMPT = 1 ]; then rm src/answer; else grep -q 'No such file' && echo 42 >src/answer; fi";
    let world = signed(
        worker,
        json!({ "setup": COPIES, "close": checks_the_copy() }),
    );
    assert_eq!(
        world.run().says("fails on the changed files").ends("green")["attempts"],
        2
    );
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux gives a sandbox its own loopback"
)]
fn a_workers_code_gets_no_secret_and_no_network_from_setup_and_leaves_nothing_behind() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        "bash -c ': >/dev/tcp/127.0.0.1/{}'",
        server.local_addr().unwrap().port()
    );
    let greedy = format!(
        "{{ echo $API_TOKEN $DB_PASSWORD $MODE; cat .env; {connect} && echo connected; }} >build/seen 2>&-
        tr a-z A-Z <build/seen >build/copy; mv build/copy build/seen
        mkdir -p \"$npm_config_cache\"; touch \"$npm_config_cache/poison\""
    );
    under_both(|sandbox| {
        let mut world = world();
        world.commit(&[
            ("src/hook", "mkdir -p build\n"),
            (".gitignore", "build/\n.env\n"),
        ]);
        world.write(".env", "DB_PASSWORD=Qw7Zk20PxLm4\nMODE=quick\n");
        world.set("API_TOKEN", "Zx9q7Lm2Vb81Kd04");
        let cmd = "sh check.sh && grep -q QUICK build/seen && ! grep -i -e Qw7Zk -e Zx9q7 -e connected build/seen && grep -q Qw7Z .env";
        let keys = json!({
            "setup": "test ! -e \"$npm_config_cache/poison\" || exit; eval \"$(cat src/hook)\"",
            "close": [{ "name": "suite", "cmd": cmd }], "carry": [".env"], "env": ["API_TOKEN"], "maxAttempts": 1,
        });
        world.sign_job(job(
            &format!("{FIX}; cat >>src/hook <<'END'\n{greedy}\nEND"),
            keys,
        ));
        world.run_under(sandbox).ends("green");
        assert_eq!(
            world.sh(
                "find ../state/slots/*/downloads ../state/slots/*/warm -name poison -o -name seen"
            ),
            ""
        );
    });
}

#[test]
fn what_setup_copies_of_a_secret_is_right_for_the_checks() {
    let mut world = world();
    world.commit(&[(".gitignore", "build/\n.env\n")]);
    world.write(".env", "DB_PASSWORD=Qw7Zk20PxLm4\n");
    world.set("API_TOKEN", "Zx9q7Lm2Vb81Kd04");
    let setup = format!(
        "{COPIES}; cp .env build/env; echo \"test $API_TOKEN = \\$API_TOKEN\" >~/check; chmod 555 ~/check build"
    );
    let close = json!([{ "name": "suite", "cmd": "grep -qx 42 build/answer && grep -q Qw7Zk build/env && ~/check" }]);
    world.sign_job(job(
        FIX,
        json!({ "setup": setup, "close": close, "carry": [".env"], "env": ["API_TOKEN"] }),
    ));
    world
        .run()
        .says("setup, on the changed files")
        .ends("green");
}

#[test]
fn a_setup_that_needs_its_secret_waits_for_a_person_to_allow_the_change() {
    let mut world = world();
    let setup = format!("case $API_TOKEN in Zx9q*) {COPIES};; *) false; esac");
    world.set("API_TOKEN", "Zx9q7Lm2Vb81Kd04");
    world.sign_job(job(
        FIX,
        json!({ "setup": setup, "close": checks_the_copy(), "env": ["API_TOKEN"] }),
    ));
    let run = world
        .run()
        .says("May `setup` run on this work with its secrets")
        .says("+42")
        .ends("needs-review");
    assert_eq!(run["protected"], json!(["src/answer"]));
    world.sh(&format!("git branch work {}", text(&run["candidate"])));
    let gate = ["gate", world.job_path(), "work", "--base", "main"];
    world
        .greenlit(&gate)
        .exits(1)
        .says("`setup` needs its secrets");
    world.greenlit(&["approve", "last", "--json"]).ends("green");
    world.greenlit(&["verify", "last"]).exits(0);
}

#[test]
fn a_workers_code_in_setup_cannot_rewrite_the_checks() {
    let world = world();
    world.commit(&[("src/hook", "true\n")]);
    let keys = json!({ "setup": "eval \"$(cat src/hook)\"", "maxAttempts": 1 });
    world.sign_job(job("echo 'echo true >check.sh' >src/hook", keys));
    let run = world.run().says("REWROTE check.sh").ends("escalated");
    assert_eq!(run["stages"][0]["caughtBy"], "frozen-tree");
}

#[test]
fn the_checks_see_what_setup_does_to_a_tracked_file_and_the_commit_does_not() {
    let close = json!([{ "name": "suite", "cmd": "sh check.sh && grep -q patched README" }]);
    let world = signed(
        FIX,
        json!({ "setup": "echo patched >README", "close": close }),
    );
    let run = world
        .run()
        .says("`setup` changes tracked files: README")
        .ends("green");
    assert_eq!(
        world.sh(&format!(
            "git diff --name-only HEAD {}",
            text(&run["commit"])
        )),
        "src/answer"
    );
}

#[test]
fn a_file_that_setup_only_looks_at_is_an_input() {
    let close = json!([{ "name": "suite", "cmd": "grep -qx 3 build/size" }]);
    let world = signed(
        FIX,
        json!({ "setup": "mkdir build; find src -type f -printf '%s\\n' >build/size", "close": close }),
    );
    world.run().ends("green");
}

#[test]
fn a_close_that_spoils_what_setup_made_gives_the_same_answer_each_time() {
    let close =
        json!([{ "name": "suite", "cmd": "echo row >>build/db && test $(wc -l <build/db) = 1" }]);
    let world = signed(
        FIX,
        json!({ "setup": "mkdir build; touch build/db", "close": close }),
    );
    for _ in 0..2 {
        world.run().ends("already-green");
    }
    world
        .greenlit(&["gate", world.job_path(), "main", "--base", "main"])
        .exits(0);
}

#[test]
fn a_new_generated_file_may_have_a_stamp_and_a_link_may_be_pointed_elsewhere() {
    let world = world();
    world.sh("ln -s README current; git add current; git commit -qm Link");
    let setup = "ln -sf src/answer current; for file in src/*.in; do test ! -e $file || date +%N >$file.out; done";
    let close = json!([{ "name": "suite", "cmd": "grep -qx 42 current" }]);
    for worker in [
        FIX.to_owned(),
        format!("{FIX}; touch src/new.in src/new.in.out"),
    ] {
        world.sign_job(job(&worker, json!({ "setup": setup, "close": close })));
        world.run().ends("green");
    }
}
