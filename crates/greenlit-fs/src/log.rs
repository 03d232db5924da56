//! A log file that never grows past a size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::{At, Result};

/// When the file is full, it takes the place of the one older file, whose name ends with `.1`.
pub struct BoundedLog {
    path: PathBuf,
    file: File,
    most_bytes: u64,
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
}

impl BoundedLog {
    pub fn open(path: PathBuf, most_bytes: u64) -> Result<Self> {
        Ok(Self {
            file: append_to(&path).at(&path)?,
            path,
            most_bytes,
        })
    }

    pub fn add(&mut self, line: &str) -> io::Result<()> {
        if self.file.metadata()?.len() + line.len() as u64 >= self.most_bytes {
            if self.path.exists() {
                fs::rename(&self.path, self.path.with_added_extension("1"))?;
            }
            self.file = append_to(&self.path)?;
        }
        self.file.write_all(format!("{line}\n").as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_lines_are_kept_whole_in_two_files_within_the_bound() {
        let dir = tempfile::tempdir().unwrap();
        for start in [100, 600] {
            let mut log = BoundedLog::open(dir.path().join("log"), 10).unwrap();
            (start..start + 499).for_each(|number| log.add(&(number % 1000).to_string()).unwrap());
        }
        let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
        assert!((read("log.1") + &read("log")).ends_with("95\n96\n97\n98\n"));
        assert!(read("log").len() <= 10 && read("log.1").len() <= 10);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    }
}
