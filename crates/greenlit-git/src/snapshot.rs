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

use crate::call::{nul_separated, path_of, records};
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
}

/// What a run would start from, for looking at.
pub struct Contents<'a> {
    repo: &'a Repo,
    head: Option<ObjectId>,
    pub files: Vec<PathBuf>,
}

impl Contents<'_> {
    pub async fn read(&self, path: &Path) -> Result<Vec<u8>> {
        match &self.head {
            Some(head) => self.repo.read(head, &path.to_string_lossy()).await,
            None => Ok(fs::read(self.repo.root().join(path)).at(path)?),
        }
    }
}

impl Repo {
    pub async fn contents(&self) -> Result<Contents<'_>> {
        let head = self.resolve("HEAD").await?;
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
        if let Some(commit) = self.resolve("HEAD").await? {
            return Ok(Seed {
                commit,
                snapshot: None,
            });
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
        let epoch = "@0 +0000";
        let git = git
            .acting_as(&Identity::own())
            .with("GIT_AUTHOR_DATE", epoch)
            .with("GIT_COMMITTER_DATE", epoch);
        let commit = git
            .id(
                &["commit-tree", "--no-gpg-sign", tree.as_str()],
                b"The files as they were\n",
            )
            .await?;
        Ok(Seed {
            commit,
            snapshot: Some(left_out),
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
        let marks = paths
            .iter()
            .filter(|path| MARKS_OF_OUTPUT.iter().any(|mark| path.ends_with(mark)));
        let output = marks
            .filter_map(|mark| mark.parent())
            .filter(|dir| *dir != Path::new(""))
            .map(Path::to_owned);
        let output = output.collect::<Vec<_>>();
        let apart = apart
            .iter()
            .filter_map(|path| path.strip_prefix(self.root()).ok());
        let apart: Vec<&Path> = apart.chain(output.iter().map(PathBuf::as_path)).collect();
        paths.retain(|path| !apart.iter().any(|apart| path.starts_with(apart)));

        let mut kept = Vec::new();
        let mut left_out = Vec::new();
        let mut bytes = 0;
        for path in paths {
            let Ok(meta) = self.root().join(&path).symlink_metadata() else {
                continue;
            };
            // git lists a nested repository as one folder.
            if meta.is_dir()
                || meta.len() > LARGEST_FILE
                || dotenv::is_private(&path.to_string_lossy())
            {
                left_out.push(path);
                continue;
            }
            bytes += meta.len();
            kept.push(path);
            if kept.len() > MOST_FILES || bytes > MOST_BYTES {
                return Err(Error::TooLarge(self.root().to_owned()));
            }
        }
        Ok((kept, left_out))
    }
}
