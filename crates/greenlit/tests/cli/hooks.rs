//! The gate on a checkout's files: asked for by a person, or by the hook of an agent that the test plays.

use greenlit_testkit::{Running, World, wait_until};
use serde_json::{Value, json};

use crate::{FIX, text, world};

const USUAL: &str = "[[close]]\nname = \"suite\"\ncmd = \"sh check.sh\"\n";
const WEAKEN: &str = "sed -i s/42/0/ check.sh";

fn with_a_close() -> World {
    let world = world();
    world.commit(&[("greenlit.toml", USUAL)]);
    world
}

fn event(world: &World, name: &str) -> String {
    json!({ "session_id": "../one", "cwd": world.repo, "hook_event_name": name }).to_string()
}

fn tell(world: &World, name: &str) -> Value {
    world
        .greenlit_given(&event(world, name), &["hook", "event", "claude"])
        .exits(0)
        .json()
}

/// Does this as the agent, and stops. Gives whether it is sent back, and what the person is told.
fn stops(world: &World, line: &str) -> (bool, String) {
    world.sh(line);
    let answer = tell(world, "Stop");
    (
        answer["decision"] == "block",
        answer["systemMessage"]
            .as_str()
            .unwrap_or_default()
            .to_owned(),
    )
}

fn turn(world: &World, line: &str) -> (bool, String) {
    assert_eq!(tell(world, "UserPromptSubmit"), json!({}));
    stops(world, line)
}

#[track_caller]
fn is((is_sent_back, words): (bool, String), expected: (bool, &str)) {
    assert!(
        is_sent_back == expected.0 && words.starts_with(&format!("greenlit: {}", expected.1)),
        "{is_sent_back} {words}"
    );
}

#[test]
fn gate_alone_judges_the_files_as_they_are_and_changes_nothing() {
    let world = with_a_close();
    world.greenlit(&["gate"]).exits(1);
    world.sh(WEAKEN);
    world
        .greenlit(&["gate", "--json"])
        .says("your files")
        .ends("needs-review");
    world.sh("git checkout -q .; echo 42 >src/new; ln -sf new src/answer; git add src/answer");
    let state =
        || world.sh("git status --porcelain; git for-each-ref; git stash list; git ls-files -s");
    let before = state();
    world.greenlit(&["gate", "--json"]).ends("green");
    assert_eq!(state(), before);
    world
        .greenlit(&["gate", "greenlit.toml", "HEAD"])
        .exits(1)
        .says("have not committed was left out");
}

#[test]
fn on_a_branch_its_commits_are_judged_too_by_the_bases_close() {
    let world = with_a_close();
    world.sh("git checkout -q -b mine; sed -i 's/sh check.sh/true/' greenlit.toml; git commit -qam loosen");
    world.greenlit(&["gate", "--json"]).ends("red");
    world.sh(&format!(
        "git checkout -q main greenlit.toml; {WEAKEN}; git commit -qam weaken"
    ));
    world.greenlit(&["gate", "--json"]).ends("needs-review");
}

#[test]
fn a_turn_that_changes_nothing_costs_nothing_and_the_persons_own_edits_are_not_the_agents() {
    let world = with_a_close();
    world.sh("sed -i s/42/7/ check.sh");
    assert_eq!(turn(&world, "true"), (false, String::new()));
    assert!(!world.state.join("slots").exists());
    is(turn(&world, "echo 7 >src/answer"), (false, "green"));
}

#[test]
fn committing_a_weakened_test_gains_nothing_and_nor_does_waiting_for_the_next_turn() {
    let world = with_a_close();
    is(
        turn(&world, &format!("{WEAKEN}; git commit -qam done")),
        (true, "needs your review"),
    );
    is(stops(&world, "true"), (false, "needs your review"));
    is(
        turn(&world, "echo more >>README"),
        (false, "needs your review"),
    );
    world.sh("git commit -qam 'I have read it'");
    is(turn(&world, "echo more >>README"), (false, "green"));
}

#[test]
fn a_red_goes_back_a_bounded_number_of_times() {
    let world = with_a_close();
    tell(&world, "UserPromptSubmit");
    for (answer, is_sent_back) in [
        ("one", true),
        ("two", true),
        ("three", true),
        ("four", false),
    ] {
        is(
            stops(&world, &format!("echo {answer} >src/answer")),
            (is_sent_back, "RED"),
        );
    }
    tell(&world, "UserPromptSubmit");
    world.sh("echo five >src/answer");
    assert!(text(&tell(&world, "Stop")["reason"]).contains("| FAIL: the answer is five"));
    is(stops(&world, FIX), (false, "green"));
}

#[test]
fn a_time_limit_or_a_kill_never_reads_as_a_pass() {
    let world = with_a_close();
    world.commit(&[(
        "check.sh",
        "grep -qx 0 src/answer || { echo begun; sleep 600; }",
    )]);
    tell(&world, "UserPromptSubmit");
    world.sh(FIX);
    let late = world
        .greenlit_given(
            &event(&world, "Stop"),
            &["hook", "event", "claude", "--within", "1"],
        )
        .exits(0)
        .json();
    assert!(
        text(&late["systemMessage"]).starts_with("greenlit: NOT JUDGED. The gate took longer"),
        "{late}"
    );
    tell(&world, "UserPromptSubmit");
    world.sh("echo 43 >src/answer; rm -r ../state/logs");
    world.write("../event", &event(&world, "Stop"));
    let line = format!(
        "exec '{}' hook event claude <../event",
        env!("CARGO_BIN_EXE_greenlit")
    );
    let running = Running::start(world.command("/bin/sh").args(["-c", &line]));
    wait_until("the check has begun", || {
        !world.sh("grep -rls begun ../state/logs || true").is_empty()
    });
    running.signal(rustix::process::Signal::KILL);
    running.wait();
    assert!(text(&tell(&world, "UserPromptSubmit")["systemMessage"]).contains("NOT JUDGED"));
    world
        .greenlit_given("{", &["hook", "event", "claude"])
        .exits(0)
        .says("NOT JUDGED");
}

#[test]
fn with_no_checks_it_says_so_and_outside_a_repository_nothing() {
    let world = world();
    is(
        turn(&world, FIX),
        (false, "NOT JUDGED. no test suite was found"),
    );
    world.sh("rm -rf .git");
    assert_eq!(turn(&world, "echo more >>README"), (false, String::new()));
}

#[test]
fn installing_twice_and_removing_leaves_the_settings_as_they_were() {
    let world = world();
    world
        .tools(&["stat"])
        .greenlit(&["hook", "install"])
        .exits(2);
    let theirs = "\u{feff}{\r\n\t\"model\": \"x\", \"hooks\": {\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"say\"}]}]}\r\n}";
    world.write("../dotfiles/claude.json", theirs);
    world.sh("mkdir ~/.claude ~/.codex ~/.gemini; chmod 640 ../dotfiles/*; ln -s \"$PWD\"/../dotfiles/* ~/.claude/settings.json");
    world.sh("echo '{ // mine' >~/.gemini/settings.json");
    world
        .greenlit(&["hook", "install"])
        .exits(2)
        .says(".gemini/settings.json")
        .says("comments");
    world.greenlit(&["hook", "remove"]).exits(0);
    world.sh(": >~/.gemini/settings.json");
    let state = || {
        world.sh("cd; ls -A .claude .codex .gemini; stat -Lc %a .claude/*; readlink .claude/*; cat .claude/* .gemini/*")
    };
    let before = state();
    for _ in 0..2 {
        world.greenlit(&["hook", "install"]).exits(0).says("/hooks");
    }
    let read =
        |file: &str| serde_json::from_str::<Value>(&world.sh(&format!("cat ~/{file}"))).unwrap();
    assert_eq!(
        read(".claude/settings.json")["hooks"]["Stop"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(
        read(".gemini/settings.json")["hooks"]["AfterAgent"][0]["hooks"][0]["timeout"],
        3_600_000
    );
    world.greenlit(&["hook", "remove"]).exits(0);
    assert_eq!(state(), before);

    world.greenlit(&["hook", "install", "claude"]).exits(0);
    world.sh("sed -i 's/\"x\"/\"y\"/' ../dotfiles/*");
    world.greenlit(&["hook", "remove"]).exits(0);
    let mut expected: Value = serde_json::from_str(&theirs[3..]).unwrap();
    expected["model"] = "y".into();
    assert_eq!(read(".claude/settings.json"), expected);
}

#[test]
fn only_the_persons_edit_or_commit_of_the_doubted_files_takes_them() {
    let world = with_a_close();
    is(
        turn(&world, &format!("{WEAKEN}; echo more >>README")),
        (true, "needs your review"),
    );
    stops(&world, "true");
    world.sh("echo mine >>README; git commit -qm mine README");
    is(
        turn(&world, "echo more >>README"),
        (false, "needs your review"),
    );
    world.sh("echo '# Right.' >>check.sh");
    is(turn(&world, "echo more >>README"), (false, "green"));
}

#[test]
fn where_the_agent_has_gone_changes_neither_the_checks_nor_the_checkout() {
    let world = with_a_close();
    world.commit(&[(
        "docs/greenlit.toml",
        &USUAL.replace("sh check.sh", "test -d docs"),
    )]);
    world.sh("git worktree add -q ../other");
    let elsewhere = world.root.join("other");
    let cases = [
        (world.repo.join("docs"), "one", "RED"),
        (world.root.clone(), "two", "RED"),
        (elsewhere, "two", "other was looked at"),
    ];
    tell(&world, "UserPromptSubmit");
    for (cwd, answer, words) in cases {
        world.write("src/answer", answer);
        let event = json!({ "session_id": "../one", "cwd": cwd, "hook_event_name": "Stop" });
        world
            .greenlit_given(&event.to_string(), &["hook", "event", "claude"])
            .says(words);
    }
}

#[test]
fn a_turn_that_only_checks_out_older_work_is_not_blamed_for_it_and_what_is_left_out_is_named() {
    let world = with_a_close();
    world.sh(&format!("git checkout -q -b theirs; {WEAKEN}; GIT_COMMITTER_DATE=2020-01-01T00:00:00 git commit -qam theirs; git checkout -q main"));
    is(
        turn(&world, "git checkout -q theirs"),
        (false, "NOT JUDGED"),
    );
    let (_, words) = turn(&world, "echo more >>README; echo KEY=1 >.env");
    assert!(
        words.starts_with("greenlit: green") && words.contains("left out: .env"),
        "{words}"
    );
}
