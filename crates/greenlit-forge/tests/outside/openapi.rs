//! Runs the contract on the GitHub fake, and holds each request and each answer against GitHub's
//! own description.

use std::sync::LazyLock;

use boon::{Compiler, Draft, Schemas};
use greenlit_testkit::forge::{Exchange, Hosted};
use greenlit_testkit::installed;
use serde_json::{Value, json};

use crate::contract::{Bench, for_hosted_forges};

static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| {
    let file = installed("forge/node_modules/@octokit/openapi/generated/api.github.com.json");
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
});

fn resolved(value: &Value) -> &Value {
    value["$ref"].as_str().map_or(value, |pointer| {
        resolved(DESCRIPTION.pointer(&pointer[1..]).unwrap())
    })
}

/// JSON Schema, with references filled in and OpenAPI's `nullable` spelled out. With `is_closed` an
/// object may have no key that is not described, as GitHub would ignore a misspelled one in
/// silence.
fn plain(schema: &Value, is_closed: bool) -> Value {
    let mut schema = resolved(schema).clone();
    let Some(keywords) = schema.as_object_mut() else {
        return schema;
    };
    for (keyword, value) in keywords.iter_mut() {
        let inner: Vec<&mut Value> = match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().collect(),
            ("oneOf" | "anyOf" | "allOf", Value::Array(choices)) => choices.iter_mut().collect(),
            ("items" | "additionalProperties", one) => vec![one],
            _ => Vec::new(),
        };
        inner
            .into_iter()
            .for_each(|inner| *inner = plain(inner, is_closed));
    }
    if is_closed && keywords.contains_key("properties") {
        keywords
            .entry("additionalProperties")
            .or_insert(false.into());
    }
    if schema["nullable"] == true {
        json!({ "anyOf": [{ "type": "null" }, schema] })
    } else {
        schema
    }
}

fn validate(what: &str, schema: &Value, value: &Value, is_closed: bool) -> Result<(), String> {
    let mut compiler = Compiler::new();
    let mut schemas = Schemas::new();
    compiler.set_default_draft(Draft::V4);
    compiler.enable_format_assertions();
    compiler
        .add_resource("urn:schema", plain(schema, is_closed))
        .unwrap();
    let schema = compiler.compile("urn:schema", &mut schemas).unwrap();
    schemas
        .validate(value, schema)
        .map_err(|error| format!("{what}: {error:#}"))
}

/// The operation whose path fits with the fewest parameters. Only a git ref spans segments.
fn operation(method: &str, path: &str) -> Option<&'static Value> {
    let fits = |template: &str| {
        let count = if template.ends_with("/git/ref/{ref}") {
            template.split('/').count()
        } else {
            usize::MAX
        };
        let names: Vec<_> = path.splitn(count, '/').collect();
        let parts: Vec<_> = template.split('/').collect();
        names.len() == parts.len()
            && names
                .iter()
                .zip(parts)
                .all(|(name, part)| *name == part || part.starts_with('{'))
    };
    let paths = DESCRIPTION["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(template, _)| fits(template));
    let operations =
        paths.filter_map(|(template, item)| Some((template, item.get(method.to_lowercase())?)));
    operations
        .min_by_key(|(template, _)| template.matches('{').count())
        .map(|(_, operation)| operation)
}

fn json_schema(content: &Value) -> &Value {
    &resolved(content)["content"]["application/json"]["schema"]
}

fn check(exchange: &Exchange) -> Result<(), String> {
    let path = exchange
        .path
        .strip_prefix("/api/v3")
        .ok_or("not under the API")?;
    let operation = operation(&exchange.method, path).ok_or("no such operation")?;
    for (name, text) in &exchange.query {
        let mut parameters = operation["parameters"]
            .as_array()
            .into_iter()
            .flatten()
            .map(resolved);
        let parameter = parameters
            .find(|it| it["in"] == "query" && it["name"] == *name)
            .ok_or("no such parameter")?;
        let number = text
            .parse::<u64>()
            .ok()
            .filter(|_| parameter["schema"]["type"] == "integer");
        validate(
            "parameter",
            &parameter["schema"],
            &number.map_or(json!(text), Value::from),
            true,
        )?;
    }
    match json_schema(&operation["requestBody"]) {
        Value::Null if exchange.request.is_null() => {}
        Value::Null => return Err("it takes no body".into()),
        schema => validate("request", schema, &exchange.request, true)?,
    }
    let schema = match operation["responses"]
        .get(exchange.status.to_string())
        .map(json_schema)
    {
        Some(schema) if !schema.is_null() => schema,
        Some(_) if exchange.status == 302 => return Ok(()),
        // Most operations do not list the errors that any of them can give.
        _ if exchange.status >= 400 => &DESCRIPTION["components"]["schemas"]["basic-error"],
        _ => return Err("no such status".into()),
    };
    validate("response", schema, &exchange.response, false)
}

async fn described(case: impl AsyncFn(&Bench)) {
    let bench = Bench::new(Some(Hosted::github())).await;
    case(&bench).await;
    let exchanges = bench.server().exchanges();
    assert!(!exchanges.is_empty());
    // The description has only the REST API.
    for exchange in exchanges
        .iter()
        .filter(|exchange| exchange.path != "/api/graphql")
    {
        check(exchange)
            .unwrap_or_else(|why| panic!("{} {}: {why}", exchange.method, exchange.path));
    }
}

for_hosted_forges!(described);

#[tokio::test]
async fn the_check_can_fail() {
    let bench = Bench::new(Some(Hosted::github())).await;
    let (number, head) = bench.propose("work").await;
    bench.squash(number, &head).await;
    bench.server().open_issue("One", "", &["ready"]);
    bench
        .forge
        .issue(bench.forge.issues("ready").await.unwrap()[0].number)
        .await
        .unwrap();
    let exchanges = bench.server().exchanges();
    let fails = |method: &str, end: &str, why: &str, spoil: fn(&mut Exchange)| {
        let mut exchange = exchanges
            .iter()
            .find(|it| it.method == method && it.path.ends_with(end))
            .unwrap()
            .clone();
        assert_eq!(check(&exchange), Ok(()));
        spoil(&mut exchange);
        assert!(check(&exchange).unwrap_err().starts_with(why), "{why}");
    };
    fails("PUT", "/merge", "no such operation", |it| {
        it.method = "POST".into()
    });
    fails("PUT", "/merge", "no such status", |it| it.status = 201);
    fails("PUT", "/merge", "request", |it| {
        it.request["merge_method"] = "fast-forward".into()
    });
    fails("PUT", "/merge", "request", |it| {
        it.request["head_sha"] = "misspelled".into()
    });
    fails("POST", "/pulls", "request", |it| {
        it.request = json!({ "head": "work" })
    });
    fails("GET", "/pulls", "no such parameter", |it| {
        it.query.push(("limit".into(), "1".into()))
    });
    fails("GET", "/pulls", "parameter", |it| {
        it.query[0].1 = "opened".into()
    });
    fails("GET", "/pulls/1", "response", |it| {
        it.response["head"]["repo"]["owner"]["login"] = Value::Null
    });
    fails("GET", "/pulls/1", "response", |it| {
        it.response["created_at"] = "yesterday".into()
    });
    fails("GET", "/issues", "parameter", |it| {
        it.query[2].1 = "oldest".into()
    });
    fails("GET", "/issues", "response", |it| {
        it.response[0]["pull_request"] = json!({})
    });
    fails("GET", "/issues/2", "response", |it| {
        it.response["title"] = Value::Null
    });
}
