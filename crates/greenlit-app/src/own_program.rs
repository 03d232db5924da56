//! The path by which other programs are told to start greenlit.

use std::path::PathBuf;

use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_sandbox::{Variables, is_in_a_launchers_cache};

/// For a hook, a skill or a service, which must still find it months from now.
pub fn lasting_path(variables: &Variables) -> Result<PathBuf> {
    let own = std::env::current_exe().at("greenlit's own program")?;
    if is_in_a_launchers_cache(&own) {
        return Err(Error::refused(
            format!(
                "this greenlit is in a cache that may be cleaned at any time: {}",
                own.display()
            ),
            "install it with `uv tool install`, `pipx install` or `npm install --global`, and run that one",
        ));
    }
    // A package manager's link outlasts an upgrade, and what it leads to may not.
    Ok(variables
        .which("greenlit")
        .filter(|link| link.canonicalize().is_ok_and(|real| real == own))
        .unwrap_or(own))
}
