//! A program's own part of the user's folders under `/var/folders`.
//!
//! Apple's programs, such as `mktemp` and clang, ask the system for these and ignore `TMPDIR`. The
//! folders themselves stay closed: they hold other programs' sockets, and the cache from which
//! `xcrun` learns what to run as `git` or `cc`.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::{Builder, TempDir};

use crate::Policy;

/// A folder of one name in each. They are removed when this is dropped.
pub struct UserFolders {
    temporary: TempDir,
    cache: TempDir,
}

impl UserFolders {
    pub fn within(temporary: &Path, cache: &Path) -> io::Result<Self> {
        let mut builder = Builder::new();
        builder.permissions(Permissions::from_mode(0o700));
        let temporary = builder.clone().prefix("greenlit-").tempdir_in(temporary)?;
        let name = temporary.path().file_name().unwrap_or_default();
        let cache = builder.prefix(name).rand_bytes(0).tempdir_in(cache)?;
        Ok(Self { temporary, cache })
    }

    pub fn open_in(&self, policy: &mut Policy) {
        let temporary = self.temporary.path();
        policy
            .write
            .extend([temporary, self.cache.path()].map(Path::to_owned));
        // The system appends this to each of those folders that a program asks for.
        policy.set(
            "DIRHELPER_USER_DIR_SUFFIX",
            temporary.file_name().unwrap_or_default(),
        );
        policy.set("xcrun_db", temporary.join("xcrun_db"));
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_program_gets_its_own_part_of_each_and_only_while_it_runs() {
        let [temporary, cache] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let users = [temporary.path(), cache.path()];
        let folders = UserFolders::within(users[0], users[1]).unwrap();
        let mut policy = Policy::bare();
        folders.open_in(&mut policy);

        let own = users.map(|folder| folder.join(&policy.env["DIRHELPER_USER_DIR_SUFFIX"]));
        assert_eq!(policy.write, own);
        assert!(Path::new(&policy.env["xcrun_db"]).starts_with(&own[0]));
        assert!(own.iter().all(|folder| policy.can_read(folder)));
        assert!(!users.iter().any(|folder| policy.can_read(folder)));

        fs::write(own[1].join("module"), "").unwrap();
        drop(folders);
        assert!(!own.iter().any(|folder| folder.exists()));
    }
}
