//! What must hold before a job may run.

use greenlit_core::job::Job;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_store::Home;

use crate::grants;
use crate::grants::Approval;
use crate::job_file::JobFile;

pub async fn admit(home: &Home, repo: &Repo, file: &JobFile) -> Result<Approval> {
    let approval = grants::verify(home, repo, file)?;
    runnable(&file.job)?;
    file.check_hidden(repo).await?;
    Ok(approval)
}

pub fn runnable(job: &Job) -> Result<()> {
    if job.unsupported.is_empty() {
        Ok(())
    } else {
        Err(Error::Unsupported(job.unsupported.clone()))
    }
}

pub fn for_trees_alone(job: &Job) -> Result<()> {
    match job.stands_alone() {
        true => Err(Error::refused(
            "a job with a `record`, or with tools that have effects, can only be run on its own",
            "use `greenlit run`",
        )),
        false => Ok(()),
    }
}

/// The first of these that is for the job.
pub fn approval_for<'a>(job: &Job, approvals: &'a [Approval]) -> Result<&'a Approval> {
    let found = approvals.iter().find(|approval| approval.covers(job));
    found.ok_or_else(|| Error::Unapproved {
        why: "no approval is for this job's hash".into(),
        file: None,
    })
}
