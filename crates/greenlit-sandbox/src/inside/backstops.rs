//! What the kernel itself enforces, for a program that outruns the meter.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use greenlit_core::resources::ResourceLimits;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Room above the limit, so that the meter comes first and names the cause.
const SPARE_TASKS: u64 = 2048;
/// Of 1000. When the machine runs out of memory, the kernel ranks these as if each held half of it
/// more.
const KILLED_FIRST: i32 = 500;

/// Makes this process, and the children that it starts meanwhile, the first that the kernel kills
/// for memory.
pub struct KilledFirst {
    file: File,
    before: Vec<u8>,
}

impl KilledFirst {
    /// Call this before `/proc` is made read-only, or the process is made private.
    pub fn begin() -> Option<Self> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .open("/proc/self/oom_score_adj")
            .ok()?;
        let mut before = Vec::new();
        file.read_to_end(&mut before).ok()?;
        let is_lower = String::from_utf8_lossy(&before)
            .trim()
            .parse()
            .is_ok_and(|before: i32| before < KILLED_FIRST);
        (is_lower && file.write_all(KILLED_FIRST.to_string().as_bytes()).is_ok())
            .then_some(Self { file, before })
    }
}

impl Drop for KilledFirst {
    fn drop(&mut self) {
        // If this fails, the supervisor only shares the rank of its program.
        _ = self.file.write_all(&self.before);
    }
}

/// The kernel may count all of the user's tasks against this, so it is set above all that the
/// machine has now.
pub fn limit_forks(command: &mut Command, limits: ResourceLimits) {
    let Some(running) = tasks_of_the_machine() else {
        return;
    };
    let wanted = running + limits.processes + SPARE_TASKS;
    let Rlimit { current, maximum } = getrlimit(Resource::Nproc);
    let lowered = |before: Option<u64>| Some(before.map_or(wanted, |before| before.min(wanted)));
    let limit = Rlimit {
        current: lowered(current),
        maximum: lowered(maximum),
    };
    // SAFETY: the closure makes one async-signal-safe system call and does not allocate.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nproc, limit)?)) };
}

/// `/proc/loadavg` has them after its slash.
fn tasks_of_the_machine() -> Option<u64> {
    fs::read_to_string("/proc/loadavg")
        .ok()?
        .split_once('/')?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
