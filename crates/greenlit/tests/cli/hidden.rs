//! What `check`, `sign` and `run` ask of a job's hidden files.

use greenlit_testkit::World;
use serde_json::json;

use crate::{FIX, job, text, world};

const UNSEEN: &str = "grep -qx 42 src/answer # and nobody has seen this\n";

fn with_holdout(world: &World, folder: &str, worker: &str) {
    let close = json!([{ "name": "hidden", "cmd": "sh unseen.sh", "holdout": folder }, { "name": "after", "cmd": "test ! -e unseen.sh" }]);
    world.write_job(job(
        worker,
        json!({ "close": close, "read": [world.root.join("job")], "env": ["ROOT"] }),
    ));
}

#[test]
fn hidden_files_are_signed_and_stay_hidden_even_inside_a_readable_folder() {
    let mut world = world();
    world
        .set("ROOT", world.root.clone())
        .write("../job/held/unseen.sh", UNSEEN);
    with_holdout(
        &world,
        "held",
        &format!("cat \"$ROOT\"/job/job.json && ! cat \"$ROOT\"/job/held/* && {FIX}"),
    );
    world
        .greenlit(&["sign", world.job_path(), "--yes"])
        .exits(0)
        .says("1 hidden file in");
    for sandbox in crate::SANDBOXES {
        world.run_under(sandbox).ends("green");
    }
    let run = world
        .greenlit(&["verify", "last", "--json"])
        .exits(0)
        .json();
    assert_eq!(world.records_holding("nobody has seen"), "");

    world.write("../job/held/unseen.sh", "true\n");
    world
        .run()
        .says("hidden files were edited")
        .ends("unapproved-spec");
    world
        .greenlit(&["verify", text(&run["commit"])])
        .exits(2)
        .says("have changed");
    world
        .greenlit(&["sign", world.job_path(), "--yes"])
        .exits(0)
        .says("hidden files have changed");
}

#[test]
fn files_that_git_history_has_are_not_hidden() {
    let world = world();
    world.commit(&[("held/unseen.sh", UNSEEN)]);
    world.sh("git rm -qr held && git commit -qm hide");
    world.write("held/unseen.sh", "changed since\n");
    world.write("../job/copy/unseen.sh", UNSEEN);
    for folder in ["../repo/held", "copy"] {
        with_holdout(&world, folder, FIX);
        world
            .greenlit(&["check", world.job_path()])
            .exits(2)
            .says("in git history");
        world
            .greenlit(&["sign", world.job_path(), "--yes"])
            .exits(2)
            .says("in git history");
    }
}

#[test]
fn a_folder_that_could_grade_nothing_is_refused() {
    let world = world();
    world.write("../job/cases/a.in", "1\n");
    for (stage, message) in [("holdout", "cannot be read"), ("cases", "has no a.out")] {
        world.write_job(job(
            FIX,
            json!({ "close": [{ "name": "a", "cmd": "cat", stage: stage }] }),
        ));
        assert_eq!(
            world
                .greenlit(&["check", world.job_path(), "--json"])
                .exits(2)
                .says(message)
                .json()["valid"],
            false
        );
    }
}

#[test]
fn the_program_that_takes_the_cases_may_be_the_one_to_write() {
    let world = world();
    [("a.in", "21\n"), ("a.out", "42\r\n")]
        .iter()
        .for_each(|(name, text)| world.write(format!("../job/cases/{name}"), text));
    let close = json!([{ "name": "cases", "cmd": "./double", "cases": "cases" }]);
    world.sign_job(job(
        "echo 'read n; echo $((n * GREENLIT))' | sed s/GREENLIT/$GREENLIT_ATTEMPT/ >double; chmod +x double",
        json!({ "close": close }),
    ));
    assert_eq!(world.run().ends("green")["attempts"], 2);
}

#[test]
fn a_case_may_be_long_and_a_program_that_never_stops_printing_is_cut_off() {
    let world = world();
    world.write("../job/cases/a.in", "");
    world.write("../job/cases/a.out", &"y\n".repeat(20_000));
    let close =
        json!([{ "name": "cases", "cmd": "sh print", "cases": "cases", "timeoutMs": 600_000 }]);
    for (program, outcome) in [("yes | head -n 20000", "green"), ("yes", "escalated")] {
        world.sign_job(job(
            &format!("echo '{program}' >print"),
            json!({ "close": close, "maxAttempts": 1 }),
        ));
        world.run().ends(outcome);
    }
}
