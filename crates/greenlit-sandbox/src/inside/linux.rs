//! What Linux is asked through `/proc`.

use std::collections::HashSet;
use std::os::unix::fs::DirEntryExt;
use std::path::PathBuf;
use std::{fs, io};

use super::family::{Identity, Row};

#[derive(Default)]
pub(super) struct Processes {
    /// Processes that are older than this one, and so can never be below it. An id that is used
    /// again has a new inode.
    elders: HashSet<(i32, u64)>,
}

impl Processes {
    /// Those that are no older than this one. Calls `meanwhile` for each that it looks at.
    pub(super) fn list(&mut self, meanwhile: &mut dyn FnMut()) -> Vec<Row> {
        let own = row_of(rustix::process::getpid().as_raw_pid());
        let own_start = own.map_or(0, |row| row.identity.started);
        let mut table = Vec::new();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok())
            else {
                continue;
            };
            if self.elders.contains(&(pid, entry.ino())) {
                continue;
            }
            meanwhile();
            match row_of(pid) {
                // The kernel gives 1 where it could not make an inode.
                Some(row) if row.identity.started < own_start && entry.ino() > 1 => {
                    self.elders.insert((pid, entry.ino()));
                }
                row => table.extend(row),
            }
        }
        table
    }
}

fn row_of(pid: i32) -> Option<Row> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes before the last bracket, and can hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    Some(Row {
        identity: Identity {
            pid,
            started: fields.get(19)?.parse().ok()?,
        },
        parent: fields.get(1)?.parse().ok()?,
        group: fields.get(2)?.parse().ok()?,
        session: fields.get(3)?.parse().ok()?,
        threads: fields.get(17)?.parse().ok()?,
    })
}

/// Reads a process's variables, and drops them.
pub fn read_variables_of(pid: i32) -> io::Result<()> {
    fs::read(format!("/proc/{pid}/environ")).map(drop)
}

/// Linux has no folders for each user that programs prefer to `TMPDIR`.
pub fn user_folders() -> Option<[PathBuf; 2]> {
    None
}
