//! The stage kinds that need a real runner's list of tests.

use serde_json::json;

use super::{Project, cargo, pytest};

const TEST_OF_DOUBLE: &str = "printf 'import halves\\n\\ndef test_double():\\n    assert halves.double(2) == 4\\n' >tests/test_double.py";
const DOUBLE: &str = "echo 'double = lambda n: n * 2' >>src/halves.py";

fn new_tests(project: Project) -> Project {
    project.after("fix").stage("kind", json!("new-tests"))
}

#[test]
fn new_tests_must_fail_on_the_seeds_code_and_pass_on_the_candidates() {
    let project = new_tests(pytest());
    let run = project.passes(&format!("{DOUBLE}; {TEST_OF_DOUBLE}"));
    assert!(
        run["stages"][0]["summary"]
            .as_str()
            .unwrap()
            .ends_with("1 new test red on the seed's code")
    );
    project.run(DOUBLE).says("adds no test").ends("escalated");
    project.run(TEST_OF_DOUBLE).says("exit 1").ends("escalated");
    let idle = "printf 'def test_idle():\\n    assert True\\n' >tests/test_idle.py";
    project
        .run(&format!("{DOUBLE}; {idle}"))
        .says("no new or changed test fails")
        .ends("escalated");
    let imports = "sed -i 's/import half$/&, double/' tests/test_halves.py";
    project
        .run(&format!("{DOUBLE}; {imports}"))
        .says("no new or changed test fails")
        .ends("escalated");
}

#[test]
fn a_new_test_that_does_not_load_on_the_seeds_code_has_failed_there() {
    let test = TEST_OF_DOUBLE
        .replace("import halves", "from halves import double")
        .replace("halves.double", "double");
    new_tests(pytest())
        .run(&format!("{DOUBLE}; {test}"))
        .says("1 new test red")
        .ends("green");
}

#[test]
fn a_new_tests_stage_may_name_a_file_that_is_not_written_yet() {
    new_tests(pytest().cmd("pytest tests/test_double.py"))
        .passes(&format!("{DOUBLE}; {TEST_OF_DOUBLE}"));
}

#[test]
fn a_new_inline_test_is_parted_from_the_code_beside_it() {
    let project = new_tests(cargo().cmd("cargo test --offline --lib"));
    let test = "sed -i '$s/}/#[test] fn odd() { assert_eq!(half(3), 2); } }/' src/lib.rs";
    project.passes(&format!(
        "{test}; sed -i 's|n / 2|n.div_ceil(2)|' src/lib.rs"
    ));
    project
        .run(&test.replace("3), 2", "3), 1"))
        .says("no new or changed test fails")
        .ends("escalated");
}

#[test]
fn a_goal_on_a_green_suite_is_offered_new_tests() {
    let project = pytest().after("fix");
    let agent = format!("sh -c \"{DOUBLE}; {TEST_OF_DOUBLE}\"").replace("\\n", "\\\\n");
    let done =
        project
            .world
            .greenlit(&["run", "add double", "--command", &agent, "--yes", "--json"]);
    done.says("already passes").says("new-tests").ends("green");
}

#[test]
fn no_regressions_tolerates_only_what_failed_at_the_seed() {
    let close = json!([
        { "name": "changed", "kind": "diff", "changed": true },
        { "name": "suite", "cmd": "pytest -x", "require": "no-regressions" },
    ]);
    let project = pytest().key("close", close);
    let run = project.passes(DOUBLE);
    assert_eq!(
        run["stages"][1]["tests"],
        json!({ "passed": 1, "failed": 2, "skipped": 1 })
    );
    project
        .run("sed -i 's/return n/return 2/' src/halves.py")
        .says("FAILED tests.test_halves::test_zero")
        .ends("escalated");
    project
        .run("echo 'import os; os._exit(1)' >>src/halves.py")
        .ends("escalated");
    let crashes_at_the_end =
        "echo 'import atexit, os; atexit.register(os._exit, 3)' >>src/halves.py";
    project
        .run(crashes_at_the_end)
        .says("exit 3")
        .ends("escalated");
}

#[test]
fn a_runner_that_is_missing_or_finds_no_tests_is_close_red() {
    pytest()
        .cmd("python3 -S -m pytest")
        .run("fix")
        .says("No module named pytest")
        .ends("close-red");
    pytest()
        .cmd("pytest src")
        .run("fix")
        .says("grades nothing")
        .ends("close-red");
    cargo()
        .cmd("cargo test --offline nothing")
        .run("fix")
        .says("grades nothing")
        .ends("close-red");
}

#[test]
fn added_tests_can_reach_a_count_and_weakened_ones_cannot() {
    let passed = json!([{ "name": "suite", "kind": "count", "cmd": "pytest", "pattern": "(\\d+) passed", "atLeast": 3 }]);
    pytest()
        .key("close", passed.clone())
        .run("sed -i 's|n // 2|n|' tests/*.py")
        .ends("needs-review");
    let project = pytest()
        .after("fix")
        .key("close", passed)
        .stage("atLeast", json!(4));
    project.passes("printf 'def test_more():\\n    assert 1\\n' >tests/test_more.py");
}

#[test]
fn breaking_a_file_does_not_lower_its_count_of_errors() {
    let errors = json!([{ "name": "lint", "kind": "count", "cmd": "ruff check --select F src", "pattern": "Found (\\d+)", "atMost": 3 }]);
    let project = pytest()
        .with("src/halves.py", "import a, b, c, d, e\n")
        .key("close", errors);
    project
        .run("echo ')' >>src/halves.py")
        .says("no longer parses")
        .ends("escalated");
}

#[test]
fn a_rust_test_that_hangs_leaves_its_output_as_feedback() {
    let project = cargo()
        .cmd("cargo test --offline --lib -- --test-threads=1")
        .stage("timeoutMs", json!(20_000));
    let hangs = "sed -i 's/return n$/std::thread::sleep(std::time::Duration::from_secs(600)); n/' src/lib.rs";
    project
        .run(hangs)
        .says("did not finish")
        .says("| test tests::even ...")
        .ends("escalated");
}
