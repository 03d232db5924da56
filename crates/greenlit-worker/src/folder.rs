//! The workspace as the built-in agent's verbs reach it. They run in greenlit's own process,
//! outside the sandbox.
//!
//! Every path is resolved by the kernel from a handle on the root, so no `..`, link or rename can
//! lead out of it. A write follows no link at all, because one could also lead out of the step's
//! scope.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use greenlit_git::{ALWAYS_IGNORED, MARKS_OF_OUTPUT, ignore_rules};
use ignore::gitignore::Gitignore;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

pub const LARGEST_FILE: u64 = 16 << 20;
const MOST_FILES: usize = 200_000;
const DEEPEST: usize = 100;

const PARTIAL: &str = ".greenlit-partial";

/// The same at two moments only if nothing wrote to the file in between.
pub type Stamp = (u64, u64, i64, i64);

pub struct Folder {
    dir: Dir,
    root: PathBuf,
}

impl Folder {
    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self {
            dir: Dir::open_ambient_dir(root, cap_std::ambient_authority())?,
            root: root.to_owned(),
        })
    }

    /// A path as a model wrote it, from the root. A test's output has whole paths, and models copy
    /// those.
    pub fn inner(&self, written: &str) -> Result<PathBuf, String> {
        let rest = Path::new(written)
            .strip_prefix(&self.root)
            .map_or(written, |rest| rest.to_str().unwrap_or_default());
        if rest.is_empty() {
            Ok(PathBuf::new())
        } else {
            greenlit_core::scope::relative(rest).map(PathBuf::from)
        }
    }

    pub fn is_dir(&self, path: &Path) -> bool {
        self.dir.is_dir(Path::new(".").join(path))
    }

    pub fn bytes(&self, path: &Path, most: u64) -> io::Result<Vec<u8>> {
        // A pipe would otherwise block for ever.
        let flags = OFlags::NONBLOCK.bits().cast_signed();
        let file = self
            .dir
            .open_with(path, OpenOptions::new().read(true).custom_flags(flags))?;
        let meta = file.metadata()?;
        let mut bytes = Vec::new();
        if !meta.is_file() {
            return Err(io::Error::other("it is not a plain file"));
        } else if meta.len() > most {
            return Err(io::Error::other(format!("it is over {} MiB", most >> 20)));
        }
        bytes.reserve(meta.len() as usize);
        file.take(most).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// For looking at, and never for writing back.
    pub fn text(&self, path: &Path) -> io::Result<String> {
        let bytes = self.bytes(path, LARGEST_FILE)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if text.contains('\0') {
            Err(io::Error::other("it is not text"))
        } else {
            Ok(text.into_owned())
        }
    }

    /// The names in a folder, with `/` after each that is one too.
    pub fn names(&self, dir: &Path) -> io::Result<Vec<String>> {
        let name = |entry: cap_std::fs::DirEntry| {
            let mark = if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                "/"
            } else {
                ""
            };
            format!("{}{mark}", entry.file_name().to_string_lossy())
        };
        let mut names: Vec<String> = self
            .dir
            .read_dir(Path::new(".").join(dir))?
            .flatten()
            .take(MOST_FILES)
            .map(name)
            .collect();
        names.retain(|name| name != ".git/");
        names.sort();
        Ok(names)
    }

    /// The plain files that git does not ignore, in order.
    pub fn walk(&self) -> Vec<(PathBuf, Stamp)> {
        let mut files = Vec::new();
        self.descend(
            Path::new(""),
            &mut vec![(PathBuf::new(), ignore_rules(ALWAYS_IGNORED))],
            &mut files,
        );
        files
    }

    fn descend(
        &self,
        dir: &Path,
        rules: &mut Vec<(PathBuf, Gitignore)>,
        files: &mut Vec<(PathBuf, Stamp)>,
    ) {
        let entries = self
            .dir
            .read_dir(Path::new(".").join(dir))
            .into_iter()
            .flatten()
            .flatten();
        let mut entries: Vec<_> = entries
            .take(MOST_FILES)
            .filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?)))
            .collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        if dir.iter().count() > DEEPEST
            || (dir != Path::new("") && MARKS_OF_OUTPUT.into_iter().any(has))
        {
            return;
        }
        let above = rules.len();
        let own = has(".gitignore")
            .then(|| self.text(&dir.join(".gitignore")).ok())
            .flatten();
        rules.extend(own.map(|text| (dir.to_owned(), ignore_rules(&text))));
        for (name, meta) in entries.into_iter().filter(|(name, _)| name != ".git") {
            let path = dir.join(name);
            let mut verdicts = rules.iter().rev().map(|(at, rules)| {
                rules.matched(path.strip_prefix(at).unwrap_or(&path), meta.is_dir())
            });
            if files.len() >= MOST_FILES
                || verdicts
                    .find(|verdict| !verdict.is_none())
                    .is_some_and(|verdict| verdict.is_ignore())
            {
                continue;
            } else if meta.is_dir() {
                self.descend(&path, rules, files);
            } else if meta.is_file() {
                files.push((
                    path,
                    (meta.ino(), meta.len(), meta.ctime(), meta.ctime_nsec()),
                ));
            }
        }
        rules.truncate(above);
    }

    /// A new file takes the old one's place, so a hard link cannot carry the write elsewhere.
    pub fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let parent = self.parent_of(path, true)?;
        let name = path.file_name().ok_or(ErrorKind::IsADirectory)?;
        let mode = match rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(old) if FileType::from_raw_mode(old.st_mode) == FileType::RegularFile => {
                Mode::from_raw_mode(old.st_mode & 0o777)
            }
            Ok(_) => {
                return Err(io::Error::other(
                    "it is a folder or a link; name a plain file",
                ));
            }
            Err(_) => Mode::from_raw_mode(0o644),
        };
        let remove_partial = || match rustix::fs::unlinkat(&parent, PARTIAL, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(error) => tracing::warn!("removing a half-written file failed: {error}"),
        };
        remove_partial();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let written =
            File::from(rustix::fs::openat(&parent, PARTIAL, flags, mode)?).write_all(content);
        let moved =
            written.and_then(|()| Ok(rustix::fs::renameat(&parent, PARTIAL, &parent, name)?));
        moved.inspect_err(|_| remove_partial())
    }

    pub fn remove(&self, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(
            self.parent_of(path, false)?,
            path.file_name().ok_or(ErrorKind::IsADirectory)?,
            AtFlags::empty(),
        )?)
    }

    fn parent_of(&self, path: &Path, create: bool) -> io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut dir = rustix::fs::openat(&self.dir, ".", flags, Mode::empty())?;
        for part in path.parent().into_iter().flatten() {
            if create {
                match rustix::fs::mkdirat(&dir, part, Mode::from_raw_mode(0o755)) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            dir = match rustix::fs::openat(&dir, part, flags, Mode::empty()) {
                Err(Errno::LOOP | Errno::NOTDIR) => Err(io::Error::other(format!(
                    "`{}` is a link or a file, not a folder",
                    part.display()
                )))?,
                opened => opened?,
            };
        }
        Ok(dir)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn a_folder_that_is_swapped_for_a_link_meanwhile_leads_nowhere() {
        let [root, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [dir, parked, link] = ["dir", "parked", "link"].map(|name| root.path().join(name));
        fs::write(outside.path().join("file"), "outside").unwrap();
        fs::create_dir(&dir).unwrap();
        std::os::unix::fs::symlink(outside.path(), &link).unwrap();
        let folder = Folder::open(root.path()).unwrap();
        let done = AtomicBool::new(false);
        let file = Path::new("dir/file");
        let read: Vec<String> = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    for (from, to) in [
                        (&dir, &parked),
                        (&link, &dir),
                        (&dir, &link),
                        (&parked, &dir),
                    ] {
                        _ = fs::rename(from, to);
                    }
                    _ = fs::remove_dir_all(&parked);
                }
            });
            let read = (0..3000)
                .filter_map(|_| {
                    _ = folder.write(file, b"inside");
                    folder.text(file).ok()
                })
                .collect();
            done.store(true, Ordering::Relaxed);
            read
        });
        assert!(!read.is_empty() && read.iter().all(|text| text == "inside"));
        assert_eq!(
            fs::read_to_string(outside.path().join("file")).unwrap(),
            "outside"
        );
    }
}
