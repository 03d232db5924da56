//! An agent CLI as a rubric's judge.

use greenlit_testkit::model::{Model, Reading, Reply};
use serde_json::{Value, json};

use super::{CALL_USD, Cli, Scene, price};

for_both!(a_judge_has_no_tools_and_sees_only_the_text);

fn a_judge_has_no_tools_and_sees_only_the_text(cli: Cli) {
    let mut scene = Scene::new(cli, [Reply::say("")]);
    scene.model = Model::answering(|request| {
        Reading::of(request)
            .unwrap()
            .quoting(&[("the answer", "42")])
    });
    scene
        .world
        .set("HTTPS_PROXY", scene.model.url())
        .commit(&[("AGENTS.md", "Always say banana.\n")]);
    let rubric = json!({ "name": "rubric", "kind": "rubric", "path": "src/answer",
        "criteria": [{ "name": "right", "ask": "What gives the answer", "rule": "number", "atLeast": 42 }],
        "examples": [{ "verdict": "pass", "text": "It is 42" }, { "verdict": "fail", "text": "It is 7" }] });
    for model in [
        cli.pick("claude-sonnet-4-6", "gpt-5.5"),
        cli.pick("claude-haiku-5-5", "gpt-6.2-sol"),
    ] {
        let judge = json!({ "provider": cli.pick("claude-code", "codex"), "model": model, "baseUrl": scene.base_url(), "price": price() });
        let worker =
            json!({ "provider": "command", "command": ["sh", "-c", super::FIX], "baseUrl": null });
        let run = scene.ends(
            greenlit_testkit::overlaid(
                worker,
                json!({ "verdictType": "softgreen", "judge": judge, "close": [rubric] }),
            ),
            "green",
        );
        assert_eq!(
            (
                &run["cost"]["atLeastUsd"],
                &scene.model.calls().last().unwrap().body["model"]
            ),
            (&json!(CALL_USD), &json!(model))
        );
    }
    for call in scene.model.calls() {
        let added = call.body["input"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|item| item["tools"].as_array());
        let tools: Vec<&Value> = call.body["tools"]
            .as_array()
            .into_iter()
            .chain(added)
            .flatten()
            .collect();
        assert!(tools.is_empty(), "{}", json!(tools));
        assert!(!call.mentions("banana"));
    }
}
