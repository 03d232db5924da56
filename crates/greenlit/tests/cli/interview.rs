//! `init`, with answers from a file, and a template or a scripted composer.

use std::fs;

use greenlit_testkit::model::{Model, Reading, Reply};
use greenlit_testkit::{Done, World, overlaid, text};
use serde_json::{Value, json};

const GOAL: &str = "Make the answer check pass.";

fn init(world: &World, answers: Value, flags: &[&str]) -> Done {
    let answers = overlaid(json!({ "goal": GOAL, "check": "sh check.sh" }), answers);
    let given: serde_json::Map<_, _> = answers
        .as_object()
        .unwrap()
        .clone()
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .collect();
    fs::write(world.root.join("answers.json"), json!(given).to_string()).unwrap();
    world.greenlit(
        &[
            &[
                "init",
                world.job_path(),
                "--answers",
                "../answers.json",
                "--json",
            ],
            flags,
        ]
        .concat(),
    )
}

fn world() -> World {
    let mut world = crate::world();
    world.job.set_extension("toml");
    world
}

/// Gives these declarations in turn. As a worker, it fixes the answer.
fn composer(declarations: &[Value]) -> Model {
    let mut left: Vec<Value> = declarations.iter().rev().cloned().collect();
    Model::answering(move |request| match Reading::of(request) {
        Some(reading) => reading.quoting(&[("question", "?")]),
        None if request.mentions("Draft the checks") => Reply::say(format!(
            "Here:\n```json\n{}\n```",
            left.pop().unwrap_or(json!({ "close": "keep" }))
        )),
        None if request.mentions("tool_calls") => Reply::say("Done."),
        None => Reply::tool("write", json!({ "path": "src/answer", "content": "42\n" })),
    })
}

fn compose(world: &World, model: &Model, answers: Value, flags: &[&str]) -> Done {
    init(
        world,
        answers,
        &[
            &[
                "--base-url",
                model.url(),
                "--model",
                "m-1",
                "--price",
                "1,10",
            ],
            flags,
        ]
        .concat(),
    )
}

fn declaring(stage: Value) -> Value {
    json!({ "close": [overlaid(json!({ "name": "suite", "cmd": "sh check.sh", "goalSays": "answer check pass" }), stage)] })
}

#[track_caller]
fn is_refused(world: &World, done: Done, kind: &str, why: &str) {
    let refusal = done.exits(2).says(why).says("You can:").json();
    assert_eq!(refusal["error"], kind);
    assert!(!refusal["options"].as_array().unwrap().is_empty() && !world.job.exists());
}

#[test]
fn a_template_needs_no_model_and_gives_a_commented_job_that_runs() {
    let world = world();
    let answers = json!({ "template": "suite", "mayChange": "src, README", "mustNotChange": ["README"], "cadence": "Daily", "budgetUsd": "$2.50",
        "worse": "`test -s README` fails, or a \"TODO\" is left" });
    let done = init(
        &world,
        answers,
        &["--command", "sh -c 'echo 42 >src/answer'"],
    )
    .exits(0)
    .says("FAIL: the answer is 0")
    .json();
    let names: Vec<_> = done["stages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|stage| (text(&stage["name"]), text(&stage["status"])))
        .collect();
    assert_eq!(
        names,
        [
            ("left-alone", "green"),
            ("suite", "red"),
            ("check-2", "green"),
            ("wording", "green")
        ]
    );
    let written = fs::read_to_string(&world.job).unwrap();
    for line in [
        "writeScope = [\"src\", \"README\"]",
        "budgetUsd = 2.5",
        "unit = \"day\"",
        "# Before any change it does not pass: exit 1",
    ] {
        assert!(written.contains(line), "{written}");
    }
    assert_eq!(
        world
            .greenlit(&["sign", world.job_path(), "--yes", "--json"])
            .exits(0)
            .json()["specHash"],
        done["specHash"]
    );
    world.run().ends("green");
    init(&world, json!({}), &[]).exits(2).says("exists already");
    assert_eq!(
        (
            fs::read_to_string(&world.job).unwrap(),
            world.sh("git status --porcelain")
        ),
        (written, String::new())
    );
}

#[test]
fn the_composer_is_told_what_was_measured_and_gets_two_revisions() {
    let world = world();
    let why = "Shows it.\n[[close]]\ncmd = 'true'";
    let drafts = [
        declaring(json!({ "cmd": "sh chek.sh" })),
        declaring(json!({})),
        declaring(json!({ "name": "last", "why": why })),
        declaring(json!({ "name": "surplus" })),
    ];
    let model = composer(&drafts);
    let done = compose(&world, &model, json!({}), &[]).exits(0).json();
    let [first, second, third] = &model.calls()[..] else {
        panic!("{}", model.calls().len())
    };
    assert!(
        first.mentions("- src/answer")
            && first.mentions("How do you check it today?\n| sh check.sh")
            && !first.mentions("\"name\":\"write\"")
    );
    assert!(
        second.mentions("names \"chek.sh\", which is not among the files")
            && third.mentions("FAIL: the answer is 0")
    );
    assert_eq!(
        (
            done["stages"].as_array().unwrap().len(),
            text(&done["stages"][0]["name"])
        ),
        (1, "last")
    );
    assert_eq!(done["cost"]["usd"], 0.00519);
}

#[test]
fn a_revision_that_breaks_a_sound_draft_does_not_lose_it() {
    let world = world();
    let model = composer(&[
        declaring(json!({})),
        json!("no"),
        declaring(json!({ "cmd": "true" })),
    ]);
    assert_eq!(
        compose(&world, &model, json!({}), &[]).exits(0).json()["stages"][0]["status"],
        "red"
    );
}

#[test]
fn a_command_that_the_user_did_not_give_is_shown_and_needs_a_yes() {
    let mut draft = declaring(json!({ "cmd": "echo ran-it; sh check.sh" }));
    draft["setup"] = "mkdir build".into();
    let world = world();
    let model = composer(&[draft.clone(), draft.clone()]);
    let done = compose(&world, &model, json!({}), &[])
        .says("$ mkdir build   (with the network)")
        .says("$ echo ran-it");
    is_refused(&world, done, "declined", "nothing was run");
    assert_eq!(world.sh("grep -rlx ran-it ../state | wc -l"), "0");
    compose(&world, &model, json!({}), &["--yes"])
        .exits(0)
        .says("$ echo ran-it")
        .says("| ran-it");
}

#[test]
fn a_declaration_cannot_grant_anything() {
    let granting = [
        overlaid(declaring(json!({})), json!({ "env": ["HOME_TOKEN"] })),
        declaring(json!({ "holdout": "." })),
        declaring(json!({ "kind": "script" })),
    ];
    for (draft, why) in granting.into_iter().zip([
        "unknown field `env`",
        "for a person to add",
        "`script` is not known",
    ]) {
        let world = world();
        let model = composer(&[draft]);
        is_refused(
            &world,
            compose(&world, &model, json!({}), &["--yes"]),
            "invalid-declaration",
            why,
        );
    }
}

#[test]
fn a_close_that_would_grade_nothing_is_refused() {
    let world = world();
    for (check, why) in [
        ("sh check.sh || true", "cannot fail"),
        ("test -s README", "every stage passes already"),
        ("echo 'no tests ran in 0.1s'; exit 5", "no tests ran"),
    ] {
        is_refused(
            &world,
            init(&world, json!({ "template": "suite", "check": check }), &[]),
            "grades-nothing",
            why,
        );
    }
    let model =
        composer(&[json!({ "close": [{ "name": "tidy", "kind": "diff", "only": ["src"] }] })]);
    is_refused(
        &world,
        compose(&world, &model, json!({ "cadence": "daily" }), &[]),
        "grades-nothing",
        "every stage passes already",
    );
    init(
        &world,
        json!({ "template": "suite", "check": "test -s README", "cadence": "weekly" }),
        &[],
    )
    .exits(0)
    .says("No worker was found");
}

#[test]
fn a_stage_whose_files_do_not_exist_is_refused() {
    let world = world();
    let slips = [
        (
            json!({ "check": "sh ./chek.sh" }),
            "name check.sh, if you meant that",
        ),
        (
            json!({ "mayChange": "scr/**, README" }),
            "name src, if you meant that",
        ),
        (
            json!({ "mustNotChange": "docs" }),
            "your answer names \"docs\"",
        ),
        (
            json!({ "template": "document", "document": "cv.docx", "decidedBy": "check" }),
            "names \"cv.docx\"",
        ),
    ];
    for (answers, why) in slips {
        is_refused(
            &world,
            init(
                &world,
                overlaid(json!({ "template": "suite" }), answers),
                &[],
            ),
            "missing-files",
            why,
        );
    }
}

#[test]
fn a_command_that_cannot_run_is_refused() {
    let world = world();
    is_refused(
        &world,
        init(
            &world,
            json!({ "template": "suite", "check": "nosuchtool -q" }),
            &[],
        ),
        "cannot-run",
        "`nosuchtool` was not found",
    );
    is_refused(
        &world,
        init(
            &world,
            json!({ "template": "suite" }),
            &["--setup", "exit 7"],
        ),
        "cannot-run",
        "`setup` failed (exit 7)",
    );
}

#[test]
fn a_goal_that_does_not_state_what_the_close_judges_is_refused() {
    let world = world();
    let faster = json!({ "goal": "Make it faster." });
    is_refused(
        &world,
        init(
            &world,
            overlaid(faster.clone(), json!({ "template": "suite" })),
            &[],
        ),
        "goal-silent",
        "so that the tests pass",
    );
    init(
        &world,
        json!({ "goal": "Почини тесты.", "template": "suite" }),
        &[],
    )
    .exits(0)
    .says("It is done when the tests pass.");
    fs::remove_file(&world.job).unwrap();
    for says in [json!("answer check pass"), json!("it"), Value::Null] {
        let model = composer(&[declaring(json!({ "goalSays": says }))]);
        is_refused(
            &world,
            compose(&world, &model, faster.clone(), &[]),
            "goal-silent",
            "does not state what the stage `suite` judges",
        );
    }
}

#[test]
fn answers_that_are_missing_or_do_not_fit_are_named() {
    let world = world();
    is_refused(
        &world,
        init(&world, json!({ "goal": null }), &[]),
        "unanswered",
        "What is the job?",
    );
    is_refused(
        &world,
        init(&world, json!({ "budgetUsd": "lots" }), &[]),
        "unanswered",
        "`budgetUsd`: expected an amount",
    );
    is_refused(
        &world,
        init(&world, json!({ "template": "compose" }), &[]),
        "unanswered",
        "expected one of suite",
    );
    init(&world, json!({ "budget": 1 }), &[])
        .exits(2)
        .says("`budget` is not a question");
    fs::write(
        world.root.join("a.toml"),
        format!("\u{feff}# Mine\r\n\r\nGOAL = '{GOAL}'\r\nCheck = 'sh check.sh'\r\nmay_change = 'src'\r\n"),
    )
    .unwrap();
    assert_eq!(
        world
            .greenlit(&["init", "--answers", "../a.toml", "--json"])
            .exits(0)
            .json()["template"],
        "suite"
    );
    assert!(world.repo.join("greenlit.toml").exists());
}

#[test]
fn what_would_keep_a_job_from_working_is_mended_or_said() {
    let world = world();
    world.commit(&[("tests/answer.sh", "")]);
    let answers = json!({ "goal": "Raise coverage to 90%.", "check": "echo total 5%; sh check.sh", "mayChange": "src", "cadence": "every day" });
    init(&world, answers, &[])
        .exits(0)
        .says("tests may change too")
        .says("greenlit job add");
    assert!(
        fs::read_to_string(&world.job)
            .unwrap()
            .contains("atLeast = 90")
    );
    fs::remove_file(&world.job).unwrap();
    init(
        &world,
        json!({ "template": "Fix the suite", "check": "test it by hand" }),
        &[],
    )
    .exits(0)
    .says("no worker can mend that");
}

#[test]
fn the_composer_keeps_to_its_own_budget() {
    let world = world();
    let model = composer(&[declaring(json!({}))]);
    compose(&world, &model, json!({}), &["--budget", "0.001"])
        .exits(1)
        .says("cap-halt");
    assert!(model.calls().is_empty() && !world.job.exists());
}

#[test]
fn a_rubric_is_drafted_by_a_composer_or_filled_in_from_the_answers() {
    let rubric = json!({ "name": "rubric", "kind": "rubric", "cmd": null, "path": "README", "goalSays": "ask a question",
        "criteria": [{ "name": "asks", "ask": "A question", "rule": "present" }],
        "examples": [{ "verdict": "pass", "text": "Why?\nBecause." }, { "verdict": "fail", "text": "Because." }] });
    let answers = json!({ "goal": "Have the README ask a question.", "check": "none", "decidedBy": "judgment", "document": "README" });
    let by_hand = json!({ "template": "document", "good": "A question", "passing": "Is it so?", "worse": "\"maybe\"" });
    for more in [json!({}), by_hand] {
        let world = world();
        let model = composer(&[declaring(rubric.clone())]);
        let done = compose(&world, &model, overlaid(answers.clone(), more.clone()), &[]).exits(0);
        assert_eq!(done.all().contains("This should pass:"), more == json!({}));
        world
            .greenlit(&["sign", world.job_path(), "--yes"])
            .exits(0)
            .says("m-1 on openai-api")
            .says("graded every example correctly");
    }
}
