//! Turning the worker's folder into a tree: the seed, plus the changes that are the worker's to
//! make.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use greenlit_core::ids::ObjectId;
use greenlit_core::record::{ChangeKind, Exclusion, LeftOut, Listed};
use greenlit_core::scope::Globs;
use greenlit_core::secrets::Secrets;
use greenlit_fs::{At, blocking, files};
use greenlit_sandbox::{End, Flow, Launch, Network, Policy, Sandbox, Stream};
use tokio_util::sync::CancellationToken;

use crate::call::{ISOLATION, nul_separated, parse_id, path_of};
use crate::ignores::Ignores;
use crate::listing::{Listing, TreeEntry};
use crate::mirror::Manifest;
use crate::survey::{Found, Survey};
use crate::{Error, Result, Workspace, in_parallel, lfs};

pub(crate) const LARGEST_FILE: u64 = 100 << 20;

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
        let tracked = self.list(freeze.seed).await?;
        let survey = Survey {
            ignores: Ignores::of(&self.git, &tracked, &self.repo.settings.excludes).await?,
            at_baseline: self.list(&self.baseline).await?,
            tracked: tracked.clone(),
            tree: self.tree(),
            warm: self.slot.path("warm/tree"),
            scope: freeze.scope.clone(),
            secrets: freeze.secrets.clone(),
        };
        let manifest = self
            .work
            .clone()
            .unwrap_or_else(|| Arc::new(Manifest::default()));
        let Found {
            mut deleted,
            mut written,
            mut left_out,
        } = blocking(move || in_parallel(|| survey.run(&manifest))).await?;
        let mut pointers = BTreeMap::new();
        let filters = self.filters_of(freeze.seed, &tracked, &written).await?;
        for path in std::mem::take(&mut written) {
            let pointer = match (
                lfs::pointer_behind(self, &path),
                filters.get(&path).map(String::as_str),
            ) {
                (None, Some("lfs")) => lfs::pointer_for(self, &path, freeze.scope.matches(&path))?,
                // Its text would be committed as it is, where the user's git would have encrypted
                // it, say.
                (_, Some(name)) if self.repo.settings.filters.contains(name) => {
                    left_out.insert(path, Exclusion::Filtered);
                    continue;
                }
                (pointer, _) => pointer,
            };
            if let Some(text) = pointer {
                let mode = tracked
                    .get(&path)
                    .filter(|entry| entry.is_file())
                    .map_or(0o100_644, |entry| entry.mode);
                pointers.insert(
                    path.clone(),
                    TreeEntry {
                        mode,
                        id: self
                            .git
                            .id(&["hash-object", "-w", "--stdin"], &text)
                            .await?,
                    },
                );
            }
            written.push(path);
        }

        // Only hashing tells an edit from a file that was merely touched, so the scope is applied
        // to the difference.
        let mut tree = self
            .write_tree(freeze, &deleted, &written, &pointers)
            .await?;
        let changes = self.between(freeze.seed, &tree).await?;
        let refused: BTreeMap<&PathBuf, ChangeKind> = changes
            .iter()
            .filter(|(path, _)| !freeze.scope.matches(path))
            .map(|(path, change)| (path, change.kind))
            .collect();
        if !refused.is_empty() {
            // A file cannot take the place of something that has to stay.
            let displaces = |path: &PathBuf| {
                let below = refused
                    .range::<&PathBuf, _>(path..)
                    .next()
                    .is_some_and(|(kept, _)| kept.starts_with(path));
                below
                    || path
                        .ancestors()
                        .any(|above| refused.contains_key(&above.to_owned()))
            };
            let dropped = written
                .extract_if(.., |path| displaces(path))
                .chain(deleted.extract_if(.., |path| refused.contains_key(&&*path)));
            left_out.extend(dropped.map(|path| (path, Exclusion::OutOfScope)));
            tree = self
                .write_tree(freeze, &deleted, &written, &pointers)
                .await?;
        }
        let left_out: BTreeSet<_> = left_out
            .into_iter()
            .map(|(path, why)| LeftOut {
                why,
                path: freeze.secrets.redact(&path.to_string_lossy()),
            })
            .collect();
        Ok(Frozen {
            tree,
            left_out: left_out.into_iter().collect(),
        })
    }

    /// The `filter` that the seed's attributes give each of these paths.
    async fn filters_of(
        &self,
        seed: &ObjectId,
        tracked: &Listing,
        paths: &[PathBuf],
    ) -> Result<BTreeMap<PathBuf, String>> {
        let has_filters =
            self.repo.settings.lfs.is_some() || !self.repo.settings.filters.is_empty();
        if !has_filters || !tracked.keys().any(|path| path.ends_with(".gitattributes")) {
            return Ok(BTreeMap::new());
        }
        let (git, _scratch) = self.git.with_own_index()?;
        git.text(&["read-tree", seed.as_str()]).await?;
        let output = git
            .bytes(
                &["check-attr", "--cached", "-z", "--stdin", "filter"],
                &nul_separated(paths),
            )
            .await?;
        let fields: Vec<&[u8]> = output.split(|byte| *byte == 0).collect();
        Ok(fields
            .as_chunks()
            .0
            .iter()
            .map(|[path, _, name]| (path_of(path), String::from_utf8_lossy(name).into()))
            .collect())
    }

    /// git reads the worker's files only here: in the sandbox, with a git directory that the worker
    /// never saw.
    async fn write_tree(
        &self,
        freeze: &Freeze<'_>,
        deleted: &[PathBuf],
        written: &[PathBuf],
        pointers: &BTreeMap<PathBuf, TreeEntry>,
    ) -> Result<ObjectId> {
        let scratch = self.slot.path("run.git/freeze");
        files::make_empty(&scratch)?;
        // An index that git has never compared with any files, so that it hashes each one that it
        // is given.
        let index = scratch.join("index");
        let kept = self.slot.path("baseline.index");
        if !(*freeze.seed == self.baseline && fs::copy(&kept, &index).is_ok()) {
            self.git
                .with("GIT_INDEX_FILE", &index)
                .text(&["read-tree", freeze.seed.as_str()])
                .await?;
            if *freeze.seed == self.baseline {
                files::write_whole(&kept, &fs::read(&index).at(&index)?)?;
            }
        }
        let gone = deleted.iter().map(|path| {
            TreeEntry {
                mode: 0,
                id: freeze.seed.clone(),
            }
            .index_info(path)
        });
        let entries = gone.chain(
            written
                .iter()
                .filter_map(|path| Some(pointers.get(path)?.index_info(path))),
        );
        fs::write(
            scratch.join("entries"),
            entries.flatten().collect::<Vec<_>>(),
        )
        .at(&scratch)?;
        let mut policy = Policy {
            network: Network::Private,
            ..freeze.policy.clone()
        };
        policy.read.extend([
            self.tree(),
            self.slot.path("run.git"),
            self.slot.path("history.git"),
        ]);
        policy.write = vec![scratch.clone(), self.slot.path("run.git/objects")];
        ISOLATION
            .iter()
            .for_each(|(name, value)| policy.set(name, value));
        policy.set("HOME", &scratch);
        policy.set("GIT_DIR", self.slot.path("run.git"));
        policy.set("GIT_WORK_TREE", self.tree());
        policy.set("GIT_INDEX_FILE", index);
        let script = r#"{ [ ! -s "$HOME/entries" ] || git update-index --add --replace -z --index-info <"$HOME/entries"; } &&
            git -c "core.autocrlf=$0" -c index.skipHash=true update-index --add --replace -z --stdin &&
            exec git -c index.skipHash=true write-tree"#;
        let autocrlf = if self.repo.settings.normalises {
            "input"
        } else {
            "false"
        };
        let launch = Launch::new(["/bin/sh", "-c", script, autocrlf], self.tree(), policy);
        let launch = Launch {
            stdin: nul_separated(written.iter().filter(|path| !pointers.contains_key(*path))),
            lease: Some(self.lease()),
            ..launch
        };
        let mut tree = Vec::new();
        let mut said = String::new();
        let mut on_line = |stream, line: &[u8]| {
            match stream {
                Stream::Stdout => tree = line.to_vec(),
                Stream::Stderr => said = String::from_utf8_lossy(line).trim().to_owned(),
            }
            Flow::Continue
        };
        // A halt does not cut this short: it is how the work so far is kept.
        match freeze
            .sandbox
            .run(&launch, &CancellationToken::new(), &mut on_line)
            .await?
            .end
        {
            End::Exited(0) => parse_id("write-tree", &tree),
            _ => Err(Error::Git {
                verb: "update-index".into(),
                said,
            }),
        }
    }
}
