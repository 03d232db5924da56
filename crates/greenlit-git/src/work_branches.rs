//! The branches that hold a run's work.
//!
//! A run has one, `greenlit/JOB/RUN`. Where the user has taken that over, by committing to it or
//! checking it out, or where another branch blocks its name, the work goes to `greenlit-JOB-RUN`,
//! then `greenlit-JOB-RUN-2`, and so on.

use greenlit_core::ids::ObjectId;

use crate::call::parse_id;
use crate::refs::{REFLOG_MESSAGE, flat_name};
use crate::{Error, Repo, Result};

const MOST_NAMES: usize = 100;

pub struct Branch {
    pub name: String,
    pub tip: ObjectId,
}

fn names(branch: &str) -> impl Iterator<Item = String> {
    let flat = flat_name(branch);
    let first = [branch.to_owned(), flat.clone()];
    first
        .into_iter()
        .chain((2..MOST_NAMES).map(move |number| format!("{flat}-{number}")))
}

/// The branches of a repository that hold runs' work.
pub struct WorkBranches<'a> {
    pub(crate) repo: &'a Repo,
}

impl WorkBranches<'_> {
    /// Puts a commit on the first of a run's branches that is free, or is as greenlit left it: at
    /// one of `known`, or where the reflog says. A crash can come between moving a branch and
    /// recording that.
    pub async fn put_work(
        &self,
        branch: &str,
        commit: &ObjectId,
        known: &[ObjectId],
    ) -> Result<()> {
        for name in names(branch) {
            let tip = self.repo.tip(&name).await?;
            if let Some(tip) = &tip {
                if tip == commit {
                    return Ok(());
                }
                let is_ours = known.contains(tip) || self.was_put_at(&name, tip).await?;
                if !is_ours || self.repo.is_in_use(&name).await? {
                    continue;
                }
            }
            match self.repo.swap(&name, tip.as_ref(), commit).await {
                Err(Error::Moved(_) | Error::Blocked { .. } | Error::Unfinished { .. }) => {}
                moved => return moved,
            }
        }
        Err(Error::Moved(branch.into()))
    }

    /// Gives the name of a branch that has the commit in its history, and makes one if need be.
    /// None is moved.
    pub async fn keep_on(&self, branch: &str, commit: &ObjectId) -> Result<String> {
        for name in names(branch) {
            match self.repo.tip(&name).await? {
                Some(tip) if self.repo.is_ancestor(commit, &tip).await? => return Ok(name),
                Some(_) => {}
                None => match self.repo.swap(&name, None, commit).await {
                    Err(Error::Moved(_) | Error::Blocked { .. }) => {}
                    made => return made.map(|()| name),
                },
            }
        }
        Err(Error::Moved(branch.into()))
    }

    /// Those that `put_work` may have made for this name.
    pub async fn work_branches(&self, branch: &str) -> Result<Vec<Branch>> {
        let flat = format!("refs/heads/{}*", flat_name(branch));
        let mut found = self
            .branches_like(&[&format!("refs/heads/{branch}"), &flat])
            .await?;
        found.retain(|found| names(branch).any(|name| name == found.name));
        Ok(found)
    }

    /// The patterns are those of `git for-each-ref`.
    pub async fn branches_like(&self, patterns: &[&str]) -> Result<Vec<Branch>> {
        let list = ["for-each-ref", "--format=%(objectname) %(refname:lstrip=2)"];
        let listed = self.repo.git.text(&[&list, patterns].concat()).await?;
        let lines = listed.lines().filter_map(|line| line.split_once(' '));
        lines
            .map(|(tip, name)| {
                Ok(Branch {
                    name: name.into(),
                    tip: parse_id("for-each-ref", tip.as_bytes())?,
                })
            })
            .collect()
    }

    /// Whether the last move of the branch was greenlit's, and to this commit.
    pub async fn was_put_at(&self, branch: &str, tip: &ObjectId) -> Result<bool> {
        Ok(self.last_move(branch).await? == format!("{tip} {REFLOG_MESSAGE}"))
    }

    /// Whether the branch was set to its commit by id, in this git directory. One that came by a
    /// clone or a fetch was not.
    pub async fn was_set_here(&self, branch: &Branch) -> Result<bool> {
        let tip = &branch.tip;
        let moves = [
            REFLOG_MESSAGE.into(),
            format!("branch: Created from {tip}"),
            format!("branch: Reset to {tip}"),
        ];
        let last = self.last_move(&branch.name).await?;
        Ok(moves
            .iter()
            .any(|message| last == format!("{tip} {message}")))
    }

    async fn last_move(&self, branch: &str) -> Result<String> {
        let name = format!("refs/heads/{branch}");
        self.repo
            .git
            .text(&[
                "log",
                "--walk-reflogs",
                "-1",
                "--no-show-signature",
                "--format=%H %gs",
                &name,
                "--",
            ])
            .await
    }

    /// What `tip` has and none of `known` has, oldest first. `None` if there is a merge among them.
    pub async fn commits_beyond(
        &self,
        tip: &ObjectId,
        known: &[&ObjectId],
    ) -> Result<Option<Vec<Step>>> {
        let mut args = vec![
            "rev-list",
            "--reverse",
            "--topo-order",
            "--parents",
            tip.as_str(),
            "--not",
        ];
        args.extend(known.iter().map(|commit| commit.as_str()));
        let mut steps = Vec::new();
        for line in self.repo.git.text(&args).await?.lines() {
            let [commit, parent] = line.split(' ').collect::<Vec<_>>()[..] else {
                return Ok(None);
            };
            let commit = parse_id("rev-list", commit.as_bytes())?;
            steps.push(Step {
                commit,
                parent: parse_id("rev-list", parent.as_bytes())?,
            });
        }
        Ok(Some(steps))
    }

    /// Copies a commit, with all its history, from another git directory.
    pub async fn copy_from(&self, other: &Repo, commit: &ObjectId) -> Result<()> {
        other
            .git
            .send(
                &format!("{commit}\n"),
                &self.repo.git,
                &["unpack-objects", "-q", "--strict"],
            )
            .await
    }
}

/// A commit with one parent.
pub struct Step {
    pub parent: ObjectId,
    pub commit: ObjectId,
}
