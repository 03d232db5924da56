//! Starting a run, and owning it: the journal's lock, the halt request, and tidying up afterwards.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::BoxFuture;
use greenlit_core::door::Verb;
use greenlit_core::event::{Decision, Event};
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::job::Job;
use greenlit_core::models::Model;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Backend, Request};
use greenlit_core::secrets::key_shaped;
use greenlit_core::state::RunState;
use greenlit_core::text;
use greenlit_gate::Hidden;
use greenlit_git::{At, Repo, Seed, files, flat_name};
use greenlit_sandbox::{Policy, Sandbox};
use greenlit_worker::Worker;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::awake::Awake;
use crate::config::Config;
use crate::door::Held;
use crate::index::Index;
use crate::journal::Journal;
use crate::location::Location;
use crate::playbook::Heard;
use crate::run::{Host, Recorder, Runner, Surroundings};
use crate::signing::Approval;
use crate::venue::{Ready, Venue};
use crate::{Engine, Error, JobFile, Observer, Result, Run, job_file, repositories, run_branch};

const LONGEST_MESSAGE: usize = 64 << 10;

/// How the caller follows and stops a run.
#[derive(Clone, Copy)]
pub struct Controls<'a> {
    pub observer: Observer<'a>,
    pub halt: &'a CancellationToken,
    /// By default the strongest that works here, or for a run that exists, the one it had.
    pub backend: Option<Backend>,
}

pub struct NewRun<'a> {
    pub repo: &'a Repo,
    pub job: &'a Job,
    /// Where the job came from, which a job with hidden files needs.
    pub file: Option<&'a JobFile>,
    pub approvals: &'a [Approval],
    /// In place of the one that the job names. It works on this machine.
    pub worker: Option<Box<dyn Worker + 'a>>,
}

impl Engine {
    /// Runs a signed job file with the worker that it names.
    pub async fn run_file(&self, dir: &Path, file: &Path, controls: Controls<'_>) -> Result<Run> {
        if crate::task::has_token(self) {
            self.as_owner()?;
        }
        let file = JobFile::load(file)?;
        let repo = self.repo(dir).await?;
        let approvals = &[self.admit(&repo, &file).await?];
        self.start(
            NewRun {
                repo: &repo,
                job: &file.job,
                file: Some(&file),
                approvals,
                worker: None,
            },
            controls,
        )
        .await
    }

    /// Starts a run from the checkout's HEAD. Every new run that is not a rerun begins here.
    pub async fn start(&self, new: NewRun<'_>, controls: Controls<'_>) -> Result<Run> {
        self.start_asking(new, None, controls).await
    }

    /// Has the worker of a signed job answer a question about the checkout's HEAD, and keeps nothing that it writes.
    pub(crate) async fn inquire(
        &self,
        repo: &Repo,
        file: &JobFile,
        inquiry: String,
        controls: Controls<'_>,
    ) -> Result<(RunId, String)> {
        let approvals = &[self.admit(repo, file).await?];
        let state = self
            .ask_worker(
                NewRun {
                    repo,
                    job: &file.job,
                    file: Some(file),
                    approvals,
                    worker: None,
                },
                inquiry,
                controls,
            )
            .await?;
        Ok((state.request.run.clone(), answer_of(state)?))
    }

    /// The state of a run that has ended, with an answer or without.
    pub(crate) async fn ask_worker(
        &self,
        new: NewRun<'_>,
        inquiry: String,
        controls: Controls<'_>,
    ) -> Result<RunState> {
        let id = self
            .start_asking(new, Some(inquiry), controls)
            .await?
            .id()
            .clone();
        Ok(self
            .take(&id, Verb::Reject)
            .await?
            .decide(Decision::Answered)?
            .state)
    }

    async fn start_asking(
        &self,
        new: NewRun<'_>,
        inquiry: Option<String>,
        controls: Controls<'_>,
    ) -> Result<Run> {
        let approval = new
            .approvals
            .iter()
            .find(|approval| approval.covers(new.job));
        let unapproved = || Error::Unapproved {
            why: "no approval is for this job's hash".into(),
            file: None,
        };
        let approval = approval.ok_or_else(unapproved)?;
        runnable(new.job)?;
        if new.file.is_none() && new.job.close.iter().any(|stage| stage.is_hidden()) {
            return Err(Error::Hidden(
                "`holdout` and `cases` are found beside a job's file, and this job has none".into(),
            ));
        }
        let (none, job_file) = (
            Hidden::default(),
            new.file
                .map(|file| std::path::absolute(&file.path).at(&file.path))
                .transpose()?,
        );
        let hidden = new.file.map_or(&none, |file| &file.hidden);
        if self.home.root().starts_with(new.repo.root())
            && self.variables.home() != Some(new.repo.root())
        {
            return Err(Error::refused(
                "the state folder is inside the checkout",
                "set GREENLIT_HOME to a folder outside",
            ));
        }
        let venue = async {
            Ok::<_, Error>(match (new.worker, new.file) {
                (None, Some(file)) => self.venue_to_work(file, approval, controls.backend).await?,
                (worker, _) => Venue::Here {
                    worker: worker.map_or_else(|| self.worker(new.job).map(|own| own as _), Ok)?,
                    sandbox: Sandbox::choose(controls.backend, &self.variables).await?,
                    why: None,
                },
            })
        };
        let seed = async {
            let Seed { commit, snapshot } = new
                .repo
                .seed(&job_file::apart(new.repo, new.job, hidden))
                .await?;
            let notes = match &snapshot {
                Some(left_out) => about_snapshot(left_out),
                // The run needs the listing next, and in a large repository each of the two takes a while.
                None => {
                    tokio::join!(
                        about_unsaved(new.repo, &commit, job_file.as_deref()),
                        new.repo.listing(&commit)
                    )
                    .0?
                }
            };
            Ok::<_, Error>((commit, snapshot, notes))
        };
        let (venue, seed) = tokio::join!(venue, seed);
        let (venue, (seed, snapshot, notes)) = (venue?, seed?);
        let request = venue.host(Request {
            job_file,
            hidden: hidden.hashes(),
            signer: approval.signer.clone(),
            snapshot: snapshot.is_some(),
            planned: inquiry.is_none() && venue.wants_a_plan(new.job),
            inquiry,
            ..Request::new(
                self.new_id()?,
                new.job.clone(),
                new.repo.root(),
                (seed.clone(), seed),
                venue.backend(),
            )
        });
        let ready = self.ready(&venue, &request, (new.repo, hidden)).await?;
        let held = self.create(new.repo, request, controls).await?;
        self.drive(
            held,
            notes.into_iter().map(|text| Event::Note { text }).collect(),
            ready,
            controls,
        )
        .await
    }

    /// Goes on from the newest work, with the money, time and attempts that are left.
    pub async fn resume(&self, id: &RunId, controls: Controls<'_>) -> Result<Run> {
        let held = self.hold(id, Verb::Resume).await?;
        if held
            .run
            .state
            .outcome()
            .is_some_and(|outcome| !outcome.can_resume())
        {
            return held.decide(Decision::Unpause);
        }
        let (repo, file, approval) = self.signed_again(&held.run.state.request).await?;
        run_branch::check_can_resume(&repo, &held.run.state).await?;
        self.go_on(held, &repo, (file, approval), controls).await
    }

    /// `file` is the job as it is signed now.
    pub(crate) async fn go_on(
        &self,
        held: Held,
        repo: &Repo,
        (file, approval): (JobFile, Approval),
        controls: Controls<'_>,
    ) -> Result<Run> {
        let (id, request) = (held.run.id(), &held.run.state.request);
        if file.job.hash() != request.job.hash() || file.hidden.hashes() != request.hidden {
            let remedy = format!(
                "`greenlit rerun {id} -m TEXT` takes its work on under the job as it is now"
            );
            return Err(Error::refused(
                format!("the job has changed since run {id} started"),
                remedy,
            ));
        }
        let venue = self
            .venue_to_work(&file, &approval, controls.backend.or(request.own_backend()))
            .await?;
        let ready = self.ready(&venue, request, (repo, &file.hidden)).await?;
        self.reserve(request)?;
        Index::open(&self.home)?.reopen(id)?;
        self.drive(held, vec![Event::Resumed], ready, controls)
            .await
    }

    /// Starts a new run from this one's last candidate, with feedback, and with fresh money and time.
    pub async fn rerun(&self, id: &RunId, feedback: &str, controls: Controls<'_>) -> Result<Run> {
        let feedback = message(
            feedback,
            "a rerun needs feedback: say what should be different",
        )?;
        let old = self.hold(id, Verb::Rerun).await?;
        let (state, before) = (&old.run.state, &old.run.state.request);
        let (repo, file, approval) = self.signed_again(before).await?;
        // Going without a sandbox is asked for each time.
        let backend = controls.backend.or(before
            .own_backend()
            .filter(|backend| *backend != Backend::None));
        let venue = self.venue_to_work(&file, &approval, backend).await?;
        let request = venue.host(Request {
            run: self.new_id()?,
            planned: venue.wants_a_plan(&file.job),
            calls: state.calls.clone(),
            job: file.job.clone(),
            signer: approval.signer,
            hidden: file.hidden.hashes(),
            repo: repo.root().to_owned(),
            seed: run_branch::seed_of_rerun(&repo, state).await?,
            feedback: [&before.feedback[..], std::slice::from_ref(&feedback)].concat(),
            rerun_of: Some(id.clone()),
            scheduled: false,
            ..before.clone()
        });
        let ready = self.ready(&venue, &request, (&repo, &file.hidden)).await?;
        self.has_room_for(request.job.budget)?;
        self.hear(&repo, id, Heard::Rejected).await?;
        let held = self.create(&repo, request, controls).await?;
        old.decide(Decision::Rerun {
            feedback,
            run: held.run.id().clone(),
        })?;
        self.drive(held, Vec::new(), ready, controls).await
    }

    /// The worker that a job names, if it can start here.
    pub fn worker(&self, job: &Job) -> Result<Box<dyn Worker>> {
        priced(job)?;
        Ok(greenlit_worker::for_job(job, &self.variables_for(job)?)?)
    }

    /// As far as this machine can tell. A fleet's machines have their own agents and keys.
    pub fn check_worker(&self, job: &Job) -> Result<()> {
        if self.is_with_the_fleet() {
            priced(job)
        } else {
            self.worker(job).map(drop)
        }
    }

    /// More spending needs the signature to stand now, not only when the run began.
    pub(crate) async fn signed_again(
        &self,
        request: &Request,
    ) -> Result<(Repo, JobFile, Approval)> {
        let what = format!(
            "run {} was started by a program, with a worker of its own",
            request.run
        );
        let file = request
            .job_file
            .as_ref()
            .ok_or_else(|| Error::refused(what, "start a new run from that program"))?;
        let repo = repositories::of_run(self, request).await?;
        let file = JobFile::load(file)?;
        let approval = self.admit(&repo, &file).await?;
        Ok((repo, file, approval))
    }

    pub(crate) async fn admit(&self, repo: &Repo, file: &JobFile) -> Result<Approval> {
        let approval = self.verify(repo, file)?;
        runnable(&file.job)?;
        file.check_hidden(repo).await?;
        Ok(approval)
    }

    pub(crate) fn new_id(&self) -> Result<RunId> {
        let id = RunId::from_random(crate::random()?);
        if self.home.journal(&id).exists() {
            self.new_id()
        } else {
            Ok(id)
        }
    }

    /// Every run begins here: within the machine's caps, and with its part of the playbook.
    pub(crate) async fn create(
        &self,
        repo: &Repo,
        mut request: Request,
        controls: Controls<'_>,
    ) -> Result<Held> {
        let branch = request.branch();
        let ((), is_blocked) = tokio::try_join!(
            repo.check_notes_can_be_kept(),
            repo.is_blocked(&branch, None)
        )?;
        request.deal = self.deal(repo, &request).await?;
        self.reserve(&request)?;
        let mut state = RunState::new(request.clone(), Timestamp::now());
        // The row comes first: a row without a journal is passed over, but a journal without a row could not be found.
        Index::open(&self.home)?.add(&state)?;
        let journal = Journal::create(&self.home.journal(&request.run))?;
        if is_blocked {
            state.branch = flat_name(&branch);
            Location::change(&self.home, &request.run, |location| {
                location.branch = Some(flat_name(&branch))
            })?;
        }
        if let Ok(notes) = std::fs::read(self.home.agents_notes(repo, &request.job.name)) {
            files::write_whole(&self.home.runs_notes(&request.run), &notes)?;
        }
        let mut held = Held {
            journal,
            run: Run::of(state, true),
            entries: 0,
        };
        held.record(
            Event::Started {
                request: Box::new(request),
            },
            controls.observer,
        )?;
        Ok(held)
    }

    /// Takes a run to an outcome, wherever that happens.
    pub(crate) async fn drive(
        &self,
        mut held: Held,
        opening: Vec<Event>,
        ready: Ready<'_>,
        controls: Controls<'_>,
    ) -> Result<Run> {
        if held.entries > 1 {
            files::remove(&self.home.halt_request(held.run.id()))?;
        }
        if held.run.state.handover.is_some() {
            self.outwait_the_fleet(&mut held, controls).await?;
        }
        opening
            .into_iter()
            .try_for_each(|event| held.record(event, controls.observer))?;
        let mut run = match ready {
            Ready::Here(host, worker, note) => {
                note.into_iter()
                    .try_for_each(|note| held.record(*note, controls.observer))?;
                self.drive_here(held, &host, worker, controls).await
            }
            Ready::Fleet(proof) => self.run_on_the_fleet(held, proof, controls).await,
        }?;
        Location::read(&self.home.journal(run.id()))?.apply(&mut run.state);
        Ok(run)
    }

    fn drive_here<'a>(
        &'a self,
        held: Held,
        host: &'a Host<'a>,
        worker: &'a dyn Worker,
        controls: Controls<'a>,
    ) -> BoxFuture<'a, Result<Run>> {
        Box::pin(async move {
            let (
                Held {
                    journal,
                    run,
                    entries,
                },
                repo,
            ) = (held, host.repo);
            let (request, cancel) = (run.state.request.clone(), controls.halt.child_token());
            let asked_to_halt = self.home.halt_request(&request.run);
            let sink = |entry: &_| journal.append(entry);
            let recorder =
                Recorder::new(run.state, entries, &sink, controls.observer, cancel.clone());
            let awake = Awake::keep(&self.variables);
            let runner = Runner {
                request: &request,
                host,
                recorder: &recorder,
                cancel: cancel.clone(),
            };
            runner.name_the_sandbox();
            let listen = async {
                while !asked_to_halt.exists() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                cancel.cancel();
                std::future::pending::<()>().await;
            };
            tokio::select! {
                () = runner.run(worker) => {}
                () = listen => {}
                () = self.announce_calls(repo, &recorder) => {}
            }
            if let Some(awake) = awake {
                awake.release().await;
            }
            self.wind_up(repo, &recorder.read(RunState::clone))
                .await
                .into_iter()
                .for_each(|note| recorder.record(note));
            let state = recorder.finish()?;
            drop(journal);
            self.keep_disk_bounded();
            Ok(Run::of(state, false))
        })
    }

    /// What follows the end of a run. Gives a note for each part of that which failed.
    pub(crate) async fn wind_up(&self, repo: &Repo, ended: &RunState) -> Vec<Event> {
        let parts = [
            (
                "The receipt could not be written, and `verify` will try again",
                self.ensure_receipt(repo, ended).await,
            ),
            (
                "The work may be on another branch",
                run_branch::record_name(&self.home, repo, ended).await,
            ),
            (
                "No digest will be sent",
                self.announce(repo, ended).map(drop),
            ),
            (
                "The playbook or the caps could not be brought up to date",
                self.settle(ended).and(self.learn_from(repo, ended).await),
            ),
        ];
        let note = |(what, done): (&str, Result<()>)| {
            Some(Event::Note {
                text: format!("{what}: {}", done.err()?),
            })
        };
        parts.into_iter().filter_map(note).collect()
    }

    /// Sends a digest for each call that waits for a person. It never returns.
    async fn announce_calls(&self, repo: &Repo, recorder: &Recorder<'_>) {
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
                if let Err(error) = self.announce_call(repo, &request, &call).await {
                    recorder.record(Event::Note {
                        text: format!("No digest was sent for call {}: {error}", call.number),
                    });
                }
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        std::future::pending().await
    }

    pub(crate) async fn host<'a>(
        &'a self,
        request: &Request,
        config: Config,
        (repo, sandbox, hidden): (&'a Repo, &'a Sandbox, &'a Hidden),
    ) -> Result<Host<'a>> {
        let (home, variables) = (&self.home, &self.variables);
        let surroundings = Surroundings::open(request, config, repo, sandbox, variables).await?;
        let (slots, logs, state_folder) = (
            home.slots(),
            home.logs(&request.run),
            home.root().to_owned(),
        );
        let judge = self.seat(&request.job, repo, sandbox, surroundings.route.clone())?;
        let closed = [repo.root(), repo.common_dir(), &state_folder]
            .into_iter()
            .chain(repo.main_checkout());
        Ok(Host {
            toolchains: Policy::for_user(
                variables,
                &closed.map(Path::to_owned).collect::<Vec<_>>(),
            ),
            judge,
            recorded: None,
            consents: home.consents(&request.run),
            servers_data: home.servers_data(repo, &request.job.name),
            repo,
            sandbox,
            hidden,
            variables,
            surroundings,
            results: Some(home.results()),
            index: home.symbols().join(repo.id()),
            notes: home.runs_notes(&request.run),
            slots,
            logs,
            state_folder,
        })
    }
}

async fn about_unsaved(
    repo: &Repo,
    seed: &ObjectId,
    job_file: Option<&Path>,
) -> Result<Vec<String>> {
    let own = job_file
        .iter()
        .flat_map(|file| [file.to_path_buf(), crate::signing::signature_file(file)]);
    let own: Vec<PathBuf> = own.filter_map(|file| file.canonicalize().ok()).collect();
    let unsaved = repo
        .unsaved()
        .await?
        .iter()
        .filter(|path| !own.contains(&repo.root().join(path)))
        .count();
    let (head, paths) = (seed.short(), text::count(unsaved, "path"));
    let note = format!(
        "The seed is HEAD ({head}). Your uncommitted changes ({paths}) are not part of this run."
    );
    Ok((unsaved > 0).then_some(note).into_iter().collect())
}

fn about_snapshot(left_out: &[PathBuf]) -> Vec<String> {
    let mut notes =
        vec!["There is no commit here, so the seed is a snapshot of the files.".to_owned()];
    notes.extend(
        text::some_paths(left_out)
            .map(|paths| format!("The snapshot lacks {paths}. `carry` brings such a path in.")),
    );
    notes
}

pub(crate) fn answer_of(state: RunState) -> Result<String> {
    let (id, (outcome, reason)) = (
        state.request.run,
        state.ended.unwrap_or((Outcome::Halted, String::new())),
    );
    state.planning.findings.ok_or(Error::Stopped {
        outcome,
        reason: format!("Run {id} gave no answer. {reason}"),
    })
}

pub(crate) fn priced(job: &Job) -> Result<()> {
    match Model::of(job) {
        Model {
            name, price: None, ..
        } if job.provider.is_api() => Err(Error::Unpriced(name)),
        _ => Ok(()),
    }
}

pub(crate) fn runnable(job: &Job) -> Result<()> {
    if job.unsupported.is_empty() {
        Ok(())
    } else {
        Err(Error::Unsupported(job.unsupported.clone()))
    }
}

pub(crate) fn for_trees_alone(job: &Job) -> Result<()> {
    match job.stands_alone() {
        true => Err(Error::refused(
            "a job with a `record`, or with tools that have effects, can only be run on its own",
            "use `greenlit run`",
        )),
        false => Ok(()),
    }
}

/// A person's words for the record.
pub(crate) fn message(text: &str, if_empty: &str) -> Result<String> {
    match text.trim() {
        "" => Err(Error::refused(if_empty, "give it with -m")),
        text if text.len() > LONGEST_MESSAGE => {
            Err(Error::refused("the message is over 64 KiB", "shorten it"))
        }
        text if key_shaped(text.as_bytes()).next().is_some() => Err(Error::refused(
            "the message holds something shaped like a secret key",
            "leave it out: messages are stored",
        )),
        text => Ok(text.to_owned()),
    }
}
