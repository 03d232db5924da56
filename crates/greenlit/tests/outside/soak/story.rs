//! One piece of work, and a person who does whatever its state calls for next.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use greenlit_testkit::board::{Board, item};
use greenlit_testkit::forge::Hosted;
use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::text;
use serde_json::{Value, json};

use super::user::{OwnCommit, SIDE_JOB};

/// The close reads only what this has built, so a gate that kept the seed's build would pass
/// anything.
pub const SETUP: &str = "mkdir -p build; cat src/* >build/all";
pub const IS_SOUND: &str = "test -s build/all && ! grep bad build/all";
/// An ignored file of the person's, which is in their checkout throughout.
pub const OWN_FILE: &str = "notes.local";
pub const MODEL_KEY: &str = "model-key-5f1c09aa";
const ITEMS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Run,
    Task,
    Project,
}

impl Kind {
    /// A run is already green unless its close asks for the work.
    pub fn close(self) -> &'static str {
        if self == Self::Run {
            "test -e src/a && test -s build/all && ! grep bad build/all"
        } else {
            IS_SOUND
        }
    }
}

/// The model's side.
#[derive(Default)]
pub struct Provider {
    /// In place of its next answers.
    pub faults: VecDeque<Reply>,
    pub answered: u32,
}

pub struct Story {
    pub kind: Kind,
    pub board: Board,
    pub provider: Arc<Mutex<Provider>>,
    pub random: RefCell<Rng>,
    /// Of each run. A task and a project have twice that, and the day three times.
    pub budget: f64,
    pub task: String,
    /// The commits that were said to be accepted or merged, each with its branch.
    pub delivered: BTreeSet<(String, String)>,
    /// The commits that have passed in a fresh clone, each with its close.
    pub proven: BTreeSet<(String, &'static str)>,
    pub own_commits: Vec<OwnCommit>,
    /// The store has been deleted, and with it the task or the project.
    pub is_lost: bool,
    /// What has happened, for a failure to show.
    pub log: Vec<String>,
    _model: Model,
}

/// One time in four it writes something that is wrong. It always says that it is done.
fn model(seed: u64, provider: Arc<Mutex<Provider>>) -> Model {
    let mut random = Rng::with_seed(seed);
    Model::answering(move |call| {
        let provider = &mut *provider.lock().unwrap();
        if let Some(fault) = provider.faults.pop_front() {
            return fault;
        }
        provider.answered += 1;
        let item = ITEMS
            .into_iter()
            .find(|item| call.mentions(&format!("Write src/{item}.")))
            .unwrap_or("a");
        let content = format!(
            "{} {}\n",
            if random.u8(..4) == 0 { "bad" } else { "ok" },
            provider.answered
        );
        match call.mentions("tool_result") {
            true => Reply::say("Done."),
            false => Reply::tool(
                "write",
                json!({ "path": format!("src/{item}"), "content": content }),
            ),
        }
    })
}

impl Story {
    pub fn new(seed: u64, kind: Kind) -> Self {
        let binary = std::env::var("SOAK_BINARY").unwrap_or(env!("CARGO_BIN_EXE_greenlit").into());
        let mut random = Rng::with_seed(seed);
        let provider = Arc::default();
        let mut board = Board::new(
            &binary,
            (kind != Kind::Run && random.u8(..3) > 0).then(Hosted::github),
        );
        board
            .set("ANTHROPIC_API_KEY", MODEL_KEY)
            .tools(&["mount", "umount", "faketime"]);
        // The state folder and the repository share a small disk.
        board.sh(
            "cd ..; mkdir disk; mount -t tmpfs -o size=24m small disk; cp -a repo state disk
            mount --bind disk/repo repo; mount --bind disk/state state",
        );
        // Two calls that are never answered use up the small budget.
        let model = model(seed, Arc::clone(&provider));
        let budget = if random.u8(..4) == 0 { 0.5 } else { 50.0 };
        board.sh(&format!(
            "mkdir -p .git/info; echo {OWN_FILE} >>.git/info/exclude; echo mine >{OWN_FILE}"
        ));
        board.set_job(json!({
            "provider": "anthropic-api", "command": null, "model": "claude-sonnet-4-6", "baseUrl": model.url(), "plan": "none",
            "price": { "input": 1, "output": 10, "cacheRead": 0.45, "cacheWrite": 2 }, "budgetUsd": budget,
            "setup": SETUP, "close": [{ "name": "suite", "cmd": kind.close() }], "maxAttempts": 6, "maxSilenceMs": 1500,
        }));
        board
            .greenlit(&["sign", board.job_path(), "--yes"])
            .exits(0);
        board
            .greenlit(&["budget", "set", "--daily", &(3.0 * budget).to_string()])
            .exits(0);
        let whole = (2.0 * budget).to_string();
        let task = if kind == Kind::Task {
            board.add(None, "Write it", "Write src/a.", &["--budget", &whole])
        } else {
            String::new()
        };
        if kind == Kind::Project {
            let items = ITEMS.map(|id| {
                item(
                    id,
                    &format!("Write src/{id}."),
                    &[&format!("check: `grep -q ok src/{id}`")],
                )
            });
            board.sign_plan(&format!("parallel: 2\nbudgetUsd: {whole}"), &[&items]);
        }
        let random = random.into();
        let log = vec![format!(
            "SOAK_SEED={seed}: {kind:?}, ${budget}, on a forge: {}",
            board.hosted.is_some()
        )];
        Self {
            kind,
            board,
            provider,
            random,
            budget,
            task,
            delivered: BTreeSet::new(),
            proven: BTreeSet::new(),
            own_commits: Vec::new(),
            is_lost: false,
            log,
            _model: model,
        }
    }

    pub fn runs(&self) -> Vec<Value> {
        self.board
            .greenlit(&["runs", "--all", "--limit", "1000", "--json"])
            .exits(0)
            .json()
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn is_out_of_money(&self) -> bool {
        self.budget < 1.0
            && self
                .log
                .last()
                .is_some_and(|last| last.contains("cap-halt") || last.contains("budget"))
    }

    /// `None` once the work is on the main line, or cannot get there.
    pub fn next_command(&mut self) -> Option<Vec<String>> {
        let words = |words: &[&str]| Some(words.iter().map(|word| (*word).to_owned()).collect());
        if self.is_lost || self.is_out_of_money() {
            return None;
        } else if self.kind == Kind::Run {
            let mut runs = self.runs();
            runs.retain(|run| run["job"] != SIDE_JOB);
            let open = runs
                .iter()
                .find(|run| run["status"] != "rerun" && run["outcome"] != "already-green");
            let Some(run) = open.filter(|_| runs.iter().all(|run| run["status"] != "accepted"))
            else {
                return words(&["run", self.board.job_path()]).filter(|_| open.is_none());
            };
            return match (text(&run["run"]), run["outcome"].as_str()) {
                (id, Some("green")) => words(&["accept", id]),
                (id, _) if self.own_commits.iter().any(|own| own.branch.ends_with(id)) => {
                    words(&["rerun", id, "-m", "Go on."])
                }
                (id, None | Some("halted" | "setup-red" | "close-red" | "provider-red")) => {
                    words(&["resume", id])
                }
                (id, _) => words(&["rerun", id, "-m", "Again."]),
            };
        } else if self.kind == Kind::Project {
            let project = self.board.standing();
            let items = project["rounds"][0]["items"].as_array().unwrap();
            if let Some(failed) = items.iter().find(|item| item["status"] == "failed") {
                return words(&["project", "retry", "p", text(&failed["id"])]);
            } else if items.iter().any(|item| item["status"] != "merged")
                || !matches!(
                    project["taskStatus"].as_str(),
                    Some("awaiting_owner" | "completed" | "blocked")
                )
            {
                return words(&["project", "run"]);
            }
            self.task = text(&project["task"]).into();
        }
        match text(&self.board.status(&self.task)["status"]) {
            "completed" => None,
            "awaiting_owner" => words(&["task", "approve", &self.task]),
            "blocked" => words(&["task", "unblock", &self.task, "-m", "Again."]),
            _ => words(&["task", "run", &self.task]),
        }
    }
}

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            super::say(&self.log.join("\n\n"));
        }
        _ = self
            .board
            .command("umount")
            .args(["--lazy", "repo", "state", "disk"])
            .current_dir(&self.board.root)
            .status();
    }
}
