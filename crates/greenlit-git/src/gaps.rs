//! What a commit refers to that the user's repository does not have.

use std::path::PathBuf;

use greenlit_core::ids::ObjectId;

use crate::{Error, Repo, Result};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Gaps {
    /// These stay empty.
    pub submodules: Vec<PathBuf>,
    /// These stay LFS pointers.
    pub large_files: Vec<PathBuf>,
}

/// The objects that a repository refers to and lacks.
pub struct Missing<'a> {
    pub(crate) repo: &'a Repo,
}

impl Missing<'_> {
    /// Has a partial clone fetch the commit's files, and names what is still missing.
    pub async fn complete(&self, commit: &ObjectId) -> Result<Gaps> {
        self.fetch_promised(commit).await?;
        let missing = self
            .repo
            .submodules(commit)
            .await?
            .into_iter()
            .filter(|submodule| submodule.source.is_none());
        let mut gaps = Gaps {
            submodules: missing.map(|submodule| submodule.path).collect(),
            large_files: Vec::new(),
        };
        if let Some(objects) = &self.repo.settings.lfs {
            let missing = crate::lfs::pointers(&self.repo.git, commit)
                .await?
                .into_iter()
                .filter(|(_, pointer)| !pointer.is_in(objects));
            gaps.large_files.extend(missing.map(|(path, _)| path));
        }
        Ok(gaps)
    }

    /// Left to itself, git would make one request for each file. Missing trees come first, and then
    /// their files.
    pub(crate) async fn fetch_promised(&self, commit: &ObjectId) -> Result<()> {
        let Some(remote) = &self.repo.settings.promisor else {
            return Ok(());
        };
        for _ in 0..2 {
            let list = [
                "rev-list",
                "--objects",
                "--no-walk",
                "--quiet",
                "--missing=print",
                commit.as_str(),
            ];
            let missing = self.repo.git.text(&list).await?.replace('?', "");
            if missing.is_empty() {
                break;
            }
            let quietly = [
                "--no-tags",
                "--no-write-fetch-head",
                "--recurse-submodules=no",
                "--filter=blob:none",
            ];
            let fetch = [
                &["-c", "fetch.negotiationAlgorithm=noop", "fetch"],
                &quietly[..],
                &["--stdin", "--", remote],
            ];
            self.repo
                .git
                .bytes(&fetch.concat(), (missing + "\n").as_bytes())
                .await
                .map_err(|error| Error::Unfetched(error.into()))?;
        }
        Ok(())
    }
}
