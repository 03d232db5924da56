//! `gate init`: the workflow file, and a job for it where there is none.

mod pin;

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use greenlit_core::job::{Job, MAX_BYTES};
use greenlit_core::text::indent;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_fs::files::read_at_most;
use greenlit_git::Repo;
use greenlit_runs::commit_gate::{WORKFLOW, inside};
use greenlit_store::Profile;

pub use self::pin::{Pin, Source};
use crate::propose;
use crate::usual::FILE as USUAL_JOB;
use crate::yaml::scalar;

const TEMPLATE: &str = include_str!("gate.yml");
const APPROVAL: &str = include_str!("approval.sh");
/// On a push the job has another name, or it would pass for a gate that had judged that commit.
const NAME: &str = "    name: ${{ github.event_name == 'push' && 'build greenlit' || 'gate' }}\n";
const UNLESS_PUSHED: &str = "        if: github.event_name != 'push'\n";

pub struct Installed {
    /// From the repository's root.
    pub job: PathBuf,
    pub written: Vec<PathBuf>,
    pub pin: Pin,
}

/// Never writes over a file.
pub async fn install(
    profile: &Profile,
    dir: &Path,
    job: Option<&Path>,
    source: Option<Source>,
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
    let pin = match source {
        Some(source) => Pin::of(&repo, source).await?,
        None => Pin::Variables,
    };
    let workflow = text(&repo, &job, &pin, report_only).await?;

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
        pin,
        written: files.into_iter().map(|(path, _)| path).collect(),
    })
}

async fn text(repo: &Repo, job: &Path, pin: &Pin, report_only: bool) -> Result<String> {
    let is_built = !matches!(pin, Pin::Release { .. });
    let if_built = |lines: &str| {
        if is_built {
            lines.to_owned()
        } else {
            String::new()
        }
    };
    let main_line = repo.main_line().await?.unwrap_or_else(|| "main".into());
    let push = format!(
        "  # Only a cache of the default branch is open to every pull request, so greenlit is built there.\n  \
        push:\n    branches: [{}]\n",
        scalar(&main_line)?
    );
    let approval = APPROVAL.split_once('\n').map_or(APPROVAL, |(_, rest)| rest);
    let mut workflow = String::new();
    for line in TEMPLATE.split_inclusive('\n') {
        workflow += &match line.trim_end() {
            "@PUSH@" => if_built(&push),
            "@NAME@" => if_built(NAME),
            "@UNLESS_PUSHED@" => if_built(UNLESS_PUSHED),
            "@INSTALL@" => indent(&pin.steps()?, "      "),
            "@APPROVAL@" => indent(approval, "          "),
            "@CHECKOUT@" => indent(&checkout_options(repo).await?, "          "),
            _ => line
                .replace("@FLAGS@", if report_only { "--report-only " } else { "" })
                .replace("@JOB@", &scalar(&job.to_string_lossy())?),
        };
    }
    Ok(workflow)
}

async fn checkout_options(repo: &Repo) -> Result<String> {
    let contents = repo.contents().await?;
    let has = |name: &str| contents.files.iter().any(|file| file == Path::new(name));
    let uses_lfs = has(".gitattributes")
        && String::from_utf8_lossy(&contents.read(".gitattributes".as_ref()).await?)
            .contains("filter=lfs");
    let options = [
        (has(".gitmodules"), "submodules: recursive\n"),
        (uses_lfs, "lfs: true\n"),
    ];
    let used = options.into_iter().filter(|(is_used, _)| *is_used);
    Ok(used.map(|(_, option)| option).collect())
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
