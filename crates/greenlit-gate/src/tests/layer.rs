use serde_json::json;

use super::projects::{
    DISCOVER, EXITS_WELL, FIX, PASSES, SERVER, bare, code, fixed_half, python, shell,
};
use super::scene::Scene;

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
    scene.judge(&code("#")).is(EXITS_WELL);
    scene.trail();
    scene
}

#[test]
fn a_stage_with_a_stored_result_runs_after_all_for_a_later_one() {
    let mut scene = building();
    let told = scene.judge(&code("#")).is(EXITS_WELL);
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
        assert!(!scene.judge(&code("#")).is(EXITS_WELL).judgement.stages[0].cached);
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

#[test]
fn a_stored_result_has_a_log_of_this_judgement() {
    let told = bare("").with_a_cache().start().judge(&[]);
    assert!(told.stage().cached);
    assert_eq!(told.stage().log.as_deref(), Some("work-stage-1.log"));
}

#[test]
fn a_stage_that_runs_after_all_does_so_as_it_did_and_without_the_canaries() {
    let looks = "cd $SIDE/slots/*; cksum live/tree/tests/*.py instruments/only instruments/forgiving >>$SIDE/trail";
    let draft = python().stage(json!({ "cmd": format!("echo suite >>$SIDE/trail; {DISCOVER}") }));
    let draft = draft
        .first(json!({ "name": "build", "cmd": looks }))
        .key("quarantine", json!(["other"]));
    let mut scene = draft.with_a_cache().start();
    let work = [("src/halves.py", &*fixed_half())];
    scene.trail();
    scene.judge(&work).is(PASSES);
    let first = scene.trail();
    assert!(scene.judge(&work).is(PASSES).stage().cached);
    assert_eq!(format!("{} suite", scene.trail()), first);
}

#[test]
fn no_stage_runs_or_is_recalled_on_a_tree_whose_setup_fails() {
    let setup = json!("cat recipe $SIDE/luck >made; . ./made");
    let mut scene = shell()
        .file("recipe", "")
        .beside("luck", "")
        .key("setup", setup)
        .with_a_cache()
        .start();
    let work = [FIX, ("recipe", "true\n")];
    scene.judge(&work).is(PASSES);
    scene.judge(&[FIX, ("recipe", "# other\n")]).is(PASSES);
    scene.write_beside("luck", "cat tests/b");
    let prevented = "review by guarded run: passes only with its changes to protected files; without them: It failed";
    scene
        .judge(&[work[0], work[1], ("tests/b", "")])
        .is(prevented);
    scene.judge(&[FIX]).is(PASSES);
}

#[test]
fn each_pass_has_services_of_its_own() {
    let service = json!([{ "name": "db", "cmd": "python3 serve.py" }]);
    let mut scene = shell()
        .file("serve.py", SERVER)
        .key("service", service)
        .start();
    scene
        .judge(&[FIX, ("tests/b", "")])
        .is(PASSES)
        .went("suite, Services, guarded run, Services");
}
