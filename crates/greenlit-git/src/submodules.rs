//! Submodules, filled from the objects that the user already has. Nothing is fetched, and
//! `.gitmodules` is not obeyed.

use std::fs;
use std::path::{Path, PathBuf};

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_fs::{At, files};

use crate::call::Git;
use crate::{Listing, Repo, Result, TreeEntry, Workspace, history};

const DEEPEST: usize = 8;

pub struct Submodule {
    pub path: PathBuf,
    pub commit: ObjectId,
    /// `None` where the user has not fetched that commit.
    pub source: Option<Git>,
}

fn links(files: &Listing) -> Vec<(PathBuf, ObjectId)> {
    let links = files
        .iter()
        .filter(|(_, entry)| entry.is_submodule())
        .map(|(path, entry)| (path.clone(), entry.id.clone()));
    if files.contains_key(".gitmodules") {
        links.collect()
    } else {
        Vec::new()
    }
}

impl Repo {
    /// Those of a commit and of each other, outermost first.
    pub(crate) async fn submodules(&self, commit: &ObjectId) -> Result<Vec<Submodule>> {
        self.with_nested(links(&self.listing(commit).await?)).await
    }

    async fn with_nested(&self, mut level: Vec<(PathBuf, ObjectId)>) -> Result<Vec<Submodule>> {
        let mut all = Vec::new();
        for _ in 0..DEEPEST {
            for (path, commit) in std::mem::take(&mut level) {
                let source = self.source_of(&path, &commit).await?;
                if let Some(source) = &source {
                    level.extend(
                        links(&source.list(&commit).await?)
                            .into_iter()
                            .map(|(inner, id)| (path.join(inner), id)),
                    );
                }
                all.push(Submodule {
                    path,
                    commit,
                    source,
                });
            }
        }
        Ok(all)
    }

    /// A new linked worktree has no submodules checked out, but its main checkout may.
    pub(crate) async fn source_of(&self, path: &Path, commit: &ObjectId) -> Result<Option<Git>> {
        for checkout in [self.root()].into_iter().chain(self.main_checkout()) {
            let dir = checkout.join(path);
            let git = self.git.in_dir(&dir).with("GIT_DIR", dir.join(".git"));
            // A link could lead to any other repository of the user's.
            if dir.canonicalize().is_ok_and(|real| real == dir)
                && git
                    .output(&["cat-file", "-e", commit.as_str()], b"")
                    .await?
                    .status
                    .success()
            {
                return Ok(Some(git));
            }
        }
        Ok(None)
    }
}

impl Workspace {
    pub(crate) async fn fill_submodules(&self) -> Result<()> {
        files::make_empty(&self.slot.path("modules"))?;
        self.fill(self.repo.submodules(&self.baseline).await?, "modules")
            .await
    }

    /// git leaves a submodule's folder as it is, whatever a commit does to it.
    pub(crate) async fn move_submodules(&self, from: &ObjectId, commit: &ObjectId) -> Result<()> {
        let then = self.list(from).await?;
        let now = self.list(commit).await?;
        let mut moved = Vec::new();
        for path in now.changed_from(&then) {
            if then.get(path).is_some_and(TreeEntry::is_submodule) {
                self.take_away(path)?;
            }
            moved.extend(
                now.get(path)
                    .filter(|entry| entry.is_submodule())
                    .map(|entry| (path.to_owned(), entry.id.clone())),
            );
        }
        self.fill(self.repo.with_nested(moved).await?, "run.git/modules")
            .await
    }

    /// Each gets a git directory with that one commit, whose objects are kept under `store`.
    async fn fill(&self, submodules: Vec<Submodule>, store: &str) -> Result<()> {
        for Submodule {
            path,
            commit,
            source,
        } in submodules
        {
            let Some(source) = source else { continue };
            let own = self
                .slot
                .path(store)
                .join(Digest::of(format!("{path:?}{commit}")).short());
            history::lay_out(&own, &commit, None, "")?;
            fs::write(own.join("shallow"), format!("{commit}\n")).at(&own)?;
            let git = self.git.isolated(&own);
            let dir = self.tree().join(&path);
            source
                .send(
                    &format!("--shallow {commit}\n{commit}\n"),
                    &git,
                    &["index-pack", "--stdin"],
                )
                .await?;
            files::clear_way(&self.tree(), &path)?;
            fs::create_dir(&dir).at(&dir)?;
            git.in_dir(&dir)
                .with("GIT_WORK_TREE", &dir)
                .text(&["read-tree", "--reset", "-u", commit.as_str()])
                .await?;
            history::lay_out_for_tree(&dir, &commit, &own, &own.join("index"), "")?;
        }
        Ok(())
    }

    /// A submodule that `setup` cloned points into the tree's git directory, which is not kept.
    pub(crate) async fn detach_cloned_submodules(&self) -> Result<()> {
        for (path, _) in links(&self.list(&self.baseline).await?) {
            if self.open_file(&path.join(".git")).is_some() {
                self.take_away(&path.join(".git"))?;
            }
        }
        Ok(())
    }
}
