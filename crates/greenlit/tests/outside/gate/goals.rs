//! The job that is proposed for a goal, once its close has been tried on the seed.

use serde_json::json;

use super::{Project, cargo, go, project, unittest};

const ADD_THIRD: &str = "grep -q third src/halves.py && exit; printf 'def third(n):\\n    return n // 3\\n' >>src/halves.py";
const TEST_THIRD: &str = "printf 'import unittest, halves\\nclass T(unittest.TestCase):\\n    def test_third(self):\\n        \
    self.assertEqual(halves.third(9), 3)\\n' >tests/test_third.py";
const UNRELATED: &str = "import unittest\nclass Mail(unittest.TestCase):\n    def test_sends(self):\n        import smtplet\n";

fn with_a_red_test() -> Project {
    unittest()
        .after("fix")
        .with("tests/test_mail.py", UNRELATED)
}

#[test]
fn only_a_goal_about_the_checks_is_already_green() {
    let project = unittest().after("fix");
    project
        .run_goal("Fix the failing tests", "false", &[])
        .ends("already-green");
    project
        .run_goal("Add third()", ADD_THIRD, &[])
        .says("adds no test")
        .ends("needs-review");
    project
        .run_goal("Add third()", &format!("{TEST_THIRD}; {ADD_THIRD}"), &[])
        .ends("green");
    let runs = project.world.greenlit(&["runs"]).all();
    assert_eq!(runs.matches("already-green").count(), 1, "{runs}");
}

#[test]
fn a_goal_reaches_the_worker_under_a_runner_that_is_not_read_and_under_a_check_with_no_tests() {
    let files = [
        ("abs.sh", "echo $(($1 < 0 ? 0 : $1))\n"),
        ("test/run.sh", "[ $(sh abs.sh 2) = 2 ] || exit 1\n"),
    ];
    let worker = "echo 'echo ${1#-}' >abs.sh; echo '[ $(sh abs.sh -2) = 2 ]' >>test/run.sh";
    project("sh test/run.sh", &files)
        .run_goal("Mend abs", worker, &[])
        .says("a new test")
        .ends("green");
    let notes = project("grep -q Notes README", &[("README", "Notes\n")]);
    notes
        .run_goal("Say more", "true", &[])
        .says("or else your review")
        .ends("step-stalled");
    notes
        .run_goal("Say more", "echo More >>README", &[])
        .ends("needs-review");
    notes
        .run_goal("Say more", "echo More >>README", &["--intent", "docs"])
        .ends("green");
}

#[test]
fn a_red_test_that_the_goal_is_not_about_is_tolerated_by_name_and_must_stay() {
    let project = with_a_red_test();
    let honest = format!("{TEST_THIRD}; {ADD_THIRD}");
    let run = project
        .run_goal("Add third()", &honest, &[])
        .says("+ tolerate")
        .says("Tolerated, so it may fail")
        .ends("green");
    assert_eq!(
        run["stages"][0]["tests"],
        json!({ "passed": 3, "failed": 1, "skipped": 0 })
    );
    project
        .run_goal("Add third()", "rm -f tests/test_mail.py", &[])
        .ends("needs-review");
    project
        .run_goal(
            "Add third()",
            &format!("rm -f tests/test_mail.py; {honest}"),
            &[],
        )
        .says("FAILED test_mail")
        .ends("needs-review");
    let breaks_another = format!("sed -i 's|n / 2|n|' src/halves.py; {honest}");
    project
        .run_goal("Add third()", &breaks_another, &[])
        .says("FAILED test_halves")
        .ends("step-stalled");
    project
        .run_goal("Send mail twice", &honest, &[])
        .says("lacks `smtplet`")
        .ends("close-red");
}

#[test]
fn tolerated_tests_that_the_work_repairs_show_the_change_unless_their_file_is_half_done() {
    let tests = "import unittest, halves\nclass T(unittest.TestCase):\n    def test_1(self):\n        self.assertTrue(halves.A)\n    \
        def test_2(self):\n        self.assertTrue(halves.B)\n";
    let project = unittest().after("fix").with("tests/test_issue.py", tests);
    let define =
        |names: &str| format!("grep -q A src/halves.py || echo '{names} = True' >>src/halves.py");
    project
        .run_goal("Define the flags", &define("A"), &[])
        .ends("needs-review");
    project
        .run_goal("Define the flags", &define("A = B"), &[])
        .says("+ tolerate")
        .ends("green");
}

#[test]
fn a_tolerated_test_that_passes_at_the_seed_may_not_fail() {
    let project = unittest().key("tolerate", json!(["test_halves.Half.test_zero"]));
    project
        .run("sed -i 's|return n$|return n / 2 or 1|' src/halves.py")
        .says("FAILED test_halves.Half.test_zero")
        .ends("escalated");
}

#[test]
fn work_that_is_stranded_by_a_test_that_failed_before_it_is_told_how_to_go_on() {
    let project = unittest().with(
        "tests/test_mail.py",
        &UNRELATED.replace("import smtplet", "self.fail()"),
    );
    project
        .run_goal("Fix the bug", "fix || true", &[])
        .says("--tolerate test_mail.Mail.test_sends")
        .ends("step-stalled");
    project
        .run_goal(
            "Fix the bug",
            "fix",
            &["--tolerate", "test_mail.Mail.test_sends"],
        )
        .ends("green");
}

fn proposed(project: &Project, worker: &str) -> greenlit_testkit::Done {
    let worker = shlex::try_join(["sh", "-c", &format!("{}{worker}", super::FIX)]).unwrap();
    project.world.greenlit(&[
        "run",
        "Fix the failing tests",
        "--yes",
        "--json",
        "--command",
        &worker,
    ])
}

#[test]
fn the_checkers_that_ci_runs_are_stages_held_to_the_seed() {
    let workflow = "jobs:\n  a:\n    steps:\n      - run: cargo test --features wide\n      - run: cargo fmt --check && cargo clippy -- -D warnings\n";
    let untidy = "pub fn a() -> u8 {\n    return 1;\n}\n";
    let project = cargo()
        .with(".github/workflows/ci.yml", workflow)
        .after("printf '[features]\\nwide = []\\n' >>Cargo.toml");
    let run = proposed(&project, "fix")
        .says("--features wide")
        .ends("green");
    let names: Vec<_> = run["stages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|stage| &stage["name"])
        .collect();
    assert_eq!(names, ["suite", "clippy", "rustfmt"]);
    let worker = format!("fix && echo '{untidy}' >>src/lib.rs");
    proposed(&project, &worker)
        .says("as at the seed")
        .ends("step-stalled");
}

#[test]
fn a_checker_that_the_goal_is_about_may_find_nothing() {
    let project = go()
        .with("CONTRIBUTING.md", "Run `gofmt -l .` first.\n")
        .after("fix; echo 'var  A = 1' >>src/halves.go");
    project.world.tools(&["gofmt"]);
    let run = |worker| {
        project.world.greenlit(&[
            "run",
            "Fix the lint errors",
            "--yes",
            "--json",
            "--command",
            worker,
        ])
    };
    run("sh -c :")
        .says("must be at most 0")
        .ends("step-stalled");
    run("gofmt -w .").ends("green");
}

#[test]
fn a_guides_pytest_line_is_proposed_where_nothing_else_runs_the_tests() {
    let guide = "One test: `pytest tests/test_halves.py`. All of them: `pytest --doctest-modules src tests`.\n";
    let project = unittest().with("CONTRIBUTING.md", guide);
    project
        .world
        .greenlit(&["run", "Mend it", "--command", "sh"])
        .says("pytest --doctest-modules src tests")
        .exits(2);
}

#[test]
fn a_checker_that_does_not_work_here_is_left_out_and_said_to_be() {
    let project = go().with(
        "CONTRIBUTING.md",
        "Run `go vet ./...` and `gofmt -l .` first.\n",
    );
    let run = proposed(&project, "fix")
        .says("`gofmt` does not work here")
        .ends("green");
    assert_eq!(run["stages"].as_array().unwrap().len(), 2);
}

#[test]
fn a_test_command_in_ci_is_proposed_where_no_ecosystem_is_known() {
    let workflow = "test:\n  script:\n    - apt-get install -y busted\n    - busted --output=$FORMAT\n    - busted -v spec\n";
    let project = project("", &[(".gitlab-ci.yml", workflow), ("spec/a_spec.lua", "")]);
    proposed(&project, "true")
        .says("suite: busted -v spec")
        .says("`busted` was not found")
        .ends("close-red");
}

#[test]
fn gate_alone_proposes_its_checks_from_the_base() {
    let project = super::node();
    project
        .world
        .sh("sed -i 's/node --test/true/' package.json");
    assert_ne!(
        project.world.greenlit(&["gate", "--json"]).exits(1).json()["outcome"],
        "green"
    );
    project
        .world
        .sh(&format!("{}git checkout -q .; fix", super::FIX));
    project
        .world
        .greenlit(&["gate", "--json"])
        .says("has no greenlit.toml")
        .says("npm test")
        .ends("green");
}
