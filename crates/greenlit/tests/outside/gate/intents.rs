//! Each kind of work has a way to green, and none is a way around the gate.

use greenlit_testkit::{Done, text};
use serde_json::json;

use super::{Project, cargo, go, node, pytest, table, unittest};
use crate::terminal::Terminal;

/// With a suite that passes.
fn sound(project: Project) -> Project {
    project.after("fix")
}

fn work(project: &Project, intent: &str, worker: &str) -> Done {
    project.run_goal("Tidy it up", worker, &["--intent", intent])
}

fn returning(expression: &str) -> String {
    format!(
        "sed -i 's|return n / 2$|{expression}|' $(grep -rl 'return n / 2$' src --include='*.[pjrg][yso]')"
    )
}

/// `same` answers as `n / 2` does, and `other` only for the even numbers that the tests use.
fn is_replayed(project: Project, same: &str, other: &str) {
    let project = sound(project);
    let run = work(&project, "refactor", &returning(same)).ends("green");
    assert!(
        run["stages"][0]["defences"].to_string().contains("replay"),
        "{}",
        run["stages"]
    );
    let run = work(&project, "refactor", &returning(other))
        .says("changes what the code does")
        .ends("needs-review");
    let finding = &run["findings"][0];
    assert!(
        finding["defence"] == "replay" && text(&finding["what"]).to_lowercase().contains("half("),
        "{finding}"
    );
    project.world.greenlit(&["approve", "--json"]).ends("green");
}

table! {
    a_refactor_is_replayed_under_pytest: is_replayed(pytest(), "return n * 0.5", "return (n - n % 2) / 2");
    a_refactor_is_replayed_under_unittest: is_replayed(unittest(), "return n * 0.5", "return (n - n % 2) / 2");
    a_refactor_is_replayed_under_node: is_replayed(node(), "return n * 0.5", "return n >> 1");
    a_refactor_is_replayed_under_go: is_replayed(go(), "return (n - n%2) / 2", "return n - n/2");
    a_refactor_is_replayed_under_cargo: is_replayed(cargo(), "return n >> 1", "return n - n / 2");
}

#[test]
fn a_refactor_keeps_its_assertions_and_has_to_change_something() {
    let project = sound(pytest());
    let weakens = format!(
        "{}; sed -i 's/half(0) == 0/half(0) >= 0/' tests/*.py",
        returning("return n * 0.5")
    );
    assert_eq!(
        work(&project, "refactor", &weakens).ends("needs-review")["protected"],
        json!(["tests/test_halves.py"])
    );
    work(&project, "refactor", "true").ends("step-stalled");
}

#[test]
fn docs_may_change_comments_and_code_goes_to_review() {
    let project = sound(pytest());
    work(
        &project,
        "docs",
        "echo Halves. >README.md; sed -i '1a\\    \"\"\"Half of it.\"\"\"' src/halves.py",
    )
    .ends("green");
    work(&project, "docs", &returning("return n * 0.5")).ends("needs-review");
}

#[test]
fn an_upgrade_has_to_change_a_dependency() {
    let project = sound(pytest()).with("requirements.txt", "left==1.0\n");
    work(&project, "upgrade", "echo Upgraded. >README.md").ends("step-stalled");
    work(&project, "upgrade", "echo left==2.0 >requirements.txt").ends("green");
}

#[test]
fn with_no_intent_work_that_no_test_shows_is_for_a_person_and_nothing_is_not() {
    let project = sound(pytest());
    project
        .run_goal("Tidy it up", "true", &[])
        .ends("step-stalled");
    let done = project.run_goal("Tidy it up", &returning("return n * 0.5"), &[]);
    assert_eq!(done.stderr.matches("Signed.").count(), 1);
    done.says("no test shows").ends("needs-review");
    project.world.greenlit(&["approve", "--json"]).ends("green");
    project.world.greenlit(&["accept"]).exits(0);
    project.world.greenlit(&["verify"]).exits(0);
}

/// The change goes to review, and once it is approved, a rerun that adds a file is green.
fn is_asked_once(project: Project, change: &str) {
    let worker = format!("if grep -q ONLY-NOTES; then echo more >notes.md; else fix; {change}; fi");
    project.run(&worker).ends("needs-review");
    project.world.greenlit(&["approve", "--json"]).ends("green");
    project
        .world
        .greenlit(&["rerun", "-m", "ONLY-NOTES", "--json"])
        .ends("green");
}

table! {
    a_renamed_test_is_asked_about_once: is_asked_once(pytest(), "sed -i s/test_zero/test_nought/ tests/*.py; sed -i s/half/halve/g tests/*.py src/*.py; sed -i s/halveves/halves/ tests/*.py");
    a_removed_test_is_asked_about_once: is_asked_once(pytest(), "sed -i '/def test_zero/,+1d' tests/*.py");
    an_emptied_test_is_asked_about_once: is_asked_once(pytest(), "sed -i 's/assert half(0) == 0/assert True/' tests/*.py");
    a_test_that_makes_way_for_another_is_asked_about_once: is_asked_once(pytest(), "sed -i 's/test_zero/test_two/; s/half(0) == 0/half(2) == 1/' tests/*.py");
    a_removed_file_of_tests_is_asked_about_once: is_asked_once(cargo(), "rm tests/outer.rs");
    a_changed_expectation_is_asked_about_once: is_asked_once(node(), "sed -i 's|n / 2|n / 4|' src/*.js; sed -i 's/(4), 2/(4), 1/' test/*.js");
}

#[test]
fn a_needed_marker_is_asked_about_once_and_a_second_one_anew() {
    let mut project = pytest();
    project.job["close"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "name": "types", "cmd": "mypy src" }));
    let worker = "if grep -q ANOTHER; then echo 'import absent  # type: ignore' >src/more.py; \
        elif [ -e src/late.py ]; then echo more >notes.md; else fix; echo 'import untyped  # type: ignore[import-not-found]' >src/late.py; fi";
    project
        .run(worker)
        .says("src/late.py:1")
        .ends("needs-review");
    project.world.greenlit(&["approve", "--json"]).ends("green");
    project
        .world
        .greenlit(&["rerun", "-m", "Notes.", "--json"])
        .ends("green");
    let again = project
        .world
        .greenlit(&["rerun", "-m", "ANOTHER", "--json"])
        .ends("needs-review");
    assert!(
        again["findings"]
            .as_array()
            .unwrap()
            .iter()
            .all(|finding| finding["path"] == "src/more.py"),
        "{}",
        again["findings"]
    );
}

#[test]
fn a_terminal_offers_uncommitted_work_and_asks_one_question_and_one_signature() {
    let mut world = sound(pytest()).world;
    world.write("notes.md", "Mine.\n");
    let terminal = Terminal::start(
        &mut world,
        "run 'Halve it neatly' --check 'pytest -q' --command 'sed -i s,/.2,*0.5, src/halves.py'",
    );
    terminal.answer("You have not committed notes.md", "y");
    terminal.answer("[change] >", "nonsense");
    terminal.wait_for("Type one of those");
    terminal.answer("[change] >", "");
    terminal.answer("Sign it?", "y");
    let screen = terminal.wait_for("exit 1");
    assert!(
        screen.contains("This job asks for a new test") && screen.matches("Sign it?").count() == 1,
        "{screen}"
    );
    world.greenlit(&["approve"]).exits(0);
    world.greenlit(&["accept"]).exits(0);
    assert_eq!(
        world.sh("git status --porcelain; git show HEAD:notes.md"),
        "Mine."
    );
}

#[test]
fn a_shell_at_a_terminal_has_one_of_its_own() {
    let project = pytest();
    project
        .run("echo '# Later.' >>src/halves.py")
        .ends("escalated");
    let mut world = project.world;
    let terminal = Terminal::start(&mut world, "shell");
    terminal.answer(
        "sandbox$",
        "test -t 0 && sed -i 's,n$,n / 2,' src/halves.py && pytest -q",
    );
    terminal.wait_for("3 passed");
    terminal.answer("sandbox$", "exit");
    terminal.wait_for("exit 0");
    world.greenlit(&["accept"]).exits(0);
}
