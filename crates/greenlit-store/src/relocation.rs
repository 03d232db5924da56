//! Moving a state folder as a whole.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use greenlit_error::Result;
use greenlit_fs::{At, files};
use greenlit_git::Slots;

/// Where processes hold locks for as long as they work, each with how deep those lie.
const LOCKS: [(&str, usize); 6] = [
    ("slots", 1),
    ("runs", 2),
    ("tasks", 3),
    ("schedule", 1),
    ("fleet", 1),
    ("keys/panel", 1),
];

/// Leaves a link behind, since journals, a service and agents' settings name the old path. Does
/// nothing while the folder is in use, or if the new place is taken.
pub(crate) fn take_along(from: &Path, to: &Path, workspaces: &Slots) -> Result<()> {
    let is_taken = fs::read_dir(to).is_ok_and(|mut entries| entries.next().is_some());
    let is_in_use = || {
        LOCKS
            .iter()
            .any(|(folder, depth)| has_a_held_lock(&from.join(folder), *depth))
    };
    if is_taken || is_in_use() {
        return Ok(());
    }
    fs::create_dir_all(to.parent().unwrap_or(to)).at(to)?;
    fs::rename(from, to).at(from)?;
    if let Err(error) = symlink(to, from) {
        fs::rename(to, from).at(to)?;
        return Ok(Err(error).at(from)?);
    }
    // Virtualenvs and build caches have the old path in them.
    workspaces.clear()?;
    Ok(())
}

fn has_a_held_lock(folder: &Path, depth: usize) -> bool {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).any(|path| {
        if path.is_dir() {
            depth > 1 && has_a_held_lock(&path, depth - 1)
        } else {
            path.is_file() && files::is_locked(&path)
        }
    })
}
