//! The panel off its main paths: what it shows is so, and nothing is lost.

use greenlit_testkit::board::{Board, item, plain};
use greenlit_testkit::crew::Crew;
use greenlit_testkit::forge::Hosted;
use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::panel::Panel;
use greenlit_testkit::{World, text};
use serde_json::{Value, json};

use super::{BINARY, FIXED, browse, on_api, shop, write};

/// The shop, with a signed job whose worker is this shell line.
fn shop_with(worker: &str) -> World {
    let world = shop(
        "counts quantities",
        &[("fixed.txt", FIXED), ("notes", "one\n")],
    );
    let close = json!([{ "name": "suite", "cmd": "node --test" }]);
    let goal = "Count quantities.";
    world.sign_job(json!({ "goal": goal, "provider": "command", "command": ["sh", "-c", worker], "close": close }));
    world
}

#[test]
fn a_door_is_about_what_landed_or_why_nothing_did_and_each_run_has_its_own_state() {
    let worker = r#"cp fixed.txt src/prices.js; case $(cat) in *"has moved"*) sed -i 's/Math.max(0, sum - discount)/sum - discount/' src/prices.js ;; esac"#;
    let world = shop_with(worker);
    browse(&world, "door.cjs", json!({ "job": world.job_path() }));
    assert_eq!(
        world.sh("git log -1 --format=%s"),
        "Count each line's quantity"
    );
}

#[test]
fn an_allowed_change_that_loses_a_new_test_of_main_is_asked_about_again_with_no_worker() {
    let table = "const { test } = require('node:test');\nconst names = ['euro'];\n\n// Each currency.\n\nfor (const name of names) test(name, () => {});\n";
    let world = shop_with(
        "cp fixed.txt src/prices.js; sed -i 's/) test(/) test.skip(/' test/money.test.js",
    );
    world.commit(&[("test/money.test.js", table)]);
    let run = world.run().ends("needs-review");
    let panel = Panel::start(&world);
    let decide = |run: &Value, verb| {
        panel
            .post(
                &format!("/runs/{}/{verb}", text(&run["run"])),
                "*",
                json!({}),
            )
            .is(200)
    };
    decide(&run, "approve");
    world.commit(&[(
        "test/money.test.js",
        &table.replace("'euro'", "'euro', 'yen'"),
    )]);

    let asked = decide(&run, "accept");
    assert_eq!(
        (&asked["outcome"], &asked["rerunOf"]),
        (&json!("needs-review"), &run["run"])
    );
    assert!(
        asked["feedback"]
            .to_string()
            .contains("`main` has new tests"),
        "{asked:#}"
    );
    assert!(asked["door"]["checks"].to_string().contains("yen"));
    assert_eq!(asked["turns"], json!([]));
    decide(&asked, "approve");
    assert_eq!(decide(&asked, "accept")["status"], "accepted");
    world.greenlit(&["verify", "HEAD"]).exits(0);
}

#[test]
fn a_job_that_was_begun_outlasts_a_reload_a_restart_and_a_missing_model_and_a_plain_goal_runs() {
    let world = shop("counts quantities", &[]);
    let script = world.root.join("home/agents/fix.sh");
    world.write(
        &script,
        &format!(
            "[ $GREENLIT_TASK = work ] || {{ echo ready; exit; }}\ncat >src/prices.js <<'END'\n{FIXED}END\n"
        ),
    );
    browse(&world, "begun.cjs", json!({ "script": script }));
    assert_eq!(
        world.greenlit(&["show", "last", "--json"]).json()["outcome"],
        "green"
    );
}

#[test]
fn a_forge_is_connected_a_plan_signed_and_only_the_diff_that_was_read_is_merged() {
    let board = Board::new(BINARY, Some(Hosted::gitea()));
    let forge = board.forge();
    board.greenlit(&["forge", "logout"]).exits(0);
    board.greenlit(&["forge", "set", "local"]).exits(0);
    board.team(&[("ci", "required")]);
    let large = "seq 300000 >src/a-large; echo ok >src/z-small";
    board.write_plan("", &[&[item("one", large, &[])]]);
    browse(
        &board,
        "team.cjs",
        json!({ "plan": board.plan, "address": forge.url(), "token": forge.token() }),
    );
    assert_eq!(board.file("main", "src/late").trim(), "late");
}

#[test]
fn the_page_and_the_terminal_agree_on_runs_in_each_state_also_after_a_restart() {
    let world = shop("counts quantities", &[]);
    let turns = [write("src/prices.js", FIXED), Reply::say("Done.")];
    let mut turns = turns.into_iter().cycle();
    let model =
        Model::answering(move |_| Reply::Using([9000, 500, 0, 0], turns.next().unwrap().into()));
    let sign = |name: &str, keys: Value| {
        let file = format!("../{name}.json");
        let close = json!([{ "name": "suite", "cmd": "node --test" }]);
        let usual = json!({ "schema": "job-v1", "job": name, "goal": "Count quantities.", "budgetUsd": 2, "maxAttempts": 1, "close": close });
        world.write(&file, &greenlit_testkit::overlaid(usual, keys).to_string());
        world.greenlit(&["sign", &file, "--yes"]).exits(0);
    };
    let command = |line: &str| json!({ "provider": "command", "command": ["sh", "-c", line] });
    sign(
        "green",
        on_api(&model, json!({ "plan": "none", "secondReader": false })),
    );
    sign("red", command("echo >>src/prices.js"));
    sign("doubted", command("sed -i s/750/250/ test/prices.test.js"));
    sign("blocked", command("echo 'GREENLIT_BLOCKED: no key'"));
    sign("slow", command("echo working; sleep 600"));
    browse(&world, "walk-runs.cjs", json!({}));
}

#[test]
fn the_page_and_the_terminal_agree_on_tasks_and_projects_in_each_state_also_after_a_restart() {
    let board = Board::new(BINARY, None);
    board.sign_job(Crew::job(json!({})));
    board.team(&[("qa", "person")]);
    let rounds: &[&[String]] = &[
        &[plain("one", &[])],
        &[plain("two", &[]), item("never", "echo bad >src/never", &[])],
    ];
    board.write_plan("autoAdvance: 3h", rounds);
    browse(
        &board,
        "walk-teams.cjs",
        json!({ "job": board.job_path(), "plan": board.plan }),
    );
}
