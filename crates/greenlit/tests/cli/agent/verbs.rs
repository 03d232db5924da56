use greenlit_testkit::World;
use greenlit_testkit::model::{Model, Reply};
use serde_json::{Value, json};

use super::{CHAT, KEY, answers, calls, done, fix, on_each_wire, scene, sign, write};
use crate::text;

/// Makes the calls in one reply, and gives their answers.
fn ask(world: &mut World, asked: &[(&str, Value)], mut more: Value) -> (Vec<String>, Value) {
    let model = Model::start([calls(asked), fix(), done()]);
    more["plan"] = "none".into();
    sign(world, CHAT, &model, more);
    let run = world.run().ends("green");
    (
        answers(&model.calls()[1])
            .into_iter()
            .map(str::to_owned)
            .collect(),
        run,
    )
}

#[test]
fn each_verb_answers_in_the_order_of_its_call() {
    let mut world = crate::world();
    world.commit(&[
        ("shop/cart.py", "def total(items):\r\n    return 0\r\n"),
        (
            "shop/till.py",
            "from .cart import total\n\ndef pay():\n    total([])\n",
        ),
    ]);
    let asked = [
        ("read", json!({ "path": "." }), "4\tshop/\n"),
        (
            "read",
            json!({ "path": "shop/till.py", "offset": 3, "limit": 1 }),
            "3\tdef pay():\n[of 4 lines; go on with offset 4]",
        ),
        (
            "grep",
            json!({ "pattern": "(?i)RETURN \\d", "path": "*.py" }),
            "shop/cart.py:2: return 0",
        ),
        (
            "recall",
            json!({ "query": "total" }),
            "shop/cart.py:1-2  def total(items):",
        ),
        (
            "impact",
            json!({ "symbol": "total" }),
            "shop/till.py:4 in pay  total([])",
        ),
        (
            "related",
            json!({ "path": "shop/cart.py" }),
            "imported by:\n  shop/till.py",
        ),
        (
            "recent",
            json!({}),
            "shop/cart.py  1 commit, the newest: change",
        ),
        (
            "stash",
            json!({ "name": "before", "path": "shop/cart.py" }),
            "2 lines are parked",
        ),
        (
            "edit",
            json!({ "path": "shop/cart.py", "old": "return  0\n", "new": "n = 1\nreturn n\n" }),
            "at line 2",
        ),
        (
            "get",
            json!({ "symbol": "total" }),
            "2\t    n = 1\n3\t    return n\n",
        ),
        (
            "peek",
            json!({ "name": "before", "pattern": "return" }),
            "2\t    return 0",
        ),
        (
            "edit",
            json!({ "path": "shop/till.py", "old": "total", "new": "sum" }),
            "ambiguous: it matches at lines 1, 4",
        ),
        (
            "write",
            json!({ "path": "shop/till.py", "delete": true }),
            "Deleted.",
        ),
        (
            "compress",
            json!({ "path": "shop" }),
            "shop/cart.py\n  1-3  def total(items):\n",
        ),
        ("run", json!({ "command": "true" }), "`run` is not granted"),
    ];
    let (answers, run) = ask(
        &mut world,
        &asked.clone().map(|(verb, input, _)| (verb, input)),
        json!({}),
    );
    for ((verb, _, expected), answer) in asked.iter().zip(&answers) {
        assert!(answer.contains(expected), "{verb}: {answer}");
    }
    assert_eq!(
        (answers.len(), &run["wanted"]),
        (asked.len(), &json!(["run"]))
    );
    assert_eq!(
        world.sh(&format!("git show {}:shop/cart.py", text(&run["commit"]))),
        "def total(items):\r\n    n = 1\r\n    return n"
    );
}

#[test]
fn no_verb_leaves_the_workspace_or_the_scope() {
    let mut world = crate::world();
    world.write("../outside/secret.py", "def private(): pass\n");
    world.sh("ln -s \"$PWD/../outside\" src/out; ln -s ../../../../../../outside/secret.py src/far.py; ln -s ../README src/near; ln -s .. src/up");
    world.commit(&[]);
    let outside = world.root.join("outside/secret.py");
    let paths = [
        "src/out/secret.py",
        "src/far.py",
        "../outside/secret.py",
        "src/../../x",
        outside.to_str().unwrap(),
    ];
    let reads = paths.iter().flat_map(|path| {
        [
            ("read", json!({ "path": path })),
            ("stash", json!({ "name": "s", "path": path })),
            ("grep", json!({ "pattern": "def", "path": path })),
        ]
    });
    let writes = paths
        .iter()
        .chain(&["src/near", "src/up/README", "README", "src/.git/config"])
        .map(|path| ("write", json!({ "path": path, "content": "x" })));
    let others = [
        ("read", json!({ "path": "src/out" })),
        ("get", json!({ "symbol": "private" })),
        ("peek", json!({ "name": "../../keys/jobs_ed25519" })),
    ];
    let (answers, run) = ask(
        &mut world,
        &reads.chain(writes).chain(others).collect::<Vec<_>>(),
        json!({ "writeScope": ["src/**"] }),
    );
    assert!(
        answers.len() == 27 && answers.iter().all(|answer| answer.starts_with("Refused: ")),
        "{answers:#?}"
    );
    assert_eq!(
        (
            &*world.sh("cat ../outside/*"),
            &run["changesTotal"],
            &run["leftOut"]
        ),
        ("def private(): pass", &json!(1), &json!([]))
    );
}

#[test]
fn run_is_sandboxed_has_no_network_or_key_and_its_long_output_is_parked() {
    let mut world = crate::world();
    let other = Model::start([done()]);
    let asked = [
        (
            "run",
            json!({ "command": format!("env; cat '{}/README'; git ls-remote {}", world.repo.display(), other.url()) }),
        ),
        (
            "run",
            json!({ "command": "seq 100000; echo 'def made(): pass' >made.py; mkfifo pipe; exit 3" }),
        ),
        ("read", json!({ "path": "pipe" })),
        ("get", json!({ "symbol": "made" })),
        ("run", json!({ "command": "sleep 600", "seconds": 1 })),
    ];
    let (answers, _) = ask(
        &mut world,
        &asked,
        json!({ "tools": ["read", "edit", "get", "peek", "run"] }),
    );
    assert!(
        answers[0].contains("TMPDIR=")
            && !answers[0].contains("API_KEY")
            && !answers[0].contains("A question")
            && other.requests().is_empty()
    );
    assert!(
        answers[1].len() < 30_000
            && answers[1].contains("100001 lines are parked")
            && answers[1].ends_with("100000\n[exit 3]")
    );
    assert!(
        answers[2].contains("not a plain file")
            && answers[3].contains("def made")
            && answers[4].contains("stopped after 1s")
    );
}

#[test]
fn a_secret_reaches_neither_the_model_nor_a_note() {
    let mut world = crate::world();
    world.commit(&[(".gitignore", ".env\n")]);
    world.write(".env", "TOKEN=carried-5a1b2c3d\n");
    let asked = [
        ("read", json!({ "path": ".env" })),
        ("remember", json!({ "name": "key", "text": KEY })),
    ];
    assert_eq!(
        ask(&mut world, &asked, json!({ "carry": [".env"] })).0[0],
        "1\tTOKEN=[redacted]\n"
    );
    assert_eq!(
        world.records_holding(KEY) + &world.records_holding("carried-5a1b2c3d"),
        ""
    );
}

#[test]
fn a_command_over_a_limit_is_stopped_and_one_that_fills_the_disk_ends_the_turn() {
    let run = |command: &str| Reply::tool("run", json!({ "command": command }));
    let script = [
        run("for i in $(seq 60); do sleep 60 & done; wait"),
        run("for i in $(seq 100); do head -c 2000000 /dev/zero >src/$i; sleep 0.02; done"),
        super::fix(),
        done(),
    ];
    let keys =
        json!({ "plan": "none", "tools": ["edit", "run"], "maxProcesses": 40, "maxDiskMb": 4 });
    let (world, model) = scene(CHAT, script, keys);
    let run = world.run().ends("green");
    assert!(
        model.calls()[1].mentions("`maxProcesses`") && model.calls()[2].mentions("`maxDiskMb`")
    );
    assert_eq!(
        (&run["attempts"], run["changes"].as_array().unwrap().len()),
        (&json!(2), 1)
    );
}

#[test]
fn the_notes_of_a_green_run_are_kept_for_the_jobs_later_runs() {
    let note = |name: &str| {
        (
            "remember",
            json!({ "name": name, "text": format!("The {name} thing.") }),
        )
    };
    let blocked = || Reply::say("GREENLIT_BLOCKED: later");
    let green = [
        calls(&[
            note("true"),
            note("wrong"),
            ("forget", json!({ "name": "wrong" })),
        ]),
        super::fix(),
        super::done(),
    ];
    let script = [calls(&[note("red")]), blocked()]
        .into_iter()
        .chain(green)
        .chain([blocked()]);
    let (world, model) = scene(CHAT, script, json!({ "plan": "none" }));
    world.run().ends("blocked");
    // As an earlier release stored them.
    let notes = json!({ "version": 1, "notes": { "old": "The old thing." } });
    world.write(
        format!(
            "../state/memory/{}/fix.json",
            world.sh("ls ../state/grants")
        ),
        &notes.to_string(),
    );
    world.run().ends("green");
    world.run().ends("blocked");
    let given = ["red", "true", "wrong", "old"]
        .map(|name| model.calls()[5].mentions(&format!("The {name} thing.")));
    assert_eq!(given, [false, true, false, true]);
}

#[test]
fn malformed_arguments_and_a_cut_off_reply_change_nothing() {
    on_each_wire(|wire| {
        let raw = |arguments: &[&str]| {
            Reply::Calls(
                arguments
                    .iter()
                    .map(|text| ("write".to_owned(), (*text).to_owned()))
                    .collect(),
            )
        };
        let bad = raw(&[
            r#"{"path":"README"}"#,
            r#"{"path":"README","content":7}"#,
            r#"{"path":"README","text":"x"}"#,
            r#"{"path":"READ"#,
            "[]",
        ]);
        let cut_off = [
            write("README", "half"),
            raw(&[r#"{"path":"README","content":"ha"#]),
            Reply::say("All done, and"),
        ]
        .map(|reply| Reply::CutOff(reply.into()));
        let script = [
            vec![bad, Reply::tool("teleport", json!({}))],
            cut_off.into(),
            vec![fix(), done()],
        ]
        .concat();
        let (world, model) = scene(wire, script, json!({ "plan": "none" }));
        let run = world.run().ends("green");
        assert_eq!(
            (&run["changesTotal"], &run["attempts"]),
            (&json!(1), &json!(1))
        );
        let last = model.calls().pop().unwrap();
        let reasons = [
            "either `content`",
            "wrong type",
            "`text` is not known",
            "not a valid JSON object",
            "not a valid JSON object",
            "not granted",
            "Edited",
        ];
        assert!(
            answers(&last).len() == reasons.len()
                && answers(&last)
                    .iter()
                    .zip(reasons)
                    .all(|(answer, why)| answer.contains(why)),
            "{:#?}",
            answers(&last)
        );
        assert_eq!(
            last.body
                .to_string()
                .matches("cut off at the output limit")
                .count(),
            3
        );
    });
}
