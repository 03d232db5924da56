//! What differs when `uvx`, `npx` or their like start greenlit.

use std::path::Path;

/// Parts of the paths under which they keep a program, until their cache is cleaned.
const CACHES: &[&str] = &[
    "/archive-v0/",
    "/.cache/pipx/",
    "/Caches/pipx/",
    "/pipx/.cache/",
    "/_npx/",
    "/pnpm/dlx/",
    "/bunx-",
];

pub fn is_in_a_launchers_cache(program: &Path) -> bool {
    let path = program.to_string_lossy();
    CACHES.iter().any(|part| path.contains(part))
}

/// `path` without what a launcher has put at its start. With that, a check would get the empty
/// Python of greenlit's own environment, or programs from the checkout's `node_modules`.
pub(crate) fn shells_path(path: &str, program: &Path, npm_command: Option<&str>) -> String {
    let entries: Vec<&str> = path.split(':').collect();
    let folders: Vec<&Path> = entries.iter().map(Path::new).collect();
    entries[entries_added(&folders, program, npm_command)..].join(":")
}

fn entries_added(path: &[&Path], program: &Path, npm_command: Option<&str>) -> usize {
    let is_only_greenlits =
        |bin: &Path| is_in_a_launchers_cache(bin) || bin.with_file_name("uv-receipt.toml").exists();
    let is_from_uvx = path
        .first()
        .and_then(|first| first.canonicalize().ok())
        .is_some_and(|first| program.parent() == Some(&first) && is_only_greenlits(&first));
    if is_from_uvx {
        return 1;
    }
    // npm's own entries end with this one.
    path.iter()
        .position(|entry| !entry.ends_with("node_modules/.bin"))
        .filter(|&last| npm_command == Some("exec") && path[last].ends_with("node-gyp-bin"))
        .map_or(0, |last| last + 1)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_environment_of_the_users_own_stays_on_the_path() {
        let folder = tempfile::tempdir().unwrap();
        let bin = folder.path().canonicalize().unwrap().join("bin");
        fs::create_dir(&bin).unwrap();
        let path = [&bin, Path::new("/usr/bin")];
        assert_eq!(entries_added(&path, &bin.join("greenlit"), None), 0);
        fs::write(folder.path().join("uv-receipt.toml"), "").unwrap();
        assert_eq!(entries_added(&path, &bin.join("greenlit"), None), 1);
        assert_eq!(entries_added(&path, "/opt/greenlit".as_ref(), None), 0);
    }

    #[test]
    fn only_what_npx_itself_added_is_left_off() {
        let path = [
            "/a/node_modules/.bin",
            "/node_modules/.bin",
            "/npm/node-gyp-bin",
            "/mine/node_modules/.bin",
            "/usr/bin",
        ]
        .map(Path::new);
        let added = |path, command| entries_added(path, "/opt/greenlit".as_ref(), command);
        assert_eq!(added(&path[..], Some("exec")), 3);
        assert_eq!(added(&path[..], Some("run-script")), 0);
        assert_eq!(added(&path[3..], Some("exec")), 0);
    }
}
