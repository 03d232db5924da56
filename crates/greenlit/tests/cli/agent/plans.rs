use greenlit_testkit::model::{Model, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{CALL_USD, CHAT, KEY, answers, done, fix, on_each_wire, scene, sign, tools, write};
use crate::plans::{endings, plan, step};
use crate::text;

fn survey() -> Reply {
    Reply::say("The answer is kept in src/answer.")
}

fn the_fix() -> Value {
    step("fix", "src", json!([{ "check": "suite" }]))
}

fn planned(steps: &[Value]) -> Reply {
    Reply::say(format!("Here it is:\n```json\n{}\n```", plan(steps)))
}

#[test]
fn a_survey_a_plan_and_its_steps_end_green() {
    on_each_wire(|wire| {
        let steps = [
            step(
                "list",
                "docs",
                json!([{ "written": "docs/a.json" }, { "json": "docs/a.json" }]),
            ),
            the_fix(),
        ];
        let read = Reply::tool("read", json!({ "path": "check.sh" }));
        let script = [
            read,
            survey(),
            planned(&steps),
            write("docs/a.json", "[1,"),
            done(),
            write("docs/a.json", "[1]"),
            done(),
            fix(),
            done(),
        ];
        let (world, model) = scene(wire, script, json!({ "plan": "auto" }));
        let run = world
            .run()
            .says("Step list, try 2")
            .says("done  fix: Do fix. (1 try")
            .ends("green");
        assert_eq!(
            (endings(&run), &run["attempts"]),
            (vec!["list done 2".into(), "fix done 1".into()], &json!(1))
        );
        assert_eq!(
            run["plan"]["drafts"][0]["plan"]["steps"][1]["exits"],
            json!([{ "check": "suite" }])
        );
        assert_eq!(
            run["cost"]["tokens"],
            json!({ "input": 9000, "output": 450, "cacheRead": 1800, "cacheWrite": 270 })
        );
        assert!((run["cost"]["usd"].as_f64().unwrap() - 9.0 * CALL_USD).abs() < 1e-9);
        assert_eq!(
            world.sh(&format!(
                "git diff --name-only HEAD {}",
                text(&run["commit"])
            )),
            "docs/a.json\nsrc/answer"
        );

        let calls = model.calls();
        assert!(
            calls
                .iter()
                .all(|call| call.credential() == Some(KEY) && call.body["model"] == wire.1)
        );
        assert!(
            tools(&calls[0]).contains(&"recall")
                && !tools(&calls[0]).contains(&"write")
                && tools(&calls[2]).is_empty()
        );
        assert_eq!(tools(&calls[3]), ["read", "write", "edit"]);
        assert!(calls[2].mentions("kept in src/answer") && calls[7].mentions("kept in src/answer"));
        // The second try goes on in the first one's conversation, and the next step starts its own.
        assert!(
            calls[5].mentions("is not valid JSON")
                && answers(&calls[5]).len() == 1
                && answers(&calls[7]).is_empty()
        );
        assert_eq!(world.records_holding(KEY), "");
    });
}

#[test]
fn a_refused_plan_gets_one_redraft_and_the_door_offers_the_verb_that_it_wanted() {
    on_each_wire(|wire| {
        let mut greedy = step("fix", "**", json!([{ "check": "true" }]));
        greedy["verbs"] = json!(["edit", "run"]);
        let more = json!({ "writeScope": ["src/**"] });
        let (world, model) = scene(
            wire,
            [
                survey(),
                planned(&[greedy.clone()]),
                planned(&[the_fix()]),
                fix(),
                done(),
            ],
            more.clone(),
        );
        let run = world
            .run()
            .says("the job does not grant: run")
            .says("\"forget\", \"run\"]")
            .ends("green");
        assert_eq!(
            (
                &run["wanted"],
                run["plan"]["drafts"][0]["problems"]
                    .as_array()
                    .unwrap()
                    .len()
            ),
            (&json!(["run"]), 3)
        );
        assert!(
            [
                "does not grant `run`",
                "beyond the job's scope",
                "`true` is not on offer"
            ]
            .iter()
            .all(|why| model.calls()[2].mentions(why))
        );

        let (world, model) = scene(wire, [survey(), planned(&[greedy])], more);
        assert_eq!(
            (
                &world.run().ends("plan-red")["candidate"],
                model.calls().len()
            ),
            (&Value::Null, 3)
        );
    });
}

#[test]
fn a_stall_ends_the_step_and_the_new_plan_cannot_drop_its_check() {
    on_each_wire(|wire| {
        let miss = Reply::tool(
            "edit",
            json!({ "path": "src/answer", "old": "7", "new": "42" }),
        );
        let weaker = step("easy", "src", json!([{ "changed": "src" }]));
        let other = step("again", "src", json!([{ "check": "suite" }]));
        let script = [
            vec![survey(), planned(&[the_fix()])],
            vec![miss; 5],
            vec![planned(&[weaker]), planned(&[other]), fix(), done()],
        ];
        let (world, model) = scene(wire, script.concat(), json!({}));
        assert_eq!(
            endings(&world.run().says("Plan for what is left").ends("green")),
            ["fix stall 1", "again done 1"]
        );
        let calls = model.calls();
        assert!(
            !answers(&calls[4])[0].contains("this very call before")
                && answers(&calls[4])[1].contains("this very call before")
        );
        assert!(
            calls[7].mentions("the worker stalled")
                && calls[8].mentions("`suite` of the earlier plan is dropped")
        );
    });
}

#[test]
fn a_small_job_is_done_with_no_plan_and_a_second_attempt_has_the_firsts_reasoning() {
    on_each_wire(|wire| {
        let script = [
            write("src/answer", "41"),
            Reply::say("It is surely 41."),
            write("src/answer", "42"),
            done(),
            Reply::Hang,
        ];
        let (world, model) = scene(wire, script, json!({}));
        let run = world.run().ends("green");
        let calls = model.calls();
        assert_eq!(
            (calls.len(), &run["attempts"], &run["plan"]),
            (4, &json!(2), &Value::Null)
        );
        assert!(
            calls[0].mentions("src/answer")
                && calls[2].mentions("surely 41")
                && calls[2].mentions("the answer is 41")
        );
    });
}

#[test]
fn a_survey_can_run_the_tests_and_hands_on_what_it_read() {
    let script = [
        Reply::tool("run", json!({ "command": "sh check.sh; cat README" })),
        survey(),
        planned(&[the_fix()]),
        fix(),
        done(),
    ];
    let (world, model) = scene(
        CHAT,
        script,
        json!({ "plan": "auto", "tools": ["read", "write", "edit", "run"] }),
    );
    world.run().ends("green");
    assert!(model.calls()[1].mentions("A question.") && model.calls()[3].mentions("A question."));
}

#[test]
fn a_step_has_its_rounds_and_a_survey_ends_with_a_round_that_has_no_tools() {
    on_each_wire(|wire| {
        let read = |offset: u32| Reply::tool("read", json!({ "path": "README", "offset": offset }));
        let mut short = the_fix();
        short["rounds"] = 2.into();
        let script = [
            read(1),
            read(2),
            survey(),
            planned(&[short]),
            read(1),
            write("src/answer", "1"),
            read(2),
            write("src/answer", "42"),
            Reply::Hang,
        ];
        let (world, model) = scene(wire, script, json!({ "maxRounds": 3, "plan": "auto" }));
        assert_eq!(endings(&world.run().ends("green")), ["fix done 2"]);
        let choices: Vec<bool> = model
            .calls()
            .iter()
            .map(|call| call.body["tool_choice"].to_string().contains("none"))
            .collect();
        assert_eq!(
            choices,
            [false, false, true, false, false, false, false, false]
        );
    });
}

#[test]
fn a_step_ends_at_half_of_the_money_that_remained() {
    on_each_wire(|wire| {
        let mut world = crate::world();
        let mut drafts = 0;
        let mut offset = 0;
        let model = Model::answering(move |request| match tools(request)[..] {
            [] => {
                drafts += 1;
                planned(&[the_fix()])
            }
            [_, _, _] if drafts > 1 => {
                if answers(request).is_empty() {
                    fix()
                } else {
                    done()
                }
            }
            [_, _, _] => {
                offset += 1;
                Reply::Using(
                    [500, super::output_limit(request).min(10_000), 0, 0],
                    write("src/notes", &offset.to_string()).into(),
                )
            }
            _ => survey(),
        });
        sign(&mut world, wire, &model, json!({ "budgetUsd": 1 }));
        let run = world.run().says("it used half of the money").ends("green");
        assert_eq!(endings(&run), ["fix money 1", "fix done 1"]);
        assert!(
            (450_000..=500_000).contains(&run["plan"]["executed"][0]["microUsd"].as_u64().unwrap())
        );
    });
}

#[test]
fn after_a_kill_in_the_third_step_the_first_two_are_not_paid_for_again() {
    on_each_wire(|wire| {
        let steps = [
            step("one", "a", json!([{ "written": "a" }])),
            step("two", "b", json!([{ "written": "b" }])),
            the_fix(),
        ];
        let script = [
            survey(),
            planned(&steps),
            write("a", "1"),
            done(),
            write("b", "2"),
            done(),
            write("src/half", "3"),
            Reply::Hang,
            fix(),
            done(),
        ];
        let (world, model) = scene(wire, script, json!({}));
        let running = world.start_run();
        model.wait_for_calls(8);
        running.signal(Signal::KILL);
        running.wait();
        world.greenlit(&["gc"]).exits(0);
        world.sh("git reflog expire --expire=now --all && git gc -q --prune=now");

        let run = world
            .greenlit(&["resume", "last", "--json"])
            .says("cost incomplete")
            .ends("green");
        assert_eq!(
            (endings(&run), model.calls().len()),
            (
                vec![
                    "one done 1".into(),
                    "two done 1".into(),
                    "fix done 1".into()
                ],
                10
            )
        );
        assert_eq!(
            world.sh(&format!(
                "git diff --name-only HEAD {}",
                text(&run["commit"])
            )),
            "a\nb\nsrc/answer"
        );
        let cost = &run["cost"];
        assert!(
            cost["usd"].is_null()
                && (cost["atLeastUsd"].as_f64().unwrap() - 9.0 * CALL_USD).abs() < 1e-9
        );
        assert!(cost["reservedUsd"].as_f64().unwrap() > 0.32, "{cost}");
    });
}

#[test]
fn a_provider_that_fails_during_a_plan_can_be_resumed_at_that_place() {
    let refusal = || Reply::error(400, "invalid_request_error", "no");
    let (world, model) = scene(
        CHAT,
        [
            survey(),
            refusal(),
            planned(&[the_fix()]),
            refusal(),
            fix(),
            done(),
        ],
        json!({}),
    );
    world.run().ends("provider-red");
    world
        .greenlit(&["resume", "last", "--json"])
        .ends("provider-red");
    assert_eq!(
        (
            endings(&world.greenlit(&["resume", "last", "--json"]).ends("green")),
            model.calls().len()
        ),
        (vec!["fix done 1".into()], 6)
    );
}

#[test]
fn a_goal_needs_only_a_key_or_a_server() {
    let mut world = crate::world();
    let model = Model::start([fix(), done()]);
    let goal = [
        "run",
        "fix it",
        "--check",
        "sh check.sh",
        "--yes",
        "--json",
        "--plan",
        "none",
    ];
    let local = [&goal[..], &["--base-url", model.url(), "--model", "tiny"]].concat();
    world.greenlit(&local).says("--price").ends("pricing-red");
    assert_eq!(
        world
            .greenlit(&[&local[..], &["--price", "0,0"]].concat())
            .ends("green")["cost"]["usd"],
        0.0
    );

    let model = Model::start([fix(), done()]);
    world
        .greenlit(&[&goal[..], &["--provider", "anthropic-api"]].concat())
        .says("ANTHROPIC_API_KEY is not set")
        .ends("provider-red");
    world
        .set("ANTHROPIC_API_KEY", KEY)
        .set("ANTHROPIC_BASE_URL", model.url());
    world
        .greenlit(&goal)
        .says("greenlit's own agent")
        .says("as of 20")
        .ends("green");
}

#[test]
fn the_survey_is_not_done_again_until_a_file_that_it_names_has_changed() {
    let rest = || [planned(&[the_fix()]), fix(), done()];
    let script = [survey()]
        .into_iter()
        .chain(rest())
        .chain(rest())
        .chain([survey()])
        .chain(rest());
    let (world, model) = scene(CHAT, script, json!({}));
    let first = world.run().ends("green");
    world.commit(&[("README", "Changed.\n")]);
    let second = world
        .run()
        .says("the survey was not done again")
        .ends("green");
    assert!(
        ["The answer is kept in src/answer.", "fix: Do fix."]
            .iter()
            .all(|words| model.calls()[4].mentions(words))
    );
    assert_eq!(
        [&first, &second].map(|run| (run["cost"]["usd"].as_f64().unwrap() / CALL_USD).round()),
        [4.0, 3.0]
    );
    world.commit(&[("src/answer", "\n0\n")]);
    world.run().ends("green");
    assert!(model.calls()[7].mentions("Your task now: the job, or a survey"));
}

#[test]
fn a_worker_that_a_defence_caught_in_a_step_teaches_nothing() {
    let steps = [step("fix", "**", json!([{ "check": "suite" }]))];
    let script = [
        survey(),
        planned(&steps),
        write("src/answer", &format!("{KEY}\n")),
        done(),
        write("src/answer", "42\n"),
        done(),
    ];
    let (world, _model) = scene(CHAT, script, json!({}));
    world.run().says("secret").ends("green");
    world.greenlit(&["playbook", "fix"]).says("learned nothing");
}
