//! What a person reads before they sign.

use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::Profile;
use greenlit_trust::JobFile;
use schemars::JsonSchema;
use serde::Serialize;

use crate::grant::BeforeSigning;
use crate::grant_summary;

/// What a signature grants.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Terms {
    /// Each a label and its text.
    pub(crate) rows: Vec<(&'static str, String)>,
    pub(crate) warnings: Vec<String>,
    /// From the job of this name that is signed now, which a signature would replace.
    pub(crate) differences: Vec<String>,
}

impl Terms {
    pub async fn of(profile: &Profile, repo: &Repo, file: &JobFile) -> Result<Self> {
        let job = &file.job;
        let BeforeSigning {
            earlier,
            left_behind,
            playbook,
            schedule,
        } = BeforeSigning::of(profile, repo, file).await?;
        let mut warnings = grant_summary::warnings(job);
        warnings.extend(left_behind.map(|paths| {
            format!("The checks will not have your {paths}. `carry` in the job brings it in.")
        }));
        warnings.extend(playbook.map(|(other, _)| {
            format!("The job `{other}` has a like close, and a playbook. `playbookFrom = \"{other}\"` in this job starts with that.")
        }));
        warnings.extend(schedule);
        let mut differences = earlier
            .as_ref()
            .map(|earlier| grant_summary::differences(&earlier.job, job))
            .unwrap_or_default();
        let has_new_files =
            differences.is_empty() && earlier.is_some_and(|earlier| !earlier.is_for(file));
        differences.extend(has_new_files.then(|| "Its hidden files.".into()));
        Ok(Self {
            rows: grant_summary::rows(file, repo.root(), &profile.variables),
            warnings,
            differences,
        })
    }
}
