//! A slot's own git directories. They hold the history up to the baseline and no more, so a worker
//! cannot find the answer on another branch, in a stash or in a later commit.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use greenlit_core::ids::ObjectId;
use greenlit_fs::{At, files};

use crate::{Repo, Result, ignores, landmarks};

const MOST_PACKS: usize = 32;
/// Copies keep a file's size and time but not its inode, so git is told to look only at those.
const TREE_CONFIG: &str = "checkStat = minimal\ntrustctime = false\nlogAllRefUpdates = true\n\
    [user]\nname = greenlit worker\nemail = worker@localhost\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";

/// Lays out a git directory by hand. `parent` lends it its objects, tags and shallow boundary.
pub fn lay_out(dir: &Path, like: &ObjectId, parent: Option<&Path>, config: &str) -> Result<()> {
    files::make_empty(dir)?;
    for folder in ["objects/info", "objects/pack", "refs/heads", "info"] {
        fs::create_dir_all(dir.join(folder)).at(dir)?;
    }
    let format = match like.as_str().len() {
        40 => "[core]\nrepositoryformatversion = 0\n",
        _ => "[extensions]\nobjectformat = sha256\n[core]\nrepositoryformatversion = 1\n",
    };
    fs::write(dir.join("config"), format!("{format}{config}")).at(dir)?;
    fs::write(dir.join("HEAD"), "ref: refs/heads/work\n").at(dir)?;
    if let Some(parent) = parent {
        fs::write(
            dir.join("objects/info/alternates"),
            parent.join("objects").as_os_str().as_bytes(),
        )
        .at(dir)?;
        for file in ["packed-refs", "shallow"]
            .into_iter()
            .filter(|file| parent.join(file).exists())
        {
            fs::copy(parent.join(file), dir.join(file)).at(dir)?;
        }
    }
    Ok(())
}

/// A tree's own `.git`, for whatever runs inside. greenlit writes it and never reads it.
pub fn lay_out_for_tree(
    tree: &Path,
    head: &ObjectId,
    parent: &Path,
    index: &Path,
    remotes: &str,
) -> Result<()> {
    let dir = tree.join(".git");
    lay_out(&dir, head, Some(parent), &format!("{TREE_CONFIG}{remotes}"))?;
    fs::write(dir.join("refs/heads/work"), format!("{head}\n")).at(&dir)?;
    fs::write(dir.join("info/exclude"), ignores::ALWAYS).at(&dir)?;
    Ok(fs::copy(index, dir.join("index")).map(drop).at(&dir)?)
}

/// Adds the user's main branches to a git directory that has the history of `baseline`.
pub async fn add_branches(dir: &Path, repo: &Repo, baseline: &ObjectId) -> Result<()> {
    let boundary = fs::read_to_string(dir.join("shallow")).unwrap_or_default();
    let branches =
        landmarks::branches(repo, baseline, boundary.contains(baseline.as_str())).await?;
    let file = dir.join("packed-refs");
    let mut refs = fs::read(&file).at(&file)?;
    refs.extend(branches.as_bytes());
    Ok(fs::write(&file, refs).at(&file)?)
}

/// Makes `dir` hold the history of `baseline`, adding to what it has where that is an ancestor.
pub async fn update(dir: &Path, repo: &Repo, baseline: &ObjectId) -> Result<()> {
    // A partial clone would have to download every version of every file, so it gives only the
    // baseline. So does a repository that has lost some old object.
    if repo.settings.promisor.is_none() && copy(dir, repo, baseline, false).await.is_ok() {
        return Ok(());
    }
    copy(dir, repo, baseline, true).await
}

async fn copy(dir: &Path, repo: &Repo, baseline: &ObjectId, is_partial: bool) -> Result<()> {
    let shallow = if is_partial {
        Some(format!("{baseline}\n").into())
    } else {
        fs::read(repo.common_dir().join("shallow")).ok()
    };
    let tip = fs::read_to_string(dir.join("tip"))
        .ok()
        .and_then(|tip| tip.parse::<ObjectId>().ok());
    let tip = tip.filter(|_| fs::read(dir.join("shallow")).ok() == shallow);
    if tip.as_ref() == Some(baseline) {
        return Ok(());
    }
    let packs = files::entries(&dir.join("objects/pack")).unwrap_or_default();
    let packs = packs
        .iter()
        .filter(|(name, _)| name.as_bytes().ends_with(b".pack"))
        .count();
    let mut revs = if is_partial {
        format!("--shallow {baseline}\n{baseline}\n")
    } else {
        format!("{baseline}\n")
    };
    files::remove(&dir.join("tip"))?;
    match tip {
        Some(tip)
            if packs < MOST_PACKS && repo.is_ancestor(&tip, baseline).await.unwrap_or(false) =>
        {
            revs += &format!("^{tip}\n");
        }
        _ => lay_out(dir, baseline, None, "")?,
    }
    let tags = tags(repo, baseline, is_partial).await?;
    for tag in String::from_utf8_lossy(&tags)
        .lines()
        .filter_map(|line| line.split(' ').next())
    {
        revs += &format!("{tag}\n");
    }
    repo.git
        .send(&revs, &repo.git.isolated(dir), &["index-pack", "--stdin"])
        .await?;
    fs::write(dir.join("packed-refs"), tags).at(dir)?;
    shallow
        .map(|boundary| fs::write(dir.join("shallow"), boundary))
        .transpose()
        .at(dir)?;
    Ok(files::write_whole(
        &dir.join("tip"),
        baseline.as_str().as_bytes(),
    )?)
}

/// Builds that take their version from `git describe` need these. Each line is an id and a ref.
pub async fn tags(repo: &Repo, baseline: &ObjectId, is_partial: bool) -> Result<Vec<u8>> {
    let merged = format!(
        "--{}={baseline}",
        if is_partial { "points-at" } else { "merged" }
    );
    repo.git
        .bytes(
            &[
                "for-each-ref",
                &merged,
                "--format=%(objectname) %(refname)",
                "refs/tags",
            ],
            b"",
        )
        .await
}
