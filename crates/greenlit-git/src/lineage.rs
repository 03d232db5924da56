//! What has become of a commit's change further along a branch.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::ids::ObjectId;

use crate::call::parse_id;
use crate::{Repo, Result};

impl Repo {
    /// Unlike `is_ancestor`, it allows for a commit that git has collected since.
    pub async fn has_in_history(&self, tip: &ObjectId, commit: &ObjectId) -> Result<bool> {
        match self.is_ancestor(commit, tip).await {
            Err(_) if self.resolve(commit.as_str()).await?.is_none() => Ok(false),
            answer => answer,
        }
    }

    /// The commits on the first-parent line from `from` to `to`, newest first, each with its subject.
    pub async fn line_between(&self, from: &ObjectId, to: &ObjectId, only: &[&str]) -> Result<Vec<(ObjectId, String)>> {
        let args = ["log", "--first-parent", "--no-show-signature", "--format=%H %s", &format!("{from}..{to}"), "--"];
        let listed = self.git.text(&[&args, only].concat()).await?;
        let lines = listed.lines().filter_map(|line| line.split_once(' '));
        lines.map(|(id, subject)| Ok((parse_id("log", id.as_bytes())?, subject.to_owned()))).collect()
    }

    /// On the first-parent line from `from` to `to`, the newest commit whose message holds this text.
    pub async fn newest_with_line(&self, from: &ObjectId, to: &ObjectId, text: &str) -> Result<Option<ObjectId>> {
        let args = ["rev-list", "-1", "--first-parent", "-F", &format!("--grep={text}"), &format!("{from}..{to}")];
        let found = self.git.text(&args).await?;
        (!found.is_empty()).then(|| parse_id("rev-list", found.as_bytes())).transpose()
    }

    /// Whether nothing is left at `tip` of what `commit` changed against its first parent. The files decide; where later
    /// edits are in the way of that, the messages of `git revert` do.
    pub async fn is_undone(&self, commit: &ObjectId, tip: &ObjectId) -> Result<bool> {
        let Some(parent) = self.resolve(&format!("{commit}^")).await? else { return Ok(false) };
        let own: BTreeSet<PathBuf> = self.changed_paths(&parent, commit).await?.into_iter().collect();
        if !self.changed_paths(commit, tip).await?.iter().any(|path| own.contains(path)) {
            return Ok(false);
        }
        let undoing = self.commit_tree(&self.tree_of(&parent).await?, &[commit], "Undo", false).await?;
        let merged = self.merge(tip, &undoing).await?;
        if merged.conflicts.is_empty() {
            return Ok(merged.tree == self.tree_of(tip).await?);
        }
        let (mut last, mut is_undone) = (commit.clone(), false);
        loop {
            let args = ["rev-list", "-1", &format!("--grep=^This reverts commit {last}"), &format!("{last}..{tip}")];
            match &*self.git.text(&args).await? {
                "" => return Ok(is_undone),
                revert => (last, is_undone) = (parse_id("rev-list", revert.as_bytes())?, !is_undone),
            }
        }
    }
}
