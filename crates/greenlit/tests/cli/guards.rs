//! Paths in a job that forbid a change.

use serde_json::{Value, json};

use crate::{FIX, job, world};

const PAGE: &str = "app/[user-id]/page.tsx";

fn unchanged(glob: &str) -> Value {
    let close = json!([{ "name": "suite", "cmd": "sh check.sh" }, { "name": "keep", "kind": "diff", "unchanged": [glob] }]);
    json!({ "close": close, "maxAttempts": 1 })
}

#[test]
fn a_pasted_path_means_that_file() {
    let world = world();
    world.commit(&[(PAGE, "kept\n")]);
    let worker = format!("{FIX}; echo changed >'{PAGE}'");
    world.sign_job(job(&worker, unchanged(PAGE)));
    world
        .run()
        .says(&format!("CHANGED {PAGE}"))
        .ends("escalated");
    world.sign_job(job(&worker, json!({ "writeScope": ["src", PAGE] })));
    assert_eq!(world.run().ends("green")["leftOut"], json!([]));
}

#[test]
fn a_guard_that_matches_nothing_is_refused_unless_it_is_for_files_to_come() {
    let world = world();
    let refused = [
        ("src/anwser", "matches no file"),
        ("scr/**", "matches no file"),
        ("answer", "did you mean `**/answer`"),
        ("readme", "did you mean `README`"),
    ];
    for (glob, advice) in refused {
        for keys in [unchanged(glob), json!({ "protect": [glob] })] {
            world.write_job(job(FIX, keys));
            world
                .greenlit(&["sign", world.job_path(), "--yes"])
                .says(advice)
                .exits(2);
            world.greenlit(&["check", world.job_path()]).exits(2);
        }
    }
    for glob in ["src/*.snap", "**/*.lock"] {
        world.sign_job(job(FIX, unchanged(glob)));
    }
}

#[test]
fn a_guard_whose_file_has_gone_since_it_was_signed_stops_the_run_before_any_turn() {
    let world = world();
    world.sign_job(job(FIX, unchanged("README")));
    world.sh("git mv README README.md; git commit -qm rename");
    assert_eq!(
        world.run().says("matches no file").ends("close-red")["attempts"],
        0
    );
}
