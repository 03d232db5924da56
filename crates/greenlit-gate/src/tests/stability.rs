use serde_json::json;

use super::projects::{DISCOVER, FAILS, FIX, HALF, PASSES, code, python, shell};
use super::scene::{Draft, Scene};

const INCONCLUSIVE: &str = "inconclusive: only tests fail that are unstable at the seed too";
/// Gives the next word of the file `coin`, and the last one for ever.
const TOSS: &str =
    r#"$(set -- $(cat "$SIDE/coin"); echo $1; [ $# = 1 ] || shift; echo "$@" >"$SIDE/coin")"#;

pub fn tossing(draft: Draft, coin: &str) -> Scene {
    let draft = draft
        .file("tests/b", &format!("flaky {TOSS}\n"))
        .beside("coin", coin);
    let cmd = "echo run >>$SIDE/trail; sh check.sh";
    let scene = draft.stage(json!({ "cmd": cmd })).start();
    scene.trail();
    scene
}

fn runs(scene: &Scene) -> usize {
    scene.trail().split_whitespace().count()
}

#[test]
fn a_test_that_both_passes_and_fails_at_the_seed_is_never_a_green() {
    let mut scene = tossing(shell(), "pass fail pass fail pass");
    let told = scene
        .judge(&[FIX])
        .is(INCONCLUSIVE)
        .went("suite, stability, suite");
    assert_eq!(told.stage().unstable, ["flaky"]);
    assert_eq!(runs(&scene), 4);
    scene.write_beside("coin", "fail");
    scene
        .judge(&code("new=pass #"))
        .is(INCONCLUSIVE)
        .went("suite");
    scene
        .judge(&code(""))
        .is("red: tests fail")
        .shows(&["FAILED new"]);
    scene.write_beside("coin", "pass");
    scene.judge(&[FIX]).is("green: exit 0, 3 tests passed");
}

#[test]
fn a_test_that_the_work_broke_is_tried_ten_times_at_the_seed_and_once_in_a_run() {
    let mut scene = tossing(shell(), "pass fail pass");
    let told = scene.judge(&[FIX]).is(FAILS).went("suite, stability");
    assert!(told.stage().unstable.is_empty());
    assert_eq!(runs(&scene), 11);
    scene.write_beside("coin", "fail");
    scene.judge(&[FIX]).is(FAILS).went("suite");
}

#[test]
fn an_unstable_test_beside_a_real_failure_leaves_the_work_red() {
    let mut scene = tossing(shell(), "pass fail");
    let told = scene.judge(&code("")).is(FAILS).went("suite, stability");
    assert_eq!(told.stage().unstable, ["flaky"]);
}

#[test]
fn a_test_that_failed_at_the_seed_is_a_suspect_only_beside_repaired_ones() {
    let mut scene = tossing(shell(), "fail");
    scene.judge(&code("")).is(FAILS).went("suite");
    scene.trail();
    scene.judge(&[FIX]).is(FAILS).went("suite, stability");
    assert_eq!(runs(&scene), 4);
    tossing(shell(), "fail fail pass")
        .judge(&[FIX])
        .is(INCONCLUSIVE);

    let many = "b fail\nc fail\nd fail\n";
    let mut scene = tossing(shell().file("tests/c", many), "fail");
    scene.judge(&[FIX]).is(FAILS).went("suite");
    scene.trail();
    scene.judge(&code("")).is(FAILS).went("suite, stability");
    assert_eq!(runs(&scene), 11);
}

#[test]
fn more_than_twenty_new_failures_are_the_works_doing() {
    let tests: String = ('a'..='t')
        .map(|name| format!("{name} ${{all-pass}}\n"))
        .collect();
    let mut scene = shell().file("tests/b", &tests).start();
    scene
        .judge(&code("new=pass all=fail old=fail"))
        .went("suite");
    scene
        .judge(&code("new=pass all=fail"))
        .went("suite, stability");
}

#[test]
fn a_hidden_stages_tests_are_never_tried_again() {
    let draft = shell()
        .beside("hidden/notes", "")
        .stage(json!({ "holdout": "hidden" }));
    let mut scene = draft.start();
    scene.judge(&code("new=pass old=fail")).went("suite");
    scene.judge(&[FIX]).is(PASSES);
}

#[test]
fn a_test_that_passes_alone_at_the_seed_is_not_also_tried_among_the_others() {
    let mut scene = python()
        .stage(json!({ "cmd": format!("echo run >>$SIDE/trail; {DISCOVER}") }))
        .start();
    scene.trail();
    scene
        .judge(&[("src/halves.py", &HALF.replace("return 1", "return 22"))])
        .went("suite, stability");
    assert_eq!(runs(&scene), 11);
}
