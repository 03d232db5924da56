//! What programs have made in a layer, and which of that is a cache whose own tool notices a
//! changed source.
//!
//! Paths here start at the layer, so with `tree` or `home`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use greenlit_fs::{At, files};
use rayon::prelude::*;

use crate::{Listing, Result, mirror};

/// Downloads and compilers' caches in the home folder.
#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".cargo/registry", ".cargo/git", ".npm", ".local/share/pnpm/store", "Library/pnpm/store", ".yarn/berry/cache",
    ".bun/install/cache", ".local/share/uv/python", "go/pkg", ".gradle/caches", ".gradle/wrapper",
    ".nuget/packages", ".ccache",
];
/// The same, in the system's folder for caches.
#[rustfmt::skip]
const IN_CACHES: &[&str] = &[
    "go-build", "pip", "uv", "pypoetry/cache", "pypoetry/artifacts", "yarn", "Yarn", "pnpm", "node", "node-gyp", "prisma",
    "ms-playwright", "puppeteer", "Cypress", "composer", "ccache", "sccache", "bazel", "huggingface",
];
/// Tools keep their own books there, which every use changes.
const BOOKKEEPING: [&str; 8] = [
    ".cargo",
    ".cache",
    ".config/go",
    ".local/state",
    ".gradle",
    ".dotnet",
    ".yarn",
    "Library",
];
const IN_TREE: [&str; 4] = [
    ".mypy_cache",
    ".ruff_cache",
    "node_modules/.cache",
    "node_modules/.vite",
];
const LARGEST_REWRITTEN: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Cache,
    /// A folder with caches somewhere in it.
    AboveCaches,
    Other,
}

fn sort_of(layer: &Path, path: &Path, meta: &Metadata) -> Sort {
    if let Ok(path) = path.strip_prefix("home") {
        let nested = [".cache", "Library/Caches"]
            .iter()
            .flat_map(|dir| IN_CACHES.iter().map(move |name| [*dir, name]));
        let mut caches = IN_HOME
            .iter()
            .map(PathBuf::from)
            .chain(nested.map(PathBuf::from_iter));
        return match caches
            .find(|cache| cache.starts_with(path))
            .filter(|_| meta.is_dir())
        {
            Some(cache) if cache == path => Sort::Cache,
            Some(_) => Sort::AboveCaches,
            None => Sort::Other,
        };
    }
    // cargo checks what is in the folders of `target/debug`. The programs directly in it outlive
    // their sources.
    let is_cargos = |dir: &Path| layer.join(dir).join(".cargo-lock").exists();
    let is_a_target =
        |dir: &Path| dir.ends_with("target") && layer.join(dir).join(".rustc_info.json").exists();
    let is_checked = || {
        ["deps", "build", "incremental", ".fingerprint"]
            .iter()
            .any(|name| path.ends_with(name))
    };
    // Beside the project's own sources, bytecode would keep a removed package importable.
    let is_installed_bytecode =
        || path.ends_with("__pycache__") && path.iter().any(|part| part == "site-packages");
    if !meta.is_dir() {
        if path.ends_with("target/.rustc_info.json") || path.ends_with(".cargo-lock") {
            Sort::Cache
        } else {
            Sort::Other
        }
    } else if is_installed_bytecode()
        || IN_TREE.iter().any(|name| path.ends_with(name))
        || (is_checked() && path.parent().is_some_and(is_cargos))
    {
        Sort::Cache
    } else if path.ancestors().take(3).any(is_a_target) {
        Sort::AboveCaches
    } else {
        Sort::Other
    }
}

/// A file's size and time, or `None` for a folder.
type Stamp = Option<(u64, i64, i64)>;
type Stamps = HashMap<PathBuf, Stamp>;

/// All that a layer held at one moment, but for its caches.
pub struct Inventory(Stamps);

/// What has become of a layer since an [`Inventory`].
#[derive(Default)]
pub struct Since {
    /// The outermost of the new paths, around the caches among them.
    pub made: Vec<OsString>,
    /// The files that were changed or removed, and the folders that were removed.
    pub altered: Vec<PathBuf>,
}

impl Inventory {
    pub fn of(layer: &Path) -> Self {
        Self(
            ["tree", "home"]
                .into_iter()
                .flat_map(|top| walk(layer, top.as_ref(), &|_| true))
                .collect(),
        )
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0
            .iter()
            .filter(|(_, stamp)| stamp.is_some())
            .map(|(path, _)| path.as_path())
    }

    pub fn since(&self, layer: &Path) -> Since {
        let is_known = |path: &Path| self.0.contains_key(path);
        let now: Stamps = ["tree", "home"]
            .into_iter()
            .flat_map(|top| walk(layer, top.as_ref(), &is_known))
            .collect();
        let is_bookkeeping = |path: &Path| {
            BOOKKEEPING
                .iter()
                .any(|dir| path.starts_with(Path::new("home").join(dir)))
        };
        let altered = self.0.iter().filter(|(path, stamp)| match stamp {
            _ if now.get(*path) == Some(stamp) || is_bookkeeping(path) => false,
            Some(_) => true,
            None => !layer.join(path).is_dir(),
        });
        Since {
            altered: altered.map(|(path, _)| path.clone()).collect(),
            made: now
                .into_keys()
                .filter(|path| !is_known(path))
                .map(OsString::from)
                .collect(),
        }
    }
}

fn walk(
    layer: &Path,
    dir: &Path,
    goes_into: &(dyn Fn(&Path) -> bool + Sync),
) -> Vec<(PathBuf, Stamp)> {
    let entries = files::entries(&layer.join(dir)).unwrap_or_default();
    let below = entries
        .into_par_iter()
        .filter(|(name, _)| name != ".git")
        .flat_map_iter(|(name, meta)| {
            let path = dir.join(name);
            match sort_of(layer, &path, &meta) {
                Sort::Cache => Vec::new(),
                Sort::AboveCaches => walk(layer, &path, goes_into),
                Sort::Other if !meta.is_dir() => {
                    vec![(path, Some((meta.len(), meta.mtime(), meta.mtime_nsec())))]
                }
                Sort::Other if goes_into(&path) => {
                    [walk(layer, &path, goes_into), vec![(path, None)]].concat()
                }
                Sort::Other => vec![(path, None)],
            }
        });
    below.collect()
}

/// Copies a folder of a layer into another layer, with only its tracked files and its caches. Times
/// are kept. Says whether there was a cache.
pub fn copy_sources(layer: &Path, copy: &Path, dir: &Path, tracked: &Listing) -> Result<bool> {
    fs::create_dir_all(copy.join(dir)).at(copy)?;
    let copy_one = |(name, meta): (OsString, Metadata)| {
        let path = dir.join(name);
        let in_tree = path.strip_prefix("tree").ok();
        let sort = sort_of(layer, &path, &meta);
        if in_tree.is_some_and(|path| tracked.contains_key(path)) || sort == Sort::Cache {
            mirror::duplicate(&layer.join(&path), &copy.join(&path), &meta)
                .map(|_| sort == Sort::Cache)
        } else if sort == Sort::AboveCaches
            || in_tree.is_some_and(|path| tracked.under(path).next().is_some())
        {
            copy_sources(layer, copy, &path, tracked)
        } else {
            Ok(false)
        }
    };
    files::entries(&layer.join(dir))?
        .into_par_iter()
        .map(copy_one)
        .try_reduce(|| false, |one, other| Ok(one || other))
}

/// Replaces each file of a layer, outside its caches, for which `change` gives another content.
/// Modes and times are kept.
pub fn rewrite(layer: &Path, change: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Result<()> {
    for path in crate::in_parallel(|| Inventory::of(layer))
        .files()
        .map(|path| layer.join(path))
    {
        let meta = path.symlink_metadata().at(&path)?;
        if !meta.is_file() || meta.len() > LARGEST_REWRITTEN {
            continue;
        }
        if let Some(content) = change(&fs::read(&path).at(&path)?) {
            // A new file, since the old one may be linked to from a cache.
            files::write_whole(&path, &content)?;
            fs::set_permissions(&path, meta.permissions()).at(&path)?;
            files::set_mtime(&path, meta.mtime(), meta.mtime_nsec())?;
        }
    }
    Ok(())
}
