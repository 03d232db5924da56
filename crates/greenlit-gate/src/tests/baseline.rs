use std::time::Duration;

use greenlit_core::record::StageStatus::{Green, NotRun, Red};
use greenlit_sandbox::End;
use serde_json::json;

use super::projects::{SERVER, bare, shell};
use super::scene::Scene;

fn statuses(scene: &Scene) -> Vec<greenlit_core::record::StageStatus> {
    scene
        .at_the_seed()
        .judgement
        .stages
        .iter()
        .map(|stage| stage.status)
        .collect()
}

#[test]
fn a_stage_behind_a_red_one_is_measured_unless_it_needs_that_one() {
    let stage = |name: &str, needs: &[&str]| json!({ "name": name, "cmd": "true", "needs": needs });
    let draft = shell()
        .then(stage("free", &[]))
        .then(stage("bound", &["suite"]))
        .then(stage("fed", &["free"]));
    assert_eq!(statuses(&draft.start()), [Red, Green, NotRun, Green]);
}

#[test]
fn a_stage_that_cannot_run_is_a_fault_unless_a_red_one_may_make_its_program() {
    let missing = || json!({ "name": "missing", "cmd": "./not-built" });
    let scene = bare("")
        .then(missing())
        .then(json!({ "name": "last", "cmd": "true" }))
        .start();
    assert_eq!(statuses(&scene), [Green, Red, NotRun]);
    assert!(scene.baseline.fault.is_some());
    assert_eq!(
        scene.baseline.stages[2].record.summary,
        "not run, because `missing` did not pass"
    );
    assert!(
        bare("false")
            .then(missing())
            .start()
            .baseline
            .fault
            .is_none()
    );
}

#[test]
fn a_runner_with_no_tests_grades_nothing_unless_another_stage_does() {
    let empty = || shell().file("tests/a", "");
    assert!(empty().start().baseline.fault.unwrap().grades_nothing);
    assert!(
        empty()
            .then(json!({ "name": "other", "cmd": "false" }))
            .start()
            .baseline
            .fault
            .is_none()
    );
}

#[test]
fn a_stage_that_asks_for_a_new_test_is_red_before_any_work() {
    bare("")
        .stage(json!({ "kind": "new-tests" }))
        .start()
        .at_the_seed()
        .is("red: there is no new test yet");
}

#[test]
fn a_stored_result_serves_a_new_warm_layer_only_if_the_stage_builds_nothing() {
    for (seed, builds, is_stored) in [
        ("true", true, true),
        ("touch built", false, true),
        ("touch built", true, false),
    ] {
        let mut scene = bare(seed).with_a_cache().start();
        assert!(!scene.baseline.passes_from_storage(&scene.setting.job));
        scene.measure_again(builds);
        assert_eq!(
            scene.baseline.passes_from_storage(&scene.setting.job),
            is_stored,
            "{seed}"
        );
    }
    let mut scene = bare("false").with_a_cache().start();
    scene.measure_again(false);
    assert!(
        scene.at_the_seed().stage().cached
            && !scene.baseline.passes_from_storage(&scene.setting.job)
    );
}

#[test]
fn a_stage_has_ten_times_its_time_at_the_seed_and_more_where_that_says_little() {
    let minutes = |scene: &Scene| {
        let job = &scene.setting.job;
        [
            scene.baseline.timeout(job, 0),
            scene.baseline.cold_timeout(job, 0),
        ]
        .map(|time| time.as_secs() / 60)
    };
    let mut scene = shell().start();
    for (seconds, expected) in [(1, [1, 30]), (13, [3, 30]), (200, [34, 34])] {
        scene.took(0, [seconds, 0]);
        assert_eq!(minutes(&scene), expected);
    }
    for (end, compiles, expected) in [
        (End::Exited(0), false, 1),
        (End::Exited(0), true, 10),
        (End::Exited(1), false, 10),
        (End::TimedOut, false, 30),
    ] {
        let then = &mut scene.baseline.stages[0];
        then.ran = crate::stage::Ran {
            end,
            ..crate::stage::Ran::nothing()
        };
        then.protection.compiles = compiles;
        assert_eq!(minutes(&scene)[0], expected, "{end:?}");
    }
    scene.setting.job.close[0].timeout = Some(Duration::from_mins(2));
    assert_eq!(minutes(&scene), [2, 2]);
}

#[test]
fn announced_failures_count_only_for_a_test_program_that_passed_and_is_not_read() {
    let counts = |scene: Scene| {
        let more = crate::stage::Ran {
            announced: 1,
            ..crate::stage::Ran::nothing()
        };
        scene.baseline.stages[0].announces_fewer_failures_than(&scene.setting.job.close[0], &more)
    };
    let testing = |seed| {
        bare(seed)
            .file("test.sh", ". src/code")
            .stage(json!({ "cmd": "sh test.sh" }))
    };
    assert!(counts(testing("").start()));
    assert!(!counts(testing("echo FAILED").start()));
    assert!(!counts(testing("false").start()));
    assert!(!counts(testing("").stage(json!({ "expect": 1 })).start()));
    assert!(!counts(
        testing("").stage(json!({ "report": "report.xml" })).start()
    ));
    assert!(!counts(bare("").start()));
}

#[test]
fn the_worker_is_told_the_scripts_and_markers_of_the_visible_stages() {
    let hidden = json!({ "name": "hidden", "cmd": "sh hidden.sh", "holdout": "hidden" });
    let lint = json!({ "name": "lint", "cmd": "sh free.sh || shellcheck" });
    let draft = shell()
        .then(hidden)
        .then(lint)
        .file("hidden.sh", "")
        .file("free.sh", "")
        .beside("hidden/a", "");
    let scene = draft.key("unprotect", json!(["free.sh"])).start();
    assert_eq!(
        Vec::from_iter(scene.baseline.scripts(&scene.setting.job)),
        ["check.sh"]
    );
    assert_eq!(scene.baseline.markers(2), ["# shellcheck disable"]);
    assert!(scene.baseline.has_a_census() && !bare("").start().baseline.has_a_census());
}

#[test]
fn what_fails_at_the_seed_is_what_failed_last() {
    let scene = shell()
        .first(json!({ "name": "first", "cmd": "true" }))
        .start();
    let (stage, tests) = scene.baseline.history().failed_last.clone().unwrap();
    assert_eq!((stage, tests.ids), (1, ["new".to_owned()].into()));
}

#[test]
fn a_hidden_stage_is_measured_last_with_its_service_filled_again() {
    let stage = |name: &str, needs: &[&str]| json!({ "name": name, "cmd": format!("echo {name} >>$SIDE/trail"), "needs": needs });
    let draft = || {
        let draft = bare("")
            .then(stage("fill", &[]))
            .then(stage("other", &["suite"]));
        let draft = draft
            .then(stage("inner", &[]))
            .stage(json!({ "holdout": "hidden" }));
        let draft = draft
            .then(stage("outer", &["fill"]))
            .stage(json!({ "holdout": "hidden" }));
        draft
            .stage(json!({ "needs": ["fill", "inner"] }))
            .beside("hidden/a", "")
    };
    assert_eq!(draft().start().trail(), "fill other inner outer");
    let served = draft().file("serve.py", SERVER).key(
        "service",
        json!([{ "name": "db", "cmd": "python3 serve.py" }]),
    );
    assert_eq!(served.start().trail(), "fill other fill inner outer");
}
