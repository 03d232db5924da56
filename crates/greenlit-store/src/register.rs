//! `repositories.json`: each repository's id, where it is, and what tells its folder from a copy.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use greenlit_core::ids::Digest;
use greenlit_error::Result;
use greenlit_fs::files;
use greenlit_git::Repo;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::home::Home;
use crate::json_file;

/// Of one path. A CI job may clone anew there at each start.
const MOST_REPLACED: usize = 8;

/// What a folder keeps when it is renamed, and what no copy of it has. The device's number can
/// change at a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    inode: u64,
    pub made: Timestamp,
}

impl Mark {
    /// `None` on a disk that does not say when a folder was made. An inode alone is soon used
    /// again.
    pub fn of(dir: &Path) -> Option<Self> {
        let meta = dir.symlink_metadata().ok()?;
        let made = Timestamp::try_from(meta.created().ok()?)
            .ok()
            .filter(|made| made.as_second() > 0)?;
        Some(Self {
            inode: meta.ino(),
            made,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Entry {
    pub id: String,
    /// The main checkout.
    pub root: PathBuf,
    /// The folder that has the mark: the git directory, or a plain folder itself.
    pub anchor: PathBuf,
    pub mark: Option<Mark>,
    /// The other checkouts in which greenlit has been used.
    pub worktrees: BTreeSet<PathBuf>,
    /// When another repository took its path, and with that its id. Only the runs from before then
    /// are still its own.
    pub replaced: Option<Timestamp>,
    /// It has gone, and is not beside where it was.
    pub was_sought: bool,
    /// Its old root, until all that names it has been changed.
    pub moving_from: Option<PathBuf>,
}

impl Entry {
    /// With the id that its path gives it.
    pub fn of(repo: &Repo) -> Self {
        let root = repo.main_checkout().unwrap_or(repo.root());
        let anchor = if repo.is_plain_folder() {
            root
        } else {
            repo.common_dir()
        };
        Self {
            id: repo.id(),
            root: root.to_owned(),
            anchor: anchor.to_owned(),
            mark: Mark::of(anchor),
            worktrees: (root != repo.root())
                .then(|| repo.root().to_owned())
                .into_iter()
                .collect(),
            ..Self::default()
        }
    }

    /// For a repository that was used at this root, and never got an entry.
    pub(crate) fn at_path(home: &Home, root: &Path) -> Self {
        let of_plain_folder = home.folders().join(Repo::folder_name(root));
        let anchor = if of_plain_folder.exists() {
            root.to_owned()
        } else {
            root.join(".git")
        };
        let id = Repo::id_at(if of_plain_folder.exists() {
            &of_plain_folder
        } else {
            &anchor
        });
        Self {
            id,
            root: root.to_owned(),
            anchor,
            ..Self::default()
        }
    }

    pub(crate) fn is_same_folder(&self, other: &Self) -> bool {
        self.mark.is_some() && self.mark == other.mark
    }

    /// Whether its folder is known not to be where it was.
    pub(crate) fn has_left(&self) -> bool {
        let is_behind_a_link = self
            .anchor
            .canonicalize()
            .is_ok_and(|real| real != self.anchor);
        is_behind_a_link || (self.mark.is_some() && Mark::of(&self.anchor) != self.mark)
    }

    /// Whether this is its root now.
    pub(crate) fn is_at(&self, root: &Path) -> bool {
        let inside = self.anchor.strip_prefix(&self.root);
        self.mark.is_some() && inside.is_ok_and(|inside| Mark::of(&root.join(inside)) == self.mark)
    }

    fn is_at_path_of(&self, here: &Self) -> bool {
        self.anchor == here.anchor && self.replaced.is_none()
    }

    /// Only the time of a mark counts, because some disks number their inodes anew at each mount.
    fn is_older_folder_than(&self, here: &Self) -> bool {
        self.mark
            .zip(here.mark)
            .is_some_and(|(then, now)| then.made != now.made)
    }

    pub fn is_plain_folder(&self) -> bool {
        self.anchor == self.root
    }

    pub(crate) fn moved_to(self, here: Self) -> Self {
        let worktrees = self.worktrees.into_iter().chain(here.worktrees).collect();
        Self {
            id: self.id,
            worktrees,
            replaced: self.replaced,
            moving_from: Some(self.root),
            ..here
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Register {
    /// Of the state folder. When that is a copy, as after a restore, so are the repositories, and
    /// their paths decide.
    state: Option<Mark>,
    pub entries: Vec<Entry>,
}

impl Register {
    fn file(home: &Home) -> PathBuf {
        home.root().join("repositories.json")
    }

    pub fn read(home: &Home) -> Result<Self> {
        let mut register: Self = json_file::load(Self::file(home))?;
        let state = Mark::of(home.root());
        if std::mem::replace(&mut register.state, state) != state {
            register
                .entries
                .iter_mut()
                .for_each(|entry| entry.mark = None);
        }
        Ok(register)
    }

    pub fn change<T>(home: &Home, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let _turn = files::lock_blocking(&Self::file(home).with_extension("lock"))?;
        let mut register = Self::read(home)?;
        let value = change(&mut register);
        json_file::store(&Self::file(home), register).map(|()| value)
    }

    /// The repository's entry, if nothing about it has to change.
    pub fn settled(&self, here: &Entry) -> Option<&Entry> {
        self.entries.iter().find(|entry| {
            entry.is_at_path_of(here)
                && entry.mark == here.mark
                && entry.moving_from.is_none()
                && !entry.was_sought
                && (entry.root == here.root || entry.worktrees.contains(&here.root))
                && entry.worktrees.is_superset(&here.worktrees)
        })
    }

    /// Finds or makes the entry of a repository.
    pub fn enter(&mut self, here: Entry) -> Entry {
        let is_it = |entry: &Entry| {
            entry.is_same_folder(&here) && entry.anchor != here.anchor && entry.has_left()
        };
        let found = self.entries.iter().position(is_it);
        // A move that was cut short is taken up again.
        let is_here = |entry: &Entry| {
            entry.is_at_path_of(&here)
                || (entry.moving_from.is_some() && entry.anchor == here.anchor)
        };
        let found = found.or_else(|| self.entries.iter().position(is_here));
        let entry = match found.map(|at| self.entries.remove(at)) {
            Some(known) if known.anchor != here.anchor => {
                for other in self
                    .entries
                    .iter_mut()
                    .filter(|other| other.anchor == here.anchor)
                {
                    other.replaced.get_or_insert_with(Timestamp::now);
                }
                known.moved_to(here)
            }
            Some(mut known) => {
                if known.is_older_folder_than(&here) {
                    self.remember_replaced(&known);
                }
                known.worktrees.extend(here.worktrees);
                known
                    .worktrees
                    .extend(Some(here.root).filter(|root| *root != known.root));
                Entry {
                    mark: here.mark,
                    was_sought: false,
                    ..known
                }
            }
            None => Entry {
                id: self.free_id(&here.id),
                ..here
            },
        };
        self.entries.push(entry.clone());
        entry
    }

    /// A new clone at a repository's path takes its place. If the old folder turns up elsewhere,
    /// its runs follow it.
    fn remember_replaced(&mut self, old: &Entry) {
        let is_earlier = |entry: &Entry| entry.anchor == old.anchor && entry.replaced.is_some();
        if self
            .entries
            .iter()
            .filter(|entry| is_earlier(entry))
            .count()
            >= MOST_REPLACED
        {
            let oldest = self.entries.iter().position(is_earlier);
            oldest
                .into_iter()
                .for_each(|at| _ = self.entries.remove(at));
        }
        let replaced = Timestamp::now();
        let id = self.free_id(Digest::of(format!("{} {replaced}", old.id)).short());
        self.entries.push(Entry {
            id,
            replaced: Some(replaced),
            ..old.clone()
        });
    }

    fn free_id(&self, wanted: &str) -> String {
        let mut id = wanted.to_owned();
        while self.entries.iter().any(|other| other.id == id) {
            id = Digest::of(&id).short().to_owned();
        }
        id
    }
}

/// The roots of all the repository's checkouts in which greenlit has been used.
pub(crate) fn checkouts_of(home: &Home, repo: &Repo) -> Result<Vec<PathBuf>> {
    let entries = Register::read(home)?
        .entries
        .into_iter()
        .filter(|entry| entry.id == repo.id());
    Ok(entries
        .flat_map(|entry| entry.worktrees.into_iter().chain([entry.root]))
        .collect())
}
