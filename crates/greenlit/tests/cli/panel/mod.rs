//! `greenlit serve`: its API, called as a program would.

mod door;
mod guard;
mod interviews;
mod jobs;
mod model;
mod runs;
mod tasks;

use greenlit_testkit::panel::Panel;
use serde_json::Value;

use crate::{FIX, signed, text, world};

/// The version of what an answer shows.
fn version(shown: &Value) -> &str {
    text(&shown["version"])
}

fn column<'a>(page: &'a Value, key: &str) -> Vec<&'a str> {
    page["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| text(&item[key]))
        .collect()
}

#[test]
fn the_description_of_the_api_is_current() {
    let world = world();
    let served = format!("{:#}\n", Panel::start(&world).get("/openapi.json"));
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(file, &served).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == served,
        "run the tests with UPDATE_DOCS=1"
    );
}

#[test]
fn metrics_count_outcomes_and_never_call_an_unknown_cost_zero() {
    let world = signed(FIX, serde_json::json!({}));
    world.run().ends("green");
    world.greenlit(&["budget", "set", "--daily", "3"]).exits(0);
    let panel = Panel::start(&world);
    let figures = panel.call("GET", "/metrics", &[], "").text();
    for line in [
        "runs{job=\"fix\",outcome=\"green\"} 1",
        "runs_of_unknown_cost{job=\"fix\"} 1",
        "waiting{kind=\"run\"} 1",
        "cap_usd{period=\"day\"} 3",
    ] {
        assert!(
            figures.contains(&format!("\ngreenlit_{line}\n")),
            "{line} is not in\n{figures}"
        );
    }
    let today = &panel.get("/overview")["today"];
    assert_eq!(
        (&today["cost"]["usd"], today["capUsd"].as_f64()),
        (&Value::Null, Some(3.0))
    );
}
