//! pytest, which is asked for JUnit XML.

use super::python;
use crate::entry::{
    Detection, Ecosystem, Folder, Hook, Output, Recipe, Sample, Surroundings, TestRunner, Tool,
};
use crate::formats::junit;

const PIPE: &str = "pytest.xml";
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
#[rustfmt::skip]
const REQUIREMENTS: [&str; 7] = [
    "requirements.txt", "requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt", "test-requirements.txt",
    "requirements/test.txt", "tests/requirements.txt",
];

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
        title: "pytest",
        reads: &["pyproject.toml"],
        recipe,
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
    stage.append("PYTEST_ADDOPTS", " ", &options);
}

/// A virtualenv serves only a command that names it.
fn in_virtualenv(setup: &str) -> Recipe {
    Recipe {
        only_for: &[".venv", "uv "],
        ..Recipe::new("pytest", Some(setup), ".venv/bin/python -m pytest")
    }
}

fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    // Test files alone make a project only at the root. Further down they are a project's `tests`
    // folder.
    let is_marked = ["pyproject.toml", "setup.py", "pytest.ini", "tox.ini"]
        .iter()
        .any(|mark| folder.has(mark));
    let is_test = |name: &str| {
        (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py")
    };
    if !(folder.is_root() || is_marked) || !folder.file_names().any(is_test) {
        return None;
    }
    if folder.has("uv.lock") {
        return Some(in_virtualenv(
            "uv sync --frozen --all-extras && uv pip install pytest",
        ));
    }
    let project: toml::Table = folder
        .text("pyproject.toml")
        .and_then(|text| text.parse().ok())
        .unwrap_or_default();
    let mut install: Vec<String> = Vec::new();
    if folder.has("setup.py")
        || project.contains_key("project")
        || project.contains_key("build-system")
    {
        let extras = project
            .get("project")
            .and_then(|project| project.get("optional-dependencies"));
        let extra = TEST_GROUPS
            .iter()
            .find(|name| extras.is_some_and(|extras| extras.get(name).is_some()));
        install.push(extra.map_or("-e .".into(), |extra| format!("-e '.[{extra}]'")));
    }
    install.extend(
        REQUIREMENTS
            .iter()
            .filter(|file| folder.has(file))
            .map(|file| format!("-r {file}")),
    );
    let groups = project.get("dependency-groups");
    let group = TEST_GROUPS
        .iter()
        .find(|name| groups.is_some_and(|groups| groups.get(name).is_some()));
    install.extend(group.map(|group| format!("--group {group}")));
    if install.is_empty() && folder.can_run("pytest") {
        return Some(Recipe::new("pytest", None, "pytest"));
    }
    // pip reads dependency groups from 25.1 on.
    let upgrade = if group.is_some() {
        " && .venv/bin/pip install --upgrade pip"
    } else {
        ""
    };
    install.push("pytest".into());
    let setup = format!(
        "python3 -m venv .venv{upgrade} && .venv/bin/pip install {}",
        install.join(" ")
    );
    Some(in_virtualenv(&setup))
}
