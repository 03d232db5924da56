use greenlit_testkit::model::{Model, Reading, Reply};
use greenlit_testkit::panel::Panel;
use serde_json::{Value, json};

use super::{column, version};
use crate::{FIX, text, world};

fn begin(panel: &Panel, more: Value) -> String {
    let body = greenlit_testkit::overlaid(json!({ "path": "." }), more);
    format!(
        "/interviews/{}",
        text(&panel.post("/interviews", "", body).is(200)["id"])
    )
}

fn at_rest(panel: &Panel, path: &str) -> Value {
    panel.until(path, |now| now["phase"] != "working")
}

/// Answers the question that is open, which must be about `topic`.
#[track_caller]
fn answer(panel: &Panel, path: &str, topic: &str, words: &str) -> Value {
    let now = at_rest(panel, path);
    assert_eq!(now["question"]["topic"], topic, "{:#}", now["messages"]);
    let send = |words| {
        panel.post(
            &format!("{path}/answer"),
            version(&now),
            json!({ "text": words }),
        )
    };
    send(words).is(200);
    assert!([409, 412].contains(&send("twice").status));
    at_rest(panel, path)
}

/// Gives the interview once it has no more questions.
fn finish(panel: &Panel, path: &str, words: impl Fn(&str) -> &'static str) -> Value {
    let mut now = at_rest(panel, path);
    while let Some(topic) = now["question"]["topic"].as_str() {
        assert!(now["messages"].as_array().unwrap().len() < 80, "{now:#}");
        now = answer(panel, path, topic, words(topic));
    }
    now
}

fn interview(panel: &Panel, words: impl Fn(&str) -> &'static str) -> (String, Value) {
    let path = begin(panel, json!({}));
    let now = finish(panel, &path, words);
    (path, now)
}

fn connect(panel: &Panel, model: Value) {
    panel.post("/model", "*", model).is(200);
}

fn a_command() -> Value {
    json!({ "provider": "command", "command": format!("sh -c '{FIX}'") })
}

fn on(model: &Model) -> Value {
    json!({ "provider": "openai-api", "model": "m", "baseUrl": model.url(), "price": [1, 2], "apiKey": "k" })
}

fn last_refusal(interview: &Value) -> &str {
    let mut messages = interview["messages"].as_array().unwrap().iter();
    text(
        &messages
            .rfind(|message| message["kind"] == "refusal")
            .unwrap()["text"],
    )
}

fn suite(topic: &str) -> &'static str {
    match topic {
        "goal" => "\u{feff}Make the suite pass.\r\n",
        "template" => "Suite",
        "check" => "sh check.sh",
        _ => "",
    }
}

#[test]
fn an_interview_gives_a_job_that_is_signed_as_it_was_shown() {
    let world = world();
    let panel = Panel::start(&world);
    panel
        .post(
            "/model",
            "*",
            json!({ "provider": "command", "command": format!("sh -c '{FIX}'") }),
        )
        .is(200);
    let (path, ready) = interview(&panel, suite);
    assert_eq!(
        (&ready["phase"], &ready["stages"][0]["measured"]["status"]),
        (&json!("ready"), &json!("red"))
    );
    let sign =
        |version, file| panel.post(&format!("{path}/sign"), version, json!({ "file": file }));
    sign("*", "job.toml").is(412);
    world.write("taken.toml", "mine");
    sign(version(&ready), "taken.toml").is(409);
    assert_eq!(sign(version(&ready), "job.toml").is(200)["phase"], "signed");
    assert_eq!(
        world.sh("cat taken.toml job.toml"),
        format!("mine{}", text(&ready["text"]).trim_end())
    );
    world.greenlit(&["run", "job.toml", "--json"]).ends("green");
}

#[test]
fn an_interview_outlasts_the_panel_at_a_question_and_when_ready_until_it_is_discarded() {
    let world = world();
    let panel = Panel::start(&world);
    connect(&panel, a_command());
    let path = begin(&panel, json!({}));
    let before = answer(&panel, &path, "goal", "Make the suite pass.");
    drop(panel);

    let panel = Panel::start(&world);
    assert_eq!(panel.get(&path), before);
    assert_eq!(
        column(&panel.get("/interviews"), "goal"),
        ["Make the suite pass."]
    );
    let key = format!("sk-ant-api03-{}", "Zx9q7Lm2Vb81Kd04".repeat(6));
    let refused = answer(&panel, &path, "template", &key);
    assert!(
        refused["messages"]
            .to_string()
            .contains("That does not fit")
    );
    assert_eq!(world.records_holding(&key), "");
    let ready = finish(&panel, &path, suite);
    drop(panel);

    let panel = Panel::start(&world);
    assert_eq!(panel.get(&path), ready);
    panel
        .post(
            &format!("{path}/change"),
            version(&ready),
            json!({ "topic": "budgetUsd" }),
        )
        .is(200);
    assert!(text(&answer(&panel, &path, "budgetUsd", "$3")["text"]).contains("budgetUsd = 3"));
    panel.post(&format!("{path}/end"), "*", json!({})).is(200);
    panel.call("GET", &format!("/api{path}"), &[], "").is(404);
}

#[test]
fn goals_that_start_alike_are_two_jobs_in_any_script_and_a_name_can_be_chosen() {
    let world = world();
    let panel = Panel::start(&world);
    connect(&panel, a_command());
    let drafted = |goal: &'static str| {
        interview(
            &panel,
            move |topic| if topic == "goal" { goal } else { suite(topic) },
        )
    };
    let goals = [
        "Make the whole test suite pass today",
        "Make the whole test suite pass again",
        "Почини тесты",
        "Исправь ответ",
    ];
    let drafts = goals.map(drafted);
    let sign = |(path, ready): &(String, Value), name: Value| {
        panel.post(
            &format!("{path}/sign"),
            version(ready),
            json!({ "name": name }),
        )
    };
    for draft in &drafts[..3] {
        sign(draft, Value::Null).is(200);
    }
    sign(&drafts[3], json!("pochini-testy")).is(409);
    sign(&drafts[3], json!("Ответ")).is(409);
    sign(&drafts[3], json!("The Answer")).is(200);
    world
        .greenlit(&[
            "run",
            "Make the whole test suite pass for good",
            "--check",
            "sh check.sh",
            "--command",
            &format!("sh -c '{FIX}'"),
            "--yes",
            "--json",
        ])
        .ends("green");
    let jobs = panel.get("/jobs");
    let mut names = column(&jobs, "job");
    names.sort_unstable();
    let stem = "make-the-whole-test-suite";
    assert_eq!(
        names,
        [
            stem,
            &format!("{stem}-2"),
            &format!("{stem}-3"),
            "pochini-testy",
            "the-answer"
        ]
    );
}

#[test]
fn a_file_with_a_comma_or_one_committed_meanwhile_can_be_chosen_and_a_pdf_is_asked_about_again() {
    const NAME: &str = "Doe, Jane - Resume.md";
    let world = world();
    world.commit(&[("old.pdf", "%PDF")]);
    let panel = Panel::start(&world);
    connect(&panel, a_command());
    let path = begin(&panel, json!({}));
    answer(&panel, &path, "goal", "Improve the resume");
    answer(&panel, &path, "template", "document");
    assert!(last_refusal(&answer(&panel, &path, "document", "old.pdf")).contains("is a PDF"));
    world.commit(&[(NAME, "Did things\n"), ("a, b.txt", "Facts\n")]);
    answer(&panel, &path, "document", &format!("\"{NAME}\""));
    answer(&panel, &path, "sources", "a, b.txt, README");
    let ready = finish(&panel, &path, |topic| {
        if topic == "decidedBy" { "check" } else { "" }
    });
    for line in [
        format!("writeScope = [\"{NAME}\"]"),
        format!("path = \"{NAME}\""),
        r#"sources = ["a, b.txt", "README"]"#.into(),
    ] {
        assert!(
            text(&ready["text"]).contains(&line),
            "{line} is not in {:#}",
            ready["text"]
        );
    }
}

#[test]
fn a_judge_that_cannot_be_used_is_asked_for_again() {
    let world = world();
    let judge = Model::answering(|request| match request.mentions("no-such-model") {
        true => Reply::error(404, "not_found_error", "no such model"),
        false => Reading::of(request).unwrap().quoting(&[("a number", "42")]),
    });
    let panel = Panel::start(&world);
    connect(&panel, on(&judge));
    let (path, ready) = interview(&panel, |topic| match topic {
        "goal" => "Answer it in the README",
        "template" => "document",
        "document" => "README",
        "good" => "a number",
        "passing" => "It is 42.",
        "judge" => "no-such-model",
        _ => "",
    });
    assert_eq!(ready["phase"], "ready", "{ready:#}");
    panel
        .post(&format!("{path}/sign"), version(&ready), json!({}))
        .is(409);
    let ready = answer(&panel, &path, "judge", "m");
    assert!(last_refusal(&ready).contains("no-such-model"));
    assert_eq!(
        panel
            .post(&format!("{path}/sign"), version(&ready), json!({}))
            .is(200)["phase"],
        "signed"
    );
}

#[test]
fn with_no_model_or_a_rejected_key_the_answers_wait_for_another() {
    let world = world();
    let panel = Panel::start(&world);
    let (path, ready) = interview(&panel, suite);
    assert_eq!(
        (&ready["needsModel"], &ready["sign"]),
        (&json!(true), &Value::Null)
    );

    let refusing = Model::answering(|_| Reply::error(401, "authentication_error", "bad key"));
    connect(&panel, on(&refusing));
    let again = |verb: &str, body| panel.post(&format!("{path}/{verb}"), "*", body).is(200);
    again("change", json!({ "topic": "template" }));
    let failed = finish(&panel, &path, |topic| {
        if topic == "template" {
            "compose"
        } else {
            suite(topic)
        }
    });
    assert_eq!(
        (&failed["phase"], &failed["needsModel"]),
        (&json!("failed"), &json!(true))
    );
    assert!(last_refusal(&failed).contains("rejected the key"));
    assert_eq!(failed["actions"][0]["consequence"], "spends");

    connect(&panel, a_command());
    again("change", json!({ "topic": "template" }));
    let ready = finish(&panel, &path, suite);
    assert!(ready["sign"].is_object() && text(&ready["text"]).contains("provider = \"command\""));
}

#[test]
fn a_plain_goal_asks_only_what_it_must_and_is_fitted_signed_and_run() {
    let world = world();
    let panel = Panel::start(&world);
    connect(&panel, a_command());
    world.commit(&[("check.sh", "test -s src/answer\n")]);
    let path = begin(&panel, json!({ "goal": "Give the real answer" }));
    answer(&panel, &path, "template", "");
    answer(&panel, &path, "check", "sh check.sh");
    panel
        .post(
            &format!("{path}/change"),
            "*",
            json!({ "topic": "template" }),
        )
        .is(200);
    let ready = answer(&panel, &path, "template", "change");
    assert_eq!(ready["answers"]["check"], "sh check.sh");
    assert_eq!(ready["sign"]["consequence"], "spends");
    let sign = |ready: &Value| panel.post(&format!("{path}/sign"), version(ready), json!({}));
    connect(
        &panel,
        json!({ "provider": "command", "command": format!("sh -c ':; {FIX}'") }),
    );
    assert!(text(&sign(&ready).is(409)["message"]).contains("has changed since"));
    panel.post(&format!("{path}/again"), "*", json!({})).is(200);
    sign(&at_rest(&panel, &path)).is(200);
    let signed = at_rest(&panel, &path);
    assert!(
        signed["messages"]
            .to_string()
            .contains("The suite already passes"),
        "{signed:#}"
    );
    assert!(signed["wasFitted"] == true && text(&signed["text"]).contains("new-tests"));
    let run = panel.until(&format!("/runs/{}", text(&signed["run"])), |run| {
        run["outcome"].is_string()
    });
    assert_eq!(run["outcome"], "needs-review");
    assert!(text(&run["intent"]).starts_with("change: "));
}
