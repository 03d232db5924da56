//! Which versions of git are new enough.

use crate::call::Git;
use crate::{Error, Result};

/// The first with `merge-tree --write-tree`.
pub const OLDEST_GIT: (u32, u32) = (2, 38);

/// What `git --version` prints, unless that git is too old.
pub async fn supported(git: &Git) -> Result<String> {
    let said = git.text(&["--version"]).await?;
    if is_too_old(&said) {
        return Err(Error::OldGit(said));
    }
    Ok(said)
}

/// A build that names no release is given the benefit of the doubt.
fn is_too_old(said: &str) -> bool {
    let mut numbers = said.trim_start_matches("git version ").split('.');
    let mut number = || numbers.next()?.parse::<u32>().ok();
    number()
        .zip(number())
        .is_some_and(|found| found < OLDEST_GIT)
}

#[cfg(test)]
mod tests {
    use super::is_too_old;

    #[test]
    fn versions_are_compared_as_numbers_whatever_follows_them() {
        for (version, is_old) in [
            ("1.99.0", true),
            ("2.4.11", true),
            ("2.37.1 (Apple Git-137.1)", true),
            ("2.38.0", false),
            ("2.39.5 (Apple Git-154)", false),
            ("2.100.0.rc1", false),
            ("3.0.0", false),
        ] {
            let said = format!("git version {version}");
            assert_eq!(is_too_old(&said), is_old, "{said}");
        }
    }
}
