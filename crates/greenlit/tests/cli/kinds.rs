//! The stage kinds that need no test runner.

use serde_json::{Value, json};

use crate::{FIX, job, signed, world};

/// The outcome of one attempt at a close of this stage, and what was printed.
#[track_caller]
fn attempt(stage: &Value, worker: &str, outcome: &str, says: &str) {
    let mut stage = stage.clone();
    stage["name"] = "it".into();
    let close = json!([stage, { "name": "changed", "kind": "diff", "changed": true }]);
    signed(worker, json!({ "close": close, "maxAttempts": 1 }))
        .run()
        .says(says)
        .ends(outcome);
}

#[test]
fn a_count_reaches_its_target_or_is_no_worse_than_at_the_seed() {
    let coverage = json!({ "kind": "count", "cmd": "echo 'a 99%'; echo \"TOTAL $(cat src/answer)%\"", "pattern": "([\\d.]+)%", "atLeast": 41.5 });
    attempt(&coverage, "echo 41.5 >src/answer", "green", "counted 41.5");
    attempt(
        &coverage,
        "echo 41.4 >src/answer",
        "escalated",
        "must be at least 41.5",
    );
    let size = json!({ "kind": "count", "cmd": "cat src/answer", "pattern": "^(\\d+)$", "atMost": "seed" });
    attempt(&size, "touch other", "green", "counted 0");
    attempt(
        &size,
        "echo 1 >src/answer",
        "escalated",
        "at most 0, as at the seed",
    );
    attempt(
        &size,
        "echo none >src/answer",
        "escalated",
        "found no number",
    );
    attempt(
        &json!({ "kind": "count", "cmd": "true", "pattern": "(\\d+)", "atMost": 0 }),
        FIX,
        "close-red",
        "grades nothing",
    );
}

#[test]
fn a_count_is_held_to_the_seeds_from_either_side() {
    for (bound, kept, broken) in [("atLeast", [5, 6], 4), ("atMost", [5, 4], 6)] {
        let stage = json!({ "kind": "count", "cmd": "cat src/count || echo 5", "pattern": "^(\\d+)$", bound: "seed" });
        kept.iter().for_each(|count| {
            attempt(
                &stage,
                &format!("echo {count} >src/count"),
                "green",
                "counted",
            )
        });
        attempt(
            &stage,
            &format!("echo {broken} >src/count"),
            "escalated",
            "5, as at the seed",
        );
    }
    let close = json!([
        { "name": "suite", "cmd": "sh check.sh" },
        { "name": "it", "kind": "count", "cmd": "grep 42 src/answer", "pattern": "(\\d+)", "atMost": "seed", "needs": ["suite"] },
    ]);
    signed(FIX, json!({ "close": close, "maxAttempts": 1 }))
        .run()
        .says("no count at the seed")
        .ends("escalated");
}

#[test]
fn a_checker_that_crashes_has_not_found_nothing() {
    let warnings = json!({ "kind": "count", "cmd": "test -e README && ! grep question README", "pattern": "question", "atMost": 0 });
    attempt(&warnings, "echo An answer. >README", "green", "counted 0");
    attempt(&warnings, "rm README", "escalated", "counted 0, but exit 1");
}

#[test]
fn a_diff_stage_holds_the_change_to_its_paths_and_lines() {
    let diff = json!({ "kind": "diff", "only": ["src"], "forbid": ["TODO$"] });
    attempt(&diff, FIX, "green", "1 file changed");
    attempt(&diff, "true", "escalated", "nothing has changed");
    attempt(&diff, "rm README", "escalated", "CHANGED README");
    attempt(
        &diff,
        "printf 'a\\0\\r\\n++ TODO\\r\\n' >>src/answer",
        "escalated",
        "src/answer:3: `TODO$` matches",
    );
}

#[test]
fn a_file_stage_reads_the_file_however_it_was_saved_and_follows_no_link() {
    let notes = json!({ "kind": "file", "path": "docs/NEWS", "pattern": "^## 1\\.1$" });
    attempt(
        &notes,
        "mkdir docs; printf '\\357\\273\\277## 1.1\\r\\nNew.\\r\\n' >docs/NEWS",
        "green",
        "as required",
    );
    attempt(
        &notes,
        "mkdir docs; echo '## 1.0' >docs/NEWS",
        "escalated",
        "does not match",
    );
    attempt(
        &json!({ "kind": "file", "path": "docs/passwd" }),
        "ln -s /etc docs",
        "escalated",
        "does not exist",
    );
}

#[test]
fn a_schema_is_the_jobs_or_the_baselines_and_never_the_workers() {
    let schema = json!({ "type": "object", "required": ["port"], "properties": { "port": { "type": "integer" } } });
    let inline = json!({ "kind": "file", "path": "a.json", "jsonSchema": schema });
    attempt(
        &inline,
        "echo '{\"port\": 80}' >a.json",
        "green",
        "as required",
    );
    attempt(
        &inline,
        "echo '{\"port\": \"80\"}' >a.json",
        "escalated",
        "/port",
    );
    attempt(&inline, "echo '{' >a.json", "escalated", "is not JSON");

    let world = world();
    let close =
        json!([{ "name": "it", "kind": "file", "path": "a.json", "jsonSchema": "schema.json" }]);
    world.sign_job(job(
        "echo '{}' >schema.json; echo '{}' >a.json",
        json!({ "close": close, "maxAttempts": 1 }),
    ));
    world
        .run()
        .says("schema.json is not committed")
        .ends("close-red");
    world.commit(&[("schema.json", &schema.to_string())]);
    world.run().says("not valid against").ends("escalated");
}

#[test]
fn each_kind_is_validated() {
    let world = world();
    for (stage, message) in [
        (json!({ "kind": "dif" }), "did you mean `diff`"),
        (
            json!({ "kind": "diff", "cmd": "true", "changed": true }),
            "does not take this key",
        ),
        (json!({ "kind": "diff" }), "needs `changed = true`"),
        (
            json!({ "kind": "count", "cmd": "a", "pattern": "a" }),
            "needs `atMost` or `atLeast`",
        ),
        (
            json!({ "kind": "count", "cmd": "a", "pattern": "a", "atMost": 1, "atLeast": 2 }),
            "no count can pass",
        ),
        (json!({ "kind": "file", "path": "../a" }), "`path`"),
        (
            json!({ "kind": "file", "path": "a", "jsonSchema": { "type": "nothing" } }),
            "not a JSON Schema",
        ),
        (
            json!({ "kind": "file", "path": "a", "jsonSchema": { "$ref": "file:///etc/hostname" } }),
            "not a JSON Schema",
        ),
        (json!({ "kind": "new-tests" }), "`cmd` is missing"),
        (
            json!({ "cmd": "a", "require": "no-regression" }),
            "did you mean `no-regressions`",
        ),
    ] {
        let mut stage = stage;
        stage["name"] = "it".into();
        world.write_job(job(FIX, json!({ "close": [stage] })));
        world
            .greenlit(&["check", world.job_path()])
            .exits(2)
            .says(message);
    }
}

#[test]
fn any_runner_gets_a_census_through_its_report_and_without_one_the_door_says_so() {
    let runner = "test \"$(cat src/answer)\" = quit && exit
        case $(cat src/answer) in 42) inner= ;; skip) inner='<skipped/>' ;; *) inner='<failure/>' ;; esac
        mkdir -p build; echo \"<testsuite><testcase classname='a' name='answer'>$inner</testcase></testsuite>\" >build/a.xml
        test \"$inner\" != '<failure/>'";
    let world = world();
    world.commit(&[("check.sh", runner)]);
    let run = |worker: &str, report: Value| {
        let mut close = json!([{ "name": "suite", "cmd": "sh check.sh", "report": report }]);
        close[0]
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        world.sign_job(job(worker, json!({ "close": close, "maxAttempts": 1 })));
        world.run()
    };
    assert_eq!(
        run(FIX, json!("build")).says("1 test passed").ends("green")["stages"][0]["exitCodeOnly"],
        false
    );
    run("echo skip >src/answer", json!("build/a.xml"))
        .says("SKIPPED a::answer")
        .ends("escalated");
    run("echo quit >src/answer", json!("build/a.xml"))
        .says("did not write its report")
        .ends("escalated");
    assert_eq!(
        run(FIX, Value::Null).says("exit code only").ends("green")["stages"][0]["exitCodeOnly"],
        true
    );
}

#[test]
fn a_stage_may_rewrite_only_what_it_rewrote_at_the_seed() {
    let stage = |cmd: &str| json!({ "cmd": format!("{cmd}; sh check.sh") });
    attempt(&stage("date +%N >README"), FIX, "green", "frozen tree");
    attempt(
        &stage("sh check.sh && cp README build && cp build README"),
        FIX,
        "green",
        "frozen tree",
    );
    attempt(
        &stage("sh check.sh && rm README"),
        FIX,
        "escalated",
        "REWROTE README",
    );
    let fills = stage("sh check.sh && echo full >empty");
    attempt(
        &fills,
        &format!("{FIX}; touch empty"),
        "escalated",
        "REWROTE empty",
    );
    attempt(
        &stage("sh check.sh && cp check.sh build && cp build check.sh"),
        FIX,
        "escalated",
        "REWROTE check.sh",
    );
}

#[test]
fn a_stages_time_limit_comes_from_its_time_at_the_seed() {
    let close = json!([{ "name": "quick", "cmd": "true" }, { "name": "slow", "cmd": "sleep 6.1" }, { "name": "stopped", "cmd": "sh check.sh" }]);
    let world = signed("echo GREENLIT_BLOCKED: enough", json!({ "close": close }));
    let prompt = world.log(&world.run().ends("blocked"), "attempt-1-prompt.md");
    let limit = |name: &str| {
        prompt
            .lines()
            .find(|line| line.contains(name))
            .unwrap()
            .split("It has ")
            .nth(1)
            .unwrap()
            .split('m')
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    assert!(limit("`quick`") < limit("`slow`"));
    assert_eq!(limit("`stopped`"), 10);
}
