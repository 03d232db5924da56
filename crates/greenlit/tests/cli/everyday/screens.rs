//! What a person reads on their first day.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use serde_json::json;

use super::MOVES_THE_GOAL;
use crate::{FIX, signed, text, world};

#[test]
fn the_help_starts_with_the_everyday_commands() {
    let help = world().greenlit(&["--help"]).exits(0).stdout;
    let first = help
        .lines()
        .skip_while(|line| !line.ends_with(':'))
        .take(3)
        .collect::<Vec<_>>()
        .join("\n");
    assert!(
        first.starts_with("Everyday commands:\n  run ") && first.contains("\n  status "),
        "{help}"
    );
    assert!(
        help.lines().all(|line| line.chars().count() <= 120),
        "{help}"
    );
}

#[test]
fn a_large_review_fits_on_one_screen_and_says_where_the_rest_is() {
    let worker = format!(
        "{MOVES_THE_GOAL}; seq -f ': line %g' 200 >>check.sh; mkdir -p tests build; for n in $(seq 30); do seq 40 >tests/test_$n.sh; done
        touch build/out; seq -f 'Thought %g.' 100"
    );
    let world = signed(&worker, json!({}));
    let id = world.run().ends("needs-review")["run"].clone();
    let door = world
        .greenlit(&["show"])
        .says("+grep -qx 7")
        .says(&format!("greenlit diff {} --review", text(&id)))
        .stdout;
    assert!(door.lines().count() <= 50, "{door}");
    world.greenlit(&["diff", "--review"]).says("+: line 200");
    world
        .greenlit(&["show", "--full"])
        .says("+: line 200")
        .says("tests/test_9.sh");
}

#[test]
fn a_failure_shows_its_cause_and_logs_has_the_rest() {
    let world = signed("echo 1 >src/answer", json!({ "maxAttempts": 1 }));
    world.commit(&[("check.sh", "echo 'FAIL: test_the_answer'; echo 'Error: 1 is not 42'; seq -f 'closing %g' 300; grep -qx 42 src/answer")]);
    world.run().ends("escalated");
    let door = world
        .greenlit(&["show"])
        .says("test_the_answer")
        .says("1 is not 42")
        .stdout;
    assert!(!door.contains("closing 150"), "{door}");
    assert_eq!(
        world.greenlit(&["logs"]).exits(0).stdout.lines().count(),
        302
    );
    world.greenlit(&["logs", "--list"]).says("worker.log");
    world
        .greenlit(&["logs", "--name", "PROMPT"])
        .says("sh check.sh");
    world.greenlit(&["logs", "--name", "../journal"]).exits(2);
}

#[test]
fn status_and_diff_are_about_the_last_run() {
    let world = signed(
        &format!("{FIX}; printf 'a\\r\\n\\033[2J\\n' >notes"),
        json!({}),
    );
    world.greenlit(&["status"]).exits(0).says("No runs yet");
    let (first, last) = (world.run().ends("green"), world.run().ends("green"));
    let status = world
        .greenlit(&["status", "--json"])
        .exits(0)
        .says("greenlit accept")
        .json();
    assert_eq!(
        (&status["run"]["run"], &status["others"][0]["run"]),
        (&last["run"], &first["run"])
    );
    world.write("../it.patch", &world.greenlit(&["diff"]).exits(0).stdout);
    world.sh(&format!(
        "git apply --index ../it.patch; git diff --quiet {}",
        text(&last["commit"])
    ));
}

fn texts_under(folder: &Path, into: &mut String) {
    for path in std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() && !path.ends_with("tests") && !path.ends_with("node_modules") {
            texts_under(&path, into);
        } else if path
            .extension()
            .is_some_and(|end| end == "rs" || end == "md")
        {
            *into += &std::fs::read_to_string(path).unwrap();
        }
    }
}

#[test]
fn every_command_that_the_program_or_its_manual_names_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut all = std::fs::read_to_string(root.join("README.md")).unwrap();
    ["crates", "docs"]
        .iter()
        .for_each(|folder| texts_under(&root.join(folder), &mut all));
    let named =
        Regex::new(r#"(?:`|: |format!\("|&& )greenlit ([a-z][a-z-]*)([^`"\n;#(|\\]*)"#).unwrap();
    let found: BTreeSet<(&str, &str)> = named
        .captures_iter(&all)
        .map(|found| found.extract().1.into())
        .collect();
    let world = world();
    let mut helps = std::collections::BTreeMap::new();
    let mut help = |path: Vec<&str>| {
        helps
            .entry(path.join(" "))
            .or_insert_with(|| world.greenlit(&[&path[..], &["--help"]].concat()).stdout)
            .clone()
    };
    let top = help(Vec::new());
    // These are sentences about the program.
    let verbs =
        "has is could cannot does needs keeps was will reads makes checks left machine owner sets";
    let mut missing = Vec::new();
    for (command, rest) in found
        .iter()
        .filter(|(command, _)| !verbs.split(' ').any(|verb| verb == *command))
    {
        let mut text = help(vec![command]);
        let next = rest.split_whitespace().next().filter(|word| {
            word.bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'-')
                && !word.starts_with('-')
        });
        if let Some(next) = next.filter(|_| text.contains("Commands:") && *command != "gate") {
            text = help(vec![command, next]);
        }
        let options = rest
            .split([' ', ',', '[', ']', '.', '='])
            .take_while(|word| *word != "--")
            .filter(|word| word.starts_with("--"));
        let is_open = rest.trim_start().starts_with('{') && text.contains("Commands:");
        let lacks_an_option = !is_open
            && options.into_iter().any(|option| !text.contains(option))
            && *command != "gate";
        missing.extend(
            (!top.contains(&format!("  {command} ")) || text.is_empty() || lacks_an_option)
                .then(|| format!("{command}{rest}")),
        );
    }
    assert!(found.len() > 100);
    assert_eq!(missing, [""; 0]);
}
