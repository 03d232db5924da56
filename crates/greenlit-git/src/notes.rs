//! greenlit's notes on the user's commits.

use std::path::Path;

use greenlit_core::ids::{ObjectId, RunId};
use greenlit_fs::{At, files};

use crate::call::parse_id;
use crate::refs::REFLOG_MESSAGE;
use crate::{Repo, Result, history};

const NOTES: &str = "refs/notes/greenlit";

/// greenlit's notes in a repository.
pub struct Notes<'a> {
    pub(crate) repo: &'a Repo,
}

impl Notes<'_> {
    pub async fn note(&self, commit: &ObjectId) -> Result<Option<String>> {
        self.repo
            .git
            .ask(&["notes", "--ref", NOTES, "show", commit.as_str()])
            .await
    }

    /// The notes on commits that have this tree, and on those that are not here, whose trees are not known.
    pub async fn that_may_be_about(&self, tree: &ObjectId) -> Result<Vec<ObjectId>> {
        let git = &self.repo.git;
        let listed = git.text(&["notes", "--ref", NOTES, "list"]).await?;
        let pairs: Vec<(&str, &str)> = listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .collect();
        let asked: String = pairs
            .iter()
            .map(|(_, commit)| format!("{commit}^{{tree}}\n"))
            .collect();
        let trees = git
            .bytes(
                &["cat-file", "--batch-check=%(objectname)"],
                asked.as_bytes(),
            )
            .await?;
        let trees = String::from_utf8_lossy(&trees);
        let mut found: Vec<_> = pairs.iter().zip(trees.lines()).collect();
        found.retain(|(_, own)| *own == tree.as_str() || own.ends_with("missing"));
        found.sort_by_key(|(_, own)| *own != tree.as_str());
        found
            .into_iter()
            .map(|((note, _), _)| parse_id("notes", note.as_bytes()))
            .collect()
    }

    /// The texts of some of those.
    pub async fn texts(&self, notes: &[ObjectId]) -> Result<Vec<Vec<u8>>> {
        self.repo.git.blobs(&notes.iter().collect::<Vec<_>>()).await
    }

    /// Refuses if the user has a ref that keeps git from making greenlit's for notes.
    pub async fn check_notes_can_be_kept(&self) -> Result<()> {
        self.repo.check_name_is_free(NOTES).await
    }

    /// One user's greenlits take turns at `lock`. Against anyone else's write, the note is added
    /// again.
    pub async fn set_note(&self, commit: &ObjectId, text: &[u8], lock: &Path) -> Result<()> {
        let _turn = files::lock(lock).await?;
        let mut old = self.repo.resolve(NOTES).await?;
        loop {
            let new = self.notes_with(old.as_ref(), commit, text).await?;
            let expected = old.as_ref().map_or("", ObjectId::as_str);
            let update = [
                "update-ref",
                "-m",
                REFLOG_MESSAGE,
                NOTES,
                new.as_str(),
                expected,
            ];
            let Err(error) = self.repo.git.text(&update).await else {
                return Ok(());
            };
            match self.repo.resolve(NOTES).await? {
                now if now == old => return Err(error),
                now => old = now,
            }
        }
    }

    /// `git notes` moves its ref without checking where it was, so it is given refs of its own over
    /// the same objects.
    async fn notes_with(
        &self,
        old: Option<&ObjectId>,
        commit: &ObjectId,
        text: &[u8],
    ) -> Result<ObjectId> {
        let scratch = tempfile::tempdir().at(std::env::temp_dir())?;
        let dir = scratch.path().join("notes.git");
        history::lay_out(&dir, commit, None, "")?;
        if let Some(old) = old {
            files::write_whole(&dir.join(NOTES), format!("{old}\n").as_bytes())?;
        }
        let git = self
            .repo
            .git
            .acting_as(&self.repo.identity().await)
            .with("GIT_DIR", &dir);
        let git = git.with(
            "GIT_OBJECT_DIRECTORY",
            self.repo.common_dir().join("objects"),
        );
        // For `core.sharedRepository`, which sets the modes of new objects.
        let config = format!(
            "include.path={}",
            self.repo.common_dir().join("config").display()
        );
        git.bytes(
            &[
                "-c",
                &config,
                "notes",
                "--ref",
                NOTES,
                "add",
                "--force",
                "--file=-",
                commit.as_str(),
            ],
            text,
        )
        .await?;
        parse_id("notes", &std::fs::read(dir.join(NOTES)).at(&dir)?)
    }

    /// The commits whose message says that this run made them, newest first.
    pub async fn commits_of(&self, run: &RunId) -> Result<Vec<ObjectId>> {
        let found = self
            .repo
            .git
            .text(&[
                "rev-list",
                "--all",
                &format!("--grep=^Greenlit-Run: {run}$"),
            ])
            .await?;
        found
            .lines()
            .map(|id| parse_id("rev-list", id.as_bytes()))
            .collect()
    }
}
