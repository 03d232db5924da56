//! What a person is shown before they sign a job.

use greenlit_core::ids::JobName;
use greenlit_core::{Logged, text};
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_runner::dotenv;
use greenlit_runs::playbook;
use greenlit_store::Profile;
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
}

impl BeforeSigning {
    pub async fn of(profile: &Profile, repo: &Repo, file: &JobFile) -> Result<Self> {
        let left_behind = dotenv::left_behind(&file.job, repo)
            .await
            .or_log("looking for .env files");
        Ok(Self {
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
