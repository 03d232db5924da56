//! Finding what the worker has changed, and which of that may be kept.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use greenlit_core::record::Exclusion;
use greenlit_core::scope::Globs;
use greenlit_core::secrets::Secrets;
use greenlit_fs::{At, files};
use rayon::prelude::*;

use crate::freeze::LARGEST_FILE;
use crate::ignores::Ignores;
use crate::mirror::Manifest;
use crate::{Listing, Result};

const LONGEST_PATH: usize = 700;

/// One walk over the worker's folder, sorting what differs from the warm layer.
pub struct Survey {
    pub tracked: Listing,
    pub at_baseline: Listing,
    pub ignores: Ignores,
    pub tree: PathBuf,
    pub warm: PathBuf,
    pub scope: Globs,
    pub secrets: Secrets,
}

#[derive(Default)]
pub struct Found {
    pub deleted: Vec<PathBuf>,
    pub written: Vec<PathBuf>,
    pub left_out: BTreeMap<PathBuf, Exclusion>,
}

/// What one folder has, with all that is under it.
#[derive(Default)]
struct Seen<'a> {
    /// The tracked paths that have not been deleted.
    present: Vec<&'a OsStr>,
    written: Vec<PathBuf>,
    left_out: Vec<(PathBuf, Exclusion)>,
}

impl Seen<'_> {
    fn and(mut self, other: Self) -> Self {
        self.present.extend(other.present);
        self.written.extend(other.written);
        self.left_out.extend(other.left_out);
        self
    }
}

/// Why a folder's new content stays out, and the folder under whose name that is reported.
type Excluded<'a> = Option<(Exclusion, &'a Path)>;
/// Each tracked path, and whether it is a submodule.
type Tracked<'a> = HashMap<&'a OsStr, bool>;

impl Survey {
    pub fn run(&self, manifest: &Manifest) -> Result<Found> {
        files::open_up(&self.tree, &self.tree.symlink_metadata().at(&self.tree)?)?;
        let mut tracked: Tracked<'_> = self
            .tracked
            .iter()
            .map(|(path, entry)| (path.as_os_str(), entry.is_submodule()))
            .collect();
        let Seen {
            present,
            written,
            left_out,
        } = self.folder(&tracked, Path::new(""), manifest.child("tree"), None)?;
        present
            .into_iter()
            .for_each(|path| _ = tracked.remove(path));
        Ok(Found {
            deleted: tracked.into_keys().map(PathBuf::from).collect(),
            written,
            left_out: left_out.into_iter().collect(),
        })
    }

    fn folder<'a>(
        &self,
        tracked: &Tracked<'a>,
        dir: &Path,
        warm: Option<&Manifest>,
        excluded: Excluded<'_>,
    ) -> Result<Seen<'a>> {
        let mut seen = Seen::default();
        let mut folders = Vec::new();
        for (name, meta) in files::entries(&self.tree.join(dir))? {
            let path = dir.join(&name);
            let warm = warm.and_then(|warm| warm.child(&name));
            let entry = tracked.get_key_value(path.as_os_str());
            if name.as_bytes().eq_ignore_ascii_case(b".git") {
                if !dir.as_os_str().is_empty() && warm.is_none() && excluded.is_none() {
                    seen.left_out.push((path, Exclusion::NestedRepository));
                }
            } else if let Some((name, true)) = entry {
                seen.present.push(name);
                folders.extend(meta.is_dir().then_some((path, meta, warm, true)));
            } else if meta.is_dir() {
                folders.push((path, meta, warm, false));
            } else {
                seen.present.extend(entry.map(|(name, _)| name));
                if !warm.is_some_and(|warm| warm.is_unchanged(&meta)) {
                    self.file(
                        &mut seen,
                        (path, &meta),
                        entry.is_some(),
                        warm.is_some(),
                        excluded,
                    )?;
                }
            }
        }
        let below = folders.par_iter().map(|(path, meta, warm, is_submodule)| {
            let excluded = match is_submodule {
                true => Some((Exclusion::NestedRepository, path.as_path())),
                false => excluded.or_else(|| {
                    self.exclusion_of_folder(path, *warm)
                        .map(|why| (why, path.as_path()))
                }),
            };
            if path.as_os_str().len() > LONGEST_PATH && !self.holds_tracked(path) {
                let (why, name) = excluded.unwrap_or((Exclusion::Unfit, path));
                return Ok(Seen {
                    left_out: vec![(name.join(""), why)],
                    ..Seen::default()
                });
            }
            files::open_up(&self.tree.join(path), meta)?;
            self.folder(tracked, path, *warm, excluded)
        });
        Ok(below
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .fold(seen, Seen::and))
    }

    fn holds_tracked(&self, dir: &Path) -> bool {
        self.tracked.under(dir).any(|path| path != dir)
    }

    fn exclusion_of_folder(&self, path: &Path, warm: Option<&Manifest>) -> Option<Exclusion> {
        if self.ignores.matches(path, true) {
            Some(Exclusion::Ignored)
        } else if self.holds_tracked(path) || self.tracked.contains_key(path) {
            None
        } else if warm.is_some() && !self.was_tracked(path) {
            Some(Exclusion::SetupOutput)
        } else {
            self.tree
                .join(path)
                .join(".git")
                .symlink_metadata()
                .is_ok()
                .then_some(Exclusion::NestedRepository)
        }
    }

    /// Whether the baseline has this path, which a rerun's seed may have deleted.
    fn was_tracked(&self, path: &Path) -> bool {
        self.at_baseline.under(path).next().is_some()
    }

    fn file(
        &self,
        seen: &mut Seen<'_>,
        (path, meta): (PathBuf, &Metadata),
        tracked: bool,
        in_warm: bool,
        excluded: Excluded<'_>,
    ) -> Result<()> {
        let why = match excluded {
            Some((why, folder)) if !tracked => {
                // Once for a row of them: a build's output can be very many files.
                let folder = (folder.join(""), why);
                seen.left_out
                    .extend((seen.left_out.last() != Some(&folder)).then_some(folder));
                return Ok(());
            }
            _ if !tracked && self.ignores.matches(&path, false) => Exclusion::Ignored,
            _ if !tracked && in_warm && !self.was_tracked(&path) => Exclusion::SetupOutput,
            _ if !tracked && !self.scope.matches(&path) => Exclusion::OutOfScope,
            _ if !(meta.is_file() || meta.is_symlink()) || meta.len() > LARGEST_FILE => {
                Exclusion::Unfit
            }
            _ if self.leaks(&path, meta)? => Exclusion::Secret,
            _ => {
                files::open_up(&self.tree.join(&path), meta)?;
                seen.written.push(path);
                return Ok(());
            }
        };
        seen.left_out.push((path, why));
        Ok(())
    }

    fn leaks(&self, path: &Path, meta: &Metadata) -> Result<bool> {
        if self.secrets.is_empty() {
            return Ok(false);
        }
        let content = |file: PathBuf| match fs::read_link(&file) {
            Ok(target) => Ok(target.as_os_str().as_bytes().to_vec()),
            Err(_) => fs::read(file),
        };
        files::open_up(&self.tree.join(path), meta)?;
        let old = self
            .at_baseline
            .contains_key(path)
            .then(|| content(self.warm.join(path)).ok())
            .flatten();
        let new = content(self.tree.join(path)).at(path)?;
        Ok(self.secrets.added(&old.unwrap_or_default(), &new)
            || self.secrets.are_in(path.as_os_str().as_bytes()))
    }
}
