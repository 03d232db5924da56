//! Running a job's setup and close on the checkout's HEAD, with no worker and no record.

use greenlit_core::job::Job;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_error::Result;
use greenlit_gate::{Baseline, Hidden};
use greenlit_git::Repo;
use greenlit_runner::judging;
use greenlit_runner::live_run::LiveRun;
use greenlit_runner::recorder::Recorder;
use greenlit_runner::stop::Stop;
use greenlit_store::{Profile, config, records};
use greenlit_trust::job_file;

use crate::{Controls, disk, host, start};

/// The caller has the person's leave to run the job's commands. A run that follows finds the warm
/// layer and the results.
pub async fn rehearse(
    profile: &Profile,
    repo: &Repo,
    job: &Job,
    controls: Controls<'_>,
) -> Result<std::result::Result<Baseline, Stop>> {
    start::check_state_folder(profile, repo)?;
    let hidden = Hidden::default();
    let mut job = job.clone();
    job.judge = None;
    let sandbox = profile.sandbox(controls.backend).await?;
    let seed = repo
        .seed(&job_file::apart(repo, &job, &hidden))
        .await?
        .commit;
    let request = &Request::new(
        records::new_id(&profile.home)?,
        job,
        repo.root(),
        (seed.clone(), seed),
        sandbox.enforcement().backend,
    );
    let host = &host::open(
        profile,
        request,
        config::read(&profile.home)?,
        (repo, &sandbox, &hidden),
    )
    .await?;
    let cancel = controls.halt.child_token();
    let state = RunState::new(request.clone(), jiff::Timestamp::now());
    let recorder = &Recorder::new(state, 0, &|_| Ok(()), controls.observer, cancel.clone());
    let measured = Box::pin(judging::measure_alone(&LiveRun {
        request,
        host,
        recorder,
        cancel,
    }))
    .await;
    disk::keep_disk_bounded(&profile.home).await;
    Ok(measured)
}
