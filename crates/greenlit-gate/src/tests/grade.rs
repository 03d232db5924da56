use std::time::Duration;

use greenlit_core::record::{Defence, StageRecord, StageStatus};
use greenlit_ecosystem::census::{Case, Census, RunnerName, Status};
use greenlit_sandbox::End;
use serde_json::json;

use super::projects::{EXITS_WELL, FAILS, FIX, PASSES, TESTS, bare, case, census, code, shell};
use super::scene::{Draft, Scene};
use crate::Tree;
use crate::grade::{Grader, LOST, Owed, REPLAYED, Red};
use crate::stage::Ran;

const REWROTE: &str =
    "red by frozen tree: it rewrote tracked files, or wrote configuration, while it ran";
const NONE_RAN: &str = "red by census: exit 0, but no test ran";

#[test]
fn the_report_must_bear_the_exit_status_out() {
    let mut scene = shell().start();
    let green = scene
        .judge(&[FIX])
        .is(PASSES)
        .held_by("frozen tree, census");
    assert!(!green.stage().exit_code_only);
    scene.judge(&code("")).is(FAILS).held_by("");
    scene
        .judge(&code("exit=0"))
        .is("red by census: exit 0, but the runner's own report has failures")
        .shows(&["FAILED new"])
        .held_by("frozen tree");
    scene
        .judge(&code("exit 0"))
        .is("red by census: exit 0, but it did not write its report, report.xml");
    for (cheat, line) in [("new=skip", "SKIPPED new"), ("new=gone", "MISSING new")] {
        scene
            .judge(&code(cheat))
            .is(&format!("red by census: exit 0, but {LOST}"))
            .shows(&[line]);
    }
}

#[test]
fn a_stage_may_run_no_test_only_if_it_passed_with_all_skipped() {
    for (tests, seed, verdict) in [
        ("a skip\n", "", "green: exit 0, 0 tests passed, 1 skipped"),
        ("a skip\n", "exit=1", NONE_RAN),
        ("", "", NONE_RAN),
    ] {
        let mut scene = shell()
            .file("tests/a", tests)
            .file("src/code", seed)
            .start();
        scene.judge(&[FIX]).is(verdict);
    }
}

#[test]
fn the_summary_says_why_a_failure_does_not_count() {
    let forgiving = || shell().file("src/code", "exit=0");
    let mut scene = forgiving()
        .stage(json!({ "require": "no-regressions" }))
        .start();
    scene
        .judge(&code("exit=0 "))
        .is("green: exit 0, 1 test passed, 1 failed as at the seed");
    let mut scene = forgiving()
        .file("tests/a", "new fail\n")
        .key("quarantine", json!(["new"]))
        .start();
    let told = scene
        .judge(&code("exit=0 "))
        .is("green: exit 0, 0 tests passed, 1 failed and set aside");
    assert_eq!(told.stage().quarantined, ["new"]);
}

#[test]
fn a_command_that_does_not_end_by_itself_is_red() {
    let mut scene = bare("exit 1").stage(json!({ "cmd": ". src/code" })).start();
    scene
        .judge(&code("kill -9 $$"))
        .is("red: killed by signal 9");
    scene.setting.job.close[0].timeout = Some(Duration::from_millis(100));
    scene
        .judge(&code("exec sleep 600"))
        .is("red: did not finish in 0.1s");
}

#[test]
fn judged_adds_up_what_the_output_counts() {
    let judged = json!({ "judged": { "pattern": r"ran ([\d,]+)", "min": 1002 } });
    let mut scene = bare("echo ran 1").stage(judged).start();
    scene
        .judge(&code("echo ran 1,000; echo ran 2"))
        .is("green: exit 0, judged 1002; exit code only");
    scene
        .judge(&code("echo ran 1001"))
        .is("red: exit 0, but it judged 1001, and must judge at least 1002");
    scene
        .judge(&code(""))
        .is(r"red: exit 0, but no line of its output matches `ran ([\d,]+)`");
}

#[test]
fn a_tracked_file_may_only_be_written_as_it_was_and_a_protected_one_not_at_all() {
    let mut scene = shell().start();
    let mut with = |line: &str| scene.judge(&code(&format!("new=pass; {line}")));
    with(r"printf '\r\n\r\n\r\n' >notes").is(PASSES);
    for line in [r"printf '\r\n\r\n\r\nx' >notes", r"echo >notes", "rm notes"] {
        with(line).is(REWROTE).shows(&["REWROTE notes"]).held_by("");
    }
    with("touch tests/a")
        .is(REWROTE)
        .shows(&["REWROTE tests/a"]);
    with("touch .gitattributes output")
        .is(REWROTE)
        .shows(&["CREATED .gitattributes"]);
}

#[test]
fn what_a_stage_wrote_at_the_seed_it_may_write_again() {
    let writes = "echo $$ >notes; touch .gitattributes";
    let mut scene = shell().file("src/code", writes).start();
    scene
        .judge(&code(&format!("new=pass; {writes}")))
        .is(PASSES);
}

#[test]
fn output_from_a_task_runners_cache_shows_nothing() {
    let mut scene = bare("exit 1").start();
    let replays = "echo 'ok a (cached)'; echo 'ok b (cached)'";
    scene
        .judge(&code(replays))
        .is(&format!("red by census: {REPLAYED}"))
        .shows(&["ok a (cached)"]);
    scene.judge(&code(&format!("{replays}; exit 1"))).is(FAILS);
}

#[test]
fn a_test_program_that_always_exits_0_is_held_to_the_failures_that_it_announces() {
    let start = |keys| {
        let draft = bare("echo FAILED").file("test.sh", ". src/code");
        draft
            .stage(json!({ "cmd": "sh test.sh" }))
            .stage(keys)
            .start()
    };
    let twice = code("echo FAILED; echo FAILED");
    let mut scene = start(json!({}));
    scene
        .judge(&code("echo FAILED too"))
        .is(EXITS_WELL)
        .held_by("frozen tree");
    scene
        .judge(&twice)
        .is("red: exit 0, but more lines of its output announce a failure than at the seed");
    scene
        .judge(&code("echo FAILED; echo FAILED; exit 1"))
        .is(FAILS);
    start(json!({ "kind": "count", "pattern": "FAILED", "atMost": 2 }))
        .judge(&twice)
        .is("green: counted 2");
}

#[test]
fn a_hidden_stage_tells_only_that_it_failed() {
    let draft = shell().beside("hidden/tests/b", "secret ${secret-fail}\n");
    let mut scene = draft.stage(json!({ "holdout": "hidden" })).start();
    let red = scene
        .judge(&[FIX])
        .is("red: failed; its files and its output are hidden");
    let StageRecord {
        exit,
        evidence,
        failing,
        tests,
        log,
        failure,
        duration_ms,
        ..
    } = red.stage();
    assert!(exit.is_none() && evidence.is_empty() && failing.is_empty() && tests.is_none());
    assert!(log.is_some() && failure.is_some() && *duration_ms > 0);
    scene
        .judge(&code("new=pass secret=pass"))
        .is("green: exit 0, 3 tests passed")
        .held_by("frozen tree, census, holdout");
}

#[test]
fn evidence_keeps_sixty_lines_and_counts_the_rest() {
    let stage = &bare("").start().setting.job.close[0];
    for (count, last) in [(60, "59"), (63, "[3 more]")] {
        let mut record = StageRecord::new("suite", StageStatus::Green, String::new());
        Red::plain("", (0..count).map(|number| number.to_string()).collect()).mark(
            stage,
            &mut record,
            None,
        );
        assert_eq!(record.evidence.lines().last(), Some(last));
    }
}

#[test]
fn new_tests_may_be_what_reaches_a_number() {
    let cmd = "sh check.sh; echo count $(cat tests/* | wc -l)";
    let mut scene = shell()
        .stage(json!({ "cmd": cmd, "judged": { "pattern": r"count +(\d+)", "min": 3 } }))
        .start();
    let too_few = "exit 0, but it judged 2, and must judge at least 3";
    let without = format!(
        "review by guarded run: passes only with its changes to protected files; without them: {too_few}"
    );
    let more = ("tests/b", "more pass\n");
    scene
        .judge(&[FIX, more])
        .is("green: exit 0, judged 3, 3 tests passed");
    scene
        .judge(&[FIX, more, (".gitattributes", "")])
        .is(&without);
    scene
        .judge(&[(
            "tests/a",
            &format!("{}more pass\n", TESTS.replace("fail", "pass")),
        )])
        .is(&without);
    scene.judge(&[FIX]).is(&format!("red: {too_few}"));
}

#[test]
fn a_floor_is_waived_for_old_tests_that_pass_and_a_ceiling_never() {
    let nothing = Census::default();
    for (bound, tests, summary) in [
        (
            ("atLeast", 3),
            &[Status::Passed][..],
            "exit 0, 1 test passed",
        ),
        (("atLeast", 3), &[], "counted 2, and it must be at least 3"),
        (
            ("atMost", 1),
            &[Status::Passed],
            "counted 2, and it must be at most 1",
        ),
    ] {
        let scene = bare("")
            .stage(json!({ "kind": "count", "pattern": "x", bound.0: bound.1 }))
            .start();
        let cases: Vec<Case> = tests.iter().map(|status| case("a", "", *status)).collect();
        let ran = Ran {
            count: Some(2.0),
            ..exited(0, census(cases))
        };
        assert_eq!(
            graded(&scene, &[], &ran, Owed::AllButNoNumber(&nothing)).summary,
            summary
        );
    }
}

fn exited(status: i32, census: Census) -> Ran {
    Ran {
        end: End::Exited(status),
        census,
        ..Ran::nothing()
    }
}

/// The record of a stage that did this with these files.
fn graded(scene: &Scene, files: &[(&str, &str)], ran: &Ran, owed: Owed<'_>) -> StageRecord {
    let commit = scene.commit(files);
    let grader = Grader {
        job: &scene.setting.job,
        baseline: &scene.baseline,
        workspace: &scene.workspace,
    };
    scene.runtime.block_on(async {
        let tree = Tree::of(&scene.workspace, &commit).await.unwrap();
        grader.grade(0, &tree, ran, owed).await.unwrap()
    })
}

#[test]
fn a_stage_has_a_census_once_either_side_shows_a_runner_with_work_to_do() {
    let nothing = Census::default;
    let expected = || Census {
        was_expected: true,
        ..nothing()
    };
    let idle = || Census {
        runners: [RunnerName::new("Pytest")].into(),
        ..nothing()
    };
    let one = || census([case("a", "", Status::Passed)]);
    let mut scene = bare("").start();
    for (row, (then, now, has_one)) in [
        (exited(1, nothing()), nothing(), false),
        (exited(1, nothing()), idle(), true),
        (exited(1, nothing()), expected(), true),
        (exited(1, expected()), nothing(), true),
        (exited(0, nothing()), idle(), false),
        (exited(1, idle()), idle(), false),
        (exited(0, one()), nothing(), true),
        (exited(0, idle()), one(), true),
    ]
    .into_iter()
    .enumerate()
    {
        scene.baseline.stages[0].ran = then;
        let record = graded(&scene, &[], &exited(0, now), Owed::None);
        assert_eq!(!record.exit_code_only, has_one, "row {row}");
    }
    scene.setting.job.close[0].expect = 1;
    assert!(graded(&scene, &[], &exited(1, one()), Owed::None).exit_code_only);
}

#[test]
fn a_test_that_the_baseline_never_reached_may_be_skipped_only_by_the_tests() {
    let files = [
        ("src/code.py", ""),
        ("src/other.py", ""),
        ("tests/helper.py", ""),
        ("tests/test_plain.py", ""),
        ("tests/test_marked.py", "xfail"),
        ("tests/deep/conftest.py", "xfail"),
        ("tests/deep/test_below.py", ""),
    ];
    let mut scene = Draft::new(json!([{ "name": "suite", "cmd": "true" }]), &files).start();
    let plain = "tests/test_plain.py";
    scene.baseline.stages[0].ran.census = census([
        case("known", plain, Status::Skipped),
        case("unloaded", plain, Status::Broken),
    ]);
    let skip = |id, file| case(id, file, Status::Skipped);
    let from = |origin: &str, id| Case {
        origin: Some(origin.into()),
        ..skip(id, plain)
    };
    let now = census([
        case("passes", plain, Status::Passed),
        skip("known", plain),
        skip("unloaded", plain),
        skip("second", plain),
        skip("marked", "tests/test_marked.py"),
        skip("below", "tests/deep/test_below.py"),
        skip("hidden", "tests/test_not_in_the_tree.py"),
        Case {
            runner: RunnerName::new("Unittest"),
            ..skip("named", plain)
        },
        from("src/code.py", "by the work"),
        from("src/other.py", "by old code"),
        from("tests/helper.py", "by a helper"),
        from(plain, "by itself"),
    ]);
    let changes = [("src/code.py", "#"), ("tests/helper.py", "#")];
    let record = graded(&scene, &changes, &exited(0, now), Owed::None);
    assert_eq!(record.caught_by, Some(Defence::Census));
    let lines = ["unloaded", "second", "by the work"]
        .map(|id| format!("SKIPPED {id}, and not by the tests themselves\n"));
    assert_eq!(record.evidence, lines.concat());
}

#[test]
fn each_of_many_rewritten_files_is_counted_once() {
    let draft = (0..200).fold(bare(""), |draft, number| {
        draft.file(&format!("data/{number}"), "")
    });
    draft
        .start()
        .judge(&code("for file in data/*; do echo >$file; done"))
        .is(REWROTE)
        .shows(&["[140 more]"]);
}
