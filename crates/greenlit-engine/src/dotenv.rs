//! The `.env` files that a job carries from the checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_core::dotenv;
use greenlit_core::job::Job;
use greenlit_git::Repo;

const LARGEST: usize = 1 << 20;

pub struct EnvFile {
    pub path: String,
    pub values: BTreeMap<String, String>,
}

/// A path that is missing is reported when it is copied.
pub fn carried(job: &Job, checkout: &Path) -> greenlit_git::Result<Vec<EnvFile>> {
    let read = |path: &String| match crate::read_at_most(&checkout.join(path), LARGEST + 1)? {
        bytes if bytes.len() > LARGEST => Err(greenlit_git::Error::Carry { path: path.clone(), why: "is over 1 MiB" }),
        bytes => Ok(EnvFile { path: path.clone(), values: dotenv::parse(&bytes) }),
    };
    job.carry.iter().filter(|path| dotenv::is_named_so(path) && checkout.join(path).is_file()).map(read).collect()
}

/// The checkout's own `.env` files that the job leaves behind, which its tests may well need.
pub async fn left_behind(job: &Job, repo: &Repo) -> greenlit_git::Result<Vec<PathBuf>> {
    let names = ["", &job.workdir].map(|dir| [".env", ".env.test"].map(|name| Path::new(dir).join(name)));
    let mut paths: Vec<PathBuf> = names.concat().into_iter().collect::<BTreeSet<_>>().into_iter().collect();
    paths.retain(|path| repo.root().join(path).is_file() && !job.carry.iter().any(|carried| path.starts_with(carried)));
    if !paths.is_empty() {
        let contents = repo.contents().await?;
        paths.retain(|path| !contents.files.contains(path));
    }
    Ok(paths)
}

/// The values to set as variables. With several files, which one wins is for the project's own loader to say, and a
/// variable would overrule it.
pub(crate) fn exported(files: &[EnvFile]) -> impl Iterator<Item = (&String, &String)> {
    let is_free = |name: &str| !matches!(name, "HOME" | "PATH" | "TMPDIR") && !name.starts_with("GREENLIT_");
    files.iter().filter(|_| files.len() == 1).flat_map(|file| &file.values).filter(move |(name, _)| is_free(name))
}
