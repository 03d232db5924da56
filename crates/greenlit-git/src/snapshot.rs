//! Files that no commit holds: a plain folder, or a repository before its first commit.
//!
//! A snapshot of them stands in for HEAD. It is on no branch, and the same files always give the
//! same commit.

use std::fs;
use std::path::{Path, PathBuf};

use greenlit_core::dotenv;
use greenlit_core::ids::ObjectId;
use greenlit_core::secrets::holds_panel_token;
use greenlit_fs::At;

use crate::call::{Git, nul_separated, path_of, records};
use crate::freeze::LARGEST_FILE;
use crate::{Error, Identity, Repo, Result, ignores};

const MOST_FILES: usize = 100_000;
const MOST_BYTES: u64 = 2 << 30;
/// A virtualenv has the first. Cargo and other tools put the second into their output.
pub const MARKS_OF_OUTPUT: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

/// Where a run starts.
pub struct Seed {
    pub commit: ObjectId,
    /// Set for a snapshot: the paths that it lacks although nothing ignores them.
    pub snapshot: Option<Vec<PathBuf>>,
    /// Set where it has uncommitted work: HEAD, and the new files that it lacks.
    pub uncommitted: Option<(ObjectId, Vec<PathBuf>)>,
}

/// What a run would start from, for looking at.
pub struct Contents<'a> {
    repo: &'a Repo,
    head: Option<ObjectId>,
    pub files: Vec<PathBuf>,
}

impl<'a> Contents<'a> {
    pub async fn at(repo: &'a Repo, commit: &ObjectId) -> Result<Self> {
        Ok(Self {
            repo,
            head: Some(commit.clone()),
            files: repo.files(commit).await?,
        })
    }

    pub async fn read(&self, path: &Path) -> Result<Vec<u8>> {
        match &self.head {
            Some(head) => self.repo.read(head, &path.to_string_lossy()).await,
            None => Ok(fs::read(self.repo.root().join(path)).at(path)?),
        }
    }
}

impl Repo {
    pub async fn contents(&self) -> Result<Contents<'_>> {
        let head = match self.resolve("HEAD").await? {
            Some(_) if self.starts_uncommitted => Some(self.seed(&[]).await?.commit),
            head => head,
        };
        let files = match &head {
            Some(head) => self.files(head).await?,
            None => self.loose_files(&[]).await?.0,
        };
        Ok(Contents {
            repo: self,
            head,
            files,
        })
    }

    /// HEAD, or else a snapshot without the paths in `apart`.
    pub async fn seed(&self, apart: &[PathBuf]) -> Result<Seed> {
        if let Some(head) = self.resolve("HEAD").await? {
            let mut seed = Seed {
                commit: head.clone(),
                snapshot: None,
                uncommitted: None,
            };
            if self.starts_uncommitted {
                let (taken, left_out) = self.uncommitted().paths(apart).await?;
                seed.commit = self.uncommitted().snapshot(&head, &taken).await?;
                seed.uncommitted = (seed.commit != head).then_some((head, left_out));
            }
            return Ok(seed);
        }
        let (mut kept, mut left_out) = self.loose_files(apart).await?;
        let (git, _scratch) = self.git.with_own_index()?;
        // `nohup greenlit serve` leaves such a file, and a worker gets all that is in a snapshot.
        let has_token = |file: PathBuf| {
            !file.is_symlink()
                && file.is_file()
                && fs::read(file).is_ok_and(|bytes| holds_panel_token(&bytes))
        };
        left_out.extend(kept.extract_if(.., |path| has_token(self.root().join(path))));
        git.bytes(
            &["update-index", "--add", "-z", "--stdin"],
            &nul_separated(kept),
        )
        .await?;
        let tree = git.id(&["write-tree"], b"").await?;
        let commit = timeless(&git)
            .id(
                &["commit-tree", "--no-gpg-sign", tree.as_str()],
                b"The files as they were\n",
            )
            .await?;
        Ok(Seed {
            commit,
            snapshot: Some(left_out),
            uncommitted: None,
        })
    }

    /// The files to keep, and those to leave out. Without a commit, there is often no `.gitignore`
    /// either.
    async fn loose_files(&self, apart: &[PathBuf]) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let mut args = vec![
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ];
        args.extend(ignores::ALWAYS.lines().flat_map(|pattern| ["-x", pattern]));
        let mut paths: Vec<PathBuf> = records(&self.git.bytes(&args, b"").await?)
            .map(path_of)
            .collect();
        let is_output = is_output(&paths);
        let is_apart = |path: &Path| {
            apart
                .iter()
                .any(|apart| self.root().join(path).starts_with(apart))
        };
        paths.retain(|path| !is_output(path) && !is_apart(path));

        let mut kept = Vec::new();
        let mut left_out = Vec::new();
        for path in paths {
            let Ok(meta) = self.root().join(&path).symlink_metadata() else {
                continue;
            };
            // git lists a nested repository as one folder.
            let is_unfit = meta.is_dir()
                || meta.len() > LARGEST_FILE
                || dotenv::is_private(&path.to_string_lossy());
            if is_unfit { &mut left_out } else { &mut kept }.push(path);
        }
        check_size(self.root(), &kept)?;
        Ok((kept, left_out))
    }
}

/// Tells the paths that are in a folder of some tool's output, by the marks among `all`.
pub(crate) fn is_output(all: &[PathBuf]) -> impl Fn(&Path) -> bool + use<> {
    let marks = all
        .iter()
        .filter(|path| MARKS_OF_OUTPUT.iter().any(|mark| path.ends_with(mark)));
    let folders = marks
        .filter_map(|mark| mark.parent())
        .filter(|dir| *dir != Path::new(""));
    let folders: Vec<PathBuf> = folders.map(Path::to_owned).collect();
    move |path| folders.iter().any(|folder| path.starts_with(folder))
}

pub(crate) fn check_size(root: &Path, paths: &[PathBuf]) -> Result<()> {
    let sizes = paths
        .iter()
        .filter_map(|path| Some(root.join(path).symlink_metadata().ok()?.len()));
    if paths.len() > MOST_FILES
        || sizes.filter(|size| *size <= LARGEST_FILE).sum::<u64>() > MOST_BYTES
    {
        return Err(Error::TooLarge(root.to_owned()));
    }
    Ok(())
}

/// For commits that depend on nothing but their content.
pub(crate) fn timeless(git: &Git) -> Git {
    let epoch = "@0 +0000";
    let git = git.acting_as(&Identity::own());
    git.with("GIT_AUTHOR_DATE", epoch)
        .with("GIT_COMMITTER_DATE", epoch)
}
