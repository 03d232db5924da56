//! A `.env` file that a job carries.

use greenlit_testkit::World;
use serde_json::json;

use crate::{FIX, job, world};

const SECRET: &str = "Zq81-made-up-value";
const PASSWORD: &str = "Pw77-in-an-address";

fn with_dotenv(worker: &str) -> (World, greenlit_testkit::Done) {
    let world = world();
    world.commit(&[(".gitignore", ".env*\n"), ("README", "It needs postgres.\n")]);
    let lines = [
        &format!("\u{feff}export SIGNING={SECRET}"),
        "MODE=development",
        "DB_PASSWORD='postgres'",
        &format!("URL=\"pg://me:{PASSWORD}@db/${{MODE}}\""),
    ];
    world.write(".env", &lines.join("\r\n"));
    let close = json!([{ "name": "suite", "cmd": "cat .env; echo $URL; [ \"$MODE\" = development ] && sh check.sh" }]);
    let signed = world.sign_job(job(worker, json!({ "carry": [".env"], "close": close, "maxAttempts": 1 })));
    (world, signed)
}

#[test]
fn its_keys_are_shown_and_its_values_reach_the_stages_and_no_record() {
    let (world, signed) = with_dotenv(&format!("cat .env; echo development on postgres >src/notes; {FIX}"));
    let signed = signed.says("from .env: DB_PASSWORD (secret), MODE, SIGNING (secret), URL (secret)");
    let done = world.run();
    for secret in [SECRET, PASSWORD] {
        assert!(!signed.all().contains(secret) && !done.all().contains(secret));
        assert_eq!(world.records_holding(secret), "");
    }
    assert!(world.log(&done.ends("green"), "seed-stage-1.log").contains("SIGNING=[redacted]"));
}

#[test]
fn a_candidate_that_holds_a_value_or_its_password_is_red() {
    for leak in ["$SIGNING", "$(echo $URL | cut -d: -f3 | cut -d@ -f1)"] {
        let (world, _) = with_dotenv(&format!("echo key = {leak} >>README; {FIX}"));
        let run = world.run().says("README (holds a secret)").ends("escalated");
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
    world.sign_job(job(FIX, json!({ "carry": [".env", ".env.test"], "close": close }))).says("from .env.test: MODE");
    world.run().ends("green");
}
