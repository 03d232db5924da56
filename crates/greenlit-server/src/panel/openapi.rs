//! The OpenAPI description, made from the table of routes and the types that their handlers take
//! and give.

use axum::http::Method;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::route::Route;
use super::{api, metrics, streams};

pub const PATH: &str = "/api/openapi.json";
const ABOUT: &str = "What the panel shows and does. Send the token that `greenlit panel --json` gives as a bearer token. \
    A list gives `next`, which is the `cursor` of its next page. A change takes the `version` that you saw as `If-Match`.";

fn operation(
    path: &str,
    method: &str,
    summary: &str,
    mut parameters: Vec<Value>,
    (kind, schema): (&str, Value),
) -> Value {
    let names = path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    parameters.splice(
        ..0,
        names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } })),
    );
    let words = path
        .split(['/', '{', '}', '.'])
        .filter(|word| !["", "api"].contains(word));
    let id = [method]
        .into_iter()
        .chain(words)
        .collect::<Vec<_>>()
        .join("-");
    json!({
        "operationId": id,
        "summary": summary,
        "parameters": parameters,
        "responses": {
            "200": { "description": "Done, or begun", "content": { kind: { "schema": schema } } },
            "default": { "$ref": "#/components/responses/Problem" },
        },
    })
}

fn header(name: &str, is_required: bool) -> Value {
    json!({ "name": name, "in": "header", "required": is_required, "schema": { "type": "string" } })
}

fn query(input: &Value) -> Vec<Value> {
    let parameter = |(name, schema): (&String, &Value)| {
        // A query has no null.
        let mut schema = schema.clone();
        schema["type"] = schema["type"].get(0).unwrap_or(&schema["type"]).clone();
        json!({ "name": name, "in": "query", "schema": schema })
    };
    input["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(parameter)
        .collect()
}

pub fn description() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut taken = settings
        .clone()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut given = settings.for_serialize().into_generator();
    let mut paths = Map::new();
    let mut add = |path: &str, method: &str, operation: Value| {
        paths.entry(path).or_insert(json!({}))[method] = operation
    };
    for Route {
        method,
        path,
        summary,
        input,
        output,
        needs_version,
        ..
    } in api::table()
    {
        let input = input(&mut taken).to_value();
        let output = ("application/json", output(&mut given).to_value());
        if method == Method::GET {
            add(
                &path,
                "get",
                operation(&path, "get", summary, query(&input), output),
            );
        } else {
            let mut operation = operation(
                &path,
                "post",
                summary,
                needs_version
                    .then(|| header("If-Match", true))
                    .into_iter()
                    .collect(),
                output,
            );
            operation["requestBody"] = json!({ "required": input["required"][0].is_string(), "content": { "application/json": { "schema": input } } });
            add(&path, "post", operation);
        }
    }
    let text = json!({ "type": "string" });
    let from = vec![header("Last-Event-ID", false)];
    for (path, summary, parameters, output) in [
        (
            streams::OF_ALL,
            "A `changed` event whenever anything has changed since the last one",
            from.clone(),
            ("text/event-stream", text.clone()),
        ),
        (
            streams::OF_A_RUN,
            "An `entry` event for each entry of a run's journal, whose id is its `seq`",
            from,
            ("text/event-stream", text.clone()),
        ),
        (
            metrics::PATH,
            "Figures for Prometheus",
            Vec::new(),
            ("text/plain", text),
        ),
        (
            PATH,
            "This description",
            Vec::new(),
            ("application/json", json!({ "type": "object" })),
        ),
    ] {
        add(
            path,
            "get",
            operation(path, "get", summary, parameters, output),
        );
    }
    let problem = json!({
        "type": "object",
        "required": ["error", "message"],
        "properties": { "error": { "type": "string" }, "message": { "type": "string" }, "remediate": { "type": ["string", "null"] } },
    });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "greenlit", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Problem": { "description": "Not done", "content": { "application/json": { "schema": problem } } } },
            "schemas": given.take_definitions(true),
        },
    })
}
