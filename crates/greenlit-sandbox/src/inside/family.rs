//! The supervisor's descendants: the only processes that greenlit can signal.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal};

/// A process that was found below this one. There is no other way to make one, and it is never -1, 0 or 1.
pub struct Descendant(Pid);

impl Descendant {
    pub fn signal(&self, signal: Signal) {
        // It may have exited since it was found.
        let _ = rustix::process::kill_process(self.0, signal);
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
}

#[derive(Default)]
pub struct Family {
    known: HashSet<Identity>,
}

impl Family {
    pub fn members(&mut self) -> Vec<Descendant> {
        let table = if cfg!(target_os = "linux") { from_proc() } else { from_ps() };
        self.update(&table, rustix::process::getpid().as_raw_pid());
        self.known.iter().filter_map(|identity| Pid::from_raw(identity.pid)).map(Descendant).collect()
    }

    /// Keeps those known before, so that one which has lost its parent is still counted.
    fn update(&mut self, table: &[Row], own: i32) {
        let table = || table.iter().filter(|row| row.identity.pid > 1 && row.identity.pid != own);
        let mut children: HashMap<i32, Vec<&Identity>> = HashMap::new();
        for row in table() {
            children.entry(row.parent).or_default().push(&row.identity);
        }
        let mut queue: Vec<&Identity> = table().map(|row| &row.identity).filter(|id| self.known.contains(id)).collect();
        queue.extend(children.remove(&own).unwrap_or_default());
        self.known.clear();
        while let Some(identity) = queue.pop() {
            self.known.insert(identity.clone());
            queue.extend(children.remove(&identity.pid).unwrap_or_default());
        }
    }
}

fn from_proc() -> Vec<Row> {
    let row = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The program's name comes before the last bracket, and can hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        Some(Row {
            identity: Identity { pid, started: (*fields.get(19)?).into() },
            parent: fields.get(1)?.parse().ok()?,
        })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(row).collect()
}

fn from_ps() -> Vec<Row> {
    let mut ps = Command::new("/bin/ps");
    ps.args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "lstart="]).stdout(std::process::Stdio::piped());
    // The reaper may collect `ps` first, so only its output is read, and `ps` itself is left out of the table.
    let Ok(mut child) = ps.spawn() else { return Vec::new() };
    let listing = child.stdout.take().and_then(|out| std::io::read_to_string(out).ok()).unwrap_or_default();
    let _ = child.wait();
    let row = |line: &str| {
        let mut words = line.split_whitespace();
        let (pid, parent) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some(Row { identity: Identity { pid, started: words.collect() }, parent })
    };
    listing.lines().filter_map(row).filter(|row| row.identity.pid.unsigned_abs() != child.id()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(rows: &[(i32, i32, &str)]) -> Vec<Row> {
        rows.iter()
            .map(|(pid, parent, at)| Row { identity: Identity { pid: *pid, started: (*at).into() }, parent: *parent })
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
        let own = from_ps().into_iter().find(|row| row.identity.pid.unsigned_abs() == std::process::id()).unwrap();
        assert_eq!(own.parent.unsigned_abs(), std::os::unix::process::parent_id());
    }
}
