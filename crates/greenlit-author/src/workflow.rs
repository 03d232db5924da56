//! `gate init`: the workflow file, and a job for it where there is none.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use greenlit_core::job::{Job, MAX_BYTES};
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_fs::files::read_at_most;
use greenlit_git::Repo;
use greenlit_runs::commit_gate::{WORKFLOW, inside};
use greenlit_store::Profile;
use serde_json::Value;

use crate::propose;
use crate::usual::FILE as USUAL_JOB;

const TEMPLATE: &str = include_str!("workflow.yml");

pub struct Installed {
    /// From the repository's root.
    pub job: PathBuf,
    pub written: Vec<PathBuf>,
}

/// Never writes over a file.
pub async fn install(
    profile: &Profile,
    dir: &Path,
    job: Option<&Path>,
    source: Option<&str>,
    report_only: bool,
) -> Result<Installed> {
    let repo = Repo::discover(dir, &profile.variables).await?;
    let outside = || {
        Error::refused(
            "the job must be in the repository, where the workflow can read it",
            "name a path inside it",
        )
    };
    let job = job
        .map_or(Some(USUAL_JOB.into()), |job| {
            inside(repo.root(), &dir.join(job))
        })
        .ok_or_else(outside)?;
    if source
        .is_some_and(|source| url::Url::parse(source).is_ok_and(|url| url.password().is_some()))
    {
        return Err(Error::refused(
            "the address holds a password, and the workflow is committed",
            "give it without one",
        ));
    }
    let contents = repo.contents().await?;
    let has = |name: &str| contents.files.iter().any(|file| file == Path::new(name));
    let uses_lfs = has(".gitattributes")
        && String::from_utf8_lossy(&contents.read(".gitattributes".as_ref()).await?)
            .contains("filter=lfs");
    let options = [
        (has(".gitmodules"), "submodules: recursive"),
        (uses_lfs, "lfs: true"),
    ];
    let checkout: String = options
        .iter()
        .filter(|(is_used, _)| *is_used)
        .map(|(_, option)| format!("          {option}\n"))
        .collect();
    let workflow = TEMPLATE
        .replace("@CHECKOUT@", &checkout)
        .replace("@FLAGS@", if report_only { "--report-only " } else { "" })
        .replace(
            "@SOURCE@",
            &source.map_or(Ok("${{ vars.GREENLIT_SOURCE }}".into()), scalar)?,
        )
        .replace(
            "JOB: @JOB@",
            &format!("JOB: {}", scalar(&job.to_string_lossy())?),
        );

    let mut files = vec![(PathBuf::from(WORKFLOW), workflow)];
    match read_at_most(&repo.root().join(&job), MAX_BYTES + 1) {
        Ok(bytes) => {
            _ = Job::parse_close(&bytes).map_err(|invalid| Error::InvalidJob {
                file: job.clone(),
                invalid,
            })?
        }
        Err(_) => files.push((
            job.clone(),
            propose::propose_close(profile, &repo, &repo.contents().await?, dir).await?,
        )),
    }
    for (path, text) in &files {
        create(&repo.root().join(path), text)?;
    }
    Ok(Installed {
        job,
        written: files.into_iter().map(|(path, _)| path).collect(),
    })
}

/// A JSON string is a YAML string too. GitHub evaluates its expressions inside one.
pub(crate) fn scalar(text: &str) -> Result<String> {
    match text.contains("${{") {
        true => Err(Error::refused(
            format!("`{text}` would be read as an expression of the workflow"),
            "take `${{` out of it",
        )),
        false => Ok(Value::from(text).to_string()),
    }
}

fn create(file: &Path, text: &str) -> Result<()> {
    file.parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .at(file)?;
    match File::create_new(file).and_then(|mut new| new.write_all(text.as_bytes())) {
        Err(error)
            if error.kind() == ErrorKind::AlreadyExists
                && std::fs::read(file).is_ok_and(|old| old == text.as_bytes()) =>
        {
            Ok(())
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::refused(
            format!("{} is there already", file.display()),
            "move it away to have a new one written",
        )),
        written => Ok(written.at(file)?),
    }
}
