//! Keeping a folder equal to the warm layer at the cost of one `stat` a file.
//!
//! A manifest records each file's inode and change time from when it was copied. No program can set
//! a change time, so a file whose stamp still matches is still the warm layer's, whatever has run
//! in the folder since.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use greenlit_fs::{At, files};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Result, in_parallel};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(meta: &Metadata) -> Self {
        Self {
            inode: meta.ino(),
            changed: (meta.ctime(), meta.ctime_nsec()),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    stamp: Stamp,
    /// `None` for anything but a folder.
    children: Option<BTreeMap<OsString, Manifest>>,
}

impl Manifest {
    pub fn child(&self, name: impl AsRef<std::ffi::OsStr>) -> Option<&Self> {
        self.children.as_ref()?.get(name.as_ref())
    }

    pub fn is_unchanged(&self, meta: &Metadata) -> bool {
        self.stamp == Stamp::of(meta)
    }
}

/// Makes `copy` equal to `source` again, modification times included. The manifest is kept in
/// `record`.
pub fn sync(source: &Path, copy: &Path, record: &Path) -> Result<Manifest> {
    let stored = fs::read(record).ok().filter(|_| !is_in_memory(record));
    let stored = stored.and_then(|bytes| postcard::from_bytes(&bytes).ok());
    let mut manifest: Manifest = stored.unwrap_or_default();
    if in_parallel(|| restore(source, copy, &mut manifest, copy.symlink_metadata().ok()))? {
        let bytes = postcard::to_stdvec(&manifest)
            .map_err(std::io::Error::other)
            .at(record)?;
        files::write_whole(record, &bytes)?;
        await_next_tick(record)?;
    }
    Ok(manifest)
}

/// On tmpfs a write through a memory map changes no time, so nothing there is known to be as it
/// was.
fn is_in_memory(path: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    rustix::fs::statfs(path).is_ok_and(|found| u32::try_from(i128::from(found.f_type)) == Ok(TMPFS))
}

/// Says whether anything had to be done.
fn restore(
    source: &Path,
    copy: &Path,
    known: &mut Manifest,
    found: Option<Metadata>,
) -> Result<bool> {
    let unchanged = found.as_ref().is_some_and(|meta| known.is_unchanged(meta));
    match (&mut known.children, found) {
        (None, _) if unchanged => Ok(false),
        (Some(children), Some(meta)) if meta.is_dir() => {
            files::open_up(copy, &meta)?;
            let mut present: HashMap<_, _> = files::entries(copy)?.into_iter().collect();
            let mut doubtful = Vec::new();
            for (name, child) in children.iter_mut() {
                let meta = present.remove(name);
                if child.children.is_some()
                    || !meta.as_ref().is_some_and(|meta| child.is_unchanged(meta))
                {
                    doubtful.push((name, child, meta));
                }
            }
            let restored = doubtful.into_par_iter().map(|(name, child, meta)| {
                restore(&source.join(name), &copy.join(name), child, meta)
            });
            let mut touched =
                restored.try_reduce(|| false, |one, other| Ok(one || other))? || !unchanged;
            for name in present.keys() {
                files::remove(&copy.join(name))?;
                touched = true;
            }
            if touched {
                known.stamp = finish(copy, &source.symlink_metadata().at(source)?)?;
            }
            Ok(touched)
        }
        _ => {
            files::remove(copy)?;
            *known = duplicate(source, copy, &source.symlink_metadata().at(source)?)?;
            Ok(true)
        }
    }
}

/// Copies a file, link or folder to a free name. Sockets and pipes are left behind.
pub fn duplicate(source: &Path, copy: &Path, meta: &Metadata) -> Result<Manifest> {
    let mut children = None;
    if meta.is_dir() {
        fs::create_dir(copy).at(copy)?;
        let entries = files::entries(source)?.into_par_iter();
        let entries =
            entries.filter(|(_, meta)| meta.is_dir() || meta.is_file() || meta.is_symlink());
        let copies = entries.map(|(name, meta)| {
            duplicate(&source.join(&name), &copy.join(&name), &meta).map(|child| (name, child))
        });
        children = Some(in_parallel(|| copies.collect::<Result<_>>())?);
    } else if meta.is_symlink() {
        symlink(fs::read_link(source).at(source)?, copy).at(copy)?;
    } else {
        reflink_copy::reflink_or_copy(source, copy).at(source)?;
    }
    Ok(Manifest {
        stamp: finish(copy, meta)?,
        children,
    })
}

fn finish(copy: &Path, source: &Metadata) -> Result<Stamp> {
    if source.is_dir() {
        fs::set_permissions(copy, Permissions::from_mode(source.mode() | 0o700)).at(copy)?;
    }
    files::set_mtime(copy, source.mtime(), source.mtime_nsec())?;
    Ok(Stamp::of(&copy.symlink_metadata().at(copy)?))
}

/// File times move in ticks, of up to two seconds. Once the next has come, every later write is
/// told apart by its time.
fn await_next_tick(file: &Path) -> Result<()> {
    let touch = || -> Result<Stamp> {
        fs::set_permissions(file, Permissions::from_mode(0o600)).at(file)?;
        Ok(Stamp::of(&file.metadata().at(file)?))
    };
    let first = touch()?;
    for _ in 0..3000 {
        if touch()? != first {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(std::io::Error::other(
        "this file system does not keep change times, which the gate relies on",
    ))
    .at(file)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tampering_that_keeps_size_and_time_is_undone_and_untouched_files_are_not_copied() {
        let root = tempfile::tempdir().unwrap();
        let [source, copy, record] =
            ["source", "copy", "record"].map(|name| root.path().join(name));
        for (file, text) in [
            ("a/f", "one"),
            ("b/f", "two"),
            ("edited", "abc"),
            ("gone", "x"),
            ("kept", "y"),
        ] {
            files::write_whole(&source.join(file), text.as_bytes()).unwrap();
            files::set_mtime(&source.join(file), 1000, 0).unwrap();
        }
        sync(&source, &copy, &record).unwrap();
        let kept = Stamp::of(&copy.join("kept").metadata().unwrap());

        fs::write(copy.join("edited"), "xyz").unwrap();
        files::set_mtime(&copy.join("edited"), 1000, 0).unwrap();
        for (from, to) in [("a", "c"), ("b", "a"), ("c", "b"), ("gone", "extra")] {
            fs::rename(copy.join(from), copy.join(to)).unwrap();
        }
        sync(&source, &copy, &record).unwrap();

        for file in ["a/f", "b/f", "edited", "gone"] {
            assert_eq!(
                fs::read(copy.join(file)).unwrap(),
                fs::read(source.join(file)).unwrap(),
                "{file}"
            );
            assert_eq!(copy.join(file).metadata().unwrap().mtime(), 1000);
        }
        assert!(!copy.join("extra").exists());
        assert!(kept == Stamp::of(&copy.join("kept").metadata().unwrap()));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn on_tmpfs_every_file_is_copied_again() {
        let root = tempfile::tempdir_in("/dev/shm").unwrap();
        let [source, copy, record] =
            ["source", "copy", "record"].map(|name| root.path().join(name));
        files::write_whole(&source.join("mapped"), b"old").unwrap();
        sync(&source, &copy, &record).unwrap();
        // The copy now differs from its source with no change to its times, as after a write
        // through a map.
        fs::write(source.join("mapped"), "new").unwrap();
        sync(&source, &copy, &record).unwrap();
        assert_eq!(fs::read(copy.join("mapped")).unwrap(), b"new");
    }
}
