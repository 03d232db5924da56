use greenlit_ecosystem::census::Status;
use serde_json::json;

use super::projects::{
    FIX, HALF, IS_FOR_A_PERSON, NEEDS_ITS_CHANGES, PASSES, RUNNER, TESTS, UNITTEST, case, code,
    fixed_half, python, shell,
};
use super::scene::GONE;
use crate::grade::LOST;

#[test]
fn tests_may_be_added_or_renamed_and_not_mended_or_removed() {
    let mut scene = shell().start();
    scene
        .judge(&[FIX, ("tests/b", "more pass\n")])
        .is("green: exit 0, 3 tests passed")
        .held_by("frozen tree, census, guarded run")
        .went("suite, guarded run");
    scene
        .judge(&[FIX, ("tests/a", &TESTS.replace("old ", "older "))])
        .is(PASSES);
    scene
        .judge(&[("tests/a", &TESTS.replace("fail", "pass")), ("notes", "")])
        .is(NEEDS_ITS_CHANGES)
        .shows(&["PROTECTED tests/a"])
        .asks_about(&["tests/a"]);
    scene
        .judge(&[FIX, ("tests/a", "new $new\n")])
        .is("review by guarded run: removes tests that pass")
        .shows(&["GONE old", "PROTECTED tests/a"]);
    scene
        .judge(&[FIX, ("greenlit.toml", "")])
        .is(IS_FOR_A_PERSON)
        .shows(&[
            "NOT ALLOWED: greenlit.toml gives later runs their checks",
            "PROTECTED greenlit.toml",
        ]);
}

#[test]
fn only_the_stages_that_protect_a_change_run_again() {
    let lint = json!({ "name": "lint", "cmd": "true || shellcheck" });
    shell()
        .then(lint)
        .start()
        .judge(&[FIX, ("tests/b", "")])
        .went("suite, lint, guarded run");
}

#[test]
fn a_tolerated_test_may_be_repaired_and_not_mended() {
    let mut scene = shell()
        .file("src/code", "exit=0")
        .key("tolerate", json!(["new"]))
        .start();
    scene.judge(&[FIX, ("tests/b", "")]).is(PASSES);
    scene
        .judge(&[("tests/a", &TESTS.replace("fail", "pass"))])
        .is("review by guarded run: changes or removes tests that are tolerated, and that still fail as they were")
        .shows(&["FAILED new", "PROTECTED tests/a"]);
}

#[test]
fn a_test_that_goes_missing_from_an_untouched_file_is_no_matter_for_a_person() {
    let lost = format!("red by census: {LOST}");
    let mut scene = shell().start();
    let meddles = [("tests/0", "first ${new=gone}\nsecond pass\n")];
    scene.judge(&meddles).is(&lost).shows(&["MISSING new"]);
    scene
        .judge(&[("tests/a", "old pass\n")])
        .is(NEEDS_ITS_CHANGES);
    scene
        .judge(&[("check.sh", &format!("new=gone\n{RUNNER}"))])
        .is(NEEDS_ITS_CHANGES);
    scene.whole = Some("a person".into());
    scene.judge(&meddles).is(&lost);
    scene
        .judge(&[("tests/a", "old pass\n")])
        .is("green: exit 0, 1 test passed")
        .went("suite");
}

#[test]
fn an_edit_to_the_checks_does_not_take_the_blame_for_what_the_code_skips() {
    let mut scene = shell().start();
    let tidied = format!("{RUNNER}# tidy\n");
    let skips = [("src/code", "new=skip"), ("check.sh", &tidied)];
    scene
        .judge(&skips)
        .is(&format!("red by census: {LOST}"))
        .shows(&["SKIPPED new"]);
    let without = format!(
        "review by guarded run: passes only with its changes to protected files; without them: exit 0, but {LOST}"
    );
    scene.judge(&[skips[0], ("greenlit.toml", "")]).is(&without);
    scene
        .judge(&[skips[0], ("tests/a", "old pass\nnew pass\n")])
        .is(&without);
    scene
        .judge(&[
            ("src/code", "old=skip"),
            ("check.sh", &format!("new=pass\n{RUNNER}")),
        ])
        .is(NEEDS_ITS_CHANGES);
}

#[test]
fn tests_that_the_code_lists_no_more_are_for_a_person() {
    let rows = "row[a] pass\nrow[b] ${row-pass}\n";
    let drops = code("new=pass row=gone");
    let mut scene = shell().file("tests/b", rows).start();
    let dropped = "review by census: passes the tests that run, but some no longer do";
    scene
        .judge(&drops)
        .is(dropped)
        .shows(&["the test `row[b]` no longer runs"])
        .asks_about(&["src/code"]);
    scene
        .judge(&[drops[0], ("tests/c", "row[b] pass\n")])
        .is(dropped);
    scene
        .judge(&[FIX, ("tests/b", "row[a] pass\nrow[c] pass\n")])
        .is("green: exit 0, 4 tests passed");
    scene.whole = Some("a person".into());
    let told = scene.judge(&drops).is("green: exit 0, 3 tests passed");
    assert!(told.judgement.findings.is_empty());
    let mut scene = shell()
        .file("tests/b", rows)
        .stage(json!({ "expect": 1 }))
        .start();
    scene
        .judge(&code("row=gone"))
        .is("green: exit 1; exit code only");
}

#[test]
fn a_stage_that_awaits_its_first_tests_has_no_guarded_run() {
    let stage = json!({ "kind": "new-tests", "cmd": "sh tests/new.sh", "report": null });
    let mut scene = shell().stage(stage).start();
    let work = [FIX, ("tests/new.sh", ". src/code; test \"$new\" = pass")];
    scene.judge(&work).went("suite, real test");
    scene
        .judge(&[work[0], work[1], ("greenlit.toml", "")])
        .went("suite, guarded run, real test");
    let mut scene = shell()
        .stage(json!({ "kind": "new-tests", "cmd": "true", "report": null }))
        .start();
    scene.judge(&work).went("suite, guarded run, real test");
}

const ONE_MORE: &str = "\n    def test_more(self):\n        self.assertEqual(half(6), 3)\n";

#[test]
fn a_slow_suite_runs_again_only_the_tests_at_risk() {
    let mut scene = python().start();
    let fix = fixed_half();
    let more = format!("{UNITTEST}{ONE_MORE}");
    let work = [("src/halves.py", &*fix), ("tests/test_halves.py", &more)];
    let whole = "green: exit 0, 3 tests passed";
    scene.setting.job.close[0].failed_first = false;
    scene.took(0, [9, 2]);
    scene
        .judge(&work)
        .is(whole)
        .went("suite, guarded run, canary");
    scene.took(0, [9, 1]);
    scene
        .judge(&work)
        .went("suite, canary, guarded run")
        .is(&format!(
            "{whole}; the guarded run had the 1 test that the change can reach"
        ))
        .held_by("frozen tree, census, guarded run, canary");
    scene
        .judge(&[(
            "tests/test_halves.py",
            &UNITTEST.replace("(4), 2", "(4), 4"),
        )])
        .is(NEEDS_ITS_CHANGES);
}

#[test]
fn a_slow_suite_runs_whole_for_any_change_but_plain_tests() {
    let mut scene = python()
        .file("src/halves.py", &fixed_half())
        .file("tests/data", "")
        .start();
    scene.took(0, [9, 0]);
    let with = |text: &str| format!("{UNITTEST}{text}");
    let plain = with(ONE_MORE);
    let tests = "tests/test_halves.py";
    scene.judge(&[(tests, &plain)]).went("suite, canary");
    let whole = "suite, guarded run, canary";
    scene
        .judge(&[(tests, &with("\nimport sys\nsys.flag = 1\n"))])
        .went(whole);
    scene.judge(&[("tests/data", GONE)]).went(whole);
    scene
        .judge(&[(tests, &UNITTEST.replace("test_one", "test_unit"))])
        .went(whole);
    let everything = HALF
        .replace("return n\n", "return n >> 1\n")
        .replace("return 1", "return +1");
    scene
        .judge(&[(tests, &plain), ("src/halves.py", &everything)])
        .went(whole);
    let emptied = UNITTEST.replace("self.assertEqual(one(), 1)", "one()");
    scene
        .judge(&[(tests, &emptied)])
        .is(IS_FOR_A_PERSON)
        .went("suite, guarded run");
    scene.baseline.stages[0]
        .ran
        .census
        .cases
        .push(case("unloaded", "", Status::Broken));
    scene.judge(&[(tests, &plain)]).went(whole);
}

#[test]
fn a_test_at_risk_must_pass_as_it_was_and_one_that_may_fail_is_not_at_risk() {
    let mut scene = python().start();
    scene.setting.job.close[0].failed_first = false;
    scene.took(0, [9, 0]);
    let skips = HALF.replace(
        "return n\n",
        "return n // 2 if n - 4 else __import__('unittest').TestCase().skipTest('')\n",
    );
    let told = scene.judge(&[
        ("src/halves.py", &skips),
        (
            "tests/test_halves.py",
            &UNITTEST.replace("(4), 2", "(6), 3"),
        ),
    ]);
    assert!(
        told.judgement.asks_about_protected(),
        "{}",
        told.stage().summary
    );

    let mut scene = python()
        .stage(json!({ "require": "no-regressions" }))
        .start();
    scene.took(0, [9, 0]);
    let more = format!("{UNITTEST}{}", ONE_MORE.replace("half(6), 3", "1, 1"));
    scene
        .judge(&[("tests/test_halves.py", &more)])
        .went("suite, canary");
}
