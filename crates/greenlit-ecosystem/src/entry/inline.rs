//! Tests that share a file with the code, where protection cannot go by path.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use greenlit_core::ids::ObjectId;
use greenlit_git::{Edit, Listing, Result, Workspace};

use crate::census::Census;

#[async_trait]
pub trait InlineTests: Sync {
    /// The extensions of the files that can hold them.
    fn extensions(&self) -> &'static [&'static str];

    /// Whether a stage may run them, by its commands and its census at the baseline.
    fn may_run(&self, _commands: &str, _census: &Census) -> bool {
        true
    }

    /// Parts what a candidate did to the tests in a file from what it did to the code.
    async fn sort(&self, change: &Change<'_>) -> Result<Sorted>;
}

/// One file that a candidate added, changed or removed.
pub struct Change<'a> {
    pub path: &'a Path,
    pub workspace: &'a Workspace,
    pub baseline: &'a ObjectId,
    /// The baseline's files.
    pub then: &'a Listing,
    /// The candidate's files.
    pub now: &'a Listing,
    /// Each stage's census at the baseline.
    pub censuses: &'a [&'a Census],
    /// Whether some stage that protects these tests has none in its census, as where the baseline
    /// did not build.
    pub is_blind: bool,
}

impl Change<'_> {
    pub async fn text(&self, files: &Listing, path: &Path) -> Result<Option<String>> {
        Ok(self
            .workspace
            .read_one(files, path)
            .await?
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The file at the baseline and in the candidate. One that is not there is empty.
    pub async fn both_texts(&self) -> Result<[String; 2]> {
        let old = self.text(self.then, self.path).await?;
        let new = self.text(self.now, self.path).await?;
        Ok([old, new].map(Option::unwrap_or_default))
    }

    /// The whole change is undone, and only a person can allow it. `what` ends a sentence about the
    /// file.
    pub fn forbidden(&self, what: &str) -> Sorted {
        let forbidden = Some(format!("{} {what}", self.path.display()));
        Sorted {
            restore: Some(as_in(self.then, self.path)),
            transplant: None,
            forbidden,
        }
    }
}

#[derive(Default)]
pub struct Sorted {
    /// What gives the candidate's file the baseline's tests again.
    pub restore: Option<Edit>,
    /// What brings the candidate's tests onto the baseline's code.
    pub transplant: Option<(PathBuf, Edit)>,
    /// What only a person can allow.
    pub forbidden: Option<String>,
}

/// The edit that makes a path what it is in these files.
pub fn as_in(files: &Listing, path: &Path) -> Edit {
    files.get(path).cloned().map_or(Edit::Remove, Edit::Entry)
}
