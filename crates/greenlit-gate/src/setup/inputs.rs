//! Telling whether `setup` would make something else of another tree, from what it was seen to
//! open.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use greenlit_core::job::Job;
use greenlit_ecosystem::{manifest, paths, tools};
use greenlit_fs::blocking;
use greenlit_git::{Listing, Opened, Result, Trace, Workspace};
use tokio::sync::OnceCell;

use crate::protect::SetupReach;

/// Tools look for such files by names of their own.
const SETTINGS: [&str; 9] = [
    "json",
    "jsonc",
    "toml",
    "yaml",
    "yml",
    "ini",
    "cfg",
    "in",
    "properties",
];

/// What one run of `setup` took from a tree.
pub struct Inputs {
    files: Listing,
    opened: Option<Opened>,
    asked_git: bool,
    reach: SetupReach,
    /// The words of its commands, and of the files that it opened.
    words: OnceCell<HashSet<String>>,
    /// Each path that a quoted text in one of the manifests that it opened could mean.
    in_manifests: OnceCell<HashSet<PathBuf>>,
}

impl Inputs {
    pub async fn of(
        job: &Job,
        workspace: &Workspace,
        files: &Listing,
        trace: &Trace,
    ) -> Result<Self> {
        Ok(Self {
            files: files.clone(),
            opened: trace.opened.clone(),
            asked_git: trace.asked_git,
            reach: SetupReach::of(job, workspace, files).await?,
            words: OnceCell::new(),
            in_manifests: OnceCell::new(),
        })
    }

    /// A build that finds its result in a cache does not open its sources, so what it opened says
    /// nothing.
    pub fn allow_for_caches(&mut self) {
        self.opened = self
            .opened
            .take()
            .filter(|opened| self.only_installs(opened));
    }

    /// The paths in which another tree differs, and on which the result may depend.
    pub async fn changed_in(&self, workspace: &Workspace, other: &Listing) -> Result<Vec<PathBuf>> {
        let changed = other.changed_from(&self.files);
        let Some(opened) = &self.opened else {
            return Ok(changed.into_iter().map(Path::to_owned).collect());
        };
        let only_installs = self.only_installs(opened);
        let read_in: BTreeSet<&Path> = opened.files().filter_map(Path::parent).collect();
        let mut inputs = Vec::new();
        for path in changed {
            let entries = [self.files.get(path), other.get(path)];
            let is_read = opened.has_file(path) || (self.asked_git && !only_installs);
            let steers = path.ends_with(".gitattributes")
                || entries.iter().flatten().any(|entry| !entry.is_file());
            let matters = match entries {
                _ if is_read || steers => true,
                // make and `test -s` look at a file without opening it. An installer's build opens
                // what it needs.
                [Some(_), Some(_)] => {
                    let is_listed = path
                        .parent()
                        .is_some_and(|folder| opened.has_folder(folder));
                    !self.has_only_installers()
                        && (is_listed || self.names(workspace, opened, path).await?)
                }
                _ if self.reach.config.is_match(path) => true,
                _ if only_installs && self.is_a_program(workspace, opened, path).await? => true,
                _ => {
                    let entry = outermost_difference(path, &self.files, other);
                    let folder = entry.parent().unwrap_or(entry);
                    match only_installs {
                        true => {
                            opened.has_folder(folder)
                                && is_installed(path, folder, opened, &read_in)
                        }
                        false => {
                            opened.has_folder(folder)
                                || (read_in.contains(folder) && is_looked_up(entry, opened))
                                || self.names(workspace, opened, entry).await?
                        }
                    }
                }
            };
            inputs.extend(matters.then(|| path.to_owned()));
        }
        Ok(inputs)
    }

    fn has_only_installers(&self) -> bool {
        let mut commands = self
            .reach
            .commands
            .split(['&', '|', ';', '\n'])
            .map(str::trim);
        commands.all(|command| command.is_empty() || tools::only_installs(command))
    }

    fn only_installs(&self, opened: &Opened) -> bool {
        self.has_only_installers() && !opened.files().any(paths::is_build_hook)
    }

    /// Whether a manifest that it read names this path, as `bin` does a program, which is linked
    /// only if it is there.
    async fn is_a_program(
        &self,
        workspace: &Workspace,
        opened: &Opened,
        path: &Path,
    ) -> Result<bool> {
        let collect = async {
            let is_manifest =
                |file: &&Path| manifest::of(file).is_some() && !manifest::is_lock_file(file);
            let manifests: Vec<&Path> = opened.files().filter(is_manifest).collect();
            let texts = workspace.read(&self.files, &manifests).await?;
            let mut named = HashSet::new();
            for (manifest, text) in manifests.into_iter().zip(texts) {
                let folder = manifest.parent().unwrap_or(manifest);
                let text = String::from_utf8_lossy(text.as_deref().unwrap_or_default());
                named.extend(
                    text.split(['"', '\''])
                        .map(|quoted| folder.join(quoted.trim_start_matches("./"))),
                );
            }
            Ok::<_, greenlit_git::Error>(named)
        };
        Ok(self
            .in_manifests
            .get_or_try_init(|| collect)
            .await?
            .contains(path))
    }

    /// Whether it could have asked for this file or folder by name, as `test -e` does.
    async fn names(&self, workspace: &Workspace, opened: &Opened, path: &Path) -> Result<bool> {
        let collect = async {
            let paths: Vec<&Path> = opened
                .files()
                .filter(|path| !manifest::is_lock_file(path))
                .collect();
            let mut all: HashSet<String> = words(&self.reach.commands).map(str::to_owned).collect();
            for some in paths.chunks(200) {
                let texts = workspace.read(&self.files, some).await?;
                all = blocking(move || {
                    for text in texts.into_iter().flatten() {
                        all.extend(words(&String::from_utf8_lossy(&text)).map(str::to_owned));
                    }
                    all
                })
                .await;
            }
            Ok::<_, greenlit_git::Error>(all)
        };
        let known = self.words.get_or_try_init(|| collect).await?;
        Ok(stem(path).is_none_or(|stem| known.contains(&stem)))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// The first word of its name.
fn stem(path: &Path) -> Option<String> {
    words(&path.file_name()?.to_string_lossy())
        .next()
        .map(str::to_owned)
}

/// The path itself, or the outermost folder above it that only one of the trees has.
fn outermost_difference<'a>(path: &'a Path, one: &Listing, other: &Listing) -> &'a Path {
    let is_in_both = |dir: &Path| {
        [one, other]
            .iter()
            .all(|files| files.under(dir).next().is_some())
    };
    let above = path
        .ancestors()
        .skip(1)
        .take_while(|dir| !dir.as_os_str().is_empty() && !is_in_both(dir));
    above.last().unwrap_or(path)
}

/// Whether a tool that read files in this one's folder would try it too: as settings, or in place
/// of one of those.
fn is_looked_up(path: &Path, opened: &Opened) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || name.contains(".config.")
        || path
            .extension()
            .is_some_and(|extension| SETTINGS.iter().any(|known| extension == *known))
        || opened
            .files()
            .any(|read| read.parent() == path.parent() && stem(read) == stem(path))
}

/// Whether an installer that listed `folder` would copy this path, or link to it as a package of
/// its own.
fn is_installed(path: &Path, folder: &Path, opened: &Opened, read_in: &BTreeSet<&Path>) -> bool {
    let is_linked = greenlit_ecosystem::ALL
        .iter()
        .any(|entry| (entry.packages.links_to)(path, folder, opened));
    let has_manifest = opened
        .files()
        .any(|read| read.parent() == Some(folder) && manifest::of(read).is_some());
    let is_alike = |read: &Path| {
        read.parent() == Some(folder)
            && read.extension() == path.extension()
            && manifest::of(read).is_none()
    };
    (is_linked && !paths::is_test_code(path))
        || (read_in.contains(folder) && !has_manifest)
        || opened.files().any(is_alike)
}
