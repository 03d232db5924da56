//! The few parts of the user's git configuration that decide what their files are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::call::{Git, records};

const KEYS: &str = r"^(core\.autocrlf|lfs\.storage|filter\..+\.smudge|remote\..+\.promisor|extensions\.partialclone)$";

#[derive(Default)]
pub struct Settings {
    /// Their git would turn CRLF into LF as it adds a file.
    pub normalises: bool,
    /// Git LFS's objects, where the repository has ever used it.
    pub lfs: Option<PathBuf>,
    /// Other filters that make a file in the checkout differ from the commit's, as git-crypt does.
    pub filters: BTreeSet<String>,
    /// The remote that a partial clone fetches from.
    pub promisor: Option<String>,
}

impl Settings {
    pub async fn read(git: &Git, common_dir: &Path) -> Result<Self> {
        let (mut settings, mut lfs) = (Self::default(), common_dir.join("lfs"));
        for record in records(&git.output(&["config", "-z", "--get-regexp", KEYS], b"").await?.stdout) {
            let record = String::from_utf8_lossy(record);
            let (key, value) = record.split_once('\n').unwrap_or((&record, "true"));
            let is_on = !["false", "no", "off", "0", ""].contains(&&*value.to_ascii_lowercase());
            let (section, rest) = key.split_once('.').unwrap_or_default();
            match (section, rest.rsplit_once('.').unwrap_or_default().0) {
                ("core", _) => settings.normalises = is_on,
                ("lfs", _) => lfs = common_dir.join(value),
                ("filter", name) if name != "lfs" && is_on && value != "cat" => {
                    _ = settings.filters.insert(name.into())
                }
                ("remote", name) if is_on => settings.promisor = Some(name.into()),
                ("extensions", _) => settings.promisor = Some(value.into()),
                _ => {}
            }
        }
        Ok(Self { lfs: lfs.is_dir().then(|| lfs.join("objects")), ..settings })
    }
}
