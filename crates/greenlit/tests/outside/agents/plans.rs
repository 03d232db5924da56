use greenlit_testkit::model::Reply;
use serde_json::json;

use super::{Cli, FIX, Scene, assert_costs, price};

for_both!(it_surveys_plans_and_is_kept_to_each_steps_scope);

fn plan(rounds: u32) -> Reply {
    let step = |id, exit| json!({ "id": id, "action": "Do it. ".repeat(400), "verbs": ["edit"], "rounds": rounds, "writeScope": [format!("src/{id}")], "exits": [exit] });
    let steps = [
        step("note", json!({ "written": "src/note" })),
        step("answer", json!({ "check": "check" })),
    ];
    Reply::say(json!({ "schema": "plan-v1", "steps": steps }).to_string())
}

fn it_surveys_plans_and_is_kept_to_each_steps_scope(cli: Cli) {
    let survey = [
        Reply::shell("touch src/early"),
        Reply::say("It is off by one."),
    ];
    let steps = [
        Reply::shell("echo hi >src/note; touch src/stray"),
        Reply::say("Noted."),
        Reply::shell(FIX),
        Reply::say("Fixed."),
    ];
    let scene = Scene::new(cli, survey.into_iter().chain([plan(5)]).chain(steps));
    let run = scene.ends(json!({ "plan": "auto", "price": price() }), "green");
    assert_eq!(
        (&run["changesTotal"], &run["plan"]["survey"]),
        (&json!(2), &json!("It is off by one."))
    );
    assert_costs(&run, 7);
}

#[test]
fn claude_code_keeps_to_a_steps_rounds() {
    let scene = Scene::new(
        Cli::Claude,
        [
            Reply::say("Seen."),
            plan(1),
            Reply::shell("echo hi >src/note"),
            Reply::shell(FIX),
            Reply::Hang,
        ],
    );
    assert_costs(
        &scene.ends(json!({ "plan": "auto", "price": price() }), "green"),
        4,
    );
}
