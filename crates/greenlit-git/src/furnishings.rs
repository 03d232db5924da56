//! What a workspace has around its tree, so that it is like the user's checkout.

use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use greenlit_fs::{At, files};
use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::{Result, Slot};

/// In a slot, a link to its folder in [`SHORT_ROOT`].
const SHORT_TMP: &str = "short-tmp";
/// It is on a disk, where `/tmp` is often in memory.
const SHORT_ROOT: &str = "/var/tmp";
const SHORT_PREFIX: &str = "greenlit-";
const OWN_FOLDERS: [&str; 3] = ["tree", "home", "tmp"];

#[derive(Default)]
pub struct Furnishings {
    /// The paths that the job may read. Those beside the checkout are beside the tree too.
    pub readable: Vec<PathBuf>,
    /// Each file's path from the home, and its text.
    pub home_files: Vec<(&'static str, String)>,
    /// For a sandbox that cannot give the temporary folder a shorter name. The path of a socket can
    /// have only about a hundred bytes.
    pub needs_short_tmp: bool,
}

impl Furnishings {
    /// Each link's name beside the tree, and where it leads.
    pub(crate) fn neighbours<'a>(
        &'a self,
        checkout: &'a Path,
    ) -> impl Iterator<Item = (PathBuf, PathBuf)> + 'a {
        self.readable.iter().filter_map(move |path| {
            let above = checkout.parent()?;
            // The name that it has there, which may be a link's.
            let path = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
            let name = path.strip_prefix(above).ok()?.to_owned();
            let is_free =
                !path.starts_with(checkout) && !OWN_FOLDERS.iter().any(|own| name.starts_with(own));
            (is_free && path != above).then_some((name, path))
        })
    }

    pub(crate) fn link_neighbours(&self, checkout: &Path, layer: &Path) -> Result<()> {
        let mut links: Vec<_> = self.neighbours(checkout).collect();
        // One that holds another takes its place.
        links.sort_by(|one, other| other.cmp(one));
        for (name, target) in links {
            files::clear_way(layer, &name)?;
            symlink(target, layer.join(name)).at(layer)?;
        }
        Ok(())
    }

    pub(crate) fn fill(&self, home: &Path) -> Result<()> {
        for (path, text) in &self.home_files {
            files::clear_way(home, path.as_ref())?;
            std::fs::write(home.join(path), text).at(home)?;
        }
        Ok(())
    }

    /// `None` where none is needed, or where programs could not run from it.
    pub(crate) fn make_short_tmp(&self, slot: &Slot) -> Option<PathBuf> {
        let root = Path::new(SHORT_ROOT)
            .canonicalize()
            .ok()
            .filter(|_| self.needs_short_tmp)?;
        statvfs(&root)
            .ok()
            .filter(|found| !is_noexec(found.f_flag))?;
        let folder = tempfile::Builder::new()
            .prefix(SHORT_PREFIX)
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(root)
            .ok()?;
        symlink(folder.path(), slot.path(SHORT_TMP)).ok()?;
        // The private folder itself is never emptied, so that nobody else can take its name.
        Some(folder.keep().join("t"))
    }
}

#[cfg(target_os = "linux")]
fn is_noexec(flags: StatVfsMountFlags) -> bool {
    flags.contains(StatVfsMountFlags::NOEXEC)
}

#[cfg(not(target_os = "linux"))]
fn is_noexec(_: StatVfsMountFlags) -> bool {
    false
}

/// Removes a slot's short temporary folder, which a crash may have left.
pub(crate) fn remove_short_tmp(slot: &Slot) -> Result<()> {
    let link = slot.path(SHORT_TMP);
    if let Ok(folder) = link.read_link() {
        let is_own = folder
            .symlink_metadata()
            .is_ok_and(|meta| meta.uid() == rustix::process::geteuid().as_raw());
        if is_own {
            files::remove(&folder)?;
        }
        files::remove(&link)?;
    }
    Ok(())
}
