//! What must hold whatever has happened. Each is checked against git, the provider or the forge, and not greenlit's word.

use std::collections::BTreeSet;

use greenlit_testkit::{Running, processes_with, text, wait_until};
use serde_json::Value;

use super::story::{Kind, MODEL_KEY, Story};

/// At the story's price.
const CALL_USD: f64 = 0.00165;
const PROJECT: &str = "greenlit/project/p";

impl Story {
    fn is_sound(&self, commit: &str) -> bool {
        self.board.sh(&format!("git cat-file -e {commit}; git grep -l bad {commit} -- src || true")).is_empty()
    }

    /// Nothing for a branch that is not there yet.
    fn line_of(&self, branch: &str) -> Vec<String> {
        let remote = if self.board.hosted.is_some() { "forge" } else { "." };
        let line = format!(
            "! git fetch -q {remote} refs/heads/{branch} 2>/dev/null || git rev-list --first-parent FETCH_HEAD"
        );
        self.board.sh(&line).lines().map(str::to_owned).collect()
    }

    pub fn check_the_laws(&mut self) {
        wait_until("no process is left", || processes_with(self.board.root.to_str().unwrap()) == 0);
        let runs = self.runs();
        let journals = std::fs::read_dir(self.board.state.join("runs")).into_iter().flatten().flatten();
        let begun = journals
            .filter(|run| std::fs::read(run.path().join("journal.jsonl")).is_ok_and(|bytes| bytes.contains(&b'\n')));
        assert_eq!(runs.len(), begun.count(), "every run that has a journal is listed");
        self.no_false_green(&runs);
        self.nothing_is_lost_or_repeated(&runs);
        self.no_cap_is_passed(&runs);
        let secrets = [Some(MODEL_KEY.to_owned()), self.board.hosted.as_ref().map(|forge| forge.token())];
        let mut grep = self.board.command("grep");
        grep.args(["-rlF", "-D", "skip"]).args(secrets.into_iter().flatten().flat_map(|secret| ["-e".into(), secret]));
        // Only the test's own remote has the token.
        let found = Running::start(grep.args(["--exclude=config", "../state", "../home", "../job", "."])).wait().stdout;
        assert_eq!(found, "", "no secret is on disk");
    }

    fn no_false_green(&self, runs: &[Value]) {
        for run in runs.iter().filter(|run| run["outcome"] == "green") {
            let has_work = self.board.sh(&format!("git grep -l ok {} -- src", text(&run["commit"])));
            assert!(self.is_sound(text(&run["commit"])) && !has_work.is_empty(), "a false green: {run}");
        }
    }

    fn nothing_is_lost_or_repeated(&mut self, runs: &[Value]) {
        let lines = [("main", self.line_of("main")), (PROJECT, self.line_of(PROJECT))];
        // A project's branch goes once it has been merged.
        for (branch, line) in lines.iter().filter(|(_, line)| !line.is_empty() || lines[0].1.len() < 2) {
            let is_new = |commit: &&String| !self.delivered.contains(&((*branch).into(), (*commit).clone()));
            // A batch is judged as a whole, and each of its items was judged alone.
            assert!(
                line.iter().filter(is_new).all(|commit| self.is_sound(commit)),
                "{branch} has work that is not green"
            );
            let held: BTreeSet<(String, String)> =
                line.iter().map(|commit| ((*branch).into(), commit.clone())).collect();
            assert!(
                self.delivered.iter().filter(|(on, _)| on == branch).all(|had| held.contains(had)),
                "{branch} has lost a commit"
            );
            self.delivered.extend(held);
        }
        // Beside the first commit: one for the work, or one for each item. Runs that were started at once can each have one.
        let most = if self.kind == Kind::Run { 1 + runs.len() } else { 2 };
        assert!(lines[0].1.len() <= most && lines[1].1.len() <= 4, "something was merged twice: {lines:?}");
        assert!(runs.iter().all(|run| run["status"] != "accepted") || lines[0].1.len() > 1, "accepted work is lost");
        let pulls = self.board.hosted.iter().flat_map(|forge| forge.pulls()).map(|pull| text(&pull["head"]).to_owned());
        let pulls: Vec<String> = pulls.collect();
        assert_eq!(BTreeSet::from_iter(&pulls).len(), pulls.len(), "a pull request was opened twice: {pulls:?}");
    }

    fn no_cap_is_passed(&self, runs: &[Value]) {
        let usd = |run: &Value| {
            ["atLeastUsd", "reservedUsd"].map(|key| run["cost"][key].as_f64().unwrap()).iter().sum::<f64>()
        };
        let (charged, billed) =
            (runs.iter().map(usd).sum::<f64>(), f64::from(self.provider.lock().unwrap().answered) * CALL_USD);
        assert!(billed <= charged + 1e-6, "the provider has billed ${billed}, and only ${charged} is on the books");
        assert!(runs.iter().all(|run| usd(run) <= self.budget + 1e-6), "a run has passed its budget: {runs:?}");
        // After a jump of the clock, it is another day.
        let is_one_day = self.log.iter().all(|entry| !entry.contains("struck: Some(ClockJump)"));
        let cap = if self.kind != Kind::Run {
            2.0
        } else if is_one_day {
            3.0
        } else {
            f64::MAX
        };
        assert!(charged <= cap * self.budget + 1e-6, "${charged} is past a cap: {runs:?}");
    }

    pub fn check_the_end(&self) {
        if !self.is_lost && !self.is_out_of_money() {
            let files = self.board.sh(&format!("git grep -l ok {} -- src | wc -l", self.line_of("main")[0]));
            assert_eq!(files, if self.kind == Kind::Project { "3" } else { "1" }, "all the work is on the main line");
            assert_eq!(self.board.sh("git status --porcelain"), "", "the checkout is as clean as it was");
        }
    }
}
