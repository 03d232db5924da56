//! The supervisor's descendants: the only processes that greenlit can signal.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal};

/// A process that was found below this one. There is no other way to make one, and it is never -1,
/// 0 or 1.
pub struct Descendant {
    pid: Pid,
    pub threads: u64,
}

impl Descendant {
    pub fn signal(&self, signal: Signal) {
        // It may have exited since it was found.
        let _ = rustix::process::kill_process(self.pid, signal);
    }

    pub fn in_proc(&self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.pid.as_raw_pid()).into()
    }
}

/// The start time tells a process from a later one that was given the same id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Identity {
    pid: i32,
    started: String,
}

struct Row {
    identity: Identity,
    parent: i32,
    threads: u64,
}

#[derive(Default)]
pub struct Family {
    known: HashSet<Identity>,
    /// Processes that are older than this one, and so can never be below it. An id that is used
    /// again has a new inode.
    elders: HashSet<(i32, u64)>,
}

impl Family {
    pub fn members(&mut self) -> Vec<Descendant> {
        self.members_while(&mut || {})
    }

    /// Calls `meanwhile` for each process that it looks at.
    pub fn members_while(&mut self, meanwhile: &mut dyn FnMut()) -> Vec<Descendant> {
        let table = if cfg!(target_os = "linux") {
            self.read_proc(meanwhile)
        } else {
            from_ps()
        };
        self.update(&table, rustix::process::getpid().as_raw_pid());
        let rows = table
            .iter()
            .filter(|row| self.known.contains(&row.identity));
        rows.filter_map(|row| {
            Some(Descendant {
                pid: Pid::from_raw(row.identity.pid)?,
                threads: row.threads,
            })
        })
        .collect()
    }

    fn read_proc(&mut self, meanwhile: &mut dyn FnMut()) -> Vec<Row> {
        let ticks = |row: &Row| row.identity.started.parse::<u64>().ok();
        let own_start = row_of(rustix::process::getpid().as_raw_pid())
            .as_ref()
            .and_then(ticks);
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
                Some(row) if ticks(&row) < own_start && entry.ino() > 1 => {
                    self.elders.insert((pid, entry.ino()));
                }
                row => table.extend(row),
            }
        }
        table
    }

    /// Keeps those known before, so that one which has lost its parent is still counted.
    fn update(&mut self, table: &[Row], own: i32) {
        let table = || {
            table
                .iter()
                .filter(|row| row.identity.pid > 1 && row.identity.pid != own)
        };
        let mut children: HashMap<i32, Vec<&Identity>> = HashMap::new();
        for row in table() {
            children.entry(row.parent).or_default().push(&row.identity);
        }
        let mut queue: Vec<&Identity> = table()
            .map(|row| &row.identity)
            .filter(|id| self.known.contains(id))
            .collect();
        queue.extend(children.remove(&own).unwrap_or_default());
        self.known.clear();
        while let Some(identity) = queue.pop() {
            self.known.insert(identity.clone());
            queue.extend(children.remove(&identity.pid).unwrap_or_default());
        }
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
            started: (*fields.get(19)?).into(),
        },
        parent: fields.get(1)?.parse().ok()?,
        threads: fields.get(17)?.parse().ok()?,
    })
}

fn from_ps() -> Vec<Row> {
    let mut ps = Command::new("/bin/ps");
    ps.args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "lstart="])
        .stdout(std::process::Stdio::piped());
    // The reaper may collect `ps` first, so only its output is read, and `ps` itself is left out of
    // the table.
    let Ok(mut child) = ps.spawn() else {
        return Vec::new();
    };
    let listing = child
        .stdout
        .take()
        .and_then(|out| std::io::read_to_string(out).ok())
        .unwrap_or_default();
    let _ = child.wait();
    let row = |line: &str| {
        let mut words = line.split_whitespace();
        let pid = words.next()?.parse().ok()?;
        let parent = words.next()?.parse().ok()?;
        Some(Row {
            identity: Identity {
                pid,
                started: words.collect(),
            },
            parent,
            threads: 1,
        })
    };
    listing
        .lines()
        .filter_map(row)
        .filter(|row| row.identity.pid.unsigned_abs() != child.id())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(rows: &[(i32, i32, &str)]) -> Vec<Row> {
        rows.iter()
            .map(|(pid, parent, at)| Row {
                identity: Identity {
                    pid: *pid,
                    started: (*at).into(),
                },
                parent: *parent,
                threads: 1,
            })
            .collect()
    }

    fn pids(family: &Family) -> Vec<i32> {
        let mut pids: Vec<_> = family.known.iter().map(|identity| identity.pid).collect();
        pids.sort_unstable();
        pids
    }

    #[test]
    fn only_descendants_are_members_and_never_a_special_pid() {
        let mut family = Family::default();
        let rows = [
            (-1, 9, "a"),
            (0, 9, "a"),
            (1, 9, "a"),
            (9, 5, "a"),
            (5, 1, "a"),
            (10, 9, "a"),
            (11, 10, "a"),
            (12, 5, "a"),
        ];
        family.update(&table(&rows), 9);
        assert_eq!(pids(&family), [10, 11]);
    }

    #[test]
    fn an_orphan_stays_a_member_and_a_reused_id_does_not() {
        let mut family = Family::default();
        family.update(&table(&[(10, 9, "a"), (11, 10, "a")]), 9);
        family.update(&table(&[(10, 1, "later"), (11, 1, "a")]), 9);
        assert_eq!(pids(&family), [11]);
    }

    #[test]
    fn ps_lists_this_process_under_its_parent() {
        let own = from_ps()
            .into_iter()
            .find(|row| row.identity.pid.unsigned_abs() == std::process::id())
            .unwrap();
        assert_eq!(
            own.parent.unsigned_abs(),
            std::os::unix::process::parent_id()
        );
    }
}
