//! Turning the paths and module names in a report into files of the tree.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub struct Places {
    tree: PathBuf,
    workdir: PathBuf,
    files: Vec<PathBuf>,
    /// Indices into `files`. Made when a report first names a file.
    by_name: OnceLock<HashMap<OsString, Vec<usize>>>,
}

impl Places {
    pub fn new(tree: PathBuf, workdir: PathBuf, files: Vec<PathBuf>) -> Self {
        Self {
            tree,
            workdir,
            files,
            by_name: OnceLock::new(),
        }
    }

    fn named(&self, name: &OsStr) -> impl Iterator<Item = &PathBuf> {
        let sort = || {
            let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
            for (index, path) in self.files.iter().enumerate() {
                by_name
                    .entry(path.file_name().unwrap_or_default().to_owned())
                    .or_default()
                    .push(index);
            }
            by_name
        };
        self.by_name
            .get_or_init(sort)
            .get(name)
            .into_iter()
            .flatten()
            .map(|index| &self.files[*index])
    }

    /// An absolute path, from the tree's root.
    pub fn inside(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        path.as_ref()
            .strip_prefix(&self.tree)
            .ok()
            .map(Path::to_owned)
    }

    /// The tracked file that a path means. A relative one starts at a folder that the report does
    /// not name.
    pub fn file(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let inside = self.inside(&path);
        let path = path.as_ref();
        let fits = |file: &&PathBuf| {
            inside
                .as_ref()
                .map_or_else(|| file.ends_with(path), |inside| *file == inside)
        };
        let found = self.named(path.file_name()?).filter(fits);
        found
            .min_by_key(|file| (!file.starts_with(&self.workdir), file.as_os_str().len()))
            .cloned()
    }

    /// The Python file that a dotted name is in: `tests.test_a.TestB` is in `tests/test_a.py`.
    pub fn module(&self, dotted: &str) -> Option<PathBuf> {
        let parts: Vec<&str> = dotted.split('.').take(32).collect();
        (1..=parts.len())
            .rev()
            .find_map(|end| self.file(parts[..end].join("/") + ".py"))
    }
}
