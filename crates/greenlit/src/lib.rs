//! Give a coding agent a job. Get back a commit that has passed a gate the agent cannot reach.
//!
//! [`run_job`] is the same run that `greenlit run` starts, with a worker and approvals of your own.
//! The run is recorded in the state folder, so `greenlit show`, `accept` and `reject` work on it.
//!
//! ```no_run
//! use greenlit::{Approval, Job, Options, Turn, TurnReport, Worker, async_trait, run_job};
//!
//! struct Formatter;
//!
//! #[async_trait]
//! impl Worker for Formatter {
//!     async fn turn(&self, turn: &Turn<'_>) -> TurnReport {
//!         match turn.exec(&["cargo", "fmt"]).await {
//!             Ok(_) => TurnReport::finished().with_cost_usd(0.0),
//!             Err(stopped) => stopped,
//!         }
//!     }
//! }
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let job = Job::parse(std::fs::read("format.toml")?)?;
//! let approvals = [Approval::new(job.spec_hash(), "release manager")];
//! let report = run_job(&job, &approvals, &Formatter, |event| println!("{}", event.to_json()), Options::new(".")).await?;
//! println!("{}: {:?}", report.outcome(), report.commit());
//! # Ok(())
//! # }
//! ```

mod turn;

use std::path::PathBuf;

pub use async_trait::async_trait;
use greenlit_core::event::Entry;
pub use greenlit_core::outcome::Outcome;
pub use greenlit_core::record::Backend;
use greenlit_runs::launch::NewRun;
use greenlit_runs::{Controls, launch};
use greenlit_sandbox::Variables;
use greenlit_store::{Profile, Summary, repositories};
use tokio_util::sync::CancellationToken;

pub use self::turn::{Turn, TurnReport, Worker};

/// Runs a job from the HEAD of a repository until it has an outcome. It needs a tokio runtime with
/// I/O and time.
///
/// One of `approvals` must be for the job's hash. `worker` takes the place of the job's `provider`.
/// `sink` hears each event once it is in the journal, and should return quickly.
///
/// An error means that no run took place, or that it could not be recorded. A run that is not green
/// is a [`Report`].
pub async fn run_job(
    job: &Job,
    approvals: &[Approval],
    worker: &dyn Worker,
    sink: impl Fn(&Event<'_>) + Send + Sync,
    options: Options,
) -> Result<Report, Error> {
    let profile = Profile::open(options.variables, options.state_dir).map_err(Error)?;
    let repo = &repositories::open(&profile, &options.repo)
        .await
        .map_err(Error)?;
    let vouch = |given: &Approval| {
        Some(greenlit_trust::grants::Approval::vouched(
            given.spec_hash.parse().ok()?,
            given.by.clone(),
        ))
    };
    let approvals = &approvals.iter().filter_map(vouch).collect::<Vec<_>>();
    let new = NewRun {
        repo,
        job: &job.0,
        file: None,
        approvals,
        worker: Some(Box::new(turn::Adapter(worker))),
    };
    let controls = Controls {
        observer: &|entry, _| sink(&Event(entry)),
        halt: &options.halt.0,
        backend: options.backend,
    };
    Ok(Report(
        Box::pin(launch::from_head(&profile, new, controls))
            .await
            .map_err(Error)?
            .summary(),
    ))
}

/// A valid `job-v1` document.
#[derive(Clone, Debug)]
pub struct Job(greenlit_core::job::Job);

impl Job {
    /// Reads TOML or JSON. The error lists every problem, each with its line.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, Error> {
        let invalid = |invalid| {
            Error(greenlit_error::Error::InvalidJob {
                file: "the text".into(),
                invalid,
            })
        };
        greenlit_core::job::Job::parse(text.as_ref())
            .map(Self)
            .map_err(invalid)
    }

    pub fn name(&self) -> &str {
        self.0.name.as_str()
    }

    /// SHA-256 of the document's canonical form, in lowercase hex.
    pub fn spec_hash(&self) -> &str {
        self.0.hash().as_str()
    }
}

/// Your word that someone approved the job with this hash. Keep the hash from when they saw the
/// job.
#[derive(Clone, Debug)]
pub struct Approval {
    spec_hash: String,
    by: String,
}

impl Approval {
    pub fn new(spec_hash: impl Into<String>, by: impl Into<String>) -> Self {
        Self {
            spec_hash: spec_hash.into(),
            by: by.into(),
        }
    }
}

#[derive(Clone)]
pub struct Options {
    repo: PathBuf,
    state_dir: Option<PathBuf>,
    backend: Option<Backend>,
    variables: Variables,
    halt: Halt,
}

impl Options {
    /// For the repository that holds the folder `repo`.
    pub fn new(repo: impl Into<PathBuf>) -> Self {
        let variables = Variables::of_this_process();
        Self {
            repo: repo.into(),
            state_dir: None,
            backend: None,
            variables,
            halt: Halt::default(),
        }
    }

    /// In place of `GREENLIT_HOME` or the platform's state folder.
    #[must_use]
    pub fn state_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self {
            state_dir: Some(dir.into()),
            ..self
        }
    }

    /// In place of the strongest sandbox that works.
    #[must_use]
    pub fn sandbox(self, backend: Backend) -> Self {
        Self {
            backend: Some(backend),
            ..self
        }
    }

    /// In place of this process's environment: `PATH`, `HOME` and the variables that the job names.
    #[must_use]
    pub fn variables(self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self {
            variables: variables.into_iter().collect(),
            ..self
        }
    }

    #[must_use]
    pub fn halt_with(self, halt: &Halt) -> Self {
        Self {
            halt: halt.clone(),
            ..self
        }
    }
}

/// Stops a run from outside. It then ends as [`Outcome::Halted`], with its work so far on its
/// branch.
#[derive(Clone, Debug, Default)]
pub struct Halt(CancellationToken);

impl Halt {
    pub fn halt(&self) {
        self.0.cancel();
    }
}

/// One entry of the run's journal.
#[derive(Debug)]
pub struct Event<'a>(&'a Entry);

impl Event<'_> {
    /// Such as `turn-started`, `judged` or `ended`. Later versions add kinds.
    pub fn kind(&self) -> String {
        serde_json::json!(self.0)["type"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// The entry's line in the journal.
    pub fn to_json(&self) -> String {
        serde_json::json!(self.0).to_string()
    }
}

/// How a run ended.
#[derive(Clone, Debug)]
pub struct Report(Summary);

impl Report {
    /// The id that the commands take.
    pub fn run(&self) -> &str {
        self.0.run.as_str()
    }

    pub fn outcome(&self) -> Outcome {
        self.0.outcome.unwrap_or(Outcome::Halted)
    }

    pub fn reason(&self) -> &str {
        self.0.reason.as_deref().unwrap_or_default()
    }

    /// The commit that passed the gate, if one did.
    pub fn commit(&self) -> Option<&str> {
        self.0.commit.as_ref().map(|commit| commit.as_str())
    }

    /// The branch with the newest work, green or not.
    pub fn branch(&self) -> Option<&str> {
        self.0.branch.as_deref()
    }

    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// `None` unless every turn reported its cost.
    pub fn cost_usd(&self) -> Option<f64> {
        self.0.cost.usd
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(greenlit_error::Error);

impl Error {
    /// Such as [`Outcome::JobRed`] or [`Outcome::UnapprovedSpec`], where the refusal has a name.
    pub fn outcome(&self) -> Option<Outcome> {
        self.0.outcome()
    }
}
