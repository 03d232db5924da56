//! How much of the machine one program and its descendants may take.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const MIB: u64 = 1 << 20;

/// The limits that are in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceLimits {
    pub memory_mb: u64,
    /// Each thread counts as one.
    pub processes: u64,
    pub disk_mb: u64,
}

/// The limits that a job names. The machine's defaults stand for the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NamedLimits {
    pub memory_mb: Option<u64>,
    pub processes: Option<u64>,
    pub disk_mb: Option<u64>,
}

impl NamedLimits {
    pub fn over(self, defaults: ResourceLimits) -> ResourceLimits {
        ResourceLimits {
            memory_mb: self.memory_mb.unwrap_or(defaults.memory_mb),
            processes: self.processes.unwrap_or(defaults.processes),
            disk_mb: self.disk_mb.unwrap_or(defaults.disk_mb),
        }
    }

    /// Each in words, such as "2 GiB of memory".
    pub fn words(self) -> Vec<String> {
        let each = [
            self.memory_mb.map(memory),
            self.processes.map(processes),
            self.disk_mb.map(disk),
        ];
        each.into_iter().flatten().collect()
    }
}

impl fmt::Display for ResourceLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, {}, {}",
            memory(self.memory_mb),
            processes(self.processes),
            disk(self.disk_mb)
        )
    }
}

/// The limit for which a program was stopped. It reads as what the program did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "resource", rename_all = "kebab-case")]
pub enum Excess {
    Memory {
        limit: u64,
    },
    Processes {
        limit: u64,
    },
    Disk {
        limit: u64,
    },
    /// It was within its limit, and the disk had less room than that.
    FullDisk,
}

impl Excess {
    pub fn is_of_disk(self) -> bool {
        matches!(self, Self::Disk { .. } | Self::FullDisk)
    }
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (amount, key) = match *self {
            Self::Memory { limit } => (memory(limit), "maxMemoryMb"),
            Self::Processes { limit } => (processes(limit), "maxProcesses"),
            Self::Disk { limit } => (disk(limit), "maxDiskMb"),
            Self::FullDisk => return f.write_str("nearly filled the disk"),
        };
        write!(f, "went over its limit of {amount} (`{key}`)")
    }
}

fn size(mb: u64) -> String {
    if mb >= 1024 && mb.is_multiple_of(1024) {
        format!("{} GiB", mb / 1024)
    } else {
        format!("{mb} MiB")
    }
}

fn memory(mb: u64) -> String {
    format!("{} of memory", size(mb))
}

fn processes(count: u64) -> String {
    format!("{count} processes and threads")
}

fn disk(mb: u64) -> String {
    format!("{} of disk", size(mb))
}
