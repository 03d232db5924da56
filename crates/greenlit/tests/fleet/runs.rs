//! A run goes to a machine, and comes back as any other.

use greenlit_testkit::fleet::Fleet;
use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::{text, wait_until};
use serde_json::json;

use crate::*;

const UNSEEN: &str = "grep -qx 42 src/answer # and nobody has seen this\n";

#[test]
fn a_machine_runs_it_with_its_own_key_and_temporal_learns_only_the_id() {
    let owner = owner();
    let fleet = Fleet::new(BINARY, LONG_BEAT);
    let model = Model::start([
        write("src/answer", "7\n"),
        Reply::say("Seven."),
        write("src/answer", "42\n"),
        Reply::say("Done."),
    ]);
    owner.write("../job/held/unseen.sh", UNSEEN);
    let close = json!([{ "name": "suite", "cmd": "sh check.sh" }, { "name": "hidden", "cmd": "sh unseen.sh", "holdout": "held" }]);
    owner.sign_job(job(&owner, "", agent(&model, json!({ "close": close }))));
    let panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    one.sh("git config --global user.name 'The Machine'");
    let _working = fleet.work(&one, &[]);

    let run = owner
        .run()
        .says("one has it")
        .says("Attempt 2 of 5")
        .ends("green");
    let id = text(&run["run"]);
    let commit = text(&run["commit"]);
    assert_eq!(
        (&run["machine"], &run["attempts"], &run["cost"]["usd"]),
        (&json!("one"), &json!(2), &json!(4.0 * CALL_USD))
    );
    assert!(
        model
            .calls()
            .iter()
            .all(|call| call.credential() == Some("model-key-of-one"))
    );
    assert_eq!(
        owner.sh(&format!(
            "git log -1 --format='%H %an' {}",
            text(&run["branch"])
        )),
        format!("{commit} A User")
    );
    assert!(
        owner
            .log(&run, "attempt-1-stage-1.log")
            .contains("the answer is 7")
    );
    assert!(!owner.state.join("slots").exists());
    owner.greenlit(&["show", id]).says("On one");
    owner.greenlit(&["runs"]).says("MACHINE").says("  one");
    assert_eq!(
        panel.get(&format!("/runs/{id}"))["machines"],
        json!(["one"])
    );

    // The branch has moved, so the gate is asked again, and that goes to the fleet too.
    owner.commit(&[("other", "work\n")]);
    owner
        .greenlit(&["accept", id])
        .exits(0)
        .says("judged again");
    assert!(!owner.state.join("slots").exists());
    let key = &status(&owner)["machines"][0]["key"];
    // The owner signs for the commit that landed, and the machine for the run's own.
    owner.greenlit(&["verify", id]).exits(0).says("ran on one");
    let verified = owner
        .greenlit(&["verify", commit])
        .exits(0)
        .says(text(key))
        .says("ran on one");
    assert!(!verified.all().contains("does not know"));

    let histories = fleet.temporal.histories();
    assert!(
        histories.contains(id) && fleet.temporal.workflows().len() == 2,
        "{histories}"
    );
    for secret in [
        "nobody has seen",
        "model-key",
        "src/answer",
        "Make the check",
        commit,
        "wörld",
    ] {
        assert!(!histories.contains(secret), "{secret}");
    }
    assert_eq!(
        owner.records_holding("model-key") + &one.records_holding("nobody has seen"),
        ""
    );
    wait_until("the machine keeps no log", || {
        one.sh("ls ../state/fleet/guests").is_empty()
    });
}

#[test]
fn a_halt_reaches_the_worker_and_the_run_can_go_on_there_or_here() {
    let (owner, fleet) = scene(
        LONG_BEAT,
        &format!("echo half >src/half; {WAIT}; {FIX}"),
        json!({}),
    );
    let _panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");

    // With no machine, there is nobody to wait for.
    let queued = owner.start_run();
    queued.wait_until_it_says("No machine with no label");
    wait_until("it is queued", || {
        status(&owner)["backlog"][0]["runs"].is_array()
    });
    owner
        .greenlit(&["show", "last"])
        .says("waiting for a machine");
    owner.greenlit(&["halt", "last"]).exits(0);
    queued.wait().ends("halted");

    let _working = fleet.work(&one, &[]);
    let resumed = owner.start(&["resume", "last", "--json"]);
    wait_for_the_latch(&owner);
    assert_eq!(status(&owner)["machines"][0]["status"], "working");
    owner
        .greenlit(&["reject", "last", "-m", "no"])
        .exits(2)
        .says("it is running");
    // The news comes long before the next heartbeat, or this would wait for 20 seconds, and end as
    // a lost machine's.
    let halted = owner.greenlit(&["halt", "last", "--json"]).exits(0).json();
    assert!(!is_waiting(&owner));
    assert_eq!(
        owner.sh(&format!("git show {}:src/half", text(&halted["branch"]))),
        "half"
    );
    resumed.wait().ends("halted");

    release(&owner);
    let run = owner
        .greenlit(&["resume", "last", "--here", "--json"])
        .ends("green");
    assert_eq!(
        (&run["machine"], &run["machines"]),
        (&json!(null), &json!(["one"]))
    );
    owner
        .greenlit(&["show", "last"])
        .says("On one, then on this machine");
}

#[test]
fn labels_choose_the_machines_and_slots_bound_them() {
    let (owner, fleet) = scene(
        LONG_BEAT,
        &format!("{WAIT}; {FIX}"),
        json!({ "labels": ["Rust", "linux"] }),
    );
    let _panel = fleet.serve(&owner);
    let plain = fleet.machine(&owner, "plain");
    let rusty = fleet.machine(&owner, "rusty");
    let _plain = fleet.work(&plain, &["--label", "linux"]);
    let runs = [(); 3].map(|()| owner.start_run());
    wait_until("all are queued", || {
        status(&owner)["backlog"][0]["runs"][2].is_string()
    });
    owner
        .greenlit(&["fleet", "status"])
        .says("no machine has exactly these labels")
        .says("never seen");

    let _rusty = fleet.work(&rusty, &["--label", "rust,linux", "--slots", "2"]);
    wait_until("two are at work", || {
        processes_with(&format!("{}/open", owner.env["LATCH"])) == 2
    });
    let now = status(&owner);
    let count = |runs: &Value| runs.as_array().unwrap().len();
    assert_eq!(
        [
            &now["machines"][0]["runs"],
            &now["machines"][1]["runs"],
            &now["backlog"][0]["runs"]
        ]
        .map(count),
        [0, 2, 1]
    );
    release(&owner);
    runs.into_iter()
        .for_each(|run| assert_eq!(run.wait().ends("green")["machine"], "rusty"));
    owner
        .greenlit(&["fleet", "status"])
        .says("Nothing is waiting");

    // Files that are not in git stay where they are, and so does their job.
    owner.write("build/data", "kept");
    owner.sign_job(job(&owner, FIX, json!({ "carry": ["build"] })));
    assert_eq!(
        owner
            .run()
            .says("It did not go to the fleet: `carry`")
            .ends("green")["machine"],
        json!(null)
    );
}

#[test]
fn a_machine_gets_the_tags_submodules_and_large_files_of_the_seed_and_no_other_branch() {
    let owner = owner();
    let fleet = Fleet::new(BINARY, LONG_BEAT);
    owner.tools(&["git-lfs"]).sh("git config --global protocol.file.allow always; git lfs install --skip-repo
        git init -q ../lib; (cd ../lib; echo 42 >expected; git add -A; git commit -qm lib); git submodule -q add ../lib
        git lfs track '*.bin' >/dev/null; yes | head -c 300000 >big.bin; git add -A; git commit -qm parts; git tag -am one v1
        git checkout -qb answer; echo 'the solution' >src/solution; git add -A; git commit -qm solution; git checkout -q main");
    let solution = owner.sh("git rev-parse answer:src/solution");
    let check = "grep -qxf lib/expected src/answer && [ $(wc -c <big.bin) = 300000 ] && git describe | grep -q ^v1";
    let more = json!({ "close": [{ "name": "suite", "cmd": check }], "maxAttempts": 1 });
    owner.sign_job(job(
        &owner,
        "cp lib/expected src/answer; echo new >new.bin",
        more,
    ));
    let _panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    let _working = fleet.work(&one, &[]);

    owner.run().ends("green");
    one.sh(&format!(
        "cd ../state/fleet/copies/*/; git cat-file -e v1; ! git cat-file -e {solution}"
    ));
    owner.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(owner.sh("git lfs fsck >&2; cat new.bin"), "new");
    owner.run().ends("already-green");
}

#[test]
fn shallow_partial_and_sha256_repositories_and_plain_folders_go_too() {
    let (mut owner, fleet) = scene(LONG_BEAT, FIX, json!({}));
    owner.commit(&[("more", "history\n")]);
    let _panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    let _working = fleet.work(&one, &[]);
    owner.sh(
        "git config uploadpack.allowFilter true; url=\"file://$PWD\"; cd ..
        git clone -q --depth 1 \"$url\" shallow; git clone -q --filter=blob:none \"$url\" partial
        for dir in sha256 plain; do mkdir $dir; cp -r repo/src repo/check.sh $dir; done
        cd sha256; git init -q --object-format=sha256; git add -A; git commit -qm first",
    );
    for name in ["shallow", "partial", "sha256", "plain"] {
        owner.repo = owner.root.join(name);
        owner
            .greenlit(&["sign", owner.job_path(), "--yes"])
            .exits(0);
        assert_eq!(owner.run().ends("green")["machine"], "one", "{name}");
        owner.greenlit(&["accept", "last"]).exits(0);
        owner.run().ends("already-green");
    }
}

#[test]
fn a_machines_copy_follows_the_owners_tags_and_history() {
    let mut owner = owner();
    let fleet = Fleet::new(BINARY, LONG_BEAT);
    owner.sh("git tag first; git commit -q --allow-empty -m two; git clone -q --depth 1 \"file://$PWD\" ../shallow");
    owner.repo = owner.root.join("shallow");
    let close =
        json!([{ "name": "tags", "cmd": "git tag; git rev-list --count HEAD", "cache": false }]);
    owner.sign_job(job(&owner, "", json!({ "close": close })));
    let _panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    let _working = fleet.work(&one, &[]);
    for (change, seen) in [
        ("git tag v9; git tag rel", "rel\nv9\n2\n"),
        ("git tag -d v9 rel; git tag rel/1", "rel/1\n3\n"),
        ("git fetch -q --unshallow", "first\nrel/1\n5\n"),
    ] {
        owner.sh(change);
        owner.commit(&[]);
        assert_eq!(
            owner.log(&owner.run().ends("already-green"), "seed-stage-1.log"),
            seen
        );
    }
    wait_until("the copies have gone", || {
        one.greenlit(&["gc"]).exits(0);
        !one.state.join("fleet/copies").exists()
    });
}

#[test]
fn a_tasks_run_stops_when_it_is_blocked_and_its_unconfined_green_does_not_hold_here() {
    let (owner, fleet) = scene(LONG_BEAT, &format!("{WAIT}; {FIX}"), json!({}));
    let _panel = fleet.serve(&owner);
    let one = fleet.machine(&owner, "one");
    let task = |args: &[&str]| {
        owner
            .greenlit(&[&["task"], args, &["--json"]].concat())
            .exits(0)
            .json()
    };
    let id = &text(&task(&["new", "Fix it", "--job", owner.job_path()])["task"]).to_owned();
    let working = fleet.work(&one, &["--sandbox", "none"]);
    let running = owner.start(&["task", "run", id]);
    wait_for_the_latch(&owner);
    drop(running);
    task(&["block", id, "-m", "Not now."]);
    assert!(!is_waiting(&owner));
    task(&["cancel", id, "-m", "By hand."]);

    let id = &text(&task(&["new", "Fix it", "--job", owner.job_path()])["task"]).to_owned();
    task(&["claim", id]);
    owner.sh(&format!("cd .worktrees/{id}; {FIX}; git commit -qam fix"));
    assert_eq!(task(&["verify", id])["sandbox"], "none");
    assert!(!owner.state.join("slots").exists());
    drop(working);
    assert_eq!(task(&["verify", id, "--here"])["sandbox"], "bubblewrap");
    assert!(owner.state.join("slots").exists());
}
