use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::overlaid;
use greenlit_testkit::panel::Panel;
use serde_json::{Value, json};

use crate::{job, text, world};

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
            overlaid(chosen.clone(), json!({ "apiKey": format!(" {KEY}\r\n") })),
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

fn badge(workers: &Value) -> &str {
    let mut choices = workers["choices"].as_array().unwrap().iter();
    choices
        .find_map(|choice| choice["badge"]["word"].as_str())
        .unwrap_or_default()
}

#[test]
fn a_model_is_ready_only_once_it_has_answered_and_a_new_server_asks_for_its_key() {
    let server = || {
        Model::answering(|request| match request.credential() {
            Some("wrong") => Reply::error(401, "authentication_error", "bad key"),
            _ => Reply::say("ready"),
        })
    };
    let [own, other] = [server(), server()];
    let mut world = world();
    world.set("OPENAI_API_KEY", "of-the-environment");
    let panel = Panel::start(&world);
    let try_out = |model: &Model, key: Value| {
        let typed = json!({ "provider": "openai-api", "model": "m", "baseUrl": model.url(), "price": "$1, $2", "apiKey": key });
        panel.post("/model/try", "*", typed)
    };
    assert!(text(&try_out(&own, json!("wrong")).is(409)["message"]).contains("rejected the key"));
    let refused = panel.get("/model");
    assert_eq!(badge(&refused), "not tried");
    assert_eq!(refused["hasKey"], false);
    assert_eq!(badge(&try_out(&own, json!("right")).is(200)), "ready");

    assert!(text(&try_out(&other, Value::Null).is(409)["remediate"]).contains("give the key"));
    let kept = panel.get("/model");
    assert_eq!(
        (&kept["hasKey"], &kept["chosen"]["baseUrl"]),
        (&json!(true), &json!(own.url()))
    );
    assert_eq!(try_out(&other, json!("None")).is(200)["hasKey"], false);
    // The wire needs some word there.
    let calls = other.calls();
    assert!(!calls.is_empty() && calls.iter().all(|call| call.credential() == Some("none")));

    let claimed = json!({ "provider": "command", "command": "sh", "hasAnswered": true });
    assert_eq!(
        badge(&panel.post("/model", "*", claimed).is(200)),
        "not tried"
    );
}

#[test]
fn a_script_is_tried_with_the_folders_and_variables_that_it_is_given() {
    let mut world = world();
    world.set("AGENT_KEY", "secret-7c1d");
    world.write(
        "../home/agents/run.sh",
        "test -n \"$AGENT_KEY\" && echo ready\n",
    );
    let panel = Panel::start(&world);
    let command = format!("sh '{}/home/agents/run.sh'", world.root.display());
    let try_out = |more| {
        panel.post(
            "/model/try",
            "*",
            overlaid(json!({ "provider": "command", "command": command }), more),
        )
    };
    assert!(text(&try_out(json!({})).is(409)["message"]).contains("run.sh"));
    try_out(json!({ "read": ["~/agents"] })).is(409);
    try_out(json!({ "read": ["~/nowhere"] })).is(400);
    let ready = try_out(json!({ "read": ["~/agents"], "env": ["AGENT_KEY"] })).is(200);
    assert_eq!(badge(&ready), "ready");
    assert_eq!(panel.get("/repos")["items"].as_array().unwrap().len(), 1);
}
