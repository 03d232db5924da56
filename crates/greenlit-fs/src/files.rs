//! Copying and removing trees that someone else's code has written. Nothing here follows a symlink.

use std::fs::{File, Metadata, Permissions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use crate::{At, Result};

/// Replaces a file in one step, so that a crash leaves the old content or the new. Only the user
/// can read it.
pub fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(dir).at(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir).at(dir)?;
    file.write_all(content).at(path)?;
    file.persist(path).map(drop).at(path)
}

/// `None` if another holder has it. The lock ends with the file, or with the process however that
/// ends.
pub fn try_lock(path: &Path) -> Result<Option<fs::File>> {
    let file = lock_file(path)?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        locked => locked.map(|()| Some(file)).at(path),
    }
}

fn lock_file(path: &Path) -> Result<fs::File> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::File::create(path))
        .at(path)
}

/// For a lock that is only ever held for a moment.
pub fn lock_blocking(path: &Path) -> Result<fs::File> {
    let file = lock_file(path)?;
    file.lock().map(|()| file).at(path)
}

pub async fn lock(path: &Path) -> Result<fs::File> {
    loop {
        match try_lock(path)? {
            Some(file) => return Ok(file),
            None => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
        }
    }
}

/// Gives the owner back the use of a file or folder.
pub fn open_up(path: &Path, meta: &Metadata) -> Result<()> {
    let needed = if meta.is_dir() { 0o700 } else { 0o400 };
    if !meta.is_symlink() && meta.mode() & needed != needed {
        fs::set_permissions(path, Permissions::from_mode(meta.mode() | needed)).at(path)?;
    }
    Ok(())
}

pub fn entries(dir: &Path) -> Result<Vec<(std::ffi::OsString, Metadata)>> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?)))
    };
    fs::read_dir(dir)
        .and_then(|entries| entries.map(entry).collect())
        .at(dir)
}

/// Removes whatever is there, however deep and whatever its modes.
pub fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(meta) if meta.is_dir() => {
            open_up(path, &meta)?;
            while empty(path, path)? {}
            fs::remove_dir(path).at(path)
        }
        _ => fs::remove_file(path).at(path),
    }
}

/// A folder too deep to name is moved up to `top`, for another pass. Says whether that happened.
fn empty(dir: &Path, top: &Path) -> Result<bool> {
    let mut moved = false;
    for (name, meta) in entries(dir)? {
        let path = dir.join(name);
        if !meta.is_dir() {
            fs::remove_file(&path).at(&path)?;
            continue;
        }
        open_up(&path, &meta)?;
        if path.as_os_str().len() - top.as_os_str().len() > 400 {
            fs::rename(&path, tempfile::tempdir_in(top).at(top)?.keep()).at(&path)?;
            moved = true;
        } else {
            moved |= empty(&path, top)?;
            fs::remove_dir(&path).at(&path)?;
        }
    }
    Ok(moved)
}

/// Copies the files that `to` lacks. Each appears whole, so a copy that was cut short can be done
/// again.
pub fn copy_missing(from: &Path, to: &Path) -> Result<()> {
    for (name, meta) in entries(from)? {
        let source = from.join(&name);
        let copy = to.join(&name);
        if meta.is_dir() {
            copy_missing(&source, &copy)?;
        } else if !copy.exists() {
            write_whole(&copy, &fs::read(&source).at(&source)?)?;
        }
    }
    Ok(())
}

/// Whether a name is a hash or an id, with at most a number or an extension after it. All that
/// greenlit keeps in the folders that it cleans has such a name, and the state folder may be one in
/// which the user has files too.
pub fn is_named_by_id(path: &Path) -> bool {
    let stem = path
        .file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default();
    let (id, number) = stem.split_once('-').unwrap_or((stem, ""));
    matches!(id.len(), 12 | 64)
        && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        && number.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn make_empty(dir: &Path) -> Result<()> {
    remove(dir)?;
    fs::create_dir_all(dir).at(dir)
}

/// Makes the folders above `root/relative` real folders and frees the name, so that a write there
/// stays under `root`.
pub fn clear_way(root: &Path, relative: &Path) -> Result<()> {
    let mut path = root.to_owned();
    for part in relative.parent().into_iter().flat_map(Path::components) {
        path.push(part);
        match path.symlink_metadata() {
            Ok(meta) if meta.is_dir() => open_up(&path, &meta)?,
            _ => make_empty(&path)?,
        }
    }
    remove(&root.join(relative))
}

pub fn set_mtime(path: &Path, seconds: i64, nanoseconds: i64) -> Result<()> {
    let time = Timespec {
        tv_sec: seconds,
        tv_nsec: nanoseconds as _,
    };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).at(path)
}

/// The bytes of all the files under `path`. Hard links share their file's, and what cannot be read
/// counts as nothing.
pub fn size(path: &Path) -> u64 {
    let of = |(name, meta): (_, Metadata)| {
        if meta.is_dir() {
            size(&path.join(name))
        } else {
            meta.len() / meta.nlink().max(1)
        }
    };
    entries(path).unwrap_or_default().into_iter().map(of).sum()
}

/// Sets a folder's time to now, for whoever watches it.
pub fn touch(dir: &Path) {
    if let Err(error) =
        File::open(dir).and_then(|dir| dir.set_modified(std::time::SystemTime::now()))
    {
        tracing::debug!(?dir, "a folder could not be touched: {error}");
    }
}

/// Whether some process holds the lock on a file.
pub fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn read_at_most(file: &Path, most: usize) -> Result<Vec<u8>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .and_then(|opened| opened.take(most as u64).read_to_end(&mut bytes))
        .at(file)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_deeper_than_any_path_is_removed() {
        let root = tempfile::tempdir().unwrap();
        let top = root.path().join("top");
        let spare = root.path().join("spare");
        fs::create_dir(&top).unwrap();
        for _ in 0..3000 {
            fs::create_dir(&spare).unwrap();
            fs::rename(&top, spare.join("deep")).unwrap();
            fs::rename(&spare, &top).unwrap();
        }
        remove(&top).unwrap();
        assert!(entries(root.path()).unwrap().is_empty());
    }

    #[test]
    fn a_symlink_in_the_way_is_replaced_and_its_target_is_left_alone() {
        let root = tempfile::tempdir().unwrap();
        let outside = tempfile::tempdir().unwrap();
        fs::write(outside.path().join("file"), "kept").unwrap();
        std::os::unix::fs::symlink(outside.path(), root.path().join("dir")).unwrap();
        clear_way(root.path(), Path::new("dir/file")).unwrap();
        assert!(root.path().join("dir").symlink_metadata().unwrap().is_dir());
        assert!(outside.path().join("file").exists());
    }
}
