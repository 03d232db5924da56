use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::projects::{bare, code};
use super::scene::Scene;

fn is_stored(scene: &mut Scene, text: &str) -> bool {
    scene.judge(&code(text)).stage().cached
}

fn each_result(scene: &Scene, change: impl Fn(&std::path::Path)) {
    fs::read_dir(scene.setting.side.join("results"))
        .unwrap()
        .for_each(|entry| change(&entry.unwrap().path()));
}

fn age(scene: &Scene, minutes: u64) {
    let then = SystemTime::now() - Duration::from_mins(minutes);
    each_result(scene, |file| {
        fs::File::open(file).unwrap().set_modified(then).unwrap()
    });
}

fn edit(scene: &Scene, key: &str, value: Value) {
    each_result(scene, |file| {
        let mut stored: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        stored[key] = value.clone();
        fs::write(file, stored.to_string()).unwrap();
    });
}

#[test]
fn a_pass_of_work_lasts_an_hour_and_the_rest_a_week() {
    let mut scene = bare("").with_a_cache().start();
    let all = |scene: &mut Scene| ["", "true", "false"].map(|text| is_stored(scene, text));
    assert_eq!(all(&mut scene), [true, false, false]);
    for (minutes, expected) in [
        (59, [true; 3]),
        (61, [true, false, true]),
        (7 * 24 * 60 - 1, [true, false, true]),
        (7 * 24 * 60 + 1, [false; 3]),
    ] {
        age(&scene, minutes);
        assert_eq!(all(&mut scene), expected, "after {minutes} minutes");
    }
    scene.setting.refreshes = true;
    assert_eq!(all(&mut scene), [false; 3]);
}

#[test]
fn only_a_pass_is_taken_from_another_baseline_and_nothing_from_another_format() {
    let mut scene = bare("").with_a_cache().start();
    let both = |scene: &mut Scene| ["true", "false"].map(|text| is_stored(scene, text));
    both(&mut scene);
    edit(&scene, "baseline", json!("1".repeat(40)));
    assert_eq!(both(&mut scene), [true, false]);
    edit(&scene, "version", json!(0));
    assert_eq!(both(&mut scene), [false; 2]);
}

#[test]
fn a_command_that_could_not_run_or_had_the_network_is_not_stored() {
    let twice = |draft: super::scene::Draft, text| {
        let mut scene = draft.with_a_cache().start();
        is_stored(&mut scene, text);
        is_stored(&mut scene, text)
    };
    let online = || json!({ "name": "online", "cmd": "true", "network": true });
    assert!(twice(bare(""), "exit 125"));
    assert!(!twice(bare(""), "exit 126"));
    assert!(!twice(bare("").stage(json!({ "cache": false })), "true"));
    assert!(!twice(bare("").first(online()), "true"));
    assert!(twice(bare("").then(online()), "false"));
    assert!(!twice(bare("").key("hostPorts", json!([5432])), "true"));
}

#[test]
fn a_result_is_of_its_own_stage_whatever_is_asked_of_it() {
    let mut scene = bare("")
        .then(json!({ "name": "second", "cmd": "false" }))
        .with_a_cache()
        .start();
    scene.judge(&code("true")).is("red: exit 1, expected 0");

    let mut scene = bare("false").with_a_cache().start();
    let with = |scene: &mut Scene, key: &str, value: &str| {
        let mut job = scene.setting.job.document().clone();
        job["close"][0][key] = json!(value);
        scene.setting.job = greenlit_core::job::Job::parse(job.to_string().as_bytes()).unwrap();
        is_stored(scene, "false")
    };
    assert!(with(&mut scene, "kind", "new-tests"));
    assert!(!with(&mut scene, "cmd", "sh src/code #"));
}
