use serde_json::json;

use super::projects::{UNITTEST, code, python, shell};

#[test]
fn a_refactor_may_move_its_tests_lines_and_not_lose_one() {
    let tests = "# about\nimport a\n\ndef test_a():\n    a.b()\n    a.b()\n";
    let draft = || shell().file("tests/test_a.py", tests);
    let scene = draft().key("intent", json!("refactor")).start();
    let forbidden = |files: &[(&str, &str)]| scene.subject(files).guard.forbidden;
    let less = tests.replacen("    a.b()\n", "", 1);
    let lost = "the tests are to stay as they are, and tests/test_a.py has lost this line: a.b()";
    assert_eq!(forbidden(&[("tests/test_a.py", &less)]), [lost]);
    assert!(forbidden(&[("tests/test_a.py", &less), ("tests/test_b.py", "a.b()\n")]).is_empty());
    assert!(
        forbidden(&[(
            "tests/test_a.py",
            &tests.replace("# about\nimport a", "import b")
        )])
        .is_empty()
    );
    assert!(forbidden(&[("check.sh", "")]).is_empty());
    assert!(
        draft()
            .start()
            .subject(&[("tests/test_a.py", &less)])
            .guard
            .forbidden
            .is_empty()
    );
}

#[test]
fn a_test_that_loses_its_assertion_is_for_a_person() {
    let emptied = UNITTEST.replace("self.assertEqual(one(), 1)", "one()");
    let subject = python()
        .start()
        .subject(&[("tests/test_halves.py", &emptied)]);
    assert_eq!(
        subject.guard.forbidden,
        ["the test `test_one` in tests/test_halves.py has fewer assertions"]
    );
}

#[test]
fn an_approved_change_is_still_listed_as_protected_and_as_a_new_test() {
    let mut scene = shell()
        .stage(json!({ "cmd": "sh check.sh || exit; true || npm test" }))
        .start();
    let work = [("tests/a", "old pass\n"), ("package.json", "{}")];
    let told = scene.judge(&work);
    scene.approve(&told);
    let subject = scene.subject(&[work[0], work[1], ("notes", "")]);
    assert!(subject.guard.restore.is_empty() && subject.guard.changes_dependencies);
    assert_eq!(subject.guard.transplant.len(), 2);
    let green = scene
        .judge(&[work[0], ("notes", "")])
        .is("green: exit 0, 1 test passed")
        .judgement;
    assert_eq!(green.protected.first, ["tests/a"]);
    assert_eq!(green.approved_by.as_deref(), Some("a person"));
    assert!(scene.subject(&code("")).is_the(&scene.baseline) && !subject.is_the(&scene.baseline));
}
