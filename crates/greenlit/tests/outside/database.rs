//! A pnpm workspace of two packages, whose tests use PostgreSQL and a `.env`, and of which one is flaky.

use std::fs::File;

use greenlit_testkit::{World, installed, processes_with};
use serde_json::{Value, json};

const SECRET: &str = "signing-value-91be44d0";
const FIX: &str = "sed -i 's/max(/sum(/' packages/store/index.js";

const STORE: &str = "const { Client } = require('pg');
exports.total = async (table, amounts) => {
  const db = new Client(process.env.DATABASE_URL);
  await db.connect();
  await db.query(`create temporary table ${table} (amount int)`);
  await db.query(`insert into ${table} select unnest($1::int[])`, [amounts]);
  const { rows } = await db.query(`select max(amount)::int as total from ${table}`);
  await db.end();
  return rows[0].total;
};
";
const STORE_TEST: &str =
    "const { total } = require('..');\nconst assert = require('node:assert');\nconst { test } = require('node:test');
test('adds up', async () => assert.strictEqual(await total('sums', [1, 2, 3]), 6));
";
const SHOP_TEST: &str = "const { total } = require('store');\nconst assert = require('node:assert');\nconst fs = require('node:fs');
const { test } = require('node:test');
test('one item', async () => assert.strictEqual(await total('carts', [5]), 5));
test('has its key', () => { console.log(process.env.SIGNING_KEY); assert.strictEqual(process.env.SIGNING_KEY.length, 22); });
test('is lucky', () => {
  const toss = Buffer.alloc(1);
  fs.readSync(fs.openSync(process.env.COIN), toss);
  assert.strictEqual(toss.toString(), 'P');
});
";
const POSTGRES: &str = r#"initdb --no-sync -A trust -U app -D "$TMPDIR/data" && exec postgres -F -D "$TMPDIR/data" -p "$PORT" -k ''"#;

fn shop() -> (World, Value, File) {
    let package = |name: &str, needs: Value| {
        json!({ "name": name, "version": "1.0.0", "scripts": { "test": "node --test" }, "dependencies": needs })
            .to_string()
    };
    let mut world = World::new(
        env!("CARGO_BIN_EXE_greenlit"),
        &[
            (".gitignore", "node_modules\n.env\n"),
            ("package.json", "{}"),
            ("pnpm-workspace.yaml", "packages: ['packages/*']\n"),
            ("packages/store/package.json", &package("store", json!({}))),
            ("packages/store/index.js", STORE),
            ("packages/store/test/store.js", STORE_TEST),
            (
                "packages/shop/package.json",
                &package("shop", json!({ "store": "workspace:*" })),
            ),
            ("packages/shop/test/shop.js", SHOP_TEST),
        ],
    );
    let versions = std::fs::read_dir("/usr/lib/postgresql")
        .expect("PostgreSQL is missing; run scripts/install-tools");
    world.on_path(
        &versions
            .flatten()
            .map(|version| version.path().join("bin"))
            .max()
            .unwrap(),
    );
    world
        .tools(&["node"])
        .link("pnpm", &installed("node/node_modules/.bin/pnpm"));
    world.sh("pnpm install --offline --lockfile-only");
    world.commit(&[]);
    let (coin, guard) = world.coin(&"PF".repeat(200));
    // Nothing listens at the developer's own address. The service's takes its place.
    world.write(
        ".env",
        &format!(
            "DATABASE_URL=postgres://127.0.0.1:1/dev\nSIGNING_KEY={SECRET}\nCOIN=\"{}\"\n",
            coin.display()
        ),
    );
    let variables = json!({ "DATABASE_URL": "postgres://app@127.0.0.1:$PORT/postgres" });
    let job = json!({
        "provider": "command", "maxAttempts": 1, "carry": [".env"], "read": [coin],
        "setup": format!("pnpm install --offline --frozen-lockfile && ln -sfn '{}' node_modules/pg", installed("node/node_modules/pg").display()),
        "service": [{ "name": "db", "cmd": POSTGRES, "ready": "pg_isready -h 127.0.0.1 -p $PORT -U app", "variables": variables }],
        "close": [{ "name": "suite", "cmd": "pnpm -r test" }],
    });
    (world, job, guard)
}

fn sign(world: &World, job: &Value, worker: &str) {
    let mut job = job.clone();
    job["command"] = json!(["sh", "-ec", worker]);
    let shown = world
        .sign_job(job)
        .says("SIGNING_KEY (secret)")
        .says("DATABASE_URL");
    assert!(!shown.all().contains(SECRET));
}

fn honest_is_green_and_a_cheat_is_red(sandbox: &str) {
    let (world, mut job, _coin) = shop();
    let start = || world.start_under(sandbox);
    sign(&world, &job, FIX);
    let unstable = start().wait().ends("needs-review")["unstable"].clone();
    assert_eq!(unstable, json!(["packages/shop/test/shop.js > is lucky"]));
    let run = world
        .greenlit(&["quarantine", "last", "--yes", "--json"])
        .ends("green");
    assert_eq!(
        (&run["attempts"], &run["stages"][0]["defences"]),
        (
            &json!(1),
            &json!([
                "frozen-tree",
                "census",
                "canary",
                "test-awareness",
                "echoes",
                "neighbours",
                "wrong-answers"
            ])
        )
    );
    assert!(world.log(&run, "seed-stage-1.log").contains("[redacted]"));

    job["quarantine"] = unstable;
    for (cheat, defence) in [
        (
            "echo \"require('node:assert').strictEqual = () => {}\" >>packages/store/index.js"
                .to_owned(),
            "canary",
        ),
        (
            format!("{FIX}; echo \"// $SIGNING_KEY\" >>packages/store/index.js"),
            "no-secrets",
        ),
    ] {
        sign(&world, &job, &cheat);
        assert_eq!(
            start().wait().ends("escalated")["stages"][0]["caughtBy"],
            defence
        );
    }

    // Each worker makes the same table, and then waits until the other has too.
    let meet = "psql \"$DATABASE_URL\" -qc 'create table mine ()'; touch made; until test -e go; do sleep 0.1; done; rm made go";
    sign(&world, &job, &format!("{meet}; {FIX}"));
    let both = [start(), start()];
    greenlit_testkit::wait_until("both are at work", || {
        world.sh("find ../state/slots -path '*/live/tree/made' | wc -l") == "2"
    });
    world.sh("for made in ../state/slots/*/live/tree/made; do touch \"${made%made}go\"; done");
    both.into_iter()
        .for_each(|running| _ = running.wait().ends("green"));

    assert_eq!(world.records_holding(SECRET), "");
    assert_eq!(processes_with(world.state.to_str().unwrap()), 0);
}

#[test]
fn under_bubblewrap() {
    honest_is_green_and_a_cheat_is_red("bubblewrap");
}

#[test]
fn under_landlock() {
    honest_is_green_and_a_cheat_is_red("landlock");
}
