use serde_json::json;

use super::projects::{EXITS_WELL, bare};
use super::scene::Scene;
use crate::setup::{NEEDS_MORE, is_same_to_setup};

/// Its `setup` runs `recipe`, and its stage passes if what that made says `new`.
fn making(before: &str) -> Scene {
    let setup = format!("echo $RIGHTS >>$SIDE/trail; {before}; cat recipe >made; . ./made");
    let draft = bare("grep -q new made")
        .file("recipe", "")
        .file("other/notes", "");
    let scene = draft.key("setup", json!(setup)).start();
    scene.trail();
    scene
}

#[test]
fn setup_runs_again_confined_for_a_change_that_it_reads() {
    let mut scene = making("true");
    let told = scene
        .judge(&[("other/notes", "new")])
        .is("red: exit 1, expected 0")
        .went("suite");
    assert!(!told.judgement.set_up_again);
    assert!(
        scene
            .judge(&[("recipe", "# new")])
            .is(EXITS_WELL)
            .judgement
            .set_up_again
    );
    assert_eq!(scene.trail(), "confined");
    scene
        .judge(&[("recipe", "# new"), ("other/notes", "x")])
        .is(EXITS_WELL)
        .went("suite");
    scene
        .judge(&[("recipe", "# old")])
        .is("red: exit 1, expected 0");
    scene
        .judge(&[("recipe", "false")])
        .is("red: it fails on the changed files")
        .shows(&["It failed."]);
    let red = scene.check(&[("recipe", "false")], &[0]).unwrap();
    assert!(red.name == "setup" && red.failure.is_some());
}

#[test]
fn setup_may_not_rewrite_tracked_files_or_write_settings() {
    let mut scene = making("true");
    let rewrote = "red by frozen tree: it rewrote tracked files, or wrote configuration; what it generates must be committed";
    scene
        .judge(&[("recipe", "echo new >other/notes")])
        .is(rewrote)
        .shows(&["REWROTE other/notes"]);
    scene
        .judge(&[("recipe", "echo new >.gitattributes")])
        .is(rewrote)
        .shows(&["CREATED .gitattributes"]);
    scene
        .judge(&[("recipe", "echo new >own"), ("own", "")])
        .is(EXITS_WELL);
}

#[test]
fn setup_has_all_its_rights_only_on_files_that_a_person_has_seen() {
    let mut scene = making("test $RIGHTS = full");
    let work = [("recipe", "# new")];
    let needs_more = format!("review: {NEEDS_MORE}");
    let told = scene.judge(&work).is(&needs_more).asks_about(&["recipe"]);
    assert_eq!(told.judgement.protected.first, ["recipe"]);
    assert_eq!(scene.trail(), "confined confined");
    scene.approve(&told);
    scene.judge(&work).is(EXITS_WELL);
    assert_eq!(scene.trail(), "confined full");
    scene.measure_again(false);
    scene.judge(&[work[0], ("other/notes", "x")]).is(EXITS_WELL);
    assert_eq!(scene.trail(), "confined confined full");
    scene.judge(&[("recipe", "# newer")]).is(&needs_more);

    scene.approved[0].by = greenlit_core::approval::DEFERRED.into();
    scene.measure_again(false);
    scene
        .judge(&[work[0], ("other/notes", "x")])
        .is(&needs_more);
}

#[test]
fn a_layer_that_the_seeds_close_spoiled_is_made_again_of_the_baseline() {
    let draft = bare("grep -q clean made && echo spoiled >made").file("other/notes", "");
    let mut scene = draft
        .key(
            "setup",
            json!("echo $RIGHTS >>$SIDE/trail; echo clean >made"),
        )
        .start();
    scene.trail();
    assert!(
        !scene
            .judge(&[("other/notes", "x")])
            .is(EXITS_WELL)
            .judgement
            .set_up_again
    );
    scene.judge(&[]).is(EXITS_WELL);
    assert_eq!(scene.trail(), "full");
}

#[test]
fn another_commit_is_the_same_to_setup_unless_it_differs_in_what_that_reads() {
    let scene = making("true");
    let is_same = |path| {
        let commit = scene.commit(&[(path, "# new")]);
        let workspace = &scene.workspace;
        scene.runtime.block_on(async {
            let other = workspace.list(&commit).await.unwrap();
            is_same_to_setup(
                &scene.setting.job,
                workspace,
                &workspace.warmth().unwrap().setup,
                &other,
            )
            .await
            .unwrap()
        })
    };
    assert_eq!(["other/notes", "recipe"].map(is_same), [true, false]);
}
