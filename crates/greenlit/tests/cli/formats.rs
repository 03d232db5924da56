//! What earlier builds have stored, and said of it. `make.py` and `gather.py` in `tests/formats`
//! make these files.

use std::fs::{self, File};
use std::path::Path;

use serde_json::Value;

use crate::{text, world};

const ROOT: &str = "/tmp/greenlit-formats";
/// Sentences, which may be reworded. They must still be there.
const WORDING: [&str; 6] = ["what", "message", "problem", "remediate", "does", "about"];

/// The command that is offered for a task in place of a longer one that does the same.
fn shortened(command: &str) -> String {
    match command.strip_suffix(" --approve") {
        Some(unblock) => unblock.replace(" task unblock ", " approve "),
        None => command.replace(" task approve ", " accept "),
    }
}

/// Every field that `then` has, `now` must have too, of the same kind; with `in_full`, with the
/// same value.
fn keeps(then: &Value, now: Option<&Value>, place: &str, in_full: bool) {
    let now = now.unwrap_or_else(|| panic!("{place} has gone"));
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().for_each(|(key, then)| {
            keeps(
                then,
                now.get(key),
                &format!("{place}.{key}"),
                in_full && !WORDING.contains(&key.as_str()),
            );
        }),
        // More commands may be on offer than there were.
        (Value::Array(then), Value::Array(now)) if in_full && place.ends_with(".next") => {
            assert!(
                then.iter().all(|command| now.contains(command)
                    || now.contains(&shortened(text(command)).into())),
                "{place}: {then:?} has become {now:?}"
            );
        }
        (Value::Array(then), Value::Array(now)) => {
            assert!(
                !in_full || then.len() == now.len(),
                "{place}: {then:?} has become {now:?}"
            );
            let [then, now] = [then, now].map(|list| {
                let mut list: Vec<&Value> = list.iter().collect();
                // It has the most urgent first, as the changelog says.
                if place == "inbox" {
                    list.sort_by_key(|entry| entry["id"].to_string());
                }
                list
            });
            then.into_iter()
                .zip(now)
                .for_each(|(then, now)| keeps(then, Some(now), &format!("{place}[]"), in_full));
        }
        (Value::String(then), Value::String(now)) if shortened(then) == *now => {}
        _ if in_full => assert_eq!(then, now, "{place}"),
        // A new item has no pull request of its own, as the changelog says.
        (_, Value::Null) if place.ends_with(".items[].pr") => {}
        _ => assert!(
            then.is_null() || std::mem::discriminant(then) == std::mem::discriminant(now),
            "{place}: {then} has become {now}"
        ),
    }
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "its folders name /tmp, which is a link on macOS"
)]
fn every_earlier_state_folder_and_bundle_opens_whole_and_goes_on() {
    let turn = File::create(format!("{ROOT}.lock")).unwrap();
    turn.lock().unwrap();
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats"))
        .unwrap()
        .map(|file| file.unwrap().path());
    let records: Vec<_> = files
        .filter(|file| file.extension().is_some_and(|kind| kind == "jsonl"))
        .collect();
    assert!(!records.is_empty());
    for record in records {
        let mut world = world();
        world
            .set("ARCHIVE", record.with_extension("tar.gz"))
            .tools(&["tar", "gzip"]);
        world.sh(&format!(
            "rm -rf {ROOT}; mkdir {ROOT}; tar -xzf \"$ARCHIVE\" -C {ROOT}"
        ));
        for line in fs::read_to_string(&record).unwrap().lines() {
            let then: Value = serde_json::from_str(line).unwrap();
            let root = Path::new(ROOT).join(then["world"].as_str().unwrap_or_default());
            world
                .set("HOME", root.join("home"))
                .set("GREENLIT_HOME", root.join("state"))
                .repo = root.join("repo");
            let args: Vec<&str> = then["args"].as_array().unwrap().iter().map(text).collect();
            let now = world
                .greenlit(&[&args[..], &["--json"]].concat())
                .exits(then["exit"].as_i64().unwrap() as i32)
                .json();
            keeps(
                &then["json"],
                Some(&now),
                &args.join(" "),
                then["reads"] == true,
            );
            for key in ["outcome", "status", "error"]
                .into_iter()
                .filter(|key| then["json"][key].is_string())
            {
                assert_eq!(then["json"][key], now[key], "{args:?}");
            }
        }
        assert!(
            !world
                .greenlit(&["doctor", "--json"])
                .stderr
                .contains("damaged")
        );
        world.sh(&format!("cd /; rm -rf {ROOT}"));
    }
}
