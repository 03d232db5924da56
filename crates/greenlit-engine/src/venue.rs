//! Where a run or a question to the gate is carried out: on this machine, or on the fleet.

use futures::future::BoxFuture;
use greenlit_core::event::Event;
use greenlit_core::ids::MachineName;
use greenlit_core::job::{Job, Kind};
use greenlit_core::money::Spend;
use greenlit_core::record::{Backend, Enforcement, Judgement, Request};
use greenlit_core::state::RunState;
use greenlit_gate::{Hidden, Verdict, names_unwritten_test};
use greenlit_git::Repo;
use greenlit_sandbox::Sandbox;
use greenlit_worker::Worker;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::awake::Awake;
use crate::bills::OpenBill;
use crate::fleet::Proof;
use crate::run::{Host, Recorder, Runner};
use crate::signing::Approval;
use crate::{Controls, Engine, Error, JobFile, Result};

pub(crate) type Hired<'a> = Box<dyn Worker + 'a>;

/// `W` is the worker, where one is needed.
pub(crate) enum Venue<W = ()> {
    /// `why` is set where there is a fleet, and this cannot go to it.
    Here {
        sandbox: Sandbox,
        worker: W,
        why: Option<String>,
    },
    Fleet(Box<Proof>),
}

/// A venue that has all that one request needs.
pub(crate) enum Ready<'a> {
    Here(Box<Host<'a>>, &'a dyn Worker, Option<Box<Event>>),
    Fleet(&'a Proof),
}

/// Where a verdict was reached.
#[derive(Clone, Default)]
pub(crate) struct Site {
    pub sandbox: Option<Enforcement>,
    pub machine: Option<MachineName>,
}

/// What the gate is asked about a request's seed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Asking {
    pub approved_by: Option<String>,
    /// Starts the names of its logs.
    pub label: String,
    /// Only whether the tests that the baseline has still pass.
    pub only_tests: bool,
}

pub(crate) struct Alone {
    pub verdict: Result<Judgement>,
    pub notes: Vec<String>,
    /// On a rubric's judge, with a verdict or without.
    pub spend: Spend,
    pub site: Site,
}

impl Site {
    pub fn of(state: &RunState) -> Self {
        Self {
            sandbox: state.enforcement.clone(),
            machine: state.machine.clone(),
        }
    }
}

impl Asking {
    pub fn new(approved_by: Option<String>, label: &str) -> Self {
        Self {
            approved_by,
            label: label.into(),
            only_tests: false,
        }
    }

    /// The request with the stages that are asked about. The job's document, and so its hash, stays as it was signed.
    pub async fn narrow(&self, request: &Request, repo: &Repo) -> Result<Request> {
        let mut request = request.clone();
        if self.only_tests {
            let (files, close) = (repo.files(&request.baseline).await?, &mut request.job.close);
            close.retain(|stage| match stage.kind {
                Kind::Command | Kind::NoRegressions => !stage.is_hidden(),
                Kind::NewTests => !names_unwritten_test(&stage.cmd, &files),
                _ => false,
            });
            let new = close
                .iter_mut()
                .filter(|stage| matches!(stage.kind, Kind::NewTests));
            new.for_each(|stage| stage.kind = Kind::Command);
        }
        Ok(request)
    }
}

impl Alone {
    pub fn failed(error: Error) -> Self {
        Self {
            verdict: Err(error),
            notes: Vec::new(),
            spend: Spend::NOTHING,
            site: Site::default(),
        }
    }
}

impl<W> Venue<W> {
    pub fn backend(&self) -> Backend {
        match self {
            Self::Here { sandbox, .. } => sandbox.enforcement().backend,
            Self::Fleet(_) if cfg!(target_os = "macos") => Backend::Seatbelt,
            Self::Fleet(_) => Backend::Bubblewrap,
        }
    }

    /// The request, as one that begins at this venue.
    pub fn host(&self, request: Request) -> Request {
        Request {
            backend: self.backend(),
            fleet: matches!(self, Self::Fleet(_)),
            ..request
        }
    }
}

impl Venue<Hired<'_>> {
    pub fn wants_a_plan(&self, job: &Job) -> bool {
        job.wants_a_plan(match self {
            Self::Here { worker, .. } => worker.is_built_in(),
            Self::Fleet(_) => job.provider.is_api(),
        })
    }
}

impl Engine {
    async fn venue<W>(
        &self,
        proof: impl FnOnce() -> std::result::Result<Proof, String>,
        backend: Option<Backend>,
        hire: impl FnOnce() -> Result<W>,
    ) -> Result<Venue<W>> {
        let why = match self.leaving.as_ref().map(|_| proof()).transpose() {
            Ok(Some(proof)) => return Ok(Venue::Fleet(proof.into())),
            other => other.err(),
        };
        Ok(Venue::Here {
            worker: hire()?,
            sandbox: Sandbox::choose(backend, &self.variables).await?,
            why,
        })
    }

    /// With the worker that the job names.
    pub(crate) async fn venue_to_work(
        &self,
        file: &JobFile,
        approval: &Approval,
        backend: Option<Backend>,
    ) -> Result<Venue<Hired<'static>>> {
        crate::owner::priced(&file.job)?;
        self.venue(
            || Proof::of(file, approval),
            backend,
            || self.worker(&file.job),
        )
        .await
    }

    pub(crate) async fn venue_to_judge(
        &self,
        (file, approval): &(JobFile, Approval),
        backend: Option<Backend>,
    ) -> Result<Venue> {
        self.venue(|| Proof::of(file, approval), backend, || Ok(()))
            .await
    }

    /// For a run's own job, whatever has become of its file since.
    pub(crate) async fn venue_to_judge_again(
        &self,
        request: &Request,
        backend: Option<Backend>,
    ) -> Result<Venue> {
        self.venue(
            || Proof::of_run(request),
            backend.or(request.own_backend()),
            || Ok(()),
        )
        .await
    }

    /// All that can fail before a run exists.
    pub(crate) async fn ready<'a>(
        &'a self,
        venue: &'a Venue<Hired<'_>>,
        request: &Request,
        (repo, hidden): (&'a Repo, &'a Hidden),
    ) -> Result<Ready<'a>> {
        Ok(match venue {
            Venue::Here {
                sandbox,
                worker,
                why,
            } => {
                let note = why.as_ref().map(|why| {
                    Event::Note {
                        text: format!("It did not go to the fleet: {why}."),
                    }
                    .into()
                });
                Ready::Here(
                    self.host(request, self.config()?, (repo, sandbox, hidden))
                        .await?
                        .into(),
                    &**worker,
                    note,
                )
            }
            Venue::Fleet(proof) => Ready::Fleet(proof),
        })
    }

    /// Judges a request's seed against its baseline.
    pub(crate) fn judge_at<'a>(
        &'a self,
        venue: &'a Venue,
        (repo, request, hidden): (&'a Repo, &'a Request, &'a Hidden),
        asking: Asking,
        controls: Controls<'a>,
    ) -> BoxFuture<'a, Alone> {
        Box::pin(async move {
            let judged = async {
                let sandbox = match venue {
                    Venue::Here { sandbox, .. } => sandbox,
                    Venue::Fleet(proof) => {
                        let bill = if asking.only_tests {
                            None
                        } else {
                            OpenBill::for_the_gate(self, request)?
                        };
                        let request = OpenBill::limit(bill.as_ref(), request);
                        let alone = self
                            .judge_on_the_fleet(proof, &request, asking, controls)
                            .await?;
                        return Ok(OpenBill::settle_gate(bill, alone));
                    }
                };
                let (request, none) = (&asking.narrow(request, repo).await?, &Hidden::default());
                let hidden = if asking.only_tests { none } else { hidden };
                let host = self
                    .host(request, self.config()?, (repo, sandbox, hidden))
                    .await?;
                Ok(self
                    .judge_alone(&host, request, asking.approved_by, &asking.label, controls)
                    .await)
            };
            judged.await.unwrap_or_else(Alone::failed)
        })
    }

    /// On this machine, with no worker and no journal.
    pub(crate) fn judge_alone<'a>(
        &'a self,
        host: &'a Host<'a>,
        request: &'a Request,
        approved_by: Option<String>,
        label: &'a str,
        controls: Controls<'a>,
    ) -> BoxFuture<'a, Alone> {
        Box::pin(async move {
            let bill = match OpenBill::for_the_gate(self, request) {
                Ok(bill) => bill,
                Err(error) => return Alone::failed(error),
            };
            let state = RunState::new(OpenBill::limit(bill.as_ref(), request), Timestamp::now());
            let cancel = controls.halt.child_token();
            let recorder = Recorder::new(state, 0, &|_| Ok(()), controls.observer, cancel.clone());
            let _awake = Awake::keep(&self.variables);
            let verdict = Runner {
                request,
                host,
                recorder: &recorder,
                cancel,
            }
            .judge_seed(approved_by, label)
            .await;
            self.keep_disk_bounded();
            let alone = recorder.read(|state| Alone {
                verdict: verdict.map(Verdict::into_record).map_err(Error::from),
                notes: state.notes.clone(),
                spend: state.spend(),
                site: Site {
                    sandbox: Some(host.sandbox.enforcement().clone()),
                    machine: None,
                },
            });
            OpenBill::settle_gate(bill, alone)
        })
    }
}
