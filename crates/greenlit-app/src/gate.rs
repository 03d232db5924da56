//! Judging work that no run has made: a commit, or a checkout's files.

use std::path::Path;

use greenlit_author::{propose, usual};
use greenlit_core::job::Job;
use greenlit_error::{Error, Result};
use greenlit_git::{Contents, Repo};
use greenlit_runs::Controls;
use greenlit_runs::commit_gate::{self, Close, Leave, Ruling, Span};
use greenlit_store::{Owner, Profile, repositories};

pub struct Asked<'a> {
    pub job: Option<&'a Path>,
    /// `None` for the files as they are.
    pub rev: Option<&'a str>,
    pub base: Option<&'a str>,
    pub leave: Leave,
}

pub async fn judge(
    owner: Owner<'_>,
    dir: &Path,
    asked: Asked<'_>,
    controls: Controls<'_>,
) -> Result<Ruling> {
    let profile = owner.profile();
    let repo = &repositories::discover(profile, dir).await?;
    let mut span = match asked.rev {
        Some(rev) => Span::of_commit(profile, repo, rev, asked.base).await?,
        None => Span::of_files(profile, repo, asked.base).await?,
    };
    let close = match asked.job {
        Some(file) => Close::File(dir.join(file)),
        None => usual_close(profile, repo, dir, &mut span).await?,
    };
    commit_gate::judge(owner, repo, span, close, asked.leave, controls).await
}

/// The base's nearest `greenlit.toml`, or else what is proposed for the baseline. The work has no say in either.
pub(crate) async fn usual_close(
    profile: &Profile,
    repo: &Repo,
    dir: &Path,
    span: &mut Span,
) -> Result<Close> {
    let (base, tip) = &span.base;
    let files = repo.files(tip).await?;
    let inner = commit_gate::inside(repo.root(), dir).unwrap_or_default();
    if let Some(file) = inner
        .ancestors()
        .map(|folder| folder.join(usual::FILE))
        .find(|file| files.contains(file))
    {
        return Ok(Close::File(repo.root().join(file)));
    }
    let text = propose::propose_close(
        profile,
        repo,
        &Contents::at(repo, &span.baseline).await?,
        dir,
    )
    .await?;
    let job = Job::parse_close(text.as_bytes()).map_err(|invalid| Error::InvalidJob {
        file: "the proposed job".into(),
        invalid,
    })?;
    let checks: Vec<String> = job
        .close
        .iter()
        .map(|stage| format!("`{}`", stage.cmd))
        .collect();
    span.notes.push(format!(
        "`{base}` has no {}, so the checks are {}.",
        usual::FILE,
        checks.join(", ")
    ));
    Ok(Close::Proposed(job.into()))
}
