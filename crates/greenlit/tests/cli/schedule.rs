//! Registered jobs, their one pull request, and the caps. A month on a fake clock is among the outside tests.

use greenlit_testkit::board::{Board, plain};
use greenlit_testkit::crew::Crew;
use greenlit_testkit::forge::{Fault, Hosted};
use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::{World, overlaid, text, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

const WAITING: &str =
    r#"sh -c 'until [ -e "$0" ]; do sleep 0.1; done' "$LATCH/a"; cp wanted src/version"#;
const TICK: [&str; 4] = ["tick", "--stagger", "0", "--json"];

/// Its `prepare` copies `wanted` to `src/version`, as an update of dependencies would.
fn updating(more: Value) -> Value {
    overlaid(
        json!({ "prepare": "cp wanted src/version", "cadence": { "unit": "day", "every": 1 } }),
        more,
    )
}

fn registered(hosted: Option<Hosted>, more: Value) -> Board {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), hosted);
    board.push("main", "echo 1 >wanted");
    board.set_job(updating(more));
    board
        .greenlit(&["job", "add", board.job_path(), "--yes"])
        .exits(0)
        .says("every day");
    board
}

/// As if a day had passed.
fn make_due(world: &World) {
    let sql = "UPDATE schedule SET body = json_set(body, '$.served', NULL, '$.retry', NULL)";
    rusqlite::Connection::open(world.state.join("tasks.db"))
        .unwrap()
        .execute(sql, [])
        .unwrap();
}

#[track_caller]
fn visit(world: &World, end: &str) -> Value {
    make_due(world);
    let done = world.greenlit(&TICK);
    assert_eq!(done.json()[0]["end"], end, "{}", done.all());
    done.json()[0].clone()
}

fn routine(world: &World) -> Value {
    world.greenlit(&["job", "list", "--json"]).exits(0).json()[0].clone()
}

fn branch(board: &Board) -> String {
    text(&board.status(text(&routine(board)["task"]))["branch"]).to_owned()
}

#[test]
fn a_green_opens_one_pull_request_and_later_ones_update_it_under_a_persons_commits() {
    for hosted in [None, Some(Hosted::github())] {
        let board = registered(hosted, json!({}));
        assert_eq!(board.greenlit(&TICK).exits(0).json()[0]["end"], "proposed");
        assert_eq!(board.greenlit(&TICK).exits(0).json(), json!([]));
        let branch = &branch(&board);
        board.push(branch, "echo mine >src/by-hand");
        let theirs = board.tip(branch);
        visit(&board, "quiet");
        assert_eq!(board.tip(branch), theirs);
        for version in ["2", "3"] {
            board.push("main", &format!("echo {version} >wanted"));
            assert!(text(&visit(&board, "proposed")["what"]).contains("updated"));
            assert_eq!(
                [
                    board.file(branch, "src/version"),
                    board.file(branch, "src/by-hand")
                ],
                [version, "mine"]
            );
        }
        board.sh(&format!(
            "git merge-base --is-ancestor {theirs} {}",
            board.tip(branch)
        ));
        assert!(board.hosted.iter().all(|forge| forge.pulls().len() == 1));
        assert_eq!(board.told(), "null schedule, null schedule, null schedule");

        board
            .task(&["status", text(&routine(&board)["task"]), "--diff"])
            .exits(0);
        board
            .task(&["approve", text(&routine(&board)["task"])])
            .is("completed");
        assert_eq!(visit(&board, "quiet")["outcome"], "already-green");
        assert_eq!(board.greenlit(&["inbox", "--json"]).json(), json!([]));
    }
}

#[test]
fn a_pull_request_is_left_alone_where_a_persons_commits_conflict_or_turn_it_red() {
    for (line, why) in [
        (
            "echo mine >src/version",
            "conflicts with a person's commits",
        ),
        ("echo bad >src/by-hand", "`suite` fails"),
    ] {
        let board = registered(None, json!({}));
        visit(&board, "proposed");
        board.push(&branch(&board), line);
        board.push("main", "echo 2 >wanted");
        let theirs = board.tip(&branch(&board));
        assert!(text(&visit(&board, "held")["what"]).contains(why));
        assert_eq!(
            [(); 2].map(|()| visit(&board, "held")["isPaused"] == true),
            [false, true]
        );
        assert_eq!(board.tip(&branch(&board)), theirs);
    }
}

#[test]
fn a_closed_pull_request_is_not_reopened_and_withdraws_what_its_run_taught() {
    let worker = json!([
        "sh",
        "-c",
        "cp wanted src/version; echo 'GREENLIT_RULE: Copy it.'"
    ]);
    let close = json!([{ "name": "same", "cmd": "grep -qxf wanted src/version" }]);
    let board = registered(
        Some(Hosted::github()),
        json!({ "prepare": null, "command": worker, "close": close }),
    );
    visit(&board, "proposed");
    board.greenlit(&["playbook", "fix"]).says("Copy it.");
    board.forge().close_by_hand(1);
    board.push("main", "echo other >src/other");
    assert!(text(&visit(&board, "quiet")["what"]).contains("not proposed again"));
    board.greenlit(&["playbook", "fix"]).says("learned nothing");
    board.push("main", "echo 2 >wanted");
    visit(&board, "proposed");
    assert_eq!(
        board
            .forge()
            .pulls()
            .iter()
            .map(|pull| text(&pull["state"]).to_owned())
            .collect::<Vec<_>>(),
        ["closed", "open"]
    );
    board.forge().close_by_hand(2);
    board.push("main", "echo 1 >wanted");
    visit(&board, "quiet");
}

#[test]
fn repositories_are_registered_by_address_cloned_and_told_in_one_digest() {
    let mut board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    board.commit(&[("wanted", "1\n")]);
    let forges = [Hosted::github(), Hosted::gitlab()];
    board.set_job(updating(json!({})));
    for forge in &forges {
        board.sh(&format!("git push -q {} main", forge.push_url()));
    }
    board.repo = board.home.clone();
    board.write(
        "repos.txt",
        &format!("\u{feff}# Ours\r\n\r\n{}\r\n", forges[0].url()),
    );
    let add = |forge: &Hosted, more: &[&str]| {
        board.greenlit_given(
            &forge.token(),
            &[
                &[
                    "job",
                    "add",
                    board.job_path(),
                    "--login",
                    "--kind",
                    forge.kind(),
                ],
                more,
            ]
            .concat(),
        )
    };
    add(
        &forges[0],
        &["--repos", "repos.txt", "--repo", &forges[1].url(), "--yes"],
    )
    .exits(2)
    .says("several hosts");
    add(&forges[0], &["--repos", "repos.txt"])
        .exits(2)
        .says("not signed");
    add(&forges[0], &["--repos", "repos.txt", "--yes"]).exits(0);
    add(&forges[1], &["--repo", &forges[1].url(), "--yes"]).exits(0);
    board.greenlit(&["tick", "--stagger", "1"]).exits(0);
    let started = |run: &Value| text(&run["started"]).parse::<jiff::Timestamp>().unwrap();
    let runs = board.greenlit(&["runs", "--all", "--json"]).json();
    assert!(
        started(&runs[0])
            .duration_since(started(&runs[1]))
            .as_secs()
            >= 1
    );
    let [digest] = &board.digests()[..] else {
        panic!("{}", board.told())
    };
    assert!(
        digest["whatLanded"].as_array().unwrap().len() == 2
            && forges.iter().all(|forge| forge.pulls().len() == 1)
    );
    assert_eq!(board.records_holding(&forges[0].token()), "");

    board.set_job(updating(json!({ "budgetUsd": 2 })));
    assert!(text(&visit(&board, "failed")["what"]).contains("greenlit job add"));
    board
        .greenlit(&["job", "add", board.job_path(), "--yes"])
        .exits(0);
    make_due(&board);
    board.greenlit(&TICK).exits(0);
    board
        .greenlit(&["playbook", "fix", "--repo", &forges[1].url()])
        .exits(0);
    assert_eq!(
        board
            .greenlit(&["job", "remove", "fix", "--repo", &forges[0].url(), "--json"])
            .json()[0]["repo"],
        forges[1].url()
    );
}

#[test]
fn a_clone_with_a_green_that_can_be_accepted_outlasts_its_job() {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), Some(Hosted::github()));
    let forge = board.forge();
    board.push("main", "echo 1 >wanted");
    board.set_job(updating(json!({})));
    let add = [
        "job",
        "add",
        board.job_path(),
        "--login",
        "--kind",
        forge.kind(),
        "--repo",
        &forge.url(),
        "--yes",
    ];
    board.greenlit_given(&forge.token(), &add).exits(0);
    visit(&board, "proposed");
    let run = board.greenlit(&["runs", "--all", "--json"]).json()[0].clone();
    let task = board
        .greenlit(&["show", text(&run["run"]), "--json"])
        .json()["decision"]["task"]
        .clone();
    let cancel = ["task", "cancel", text(&task), "-m", "No"];
    greenlit_testkit::Running::start(board.binary().current_dir(text(&run["repo"])).args(cancel))
        .wait()
        .exits(0);
    board.greenlit(&["job", "remove", "fix"]).exits(0);
    board.sh(&format!(
        "git -C '{}' cat-file -e {}",
        text(&run["repo"]),
        text(&run["commit"])
    ));
}

#[test]
fn an_idle_queue_and_an_already_green_job_make_no_model_call() {
    let model = Model::start([Reply::say("Hello.")]);
    let worker = json!({ "prepare": null, "provider": "openai-api", "command": null, "baseUrl": model.url() });
    let board = registered(None, worker);
    assert_eq!(visit(&board, "quiet")["outcome"], "already-green");
    board.greenlit(&TICK).exits(0);
    assert!(model.requests().is_empty() && board.digests().is_empty());
}

#[test]
fn a_job_that_keeps_failing_pauses_itself_and_says_so() {
    let board = registered(None, json!({ "prepare": "echo bad >src/version" }));
    assert_eq!(
        [(); 3].map(|()| visit(&board, "failed")["isPaused"] == true),
        [false, false, true]
    );
    make_due(&board);
    assert_eq!(board.greenlit(&TICK).exits(0).json(), json!([]));
    assert!(
        text(&board.digests()[2]["whatHalted"]).contains("paused itself")
            && board.digests().len() == 3
    );
    board
        .greenlit(&["inbox"])
        .says("3 times in a row")
        .says("greenlit job resume fix");
    board.greenlit(&["job", "resume", "fix"]).exits(0);
    assert_eq!(visit(&board, "failed")["isPaused"], false);
    board
        .greenlit(&["job", "pause", board.job_path()])
        .exits(0)
        .says("paused");
    board
        .greenlit(&["job", "add", board.job_path()])
        .exits(0)
        .says("paused");
}

#[test]
fn a_failed_turn_leaves_the_inbox_once_a_later_one_has_gone_well() {
    let board = registered(None, json!({}));
    board.push("main", "echo bad >wanted");
    let failed = visit(&board, "failed");
    let id = text(&failed["run"]);
    let is_listed = || {
        board
            .greenlit(&["inbox"])
            .exits(0)
            .stdout
            .contains(&format!("run {id} "))
    };
    for again in [&["resume", "fix"][..], &["add", board.job_path()]] {
        board.greenlit(&[&["job"], again].concat()).exits(0);
        assert!(is_listed(), "{again:?}");
    }
    board.push("main", "echo 2 >wanted");
    visit(&board, "proposed");
    assert!(!is_listed());
    board.greenlit(&["runs"]).says(id);
}

#[test]
fn a_forge_that_is_down_costs_neither_the_turn_nor_a_second_run() {
    let board = registered(Some(Hosted::github()), json!({}));
    (0..12).for_each(|_| {
        board
            .forge()
            .inject("POST", "/pulls", Fault::answer(503, &[], json!({})))
    });
    let first = visit(&board, "postponed");
    assert_eq!(board.greenlit(&TICK).json(), json!([]));
    while routine(&board)["run"].is_string() {
        make_due(&board);
        assert_eq!(
            board.greenlit(&TICK).exits(0).json()[0]["run"],
            first["run"]
        );
    }
    assert_eq!((board.forge().pulls().len(), board.digests().len()), (1, 1));
}

#[test]
fn a_job_never_overlaps_itself_and_a_stopped_scheduler_goes_on_with_the_same_run() {
    for signal in [Signal::TERM, Signal::KILL] {
        let board = registered(None, json!({ "prepare": WAITING }));
        let serving = board.start(&["serve", "--stagger", "0"]);
        board.wait_for_workers(&["a"]);
        make_due(&board);
        assert_eq!(board.greenlit(&TICK).exits(0).json(), json!([]));
        serving.signal(signal);
        serving.wait();
        wait_until("its processes are gone", || !board.is_working("a"));
        board.release(&["a"]);
        let serving = board.start(&["serve"]);
        wait_until("the digest has come", || !board.digests().is_empty());
        serving.signal(Signal::INT);
        serving.wait().exits(0).says("green, and opened");
        assert_eq!(
            board
                .greenlit(&["runs", "--json"])
                .json()
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
}

#[test]
fn the_caps_hold_across_runs_at_once_and_what_they_skipped_goes_first() {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    for name in ["a", "b", "c"] {
        let close = json!([{ "name": "made", "cmd": format!("test -e src/{name}") }]);
        let worker = json!(["sh", "-c", format!("touch src/{name}")]);
        board.write_job(Crew::job(updating(
            json!({ "job": name, "prepare": null, "close": close, "command": worker }),
        )));
        board.sh(&format!("mv ../job/job.json ../job/{name}.json"));
        board
            .greenlit(&["job", "add", &format!("../job/{name}.json"), "--yes"])
            .exits(0);
    }
    let ends = |cap: &str| {
        board.greenlit(&["budget", "set", "--daily", cap]).exits(0);
        make_due(&board);
        let visits = board
            .greenlit(&[&TICK[..], &["--parallel", "3"]].concat())
            .exits(0)
            .json();
        visits
            .as_array()
            .unwrap()
            .iter()
            .map(|visit| format!("{} {}", text(&visit["job"]), text(&visit["end"])))
            .collect::<Vec<_>>()
    };
    assert_eq!(ends("2.5"), ["a proposed", "b proposed", "c skipped"]);
    assert_eq!(ends("3"), ["c proposed", "a skipped", "b skipped"]);
    assert_eq!(ends("3"), ["c skipped"], "the others have been told of");
    board
        .greenlit(&["run", "../job/a.json", "--json"])
        .says("$0.00 is left of the daily cap of $3.00")
        .ends("cap-halt");
    board
        .greenlit(&["budget", "set", "--daily", "none"])
        .exits(0);
    board.greenlit(&["run", "../job/a.json"]).exits(0);
    assert_eq!(
        board
            .greenlit(&["budget", "set", "--monthly", "$4", "--json"])
            .json()["monthly"],
        json!({ "capUsd": 4.0, "usedUsd": 4.0 })
    );
}

#[test]
fn a_tick_advances_a_project_and_syncs_a_ladder() {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    board.sh("git branch staging; git branch prod");
    board
        .greenlit(&["sign", board.job_path(), "--yes"])
        .exits(0);
    board
        .greenlit(&[
            "ladder",
            "set",
            "main",
            "staging",
            "prod",
            "--job",
            board.job_path(),
        ])
        .exits(0);
    board.push("prod", "echo hot >src/hotfix");
    board.sign_plan("autoAdvance: 2h", &[&[plain("a", &[])], &[plain("b", &[])]]);
    board.greenlit(&TICK).exits(0);
    assert_eq!(
        (board.file("staging", "src/hotfix"), board.told()),
        ("hot".into(), String::new())
    );
    board.project(&["run"]).exits(0);
    board.greenlit(&TICK).exits(0);
    assert_eq!(board.told(), "1 complete");
    let sql = "UPDATE projects SET body = json_set(body, '$.roundEnded', '2020-01-01T00:00:00Z')";
    rusqlite::Connection::open(board.state.join("tasks.db"))
        .unwrap()
        .execute(sql, [])
        .unwrap();
    board.greenlit(&TICK).exits(0).says("project p goes on");
    assert_eq!(board.told(), "1 complete, 2 complete");
    assert!(!board.greenlit(&TICK).exits(0).all().contains("project p"));
}

#[test]
fn neither_adding_a_job_anew_nor_a_merge_during_its_run_gives_a_second_pull_request() {
    let board = registered(None, json!({ "prepare": WAITING }));
    board.release(&["a"]);
    visit(&board, "proposed");
    board
        .greenlit(&["job", "remove", "fix"])
        .exits(0)
        .says("No job is registered");
    assert_eq!(board.greenlit(&TICK).json(), json!([]));
    board.greenlit(&["job", "add", board.job_path()]).exits(0);
    visit(&board, "quiet");

    board.sh("rm ../latch/a");
    make_due(&board);
    let ticking = board.start(&TICK);
    board.wait_for_workers(&["a"]);
    board
        .task(&["approve", text(&routine(&board)["task"])])
        .is("completed");
    board.release(&["a"]);
    ticking.wait().exits(0).says("merged while it ran");
    assert_eq!(
        board
            .task(&["list", "--all"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn the_same_prepared_change_is_not_given_to_a_worker_twice() {
    let board = registered(
        None,
        json!({ "prepare": "echo bad >src/version", "command": ["sh", "-c", "echo good >src/version"] }),
    );
    assert_eq!(visit(&board, "proposed")["cost"]["usd"], Value::Null);
    let again = visit(&board, "quiet");
    assert_eq!(
        (text(&again["outcome"]), &again["cost"]["usd"]),
        ("green", &json!(0.0))
    );
    board.push("main", "echo other >src/other");
    assert_eq!(visit(&board, "quiet")["cost"]["usd"], Value::Null);
}

#[test]
fn a_pull_request_that_the_forge_refuses_is_a_failure_and_the_next_green_tries_again() {
    let board = registered(Some(Hosted::github()), json!({}));
    board.forge().inject(
        "POST",
        "/pulls",
        Fault::answer(422, &[], json!({ "message": "Not today" })),
    );
    assert!(text(&visit(&board, "failed")["what"]).contains("Not today"));
    board.greenlit(&["inbox"]).says("Its last turn in");
    visit(&board, "proposed");
    assert_eq!(board.forge().pulls().len(), 1);
}

#[test]
fn a_job_that_cannot_be_scheduled_is_refused() {
    let world = crate::world();
    for (cadence, why) in [
        (Value::Null, "has no `cadence`"),
        (
            json!({ "cron": "0 3 * * *", "tz": "Mars/Olympus" }),
            "not a time zone",
        ),
        (json!({ "cron": "0 0 30 2 *" }), "never comes"),
    ] {
        world.write_job(crate::job("true", json!({ "cadence": cadence })));
        world
            .greenlit(&["job", "add", world.job_path(), "--yes"])
            .exits(2)
            .says(why);
    }
    world
        .greenlit(&["job", "remove", "fix"])
        .exits(2)
        .says("is registered");
    assert_eq!(world.greenlit(&TICK).exits(0).json(), json!([]));
}
