//! greenlit's notes on the user's commits.

use greenlit_core::ids::{ObjectId, RunId};

use crate::call::parse_id;
use crate::{Repo, Result};

const NOTES: &str = "--ref=greenlit";

impl Repo {
    pub async fn note(&self, commit: &ObjectId) -> Result<Option<String>> {
        self.git.ask(&["notes", NOTES, "show", commit.as_str()]).await
    }

    /// git moves a notes ref without checking where it was, so two writers could lose a note. They take turns at `lock`.
    pub async fn set_note(&self, commit: &ObjectId, text: &[u8], lock: &std::path::Path) -> Result<()> {
        let _turn = crate::files::lock(lock).await?;
        let git = self.git.acting_as(&self.identity().await);
        git.bytes(&["notes", NOTES, "add", "--force", "--file=-", commit.as_str()], text).await.map(drop)
    }

    /// The commits whose message says that this run made them, newest first.
    pub async fn commits_of(&self, run: &RunId) -> Result<Vec<ObjectId>> {
        let found = self.git.text(&["rev-list", "--all", &format!("--grep=^Greenlit-Run: {run}$")]).await?;
        found.lines().map(|id| parse_id("rev-list", id.as_bytes())).collect()
    }
}
