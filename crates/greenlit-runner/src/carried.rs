//! The secrets in the files that a job carries from the checkout.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use greenlit_core::job::Job;
use greenlit_core::secrets;
use greenlit_core::secrets::InFile;
use greenlit_fs::files;
use greenlit_git::{Error, MARKS_OF_OUTPUT};

/// Of each file. A `.env` file that is carried by name can be no larger.
const BYTES_READ: usize = 1 << 20;
/// Of a file whose start is text.
const TEXT_READ: usize = 32 << 20;
const MOST_SECRETS: usize = 10_000;
/// A folder with more random words than this holds data.
const MOST_GUESSES: usize = 1000;
const PACKAGES: [&str; 6] = [
    "node_modules",
    "site-packages",
    "vendor",
    "Pods",
    ".yarn",
    ".git",
];

/// One carried file that seems to hold secrets.
pub struct Holder {
    pub path: PathBuf,
    pub found: InFile,
}

/// A path that is missing or cannot be read is reported when it is copied.
pub(crate) async fn holders(job: &Job, checkout: &Path) -> greenlit_git::Result<Vec<Holder>> {
    let carry = job.carry.clone();
    let checkout = checkout.to_owned();
    greenlit_fs::blocking(move || look_through(&carry, &checkout)).await
}

fn look_through(carry: &[String], checkout: &Path) -> greenlit_git::Result<Vec<Holder>> {
    let mut all = Vec::new();
    for carried in carry {
        let mut holders = Vec::new();
        let mut stated = BTreeSet::new();
        for path in files_to_read(checkout, Path::new(carried)) {
            let Ok(bytes) = start_of(&checkout.join(&path)) else {
                continue;
            };
            if secrets::holds_panel_token(&bytes) {
                let why = "holds a token of the panel, with which a worker could sign jobs; take that out of it";
                return Err(Error::Carry {
                    path: path.to_string_lossy().into_owned(),
                    why,
                });
            }
            let found = secrets::in_file(
                &path.file_name().unwrap_or_default().to_string_lossy(),
                &bytes,
            );
            stated.extend(found.stated.iter().cloned());
            if stated.len() > MOST_SECRETS {
                let why = "holds more than 10,000 secrets, too many to keep out of the result; carry less of it";
                return Err(Error::Carry {
                    path: carried.clone(),
                    why,
                });
            }
            holders.push(Holder { path, found });
        }
        if holders
            .iter()
            .map(|holder| holder.found.guessed.len())
            .sum::<usize>()
            > MOST_GUESSES
        {
            let is_data = |holder: &&mut Holder| {
                !secrets::is_named_for_secrets(
                    &holder
                        .path
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy(),
                )
            };
            holders
                .iter_mut()
                .filter(is_data)
                .for_each(|holder| holder.found.guessed.clear());
        }
        all.extend(
            holders
                .into_iter()
                .filter(|holder| !holder.found.is_empty()),
        );
    }
    Ok(all)
}

fn start_of(file: &Path) -> greenlit_fs::Result<Vec<u8>> {
    let start = files::read_at_most(file, BYTES_READ)?;
    if start.len() < BYTES_READ || start.contains(&0) {
        Ok(start)
    } else {
        files::read_at_most(file, TEXT_READ)
    }
}

/// Links inside a folder are carried as links, so they are not followed.
fn files_to_read(checkout: &Path, carried: &Path) -> Vec<PathBuf> {
    if checkout.join(carried).is_file() {
        return vec![carried.to_owned()];
    }
    let is_named_for_packages = |folder: &Path| PACKAGES.iter().any(|name| folder.ends_with(name));
    let mut files = Vec::new();
    let mut folders = vec![(
        carried.to_owned(),
        carried.ancestors().any(is_named_for_packages),
    )];
    while let Some((folder, is_among_packages)) = folders.pop() {
        let entries: Vec<fs::DirEntry> = fs::read_dir(checkout.join(&folder))
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        let is_marked = || {
            entries.iter().any(|entry| {
                MARKS_OF_OUTPUT
                    .iter()
                    .any(|mark| entry.file_name() == *mark)
            })
        };
        let is_among_packages = is_among_packages || is_named_for_packages(&folder) || is_marked();
        for entry in &entries {
            let name = entry.file_name();
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push((folder.join(name), is_among_packages)),
                Ok(_)
                    if is_among_packages
                        && !secrets::is_named_for_secrets(&name.to_string_lossy()) => {}
                Ok(kind) if kind.is_file() => files.push(folder.join(name)),
                _ => {}
            }
        }
    }
    files
}
