//! A policy as bubblewrap's arguments: an empty root, with only what is granted mounted into it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::policy::{Access, Network, Policy, Rule, access_to};

const SUPERVISOR: &str = "/.greenlit-supervisor";
const SHORT_TMP: &str = "/tmp/tmp";

/// The program's `TMPDIR`, and the second name that it has inside. The path of a socket can have
/// only about a hundred bytes.
pub fn short_tmp<'a>(policy: &'a Policy, rules: &[Rule]) -> Option<[&'a Path; 2]> {
    let short = Path::new(SHORT_TMP);
    let long = Path::new(policy.env.get("TMPDIR")?);
    let is_taken = rules
        .iter()
        .any(|rule| rule.path.starts_with(short) || short.starts_with(&rule.path));
    let is_own = policy.write.iter().any(|path| path == long) && long.is_dir();
    (is_own && !is_taken).then_some([long, short])
}

/// The supervisor runs as the namespace's process 1. Nothing inside can kill it, and if it dies the
/// kernel ends the rest. (`--die-with-parent` would end them too, but at once, without the five
/// seconds after SIGTERM.)
pub fn arguments(policy: &Policy, supervisor: &Path) -> Vec<OsString> {
    let mut args: Vec<OsString> = Vec::new();
    let mut add = |flag: &str, paths: &[&Path]| {
        args.extend(
            flag.split(' ')
                .map(OsString::from)
                .chain(paths.iter().map(OsString::from)),
        );
    };
    add(
        "--unshare-all --as-pid-1 --new-session --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp",
        &[],
    );
    if policy.network == Network::Host {
        add("--share-net", &[]);
    }
    if let Some(id) = policy.alias() {
        add(&format!("--unshare-user --uid {id} --gid {id}"), &[]);
    }
    let rules = policy.rules();
    for Rule { path, access } in &rules {
        match access {
            Access::Read => add("--ro-bind", &[path, path]),
            Access::Write => add("--bind", &[path, path]),
            Access::None if path.is_dir() => add("--tmpfs", &[path]),
            Access::None => add("--dev-bind /dev/null", &[path]),
        }
    }
    if let Some(paths) = short_tmp(policy, &rules) {
        add("--bind", &paths);
    }
    let mut links = BTreeMap::new();
    for path in policy.read.iter().chain(&policy.write) {
        collect_links(path, &mut links, 0);
    }
    for (link, target) in links
        .iter()
        .filter(|(link, _)| access_to(&rules, link) == Access::None)
    {
        add("--symlink", &[target, link]);
    }
    add("--ro-bind", &[supervisor, Path::new(SUPERVISOR)]);
    add("--remount-ro / --chdir / --", &[Path::new(SUPERVISOR)]);
    args
}

/// The file systems that `arguments` makes in memory, and that nothing is mounted over.
pub fn in_memory(rules: &[Rule]) -> Vec<PathBuf> {
    let hidden = rules
        .iter()
        .filter(|rule| rule.access == Access::None && rule.path.is_dir());
    let own = ["/tmp", "/dev"]
        .map(PathBuf::from)
        .into_iter()
        .filter(|path| access_to(rules, path) == Access::None);
    own.chain(hidden.map(|rule| rule.path.clone())).collect()
}

/// The symlinks on the way to a path (`/bin`, a home on another disk), which must be made again
/// inside.
fn collect_links(path: &Path, links: &mut BTreeMap<PathBuf, PathBuf>, depth: u8) {
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        let next = real.join(part);
        if let Ok(target) = fs::read_link(&next) {
            let Ok(resolved) = next.canonicalize() else {
                return;
            };
            if depth < 40 && links.insert(next, resolved.clone()).is_none() {
                collect_links(&real.join(target), links, depth + 1);
            }
            real = resolved;
        } else {
            real = next;
        }
    }
}
