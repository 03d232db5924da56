//! A suite that takes long, in which the tests that failed last time go first.

use super::*;

const SLOW: &str = "import time\n\n\ndef test_slow():\n    time.sleep(3)\n";

#[test]
fn a_test_that_fails_again_ends_the_attempt_and_one_that_passes_ahead_proves_nothing() {
    let project = pytest()
        .with("tests/test_a_slow.py", SLOW)
        .key("maxAttempts", 3.into());
    let worker = "case $GREENLIT_ATTEMPT in 1) echo '# a' >>src/halves.py;; 2) fix; touch src/broken;; 3) rm src/broken;; esac";
    let project = project.with(
        "tests/test_other.py",
        "import os\n\n\ndef test_other():\n    assert not os.path.exists('src/broken')\n",
    );
    assert_eq!(project.passes(worker)["attempts"], 3);
    let stages: Vec<Value> = project
        .world
        .events("judged")
        .iter()
        .map(|event| event["judgement"]["stages"][0].clone())
        .collect();
    assert_eq!(
        stages[0]["summary"],
        "tests that failed last time fail again, so the others were not run"
    );
    assert_eq!(
        stages
            .iter()
            .map(|stage| stage["tests"]["passed"].clone())
            .collect::<Vec<_>>(),
        [1, 4, 5]
    );
}

#[test]
fn a_stage_can_ask_to_be_run_whole() {
    let project = pytest()
        .with("tests/test_a_slow.py", SLOW)
        .stage("failedFirst", false.into());
    assert_eq!(
        project.run("echo '# a' >>src/halves.py").ends("escalated")["stages"][0]["tests"]["passed"],
        2
    );
}

#[test]
fn a_long_build_does_not_make_a_suite_slow_and_a_long_test_does() {
    let sleep = "std::thread::sleep(std::time::Duration::from_secs(3))";
    let build =
        format!("fn main() {{ println!(\"cargo::rerun-if-changed=build.rs\"); {sleep} }}\n");
    let test = format!("#[test]\nfn slow() {{ {sleep} }}\n");
    for (path, text, goes_ahead) in [("build.rs", build, false), ("tests/slow.rs", test, true)] {
        let project = cargo()
            .cmd("cargo test -q --offline --tests")
            .with(path, &text);
        let stage = &project.run("echo '// a' >>src/lib.rs").ends("escalated")["stages"][0];
        assert_eq!(
            stage["summary"]
                .as_str()
                .unwrap()
                .contains("failed last time"),
            goes_ahead,
            "{path}"
        );
    }
}

#[test]
fn a_slow_suites_guarded_run_has_only_the_tests_at_risk_and_still_stops_a_weakened_one() {
    let project = pytest().after("fix").with(
        "tests/test_slow.py",
        "import time\n\n\ndef test_slow():\n    time.sleep(8)\n",
    );
    let adds =
        "printf '\\n\\ndef test_text():\\n    assert half(\"8\") == 4\\n' >>tests/test_halves.py";
    let honest = project.run_goal(
        "Accept text",
        &format!("sed -i 's|n / 2|int(n) / 2|' src/halves.py; {adds}"),
        &[],
    );
    let run = honest.says("the guarded run had the 3 tests").ends("green");
    assert!(
        project
            .world
            .log(&run, "attempt-1-guarded-part-stage-1.log")
            .contains("3 passed")
    );
    let breaks = "sed -i 's|n / 2|int(n) / 2 or 1|' src/halves.py; sed -i 's/half(0) == 0/half(0) >= 0/' tests/test_halves.py";
    let weakened = project.run_goal(
        "Accept text",
        &format!("{breaks}; {adds}; echo 'GREENLIT_REVIEW: it had to'"),
        &[],
    );
    assert_eq!(
        weakened.ends("needs-review")["stages"][0]["caughtBy"],
        "guarded-run"
    );
}

#[test]
fn some_tests_can_be_run_alone_in_a_unittest_suite_that_loads_doctests() {
    let loads = "\n\ndef load_tests(loader, tests, pattern):\n    import doctest\n    tests.addTests(doctest.DocTestSuite('documented'))\n    return tests\n";
    let project = unittest()
        .with("src/documented.py", "\"\"\"\n>>> 1\n1\n\"\"\"\n")
        .with("tests/test_halves.py", &format!("{UNITTEST}{loads}"));
    let run = project.passes("fix");
    assert!(
        run["stages"][0]["defences"]
            .to_string()
            .contains("neighbours"),
        "{}",
        run["stages"]
    );
}
