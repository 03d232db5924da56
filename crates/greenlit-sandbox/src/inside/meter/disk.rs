//! What a program has written to disk.
//!
//! A look asks only how much room each disk has. Files are counted once the disks have lost enough
//! for the limit to be in reach, so an ordinary program's folders are never opened: a large tree
//! costs nothing, and the watch on what `setup` reads sees nothing.

use std::collections::HashSet;
use std::ffi::CStr;
use std::fs;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use greenlit_core::resources::{Excess, MIB};
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};

use crate::inside::family::Descendant;

/// What an empty file counts as.
const SMALLEST_FILE: u64 = 4096;
/// What is kept free on a disk, or a tenth of what was free at the start if that is less.
const RESERVE: Room = Room {
    bytes: 1 << 30,
    files: 100_000,
};
const DEEPEST: usize = 256;
/// A file's times come from a clock that lags by up to one tick of the kernel's.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
struct Room {
    bytes: u64,
    files: u64,
}

impl Room {
    fn on(path: &Path) -> Option<Self> {
        let found = rustix::fs::statvfs(path).ok()?;
        Some(Self {
            bytes: found.f_bavail.saturating_mul(found.f_frsize),
            files: found.f_favail,
        })
    }
}

struct Volume {
    path: PathBuf,
    free: Room,
    reserve: Room,
}

pub struct Disk {
    folders: Vec<PathBuf>,
    volumes: Vec<Volume>,
    limit_mb: u64,
    /// Since 1970.
    started: Duration,
    /// What the last count found, and all that the disks have lost since, to anyone.
    at_most: Room,
}

impl Disk {
    pub fn new(writable: &[PathBuf], limit_mb: u64) -> Self {
        let folders: Vec<PathBuf> = writable
            .iter()
            .filter(|path| path.is_dir())
            .cloned()
            .collect();
        let mut devices = HashSet::new();
        let volume = |path: &PathBuf| {
            let free = Room::on(path)
                .filter(|_| path.metadata().is_ok_and(|meta| devices.insert(meta.dev())))?;
            let reserve = Room {
                bytes: RESERVE.bytes.min(free.bytes / 10),
                files: RESERVE.files.min(free.files / 10),
            };
            Some(Volume {
                path: path.clone(),
                free,
                reserve,
            })
        };
        let volumes = folders.iter().filter_map(volume).collect();
        let started = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .saturating_sub(TICK);
        Self {
            folders,
            volumes,
            limit_mb,
            started,
            at_most: Room::default(),
        }
    }

    /// Calls `meanwhile` for each file that it looks at.
    pub fn look(&mut self, members: &[Descendant], meanwhile: &mut dyn FnMut()) -> Option<Excess> {
        for volume in &mut self.volumes {
            let free = Room::on(&volume.path).unwrap_or(volume.free);
            self.at_most.bytes += volume.free.bytes.saturating_sub(free.bytes);
            self.at_most.files += volume.free.files.saturating_sub(free.files);
            volume.free = free;
        }
        // With no allowance at all, there is no loss to wait for.
        if self.limit_mb > 0 {
            self.excess()?;
        }
        self.at_most = self.count(members, meanwhile);
        self.excess()
    }

    fn excess(&self) -> Option<Excess> {
        let Room { bytes, files } = self.at_most;
        // Where others have filled the disk, a program that wrote little is not to blame.
        let has_filled = |Volume { free, reserve, .. }: &Volume| {
            (free.bytes < reserve.bytes && bytes > reserve.bytes)
                || (free.files < reserve.files && files > reserve.files)
        };
        if bytes.max(files.saturating_mul(SMALLEST_FILE)) > self.limit_mb * MIB {
            Some(Excess::Disk {
                limit: self.limit_mb,
            })
        } else {
            self.volumes
                .iter()
                .any(has_filled)
                .then_some(Excess::FullDisk)
        }
    }

    /// The files that have changed since the start, and those that were deleted and are still open.
    fn count(&self, members: &[Descendant], meanwhile: &mut dyn FnMut()) -> Room {
        let mut seen = HashSet::new();
        let mut written = Room::default();
        let mut add = |stat: &Stat| {
            meanwhile();
            if self.has_changed(stat) && seen.insert((stat.st_dev, stat.st_ino)) {
                written.bytes += stat.st_blocks.unsigned_abs() * 512;
                written.files += 1;
            }
        };
        for folder in &self.folders {
            walk(CWD, folder, 0, &mut |_, _, stat| add(stat));
        }
        let devices: Vec<_> = self
            .folders
            .iter()
            .filter_map(|path| Some(rustix::fs::stat(path).ok()?.st_dev))
            .collect();
        let open = members
            .iter()
            .filter_map(|member| fs::read_dir(member.in_proc("fd")).ok())
            .flatten()
            .flatten();
        let open = open.filter_map(|entry| rustix::fs::stat(entry.path()).ok());
        open.filter(|stat| stat.st_nlink == 0 && devices.contains(&stat.st_dev))
            .for_each(|stat| add(&stat));
        written
    }

    /// By the change time, which no program can set.
    fn has_changed(&self, stat: &Stat) -> bool {
        Duration::new(
            stat.st_ctime.try_into().unwrap_or(0),
            stat.st_ctime_nsec as u32,
        ) >= self.started
    }

    pub fn remove_new_files(&self, folders: &[PathBuf]) {
        for folder in folders {
            walk(CWD, folder, 0, &mut |parent, name, stat| {
                if self.has_changed(stat) && self.was_made(parent, name) {
                    // A folder that still holds an older file cannot go, and is meant to stay.
                    _ = rustix::fs::unlinkat(
                        parent,
                        name,
                        if is_folder(stat) {
                            AtFlags::REMOVEDIR
                        } else {
                            AtFlags::empty()
                        },
                    );
                }
            });
        }
    }

    /// Whether it was born since the start. A file system that keeps no such time gives 0.
    #[cfg(target_os = "linux")]
    fn was_made(&self, parent: BorrowedFd<'_>, name: &CStr) -> bool {
        let found = rustix::fs::statx(
            parent,
            name,
            AtFlags::SYMLINK_NOFOLLOW,
            rustix::fs::StatxFlags::BTIME,
        );
        let born = found.map(|found| {
            Duration::new(
                found.stx_btime.tv_sec.unsigned_abs(),
                found.stx_btime.tv_nsec,
            )
        });
        born.is_ok_and(|born| born >= self.started)
    }

    #[cfg(not(target_os = "linux"))]
    fn was_made(&self, _parent: BorrowedFd<'_>, _name: &CStr) -> bool {
        false
    }
}

fn is_folder(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Directory
}

/// Visits all that is in a folder, each folder after its content. It goes by descriptors, and
/// follows no symlink.
fn walk(
    parent: BorrowedFd<'_>,
    folder: impl rustix::path::Arg,
    depth: usize,
    visit: &mut dyn FnMut(BorrowedFd<'_>, &CStr, &Stat),
) {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(mut entries) =
        rustix::fs::openat(parent, folder, flags, Mode::empty()).and_then(Dir::new)
    else {
        return;
    };
    while let Some(Ok(entry)) = entries.read() {
        let name = entry.file_name();
        let Some(fd) = entries.fd().ok().filter(|_| name != c"." && name != c"..") else {
            continue;
        };
        let Ok(stat) = rustix::fs::statat(fd, name, AtFlags::SYMLINK_NOFOLLOW) else {
            continue;
        };
        if is_folder(&stat) && depth < DEEPEST {
            walk(fd, name, depth + 1, visit);
        }
        visit(fd, name, &stat);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_that_is_nearly_full_stops_only_a_program_that_wrote_much_of_it() {
        let folder = tempfile::tempdir().unwrap();
        let mut disk = Disk::new(&[folder.path().to_owned()], 1000);
        let look_with = |disk: &mut Disk, free: Room| {
            disk.volumes[0].free = free;
            disk.volumes[0].reserve = Room {
                bytes: 50_000,
                files: 3,
            };
            disk.at_most = disk.count(&[], &mut || {});
            disk.excess()
        };
        let few_bytes = Room {
            bytes: 49_999,
            files: 100,
        };
        let few_files = Room {
            bytes: MIB,
            files: 2,
        };
        fs::write(folder.path().join("small"), "x").unwrap();
        assert_eq!(
            [few_bytes, few_files].map(|free| look_with(&mut disk, free)),
            [None; 2]
        );
        for name in ["a", "b", "c"] {
            fs::write(folder.path().join(name), [1; 20_000]).unwrap();
        }
        assert_eq!(
            [few_bytes, few_files].map(|free| look_with(&mut disk, free)),
            [Some(Excess::FullDisk); 2]
        );
        assert_eq!(
            look_with(
                &mut disk,
                Room {
                    bytes: MIB,
                    files: 100
                }
            ),
            None
        );
    }
}
