//! Moving a branch. It moves only from the commit that the caller expects, and never under an
//! unfinished operation.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use greenlit_core::ids::ObjectId;

use crate::call::{path_of, records};
use crate::{Error, Remote, Repo, Result};

/// What the reflog says of each move that greenlit makes.
pub(crate) const REFLOG_MESSAGE: &str = "greenlit";

/// A git command that has stopped half way, and that will move its branch when it goes on or is
/// aborted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Am,
    Rebase,
    Merge,
    CherryPick,
    Revert,
    Bisect,
}

impl Operation {
    /// What each leaves in its worktree's git directory. `am` comes first, because it shares a
    /// folder with `rebase`.
    const MARKS: [(&str, Self); 8] = [
        ("rebase-apply/applying", Self::Am),
        ("rebase-apply", Self::Rebase),
        ("rebase-merge", Self::Rebase),
        ("MERGE_HEAD", Self::Merge),
        ("CHERRY_PICK_HEAD", Self::CherryPick),
        ("REVERT_HEAD", Self::Revert),
        ("sequencer", Self::CherryPick),
        ("BISECT_LOG", Self::Bisect),
    ];

    /// These take HEAD off the branch, and write down which it was.
    const BRANCH_LISTS: [(&str, Self); 4] = [
        ("rebase-merge/head-name", Self::Rebase),
        ("rebase-merge/update-refs", Self::Rebase),
        ("rebase-apply/head-name", Self::Rebase),
        ("BISECT_START", Self::Bisect),
    ];

    /// The commands that end it.
    pub fn ways_out(self) -> String {
        match self {
            Self::Bisect => "`git bisect reset`".into(),
            _ => format!("`git {self} --continue` or `git {self} --abort`"),
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Am => "am",
            Self::Rebase => "rebase",
            Self::Merge => "merge",
            Self::CherryPick => "cherry-pick",
            Self::Revert => "revert",
            Self::Bisect => "bisect",
        })
    }
}

/// The name that a branch takes where git cannot have its own, as with `greenlit/x` beside a branch
/// `greenlit`.
pub fn flat_name(branch: &str) -> String {
    branch.replace('/', "-")
}

/// git cannot have both `a` and `a/b`.
fn clashes(one: &str, other: &str) -> bool {
    one != other && (Path::new(one).starts_with(other) || Path::new(other).starts_with(one))
}

/// Patterns for the refs above and below a ref.
fn neighbours(name: &str) -> Vec<String> {
    let above = name
        .match_indices('/')
        .skip(2)
        .map(|(at, _)| name[..at].to_owned());
    above.chain([format!("{name}/*")]).collect()
}

impl Repo {
    /// The folder that has this branch checked out.
    pub async fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let list = self
            .git
            .bytes(&["worktree", "list", "--porcelain", "-z"], b"")
            .await?;
        let wanted = format!("branch refs/heads/{branch}");
        let mut dir = None;
        for record in records(&list) {
            if let Some(path) = record.strip_prefix(b"worktree ") {
                dir = Some(path_of(path));
            } else if record == wanted.as_bytes() {
                // For a submodule's checkout, git lists the git directory.
                let dir = dir.map(|dir| {
                    if dir == self.common_dir() {
                        self.root().to_owned()
                    } else {
                        dir
                    }
                });
                return Ok(dir.filter(|dir| dir.is_dir()));
            }
        }
        Ok(None)
    }

    /// Refuses if this checkout is in the middle of an operation.
    pub async fn check_at_rest(&self) -> Result<()> {
        let git_dir = path_of(
            self.git
                .bytes(&["rev-parse", "--absolute-git-dir"], b"")
                .await?
                .trim_ascii_end(),
        );
        match Operation::MARKS
            .iter()
            .find(|(mark, _)| git_dir.join(mark).exists())
        {
            Some((_, operation)) => Err(Error::Unfinished {
                operation: *operation,
                dir: self.root().to_owned(),
            }),
            None => Ok(()),
        }
    }

    /// Refuses if a rebase or a bisect, in any worktree, will come back to this branch.
    pub fn check_not_held(&self, branch: &str) -> Result<()> {
        let linked = fs::read_dir(self.common_dir().join("worktrees"))
            .into_iter()
            .flatten()
            .flatten();
        for git_dir in linked
            .map(|entry| entry.path())
            .chain([self.common_dir().to_owned()])
        {
            for (list, operation) in Operation::BRANCH_LISTS {
                let names = fs::read_to_string(git_dir.join(list)).unwrap_or_default();
                if names
                    .lines()
                    .any(|name| name.strip_prefix("refs/heads/").unwrap_or(name) == branch)
                {
                    let link =
                        fs::read(git_dir.join("gitdir")).map(|link| path_of(link.trim_ascii_end()));
                    let dir = link
                        .as_deref()
                        .ok()
                        .and_then(Path::parent)
                        .or(self.main_checkout());
                    return Err(Error::Unfinished {
                        operation,
                        dir: dir.unwrap_or(self.root()).to_owned(),
                    });
                }
            }
        }
        Ok(())
    }

    /// Whether some worktree has the branch checked out, or will come back to it.
    pub async fn is_in_use(&self, branch: &str) -> Result<bool> {
        Ok(self.check_not_held(branch).is_err() || self.checkout_of(branch).await?.is_some())
    }

    /// Moves a branch if it is still at `from`, with its files where it is checked out. `None`
    /// makes a new one.
    pub async fn move_branch(
        &self,
        branch: &str,
        from: Option<&ObjectId>,
        to: &ObjectId,
    ) -> Result<()> {
        if from == Some(to) {
            return Ok(());
        }
        match (self.checkout_of(branch).await?, from) {
            (Some(dir), Some(from)) => self.at(&dir).move_checkout(branch, from, to).await,
            _ => self.swap(branch, from, to).await,
        }
    }

    /// Moves the branch of this checkout and its files, or neither. Nothing unsaved or ignored is
    /// overwritten.
    pub async fn move_checkout(&self, branch: &str, from: &ObjectId, to: &ObjectId) -> Result<()> {
        self.move_staged(branch, (from, from), to).await
    }

    /// The same, where the index has the files of `staged`.
    pub async fn move_staged(
        &self,
        branch: &str,
        (from, staged): (&ObjectId, &ObjectId),
        to: &ObjectId,
    ) -> Result<()> {
        self.check_not_held(branch)?;
        self.check_at_rest().await?;
        // git locks HEAD with its branch, so from here nobody can commit or switch.
        let updates = format!("update refs/heads/{branch} {to} {from}\nupdate ORIG_HEAD {from}\n");
        let locked = match self.git.lock_refs(REFLOG_MESSAGE, &updates).await {
            Ok(locked) => locked,
            Err(error) => return Err(self.explain(error, branch, Some(from)).await),
        };
        let checked = async {
            if self.current_branch().await?.as_deref() != Some(branch) {
                return Err(Error::Moved(branch.into()));
            }
            self.own_files()
                .check_way_is_clear(&self.git.changes(staged, to).await?)
        };
        match checked.await {
            Ok(()) => locked.commit_with_files(staged, to).await,
            Err(error) => locked.abort().await.and(Err(error)),
        }
    }

    /// Moves only the ref.
    pub(crate) async fn swap(
        &self,
        branch: &str,
        from: Option<&ObjectId>,
        to: &ObjectId,
    ) -> Result<()> {
        self.check_not_held(branch)?;
        let name = format!("refs/heads/{branch}");
        let old = from.map_or("", ObjectId::as_str);
        match self
            .git
            .text(&[
                "update-ref",
                "--create-reflog",
                "-m",
                REFLOG_MESSAGE,
                &name,
                to.as_str(),
                old,
            ])
            .await
        {
            Ok(_) => Ok(()),
            Err(error) => Err(self.explain(error, branch, from).await),
        }
    }

    /// git says why a ref did not move only in words, so the refs are looked at.
    async fn explain(&self, error: Error, branch: &str, from: Option<&ObjectId>) -> Error {
        if self.tip(branch).await.is_ok_and(|tip| tip.as_ref() != from) {
            return Error::Moved(branch.into());
        }
        match self
            .check_name_is_free(&format!("refs/heads/{branch}"))
            .await
        {
            Err(blocked @ Error::Blocked { .. }) => blocked,
            _ => error,
        }
    }

    /// Deletes a branch that is still at this commit and is not in use. Says whether it did.
    pub async fn delete_branch(&self, branch: &str, at: &ObjectId) -> Result<bool> {
        if self.tip(branch).await?.as_ref() != Some(at) || self.is_in_use(branch).await? {
            return Ok(false);
        }
        let name = format!("refs/heads/{branch}");
        self.git
            .text(&["update-ref", "--no-deref", "-d", &name, at.as_str()])
            .await
            .map(|_| true)
    }

    /// Refuses if another ref keeps git from making the one of this full name.
    pub(crate) async fn check_name_is_free(&self, name: &str) -> Result<()> {
        let top = neighbours(name).swap_remove(0);
        let listed = self
            .git
            .text(&[
                "for-each-ref",
                "--format=%(refname)",
                top.trim_end_matches("/*"),
            ])
            .await?;
        match listed.lines().find(|other| clashes(name, other)) {
            Some(other) => Err(Error::Blocked {
                wanted: name.into(),
                by: other.into(),
            }),
            None => Ok(()),
        }
    }

    /// Whether another branch, here or on `remote`, keeps git from making this one.
    pub async fn is_blocked(&self, branch: &str, remote: Option<&Remote>) -> Result<bool> {
        let name = format!("refs/heads/{branch}");
        match self.check_name_is_free(&name).await {
            Err(Error::Blocked { .. }) => return Ok(true),
            checked => checked?,
        }
        let Some(remote) = remote else {
            return Ok(false);
        };
        Ok(self
            .remotes()
            .refs_on(remote, &neighbours(&name))
            .await?
            .iter()
            .any(|other| clashes(&name, other)))
    }
}
