//! A task's receipt: the signed statement about the newest tree of its that passed.

use greenlit_core::Logged;
use greenlit_core::ids::ObjectId;
use greenlit_core::task::Task;
use greenlit_error::Result;
use greenlit_fs::files;
use greenlit_git::Repo;
use greenlit_store::Home;
use greenlit_trust::claim::Claim;
use greenlit_trust::{Green, receipt};

use crate::folder::TeamFolder;

pub struct Receipts<'a> {
    pub home: &'a Home,
    pub repo: Repo,
    pub folder: TeamFolder,
}

impl Receipts<'_> {
    /// The task's receipt, if it has one that is trusted and is about this tree.
    fn read(&self, task: &Task, tree: &ObjectId) -> Option<(Green, Vec<u8>)> {
        let bytes = std::fs::read(self.folder.receipt(&task.id)).ok()?;
        let green = Green::of_receipt(self.home, &bytes).or_log("checking a task's receipt")?;
        (green.tree() == tree).then_some((green, bytes))
    }

    pub fn green_for(&self, task: &Task, tree: &ObjectId) -> Option<Green> {
        self.read(task, tree).map(|(green, _)| green)
    }

    /// Puts a receipt on the commit that the claim is about, as its note.
    pub async fn attach(&self, green: &Green, claim: Claim) -> Result<Vec<u8>> {
        let commit = claim.seed.clone();
        receipt::attach(self.home, &self.repo, green, &commit, claim).await
    }

    /// As `attach`, and makes it the task's.
    pub async fn issue(&self, task: &Task, green: &Green, claim: Claim) -> Result<()> {
        Ok(files::write_whole(
            &self.folder.receipt(&task.id),
            &self.attach(green, claim).await?,
        )?)
    }

    /// Gives a commit the task's receipt, if that is about the commit's tree.
    pub async fn pass_on(&self, task: &Task, commit: &ObjectId, tree: &ObjectId) -> Result<()> {
        if let Some((_, old)) = self.read(task, tree) {
            let new = receipt::reissue(self.home, &self.repo, &old, commit).await?;
            files::write_whole(&self.folder.receipt(&task.id), &new)?;
        }
        Ok(())
    }
}
