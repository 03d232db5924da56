//! What a probe found, kept for the next process that has the same surroundings.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use greenlit_core::Logged;
use greenlit_core::ids::Digest;
use greenlit_core::record::{Enforcement, Guard};
use greenlit_fs::files;
use serde::{Deserialize, Serialize};

use crate::{Mechanism, Sandbox};

/// A security module's rules can be replaced with no trace in the surroundings.
const LASTS: Duration = Duration::from_hours(1);
const BOOT: &str = "/proc/sys/kernel/random/boot_id";
const NAMESPACES: [&str; 4] = ["user", "mnt", "net", "pid"];
/// What can change while the kernel runs, and decides what a sandbox may do.
const SETTINGS: [&str; 6] = [
    "/proc/self/attr/current",
    "/proc/sys/user/max_user_namespaces",
    "/proc/sys/user/max_net_namespaces",
    "/proc/sys/kernel/unprivileged_userns_clone",
    "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    "/proc/sys/kernel/yama/ptrace_scope",
];
/// The starts of the lines of a process's status that give its rights.
const RIGHTS: [&str; 5] = ["Uid", "Gid", "Cap", "NoNewPrivs", "Seccomp"];

pub struct Record<'a> {
    file: &'a Path,
    surroundings: Digest,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    surroundings: Digest,
    holds: Vec<Guard>,
    gaps: Vec<Guard>,
}

impl<'a> Record<'a> {
    /// `None` on a system that does not say which boot this is.
    pub fn of(sandbox: &Sandbox, file: &'a Path) -> Option<Self> {
        let boot = fs::read_to_string(BOOT).ok()?;
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let rights: Vec<&str> = status
            .lines()
            .filter(|line| RIGHTS.iter().any(|name| line.starts_with(name)))
            .collect();
        let namespaces = NAMESPACES.map(|name| fs::read_link(format!("/proc/self/ns/{name}")).ok());
        let settings = SETTINGS.map(|file| fs::read_to_string(file).ok());
        let mut programs = vec![stamp(&sandbox.supervisor)?];
        if let Mechanism::Bubblewrap { program } = &sandbox.mechanism {
            programs.push(stamp(program)?);
        }
        let all = (
            boot,
            rights,
            namespaces,
            settings,
            &sandbox.mechanism,
            programs,
        );
        Some(Self {
            file,
            surroundings: Digest::of(format!("{all:?}")),
        })
    }

    /// `blank` with the guards that were found.
    pub fn recall(&self, blank: &Enforcement) -> Option<Enforcement> {
        let age = self.file.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        let stored: Stored = serde_json::from_slice(&fs::read(self.file).ok()?).ok()?;
        (age < LASTS && stored.surroundings == self.surroundings).then(|| Enforcement {
            holds: stored.holds,
            gaps: stored.gaps,
            ..blank.clone()
        })
    }

    /// A guard that could not be tried gets another try.
    pub fn keep(&self, found: &Enforcement) {
        let stored = Stored {
            surroundings: self.surroundings.clone(),
            holds: found.holds.clone(),
            gaps: found.gaps.clone(),
        };
        if found.unknown.is_empty()
            && let Some(bytes) = serde_json::to_vec(&stored).or_log("encoding a probe's result")
        {
            files::write_whole(self.file, &bytes).or_log("storing a probe's result");
        }
    }
}

fn stamp(program: &Path) -> Option<(u64, u64, i64, i64)> {
    let meta = program.metadata().ok()?;
    Some((meta.dev(), meta.ino(), meta.ctime(), meta.ctime_nsec()))
}
