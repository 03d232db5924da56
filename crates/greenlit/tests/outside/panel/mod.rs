//! The panel in real Chromium, and its API under schemathesis. With `PANEL_SHOTS=FOLDER`, each page is also photographed.

mod stories;

use std::path::Path;

use greenlit_testkit::board::{Board, item, plain, waiting};
use greenlit_testkit::forge::Hosted;
use greenlit_testkit::model::{Model, Reading, Reply};
use greenlit_testkit::panel::Panel;
use greenlit_testkit::{Running, World, installed, overlaid, text};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_greenlit");
const PRICES: &str = "// Prices are in cents.\nfunction total(lines, discount = 0) {\n  const sum = lines.reduce((sum, line) => sum + line.price, 0);\n  return sum - discount;\n}\n\nmodule.exports = { total };\n";
const TESTS: &str = "const { strictEqual } = require('node:assert');\nconst { test } = require('node:test');\nconst { total } = require('../src/prices');\n\n\
    test('an empty basket is free', () => strictEqual(total([]), 0));\n\
    test('NAME', () => strictEqual(total([{ price: 250, quantity: 3 }]), 750));\n";
const FIXED: &str = "// Prices are in cents.\nfunction total(lines, discount = 0) {\n  const sum = lines.reduce((sum, line) => sum + line.price * line.quantity, 0);\n  // A discount never makes the shop pay.\n  return Math.max(0, sum - discount);\n}\n\nmodule.exports = { total };\n";

fn shop(test_name: &str, more: &[(&str, &str)]) -> World {
    let tests = TESTS.replace("NAME", test_name);
    let world = World::new(
        BINARY,
        &[
            &[("src/prices.js", PRICES), ("test/prices.test.js", &*tests)],
            more,
        ]
        .concat(),
    );
    world.tools(&["node", "curl"]);
    world
}

/// Runs a script of this folder, which starts the panel. It has a home and a `PATH` of its own.
#[track_caller]
pub fn browse(world: &World, script: &str, given: Value) {
    let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/outside/panel");
    let path = std::env::var_os("PATH").unwrap();
    let find = |program| {
        std::env::split_paths(&path)
            .map(|dir| dir.join(program))
            .find(|file| file.is_file())
            .expect("run scripts/install-tools")
    };
    let given = overlaid(
        json!({ "binary": BINARY, "path": world.env["PATH"], "chromium": find("chromium"), "shots": std::env::var("PANEL_SHOTS").ok() }),
        given,
    );
    let mut node = world.command(find("node"));
    node.env("PATH", "/usr/bin:/bin")
        .env("NODE_PATH", installed("panel/node_modules"));
    Running::start(node.arg(here.join(script)).arg(given.to_string()))
        .wait_for(std::time::Duration::from_mins(10))
        .exits(0);
}

#[test]
fn a_job_is_built_by_chat_goes_red_and_green_is_rerun_and_accepted_and_markup_stays_text() {
    let agent = r#"
        prompt=$(cat)
        [ "$GREENLIT_TASK" = work ] || { echo ready; exit; }
        printf 'said <script>document.title="owned"</script> \033]0;title\007 \342\200\256\n'
        case "$GREENLIT_ATTEMPT $prompt" in
        *"Say why"*) echo '// Quantities count.' >>src/prices.js ;;
        1*) printf '<script>document.title="owned"</script> \033[2J\n' >'src/<img src=x onerror=alert(1)><script>.txt' ;;
        *) curl -s "$1"; cp fixed.txt src/prices.js ;;
        esac"#;
    let world = shop(
        "<script>alert(2)</script> counts quantities",
        &[("agent.sh", agent), ("fixed.txt", FIXED)],
    );
    browse(&world, "chat.cjs", json!({}));
    assert_eq!(
        world.sh("git status --porcelain; tail -n 1 src/prices.js"),
        "// Quantities count."
    );
    world.greenlit(&["verify", "HEAD"]).exits(0);
}

#[test]
fn a_project_from_a_terminal_is_halted_resumed_and_carried_to_its_merge() {
    let board = Board::new(BINARY, Some(Hosted::gitea()));
    let rounds: &[&[String]] = &[
        &[
            plain("tokens", &["check: `grep -q ok src/tokens`"]),
            waiting("errors"),
        ],
        &[
            item("never", "echo bad >src/never", &[]),
            plain("lexer", &["after: tokens"]),
        ],
        &[plain("docs", &[])],
    ];
    let scout = [
        "sh",
        "-c",
        "printf '## Round 1\\n- [ ] Remove the old lexer\\n- [ ] Rename everything\\n'",
    ];
    board.sign_job(greenlit_testkit::crew::Crew::job(
        json!({ "job": "scout", "command": scout }),
    ));
    board.project(&["propose", board.job_path()]).exits(0);
    board.set_job(json!({}));
    board.sign_plan("parallel: 2", rounds);
    let running = board.start_project(&["run"]);
    board.wait_for_workers(&["errors"]);
    browse(
        &board,
        "project.cjs",
        json!({ "latch": board.root.join("latch/errors") }),
    );
    running.wait().exits(1);
    assert_eq!(
        board.sh(&format!(
            "git ls-tree --name-only {}:src | tr '\\n' ' '",
            board.tip("main")
        )),
        "docs errors lexer list tokens"
    );
    assert_eq!(
        board.told(),
        "1 halted, 1 complete, 2 partially-complete, 3 complete"
    );
    assert!(board.sh("cat ../next.md").contains("Remove the old lexer"));
}

fn on_api(model: &Model, more: Value) -> Value {
    let close = json!([{ "name": "suite", "cmd": "node --test" }]);
    let price = json!({ "input": 3, "output": 15 });
    overlaid(
        json!({ "provider": "openai-api", "model": "m", "baseUrl": model.url(), "price": price, "budgetUsd": 2, "close": close }),
        more,
    )
}

fn write(path: &str, content: &str) -> Reply {
    Reply::tool("write", json!({ "path": path, "content": content }))
}

#[test]
fn plans_playbooks_quotes_and_protected_files_are_shown() {
    let world = shop("counts quantities", &[("cv.md", "# Summary\nDid things\n")]);
    let rule = "Fixed.\nGREENLIT_RULE: Prices are whole cents, so never divide before the end.";
    let turn = |number: u64| {
        let (content, said) = if [0, 2].contains(&number) {
            ("module.exports = { total: () => 0 };\n", "Done.")
        } else {
            (FIXED, rule)
        };
        [
            Reply::Using(
                [90_000 - 9000 * number, 4000, 0, 0],
                write("src/prices.js", content).into(),
            ),
            Reply::say(said),
        ]
    };
    let model = Model::start((0..7).flat_map(turn));
    let keys = json!({ "job": "fix-totals", "goal": "Make the basket's total count quantities.", "plan": "none", "maxAttempts": 1, "playbook": "test", "secondReader": false, "cadence": { "cron": "0 3 29 2 *" } });
    world.write(
        "../totals.json",
        &overlaid(json!({ "schema": "job-v1" }), on_api(&model, keys)).to_string(),
    );
    world
        .greenlit(&["sign", "../totals.json", "--yes"])
        .exits(0);
    let green = (0..7)
        .map(|_| world.greenlit(&["run", "../totals.json", "--json"]))
        .collect::<Vec<_>>()
        .remove(6)
        .ends("green");

    let judge = Model::answering(|request| {
        Reading::of(request)
            .unwrap()
            .quoting(&[("measured result", "%")])
    });
    let rubric = json!({
        "name": "rubric", "kind": "rubric", "path": "cv.md", "criteria": [{ "name": "results", "ask": "A line with a measured result", "rule": "count", "atLeast": 2 }],
        "examples": [{ "verdict": "pass", "text": "Up 3%\nDown 4%" }, { "verdict": "fail", "text": "Up 3%\nTried" }],
    });
    world.sign_job(json!({
        "job": "improve-cv", "goal": "Give the CV measured results.", "provider": "command", "verdictType": "softgreen", "close": [rubric],
        "command": ["sh", "-c", "printf '# Summary\\nRan the shop.\\nCut costs by 40%%\\nHired a team.\\nGrew sales by 15%%\\n' >cv.md"],
        "judge": { "provider": "openai-api", "model": "reader-1", "baseUrl": judge.url(), "price": { "input": 1, "output": 10 } },
    }));
    let soft = world.run().ends("green");

    let weakening = json!({ "job": "new-prices", "goal": "Charge by the line.", "provider": "command", "maxAttempts": 1, "command": ["sed", "-i", "s/750/250/", "test/prices.test.js"] });
    world.sign_job(overlaid(
        weakening,
        json!({ "close": [{ "name": "suite", "cmd": "node --test" }] }),
    ));
    let review = world.run().ends("needs-review");
    let fitting = json!({ "job": "fitted", "goal": "Count quantities.", "provider": "command", "maxAttempts": 1, "command": ["sh", "-c", "echo 'if (process.env.NODE_TEST_CONTEXT) module.exports.total = (lines) => lines.reduce((sum, line) => sum + line.price * line.quantity, 0);' >>src/prices.js"] });
    world.sign_job(overlaid(
        fitting,
        json!({ "close": [{ "name": "suite", "cmd": "node --test" }] }),
    ));
    let fitted = world.run().ends("needs-review");

    let step = |id, action, exit| json!({ "id": id, "action": action, "verbs": ["read", "write"], "rounds": 4, "writeScope": ["src/**"], "exits": [exit] });
    let steps = [
        step(
            "rates",
            "Move the tax rates into a table.",
            json!({ "written": "src/rates.json" }),
        ),
        step(
            "total",
            "Have the total use the table.",
            json!({ "changed": "src/prices.js" }),
        ),
        step(
            "tidy",
            "Remove what is unused.",
            json!({ "check": "suite" }),
        ),
    ];
    let plan = json!({ "schema": "plan-v1", "steps": steps }).to_string();
    let planner = Model::start([
        Reply::say("The total is in src/prices.js."),
        Reply::say(plan),
        write("src/rates.json", "{}"),
        Reply::say("Done."),
        Reply::Hang,
    ]);
    world.sign_job(on_api(
        &planner,
        json!({ "job": "tax-table", "goal": "Take tax rates from a table." }),
    ));
    let running = world.start_run();
    greenlit_testkit::wait_until("the second step has begun", || planner.calls().len() == 5);

    browse(
        &world,
        "evidence.cjs",
        json!({ "green": green["run"], "soft": soft["run"], "review": review["run"], "fitted": fitted["run"] }),
    );
    running.wait().ends("halted");
    assert_eq!(
        world.greenlit(&["playbook", "fix-totals", "--json"]).json()["entries"][0]["mark"],
        "pinned"
    );
    assert!(world.root.join("fix-totals-bundle/run").exists());
}

/// It makes up paths, commands and addresses, so it and the panel get no network, and can write only to the world.
#[test]
fn schemathesis_finds_no_server_error_and_no_answer_that_breaks_the_description() {
    let mut board = Board::new(BINARY, None);
    board.greenlit(&["channel", "remove", "webhook"]).exits(0);
    board.sign_plan(
        "",
        &[
            &[plain("one", &[])],
            &[item("never", "echo bad >src/never", &[])],
        ],
    );
    let task = board.project(&["run"]).exits(1).json()["task"].clone();
    board.sign_job(json!({ "provider": "command", "command": ["sh", "-c", "echo new >new"], "close": [{ "name": "new", "cmd": "test -e new" }] }));
    let run = board.run().ends("green");
    let repo = Panel::start(&board).repo().replace("/repos/", "");
    let known = format!(
        "[parameters]\nrepo = '{repo}'\nrun = '{}'\njob = 'fix'\nproject = 'p'\ntask = '{}'\nindex = '0'\nIf-Match = '*'\n",
        text(&run["run"]),
        text(&task)
    );
    board.write("../known.toml", &known);
    board.write("../any.toml", "");
    let script = r#"
        "$GREENLIT" serve --port 7447 >/dev/null & until "$GREENLIT" panel >/dev/null 2>&1; do sleep 0.1; done
        cd ..; auth="Authorization: Bearer $(cat state/keys/panel/token)"
        curl -sfH "$auth" http://127.0.0.1:7447/metrics | "$TOOLS/python" -c 'import sys; from prometheus_client.parser import text_string_to_metric_families as read; assert len(list(read(sys.stdin.read()))) == 8'
        for config in known any; do
            "$TOOLS/schemathesis" --config-file $config.toml run http://127.0.0.1:7447/api/openapi.json -H "$auth" --seed 1 --max-examples 10 \
                --checks not_a_server_error,response_schema_conformance,content_type_conformance --phases coverage,fuzzing \
                --exclude-path-regex '/events$' --generation-database none --suppress-health-check all --request-timeout 120
        done"#;
    board
        .set("GREENLIT", BINARY)
        .set("TOOLS", installed("panel/python/bin"))
        .tools(&["curl"]);
    let mut confined = board.command(board.root.join("bin/bwrap"));
    confined.args(
        "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-net --unshare-pid --die-with-parent --bind"
            .split(' '),
    );
    confined.args([&board.root, &board.root]);
    // The checkout may be under /tmp too.
    for path in [BINARY.into(), installed("panel")] {
        confined.arg("--ro-bind").args([&path, &path]);
    }
    let done = Running::start(confined.args(["sh", "-ec", script]))
        .wait_for(std::time::Duration::from_mins(15))
        .exits(0);
    assert_eq!(
        done.stdout.matches(" generated, ").count(),
        2,
        "{}",
        done.all()
    );
    assert!(!done.stderr.contains("panicked"), "{}", done.stderr);
}
