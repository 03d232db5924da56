//! Single files in the live layer, between two programs. Its symlinks are someone else's, and are
//! never followed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use greenlit_fs::{At, blocking, files};
use rayon::prelude::*;

use crate::{Result, Workspace, in_parallel};

/// Equal at two moments only if nothing wrote to the file in between, even to put it back as it
/// was.
type Stamp = (u64, i64, i64);
/// By name, whether each is a folder, and its stamp.
type Entries = HashMap<OsString, (bool, Stamp)>;

/// What some folders held at one moment.
pub struct Glance(Vec<(PathBuf, Entries)>);

impl Glance {
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0
            .iter()
            .flat_map(|(dir, entries)| entries.keys().map(|name| dir.join(name)))
    }

    /// Each path that differs from an earlier glance at the same folders, and whether a file has
    /// appeared there.
    pub fn since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (PathBuf, bool)> {
        self.0
            .iter()
            .zip(&earlier.0)
            .flat_map(|((dir, now), (_, then))| {
                let changed =
                    now.iter()
                        .filter_map(|(name, entry @ (is_dir, _))| match then.get(name) {
                            Some(old) if old == entry => None,
                            old => Some((name, !is_dir && old.is_none_or(|(was_dir, _)| *was_dir))),
                        });
                let gone = then
                    .keys()
                    .filter(|name| !now.contains_key(*name))
                    .map(|name| (name, false));
                changed
                    .chain(gone)
                    .map(|(name, is_new)| (dir.join(name), is_new))
            })
    }
}

impl Workspace {
    /// A folder of the gate's own, beside the layers.
    pub fn gate_folder(&self) -> PathBuf {
        self.slot.path("instruments")
    }

    /// Where services keep their data, out of reach of the worker and the stages.
    pub fn services_folder(&self) -> PathBuf {
        self.slot.path("services")
    }

    pub fn lay(&self, path: &Path, content: &[u8], executable: bool) -> Result<()> {
        self.clear(path)?;
        let file = self.tree().join(path);
        let mode = if executable { 0o755 } else { 0o644 };
        Ok(fs::write(&file, content)
            .and_then(|()| fs::set_permissions(&file, Permissions::from_mode(mode)))
            .at(&file)?)
    }

    /// Removes whatever is at the path, if it can be reached without a symlink.
    pub fn take_away(&self, path: &Path) -> Result<()> {
        if self.metadata(path).is_some() {
            self.clear(path)
        } else {
            Ok(())
        }
    }

    pub(crate) fn clear(&self, path: &Path) -> Result<()> {
        Ok(files::clear_way(
            &self.slot.path("live"),
            &Path::new("tree").join(path),
        )?)
    }

    pub fn metadata(&self, path: &Path) -> Option<Metadata> {
        let is_folder = |dir: &Path| {
            self.tree()
                .join(dir)
                .components()
                .as_path()
                .symlink_metadata()
                .is_ok_and(|meta| meta.is_dir())
        };
        path.ancestors()
            .skip(1)
            .all(is_folder)
            .then(|| self.tree().join(path).symlink_metadata().ok())?
    }

    /// `None` unless it is a plain file.
    pub fn open_file(&self, path: &Path) -> Option<File> {
        self.metadata(path)
            .filter(Metadata::is_file)
            .and_then(|_| File::open(self.tree().join(path)).ok())
    }

    /// The paths directly in a folder, in order.
    pub fn paths_in(&self, dir: &Path) -> Vec<PathBuf> {
        let is_folder = self.metadata(dir).is_some_and(|meta| meta.is_dir());
        let entries = fs::read_dir(self.tree().join(dir))
            .into_iter()
            .filter(|_| is_folder)
            .flatten()
            .flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| dir.join(entry.file_name())).collect();
        paths.sort();
        paths
    }

    /// A folder that cannot be read counts as empty.
    pub async fn glance(&self, folders: Vec<PathBuf>) -> Glance {
        let tree = self.tree();
        let list = move |dir: PathBuf| {
            let entry = |(name, meta): (_, Metadata)| {
                (
                    name,
                    (meta.is_dir(), (meta.ino(), meta.ctime(), meta.ctime_nsec())),
                )
            };
            let entries = files::entries(&tree.join(&dir))
                .unwrap_or_default()
                .into_iter()
                .map(entry)
                .collect();
            (dir, entries)
        };
        blocking(move || Glance(in_parallel(|| folders.into_par_iter().map(list).collect()))).await
    }
}
