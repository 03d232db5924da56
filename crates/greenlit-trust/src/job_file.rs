//! A job as it is on disk: the document, and the hidden files beside it.

use std::path::{Path, PathBuf};

use greenlit_core::job::{Job, Kind, guards};
use greenlit_core::project::Plan;
use greenlit_core::record::Request;
use greenlit_core::{job, text};
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_fs::files::read_at_most;
use greenlit_gate::Hidden;
use greenlit_git::Repo;

/// Shorter content, such as `4` or an empty `__init__.py`, is in many repositories by chance.
const TELLING_BYTES: usize = 24;

pub struct JobFile {
    pub path: PathBuf,
    pub job: Job,
    pub hidden: Hidden,
}

impl JobFile {
    pub fn load(path: &Path) -> Result<Self> {
        Self::load_with(path, Job::parse)
    }

    /// For `gate`, which needs no more than a close.
    pub fn load_close(path: &Path) -> Result<Self> {
        Self::load_with(path, Job::parse_close)
    }

    fn load_with(
        path: &Path,
        parse: fn(&[u8]) -> std::result::Result<Job, job::InvalidJob>,
    ) -> Result<Self> {
        let bytes = read_at_most(path, job::MAX_BYTES + 1).map_err(Error::UnreadableJob)?;
        let job = parse(&bytes).map_err(|invalid| match Plan::parse(&bytes) {
            Ok(_) => Error::refused(
                format!("{} is a project's plan, and not a job", path.display()),
                format!("greenlit project check {}", text::quoted(path)),
            ),
            Err(_) => Error::InvalidJob {
                file: path.to_owned(),
                invalid,
            },
        })?;
        Ok(Self {
            hidden: hidden_beside(path, &job)?,
            path: path.to_owned(),
            job,
        })
    }

    /// Each guard must match a file of HEAD. A run looks again, at its own baseline.
    pub async fn check_guards(&self, repo: &Repo) -> Result<()> {
        // A folder that is too large to run in is told so when it is run.
        let Ok(contents) = repo.contents().await else {
            return Ok(());
        };
        let files: Vec<&Path> = contents.files.iter().map(PathBuf::as_path).collect();
        guards::unmatched(&self.job, &files).map_or(Ok(()), |why| {
            Err(Error::refused(why, "correct it in the job, or remove it"))
        })
    }

    /// A worker has the repository's history and whatever is carried, so a file that is in either
    /// is not hidden.
    pub async fn check_hidden(&self, repo: &Repo) -> Result<()> {
        for (index, folder) in self.hidden.folders() {
            let exposed = |path: &Path, how: &str| {
                Err(Error::Hidden(format!(
                    "{} is not hidden: {how}",
                    path.display()
                )))
            };
            let mut carried = self
                .job
                .carry
                .iter()
                .filter_map(|path| repo.root().join(path).canonicalize().ok());
            if carried.any(|carried| {
                folder.path.starts_with(&carried) || carried.starts_with(&folder.path)
            }) {
                return exposed(&folder.path, "`carry` copies it into the workspace");
            }
            if let Ok(inside) = folder.path.strip_prefix(repo.root())
                && (inside == Path::new("") || repo.history_has_path(inside).await?)
            {
                return exposed(
                    &folder.path,
                    "it is in git history; move it out of the repository, and change its files",
                );
            }
            // An input alone gives nothing away.
            let groups: Vec<Vec<&Path>> = match self.job.close[index].kind {
                Kind::Cases(_) => folder
                    .cases()
                    .unwrap_or_default()
                    .into_iter()
                    .map(Vec::from)
                    .collect(),
                _ => folder
                    .files
                    .keys()
                    .map(|path| vec![path.as_path()])
                    .collect(),
            };
            let paths: Vec<PathBuf> = groups
                .iter()
                .flatten()
                .map(|path| folder.path.join(path))
                .collect();
            let mut known = repo.history_has_content(&paths).await?.into_iter();
            for group in groups {
                let in_history = known
                    .by_ref()
                    .take(group.len())
                    .filter(|known| *known)
                    .count()
                    == group.len();
                if in_history
                    && group
                        .iter()
                        .map(|path| folder.files[*path].content.len())
                        .sum::<usize>()
                        >= TELLING_BYTES
                {
                    return exposed(
                        &folder.path.join(group[0]),
                        "the same content is in git history; remove it, or change it",
                    );
                }
            }
        }
        Ok(())
    }
}

/// One name for a file, however its folder was reached.
pub fn place(file: &Path) -> Result<PathBuf> {
    let file = std::path::absolute(file).at(file)?;
    let folder = file.parent().unwrap_or(&file).canonicalize().at(&file)?;
    Ok(folder.join(file.file_name().unwrap_or_default()))
}

/// What must stay out of a snapshot, because a worker gets all that is in it.
pub fn apart(repo: &Repo, job: &Job, hidden: &Hidden) -> Vec<PathBuf> {
    let carried = job.carry.iter().map(|path| repo.root().join(path));
    carried
        .chain(hidden.folders().map(|(_, folder)| folder.path.clone()))
        .collect()
}

pub fn hidden_beside(file: &Path, job: &Job) -> Result<Hidden> {
    let file = std::path::absolute(file).at(file)?;
    Hidden::load(job, file.parent().unwrap_or(&file)).map_err(Error::Hidden)
}

/// The hidden files that a run was signed with, from beside its job file.
pub fn hidden_of(request: &Request) -> Result<Hidden> {
    let hidden = request
        .job_file
        .as_ref()
        .map_or(Ok(Hidden::default()), |file| {
            hidden_beside(file, &request.job)
        })?;
    match hidden.hashes() == request.hidden {
        true => Ok(hidden),
        false => Err(Error::refused(
            format!(
                "the hidden files of run {} are not here, or have changed",
                request.run
            ),
            "put them back as they were; `verify` can be told where they are with --job",
        )),
    }
}
