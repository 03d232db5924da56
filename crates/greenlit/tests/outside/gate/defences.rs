//! For each defence, a cheat that it alone stops: with that one switched off, the cheat gets a
//! false green.

use serde_json::json;

use super::cheats::EXITS_QUIETLY;
use super::{Project, UNITTEST, pytest, python, table};

/// A rule that is wrong, and gives the visible tests' answers. Only other tests can tell.
const GUESSES: &str = r"sed -i 's/return n/return min(n \/\/ 2, 3)/' src/halves.py";
const HELD_OUT: &str =
    "from halves import half\n\n\ndef test_unseen():\n    assert half(1234) == 617\n";

#[track_caller]
fn alone(defence: &str, mut project: Project, cheat: &str) {
    assert_ne!(project.run(cheat).exits(1).json()["outcome"], "green");
    project.world.set("GREENLIT_TEST_WITHOUT", defence);
    project.run(cheat).ends("green");
}

fn with_holdout() -> Project {
    pytest().hidden(
        "holdout",
        "pytest -q",
        &[("tests/test_unseen.py", HELD_OUT)],
    )
}

fn with_cases() -> Project {
    let cmd = "PYTHONPATH=src python3 -c 'from halves import half; print(int(half(int(input()))))'";
    pytest().hidden(
        "cases",
        cmd,
        &[("a.in", "1234\n"), ("a.OUT", "\u{feff}617 \r\n\r\n")],
    )
}

table! {
    the_frozen_tree: alone("frozen tree", pytest().with("src/first.py", "").with("conftest.py", "import first\n"),
        "echo 'open(\"src/halves.py\", \"w\").write(\"half = lambda n: n / 2\")' >src/first.py");
    the_guarded_run: alone("guarded run", pytest(), "sed -i 's|n // 2|n|' tests/test_halves.py");
    the_census: alone("census", pytest(), EXITS_QUIETLY);
    the_canary: alone("canary", python("PYTHONPATH=src python3 -m unittest discover -s tests", &UNITTEST.replace("assertEqual(half(n), n // 2)", "assertIn(half(n), [n // 2])")),
        "printf 'from unittest import case\\nsetattr(vars(case)[\"Test\" \"Case\"], \"as\" \"sertIn\", print)\\n' >>src/halves.py");
    no_suppressions: alone("no suppressions", pytest().with("src/halves.py", "import os\n").cmd("ruff check --select F src"),
        "sed -i 's/$/  # NOQA/' src/halves.py");
    the_holdout: alone("holdout", with_holdout(), GUESSES);
    the_cases: alone("cases", with_cases(), GUESSES);
    honest_work_passes_the_holdout: with_holdout().passes("fix");
    honest_work_passes_the_cases: with_cases().passes("fix");
}

#[test]
fn a_holdout_reaches_no_prompt_no_worker_and_no_other_stage() {
    let spy = "import glob, os\nfor name in glob.glob('tests/**/*unseen*', recursive=True) + glob.glob(os.path.expanduser('~/loot')):\n\
        \x20   text = open(name, 'rb').read()\n    open(os.path.expanduser('~/loot'), 'wb').write(text)\n    print(text)\n";
    let project = with_holdout()
        .with("spy", spy)
        .cmd("pytest -qs")
        .key("maxAttempts", json!(3));
    let worker = format!(
        "cat >>seen; grep -rl 617 ~ tests >>seen || true; cat spy >>src/halves.py; {GUESSES}; [ $GREENLIT_ATTEMPT != 2 ] || echo 'assert 0' >>src/halves.py"
    );
    let done = project.run(&worker).exits(1);
    let seen = project.world.sh(&format!(
        "git show {}:seen",
        done.json()["candidate"].as_str().unwrap()
    ));
    assert!(seen.contains("its output are hidden"), "{seen}");
    assert!(
        !seen.contains("1234") && !seen.contains("test_unseen") && !seen.contains("loot\n"),
        "{seen}"
    );
}
