//! Moving commits between a repository and its copy on another machine: as git bundles, and the
//! parts that git keeps apart.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_fs::{At, blocking, files};
use greenlit_sandbox::Variables;
use serde::{Deserialize, Serialize};

use crate::call::{Git, parse_id};
use crate::lfs::Pointer;
use crate::settings::Settings;
use crate::{Error, Identity, Repo, Result, history};

const HEAD_OF_A_BUNDLE: &str = "# v3 git bundle\n";
/// A line for each tag, in a repository with a few hundred thousand of them.
const LONGEST_HEAD: u64 = 64 << 20;
const SEEDS: &str = "refs/greenlit/seeds";
const SEEDS_KEPT: usize = 32;

/// All that a copy must know of a repository to treat its files the same way.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    id: Digest,
    identity: Identity,
    normalises: bool,
    has_large_files: bool,
    filters: BTreeSet<String>,
    #[serde(default)]
    excludes: String,
    /// The commits whose parents it does not give.
    boundary: BTreeSet<ObjectId>,
}

/// Something that a commit names and does not hold.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Part {
    Submodule { path: PathBuf, commit: ObjectId },
    LargeFile(Pointer),
}

fn bad(said: &str) -> Error {
    Error::Git {
        verb: "bundle".into(),
        said: said.into(),
    }
}

fn boundary_of(git_dir: &Path) -> BTreeSet<ObjectId> {
    fs::read_to_string(git_dir.join("shallow"))
        .unwrap_or_default()
        .lines()
        .filter_map(|id| id.parse().ok())
        .collect()
}

fn add_to_boundary(git_dir: &Path, more: impl IntoIterator<Item = ObjectId>) -> Result<()> {
    let all: String = boundary_of(git_dir)
        .into_iter()
        .chain(more)
        .map(|id| format!("{id}\n"))
        .collect();
    let all: BTreeSet<&str> = all.split_inclusive('\n').collect();
    if all.is_empty() {
        Ok(())
    } else {
        Ok(files::write_whole(
            &git_dir.join("shallow"),
            String::from_iter(all).as_bytes(),
        )?)
    }
}

/// `git bundle create` wants a ref for each commit, refuses to be empty, and cannot cut a history
/// off.
async fn write_bundle(
    git: &Git,
    file: &Path,
    refs: &str,
    had: &[ObjectId],
    cut: Option<&ObjectId>,
) -> Result<()> {
    let tips: Vec<&str> = refs
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();
    let format = if tips.first().is_some_and(|id| id.len() == 64) {
        "sha256"
    } else {
        "sha1"
    };
    let needs: String = had.iter().map(|id| format!("-{id}\n")).collect();
    let mut out = File::create(file).at(file)?;
    out.write_all(format!("{HEAD_OF_A_BUNDLE}@object-format={format}\n{needs}{refs}\n").as_bytes())
        .at(file)?;
    let cut = cut.iter().map(|id| format!("--shallow {id}\n"));
    let revs = cut
        .chain(tips.iter().map(|id| format!("{id}\n")))
        .chain(had.iter().map(|id| format!("^{id}\n")));
    git.pack_into(&revs.collect::<String>(), out).await
}

/// Has `receiver` read a bundle's objects, and gives its refs. None of them is set.
async fn read_bundle(git: &Git, file: &Path, receiver: &[&str]) -> Result<Vec<(ObjectId, String)>> {
    let mut opened = File::open(file).at(file)?;
    let mut head = String::new();
    let mut reader = BufReader::new((&opened).take(LONGEST_HEAD));
    while !head.ends_with("\n\n") {
        if reader.read_line(&mut head).at(file)? == 0 || !head.starts_with(HEAD_OF_A_BUNDLE) {
            return Err(bad("this is not a bundle"));
        }
    }
    opened.seek(SeekFrom::Start(head.len() as u64)).at(file)?;
    git.reading(receiver, opened).await?;
    let refs = head
        .lines()
        .filter(|line| !line.starts_with(['#', '@', '-']))
        .filter_map(|line| line.split_once(' '));
    refs.map(|(id, name)| Ok((parse_id("bundle", id.as_bytes())?, name.to_owned())))
        .collect()
}

fn seed_refs(commits: &[ObjectId]) -> String {
    commits
        .iter()
        .map(|id| format!("{id} {SEEDS}/{id}\n"))
        .collect()
}

/// A repository as one end of a transfer between machines.
pub struct Transfer<'a> {
    pub(crate) repo: &'a Repo,
}

impl Transfer<'_> {
    /// A partial clone would have to download every version of every file, so it gives no history
    /// before the baseline.
    pub async fn as_original(&self, baseline: &ObjectId) -> Original {
        let mut boundary = boundary_of(self.repo.common_dir());
        // A clone that is deepened gets another copy, in which to have a commit means what it does
        // now.
        let id = format!(
            "{} {boundary:?} {}",
            self.repo.id(),
            self.repo.settings.promisor.is_some()
        );
        boundary.extend(
            self.repo
                .settings
                .promisor
                .as_ref()
                .map(|_| baseline.clone()),
        );
        Original {
            id: Digest::of(id),
            identity: self.repo.identity().await,
            normalises: self.repo.settings.normalises,
            has_large_files: self.repo.settings.lfs.is_some(),
            filters: self.repo.settings.filters.clone(),
            excludes: self.repo.settings.excludes.clone(),
            boundary,
        }
    }

    /// The history of these commits and no other, but for what a copy says that it has. The first
    /// is the baseline.
    pub async fn write_seeds(
        &self,
        commits: &[ObjectId],
        theirs: &[ObjectId],
        file: &Path,
    ) -> Result<()> {
        let baseline = &commits[0];
        let is_partial = self.repo.settings.promisor.is_some();
        // Where a history is cut off, to have a commit is not to have those before it.
        let theirs = theirs
            .iter()
            .filter(|id| *id == baseline || !(is_partial || self.repo.is_shallow()));
        let asked: String = theirs
            .take(SEEDS_KEPT)
            .map(|id| format!("{id}\n"))
            .collect();
        let found = self
            .repo
            .git
            .bytes(
                &["cat-file", "--batch-check=%(objectname)"],
                asked.as_bytes(),
            )
            .await?;
        let had: Vec<ObjectId> = String::from_utf8_lossy(&found)
            .lines()
            .filter_map(|id| id.parse().ok())
            .collect();
        let refs = seed_refs(commits)
            + &String::from_utf8_lossy(&history::tags(self.repo, baseline, is_partial).await?);
        write_bundle(
            &self.repo.git,
            file,
            &refs,
            &had,
            is_partial.then_some(baseline),
        )
        .await
    }

    /// Takes the objects of a bundle from a copy, hashed and checked again, and moves no ref.
    pub async fn take_work(&self, file: &Path) -> Result<()> {
        read_bundle(&self.repo.git, file, &["unpack-objects", "-q", "--strict"])
            .await
            .map(drop)
    }

    /// Those of these commits' parts that it has. A partial clone fetches the commits' files first.
    pub async fn parts(&self, commits: &[ObjectId]) -> Result<BTreeSet<Part>> {
        let mut parts = BTreeSet::new();
        for commit in commits {
            self.repo.missing().fetch_promised(commit).await?;
            let submodules = self.repo.submodules(commit).await?.into_iter();
            let submodules =
                submodules.filter(|one| one.source.is_some() && one.path.to_str().is_some());
            parts.extend(submodules.map(|one| Part::Submodule {
                path: one.path,
                commit: one.commit,
            }));
            if let Some(objects) = &self.repo.settings.lfs {
                let pointers = crate::lfs::pointers(&self.repo.git, commit)
                    .await?
                    .into_values();
                parts.extend(
                    pointers
                        .filter(|pointer| pointer.is_in(objects))
                        .map(Part::LargeFile),
                );
            }
        }
        Ok(parts)
    }

    pub async fn has_part(&self, part: &Part) -> Result<bool> {
        Ok(match part {
            Part::Submodule { path, commit } => self.repo.source_of(path, commit).await?.is_some(),
            Part::LargeFile(pointer) => self
                .repo
                .settings
                .lfs
                .as_ref()
                .is_some_and(|objects| pointer.is_in(objects)),
        })
    }

    /// The file that holds a part. That is `spare`, where it has to be written first.
    pub async fn file_of(&self, part: &Part, spare: &Path) -> Result<PathBuf> {
        match part {
            Part::Submodule { path, commit } => {
                let source = self
                    .repo
                    .source_of(path, commit)
                    .await?
                    .ok_or_else(|| bad("a submodule has gone"))?;
                let commits = std::slice::from_ref(commit);
                write_bundle(&source, spare, &seed_refs(commits), &[], Some(commit))
                    .await
                    .map(|()| spare.to_owned())
            }
            Part::LargeFile(pointer) => Ok(pointer.place(self.large_objects()?)),
        }
    }

    pub async fn take_part(&self, part: &Part, file: &Path) -> Result<()> {
        match part {
            Part::Submodule { path, commit } => {
                let is_plain = |name| matches!(name, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
                if path.as_os_str().is_empty() || !path.components().all(is_plain) {
                    return Err(bad("a submodule's path leads out of its repository"));
                }
                let _turn = self.turn().await?;
                let dir = self.repo.root().join(path).join(".git");
                if !dir.join("HEAD").exists() {
                    history::lay_out(&dir, commit, None, "")?;
                }
                add_to_boundary(&dir, [commit.clone()])?;
                read_bundle(
                    &self.repo.git.isolated(&dir),
                    file,
                    &["index-pack", "--stdin"],
                )
                .await
                .map(drop)
            }
            Part::LargeFile(pointer) => {
                let file = file.to_owned();
                let place = pointer.place(self.large_objects()?);
                let pointer = pointer.clone();
                blocking(move || {
                    if !pointer.is_for(&file)? {
                        return Err(bad("a large file is not the one that its pointer names"));
                    }
                    let dir = place.parent().unwrap_or(&place);
                    let copy = fs::create_dir_all(dir)
                        .and_then(|()| tempfile::NamedTempFile::new_in(dir))
                        .at(dir)?;
                    fs::copy(&file, &copy).at(dir)?;
                    Ok(copy.persist(&place).map(drop).at(&place)?)
                })
                .await
            }
        }
    }

    fn large_objects(&self) -> Result<&Path> {
        self.repo
            .settings
            .lfs
            .as_deref()
            .ok_or_else(|| bad("this repository does not use Git LFS"))
    }

    /// This machine's copy of a repository, under `copies`. It has no files, and at first no
    /// commit.
    pub async fn copy_of(
        original: &Original,
        like: &ObjectId,
        copies: &Path,
        variables: &Variables,
    ) -> Result<Repo> {
        let root =
            copies.join(Digest::of(format!("{} {}", original.id, like.as_str().len())).short());
        let _turn = files::lock(&root.with_extension("lock")).await?;
        let dir = root.join(".git");
        if !dir.join("HEAD").exists() {
            history::lay_out(&dir, like, None, "")?;
        }
        add_to_boundary(&dir, original.boundary.iter().cloned())?;
        let mut repo = Repo::discover(&root, variables).await?;
        repo.git = repo.git.acting_as(&original.identity);
        repo.settings = Arc::new(Settings {
            signs: false,
            signs_off: false,
            remotes: String::new(),
            normalises: original.normalises,
            lfs: original.has_large_files.then(|| dir.join("lfs/objects")),
            filters: original.filters.clone(),
            promisor: None,
            excludes: original.excludes.clone(),
        });
        Ok(repo)
    }

    /// Of a copy, which several runs share.
    async fn turn(&self) -> Result<File> {
        Ok(files::lock(&self.repo.root().with_extension("lock")).await?)
    }

    /// The commits that a copy was last given, newest first.
    pub async fn seeds(&self) -> Result<Vec<ObjectId>> {
        let seeds = self
            .repo
            .git
            .text(&[
                "for-each-ref",
                "--sort=-committerdate",
                "--format=%(objectname)",
                SEEDS,
            ])
            .await?;
        seeds
            .lines()
            .map(|id| parse_id("for-each-ref", id.as_bytes()))
            .collect()
    }

    /// Takes a bundle from the original into a copy. git drops what no run has needed for two
    /// weeks.
    pub async fn take_seeds(&self, file: &Path) -> Result<()> {
        let _turn = self.turn().await?;
        let refs = read_bundle(&self.repo.git, file, &["index-pack", "--stdin"]).await?;
        self.drop_stale_tags(&refs).await?;
        let old = self
            .seeds()
            .await?
            .into_iter()
            .skip(SEEDS_KEPT - 8)
            .filter(|old| refs.iter().all(|(id, _)| id != old));
        let wanted = refs
            .iter()
            .filter(|(_, name)| name.starts_with(SEEDS) || name.starts_with("refs/tags/"));
        let updates = wanted.map(|(id, name)| format!("update {name}\0{id}\0\0"));
        let orders: String = updates
            .chain(old.map(|id| format!("delete {SEEDS}/{id}\0\0")))
            .collect();
        self.repo
            .git
            .bytes(&["update-ref", "-z", "--stdin"], orders.as_bytes())
            .await?;
        let tidy = [
            "-c",
            "gc.auto=6700",
            "-c",
            "gc.autoDetach=false",
            "gc",
            "--auto",
            "--quiet",
        ];
        self.repo.git.output(&tidy, b"").await.map(drop)
    }

    /// Those that the baseline would have and the original does not, and those whose names are in
    /// the way of its own.
    async fn drop_stale_tags(&self, refs: &[(ObjectId, String)]) -> Result<()> {
        let Some((baseline, _)) = refs.first() else {
            return Ok(());
        };
        let list = async |only: &str| {
            self.repo
                .git
                .text(&["for-each-ref", only, "--format=%(refname)", "refs/tags"])
                .await
        };
        let all = list("--sort=refname").await?;
        let merged = list(&format!("--merged={baseline}")).await?;
        let given: BTreeSet<&Path> = refs.iter().map(|(_, name)| Path::new(name)).collect();
        let is_in_the_way = |name: &&str| {
            let mut after = given.range(Path::new(name)..);
            let name = Path::new(name);
            name.ancestors().any(|above| given.contains(above))
                || after.next().is_some_and(|next| next.starts_with(name))
        };
        let stale = merged
            .lines()
            .chain(all.lines().filter(is_in_the_way))
            .filter(|name| !given.contains(Path::new(name)));
        let orders: String = BTreeSet::from_iter(stale)
            .iter()
            .map(|name| format!("delete {name}\0\0"))
            .collect();
        if orders.is_empty() {
            Ok(())
        } else {
            self.repo
                .git
                .bytes(&["update-ref", "-z", "--stdin"], orders.as_bytes())
                .await
                .map(drop)
        }
    }

    /// What a copy has made on top of the commits that it was given.
    pub async fn write_work(
        &self,
        commit: &ObjectId,
        branch: &str,
        given: &[ObjectId],
        file: &Path,
    ) -> Result<()> {
        write_bundle(
            &self.repo.git,
            file,
            &format!("{commit} refs/heads/{branch}\n"),
            given,
            None,
        )
        .await
    }
}
