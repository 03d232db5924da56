//! Adding a run's unstable tests to its job's `quarantine`, which takes a person's signature.

use greenlit_core::door::Verb;
use greenlit_core::event::Event;
use greenlit_core::ids::RunId;
use greenlit_core::job::{self, Job};
use greenlit_git::{At, Repo, files};

use crate::signing::Grant;
use crate::{Engine, Error, JobFile, Result, Run};

impl Engine {
    /// `sign` shows the changed job and signs it, or refuses. The job's file is written only after that. A run that
    /// lacked only this no longer has an outcome, and can be resumed.
    pub async fn quarantine(
        &self,
        id: &RunId,
        sign: impl AsyncFnOnce(&Repo, &JobFile) -> Result<Grant>,
    ) -> Result<Run> {
        let mut held = self.hold(id, Verb::Quarantine).await?;
        let state = &held.run.state;
        let (repo, file, _) = self.signed_again(&state.request).await?;
        // Another run of the job may have been given its quarantine first.
        let is_the_runs = state.request.task.is_none()
            && without_quarantine(&file.job) == without_quarantine(&state.request.job);
        let tests = file
            .job
            .quarantine
            .iter()
            .chain(state.unstable())
            .cloned()
            .collect();

        let (path, bytes) = (
            file.path.canonicalize().at(&file.path)?,
            std::fs::read(&file.path).at(&file.path)?,
        );
        let changed = || Error::refused("the job's file changed while it was read", "try again");
        let text = job::with_quarantine(&encoding_rs::UTF_8.decode(&bytes).0, &tests)
            .ok_or_else(changed)?;
        let job = Job::parse(text.as_bytes()).map_err(|invalid| Error::InvalidJob {
            file: path.clone(),
            invalid,
        })?;
        let file = JobFile { job, ..file };
        let (grant, mode) = (
            sign(&repo, &file).await?,
            path.metadata().at(&path)?.permissions(),
        );
        files::write_whole(&path, text.as_bytes())?;
        std::fs::set_permissions(&path, mode).at(&path)?;

        if state.awaits_quarantine() && is_the_runs && file.hidden.hashes() == state.request.hidden
        {
            held.record(
                Event::Quarantined {
                    job: file.job.into(),
                    signer: grant.signer,
                },
                &|_, _| {},
            )?;
        }
        Ok(Run::of(held.run.state, false))
    }
}

fn without_quarantine(job: &Job) -> serde_json::Value {
    let mut document = job.document().clone();
    document
        .as_object_mut()
        .and_then(|keys| keys.remove("quarantine"));
    document
}
