//! The conformance test with the real program: each runner, on the sample that its entry brings.

use greenlit_ecosystem::entry::Sample;
use greenlit_testkit::World;
use serde_json::json;

use crate::gate::project;

mod first_runners {
    use super::conforms;
    use crate::gate::table;

    table! {
        cargo: conforms("Cargo", "", |world| _ = world.with_rust());
        go: conforms("Go", "", |world| _ = world.tools(&["go"]));
        node: conforms("Node", "", |world| _ = world.tools(&["node"]));
    }
}

pub fn of(name: &str) -> &'static Sample {
    let mut runners = greenlit_ecosystem::ALL
        .iter()
        .filter_map(|entry| entry.runner.as_ref());
    &runners.find(|runner| runner.name == name).unwrap().sample
}

/// `equip` puts the runner's programs within reach. `setup` may be empty.
#[track_caller]
pub fn conforms(name: &str, setup: &str, equip: impl FnOnce(&mut World)) {
    let sample = of(name);
    let mut project =
        project(sample.command, sample.files).stage("require", "no-regressions".into());
    // The usual `.gitignore` of these tests has `*.xml`.
    project
        .world
        .sh("git add --force . && git commit --quiet --allow-empty --message all");
    equip(&mut project.world);
    if !setup.is_empty() {
        project = project.key("setup", setup.into());
    }
    let asks_for_a_change = json!({ "name": "notes", "cmd": "test -f NOTES" });
    project.job["close"]
        .as_array_mut()
        .unwrap()
        .insert(0, asks_for_a_change);

    let done = project.passes("echo done >NOTES");
    let stage = &done["stages"][1];
    assert_eq!(
        stage["tests"],
        json!({ "passed": 1, "failed": 1, "skipped": 0 })
    );
    assert!(
        stage["failing"][0]
            .as_str()
            .unwrap()
            .contains(sample.failed),
        "{stage}"
    );
}
