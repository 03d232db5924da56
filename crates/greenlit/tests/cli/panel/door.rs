use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::panel::Panel;
use greenlit_testkit::wait_until;
use serde_json::{Value, json};

use super::version;
use crate::{FIX, job, signed, text, world};

fn path(run: &Value) -> String {
    format!("/runs/{}", text(&run["run"]))
}

fn decide(panel: &Panel, run: &Value, verb: &str) -> Value {
    panel
        .post(&format!("{}/{verb}", path(run)), "*", json!({}))
        .is(200)
}

#[test]
fn an_allowed_change_lands_where_main_has_touched_that_test() {
    let world = world();
    let test = "set -e\n:\ngrep -qx 41 src/answer\n:\n: last\n";
    world.commit(&[("check.sh", "sh tests/a.sh\n"), ("tests/a.sh", test)]);
    world.sign_job(job(
        &format!("{FIX}; sed -i s/41/42/ tests/a.sh"),
        json!({ "maxAttempts": 1 }),
    ));
    let run = world.run().ends("needs-review");
    let panel = Panel::start(&world);
    assert_eq!(decide(&panel, &run, "approve")["outcome"], "green");
    world.sh("sed -i s/last/final/ tests/a.sh; git commit -qam Reword");
    let landed = decide(&panel, &run, "accept");
    assert_eq!(landed["status"], "accepted");
    assert_eq!(landed["door"]["span"]["to"], world.sh("git rev-parse HEAD"));
    assert_eq!(
        landed["door"]["approvals"][0]["files"],
        json!(["tests/a.sh"])
    );
}

#[test]
fn a_slow_accept_is_shown_to_every_page_and_offers_nothing_meanwhile() {
    let mut world = world();
    let latch = world.root.join("latch");
    std::fs::create_dir(&latch).unwrap();
    world.set("LATCH", &latch);
    world.sign_job(job(FIX, json!({ "env": ["LATCH"], "read": [latch] })));
    let run = world.run().ends("green");
    world.commit(&[(
        "check.sh",
        "until [ -e \"$LATCH/open\" ]; do sleep 0.05; done; grep -qx 42 src/answer\n",
    )]);
    let panel = Panel::start(&world);
    std::thread::scope(|scope| {
        scope.spawn(|| decide(&panel, &run, "accept"));
        let shown = panel.until(&path(&run), |run| run["underWay"] == "checking suite");
        std::fs::write(latch.join("open"), "").unwrap();
        assert_eq!(shown["actions"], json!([]));
    });
    assert_eq!(panel.get(&path(&run))["underWay"], Value::Null);
}

#[test]
fn a_burst_of_lines_is_all_there_and_a_flood_has_a_mark_that_names_its_log() {
    for printed in [101, 5000] {
        let world = signed(&format!("seq {printed}; {FIX}"), json!({}));
        let run = world.run().ends("green");
        let mut next = 1;
        for entry in world.events("progress") {
            next += match text(&entry["text"]).strip_prefix('[') {
                Some(mark) => {
                    let log = mark.rsplit(' ').next().unwrap().trim_end_matches(']');
                    assert!(printed > 101 && world.log(&run, log).contains(&format!("\n{next}\n")));
                    mark.split(' ').next().unwrap().parse().unwrap()
                }
                None => {
                    assert_eq!(entry["text"], next.to_string());
                    1
                }
            };
        }
        assert_eq!(next, printed + 1);
        assert!(world.events("progress").len() < 1000);
    }
}

#[test]
fn a_call_that_is_halted_leaves_money_to_go_on_with_and_resume_warns_once_that_is_little() {
    let model = Model::answering(|_| Reply::Hang);
    let price = json!({ "input": 3, "output": 15 });
    let keys = json!({ "provider": "openai-api", "command": null, "model": "m", "baseUrl": model.url(), "price": price, "plan": "none", "budgetUsd": 0.5 });
    let world = signed("", keys);
    let panel = Panel::start(&world);
    let run = panel
        .post(&format!("{}/jobs/fix/run", panel.repo()), "*", json!({}))
        .is(200);
    for calls in 1.. {
        wait_until("the model is called", || model.calls().len() == calls);
        let halted = decide(&panel, &run, "halt");
        let main = &halted["actions"][0];
        if main["verb"] == "rerun" {
            assert!(calls > 1, "one call took the whole budget");
            assert!(text(&halted["actions"][1]["about"]).contains("calls that were cut short"));
            world
                .greenlit(&["show", "last"])
                .says("a rerun has fresh money");
            return;
        }
        assert_eq!(
            (&main["verb"], &main["consequence"]),
            (&json!("resume"), &json!("spends"))
        );
        panel
            .post(
                &format!("{}/resume", path(&run)),
                version(&halted),
                json!({}),
            )
            .is(200);
    }
}
