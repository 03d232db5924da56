//! Keeping a repository's hooks and plugins out of an agent's way while it starts, and clearing its litter away.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use crate::{Cli, Turn};

/// Both folders are held open, and no link leads out of either.
pub(crate) struct SetAside {
    tree: Dir,
    shelf: Dir,
    moved: Vec<PathBuf>,
    /// What is not there yet, and would be litter.
    litter: Vec<&'static str>,
}

impl SetAside {
    pub(crate) fn new(cli: &Cli, turn: &Turn<'_>) -> io::Result<Self> {
        let open = |path: &Path| Dir::open_ambient_dir(path, cap_std::ambient_authority());
        let tree = open(&turn.brief.root)?;
        let litter = cli
            .litter
            .iter()
            .copied()
            .filter(|path| tree.symlink_metadata(path).is_err())
            .collect();
        let mut aside = Self {
            tree,
            shelf: open(&turn.scratch)?,
            moved: Vec::new(),
            litter,
        };
        let workdir = turn
            .launch
            .cwd
            .strip_prefix(&turn.brief.root)
            .unwrap_or(Path::new(""));
        for path in workdir
            .ancestors()
            .flat_map(|dir| cli.would_load.iter().map(move |name| dir.join(name)))
        {
            if aside.tree.symlink_metadata(&path).is_ok() {
                aside
                    .tree
                    .rename(&path, &aside.shelf, shelved(aside.moved.len()))?;
                aside.moved.push(path);
            }
        }
        Ok(aside)
    }

    pub(crate) fn put_back(&mut self) -> io::Result<()> {
        while let Some(path) = self.moved.last() {
            self.shelf
                .rename(shelved(self.moved.len() - 1), &self.tree, path)?;
            self.moved.pop();
        }
        Ok(())
    }

    /// Once the agent is gone.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        for path in self.litter.iter().filter(|path| self.tree.is_dir(path)) {
            self.tree.remove_dir_all(path)?;
        }
        self.put_back()
    }
}

fn shelved(number: usize) -> String {
    format!("set-aside-{number}")
}
