//! What a person is shown before they sign a job.

use greenlit_core::ids::JobName;
use greenlit_core::{Logged, text};
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_runner::dotenv;
use greenlit_runs::playbook;
use greenlit_store::{Profile, routines};
use greenlit_trust::JobFile;
use greenlit_trust::grants::{self, Grant};

/// What is known about a job's place that bears on signing it.
pub struct BeforeSigning {
    /// The grant that a signature would replace.
    pub earlier: Option<Grant>,
    /// The checkout's `.env` files that the checks would lack, as a list in words.
    pub left_behind: Option<String>,
    /// Another job with a like close, and the number of its playbook's entries.
    pub playbook: Option<(JobName, usize)>,
    /// What a signature would change on the schedule.
    pub schedule: Option<String>,
}

impl BeforeSigning {
    pub async fn of(profile: &Profile, repo: &Repo, file: &JobFile) -> Result<Self> {
        let left_behind = dotenv::left_behind(&file.job, repo)
            .await
            .or_log("looking for .env files");
        let job = &file.job;
        let routine = routines::of_file(&profile.home, repo, &job.name, &file.path)?;
        let schedule = routine.and_then(|routine| match &job.cadence {
            None if job.issue_label.is_none() => Some("Signing takes it off the schedule.".into()),
            Some(new) if routine.job.document()["cadence"] != job.document()["cadence"] => {
                Some(format!("It is on the schedule, and will then run {new}."))
            }
            _ => None,
        });
        Ok(Self {
            schedule,
            // A grant that cannot be read must not stand in the way of the signature that replaces
            // it.
            earlier: grants::for_job(&profile.home, repo, &file.job)
                .or_log("reading the earlier grant")
                .flatten(),
            left_behind: text::some_paths(&left_behind.unwrap_or_default()),
            playbook: playbook::playbook_on_offer(&profile.home, repo, &file.job)?,
        })
    }
}
