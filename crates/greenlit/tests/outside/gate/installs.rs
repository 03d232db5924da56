//! Real installers in `setup`: what they build from the project's files is built again, and a link
//! costs nothing.

use serde_json::json;

use super::{Project, project};

fn times_set_up_again(project: &Project) -> usize {
    project
        .world
        .events("step")
        .iter()
        .filter(|event| event["step"]["name"] == "setup-again")
        .count()
}

/// An app whose library has the bug.
fn workspace(library: serde_json::Value) -> Project {
    let root =
        json!({ "name": "root", "workspaces": ["lib"], "scripts": { "test": "node --test" } });
    let test = "const test = require('node:test');\nconst assert = require('node:assert');\n\
        test('half', () => assert.strictEqual(require('lib').half(4), 2));\n";
    let files = [
        ("package.json", &*root.to_string()),
        ("lib/package.json", &*library.to_string()),
        ("lib/src/index.js", super::SCRIPT),
        ("lib/.gitignore", "dist\n"),
        ("test/half.js", test),
    ];
    let project = project("npm test", &files);
    project.world.tools(&["node", "npm"]);
    project
        .after("npm install --offline --ignore-scripts --package-lock-only")
        .key("setup", json!("npm ci --offline"))
}

#[test]
fn a_library_that_prepare_builds_is_built_from_the_candidates_sources() {
    let scripts = json!({ "prepare": "mkdir -p dist && cp src/*.js dist" });
    let project = workspace(
        json!({ "name": "lib", "version": "1.0.0", "main": "dist/index.js", "scripts": scripts }),
    );
    project.passes("cd lib; fix");
    assert_eq!(times_set_up_again(&project), 1);
    let project = project
        .after("cd lib; fix")
        .cmd("npm test && test -e notes");
    project
        .run("touch notes; sed -i s/half/halve/ lib/src/index.js")
        .says("is not a function")
        .ends("escalated");
}

#[test]
fn a_library_that_is_only_linked_is_not_installed_again() {
    let project = workspace(json!({ "name": "lib", "version": "1.0.0", "main": "src/index.js" }));
    project.passes("cp test/half.js test/again.js; echo >index.js; cd lib; fix; echo >src/new.js");
    assert_eq!(times_set_up_again(&project), 0);
}

#[test]
fn what_cargo_builds_in_setup_is_built_again_and_a_program_that_is_gone_is_gone() {
    let project = super::cargo()
        .with("src/bin/tool.rs", "fn main() {}\n")
        .key("setup", json!("cargo build --offline"));
    let project = project.cmd("target/debug/tool && cargo test -q --offline --lib");
    project.passes("fix");
    project
        .run("fix; rm src/bin/tool.rs")
        .says("not found")
        .ends("escalated");
}

#[test]
fn a_program_that_a_manifest_names_is_linked_once_it_is_there() {
    let library = json!({ "name": "lib", "version": "1.0.0", "main": "src/index.js", "bin": { "tool": "./src/tool.js" } });
    let project = workspace(library).cmd("test -e node_modules/.bin/tool");
    project.run("echo >lib/src/tool.js").ends("green");
}

#[test]
fn bytecode_keeps_no_package_alive_and_hides_no_input() {
    let project = super::pytest()
        .with("compat/__init__.py", "")
        .cmd("python3 -c 'import compat' && test -e notes");
    project
        .run("touch notes; rm -r compat")
        .says("No module named")
        .ends("escalated");

    let project = super::pytest()
        .with("model.py", "N = 1\n")
        .with("seed.txt", "")
        .after("echo out >>.gitignore");
    let setup = "cat seed.txt; python3 -c 'import model; print(model.N)' >out";
    let project = project
        .key("setup", json!(setup))
        .key("maxAttempts", json!(2))
        .cmd("grep -x 22 out");
    project
        .run("echo 1 >seed.txt; [ $GREENLIT_ATTEMPT = 1 ] || echo 'N = 22' >model.py")
        .ends("green");
}
