//! The few parts of the user's git configuration that decide what their files and commits are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::call::{Git, records};
use crate::{Result, landmarks};

const KEYS: &str = r"^(core\.(autocrlf|excludesfile)|commit\.gpgsign|format\.signoff|lfs\.storage|filter\..+\.smudge|remote\..+\.(promisor|url)|extensions\.partialclone)$";

#[derive(Default)]
pub struct Settings {
    /// Their git would turn CRLF into LF as it adds a file.
    pub normalises: bool,
    pub signs: bool,
    pub signs_off: bool,
    /// Git LFS's objects, where the repository has ever used it.
    pub lfs: Option<PathBuf>,
    /// Other filters that make a file in the checkout differ from the commit's, as git-crypt does.
    pub filters: BTreeSet<String>,
    /// The remote that a partial clone fetches from.
    pub promisor: Option<String>,
    /// Their remotes, as configuration for a workspace.
    pub remotes: String,
    /// Their own ignore rules: the global file's, and then those of `info/exclude`, which overrule
    /// them.
    pub excludes: String,
}

impl Settings {
    pub async fn read(git: &Git, root: &Path, common_dir: &Path) -> Result<Self> {
        let mut settings = Self::default();
        let mut lfs = common_dir.join("lfs");
        let home = git.variable("HOME").map(Path::new);
        let config_home = git
            .variable("XDG_CONFIG_HOME")
            .filter(|dir| !dir.is_empty())
            .map(PathBuf::from);
        let mut global_ignores = config_home
            .or(home.map(|home| home.join(".config")))
            .map(|dir| dir.join("git/ignore"));
        for record in records(
            &git.output(&["config", "-z", "--get-regexp", KEYS], b"")
                .await?
                .stdout,
        ) {
            let record = String::from_utf8_lossy(record);
            let (key, value) = record.split_once('\n').unwrap_or((&record, "true"));
            let is_on = !["false", "no", "off", "0", ""].contains(&&*value.to_ascii_lowercase());
            let (section, rest) = key.split_once('.').unwrap_or_default();
            match (section, rest.rsplit_once('.').unwrap_or_default().0) {
                ("core", _) if rest == "excludesfile" => {
                    global_ignores = match value.strip_prefix("~/") {
                        Some(in_home) => home.map(|home| home.join(in_home)),
                        None => Some(root.join(value)),
                    }
                }
                ("core", _) => settings.normalises = is_on,
                ("commit", _) => settings.signs = is_on,
                ("format", _) => settings.signs_off = is_on,
                ("lfs", _) => lfs = common_dir.join(value),
                ("filter", name) if name != "lfs" && is_on && value != "cat" => {
                    _ = settings.filters.insert(name.into())
                }
                ("remote", name) if rest.ends_with(".url") => {
                    settings.remotes.extend(landmarks::remote(name, value))
                }
                ("remote", name) if is_on => settings.promisor = Some(name.into()),
                ("extensions", _) => settings.promisor = Some(value.into()),
                _ => {}
            }
        }
        for file in global_ignores
            .into_iter()
            .chain([common_dir.join("info/exclude")])
        {
            // git, too, goes on without a file that it cannot read.
            let rules = std::fs::read(file).unwrap_or_default();
            settings.excludes += String::from_utf8_lossy(&rules).trim_start_matches('\u{feff}');
            settings.excludes += "\n";
        }
        Ok(Self {
            lfs: lfs.is_dir().then(|| lfs.join("objects")),
            ..settings
        })
    }
}
