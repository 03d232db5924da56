//! Git LFS, without the `git-lfs` program and without a copy for each layer.
//!
//! In a tree, a large file is a symlink into a folder of the slot that no sandbox can write. The
//! files there are hard links to one copy that all slots share. The user's own objects are never
//! linked, so nothing can write through to them.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_fs::{At, blocking, files};

use crate::call::{Git, nul_separated, parse_id, path_of, records};
use crate::{Result, Workspace};

const VERSION: &str = "version https://git-lfs.github.com/spec/v1\n";
/// The shortest and the longest that a pointer without extensions can be.
const POINTER_BYTES: std::ops::RangeInclusive<usize> = 126..=145;
/// Where a slot keeps the baseline's files, and where those that only this run's commits have.
const KEPT: &str = "lfs";
const FOR_THE_RUN: &str = "run.git/lfs";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Pointer {
    oid: Digest,
    size: u64,
}

impl Pointer {
    fn parse(text: &[u8]) -> Option<Self> {
        let rest = str::from_utf8(text)
            .ok()?
            .strip_prefix(VERSION)?
            .strip_prefix("oid sha256:")?;
        let (oid, size) = rest.strip_suffix('\n')?.split_once("\nsize ")?;
        Some(Self {
            oid: oid.parse().ok()?,
            size: size.parse().ok()?,
        })
    }

    fn text(&self) -> Vec<u8> {
        format!("{VERSION}oid sha256:{}\nsize {}\n", self.oid, self.size).into_bytes()
    }

    pub(crate) fn place(&self, objects: &Path) -> PathBuf {
        let oid = self.oid.as_str();
        objects.join(&oid[..2]).join(&oid[2..4]).join(oid)
    }

    /// Whether this file is the one that it stands for.
    pub(crate) fn is_for(&self, file: &Path) -> Result<bool> {
        Ok(File::open(file).and_then(Digest::of_stream).at(file)? == self.oid)
    }

    pub fn is_in(&self, objects: &Path) -> bool {
        self.place(objects)
            .metadata()
            .is_ok_and(|meta| meta.len() == self.size)
    }
}

pub(crate) async fn pointers(git: &Git, commit: &ObjectId) -> Result<BTreeMap<PathBuf, Pointer>> {
    let output = git
        .bytes(
            &["ls-tree", "-r", "-l", "-z", "--full-tree", commit.as_str()],
            b"",
        )
        .await?;
    let mut small = Vec::new();
    for record in records(&output) {
        let (head, path) =
            record.split_at(record.iter().position(|byte| *byte == b'\t').unwrap_or(0));
        if let ["100644" | "100755", _, id, size] = String::from_utf8_lossy(head)
            .split_whitespace()
            .collect::<Vec<_>>()[..]
            && size.parse().is_ok_and(|size| POINTER_BYTES.contains(&size))
        {
            small.push((path_of(&path[1..]), parse_id("ls-tree", id.as_bytes())?));
        }
    }
    let texts = git
        .blobs(&small.iter().map(|(_, id)| id).collect::<Vec<_>>())
        .await?;
    Ok(small
        .into_iter()
        .zip(texts)
        .filter_map(|((path, _), text)| Some((path, Pointer::parse(&text)?)))
        .collect())
}

pub(crate) fn large_files(workspace: &Workspace) -> [PathBuf; 2] {
    [KEPT, FOR_THE_RUN].map(|dir| workspace.slot.path(dir))
}

/// Puts a link in the place of each pointer whose object the user has. `git` has the live tree and
/// its index.
pub(crate) async fn link_large_files(
    workspace: &Workspace,
    git: &Git,
    commit: &ObjectId,
) -> Result<()> {
    let Some(objects) = &workspace.repo.settings.lfs else {
        return Ok(());
    };
    let mut linked = Vec::new();
    for (path, pointer) in pointers(&workspace.git, commit)
        .await?
        .into_iter()
        .filter(|(_, pointer)| pointer.is_in(objects))
    {
        // It keeps its name, for a program that follows the link and then goes by the extension.
        let [kept, own] = large_files(workspace).map(|dir| {
            dir.join(pointer.oid.as_str())
                .join(path.file_name().unwrap_or_default())
        });
        let target = if *commit == workspace.baseline || kept.exists() {
            kept
        } else {
            own
        };
        if fs::read_link(workspace.tree().join(&path)).ok().as_ref() != Some(&target) {
            let source = pointer.place(objects);
            let shared = workspace.slot.shared.join(pointer.oid.as_str());
            let copy = target.clone();
            blocking(move || share(&source, &shared, &copy)).await?;
            if *commit != workspace.baseline {
                // It must be newer than whatever was built from the baseline's.
                File::open(&target)
                    .and_then(|file| file.set_modified(SystemTime::now()))
                    .at(&target)?;
            }
            files::clear_way(&workspace.tree(), &path)?;
            symlink(&target, workspace.tree().join(&path)).at(&path)?;
        }
        linked.push(path);
    }
    git.bytes(
        &["update-index", "--skip-worktree", "-z", "--stdin"],
        &nul_separated(linked),
    )
    .await
    .map(drop)
}

/// Gives the links that `commit` changes back to git, which refuses to write over what it was told
/// to skip.
pub(crate) async fn release_large_files(
    workspace: &Workspace,
    git: &Git,
    commit: &ObjectId,
) -> Result<()> {
    if workspace.repo.settings.lfs.is_none() {
        return Ok(());
    }
    let args = [
        "diff-index",
        "--cached",
        "--name-only",
        "-z",
        "--no-renames",
        "--diff-filter=d",
        commit.as_str(),
    ];
    let changed = git.bytes(&args, b"").await?;
    git.bytes(
        &["update-index", "--no-skip-worktree", "-z", "--stdin"],
        &changed,
    )
    .await
    .map(drop)
}

/// The pointer for a path that is one of those links, wherever the worker has moved it.
pub(crate) fn pointer_behind(workspace: &Workspace, path: &Path) -> Option<Vec<u8>> {
    let target = fs::read_link(workspace.tree().join(path)).ok()?;
    let rest = large_files(workspace)
        .iter()
        .find_map(|dir| target.strip_prefix(dir).ok())?;
    let pointer = Pointer {
        oid: rest.iter().next()?.to_str()?.parse().ok()?,
        size: target.metadata().ok()?.len(),
    };
    pointer
        .is_in(workspace.repo.settings.lfs.as_ref()?)
        .then(|| pointer.text())
}

/// The pointer for a file that the worker wrote. With `store`, its content joins the user's LFS
/// objects.
pub(crate) fn pointer_for(
    workspace: &Workspace,
    path: &Path,
    store: bool,
) -> Result<Option<Vec<u8>>> {
    let (Some(objects), Some(mut file), mut content) = (
        &workspace.repo.settings.lfs,
        workspace.open_file(path),
        Vec::new(),
    ) else {
        return Ok(None);
    };
    if file.read_to_end(&mut content).at(path)? == 0 || Pointer::parse(&content).is_some() {
        return Ok(None);
    }
    let pointer = Pointer {
        oid: Digest::of(&content),
        size: content.len() as u64,
    };
    if store && !pointer.is_in(objects) {
        files::write_whole(&pointer.place(objects), &content)?;
    }
    Ok(Some(pointer.text()))
}

/// Both names come last, so that neither ever stands for half a file.
fn share(source: &Path, shared: &Path, copy: &Path) -> Result<()> {
    for file in [shared, copy] {
        file.parent().map_or(Ok(()), fs::create_dir_all).at(file)?;
    }
    if copy.exists() || fs::hard_link(shared, copy).is_ok() {
        return Ok(());
    }
    let part = copy.parent().unwrap_or(copy).with_extension("part");
    files::remove(&part)?;
    reflink_copy::reflink_or_copy(source, &part).at(source)?;
    fs::set_permissions(&part, Permissions::from_mode(0o555)).at(&part)?;
    // If another run was first, its copy is the one to keep.
    if fs::hard_link(&part, shared).is_err() && fs::hard_link(shared, copy).is_ok() {
        return Ok(files::remove(&part)?);
    }
    Ok(fs::rename(&part, copy).at(copy)?)
}
