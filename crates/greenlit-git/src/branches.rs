//! Merging, committing and moving branches, for tasks. None of it needs a branch to be checked out,
//! and all of it allows for one that is.

use std::path::{Path, PathBuf};

use greenlit_core::ids::ObjectId;
use greenlit_fs::At;

use crate::call::{nul_separated, parse_id, path_of, records};
use crate::{Error, Listing, Repo, Result};

const WORKTREES: &str = ".worktrees";
const PATHS_ON_STDIN: [&str; 2] = ["--pathspec-from-file=-", "--pathspec-file-nul"];

/// Two commits merged. Where there are conflicts, the tree has their markers in it.
pub struct Merged {
    pub tree: ObjectId,
    pub conflicts: Vec<PathBuf>,
}

pub fn has_conflict_markers(text: &[u8]) -> bool {
    let mut lines = text.split(|byte| *byte == b'\n');
    lines.any(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "))
}

impl Repo {
    pub async fn tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        let name = format!("refs/heads/{branch}");
        // A branch that has moved since the refs were packed is a file with its id. Tasks ask this
        // at every step.
        let loose = std::fs::read_to_string(self.common_dir().join(&name))
            .ok()
            .filter(|_| !name.contains(".."));
        match loose.and_then(|id| id.strip_suffix('\n')?.parse().ok()) {
            None => self.resolve(&name).await,
            tip => Ok(tip),
        }
    }

    pub async fn is_branch_name(&self, name: &str) -> Result<bool> {
        Ok(!name.starts_with('-')
            && name != "HEAD"
            && self
                .git
                .ask(&["check-ref-format", &format!("refs/heads/{name}")])
                .await?
                .is_some())
    }

    /// The branch that `origin` calls its default, or else `main`, `master`, or the one that is
    /// checked out.
    pub async fn main_line(&self) -> Result<Option<String>> {
        let origins = self
            .git
            .ask(&["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"])
            .await?;
        for name in origins
            .iter()
            .filter_map(|name| name.strip_prefix("refs/remotes/origin/"))
            .chain(["main", "master"])
        {
            if self.tip(name).await?.is_some() {
                return Ok(Some(name.into()));
            }
        }
        self.current_branch().await
    }

    pub async fn listing(&self, commit: &ObjectId) -> Result<Listing> {
        self.known.listing(&self.git, commit, None).await
    }

    /// The first commit on the way to `base` that has `head` in its history, if one does.
    pub async fn landing_of(&self, head: &ObjectId, base: &ObjectId) -> Result<Option<ObjectId>> {
        if !self.is_ancestor(head, base).await? {
            return Ok(None);
        }
        let ask = async {
            let args = [
                "rev-list",
                "--first-parent",
                "--ancestry-path",
                "--parents",
                &format!("{head}..{base}"),
            ];
            match self
                .git
                .text(&args)
                .await?
                .lines()
                .last()
                .unwrap_or_default()
                .split(' ')
                .collect::<Vec<_>>()[..]
            {
                [first, parent, ..] if parent != head.as_str() => {
                    parse_id("rev-list", first.as_bytes())
                }
                // The base was moved forward to it.
                _ => Ok(head.clone()),
            }
        };
        self.known
            .landings
            .get_or((head.clone(), base.clone()), ask)
            .await
            .map(Some)
    }

    pub async fn merge(&self, ours: &ObjectId, theirs: &ObjectId) -> Result<Merged> {
        let output = self
            .git
            .output(
                &[
                    "merge-tree",
                    "--write-tree",
                    "--name-only",
                    "--no-messages",
                    "-z",
                    ours.as_str(),
                    theirs.as_str(),
                ],
                b"",
            )
            .await?;
        let mut records = records(&output.stdout);
        match (output.status.code(), records.next()) {
            (Some(status @ (0 | 1)), Some(tree)) => {
                let mut conflicts: Vec<PathBuf> = records.map(path_of).collect();
                // Some conflicts between folders name no file.
                conflicts.extend((status == 1 && conflicts.is_empty()).then(|| ".".into()));
                Ok(Merged {
                    tree: parse_id("merge-tree", tree)?,
                    conflicts,
                })
            }
            _ => Err(Error::Git {
                verb: "merge-tree".into(),
                said: String::from_utf8_lossy(&output.stderr).trim().into(),
            }),
        }
    }

    /// With `sign`, it is signed as the user's own commits would be.
    pub async fn commit_tree(
        &self,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
        sign: bool,
    ) -> Result<ObjectId> {
        let mut args = vec![
            "commit-tree",
            if sign { "-S" } else { "--no-gpg-sign" },
            tree.as_str(),
        ];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
        let commit = self
            .git
            .acting_as(&self.identity().await)
            .id(&args, format!("{}\n", message.trim_end()).as_bytes())
            .await?;
        self.known.trees.insert(commit.clone(), tree.clone());
        parents.iter().for_each(|parent| {
            self.known
                .ancestry
                .insert(((*parent).clone(), commit.clone()), true)
        });
        Ok(commit)
    }

    /// The tree of `head` with these paths as they are in the checkout at `dir`.
    pub async fn tree_with(
        &self,
        dir: &Path,
        head: &ObjectId,
        paths: &[String],
    ) -> Result<ObjectId> {
        let (git, _scratch) = self.git.in_dir(dir).with_own_index()?;
        git.text(&["read-tree", head.as_str()]).await?;
        git.bytes(
            &[&["add", "--all"], &PATHS_ON_STDIN[..]].concat(),
            &nul_separated(paths),
        )
        .await?;
        git.id(&["write-tree"], b"").await
    }

    /// Moves a branch on to a commit of these paths of its checkout, and has that checkout's index
    /// agree.
    pub async fn commit_staged(
        &self,
        dir: &Path,
        branch: &str,
        (from, to): (&ObjectId, &ObjectId),
        paths: &[String],
    ) -> Result<()> {
        self.at(dir).check_at_rest().await?;
        self.swap(branch, Some(from), to).await?;
        self.git
            .in_dir(dir)
            .bytes(
                &[&["reset", "--quiet"], &PATHS_ON_STDIN[..]].concat(),
                &nul_separated(paths),
            )
            .await
            .map(drop)
    }

    /// The folder that has the branch, which is made under `.worktrees` if there is none. What is
    /// there already under that name is never reused.
    pub async fn worktree(&self, branch: &str, name: &Path) -> Result<PathBuf> {
        if let Some(dir) = self.checkout_of(branch).await? {
            return Ok(dir);
        }
        self.check_not_held(branch)?;
        let dir = self.worktrees().join(name);
        let exclude = self.common_dir().join("info/exclude");
        let mut above = dir
            .ancestors()
            .take_while(|above| above.starts_with(self.worktrees()));
        if dir.symlink_metadata().is_ok() || above.any(Path::is_symlink) {
            return Err(Error::InTheWay(dir));
        }
        let rules = std::fs::read(&exclude).unwrap_or_default();
        let line = format!("/{WORKTREES}/");
        if !String::from_utf8_lossy(&rules)
            .lines()
            .any(|rule| rule.trim() == line)
        {
            let gap = if rules.is_empty() || rules.ends_with(b"\n") {
                ""
            } else {
                "\n"
            };
            std::fs::create_dir_all(self.common_dir().join("info"))
                .and_then(|()| {
                    std::fs::write(&exclude, [rules, format!("{gap}{line}\n").into()].concat())
                })
                .at(&exclude)?;
        }
        // Forced, for a worktree that git still lists although its folder was deleted.
        self.git
            .text(&[
                "worktree",
                "add",
                "--quiet",
                "--force",
                "--",
                &dir.to_string_lossy(),
                branch,
            ])
            .await?;
        Ok(dir)
    }

    /// Removes the worktree that [`Self::worktree`] made, unless it holds anything that its commit
    /// does not.
    pub async fn remove_worktree(&self, branch: &str, name: &Path) -> Result<()> {
        let dir = self.worktrees().join(name);
        if dir == self.root() || self.checkout_of(branch).await?.as_ref() != Some(&dir) {
            return Ok(());
        }
        let there = self.at(&dir);
        there.check_at_rest().await?;
        if there.has_unseen_files().await? {
            return Ok(());
        }
        // git itself refuses where a tracked file has changed.
        self.git
            .output(&["worktree", "remove", "--", &dir.to_string_lossy()], b"")
            .await?;
        // Only a folder that is empty can be removed in this way.
        let above = dir
            .ancestors()
            .skip(1)
            .take_while(|above| *above != self.worktrees());
        above.for_each(|above| _ = std::fs::remove_dir(above));
        Ok(())
    }

    /// Whether it has files that `git status` may pass over: untracked, ignored, or marked not to
    /// be looked at.
    async fn has_unseen_files(&self) -> Result<bool> {
        let args = [
            "ls-files",
            "-z",
            "-v",
            "--cached",
            "--others",
            "--directory",
            "--no-empty-directory",
        ];
        let listed = self.git.bytes(&args, b"").await?;
        let is_there = |record: &[u8]| {
            self.root()
                .join(path_of(&record[2..]))
                .symlink_metadata()
                .is_ok()
        };
        Ok(records(&listed).any(|record| !record.starts_with(b"H ") && is_there(record)))
    }

    /// Links the worktrees that greenlit made to the repository again, after both have moved.
    pub async fn repair_worktrees(&self, old_root: &Path) -> Result<()> {
        let list = self
            .git
            .bytes(&["worktree", "list", "--porcelain", "-z"], b"")
            .await?;
        for old in records(&list)
            .filter_map(|record| record.strip_prefix(b"worktree "))
            .map(path_of)
        {
            let Ok(name) = old.strip_prefix(old_root.join(WORKTREES)) else {
                continue;
            };
            let dir = self.worktrees().join(name);
            if dir.is_dir() {
                self.git
                    .output(&["worktree", "repair", &dir.to_string_lossy()], b"")
                    .await?;
            }
        }
        Ok(())
    }

    /// The main checkout, where this is one of the worktrees that greenlit made.
    #[must_use]
    pub fn outside_worktrees(self) -> Self {
        match self
            .main_checkout()
            .filter(|_| self.root().starts_with(self.worktrees()))
        {
            Some(main) => self.at(main),
            None => self,
        }
    }

    fn worktrees(&self) -> PathBuf {
        self.main_checkout().unwrap_or(self.root()).join(WORKTREES)
    }
}
