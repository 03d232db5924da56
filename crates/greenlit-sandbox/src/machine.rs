//! The default limits, from what this machine gives greenlit. It only reads.

use std::fs;
use std::path::Path;

use greenlit_core::resources::{MIB, ResourceLimits};
use rustix::process::{Resource, getrlimit};

const PROCESSES: u64 = 8192;
const DISK_MB: u64 = 64 << 10;
/// For a system that does not say how much it has.
const ASSUMED_MEMORY: u64 = 16 << 30;

pub fn default_limits() -> ResourceLimits {
    let memory = of_cgroups("memory", &["memory.max", "memory.limit_in_bytes"])
        .into_iter()
        .chain(installed_memory());
    let tasks = of_cgroups("pids", &["pids.max"])
        .into_iter()
        .chain(getrlimit(Resource::Nproc).current);
    ResourceLimits {
        memory_mb: memory.min().unwrap_or(ASSUMED_MEMORY) / MIB * 3 / 4,
        processes: tasks.map(|most| most / 4 * 3).fold(PROCESSES, u64::min),
        disk_mb: DISK_MB,
    }
}

fn installed_memory() -> Option<u64> {
    Some(field(&fs::read_to_string("/proc/meminfo").ok()?, "MemTotal")? << 10)
}

/// The number on a line such as `MemTotal:  1024 kB`.
pub fn field(lines: &str, name: &str) -> Option<u64> {
    let value = lines
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

fn of_cgroups(controller: &str, files: &[&str]) -> Option<u64> {
    least(
        &fs::read_to_string("/proc/self/cgroup").ok()?,
        Path::new("/sys/fs/cgroup"),
        controller,
        files,
    )
}

/// The least number in these files, over the groups of `membership` and those above them, in either
/// version of cgroups.
fn least(membership: &str, mount: &Path, controller: &str, files: &[&str]) -> Option<u64> {
    let mut found: Vec<u64> = Vec::new();
    for (controllers, group) in membership
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(":/"))
    {
        if controllers.is_empty() || controllers.split(',').any(|name| name == controller) {
            let folders = Path::new(group)
                .ancestors()
                .map(|group| mount.join(controllers).join(group));
            let paths = folders.flat_map(|folder| files.iter().map(move |file| folder.join(file)));
            found.extend(
                paths.filter_map(|path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok()),
            );
        }
    }
    found.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_above_decides_in_both_versions() {
        let mount = tempfile::tempdir().unwrap();
        for (file, value) in [
            ("a/b/max", "max"),
            ("a/max", "700"),
            ("max", "900"),
            ("pids/max", "50"),
            ("cpu/max", "1"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{value}\n")).unwrap();
        }
        assert_eq!(
            least("0::/a/b\n", mount.path(), "pids", &["max"]),
            Some(700)
        );
        assert_eq!(
            least(
                "2:cpu:/\n1:pids:/not/mounted\n",
                mount.path(),
                "pids",
                &["max"]
            ),
            Some(50)
        );
        assert_eq!(least("2:cpu:/\n", mount.path(), "pids", &["max"]), None);
    }
}
