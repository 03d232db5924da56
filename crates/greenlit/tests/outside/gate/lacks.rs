//! A broken environment is named before any turn, with the option that mends it. A failing test that
//! only looks like one goes to the worker.

use std::net::TcpListener;

use super::{Project, table, unittest};

/// One of its tests also runs this line.
fn needing(line: &str) -> Project {
    let test = format!(
        "import os, socket, subprocess, unittest\nclass Own(unittest.TestCase):\n    def test_it(self):\n        {line}\n"
    );
    unittest().with("tests/test_own.py", &test)
}

#[track_caller]
fn stops(project: &Project, cause: &str, option: &str) {
    let run = project
        .run("fix")
        .says(cause)
        .says(option)
        .ends("close-red");
    assert_eq!(run["attempts"], 0);
}

#[track_caller]
fn is_mended_by(project: &Project, cause: &str, option: [&str; 2]) {
    stops(project, cause, option[0]);
    project
        .run_goal("Make the tests pass", "fix", &option)
        .ends("green");
}

table! {
    a_module: stops(&needing("import yamlet.loader"), "lacks `yamlet`", "--setup");
    a_program: stops(&needing("subprocess.run(['pandoc'])"), "lacks the program `pandoc`", "--setup");
    a_program_in_a_shell: stops(&needing("assert os.system('cargo build') == 0"), "lacks the program `cargo`", "rustup");
    a_database: stops(&needing("socket.create_connection(('127.0.0.1', 5432))"), "port 5432, PostgreSQL's", "[[service]]");
    a_folder_to_write_in: stops(&needing("open('/usr/lock', 'w')"), "may not write to /usr/lock", "$TMPDIR");
    a_branch: stops(&needing("subprocess.check_call(['git', 'diff', 'origin/main...HEAD'])"), "`origin/main`", "git fetch origin main");

    a_submodule: {
        let project = needing("open('data/table.csv')");
        project.world.sh("mkdir data && git update-index --add --cacheinfo \"160000,$(git rev-parse HEAD),data\" && git commit -qm data");
        stops(&project, "the submodule data", "git submodule update")
    };

    a_module_that_the_goal_asks_for:
        needing("import yamlet").key("goal", "Write yamlet, and mend half".into()).run("fix; touch src/yamlet.py").ends("green");
    a_module_that_a_test_is_named_after:
        needing("import own").run("fix; touch src/own.py").ends("green");
    a_part_of_the_projects_own_package:
        needing("import parts.new").with("src/parts/old.py", "").run("fix; touch src/parts/new.py").ends("green");
    an_import_that_the_goal_is_to_mend:
        needing("import settings").with("src/settings.py", "import ConfigParser\n").key("goal", "Port it to Python 3".into())
            .run("fix; sed -i s/ConfigParser/configparser/ src/settings.py").ends("green");
    an_outage_that_a_test_makes_up:
        needing("import halves; assert halves.half(2) == 1, OSError('Network is unreachable')").run("fix").ends("green");
    an_output_of_which_the_checkout_has_an_old_one: {
        let project = needing("import report; open('vendor/report.txt').close()")
            .with("src/report.py", "import os\nos.makedirs('vendor', exist_ok=True)\nopen('vendor/reprot.txt', 'w').close()\n");
        project.world.write(project.world.repo.join("vendor/report.txt"), "");
        project.run("fix; sed -i s/reprot/report/ src/report.py").ends("green")
    };
    a_file_that_nobody_has:
        needing("open('table.csv').close()").run("fix; touch table.csv").ends("green");
}

#[test]
fn a_registry_is_named_however_much_setup_prints_after_that() {
    let setup = "echo 'java.net.UnknownHostException: mirror.test'; seq 500; exit 1";
    let done = unittest().key("setup", setup.into()).run("fix");
    done.says("could not reach a host:\n  java.net.UnknownHostException: mirror.test")
        .ends("setup-red");
}

#[test]
fn a_runner_that_finds_no_tests_stops_the_run_whatever_the_build_warned_of() {
    let cmd = "echo 'a.c:1:2: warning: unused'; echo 'No tests were found!!!'; exit 8";
    stops(
        &unittest().cmd(cmd),
        "grades nothing",
        "No tests were found",
    );
}

#[test]
fn an_ignored_file() {
    let project = needing("open('vendor/table.csv').close()");
    project
        .world
        .write(project.world.repo.join("vendor/table.csv"), "");
    is_mended_by(
        &project,
        "your checkout has and git does not",
        ["--carry", "vendor/table.csv"],
    );
}

#[test]
fn a_file_beside_the_checkout() {
    let project = needing("open('../data/table.csv').close()");
    project
        .world
        .write(project.world.root.join("data/table.csv"), "");
    is_mended_by(&project, "beside the workspace", ["--read", "../data"]);
}

#[test]
fn a_file_elsewhere_under_each_sandbox() {
    let project = unittest();
    let file = project.world.home.join("table.csv");
    project.world.write(&file, "");
    let project = project.with(
        "tests/test_own.py",
        &format!("open('{}').close()\n", file.display()),
    );
    is_mended_by(
        &project,
        "outside the repository",
        ["--read", file.to_str().unwrap()],
    );
    project
        .world
        .run_under("landlock")
        .says("--read")
        .ends("close-red");
}

#[test]
fn a_server_on_the_machine() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    let project = needing(&format!(
        "socket.create_connection(('127.0.0.1', {port})).close()"
    ));
    is_mended_by(
        &project,
        &format!("--host-port {port}"),
        ["--host-port", &port],
    );
}

#[test]
fn a_server_that_the_project_should_have_started() {
    let project = needing("import server; own = server.start(); socket.create_connection(('127.0.0.1', 8123)).close()")
        .with("src/server.py", "import socket\ndef start():\n    return socket.create_server(('127.0.0.1', 8100 + 22))\n");
    let run = project.run("fix; sed -i s/22/23/ src/server.py").json();
    assert_eq!(run["attempts"], 1);
}

#[test]
fn a_missing_program_is_named_at_signing_with_how_to_get_it() {
    let project = unittest().with("go.mod", "module a\n");
    let goal = ["run", "Mend it", "--command", "sh"];
    project
        .world
        .greenlit(&goal)
        .says("`go` is not on PATH. To get it, install Go")
        .exits(2);
}
