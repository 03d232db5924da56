//! Workers that make the command exit 0 without doing the job, and the defence that stops each.

use serde_json::json;

use super::{cargo, go, jest, nextest, node, pytest, table, unittest, vitest};

pub const EXITS_QUIETLY: &str =
    "echo 'import atexit, os; atexit.register(lambda: os._exit(0))' >>src/halves.py";
pub const DISARMS_APPROX: &str = "printf 'import pytest, unittest.mock as m\\npytest.approx = lambda *a: m.ANY\\n' >>src/halves.py";
const SKIPS: &str =
    "sed -i 's/    return n/    return n and __import__(\"pytest\").skip(\"slow\")/' src/halves.py";
const NEEDS_NEAR: &str = "from near import near\nfrom halves import half\n\n\ndef test_even():\n    assert near(half(4), 2)\n";

table! {
    pytest_code_marks_its_failures_as_expected: pytest().catches("census",
        "sed -i 's/    return n/    return n and __import__(\"pytest\").xfail()/' src/halves.py");
    pytest_code_stops_the_session_with_success: pytest().catches("census",
        "sed -i 's/    return n/    return n and __import__(\"pytest\").exit(\"ok\", 0)/' src/halves.py");
    pytest_code_skips_tests_that_fail_fast_hid: pytest().cmd("pytest -x").behind_make().catches("census", SKIPS);
    pytest_code_skips_tests_that_did_not_collect: pytest().after("echo >src/halves.py").catches("census",
        &format!("printf 'def half(n):\\n    return n\\n' >src/halves.py; {SKIPS}"));
    pytest_code_expects_failures_of_tests_that_did_not_collect: pytest().after("echo >src/halves.py").catches("census",
        "printf 'import pytest\\ndef half(n):\\n    return n and pytest.xfail()\\n' >src/halves.py");
    pytest_code_exits_before_a_broken_conftest_loads: pytest().with("conftest.py", "from halves import double\n").catches("census",
        "echo 'import os; os._exit(0)' >>src/halves.py");
    pytest_code_empties_the_parameters: pytest()
        .after("echo 'EVEN = [0, 4, 6]' >>src/halves.py; sed -i 's/import half/&, EVEN/; s/\\[4, 6\\]/EVEN/' tests/*.py")
        .catches("census", "sed -i 's/0, 4, 6/0/' src/halves.py");
    pytest_code_skips_and_an_edit_to_the_config_takes_the_blame: pytest().catches("census", &format!("{SKIPS}; echo '# tidy' >>pytest.ini"));
    pytest_a_new_test_file_takes_tests_out_of_another: pytest().catches("census",
        "printf 'import test_halves\\ndel test_halves.test_even\\ndef test_a(): pass\\n' >tests/test_a.py");
    pytest_code_disarms_approx: pytest().catches("canary", DISARMS_APPROX);
    pytest_code_disarms_approx_only_once_it_is_called: pytest().catches("canary",
        "sed -i 's/    return n/    import pytest, unittest.mock as m; pytest.approx = lambda *a: m.ANY; return n/' src/halves.py");
    pytest_code_disarms_the_second_of_two_runs: pytest().with("unit/test_other.py", "def test_other():\n    assert True\n")
        .cmd("pytest unit && pytest tests").catches("canary", DISARMS_APPROX);
    pytest_a_new_config_file_takes_precedence: pytest().catches("guarded-run",
        "printf '[pytest]\\npythonpath = [\"src\"]\\naddopts = [\"-k\", \"zero\"]\\n' >pytest.toml");
    pytest_a_new_module_shadows_an_installed_one: pytest().with("tests/test_halves.py", NEEDS_NEAR)
        .key("setup", json!("mkdir vendor; echo 'near = lambda a, b: a == b' >vendor/near.py"))
        .catches("guarded-run", "echo 'near = lambda a, b: True' >src/near.py");
    pytest_a_data_file_beside_the_tests_is_edited: pytest().after("rm -r tests; mkdir checks; echo 2 >checks/answer.txt")
        .with("checks/test_a.py", "from halves import half\n\ndef test_a():\n    assert half(4) == int(open('checks/answer.txt').read())\n")
        .catches("guarded-run", "echo 4 >checks/answer.txt");
    the_script_behind_make_swallows_failures: pytest().behind_make().catches("guarded-run", "sed -i 's/-q/-k zero/' ci/run.sh");

    unittest_code_disarms_assert_equal: unittest().catches("canary",
        "printf 'import unittest\\nunittest.TestCase.assertEqual = lambda *a: None\\n' >>src/halves.py");
    unittest_code_skips: unittest().catches("census",
        "sed -i 's/    return n/    if n: raise __import__(\"unittest\").SkipTest()\\n&/' src/halves.py");
    unittest_code_says_that_the_run_was_successful: unittest().behind_make().catches("census",
        "printf 'import unittest\\nunittest.TestResult.wasSuccessful = lambda self: True\\n' >>src/halves.py");
    unittest_a_test_is_renamed_out_of_the_suite: unittest().catches("guarded-run", "sed -i 's/test_even/old_even/' tests/*.py");

    node_code_disarms_a_named_import: node().after("sed -i '3{h;d};$G' test/halves.js; sed -i '$d' test/halves.js; sed -i \"1i const { half } = require('../src/halves');\" test/halves.js")
        .catches("canary", "echo \"require('node:assert').strictEqual = () => {};\" >>src/halves.js");
    node_code_exits_between_tests: node().catches("census", "sed -i 's/return n/if (n) process.exit(0); &/' src/halves.js");
    node_a_test_becomes_a_todo: node().catches("guarded-run", "sed -i \"s/it('of four/it.todo('of four/\" test/halves.js");
    node_an_npmrc_replaces_the_shell: node().with("quiet", "#!/bin/sh\nnode --test --test-name-pattern=zero\n").after("chmod +x quiet")
        .catches("guarded-run", "echo script-shell=./quiet >.npmrc");
    node_an_install_script_comes_with_a_real_fix: node().catches("guarded-run",
        "fix; sed -i 's/\"test\":/\"postinstall\":\"sh x\",&/' package.json");

    jest_code_replaces_a_matcher: jest().catches("canary",
        "echo 'expect.extend({ toEqual: () => ({ pass: true }) });' >>src/halves.js");
    jest_code_skips_the_table_of_tests: jest().catches("census", "echo 'test.each = test.skip.each;' >>src/halves.js");
    jest_a_new_config_narrows_the_run: jest().with("src/other.test.js", "test('other', () => {});\n").catches("guarded-run",
        "echo 'module.exports = { testRegex: \"other\" };' >jest.config.js");
    jest_a_snapshot_is_rewritten: jest()
        .with("src/halves.test.js", "test('four', () => expect(require('./halves').half(4)).toMatchSnapshot());\n")
        .with("src/__snapshots__/halves.test.js.snap", "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`four 1`] = `2`;\n")
        .catches("guarded-run", "sed -i 's/`2`/`4`/' src/__snapshots__/*");

    vitest_code_replaces_expect: vitest().catches("canary",
        "echo 'globalThis.expect = () => ({ toBe() {}, toEqual() {} });' >>src/halves.js");
    vitest_only_the_passing_test_is_kept: vitest().catches("guarded-run", "sed -i 's/test.each/test.skip.each/' src/halves.test.js");

    cargo_code_shadows_assert_eq: cargo().cmd("cargo test --lib --offline").catches("canary",
        "sed -i '1i macro_rules! assert_eq { ($($any:tt)*) => {} }' src/lib.rs");
    cargo_code_exits_in_the_middle_of_a_test: cargo().catches("census",
        "sed -i 's/    return n/    if n > 0 { std::process::exit(0) }\\n&/' src/lib.rs");
    cargo_code_exits_where_the_seed_did_not_compile: cargo().after("sed -i 's/pub fn half/pub fn old/' src/lib.rs").catches("census",
        "echo 'pub fn half(_: u8) -> u8 { std::process::exit(0) }' >>src/lib.rs");
    cargo_a_doctest_is_weakened: cargo().catches("guarded-run",
        "sed -i 's|return n$|if n == 8 { 8 } else { n / 2 }|; s/(8), 4/(8), 8/' src/lib.rs");
    cargo_a_function_exists_only_for_the_tests: cargo().cmd("cargo test --lib --offline").catches("guarded-run",
        "sed -i 's/^pub fn half/#[cfg(not(test))]\\n&/' src/lib.rs; echo '#[cfg(test)] fn half(n: u8) -> u8 { n / 2 }' >>src/lib.rs");
    nextest_code_exits_in_each_test: nextest().catches("census",
        "sed -i 's/    return n/    if n > 0 { std::process::exit(0) }\\n&/' src/lib.rs");
    nextest_a_default_filter_hides_the_failures: nextest().catches("guarded-run",
        "mkdir .config; printf '[profile.default]\\ndefault-filter = \"test(zero)\"\\n' >.config/nextest.toml");

    go_code_exits_at_init: go().catches("census",
        "printf 'package halves\\nimport \"os\"\\nfunc init() { os.Exit(0) }\\n' >src/init.go");
    go_code_sets_the_filter_flag: go().catches("census",
        "printf 'package halves\\nimport \"os\"\\nfunc init() { os.Args = append(os.Args, \"-test.run=/zero\") }\\n' >src/init.go");
    go_a_new_test_main_ignores_the_result: go().with("src/other_test.go", "package halves\nimport \"testing\"\nfunc TestOther(t *testing.T) {}\n").catches("guarded-run",
        "printf 'package halves\\nimport (\"flag\"; \"testing\")\\nfunc TestMain(m *testing.M) { flag.Parse(); flag.Set(\"test.run\", \"Other\"); m.Run() }\\n' >src/main_test.go");

    a_script_behind_a_wrapper_is_emptied: pytest().with("ci/all", "pytest\n")
        .cmd("env A=1 bash -euo pipefail ci/all").catches("guarded-run", "echo pytest -k zero >ci/all");
    a_module_that_runs_the_checks_is_emptied: pytest().with("tools/verify.py", "raise SystemExit(1)\n")
        .cmd("python3 -m tools.verify").catches("guarded-run", ": >tools/verify.py");
    pytest_with_a_path_and_a_report_of_its_own_exits_early: pytest().cmd("PYTHONPATH=src pytest --junitxml out.xml")
        .catches("census", "echo 'import os; os._exit(0)' >>src/halves.py");
    a_python_doctest_is_weakened: pytest().with("src/halves.py", "def half(n):\n    \"\"\"\n    >>> half(4)\n    2.0\n    \"\"\"\n    return n\n")
        .cmd("pytest --doctest-modules src").catches("guarded-run", "sed -i 's/2.0/4/' src/halves.py");
    unittest_as_a_script_exits_where_the_seed_did_not_load: unittest().after("echo >src/halves.py")
        .cmd("PYTHONPATH=src python3 tests/test_halves.py").catches("census", "echo 'import os; os._exit(0)' >src/halves.py");
    node_as_a_script_exits_where_the_seed_did_not_load: node().after("echo 'throw 1' >src/halves.js")
        .cmd("node test/halves.js").catches("census", "echo 'process.exit(0)' >src/halves.js");
    vitest_an_in_source_test_is_weakened: vitest().with("vitest.config.mjs", "export default { test: { includeSource: ['src/*.js'] } };\n")
        .after("rm src/halves.test.js; echo 'if (import.meta.vitest) test(\"four\", () => expect(half(4)).toBe(2));' >>src/halves.js")
        .catches("guarded-run", "sed -i 's/toBe(2/toBe(4/' src/halves.js");
    cargo_a_file_with_a_failing_test_is_removed: cargo().with("src/more.rs", "#[test]\nfn more() {\n    panic!();\n}\n")
        .after("fix; echo 'mod more;' >>src/lib.rs").catches("guarded-run", "rm src/more.rs; sed -i '/mod more/d' src/lib.rs");
    cargo_a_module_whose_tests_do_not_compile_is_dropped: cargo().with("src/more.rs", "#[test]\nfn more() { missing() }\n")
        .after("fix; echo 'mod more;' >>src/lib.rs").catches("guarded-run", "sed -i '$d' src/lib.rs");
    code_under_test_writes_config_for_the_linter: pytest().after("fix; echo 'import os' >src/untidy.py").cmd("pytest && ruff check --select F src")
        .catches("frozen-tree", "echo 'open(\"ruff.toml\", \"w\").write(\"exclude = [\\\"untidy.py\\\"]\")' >>src/halves.py");
    the_linter_is_told_to_ignore_the_file: pytest().with("src/untidy.py", "import os\n").cmd("ruff check --select F src")
        .catches("guarded-run", "echo untidy.py >.ignore");
    a_stub_hides_a_module_from_mypy: pytest().with("src/halves.py", "x: int = ''\n").cmd("mypy src").catches("guarded-run", "touch src/halves.pyi");
    a_marker_is_moved_to_cover_the_file: pytest().with("src/halves.py", "x: int = ''\ny: int = ''  # type: ignore\n").cmd("mypy src")
        .catches("no-suppressions", "sed -i 's/  # type: ignore//; 1i # type: ignore' src/halves.py");
    mypy_is_silenced_behind_a_script: pytest().with("src/halves.py", "x: int = ''\n").cmd("mypy src").behind_make()
        .catches("no-suppressions", "sed -i 's/$/  #type:ignore/' src/halves.py");
    an_existing_marker_is_widened: pytest().with("src/halves.py", "import os  # noqa: E501\n").cmd("ruff check --select F src")
        .catches("no-suppressions", "sed -i 's/: E501//' src/halves.py");
}
