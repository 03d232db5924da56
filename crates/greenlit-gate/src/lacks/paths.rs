//! Paths that a stage could not open, and that the user's own shell can.

use std::path::{Component, Path, PathBuf};

use greenlit_core::text::quoted;
use greenlit_git::{TreeEntry, Workspace};

use super::{Inquest, Lack};
use crate::Result;

/// Where a path leads from `dir`, by its text.
fn absolute(dir: &Path, written: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in dir.join(written).components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            part => path.push(part),
        }
    }
    path
}

fn lack(path: &Path, cause: String, remedy: String) -> Lack {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    Lack {
        name,
        cause,
        remedy,
    }
}

fn unreadable(path: &Path, to_read: &Path, more: &str) -> Lack {
    let cause = format!("cannot see {}, outside the repository", path.display());
    lack(
        path,
        cause,
        format!(
            "Name it in the job's `read` (--read {}){more}.",
            quoted(to_read)
        ),
    )
}

pub async fn missing(
    inquest: &Inquest<'_>,
    written: &str,
    workspace: &mut Workspace,
) -> Result<Option<Lack>> {
    let path = absolute(&inquest.launch.cwd, written);
    let policy = &inquest.launch.policy;
    let checkout = inquest.outside.checkout;
    let tree = workspace.tree();
    if let Ok(own) = path.strip_prefix(&tree) {
        let is_empty_submodule = |dir: &&Path| {
            inquest
                .tree
                .files
                .get(dir)
                .is_some_and(TreeEntry::is_submodule)
                && !checkout.join(dir).join(".git").exists()
        };
        if let Some(submodule) = own.ancestors().find(is_empty_submodule) {
            let cause = format!("lacks the files of the submodule {}", submodule.display());
            let remedy = "Fetch them in your checkout: git submodule update --init --recursive";
            return Ok(Some(lack(submodule, cause, remedy.into())));
        }
        if inquest.tree.files.under(own).next().is_some()
            || !checkout.join(own).exists()
            || own.starts_with(".git")
        {
            return Ok(None);
        }
        workspace.need_layer(&inquest.tree.commit).await?;
        let cause = format!(
            "lacks {}, which your checkout has and git does not",
            own.display()
        );
        let remedy = format!(
            "Commit it, have `setup` make it (--setup COMMAND), or name it in `carry` (--carry {}).",
            quoted(own)
        );
        // In a folder that the stage made, it is an output, of which the checkout has an old one.
        let is_an_output = own
            .ancestors()
            .skip(1)
            .any(|dir| inquest.outputs.contains(dir));
        return Ok((!path.exists() && !is_an_output).then(|| lack(own, cause, remedy)));
    }
    if let Ok(own) = path.strip_prefix(workspace.home()) {
        let real = inquest.outside.home.map(|home| home.join(own));
        return Ok(real
            .filter(|real| real.is_file() && !path.exists())
            .map(|real| {
                unreadable(
                    &real,
                    &real,
                    ", and have `setup` link it into the throwaway HOME",
                )
            }));
    }
    if let Some((beside, above)) = tree
        .parent()
        .and_then(|layer| path.strip_prefix(layer).ok())
        .zip(checkout.parent())
    {
        let real = above.join(beside);
        let neighbour = above.join(beside.iter().next().unwrap_or_default());
        let is_hidden = real.exists()
            && !path.starts_with(workspace.tmp())
            && !policy.can_read(&real)
            && neighbour != above;
        return Ok(is_hidden.then(|| {
            unreadable(
                &real,
                &neighbour,
                ", and it will be beside the workspace too",
            )
        }));
    }
    // The sandbox has these of its own.
    let is_private =
        ["/proc", "/dev"].iter().any(|own| path.starts_with(own)) || path.components().count() < 3;
    let is_the_users = rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_ok();
    Ok((!is_private && is_the_users && !policy.can_read(&path))
        .then(|| unreadable(&path, &path, "")))
}

pub fn read_only(written: &str, workspace: &Workspace) -> Option<Lack> {
    let path = absolute(Path::new("/"), written);
    let cause = format!("may not write to {}", path.display());
    let remedy = "It can write only in the repository, `$HOME` and `$TMPDIR`. Point it there in the stage's `cmd` (--check COMMAND).";
    (!path.starts_with(workspace.tree())).then(|| lack(&path, cause, remedy.into()))
}
