//! The part of the state folder that belongs to one repository's tasks.

use std::path::PathBuf;

use greenlit_core::ids::{Digest, TaskId};

#[derive(Clone)]
pub struct TeamFolder(pub(crate) PathBuf);

impl TeamFolder {
    pub fn lock(&self, name: &str) -> PathBuf {
        self.0.join("locks").join(name)
    }

    pub(crate) fn team(&self) -> PathBuf {
        self.0.join("team.json")
    }

    /// Of the forge `local`.
    pub(crate) fn pulls(&self) -> PathBuf {
        self.0.join("pulls.json")
    }

    pub(crate) fn receipt(&self, id: &TaskId) -> PathBuf {
        self.0.join("receipts").join(format!("{id}.json"))
    }

    /// Marks a token as void. It is outside the database, so that no backup brings the token back.
    pub(crate) fn revoked(&self, hash: &Digest) -> PathBuf {
        self.0.join("revoked").join(hash.as_str())
    }
}
