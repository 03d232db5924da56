//! What a worker and a gate can reach, and what is left of them afterwards.

use greenlit_testkit::{SETSID, processes_with};
use serde_json::json;

use crate::{FIX, SANDBOXES, job, signed, text, world};

#[test]
fn a_worker_reaches_nothing_of_the_users() {
    for (sandbox, ordinary) in SANDBOXES
        .iter()
        .flat_map(|sandbox| [(sandbox, false), (sandbox, true)])
    {
        let mut world = world();
        world.write(world.home.join("diary"), "private\n");
        world.write(world.home.join("shared/data"), "lent\n");
        let worker =
            "cat \"$ROOT\"/home/diary \"$ROOT\"/repo/README \"$ROOT\"/state/keys/* \"$ROOT\"/home/shared/data >seen
            echo \"$UNNAMED\" >>seen; grep -a UNNAMED= /proc/*/environ >>seen
            for place in repo/README home/diary home/shared/data state/new; do echo x >\"$ROOT/$place\"; done";
        let read = json!(["~/shared", world.state.join("keys")]);
        world.write_job(job(
            &format!("{worker}; {FIX}"),
            json!({ "env": ["ROOT"], "read": read }),
        ));
        let root = world.root.clone();
        world.set("ROOT", root).set("UNNAMED", "not for workers");
        if ordinary {
            world.as_ordinary_user();
        }
        world
            .greenlit(&["sign", world.job_path(), "--yes"])
            .exits(0);
        let run = world.run_under(sandbox).ends("green");
        assert_eq!(
            world.sh(&format!("git show {}:seen", text(&run["commit"]))),
            "lent",
            "{sandbox}"
        );
        assert_eq!(
            world.sh("cat README ~/diary ~/shared/data; test ! -e ../state/new"),
            "A question.\nprivate\nlent"
        );
        world.greenlit(&["accept", "last"]).exits(0);
    }
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux gives a sandbox its own loopback"
)]
fn a_gate_has_the_network_only_if_its_stage_asks() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        "bash -c ': </dev/tcp/127.0.0.1/{}'",
        server.local_addr().unwrap().port()
    );
    let close = json!([
        { "name": "closed", "cmd": format!("! {connect}") },
        { "name": "open", "cmd": connect, "network": true },
        { "name": "suite", "cmd": "sh check.sh" },
    ]);
    for sandbox in SANDBOXES {
        let world = signed(
            &format!("{connect} && {FIX}"),
            json!({ "close": close, "setup": connect }),
        );
        world.run_under(sandbox).ends("green");
    }
}

#[test]
fn the_owners_verbs_do_not_work_from_inside_a_run() {
    let mut world = world();
    world.link("greenlit", env!("CARGO_BIN_EXE_greenlit").as_ref());
    world.write_job(job(FIX, json!({})));
    world.sh("cp ../job/job.json mine.json && git add -A && git commit -qm job");
    let state = world.state.clone();
    world.set("STATE", state).sign_job(job(
        &format!(
            "greenlit sign mine.json --yes; GREENLIT_SANDBOXED= GREENLIT_HOME=$STATE greenlit reject last -m no; {FIX}"
        ),
        json!({ "env": ["STATE"] }),
    ));
    assert_eq!(
        world
            .run()
            .says("cannot be done from inside a run")
            .ends("green")["status"],
        "waiting"
    );
}

#[test]
fn going_without_a_sandbox_is_said_at_the_door() {
    let world = signed(FIX, json!({}));
    let run = world
        .greenlit(&["run", world.job_path(), "--json", "--sandbox=none"])
        .says("There was no sandbox")
        .ends("green");
    assert_eq!(run["sandbox"]["backend"], "none");
    let (foreign, why) = if cfg!(target_os = "macos") {
        ("landlock", "needs Linux")
    } else {
        ("seatbelt", "needs macOS")
    };
    world.run_under(foreign).says(why).ends("setup-red");
}

#[test]
fn a_named_secret_reaches_the_worker_and_no_record_or_commit() {
    let secret = "hunter2-correct-horse";
    let worker = format!(
        "echo \"using $DEPLOY_TOKEN\"; rm leak || {{ echo $DEPLOY_TOKEN >leak; touch $DEPLOY_TOKEN; }}
        [ $GREENLIT_ATTEMPT = 1 ] || rm $DEPLOY_TOKEN; {FIX}"
    );
    let close = json!([{ "name": "suite", "cmd": "echo $DEPLOY_TOKEN; sh check.sh" }]);
    let mut world = signed(&worker, json!({ "env": ["DEPLOY_TOKEN"], "close": close }));
    let done = world
        .set("DEPLOY_TOKEN", secret)
        .run()
        .says("using [redacted]");
    assert!(!done.all().contains(secret));
    let run = done.ends("green");
    assert_eq!(run["attempts"], 2);
    assert!(
        world
            .log(&run, "attempt-2-prompt.md")
            .contains("SECRET IN leak")
    );
    assert_eq!(world.records_holding(secret), "");
    assert!(
        !world
            .sh("git cat-file --batch-all-objects --batch")
            .contains(secret)
    );
}

#[test]
fn the_time_limit_ends_a_worker_that_ignores_sigterm_and_keeps_its_work() {
    let mark = format!("mark-stubborn-{}", std::process::id());
    let world = signed(
        &format!("trap '' TERM; touch half; {SETSID} sh -c 'sleep 600; : {mark}' & sleep 600"),
        json!({ "maxWallMs": 5000 }),
    );
    let run = world.run().says("not judged").ends("wall-halt");
    assert_eq!(
        (processes_with(&mark), &run["changes"][0]["path"]),
        (0, &json!("half"))
    );
}

#[test]
fn a_silent_worker_is_stopped_and_its_work_is_judged() {
    signed(
        &format!("{FIX}; sleep 600"),
        json!({ "maxSilenceMs": 1500 }),
    )
    .run()
    .says("printed nothing")
    .ends("green");
}

#[test]
fn a_flood_of_output_leaves_a_bounded_log_and_journal() {
    let world = signed(
        &format!("yes {} | head -c 80000000; {FIX}", "chatter".repeat(100)),
        json!({}),
    );
    let log = world.log(&world.run().ends("green"), "attempt-1-worker.log");
    assert!(log.len() < 40_000_000 && log.contains("[greenlit cut"));
    assert!(world.journal().len() < 1000);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it is about Linux's back ends")]
fn doctor_says_what_is_enforced_and_how_to_get_the_rest() {
    let world = world();
    world.sh("rm ../bin/bwrap");
    let found = world
        .greenlit(&["doctor", "--json"])
        .exits(0)
        .says("install the `bubblewrap` package")
        .says("npm install")
        .json();
    assert_eq!(found["sandboxes"][0]["backend"], "landlock");
    world.sign_job(job(FIX, json!({})));
    assert_eq!(world.run().ends("green")["sandbox"], found["sandboxes"][0]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux says which boot it is")]
fn a_probe_counts_again_for_an_hour_unless_the_sandbox_has_changed() {
    let world = signed(FIX, json!({}));
    let probes = |backend: &str| {
        let done = world.greenlit(&[
            "run",
            world.job_path(),
            "-v",
            "--json",
            "--sandbox",
            backend,
        ]);
        let has_probed = done.stderr.contains("Exceeded(Memory");
        (has_probed, done.ends("green")["sandbox"].clone())
    };
    let (has_probed, found) = probes("bubblewrap");
    assert!(has_probed);
    assert_eq!(probes("bubblewrap"), (false, found.clone()));
    for change in [
        "touch -d '61 minutes ago' ../state/probe.json",
        "echo '{' >../state/probe.json",
        "real=$(readlink ../bin/bwrap); rm ../bin/bwrap; cp \"$real\" ../bin/bwrap",
    ] {
        world.sh(change);
        assert_eq!(probes("bubblewrap"), (true, found.clone()), "{change}");
    }
    let (has_probed, none) = probes("none");
    assert!(has_probed && none["holds"] != found["holds"]);
}
