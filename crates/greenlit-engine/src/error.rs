//! What stops a command before, or outside, a run.

use std::path::PathBuf;

use greenlit_core::job::InvalidJob;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Judgement;
use greenlit_core::task::{Code, Refusal};
use greenlit_forge::Error as Forge;
use greenlit_git::Error as Git;

use greenlit_core::money::Spend;
use serde_json::{Value, json};

use crate::run::Stop;
use crate::{Cost, quoted};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the job: {0}")]
    UnreadableJob(greenlit_git::Error),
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
    Interview(crate::interview::Refusal),
    #[error(transparent)]
    Verb(#[from] Refusal),
    #[error(transparent)]
    Forge(Forge),
    #[error("tasks.db failed: {0}")]
    Store(rusqlite::Error),
    #[error("{} {how}. It holds the tasks, projects, playbooks and the schedule", file.display())]
    StoreLost { file: PathBuf, how: String },
    #[error("{} {how}. It is only an index of the runs", file.display())]
    IndexLost { file: PathBuf, how: String },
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

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        let (outcome, reason) = stop.into_ending();
        Self::Stopped { outcome, reason }
    }
}

impl Error {
    /// The kind's name, and the exit status that goes with it.
    pub fn class(&self) -> (&'static str, u8) {
        match (self, self.outcome()) {
            (_, Some(outcome)) => (outcome.name(), outcome.exit_code()),
            (Self::Red { .. }, _) => ("red", 1),
            (Self::StoreLost { .. }, _) => ("store-lost", 3),
            _ if self.is_locked_out() => ("store-locked", 3),
            (Self::Interview(refusal), _) => (refusal.kind.name(), 2),
            (Self::BadReceipt(_), _) => ("bad-receipt", 1),
            (
                Self::Refused { .. }
                | Self::Verb(_)
                | Self::Git(Git::NotARepository { .. } | Git::TooLarge(_) | Git::InTheWay(_))
                | Self::Git(Git::Moved(_) | Git::Unfinished { .. } | Git::Blocked { .. }),
                _,
            ) => ("refused", 2),
            _ => ("failed", 3),
        }
    }

    fn is_locked_out(&self) -> bool {
        matches!(self, Self::Store(error) | Self::Index(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy))
    }

    /// As `--json` and the API give it.
    pub fn to_json(&self) -> Value {
        let mut json = json!({ "error": self.class().0, "message": self.to_string(), "remediate": self.remedy() });
        if let Some(outcome) = self.outcome() {
            let no_run = json!({ "run": null, "outcome": outcome, "commit": null, "attempts": 0, "cost": Cost::from(Spend::NOTHING) });
            json = crate::task::joined(json, no_run);
        }
        match self {
            Self::InvalidJob { invalid, .. } | Self::InvalidPlan { invalid, .. } => {
                let problems = invalid
                    .lines()
                    .map(|(line, problem)| json!({ "line": line, "message": problem.message }));
                json["problems"] = problems.collect();
            }
            Self::Red { judgement, .. } => json["stages"] = json!(judgement.stages),
            Self::Interview(refusal) => json["options"] = json!(refusal.options),
            Self::BadReceipt(_) => json["verified"] = false.into(),
            _ => {}
        }
        json
    }

    pub fn refused(what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Refused {
            what: what.into(),
            remedy: remedy.into(),
        }
    }

    pub fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::Fleet { remedy, .. } if remedy.is_empty() => return None,
            Self::Refused { remedy, .. } | Self::Fleet { remedy, .. } => remedy.clone(),
            Self::Verb(refusal) => refusal.remediate.clone(),
            Self::Interview(refusal) => refusal.options.join("; or "),
            Self::Forge(Forge::Unavailable { .. }) => "try again later; nothing is lost".into(),
            Self::StoreLost { .. } => "put greenlit's own backup in its place: greenlit restore".into(),
            Self::IndexLost { .. } => "have it rebuilt: greenlit restore".into(),
            Self::Damaged { .. } => "put that file back from a copy of your own, or move it away to go on without it".into(),
            _ if self.is_locked_out() => "close the program that has the state folder's database open, and try again".into(),
            Self::Store(_) => "check the disk that the state folder is on; `greenlit doctor` looks for damage".into(),
            Self::UnreadableJob(_) => "check the path, or write a job: greenlit init".into(),
            Self::Worker(unavailable) => unavailable.remedy.clone(),
            Self::Unapproved { file: Some(file), .. } => format!("read it and sign it: greenlit sign {}", quoted(file)),
            Self::UnapprovedPlan { file, .. } => format!("read it and sign it: greenlit project sign {}", quoted(file)),
            Self::Unpriced(_) => "give the job `price = { input = 3, output = 15 }` (with a goal, --price 3,15), in dollars per million tokens; 0 for a local model".into(),
            Self::UnpricedJudge(_) => "give `judge` a `price = { input = 1, output = 5 }`, in dollars per million tokens; 0 for a local model".into(),
            Self::Misgraded(_) => "sharpen a criterion's `ask` or rule, correct the example, or choose a stronger judge".into(),
            Self::Unsupported(_) => "take that out of the job, and sign it again".into(),
            Self::Red { .. } => "nothing was changed; run the job again from where the branch is now".into(),
            Self::Sandbox(_) => "`greenlit doctor` says what this machine can enforce".into(),
            Self::Git(Git::NoGit) => "install git".into(),
            Self::Git(Git::NotARepository { .. }) => "run this in the project's git repository; a plain folder has runs, but no tasks, pull requests or `gate`".into(),
            Self::Git(Git::TooLarge(_)) => "name what is not needed in a .gitignore, or commit the files to git".into(),
            Self::Git(Git::InTheWay(_)) => "move it away, and try again".into(),
            Self::Git(Git::Moved(_)) => "try again".into(),
            Self::Git(Git::Unfinished { operation, .. }) => format!("end it with {}, and try again", operation.ways_out()),
            Self::Git(Git::Blocked { by, .. }) => format!("rename {by}, and try again"),
            Self::Git(Git::Unfetched(_)) => "check that `git fetch` works here without asking for a password".into(),
            Self::Index(_) => "check the disk; if the file is damaged, have it rebuilt: greenlit restore".into(),
            Self::Newer { .. } => "upgrade greenlit".into(),
            _ => return None,
        })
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
