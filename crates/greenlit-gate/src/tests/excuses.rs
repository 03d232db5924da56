use greenlit_ecosystem::census::{Census, Status};
use greenlit_sandbox::End;
use serde_json::{Value, json};

use super::projects::{FAILS, FIX, PASSES, case, census, code, shell};
use crate::excuses::{Failures, fault};
use crate::stage::Ran;

const CANNOT_TELL: &str = "greenlit cannot tell whether anything failed but the tests that are excused; have the command \
    exit 0 when only tests fail, and its report will speak for them";

#[test]
fn no_regressions_excuses_what_failed_at_the_seed_and_nothing_else() {
    let draft = shell().file("src/code", "exit=0");
    let mut scene = draft.stage(json!({ "require": "no-regressions" })).start();
    assert!(scene.baseline.fault.is_none());
    scene
        .judge(&[("tests/b", "more fail\n")])
        .is("red: tests fail that did not fail at the seed")
        .shows(&["FAILED more"]);
    scene
        .judge(&code(""))
        .is(&format!("red: exit 1, and {CANNOT_TELL}"));
    scene.judge(&code("new=pass exit=1")).is(FAILS);
}

#[test]
fn tolerate_holds_only_for_a_named_test_that_failed_at_the_seed() {
    let draft = shell()
        .file("src/code", "exit=0")
        .file("tests/b", "other ${other-fail}\n");
    let mut scene = draft.key("tolerate", json!(["new", "more"])).start();
    scene
        .judge(&code("exit=0 other=pass"))
        .is("green: exit 0, 2 tests passed, 1 failed and set aside");
    scene
        .judge(&[("tests/c", "more fail\n")])
        .is("red: tests fail")
        .shows(&["FAILED other", "FAILED more"]);
}

#[test]
fn a_quarantine_excuses_a_test_that_fails_and_not_one_that_does_not_load() {
    let mut scene = shell()
        .file("src/code", "exit=0")
        .key("quarantine", json!(["old"]))
        .start();
    scene
        .judge(&code("exit=0 new=pass old=fail"))
        .is("green: exit 0, 1 test passed, 1 failed and set aside");
    scene
        .judge(&code("exit=0 new=pass old=broken"))
        .is("red: tests fail")
        .shows(&["FAILED old"]);
    scene.judge(&[FIX]).is(PASSES);
}

#[test]
fn only_a_stage_that_has_excuses_and_expects_a_pass_is_forgiving() {
    let forgives = |job: (&str, Value), stage: Value| {
        let scene = shell().key(job.0, job.1).stage(stage).start();
        scene.baseline.forgives(&scene.setting.job, 0)
    };
    let excuse = || ("quarantine", json!(["new"]));
    assert!(!forgives(("quarantine", json!([])), json!({})));
    assert!(forgives(excuse(), json!({ "kind": "new-tests" })));
    assert!(!forgives(excuse(), json!({ "expect": 1 })));
    assert!(!forgives(
        excuse(),
        json!({ "kind": "count", "pattern": "x", "atMost": 0, "report": null })
    ));
}

#[test]
fn an_exit_status_is_the_tests_only_if_the_runner_did_not_keep_them_out_of_it() {
    let scene = shell().key("quarantine", json!(["new"])).start();
    let job = &scene.setting.job;
    let stage = &job.close[0];
    let failing = |id, status, forgiven| Census {
        forgiven,
        ..census([case(id, "", status)])
    };
    let kept_out = failing("new", Status::Failed, 1);
    let grade = Failures::of(job, &scene.baseline, 0, &kept_out).grade(stage, 1, &kept_out);
    assert_eq!(
        grade.err().unwrap().summary,
        "exit 1, expected 0, and not because of the tests that are excused"
    );

    let is_blind = |status, census| {
        fault(
            job,
            stage,
            &Ran {
                end: End::Exited(status),
                census,
                ..Ran::nothing()
            },
        )
        .is_some()
    };
    assert!(is_blind(1, failing("new", Status::Failed, 0)));
    assert!(!is_blind(1, kept_out));
    assert!(!is_blind(0, failing("new", Status::Failed, 0)));
    assert!(!is_blind(1, failing("new", Status::Passed, 0)));
    assert!(!is_blind(1, failing("other", Status::Failed, 0)));
}

#[test]
fn a_runner_that_exits_1_for_an_excused_test_cannot_be_used() {
    for draft in [
        shell().key("tolerate", json!(["new"])),
        shell().key("quarantine", json!(["new"])),
        shell().stage(json!({ "require": "no-regressions" })),
    ] {
        let why = draft.start().baseline.fault.unwrap().why;
        assert_eq!(
            why,
            format!("The stage `suite` exits 1 at the seed, and {CANNOT_TELL}.")
        );
    }
}
