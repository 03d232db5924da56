//! The context for agents and the schema for editors, each held to the product.

use std::collections::BTreeSet;
use std::fs;

use greenlit_core::job::{self, Job};
use regex::Regex;
use serde_json::{Value, json};

use crate::{text, world};

fn schema() -> Value {
    world().greenlit(&["schema"]).exits(0).json()
}

#[test]
fn the_context_is_short_and_all_that_it_names_is_there() {
    let world = world();
    let context = world.greenlit(&["context"]).exits(0).stdout;
    assert!(context.len() < 15_000 && !world.state.exists());
    let block = |kind: &str| {
        context
            .split(&format!("```{kind}\n"))
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
    };
    world.write("job.toml", block("toml"));
    world.write("plan.md", block("markdown"));
    world.greenlit(&["project", "check", "plan.md"]).exits(0);

    for found in Regex::new("`greenlit ([^`]+)`")
        .unwrap()
        .captures_iter(&context)
        .filter(|found| !found[1].contains("VERB") && !found[1].contains("COMMAND"))
    {
        let words: Vec<&str> = found[1].split(' ').collect();
        let command: Vec<&str> = words
            .iter()
            .copied()
            .take_while(|word| word.starts_with(char::is_lowercase))
            .collect();
        let help = world
            .greenlit(&[&command[..], &["--help"]].concat())
            .exits(0)
            .stdout;
        assert!(
            words
                .iter()
                .filter(|word| word.starts_with("--"))
                .all(|flag| help.contains(flag)),
            "{words:?}"
        );
    }
    let schema = schema();
    let verbs = greenlit_core::task::TABLE.map(|row| row.name.to_owned());
    let keys = [
        &schema["properties"],
        &schema["definitions"]["stage"]["properties"],
    ]
    .map(|keys| keys.as_object().unwrap().keys());
    let unnamed = keys
        .into_iter()
        .flatten()
        .chain(&verbs)
        .filter(|word| *word != "$schema" && !context.contains(&format!("`{word}`")));
    assert_eq!(unnamed.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_schema_has_the_keys_that_check_knows_and_agrees_with_it() {
    fn keys_of(schema: &Value) -> BTreeSet<&str> {
        let parts = schema["oneOf"]
            .as_array()
            .map_or(std::slice::from_ref(schema), Vec::as_slice)
            .iter();
        parts
            .flat_map(|part| {
                part.get("items").unwrap_or(part)["properties"]
                    .as_object()
                    .unwrap()
                    .keys()
            })
            .map(String::as_str)
            .collect()
    }
    let schema = schema();
    let top = &schema["properties"];
    let stage = &schema["definitions"]["stage"];
    let mut tables = vec![
        ("", &schema),
        ("close", stage),
        ("price", &schema["definitions"]["price"]),
    ];
    tables.extend(["service", "mcp", "judge", "cadence", "escalation"].map(|key| (key, &top[key])));
    tables.extend(["criteria", "examples", "judged"].map(|key| (key, &stage["properties"][key])));
    for (key, table) in tables {
        assert_eq!(
            keys_of(table),
            job::keys_under(key).iter().copied().collect(),
            "{key}"
        );
    }

    let errors = |job: &Value| job::schema_errors(&schema, job).unwrap();
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    for file in [
        "examples/resume/job.toml",
        "examples/ticket/job.toml",
        "crates/greenlit/demo/job.toml",
    ] {
        let job = Job::parse(&fs::read(format!("{root}/{file}")).unwrap()).unwrap();
        assert_eq!(errors(job.document()), None, "{file}");
    }
    let least = crate::job(
        "true",
        json!({ "schema": "job-v1", "job": "a", "goal": "b", "budgetUsd": 1 }),
    );
    let stage = |stage: Value| json!({ "close": [stage] });
    for (change, is_valid) in [
        (
            json!({ "$schema": "job.schema.json", "labels": ["Linux"], "cadence": { "cron": "0 1 * * *" }, "tools": ["run"] }),
            true,
        ),
        (
            stage(
                json!({ "name": "a", "kind": "count", "cmd": "b", "pattern": "c", "atMost": "seed" }),
            ),
            true,
        ),
        (
            stage(json!({ "name": "a", "kind": "diff", "changed": true })),
            true,
        ),
        (stage(json!({ "name": "a" })), false),
        (stage(json!({ "name": "a", "kind": "file" })), false),
        (json!({ "budgetUsd": 0 }), false),
        (json!({ "budget": 1 }), false),
        (json!({ "provider": "other" }), false),
        (json!({ "hostPorts": [80] }), false),
        (json!({ "cadence": { "unit": "day" } }), false),
    ] {
        let job = greenlit_testkit::overlaid(least.clone(), change);
        assert_eq!(
            [
                errors(&job).is_none(),
                Job::parse(job.to_string().as_bytes()).is_ok()
            ],
            [is_valid; 2],
            "{job}"
        );
    }
    assert!(text(&schema["title"]).contains("job-v1"));
}
