//! Where a run or a question to the gate is carried out: on this machine, or on the fleet.

use futures::future::BoxFuture;
use greenlit_core::event::Event;
use greenlit_core::job::Job;
use greenlit_core::record::{Backend, Request};
use greenlit_error::Result;
use greenlit_gate::Hidden;
use greenlit_git::Repo;
use greenlit_runner::host::Host;
use greenlit_sandbox::Sandbox;
use greenlit_store::{Profile, config};
use greenlit_trust::JobFile;
use greenlit_trust::grants::Approval;
use greenlit_trust::job_signature::JobSignature;
use greenlit_worker::Worker;

use crate::bills::OpenBill;
use crate::controls::Controls;
use crate::question::{GateAnswer, GateQuery};
use crate::{handover, host, local_gate, workers};

pub type Hired<'a> = Box<dyn Worker + 'a>;

/// `W` is the worker, where one is needed.
pub enum Venue<W = ()> {
    /// `why` is set where there is a fleet, and this cannot go to it.
    Here {
        sandbox: Sandbox,
        worker: W,
        why: Option<String>,
    },
    Fleet(Box<JobSignature>),
}

/// A venue that has all that one request needs.
pub enum Ready<'a> {
    Here(Box<Host<'a>>, &'a dyn Worker, Option<Box<Event>>),
    Fleet(&'a JobSignature),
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

async fn choose<W>(
    profile: &Profile,
    proof: impl FnOnce() -> std::result::Result<JobSignature, String>,
    backend: Option<Backend>,
    hire: impl FnOnce() -> Result<W>,
) -> Result<Venue<W>> {
    let why = match profile.is_with_the_fleet().then(proof).transpose() {
        Ok(Some(proof)) => return Ok(Venue::Fleet(proof.into())),
        other => other.err(),
    };
    Ok(Venue::Here {
        worker: hire()?,
        sandbox: profile.sandbox(backend).await?,
        why,
    })
}

/// With the worker that the job names.
pub async fn to_work(
    profile: &Profile,
    file: &JobFile,
    approval: &Approval,
    backend: Option<Backend>,
) -> Result<Venue<Hired<'static>>> {
    workers::priced(&file.job)?;
    choose(
        profile,
        || JobSignature::of(file, approval),
        backend,
        || workers::lineup(profile, &file.job),
    )
    .await
}

pub async fn to_judge(
    profile: &Profile,
    (file, approval): &(JobFile, Approval),
    backend: Option<Backend>,
) -> Result<Venue> {
    choose(
        profile,
        || JobSignature::of(file, approval),
        backend,
        || Ok(()),
    )
    .await
}

/// For a run's own job, whatever has become of its file since.
pub(crate) async fn to_judge_again(
    profile: &Profile,
    request: &Request,
    backend: Option<Backend>,
) -> Result<Venue> {
    choose(
        profile,
        || JobSignature::of_run(request),
        backend.or(request.own_backend()),
        || Ok(()),
    )
    .await
}

/// All that can fail before a run exists.
pub(crate) async fn ready<'a>(
    profile: &'a Profile,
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
                host::open(
                    profile,
                    request,
                    config::read(&profile.home)?,
                    (repo, sandbox, hidden),
                )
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
pub fn judge_at<'a>(
    profile: &'a Profile,
    venue: &'a Venue,
    (repo, request, hidden): (&'a Repo, &'a Request, &'a Hidden),
    asking: GateQuery,
    controls: Controls<'a>,
) -> BoxFuture<'a, GateAnswer> {
    Box::pin(async move {
        let is_whole = !asking.only_tests;
        let judged = async {
            let sandbox = match venue {
                Venue::Here { sandbox, .. } => sandbox,
                Venue::Fleet(proof) => {
                    let bill = if asking.only_tests {
                        None
                    } else {
                        OpenBill::for_the_gate(profile, request)?
                    };
                    let request = OpenBill::limit(bill.as_ref(), request);
                    let answer =
                        handover::judge_on_the_fleet(profile, proof, &request, asking, controls)
                            .await?;
                    return Ok(OpenBill::settle_gate(bill, answer));
                }
            };
            let request = &asking.narrow(request, repo).await?;
            let none = &Hidden::default();
            let hidden = if asking.only_tests { none } else { hidden };
            let host = host::open(
                profile,
                request,
                config::read(&profile.home)?,
                (repo, sandbox, hidden),
            )
            .await?;
            Ok(local_gate::judge_alone(
                profile,
                &host,
                request,
                asking.approved_by,
                &asking.label,
                controls,
            )
            .await)
        };
        let answer = judged.await.unwrap_or_else(GateAnswer::failed);
        // A part of the close proves nothing.
        GateAnswer {
            green: answer.green.filter(|_| is_whole),
            ..answer
        }
    })
}
