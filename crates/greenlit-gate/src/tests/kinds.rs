use serde_json::{Value, json};

use super::projects::{FIX, PASSES, TESTS, UNITTEST, bare, code, fixed_half, python, shell};
use super::scene::{Draft, GONE, Scene};

mod count {
    use super::*;

    fn counting(seed: &str, mut keys: Value) -> Scene {
        keys["kind"] = json!("count");
        bare(seed).stage(keys).start()
    }

    #[test]
    fn the_last_number_must_be_within_its_bounds() {
        let mut scene = counting(
            "echo n 1",
            json!({ "pattern": r"n ([\d,.e]+)", "atLeast": 2, "atMost": 1000 }),
        );
        for (text, verdict) in [
            ("echo n 2", "green: counted 2"),
            (
                "echo n 1; echo n 1 n 1,000; echo other",
                "green: counted 1000",
            ),
            ("echo n 1.5", "red: counted 1.5, and it must be at least 2"),
            (
                "echo n 1001",
                "red: counted 1001, and it must be at most 1000",
            ),
            (
                "echo n 1e999",
                r"red: `n ([\d,.e]+)` found no number in its output",
            ),
            ("echo n 2; exit 1", "red: counted 2, but exit 1, expected 0"),
            (
                "echo SyntaxError; echo n 2",
                "red: counted 2, but a file no longer parses, so it was not checked",
            ),
        ] {
            scene.judge(&code(text)).is(verdict);
        }
    }

    #[test]
    fn lines_are_held_to_their_count_at_the_seed_and_a_crash_is_not_none() {
        let seed = "echo bad; echo bad SyntaxError; exit 1";
        let mut scene = counting(seed, json!({ "pattern": "bad", "atMost": "seed" }));
        for (text, verdict) in [
            (
                "echo bad; echo bad SyntaxError;  exit 1",
                "green: counted 2",
            ),
            ("", "green: counted 0"),
            (
                "echo bad; echo bad; echo bad; exit 1",
                "red: counted 3, and it must be at most 2, as at the seed",
            ),
            ("exit 1", "red: counted 0, but exit 1, expected 0"),
        ] {
            scene.judge(&code(text)).is(verdict);
        }
        let mut scene = counting("exit 1", json!({ "pattern": "bad", "atMost": 0 }));
        scene.judge(&code("exit  1")).is("green: counted 0");
    }

    #[test]
    fn a_floor_at_the_seed_needs_a_number_there() {
        let keys = || json!({ "pattern": r"n (\d+)", "atLeast": "seed" });
        let mut scene = counting("echo n 5; exit 1", keys());
        scene.judge(&code("echo n 6")).is("green: counted 6");
        scene
            .judge(&code("echo n 0; exit 1"))
            .is("red: counted 0, and it must be at least 5, as at the seed");
        counting("", keys())
            .judge(&code("echo n 5"))
            .is("red: counted 5, but there was no count at the seed to compare it with");
    }
}

fn ruling(mut stage: Value) -> Draft {
    stage["name"] = json!("rule");
    Draft::new(
        json!([stage]),
        &[("src/a", "TODO old\n"), ("src/kept", ""), ("notes", "")],
    )
}

#[test]
fn diff_holds_a_change_to_each_rule() {
    let rules = json!({
        "kind": "diff", "changed": true, "only": ["src/**"], "touches": ["src/a"], "unchanged": ["src/kept"], "forbid": ["^TODO"],
    });
    let mut scene = ruling(rules).start();
    let edit = ("src/a", "TODO old\nnew\n");
    scene.judge(&[edit]).is("green: 1 file changed").held_by("");
    scene.judge(&[]).is("red: nothing has changed");
    scene
        .judge(&[edit, ("notes", GONE)])
        .is("red: only src/** may change")
        .shows(&["CHANGED notes"]);
    scene
        .judge(&[("src/b", "")])
        .is("red: nothing has changed in src/a");
    scene
        .judge(&[edit, ("src/kept", "x")])
        .is("red: src/kept must not change")
        .shows(&["CHANGED src/kept"]);
    scene
        .judge(&[("src/a", "\u{feff}TODO new\n")])
        .is("red: added lines match a forbidden pattern");
    ruling(json!({ "kind": "diff", "only": ["src/**"] }))
        .start()
        .judge(&[])
        .is("green: 0 files changed");
}

#[test]
fn file_must_be_there_and_fit() {
    let mut scene = ruling(json!({ "kind": "file", "path": "out" })).start();
    scene
        .at_the_seed()
        .is("red: out does not exist, or is not a plain file");
    scene.judge(&[("out", "")]).is("green: out exists");

    let fits = "green: out is as required";
    let mut scene =
        ruling(json!({ "kind": "file", "path": "out", "pattern": r"^a$|x\ny" })).start();
    scene.judge(&[("out", "first\r\na\r\n")]).is(fits);
    scene.judge(&[("out", "x\r\ny")]).is(fits);
    scene
        .judge(&[("out", "b")])
        .is(r"red: out does not match `^a$|x\ny`");

    let schema = json!({ "kind": "file", "path": "out", "jsonSchema": "schema.json" });
    let fault = ruling(schema.clone()).start().baseline.fault.unwrap().why;
    assert_eq!(
        fault,
        "The stage `rule` has no usable schema: schema.json is not committed."
    );
    let mut scene = ruling(schema)
        .file("schema.json", r#"{"type": "array"}"#)
        .start();
    assert!(scene.baseline.fault.is_none());
    scene.judge(&[("out", "[]")]).is(fits);
    scene.judge(&[("out", "[")]).is("red: out is not JSON");
    scene
        .judge(&[("out", "1"), ("schema.json", "{}")])
        .is("red: out is not valid against its schema");
}

#[test]
fn cases_need_each_output_and_the_exit_status() {
    let draft = bare("").stage(json!({ "cases": "cases" }));
    let draft = draft
        .beside("cases/a.in", "a\n")
        .beside("cases/a.out", "\u{feff}a \r\n\r\n");
    let mut scene = draft
        .beside("cases/b.in", "b\nc")
        .beside("cases/b.out", "b\nc\n")
        .start();
    scene
        .judge(&code("cat; echo noise >&2"))
        .is("green: 2 of 2 cases give the right output")
        .held_by("frozen tree, cases");
    scene
        .judge(&code("cat; yes '' | head -n 4000"))
        .is("green: 2 of 2 cases give the right output");
    for wrong in ["echo a", "tr a-c x-z", "cat; exit 1", "cat; yes ''"] {
        scene
            .judge(&code(wrong))
            .is("red: failed; its files and its output are hidden");
    }
}

mod new_tests {
    use super::*;

    const SHOWS_NOTHING: &str = "no new or changed test fails on the seed's code, so none of them shows what the change does";
    const NO_TEST: &str =
        "the change adds no test; add one that fails without the rest of the change";
    const ONE_SHOWS: &str = "; 1 new test red on the seed's code";

    fn asking(draft: Draft) -> Draft {
        draft.stage(json!({ "kind": "new-tests" }))
    }

    #[test]
    fn one_must_fail_on_the_seeds_code() {
        let mut scene = asking(shell().file("tests/a", "old pass\n")).start();
        scene
            .judge(&[FIX, ("tests/a", TESTS)])
            .is(&format!("{PASSES}{ONE_SHOWS}"));
        scene.judge(&[FIX]).is(&format!("red: {NO_TEST}"));
        scene
            .judge(&[FIX, ("tests/b", "idle pass\n")])
            .is(&format!("red: {SHOWS_NOTHING}"));
        scene
            .judge(&[FIX, ("tests/b", "absent $new\n")])
            .is(&format!("red: {SHOWS_NOTHING}"));
        let unloaded = "file ${new:+gone}${new-broken}\nabsent $new\n";
        scene
            .judge(&[FIX, ("tests/b", unloaded)])
            .is(&format!("{PASSES}{ONE_SHOWS}"));
        let lost_in_the_failure = "file ${new:+gone}${new-broken}\nold $new\n";
        scene
            .judge(&[FIX, ("tests/a", lost_in_the_failure)])
            .is(&format!("red: {SHOWS_NOTHING}"));
    }

    #[test]
    fn an_old_failure_counts_only_if_it_was_tolerated_and_its_whole_file_passes() {
        let idle = ("tests/b", "");
        asking(shell())
            .start()
            .judge(&[FIX, idle])
            .is(&format!("red: {SHOWS_NOTHING}"));
        let draft = shell()
            .file("src/code", "exit=0")
            .file("tests/a", "new ${new-fail}\nother ${other-fail}\n");
        let mut scene = asking(draft)
            .key("tolerate", json!(["new", "other"]))
            .start();
        scene
            .judge(&code("new=pass other=pass"))
            .is(&format!("{PASSES}; 2 new tests red on the seed's code"));
        scene
            .judge(&code("new=pass exit=0"))
            .is(&format!("red: {NO_TEST}"));
        let quarantined =
            asking(shell().file("tests/a", "old pass\n")).key("quarantine", json!(["new"]));
        quarantined
            .start()
            .judge(&[FIX, ("tests/a", TESTS)])
            .is(&format!("red: {SHOWS_NOTHING}"));
    }

    #[test]
    fn with_an_intent_work_that_no_test_shows_is_for_a_person() {
        let mut scene = asking(shell().file("tests/a", "old pass\n"))
            .key("intent", json!("fix"))
            .start();
        scene
            .judge(&[FIX])
            .is("review by real test: passes, but no test shows that it does the job")
            .shows(&[NO_TEST]);
        scene.judge(&[]).is(&format!("red: {NO_TEST}"));
    }

    #[test]
    fn with_no_report_the_whole_stage_must_fail_there_after_what_it_needs() {
        let build = json!({ "name": "build", "cmd": "cp src/code built" });
        let unneeded = json!({ "name": "unneeded", "cmd": "echo unneeded >>$SIDE/trail" });
        let stage = json!({ "cmd": "sh tests/new.sh", "needs": ["build"] });
        let mut scene = asking(bare(""))
            .stage(stage)
            .first(build)
            .first(unneeded)
            .start();
        let work = |test| [FIX, ("tests/new.sh", test)];
        scene.trail();
        scene
            .judge(&work("grep -q pass built"))
            .is("green: exit 0; exit code only; its tests fail on the seed's code");
        assert_eq!(scene.trail(), "unneeded unneeded");
        scene
            .judge(&work("test -e built"))
            .is(&format!("red: {SHOWS_NOTHING}"));
    }

    #[test]
    fn a_new_file_that_does_not_load_there_shows_the_change_also_where_failures_are_forgiven() {
        let draft = python()
            .file("src/halves.py", &fixed_half())
            .key("quarantine", json!(["other"]));
        let mut scene = asking(draft).start();
        let new = "import unittest\nfrom thirds import third\n\n\nclass Third(unittest.TestCase):\n\
            \x20   def test_third(self):\n        self.assertEqual(third(6), 2)\n";
        let work = [
            ("src/thirds.py", "def third(n):\n    return n // 3\n"),
            ("tests/test_thirds.py", new),
        ];
        scene
            .judge(&work)
            .is(&format!("green: exit 0, 3 tests passed{ONE_SHOWS}"));
    }

    #[test]
    fn a_slow_suite_runs_only_the_new_tests_there_unless_none_of_those_fails() {
        let old = UNITTEST.split("\n\nclass Half").next().unwrap();
        let mut scene = asking(python().file("tests/test_halves.py", old)).start();
        scene.took(0, [3, 0]);
        let fix = fixed_half();
        let work = |tests| [("src/halves.py", &*fix), ("tests/test_halves.py", tests)];
        scene
            .judge(&work(UNITTEST))
            .is(&format!("{PASSES}{ONE_SHOWS}"))
            .went("suite, guarded run, canary, real test");
        let idle = UNITTEST.replace("half(4), 2", "half(0), 0");
        let went = "suite, guarded run, canary, real test, real test";
        scene
            .judge(&work(&idle))
            .is(&format!("red: {SHOWS_NOTHING}"))
            .went(went);
        let absent = format!(
            "{idle}\n    if half(4) == 2:\n        def test_absent(self):\n            self.assertEqual(1, 1)\n"
        );
        scene
            .judge(&work(&absent))
            .is(&format!("red: {SHOWS_NOTHING}"));
    }
}

#[test]
fn a_case_may_print_twice_its_output_and_4_kib_in_blanks() {
    let draft = bare("")
        .stage(json!({ "cases": "cases" }))
        .beside("cases/a.in", "");
    let mut scene = draft.beside("cases/a.out", &"a\n".repeat(3000)).start();
    let prints = |blanks| format!("yes 'a  ' | head -n 3000; yes '' | head -n {blanks}");
    scene
        .judge(&code(&prints(4096)))
        .is("green: 1 of 1 cases give the right output");
    scene
        .judge(&code(&prints(4097)))
        .is("red: failed; its files and its output are hidden");
    scene.setting.cancel.cancel();
    assert!(matches!(
        scene.try_to_judge(&[]),
        Err(crate::Error::Cancelled)
    ));
}

#[test]
fn a_file_of_over_64_mib_is_not_read() {
    let makes = json!({ "name": "make", "cmd": "echo a >out; dd if=/dev/zero of=out bs=1 count=1 seek=67108864" });
    let scene = ruling(json!({ "kind": "file", "path": "out", "pattern": "a" }))
        .first(makes)
        .start();
    scene
        .at_the_seed()
        .is("red: out is over 64 MiB, or cannot be read");
}

#[test]
fn the_cases_share_one_time_limit() {
    let draft = bare("").stage(json!({ "cases": "cases" }));
    let files = ["a.in", "a.out", "b.in", "b.out"];
    let mut scene = files
        .iter()
        .fold(draft, |draft, name| {
            draft.beside(&format!("cases/{name}"), "")
        })
        .start();
    scene.setting.job.close[0].timeout = Some(std::time::Duration::from_millis(500));
    scene
        .judge(&code("exec sleep 0.3"))
        .is("red: failed; its files and its output are hidden");
}

#[test]
fn cases_that_were_never_tried_are_red() {
    assert!(crate::kinds::cases::grade(&crate::stage::Ran::nothing()).is_err());
}
