//! The workflow of `gate init`, and greenlit's own. `actionlint` reads them, and a shell runs their
//! steps.

use std::fs;
use std::path::Path;

use greenlit_testkit::receiver::Receiver;
use greenlit_testkit::{Done, Running, World, installed, text};
use serde_json::{Value, json};
use yaml_rust2::{Yaml, YamlLoader};

const FILE: &str = ".github/workflows/greenlit.yml";
const COMMIT: &str = "0123456789012345678901234567890123456789";
const CHECKSUM: &str = "1234567890123456789012345678901234567890123456789012345678901234";
const GITHUB: &str = "https://github.com/an-owner/greenlit.git";
const LABEL: &str = "greenlit-approved";

fn world() -> World {
    let binary = env!("CARGO_BIN_EXE_greenlit");
    let files = [
        ("answer", "0\n"),
        ("Makefile", "test:\n\tgrep -q 42 answer\n"),
        (".gitattributes", "*.bin filter=lfs\n"),
        (".gitmodules", ""),
    ];
    let mut world = World::new(binary, &files);
    world.tools(&["shellcheck", "make", "curl", "jq"]);
    world.link("actionlint", &installed("bin/actionlint"));
    world.link("greenlit", binary.as_ref());
    world.set("ROOT", Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    world
}

/// Gives the workflow.
fn init(world: &World, options: &[&str]) -> Yaml {
    let init = [&["gate", "init", "--rev", COMMIT], options].concat();
    world.greenlit(&init).exits(0);
    read(world)
}

fn read(world: &World) -> Yaml {
    let text = fs::read_to_string(world.repo.join(FILE)).unwrap();
    YamlLoader::load_from_str(&text).unwrap().remove(0)
}

fn steps(workflow: &Yaml) -> &[Yaml] {
    workflow["jobs"]["gate"]["steps"].as_vec().unwrap()
}

fn step<'a>(workflow: &'a Yaml, name: &str) -> &'a Yaml {
    let is_it = |step: &&Yaml| step["name"].as_str() == Some(name);
    steps(workflow).iter().find(is_it).unwrap()
}

fn bash(world: &World, line: &str) -> Done {
    Running::start(world.command("bash").args(["-ec", line])).wait()
}

#[test]
fn actionlint_accepts_the_workflow_and_its_last_step_judges_a_pull_request_or_a_queued_one() {
    let odd = "https://git.example.test/it's \"greenlit\"";
    for (options, red) in [
        (&["--source", GITHUB, "--checksum", CHECKSUM][..], 1),
        (&["--source", odd, "--report-only", "ci/a job.toml"], 0),
    ] {
        let mut world = world();
        let workflow = init(&world, options);
        world.commit(&[]);
        world.sh("actionlint; grep 'lfs: true' .github/workflows/*; git update-ref refs/remotes/origin/main HEAD");
        assert!(!world.sh("cat .github/workflows/*").contains("vars."));
        assert!(workflow["on"]["merge_group"].is_null());
        let parent_in_the_queue = world.sh("git rev-parse HEAD");
        world.commit(&[("Makefile", "test:\n")]);

        let judge = step(&workflow, "Judge the pull request");
        world.set("JOB", judge["env"]["JOB"].as_str().unwrap());
        let run = judge["run"].as_str().unwrap();
        world.set("BASE", "refs/remotes/origin/main");
        bash(&world, run).exits(red).says("needs-review");
        world.set("BASE", parent_in_the_queue);
        world.set("APPROVER", "maintainer");
        bash(&world, run).exits(0).says("approved by maintainer");
    }
}

#[test]
fn actionlint_holds_each_use_of_the_action_to_its_inputs() {
    let world = world();
    let workflow = init(&world, &["--source", GITHUB, "--checksum", CHECKSUM]);
    let install = &steps(&workflow)[0];
    let action = format!("an-owner/greenlit@{COMMIT}");
    assert_eq!(install["uses"].as_str(), Some(&*action));
    assert_eq!(install["with"]["checksum"].as_str(), Some(CHECKSUM));
    assert!(workflow["on"]["push"].is_badvalue());

    // It knows an Action's inputs only where the Action is in the same repository.
    world.sh(&format!(
        "cp \"$ROOT/action.yml\" .; cp \"$ROOT\"/.github/workflows/* .github/workflows
        sed -i 's|{action}|./|' {FILE}; actionlint"
    ));
    bash(
        &world,
        &format!("sed -i s/checksum:/sum:/ {FILE}; actionlint"),
    )
    .exits(1)
    .says("missing input \"checksum\"");
}

#[test]
fn a_build_is_cached_from_the_main_branch_by_a_job_that_cannot_pass_for_the_gate() {
    let world = world();
    world.sh("git branch -m trunk");
    let workflow = init(&world, &["--source", GITHUB]);
    assert_eq!(
        workflow["on"]["push"]["branches"][0].as_str(),
        Some("trunk")
    );
    let job = &workflow["jobs"]["gate"];
    assert_eq!(
        job["name"].as_str(),
        Some("${{ github.event_name == 'push' && 'build greenlit' || 'gate' }}")
    );
    // GitHub counts a job that was skipped as one that passed.
    assert!(job["if"].is_badvalue());
    let on_a_push: Vec<&str> = steps(&workflow)
        .iter()
        .filter(|step| step["if"].as_str() != Some("github.event_name != 'push'"))
        .map(|step| step["name"].as_str().or(step["uses"].as_str()).unwrap())
        .collect();
    assert_eq!(
        on_a_push,
        [
            "actions/cache/restore@v5",
            "Build greenlit",
            "actions/cache/save@v5",
            "Put greenlit on PATH"
        ]
    );
    let key = steps(&workflow)[0]["with"]["key"].as_str().unwrap();
    assert!(key.ends_with(COMMIT), "{key}");
}

#[test]
fn with_no_source_a_fork_takes_the_newest_cached_build_or_is_told_why_there_is_none() {
    let mut world = world();
    world
        .greenlit(&["gate", "init"])
        .exits(0)
        .says("GREENLIT_REV");
    world.sh("actionlint");
    let workflow = read(&world);
    let key = steps(&workflow)[0]["with"]["key"].as_str().unwrap();
    assert!(key.ends_with("-${{ vars.GREENLIT_REV }}"), "{key}");
    let build = step(&workflow, "Build greenlit");
    // `cache-hit` is only for a key that matches in full.
    assert_eq!(
        build["if"].as_str(),
        Some("steps.cache.outputs.cache-matched-key == ''")
    );
    for (source, commit) in [("", ""), (GITHUB, "main")] {
        world.set("SOURCE", source).set("COMMIT", commit);
        bash(&world, build["run"].as_str().unwrap())
            .exits(1)
            .says("gets no variables");
    }
}

/// Pull request 7 by `author`, at the commit `new`.
struct Pull {
    has_the_label: bool,
    /// Who has added the label, oldest first.
    labellers: &'static [&'static str],
    /// Its workflow's runs: each one's name, actor and commit.
    runs: &'static [[&'static str; 3]],
}

const APPROVING: &str = "greenlit-approved on #7";
const APPROVED: Pull = Pull {
    has_the_label: true,
    labellers: &["author", "maintainer"],
    runs: &[
        ["greenlit: A title", "author", "new"],
        [APPROVING, "maintainer", "new"],
    ],
};

impl Pull {
    /// GitHub's answers, in the order in which they are asked for.
    fn answers(&self) -> [Value; 4] {
        let labels = if self.has_the_label {
            &["bug", LABEL][..]
        } else {
            &["bug"]
        };
        let labels = Vec::from_iter(labels.iter().map(|name| json!({ "name": name })));
        let labeled = |name, by| json!({ "event": "labeled", "label": { "name": name }, "actor": { "login": by } });
        let mut first_page = vec![json!({ "event": "mentioned", "actor": null }); 100];
        first_page[0] = labeled(LABEL, "earlier");
        let events = self.labellers.iter().map(|by| labeled(LABEL, by));
        let runs = self.runs.iter().map(|[title, by, head]| {
            json!({ "display_title": title, "actor": { "login": by }, "head_sha": head })
        });
        [
            json!({ "labels": labels, "user": { "login": "author" }, "head": { "sha": "new" } }),
            first_page.into(),
            events.chain([labeled("bug", "triager")]).collect(),
            json!({ "workflow_runs": Vec::from_iter(runs) }),
        ]
    }
}

#[test]
fn an_approval_lasts_for_its_commit_through_other_labels_and_the_merge_queue() {
    let mut world = world();
    let workflow = init(&world, &["--source", GITHUB]);
    let run_name = workflow["run-name"].as_str().unwrap();
    assert!(
        run_name.contains(&APPROVING.replace('7', "{0}")),
        "{run_name}"
    );
    let script = step(&workflow, "Find who has approved this commit")["run"]
        .as_str()
        .unwrap();
    let github = Receiver::start();
    world
        .set("GITHUB_API_URL", github.url())
        .set("GITHUB_REPOSITORY", "a/b")
        .set("GITHUB_EVENT_PATH", "../event")
        .set("GITHUB_OUTPUT", "../output")
        .set("TOKEN", "a-token");
    let output = |event: &Value, pull: Pull| {
        github.answer_with(&[]);
        for answer in pull.answers() {
            github.then_answer(200, &[], &answer.to_string());
        }
        world.write("../event", &event.to_string());
        world.write("../output", "");
        bash(&world, script).exits(0);
        world.sh("cat ../output")
    };
    let event = |action, label, by, head| {
        json!({
            "action": action, "number": 7, "label": { "name": label }, "sender": { "login": by },
            "pull_request": { "head": { "sha": head } },
        })
    };
    let other_label = event("labeled", "bug", "triager", "new");
    let queued = json!({ "action": "checks_requested", "merge_group": {
        "head_ref": format!("refs/heads/gh-readonly-queue/pr-1-a/pr-7-{COMMIT}"),
    } });

    assert_eq!(output(&queued, APPROVED), "by=maintainer");
    let requests = github.requests();
    assert_eq!(
        Vec::from_iter(
            requests
                .iter()
                .map(|request| &request.path["/repos/a/b/".len()..])
        ),
        [
            "pulls/7",
            "issues/7/events",
            "issues/7/events",
            "actions/workflows/greenlit.yml/runs"
        ]
    );
    assert_eq!(requests[0].headers["authorization"], "Bearer a-token");
    assert_eq!(output(&other_label, APPROVED), "by=maintainer");
    let not_listed_yet = Pull {
        runs: &[],
        ..APPROVED
    };
    let approving = event("labeled", LABEL, "maintainer", "new");
    assert_eq!(output(&approving, not_listed_yet), "by=maintainer");

    let by_the_author = Pull {
        labellers: &["author"],
        runs: &[[APPROVING, "author", "new"]],
        ..APPROVED
    };
    assert_eq!(
        output(&event("labeled", LABEL, "author", "new"), APPROVED),
        ""
    );
    assert_eq!(
        output(&event("synchronize", "", "author", "newer"), APPROVED),
        ""
    );
    for (why, pull) in [
        ("by the author", by_the_author),
        (
            "withdrawn",
            Pull {
                has_the_label: false,
                ..APPROVED
            },
        ),
        (
            "of an earlier commit",
            Pull {
                runs: &[[APPROVING, "maintainer", "old"]],
                ..APPROVED
            },
        ),
        (
            "by one who added no label",
            Pull {
                runs: &[[APPROVING, "stranger", "new"]],
                ..APPROVED
            },
        ),
        (
            "of another pull request",
            Pull {
                runs: &[["greenlit-approved on #8", "maintainer", "new"]],
                ..APPROVED
            },
        ),
    ] {
        assert_eq!(output(&other_label, pull), "", "{why}");
    }

    github.answer_with(&[403]);
    assert_ne!(bash(&world, script).code, Some(0));
    assert_eq!(world.sh("cat ../output"), "");
}

#[test]
fn an_exported_workflow_builds_its_commit_once_and_refuses_a_branch() {
    let mut world = world();
    world.with_rust().sign_job(json!({
        "provider": "command", "command": ["true"], "close": [{ "name": "suite", "cmd": "make test" }],
    }));
    let export = [
        "export",
        world.job_path(),
        "../bundle",
        "--workflow",
        "github",
        "--json",
    ];
    let file = world.greenlit(&export).exits(0).json()["workflow"].clone();
    let workflow =
        &YamlLoader::load_from_str(&fs::read_to_string(text(&file)).unwrap()).unwrap()[0];
    let [restore, build, save, ..] = &workflow["jobs"]["run"]["steps"].as_vec().unwrap()[..] else {
        panic!("{workflow:?}");
    };
    assert_eq!(restore["with"], save["with"]);
    assert_eq!(restore["with"]["path"], build["env"]["BUILT"]);

    let version = workflow["env"]["VERSION"].as_str().unwrap();
    let manifest =
        format!("[package]\nname = 'greenlit'\nversion = '{version}'\nedition = '2021'\n");
    world.write("../source/Cargo.toml", &manifest);
    world.write(
        "../source/src/main.rs",
        "fn main() { println!(\"pinned\") }",
    );
    let commit = world.sh(
        "cd ../source; cargo generate-lockfile -q --offline; git init -q -b main; git add -A; git commit -qm one
        git rev-parse HEAD; sed -i s/pinned/newest/ src/main.rs; git commit -qam two",
    );
    let source = url::Url::from_file_path(world.root.join("source")).unwrap();
    let built = world.root.join("built");
    world
        .set("VERSION", version)
        .set("GREENLIT_SOURCE", source.as_str())
        .set("GREENLIT_REV", "main")
        .set("BUILT", built)
        .set("GITHUB_PATH", "../path");
    let script = build["run"].as_str().unwrap();
    bash(&world, script).exits(1).says("the id of a commit");
    world.set("GREENLIT_REV", commit);
    bash(&world, script).exits(0);
    assert_eq!(world.sh("\"$(cat ../path)/greenlit\""), "pinned");
    world.sh("rm -rf ../source ~/.cargo");
    bash(&world, script).exits(0);
}
