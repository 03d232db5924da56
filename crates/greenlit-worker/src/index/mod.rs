//! An index of a workspace's symbols and words. A file is parsed only when its content's hash is
//! new.

mod facts;
mod imports;
mod queries;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use greenlit_core::Logged;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use self::facts::{Facts, Language};
use crate::folder::{Folder, Stamp};

/// It is only a cache, so a file of another version is built again.
const VERSION: u32 = 1;
/// Larger files are generated or are data. `grep` and `read` still reach them.
const LARGEST: u64 = 1 << 20;

type Blob = [u8; 32];

#[derive(Default)]
pub struct Index {
    files: BTreeMap<PathBuf, Indexed>,
    by_blob: HashMap<Blob, Arc<Facts>>,
    /// How many files have been parsed since it was loaded or saved.
    pub parsed: usize,
}

#[derive(Clone)]
struct Indexed {
    stamp: Stamp,
    blob: Blob,
    facts: Arc<Facts>,
}

impl Index {
    pub fn load(file: &Path) -> Self {
        let stored = std::fs::read(file).ok().and_then(|bytes| {
            let (VERSION, rest) = postcard::take_from_bytes(&bytes).ok()? else {
                return None;
            };
            postcard::from_bytes::<Vec<(Blob, Facts)>>(rest).ok()
        });
        let by_blob = stored
            .into_iter()
            .flatten()
            .map(|(blob, facts)| (blob, Arc::new(facts)))
            .collect();
        Self {
            by_blob,
            ..Self::default()
        }
    }

    /// Keeps only what the workspace has now, so that the file stays the size of one tree's.
    pub fn save(&mut self, file: &Path) {
        if std::mem::take(&mut self.parsed) > 0 {
            let used: BTreeMap<&Blob, &Facts> = self
                .files
                .values()
                .map(|file| (&file.blob, &*file.facts))
                .collect();
            // What cannot be saved is only parsed again.
            if let Some(bytes) = postcard::to_stdvec(&(VERSION, used)).or_log("encoding the index")
            {
                greenlit_fs::files::write_whole(file, &bytes).or_log("saving the index");
            }
        }
    }

    /// Reads the files that have been written since the last time, on every core.
    pub fn refresh(&mut self, folder: &Folder, cancel: &CancellationToken) {
        let found = folder.walk();
        let next = AtomicUsize::new(0);
        let share = || {
            let queue = std::iter::from_fn(|| {
                found
                    .get(next.fetch_add(1, Ordering::Relaxed))
                    .filter(|_| !cancel.is_cancelled())
            });
            queue
                .filter_map(|(path, stamp)| {
                    Some((path.clone(), self.look_at(folder, path, *stamp)?))
                })
                .collect::<Vec<_>>()
        };
        self.files = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..std::thread::available_parallelism()
                .map_or(1, usize::from)
                .min(8))
                .map(|_| scope.spawn(share))
                .collect();
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap_or_default())
                .collect()
        });
        for file in self.files.values() {
            self.parsed +=
                usize::from(self.by_blob.insert(file.blob, file.facts.clone()).is_none());
        }
    }

    /// For a file that may have been written twice within one tick of the file system's clock.
    pub fn forget(&mut self, path: &Path) {
        self.files.remove(path);
    }

    pub fn size(&self) -> usize {
        self.files.len()
    }

    fn look_at(&self, folder: &Folder, path: &Path, stamp: Stamp) -> Option<Indexed> {
        if let Some(known) = self.files.get(path).filter(|known| known.stamp == stamp) {
            return Some(known.clone());
        }
        let bytes = folder.bytes(path, LARGEST).ok()?;
        let language = Language::of(path);
        let blob: Blob = Sha256::new()
            .chain_update(format!("{language:?}\0"))
            .chain_update(&bytes)
            .finalize()
            .into();
        let facts = self.by_blob.get(&blob).cloned().unwrap_or_else(|| {
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            Arc::new(if text.contains('\0') {
                Facts::default()
            } else {
                Facts::of(&text, language)
            })
        });
        Some(Indexed { stamp, blob, facts })
    }
}

#[cfg(test)]
mod tests;
