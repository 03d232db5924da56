//! The memory that a tree of processes holds: not what it has reserved, nor files that the kernel
//! can drop.

use std::fs;
use std::path::PathBuf;

use crate::inside::family::Descendant;
use crate::machine::field;

/// The memory of one process, in bytes.
#[derive(Clone, Copy)]
struct MemoryUsage {
    private: u64,
    shared: u64,
}

impl MemoryUsage {
    fn read(
        member: &Descendant,
        file: &str,
        [anonymous, swapped, shared]: [&str; 3],
    ) -> Option<Self> {
        // A program's name need not be UTF-8.
        let bytes = fs::read(member.in_proc(file)).ok()?;
        let lines = String::from_utf8_lossy(&bytes);
        let private = field(&lines, anonymous)? + field(&lines, swapped).unwrap_or(0);
        Some(Self {
            private: private << 10,
            shared: field(&lines, shared)? << 10,
        })
    }

    /// Quick to read, and counts a page in each process that shares it.
    fn at_most(member: &Descendant) -> Option<Self> {
        Self::read(member, "status", ["RssAnon", "VmSwap", "RssShmem"])
    }

    /// Divides each page among those that share it, for which the kernel has to visit them all.
    fn exactly(member: &Descendant) -> Option<Self> {
        Self::read(member, "smaps_rollup", ["Pss_Anon", "SwapPss", "Pss_Shmem"])
            .or_else(|| Self::at_most(member))
    }
}

/// Calls `meanwhile` for each process, on its first and quick pass.
pub fn exceeds(
    members: &[Descendant],
    file_systems: &[PathBuf],
    limit: u64,
    meanwhile: &mut dyn FnMut(),
) -> bool {
    let used = |path| {
        rustix::fs::statvfs(path)
            .ok()
            .map(|found| (found.f_blocks - found.f_bfree) * found.f_frsize)
    };
    let in_files: u64 = file_systems.iter().filter_map(used).sum();
    let total = |each: Vec<MemoryUsage>| {
        let shared: u64 = each.iter().map(|usage| usage.shared).sum();
        // A file that is mapped shows in both.
        each.iter().map(|usage| usage.private).sum::<u64>() + shared.max(in_files)
    };
    total(
        members
            .iter()
            .inspect(|_| meanwhile())
            .filter_map(MemoryUsage::at_most)
            .collect(),
    ) > limit
        && total(members.iter().filter_map(MemoryUsage::exactly).collect()) > limit
}
