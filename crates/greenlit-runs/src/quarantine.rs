//! Adding a run's unstable tests to its job's `quarantine`, which takes a person's signature.

use greenlit_core::door::Verb;
use greenlit_core::event::Event;
use greenlit_core::ids::RunId;
use greenlit_core::job;
use greenlit_core::job::Job;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use greenlit_store::{Owner, Run};
use greenlit_trust::JobFile;
use greenlit_trust::grants::Grant;

use crate::{locking, resume};

/// `sign` shows the changed job and signs it, or refuses. The job's file is written only after
/// that. A run that lacked only this no longer has an outcome, and can be resumed.
pub async fn quarantine(
    owner: Owner<'_>,
    id: &RunId,
    sign: impl AsyncFnOnce(&Repo, &JobFile) -> Result<Grant>,
) -> Result<Run> {
    let profile = owner.profile();
    let mut locked = locking::hold(owner, id, Verb::Quarantine).await?;
    let state = &locked.run.state;
    let (repo, file, _) = resume::signed_again(profile, &state.request).await?;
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

    let path = file.path.canonicalize().at(&file.path)?;
    let bytes = std::fs::read(&file.path).at(&file.path)?;
    let changed = || Error::refused("the job's file changed while it was read", "try again");
    let text =
        job::with_quarantine(&encoding_rs::UTF_8.decode(&bytes).0, &tests).ok_or_else(changed)?;
    let job = Job::parse(text.as_bytes()).map_err(|invalid| Error::InvalidJob {
        file: path.clone(),
        invalid,
    })?;
    let file = JobFile { job, ..file };
    let grant = sign(&repo, &file).await?;
    let mode = path.metadata().at(&path)?.permissions();
    files::write_whole(&path, text.as_bytes())?;
    std::fs::set_permissions(&path, mode).at(&path)?;

    if state.awaits_quarantine() && is_the_runs && file.hidden.hashes() == state.request.hidden {
        locked.record(
            Event::Quarantined {
                job: file.job.into(),
                signer: grant.signer,
            },
            &|_, _| {},
        )?;
    }
    Ok(Run::of(locked.run.state, false))
}

fn without_quarantine(job: &Job) -> serde_json::Value {
    let mut document = job.document().clone();
    document
        .as_object_mut()
        .and_then(|keys| keys.remove("quarantine"));
    document
}
