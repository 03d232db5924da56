//! Refs that stay locked while a checkout's files are changed.

use std::process::Stdio;

use greenlit_core::ids::ObjectId;
use greenlit_fs::At;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

use crate::Result;
use crate::call::{Git, succeeded};

/// A `git update-ref --stdin` that has checked and locked its refs. The end of its input aborts it.
pub struct LockedRefs {
    git: Git,
    child: Child,
    orders: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Git {
    /// `updates` are lines for `git update-ref --stdin`.
    pub(crate) async fn lock_refs(&self, message: &str, updates: &str) -> Result<LockedRefs> {
        let _trace = self.trace(&["update-ref", "--stdin"]);
        let mut child = self
            .command(&["update-ref", "-m", message, "--stdin"])
            .spawn()
            .at("git")?;
        let mut orders = child.stdin.take().expect("stdin is piped");
        let mut answers = BufReader::new(child.stdout.take().expect("stdout is piped")).lines();
        // A git that stops reading has failed, and its own message says more than a broken pipe.
        _ = orders
            .write_all(format!("start\n{updates}prepare\n").as_bytes())
            .await;
        while let Some(answer) = answers.next_line().await.at("git")? {
            if answer == "prepare: ok" {
                return Ok(LockedRefs {
                    git: self.clone(),
                    child,
                    orders,
                    answers,
                });
            }
        }
        succeeded(&["update-ref"], child.wait_with_output().await.at("git")?)?;
        Err(crate::Error::Git {
            verb: "update-ref".into(),
            said: "it locked nothing".into(),
        })
    }
}

impl LockedRefs {
    /// Takes the index and the files from one commit to the other, and if that works, moves the
    /// refs.
    pub async fn commit_with_files(self, from: &ObjectId, to: &ObjectId) -> Result<()> {
        let Self {
            git,
            child,
            orders,
            answers: _answers,
        } = self;
        // The process that changes the files gives the last order itself, so that killing greenlit
        // cannot part the two.
        let alias = format!(
            "alias.move-files=!git update-index -q --refresh >&2; git read-tree -m -u {from} {to} >&2 && echo commit"
        );
        let orders: Stdio = orders.try_into().at("git")?;
        let mover = git
            .command(&["-c", &alias, "move-files"])
            .stdout(orders)
            .spawn()
            .at("git")?;
        let moved = mover.wait_with_output().await.at("git")?;
        let committed = child.wait_with_output().await.at("git")?;
        succeeded(&["read-tree"], moved)?;
        succeeded(&["update-ref"], committed).map(drop)
    }

    /// Returns once the locks are gone.
    pub async fn abort(mut self) -> Result<()> {
        drop(self.orders);
        Ok(self.child.wait().await.map(drop).at("git")?)
    }
}
