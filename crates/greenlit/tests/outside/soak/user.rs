//! What the person does with git around a command, and what of theirs must outlast it.

use std::collections::BTreeMap;

use greenlit_testkit::{Running, text};
use serde_json::json;

use super::story::{Kind, Story};

pub const SIDE_JOB: &str = "side";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deed {
    /// On one of greenlit's branches.
    Commits,
    /// The main line, for as long as the command runs.
    Rebases,
    /// The main line goes to another worktree, and the command is typed there.
    SwitchesWorktree,
    /// The same run again, and another green, at the same moment.
    AcceptsTwice,
}

/// A commit that the person made on a branch of greenlit's. It adds one file.
pub struct OwnCommit {
    pub branch: String,
    pub commit: String,
    pub file: String,
}

/// What is left to do about a deed once its command has ended.
pub enum Sequel {
    Nothing,
    AbortRebase { main: String },
    SwitchBack,
    AwaitAccepts { side: String, accepts: Vec<Running> },
}

impl Deed {
    pub const ALL: [Self; 4] = [
        Self::Commits,
        Self::Rebases,
        Self::SwitchesWorktree,
        Self::AcceptsTwice,
    ];

    /// The rarest that fits. Once each has been done, two commands in three have none.
    pub fn choose(story: &Story, command: &[String], done: &BTreeMap<Self, usize>) -> Option<Self> {
        let wants_one = story.random.borrow_mut().u8(..3) == 0;
        let wanted = Self::ALL
            .into_iter()
            .filter(|deed| wants_one || !done.contains_key(deed));
        wanted
            .filter(|deed| deed.fits(story, command))
            .min_by_key(|deed| done.get(deed))
    }

    fn fits(self, story: &Story, command: &[String]) -> bool {
        let is_accept = command[0] == "accept";
        let moves_main = is_accept || (command[1] == "approve" && story.board.hosted.is_none());
        match self {
            Self::Commits => story.own_commits.is_empty() && branch_for(story, command).is_some(),
            Self::Rebases => moves_main,
            Self::SwitchesWorktree => moves_main || command[0] == "run",
            Self::AcceptsTwice => is_accept && story.budget > 1.0,
        }
    }

    pub fn begin(self, story: &mut Story, command: &[String]) -> Sequel {
        story.log.push(format!("The person: {self:?}"));
        match self {
            Self::Commits => {
                let branch = branch_for(story, command).unwrap();
                let file = format!("mine-{}", story.own_commits.len());
                let commit = story.board.sh(&format!(
                    "git switch -q {branch}; echo mine >{file}; git add {file}; git commit -qm Mine
                    git rev-parse HEAD; git switch -q main"
                ));
                story.own_commits.push(OwnCommit {
                    branch,
                    commit,
                    file,
                });
                Sequel::Nothing
            }
            Self::Rebases => {
                story
                    .board
                    .sh("GIT_SEQUENCE_EDITOR='echo break >' git rebase -q -i HEAD");
                Sequel::AbortRebase {
                    main: story.board.sh("git rev-parse main"),
                }
            }
            Self::SwitchesWorktree => {
                story
                    .board
                    .sh("git switch -q --detach; git worktree add -q ../second main");
                story.board.repo = story.board.root.join("second");
                Sequel::SwitchBack
            }
            Self::AcceptsTwice => {
                let side = side_run(story);
                let accepts = [&side, &command[1]].map(|run| story.board.start(&["accept", run]));
                Sequel::AwaitAccepts {
                    side,
                    accepts: accepts.into(),
                }
            }
        }
    }
}

impl Sequel {
    pub fn finish(self, story: &mut Story) {
        match self {
            Self::Nothing => {}
            Self::AbortRebase { main } => {
                story.wait_for_quiet();
                assert_eq!(
                    story.board.sh("git rev-parse main"),
                    main,
                    "a branch has moved under a rebase"
                );
                story.board.sh("git rebase --abort");
            }
            Self::SwitchBack => {
                story.wait_for_quiet();
                story.board.repo = story.board.root.join("repo");
                assert_eq!(
                    story.board.sh("git status --porcelain"),
                    "",
                    "another worktree has been changed"
                );
                story
                    .board
                    .sh("git worktree remove ../second; git switch -q main");
            }
            Self::AwaitAccepts { side, accepts } => {
                accepts.into_iter().for_each(|accept| _ = accept.wait());
                story.wait_for_quiet();
                assert_eq!(
                    story.board.sh("git status --porcelain"),
                    "",
                    "an accept was left half done"
                );
                story.board.greenlit(&["accept", &side]).exits(0);
            }
        }
    }
}

/// The branch of the run that the command is about, or in a task or a project, greenlit's newest.
fn branch_for(story: &Story, command: &[String]) -> Option<String> {
    let pattern = match story.kind {
        Kind::Run if command[0] == "run" => return None,
        Kind::Run => format!("refs/heads/greenlit/*/{}", command[1]),
        Kind::Task | Kind::Project => "refs/heads/greenlit".into(),
    };
    let list = format!(
        "git for-each-ref --count=1 --sort=-committerdate --format='%(refname:short)' '{pattern}'"
    );
    Some(story.board.sh(&list)).filter(|branch| !branch.is_empty())
}

/// A green of another job, which adds a file of its own and calls no model.
fn side_run(story: &Story) -> String {
    let file = story.board.job.with_file_name("side.json");
    let job = json!({
        "schema": "job-v1", "job": SIDE_JOB, "goal": "Add a file.", "budgetUsd": 0.001, "provider": "command",
        "command": ["sh", "-c", "touch side-$(date +%s%N)"], "close": [{ "name": "new", "kind": "diff", "changed": true }],
    });
    std::fs::write(&file, job.to_string()).unwrap();
    let file = file.to_str().unwrap();
    story.board.greenlit(&["sign", file, "--yes"]).exits(0);
    text(&story.board.greenlit(&["run", file, "--json"]).ends("green")["run"]).to_owned()
}
