//! The supervisor's descendants: the only processes that greenlit can signal.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use rustix::process::{Pid, Signal};

use super::system::Processes;

/// A process that was found below this one. There is no other way to make one, and it is never -1,
/// 0 or 1.
pub struct Descendant {
    pid: Pid,
    /// Its process group, where that is known to hold only descendants.
    group: Option<i32>,
    pub threads: u64,
}

impl Descendant {
    pub fn in_proc(&self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.pid.as_raw_pid()).into()
    }
}

/// The start time tells a process from a later one that was given the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub pid: i32,
    pub started: u64,
}

/// A process, as the system lists it.
pub(super) struct Row {
    pub identity: Identity,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub threads: u64,
}

#[derive(Default)]
pub struct Family {
    processes: Processes,
    known: HashSet<Identity>,
    /// The sessions that the supervisor or a descendant began. Only a fork enters a session, so all
    /// who are in one belong. `None` where orphans are handed to the supervisor.
    sessions: Option<HashSet<i32>>,
}

impl Family {
    /// For a system on which an orphan goes to `init`, and can be known only by its session.
    pub fn by_sessions(program: Pid) -> Self {
        Self {
            sessions: Some([program.as_raw_pid()].into()),
            ..Self::default()
        }
    }

    pub fn members(&mut self) -> Vec<Descendant> {
        self.members_while(&mut || {})
    }

    /// Calls `meanwhile` for each process that it looks at.
    pub fn members_while(&mut self, meanwhile: &mut dyn FnMut()) -> Vec<Descendant> {
        let table = self.processes.list(meanwhile);
        self.update(&table, rustix::process::getpid().as_raw_pid())
    }

    /// Signals whole groups where it can, since no fork slips past that.
    pub fn signal(&mut self, signals: &[Signal]) {
        let members = self.members();
        let groups: BTreeSet<i32> = members.iter().filter_map(|member| member.group).collect();
        // Any of them may have exited since it was found.
        for signal in signals {
            for group in groups.iter().copied().filter_map(Pid::from_raw) {
                _ = rustix::process::kill_process_group(group, *signal);
            }
            for member in members.iter().filter(|member| member.group.is_none()) {
                _ = rustix::process::kill_process(member.pid, *signal);
            }
        }
    }

    /// Keeps those known before, so that one which has lost its parent is still counted.
    fn update(&mut self, table: &[Row], own: i32) -> Vec<Descendant> {
        let others = || {
            table
                .iter()
                .filter(|row| row.identity.pid > 1 && row.identity.pid != own)
        };
        let mut dependants: HashMap<i32, Vec<&Row>> = HashMap::new();
        for row in others() {
            dependants.entry(row.parent).or_default().push(row);
            if self.sessions.is_some() {
                dependants.entry(row.session).or_default().push(row);
            }
        }
        if let Some(sessions) = &mut self.sessions {
            // A stranger may have been given the id of a member that has gone.
            for row in others().filter(|row| !self.known.contains(&row.identity)) {
                sessions.remove(&row.identity.pid);
            }
        }
        let mut queue: Vec<&Row> = others()
            .filter(|row| self.known.contains(&row.identity) || self.has_session_of(row))
            .collect();
        queue.extend(dependants.remove(&own).unwrap_or_default());
        self.known.clear();
        let mut members = Vec::new();
        while let Some(row) = queue.pop() {
            if self.known.insert(row.identity) {
                queue.extend(dependants.remove(&row.identity.pid).unwrap_or_default());
                members.push(row);
            }
        }
        if let Some(sessions) = &mut self.sessions {
            // Any member may begin one and exit before the next look. An id that nobody has any
            // longer is dropped, since it can be given out again.
            let inhabited: HashSet<i32> = members.iter().map(|row| row.session).collect();
            sessions.insert(own);
            sessions.retain(|session| inhabited.contains(session));
            sessions.extend(members.iter().map(|row| row.identity.pid));
        }
        let descendant = |row: &Row| {
            let is_theirs = self.has_session_of(row) && row.group > 1 && row.group != own;
            Some(Descendant {
                pid: Pid::from_raw(row.identity.pid)?,
                group: is_theirs.then_some(row.group),
                threads: row.threads,
            })
        };
        members.into_iter().filter_map(descendant).collect()
    }

    fn has_session_of(&self, row: &Row) -> bool {
        let sessions = self.sessions.as_ref();
        sessions.is_some_and(|sessions| sessions.contains(&row.session))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use super::*;

    const OWN: i32 = 9;

    /// A process that leads a group of its own.
    fn row(pid: i32, parent: i32, session: i32) -> Row {
        Row {
            identity: Identity { pid, started: 1 },
            parent,
            group: pid,
            session,
            threads: 1,
        }
    }

    fn later(mut row: Row) -> Row {
        row.identity.started += 1;
        row
    }

    fn pids(family: &mut Family, table: &[Row]) -> Vec<i32> {
        let members = family.update(table, OWN);
        let mut pids: Vec<_> = members.iter().map(|one| one.pid.as_raw_pid()).collect();
        pids.sort_unstable();
        pids
    }

    fn by_sessions() -> Family {
        Family::by_sessions(Pid::from_raw(10).unwrap())
    }

    #[test]
    fn only_descendants_are_members_and_never_a_special_pid() {
        let table = [
            row(-1, OWN, OWN),
            row(0, OWN, OWN),
            row(1, OWN, OWN),
            row(OWN, 5, OWN),
            row(5, 1, 5),
            row(10, OWN, OWN),
            row(11, 10, OWN),
            row(12, 5, 5),
        ];
        for mut family in [Family::default(), by_sessions()] {
            assert_eq!(pids(&mut family, &table), [10, 11]);
        }
    }

    #[test]
    fn an_orphan_stays_a_member_and_a_reused_id_does_not() {
        for mut family in [Family::default(), by_sessions()] {
            family.update(&[row(10, OWN, OWN), row(11, 10, 11)], OWN);
            let table = [later(row(10, 1, 10)), row(12, 10, 10), row(11, 1, 11)];
            assert_eq!(pids(&mut family, &table), [11]);
        }
    }

    #[test]
    fn an_orphan_that_was_never_seen_with_its_parent_is_known_by_its_session() {
        let mut family = by_sessions();
        let table = [row(11, 1, OWN), row(12, 1, 10), row(13, 1, 5)];
        assert_eq!(pids(&mut family, &table), [11, 12]);
        // 11 has begun a session, forked and exited.
        assert_eq!(pids(&mut family, &[row(14, 1, 11)]), [14]);
        // Session 10 has ended, so this is another.
        assert_eq!(pids(&mut family, &[row(15, 1, 10)]), [0; 0]);
    }

    #[test]
    fn no_group_is_signalled_that_may_hold_the_supervisor_or_a_stranger() {
        let in_own_group = Row {
            group: OWN,
            ..row(11, 10, OWN)
        };
        let table = [row(10, OWN, OWN), in_own_group, row(12, OWN, 5)];
        let members = by_sessions().update(&table, OWN);
        let groups: Vec<i32> = members.iter().filter_map(|member| member.group).collect();
        assert_eq!(groups, [10]);
    }

    #[test]
    fn a_real_orphan_that_nobody_adopted_is_found_and_killed() {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", "(sleep 20; echo survived) &"])
            .stdout(Stdio::piped());
        crate::inside::detach(&mut command, Vec::new());
        let mut shell = command.spawn().unwrap();
        let mut family = Family::by_sessions(Pid::from_child(&shell));
        shell.wait().unwrap();
        family.signal(&[Signal::KILL]);
        let mut said = String::new();
        shell.stdout.unwrap().read_to_string(&mut said).unwrap();
        assert_eq!(said, "");
    }
}
