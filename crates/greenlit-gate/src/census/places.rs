//! Turning the paths and module names in a report into files of the tree.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub struct Places<'a> {
    tree: PathBuf,
    workdir: &'a Path,
    files: &'a [&'a Path],
    /// Made when a report first names a file.
    by_name: OnceLock<HashMap<&'a OsStr, Vec<&'a Path>>>,
}

impl<'a> Places<'a> {
    pub fn new(tree: PathBuf, workdir: &'a Path, files: &'a [&'a Path]) -> Self {
        Self {
            tree,
            workdir,
            files,
            by_name: OnceLock::new(),
        }
    }

    fn named(&self, name: &OsStr) -> Option<&Vec<&'a Path>> {
        let sort = || {
            let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
            self.files.iter().for_each(|path| {
                by_name
                    .entry(path.file_name().unwrap_or_default())
                    .or_default()
                    .push(*path)
            });
            by_name
        };
        self.by_name.get_or_init(sort).get(name)
    }

    /// An absolute path, from the tree's root.
    pub fn inside(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        path.as_ref()
            .strip_prefix(&self.tree)
            .ok()
            .map(Path::to_owned)
    }

    /// The tracked file that a path means. A relative one starts at a folder that the report does not name.
    pub fn file(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let (path, inside) = (path.as_ref(), self.inside(&path));
        let fits = |file: &&&Path| {
            inside
                .as_ref()
                .map_or_else(|| file.ends_with(path), |inside| **file == inside)
        };
        let found = self.named(path.file_name()?)?.iter().filter(fits);
        found
            .min_by_key(|file| (!file.starts_with(self.workdir), file.as_os_str().len()))
            .map(|file| file.to_path_buf())
    }

    /// The Python file that a dotted name is in: `tests.test_a.TestB` is in `tests/test_a.py`.
    pub fn module(&self, dotted: &str) -> Option<PathBuf> {
        let parts: Vec<&str> = dotted.split('.').take(32).collect();
        (1..=parts.len())
            .rev()
            .find_map(|end| self.file(parts[..end].join("/") + ".py"))
    }
}
