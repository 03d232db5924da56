//! How a layer came about: what `setup` opened and wrote, and what the seed's close then left
//! behind.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use greenlit_fs::At;
use serde::{Deserialize, Serialize};

use crate::watch::{self, Opened};
use crate::{Listing, Result, Workspace};

/// git opens one of these to list or read tracked files without opening them.
const HISTORY: [&str; 2] = [".git/index", ".git/objects/info/alternates"];

/// What one run of `setup` did with the tracked files.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trace {
    /// `None` where that could not be seen. A file that was linked, moved or written counts as
    /// opened.
    pub opened: Option<Opened>,
    pub asked_git: bool,
    written: BTreeSet<OsString>,
    created: BTreeSet<OsString>,
    pub elapsed: Duration,
}

impl Trace {
    /// Runs `setup` in the live layer, whose tracked files these are.
    pub async fn of<T>(
        workspace: &Workspace,
        files: &Listing,
        setup: impl Future<Output = T>,
    ) -> (T, Self) {
        let tracked = files
            .folders()
            .into_iter()
            .chain([Path::new("")])
            .collect::<BTreeSet<_>>();
        let folders: Vec<PathBuf> = tracked.iter().map(PathBuf::from).collect();
        let before = workspace.glance(folders.clone()).await;
        let history = HISTORY.iter().filter_map(|file| Path::new(file).parent());
        let watched: Vec<&Path> = tracked.into_iter().chain(history).collect();
        let started = Instant::now();
        let (result, opened) = watch::during(&workspace.tree(), &watched, setup).await;
        let mut trace = Self {
            opened,
            elapsed: started.elapsed(),
            ..Self::default()
        };
        for (path, is_new) in workspace.glance(folders).await.since(&before) {
            if files.get(&path).is_some_and(|entry| !entry.is_submodule()) {
                trace.written.insert(path.into());
            } else if is_new {
                trace.created.insert(path.into());
            }
        }
        if let Some(opened) = &mut trace.opened {
            trace.asked_git = HISTORY.iter().any(|file| opened.has_file(file.as_ref()));
            opened.files.retain(|path| files.contains_key(path));
            opened.files.extend(trace.written.iter().cloned());
        }
        (result, trace)
    }

    /// The tracked files that it wrote to, even if only what they held, and that `other` did not.
    pub fn written_beyond(&self, other: &Self) -> BTreeSet<PathBuf> {
        self.written
            .difference(&other.written)
            .map(PathBuf::from)
            .collect()
    }

    /// The files that it made beside tracked ones, and that `other` did not.
    pub fn created_beyond(&self, other: &Self) -> BTreeSet<PathBuf> {
        self.created
            .difference(&other.created)
            .map(PathBuf::from)
            .collect()
    }
}

/// What is known of the warm layer.
#[derive(Default, Serialize, Deserialize)]
pub struct Warmth {
    pub setup: Trace,
    /// The commit that the layer has.
    pub(crate) commit: String,
    /// The seed's close changed files that `setup` had made, so the layer is no longer as `setup`
    /// leaves it.
    pub is_spoiled: bool,
    pub(crate) edits: Vec<SetupEdit>,
    /// What the seed's close made, by its path in the layer. It may be stale for any other tree.
    pub(crate) built: Vec<OsString>,
}

/// A tracked file as `setup` leaves it. The worker gets the committed one, or the edit would be
/// part of its work.
#[derive(Serialize, Deserialize)]
pub(crate) struct SetupEdit {
    path: OsString,
    left: Left,
}

#[derive(Serialize, Deserialize)]
enum Left {
    Nothing,
    File {
        content: Vec<u8>,
        is_executable: bool,
    },
    Link(OsString),
}

impl SetupEdit {
    pub fn of(workspace: &Workspace, path: &Path) -> Result<Self> {
        let file = workspace.tree().join(path);
        let left = match workspace.metadata(path) {
            Some(meta) if meta.is_symlink() => Left::Link(file.read_link().at(path)?.into()),
            Some(meta) if meta.is_file() => Left::File {
                content: std::fs::read(&file).at(path)?,
                is_executable: meta.mode() & 0o100 != 0,
            },
            _ => Left::Nothing,
        };
        Ok(Self {
            path: path.into(),
            left,
        })
    }

    pub fn apply(&self, workspace: &Workspace) -> Result<()> {
        let path = Path::new(&self.path);
        match &self.left {
            Left::File {
                content,
                is_executable,
            } => workspace.lay(path, content, *is_executable),
            Left::Nothing => workspace.take_away(path),
            Left::Link(target) => {
                workspace.clear(path)?;
                Ok(std::os::unix::fs::symlink(target, workspace.tree().join(path)).at(path)?)
            }
        }
    }
}
