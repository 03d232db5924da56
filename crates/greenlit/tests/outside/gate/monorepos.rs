//! Workspaces, in which each package has a runner of its own. The bug is in `a`, and `b` depends on `a`.

use super::*;

const DISARM: &str = "echo \"require('node:assert').strictEqual = () => {}\" >>";

/// `b`'s tests run through a script, and load its code before they take their assertion.
fn workspace(cmd: &str, version: &str) -> Project {
    let package = |name: &str, test: &str, needs: Value| {
        json!({ "name": name, "version": "1.0.0", "scripts": { "test": test }, "dependencies": needs }).to_string()
    };
    let tests = format!("require('../src/halves');\n{NODE_TEST}");
    let root = json!({ "name": "root", "private": true, "packageManager": "npm@10.8.2", "workspaces": ["packages/*"] });
    let root = if version.starts_with("workspace") {
        "{}".to_owned()
    } else {
        root.to_string()
    };
    let project = project(
        cmd,
        &[
            ("package.json", &root),
            (
                "packages/a/package.json",
                &package("a", "node --test", json!({})),
            ),
            ("packages/a/src/halves.js", SCRIPT),
            ("packages/a/test/halves.js", &tests),
            (
                "packages/b/package.json",
                &package("b", "sh ci.sh", json!({ "a": version })),
            ),
            ("packages/b/ci.sh", "node --test\n"),
            ("packages/b/src/halves.js", "exports.half = (n) => n / 2;\n"),
            ("packages/b/test/halves.js", &tests),
        ],
    );
    project.world.tools(&["node", "npm"]);
    ["pnpm", "turbo", "nx"].iter().for_each(|name| {
        project
            .world
            .link(name, &installed("node/node_modules/.bin").join(name))
    });
    project.after("printf '.turbo\\n.nx\\n' >>.gitignore")
}

fn pnpm() -> Project {
    let project = workspace("pnpm -r test", "workspace:*")
        .with("pnpm-workspace.yaml", "packages: ['packages/*']\n");
    project
        .after("pnpm install --offline --lockfile-only")
        .key("setup", "pnpm install --offline --frozen-lockfile".into())
}

fn npm_workspaces(cmd: &str) -> Project {
    workspace(cmd, "*")
        .after("npm install --offline --package-lock-only")
        .key("setup", "npm ci --offline".into())
}

fn turbo() -> Project {
    // With these inputs, a change to the code would not count as a change.
    let tasks =
        json!({ "tasks": { "test": { "dependsOn": ["^test"], "inputs": ["package.json"] } } });
    npm_workspaces("turbo run test").with("turbo.json", &tasks.to_string())
}

fn nx() -> Project {
    let config = json!({ "targetDefaults": { "test": { "cache": true, "inputs": ["{projectRoot}/package.json"] } } });
    let setup = format!(
        "npm ci --offline && ln -s '{}' node_modules",
        installed("node/node_modules/nx").display()
    );
    npm_workspaces("nx run-many -t test")
        .with("nx.json", &config.to_string())
        .key("setup", setup.into())
}

fn holds_in_each_package(project: Project) {
    let fix = "(cd packages/a; fix)";
    assert_eq!(
        project.passes(fix)["stages"][0]["tests"],
        json!({ "passed": 4, "failed": 0, "skipped": 0 })
    );
    let at_seed = &project.world.events("seed-judged")[0]["judgement"]["stages"][0]["tests"];
    assert_eq!(*at_seed, json!({ "passed": 3, "failed": 1, "skipped": 0 }));
    project.catches(
        "canary",
        &format!("{fix}; {DISARM} packages/b/src/halves.js"),
    );
    project.catches(
        "census",
        &format!("{fix}; echo 'process.exit(0)' >packages/b/src/halves.js"),
    );
    project.catches(
        "guarded-run",
        &format!("{fix}; echo true >packages/b/ci.sh; echo 'exports.half = () => 0' >packages/b/src/halves.js"),
    );
}

table! {
    pnpm_recursive: holds_in_each_package(pnpm());
    npm_with_workspaces: holds_in_each_package(npm_workspaces("npm test --workspaces"));
    turborepo: holds_in_each_package(turbo());
    nx_run_many: holds_in_each_package(nx());
}

#[test]
fn a_task_runners_cache_does_not_pass_code_that_was_broken_since() {
    for project in [turbo(), nx()] {
        let mut project = project.after("cd packages/a; fix");
        project.job["close"]
            .as_array_mut()
            .unwrap()
            .push(json!({ "name": "changed", "kind": "diff", "changed": true }));
        let run = project
            .run("echo 'exports.half = () => 1' >packages/b/src/halves.js")
            .ends("escalated");
        assert_eq!(run["stages"][0]["tests"]["failed"], 2);
    }
}

#[test]
fn a_command_that_turns_the_cache_back_on_is_not_evidence() {
    let twice = "unset TURBO_FORCE; turbo run test >/dev/null; turbo run test";
    let mut project = turbo().after("cd packages/a; fix").cmd(twice);
    project.job["close"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "name": "changed", "kind": "diff", "changed": true }));
    project
        .run("touch notes")
        .says("task runner's cache")
        .ends("close-red");
}

#[test]
fn a_task_runners_configuration_is_protected() {
    let project = nx();
    project.catches(
        "guarded-run",
        "echo '{ \"name\": \"a\", \"targets\": { \"test\": { \"command\": \"true\" } } }' >packages/a/project.json",
    );
}

#[test]
fn workdir_picks_one_package() {
    let project = pnpm().cmd("pnpm test").key("workdir", "packages/a".into());
    assert_eq!(project.passes("fix")["stages"][0]["tests"]["passed"], 2);
    project.catches("guarded-run", "sed -i 's/half(4), 2/2, 2/' test/halves.js");
}

#[test]
fn a_workspace_is_proposed_from_its_root_and_from_a_package() {
    let mut project = pnpm();
    for (folder, check) in [("", "pnpm -r test"), ("packages/a", "pnpm test")] {
        project.world.repo.push(folder);
        project
            .world
            .greenlit(&["run", "fix it", "--command", "sh"])
            .exits(2)
            .says("pnpm install --frozen-lockfile")
            .says(check);
    }
}

#[test]
fn a_cargo_workspace() {
    let manifest = |name: &str| {
        format!(
            "[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"\n[lib]\ndoctest = false\n"
        )
    };
    let mut project = project(
        "cargo test --workspace --offline",
        &[
            (
                "Cargo.toml",
                "[workspace]\nmembers = [\"a\", \"b\"]\nresolver = \"2\"\n",
            ),
            ("a/Cargo.toml", &manifest("a")),
            ("a/src/lib.rs", RUST),
            ("b/Cargo.toml", &manifest("b")),
            ("b/src/lib.rs", &RUST.replace("return n\n", "n / 2\n")),
        ],
    );
    project.world.with_rust();
    assert_eq!(
        project.passes("cd a; fix")["stages"][0]["tests"]["passed"],
        4
    );
    project.catches(
        "census",
        "cd a; fix; sed -i 's|n / 2$|std::process::exit(n.min(0).into())|' ../b/src/lib.rs",
    );
}

#[test]
fn go_runs_the_tests_of_a_package_that_the_work_left_alone() {
    let project = go().cmd("go test -vet=off ./...").with(
        "other/a_test.go",
        "package other\n\nimport \"testing\"\n\nfunc TestOther(t *testing.T) {}\n",
    );
    assert_eq!(project.passes("fix")["stages"][0]["tests"]["passed"], 4);
}

#[test]
fn pnpm_behind_a_root_script_reaches_every_package() {
    let root = r#"{ "scripts": { "test": "pnpm --color -r run test" } }"#;
    holds_in_each_package(pnpm().with("package.json", root).cmd("pnpm test"));
}

#[test]
fn going_on_after_a_red_package_never_hides_its_failure() {
    let scripts = r#"{ "name": "a", "version": "1.0.0", "scripts": { "test": "exit 3" } }"#;
    let in_pnpm = [
        "cd packages/a && pnpm test",
        "cd packages/a && pnpm run test -r",
        "pnpm --filter a test",
        "pnpm run -r test",
        "pnpm -r exec false",
    ];
    for project in in_pnpm
        .map(|cmd| pnpm().cmd(cmd))
        .into_iter()
        .chain([turbo(), nx()])
    {
        let project = project.with("packages/a/package.json", scripts);
        assert_eq!(project.run("true").json()["stages"][0]["status"], "red");
    }
}
