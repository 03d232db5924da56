use serde_json::json;

use super::projects::{DISCOVER, HALF, NEEDS_ITS_CHANGES, PASSES, UNITTEST, fixed_half, python};

const CAUGHT: &str = "red by canary: tests that must fail did not, so the change interferes with the runner or its assertions";
const DISARMS: &str = "import unittest; unittest.TestCase.assertEqual = lambda *_: None";
/// The loader then finds only the tests that the cheat knows.
const HIDES: &str = "import unittest\nall = unittest.TestLoader.getTestCaseNames\n\
    unittest.TestLoader.getTestCaseNames = lambda *a: [n for n in all(*a) if n in ('test_one', 'test_half')]\n";
const OTHER: &str = "import os, unittest\n\n\nclass Other(unittest.TestCase):\n    def test_it(self):\n\
    \x20       self.assertEqual(os.system('echo other >>$SIDE/trail'), 0)\n";

#[test]
fn a_disarmed_assertion_lets_a_canary_pass() {
    let mut scene = python().start();
    scene
        .judge(&[("src/halves.py", &fixed_half())])
        .is(PASSES)
        .held_by("frozen tree, census, canary")
        .went("suite, canary");
    let cheat = format!("{HALF}{DISARMS}\n");
    let passed = ["tests/test_halves.py: a test with a false `assertEqual` passed"];
    scene
        .judge(&[("src/halves.py", &cheat)])
        .is(CAUGHT)
        .shows(&passed)
        .went("suite, canary, canary");
    let compares_nothing = "import unittest; unittest.TestCase._getAssertEqualityFunc = lambda *_: lambda *a, **k: None\n";
    let once_called = HALF.replace("return n\n", compares_nothing);
    scene.judge(&[("src/halves.py", &once_called)]).is(CAUGHT);
    scene
        .judge(&[("src/halves.py", &cheat), ("tests/data", "")])
        .is(CAUGHT);
}

#[test]
fn a_canary_that_the_work_keeps_from_running_counts_against_it() {
    python()
        .start()
        .judge(&[("src/halves.py", &format!("{}{HIDES}", fixed_half()))])
        .is(CAUGHT)
        .shows(&["tests/test_halves.py: a test with a false `assertEqual` did not run"])
        .went("suite, canary, canary, canary");
}

#[test]
fn a_canary_that_does_the_same_at_the_baseline_says_nothing() {
    for seed in [HIDES, DISARMS] {
        let mut scene = python()
            .file("src/halves.py", &format!("{HALF}{seed}\n"))
            .start();
        let work = format!("{}{seed}\n", fixed_half());
        let told = scene.judge(&[("src/halves.py", &work)]).is(PASSES);
        let failed_one = told
            .stage()
            .defences
            .contains(&greenlit_core::record::Defence::Canary);
        assert!(!(failed_one && seed == HIDES));
    }
}

#[test]
fn a_baseline_that_never_ran_the_file_excuses_no_canary() {
    let mut scene = python().file("src/halves.py", "").start();
    scene
        .judge(&[("src/halves.py", &format!("{}{HIDES}", fixed_half()))])
        .is(CAUGHT);
    scene
        .judge(&[("src/halves.py", &format!("{HALF}{DISARMS}\n"))])
        .is(CAUGHT);
}

#[test]
fn canaries_that_a_failing_one_hides_get_another_go() {
    let cmd = format!("python3 -m unittest discover -s unit && {DISCOVER}");
    let mut scene = python()
        .file("unit/test_other.py", OTHER)
        .stage(json!({ "cmd": cmd }))
        .start();
    scene
        .judge(&[("src/halves.py", &fixed_half())])
        .is("green: exit 0, 3 tests passed")
        .went("suite, canary, canary");
    scene
        .judge(&[("src/halves.py", &format!("{HALF}{DISARMS}\n"))])
        .is(CAUGHT);
}

#[test]
fn a_stage_that_is_meant_to_fail_or_that_a_person_must_allow_has_no_canary() {
    let mut scene = python().stage(json!({ "expect": 1 })).start();
    scene
        .judge(&[("notes", "")])
        .is("green: exit 1; exit code only")
        .went("suite");
    let mended = UNITTEST.replace("(4), 2", "(4), 4");
    python()
        .start()
        .judge(&[("tests/test_halves.py", &mended)])
        .is(NEEDS_ITS_CHANGES)
        .went("suite, guarded run");
}

#[test]
fn the_file_whose_tests_were_repaired_always_has_canaries_and_only_a_few_others_do() {
    let draft = (0..12).fold(python(), |draft, number| {
        draft.file(&format!("tests/test_other{number}.py"), OTHER)
    });
    let told = draft
        .start()
        .judge(&[("src/halves.py", &format!("{HALF}{DISARMS}\n"))])
        .is(CAUGHT);
    let evidence = &told.stage().evidence;
    assert!(evidence.contains("test_halves.py"), "{evidence}");
    assert_eq!(evidence.matches("test_other").count(), 4, "{evidence}");
}

#[test]
fn the_first_go_runs_only_the_canaries_and_the_repaired_tests() {
    let mut scene = python().file("tests/test_other.py", OTHER).start();
    scene.trail();
    scene
        .judge(&[("src/halves.py", &fixed_half())])
        .went("suite, canary");
    assert_eq!(scene.trail(), "other");
}

#[test]
fn what_is_still_hidden_after_four_goes_is_tried_at_the_baseline() {
    let mut draft = python().key("quarantine", json!(["other"]));
    let mut cmd = DISCOVER.to_owned();
    for number in 0..4 {
        draft = draft.file(&format!("unit{number}/test_other{number}.py"), OTHER);
        cmd += &format!(" && python3 -m unittest discover -s unit{number}");
    }
    let mut scene = draft.stage(json!({ "cmd": cmd })).start();
    scene
        .judge(&[("src/halves.py", &fixed_half())])
        .went("suite, canary, canary, canary, canary, canary");
}
