//! Judging a commit that was made elsewhere, or a checkout's files, against a base. There is no worker, journal or
//! receipt.

use std::path::{Component, Path, PathBuf};

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::job::Job;
use greenlit_core::money::Spend;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Enforcement, Judgement, Request, StageRecord, StageStatus};
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_gate::Hidden;
use greenlit_git::Repo;
use greenlit_store::{Owner, Profile, config, records};
use greenlit_trust::job_file::hidden_beside;
use greenlit_trust::{JobFile, admission, grants};

use crate::controls::Controls;
use crate::question::GateAnswer;
use crate::{host, local_gate};

pub const WORKFLOW: &str = ".github/workflows/greenlit.yml";
const USUAL_BASES: [&str; 5] = [
    "origin/HEAD",
    "origin/main",
    "origin/master",
    "main",
    "master",
];
const DEEPEN: &str = "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`";
const LONGEST_REVIEW: usize = 200_000;

/// What is judged, and against what.
pub struct Span {
    pub commit: ObjectId,
    /// The base as it was named, and its newest commit, which has the job.
    pub base: (String, ObjectId),
    /// The commit that the two have in common.
    pub baseline: ObjectId,
    /// The commit is only a snapshot of the checkout.
    pub is_of_files: bool,
    pub notes: Vec<String>,
}

pub enum Close {
    File(PathBuf),
    Proposed(Box<Job>),
}

#[derive(Default)]
pub struct Leave {
    /// Who has allowed this commit's changes to protected files. An empty name stands for the user.
    pub approved_by: Option<String>,
    /// Gives the job what it names, as a signature would.
    pub grant: bool,
}

pub struct Ruling {
    pub job: Job,
    pub commit: ObjectId,
    pub is_of_files: bool,
    /// The base as it was named, and the commit that it has in common with `commit`.
    pub base: (String, ObjectId),
    pub judgement: Judgement,
    /// All the commit's files, for finding the ones that the evidence names.
    pub files: Vec<PathBuf>,
    pub sandbox: Enforcement,
    pub notes: Vec<String>,
    pub logs: PathBuf,
}

impl Ruling {
    pub fn outcome(&self) -> Outcome {
        match &self.judgement {
            judgement if judgement.is_green() => Outcome::Green,
            judgement if judgement.review.is_some() || judgement.inconclusive => {
                Outcome::NeedsReview
            }
            _ => Outcome::Red,
        }
    }
}

impl Span {
    pub async fn of_commit(
        profile: &Profile,
        repo: &Repo,
        rev: &str,
        given: Option<&str>,
    ) -> Result<Self> {
        let commit = resolve(repo, rev).await?;
        let none = || {
            missing(
                repo,
                "there is no `main` or `master` to compare with".into(),
                "name the branch with --base",
            )
        };
        let mut span = Self::between(
            repo,
            (rev, commit),
            base(profile, repo, given).await?.ok_or_else(none)?,
        )
        .await?;
        if repo.resolve("HEAD").await?.as_ref() == Some(&span.commit) {
            let unsaved = repo.uncommitted().paths(&[]).await.unwrap_or_default().0;
            let note = |names| {
                format!(
                    "What you have not committed was left out: {names}. With no commit named, `gate` judges that too."
                )
            };
            span.notes.extend(text::some_paths(&unsaved).map(note));
        }
        Ok(span)
    }

    /// The checkout's files as they are. Where there is no main branch, they are compared with HEAD.
    pub async fn of_files(profile: &Profile, repo: &Repo, given: Option<&str>) -> Result<Self> {
        let head = repo.resolve("HEAD").await?.ok_or_else(|| {
            Error::refused("there is no commit to compare with", "make one first")
        })?;
        let (commit, notes) = snapshot(repo, &head).await?;
        let base = base(profile, repo, given)
            .await?
            .unwrap_or(("HEAD".into(), head));
        Ok(Self {
            is_of_files: true,
            notes,
            ..Self::between(repo, ("HEAD", commit), base).await?
        })
    }

    async fn between(
        repo: &Repo,
        (rev, commit): (&str, ObjectId),
        base: (String, ObjectId),
    ) -> Result<Self> {
        let baseline = repo.merge_base(&base.1, &commit).await?.ok_or_else(|| {
            let what = format!("`{rev}` and `{}` have no commit in common", base.0);
            missing(
                repo,
                what,
                "name the branch that it was made from, with --base",
            )
        })?;
        Ok(Self {
            commit,
            base,
            baseline,
            is_of_files: false,
            notes: Vec::new(),
        })
    }
}

/// A commit of the checkout's files that no ref has, and a note on any that it lacks.
pub async fn snapshot(repo: &Repo, head: &ObjectId) -> Result<(ObjectId, Vec<String>)> {
    let (taken, left_out) = repo.uncommitted().paths(&[]).await?;
    let note = text::some_paths(&left_out).map(|names| {
        format!("These new files are large or look like secrets, and were left out: {names}.")
    });
    Ok((
        repo.uncommitted().snapshot(head, &taken).await?,
        note.into_iter().collect(),
    ))
}

pub async fn judge(
    owner: Owner<'_>,
    repo: &Repo,
    span: Span,
    close: Close,
    leave: Leave,
    controls: Controls<'_>,
) -> Result<Ruling> {
    let profile = owner.profile();
    let mut config = config::read(&profile.home)?;
    let Span {
        commit,
        base: (base, tip),
        baseline,
        is_of_files,
        mut notes,
    } = span;
    let (path, (mut job, in_base)) = match close {
        Close::File(path) => (
            path.clone(),
            read_job(repo, &path, (&base, &tip), &commit).await?,
        ),
        Close::Proposed(job) => (repo.root().join("greenlit.toml"), (*job, None)),
    };
    let is_signed = grants::for_job(&profile.home, repo, &job)
        .ok()
        .flatten()
        .is_some_and(|grant| grant.job.hash() == job.hash());
    let is_granted = leave.grant || is_signed;
    let hidden = match job.close.iter().any(|stage| stage.is_hidden()) {
        false => Hidden::default(),
        true if is_granted || in_base.is_none() => hidden_beside(&path, &job)?,
        true => Err(Error::refused(
            "the job's hidden stages read folders of this machine",
            "add --grant to allow that",
        ))?,
    };
    if !is_granted {
        config.forget_registry_logins(&profile.variables);
        notes.extend(job.revoke().iter().map(|key| {
            format!("The job is not signed here, so its `{key}` was left out. --grant allows it.")
        }));
    }
    let file = JobFile { path, job, hidden };
    file.check_hidden(repo).await?;
    admission::runnable(&file.job)?;
    admission::for_trees_alone(&file.job)?;

    let sandbox = profile.sandbox(controls.backend).await?;
    let commits = (commit.clone(), baseline.clone());
    let backend = sandbox.enforcement().backend;
    let request = Request {
        hidden: file.hidden.hashes(),
        ..Request::new(
            records::new_id(&profile.home)?,
            file.job.clone(),
            repo.root(),
            commits,
            backend,
        )
    };
    let approved_by = match leave.approved_by {
        Some(name) if name.trim().is_empty() => Some(repo.identity().await.to_string()),
        named => named,
    };
    let host = host::open(profile, &request, config, (repo, &sandbox, &file.hidden)).await?;
    let GateAnswer {
        verdict,
        notes: more,
        spend,
        ..
    } = local_gate::judge_alone(profile, &host, &request, approved_by, "gate", controls).await;
    let mut judgement = verdict?;
    notes.extend((spend != Spend::NOTHING).then(|| format!("The judge cost {spend}.")));
    hold_to_the_job(&mut judgement, repo, &request, in_base.as_deref()).await?;
    notes.extend(more);
    notes.extend(
        (commit == baseline)
            .then(|| format!("`{base}` has all of this already, so there is no change to judge.")),
    );
    let files = repo.files(&commit).await?;
    let sandbox = sandbox.enforcement().clone();
    let logs = host.logs;
    Ok(Ruling {
        job: request.job,
        commit,
        is_of_files,
        base: (base, baseline),
        judgement,
        files,
        sandbox,
        notes,
        logs,
    })
}

async fn base(
    profile: &Profile,
    repo: &Repo,
    given: Option<&str>,
) -> Result<Option<(String, ObjectId)>> {
    let of_the_request = profile
        .variables
        .get("GITHUB_BASE_REF")
        .map(|branch| format!("refs/remotes/origin/{branch}"));
    if let Some(name) = given.map(str::to_owned).or(of_the_request) {
        return Ok(Some((
            name.trim_start_matches("refs/remotes/").to_owned(),
            resolve(repo, &name).await?,
        )));
    }
    for name in USUAL_BASES {
        if let Some(tip) = repo.resolve(name).await? {
            return Ok(Some((name.to_owned(), tip)));
        }
    }
    Ok(None)
}

async fn resolve(repo: &Repo, name: &str) -> Result<ObjectId> {
    repo.resolve(name).await?.ok_or_else(|| {
        missing(
            repo,
            format!("there is no commit `{name}` here"),
            "check its name, or fetch it",
        )
    })
}

fn missing(repo: &Repo, what: String, remedy: &str) -> Error {
    match repo.is_shallow() {
        true => Error::refused(
            format!("{what}, and this clone is shallow, so it may lack the history"),
            format!("{DEEPEN}; or else {remedy}"),
        ),
        false => Error::refused(what, remedy),
    }
}

/// The job, and its path in the base. A file that no commit has brought here is the caller's own,
/// and is read as it is.
async fn read_job(
    repo: &Repo,
    path: &Path,
    (base, tip): (&str, &ObjectId),
    commit: &ObjectId,
) -> Result<(Job, Option<PathBuf>)> {
    let parse = |bytes: &[u8], file: PathBuf| {
        Job::parse_close(bytes).map_err(|invalid| Error::InvalidJob { file, invalid })
    };
    if let Some(inner) = inside(repo.root(), path) {
        if repo.files(tip).await?.contains(&inner) {
            let name = inner.to_string_lossy();
            return Ok((
                parse(
                    &repo.read(tip, &name).await?,
                    format!("{base}:{name}").into(),
                )?,
                Some(inner),
            ));
        }
        // The checkout is usually the commit under judgement, and its file system may ignore letter
        // case.
        let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        for other in [Some(commit.clone()), repo.resolve("HEAD").await?]
            .iter()
            .flatten()
        {
            if repo
                .files(other)
                .await?
                .iter()
                .any(|file| lower(&inner).starts_with(lower(file)))
            {
                let what = format!(
                    "{} is not on `{base}`, and a change cannot bring the job that judges it",
                    inner.display()
                );
                return Err(Error::refused(
                    what,
                    "merge and push the job first, name a branch that has it with --base, or name a copy of it outside the repository",
                ));
            }
        }
    }
    Ok((JobFile::load_close(path)?.job, None))
}

/// The path from the root, if it leads into the checkout. Links are followed only on the way there.
pub fn inside(root: &Path, path: &Path) -> Option<PathBuf> {
    let mut at = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = at.pop(),
            part if at.starts_with(root) => at.push(part),
            part => at = at.join(part).canonicalize().at(path).ok()?,
        }
    }
    at.strip_prefix(root).ok().map(Path::to_owned)
}

/// A run keeps such changes out of its candidate. A finished commit can only be shown to a person.
async fn hold_to_the_job(
    judgement: &mut Judgement,
    repo: &Repo,
    request: &Request,
    job_file: Option<&Path>,
) -> Result<()> {
    let why = |path: &Path| match path {
        _ if Some(path) == job_file => Some("the job"),
        _ if path == Path::new(WORKFLOW) => Some("the workflow that runs the gate"),
        _ => (!request.job.write_scope.matches(path)).then_some("outside the write scope"),
    };
    let changed = repo.changed_paths(&request.baseline, &request.seed).await?;
    let refused: Vec<_> = changed
        .iter()
        .filter_map(|path| Some((path.to_string_lossy(), why(path)?)))
        .collect();
    let new = refused
        .iter()
        .map(|(path, _)| path.to_string())
        .filter(|path| !judgement.protected.first.contains(path));
    let new: Vec<String> = new.collect();
    judgement.protected.total += new.len();
    judgement
        .protected
        .first
        .extend(new.iter().take(500).cloned());
    if refused.is_empty() || judgement.approved_by.is_some() {
        return Ok(());
    }
    if judgement.is_green() || judgement.review.is_some() {
        let paths: Vec<&str> = new.iter().take(500).map(String::as_str).collect();
        let patch = if paths.is_empty() {
            String::new()
        } else {
            repo.patch(&request.baseline, &request.seed, &paths).await?
        };
        judgement.review = Some(text::clip(
            &[judgement.review.take(), Some(patch)]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("\n"),
            LONGEST_REVIEW,
        ));
    }
    let evidence: String = refused
        .iter()
        .take(60)
        .map(|(path, why)| format!("CHANGED {} ({why})\n", text::visible_name(path)))
        .collect();
    let stage = StageRecord::new(
        "job",
        StageStatus::Red,
        "has changes that only a person can allow".into(),
    );
    judgement.stages.push(StageRecord {
        failure: Some(Digest::of(&evidence)),
        evidence,
        ..stage
    });
    Ok(())
}
