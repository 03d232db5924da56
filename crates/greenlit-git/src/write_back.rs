//! Writing a change into the user's own files.

use std::collections::BTreeSet;
use std::fs;
use std::fs::{Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use greenlit_core::Logged;
use greenlit_core::ids::ObjectId;
use greenlit_core::record::{Change, ChangeKind};
use greenlit_fs::{At, files};

use crate::{Error, Repo, Result, mirror};

fn paths(changes: &[(PathBuf, Change)], kind: ChangeKind) -> impl Iterator<Item = &Path> {
    changes
        .iter()
        .filter(move |(_, change)| change.kind == kind)
        .map(|(path, _)| path.as_path())
}

/// The files of a checkout that no branch holds.
pub struct OwnFiles<'a> {
    pub(crate) repo: &'a Repo,
}

impl OwnFiles<'_> {
    /// Makes the files of the snapshot `from` those of `to`, after copying each one that changes
    /// into `originals`.
    pub async fn write_back(&self, from: &ObjectId, to: &ObjectId, originals: &Path) -> Result<()> {
        let changes = self.repo.git.changes(from, to).await?;
        self.check_way_is_clear(&changes)?;
        fs::create_dir_all(originals).at(originals)?;
        let mut touched = BTreeSet::new();
        for path in
            paths(&changes, ChangeKind::Modified).chain(paths(&changes, ChangeKind::Deleted))
        {
            let file = self.repo.root().join(path);
            files::clear_way(originals, path)?;
            mirror::duplicate(
                &file,
                &originals.join(path),
                &file.symlink_metadata().at(&file)?,
            )?;
            touched.extend(path.ancestors().map(|path| self.repo.root().join(path)));
        }
        let before: Vec<_> = touched
            .iter()
            .filter_map(|path| Some((path, path.symlink_metadata().ok()?)))
            .collect();
        let (git, _scratch) = self.repo.git.with_own_index()?;
        git.text(&["read-tree", from.as_str()]).await?;
        git.text(&["update-index", "-q", "--refresh"]).await?;
        let written = git
            .text(&["read-tree", "-m", "-u", from.as_str(), to.as_str()])
            .await;
        before
            .iter()
            .try_for_each(|(path, old)| restore_access(path, old))?;
        written.map(drop)
    }

    /// Refuses if a new file would take the place of one that git does not track. git would write
    /// over an ignored one.
    pub(crate) fn check_way_is_clear(&self, changes: &[(PathBuf, Change)]) -> Result<()> {
        // By inode, because on some disks a name in another letter case is the same file.
        let inode = |path: &Path| {
            self.repo
                .root()
                .join(path)
                .symlink_metadata()
                .ok()
                .map(|meta| meta.ino())
        };
        let deleted: BTreeSet<u64> = paths(changes, ChangeKind::Deleted)
            .filter_map(inode)
            .collect();
        let is_deleted = |path: &Path| inode(path).is_some_and(|inode| deleted.contains(&inode));
        let is_file = |path: &&Path| {
            self.repo
                .root()
                .join(path)
                .symlink_metadata()
                .is_ok_and(|meta| !meta.is_dir())
        };
        for path in paths(changes, ChangeKind::Added) {
            let obstacle = match path.ancestors().filter(is_file).last() {
                None if self.repo.root().join(path).is_dir()
                    && !self.holds_only(path, &is_deleted)? =>
                {
                    Some(path)
                }
                file => file,
            };
            if let Some(obstacle) = obstacle.filter(|obstacle| !is_deleted(obstacle)) {
                return Err(Error::InTheWay(obstacle.to_owned()));
            }
        }
        Ok(())
    }

    fn holds_only(&self, dir: &Path, wanted: &dyn Fn(&Path) -> bool) -> Result<bool> {
        for (name, meta) in files::entries(&self.repo.root().join(dir))? {
            let path = dir.join(name);
            if !(wanted(&path) || (meta.is_dir() && self.holds_only(&path, wanted)?)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Gives a file or folder that git has made anew the mode and owner that it had. git knows only
/// whether a file can run.
fn restore_access(path: &Path, old: &Metadata) -> Result<()> {
    let Ok(new) = path.symlink_metadata() else {
        return Ok(());
    };
    if new.is_symlink() || new.file_type() != old.file_type() {
        return Ok(());
    }
    if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
        // Only root can give a file away. Its content and mode are still right without that.
        std::os::unix::fs::chown(path, None, Some(old.gid())).or_log("keeping a file's group");
        std::os::unix::fs::chown(path, Some(old.uid()), None).or_log("keeping a file's owner");
    }
    let can_run = |meta: &Metadata| meta.mode() & 0o100 != 0;
    let mode = match (can_run(old), can_run(&new)) {
        (false, true) => old.mode() | ((old.mode() & 0o444) >> 2),
        (true, false) => old.mode() & !0o111,
        _ => old.mode(),
    };
    if mode == new.mode() {
        Ok(())
    } else {
        Ok(fs::set_permissions(path, Permissions::from_mode(mode)).at(path)?)
    }
}
