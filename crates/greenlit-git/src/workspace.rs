//! A leased slot in use: the warm layer, the worker's copy of it, and the gate's.
//!
//! Each layer has a `tree`, a `home` and a `tmp`. Whichever is in use is renamed to `live`, so that all three are seen
//! at one path on every back end: virtualenvs, editable installs and build caches record where they were made.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::record::{Change, Listed};

use crate::call::{Git, path_of, records};
use crate::known::Known;
use crate::mirror::{self, Manifest};
use crate::{At, Error, Identity, Repo, Result, Slot, blocking, files, history};

const WORK: &str = "work";
const GATE: &str = "gate";
/// The packs that the slot's last run was sent. git copies an object from a pack some 20 times as fast as a loose one,
/// and each run on a long branch needs nearly the same ones. No worker or stage can read these.
const SENT_BEFORE: &str = "run.git/sent";
const ALTERNATES: &str = "GIT_ALTERNATE_OBJECT_DIRECTORIES";

pub struct Workspace {
    pub(crate) slot: Slot,
    /// On `run.git`, which holds this run's candidates.
    pub(crate) git: Git,
    pub(crate) known: Known,
    pub(crate) repo: Repo,
    pub(crate) baseline: ObjectId,
    live: Option<&'static str>,
    /// Of the worker's layer, once it has been entered.
    pub(crate) work: Option<Arc<Manifest>>,
}

impl Workspace {
    pub async fn open(slot: Slot, repo: &Repo, baseline: &ObjectId) -> Result<Self> {
        history::update(&slot.path("history.git"), repo, baseline).await?;
        history::lay_out(&slot.path("run.git"), baseline, Some(&slot.path("history.git")), "")?;
        fs::create_dir(slot.path(SENT_BEFORE)).at(slot.path(SENT_BEFORE))?;
        _ = fs::rename(slot.path("packs"), slot.path(SENT_BEFORE).join("pack"));
        // A crash leaves a layer live. Under either name it is checked file by file before it is used.
        match [WORK, GATE].into_iter().find(|layer| !slot.path(layer).exists()) {
            Some(layer) if slot.path("live").exists() => {
                fs::rename(slot.path("live"), slot.path(layer)).at(slot.path(layer))?
            }
            _ => files::remove(&slot.path("live"))?,
        }
        let git = repo.git.isolated(&slot.path("run.git"));
        Ok(Self {
            slot,
            git,
            known: Known::default(),
            repo: repo.clone(),
            baseline: baseline.clone(),
            live: None,
            work: None,
        })
    }

    pub fn tree(&self) -> PathBuf {
        self.slot.path("live/tree")
    }

    pub fn home(&self) -> PathBuf {
        self.slot.path("live/home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.slot.path("live/tmp")
    }

    /// Downloads that outlive a warm layer. Only `setup` may be given this.
    pub fn downloads(&self) -> PathBuf {
        self.slot.path("downloads")
    }

    /// What the tree's git directories and large files lead to.
    pub fn objects(&self) -> impl Iterator<Item = PathBuf> {
        let objects = ["history.git/objects", "run.git/objects", "modules", "run.git/modules"];
        objects.map(|dir| self.slot.path(dir)).into_iter().chain(self.large_files())
    }

    pub fn lease(&self) -> Arc<File> {
        self.slot.lock()
    }

    pub fn is_warm(&self, key: &Digest) -> bool {
        self.slot.is_warm(key)
    }

    /// Whether the warm layer, finished or not, has this path in its home.
    pub fn warm_home_has(&self, path: &str) -> bool {
        let layer = if self.slot.path("key").exists() { "warm/home" } else { "live/home" };
        self.slot.path(layer).join(path).exists()
    }

    /// Brings in a commit of the user's repository that descends from the baseline.
    pub async fn fetch(&self, commit: &ObjectId) -> Result<()> {
        if *commit == self.baseline {
            return Ok(());
        }
        let mut alternates = self.slot.path(SENT_BEFORE).into_os_string();
        self.repo.git.variable(ALTERNATES).inspect(|theirs| alternates.push(format!(":{theirs}")));
        let sender = self.repo.git.with(ALTERNATES, alternates);
        sender.send(&format!("{commit}\n^{}\n", self.baseline), &self.git, &["index-pack", "--stdin"]).await
    }

    pub async fn tree_of(&self, commit: &ObjectId) -> Result<ObjectId> {
        if *commit == self.baseline {
            self.repo.tree_of(commit).await
        } else {
            self.known.tree_of(&self.git, commit).await
        }
    }

    pub async fn changes(&self, tree: &ObjectId) -> Result<Listed<Change>> {
        Ok(self.between(&self.baseline, tree).await?.into_iter().map(|(_, change)| change).collect())
    }

    pub(crate) async fn between(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<(PathBuf, Change)>> {
        self.known.changes.get_or((from.clone(), to.clone()), self.git.changes(from, to)).await
    }

    pub async fn commit(&self, tree: &ObjectId, parent: &ObjectId, message: &str, by: &Identity) -> Result<ObjectId> {
        self.git
            .commit(tree, parent, message, by)
            .await
            .inspect(|commit| self.known.trees.insert(commit.clone(), tree.clone()))
    }

    /// Puts a commit on a branch of the user's repository. Its objects are hashed and checked again on the way.
    pub async fn deliver(&self, commit: &ObjectId, branch: &str) -> Result<()> {
        let revs = format!("{commit}\n^{}\n", self.baseline);
        self.git.send(&revs, &self.repo.git, &["unpack-objects", "-q", "--strict"]).await?;
        self.repo.set_branch(branch, commit).await
    }

    /// Starts a new warm layer: the baseline's files, and the `carry` paths of the user's checkout.
    pub async fn begin_warm(&mut self, carry: &[String]) -> Result<()> {
        let stale = [
            "key",
            "work.manifest",
            "gate.manifest",
            "warm.index",
            "warm.index.lock",
            "baseline.index",
            "warm",
            WORK,
            GATE,
            "live",
            "lfs",
        ];
        let stale = stale.map(|name| self.slot.path(name));
        blocking(move || stale.iter().try_for_each(|path| files::remove(path))).await?;
        (self.live, self.work) = (None, None);
        for dir in [self.tree(), self.home(), self.tmp(), self.downloads()] {
            fs::create_dir_all(&dir).at(&dir)?;
        }
        let git = self.in_tree("warm.index");
        git.text(&["read-tree", "--reset", "-u", self.baseline.as_str()]).await?;
        self.fill_submodules().await?;
        self.link_large_files(&git, &self.baseline).await?;
        let (tree, checkout, carry) = (self.tree(), self.repo.root().to_owned(), carry.to_vec());
        blocking(move || {
            backdate(&tree).and_then(|()| carry.iter().try_for_each(|path| copy_in(&checkout, &tree, path)))
        })
        .await?;
        git.text(&["update-index", "-q", "--refresh"]).await?;
        self.give_git_directory(&self.baseline, "warm.index")
    }

    /// Undoes what was done to tracked files while the warm layer was being built, and names them.
    pub async fn restore_tracked(&self) -> Result<Vec<PathBuf>> {
        let git = self.in_tree("warm.index");
        git.text(&["update-index", "-q", "--ignore-submodules", "--refresh"]).await?;
        let changed = git.bytes(&["diff-files", "--name-only", "-z", "--ignore-submodules"], b"").await?;
        if !changed.is_empty() {
            git.text(&["read-tree", "--reset", "-u", self.baseline.as_str()]).await?;
        }
        self.link_large_files(&git, &self.baseline).await?;
        Ok(records(&changed).map(path_of).collect())
    }

    /// Finishes the warm layer. Nothing can write to it after this.
    pub async fn seal_warm(&mut self, key: &Digest) -> Result<()> {
        self.restore_tracked().await?;
        self.detach_cloned_submodules().await?;
        files::remove(&self.tree().join(".git"))?;
        files::make_empty(&self.tmp())?;
        let (live, warm) = (self.slot.path("live"), self.slot.path("warm"));
        blocking(move || make_copyable(&live).and_then(|()| fs::rename(&live, &warm).at(&warm))).await?;
        self.slot.mark_warm(key)
    }

    /// The warm layer with `commit` over it, and nothing of any earlier gate or worker.
    pub async fn enter_gate(&mut self, commit: &ObjectId) -> Result<()> {
        self.enter(GATE)?;
        self.reset(GATE, commit).await.map(drop)
    }

    /// Enters the gate's layer, unless some layer is live.
    pub async fn need_layer(&mut self, commit: &ObjectId) -> Result<()> {
        if self.slot.path("live").exists() { Ok(()) } else { self.enter_gate(commit).await }
    }

    /// The worker's layer as its last turn left it, or on the first turn, the warm layer with `commit` over it.
    pub async fn enter_work(&mut self, commit: &ObjectId) -> Result<()> {
        self.enter(WORK)?;
        if self.work.is_none() {
            self.work = Some(Arc::new(self.reset(WORK, commit).await?));
        }
        for dir in [self.tree(), self.home()] {
            files::open_up(&dir, &dir.symlink_metadata().at(&dir)?)?;
        }
        files::make_empty(&self.tmp())
    }

    /// Has the next turn start from the warm layer again, without whatever was left out of a candidate.
    pub fn discard_work(&mut self) {
        self.work = None;
    }

    /// Ends the lease, keeping only what the next run can use.
    pub async fn close(mut self) -> Result<()> {
        self.park()?;
        _ = fs::rename(self.slot.path("run.git/objects/pack"), self.slot.path("packs"));
        let leftovers = ["run.git", "work/tmp", "services"].map(|name| self.slot.path(name));
        blocking(move || leftovers.iter().try_for_each(|path| files::remove(path))).await
    }

    fn park(&mut self) -> Result<()> {
        let Some(layer) = self.live.take() else { return Ok(()) };
        fs::rename(self.slot.path("live"), self.slot.path(layer)).at(self.slot.path(layer))
    }

    fn enter(&mut self, layer: &'static str) -> Result<()> {
        self.park()?;
        let parked = self.slot.path(layer);
        fs::create_dir_all(&parked).and_then(|()| fs::rename(&parked, self.slot.path("live"))).at(&parked)?;
        self.live = Some(layer);
        Ok(())
    }

    async fn reset(&self, layer: &str, commit: &ObjectId) -> Result<Manifest> {
        let [warm, live, record] = ["warm", "live", &format!("{layer}.manifest")].map(|name| self.slot.path(name));
        let manifest = blocking(move || mirror::sync(&warm, &live, &record)).await?;
        // git writes only the files that differ, and they get the present time: newer than anything built from the old.
        let index = "run.git/live.index";
        fs::copy(self.slot.path("warm.index"), self.slot.path(index)).at(self.slot.path(index))?;
        if *commit != self.baseline {
            let args = ["-c", "core.checkStat=minimal", "-c", "core.trustctime=false", "read-tree", "--reset", "-u"];
            self.move_submodules(commit).await?;
            self.release_large_files(&self.in_tree(index), commit).await?;
            self.in_tree(index).text(&[&args[..], &[self.baseline.as_str(), commit.as_str()]].concat()).await?;
            self.link_large_files(&self.in_tree(index), commit).await?;
        }
        self.give_git_directory(commit, index)?;
        Ok(manifest)
    }

    fn in_tree(&self, index: &str) -> Git {
        self.git.in_dir(&self.tree()).with("GIT_WORK_TREE", self.tree()).with("GIT_INDEX_FILE", self.slot.path(index))
    }

    fn give_git_directory(&self, head: &ObjectId, index: &str) -> Result<()> {
        history::lay_out_for_tree(&self.tree(), head, &self.slot.path("run.git"), &self.slot.path(index))
    }
}

/// Python knows a source file by its size and the whole second it was written in, so an edit must fall in a later one.
fn backdate(tree: &Path) -> Result<()> {
    let then = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed() - 3;
    walk(tree, &|path, _| files::set_mtime(path, then, 0))
}

fn make_copyable(layer: &Path) -> Result<()> {
    walk(layer, &files::open_up)
}

fn walk(dir: &Path, visit: &dyn Fn(&Path, &fs::Metadata) -> Result<()>) -> Result<()> {
    for (name, meta) in files::entries(dir)? {
        let path = dir.join(name);
        visit(&path, &meta)?;
        if meta.is_dir() {
            walk(&path, visit)?;
        }
    }
    Ok(())
}

fn copy_in(checkout: &Path, tree: &Path, path: &str) -> Result<()> {
    let refuse = |why| Error::Carry { path: path.to_owned(), why };
    let source = checkout.join(path).canonicalize().map_err(|_| refuse("is not in the checkout"))?;
    if tree.join(path).symlink_metadata().is_ok() {
        return Err(refuse("is tracked by git, or carried twice"));
    }
    // A repository could otherwise commit a link to anywhere, and have a harmless-looking path carried through it.
    let mut above = Path::new(path).ancestors().skip(1);
    if above.any(|dir| tree.join(dir).is_symlink()) {
        return Err(refuse("is behind a tracked symlink"));
    }
    files::clear_way(tree, Path::new(path))?;
    mirror::duplicate(&source, &tree.join(path), &source.metadata().at(&source)?).map(drop)
}
