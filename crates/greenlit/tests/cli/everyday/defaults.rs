//! What `run "goal"` takes from `config` and from `greenlit.toml`.

use greenlit_testkit::{Done, World};
use serde_json::{Value, json};

use crate::{FIX, world};

const USUAL: &str = "schema = \"job-v1\"\nsetup = \"mkdir build; touch build/it\"\nenv = [\"PRIVATE\"]\n\n\
    [[close]]\nname = \"ours\"\ncmd = \"test -e build/it && test -z \\\"$PRIVATE\\\" && sh check.sh\"\n";

fn run(world: &World, more: &[&str]) -> Done {
    world.greenlit(&[&["run", "Give the answer", "--yes", "--json"], more].concat())
}

fn job_of(world: &World) -> Value {
    world.events("started")[0]["request"]["job"].clone()
}

fn with_an_agent() -> World {
    let world = world();
    world
        .greenlit(&["config", "set", "agent", &format!("sh -c '{FIX}'")])
        .exits(0);
    world
}

#[test]
fn config_keeps_an_agent_a_model_and_a_budget_and_options_come_first() {
    let mut world = with_an_agent();
    for (key, value) in [
        ("agent", "clade"),
        ("budget", "0"),
        ("budget", "lots"),
        ("model", ""),
    ] {
        world.greenlit(&["config", "set", key, value]).exits(2);
    }
    world
        .greenlit(&["config", "set", "Budget", "$2.50"])
        .exits(0);
    run(&world, &["--check", "sh check.sh"]).ends("green");
    assert_eq!(job_of(&world)["budgetUsd"], 2.5);
    world
        .set("ANTHROPIC_API_KEY", "none")
        .set("OPENAI_API_KEY", "none");
    world
        .greenlit(&["config", "set", "agent", "anthropic-api"])
        .exits(0);
    world
        .greenlit(&["config", "set", "model", "claude-haiku-4-5"])
        .exits(0);
    // With no terminal, it shows the job and signs nothing.
    let shown = |more: &[&str]| {
        world
            .greenlit(&[&["run", "Give the answer", "--check", "sh check.sh"], more].concat())
            .exits(2)
    };
    shown(&[])
        .says("anthropic-api")
        .says("claude-haiku-4-5")
        .says("$2.50");
    let other = shown(&["--provider", "openai-api", "--budget", "1"]).says("$1.00");
    assert!(!other.all().contains("haiku"), "{}", other.all());
}

#[test]
fn greenlit_toml_gives_setup_and_checks_however_it_is_saved_and_opens_nothing_of_the_machine() {
    for text in [
        USUAL.to_owned(),
        format!("\u{feff}# Ours\r\n\r\n{}", USUAL.replace('\n', "\r\n")),
    ] {
        let mut world = with_an_agent();
        world
            .set("PRIVATE", "secret")
            .commit(&[("greenlit.toml", &text)]);
        let done = run(&world, &[])
            .says("greenlit.toml")
            .says("`env` would open your machine")
            .ends("green");
        assert_eq!(
            (&done["stages"][0]["name"], &job_of(&world)["env"]),
            (&json!("ours"), &json!(null))
        );
    }
}

#[test]
fn a_check_of_ones_own_keeps_its_setup_and_a_broken_file_is_named() {
    let world = with_an_agent();
    world.commit(&[("greenlit.toml", USUAL)]);
    let done = run(&world, &["--check", "test -e build/it && sh check.sh"]).ends("green");
    assert_eq!(done["stages"][0]["name"], "check");
    world.write("greenlit.toml", "schema = \n");
    run(&world, &[]).exits(2).says("greenlit.toml");
}

#[test]
fn a_worker_cannot_loosen_the_checks_of_later_runs_unseen() {
    let world = world();
    world.commit(&[("greenlit.toml", USUAL)]);
    let worker = format!("sh -c '{FIX}; sed -i s/check.sh/-c:/ greenlit.toml'");
    let done = run(&world, &["--command", &worker]);
    assert_eq!(
        done.ends("needs-review")["protected"],
        json!(["greenlit.toml"])
    );
}

#[test]
fn docs_need_no_suite_and_init_writes_the_kind_of_work() {
    let world = world();
    run(
        &world,
        &[
            "--intent",
            "docs",
            "--command",
            "sh -c 'echo More. >>README'",
        ],
    )
    .ends("green");
    run(&world, &["--intent", "refactor", "--new-tests"])
        .exits(2)
        .says("does not go with");
    world.write(
        "../answers.toml",
        "goal = \"Tidy the sources\"\ncheck = \"test -s src/answer\"\n",
    );
    world
        .greenlit(&[
            "init",
            "--intent",
            "refactor",
            "--answers",
            "../answers.toml",
            "--command",
            "true",
        ])
        .exits(0);
    assert_eq!(
        world.sh("grep ^intent greenlit.toml"),
        "intent = \"refactor\""
    );
}
