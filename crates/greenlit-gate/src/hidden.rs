//! The files of `holdout` and `cases` stages. They are read once, so what was verified is what the
//! gate uses.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use greenlit_core::ids::Digest;
use greenlit_core::job::{Job, Kind};
use greenlit_core::record::Defence;

const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = 256 << 20;
/// What an editor, a file manager or a trial run leaves in a folder.
const LITTER: [&str; 4] = [".DS_Store", "Thumbs.db", "__pycache__", ".pytest_cache"];

#[derive(Default)]
pub struct Hidden(BTreeMap<usize, Folder>);

pub struct Folder {
    pub path: PathBuf,
    pub files: BTreeMap<PathBuf, HiddenFile>,
}

pub struct HiddenFile {
    pub content: Vec<u8>,
    pub executable: bool,
}

/// Each folder with its stage's place in the close, from 0.
impl FromIterator<(usize, Folder)> for Hidden {
    fn from_iter<I: IntoIterator<Item = (usize, Folder)>>(folders: I) -> Self {
        Self(folders.into_iter().collect())
    }
}

impl Hidden {
    /// `beside` is the job file's folder. The error says what is wrong, for the person who wrote
    /// the job.
    pub fn load(job: &Job, beside: &Path) -> Result<Self, String> {
        let mut folders = BTreeMap::new();
        for (index, stage) in job.close.iter().enumerate() {
            let Some(written) = stage.hidden_folder() else {
                continue;
            };
            let about = |why: String| {
                format!(
                    "the hidden folder `{written}` of the stage `{}` {why}",
                    stage.name
                )
            };
            let path = beside
                .join(written)
                .canonicalize()
                .map_err(|error| about(format!("cannot be read: {error}")))?;
            let mut folder = Folder {
                path,
                files: BTreeMap::new(),
            };
            let mut room = MOST_BYTES;
            folder.read(Path::new(""), &mut room).map_err(about)?;
            if matches!(stage.kind, Kind::Cases(_)) {
                folder.cases().map_err(about)?;
            } else if folder.files.is_empty() {
                return Err(about("is empty".into()));
            }
            folders.insert(index, folder);
        }
        Ok(Self(folders))
    }

    /// Each folder with its stage's place in the close, from 0.
    pub fn folders(&self) -> impl Iterator<Item = (usize, &Folder)> {
        self.0.iter().map(|(index, folder)| (*index, folder))
    }

    /// Each folder's hash, with its stage's place in the close, from 1.
    pub fn hashes(&self) -> Vec<(usize, Digest)> {
        let line = |(path, file): (&PathBuf, &HiddenFile)| {
            let head = format!(
                "{} {} ",
                Digest::of(&file.content),
                if file.executable { 'x' } else { '-' }
            );
            [head.as_bytes(), path.as_os_str().as_encoded_bytes(), b"\0"].concat()
        };
        self.folders()
            .map(|(index, folder)| {
                (
                    index + 1,
                    Digest::of(folder.files.iter().flat_map(line).collect::<Vec<_>>()),
                )
            })
            .collect()
    }

    /// The files that a stage's `holdout` lays over the tree, and whether each is executable.
    pub(crate) fn holdout(&self, job: &Job, stage: usize) -> BTreeMap<&Path, (&[u8], bool)> {
        let is_laid = job.close[stage].holdout.is_some() && crate::is_on(Defence::Holdout);
        let files = self
            .of(stage)
            .filter(|_| is_laid)
            .into_iter()
            .flat_map(|folder| &folder.files);
        files
            .map(|(path, file)| (path.as_path(), (&file.content[..], file.executable)))
            .collect()
    }

    pub(crate) fn of(&self, stage: usize) -> Option<&Folder> {
        self.0.get(&stage)
    }
}

impl Folder {
    fn read(&mut self, dir: &Path, room: &mut u64) -> Result<(), String> {
        let unreadable = |error: std::io::Error| format!("cannot be read: {error}");
        for entry in fs::read_dir(self.path.join(dir)).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let path = dir.join(entry.file_name());
            let meta = entry.metadata().map_err(unreadable)?;
            if LITTER.iter().any(|name| entry.file_name() == *name)
                || entry.file_name().eq_ignore_ascii_case(".git")
            {
                continue;
            } else if meta.is_dir() {
                self.read(&path, room)?;
            } else if !meta.is_file() {
                return Err(format!(
                    "holds {}, which is not a plain file",
                    path.display()
                ));
            } else if self.files.len() >= MOST_FILES || meta.len() > *room {
                return Err("holds more than 10,000 files or 256 MiB".into());
            } else {
                *room -= meta.len();
                let content = fs::read(entry.path()).map_err(unreadable)?;
                self.files.insert(
                    path,
                    HiddenFile {
                        content,
                        executable: meta.permissions().mode() & 0o100 != 0,
                    },
                );
            }
        }
        Ok(())
    }

    /// The paths of each `NAME.in` and its `NAME.out`.
    pub fn cases<'a>(&'a self) -> Result<Vec<[&'a Path; 2]>, String> {
        let mut pairs: BTreeMap<PathBuf, [Option<&Path>; 2]> = BTreeMap::new();
        for path in self.files.keys() {
            let side = ["in", "out"].iter().position(|side| {
                path.extension()
                    .is_some_and(|found| found.eq_ignore_ascii_case(side))
            });
            if side.is_some_and(|side| {
                pairs.entry(path.with_extension("")).or_default()[side]
                    .replace(path)
                    .is_some()
            }) {
                return Err(format!(
                    "has {} twice, in different letter cases",
                    path.display()
                ));
            }
        }
        let whole = |(name, pair): (PathBuf, [Option<&'a Path>; 2])| match pair {
            [Some(input), Some(output)] => Ok([input, output]),
            [None, _] => Err(format!("has no {}.in", name.display())),
            [_, None] => Err(format!("has no {}.out", name.display())),
        };
        if pairs.is_empty() {
            Err("has no pair of NAME.in and NAME.out".into())
        } else {
            pairs.into_iter().map(whole).collect()
        }
    }
}
