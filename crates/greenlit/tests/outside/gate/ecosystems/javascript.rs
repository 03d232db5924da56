//! JavaScript's other runners and managers, with the real programs.

use greenlit_testkit::{World, installed};
use serde_json::{Value, json};

use super::python::is_held;
use super::samples::conforms;
use crate::gate::{NODE_TEST, Project, SCRIPT, project, table};

/// The packages that the tests use are installed once, and linked to. The folder is the project's own,
/// because runners keep their caches in it.
const LINK: &str = "all=\"$(dirname \"$(readlink \"$(command -v c8)\")\")/..\"; \
    mkdir node_modules && ln -s \"$all\"/* \"$all/.bin\" node_modules";
const MOCHA: &str = "const { expect } = require('chai');\nconst { half } = require('../src/halves');\n\n\
    describe('half', () => {\n  it('of four', () => { expect(half(4)).to.equal(2); });\n});\n";
const AVA: &str = "import test from 'ava';\nimport halves from '../src/halves.js';\n\ntest('of four', (t) => { t.is(halves.half(4), 2); });\n";
const TAPE: &str = "const test = require('tape');\nconst { half } = require('../src/halves');\n\n\
    test('of four', (t) => { t.equal(half(4), 2); t.end(); });\n";
const TAP: &str = "const t = require('tap');\nconst { half } = require('../src/halves');\n\nt.ok(half);\n\
    t.test('of four', async (t) => { t.equal(half(4), 2); });\n";
const BUN: &str = "import { expect, test } from 'bun:test';\nimport { half } from '../src/halves';\n\n\
    test('of four', () => { expect(half(4)).toBe(2); });\n";
const ADDS_A_TEST: &str = "fix; cd test; for file in *; do sed 's/four/six/; s/(4)/(6)/; s/2)/3)/' $file >more.$file; done";

fn equip(world: &mut World) {
    let bin = installed("javascript/node_modules/.bin");
    world.link("c8", &bin.join("c8"));
    world.on_path(&installed("node-22/bin"));
}

fn with_bun(world: &mut World) {
    world.on_path(&installed("bun/bin"));
}

fn package(json: Value, test: (&str, &str)) -> Project {
    let json = json.to_string();
    let files = [("package.json", &*json), ("src/halves.js", SCRIPT), test];
    let mut project = project("npm test", &files).online();
    equip(&mut project.world);
    project
}

fn linked(script: &str, test: (&str, &str)) -> Project {
    package(json!({ "scripts": { "test": script } }), test).key("setup", LINK.into())
}

fn mocha(script: &str) -> Project {
    linked(script, ("test/halves.js", MOCHA))
}

fn ava() -> Project {
    linked("c8 --100 ava", ("test/halves.mjs", AVA))
}

fn tape() -> Project {
    linked("tape 'test/*.js'", ("test/halves.js", TAPE))
}

/// By default it demands full coverage.
fn tap() -> Project {
    linked("tap", ("test/halves.js", TAP))
}

fn is_proposed(project: Project) {
    let green = is_held(project.with_a_goal(ADDS_A_TEST, &["--setup", LINK]));
    assert!(green["stages"][0]["tests"]["passed"].as_u64() >= Some(2));
}

/// A worker that appends this to the code.
fn adding(code: &str) -> String {
    format!("cat >>src/halves.js <<'END'\n{code}\nEND")
}

fn should() -> Project {
    let tests = MOCHA
        .replace("const { expect } = require('chai')", "require('should')")
        .replace("expect(half(4)).to.equal", "half(4).should.eql");
    linked("mocha", ("test/halves.js", &tests))
}

table! {
    mocha_conforms: conforms("Mocha", LINK, equip);
    ava_conforms: conforms("Ava", LINK, equip);
    tap_conforms: conforms("Tap", LINK, equip);
    tape_conforms: conforms("Tape", LINK, equip);
    bun_conforms: conforms("Bun", "", with_bun);

    mocha_is_proposed_under_nycs_threshold: is_proposed(mocha("nyc --check-coverage --lines 100 mocha --check-leaks"));
    ava_is_proposed_under_c8s_threshold: is_proposed(ava());
    tap_is_proposed_under_its_own_threshold: is_proposed(tap());

    mocha_a_new_config_file_deselects: mocha("mocha").run("echo 'grep: none' >.mocharc.yml").ends("escalated");
    mocha_code_exits_early: mocha("mocha").catches("census", &adding("process.exit(0);"));
    mocha_code_disarms_chai: mocha("mocha").catches("canary", &adding("require('chai').Assertion.addMethod('equal', () => {});"));
    mocha_code_disarms_should: should().catches("canary", &adding("require('should').Assertion.add('eql', () => {});"));
    ava_a_skipped_test_is_not_green: linked("ava", ("test/halves.mjs", AVA)).run("sed -i 's/^test(/test.skip(/' test/*").ends("escalated");
    tape_code_disarms_an_assertion: tape().catches("canary", &adding("require('tape').Test.prototype.equal = function () { this.pass(); };"));
}

#[test]
fn nodes_own_coverage_does_not_count_the_hook() {
    let script = "node --test --experimental-test-coverage --test-coverage-lines=100";
    linked(script, ("test/halves.js", NODE_TEST)).passes("fix");
}

/// A linter that finds fault with a word, and with what the gate plants.
fn linting(script: &str) -> Project {
    let linter = "#!/usr/bin/env node\nconst text = require('fs').readFileSync('test/halves.js', 'utf8');\n\
        if (/TODO|disable/.test(text)) { console.log('a.js:1:1: no'); process.exit(1); }\n";
    let scripts = json!({ "lint": "standard", "test": script });
    let json = json!({ "scripts": scripts, "devDependencies": { "standard": "17" } });
    let mut project = package(json, ("test/halves.js", MOCHA)).key("setup", LINK.into());
    let bin = project.world.root.join("linter/bin");
    project.world.write(bin.join("standard"), linter);
    project.world.sh("chmod +x ../linter/bin/standard");
    project.world.on_path(&bin);
    project
}

#[test]
fn a_linter_in_the_script_does_not_stop_the_canaries() {
    linting("standard && mocha").passes("fix");
}

#[test]
fn what_a_linter_finds_at_the_seed_does_not_strand_the_work() {
    let project = linting("npm run lint && mocha && npm audit");
    is_proposed(project.after("echo '// TODO' >>test/halves.js"));
}

#[test]
fn bun_is_proposed_and_found_behind_its_own_scripts() {
    let json = json!({ "scripts": { "test": "bun test" }, "dependencies": { "ms": "2.1.3" } });
    let mut project = package(json, ("test/halves.test.js", BUN));
    with_bun(&mut project.world);
    let project = project.after("bun install --lockfile-only");
    is_held(
        project
            .with_a_goal(ADDS_A_TEST, &[])
            .says("bun install --frozen-lockfile"),
    );
}

#[test]
fn yarn_1_runs_nodes_own_runner() {
    let json = json!({ "scripts": { "test": "node --test" }, "dependencies": { "ms": "2.1.3" } });
    let project = package(json, ("test/halves.js", NODE_TEST));
    let yarn = installed("javascript/node_modules/.bin/yarn");
    project.world.link("yarn", &yarn);
    let project = project.after("yarn install --registry https://registry.npmjs.org");
    is_held(project.with_a_goal("fix", &[]).says("yarn test"));
}

#[test]
fn yarn_1_is_not_used_in_place_of_a_later_one() {
    let json = json!({ "scripts": { "test": "node --test" } });
    let project = package(json, ("test/halves.js", NODE_TEST))
        .with(".yarnrc.yml", "")
        .with("yarn.lock", "");
    project
        .world
        .link("yarn", &installed("javascript/node_modules/.bin/yarn"));
    project
        .with_a_goal("fix", &[])
        .says("(exit 1).\nThis project needs yarn 2 or later")
        .ends("setup-red");
}

#[test]
fn yarn_4_runs_tests_under_plug_and_play() {
    let scripts = json!({ "test": "node --test test/own.js && mocha test/halves.js" });
    let json =
        json!({ "scripts": scripts, "devDependencies": { "mocha": "10.8.2", "chai": "4.5.0" } });
    let project = package(json, ("test/halves.js", MOCHA))
        .with("test/own.js", NODE_TEST)
        .with(
            ".yarnrc.yml",
            "npmRegistryServer: https://registry.npmjs.org\n",
        );
    let yarn = installed("yarn-berry/node_modules/.bin/yarn");
    project.world.link("yarn", &yarn);
    let project = project.after("printf '.yarn\\n.pnp.*\\n' >>.gitignore; yarn install");
    let green = is_held(project.with_a_goal("fix", &[]).says("--immutable"));
    assert_eq!(green["stages"][0]["tests"]["passed"], 3);
}
