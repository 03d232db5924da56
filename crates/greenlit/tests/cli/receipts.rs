//! Receipts, and `verify`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use greenlit_testkit::World;
use serde_json::{Value, json};

use crate::{FIX, signed, text};

fn statement(envelope: &str) -> Value {
    let envelope: Value = serde_json::from_str(envelope).unwrap();
    serde_json::from_slice(&STANDARD.decode(text(&envelope["payload"])).unwrap()).unwrap()
}

/// Moves the world to a clone, with a state folder that has never seen the job.
fn elsewhere(world: &mut World) {
    world.sh("git clone -q . ../clone && cd ../clone && git fetch -q origin refs/notes/greenlit:refs/notes/greenlit");
    world.repo = world.root.join("clone");
    world.set("GREENLIT_HOME", world.root.join("other state"));
}

#[test]
fn a_green_has_an_in_toto_receipt_with_the_run_and_on_its_commit() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    let note = world.sh(&format!(
        "git notes --ref=greenlit show {}",
        text(&run["commit"])
    ));
    assert_eq!(
        note,
        std::fs::read_to_string(text(&run["receipt"]))
            .unwrap()
            .trim()
    );
    let statement = statement(&note);
    let tree = world.sh(&format!("git rev-parse {}^{{tree}}", text(&run["commit"])));
    assert_eq!(statement["_type"], "https://in-toto.io/Statement/v1");
    let digest = &statement["subject"][0]["digest"];
    assert_eq!(
        [&digest["gitCommit"], &digest["gitTree"]],
        [&run["commit"], &json!(tree)]
    );
    for bound in ["specHash", "seed", "stages", "sandbox", "cost"] {
        assert_eq!(statement["predicate"][bound], run[bound]);
    }
    assert_eq!(
        statement["predicate"]["stages"][0]["summary"],
        "exit 0; exit code only"
    );
}

#[test]
fn another_machine_verifies_it_from_a_clone_and_runs_no_worker() {
    let mut world = signed(&format!("echo working; {FIX}"), json!({}));
    let run = world.run().ends("green");
    let here = world
        .greenlit(&["verify", "last", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        (&here["verified"], &here["trusted"]),
        (&json!(true), &json!(true))
    );
    elsewhere(&mut world);
    for name in ["run", "commit", "receipt"] {
        let there = world
            .greenlit(&["verify", text(&run[name]), "--json"])
            .exits(0)
            .says("does not know");
        assert!(
            there.json()["verified"] == true
                && there.json()["trusted"] == false
                && !there.all().contains("| working")
        );
    }
    let verify = |more: &[&str]| world.greenlit(&[&["verify", text(&run["run"])], more].concat());
    verify(&["--signer", text(&here["key"]), "--job", world.job_path()]).exits(0);
    verify(&["--signer", "SHA256:other"])
        .exits(1)
        .says("another key");
    world.write_job(crate::job("true", json!({})));
    verify(&["--job", world.job_path()])
        .exits(1)
        .says("another job");
}

#[test]
fn a_receipt_that_was_altered_or_moved_is_not_valid() {
    let world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    let commit = text(&run["commit"]);
    world.sh(&format!("git notes --ref=greenlit copy {commit} HEAD"));
    world
        .greenlit(&["verify", "HEAD"])
        .exits(1)
        .says("not the one that it names");

    let note = world.sh(&format!("git notes --ref=greenlit show {commit}"));
    let mut envelope: Value = serde_json::from_str(&note).unwrap();
    let mut claim: Value = statement(&note);
    claim["predicate"]["cost"]["usd"] = 0.into();
    envelope["payload"] = STANDARD.encode(claim.to_string()).into();
    world.write("../altered", &envelope.to_string());
    world.sh(&format!(
        "git notes --ref=greenlit add -f -F ../altered {commit}"
    ));
    for name in ["../altered", commit, "last"] {
        assert_eq!(
            world.greenlit(&["verify", name, "--json"]).exits(1).json()["verified"],
            false
        );
    }
}

#[test]
fn verify_really_runs_the_close_and_a_strangers_receipt_is_given_no_variable() {
    let close = json!([{ "name": "suite", "cmd": "test -n \"$MODE\" && sh check.sh" }]);
    let mut world = signed(FIX, json!({ "close": close, "env": ["MODE"] }));
    let run = world.set("MODE", "on").run().ends("green");
    elsewhere(&mut world);
    world
        .greenlit(&["verify", text(&run["commit"])])
        .exits(1)
        .says("do not pass here");
    world
        .greenlit(&["sign", world.job_path(), "--yes"])
        .exits(0);
    world.greenlit(&["verify", text(&run["commit"])]).exits(0);
}

#[test]
fn a_change_accepted_onto_a_moved_branch_has_a_receipt_for_that_tree_and_a_red_run_has_none() {
    let world = signed(FIX, json!({}));
    world.run().ends("green");
    world.commit(&[("README", "Moved on.\n")]);
    world.greenlit(&["accept", "last"]).exits(0);
    let verified = world
        .greenlit(&["verify", "HEAD", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        verified["receipt"]["tree"],
        world.sh("git rev-parse HEAD^{tree}")
    );
    world.run().ends("already-green");
    world
        .greenlit(&["verify", "last"])
        .exits(2)
        .says("has no receipt");
}
