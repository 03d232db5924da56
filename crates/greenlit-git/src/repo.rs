//! The user's repository. Until they accept, greenlit adds only objects and branches of its own to
//! it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::record::Change;
use greenlit_fs::{At, files};
use greenlit_sandbox::Variables;

use crate::call::{Git, parse_id, path_of, records};
use crate::known::Known;
use crate::settings::Settings;
use crate::{
    Commits, Error, Lineage, Missing, Notes, OwnFiles, Remotes, Result, Transfer, Uncommitted,
    WorkBranches, version,
};

const MOST_PATHS_KEPT: usize = 50;

#[derive(Clone)]
pub struct Repo {
    pub(crate) git: Git,
    root: PathBuf,
    common_dir: PathBuf,
    id: String,
    is_plain_folder: bool,
    /// Whether a run starts from the files as they are, and not from HEAD.
    pub(crate) starts_uncommitted: bool,
    pub(crate) settings: Arc<Settings>,
    pub(crate) known: Arc<Known>,
}

/// The author and committer of greenlit's commits.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Identity {
    name: String,
    email: String,
}

pub enum Merge {
    Clean(ObjectId),
    Conflict(Vec<String>),
}

impl Identity {
    pub(crate) fn own() -> Self {
        Self {
            name: "greenlit".into(),
            email: "greenlit@localhost".into(),
        }
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} <{}>", self.name, self.email)
    }
}

impl Git {
    pub(crate) fn acting_as(&self, by: &Identity) -> Self {
        let git = self
            .with("GIT_AUTHOR_NAME", &by.name)
            .with("GIT_AUTHOR_EMAIL", &by.email);
        git.with("GIT_COMMITTER_NAME", &by.name)
            .with("GIT_COMMITTER_EMAIL", &by.email)
    }

    pub(crate) async fn commit(
        &self,
        tree: &ObjectId,
        parent: &ObjectId,
        message: &str,
        by: &Identity,
    ) -> Result<ObjectId> {
        let git = self.acting_as(by);
        git.id(
            &[
                "commit-tree",
                "--no-gpg-sign",
                "-p",
                parent.as_str(),
                tree.as_str(),
            ],
            message.as_bytes(),
        )
        .await
    }
}

impl Repo {
    pub async fn discover(dir: &Path, variables: &Variables) -> Result<Self> {
        Self::of(Git::of_user(dir, variables)?, dir).await
    }

    /// Like [`Self::discover`], but a folder that is in no repository gets a git directory under
    /// `folders`.
    pub async fn open(dir: &Path, variables: &Variables, folders: &Path) -> Result<Self> {
        match Self::discover(dir, variables).await {
            // Not where git has found a repository and declines it, as it does one that someone
            // else owns.
            Err(Error::NotARepository { why, .. })
                if why.contains("not a git repository (or any") => {}
            found => return found,
        }
        let root = dir.canonicalize().at(dir)?;
        let wide = [variables.home(), Some(Path::new("/tmp"))]
            .into_iter()
            .flatten()
            .filter_map(|dir| dir.canonicalize().ok());
        if wide.into_iter().any(|wide| wide.starts_with(&root)) {
            return Err(Error::NotARepository {
                dir: root,
                why: "it holds more than one project".into(),
            });
        }
        Self::of_folder(&root, variables, folders).await
    }

    /// A folder with its git directory under `folders`, whether or not it has become a repository
    /// since.
    pub async fn of_folder(root: &Path, variables: &Variables, folders: &Path) -> Result<Self> {
        let own = folders.join(Self::folder_name(root));
        let git = Git::of_user(root, variables)?
            .with("GIT_DIR", &own)
            .with("GIT_WORK_TREE", root);
        if !own.join("info/attributes").exists() {
            std::fs::create_dir_all(&own).at(&own)?;
            git.text(&["init", "--quiet", "--template="]).await?;
            // Files come back byte for byte.
            files::write_whole(
                &own.join("info/attributes"),
                b"* -text -filter -ident -working-tree-encoding\n",
            )?;
        }
        let repo = Self::of(git, root).await?;
        let settings = Settings {
            excludes: repo.settings.excludes.clone(),
            ..Settings::default()
        };
        Ok(Self {
            settings: settings.into(),
            is_plain_folder: true,
            ..repo
        })
    }

    pub fn notes(&self) -> Notes<'_> {
        Notes { repo: self }
    }

    pub fn commits(&self) -> Commits<'_> {
        Commits { repo: self }
    }

    pub fn uncommitted(&self) -> Uncommitted<'_> {
        Uncommitted { repo: self }
    }

    /// The same, with the checkout's uncommitted work in its seed.
    #[must_use]
    pub fn with_uncommitted(self) -> Self {
        Self {
            starts_uncommitted: true,
            ..self
        }
    }

    pub fn starts_uncommitted(&self) -> bool {
        self.starts_uncommitted
    }

    pub fn remotes(&self) -> Remotes<'_> {
        Remotes { repo: self }
    }

    pub fn lineage(&self) -> Lineage<'_> {
        Lineage { repo: self }
    }

    pub fn work(&self) -> WorkBranches<'_> {
        WorkBranches { repo: self }
    }

    pub fn transfer(&self) -> Transfer<'_> {
        Transfer { repo: self }
    }

    pub fn missing(&self) -> Missing<'_> {
        Missing { repo: self }
    }

    pub fn own_files(&self) -> OwnFiles<'_> {
        OwnFiles { repo: self }
    }

    pub fn is_plain_folder(&self) -> bool {
        self.is_plain_folder
    }

    /// For a plain folder that has moved: adds all that the git directory of its old place has, and
    /// changes nothing.
    pub fn take_over_from(&self, git_dir: &Path) -> Result<()> {
        let mut parts = ["objects", "refs", "logs"]
            .into_iter()
            .filter(|part| git_dir.join(part).exists());
        Ok(parts.try_for_each(|part| {
            files::copy_missing(&git_dir.join(part), &self.common_dir.join(part))
        })?)
    }

    /// The name that a plain folder's git directory has.
    pub fn folder_name(root: &Path) -> String {
        Digest::of(root.as_os_str().as_bytes()).short().to_owned()
    }

    async fn of(git: Git, dir: &Path) -> Result<Self> {
        let unusable = |why| Error::NotARepository {
            dir: dir.to_owned(),
            why,
        };
        let found = git
            .bytes(&["rev-parse", "--show-toplevel", "--git-common-dir"], b"")
            .await;
        let found = found.map_err(|error| {
            unusable(if let Error::Git { said, .. } = error {
                said
            } else {
                error.to_string()
            })
        })?;
        let [root, common_dir, _] = found.split(|byte| *byte == b'\n').collect::<Vec<_>>()[..]
        else {
            return Err(unusable("its path has a line break in it".into()));
        };
        let [root, common_dir] =
            [root, common_dir].map(|line| dir.join(path_of(line)).canonicalize().at(dir));
        let root = root?;
        let common_dir = common_dir?;
        let (_, settings) = tokio::try_join!(
            version::supported(&git),
            Settings::read(&git, &root, &common_dir)
        )?;
        let id = Self::id_at(&common_dir);
        Ok(Self {
            git: git.in_dir(&root),
            root,
            common_dir,
            id,
            is_plain_folder: false,
            starts_uncommitted: false,
            settings: Arc::new(settings),
            known: Arc::default(),
        })
    }

    /// The checkout that holds the git directory. For a linked worktree that is not the root.
    pub fn main_checkout(&self) -> Option<&Path> {
        self.common_dir
            .parent()
            .filter(|_| self.common_dir.ends_with(".git"))
    }

    /// The same repository, from another of its checkouts.
    #[must_use]
    pub fn at(&self, root: &Path) -> Self {
        Self {
            git: self.git.in_dir(root),
            root: root.to_owned(),
            ..self.clone()
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// The same for every worktree of a repository, and different for a clone.
    pub fn id(&self) -> String {
        self.id.clone()
    }

    /// The id of a repository that has always had its git directory here.
    pub fn id_at(git_dir: &Path) -> String {
        Digest::of(git_dir.as_os_str().as_bytes())
            .short()
            .to_owned()
    }

    /// With the id that it got at an earlier place.
    #[must_use]
    pub fn known_as(self, id: String) -> Self {
        Self { id, ..self }
    }

    pub async fn version(variables: &Variables) -> Result<String> {
        version::supported(&Git::of_user(Path::new("/"), variables)?).await
    }

    /// Does nothing to one that is there.
    pub async fn create_empty(dir: &Path, variables: &Variables) -> Result<()> {
        Git::of_user(dir, variables)?
            .text(&["init", "--quiet", "--template="])
            .await
            .map(drop)
    }

    /// Makes a new repository of the files in `dir`.
    pub async fn create(dir: &Path, message: &str, variables: &Variables) -> Result<Self> {
        let git = Git::of_user(dir, variables)?
            .isolated(&dir.join(".git"))
            .in_dir(dir);
        git.text(&["init", "--quiet", "--initial-branch=main"])
            .await?;
        git.text(&["add", "--all"]).await?;
        git.text(&[
            "-c",
            "user.name=greenlit",
            "-c",
            "user.email=greenlit@localhost",
            "commit",
            "-qm",
            message,
        ])
        .await?;
        Self::discover(dir, variables).await
    }

    pub async fn resolve(&self, rev: &str) -> Result<Option<ObjectId>> {
        let found = self
            .git
            .ask(&[
                "rev-parse",
                "--quiet",
                "--verify",
                "--end-of-options",
                &format!("{rev}^{{commit}}"),
            ])
            .await?;
        found
            .map(|id| parse_id("rev-parse", id.as_bytes()))
            .transpose()
    }

    /// `None` where the two have no commit in common, as far as this clone can see.
    pub async fn merge_base(&self, one: &ObjectId, other: &ObjectId) -> Result<Option<ObjectId>> {
        let ask = async {
            let found = self
                .git
                .ask(&["merge-base", one.as_str(), other.as_str()])
                .await?;
            found
                .map(|id| parse_id("merge-base", id.as_bytes()))
                .transpose()
        };
        // A clone that is deepened has other answers.
        if self.is_shallow() {
            return ask.await;
        }
        let known = &self.known;
        let pairs = [(one.clone(), other.clone()), (other.clone(), one.clone())];
        if let Some((older, _)) = pairs
            .iter()
            .find(|pair| known.ancestry.get(pair) == Some(true))
        {
            return Ok(Some(older.clone()));
        }
        let base = known.merge_bases.get_or(pairs[0].clone(), ask).await?;
        pairs
            .into_iter()
            .for_each(|pair| known.ancestry.insert(pair.clone(), base == Some(pair.0)));
        Ok(base)
    }

    pub fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").exists()
    }

    pub async fn tree_of(&self, commit: &ObjectId) -> Result<ObjectId> {
        self.known.tree_of(&self.git, commit).await
    }

    /// `None` on a detached HEAD.
    pub async fn current_branch(&self) -> Result<Option<String>> {
        // `--short` would give `heads/main` beside a tag `main`.
        let name = self.git.ask(&["symbolic-ref", "--quiet", "HEAD"]).await?;
        Ok(name.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())))
    }

    /// The paths with changes that HEAD does not have.
    pub async fn unsaved(&self) -> Result<Vec<PathBuf>> {
        let status = self
            .git
            .bytes(
                &["status", "--porcelain", "-z", "--no-renames", "-unormal"],
                b"",
            )
            .await?;
        Ok(records(&status)
            .filter_map(|record| record.get(3..))
            .map(path_of)
            .collect())
    }

    pub async fn files(&self, commit: &ObjectId) -> Result<Vec<PathBuf>> {
        Ok(self.listing(commit).await?.keys().cloned().collect())
    }

    pub async fn read(&self, commit: &ObjectId, path: &str) -> Result<Vec<u8>> {
        self.git
            .bytes(&["cat-file", "blob", &format!("{commit}:{path}")], b"")
            .await
    }

    /// Of the paths in `only`, or with none, of all.
    pub async fn patch(&self, from: &ObjectId, to: &ObjectId, only: &[&str]) -> Result<String> {
        let args = [
            "-c",
            "core.quotePath=false",
            "diff-tree",
            "-p",
            "-M",
            from.as_str(),
            to.as_str(),
            "--",
        ];
        let patch = self.git.bytes(&[&args, only].concat(), b"").await?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }

    /// Each changed file with its hunks. A file of over 8 MiB counts as binary, and has none.
    pub async fn hunks(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<(Change, String)>> {
        let args = [
            "-c",
            "core.bigFileThreshold=8m",
            "diff-tree",
            "-p",
            "--no-renames",
            from.as_str(),
            to.as_str(),
        ];
        let (changes, patch) =
            tokio::try_join!(self.git.changes(from, to), self.git.bytes(&args, b""))?;
        let mut files: Vec<(&[u8], Vec<u8>)> = Vec::new();
        // A line of content starts with a sign or a space. A file that has become a link has two
        // parts, with one heading.
        for line in patch.split_inclusive(|byte| *byte == b'\n') {
            match (line.starts_with(b"diff --git "), files.last_mut()) {
                (true, last) if last.as_ref().is_none_or(|(heading, _)| *heading != line) => {
                    files.push((line, Vec::new()))
                }
                (_, Some((_, text))) => text.extend(line),
                (_, None) => {}
            }
        }
        if files.len() != changes.len() {
            return Err(Error::Git {
                verb: "diff-tree".into(),
                said: "its patch does not fit its list of files".into(),
            });
        }
        Ok(changes
            .into_iter()
            .zip(files)
            .map(|((_, change), (_, text))| (change, String::from_utf8_lossy(&text).into()))
            .collect())
    }

    pub async fn changed_paths(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<PathBuf>> {
        if from == to {
            return Ok(Vec::new());
        }
        let pair = (from.clone(), to.clone());
        if let Some(paths) = self.known.changed_paths.get(&pair) {
            return Ok(paths);
        }
        let names = [
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--name-only",
            from.as_str(),
            to.as_str(),
        ];
        let paths: Vec<PathBuf> = records(&self.git.bytes(&names, b"").await?)
            .map(path_of)
            .collect();
        if paths.len() <= MOST_PATHS_KEPT {
            self.known.changed_paths.insert(pair, paths.clone());
        }
        Ok(paths)
    }

    pub async fn is_ancestor(&self, older: &ObjectId, newer: &ObjectId) -> Result<bool> {
        if older == newer && self.known.trees.get(older).is_some() {
            return Ok(true);
        }
        let ask = async {
            Ok(self
                .git
                .ask(&[
                    "merge-base",
                    "--is-ancestor",
                    older.as_str(),
                    newer.as_str(),
                ])
                .await?
                .is_some())
        };
        if self.is_shallow() {
            ask.await
        } else {
            self.known
                .ancestry
                .get_or((older.clone(), newer.clone()), ask)
                .await
        }
    }

    /// The user's, where git knows one.
    pub async fn identity(&self) -> Identity {
        let ask = async || {
            let ident = self
                .git
                .text(&["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"])
                .await
                .unwrap_or_default();
            let parts = ident
                .split_once(" <")
                .and_then(|(name, rest)| Some((name, rest.split_once('>')?.0)));
            parts.map_or_else(Identity::own, |(name, email)| Identity {
                name: name.into(),
                email: email.into(),
            })
        };
        self.known.identity.get_or_init(ask).await.clone()
    }

    /// Whether any commit has had a file at or under this path.
    pub async fn history_has_path(&self, path: &Path) -> Result<bool> {
        Ok(!self
            .git
            .text(&[
                "rev-list",
                "--all",
                "--full-history",
                "-1",
                "--",
                &path.to_string_lossy(),
            ])
            .await?
            .is_empty())
    }

    /// For each file, whether any commit has had its content, under whatever name.
    pub async fn history_has_content(&self, files: &[PathBuf]) -> Result<Vec<bool>> {
        let paths: String = files
            .iter()
            .map(|file| format!("{}\n", file.display()))
            .collect();
        let ids = self
            .git
            .bytes(
                &["hash-object", "--no-filters", "--stdin-paths"],
                paths.as_bytes(),
            )
            .await?;
        let stored = self
            .git
            .bytes(&["cat-file", "--batch-check=%(objectname)"], &ids)
            .await?;
        let mut found = Vec::new();
        // Few files are stored at all, and only those need the slow walk through history.
        for id in String::from_utf8_lossy(&stored).lines() {
            let find = [
                "log",
                "--all",
                "-1",
                "--format=%H",
                "--no-patch",
                &format!("--find-object={id}"),
            ];
            found.push(!id.ends_with("missing") && !self.git.text(&find).await?.is_empty());
        }
        Ok(found)
    }

    /// The change from `base` to `commit`, as a new commit on `onto`. The checkout and its index
    /// are not touched.
    pub async fn replay(
        &self,
        base: &ObjectId,
        commit: &ObjectId,
        onto: &ObjectId,
    ) -> Result<Merge> {
        let (git, _scratch) = self.git.with_own_index()?;
        git.text(&["read-tree", onto.as_str()]).await?;
        let patch = git
            .bytes(
                &[
                    "diff-tree",
                    "-p",
                    "--binary",
                    "--full-index",
                    base.as_str(),
                    commit.as_str(),
                ],
                b"",
            )
            .await?;
        let applied = git
            .output(
                &["apply", "--cached", "--3way", "--whitespace=nowarn"],
                &patch,
            )
            .await?;
        if !applied.status.success() {
            let said = String::from_utf8_lossy(&applied.stderr);
            let causes = said
                .lines()
                .filter_map(|line| line.strip_prefix("U ").or(line.strip_prefix("error: ")));
            return Ok(Merge::Conflict(causes.map(str::to_owned).collect()));
        }
        let tree = git.id(&["write-tree"], b"").await?;
        let message = self.commits().message(commit).await?;
        Ok(Merge::Clean(
            git.commit(&tree, onto, &message, &self.identity().await)
                .await?,
        ))
    }
}
