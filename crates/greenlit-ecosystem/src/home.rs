//! Making a sandbox's home fit for the tools that do not go by `HOME`, or by the usual variables.

use std::fs;
use std::path::Path;

use greenlit_fs::{At, Result, files};
use greenlit_sandbox::{Policy, Variables};

use crate::known::ALL;

/// What some tools need wherever they run: in `setup`, for the worker and in a stage.
pub struct Home {
    /// Whether a sandbox can run those tools. No other gets any of this.
    pub is_needed: fn(&Policy) -> bool,
    /// It is given the sandbox's home folder, and the user's own variables.
    pub set_variables: fn(&mut Policy, &Path, &Variables),
    /// Each file's path in the home folder, and its text.
    pub files: &'static [(&'static str, &'static str)],
}

fn needed(policy: &Policy) -> Vec<&'static Home> {
    let homes = ALL.iter().filter_map(|entry| entry.home.as_ref());
    homes.filter(|home| (home.is_needed)(policy)).collect()
}

/// Whether a sandbox finds this program.
pub fn is_on_path(policy: &Policy, program: &str) -> bool {
    let path = policy.env.get("PATH").map_or("", String::as_str);
    std::env::split_paths(path).any(|folder| folder.join(program).exists())
}

pub fn set_variables(policy: &mut Policy, folder: &Path, user: &Variables) {
    for home in needed(policy) {
        (home.set_variables)(policy, folder, user);
    }
}

/// Leaves alone a file that is as it should be, since a newer one would spoil the warm layer.
pub fn lay_files(policy: &Policy, folder: &Path) -> Result<()> {
    let folder = folder.canonicalize().at(folder)?;
    for (path, text) in needed(policy).into_iter().flat_map(|home| home.files) {
        let file = folder.join(path);
        // A worker's code may have left a link or a pipe there.
        let is_plain = file.canonicalize().is_ok_and(|real| real == file)
            && file
                .metadata()
                .is_ok_and(|meta| meta.is_file() && meta.len() == text.len() as u64);
        if !is_plain || fs::read(&file).at(&file)? != text.as_bytes() {
            files::clear_way(&folder, path.as_ref())?;
            files::write_whole(&file, text.as_bytes())?;
        }
    }
    Ok(())
}
