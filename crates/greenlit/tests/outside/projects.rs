//! A whole night's project, with every mishap in it, undisturbed and then killed again and again.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use greenlit_testkit::board::{Board, item, plain, waiting};
use greenlit_testkit::forge::Hosted;
use greenlit_testkit::{Done, processes_with, text, wait_until};
use rustix::process::Signal;
use serde_json::json;

const KILLS: usize = 20;
const STUCK: Duration = Duration::from_mins(3);
const SEED: u64 = 7;
const ENDING: &str = "complete: tokens merged, errors merged, one merged, two merged | \
    partially-complete: never failed, hangs failed, lexer merged, left merged | \
    complete: grammar merged, docs merged, tested merged, last merged";

fn signed(hosted: Option<Hosted>) -> Board {
    let board = Board::new(env!("CARGO_BIN_EXE_greenlit"), hosted);
    board.set_job(json!({ "maxSilenceMs": 4000 }));
    let test = "echo ok >src/tested; echo 'grep -q ok src/tested' >tests/tested.sh";
    let rounds: &[&[String]] = &[
        &[
            plain("tokens", &["check: `grep -q ok src/tokens`"]),
            item("errors", "cp src/tokens src/errors", &["after: tokens"]),
            item("one", "echo first one >src/list", &[]),
            item("two", "echo first two >src/list", &[]),
        ],
        &[
            item("never", "echo bad >src/never", &[]),
            waiting("hangs"),
            plain("lexer", &[]),
            plain("left", &[]),
        ],
        &[
            item("grammar", "cp src/errors src/grammar", &["after: errors"]),
            plain("docs", &[]),
            item("tested", test, &["check: `sh tests/tested.sh`"]),
            plain("last", &["after: grammar, docs"]),
        ],
    ];
    board.sign_plan("parallel: 3\nonPartial: continue", rounds);
    board
}

fn has_ended_well(board: &Board, done: Done) {
    let project = done.stands(1, ENDING);
    assert_eq!(project["taskStatus"], "awaiting_owner");
    assert_eq!(
        board.sources(),
        "docs errors grammar last left lexer list tested tokens"
    );
    assert_eq!(
        board
            .file("greenlit/project/p", "src/list")
            .lines()
            .collect::<BTreeSet<_>>(),
        ["first one", "first two"].into()
    );
    assert_eq!(
        board.file("greenlit/project/p", "src/list").lines().count(),
        2
    );

    // The branch is the ten merges, each once, and nothing else.
    let main = board.tip("main");
    let tip = board.tip("greenlit/project/p");
    let line = board.sh(&format!("git rev-list --first-parent {main}..{tip} | sort"));
    let items = project["rounds"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|round| round["items"].as_array().unwrap());
    let merges: BTreeSet<&str> = items.filter_map(|item| item["commit"].as_str()).collect();
    assert_eq!(
        (merges.len(), line.lines().collect::<Vec<_>>()),
        (10, merges.iter().copied().collect())
    );
    assert_eq!(board.sh("git status --porcelain; git rev-parse HEAD"), main);
    if let Some(pulls) = board.hosted.as_ref().map(Hosted::pulls) {
        let open: Vec<_> = pulls
            .iter()
            .filter(|pull| pull["state"] == "open")
            .map(|pull| [text(&pull["head"]), text(&pull["base"])])
            .collect();
        assert_eq!(
            (open, pulls.len()),
            (vec![["greenlit/project/p", "main"]], 1)
        );
    }

    // One that was cut off on its way arrives again, with the same key.
    let mut digests = board.digests();
    digests.dedup_by_key(|digest| digest["key"].clone());
    let told: Vec<_> = digests
        .iter()
        .map(|digest| format!("{} {}", digest["round"], text(&digest["kind"])))
        .collect();
    assert_eq!(told, ["1 complete", "2 partially-complete", "3 complete"]);
    assert_eq!(processes_with(board.root.to_str().unwrap()), 0);

    board
        .task(&["approve", text(&project["task"])])
        .is("completed");
    board.greenlit(&["verify", &board.tip("main")]).exits(0);
}

#[test]
fn twelve_items_reach_a_root_pull_request_with_one_digest_a_round() {
    for hosted in [None, Some(Hosted::gitea())] {
        let board = signed(hosted);
        has_ended_well(&board, board.project(&["run", &board.plan]));
        assert_eq!(board.digests().len(), 3);
        let history = |id| board.task_of(id)["history"].to_string();
        assert!((history("one") + &history("two")).contains("conflict"));
    }
}

/// Each kill comes a random moment after a random one of the night's changes of state, so that they
/// fall all through it.
fn killed_again_and_again(hosted: Option<Hosted>, seed: u64) {
    let board = signed(hosted);
    let mut random = fastrand::Rng::with_seed(seed);
    let store = rusqlite::Connection::open(board.state.join("tasks.db")).unwrap();
    let sql = "SELECT count(*) FROM tasks, json_each(body, '$.history') WHERE value ->> 'cause' IN \
        ('verify', 'open-pr', 'pass', 'documented', 'complete', 'submit-root')";
    let steps = || {
        store
            .query_row(sql, [], |row| row.get::<_, u32>(0))
            .unwrap()
    };
    let mut points: Vec<u32> = (0..KILLS).map(|_| random.u32(0..=48)).collect();
    points.sort_unstable();
    for point in points {
        let mut running = board.start_project(&["run"]);
        let began = Instant::now();
        wait_until("the next point is reached", || {
            steps() >= point || running.has_ended() || began.elapsed() > STUCK
        });
        if began.elapsed() > STUCK {
            running.signal(Signal::KILL);
            let calls = board
                .hosted
                .iter()
                .flat_map(Hosted::exchanges)
                .rev()
                .take(12)
                .map(|call| call.path)
                .collect::<Vec<_>>();
            panic!(
                "it is stuck before point {point}\n{}\n{}\n{calls:?}",
                running.wait().all(),
                board.standing()
            );
        }
        std::thread::sleep(Duration::from_millis(random.u64(0..150)));
        assert!(
            !running.has_ended(),
            "it ended before point {point}\n{}",
            running.wait().all()
        );
        running.signal(Signal::KILL);
        running.wait();
        wait_until("its processes have gone", || {
            processes_with(board.root.to_str().unwrap()) == 0
        });
    }
    has_ended_well(&board, board.project(&["run"]));
}

#[test]
fn twenty_kills_lose_nothing_and_repeat_nothing() {
    let seed = std::env::var("KILL_SEED").map_or(SEED, |seed| seed.parse().unwrap());
    killed_again_and_again(None, seed);
    killed_again_and_again(Some(Hosted::gitea()), seed + 1);
}
