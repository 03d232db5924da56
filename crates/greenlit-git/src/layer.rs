//! Single files in the live layer, between two programs. Its symlinks are someone else's, and are never followed.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::{At, Result, Workspace, blocking, files};

/// Equal at two moments only if nothing wrote to the file in between, even to put it back as it was.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileStamp(Option<(u64, i64, i64)>);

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
        let (file, mode) = (self.tree().join(path), if executable { 0o755 } else { 0o644 });
        fs::write(&file, content).and_then(|()| fs::set_permissions(&file, Permissions::from_mode(mode))).at(&file)
    }

    /// Removes whatever is at the path, if it can be reached without a symlink.
    pub fn take_away(&self, path: &Path) -> Result<()> {
        if self.metadata(path).is_some() { self.clear(path) } else { Ok(()) }
    }

    fn clear(&self, path: &Path) -> Result<()> {
        files::clear_way(&self.slot.path("live"), &Path::new("tree").join(path))
    }

    pub fn metadata(&self, path: &Path) -> Option<Metadata> {
        let is_folder = |dir: &Path| {
            self.tree().join(dir).components().as_path().symlink_metadata().is_ok_and(|meta| meta.is_dir())
        };
        path.ancestors().skip(1).all(is_folder).then(|| self.tree().join(path).symlink_metadata().ok())?
    }

    /// `None` unless it is a plain file.
    pub fn open_file(&self, path: &Path) -> Option<File> {
        self.metadata(path).filter(Metadata::is_file).and_then(|_| File::open(self.tree().join(path)).ok())
    }

    /// The paths directly in a folder, in order.
    pub fn paths_in(&self, dir: &Path) -> Vec<PathBuf> {
        let is_folder = self.metadata(dir).is_some_and(|meta| meta.is_dir());
        let entries = fs::read_dir(self.tree().join(dir)).into_iter().filter(|_| is_folder).flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| dir.join(entry.file_name())).collect();
        paths.sort();
        paths
    }

    /// All that is directly in these folders, each with whether it is a folder itself.
    pub async fn entries_in(&self, folders: BTreeSet<PathBuf>) -> BTreeSet<(PathBuf, bool)> {
        let tree = self.tree();
        let list = move |dir: PathBuf| {
            let entries = fs::read_dir(tree.join(&dir)).into_iter().flatten().flatten();
            entries.map(move |entry| (dir.join(entry.file_name()), entry.file_type().is_ok_and(|kind| kind.is_dir())))
        };
        blocking(move || folders.into_iter().flat_map(list).collect()).await
    }

    pub async fn stamps(&self, paths: Vec<PathBuf>) -> Vec<FileStamp> {
        let tree = self.tree();
        let stamp = |meta: Metadata| (meta.ino(), meta.ctime(), meta.ctime_nsec());
        blocking(move || {
            paths.iter().map(|path| FileStamp(tree.join(path).symlink_metadata().ok().map(stamp))).collect()
        })
        .await
    }
}
