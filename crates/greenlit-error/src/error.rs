//! What stops a command before, or outside, a run.

use std::path::PathBuf;

use greenlit_core::job::InvalidJob;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Judgement;
use greenlit_core::task::{Code, Refusal};
use greenlit_forge::Error as Forge;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the job: {0}")]
    UnreadableJob(greenlit_fs::Error),
    #[error("{} is not a valid job\n{invalid}", file.display())]
    InvalidJob { file: PathBuf, invalid: InvalidJob },
    #[error("{} is not a valid plan\n{invalid}", file.display())]
    InvalidPlan { file: PathBuf, invalid: InvalidJob },
    #[error("this version cannot enforce {}, so it will not run the job", .0.join(" or "))]
    Unsupported(Vec<String>),
    #[error("{why}")]
    Unapproved { why: String, file: Option<PathBuf> },
    #[error("{why}")]
    UnapprovedPlan { why: String, file: PathBuf },
    #[error("greenlit has no price for the model `{0}`, so it could not keep to the budget")]
    Unpriced(String),
    #[error("greenlit has no price for the judge `{0}`, so it could not keep to the budget")]
    UnpricedJudge(String),
    #[error("the judge misgrades the rubric's own examples, so the job is not signed\n{0}")]
    Misgraded(String),
    #[error("{what}")]
    Refused { what: String, remedy: String },
    /// Temporal, or the owner of a fleet, cannot be used.
    #[error("{what}")]
    Fleet { what: String, remedy: String },
    #[error("{0}")]
    Hidden(String),
    #[error("{}", .0.what)]
    Interview(greenlit_core::interview::Refusal),
    #[error(transparent)]
    Verb(#[from] Refusal),
    #[error(transparent)]
    Forge(Forge),
    #[error("tasks.db failed: {0}")]
    Store(rusqlite::Error),
    #[error("{} {how}. It holds the tasks, projects, playbooks and the schedule", file.display())]
    StoreLost { file: PathBuf, how: Loss },
    #[error("{} {how}. It is only an index of the runs", file.display())]
    IndexLost { file: PathBuf, how: Loss },
    #[error("the receipt is not valid: {0}")]
    BadReceipt(String),
    /// The gate was asked again, and said no.
    #[error("{what}")]
    Red {
        what: String,
        judgement: Box<Judgement>,
    },
    /// The close could not be run again.
    #[error("{reason}")]
    Stopped { outcome: Outcome, reason: String },
    #[error(transparent)]
    Worker(#[from] greenlit_worker::Unavailable),
    #[error(transparent)]
    Sandbox(#[from] greenlit_sandbox::Error),
    #[error(transparent)]
    Git(#[from] greenlit_git::Error),
    #[error(transparent)]
    Network(#[from] greenlit_net::Error),
    #[error("greenlit.db, the index of runs, failed: {0}")]
    Index(#[from] rusqlite::Error),
    #[error("{} is damaged: {why}", file.display())]
    Damaged { file: PathBuf, why: String },
    #[error("{} has format version {version}, which is newer than this greenlit", file.display())]
    Newer { file: PathBuf, version: u64 },
}

impl From<Forge> for Error {
    fn from(error: Forge) -> Self {
        match error {
            Forge::Denied { what, remedy } => Refusal::new(Code::ForgeDenied, what, remedy)
                .lacking(["token"])
                .into(),
            other => Self::Forge(other),
        }
    }
}

impl Error {
    pub fn refused(what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Refused {
            what: what.into(),
            remedy: remedy.into(),
        }
    }

    /// The outcome, where this is one of the named ways in which a job does not start.
    pub fn outcome(&self) -> Option<Outcome> {
        match self {
            Self::UnreadableJob(_)
            | Self::InvalidJob { .. }
            | Self::InvalidPlan { .. }
            | Self::Hidden(_)
            | Self::Misgraded(_)
            | Self::Unsupported(_) => Some(Outcome::JobRed),
            Self::Unapproved { .. } | Self::UnapprovedPlan { .. } => Some(Outcome::UnapprovedSpec),
            Self::Unpriced(_) | Self::UnpricedJudge(_) => Some(Outcome::PricingRed),
            Self::Worker(_) => Some(Outcome::ProviderRed),
            Self::Sandbox(_) | Self::Network(_) | Self::Git(greenlit_git::Error::Carry { .. }) => {
                Some(Outcome::SetupRed)
            }
            Self::Stopped { outcome, .. } => Some(*outcome),
            _ => None,
        }
    }
}

impl From<greenlit_fs::Error> for Error {
    fn from(error: greenlit_fs::Error) -> Self {
        Self::Git(error.into())
    }
}

/// What is wrong with a database.
#[derive(Debug, thiserror::Error)]
pub enum Loss {
    #[error("has gone")]
    Gone,
    #[error("is empty")]
    Empty,
    #[error("is damaged ({0})")]
    Damaged(String),
}
