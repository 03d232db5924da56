//! Turning the worker's folder into a tree: the seed, plus the changes that are the worker's to make.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use greenlit_core::ids::ObjectId;
use greenlit_core::record::{ChangeKind, Exclusion, LeftOut, Listed};
use greenlit_core::scope::Globs;
use greenlit_core::secrets::Secrets;
use greenlit_sandbox::{End, Flow, Launch, Network, Policy, Sandbox, Stream};
use tokio_util::sync::CancellationToken;

use crate::call::{ISOLATION, nul_separated, parse_id, path_of};
use crate::diff::{Listing, TreeEntry};
use crate::ignores::Ignores;
use crate::mirror::Manifest;
use crate::{At, Error, Result, Workspace, blocking, files};

pub(crate) const LARGEST_FILE: u64 = 100 << 20;
const LONGEST_PATH: usize = 700;

pub struct Freeze<'a> {
    pub seed: &'a ObjectId,
    pub scope: &'a Globs,
    pub secrets: &'a Secrets,
    pub sandbox: &'a Sandbox,
    /// What lets git run. The freeze adds the paths it needs.
    pub policy: &'a Policy,
}

pub struct Frozen {
    pub tree: ObjectId,
    pub left_out: Listed<LeftOut>,
}

impl Workspace {
    /// Call this straight after a turn, while the worker's layer is live.
    pub async fn freeze(&self, freeze: &Freeze<'_>) -> Result<Frozen> {
        let tracked = Arc::new(self.git.list(freeze.seed).await?);
        let is_rerun = *freeze.seed != self.baseline;
        let mut survey = Survey {
            ignores: Ignores::of(&self.git, &tracked).await?,
            at_baseline: if is_rerun { Arc::new(self.git.list(&self.baseline).await?) } else { tracked.clone() },
            tracked,
            tree: self.tree(),
            warm: self.slot.path("warm/tree"),
            scope: freeze.scope.clone(),
            secrets: freeze.secrets.clone(),
            present: BTreeSet::new(),
            written: Vec::new(),
            left_out: BTreeMap::new(),
        };
        let manifest = self.work.clone().unwrap_or_else(|| Arc::new(Manifest::default()));
        let survey = blocking(move || survey.run(&manifest).map(|()| survey)).await?;
        let Survey { tracked, present, mut written, mut left_out, .. } = survey;
        let mut pointers = BTreeMap::new();
        let filters = self.filters_of(freeze.seed, &tracked, &written).await?;
        for path in std::mem::take(&mut written) {
            let pointer = match (self.pointer_behind(&path), filters.get(&path).map(String::as_str)) {
                (None, Some("lfs")) => self.pointer_for(&path, freeze.scope.matches(&path))?,
                // Its text would be committed as it is, where the user's git would have encrypted it, say.
                (_, Some(name)) if self.repo.settings.filters.contains(name) => {
                    left_out.insert(path, Exclusion::Filtered);
                    continue;
                }
                (pointer, _) => pointer,
            };
            if let Some(text) = pointer {
                let mode = tracked.get(&path).filter(|entry| entry.is_file()).map_or(0o100_644, |entry| entry.mode);
                pointers.insert(
                    path.clone(),
                    TreeEntry { mode, id: self.git.id(&["hash-object", "-w", "--stdin"], &text).await? },
                );
            }
            written.push(path);
        }
        let mut deleted: Vec<PathBuf> = tracked.keys().filter(|path| !present.contains(*path)).cloned().collect();

        // Only hashing tells an edit from a file that was merely touched, so the scope is applied to the difference.
        let mut tree = self.write_tree(freeze, &deleted, &written, &pointers).await?;
        let changes = self.git.changes(freeze.seed, &tree).await?;
        let refused: BTreeMap<&PathBuf, ChangeKind> = changes
            .iter()
            .filter(|(path, _)| !freeze.scope.matches(path))
            .map(|(path, change)| (path, change.kind))
            .collect();
        if !refused.is_empty() {
            // A file cannot take the place of something that has to stay.
            let displaces = |path: &PathBuf| {
                let below = refused.range::<&PathBuf, _>(path..).next().is_some_and(|(kept, _)| kept.starts_with(path));
                below || path.ancestors().any(|above| refused.contains_key(&above.to_owned()))
            };
            let dropped = written
                .extract_if(.., |path| displaces(path))
                .chain(deleted.extract_if(.., |path| refused.contains_key(&&*path)));
            left_out.extend(dropped.map(|path| (path, Exclusion::OutOfScope)));
            tree = self.write_tree(freeze, &deleted, &written, &pointers).await?;
        }
        let left_out: BTreeSet<_> = left_out
            .into_iter()
            .map(|(path, why)| LeftOut { why, path: freeze.secrets.redact(&path.to_string_lossy()) })
            .collect();
        Ok(Frozen { tree, left_out: left_out.into_iter().collect() })
    }

    /// The `filter` that the seed's attributes give each of these paths.
    async fn filters_of(
        &self,
        seed: &ObjectId,
        tracked: &Listing,
        paths: &[PathBuf],
    ) -> Result<BTreeMap<PathBuf, String>> {
        let has_filters = self.repo.settings.lfs.is_some() || !self.repo.settings.filters.is_empty();
        if !has_filters || !tracked.keys().any(|path| path.ends_with(".gitattributes")) {
            return Ok(BTreeMap::new());
        }
        let (git, _scratch) = self.git.with_own_index()?;
        git.text(&["read-tree", seed.as_str()]).await?;
        let output = git.bytes(&["check-attr", "--cached", "-z", "--stdin", "filter"], &nul_separated(paths)).await?;
        let fields: Vec<&[u8]> = output.split(|byte| *byte == 0).collect();
        Ok(fields
            .as_chunks()
            .0
            .iter()
            .map(|[path, _, name]| (path_of(path), String::from_utf8_lossy(name).into()))
            .collect())
    }

    /// git reads the worker's files only here: in the sandbox, with a git directory that the worker never saw.
    async fn write_tree(
        &self,
        freeze: &Freeze<'_>,
        deleted: &[PathBuf],
        written: &[PathBuf],
        pointers: &Listing,
    ) -> Result<ObjectId> {
        let scratch = self.slot.path("run.git/freeze");
        files::make_empty(&scratch)?;
        fs::write(scratch.join("deleted"), nul_separated(deleted)).at(&scratch)?;
        let entries = written.iter().filter_map(|path| Some(pointers.get(path)?.index_info(path)));
        fs::write(scratch.join("pointers"), entries.flatten().collect::<Vec<_>>()).at(&scratch)?;
        let mut policy = Policy { network: Network::Private, ..freeze.policy.clone() };
        policy.read.extend([self.tree(), self.slot.path("run.git"), self.slot.path("history.git")]);
        policy.write = vec![scratch.clone(), self.slot.path("run.git/objects")];
        ISOLATION.iter().for_each(|(name, value)| policy.set(name, value));
        policy.set("HOME", &scratch);
        policy.set("GIT_DIR", self.slot.path("run.git"));
        policy.set("GIT_WORK_TREE", self.tree());
        policy.set("GIT_INDEX_FILE", scratch.join("index"));
        let script = r#"git read-tree "$0" && git update-index --force-remove -z --stdin <"$HOME/deleted" &&
            git update-index --add --replace -z --index-info <"$HOME/pointers" &&
            git -c "core.autocrlf=$1" update-index --add --replace -z --stdin && git write-tree"#;
        let autocrlf = if self.repo.settings.normalises { "input" } else { "false" };
        let launch = Launch::new(["/bin/sh", "-c", script, freeze.seed.as_str(), autocrlf], self.tree(), policy);
        let launch = Launch {
            stdin: nul_separated(written.iter().filter(|path| !pointers.contains_key(*path))),
            lease: Some(self.lease()),
            ..launch
        };
        let (mut tree, mut said) = (Vec::new(), String::new());
        let mut on_line = |stream, line: &[u8]| {
            match stream {
                Stream::Stdout => tree = line.to_vec(),
                Stream::Stderr => said = String::from_utf8_lossy(line).trim().to_owned(),
            }
            Flow::Continue
        };
        // A halt does not cut this short: it is how the work so far is kept.
        match freeze.sandbox.run(&launch, &CancellationToken::new(), &mut on_line).await?.end {
            End::Exited(0) => parse_id("write-tree", &tree),
            _ => Err(Error::Git { verb: "update-index".into(), said }),
        }
    }
}

/// One walk over the worker's folder, sorting what differs from the warm layer.
struct Survey {
    tracked: Arc<Listing>,
    at_baseline: Arc<Listing>,
    ignores: Ignores,
    tree: PathBuf,
    warm: PathBuf,
    scope: Globs,
    secrets: Secrets,
    /// The tracked paths that have not been deleted.
    present: BTreeSet<PathBuf>,
    written: Vec<PathBuf>,
    left_out: BTreeMap<PathBuf, Exclusion>,
}

/// Why a folder's new content stays out, and the folder under whose name that is reported.
type Excluded<'a> = Option<(Exclusion, &'a Path)>;

impl Survey {
    fn run(&mut self, manifest: &Manifest) -> Result<()> {
        files::open_up(&self.tree, &self.tree.symlink_metadata().at(&self.tree)?)?;
        self.folder(Path::new(""), manifest.child("tree"), None)
    }

    fn folder(&mut self, dir: &Path, warm: Option<&Manifest>, excluded: Excluded<'_>) -> Result<()> {
        for (name, meta) in files::entries(&self.tree.join(dir))? {
            let (path, warm) = (dir.join(&name), warm.and_then(|warm| warm.child(&name)));
            let entry = self.tracked.get(&path);
            if name.as_bytes().eq_ignore_ascii_case(b".git") {
                if !dir.as_os_str().is_empty() && warm.is_none() && excluded.is_none() {
                    self.left_out.insert(path, Exclusion::NestedRepository);
                }
            } else if entry.is_some_and(|entry| entry.is_submodule()) {
                self.present.insert(path.clone());
                if meta.is_dir() {
                    self.subfolder(&path, &meta, warm, Some((Exclusion::NestedRepository, &path)))?;
                }
            } else if meta.is_dir() {
                let own = self.exclusion_of_folder(&path, warm).map(|why| (why, path.as_path()));
                self.subfolder(&path, &meta, warm, excluded.or(own))?;
            } else {
                let is_tracked = entry.is_some();
                if is_tracked {
                    self.present.insert(path.clone());
                }
                if !warm.is_some_and(|warm| warm.is_unchanged(&meta)) {
                    self.file(path, &meta, is_tracked, warm.is_some(), excluded)?;
                }
            }
        }
        Ok(())
    }

    fn subfolder(
        &mut self,
        path: &Path,
        meta: &Metadata,
        warm: Option<&Manifest>,
        excluded: Excluded<'_>,
    ) -> Result<()> {
        if path.as_os_str().len() > LONGEST_PATH && !self.holds_tracked(path) {
            let (why, name) = excluded.unwrap_or((Exclusion::Unfit, path));
            self.left_out.insert(name.join(""), why);
            return Ok(());
        }
        files::open_up(&self.tree.join(path), meta)?;
        self.folder(path, warm, excluded)
    }

    fn holds_tracked(&self, dir: &Path) -> bool {
        let mut after = self.tracked.range::<Path, _>((Bound::Excluded(dir), Bound::Unbounded));
        after.next().is_some_and(|(path, _)| path.starts_with(dir))
    }

    fn exclusion_of_folder(&self, path: &Path, warm: Option<&Manifest>) -> Option<Exclusion> {
        if self.ignores.matches(path, true) {
            Some(Exclusion::Ignored)
        } else if self.holds_tracked(path) || self.tracked.contains_key(path) {
            None
        } else if warm.is_some() && !self.was_tracked(path) {
            Some(Exclusion::SetupOutput)
        } else {
            self.tree.join(path).join(".git").symlink_metadata().is_ok().then_some(Exclusion::NestedRepository)
        }
    }

    /// Whether the baseline has this path, which a rerun's seed may have deleted.
    fn was_tracked(&self, path: &Path) -> bool {
        self.at_baseline
            .range::<Path, _>((Bound::Included(path), Bound::Unbounded))
            .next()
            .is_some_and(|(found, _)| found.starts_with(path))
    }

    fn file(
        &mut self,
        path: PathBuf,
        meta: &Metadata,
        tracked: bool,
        in_warm: bool,
        excluded: Excluded<'_>,
    ) -> Result<()> {
        let why = match excluded {
            Some((why, folder)) if !tracked => {
                self.left_out.insert(folder.join(""), why);
                return Ok(());
            }
            _ if !tracked && self.ignores.matches(&path, false) => Exclusion::Ignored,
            _ if !tracked && in_warm && !self.was_tracked(&path) => Exclusion::SetupOutput,
            _ if !tracked && !self.scope.matches(&path) => Exclusion::OutOfScope,
            _ if !(meta.is_file() || meta.is_symlink()) || meta.len() > LARGEST_FILE => Exclusion::Unfit,
            _ if self.leaks(&path, meta)? => Exclusion::Secret,
            _ => {
                files::open_up(&self.tree.join(&path), meta)?;
                self.written.push(path);
                return Ok(());
            }
        };
        self.left_out.insert(path, why);
        Ok(())
    }

    fn leaks(&self, path: &Path, meta: &Metadata) -> Result<bool> {
        if self.secrets.is_empty() {
            return Ok(false);
        }
        let content = |file: PathBuf| match fs::read_link(&file) {
            Ok(target) => Ok(target.as_os_str().as_bytes().to_vec()),
            Err(_) => fs::read(file),
        };
        files::open_up(&self.tree.join(path), meta)?;
        let old = self.at_baseline.contains_key(path).then(|| content(self.warm.join(path)).ok()).flatten();
        let new = content(self.tree.join(path)).at(path)?;
        Ok(self.secrets.added(&old.unwrap_or_default(), &new) || self.secrets.added(b"", path.as_os_str().as_bytes()))
    }
}
