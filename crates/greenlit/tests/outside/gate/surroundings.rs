//! A check that passes in the user's shell passes in the sandbox.

use std::fs;

use greenlit_testkit::installed;
use serde_json::json;

use super::{Project, project};

const MEND: &str = "echo right >value";

/// Its check is this line, and then whether the worker has mended the value.
fn checking(line: &str) -> Project {
    let mut project = project(
        &format!("{line} && grep -q right value"),
        &[("value", "wrong\n")],
    );
    project.world.on_path(&installed("python/bin"));
    project
}

#[track_caller]
fn is_green_under_both(project: Project, worker: &str) {
    let project = project.key("command", json!(["sh", "-ec", worker]));
    project.world.sign_job(project.job.clone());
    for sandbox in ["bubblewrap", "landlock"] {
        project.world.run_under(sandbox).ends("green");
    }
}

#[test]
fn the_main_line_stands_where_the_seed_parts_from_it_and_a_remote_has_no_login() {
    let project = checking(
        "[ \"$(git diff --name-only origin/main...HEAD -- own later)\" = own ] && git diff --quiet main origin/HEAD \
        && [ \"$(git remote get-url origin)\" = https://forge.test/a/b.git ]",
    );
    let later = project.world.sh(
        "git remote add origin https://pat:hunter2#hunter2@forge.test/a/b.git && git branch topic && echo >later && git add . \
        && git commit -qm later && git update-ref refs/remotes/origin/main HEAD && git remote set-head origin main \
        && git rev-parse HEAD && git checkout -q topic",
    );
    let worker = format!("if git cat-file -e {}; then exit; fi; {MEND}", later.trim());
    is_green_under_both(project.with("own", ""), &worker);
}

#[test]
fn a_test_can_commit_in_a_repository_of_its_own_and_bind_a_socket_deep_in_tmpdir() {
    let project = checking("python3 own.py && git init -q \"$TMPDIR/r\" && git -C \"$TMPDIR/r\" commit -q --allow-empty -m a").with(
        "own.py",
        "import os, socket\ntmp = os.environ['TMPDIR']\nassert os.path.realpath(tmp) == tmp and not os.path.exists(tmp + '/left')\n\
        socket.socket(socket.AF_UNIX).bind(tmp + '/' + 's' * 75)\n",
    );
    let state = project.world.state.clone();
    let project = project.key(
        "command",
        json!([
            "sh",
            "-ec",
            format!("echo >\"$TMPDIR/left\"; echo \"$TMPDIR\"; {MEND}")
        ]),
    );
    project.world.sign_job(project.job.clone());
    for sandbox in ["bubblewrap", "landlock"] {
        let run = project.world.run_under(sandbox).ends("green");
        let tmp = std::path::PathBuf::from(run["said"].as_str().unwrap().trim());
        assert!(
            tmp.is_absolute() && !tmp.starts_with(&state) && !tmp.exists(),
            "{tmp:?}"
        );
    }
}

#[test]
fn a_read_path_beside_the_checkout_is_beside_the_workspace_and_its_neighbour_is_not() {
    let project = checking(
        "grep -q 1 ../libs/shared/one && ! cat ../libs/private/one 2>/dev/null && ! touch ../libs/shared/two 2>/dev/null",
    );
    for name in ["shared", "private"] {
        project
            .world
            .write(project.world.root.join("libs").join(name).join("one"), "1");
    }
    let shared = project.world.root.join("libs/shared");
    is_green_under_both(
        project.key("read", json!([shared])),
        &format!("cat ../libs/shared/one; {MEND}"),
    );
}

#[test]
fn an_active_virtualenv_in_the_checkout_is_used_and_its_editable_installs_lead_to_the_workspace() {
    let mut project = checking("python3 -c 'import dep, one, two; assert one.N == two.N == 2'")
        .with("src/one.py", "N = 1\n")
        .with("packages/two/__init__.py", "N = 1\n");
    let world = &mut project.world;
    let site = world.sh(
        "python3 -m venv --without-pip .venv && echo \"$PWD\"/.venv/lib/python3*/site-packages",
    );
    let site = std::path::Path::new(site.trim());
    let repo = world.repo.display().to_string();
    fs::write(site.join("dep.py"), "").unwrap();
    fs::write(site.join("__editable__.one-1.pth"), format!("{repo}/src\n")).unwrap();
    fs::write(
        site.join("__editable___two_1_finder.py"),
        format!("MAPPING = {{'two': '{repo}/packages/two'}}\n"),
    )
    .unwrap();
    world.set("PATH", format!("{repo}/.venv/bin:{}", world.env["PATH"]));
    // Even where the checkout can be read.
    let project = project.key("read", json!([repo]));
    is_green_under_both(
        project,
        &format!("echo 'N = 2 ' >src/one.py; cp src/one.py packages/two/__init__.py; {MEND}"),
    );
}

#[test]
fn other_programs_in_the_checkout_are_not_dropped_in_silence() {
    let mut project = checking("true").with("bin/tool", "");
    let bin = project.world.repo.join("bin");
    project.world.on_path(&bin);
    project
        .run(MEND)
        .says("PATH goes without")
        .says("repo/bin")
        .ends("green");
}

#[test]
fn the_global_choice_of_a_version_manager_holds_without_its_secrets() {
    let mut project = checking(
        "[ \"$(node)\" = chosen ] && ! grep -rq hunter2 \"$HOME/.config\" && grep -q 'ruby 3' ~/.tool-versions",
    );
    let world = &mut project.world;
    let data = world.home.join(".local/share/mise");
    for (version, word) in [("22.0.0", "chosen"), ("23.0.0", "other")] {
        world.write(
            data.join(format!("installs/node/{version}/bin/node")),
            &format!("#!/bin/sh\necho {word}\n"),
        );
    }
    world.write(
        world.home.join(".config/mise/config.toml"),
        "[tools]\nnode = [{ version = '22.0.0', install_env = { KEY = 'hunter2' } }]\n[env]\nKEY = 'hunter2'\n",
    );
    world.write(
        world.root.join(".tool-versions"),
        "ruby 3.9.9 # above the checkout\r\n",
    );
    world
        .on_path(&data.join("shims"))
        .on_path(&installed("mise/bin"));
    world.set("MISE_OFFLINE", "1");
    world.sh("chmod +x ~/.local/share/mise/installs/node/*/bin/node && mise reshim");
    is_green_under_both(project.key("env", json!(["MISE_OFFLINE"])), MEND);
}

#[test]
fn what_a_conda_environment_set_is_kept_but_for_its_own_names() {
    let mut project = checking(
        "[ -f \"$DATA/table\" ] && [ -z \"$CONDA_PREFIX$ELSEWHERE\" ] && ! grep -rqs hunter2 \"$DATA/..\"",
    );
    let world = &mut project.world;
    let prefix = world.repo.join(".venv");
    for path in ["conda-meta/history", "bin/tool", "share/table"] {
        world.write(prefix.join(path), "");
    }
    for path in [
        "conda-meta/state",
        "etc/conda/activate.d/keys.sh",
        "bin/activate",
    ] {
        world.write(prefix.join(path), "KEY=hunter2");
    }
    world
        .on_path(&prefix.join("bin"))
        .set("CONDA_PREFIX", &prefix);
    world
        .set("DATA", prefix.join("share"))
        .set("ELSEWHERE", "/srv");
    is_green_under_both(project, MEND);
}

#[test]
fn the_ci_variable_is_shown_at_signing_and_can_be_taken_away() {
    let project = checking("[ -z \"$CI\" ]");
    project
        .run_goal("Mend it", MEND, &[])
        .says("CI=true")
        .ends("step-stalled");
    let done = project.run_goal("Mend it", MEND, &["--no-ci"]);
    assert!(!done.all().contains("CI=true"));
    done.ends("green");
}
