//! The pool of folders that runs lease. It bounds its own size, so nobody has to remember `gc`.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use greenlit_core::ids::Digest;
use greenlit_fs::{At, files};

use crate::{Result, furnishings};

const IDLE_PER_REPOSITORY: usize = 2;
const IDLE_IN_ALL: usize = 8;
const IDLE_BYTES: u64 = 20 << 30;
const SOON_USED_AGAIN: Duration = Duration::from_hours(1);
pub(crate) const KIN: &str = "kin";
/// A registry's newest versions are in no key, so what `setup` made is not passed on for ever.
const SETUP_LASTS: Duration = Duration::from_hours(7 * 24);
const IDLE_FOR: Duration = Duration::from_hours(14 * 24);

pub struct Slots {
    dir: PathBuf,
    /// The large files that slots have hard links to.
    shared: PathBuf,
}

/// A leased folder. The lock file sits beside it and is never deleted, so two holders cannot lock
/// different files.
pub struct Slot {
    dir: PathBuf,
    lock: Arc<File>,
    pub(crate) shared: PathBuf,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Reclaimed {
    pub slots: usize,
    pub bytes: u64,
}

impl Slot {
    fn try_lease(dir: PathBuf, shared: &Path) -> Result<Option<Self>> {
        let path = dir.with_extension("lock");
        let lock = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .at(&path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self {
                dir,
                lock: Arc::new(lock),
                shared: shared.to_owned(),
            })),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error).at(&path)?,
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub(crate) fn lock(&self) -> Arc<File> {
        self.lock.clone()
    }

    /// Records the inputs of the warm layer, and roughly what the slot weighs once that has been
    /// copied twice.
    pub(crate) fn mark_warm(&self, key: &Digest) -> Result<()> {
        let bytes = files::size(&self.dir) + 2 * files::size(&self.path("warm"));
        files::write_whole(&self.path("bytes"), bytes.to_string().as_bytes())?;
        Ok(files::write_whole(
            &self.path("key"),
            key.as_str().as_bytes(),
        )?)
    }

    /// Records the inputs of a `setup` that has just run, but for the commit.
    pub(crate) fn mark_kin(&self, kin: &Digest) -> Result<()> {
        Ok(files::write_whole(
            &self.path(KIN),
            kin.as_str().as_bytes(),
        )?)
    }

    pub(crate) fn is_kin(&self, kin: &Digest) -> bool {
        is_kin(&self.dir, kin)
    }

    pub(crate) fn is_warm(&self, key: &Digest) -> bool {
        is_warm(&self.dir, key)
    }
}

fn is_warm(dir: &Path, key: &Digest) -> bool {
    fs::read_to_string(dir.join("key")).is_ok_and(|stored| stored == key.as_str())
}

fn is_kin(dir: &Path, kin: &Digest) -> bool {
    let file = dir.join(KIN);
    let age = file
        .metadata()
        .and_then(|meta| meta.modified())
        .ok()
        .and_then(|time| time.elapsed().ok());
    dir.join("key").exists()
        && age.is_some_and(|age| age < SETUP_LASTS)
        && fs::read_to_string(file).is_ok_and(|stored| stored == kin.as_str())
}

fn last_used(dir: &Path) -> SystemTime {
    dir.with_extension("lock")
        .metadata()
        .and_then(|meta| meta.modified())
        .unwrap_or(SystemTime::UNIX_EPOCH)
}

fn repository_of(dir: &Path) -> String {
    dir.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .split('-')
        .next()
        .unwrap_or_default()
        .to_owned()
}

impl Slots {
    pub fn new(dir: PathBuf, shared: PathBuf) -> Self {
        Self { dir, shared }
    }

    /// Most recently used first.
    fn all(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let mut dirs: Vec<PathBuf> = entries
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect();
        dirs.retain(|dir| files::is_named_by_id(dir));
        dirs.sort_by_cached_key(|dir| std::cmp::Reverse(last_used(dir)));
        dirs
    }

    /// Prefers a slot that is warm for `key`, then one that is so for another commit, then the repository's stalest once it has its share,
    /// then a new one.
    pub fn lease(&self, repository: &str, key: &Digest, kin: Option<&Digest>) -> Result<Slot> {
        fs::create_dir_all(&self.dir).at(&self.dir)?;
        let own: Vec<PathBuf> = self
            .all()
            .into_iter()
            .filter(|dir| repository_of(dir) == repository)
            .collect();
        let warm = own.iter().filter(|dir| is_warm(dir, key)).cloned();
        let related = own
            .iter()
            .filter(|dir| kin.is_some_and(|kin| is_kin(dir, kin)))
            .cloned();
        let stale = own
            .iter()
            .rev()
            .filter(|dir| own.len() >= IDLE_PER_REPOSITORY || !dir.join("key").exists())
            .cloned();
        let new = (0u32..)
            .map(|n| self.dir.join(format!("{repository}-{n}")))
            .filter(|dir| !own.contains(dir));
        let mut leases = warm
            .chain(related)
            .chain(stale)
            .chain(new)
            .map(|dir| Slot::try_lease(dir, &self.shared))
            .filter_map(Result::transpose);
        let slot = leases.next().expect("there is always another name")?;
        fs::create_dir_all(&slot.dir).at(&slot.dir)?;
        slot.lock.set_modified(SystemTime::now()).at(&slot.dir)?;
        Ok(slot)
    }

    /// Removes the idle slots that are past the pool's limits. While runs follow one another side
    /// by side, each would remove the slot that the next one needs, so the last of them does that.
    pub fn trim(&self) -> Result<Reclaimed> {
        let is_leased =
            |dir: &PathBuf| matches!(Slot::try_lease(dir.clone(), &self.shared), Ok(None));
        let busy: Vec<String> = self
            .all()
            .into_iter()
            .filter(is_leased)
            .map(|dir| repository_of(&dir))
            .collect();
        let mut kept: Vec<String> = Vec::new();
        let mut bytes: u64 = 0;
        self.reclaim(|dir| {
            let size = fs::read_to_string(dir.join("bytes"))
                .ok()
                .and_then(|text| text.parse().ok())
                .unwrap_or(0);
            let repository = repository_of(dir);
            let keep = kept.iter().filter(|other| **other == repository).count()
                < IDLE_PER_REPOSITORY
                && kept.len() < IDLE_IN_ALL
                && (kept.is_empty() || bytes + size <= IDLE_BYTES)
                && last_used(dir).elapsed().unwrap_or_default() < IDLE_FOR;
            if busy.contains(&repository)
                && last_used(dir).elapsed().unwrap_or_default() < SOON_USED_AGAIN
            {
                return true;
            } else if keep {
                kept.push(repository);
                bytes += size;
            }
            keep
        })
    }

    pub fn clear(&self) -> Result<Reclaimed> {
        self.reclaim(|_| false)
    }

    fn reclaim(&self, mut keep: impl FnMut(&Path) -> bool) -> Result<Reclaimed> {
        let mut reclaimed = Reclaimed::default();
        for dir in self.all().into_iter().filter(|dir| !keep(dir)) {
            if let Some(slot) = Slot::try_lease(dir, &self.shared)? {
                reclaimed = Reclaimed {
                    slots: reclaimed.slots + 1,
                    bytes: reclaimed.bytes + files::size(&slot.dir),
                };
                // These vouch for the rest, so they go first.
                files::remove(&slot.path("key"))?;
                files::remove(&slot.path("history.git/tip"))?;
                furnishings::remove_short_tmp(&slot)?;
                files::remove(&slot.dir)?;
            }
        }
        let shared = files::entries(&self.shared).unwrap_or_default().into_iter();
        for (name, meta) in
            shared.filter(|(name, meta)| meta.nlink() == 1 && files::is_named_by_id(name.as_ref()))
        {
            reclaimed.bytes += meta.len();
            files::remove(&self.shared.join(name))?;
        }
        Ok(reclaimed)
    }
}
