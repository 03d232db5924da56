//! Reading and making trees in a run's own git directory, without touching any folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_core::ids::ObjectId;
use greenlit_fs::{At, files};

use crate::call::{path_of, records};
use crate::{Identity, Listing, Result, TreeEntry, Workspace};

/// What a path becomes.
#[derive(Clone, Debug)]
pub enum Edit {
    Remove,
    Entry(TreeEntry),
    Content(Vec<u8>),
}

/// A line that a diff adds.
pub struct Line {
    pub number: u64,
    pub text: String,
}

impl Workspace {
    pub fn baseline(&self) -> &ObjectId {
        &self.baseline
    }

    pub async fn list(&self, commit: &ObjectId) -> Result<Listing> {
        let baseline = (
            self.baseline.clone(),
            self.repo.listing(&self.baseline).await?,
        );
        if *commit == self.baseline {
            Ok(baseline.1)
        } else {
            self.known.listing(&self.git, commit, Some(baseline)).await
        }
    }

    /// The content of each path, or `None` where the listing has no plain file.
    pub async fn read(&self, files: &Listing, paths: &[&Path]) -> Result<Vec<Option<Vec<u8>>>> {
        let ids: Vec<_> = paths
            .iter()
            .map(|path| {
                files
                    .get(*path)
                    .filter(|entry| entry.is_file())
                    .map(|entry| &entry.id)
            })
            .collect();
        let mut blobs = self
            .git
            .blobs(&ids.iter().copied().flatten().collect::<Vec<_>>())
            .await?
            .into_iter();
        Ok(ids.iter().map(|id| id.and_then(|_| blobs.next())).collect())
    }

    /// Those of the paths at which the listing has a file of more than so many bytes.
    pub async fn larger_than<'a>(
        &self,
        bytes: usize,
        files: &Listing,
        paths: &[&'a Path],
    ) -> Result<BTreeSet<&'a Path>> {
        let file =
            |path: &&'a Path| Some((*path, &files.get(*path).filter(|entry| entry.is_file())?.id));
        let (paths, ids): (Vec<_>, Vec<_>) = paths.iter().filter_map(file).unzip();
        let sized = paths.into_iter().zip(self.git.sizes(&ids).await?);
        Ok(sized
            .filter(|(_, size)| *size > bytes)
            .map(|(path, _)| path)
            .collect())
    }

    pub async fn read_one(&self, files: &Listing, path: &Path) -> Result<Option<Vec<u8>>> {
        Ok(self.read(files, &[path]).await?.pop().flatten())
    }

    /// Where a symbolic link leads. `None` for any other path.
    pub async fn read_link(&self, files: &Listing, path: &Path) -> Result<Option<String>> {
        let Some(link) = files
            .get(path)
            .filter(|entry| !entry.is_file() && !entry.is_submodule())
        else {
            return Ok(None);
        };
        Ok(self
            .git
            .blobs(&[&link.id])
            .await?
            .pop()
            .and_then(|target| String::from_utf8(target).ok()))
    }

    /// The files of a commit that hold this text.
    pub async fn files_holding(&self, commit: &ObjectId, text: &str) -> Result<Vec<PathBuf>> {
        let found = self
            .git
            .output(
                &["grep", "-l", "-z", "-I", "-F", "-e", text, commit.as_str()],
                b"",
            )
            .await?;
        Ok(records(&found.stdout)
            .filter_map(|record| record.get(commit.as_str().len() + 1..))
            .map(path_of)
            .collect())
    }

    /// The files of the newest commits, the most often changed first, each with how often and its
    /// newest subject.
    pub async fn churn(&self, commits: usize) -> Result<Vec<(PathBuf, usize, String)>> {
        let args = [
            "log",
            "-z",
            "--no-renames",
            "--name-only",
            "--min-parents=1",
            "--format=/%s",
            &format!("-{commits}"),
            self.baseline.as_str(),
        ];
        let output = self.git.bytes(&args, b"").await?;
        let mut subject = &b""[..];
        let mut counts: BTreeMap<&[u8], (usize, &[u8])> = BTreeMap::new();
        // No path starts with a slash.
        for record in records(&output).map(|record| record.strip_prefix(b"\n").unwrap_or(record)) {
            match record.strip_prefix(b"/") {
                Some(next) => subject = next,
                None => counts.entry(record).or_insert((0, subject)).0 += 1,
            }
        }
        let mut churn: Vec<_> = counts
            .into_iter()
            .map(|(path, (count, subject))| {
                (
                    path_of(path),
                    count,
                    String::from_utf8_lossy(subject).into(),
                )
            })
            .collect();
        churn.sort_by_key(|(_, count, _)| std::cmp::Reverse(*count));
        Ok(churn)
    }

    /// A commit of `base` with these edits. It exists only for this run.
    pub async fn edited(&self, base: &ObjectId, edits: &[(PathBuf, Edit)]) -> Result<ObjectId> {
        let index = self.slot.path("run.git/edit.index");
        files::remove(&index)?;
        let git = self.git.with("GIT_INDEX_FILE", index);
        git.text(&["read-tree", base.as_str()]).await?;
        let mut removals = Vec::new();
        let mut additions = Vec::new();
        for (path, edit) in edits {
            let (list, mode, id) = match edit {
                Edit::Remove => (&mut removals, 0, base.clone()),
                Edit::Entry(entry) => (&mut additions, entry.mode, entry.id.clone()),
                Edit::Content(bytes) => (
                    &mut additions,
                    0o100_644,
                    git.id(&["hash-object", "-w", "--stdin"], bytes).await?,
                ),
            };
            list.extend(TreeEntry { mode, id }.index_info(path));
        }
        git.bytes(
            &["update-index", "--add", "--replace", "-z", "--index-info"],
            &[removals, additions].concat(),
        )
        .await?;
        self.git
            .commit(
                &git.id(&["write-tree"], b"").await?,
                &self.baseline,
                "Work\n",
                &Identity::own(),
            )
            .await
    }

    /// A file's content, from this run or else from the user's repository. `None` if neither has it.
    async fn blob(&self, id: Option<&ObjectId>) -> Option<Vec<u8>> {
        let Some(id) = id else {
            return Some(Vec::new());
        };
        match self.git.blobs(&[id]).await {
            Ok(mut found) => found.pop(),
            Err(_) => self.repo.git.blobs(&[id]).await.ok()?.pop(),
        }
    }

    /// The file `current` with the change from one version to another, as a file of this run. `None` where they
    /// conflict, or one is gone.
    pub async fn carry_over(
        &self,
        current: Option<&ObjectId>,
        (from, to): (Option<&ObjectId>, &ObjectId),
    ) -> Result<Option<ObjectId>> {
        let Some(mut merged) = self.blob(Some(to)).await else {
            return Ok(None);
        };
        if current != from {
            let (Some(ours), Some(base)) = (self.blob(current).await, self.blob(from).await) else {
                return Ok(None);
            };
            let scratch = tempfile::tempdir().at(std::env::temp_dir())?;
            let names = ["ours", "base", "theirs"];
            for (name, bytes) in names.iter().zip([ours, base, merged]) {
                std::fs::write(scratch.path().join(name), bytes).at(scratch.path())?;
            }
            let git = self.git.in_dir(scratch.path());
            let output = git
                .output(&[&["merge-file", "-p"], &names[..]].concat(), b"")
                .await?;
            if !output.status.success() {
                return Ok(None);
            }
            merged = output.stdout;
        }
        self.git
            .id(&["hash-object", "-w", "--stdin"], &merged)
            .await
            .map(Some)
    }

    pub async fn patch(&self, from: &ObjectId, to: &ObjectId) -> Result<String> {
        self.git
            .text(&[
                "-c",
                "core.quotePath=false",
                "diff-tree",
                "-p",
                from.as_str(),
                to.as_str(),
            ])
            .await
    }

    /// The lines that a file has gained. It is read as text whatever it holds, so a NUL byte hides
    /// nothing.
    pub async fn added_lines(&self, old: Option<&TreeEntry>, new: &TreeEntry) -> Result<Vec<Line>> {
        let old = match old.filter(|old| !old.is_submodule()) {
            Some(old) => old.id.clone(),
            None => self.git.id(&["hash-object", "-w", "--stdin"], b"").await?,
        };
        let patch = self
            .git
            .text(&[
                "diff",
                "--text",
                "--unified=0",
                old.as_str(),
                new.id.as_str(),
            ])
            .await?;
        let mut lines = Vec::new();
        let mut number = 0;
        for line in patch.lines().skip_while(|line| !line.starts_with("@@")) {
            if let Some(text) = line.strip_prefix('+') {
                lines.push(Line {
                    number,
                    text: text.trim_end_matches('\r').to_owned(),
                });
                number += 1;
            } else if let Some((_, range)) =
                line.split_once(" +").filter(|_| line.starts_with("@@"))
            {
                number = range
                    .split([',', ' '])
                    .next()
                    .and_then(|start| start.parse().ok())
                    .unwrap_or(0);
            }
        }
        Ok(lines)
    }
}
