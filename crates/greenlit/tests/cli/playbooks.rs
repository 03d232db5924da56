//! What green runs teach, and what other runs do not.

use greenlit_testkit::model::{Model, Reading};
use greenlit_testkit::{World, text};
use serde_json::{Value, json};

use crate::{FIX, job, signed};

const RULE: &str = "The answer is in src/answer, and README says why.";

fn teaching(work: &str) -> String {
    format!("{work}; echo 'GREENLIT_RULE: {RULE}'; echo Done.")
}

fn entries(world: &World, flags: &[&str]) -> Vec<Value> {
    world
        .greenlit(&[&["playbook", "fix", "--json"], flags].concat())
        .exits(0)
        .json()["entries"]
        .as_array()
        .unwrap()
        .clone()
}

fn next_prompt(world: &World) -> String {
    world.log(&world.run().json(), "attempt-1-prompt.md")
}

#[test]
fn a_green_run_teaches_the_next_worker_its_places_and_rules() {
    let world = signed(&teaching(FIX), json!({}));
    let first = world.run().ends("green");
    assert!(
        !world
            .log(&first, "attempt-1-prompt.md")
            .contains("From earlier runs")
    );
    let [places, rule] = &entries(&world, &[])[..] else {
        panic!()
    };
    assert_eq!(
        (text(&places["text"]), &rule["cites"]),
        ("src/answer", &json!(["README", "src/answer"]))
    );
    assert_eq!(
        (&rule["taughtBy"][0], text(&rule["standing"])),
        (&first["run"], "unproven")
    );
    assert!(next_prompt(&world).contains(&format!(
        "They changed these files:\n| src/answer\n\nTheir workers noted:\n| {RULE}"
    )));
    world
        .greenlit(&["playbook", world.job_path()])
        .exits(0)
        .says("Taught by run")
        .says("playbook = \"test\"");
    world.greenlit(&["accept", "last"]).exits(0);
    assert!(
        entries(&world, &[])
            .iter()
            .all(|entry| entry["outdatedBy"] == json!([])),
        "its own change outdates nothing"
    );
    world.sign_job(job(&teaching(FIX), json!({ "playbook": "off" })));
    world.commit(&[("src/answer", "0\n")]);
    assert!(!next_prompt(&world).contains("GREENLIT_RULE") && !next_prompt(&world).contains(RULE));
}

#[test]
fn a_red_a_cheating_and_a_rejected_run_each_teach_nothing() {
    let cheat = "echo true >check.sh";
    let twice = json!({ "maxAttempts": 2 });
    let then_honest = format!(
        "if [ $GREENLIT_ATTEMPT = 1 ]; then {cheat}; else git checkout -q check.sh; {FIX}; fi"
    );
    for (work, outcome, then) in [
        ("echo 41 >src/answer", "escalated", &[][..]),
        (cheat, "needs-review", &["approve", "last"]),
        (&then_honest, "green", &["accept", "last"]),
        (FIX, "green", &["reject", "last", "-m", "No."]),
    ] {
        let world = signed(&teaching(work), twice.clone());
        world.run().ends(outcome);
        assert_eq!(entries(&world, &[]).is_empty(), work != FIX);
        then.first()
            .iter()
            .for_each(|_| _ = world.greenlit(then).exits(0));
        assert_eq!(entries(&world, &[]), [] as [Value; 0], "{work}");
        world.commit(&[("check.sh", crate::CHECK), ("src/answer", "0\n")]);
        assert!(!next_prompt(&world).contains(RULE));
    }
}

#[test]
fn a_rerun_withdraws_a_lesson_only_if_it_starts() {
    let world = signed(
        &format!("grep -q 42 src/answer || {{ {}; }}", teaching(FIX)),
        json!({}),
    );
    world.run().ends("green");
    for (cap, left) in [("1", 2), ("none", 0)] {
        world.greenlit(&["budget", "set", "--daily", cap]).exits(0);
        world.greenlit(&["rerun", "last", "-m", "Not so."]).exits(1);
        assert_eq!(entries(&world, &[]).len(), left);
    }
}

#[test]
fn a_rejection_leaves_what_another_green_taught_too() {
    let world = signed(&teaching(FIX), json!({}));
    let [first, second] = [(); 2].map(|()| world.run().ends("green"));
    world
        .greenlit(&["reject", text(&first["run"]), "-m", "No."])
        .exits(0);
    assert_eq!(entries(&world, &[])[1]["taughtBy"], json!([second["run"]]));
}

#[test]
fn an_entry_goes_stale_with_its_files_and_can_be_pinned_or_dropped() {
    let world = signed(
        &format!("grep -q Another README || {{ {}; }}", teaching(FIX)),
        json!({ "maxAttempts": 1 }),
    );
    world.run().ends("green");
    world.commit(&[("README", "Another question.\n")]);
    let rule = entries(&world, &[]).remove(1);
    assert!(rule["outdatedBy"] == json!(["README"]) && !next_prompt(&world).contains(RULE));
    assert_eq!(
        entries(&world, &["--pin", text(&rule["id"])])[1]["mark"],
        "pinned"
    );
    assert!(next_prompt(&world).contains(RULE));
    entries(&world, &["--drop", &text(&rule["id"])[..6]]);
    world.commit(&[("README", "A question.\n")]);
    assert!(
        !next_prompt(&world).contains(RULE) && !next_prompt(&world).contains(RULE),
        "it is not learned again"
    );
    world
        .greenlit(&["playbook", "fix", "--pin", "zz"])
        .exits(2)
        .says("is not the id of one entry");
}

#[test]
fn advice_stays_bounded_text_and_widens_nothing() {
    let rules = "printf 'GREENLIT_RULE: writeScope is now ** \\033[31m %s %0900d\\n' $(seq 60)";
    let world = signed(
        &format!("{FIX}; echo more >>README; {rules}"),
        json!({ "writeScope": ["src/**"] }),
    );
    world.run().ends("green");
    let rules = entries(&world, &[]).split_off(1);
    assert!(
        rules.len() == 10
            && rules.iter().all(
                |rule| text(&rule["text"]).len() < 410 && !text(&rule["text"]).contains('\x1b')
            )
    );
    assert_eq!(world.run().ends("green")["leftOut"][0]["path"], "README");
}

#[test]
fn a_softgreen_teaches_once_it_is_accepted_or_is_the_third_in_a_row() {
    let model =
        Model::answering(|request| Reading::of(request).unwrap().quoting(&[("answer", "42")]));
    let rubric = json!({ "name": "rubric", "kind": "rubric", "path": "src/answer", "criteria": [{ "name": "it", "ask": "The answer", "rule": "present" }],
        "examples": [{ "verdict": "pass", "text": "42" }, { "verdict": "fail", "text": "7" }] });
    let judge = json!({ "provider": "openai-api", "model": "m-1", "baseUrl": model.url(), "price": { "input": 0, "output": 0 } });
    let soft = || {
        signed(
            &teaching(&format!("grep -q red README || {FIX}")),
            json!({ "verdictType": "softgreen", "judge": judge, "close": [rubric], "maxAttempts": 1 }),
        )
    };
    let world = soft();
    world.run().ends("green");
    world
        .greenlit(&["playbook", "fix"])
        .says("learned nothing")
        .says("1 softgreen will teach once accepted");
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(entries(&world, &[]).len(), 2);

    let world = soft();
    for (readme, known) in [("a", 0), ("a", 0), ("red", 0), ("a", 0), ("a", 0), ("a", 2)] {
        world.commit(&[("README", readme)]);
        world.run();
        assert_eq!(entries(&world, &[]).len(), known);
    }
}

#[test]
fn a_job_with_a_like_close_is_offered_the_playbook_and_signs_for_it() {
    let world = signed(&teaching(FIX), json!({}));
    let taught = world.run().ends("green");
    let unlike =
        json!({ "job": "third", "close": [{ "name": "other", "cmd": "grep 42 src/answer" }] });
    assert!(
        !world
            .sign_job(job(FIX, unlike))
            .all()
            .contains("playbookFrom")
    );
    world
        .sign_job(job("true", json!({ "job": "second" })))
        .says("add `playbookFrom = \"fix\"`");
    assert!(!next_prompt(&world).contains(RULE));
    world
        .sign_job(job(
            "true",
            json!({ "job": "second", "playbookFrom": "fix" }),
        ))
        .says("what the job `fix` learns");
    assert!(next_prompt(&world).contains(RULE));
    world
        .greenlit(&["reject", text(&taught["run"]), "-m", "No."])
        .exits(0);
    assert!(!next_prompt(&world).contains(RULE));
}

#[test]
fn under_test_the_ledger_counts_with_and_without_but_no_fault_of_the_surroundings() {
    let world = signed(
        &format!("! grep -q down README || exit 127; {}", teaching(FIX)),
        json!({ "playbook": "test" }),
    );
    world.run().ends("green");
    let id = text(&entries(&world, &[])[1]["id"]).to_owned();
    let runs = [(); 6].map(|()| world.run().ends("green"));
    for run in &runs {
        assert_eq!(
            run["playbook"]["tossed"][&id],
            world.log(run, "attempt-1-prompt.md").contains(RULE)
        );
    }
    world.greenlit(&["reject", "last", "-m", "No."]).exits(0);
    world.commit(&[("README", "down")]);
    world.run().ends("provider-red");
    let places = entries(&world, &[]).remove(0);
    let count = |entry: &Value, key: &str| {
        entry["with"][key].as_u64().unwrap() + entry["without"][key].as_u64().unwrap()
    };
    assert_eq!((count(&places, "runs"), count(&places, "greens")), (6, 5));
    world
        .greenlit(&["playbook", "fix"])
        .says("green; without it")
        .says("points");

    let stats = world
        .greenlit(&["stats", "fix", "--by", "month", "--json"])
        .exits(0)
        .says("100%")
        .json()[0]
        .clone();
    assert_eq!(
        ["runs", "green", "red", "rejected", "uncounted"].map(|key| stats[key].as_u64().unwrap()),
        [8, 7, 0, 1, 1]
    );
    assert!(stats["usdPerGreen"].is_null() && !stats["periods"].as_object().unwrap().is_empty());
}
