//! `check`, `sign`, and what a run asks of a signature.

use std::fs;

use serde_json::json;

use crate::{FIX, job, signed, text, world};

const TOML: &str = "schema = \"job-v1\"\njob = \"fix\"\ngoal = \"\"\"\nMake it\npass.\"\"\"\nprovider = \"command\"\n\
    command = [\"sh\", \"-c\", \"echo 42 >src/answer\"]\nbudgetUsd = 1\n\n[[close]]\nname = \"suite\"\ncmd = \"sh check.sh\"\n";

#[test]
fn every_error_comes_at_once_each_with_its_line() {
    let world = world();
    world.write(
        "job.toml",
        &TOML
            .replace("budgetUsd = 1", "budgetUsd = -1\nwritescope = []")
            .replace("cmd =", "cdm ="),
    );
    let done = world
        .greenlit(&["check", "job.toml", "--json"])
        .exits(2)
        .says("job.toml:9:1")
        .says("`writeScope`");
    let lines: Vec<_> = done.json()["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| problem["line"].clone())
        .collect();
    assert_eq!(
        (&done.json()["valid"], lines),
        (
            &json!(false),
            vec![json!(8), json!(9), json!(11), json!(13)]
        )
    );
    world
        .greenlit(&["run", "job.toml", "--json"])
        .ends("job-red");
    world
        .greenlit(&["run", "jbo.toml", "--json"])
        .says("cannot read the job")
        .ends("job-red");
}

#[test]
fn the_hash_is_of_the_content_and_not_of_how_it_was_saved() {
    let world = world();
    let hash = |text: &str| {
        world.write("job", text);
        world.greenlit(&["check", "job", "--json"]).exits(0).json()["specHash"].clone()
    };
    let as_json = r#"{"close":[{"cmd":"sh check.sh","name":"suite"}],"budgetUsd":1.0,"schema":"job-v1","job":"fix",
        "goal":"Make it\npass.","provider":"command","command":["sh","-c","echo 42 >src/answer"]}"#;
    for same in [
        &format!("\u{feff}# A title\n\n{TOML}").replace('\n', "\r\n"),
        as_json,
    ] {
        assert_eq!(hash(same), hash(TOML));
    }
    assert_ne!(hash(&TOML.replace("= 1", "= 2")), hash(TOML));
    assert!(!world.state.exists());
}

#[test]
fn a_json_job_may_start_with_a_comment() {
    let world = signed(FIX, json!({}));
    let plain = std::fs::read_to_string(&world.job).unwrap();
    for comment in [
        "// My job\n",
        "\u{feff}\r\n// One\r\n// Two\r\n",
        "/* My\n   job */ ",
    ] {
        std::fs::write(&world.job, format!("{comment}{plain}")).unwrap();
        world.run().ends("green");
    }
}

#[test]
fn a_job_that_holds_a_key_is_refused_without_repeating_it() {
    let world = world();
    let key = format!("sk-ant-api03-{}", "aB3dE6gH9j".repeat(4));
    world.write_job(job(FIX, json!({ "setup": format!("KEY={key} true") })));
    let done = world
        .greenlit(&["sign", world.job_path(), "--yes", "--json"])
        .exits(2)
        .says("looks like a secret key");
    assert!(!done.all().contains(&key));
}

#[test]
fn sign_shows_the_grant_and_what_changed_and_does_not_prompt_without_a_terminal() {
    let world = world();
    world.write_job(job(
        FIX,
        json!({ "env": ["DATABASE_URL"], "writeScope": ["src/**"], "setup": "make deps" }),
    ));
    let shown = world
        .greenlit(&["sign", world.job_path()])
        .exits(2)
        .says("--yes")
        .says("sh check.sh")
        .says("make deps");
    shown
        .says("src/**")
        .says("$1.00")
        .says("DATABASE_URL (not set)")
        .says("only time and attempts");
    world.run().says("not signed").ends("unapproved-spec");
    world
        .greenlit(&["sign", world.job_path(), "--yes"])
        .exits(0);
    world
        .sign_job(job(FIX, json!({ "budgetUsd": 90 })))
        .says("- budgetUsd = 1\n")
        .says("+ budgetUsd = 90\n");
}

#[test]
fn an_edit_or_a_replaced_signature_is_unapproved() {
    let world = signed(FIX, json!({}));
    let signature = world.job.with_extension("json.sig");
    let old_job = fs::read(&world.job).unwrap();
    let old_signature = fs::read_to_string(&signature).unwrap();
    world.write_job(job(FIX, json!({ "budgetUsd": 2 })));
    world
        .run()
        .says("edited after it was signed")
        .ends("unapproved-spec");
    world
        .greenlit(&["run", world.job_path(), "--yes", "--json"])
        .ends("unapproved-spec");

    let new_hash = world
        .greenlit(&["check", world.job_path(), "--json"])
        .json()["specHash"]
        .clone();
    let forged = old_signature.replace(
        &old_signature.lines().nth(1).unwrap()["spec ".len()..],
        text(&new_hash),
    );
    fs::write(&signature, forged).unwrap();
    world
        .run()
        .says("signature is not valid")
        .ends("unapproved-spec");

    world
        .greenlit(&["sign", world.job_path(), "--yes"])
        .exits(0);
    fs::write(&world.job, old_job)
        .and_then(|()| fs::write(&signature, old_signature))
        .unwrap();
    world
        .run()
        .says("replaced this one")
        .ends("unapproved-spec");
    assert_eq!(world.greenlit(&["runs", "--json"]).json(), json!([]));
}

#[test]
fn a_signature_survives_crlf_and_does_not_travel_in_a_clone() {
    let mut world = world();
    world.write("job.toml", TOML);
    world.greenlit(&["sign", "job.toml", "--yes"]).exits(0);
    world.sh("sed -i 's/$/\\r/' job.toml job.toml.sig && git add -A && git commit -qm job && git clone -q . ../clone");
    world.greenlit(&["run", "job.toml", "--json"]).ends("green");
    world.repo = world.root.join("clone");
    world
        .greenlit(&["run", "job.toml", "--json"])
        .says("for this repository")
        .ends("unapproved-spec");
}

#[test]
fn what_this_version_cannot_enforce_is_not_run() {
    signed(FIX, json!({ "verdictType": "softgreen" }))
        .run()
        .says("cannot enforce")
        .ends("job-red");
}

#[test]
fn wrong_usage_is_exit_2_and_still_one_json_value() {
    let world = world();
    assert_eq!(
        world
            .greenlit(&["reject", "last", "--json"])
            .exits(2)
            .json()["error"],
        "usage"
    );
    assert_eq!(
        world.greenlit(&["show", "../x", "--json"]).exits(2).json()["error"],
        "refused"
    );
    world
        .greenlit(&["completions", "bash"])
        .exits(0)
        .says("--sandbox");
}

#[test]
fn the_reference_page_is_the_help_text() {
    let world = world();
    let help = |args: &[&str]| {
        world
            .greenlit(&[args, &["--help"]].concat())
            .exits(0)
            .stdout
    };
    let top = help(&[]);
    let mut page = format!(
        "# Commands\n\nThis page is the program's own help text. Every command takes the first one's options.\n\n```text\n{top}```\n"
    );
    for name in crate::commands_in(&top) {
        let text = help(&[name]);
        let shared = [
            "--json",
            "--sandbox",
            "--here",
            "--help",
            "--verbose",
            "GREENLIT_LOG",
            "Print this message",
            "bubblewrap,",
            "seatbelt, none]",
        ];
        let own: Vec<&str> = text
            .lines()
            .filter(|line| !shared.iter().any(|word| line.contains(word)))
            .collect();
        page += &format!(
            "\n## {name}\n\n```text\n{}\n```\n",
            own.join("\n")
                .trim_end()
                .trim_end_matches("Options:")
                .trim_end()
        );
    }
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(file, &page).unwrap();
    }
    assert_eq!(
        fs::read_to_string(file).unwrap(),
        page,
        "run the tests with UPDATE_DOCS=1"
    );
}
