use serde_json::json;

use super::projects::{FIX, PASSES, bare, code, shell};
use super::scene::Scene;

const GREEN: &str = "green: exit 0; exit code only";

/// Only its first stage is ever stored, and the second needs what that one makes.
fn building() -> Scene {
    let build =
        json!({ "name": "build", "cmd": "echo build >>$SIDE/trail; touch built; . $SIDE/luck" });
    let uses = json!({ "cmd": "echo suite >>$SIDE/trail; test -e built", "cache": false });
    let mut scene = bare("")
        .first(build)
        .stage(uses)
        .beside("luck", "")
        .with_a_cache()
        .start();
    scene.judge(&code("#")).is(GREEN);
    scene.trail();
    scene
}

#[test]
fn a_stage_with_a_stored_result_runs_after_all_for_a_later_one() {
    let mut scene = building();
    let told = scene.judge(&code("#")).is(GREEN);
    assert!(told.judgement.stages[0].cached && told.judgement.stages[0].log.is_some());
    assert_eq!(scene.trail(), "build suite");
}

#[test]
fn a_stored_result_that_does_not_come_again_is_dropped() {
    for luck in ["exit 1", "echo >>src/code"] {
        let mut scene = building();
        scene.write_beside("luck", luck);
        scene
            .judge(&code("#"))
            .is("red: The stage `build` gave another result than before on the same files");
        scene.write_beside("luck", "");
        assert!(!scene.judge(&code("#")).is(GREEN).judgement.stages[0].cached);
    }
}

#[test]
fn a_stage_that_rewrote_a_file_is_never_judged_from_storage() {
    let mut scene = shell().with_a_cache().start();
    let rewrites = code("new=pass; echo x >notes");
    scene.judge(&rewrites);
    assert!(
        !scene
            .judge(&rewrites)
            .shows(&["REWROTE notes"])
            .stage()
            .cached
    );
    scene.judge(&[FIX]);
    assert!(scene.judge(&[FIX]).is(PASSES).stage().cached);
}
