//! A leased slot in use: the warm layer, the worker's copy of it, and the gate's. For a tree that
//! `setup` would make something else of, there is also a remade layer, with a copy for the gate.
//!
//! Each layer has a `tree`, a `home` and a `tmp`. Whichever is in use is renamed to `live`, so that
//! all three are seen at one path on every back end: virtualenvs, editable installs and build
//! caches record where they were made.

pub(crate) mod rebase;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::record::{Change, Listed};
use greenlit_fs::{At, blocking, files};

use crate::call::{Git, path_of, records};
use crate::furnishings::{self, Furnishings};
use crate::known::Known;
use crate::mirror::{self, Manifest};
use crate::outputs::{self, Inventory};
use crate::seeding::{backdate, copy_in, make_copyable};
use crate::warmth::{SetupEdit, Trace, Warmth};
use crate::{Error, Identity, Repo, Result, Slot, history, in_parallel, lfs};

const WORK: &str = "work";
const GATE: &str = "gate";
const REMADE: &str = "remade";
const REMADE_GATE: &str = "remade-gate";
/// These hold what a worker's code has made, and so last no longer than the lease.
const OF_THE_REMADE: [&str; 3] = [REMADE, REMADE_GATE, "remade-gate.manifest"];
const WARMTH: &str = "warm.record";
const LIVE_INDEX: &str = "run.git/live.index";
const REMADE_INDEX: &str = "run.git/remade.index";
/// The packs that the slot's last run was sent. git copies an object from a pack some 20 times as
/// fast as a loose one, and each run on a long branch needs nearly the same ones. No worker or
/// stage can read these.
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
    furnishings: Furnishings,
    /// In place of each layer's own `tmp`.
    short_tmp: Option<PathBuf>,
    /// Of the worker's layer, once it has been entered.
    pub(crate) work: Option<Arc<Manifest>>,
    warmth: Option<Warmth>,
    /// The warm layer as `setup` left it, until it is sealed.
    after_setup: Option<Inventory>,
    /// The commits that the run brought along or has delivered. A branch at one of them has nothing
    /// of the user's.
    own_commits: Mutex<Vec<ObjectId>>,
}

impl Workspace {
    pub async fn open(
        slot: Slot,
        repo: &Repo,
        baseline: &ObjectId,
        furnishings: Furnishings,
    ) -> Result<Self> {
        history::update(&slot.path("history.git"), repo, baseline).await?;
        history::lay_out(
            &slot.path("run.git"),
            baseline,
            Some(&slot.path("history.git")),
            "",
        )?;
        history::add_branches(&slot.path("run.git"), repo, baseline).await?;
        furnishings::remove_short_tmp(&slot)?;
        fs::create_dir(slot.path(SENT_BEFORE)).at(slot.path(SENT_BEFORE))?;
        _ = fs::rename(slot.path("packs"), slot.path(SENT_BEFORE).join("pack"));
        // A crash leaves a layer live. Under either name it is checked file by file before it is
        // used.
        match [WORK, GATE]
            .into_iter()
            .find(|layer| !slot.path(layer).exists())
        {
            Some(layer) if slot.path("live").exists() => {
                fs::rename(slot.path("live"), slot.path(layer)).at(slot.path(layer))?
            }
            _ => files::remove(&slot.path("live"))?,
        }
        OF_THE_REMADE
            .iter()
            .try_for_each(|name| files::remove(&slot.path(name)))?;
        let git = repo.git.isolated(&slot.path("run.git"));
        Ok(Self {
            warmth: fs::read(slot.path(WARMTH))
                .ok()
                .and_then(|bytes| postcard::from_bytes(&bytes).ok()),
            after_setup: None,
            short_tmp: furnishings.make_short_tmp(&slot),
            furnishings,
            own_commits: Mutex::default(),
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
        self.short_tmp
            .clone()
            .unwrap_or_else(|| self.slot.path("live/tmp"))
    }

    /// The links beside the tree, which lead to what is beside the checkout.
    pub fn neighbours(&self) -> impl Iterator<Item = PathBuf> {
        let links = self.furnishings.neighbours(self.repo.root());
        links.map(|(name, _)| self.slot.path("live").join(name))
    }

    /// Downloads that outlive a warm layer. Only `setup` may be given this.
    pub fn downloads(&self) -> PathBuf {
        self.slot.path("downloads")
    }

    /// A copy of the downloads for a `setup` that runs a worker's code. What it writes there is
    /// undone before the next.
    pub async fn copy_of_downloads(&self) -> Result<PathBuf> {
        let [source, copy, record] =
            ["downloads", "downloads-copy", "downloads.manifest"].map(|name| self.slot.path(name));
        blocking(move || mirror::sync(&source, &copy, &record).map(|_| copy)).await
    }

    /// What the tree's git directories and large files lead to.
    pub fn objects(&self) -> impl Iterator<Item = PathBuf> {
        let objects = [
            "history.git/objects",
            "run.git/objects",
            "modules",
            "run.git/modules",
        ];
        objects
            .map(|dir| self.slot.path(dir))
            .into_iter()
            .chain(lfs::large_files(self))
    }

    pub fn lease(&self) -> Arc<File> {
        self.slot.lock()
    }

    /// Whether the warm layer is as `setup` would make it for this key.
    pub fn is_warm(&self, key: &Digest) -> bool {
        self.slot.is_warm(key)
            && self
                .warmth
                .as_ref()
                .is_some_and(|warmth| !warmth.is_spoiled)
    }

    /// `None` until `setup` has had its turn.
    pub fn warmth(&self) -> Option<&Warmth> {
        self.warmth.as_ref()
    }

    /// The live layer's own `CARGO_HOME`, if `setup` fetched crates into it. Without any, the
    /// user's serves, read-only.
    pub fn cargo_home(&self) -> Option<PathBuf> {
        let source = match self.live {
            Some(REMADE_GATE) => REMADE,
            _ if self.slot.path("key").exists() => "warm",
            _ => "live",
        };
        let has = |dir: &&str| {
            self.slot
                .path(source)
                .join("home/.cargo")
                .join(dir)
                .exists()
        };
        ["registry", "git"]
            .iter()
            .any(has)
            .then(|| self.home().join(".cargo"))
    }

    /// Brings in a commit of the user's repository that descends from the baseline.
    pub async fn fetch(&self, commit: &ObjectId) -> Result<()> {
        self.own_commits().push(commit.clone());
        if *commit == self.baseline {
            return Ok(());
        }
        let mut alternates = self.slot.path(SENT_BEFORE).into_os_string();
        self.repo
            .git
            .variable(ALTERNATES)
            .inspect(|theirs| alternates.push(format!(":{theirs}")));
        let sender = self.repo.git.with(ALTERNATES, alternates);
        sender
            .send(
                &format!("{commit}\n^{}\n", self.baseline),
                &self.git,
                &["index-pack", "--stdin"],
            )
            .await
    }

    pub async fn tree_of(&self, commit: &ObjectId) -> Result<ObjectId> {
        if *commit == self.baseline {
            self.repo.tree_of(commit).await
        } else {
            self.known.tree_of(&self.git, commit).await
        }
    }

    pub async fn changes(&self, tree: &ObjectId) -> Result<Listed<Change>> {
        Ok(self
            .between(&self.baseline, tree)
            .await?
            .into_iter()
            .map(|(_, change)| change)
            .collect())
    }

    pub(crate) async fn between(
        &self,
        from: &ObjectId,
        to: &ObjectId,
    ) -> Result<Vec<(PathBuf, Change)>> {
        self.known
            .changes
            .get_or((from.clone(), to.clone()), self.git.changes(from, to))
            .await
    }

    pub async fn commit(
        &self,
        tree: &ObjectId,
        parent: &ObjectId,
        message: &str,
        by: &Identity,
    ) -> Result<ObjectId> {
        self.git
            .commit(tree, parent, message, by)
            .await
            .inspect(|commit| self.known.trees.insert(commit.clone(), tree.clone()))
    }

    /// Puts a commit on a branch of the user's repository. Its objects are hashed and checked again
    /// on the way.
    pub async fn deliver(&self, commit: &ObjectId, branch: &str) -> Result<()> {
        let revs = format!("{commit}\n^{}\n", self.baseline);
        self.git
            .send(&revs, &self.repo.git, &["unpack-objects", "-q", "--strict"])
            .await?;
        let known = self.own_commits().clone();
        self.own_commits().push(commit.clone());
        self.repo.work().put_work(branch, commit, &known).await
    }

    fn own_commits(&self) -> MutexGuard<'_, Vec<ObjectId>> {
        self.own_commits
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a new warm layer: the baseline's files, and the `carry` paths of the user's checkout.
    pub async fn begin_warm(&mut self, carry: &[String]) -> Result<()> {
        let stale = [
            "key",
            crate::slots::KIN,
            WARMTH,
            "downloads.manifest",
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
        self.live = None;
        self.work = None;
        self.warmth = None;
        for dir in [self.tree(), self.home(), self.tmp(), self.downloads()] {
            fs::create_dir_all(&dir).at(&dir)?;
        }
        self.furnishings.fill(&self.home())?;
        let git = self.in_tree("warm.index");
        git.text(&["read-tree", "--reset", "-u", self.baseline.as_str()])
            .await?;
        self.fill_submodules().await?;
        lfs::link_large_files(self, &git, &self.baseline).await?;
        let tree = self.tree();
        let checkout = self.repo.root().to_owned();
        let carry = carry.to_vec();
        blocking(move || {
            backdate(&tree).and_then(|()| {
                carry
                    .iter()
                    .try_for_each(|path| copy_in(&checkout, &tree, path))
            })
        })
        .await?;
        git.text(&["update-index", "-q", "--refresh"]).await?;
        self.finish_layer(&self.baseline, "warm.index")
    }

    /// Records what `setup` has done in the new warm layer, and names the tracked files that it
    /// changed.
    pub async fn note_setup(&mut self, setup: Trace, kin: Option<&Digest>) -> Result<Vec<PathBuf>> {
        kin.map(|kin| self.slot.mark_kin(kin)).transpose()?;
        let has_written = !setup.written_beyond(&Trace::default()).is_empty();
        let changed = if has_written {
            self.changed_tracked().await?
        } else {
            Vec::new()
        };
        let edits = changed
            .iter()
            .map(|path| SetupEdit::of(self, path))
            .collect::<Result<_>>()?;
        self.warmth = Some(Warmth {
            setup,
            edits,
            ..Warmth::default()
        });
        // No gate has what is there, so the seed's close must not rest on it either.
        files::make_empty(&self.tmp())?;
        let live = self.slot.path("live");
        self.after_setup = Some(blocking(move || in_parallel(|| Inventory::of(&live))).await);
        Ok(changed)
    }

    async fn changed_tracked(&self) -> Result<Vec<PathBuf>> {
        let git = self.in_tree("warm.index");
        git.text(&["update-index", "-q", "--ignore-submodules", "--refresh"])
            .await?;
        let changed = git
            .bytes(
                &["diff-files", "--name-only", "-z", "--ignore-submodules"],
                b"",
            )
            .await?;
        Ok(records(&changed).map(path_of).collect())
    }

    /// Finishes the warm layer, with its tracked files as they are committed. Nothing can write to
    /// it after this.
    pub async fn seal_warm(&mut self, key: &Digest) -> Result<()> {
        let git = self.in_tree("warm.index");
        if !self.changed_tracked().await?.is_empty() {
            git.text(&["read-tree", "--reset", "-u", self.baseline.as_str()])
                .await?;
        }
        lfs::link_large_files(self, &git, &self.baseline).await?;
        self.tidy().await?;
        let tracked = self.list(&self.baseline).await?;
        let live = self.slot.path("live");
        let before = self.after_setup.take();
        let since = blocking(move || in_parallel(|| before.map(|before| before.since(&live))))
            .await
            .unwrap_or_default();
        let in_tree = |path: &Path| path.strip_prefix("tree").ok().map(Path::to_owned);
        let warmth = self.warmth.get_or_insert_default();
        warmth.is_spoiled = since
            .altered
            .iter()
            .any(|path| in_tree(path).is_none_or(|path| !tracked.contains_key(path)));
        warmth.commit = self.baseline.to_string();
        warmth.built = since.made;
        // What `setup` had deleted is back.
        warmth.built.retain(|path| {
            in_tree(path.as_ref()).is_none_or(|path| tracked.under(&path).next().is_none())
        });
        let record = self.slot.path(WARMTH);
        files::write_whole(
            &record,
            &postcard::to_stdvec(warmth)
                .map_err(std::io::Error::other)
                .at(&record)?,
        )?;
        fs::rename(self.slot.path("live"), self.slot.path("warm")).at(self.slot.path("warm"))?;
        self.slot.mark_warm(key)
    }

    /// Makes the live layer fit to be copied.
    async fn tidy(&self) -> Result<()> {
        let live = self.slot.path("live");
        blocking(move || make_copyable(&live)).await?;
        self.detach_cloned_submodules().await?;
        files::remove(&self.tree().join(".git"))?;
        Ok(files::make_empty(&self.tmp())?)
    }

    /// Starts a layer for `setup` to run on: the files of `commit`, the `carry` paths, and the warm
    /// layer's caches. Says whether there are any of those.
    pub async fn begin_remade(&mut self, commit: &ObjectId, carry: &[String]) -> Result<bool> {
        self.park()?;
        let stale = OF_THE_REMADE.map(|name| self.slot.path(name));
        blocking(move || stale.iter().try_for_each(|path| files::remove(path))).await?;
        self.enter(REMADE)?;
        let [warm, live] = ["warm", "live"].map(|name| self.slot.path(name));
        let tracked = self.list(&self.baseline).await?;
        let copy = move |top: &str| outputs::copy_sources(&warm, &live, top.as_ref(), &tracked);
        let has_caches =
            blocking(move || in_parallel(|| Ok::<_, Error>(copy("tree")? | copy("home")?))).await?;
        files::make_empty(&self.tmp())?;
        self.furnishings.fill(&self.home())?;
        self.check_out(("warm.index", &self.baseline), commit)
            .await?;
        let tree = self.tree();
        let checkout = self.repo.root().to_owned();
        // A commit that tracks a carried path has its own.
        let now = self.list(commit).await?;
        let carry: Vec<String> = carry
            .iter()
            .filter(|path| now.under(path.as_ref()).next().is_none())
            .cloned()
            .collect();
        blocking(move || {
            carry.iter().try_for_each(|path| {
                files::clear_way(&tree, path.as_ref())?;
                copy_in(&checkout, &tree, path)
            })
        })
        .await?;
        fs::copy(self.slot.path(LIVE_INDEX), self.slot.path(REMADE_INDEX))
            .at(self.slot.path(REMADE_INDEX))?;
        Ok(has_caches)
    }

    /// Gives each file of the live layer, outside its caches, the content that `change` makes of
    /// it, if any.
    pub async fn rewrite(
        &self,
        change: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + 'static,
    ) -> Result<()> {
        let live = self.slot.path("live");
        blocking(move || make_copyable(&live).and_then(|()| outputs::rewrite(&live, change))).await
    }

    /// Finishes the remade layer. Nothing can write to it after this.
    pub async fn seal_remade(&mut self) -> Result<()> {
        self.tidy().await?;
        self.park()
    }

    /// The layer that was remade for `made_for`, with `commit` over it.
    pub async fn enter_remade(&mut self, made_for: &ObjectId, commit: &ObjectId) -> Result<()> {
        self.enter(REMADE_GATE)?;
        self.mirror(REMADE, REMADE_GATE).await?;
        self.check_out((REMADE_INDEX, made_for), commit).await
    }

    /// The warm layer with all that the seed's close built, and nothing of any earlier gate or
    /// worker.
    pub async fn enter_built(&mut self) -> Result<()> {
        self.enter_warm(&self.baseline.clone(), &[]).await
    }

    /// The warm layer as `setup` left it, with `commit` over it. Of what the seed's close built,
    /// only caches stay.
    pub async fn enter_gate(&mut self, commit: &ObjectId) -> Result<()> {
        let built = self.warmth.iter().flat_map(|warmth| &warmth.built);
        self.enter_warm(
            commit,
            &built
                .map(|path| self.slot.path("live").join(path))
                .collect::<Vec<_>>(),
        )
        .await
    }

    async fn enter_warm(&mut self, commit: &ObjectId, without: &[PathBuf]) -> Result<()> {
        self.enter(GATE)?;
        self.mirror("warm", GATE).await?;
        without.iter().try_for_each(|path| files::remove(path))?;
        self.check_out(("warm.index", &self.baseline), commit)
            .await?;
        self.warmth
            .iter()
            .flat_map(|warmth| &warmth.edits)
            .try_for_each(|edit| edit.apply(self))
    }

    /// Enters the gate's layer, unless some layer is live.
    pub async fn need_layer(&mut self, commit: &ObjectId) -> Result<()> {
        if self.slot.path("live").exists() {
            Ok(())
        } else {
            self.enter_gate(commit).await
        }
    }

    /// The worker's layer as its last turn left it, or on the first turn, the warm layer with
    /// `commit` over it.
    pub async fn enter_work(&mut self, commit: &ObjectId) -> Result<()> {
        self.enter(WORK)?;
        if self.work.is_none() {
            let manifest = self.mirror("warm", WORK).await?;
            self.check_out(("warm.index", &self.baseline), commit)
                .await?;
            self.work = Some(Arc::new(manifest));
        }
        for dir in [self.tree(), self.home()] {
            files::open_up(&dir, &dir.symlink_metadata().at(&dir)?)?;
        }
        Ok(files::make_empty(&self.tmp())?)
    }

    /// Has the next turn start from the warm layer again, without whatever was left out of a
    /// candidate.
    pub fn discard_work(&mut self) {
        self.work = None;
    }

    /// Ends the lease, keeping only what the next run can use.
    pub async fn close(mut self) -> Result<()> {
        self.park()?;
        furnishings::remove_short_tmp(&self.slot)?;
        _ = fs::rename(
            self.slot.path("run.git/objects/pack"),
            self.slot.path("packs"),
        );
        let leftovers = ["run.git", "work/tmp", "services"]
            .iter()
            .chain(&OF_THE_REMADE);
        let leftovers: Vec<PathBuf> = leftovers.map(|name| self.slot.path(name)).collect();
        Ok(blocking(move || leftovers.iter().try_for_each(|path| files::remove(path))).await?)
    }

    fn park(&mut self) -> Result<()> {
        let Some(layer) = self.live.take() else {
            return Ok(());
        };
        Ok(fs::rename(self.slot.path("live"), self.slot.path(layer)).at(self.slot.path(layer))?)
    }

    fn enter(&mut self, layer: &'static str) -> Result<()> {
        self.park()?;
        let parked = self.slot.path(layer);
        fs::create_dir_all(&parked)
            .and_then(|()| fs::rename(&parked, self.slot.path("live")))
            .at(&parked)?;
        self.live = Some(layer);
        self.short_tmp
            .as_deref()
            .map(files::make_empty)
            .transpose()?;
        Ok(())
    }

    /// Makes the live layer, which is `layer`, equal to `source` again.
    async fn mirror(&self, source: &str, layer: &str) -> Result<Manifest> {
        let [source, live, record] =
            [source, "live", &format!("{layer}.manifest")].map(|name| self.slot.path(name));
        blocking(move || mirror::sync(&source, &live, &record)).await
    }

    /// Takes the live tree from the commit that an index describes to another.
    async fn check_out(&self, (index, from): (&str, &ObjectId), commit: &ObjectId) -> Result<()> {
        // git writes only the files that differ, and they get the present time: newer than anything
        // built from the old.
        fs::copy(self.slot.path(index), self.slot.path(LIVE_INDEX))
            .at(self.slot.path(LIVE_INDEX))?;
        if commit != from {
            let git = self.in_tree(LIVE_INDEX);
            let args = [
                "-c",
                "core.checkStat=minimal",
                "-c",
                "core.trustctime=false",
                "read-tree",
                "--reset",
                "-u",
            ];
            self.move_submodules(from, commit).await?;
            lfs::release_large_files(self, &git, commit).await?;
            git.text(&[&args[..], &[from.as_str(), commit.as_str()]].concat())
                .await?;
            lfs::link_large_files(self, &git, commit).await?;
        }
        self.finish_layer(commit, LIVE_INDEX)
    }

    fn in_tree(&self, index: &str) -> Git {
        self.git
            .in_dir(&self.tree())
            .with("GIT_WORK_TREE", self.tree())
            .with("GIT_INDEX_FILE", self.slot.path(index))
    }

    /// Gives the live tree its neighbours and its git directory.
    fn finish_layer(&self, head: &ObjectId, index: &str) -> Result<()> {
        self.furnishings
            .link_neighbours(self.repo.root(), &self.slot.path("live"))?;
        history::lay_out_for_tree(
            &self.tree(),
            head,
            &self.slot.path("run.git"),
            &self.slot.path(index),
            &self.repo.settings.remotes,
        )
    }
}
