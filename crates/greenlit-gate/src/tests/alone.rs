use greenlit_ecosystem::census::{Case, RunnerName, Status};
use serde_json::json;

use super::projects::{HALF, PASSES, bare, case, census, fixed_half, python};
use crate::alone::{MOST_NAME_BYTES, Selection, goes_by_tests};

const FAILS_AGAIN: &str = "tests that failed last time fail again, so the others were not run";

fn passing(id: &str, file: &str) -> Case {
    case(id, file, Status::Passed)
}

#[test]
fn a_selection_names_only_what_a_runner_can_be_told() {
    let names = |case: Case| {
        let exactly = Selection::exactly(&[&case]).map(|selection| selection.names);
        let ids = [case.id.clone()].into();
        let named = Selection::of(&census([case]), ids).names;
        assert_eq!(exactly.unwrap_or_default(), named);
        named.len()
    };
    let called = |name: &str| Case {
        name: name.into(),
        ..passing("a", "f")
    };
    assert_eq!(names(called(&"x".repeat(MOST_NAME_BYTES - 4))), 1);
    assert_eq!(names(called(&"x".repeat(MOST_NAME_BYTES - 3))), 0);
    assert_eq!(names(called("")), 0);
    assert_eq!(names(called("a\nb")), 0);
    assert_eq!(
        names(Case {
            runner: RunnerName::OTHER,
            ..called("a")
        }),
        0
    );
}

#[test]
fn a_selection_has_the_tests_above_its_own_in_their_file() {
    let all = census([
        passing("above", "f"),
        passing("beside", "g"),
        passing("own", "f"),
        passing("below", "f"),
    ]);
    assert_eq!(
        Selection::of(&all, ["own".into()].into()).names,
        ["above", "own"]
    );
}

#[test]
fn a_slow_suite_first_runs_what_failed_last_and_a_pass_of_those_counts_for_nothing() {
    let mut scene = python().key("quarantine", json!(["other"])).start();
    let idle = [("notes", "")];
    scene.took(0, [4, 2]);
    scene.judge(&idle).is("red: tests fail").went("suite");
    scene.took(0, [4, 1]);
    let told = scene
        .judge(&idle)
        .is(&format!("red: {FAILS_AGAIN}"))
        .went("failed first");
    assert!(told.stage().evidence.ends_with("test_half\n"));
    assert_eq!(told.stage().tests.unwrap().passed, 0);
    let exits = format!("{HALF}import atexit, os; atexit.register(os._exit, 0)\n");
    scene
        .judge(&[("src/halves.py", &exits)])
        .is(&format!("red by census: {FAILS_AGAIN}"));
    scene
        .judge(&[("src/halves.py", &fixed_half())])
        .is(PASSES)
        .went("failed first, suite, canary");
    let breaks_another = fixed_half().replace("return 1", "return 2");
    scene
        .judge(&[("src/halves.py", &breaks_another)])
        .is("red: tests fail");
}

#[test]
fn tests_run_ahead_only_after_quick_stages_that_do_no_worse_than_at_the_seed() {
    let before =
        json!({ "name": "before", "cmd": "echo before >>$SIDE/trail; exit $(cat status)" });
    let mut scene = python().first(before.clone()).file("status", "1").start();
    scene.took(1, [10, 0]);
    scene.judge(&[("status", "0")]).went("before, suite");
    scene.trail();
    scene.judge(&[("notes", "")]).went("failed first");
    assert_eq!(scene.trail(), "before");

    let mut scene = python().first(before.clone()).file("status", "0").start();
    scene.took(1, [10, 0]);
    scene.took(0, [5, 0]);
    scene.judge(&[("notes", "")]).went("before, suite");
    scene.took(0, [4, 0]);
    scene.judge(&[("notes", "")]).went("failed first");
    scene.judge(&[("status", "1")]).went("failed first, before");
}

#[test]
fn a_stored_result_or_the_jobs_word_spares_the_run_ahead() {
    let mut scene = python().with_a_cache().start();
    let idle = [("notes", "")];
    scene.judge(&idle).went("suite");
    scene.took(0, [10, 0]);
    scene.judge(&idle).went("suite");
    scene.setting.job.close[0].failed_first = false;
    scene.judge(&[("notes", "other")]).went("suite");
}

#[test]
fn only_a_visible_stage_that_is_to_pass_goes_by_its_tests() {
    let stage = |name: &str| json!({ "name": name, "cmd": "true" });
    let draft = bare("").then(stage("fails")).stage(json!({ "expect": 1 }));
    let draft = draft
        .then(stage("counts"))
        .stage(json!({ "kind": "count", "pattern": "x", "atMost": 0 }));
    let scene = draft
        .then(stage("hidden"))
        .stage(json!({ "holdout": "hidden" }))
        .beside("hidden/a", "")
        .start();
    let found: Vec<bool> = scene.setting.job.close.iter().map(goes_by_tests).collect();
    assert_eq!(found, [true, false, false, false]);
}

#[test]
fn no_hidden_stage_runs_before_tests_whose_output_is_shown() {
    let hidden =
        json!({ "name": "hidden", "cmd": "echo hidden >>$SIDE/trail", "holdout": "hidden" });
    let mut scene = python().first(hidden).beside("hidden/a", "").start();
    scene.took(1, [10, 0]);
    scene.trail();
    scene.judge(&[("notes", "")]).went("failed first");
    assert_eq!(scene.trail(), "");
}
