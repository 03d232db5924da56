//! A test that fails now and then. Its luck is scripted: each time it runs, it takes the next `P` or `F`.

use std::fs::File;

use greenlit_testkit::World;
use serde_json::{Value, json};

use crate::{FIX, job, text, world};

const RUNNER: &str = r#"one() { if sh -c "$2"; then end=; else end='<failure/>'; fi; echo "<testcase name=\"$1\">$end</testcase>"; }
{ echo '<testsuite>'; one answer 'grep -qx 42 src/answer'; one readme 'test -e README'
one flaky 'test $(head -c1 "$COIN") = P && test ! -e src/breaks'; echo '</testsuite>'; } >report.xml
"#;

fn flaky(tosses: &str, worker: &str, more: Value) -> (World, File) {
    let mut world = world();
    world.commit(&[("check.sh", RUNNER), (".gitignore", "*.xml\n")]);
    let (coin, guard) = world.coin(tosses);
    world.set("COIN", &coin);
    let mut keys = job(worker, more);
    keys["close"][0]["report"] = "report.xml".into();
    (keys["read"], keys["env"], keys["maxAttempts"]) = (json!([coin]), json!(["COIN"]), 1.into());
    world.sign_job(keys);
    (world, guard)
}

#[test]
fn an_unstable_test_is_never_retried_into_a_green_and_a_signed_quarantine_sets_it_aside() {
    // At the seed, on the work, at the seed again; then it passes on the work; then it fails for ever.
    let (world, _coin) = flaky(&format!("PFFP{}", "F".repeat(50)), FIX, json!({}));
    let run = world
        .run()
        .says("unstable: flaky")
        .says("greenlit quarantine")
        .ends("needs-review");
    assert_eq!(
        (&run["unstable"], &run["commit"]),
        (&json!(["flaky"]), &Value::Null)
    );
    world.greenlit(&["approve", "last"]).exits(2);
    world.greenlit(&["accept", "last"]).exits(2);
    let before = world.sh("cat ../job/*");
    world
        .greenlit(&["quarantine", "last", "--json"])
        .says("Quarantine flaky")
        .ends("unapproved-spec");
    assert_eq!(world.sh("cat ../job/*"), before);

    let green = world
        .greenlit(&["quarantine", "last", "--yes", "--json"])
        .says("In quarantine")
        .ends("green");
    assert_eq!(
        (&green["attempts"], &green["commit"]),
        (&json!(1), &run["candidate"])
    );
    let verified = world
        .greenlit(&[
            "verify",
            text(&run["run"]),
            "--job",
            world.job_path(),
            "--json",
        ])
        .exits(0)
        .json();
    assert_eq!(verified["receipt"]["quarantine"], json!(["flaky"]));
    assert_eq!(verified["stages"][0]["quarantined"], json!(["flaky"]));
    world.run().ends("green");
}

#[test]
fn a_test_that_the_work_breaks_is_not_unstable() {
    let (world, _coin) = flaky(
        &"P".repeat(50),
        &format!("{FIX}; touch src/breaks"),
        json!({}),
    );
    assert_eq!(
        world
            .run()
            .says("to see if they are unstable")
            .ends("escalated")["unstable"],
        json!([])
    );
}

#[test]
fn an_unstable_or_quarantined_test_hides_no_other_failure() {
    for more in [json!({}), json!({ "quarantine": ["flaky"] })] {
        let (world, _coin) = flaky(
            &format!("P{}", "F".repeat(50)),
            &format!("{FIX}; rm README"),
            more,
        );
        world.run().ends("escalated");
    }
}

#[test]
fn nothing_is_excused_where_the_exit_status_may_be_of_something_else() {
    let exits_1 = "! grep -q failure report.xml\n";
    for (at_the_seed, outcome) in [("P", "escalated"), ("F", "close-red")] {
        let (world, _coin) = flaky(
            &format!("{at_the_seed}{}", "F".repeat(50)),
            FIX,
            json!({ "quarantine": ["flaky"] }),
        );
        world.commit(&[("check.sh", &format!("{RUNNER}{exits_1}"))]);
        world
            .run()
            .says("cannot tell whether anything failed")
            .says("have the command exit 0")
            .ends(outcome);
    }
}

#[test]
fn a_quarantine_is_signed_in_the_panel_only_for_the_version_that_was_shown() {
    let (world, _coin) = flaky(&format!("PFFP{}", "F".repeat(50)), FIX, json!({}));
    let run = world.run().ends("needs-review");
    let panel = greenlit_testkit::panel::Panel::start(&world);
    let path = format!("/runs/{}", text(&run["run"]));
    panel
        .post(&format!("{path}/quarantine"), "*", json!({}))
        .is(412);
    panel
        .post(
            &format!("{path}/quarantine"),
            text(&panel.get(&path)["version"]),
            json!({}),
        )
        .is(200);
    assert_eq!(
        panel.until(&path, |run| run["outcome"].is_string())["outcome"],
        "green"
    );
}
