//! The `.env` files that a job carries from the checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_core::job::Job;
use greenlit_core::{dotenv, text};
use greenlit_fs::files;
use greenlit_git::Repo;

const LARGEST: usize = 1 << 20;
/// Linux starts no program that has a variable of 128 KiB, and macOS none whose variables come to 1
/// MiB.
const LONGEST_VARIABLE: usize = 120 << 10;
const ALL_VARIABLES: usize = 512 << 10;

pub struct EnvFile {
    pub path: String,
    pub values: BTreeMap<String, String>,
}

/// A path that is missing is reported when it is copied.
pub fn carried(job: &Job, checkout: &Path) -> greenlit_git::Result<Vec<EnvFile>> {
    let read = |path: &String| match files::read_at_most(&checkout.join(path), LARGEST + 1)? {
        bytes if bytes.len() > LARGEST => Err(greenlit_git::Error::Carry {
            path: path.clone(),
            why: "is over 1 MiB",
        }),
        bytes => Ok(EnvFile {
            path: path.clone(),
            values: dotenv::parse(&bytes),
        }),
    };
    job.carry
        .iter()
        .filter(|path| dotenv::is_named_so(path) && checkout.join(path).is_file())
        .map(read)
        .collect()
}

/// The checkout's own `.env` files that the job leaves behind, which its tests may well need.
pub async fn left_behind(job: &Job, repo: &Repo) -> greenlit_git::Result<Vec<PathBuf>> {
    let names =
        ["", &job.workdir].map(|dir| [".env", ".env.test"].map(|name| Path::new(dir).join(name)));
    let mut paths: Vec<PathBuf> = names
        .concat()
        .into_iter()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    paths.retain(|path| {
        repo.root().join(path).is_file()
            && !job.carry.iter().any(|carried| path.starts_with(carried))
    });
    if !paths.is_empty() {
        let contents = repo.contents().await?;
        paths.retain(|path| !contents.files.contains(path));
    }
    Ok(paths)
}

/// What of the carried files is set as variables.
#[derive(Default)]
pub struct Exported {
    pub variables: Vec<(String, String)>,
    /// Says which are too long for that.
    pub note: Option<String>,
}

/// With several files, which one wins is for the project's own loader to say, and a variable would
/// overrule it.
pub(crate) fn exported(files: &[EnvFile]) -> Exported {
    let [file] = files else {
        return Exported::default();
    };
    let is_free =
        |name: &str| !matches!(name, "HOME" | "PATH" | "TMPDIR") && !name.starts_with("GREENLIT_");
    let mut variables: Vec<_> = file
        .values
        .clone()
        .into_iter()
        .filter(|(name, _)| is_free(name))
        .collect();
    variables.sort_by_key(|(name, value)| name.len() + value.len());
    let mut total = 0;
    let fitting = variables.iter().take_while(|(name, value)| {
        total += name.len() + value.len();
        name.len() + value.len() <= LONGEST_VARIABLE && total <= ALL_VARIABLES
    });
    let too_long: Vec<String> = variables
        .split_off(fitting.count())
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    let note = (!too_long.is_empty()).then(|| {
        let names = text::one_line(&too_long.join(", "), 200);
        format!(
            "Too long to be set as a variable, so programs find it only in {}: {names}.",
            file.path
        )
    });
    Exported { variables, note }
}
