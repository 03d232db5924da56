//! A sign that a process is alive, by which its claims lapse when it is gone.

use std::fs::File;
use std::path::PathBuf;

use greenlit_core::Logged;
use greenlit_core::ids::Digest;
use greenlit_error::Result;
use greenlit_fs::files;
use greenlit_store::Profile;

pub struct Presence {
    pub(crate) name: String,
    path: PathBuf,
    _lock: File,
}

impl Presence {
    pub async fn new(profile: &Profile) -> Result<Self> {
        let name = Digest::of(greenlit_fs::random::<16>()?).short().to_owned();
        let path = profile.home.presence(&name);
        Ok(Self {
            _lock: files::lock(&path).await?,
            name,
            path,
        })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        files::remove(&self.path).or_log("removing the process's presence");
    }
}
