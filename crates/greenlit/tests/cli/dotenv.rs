//! The secrets and settings in the files that a job carries.

use greenlit_testkit::World;
use serde_json::json;

use crate::{FIX, job, world};

const SECRET: &str = "Zq81-made-up-value";
const PASSWORD: &str = "Pw77-in-an-address";

fn with_dotenv(worker: &str) -> (World, greenlit_testkit::Done) {
    let world = world();
    world.commit(&[
        (".gitignore", ".env*\n"),
        ("README", "It needs postgres.\n"),
    ]);
    let lines = [
        &format!("\u{feff}export SIGNING={SECRET}"),
        "MODE=development",
        "DB_PASSWORD='postgres'",
        &format!("URL=\"pg://me:{PASSWORD}@db/${{MODE}}\""),
    ];
    world.write(".env", &lines.join("\r\n"));
    let close = json!([{ "name": "suite", "cmd": "cat .env; echo $URL; [ \"$MODE\" = development ] && sh check.sh" }]);
    let signed = world.sign_job(job(
        worker,
        json!({ "carry": [".env"], "close": close, "maxAttempts": 1 }),
    ));
    (world, signed)
}

#[test]
fn its_keys_are_shown_and_its_values_reach_the_stages_and_no_record() {
    let (world, signed) = with_dotenv(&format!(
        "cat .env; echo development on postgres >src/notes; {FIX}"
    ));
    let signed =
        signed.says("from .env: DB_PASSWORD (secret), MODE, SIGNING (secret), URL (secret)");
    let done = world.run();
    for secret in [SECRET, PASSWORD] {
        assert!(!signed.all().contains(secret) && !done.all().contains(secret));
        assert_eq!(world.records_holding(secret), "");
    }
    assert!(
        world
            .log(&done.ends("green"), "seed-stage-1.log")
            .contains("SIGNING=[redacted]")
    );
}

#[test]
fn a_candidate_that_holds_a_value_or_its_password_is_red() {
    for leak in ["$SIGNING", "$(echo $URL | cut -d: -f3 | cut -d@ -f1)"] {
        let (world, _) = with_dotenv(&format!("echo key = {leak} >>README; {FIX}"));
        let run = world
            .run()
            .says("README (holds a secret)")
            .ends("escalated");
        assert_eq!(run["stages"][0]["caughtBy"], "no-secrets");
        let objects = world.sh("git cat-file --batch-all-objects --batch");
        assert!(!objects.contains(SECRET) && !objects.contains(PASSWORD));
    }
}

#[test]
fn with_several_files_the_projects_own_loader_chooses() {
    let (world, _) = with_dotenv(FIX);
    world.write(".env.test", "MODE=test\n");
    let close = json!([{ "name": "suite", "cmd": "[ -z \"$MODE\" ] && grep -q test .env.test && sh check.sh" }]);
    world
        .sign_job(job(
            FIX,
            json!({ "carry": [".env", ".env.test"], "close": close }),
        ))
        .says("from .env.test: MODE");
    world.run().ends("green");
}

/// A repository that ignores these files, and a signed job that carries `carry` and has one attempt.
fn carrying(carry: &[&str], files: &[(&str, &str)], worker: &str) -> World {
    let world = world();
    world.commit(&[(".gitignore", ".env\nlocal/\nnode_modules/\n")]);
    files
        .iter()
        .for_each(|(path, text)| world.write(path, text));
    world.tools(&["base64", "od"]);
    world.sign_job(job(
        &format!("{worker}; {FIX}"),
        json!({ "carry": carry, "maxAttempts": 1 }),
    ));
    world
}

#[test]
fn a_secret_of_any_carried_file_reaches_no_commit_and_no_record() {
    let files = [
        (
            ".env",
            "# OLD_TOKEN=was-hush-1\nTOKEN=first-hush-2\nTOKEN=\"second-hush-3\"#note\n",
        ),
        (
            "local/deep/.env",
            "URL=jdbc:mysql://db/app?user=a&password=in-hush-4\n",
        ),
        (
            "local/app.json",
            r#"{ "db": { "password": "json-hush-5" } }"#,
        ),
        ("local/deploy", "hush6b7c8d9e0f1\n"),
        (
            "local/id",
            "-----BEGIN PRIVATE KEY-----\nhushAAAAbbbbCCCCdddd\n-----END PRIVATE KEY-----\n",
        ),
        (
            "node_modules/tool/.npmrc",
            "//registry.example/:_authToken=npm-hush-8x9\n",
        ),
    ];
    let copies = files
        .iter()
        .enumerate()
        .map(|(nth, (path, _))| format!("cat {path}; cp {path} src/copy{nth}"));
    let world = carrying(
        &[".env", "local", "node_modules"],
        &files,
        &copies.collect::<Vec<_>>().join("; "),
    );
    let done = (0..files.len()).fold(world.run(), |done, nth| {
        done.says(&format!("src/copy{nth} (holds a secret)"))
    });
    assert!(!done.all().contains("hush"), "{}", done.all());
    done.ends("escalated");
    assert_eq!(world.records_holding("hush"), "");
    assert!(
        !world
            .sh("git cat-file --batch-all-objects --batch | tr -cd '[:print:]'")
            .contains("hush")
    );
}

#[test]
fn an_encoded_secret_or_a_copy_of_a_binary_key_is_red() {
    let worker = "echo \"user:$TOKEN\" | base64 -w 16 >src/base64; echo $TOKEN | od -An -tx1 >src/hex; cp local/a.p12 src";
    let key: String = (0..120).map(char::from).collect();
    let world = carrying(
        &[".env", "local"],
        &[(".env", &format!("TOKEN={SECRET}")), ("local/a.p12", &key)],
        worker,
    );
    let done = world
        .run()
        .says("src/base64 (holds a secret)")
        .says("src/hex (holds a secret)");
    done.says("src/a.p12 (holds a secret)").ends("escalated");
}

#[test]
fn a_secret_late_in_a_large_file_is_masked_where_base64_breaks_its_line() {
    let state = format!("{}\n\"password\": \"{SECRET}\"\n", " ".repeat(1 << 20));
    let worker = "tail -c 70 local/terraform.tfstate | base64";
    let world = carrying(&["local"], &[("local/terraform.tfstate", &state)], worker);
    let log = world.log(&world.run().ends("green"), "attempt-1-worker.log");
    assert!(
        log.contains("[redacted]") && log.lines().count() == 1,
        "{log}"
    );
}

#[test]
fn settings_and_what_the_baseline_has_are_no_secrets() {
    let files = [
        (
            ".env",
            "DB_NAME=my_project\nREGION=eu-west-2\nCLIENT=x9Q2-in-a-path\nAPI_KEY=x9Q2-in-the-sample\n",
        ),
        (
            "node_modules/lexer/token.js",
            "exports.token = 'Identifier#1';\n",
        ),
    ];
    let worker = "echo $DB_NAME $REGION $CLIENT $API_KEY 'Identifier#1' | tee $CLIENT/new";
    let world = carrying(&[".env", "node_modules"], &files, worker);
    world.tools(&["tee"]).commit(&[
        ("x9Q2-in-a-path/old", ""),
        (".env.example", "API_KEY=x9Q2-in-the-sample\n"),
    ]);
    let run = world.run().ends("green");
    let said = "my_project eu-west-2 x9Q2-in-a-path x9Q2-in-the-sample Identifier#1\n";
    assert_eq!(world.log(&run, "attempt-1-worker.log"), said);
}

#[test]
fn a_value_too_long_for_a_variable_stays_in_its_file_and_is_still_secret() {
    let dotenv = format!("MODE=test\nBUNDLE={}\n", "x1".repeat(100_000));
    let world = carrying(
        &[".env"],
        &[(".env", &dotenv)],
        "cat .env; [ $MODE = test -a -z \"$BUNDLE\" ] || exit",
    );
    world
        .run()
        .says("programs find it only in .env: BUNDLE.")
        .ends("green");
    assert_eq!(world.records_holding("x1x1x1x1"), "");
}

#[test]
fn a_file_with_the_panels_link_is_not_carried() {
    let link = format!(
        "http://127.0.0.1:7447/?token=greenlit_panel_{}\n",
        "5e".repeat(32)
    );
    let world = carrying(&["local"], &[("local/nohup.out", &link)], "true");
    world
        .run()
        .says("local/nohup.out, which holds a token of the panel")
        .exits(3);
}
