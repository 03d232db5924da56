//! What has become of a commit's change further along a branch.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::ids::ObjectId;

use crate::call::{parse_id, path_of, records};
use crate::{Repo, Result, TreeEntry};

/// Questions about the history of a repository's changes.
pub struct Lineage<'a> {
    pub(crate) repo: &'a Repo,
}

impl Lineage<'_> {
    /// Unlike `is_ancestor`, it allows for a commit that git has collected since.
    pub async fn has_in_history(&self, tip: &ObjectId, commit: &ObjectId) -> Result<bool> {
        match self.repo.is_ancestor(commit, tip).await {
            Err(_) if self.repo.resolve(commit.as_str()).await?.is_none() => Ok(false),
            answer => answer,
        }
    }

    /// The commits on the first-parent line from `from` to `to`, newest first, each with its
    /// subject.
    pub async fn line_between(
        &self,
        from: &ObjectId,
        to: &ObjectId,
        only: &[&str],
    ) -> Result<Vec<(ObjectId, String)>> {
        let args = [
            "log",
            "--first-parent",
            "--no-show-signature",
            "--format=%H %s",
            &format!("{from}..{to}"),
            "--",
        ];
        let listed = self.repo.git.text(&[&args, only].concat()).await?;
        let lines = listed.lines().filter_map(|line| line.split_once(' '));
        lines
            .map(|(id, subject)| Ok((parse_id("log", id.as_bytes())?, subject.to_owned())))
            .collect()
    }

    /// The merges of two commits on the first-parent line from `from` to `to`, each before its
    /// parents.
    pub async fn merges_on_the_line(
        &self,
        from: &ObjectId,
        to: &ObjectId,
    ) -> Result<Vec<[ObjectId; 3]>> {
        let args = [
            "rev-list",
            "--first-parent",
            "--merges",
            "--parents",
            &format!("{from}..{to}"),
        ];
        let mut merges = Vec::new();
        for line in self.repo.git.text(&args).await?.lines() {
            let ids: Vec<ObjectId> = line
                .split(' ')
                .map(|id| parse_id("rev-list", id.as_bytes()))
                .collect::<Result<_>>()?;
            merges.extend(<[ObjectId; 3]>::try_from(ids));
        }
        Ok(merges)
    }

    /// Those of these commits that change no file but these. A merge is compared with its first
    /// parent.
    pub async fn changing_only(
        &self,
        commits: &[&ObjectId],
        paths: &BTreeSet<PathBuf>,
    ) -> Result<Vec<ObjectId>> {
        let input: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
        let args = [
            "diff-tree",
            "--stdin",
            "-r",
            "-z",
            "--no-renames",
            "--diff-merges=first-parent",
        ];
        let output = self.repo.git.bytes(&args, input.as_bytes()).await?;
        let mut fields = records(&output);
        let mut found: Vec<(ObjectId, bool)> = Vec::new();
        while let Some(field) = fields.next() {
            match found.last_mut().filter(|_| field.starts_with(b":")) {
                Some((_, is_within)) => {
                    *is_within &= fields
                        .next()
                        .is_some_and(|path| paths.contains(&path_of(path)))
                }
                None => found.push((parse_id("diff-tree", field)?, true)),
            }
        }
        Ok(found
            .into_iter()
            .filter_map(|(commit, is_within)| is_within.then_some(commit))
            .collect())
    }

    /// What a commit has at each of these paths: nothing where there is no file, and for a
    /// submodule, its commit's id.
    pub async fn files_at(&self, commit: &ObjectId, paths: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
        let listing = self.repo.listing(commit).await?;
        let entries: Vec<_> = paths.iter().map(|path| listing.get(path)).collect();
        let ids: Vec<_> = entries
            .iter()
            .flatten()
            .filter(|entry| !entry.is_submodule())
            .map(|entry| &entry.id)
            .collect();
        let mut blobs = self.repo.git.blobs(&ids).await?.into_iter();
        let content = |entry: Option<&TreeEntry>| match entry {
            Some(entry) if entry.is_submodule() => entry.id.as_str().into(),
            Some(_) => blobs.next().unwrap_or_default(),
            None => Vec::new(),
        };
        Ok(entries.into_iter().map(content).collect())
    }

    /// On the first-parent line from `from` to `to`, the newest commit whose message holds this
    /// text.
    pub async fn newest_with_line(
        &self,
        from: &ObjectId,
        to: &ObjectId,
        text: &str,
    ) -> Result<Option<ObjectId>> {
        let args = [
            "rev-list",
            "-1",
            "--first-parent",
            "-F",
            &format!("--grep={text}"),
            &format!("{from}..{to}"),
        ];
        let found = self.repo.git.text(&args).await?;
        (!found.is_empty())
            .then(|| parse_id("rev-list", found.as_bytes()))
            .transpose()
    }

    /// Whether nothing is left at `tip` of what `commit` changed against its first parent. The
    /// files decide; where later edits are in the way of that, the messages of `git revert` do.
    pub async fn is_undone(&self, commit: &ObjectId, tip: &ObjectId) -> Result<bool> {
        let Some(parent) = self.repo.resolve(&format!("{commit}^")).await? else {
            return Ok(false);
        };
        let own: BTreeSet<PathBuf> = self
            .repo
            .changed_paths(&parent, commit)
            .await?
            .into_iter()
            .collect();
        if !self
            .repo
            .changed_paths(commit, tip)
            .await?
            .iter()
            .any(|path| own.contains(path))
        {
            return Ok(false);
        }
        let undoing = self
            .repo
            .commit_tree(&self.repo.tree_of(&parent).await?, &[commit], "Undo", false)
            .await?;
        let merged = self.repo.merge(tip, &undoing).await?;
        if merged.conflicts.is_empty() {
            return Ok(merged.tree == self.repo.tree_of(tip).await?);
        }
        let mut last = commit.clone();
        let mut is_undone = false;
        loop {
            let args = [
                "rev-list",
                "-1",
                &format!("--grep=^This reverts commit {last}"),
                &format!("{last}..{tip}"),
            ];
            match &*self.repo.git.text(&args).await? {
                "" => return Ok(is_undone),
                revert => {
                    last = parse_id("rev-list", revert.as_bytes())?;
                    is_undone = !is_undone;
                }
            }
        }
    }
}
