//! A run on a machine of the fleet. It has the same runner as any other, and a sink in place of a
//! journal.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use greenlit_core::Logged;
use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::ObjectId;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Backend, Request};
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_gate::Hidden;
use greenlit_git::{Part, Repo, Transfer};
use greenlit_runner::awake::Awake;
use greenlit_runner::host::Host;
use greenlit_runner::live_run::LiveRun;
use greenlit_runner::recorder::{Recorder, Sink};
use greenlit_runner::{judging, run_loop};
use greenlit_runs::orders::{Ending, NOTES, PaidQuery};
use greenlit_runs::{disk, host, workers};
use greenlit_store::{Home, Profile, config};
use greenlit_trust::claim::Claim;
use greenlit_trust::{Green, admission, machines, receipt};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::parcel;
use crate::parcel::Parcel;

pub struct Guest {
    /// This machine's copy.
    pub repo: Repo,
    /// What the owner has, and so need not be sent.
    pub commits: Vec<ObjectId>,
    pub parts: BTreeSet<Part>,
    profile: Profile,
    state: RunState,
    entries: u64,
    question: Option<PaidQuery>,
    /// For its logs, and for files on their way. It goes when the guest does.
    room: (TempDir, File),
}

fn state_of(entries: &[Entry]) -> Option<RunState> {
    let Entry {
        event: Event::Started { request },
        at,
        ..
    } = entries.first()?
    else {
        return None;
    };
    let mut state = RunState::new((**request).clone(), *at);
    entries.iter().for_each(|entry| state.apply(entry));
    Some(state)
}

/// Refuses a job that none of this machine's signers has signed.
pub async fn receive(profile: &Profile, parcel: Parcel) -> Result<Guest> {
    let Parcel {
        entries,
        proof,
        question,
        original,
        commits,
        parts,
        notes,
    } = parcel;
    let unapproved = |why: String| Error::Unapproved { why, file: None };
    let mut state =
        state_of(&entries).ok_or_else(|| unapproved("its journal has no start".into()))?;
    let request = &mut state.request;
    let signer = proof
        .signer_of(&request.job, &request.hidden)
        .map_err(unapproved)?;
    if !machines::membership(&profile.home)?
        .signers
        .iter()
        .any(|trusted| *trusted == *signer)
    {
        let what = format!("the job is signed by {signer}, which is not one of its signers");
        return Err(Error::refused(
            what,
            "run `greenlit fleet join` again, with that key as a --signer",
        ));
    }
    admission::runnable(&request.job)?;
    let room = make_room(&profile.home)?;
    let copies = profile.home.made(profile.home.fleet().join("copies"))?;
    let repo = Transfer::copy_of(&original, &request.baseline, &copies, &profile.variables).await?;
    request.signer = signer;
    request.repo = repo.root().to_owned();
    question
        .iter()
        .for_each(|question| request.job.budget = request.job.budget.min(question.money));
    notes
        .map(|notes| files::write_whole(&room.0.path().join("logs").join(NOTES), notes.as_bytes()))
        .transpose()?;
    let entries = entries.last().map_or(0, |last| last.seq);
    Ok(Guest {
        repo,
        commits,
        parts,
        profile: profile.clone(),
        state,
        entries,
        question,
        room,
    })
}

/// It first clears what guests of a process that was killed have left.
fn make_room(home: &Home) -> Result<(TempDir, File)> {
    let rooms = home.made(home.fleet().join("guests"))?;
    let _turn = files::lock_blocking(&rooms.with_extension("lock"))?;
    let all = std::fs::read_dir(&rooms)
        .at(&rooms)?
        .flatten()
        .map(|room| room.path());
    for left in all.filter(|room| !files::is_locked(&room.join("lock"))) {
        files::remove(&left).or_log("removing what a guest left");
    }
    let room = tempfile::tempdir_in(&rooms).at(&rooms)?;
    let lock = files::lock_blocking(&room.path().join("lock"))?;
    Ok((room, lock))
}

impl Guest {
    pub fn request(&self) -> &Request {
        &self.state.request
    }

    pub fn title(&self) -> String {
        let Request { run, job, seed, .. } = self.request();
        match self.question {
            Some(_) => format!("The gate of {} for {}", job.name, seed.short()),
            None => format!("Run {run} of {}", job.name),
        }
    }

    pub fn room(&self) -> &Path {
        self.room.0.path()
    }

    pub fn logs(&self) -> PathBuf {
        self.room().join("logs")
    }

    pub fn needs_hidden_files(&self) -> bool {
        !self.request().hidden.is_empty()
            && !self
                .question
                .as_ref()
                .is_some_and(|question| question.asking.only_tests)
    }

    /// Takes the run to its ending, which is not given to the sink. An error is the sink's.
    pub async fn work(
        &self,
        hidden: Option<&[u8]>,
        backend: Option<Backend>,
        sink: Sink<'_>,
        halt: &CancellationToken,
    ) -> Result<Ending> {
        let cancel = halt.child_token();
        let sink = |entry: &Entry| {
            if matches!(entry.event, Event::Ended { .. }) {
                Ok(())
            } else {
                sink(entry)
            }
        };
        let recorder = Recorder::new(
            self.state.clone(),
            self.entries,
            &sink,
            &|_, _| {},
            cancel.clone(),
        );
        let awake = Awake::keep(&self.profile.variables);
        let ending = self
            .end(hidden, backend, &recorder, cancel)
            .await
            .unwrap_or_else(|error| Ending::of_fault(&error));
        if let Some(awake) = awake {
            awake.release().await;
        }
        let state = recorder.finish();
        disk::keep_disk_bounded(&self.profile.home).await;
        Ok(Ending {
            elapsed_ms: state?.elapsed.as_millis() as u64,
            ..ending
        })
    }

    async fn end(
        &self,
        hidden: Option<&[u8]>,
        backend: Option<Backend>,
        recorder: &Recorder<'_>,
        cancel: CancellationToken,
    ) -> Result<Ending> {
        let profile = &self.profile;
        let repo = &self.repo;
        let mut request = self.request().clone();
        let hidden = hidden.map_or(Ok(Hidden::default()), |bytes| {
            parcel::unpack(bytes, &self.room().join("hidden"))
        })?;
        if self.needs_hidden_files() && hidden.hashes() != request.hidden {
            return Err(Error::Hidden(
                "the hidden files are not the ones that were signed".into(),
            ));
        }
        if let Some(question) = &self.question {
            request = question.asking.narrow(&request, repo).await?;
        }
        let worker = self
            .question
            .is_none()
            .then(|| workers::lineup(profile, &request.job))
            .transpose()?;
        let sandbox = profile.sandbox(backend).await?;
        let host = host::open(
            profile,
            &request,
            config::read(&profile.home)?,
            (repo, &sandbox, &hidden),
        )
        .await?;
        let host = Host {
            logs: self.logs(),
            notes: self.logs().join(NOTES),
            ..host
        };
        let live = LiveRun {
            request: &request,
            host: &host,
            recorder,
            cancel,
        };
        live.name_the_sandbox();
        let mut verdict = None;
        if let Some(worker) = worker {
            verdict = run_loop::to_the_end(&live, &*worker).await;
        } else if let Some(PaidQuery { asking, .. }) = &self.question {
            let (outcome, reason) =
                match judging::judge_seed(&live, asking.approved_by.clone(), &asking.label).await {
                    Ok(judged) => {
                        recorder.record(Event::SeedJudged {
                            judgement: judged.record().clone(),
                        });
                        (
                            if verdict.insert(judged).is_green() {
                                Outcome::Green
                            } else {
                                Outcome::Red
                            },
                            String::new(),
                        )
                    }
                    Err(stop) => stop.into_ending(),
                };
            recorder.record(Event::Ended { outcome, reason });
        }
        let ended = recorder.read(|state| state.ended.clone());
        let (outcome, reason) = ended.unwrap_or((Outcome::Halted, String::new()));
        let mut ending = Ending::new(outcome, reason);
        let judged = recorder.read(|state| {
            let claim = Claim::of(state, state.judgement()?);
            Some((state.checkpoint().clone(), claim))
        });
        let green = verdict.as_ref().and_then(Green::of_verdict);
        if let Some((green, (commit, claim))) = green.zip(judged) {
            let receipt = receipt::sign(&profile.home, repo, &green, &commit, claim).await?;
            ending.receipt = Some(String::from_utf8_lossy(&receipt).into());
        }
        Ok(ending)
    }

    /// The owner has the run's branch.
    pub async fn leave(&self) {
        let branch = self.request().branch();
        if let Ok(Some(tip)) = self.repo.resolve(&format!("refs/heads/{branch}")).await {
            self.repo
                .delete_branch(&branch, &tip)
                .await
                .or_log("deleting a guest's branch");
        }
    }
}
