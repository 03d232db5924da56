//! Measures what the program's tree really uses, several times a second, and says when that passes
//! a limit.
//!
//! The kernel's own limits will not do. Those on memory count address space, of which Node, Go, the
//! JVM and sanitizers reserve terabytes. Those on memory and files go by the process or the file,
//! that on processes does not bind root, and none says that it was the cause. A cgroup is seldom
//! ours to make.

mod disk;
mod memory;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use greenlit_core::resources::{Excess, MIB, ResourceLimits};
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use self::disk::Disk;
use super::family::Family;

/// The first looks come sooner, and each pause is twice the last.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const USUAL_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A look that takes longer, and has come across so many processes or files, holds the program
/// still until it is done.
const SLOW_LOOK: Duration = Duration::from_millis(500);
const MANY: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub struct Allowance {
    pub limits: ResourceLimits,
    /// The paths that the program can write.
    pub on_disk: Vec<PathBuf>,
    /// Those of them that lose their new files after a stop for disk.
    pub throwaway: Vec<PathBuf>,
    /// File systems of its own, whose files take memory.
    pub in_memory: Vec<PathBuf>,
}

pub struct Meter {
    allowance: Allowance,
    disk: Disk,
    pause: Duration,
}

impl Meter {
    /// Call this in the program's mount namespace, and before it starts.
    pub fn new(allowance: Allowance) -> Self {
        let disk = Disk::new(&allowance.on_disk, allowance.limits.disk_mb);
        Self {
            allowance,
            disk,
            pause: FIRST_PAUSE,
        }
    }

    /// The time until the next look.
    pub fn pause(&self) -> Duration {
        self.pause
    }

    /// `group` is the program's process group, for as long as its id is not free to be used again.
    pub fn look(&mut self, family: &mut Family, group: Option<Pid>) -> Option<Excess> {
        let limits = self.allowance.limits;
        let started = Instant::now();
        let mut suspension = Suspension::new(group);
        let members = family.members_while(&mut || suspension.if_slow());
        let in_memory = &self.allowance.in_memory;
        if members.iter().map(|member| member.threads).sum::<u64>() > limits.processes {
            return Some(suspension.for_good(Excess::Processes {
                limit: limits.processes,
            }));
        } else if memory::exceeds(&members, in_memory, limits.memory_mb * MIB, &mut || {
            suspension.if_slow()
        }) {
            return Some(suspension.for_good(Excess::Memory {
                limit: limits.memory_mb,
            }));
        } else if let Some(excess) = self.disk.look(&members, &mut || suspension.if_slow()) {
            return Some(suspension.for_good(excess));
        }
        self.pause = (self.pause * 2)
            .min(USUAL_PAUSE)
            .max(started.elapsed() * 4)
            .min(LONGEST_PAUSE);
        None
    }

    /// For when every process is gone: files outlast a program that was too quick for a look.
    pub fn last_look(&mut self) -> Option<Excess> {
        self.disk.look(&[], &mut || {})
    }

    /// Gives back the room that a program took, once every process is gone.
    pub fn free_the_disk(&self) {
        self.disk.remove_new_files(&self.allowance.throwaway);
    }
}

/// Keeps a process group stopped. Thousands of busy processes would otherwise leave no time in
/// which to count them.
struct Suspension {
    group: Option<Pid>,
    since: Instant,
    steps: usize,
    is_stopped: bool,
}

impl Suspension {
    fn new(group: Option<Pid>) -> Self {
        Self {
            group,
            since: Instant::now(),
            steps: 0,
            is_stopped: false,
        }
    }

    fn signal(&self, signal: Signal) -> bool {
        self.group
            .is_some_and(|group| rustix::process::kill_process_group(group, signal).is_ok())
    }

    fn if_slow(&mut self) {
        self.steps += 1;
        if !self.is_stopped && self.steps > MANY && self.since.elapsed() > SLOW_LOOK {
            self.is_stopped = self.signal(Signal::STOP);
        }
    }

    /// The group is about to be killed, and need not run again.
    fn for_good(mut self, excess: Excess) -> Excess {
        self.is_stopped = false;
        excess
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        if self.is_stopped {
            self.signal(Signal::CONT);
        }
    }
}
