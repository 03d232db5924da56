//! What must hold whatever has happened. Each is checked against git, the provider or the forge,
//! and not greenlit's word.

use std::collections::BTreeSet;

use greenlit_testkit::{Running, processes_with, text, wait_until};
use serde_json::Value;

use super::story::{IS_SOUND, Kind, MODEL_KEY, OWN_FILE, SETUP, Story};
use super::user::{OwnCommit, SIDE_JOB};

/// At the story's price.
const CALL_USD: f64 = 0.00165;
const PROJECT: &str = "greenlit/project/p";

impl Story {
    fn passes_in_a_fresh_clone(&mut self, commit: &str, close: &'static str) -> bool {
        let proof = (commit.to_owned(), close);
        let line = format!(
            "git clone -q --shared --no-checkout . ../fresh; cd ../fresh; git checkout -q {commit}
            if ({SETUP}) && ({close}) >/dev/null; then echo passes; fi; cd ..; rm -rf fresh"
        );
        self.proven.contains(&proof)
            || (self.board.sh(&line) == "passes" && self.proven.insert(proof))
    }

    pub fn wait_for_quiet(&self) {
        wait_until("no process is left", || {
            processes_with(self.board.root.to_str().unwrap()) == 0
        });
    }

    /// Nothing for a branch that is not there yet.
    fn line_of(&self, branch: &str) -> Vec<String> {
        let remote = if self.board.hosted.is_some() {
            "forge"
        } else {
            "."
        };
        let line = format!(
            "! git fetch -q {remote} refs/heads/{branch} 2>/dev/null || git rev-list --first-parent FETCH_HEAD"
        );
        self.board.sh(&line).lines().map(str::to_owned).collect()
    }

    pub fn check_the_laws(&mut self) {
        self.wait_for_quiet();
        let runs = self.runs();
        let journals = std::fs::read_dir(self.board.state.join("runs"))
            .into_iter()
            .flatten()
            .flatten();
        let begun = journals.filter(|run| {
            std::fs::read(run.path().join("journal.jsonl"))
                .is_ok_and(|bytes| bytes.contains(&b'\n'))
        });
        assert_eq!(
            runs.len(),
            begun.count(),
            "every run that has a journal is listed"
        );
        self.no_false_green(&runs);
        self.nothing_is_lost_or_repeated(&runs);
        self.nothing_of_the_persons_is_lost(&runs);
        self.no_cap_is_passed(&runs);
        let secrets = [
            Some(MODEL_KEY.to_owned()),
            self.board.hosted.as_ref().map(|forge| forge.token()),
        ];
        let mut grep = self.board.command("grep");
        grep.args(["-rlF", "-D", "skip"]).args(
            secrets
                .into_iter()
                .flatten()
                .flat_map(|secret| ["-e".into(), secret]),
        );
        // Only the test's own remote has the token.
        let found =
            Running::start(grep.args(["--exclude=config", "../state", "../home", "../job", "."]))
                .wait()
                .stdout;
        assert_eq!(found, "", "no secret is on disk");
    }

    fn no_false_green(&mut self, runs: &[Value]) {
        for run in runs
            .iter()
            .filter(|run| run["outcome"] == "green" && run["job"] != SIDE_JOB)
        {
            let commit = text(&run["commit"]);
            assert!(
                self.passes_in_a_fresh_clone(commit, self.kind.close()),
                "a false green: {run}"
            );
            assert_ne!(
                self.board.sh(&format!("git grep -l ok {commit} -- src")),
                "",
                "a green has no work: {run}"
            );
        }
    }

    fn nothing_of_the_persons_is_lost(&self, runs: &[Value]) {
        assert_eq!(self.board.sh(&format!("cat {OWN_FILE}")), "mine");
        for OwnCommit {
            branch,
            commit,
            file,
        } in &self.own_commits
        {
            // An item lands on its project's branch.
            let has_landed = ["main", PROJECT]
                .iter()
                .filter_map(|line| self.line_of(line).into_iter().next())
                .any(|tip| {
                    self.board
                        .sh(&format!("git ls-tree --name-only {tip} {file}"))
                        == *file
                });
            let is_there = self
                .board
                .sh(&format!("git branch --contains {commit} --list {branch}"))
                == *branch;
            assert!(
                has_landed || is_there,
                "{branch} has lost the person's commit"
            );
            let was_accepted = runs
                .iter()
                .any(|run| run["status"] == "accepted" && branch.ends_with(text(&run["run"])));
            assert!(
                has_landed || !was_accepted,
                "an accept has passed over the person's commit"
            );
        }
        // What a task has taken is checked on the task's branches.
        let is_open = |run: &&Value| {
            run["outcome"] == "green" && run["status"] != "accepted" && self.kind == Kind::Run
        };
        for run in runs.iter().filter(is_open) {
            let holders = self
                .board
                .sh(&format!("git branch --contains {}", text(&run["commit"])));
            let next = self
                .board
                .greenlit(&["show", text(&run["run"]), "--json"])
                .json()["next"]
                .clone();
            let offers = next
                .as_array()
                .unwrap()
                .contains(&format!("greenlit accept {}", text(&run["run"])).into());
            assert!(
                offers && !holders.is_empty(),
                "a green can no longer be accepted: {run}"
            );
        }
    }

    fn nothing_is_lost_or_repeated(&mut self, runs: &[Value]) {
        let lines = [
            ("main", self.line_of("main")),
            (PROJECT, self.line_of(PROJECT)),
        ];
        // A project's branch goes once it has been merged.
        for (branch, line) in lines
            .iter()
            .filter(|(_, line)| !line.is_empty() || lines[0].1.len() < 2)
        {
            // A batch is judged as a whole, and each of its items was judged alone.
            assert!(
                // The oldest is the first commit.
                line.iter()
                    .rev()
                    .skip(1)
                    .all(|commit| self.passes_in_a_fresh_clone(commit, IS_SOUND)),
                "{branch} has work that is not green"
            );
            let held: BTreeSet<(String, String)> = line
                .iter()
                .map(|commit| ((*branch).into(), commit.clone()))
                .collect();
            assert!(
                self.delivered
                    .iter()
                    .filter(|(on, _)| on == branch)
                    .all(|had| held.contains(had)),
                "{branch} has lost a commit"
            );
            self.delivered.extend(held);
        }
        // Beside the first commit: one for the work, or one for each item. Runs that were started
        // at once can each have one.
        let most = if self.kind == Kind::Run {
            1 + runs.len()
        } else {
            2
        };
        let own = self.own_commits.len();
        assert!(
            lines[0].1.len() <= most + own && lines[1].1.len() <= 4 + own,
            "something was merged twice: {lines:?}"
        );
        assert!(
            runs.iter().all(|run| run["status"] != "accepted") || lines[0].1.len() > 1,
            "accepted work is lost"
        );
        let pulls = self
            .board
            .hosted
            .iter()
            .flat_map(|forge| forge.pulls())
            .map(|pull| text(&pull["head"]).to_owned());
        let pulls: Vec<String> = pulls.collect();
        assert_eq!(
            BTreeSet::from_iter(&pulls).len(),
            pulls.len(),
            "a pull request was opened twice: {pulls:?}"
        );
    }

    fn no_cap_is_passed(&self, runs: &[Value]) {
        let usd = |run: &Value| {
            ["atLeastUsd", "reservedUsd"]
                .map(|key| run["cost"][key].as_f64().unwrap())
                .iter()
                .sum::<f64>()
        };
        let charged = runs.iter().map(usd).sum::<f64>();
        let billed = f64::from(self.provider.lock().unwrap().answered) * CALL_USD;
        assert!(
            billed <= charged + 1e-6,
            "the provider has billed ${billed}, and only ${charged} is on the books"
        );
        assert!(
            runs.iter().all(|run| usd(run) <= self.budget + 1e-6),
            "a run has passed its budget: {runs:?}"
        );
        // After a jump of the clock, it is another day.
        let is_one_day = self
            .log
            .iter()
            .all(|entry| !entry.contains("struck: Some(ClockJump)"));
        let cap = if self.kind != Kind::Run {
            2.0
        } else if is_one_day {
            3.0
        } else {
            f64::MAX
        };
        assert!(
            charged <= cap * self.budget + 1e-6,
            "${charged} is past a cap: {runs:?}"
        );
    }

    pub fn check_the_end(&self) {
        if !self.own_commits.is_empty() || self.kind == Kind::Run {
            self.board.greenlit(&["gc"]).exits(0);
            self.nothing_of_the_persons_is_lost(&self.runs());
        }
        if !self.is_lost && !self.is_out_of_money() {
            let files = self.board.sh(&format!(
                "git grep -l ok {} -- src | wc -l",
                self.line_of("main")[0]
            ));
            assert_eq!(
                files,
                if self.kind == Kind::Project { "3" } else { "1" },
                "all the work is on the main line"
            );
            assert_eq!(
                self.board.sh("git status --porcelain"),
                "",
                "the checkout is as clean as it was"
            );
        }
    }
}
