//! `greenlit run "a goal"`, with no job file.

use serde_json::json;

use crate::{FIX, world};

#[test]
fn a_goal_becomes_a_job_that_is_shown_signed_and_run() {
    let world = world();
    let agent = format!("sh -c '{FIX}'");
    let goal = ["run", "Fix the answer!", "--json", "--command", &agent];
    world.greenlit(&goal).exits(2).says("--check");
    let with_check = [&goal[..], &["--check", "sh check.sh", "--budget", "2.5"]].concat();
    world
        .greenlit(&with_check)
        .says("$2.50")
        .says("--yes")
        .ends("unapproved-spec");
    let run = world
        .greenlit(&[&with_check[..], &["--yes"]].concat())
        .ends("green");
    assert_eq!(run["job"], json!("fix-the-answer"));
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn with_no_agent_it_says_how_to_get_one() {
    world()
        .greenlit(&["run", "fix it", "--check", "false", "--yes"])
        .exits(2)
        .says("npm install -g");
}

#[test]
fn the_check_and_the_setup_come_from_the_repository() {
    let npm = r#"{ "scripts": { "test": "jest" }, "devDependencies": { "jest": "30" } }"#;
    let extras = "[project]\nname = \"a\"\n[project.optional-dependencies]\ntest = [\"pytest\"]\n";
    type Files<'a> = &'a [(&'a str, &'a str)];
    let projects: [(Files, &str, &str); 9] = [
        (
            &[("Cargo.toml", ""), ("Cargo.lock", "")],
            "cargo fetch --locked",
            "cargo test",
        ),
        (
            &[("package.json", npm), ("package-lock.json", "")],
            "npm ci",
            "npm test",
        ),
        (
            &[
                ("package.json", &format!("\u{feff}{npm}\r\n")),
                ("pnpm-lock.yaml", ""),
            ],
            "pnpm install",
            "pnpm test",
        ),
        (
            &[("package.json", npm), ("yarn.lock", "")],
            "yarn install",
            "yarn test",
        ),
        (
            &[("pyproject.toml", extras), ("tests/test_a.py", "")],
            "-e '.[test]'",
            ". .venv/bin/activate && python -m pytest",
        ),
        (
            &[("uv.lock", ""), ("tests/test_a.py", "")],
            "uv sync",
            "-m pytest",
        ),
        (
            &[("requirements.txt", ""), ("test_a.py", "")],
            "-r requirements.txt",
            "-m pytest",
        ),
        (&[("go.mod", "")], "go mod download", "go test ./..."),
        (
            &[("Makefile", "test := no\r\nall check: lib\r\n\ttrue\r\n")],
            "",
            "make check",
        ),
    ];
    for (files, setup, check) in projects {
        let world = world();
        world.commit(files);
        world
            .greenlit(&["run", "fix it", "--command", "sh"])
            .exits(2)
            .says(setup)
            .says(check);
    }
}

#[test]
fn in_a_monorepo_the_nearest_project_is_the_one() {
    let mut world = world();
    world.commit(&[("Cargo.toml", ""), ("web/go.mod", ""), ("web/api/a.go", "")]);
    world.repo.push("web/api");
    let shown = world
        .greenlit(&["run", "fix it", "--command", "sh"])
        .exits(2)
        .says("Folder     web\n")
        .says("go test");
    assert!(!shown.all().contains("cargo"));
}
