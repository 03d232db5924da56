use serde_json::json;

use super::projects::{EXITS_WELL, FAILS, FIX, PASSES, RUNNER, bare, code, shell};

#[test]
fn a_record_has_what_the_stage_did() {
    let told = shell().start().judge(&code("")).is(FAILS);
    let stage = told.stage();
    assert_eq!(
        (stage.exit, &stage.failing[..]),
        (Some(1), &["new".to_owned()][..])
    );
    assert_eq!(stage.log.as_deref(), Some("work-stage-1.log"));
    assert_eq!(
        stage.tests.map(|tests| (tests.passed, tests.failed)),
        Some((1, 1))
    );
    assert!(bare("").start().at_the_seed().stage().tests.is_none());
}

#[test]
fn a_report_that_was_committed_is_not_evidence() {
    let report = "<testsuite><testcase name='old'/><testcase name='new'/></testsuite>";
    let mut scene = shell().start();
    scene
        .judge(&[("src/code", "exit 0"), ("report.xml", report)])
        .is("red by census: exit 0, but it did not write its report, report.xml");
    scene.judge(&[FIX, ("report.xml", report)]).is(PASSES);
}

#[test]
fn of_a_folder_of_reports_only_the_xml_is_read() {
    let runner = format!(
        "mkdir -p out; echo '<' >out/log\n{}",
        RUNNER.replace("report.xml", "out/a.xml")
    );
    shell()
        .file("check.sh", &runner)
        .stage(json!({ "report": "out" }))
        .start()
        .judge(&[FIX])
        .is(PASSES);
}

#[test]
fn only_a_stage_that_asks_has_the_network() {
    let online = json!({ "name": "online", "cmd": "test -n \"$ONLINE\"", "network": true });
    bare("test -z \"$ONLINE\"")
        .then(online)
        .start()
        .at_the_seed()
        .is(EXITS_WELL);
}

#[test]
fn hidden_files_and_what_was_compiled_of_them_are_gone_after_their_stage() {
    let hidden = |name: &str, cmd: &str| json!({ "name": name, "cmd": cmd, "holdout": name });
    let compiles = "grep -q laid notes a.py && test ! -e __pycache__ && mkdir __pycache__";
    let looks =
        "! grep -q laid notes && test ! -x notes && test ! -e a.py && test ! -e __pycache__";
    let mut scene = bare("mkdir __pycache__")
        .file("notes", "")
        .then(hidden("first", compiles))
        .then(hidden("second", looks))
        .beside("first/notes", "laid")
        .beside("first/a.py", "laid")
        .beside("second/other", "")
        .start();
    scene.judge(&[("more", "")]).is(EXITS_WELL);
}

#[test]
fn a_hidden_file_that_the_code_rewrites_is_seen() {
    let draft = bare("")
        .stage(json!({ "holdout": "hidden" }))
        .beside("hidden/deep/test", "");
    draft
        .start()
        .judge(&code("echo >deep/test"))
        .is("red: failed; its files and its output are hidden");
}

#[test]
fn a_long_output_keeps_the_lines_that_the_job_names() {
    let keys = json!({ "gapKeep": "^9000$", "judged": { "pattern": "^(7)$", "min": 1 } });
    let mut scene = bare("").stage(keys).start();
    let told = scene.judge(&code("seq 20000; exit 1"));
    let stage = told.stage();
    assert!(stage.evidence.contains("\n9000\n") && !stage.evidence.contains("\n9500\n"));
    assert!(stage.judged == Some(7) && stage.duration_ms > 0 && scene.has_log("work-stage-1.log"));
}
