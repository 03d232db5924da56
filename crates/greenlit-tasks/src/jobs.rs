//! A task's job as it is signed now, which need not be as it was when the task was made.

use std::path::Path;
use std::sync::Arc;

use greenlit_core::job::Job;
use greenlit_core::task::Task;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_store::{Profile, Store};
use greenlit_trust::admission::{for_trees_alone, runnable};
use greenlit_trust::grants::Approval;
use greenlit_trust::job_file::hidden_beside;
use greenlit_trust::plan_checks::with_stages;
use greenlit_trust::{JobFile, admission};
use serde_json::Value;

pub struct SignedJobs<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) repo: Repo,
    pub(crate) store: Arc<Store>,
}

impl SignedJobs<'_> {
    pub async fn of_file(&self, file: &Path) -> Result<(JobFile, Approval)> {
        let file = JobFile::load(file).map_err(|error| match error {
            Error::UnreadableJob(_) => Error::refused(
                error.to_string(),
                "name a job file; a task's own must stay at its path until the task is over",
            ),
            other => other,
        })?;
        for_trees_alone(&file.job)?;
        let approval = admission::admit(&self.profile.home, &self.repo, &file).await?;
        Ok((file, approval))
    }

    /// The project's job as it was last signed, with some items' checks.
    pub async fn of_project(&self, id: &str, checks: &[Value]) -> Result<(JobFile, Approval)> {
        let signed = self.store.project(id)?.signed;
        let job = with_stages(&signed.job, checks)?;
        let file = JobFile {
            hidden: hidden_beside(&signed.job_file, &job)?,
            path: signed.job_file.clone(),
            job,
        };
        if file.hidden.hashes() != signed.hidden {
            let why = "the job's hidden files were edited after the plan was signed".into();
            return Err(Error::UnapprovedPlan {
                why,
                file: signed.file,
            });
        }
        runnable(&file.job)?;
        file.check_hidden(&self.repo).await?;
        let approval = Approval {
            spec: file.job.hash().clone(),
            signer: signed.signer.clone(),
            plan: Some(signed.into()),
        };
        Ok((file, approval))
    }

    pub(crate) async fn of_task(&self, task: &Task) -> Result<(JobFile, Approval)> {
        match &task.part {
            Some(part) => self.of_project(&part.project, &part.stages).await,
            None => self.of_file(&task.job_file).await,
        }
    }

    /// Within the task's limits.
    pub(crate) async fn narrowed(&self, task: &Task) -> Result<Job> {
        let mut job = self.of_task(task).await?.0.job;
        task.limits.apply(&mut job);
        Ok(job)
    }
}
