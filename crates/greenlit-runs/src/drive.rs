//! Taking a locked run to its outcome, here or on the fleet.

use std::time::Duration;

use futures::future::BoxFuture;
use greenlit_core::event::Event;
use greenlit_core::state::RunState;
use greenlit_error::Result;
use greenlit_fs::files;
use greenlit_git::Repo;
use greenlit_runner::awake::Awake;
use greenlit_runner::host::Host;
use greenlit_runner::live_run::LiveRun;
use greenlit_runner::recorder::Recorder;
use greenlit_runner::run_loop;
use greenlit_store::location::Location;
use greenlit_store::{LockedRun, Profile, Run};
use greenlit_trust::Green;
use greenlit_worker::Worker;

use crate::controls::Controls;
use crate::venue::Ready;
use crate::{digests, disk, handover, wind_up};

/// Takes a run to an outcome, wherever that happens.
pub(crate) async fn drive(
    profile: &Profile,
    mut locked: LockedRun,
    opening: Vec<Event>,
    ready: Ready<'_>,
    controls: Controls<'_>,
) -> Result<Run> {
    if locked.entries > 1 {
        files::remove(&profile.home.halt_request(locked.run.id()))?;
    }
    if locked.run.state.handover.is_some() {
        handover::outwait_the_fleet(&profile.home, &mut locked, controls).await?;
    }
    opening
        .into_iter()
        .try_for_each(|event| locked.record(event, controls.observer))?;
    let mut run = match ready {
        Ready::Here(host, worker, note) => {
            note.into_iter()
                .try_for_each(|note| locked.record(*note, controls.observer))?;
            drive_here(profile, locked, &host, worker, controls).await
        }
        Ready::Fleet(proof) => handover::run_on_the_fleet(profile, locked, proof, controls).await,
    }?;
    Location::read(&profile.home.journal(run.id()))?.apply(&mut run.state);
    Ok(run)
}

fn drive_here<'a>(
    profile: &'a Profile,
    locked: LockedRun,
    host: &'a Host<'a>,
    worker: &'a dyn Worker,
    controls: Controls<'a>,
) -> BoxFuture<'a, Result<Run>> {
    Box::pin(async move {
        let LockedRun {
            journal,
            run,
            entries,
        } = locked;
        let repo = host.repo;
        let request = run.state.request.clone();
        let cancel = controls.halt.child_token();
        let asked_to_halt = profile.home.halt_request(&request.run);
        let sink = |entry: &_| journal.append(entry);
        let recorder = Recorder::new(run.state, entries, &sink, controls.observer, cancel.clone());
        let awake = Awake::keep(&profile.variables);
        let live = LiveRun {
            request: &request,
            host,
            recorder: &recorder,
            cancel: cancel.clone(),
        };
        live.name_the_sandbox();
        let listen = async {
            while !asked_to_halt.exists() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            cancel.cancel();
            std::future::pending::<()>().await;
        };
        let verdict = tokio::select! {
            verdict = Box::pin(run_loop::to_the_end(&live, worker)) => verdict,
            () = listen => None,
            () = announce_calls(profile, repo, &recorder) => None,
        };
        if let Some(awake) = awake {
            awake.release().await;
        }
        wind_up::wind_up(
            profile,
            repo,
            &recorder.read(RunState::clone),
            verdict.as_ref().and_then(Green::of_verdict),
        )
        .await
        .into_iter()
        .for_each(|note| recorder.record(note));
        let state = recorder.finish()?;
        drop(journal);
        disk::keep_disk_bounded(&profile.home).await;
        Ok(Run::of(state, false))
    })
}

/// Sends a digest for each call that waits for a person. It never returns.
async fn announce_calls(profile: &Profile, repo: &Repo, recorder: &Recorder<'_>) {
    let mut announced = None;
    while recorder.read(|state| !state.request.job.mcp.is_empty()) {
        let news = recorder.read(|state| {
            state
                .asking()
                .filter(|call| Some(call.number) != announced)
                .map(|call| (call.clone(), state.request.clone()))
        });
        if let Some((call, request)) = news {
            announced = Some(call.number);
            if let Err(error) = digests::announce_call(profile, repo, &request, &call).await {
                recorder.record(Event::Note {
                    text: format!("No digest was sent for call {}: {error}", call.number),
                });
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    std::future::pending().await
}
