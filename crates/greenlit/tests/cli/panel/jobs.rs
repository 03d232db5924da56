use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::panel::Panel;
use serde_json::{Value, json};

use super::{column, version};
use crate::{FIX, job, signed, text, world};

/// Gives the interview once it has no more questions.
fn interview(panel: &Panel, answer: impl Fn(&str) -> &'static str) -> (String, Value) {
    let path = format!(
        "/interviews/{}",
        text(
            &panel
                .post("/interviews", "", json!({ "path": "." }))
                .is(200)["id"]
        )
    );
    loop {
        let now = panel.until(&path, |now| now["phase"] != "working");
        let Some(topic) = now["question"]["topic"].as_str() else {
            return (path, now);
        };
        assert!(now["messages"].as_array().unwrap().len() < 60, "{now:#}");
        panel
            .post(
                &format!("{path}/answer"),
                version(&now),
                json!({ "text": answer(topic) }),
            )
            .is(200);
        assert!(
            [409, 412].contains(
                &panel
                    .post(
                        &format!("{path}/answer"),
                        version(&now),
                        json!({ "text": "twice" })
                    )
                    .status
            )
        );
    }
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
fn an_interviews_answers_outlast_the_panel_until_it_is_discarded() {
    let world = world();
    let panel = Panel::start(&world);
    panel
        .post(
            "/model",
            "*",
            json!({ "provider": "command", "command": "sh -c :" }),
        )
        .is(200);
    let (_, before) = interview(&panel, suite);
    drop(panel);

    let panel = Panel::start(&world);
    let (path, after) = interview(&panel, |topic| panic!("{topic} was asked again"));
    assert_eq!(after["phase"], "ready");
    assert_eq!(after["text"], before["text"]);
    panel.post(&format!("{path}/end"), "*", json!({})).is(200);
    let path = format!(
        "/interviews/{}",
        text(
            &panel
                .post("/interviews", "", json!({ "path": "." }))
                .is(200)["id"]
        )
    );
    assert_eq!(
        panel.until(&path, |now| now["phase"] != "working")["question"]["topic"],
        "goal"
    );
}

#[test]
fn a_stored_key_is_never_given_back_and_goes_only_to_its_own_server() {
    const KEY: &str = "stored-key-93be1d70";
    let edit = || {
        [
            Reply::tool("write", json!({ "path": "src/answer", "content": "42\n" })),
            Reply::say("Done."),
        ]
    };
    let world = world();
    let own = Model::start(edit());
    let other = Model::start(edit());
    let panel = Panel::start(&world);
    assert_eq!(panel.get("/model")["ready"], Value::Null);
    panel
        .call(
            "POST",
            "/api/model",
            &[("if-match", "*")],
            "\u{feff}{\r\n\"provider\": \"anthropic-api\"}",
        )
        .is(409);
    let chosen =
        json!({ "provider": "openai-api", "model": "m", "baseUrl": own.url(), "price": [1, 2] });
    panel
        .post(
            "/model",
            "*",
            greenlit_testkit::overlaid(chosen.clone(), json!({ "apiKey": format!(" {KEY}\r\n") })),
        )
        .is(200);
    let stored = panel.post("/model", "*", chosen).is(200);
    assert!(
        stored["hasKey"] == true
            && stored["ready"] == "openai-api"
            && !stored.to_string().contains(KEY)
    );
    for (model, key) in [(&own, true), (&other, false)] {
        let price = json!({ "input": 1, "output": 2 });
        world.sign_job(job("", json!({ "provider": "openai-api", "command": null, "model": "m", "baseUrl": model.url(), "price": price, "plan": "none" })));
        world.run().ends("green");
        assert_eq!(model.calls()[0].credential() == Some(KEY), key);
    }
    assert_eq!(
        world.records_holding(KEY).trim(),
        world.state.join("keys/model.json").to_str().unwrap()
    );
}

#[test]
fn an_edited_job_runs_only_once_what_was_shown_of_it_is_signed() {
    let world = signed(FIX, json!({}));
    let panel = Panel::start(&world);
    let path = format!("{}/jobs/fix", panel.repo());
    let post =
        |verb: &str, version: &str| panel.post(&format!("{path}/{verb}"), version, json!({}));
    world.write_job(job(FIX, json!({ "budgetUsd": 2 })));
    let shown = panel.get(&path);
    assert_eq!(
        shown["terms"]["differences"],
        json!(["- budgetUsd = 1", "+ budgetUsd = 2"])
    );
    assert_eq!(post("run", "*").is(409)["error"], "unapproved-spec");
    world.write_job(job(FIX, json!({ "budgetUsd": 200 })));
    post("sign", version(&shown)).is(412);
    post("sign", "*").is(412);
    assert_eq!(
        post("sign", version(&panel.get(&path))).is(200)["problem"],
        Value::Null
    );
    world.run().ends("green");
}

#[test]
fn a_job_that_an_earlier_version_signed_is_found_through_its_runs() {
    let world = signed(FIX, json!({}));
    world.run().ends("green");
    world.sh(
        "sed -i '/^  \"file\": /d; s|^  \"repo\": .*|  \"old\": true|' ../state/grants/*/fix.json",
    );
    let panel = Panel::start(&world);
    assert_eq!(column(&panel.get("/jobs"), "lastOutcome"), ["green"]);
    assert_eq!(
        panel.get(&format!("{}/jobs/fix", panel.repo()))["file"],
        world.job_path()
    );
}

#[test]
fn a_job_is_put_on_the_schedule_paused_and_taken_off() {
    let world = signed(FIX, json!({ "cadence": { "cron": "0 0 29 2 *" } }));
    let panel = Panel::start(&world);
    let set = |state| {
        panel.post(
            &format!("{}/jobs/fix/schedule", panel.repo()),
            "*",
            json!({ "state": state }),
        )
    };
    set("paused").is(409);
    assert!(text(&set("on").is(200)["schedule"]["next"]).contains("-02-29"));
    set("paused").is(200);
    assert_eq!(
        world.greenlit(&["job", "list", "--json"]).json()[0]["paused"],
        "You paused it."
    );
    assert_eq!(set("off").is(200)["schedule"], Value::Null);
}
