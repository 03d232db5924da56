//! What stops a command before, or outside, a run.

use std::path::PathBuf;

use greenlit_core::job::InvalidJob;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Judgement;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the job: {0}")]
    UnreadableJob(greenlit_git::Error),
    #[error("{} is not a valid job\n{invalid}", file.display())]
    InvalidJob { file: PathBuf, invalid: InvalidJob },
    #[error("this version cannot enforce {}, so it will not run the job", .0.join(" or "))]
    Unsupported(Vec<String>),
    #[error("{why}")]
    Unapproved { why: String, file: Option<PathBuf> },
    #[error("greenlit has no price for the model `{0}`, so it could not keep to the budget")]
    Unpriced(String),
    #[error("{what}")]
    Refused { what: String, remedy: String },
    #[error("{0}")]
    Hidden(String),
    #[error("the receipt is not valid: {0}")]
    BadReceipt(String),
    /// The gate was asked again, and said no.
    #[error("{what}")]
    Red { what: String, judgement: Box<Judgement> },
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
    #[error("the index of runs failed: {0}")]
    Index(#[from] rusqlite::Error),
    #[error("{} is damaged: {why}", file.display())]
    Damaged { file: PathBuf, why: String },
    #[error("{} has format version {version}, which is newer than this greenlit", file.display())]
    Newer { file: PathBuf, version: u64 },
}

impl Error {
    pub fn refused(what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Refused { what: what.into(), remedy: remedy.into() }
    }

    /// The outcome, where this is one of the named ways in which a job does not start.
    pub fn outcome(&self) -> Option<Outcome> {
        match self {
            Self::UnreadableJob(_) | Self::InvalidJob { .. } | Self::Hidden(_) | Self::Unsupported(_) => {
                Some(Outcome::JobRed)
            }
            Self::Unapproved { .. } => Some(Outcome::UnapprovedSpec),
            Self::Unpriced(_) => Some(Outcome::PricingRed),
            Self::Worker(_) => Some(Outcome::ProviderRed),
            Self::Sandbox(_) | Self::Network(_) | Self::Git(greenlit_git::Error::Carry { .. }) => {
                Some(Outcome::SetupRed)
            }
            Self::Stopped { outcome, .. } => Some(*outcome),
            _ => None,
        }
    }
}
