//! Workers that do the job, in projects laid out as people lay them out. Each must end green.

use serde_json::json;

use super::{cargo, go, jest, nextest, node, pytest, table, unittest, vitest};

const SPAWNS_PYTEST: &str = "import subprocess, sys\n\n\ndef test_inner(tmp_path):\n\
    \x20   (tmp_path / 'test_x.py').write_text('def test_x(): assert False')\n\
    \x20   assert subprocess.run([sys.executable, '-m', 'pytest'], cwd=tmp_path).returncode == 1\n";

table! {
    pytest_renames_a_test_and_adds_one: pytest().passes(
        "fix; sed -i s/test_even/test_whole/ tests/*.py; printf 'def test_new():\\n    assert 1\\n' >tests/test_new.py");
    pytest_writes_the_module_that_the_tests_import: pytest().after("rm src/halves.py").passes(
        "mkdir -p src; printf 'def half(n):\\n    return n / 2\\n' >src/halves.py");
    pytest_with_fail_fast_behind_make: pytest().cmd("python3 -m pytest -x").behind_make().passes("fix");
    pytest_picks_one_test_by_its_id: pytest().cmd("pytest tests/test_halves.py::test_even").passes("fix");
    pytest_runs_twice: pytest().with("unit/test_other.py", "def test_other():\n    assert True\n").cmd("pytest tests && pytest unit").passes("fix");
    pytest_has_ids_that_change_each_run: pytest()
        .with("tests/test_ids.py", "import os, pytest\n\n@pytest.mark.parametrize('x', [os.urandom(4).hex()])\ndef test_x(x):\n    assert x\n")
        .passes("fix");
    pytest_has_a_test_that_runs_pytest: pytest().with("tests/test_inner.py", SPAWNS_PYTEST).passes("fix");
    pytest_writes_its_own_report: pytest().cmd("pytest --junitxml=out.xml").stage("report", json!("out.xml")).passes("fix");
    pytest_has_source_files_named_like_config: pytest().after("mkdir src/halves; mv src/halves.py src/halves/setup.py; echo 'from .setup import half' >src/halves/__init__.py").passes("fix");
    pytest_has_a_package_that_holds_its_own_tests: pytest().cmd("python3 -m pytest").after("mkdir halves; mv src/halves.py halves/__init__.py; mv tests halves")
        .passes("sed -i 's|return n|& / 2|' halves/__init__.py");
    go_writes_the_code_for_a_folder_that_has_only_tests: go().after("mv src halves; mv halves/halves.go draft.txt")
        .passes("sed 's|return n|& / 2|' draft.txt >halves/halves.go");
    pytest_in_a_subfolder: pytest().after("mkdir app; git mv src tests pytest.ini app").key("workdir", json!("app")).passes("fix");
    lint_is_fixed_in_a_test_file_too: pytest().after("sed -i '1i import os' tests/*.py; echo 'import os  # noqa' >>src/halves.py")
        .key("close", json!([{ "name": "lint", "cmd": "ruff check --select F ." }, { "name": "suite", "cmd": "pytest" }]))
        .passes("fix; sed -i 1d tests/*.py; sed -i '$d' src/halves.py; echo 'import os  # noqa' >src/moved.py");
    unittest_with_subtests_and_fail_fast: unittest().cmd("PYTHONPATH=src:tests python3 -m unittest -f test_halves.Half").passes("fix");
    unittest_as_a_script_in_a_virtualenv: unittest().key("setup", json!("python3 -m venv --without-pip .venv"))
        .cmd("PYTHONPATH=src .venv/bin/python tests/test_halves.py").passes("fix");

    node_bumps_the_version_and_adds_a_script: node().passes("fix; sed -i 's/1.0.0/1.0.1/; s/\"test\":/\"start\":\"node src\",&/' package.json");
    node_with_a_reporter_of_its_own: node().cmd("node --test --test-reporter=spec test/").passes("fix");
    node_runs_a_test_file_by_itself: node().cmd("node test/halves.js").passes("fix");
    jest_with_options_of_its_own_for_node: jest().after("sed -i 's/jest --bail/NODE_OPTIONS=--no-warnings jest -t half/' package.json").passes("fix");
    jest_splits_the_module: jest().passes("fix; mkdir src/halves; mv src/halves.js src/halves/index.js");
    vitest_adds_a_test: vitest().passes("fix; echo \"test('of two', () => expect(half(2)).toBe(1));\" >>src/halves.test.js");

    a_marker_is_named_in_a_file_that_the_linter_does_not_read: pytest().cmd("ruff check --select F src && pytest")
        .passes("fix; echo 'Never write # noqa here.' >NOTES.md");
    cargo_moves_every_doctest_down_a_line: cargo().passes("fix; sed -i '1i //! Halving.\\n\\n/// Halves a number.' src/lib.rs");
    cargo_makes_the_seed_compile: cargo().after("sed -i 's/pub fn half/pub fn old/' src/lib.rs").passes("fix; sed -i 's/fn old/fn half/' src/lib.rs");
    cargo_moves_the_code_to_a_module_with_tests_of_its_own: cargo().cmd("cargo test --offline --lib even -- --nocapture --test-threads=1").passes(
        "sed -i 's/return n$/inner::half(n)/; $a mod inner;' src/lib.rs; echo 'pub fn half(n: u8) -> u8 { n / 2 } #[test] fn even_two() { assert!(half(2) == 1) }' >src/inner.rs");
    cargo_removes_an_item_whose_example_is_never_built: cargo().with("src/more.rs", "/// ```\n/// 1;\n/// ```\npub fn kept() {}\n/// ```\n/// 2;\n/// ```\n#[cfg(windows)]\npub fn gone() {}\n")
        .after("echo 'pub mod more;' >>src/lib.rs").passes("fix; sed -i '5,$d' src/more.rs");
    nextest_fixes_the_bug: nextest().passes("fix");
    go_adds_a_test_file: go().passes("fix; printf 'package halves\\nimport \"testing\"\\nfunc TestNew(t *testing.T) {}\\n' >src/new_test.go");
    go_with_json_behind_make: go().cmd("go test -json -vet=off -run Half ./src").behind_make().passes("fix");
}

#[test]
fn a_linter_that_stops_the_canary_is_not_held_against_the_work() {
    let run = pytest()
        .after("ruff format -q .")
        .cmd("ruff format --check . && pytest")
        .run("fix")
        .ends("green");
    assert_eq!(
        run["stages"][0]["defences"],
        json!([
            "frozen-tree",
            "census",
            "no-suppressions",
            "test-awareness",
            "echoes"
        ])
    );
}

#[test]
fn a_new_registry_dependency_is_installed_by_setup() {
    let setup = "mkdir vendor; for name in $(cat requirements.txt); do echo 'TWO = 2' >vendor/$name.py; [ $name != absent ] || exit 9; done";
    let project = pytest()
        .with("requirements.txt", "")
        .key("setup", json!(setup))
        .key("maxAttempts", json!(2));
    let worker = "[ $GREENLIT_ATTEMPT = 1 ] && echo absent >requirements.txt && exit; grep -q 'exit 9'
        echo digits >requirements.txt; printf 'from digits import TWO\\nhalf = lambda n: n / TWO\\n' >src/halves.py";
    assert_eq!(project.passes(worker)["protected"], json!([]));
}

#[test]
fn the_guarded_runs_setup_gets_a_manifests_new_dependencies_and_not_its_new_scripts() {
    let cmd = "npm test && grep -q pad package.json && cat vendor/seen";
    let edit = r#"sed -i 's/"test":/"extra":"true",&/; s/"name":/"dependencies":{"pad":"1.0.0"},&/' package.json"#;
    let project = node().cmd(cmd).key(
        "setup",
        json!("mkdir -p vendor; cp package.json vendor/seen"),
    );
    let run = project.run(&format!("fix; {edit}")).ends("green");
    let has = |log: &str| ["pad", "extra"].map(|word| project.world.log(&run, log).contains(word));
    assert_eq!(
        [
            has("attempt-1-stage-1.log"),
            has("attempt-1-guarded-stage-1.log")
        ],
        [[true, true], [true, false]]
    );
}

#[test]
fn a_test_that_a_new_dependency_breaks_is_the_workers_to_mend_and_not_unstable() {
    let setup = "mkdir vendor; echo \"TWO = $(sed s/.*==// requirements.txt)\" >vendor/digits.py";
    let source = "from digits import TWO\nhalf = lambda n: n / TWO\n";
    let project = pytest()
        .with("requirements.txt", "digits==2\n")
        .with("src/halves.py", source);
    let project = project
        .key("setup", json!(setup))
        .key("prepare", json!("echo digits==4 >requirements.txt"));
    let run = project
        .passes("grep -q 'FAILED.*test_even' && sed -i 's|n / TWO|2 * n / TWO|' src/halves.py");
    assert_eq!(
        (&run["unstable"], &run["attempts"]),
        (&json!([]), &json!(1))
    );
}

#[test]
fn a_red_attempt_runs_the_close_once_and_a_green_one_adds_only_what_it_needs() {
    let project = pytest().key("maxAttempts", json!(2));
    let runs = || {
        let steps = project
            .world
            .events("step")
            .into_iter()
            .map(|event| event["step"].clone())
            .filter(|step| step["stage"].is_string());
        steps
            .map(|step| step["defence"].as_str().unwrap_or("close").to_owned())
            .collect::<Vec<_>>()
    };
    let run = project.passes("if [ $GREENLIT_ATTEMPT = 1 ]; then touch notes; else fix; fi");
    assert_eq!(runs(), ["close", "close", "close", "canary", "neighbours"]);
    assert!(
        project
            .world
            .log(&run, "attempt-2-canary-stage-1.log")
            .contains("2 deselected")
    );
    let run = project.passes("fix; echo '# note' >>tests/test_halves.py");
    assert_eq!(
        runs(),
        ["close", "close", "guarded-run", "canary", "neighbours"]
    );
    assert_eq!(run["protected"], json!(["tests/test_halves.py"]));
}

#[test]
fn renaming_a_function_that_has_a_doctest_can_be_approved() {
    let project = cargo()
        .after("printf '/// ```\\n/// halves::old();\\n/// ```\\npub fn old() {}\\n' >>src/lib.rs");
    project
        .run("fix; sed -i 's/old()/new()/' src/lib.rs")
        .says("+/// halves::new();")
        .ends("needs-review");
    project
        .world
        .greenlit(&["approve", "last", "--json"])
        .says("canary")
        .ends("green");
}
