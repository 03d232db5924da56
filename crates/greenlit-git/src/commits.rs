//! Commits as a person would make them: their messages, and their signatures.

use greenlit_core::ids::ObjectId;

use crate::{Repo, Result};

const SUBJECTS_SHOWN: &str = "-10";

pub struct Commits<'a> {
    pub(crate) repo: &'a Repo,
}

impl Commits<'_> {
    /// Whether the user's git signs each commit.
    pub fn are_signed(&self) -> bool {
        self.repo.settings.signs
    }

    pub fn are_signed_off(&self) -> bool {
        self.repo.settings.signs_off
    }

    async fn show(&self, commit: &ObjectId, format: &str, more: &[&str]) -> Result<String> {
        let start = ["log", "--no-show-signature", "--encoding=UTF-8", format];
        self.repo
            .git
            .text(&[&start, more, &[commit.as_str(), "--"]].concat())
            .await
    }

    pub async fn message(&self, commit: &ObjectId) -> Result<String> {
        Ok(self.show(commit, "--format=%B", &["-1"]).await? + "\n")
    }

    /// In seconds since 1970, by its committer's clock.
    pub async fn made_at(&self, commit: &ObjectId) -> Result<i64> {
        Ok(self
            .show(commit, "--format=%ct", &["-1"])
            .await?
            .parse()
            .unwrap_or(i64::MAX))
    }

    /// The subjects of the newest commits, a line each.
    pub async fn subjects(&self, tip: &ObjectId) -> Result<String> {
        self.show(tip, "--format=%s", &[SUBJECTS_SHOWN, "--no-merges"])
            .await
    }

    /// The bytes of the commit object.
    pub async fn content(&self, commit: &ObjectId) -> Result<Vec<u8>> {
        let args = ["cat-file", "commit", commit.as_str()];
        self.repo.git.bytes(&args, b"").await
    }

    pub async fn is_signed(&self, commit: &ObjectId) -> Result<bool> {
        let content = self.content(commit).await?;
        let object = String::from_utf8_lossy(&content);
        let mut header = object.lines().take_while(|line| !line.is_empty());
        Ok(header.any(|line| line.starts_with("gpgsig")))
    }

    /// A commit with the tree and the author of this one. Signing it may ask for a passphrase.
    pub async fn rewrite(
        &self,
        commit: &ObjectId,
        parent: &ObjectId,
        message: &str,
        signs: bool,
    ) -> Result<ObjectId> {
        let author = self.show(commit, "--format=%an%n%ae%n%aI", &["-1"]).await?;
        let names = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"];
        let git = self.repo.git.acting_as(&self.repo.identity().await);
        let mut git = names
            .iter()
            .zip(author.lines())
            .fold(git, |git, (name, value)| git.with(name, value));
        git.is_attended = signs;
        let tree = self.repo.tree_of(commit).await?;
        let signing = if signs { "-S" } else { "--no-gpg-sign" };
        git.id(
            &["commit-tree", signing, "-p", parent.as_str(), tree.as_str()],
            message.as_bytes(),
        )
        .await
    }

    /// The newest commit of any ref that has this tree.
    pub async fn with_tree(&self, tree: &ObjectId) -> Result<Option<ObjectId>> {
        let all = self
            .repo
            .git
            .text(&["rev-list", "--all", "--format=%T %H"])
            .await?;
        Ok(all
            .lines()
            .find_map(|line| line.strip_prefix(tree.as_str())?.trim().parse().ok()))
    }

    /// The shell line with which git would have the user edit a message.
    pub async fn editor(&self) -> Result<String> {
        self.repo.git.text(&["var", "GIT_EDITOR"]).await
    }
}
