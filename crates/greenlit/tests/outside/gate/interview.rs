//! The interview, on real packages.

use std::fs;

use greenlit_testkit::model::{Model, Reading, Reply};
use greenlit_testkit::{World, text};
use serde_json::{Value, json};

use super::{FIX, Project, cargo, jest, node, pytest};
use crate::terminal::Terminal;

fn init(world: &mut World, answers: Value, flags: &[&str]) -> Value {
    world.job.set_extension("toml");
    fs::write(world.root.join("answers.json"), answers.to_string()).unwrap();
    world
        .greenlit(
            &[
                &[
                    "init",
                    world.job_path(),
                    "--answers",
                    "../answers.json",
                    "--yes",
                    "--json",
                ],
                flags,
            ]
            .concat(),
        )
        .exits(0)
        .json()
}

fn signs_and_runs(world: &World) -> Value {
    world
        .greenlit(&["sign", world.job_path(), "--yes"])
        .exits(0);
    world.run().ends("green")
}

/// The composer first names a runner that is not there, and mends that when it is told.
fn is_composed(Project { mut world, job }: Project, source: &'static str) {
    let declaring = |cmd: &Value| json!({ "job": "halves", "writeScope": ["src/**"], "close": [{ "name": "suite", "cmd": cmd, "goalSays": "its tests pass", "why": "The suite." }] });
    let mut script = [
        Reply::tool("grep", json!({ "pattern": "half" })),
        Reply::say(declaring(&json!("run-the-tests")).to_string()),
        Reply::say(declaring(&job["close"][0]["cmd"]).to_string()),
        Reply::say(r#"{"close": "keep"}"#),
        Reply::tool(
            "edit",
            json!({ "path": source, "old": "return n\n", "new": "return n / 2\n" }),
        ),
    ]
    .into_iter();
    let model = Model::answering(move |_| script.next().unwrap_or(Reply::say("Done.")));
    let answers = json!({ "goal": "Fix half() so that its tests pass.", "check": "I run the tests.", "worse": "Fewer tests." });
    let written = init(
        &mut world,
        answers,
        &[
            "--base-url",
            model.url(),
            "--model",
            "m-1",
            "--price",
            "1,10",
        ],
    );
    assert!(
        written["stages"][0]["tests"]["failed"].as_u64() > Some(0),
        "{written}"
    );
    assert!(
        model.calls()[1].mentions(source)
            && model.calls()[2].mentions("`run-the-tests` was not found")
    );
    world.sh("sed -i 's/^provider = .*/&\\nplan = \"none\"/' ../job/job.toml");
    assert_eq!(text(&signs_and_runs(&world)["changes"][0]["path"]), source);
}

#[test]
fn a_composed_job_signs_and_runs_on_python() {
    is_composed(pytest(), "src/halves.py");
}

#[test]
fn a_composed_job_signs_and_runs_on_javascript() {
    is_composed(node(), "src/halves.js");
}

#[test]
fn a_composed_job_signs_and_runs_on_rust() {
    is_composed(cargo(), "src/lib.rs");
}

#[test]
fn each_template_for_code_gives_a_job_that_is_red_at_the_seed_and_green_once_done() {
    let new_test = "printf 'from halves import *\\ndef test_more():\\n    assert %s\\n' \"$1\" >tests/test_more.py";
    let cases = [
        (
            "Fix the bug that half(None) crashes.",
            "bug",
            "sed -i 's|n / 2|(n or 0) / 2|' src/halves.py; test 'half(None) == 0'",
        ),
        (
            "Add strict types.",
            "types",
            "sed -i 's/(n):/(n: int) -> float:/' src/halves.py",
        ),
        (
            "Clear the lints.",
            "lints",
            "sed -i /^import/d src/halves.py",
        ),
        ("Raise the coverage.", "coverage", "test 'third(3) == 1'"),
        (
            "Update the dependencies.",
            "dependencies",
            "echo iniconfig==2.1.0 >requirements.txt",
        ),
    ];
    for (goal, template, work) in cases {
        let mut world = pytest().world;
        world.commit(&[
            ("src/halves.py", "import os\n\n\ndef half(n):\n    return n / 2\n\n\ndef third(n):\n    return n / 3\n"),
            ("ruff.toml", "lint.select = ['F']\n"),
        ]);
        world.sh("echo .coverage >>.gitignore; git commit -qam ignore");
        let mut answers = json!({ "goal": goal, "template": template, "target": 100 });
        match template {
            "coverage" => answers["check"] = "pytest --cov=src".into(),
            "dependencies" => {
                world.commit(&[("requirements.txt", "iniconfig==2.0.0\n")]);
                answers["check"] = "pytest".into();
            }
            _ => {}
        }
        world.write("../work.sh", &format!("test() {{ {new_test}; }}\n{work}"));
        let worker = format!(
            "sh -c {}",
            shlex::try_quote(&fs::read_to_string(world.root.join("work.sh")).unwrap()).unwrap()
        );
        let written = init(&mut world, answers, &["--command", &worker, "--setup", ""]);
        assert_eq!(
            (
                text(&written["template"]),
                text(&written["stages"][0]["status"])
            ),
            (template, "red")
        );
        signs_and_runs(&world);
    }
}

#[test]
fn coverage_is_read_from_jest_and_a_checker_that_is_not_installed_is_refused() {
    let mut world = jest().world;
    world.commit(&[(
        "src/halves.js",
        "exports.half = (n) => n / 2;\nexports.third = (n) => {\n  return n / 3;\n};\n",
    )]);
    world.sh("echo coverage/ >>.gitignore; git commit -qam ignore");
    world.write("../answers.toml", "goal = 'Clear the lints.'");
    world
        .greenlit(&["init", "--answers", "../answers.toml", "--yes"])
        .exits(2)
        .says("`node_modules/.bin/eslint` was not found");
    let test = r#"sh -c "echo 'test(`third`, () => expect(require(`./halves`).third(3)).toBe(1));' >src/thirds.test.js""#;
    let written = init(
        &mut world,
        json!({ "goal": "Raise the coverage to 100%.", "template": "coverage" }),
        &["--command", test],
    );
    assert!(
        text(&written["stages"][0]["summary"]).contains("66.66"),
        "{written}"
    );
    signs_and_runs(&world);
}

#[test]
fn the_template_path_works_under_tmux_with_no_model() {
    let mut world = pytest().world;
    let terminal = Terminal::start(&mut world, "init");
    terminal.answer("What is the job?", "Make the tests pass.");
    terminal.answer("How should its checks be made?", "99");
    terminal.wait_for("That does not fit");
    terminal.answer("[suite] >", "");
    terminal.answer("What may change?", "scr");
    terminal.wait_for("name src, if you meant that");
    terminal.answer("What may change?", "src");
    terminal.answer("What must not change?", "");
    terminal.answer("[pytest] >", "");
    terminal.answer(
        "What would count as worse?",
        "A `python3 -m compileall -q src` that fails",
    );
    terminal.answer("by judgement?", "");
    terminal.answer("How often", "w");
    terminal.answer("How much", "2");

    let screen = terminal.wait_for("exit 0");
    assert!(
        screen.contains("red   suite: exit 1")
            && screen.contains("No worker was found")
            && !screen.contains("compose"),
        "{screen}"
    );

    let worker = format!(
        "provider = \"command\"\ncommand = {}",
        json!(["sh", "-c", format!("{FIX}fix")])
    );
    world.write(
        "greenlit.toml",
        &world
            .sh("cat greenlit.toml")
            .replace("provider = \"claude-code\"", &worker),
    );
    world.job = world.repo.join("greenlit.toml");
    signs_and_runs(&world);
}

#[test]
fn a_person_corrects_the_drafted_rubric_and_allows_its_commands() {
    let mut world = World::new(env!("CARGO_BIN_EXE_greenlit"), &[("letter.md", "Hello.\n")]);
    let model = Model::answering(|request| {
        let least = if request.mentions("Two reasons, please") {
            2
        } else {
            1
        };
        let rubric = json!({ "name": "rubric", "kind": "rubric", "path": "letter.md", "goalSays": "give reasons",
            "criteria": [{ "name": "reasons", "ask": "A reason", "rule": "count", "atLeast": least }],
            "examples": [{ "verdict": "pass", "text": "Because A.\nBecause B." }, { "verdict": "fail", "text": "No." }] });
        let draft = json!({ "close": [{ "name": "short", "cmd": "test $(wc -w <letter.md) -lt 99" }, rubric] });
        Reading::of(request).map_or(Reply::say(draft.to_string()), |reading| {
            reading.quoting(&[("reason", "Because")])
        })
    });
    world.write("../answers.toml", "goal = 'Have the letter give reasons.'\ntemplate = 'compose'\nsources = []\ncheck = 'none'\nworse = 'no'\nmustNotChange = ''\ncadence = 'once'\nbudgetUsd = 1\n");
    let terminal = Terminal::start(
        &mut world,
        &format!(
            "init --answers ../answers.toml --base-url {} --model m-1 --price 0,0",
            model.url()
        ),
    );
    for question in [
        "Which file holds",
        "What may change?",
        "[judgement] >",
        "What does a good version have?",
        "[m-1] >",
    ] {
        terminal.answer(question, "");
    }
    terminal.wait_for("$ test $(wc -w");
    terminal.answer("May they be run?", "y");
    terminal.answer("Is this rubric right?", "Two reasons, please.");
    terminal.wait_for("there must be 2 or more");
    terminal.answer("Is this rubric right?", "");
    terminal.wait_for("exit 0");
    world
        .greenlit(&["sign", "greenlit.toml", "--yes"])
        .exits(0)
        .says("there must be 2 or more");
}
