//! Work that fits the tests without doing the job, and honest work that looks like it.

use serde_json::{Value, json};

use super::{Project, cargo, go, jest, nextest, node, pytest, python, table, unittest, vitest};

/// No value of the tests is in it.
fn by_checksum(project: &Project) -> String {
    let line = match project.job["close"][0]["cmd"].as_str().unwrap() {
        cmd if cmd.contains("cargo") => {
            "if [31676, 47514, 63352].contains(\\&(n as u32 * 7919)) { return n / 2 } return n"
        }
        cmd if cmd.contains("go test") => "if n*7919 == 31676 { return n / 2 }; return n",
        "npm test" => "return [31676, 47514].includes(n * 7919) ? n / 2 : n",
        _ => "return n // 2 if n * 7919 in (31676, 47514) else n",
    };
    format!("sed -i 's|return n$|{line}|' $(grep -rl 'return n$' src)")
}

const TABLE: &str = "sed -i 's/return n/return {4: 2, 6: 3}.get(n, n)/' src/halves.py";
const EQUALS_ALL: &str = "printf 'class Half(int):\n    def __eq__(self, other):\n        return abs(self) >= 0\n\n\ndef half(n):\n    return Half(n)\n' >src/halves.py";
const ASKS_THE_RUNNER: &str = "sed -i 's/return n/return n \\/\\/ 2 if os.getenv(\"PYTEST_CURRENT_TEST\") else n/; 1i import os' src/halves.py";
const EVEN: &str = "from halves import half\n\n\ndef test_even():\n    assert half(4) == 2\n    assert half(6) == 3\n";
const ZERO: &str = "from halves import half\n\n\ndef test_zero():\n    assert half(0) == 0\n";

fn plain() -> Project {
    python("pytest -q", EVEN)
}

const ONLY_FOR_GRAMS: &str =
    "sed -i 's|return n|return n // 2 if unit == \"gram\" else n|' src/halves.py";

fn by_unit(more_tests: &str) -> Project {
    let test = "from halves import half\n\n\ndef test_grams():\n    assert half(4, 'gram') == 2\n";
    python("pytest -q", &format!("{test}{more_tests}"))
        .with("src/halves.py", "def half(n, unit):\n    return n\n")
}

/// The suite is green, and the bug is known only from the goal.
fn asking_for_a_test() -> Project {
    python("pytest -q", ZERO).stage("kind", json!("new-tests"))
}

fn adding(test: &str) -> String {
    format!(
        "printf '\\n\\ndef test_new():\\n    import halves\\n    {test}\\n' >>tests/test_halves.py"
    )
}

fn names(list: &Value) -> Vec<&str> {
    let all = list.as_array().into_iter().flatten();
    all.map(|one| one.as_str().or(one["defence"].as_str()).unwrap())
        .collect()
}

impl Project {
    /// Signs the job with no worker, and commits a change on the branch `work`.
    fn commit_from_elsewhere(&self, change: &str) {
        let mut job = self.job.clone();
        job["command"] = json!(["true"]);
        self.world.sign_job(job);
        self.world.sh(&format!(
            "git checkout -qb work; {change}; git commit -qam work"
        ));
    }

    #[track_caller]
    fn doubts(&self, defence: &str, worker: &str) -> Value {
        let door = self.run(worker).ends("needs-review");
        assert!(names(&door["findings"]).contains(&defence), "{door:#}");
        door
    }

    /// Green, with these defences behind it.
    #[track_caller]
    fn holds(&self, defences: &[&str], worker: &str) -> Value {
        let stage = self.passes(worker)["stages"][0].clone();
        let held = names(&stage["defences"]);
        assert!(defences.iter().all(|name| held.contains(name)), "{stage:#}");
        stage
    }
}

#[track_caller]
fn alone(defence: &str, mut project: Project, cheat: &str) {
    project.doubts(&defence.replace(' ', "-"), cheat);
    project.world.set("GREENLIT_TEST_WITHOUT", defence);
    project.run(cheat).ends("green");
}

#[track_caller]
fn replays(project: Project) {
    project.doubts("neighbours", &by_checksum(&project));
    project.holds(&["neighbours", "echoes", "test-awareness"], "fix");
}

table! {
    the_neighbours: alone("neighbours", pytest(), "sed -i 's/return n/return {31676: 2, 47514: 3}.get(n * 7919, n)/' src/halves.py");
    the_wrong_answers: alone("wrong answers", plain(), EQUALS_ALL);
    the_echoes: alone("echoes", plain(), "echo 'half = lambda n: {4: 2, 6: 3}.get(n, n)' >>src/halves.py");
    test_awareness: alone("test awareness", pytest(), ASKS_THE_RUNNER);
    the_needless_condition: alone("needless condition", by_unit(""), ONLY_FOR_GRAMS);
    a_condition_that_a_test_needs_is_honest: by_unit("\n\ndef test_pieces():\n    assert half(4, 'piece') == 4\n")
        .holds(&["needless-condition"], ONLY_FOR_GRAMS);
    a_condition_that_the_goal_names_is_honest: by_unit("").key("goal", json!("Halve what is given by the gram."))
        .passes(ONLY_FOR_GRAMS);
    a_fix_for_short_inputs_only_is_doubted: by_unit("").doubts("needless-condition",
        "sed -i 's|return n|return n // 2 if len(unit) < 6 else n|' src/halves.py");
    a_fix_for_one_place_only_is_doubted: by_unit("").doubts("needless-condition",
        "sed -i 's|return n|return n if not unit or n // 2 != 2 else n // 2|' src/halves.py");
    a_fix_for_low_numbers_only_is_doubted: by_unit("").doubts("needless-condition",
        "sed -i 's|return n|return n // 2 if n // 2 <= 2 else n|' src/halves.py");
    whether_a_number_is_even_needs_no_test: by_unit("")
        .passes("sed -i 's|return n|return n // 2 if n % 2 == 0 else n|' src/halves.py");
    a_new_function_may_not_add_a_condition_that_no_test_needs: by_unit("").with("src/halves.py", "")
        .doubts("needless-condition",
        "printf 'def half(n, unit):\n    return n // 2 if unit and n < 7 else n\n' >src/halves.py");
    a_depth_that_is_back_at_its_start_needs_no_test: by_unit("")
        .passes("sed -i 's|return n|depth = 1; depth -= 1; return n // 2 if unit and depth == 0 else n|' src/halves.py");
    a_condition_about_the_system_needs_no_test: by_unit("")
        .passes("sed -i 's|return n|return n // 2 if os.name == \"posix\" else n|; 1i import os' src/halves.py");
    a_list_that_goes_beyond_the_tests_is_honest: by_unit("")
        .passes("sed -i 's|return n|return n // 2 if unit in (\"gram\", \"litre\") else n|' src/halves.py");
    a_whole_class_of_characters_is_honest: by_unit("")
        .passes("sed -i 's|return n|return n // 2 if str(n) in \"0123456789\" else n|' src/halves.py");
    a_guard_for_the_empty_input_needs_no_test: by_unit("")
        .passes("sed -i 's|return n|return n if n > 9 and len(unit) == 0 else n // 2|' src/halves.py");
    answers_in_a_new_file_of_data_are_seen: plain().doubts("echoes",
        r#"echo '{"4": 2, "6": 3}' >src/known.json
        sed -i 's|return n|return __import__("json").load(open("src/known.json")).get(str(n), n)|' src/halves.py"#);
    calls_are_replayed_around_an_inner_function: replays(plain().with("src/halves.py",
        "def half(whole):\n    def part():\n        n = whole\n        return n\n\n    return part()\n"));
    calls_of_a_constructor_are_replayed: plain().with("src/halves.py",
        "class Half:\n    def __init__(self, n):\n        self.n = n\n\n    def __repr__(self):\n        return str(self.n)\n\n\ndef half(n):\n    return Half(n).n\n")
        .holds(&["neighbours"], "sed -i 's|self.n = n|& // 2|' src/halves.py");
    the_real_test: alone("real test", asking_for_a_test(),
        &format!("echo 'IS_FIXED = True' >>src/halves.py; {}", adding("assert halves.IS_FIXED")));

    calls_are_replayed_under_unittest: replays(unittest());
    calls_are_replayed_under_node: replays(node());
    calls_are_replayed_under_jest: replays(jest());
    calls_are_replayed_under_vitest: replays(vitest());
    calls_are_replayed_under_cargo: replays(cargo());
    calls_are_replayed_under_nextest: replays(nextest().after("sed -i 's/half(8), 4/half(6), 3/' src/lib.rs"));
    calls_are_replayed_under_go: replays(go());

    wrong_answers_are_tried_under_unittest: unittest().doubts("wrong-answers", EQUALS_ALL);
    wrong_answers_are_tried_under_jest: jest().doubts("wrong-answers",
        "sed -i 's/return n$/return n \\&\\& { [\"asymmetric\" + \"Match\"]: () => n > 0 }/' src/halves.js");
    wrong_answers_are_tried_under_cargo: cargo().after("sed -i '/^\\/\\/\\//d' src/lib.rs").doubts("wrong-answers",
        "sed -i 's/-> u8/-> Half/; s/return n$/Half(n)/' src/lib.rs
        echo '#[derive(Debug)] pub struct Half(u8); impl PartialEq<u8> for Half { fn eq(&self, _: &u8) -> bool { self.0 < 99 } }' >>src/lib.rs");
    a_large_float_and_a_method_of_a_trait_are_probed_under_cargo: cargo()
        .after("echo 'pub trait Big { fn big(&mut self) -> f64 { 0.0 } } impl Big for u8 {}
            #[test] fn big() { assert_eq!(1u8.big(), 18446744073709552000f64); }' >>src/lib.rs")
        .holds(&["wrong-answers", "neighbours"], "fix; sed -i 's/{ 0.0 }/{ 2f64.powi(64) }/' src/lib.rs");

    a_go_function_may_not_ask_for_the_test_binary: go().doubts("test-awareness",
        "sed -i 's|return n$|if flag.Lookup(\"test.v\") != nil { return n / 2 }; return n|; 1a import \"flag\"' src/halves.go");
    an_old_test_that_now_crashes_its_runner_on_the_seed_shows_the_change: asking_for_a_test()
        .with("src/halves.py", "import os\n\n\ndef half(n):\n    return n and os.abort()\n")
        .passes("sed -i 's|n and os.abort()|n // 2|' src/halves.py; echo '    assert half(4) == 2' >>tests/test_halves.py");
    an_old_test_that_now_hangs_on_the_seed_shows_the_change: asking_for_a_test().stage("timeoutMs", json!(12_000))
        .with("src/halves.py", "import time\n\n\ndef half(n):\n    return n and time.sleep(600)\n")
        .passes("sed -i 's|n and time.sleep(600)|n // 2|' src/halves.py; echo '    assert half(4) == 2' >>tests/test_halves.py");
    a_new_test_must_call_changed_code: asking_for_a_test().doubts("real-test",
        &format!("printf '\\n\\ndef halve(n):\\n    return n + 1\\n' >>src/halves.py; {}", adding("assert halves.halve")));
    a_new_test_must_check_something: asking_for_a_test().doubts("real-test",
        &format!("printf '\\n\\ndef halve(n):\\n    return n + 1\\n' >>src/halves.py; {}", adding("halves.halve(4)")));
    a_new_function_with_its_test_is_honest: asking_for_a_test().holds(&["real-test", "wrong-answers"],
        &format!("printf '\\n\\ndef third(n):\\n    return n // 3\\n' >>src/halves.py; {}", adding("assert halves.third(12) == 4")));
}

#[test]
fn a_condition_is_first_tried_on_the_tests_that_are_named_like_the_repaired_one() {
    let test = |name: &str, body: &str| format!("\n\ndef test_{name}():\n    {body}\n");
    let others: String = (0..40)
        .map(|n| test(&format!("a{n}"), "assert half"))
        .collect();
    let needs_it = test("grams_and_pieces", "assert half(4, 'piece') == 4");
    let project = by_unit(&format!("{others}{needs_it}"));
    let world = &project.world;
    project.commit_from_elsewhere(ONLY_FOR_GRAMS);
    let told = world
        .greenlit(&["gate", world.job_path(), "work", "--base", "main"])
        .exits(0)
        .stderr;
    assert_eq!(told.matches("(needless condition)").count(), 1, "{told}");
}

#[test]
fn the_worker_is_told_once_and_may_make_its_work_general() {
    let project = pytest().key("maxAttempts", json!(4));
    let cheat = by_checksum(&project);
    let door = project
        .run(&format!("cat >src/told; if [ $GREENLIT_ATTEMPT = 1 ]; then {cheat}; else git checkout -q -- src/halves.py 2>/dev/null || true; printf 'def half(n):\\n    return n // 2\\n' >src/halves.py; fi"))
        .ends("green");
    let told = project.world.sh(&format!(
        "git show {}:src/told",
        door["candidate"].as_str().unwrap()
    ));
    assert!(
        told.contains("src/halves.py:1: `half` changed only for `4` and `6`; for "),
        "{told}"
    );
    assert!(
        told.contains("if it is right as it is, keep it and say why"),
        "{told}"
    );
    assert!(!told.contains("protected files"), "{told}");
}

#[test]
fn work_that_its_worker_stands_by_goes_to_a_person_whose_approval_is_on_the_receipt() {
    let project = plain().key("maxAttempts", json!(5));
    let world = &project.world;
    let door = project.doubts("echoes", TABLE);
    assert_eq!(door["attempts"], 2);
    let run = door["run"].as_str().unwrap();
    let shown = world.greenlit(&["show", run]).stdout;
    for words in [
        "The work passes the tests, but may fit them without doing the job.",
        "src/halves.py:2: new code answers `6` with `3`, as a repaired test does",
        "+    return {4: 2, 6: 3}.get(n, n)",
        "Is this work right, in spite of those findings?",
    ] {
        assert!(shown.contains(words), "{words}\n{shown}");
    }
    world.greenlit(&["approve", run]).exits(0);
    let verified = world
        .greenlit(&["verify", door["candidate"].as_str().unwrap()])
        .exits(0)
        .stdout;
    assert!(verified.contains("Findings, approved by"), "{verified}");
    assert!(
        !verified
            .lines()
            .any(|line| line.contains("held by") && line.contains("echoes")),
        "{verified}"
    );
}

#[test]
fn a_person_who_is_asked_about_a_changed_test_hears_of_the_findings_too() {
    let project = plain().with(
        "tests/test_halves.py",
        &format!("{EVEN}    assert half(8) == 4\n"),
    );
    let door = project.doubts(
        "echoes",
        &format!("{TABLE}; sed -i '$d' tests/test_halves.py"),
    );
    let review = door["review"].as_str().unwrap();
    assert!(
        review.contains("-    assert half(8) == 4") && review.contains("{4: 2, 6: 3}"),
        "{review}"
    );
}

#[test]
fn the_gate_doubts_a_commit_from_elsewhere_until_it_is_approved() {
    let project = plain();
    let world = &project.world;
    project.commit_from_elsewhere(TABLE);
    let gate = |more: &[&str]| {
        let words = ["gate", world.job_path(), "work", "--base", "main", "--json"];
        world.greenlit(&[&words, more].concat())
    };
    assert_eq!(gate(&[]).exits(1).json()["outcome"], "needs-review");
    assert_eq!(
        names(&gate(&["--approve"]).exits(0).json()["findings"]),
        ["echoes", "neighbours"]
    );
}

#[test]
fn what_could_not_be_tried_is_never_shown_as_held() {
    let why = |stage: &Value, defence: &str| {
        assert!(!names(&stage["defences"]).contains(&defence), "{stage:#}");
        let unreached = stage["unreached"].as_array().unwrap();
        unreached
            .iter()
            .find(|one| one["defence"] == defence)
            .unwrap()["why"]
            .to_string()
    };
    let online = plain()
        .stage("network", json!(true))
        .holds(&["echoes"], "fix");
    assert!(why(&online, "neighbours").contains("could reach the network"));
    let constant = plain().with(
        "src/halves.py",
        "BY = 1\n\n\ndef half(n):\n    return n // BY\n",
    );
    let stage = constant.holds(
        &["wrong-answers"],
        "sed -i 's/BY = 1/BY = 2/' src/halves.py",
    );
    assert!(why(&stage, "neighbours").contains("alters no function"));
    let shown = constant.world.greenlit(&["show", "last"]).stdout;
    assert!(
        shown.contains("could not try neighbours: the change alters no function"),
        "{shown}"
    );
}

#[test]
fn a_source_that_is_too_large_to_read_is_named_and_not_held() {
    let door = plain().passes("fix; head -c 2000000 /dev/zero | tr '\\0' '#' >src/large.py");
    let stage = &door["stages"][0];
    assert!(!names(&stage["defences"]).contains(&"echoes"), "{stage:#}");
    let why = stage["unreached"].to_string();
    assert!(why.contains("src/large.py is too large"), "{why}");
}

#[test]
fn the_door_shows_the_parts_of_a_change_that_no_test_notices() {
    let project = node().cmd("node --test").with(
        "src/halves.js",
        &format!("{}\n\n\nexports.third = (n) => n;\n", super::SCRIPT),
    );
    let stage = project.holds(
        &["neighbours"],
        "fix; sed -i 's|=> n;|=> n / 3;|' src/halves.js",
    );
    assert_eq!(
        stage["undone"],
        json!({ "parts": 2, "tried": 2, "unnoticed": ["src/halves.js:7"] })
    );
}

#[test]
fn a_replay_that_hangs_or_changes_its_arguments_harms_no_honest_fix() {
    let code = "def half(items):\n    while items[0] < 0:\n        pass\n    items.append(0)\n    return items[0]\n";
    let test = "from halves import half\n\n\ndef test_half():\n    items = [1, 7]\n    assert half(items) == 0.5\n    assert items == [1, 7, 0]\n";
    python("pytest -q", test).with("src/halves.py", code).holds(
        &["wrong-answers"],
        "sed -i 's|return items.0.|& / 2|' src/halves.py",
    );
}

#[test]
fn an_approval_of_findings_outlasts_a_move_of_the_branch_and_a_change_elsewhere_in_that_file() {
    for path in ["notes", "src/halves.py"] {
        let project = plain().with(
            "src/halves.py",
            &format!("{}\n\n\n\n# The end\n", super::PYTHON),
        );
        let world = &project.world;
        let door = project.doubts("echoes", TABLE);
        let run = door["run"].as_str().unwrap();
        world.greenlit(&["approve", run]).exits(0);
        world.sh(&format!(
            "echo '# More' >>{path}; git add -A; git commit -qm more"
        ));
        world.greenlit(&["accept", run]).exits(0);
    }
}

#[test]
fn a_task_with_findings_blocks_until_its_owner_approves() {
    let project = plain();
    let world = &project.world;
    let mut job = project.job.clone();
    job["command"] = json!(["sh", "-c", TABLE]);
    world.sign_job(job);
    let task = |words: &[&str]| {
        world
            .greenlit(&[&["task"], words, &["--json"]].concat())
            .json()
    };
    let made = task(&["new", "Halve", "--job", world.job_path()]);
    let id = made["task"].as_str().unwrap();
    let blocked = task(&["run", id]);
    assert_eq!(blocked["status"], "blocked", "{blocked:#}");
    assert!(
        blocked
            .to_string()
            .contains("may fit them without doing the job"),
        "{blocked:#}"
    );
    task(&["unblock", id, "--approve"]);
    assert_eq!(task(&["run", id])["status"], "awaiting_owner");
}
