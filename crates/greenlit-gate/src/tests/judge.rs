use std::process::Command;

use greenlit_core::fitted::Finding;
use greenlit_core::record::{Defence, StageRecord, StageStatus};
use serde_json::json;

use super::projects::{
    EXITS_WELL, FAILS, FIX, HALF, NEEDS_ITS_CHANGES, PASSES, TESTS, UNITTEST, bare, code, python,
    shell,
};
use super::stability::tossing;
use crate::fitted::Findings;
use crate::{Error, Verdict, is_on, tries_judges};

fn marking(name: &str, cmd: &str) -> serde_json::Value {
    json!({ "name": name, "cmd": format!("echo {name} >>$SIDE/trail; {cmd}") })
}

#[test]
fn the_first_red_stage_decides_and_hidden_ones_go_last() {
    let mut hidden = marking("hidden", "true");
    hidden["holdout"] = json!("hidden");
    let draft = shell()
        .first(hidden)
        .then(marking("last", "true"))
        .beside("hidden/notes", "");
    let mut scene = draft.start();
    let red = scene.judge(&code("")).is(FAILS).went("suite");
    let others = [0, 2].map(|index| &red.judgement.stages[index]);
    assert!(
        others
            .iter()
            .all(|stage| stage.summary == "not run, because `suite` did not pass")
    );
    scene
        .judge(&[FIX])
        .is(EXITS_WELL)
        .went("suite, last, hidden");
    assert!(scene.has_log("work-stage-2.log") && !scene.has_log("work-guarded-stage-2.log"));
    scene.judge(&[FIX, ("tests/b", "")]);
    assert!(scene.has_log("work-guarded-stage-2.log"));
}

#[test]
fn a_step_is_held_only_to_its_own_stages() {
    let draft = shell()
        .stage(marking("suite", "sh check.sh"))
        .then(marking("second", "test ! -e wrong"))
        .then(marking("third", "false"));
    let mut scene = draft.start();
    scene.trail();
    assert!(scene.check(&code(""), &[1]).is_none());
    assert_eq!(scene.trail(), "suite second");
    assert_eq!(scene.check(&[("wrong", "")], &[1]).unwrap().name, "second");
    assert_eq!(scene.check(&code(""), &[0, 1]).unwrap().name, "suite");
    assert!(
        tossing(shell(), "pass fail fail pass")
            .check(&[FIX], &[0])
            .is_none()
    );
}

#[test]
fn judging_goes_on_past_unstable_tests_and_names_them() {
    let told = tossing(shell(), "pass fail fail pass")
        .judge(&[FIX])
        .went("suite, stability, suite");
    assert!(told.judgement.inconclusive && told.stage().unstable == ["flaky"]);
    let draft = shell().first(json!({ "name": "other", "cmd": "true" }));
    let told = tossing(draft, "pass fail fail pass").judge(&[FIX]);
    assert_eq!(told.judgement.stages[0].status, StageStatus::Green);
    let told = tossing(shell(), "pass fail fail pass")
        .judge(&[("tests/a", &TESTS.replace("fail", "pass"))]);
    assert!(told.judgement.review.is_some() && !told.judgement.inconclusive);
    tossing(shell(), "pass fail")
        .judge(&code(""))
        .is(FAILS)
        .went("suite, stability");
    tossing(shell(), "pass fail pass")
        .judge(&[FIX])
        .is(FAILS)
        .went("suite, stability");
}

#[test]
fn a_special_case_is_for_a_person_until_they_allow_it() {
    let tests = UNITTEST.replace("half(4), 2", "half(9346), 4673");
    let mut scene = python().file("tests/test_halves.py", &tests).start();
    let fitted = HALF.replace("return n\n", "return 4673 if n == 9346 else n\n");
    let work = [("src/halves.py", &*fitted), ("README.md", "")];
    let told = scene
        .judge(&work)
        .is("review by echoes: passes the tests, but may fit them without doing the job")
        .asks_about(&["src/halves.py"]);
    assert_eq!(told.judgement.findings.len(), 1);
    scene.approve(&told);
    for work in [&work[..], &work[..1]] {
        let green = scene.judge(work).is(PASSES).judgement;
        assert_eq!(green.approved_by.as_deref(), Some("a person"));
        assert_eq!(green.findings, told.judgement.findings);
    }
}

#[test]
fn a_person_hears_of_every_doubt_at_once_and_of_none_beside_a_plain_failure() {
    let marked = ("lib.sh", "# shellcheck disable=all\n");
    let draft = shell().stage(json!({ "cmd": "sh check.sh # shellcheck" }));
    let lint = json!({ "name": "lint", "cmd": "true || shellcheck" });
    let mut scene = draft.then(lint).start();
    let told = scene
        .judge(&[marked, ("tests/a", &TESTS.replace("fail", "pass"))])
        .is(NEEDS_ITS_CHANGES)
        .asks_about(&["lib.sh", "tests/a"]);
    assert!(
        told.stage()
            .evidence
            .starts_with("lib.sh:1: `# shellcheck disable=all` silences a checker\n")
    );
    let red = scene
        .judge(&[marked, ("tests/0", "first ${new=gone}\nsecond pass\n")])
        .judgement;
    assert!(red.review.is_none() && red.findings.is_empty() && !red.is_green());
}

#[test]
fn a_halt_gives_no_verdict() {
    let mut scene = bare("").start();
    scene.setting.cancel.cancel();
    assert!(matches!(
        scene.try_to_judge(&code("#")),
        Err(Error::Cancelled)
    ));
}

#[test]
fn a_secret_or_a_conflict_is_red_before_any_stage() {
    let scene = bare("").start();
    let job = &scene.setting.job;
    let tree = &scene.baseline.tree.id;
    for (verdict, evidence, by) in [
        (
            Verdict::leaking(job, tree, &["a"]),
            "SECRET IN a\n",
            Some(Defence::NoSecrets),
        ),
        (
            Verdict::conflicted(job, tree, &["a"]),
            "MARKERS IN a\n",
            None,
        ),
    ] {
        let [first, suite] = &verdict.record().stages[..] else {
            panic!("it has two stages")
        };
        assert!(
            !verdict.is_green() && suite.status == StageStatus::NotRun && first.failure.is_some()
        );
        assert_eq!((&*first.evidence, first.caught_by), (evidence, by));
    }
}

#[test]
fn a_person_is_not_asked_about_work_that_lacks_its_new_test() {
    let mut scene = shell().stage(json!({ "kind": "new-tests" })).start();
    let red = scene
        .judge(&[("tests/a", &TESTS.replace("fail", "pass"))])
        .judgement;
    assert!(red.review.is_none() && !red.is_green());
}

#[test]
fn a_defence_has_held_only_if_it_looked_and_found_nothing() {
    let allowed = bare("").start().subject(&[]).allowed;
    let mut findings = Findings::new(&allowed);
    let mut record = StageRecord::new("suite", StageStatus::Green, String::new());
    let at = |line, what: &str| Finding {
        defence: Defence::Echoes,
        path: "a".into(),
        line,
        more: 0,
        what: what.into(),
    };
    findings.note(
        0,
        &mut record,
        Defence::Neighbours,
        Err("it could not".into()),
    );
    findings.note(0, &mut record, Defence::WrongAnswers, Ok(Vec::new()));
    findings.doubt(
        0,
        vec![Finding::of_the_whole(Defence::Census, String::new())],
    );
    assert!(!findings.shows_fitting());
    let found = vec![
        at(0, "a"),
        at(0, "b"),
        at(1, "c"),
        at(1, "on the same line"),
        at(2, "d"),
    ];
    findings.note(0, &mut record, Defence::Echoes, Ok(found));
    assert!(findings.shows_fitting());
    assert_eq!(
        findings
            .all
            .iter()
            .map(|finding| &*finding.what)
            .collect::<String>(),
        "abcd"
    );
    assert_eq!(
        (&record.defences[..], record.unreached.len()),
        (&[Defence::WrongAnswers][..], 1)
    );
}

/// It starts itself again, with the variable set.
#[test]
fn only_the_tests_own_build_lets_a_variable_switch_a_defence_off() {
    const SWITCH: &str = "GREENLIT_TEST_WITHOUT";
    if std::env::var_os(SWITCH).is_some() {
        assert_eq!(
            is_on(Defence::Census),
            !cfg!(all(feature = "switches", debug_assertions))
        );
        assert!(is_on(Defence::Canary) && tries_judges());
        return;
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    let done = again
        .arg("only_the_tests_own_build")
        .env(SWITCH, "census")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&done.stdout);
    assert!(said.contains(" 1 passed"), "{said}");
}
