use greenlit_testkit::panel::Panel;
use serde_json::{Value, json};

use super::{column, version};
use crate::{FIX, job, signed, text};

#[test]
fn an_edited_job_runs_only_once_what_was_shown_of_it_is_signed() {
    let world = signed(FIX, json!({}));
    let panel = Panel::start(&world);
    let path = format!("{}/jobs/fix", panel.repo());
    let post =
        |verb: &str, version: &str| panel.post(&format!("{path}/{verb}"), version, json!({}));
    world.write_job(job(FIX, json!({ "budgetUsd": 2 })));
    let shown = panel.get(&path);
    assert_eq!(
        shown["terms"]["differences"],
        json!(["- budgetUsd = 1", "+ budgetUsd = 2"])
    );
    assert_eq!(post("run", "*").is(409)["error"], "unapproved-spec");
    world.write_job(job(FIX, json!({ "budgetUsd": 200 })));
    post("sign", version(&shown)).is(412);
    post("sign", "*").is(412);
    assert_eq!(
        post("sign", version(&panel.get(&path))).is(200)["problem"],
        Value::Null
    );
    world.run().ends("green");
}

#[test]
fn a_job_that_an_earlier_version_signed_is_found_through_its_runs() {
    let world = signed(FIX, json!({}));
    world.run().ends("green");
    world.sh(
        "sed -i '/^  \"file\": /d; s|^  \"repo\": .*|  \"old\": true|' ../state/grants/*/fix.json",
    );
    let panel = Panel::start(&world);
    assert_eq!(column(&panel.get("/jobs"), "lastOutcome"), ["green"]);
    assert_eq!(
        panel.get(&format!("{}/jobs/fix", panel.repo()))["file"],
        world.job_path()
    );
}

#[test]
fn a_job_is_put_on_the_schedule_paused_and_taken_off() {
    let world = signed(FIX, json!({ "cadence": { "cron": "0 0 29 2 *" } }));
    let panel = Panel::start(&world);
    let set = |state| {
        panel.post(
            &format!("{}/jobs/fix/schedule", panel.repo()),
            "*",
            json!({ "state": state }),
        )
    };
    set("paused").is(409);
    assert!(text(&set("on").is(200)["schedule"]["next"]).contains("-02-29"));
    set("paused").is(200);
    assert_eq!(
        world.greenlit(&["job", "list", "--json"]).json()[0]["paused"],
        "You paused it."
    );
    assert_eq!(set("off").is(200)["schedule"], Value::Null);
}

#[test]
fn the_schedule_follows_a_new_cadence_or_none_wherever_that_is_signed() {
    let every = |cron: &str| job(FIX, json!({ "cadence": { "cron": cron } }));
    let world = signed(FIX, json!({ "cadence": { "cron": "0 0 29 2 *" } }));
    let panel = Panel::start(&world);
    let path = format!("{}/jobs/fix", panel.repo());
    panel
        .post(&format!("{path}/schedule"), "*", json!({ "state": "on" }))
        .is(200);

    world.write_job(every("0 12 29 2 *"));
    let shown = panel.get(&path);
    assert!(
        shown["terms"]["warnings"]
            .to_string()
            .contains("will then run")
    );
    let signed = panel
        .post(&format!("{path}/sign"), version(&shown), json!({}))
        .is(200);
    assert_ne!(signed["schedule"]["next"], shown["schedule"]["next"]);
    assert_eq!(
        world.greenlit(&["job", "list", "--json"]).json()[0]["next"],
        signed["schedule"]["next"]
    );

    world
        .sign_job(job(FIX, json!({})))
        .says("Signing takes it off the schedule.");
    assert_eq!(panel.get(&path)["schedule"], Value::Null);
    assert_eq!(world.greenlit(&["job", "list", "--json"]).json(), json!([]));
}

#[test]
fn a_job_is_run_as_several_candidates() {
    let world = signed(FIX, json!({}));
    let panel = Panel::start(&world);
    let start = |count| {
        panel.post(
            &format!("{}/jobs/fix/run", panel.repo()),
            "*",
            json!({ "bestOf": count }),
        )
    };
    start(9).is(400);
    let run = format!("/runs/{}", text(&start(2).is(200)["run"]));
    panel.until(&run, |run| run["door"]["rivals"][1].is_object());
}
