//! greenlit's own agent, against a scripted model server.

mod caps;
mod context;
mod money;
mod plans;
mod verbs;

use greenlit_testkit::model::{Model, Reply, Request};
use greenlit_testkit::{World, overlaid};
use serde_json::{Value, json};

const KEY: &str = "model-key-5f1c09aa";

/// A provider and a model, which together choose the protocol.
type Wire = (&'static str, &'static str);

const MESSAGES: Wire = ("anthropic-api", "claude-sonnet-4-6");
const CHAT: Wire = ("openai-api", "mistral-medium");
const RESPONSES: Wire = ("openai-api", "gpt-5.6");

fn on_each_wire(test: impl Fn(Wire)) {
    [MESSAGES, CHAT, RESPONSES].into_iter().for_each(test);
}

/// At this price, one call with the server's usual counts costs this much.
const CALL_USD: f64 = 0.00165;

fn sign(world: &mut World, (provider, name): Wire, model: &Model, more: Value) {
    world
        .set("ANTHROPIC_API_KEY", KEY)
        .set("OPENAI_API_KEY", KEY);
    let price = json!({ "input": 1, "output": 10, "cacheRead": 0.45, "cacheWrite": 2 });
    let keys = crate::job(
        "",
        json!({ "provider": provider, "command": null, "model": name, "baseUrl": model.url(), "price": price, "budgetUsd": 10 }),
    );
    world.sign_job(overlaid(keys, more));
}

fn scene(wire: Wire, script: impl IntoIterator<Item = Reply>, more: Value) -> (World, Model) {
    let mut world = crate::world();
    let model = Model::start(script);
    sign(&mut world, wire, &model, more);
    (world, model)
}

fn write(path: &str, content: &str) -> Reply {
    Reply::tool("write", json!({ "path": path, "content": content }))
}

fn fix() -> Reply {
    Reply::tool(
        "edit",
        json!({ "path": "src/answer", "old": "0", "new": "42" }),
    )
}

fn done() -> Reply {
    Reply::say("Done.")
}

fn calls(calls: &[(&str, Value)]) -> Reply {
    Reply::Calls(
        calls
            .iter()
            .map(|(name, input)| ((*name).to_owned(), input.to_string()))
            .collect(),
    )
}

fn messages(request: &Request) -> &Vec<Value> {
    request.body["messages"]
        .as_array()
        .or(request.body["input"].as_array())
        .unwrap()
}

/// The answers to all the calls so far, in order.
fn answers(request: &Request) -> Vec<&str> {
    let blocks = messages(request).iter().flat_map(|message| {
        message["content"]
            .as_array()
            .map_or(vec![message], |blocks| blocks.iter().collect())
    });
    let is_answer = |block: &&Value| {
        block["type"] == "tool_result"
            || block["role"] == "tool"
            || block["type"] == "function_call_output"
    };
    blocks
        .filter(is_answer)
        .map(|block| {
            block["content"]
                .as_str()
                .or(block["output"].as_str())
                .unwrap()
        })
        .collect()
}

fn tools(request: &Request) -> Vec<&str> {
    let all = request.body["tools"].as_array().into_iter().flatten();
    all.map(|tool| {
        tool["name"]
            .as_str()
            .or(tool["function"]["name"].as_str())
            .unwrap()
    })
    .collect()
}

fn output_limit(request: &Request) -> u64 {
    ["max_tokens", "max_completion_tokens", "max_output_tokens"]
        .iter()
        .find_map(|key| request.body[key].as_u64())
        .unwrap()
}
