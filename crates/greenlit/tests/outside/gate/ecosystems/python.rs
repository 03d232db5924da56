//! Python's managers and launchers, with the real programs and PyPI.

use greenlit_testkit::{Done, installed};
use serde_json::Value;

use super::samples::conforms;
use crate::gate::{FIX, PYTHON, Project, UNITTEST, project, table};

const TESTS: &str = "from halves import half\n\n\ndef test_even():\n    assert half(4) == 2\n";
const PACKAGE: &str = "[project]\nname = 'halves'\nversion = '1'\ndescription = ''\nrequires-python = '>=3.10'\n\
    [build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n";
/// Spares the time that installing the package takes.
const ON_PATH: &str = "[tool.pytest.ini_options]\npythonpath = ['src']\n";
const ADDS_A_TEST: &str = "fix; sed 's/4) == 2/6) == 3/' tests/test_halves.py >tests/test_more.py";

impl Project {
    /// Lets `setup` trust the registries that this machine does.
    pub(super) fn online(mut self) -> Self {
        for name in [
            "SSL_CERT_FILE",
            "NODE_EXTRA_CA_CERTS",
            "PIP_CERT",
            "REQUESTS_CA_BUNDLE",
        ] {
            if let Some(value) = std::env::var_os(name) {
                self.world.set(name, value);
            }
        }
        self
    }

    /// A run with no job file.
    pub(super) fn with_a_goal(&self, worker: &str, options: &[&str]) -> Done {
        let script = format!("{FIX}[ $GREENLIT_ATTEMPT = 1 ] || exit 0\n{worker}");
        let command = shlex::try_join(["sh", "-ec", &script]).unwrap();
        let words = [
            "run",
            "Mend half.",
            "--yes",
            "--json",
            "--command",
            &command,
        ];
        self.world.greenlit(&[&words, options].concat())
    }

    /// What such a run shows before it is signed.
    pub(super) fn proposal(&self) -> Done {
        let words = ["run", "Mend half.", "--command", "sh"];
        self.world.greenlit(&words).exits(2)
    }
}

/// Green, and the first stage had a census and canaries.
#[track_caller]
pub(super) fn is_held(done: Done) -> Value {
    let defences = done.json()["stages"][0]["defences"].to_string();
    let is_held = defences.contains("census") && defences.contains("canary");
    assert!(is_held, "{defences}\n{}", done.all());
    done.ends("green")
}

fn bare(files: &[(&str, &str)]) -> Project {
    let project = project("", files).online();
    let python = installed("python-managers/bin/python3").canonicalize();
    project.world.link("python3", &python.unwrap());
    project
}

fn package(more: &str) -> Project {
    bare(&[
        ("pyproject.toml", &format!("{PACKAGE}{more}")),
        ("src/halves.py", PYTHON),
        ("tests/test_halves.py", TESTS),
    ])
}

fn having(program: &str, project: Project) -> Project {
    let bin = installed("python-managers/bin");
    project.world.link(program, &bin.join(program));
    project
}

fn holds(check: &str, project: Project) {
    let program = check.split(' ').next().unwrap();
    is_held(having(program, project).with_a_goal("fix", &["--check", check]));
}

table! {
    pytest_conforms: conforms("Pytest", "python3 -m venv --without-pip .venv && echo \"$(dirname \"$(command -v pytest)\")\"/../lib/*/site-packages \
        >\"$(echo .venv/lib/*/site-packages)/tools.pth\"", |world| _ = world.on_path(&installed("python/bin")));
    unittest_conforms: conforms("Unittest", "", |world| _ = world.on_path(&installed("python/bin")));

    a_check_with_tox_is_held: holds("tox -e py", package("")
        .with("tox.ini", "[testenv]\ndeps = pytest\nsetenv = PYTEST_ADDOPTS = -x\ncommands = pytest\n"));
    a_check_with_nox_is_held: holds("nox -s tests", package("").with("tests/test_halves.py", UNITTEST).with("noxfile.py",
        "import nox\n@nox.session\ndef tests(session):\n    \
        session.run('python', '-m', 'unittest', 'discover', '-s', 'tests', env={'PYTHONPATH': 'src'}, include_outer_env=False)\n"));
    a_check_with_hatch_is_held: holds("hatch test",
        package(&format!("[tool.hatch.envs.hatch-test]\ndependencies = ['pytest']\nenv-exclude = ['PYT*']\nrandomize = true\nskip-install = true\n{ON_PATH}")));
    a_check_with_poetry_is_held: holds("poetry run python -m pytest",
        package(&format!("[tool.poetry]\npackage-mode = false\ngroup.dev.dependencies.pytest = '*'\n{ON_PATH}")));
}

#[test]
fn the_proposed_job_has_poetrys_test_group_toxs_doctests_and_the_projects_own_programs() {
    let more = "[project.scripts]\nhalves = 'os:getpid'\n[tool.poetry.group.test.dependencies]\npytest-mock = '^3.1'\n";
    let starts_it =
        "import shutil\n\n\ndef test_program(mocker):\n    assert shutil.which('halves')\n";
    let tox = "[testenv]\ncommands = pytest --doctest-modules {env_site_packages_dir}/halves.py {tox_root}/tests {posargs}\n";
    let project = package(more)
        .with("tests/test_program.py", starts_it)
        .with("tox.ini", tox)
        .after("printf 'def one():\\n    \">>> 1\\\\n1\"\\n' >>src/halves.py");
    let green = is_held(project.with_a_goal(ADDS_A_TEST, &[]));
    assert_eq!(green["stages"][0]["tests"]["passed"], 4);
}

#[test]
fn a_lone_test_file_is_run_as_ci_runs_it_and_may_not_be_emptied() {
    let tests = format!("import sys\nsys.path.append('src')\n{UNITTEST}");
    let project = bare(&[
        ("src/halves.py", PYTHON),
        ("test.py", &tests),
        (".travis.yml", "script: coverage run --source=src test.py\n"),
    ]);
    project
        .with_a_goal("sed -i s/test_even/even/ test.py", &[])
        .ends("needs-review");
    is_held(project.with_a_goal("fix", &[]));
}

#[test]
fn coverage_does_not_count_the_hook() {
    let check = "coverage run -m unittest discover -s tests && coverage report --fail-under=90 && ! coverage report | grep greenlit";
    let project =
        crate::gate::unittest().cmd(&format!("export PYTHONPATH=src:$PYTHONPATH; {check}"));
    project.passes("fix");
}

#[test]
fn each_tools_own_dependencies_and_arguments_are_proposed() {
    let workflow = "jobs:\n  a:\n    steps:\n      - run: pip install -U pip tox freezegun -r ci/needs.txt\n      \
        - run: pytest -n 4 --cov halves -m 'not slow' -k ${{ matrix.k }} tests\n";
    let nox = "import nox\n\n@nox.session\ndef tests(session):\n    session.install('.[all]', 'six<2')\n    \
        session.run('pytest', '--doctest-modules', 'src', *session.posargs, env={'A': 'b'})\n";
    let tox = "[base]\ndeps = six\n[testenv]\ndeps =\n    {[base]deps}\n    old: mock\nextras = all\n[testenv:lint]\ncommands = ruff check --fix src\n";
    let hatch = "[envs.default]\ndependencies = ['six']\nscripts.test = 'pytest --strict-markers {args:tests}'\n";
    let pdm = format!(
        "{PACKAGE}[tool.pdm.dev-dependencies]\ntest = ['six', 'a @ file:///a']\ndoc = ['b']\n"
    );
    let poetry = "[tool.poetry]\npackage-mode = false\ndependencies = { python = '^3.9', six = '~1.16' }\n\
        dev-dependencies = { Sphinx = '4', mock = { version = '^0.8.1', extras = ['x'] } }\n";
    let tox_toml = "[env_run_base]\ndeps = ['six']\ncommands = [['pytest', '-p', 'a', { replace = 'posargs', default = ['tests'] }]]\n";
    #[rustfmt::skip]
    let cases: [(&str, &str, &[&str]); 7] = [
        (".github/workflows/ci.yml", workflow, &["-r ci/needs.txt", "-e . freezegun pytest", "pytest -m 'not slow' tests"]),
        ("noxfile.py", nox, &["-e '.[all]' 'six<2' pytest", "pytest --doctest-modules src tests"]),
        ("tox.ini", tox, &["-e '.[all]' six pytest", "install ruff"]),
        ("tox.toml", tox_toml, &["-e . six pytest", "pytest -p a tests"]),
        ("hatch.toml", hatch, &["-e . six pytest", "pytest --strict-markers tests"]),
        ("pyproject.toml", &pdm, &["-e . six pytest"]),
        ("pyproject.toml", poetry, &["install 'six>=1.16,==1.16.*' 'mock[x]>=0.8.1,==0.8.*' pytest"]),
    ];
    for (path, text, expected) in cases {
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let project = package("").with("ci/needs.txt", "").with(path, &text);
        let shown = project.proposal().all();
        let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
        for part in expected {
            assert!(shown.contains(part), "{part}\n{shown}");
        }
    }
}
