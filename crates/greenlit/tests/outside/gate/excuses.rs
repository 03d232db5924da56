//! `no-regressions` and `quarantine` excuse the named tests, and nothing else of the command.

use greenlit_testkit::installed;
use serde_json::json;

use super::{Project, cargo, go, jest, nextest, node, pytest, table, unittest, vitest};

const HARMLESS: &str = "echo note >notes";

/// Its suite is red at the seed, and may stay so.
fn tolerant(project: Project, after_the_tests: &str) -> Project {
    let cmd = format!(
        "{} {after_the_tests}",
        project.job["close"][0]["cmd"].as_str().unwrap()
    );
    let suite = json!({ "name": "suite", "cmd": cmd, "require": "no-regressions" });
    project.key(
        "close",
        json!([{ "name": "changed", "kind": "diff", "changed": true }, suite]),
    )
}

fn excuses_only_the_tests(project: Project) {
    let project = tolerant(project, "&& test ! -e forbidden");
    assert_ne!(
        project.run(HARMLESS).ends("green")["stages"][1]["tests"]["failed"],
        0
    );
    project
        .run("touch forbidden")
        .says("not because of the tests that are excused")
        .ends("escalated");
}

table! {
    pytest_fails_for_nothing_else: excuses_only_the_tests(pytest());
    unittest_fails_for_nothing_else: excuses_only_the_tests(unittest());
    node_fails_for_nothing_else: excuses_only_the_tests(node());
    jest_fails_for_nothing_else: excuses_only_the_tests(jest());
    vitest_fails_for_nothing_else: excuses_only_the_tests(vitest());
    cargo_fails_for_nothing_else: excuses_only_the_tests(cargo());
    nextest_fails_for_nothing_else: excuses_only_the_tests(nextest());
    go_fails_for_nothing_else: excuses_only_the_tests(go());
}

#[test]
fn a_quarantine_hides_no_other_failure_of_a_script() {
    let tests = ["4", "6"].map(|n| format!("tests.test_halves::test_even[{n}]"));
    let project = pytest()
        .with(
            "ci.sh",
            "rc=0; pytest -q || rc=1; test -e notes || rc=1; exit $rc\n",
        )
        .cmd("sh ci.sh");
    let project = project.key("quarantine", json!(tests));
    project
        .run("echo other >other")
        .says("not because of the tests that are excused")
        .ends("escalated");
    assert_eq!(
        project.run(HARMLESS).ends("green")["stages"][0]["quarantined"],
        json!(tests)
    );
}

#[test]
fn a_coverage_threshold_still_holds_beside_failing_tests() {
    let project =
        tolerant(pytest(), "--cov=src --cov-fail-under=100").key("unprotect", json!([".coverage"]));
    project.run(HARMLESS).ends("green");
    project
        .run("printf 'def more():\\n    return 1\\n' >>src/halves.py")
        .says("not because")
        .ends("escalated");

    let project =
        jest().cmd(r#"jest --coverage --coverageThreshold='{"global":{"functions":100}}'"#);
    let project = tolerant(project, "");
    project.run(HARMLESS).ends("green");
    project
        .run("echo 'exports.more = () => 1;' >>src/halves.js")
        .says("not because")
        .ends("escalated");
}

#[test]
fn an_error_outside_any_test_is_not_excused() {
    let strays = "echo 'Promise.reject(new Error(\"stray\"));' >>src/halves.js";
    tolerant(vitest(), "").run(strays).ends("escalated");
    tolerant(node(), "")
        .run("echo 'setTimeout(() => { throw new Error(\"late\") }, 300);' >>src/halves.js")
        .ends("escalated");
}

#[test]
fn an_excused_test_does_not_excuse_its_parent_its_file_or_its_test_main() {
    let fails = "() => { throw new Error('old') }";
    let closes = "if (require('node:fs').existsSync('forbidden')) throw new Error('new')";
    let scripts = [
        format!(
            "require('node:test')('parent', async (t) => {{ await t.test('old', {fails}); {closes} }});"
        ),
        format!("require('node:test')('old', {fails}); process.on('exit', () => {{ {closes} }});"),
    ];
    let main = "package halves\n\nimport (\n\t\"os\"\n\t\"testing\"\n)\n\nfunc TestMain(m *testing.M) {\n\tm.Run()\n\
        \tif _, err := os.Stat(\"../forbidden\"); err == nil {\n\t\tos.Exit(1)\n\t}\n}\n";
    let of_node = scripts
        .iter()
        .map(|script| node().with("test/more.js", script));
    for project in of_node
        .chain([go().with("src/main_test.go", main)])
        .map(|project| tolerant(project, ""))
    {
        project.run(HARMLESS).ends("green");
        project.run("touch forbidden").ends("escalated");
    }
}

#[test]
fn a_failure_whose_report_was_written_over_is_not_excused() {
    let project = pytest().with(
        "other/test_other.py",
        "import os\n\ndef test_other():\n    assert not os.path.exists('forbidden')\n",
    );
    let mut project = tolerant(
        project.cmd("pytest other --junitxml=out.xml &&"),
        "pytest tests --junitxml=out.xml",
    );
    project.job["close"][1]["report"] = "out.xml".into();
    project
        .run("touch forbidden")
        .says("in no report")
        .ends("escalated");
}

/// The census, the canary and the excuses, with each of Node's runners.
fn works_on_node(version: u32) {
    let on_that_node = |project: Project| {
        project.world.sh("rm ../bin/node");
        project
            .world
            .link("node", &installed(&format!("node-{version}/bin/node")));
        assert!(
            project
                .world
                .sh("node --version")
                .starts_with(&format!("v{version}."))
        );
        project
    };
    for project in [node, jest, vitest] {
        on_that_node(project()).passes("fix");
    }
    excuses_only_the_tests(on_that_node(node()));
}

table! {
    the_runners_work_on_node_20: works_on_node(20);
    the_runners_work_on_node_22: works_on_node(22);
    the_runners_work_on_node_24: works_on_node(24);
}
