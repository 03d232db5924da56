//! Work that the user has not committed: starting from it, and committing it with a run's.

use std::path::PathBuf;

use greenlit_core::dotenv;
use greenlit_core::ids::ObjectId;
use greenlit_core::secrets::{holds_panel_token, key_shaped};

use crate::call::{Git, nul_separated, path_of, records};
use crate::freeze::LARGEST_FILE;
use crate::snapshot::{check_size, is_output, timeless};
use crate::{Repo, Result, ignores};

const TAKE: [&str; 6] = [
    "update-index",
    "--add",
    "--remove",
    "--replace",
    "-z",
    "--stdin",
];

const STATUS: [&str; 6] = [
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "-uno",
    "--ignore-submodules",
];

pub struct Uncommitted<'a> {
    pub(crate) repo: &'a Repo,
}

impl Uncommitted<'_> {
    /// The paths that a snapshot takes, and the new files that it leaves out for what they may hold. New files
    /// under `apart` are in neither.
    pub async fn paths(&self, apart: &[PathBuf]) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let git = &self.repo.git;
        let root = self.repo.root();
        let changed = git.bytes(&STATUS, b"").await?;
        let mut taken: Vec<PathBuf> = records(&changed)
            .filter_map(|line| line.get(3..))
            .map(path_of)
            .collect();
        let mut others = vec!["ls-files", "-z", "--others", "--exclude-standard"];
        others.extend(ignores::ALWAYS.lines().flat_map(|pattern| ["-x", pattern]));
        let mut new: Vec<PathBuf> = records(&git.bytes(&others, b"").await?)
            .map(path_of)
            .collect();
        let is_output = is_output(&new);
        new.retain(|path| {
            !is_output(path) && !apart.iter().any(|apart| root.join(path).starts_with(apart))
        });
        check_size(root, &new)?;
        let is_unfit = |path: &mut PathBuf| {
            let file = root.join(&*path);
            let holds_a_secret = || {
                std::fs::read(&file).is_ok_and(|bytes| {
                    holds_panel_token(&bytes) || key_shaped(&bytes).next().is_some()
                })
            };
            dotenv::is_private(&path.to_string_lossy())
                || file.symlink_metadata().map_or(true, |meta| {
                    meta.is_dir()
                        || meta.len() > LARGEST_FILE
                        || (meta.is_file() && holds_a_secret())
                })
        };
        let left_out = new.extract_if(.., is_unfit).collect();
        taken.extend(new);
        Ok((taken, left_out))
    }

    /// The paths whose staged content is in neither HEAD nor the file.
    pub async fn half_staged(&self) -> Result<Vec<PathBuf>> {
        let status = self.repo.git.bytes(&STATUS, b"").await?;
        let is_half =
            |line: &&[u8]| matches!(line, [b'M' | b'A' | b'T', second, ..] if *second != b' ');
        Ok(records(&status)
            .filter(is_half)
            .filter_map(|line| line.get(3..))
            .map(path_of)
            .collect())
    }

    /// `head` with these paths as they are in the checkout. The same files always give the same commit.
    pub async fn snapshot(&self, head: &ObjectId, paths: &[PathBuf]) -> Result<ObjectId> {
        let (git, _scratch) = self.repo.git.with_own_index()?;
        git.text(&["read-tree", head.as_str()]).await?;
        take(&git, paths).await?;
        let tree = git.id(&["write-tree"], b"").await?;
        if tree == self.repo.tree_of(head).await? {
            return Ok(head.clone());
        }
        let commit = [
            "commit-tree",
            "--no-gpg-sign",
            "-p",
            head.as_str(),
            tree.as_str(),
        ];
        timeless(&git).id(&commit, b"Uncommitted work\n").await
    }

    /// Puts these paths into the user's index, as they are in the checkout.
    pub async fn stage(&self, paths: &[PathBuf]) -> Result<()> {
        take(&self.repo.git, paths).await
    }
}

async fn take(git: &Git, paths: &[PathBuf]) -> Result<()> {
    git.bytes(&TAKE, &nul_separated(paths)).await.map(drop)
}
