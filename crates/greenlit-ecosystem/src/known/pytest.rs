//! pytest, which is asked for JUnit XML.

use super::python;
use crate::entry::{Detection, Ecosystem, Hook, Output, Sample, Surroundings, TestRunner, Tool};
use crate::formats::junit;

const PIPE: &str = "pytest.xml";

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "pytest",
    language: Some(&python::ECOSYSTEM),
    tools: &[Tool::tests(r"pytest|py\.test", python::TEST_CONFIG)],
    hook: Hook {
        files: &[(
            "site/_greenlit_forgiving.py",
            include_str!("../../kit/_greenlit_forgiving.py"),
        )],
        prepare,
        pipe: Some(PIPE),
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Pytest", junit::read, SAMPLE)),
    output: Output {
        failure: &[
            r"^(?:FAILED|ERROR) [^\s(]\S*",
            r"^\S+::\S.* (?:FAILED|ERROR)(?: |$)",
        ],
        no_tests: &["=* ?no tests ran in .*"],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "pytest, unittest",
        reads: python::READS,
        recipe: python::recipe,
        is_last_resort: false,
    }),
    litter: &[".pytest_cache"],
    ..Ecosystem::EMPTY
};

const SAMPLE: Sample = Sample {
    command: ".venv/bin/python -m pytest -q",
    files: &[(
        "tests/test_sums.py",
        "def test_adds():\n    assert 1 == 1\n\ndef test_halves():\n    assert 1 == 2\n",
    )],
    report: r#"<testsuite><testcase classname="tests.test_sums" name="test_adds"/>
        <testcase classname="tests.test_sums" name="test_halves"><failure/></testcase></testsuite>"#,
    passed: "test_adds",
    failed: "test_halves",
    failure_line: "FAILED tests/test_sums.py::test_halves - assert 1 == 2",
};

fn prepare(stage: &mut Surroundings<'_>) {
    let mut options = String::from("--continue-on-collection-errors --maxfail=0");
    if !stage.has_own_report {
        let pipe = stage.kit.join("reports").join(PIPE);
        options += &format!(
            " '--junitxml={}'",
            pipe.to_string_lossy().replace('\'', r"'\''")
        );
    }
    // For a pytest that tox starts without the variable. If it cannot be written, neither could the
    // kit have been.
    _ = std::fs::write(stage.kit.join("pytest.options"), &options);
    stage.append("PYTEST_ADDOPTS", " ", &options);
}
