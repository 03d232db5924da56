//! The user's ignore rules and a commit's. Those are read from the commit, so a worker's edits to
//! them change nothing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::Result;
use crate::call::Git;
use crate::listing::Listing;

/// Caches that many people ignore only in their own global configuration.
pub const ALWAYS: &str = "__pycache__/\n*.pyc\n*.o\n.pytest_cache/\n.mypy_cache/\n.ruff_cache/\nnode_modules/\n.DS_Store\n";

pub struct Ignores {
    by_folder: HashMap<PathBuf, Gitignore>,
    /// They count where no `.gitignore` has a word to say.
    everywhere: Gitignore,
}

impl Ignores {
    pub async fn of(git: &Git, listing: &Listing, users_rules: &str) -> Result<Self> {
        let files: Vec<_> = listing
            .iter()
            .filter(|(path, entry)| path.ends_with(".gitignore") && entry.is_file())
            .collect();
        let texts = git
            .blobs(&files.iter().map(|(_, entry)| &entry.id).collect::<Vec<_>>())
            .await?;
        let folders = files
            .iter()
            .map(|(path, _)| path.parent().unwrap_or(Path::new("")).to_owned());
        let by_folder = folders
            .zip(
                texts
                    .iter()
                    .map(|text| rules(&String::from_utf8_lossy(text))),
            )
            .collect();
        Ok(Self {
            by_folder,
            everywhere: rules(&format!("{ALWAYS}{users_rules}")),
        })
    }

    /// Looks at this one name. The caller knows whether a folder above it is ignored.
    pub fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let nearest_first = path
            .ancestors()
            .skip(1)
            .filter_map(|dir| Some((self.by_folder.get(dir)?, path.strip_prefix(dir).ok()?)));
        let mut verdicts = nearest_first
            .chain([(&self.everywhere, path)])
            .map(|(rules, path)| rules.matched(path, is_dir));
        verdicts
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

pub fn rules(text: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in text.trim_start_matches('\u{feff}').lines() {
        // git, too, passes over a line that is not a valid pattern.
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
