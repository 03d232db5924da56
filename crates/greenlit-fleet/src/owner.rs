//! The owner's side: it takes up each order in the state folder, and has Temporal find a machine
//! for it.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use greenlit_core::Logged;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_runs::{fleet_status, orders};
use greenlit_store::Profile;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use temporalio_client::errors::WorkflowGetResultError;
use temporalio_client::{WorkflowIdConflictPolicy, WorkflowStartOptions};
use temporalio_sdk::WorkerOptions;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::custody::Custody;
use crate::identity::Identity;
use crate::owned::{App, Kept};
use crate::support::{Tell, apart, lock, with_causes};
use crate::temporal::Temporal;
use crate::wire::Ticket;
use crate::workflow::{Errand, GreenlitRun};
use crate::{custody, route, temporal};

const LOOK_FOR_ORDERS: Duration = Duration::from_millis(50);
const LOOK_FOR_A_HALT: Duration = Duration::from_millis(250);
const AFTER_A_FAULT: Duration = Duration::from_secs(2);
/// A machine that has been asked to halt, and says nothing for this long, is not waited for.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Settings {
    pub temporal: Temporal,
    pub listen: SocketAddr,
    /// A machine that Temporal has not heard from for this long has lost its runs.
    pub heartbeat: Duration,
}

pub struct Owner {
    pub address: SocketAddr,
    served: tokio::task::JoinHandle<Result<()>>,
    _lock: File,
}

impl Owner {
    /// From here until `stop`, the fleet is served. The runs that it has then go on, for the next
    /// owner to take up.
    pub async fn open(
        profile: &Profile,
        settings: Settings,
        tell: Tell,
        stop: CancellationToken,
    ) -> Result<Self> {
        let lock = orders::own_the_fleet(profile.as_owner()?).await?;
        let identity = Identity::of(profile)?;
        let in_use = |error| {
            Error::refused(
                format!("cannot listen on {}: {error}", settings.listen),
                "name another --fleet-listen",
            )
        };
        let listener = TcpListener::bind(settings.listen).map_err(in_use)?;
        let address = listener
            .set_nonblocking(true)
            .and_then(|()| listener.local_addr())
            .at("the fleet's port")?;
        // Each run in flight holds several files open, and the usual limit is 1,024.
        let most = getrlimit(Resource::Nofile);
        let wanted = most
            .maximum
            .unwrap_or(u64::MAX)
            .min(1 << 16)
            .max(most.current.unwrap_or(u64::MAX));
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                ..most
            },
        )
        .or_log("raising the limit of open files");

        let profile = profile.clone();
        let (connected, is_connected) = oneshot::channel();
        let serve = async move || {
            let id = identity.certificate.id();
            let client = settings
                .temporal
                .connect(&profile, format!("greenlit owner {}", id.short()))
                .await?;
            let listener = identity
                .listen(tokio::net::TcpListener::from_std(listener).at("the fleet's port")?)?;
            let seen = (fleet_status::seen(&profile.home).unwrap_or_default(), false).into();
            let heartbeat = settings.heartbeat;
            let (kept, last_complaint) = Default::default();
            let app = Arc::new(App {
                profile,
                id,
                namespace: settings.temporal.namespace,
                heartbeat,
                kept,
                seen,
                tell,
                client,
                last_complaint,
            });
            tokio::spawn(axum::serve(listener, route::router(&app)).into_future());
            tokio::spawn(
                stop.clone()
                    .run_until_cancelled_owned(app.clone().take_orders()),
            );
            tokio::spawn(app.clone().store_machines());
            _ = connected.send(());
            let _stops_the_rest = stop.clone().drop_guard();
            app.run_workflows(&stop).await
        };
        let served = tokio::spawn(apart(
            std::thread::available_parallelism()
                .map_or(2, usize::from)
                .max(2),
            serve,
        ));
        let is_connected = is_connected.await.is_ok();
        let mut owner = Self {
            address,
            served,
            _lock: lock,
        };
        if !is_connected {
            owner.ended().await?;
        }
        Ok(owner)
    }

    pub async fn ended(&mut self) -> Result<()> {
        (&mut self.served)
            .await
            .map_err(std::io::Error::other)
            .at("the fleet")?
    }
}

impl App {
    pub fn complain(&self, line: String) {
        if std::mem::replace(&mut *lock(&self.last_complaint), line.clone()) != line {
            (self.tell)(&line);
        }
    }

    /// The workflows run here, so that a machine needs nothing but the activity, and every slot of
    /// it is for runs.
    async fn run_workflows(&self, stop: &CancellationToken) -> Result<()> {
        let options = WorkerOptions::new(temporal::owners_queue(&self.id))
            .deployment_options(temporal::deployment())
            // A history of a few events is quickly replayed, and a restarted owner is then not
            // waited for.
            .max_cached_workflows(0)
            .register_workflow::<GreenlitRun>();
        let polled = temporal::poll(
            self.client.clone(),
            options.map_err(temporal::failed)?.build(),
            stop.cancelled(),
        );
        tokio::select! {
            polled = polled => polled,
            () = async { stop.cancelled().await; sleep(LAST_WORDS).await } => Ok(()),
        }
    }

    async fn take_orders(self: Arc<Self>) {
        let mut failed: BTreeMap<RunId, Instant> = BTreeMap::new();
        loop {
            failed.retain(|_, at| at.elapsed() < AFTER_A_FAULT);
            let mut new = orders::all(&self.profile.home);
            new.retain(|id| !failed.contains_key(id) && !lock(&self.kept).contains_key(id));
            for id in new {
                match custody::take_custody(&self.profile, &id).await {
                    Ok(None) => {}
                    Ok(Some(custody)) => {
                        let kept = Arc::new(Kept {
                            custody,
                            halt: CancellationToken::new(),
                            heard: Instant::now().into(),
                        });
                        lock(&self.kept).insert(id, kept.clone());
                        tokio::spawn(self.clone().attend(kept));
                    }
                    Err(error) => {
                        self.complain(format!("Run {id} cannot go to the fleet: {error}"));
                        failed.insert(id, Instant::now());
                    }
                }
            }
            sleep(LOOK_FOR_ORDERS).await;
        }
    }

    async fn store_machines(self: Arc<Self>) {
        loop {
            sleep(Duration::from_millis(500)).await;
            self.store_seen();
        }
    }

    pub fn store_seen(&self) {
        let (seen, has_changed) = &mut *lock(&self.seen);
        if std::mem::take(has_changed)
            && let Err(error) = fleet_status::set_seen(&self.profile.home, seen)
        {
            self.complain(format!("The list of machines could not be stored: {error}"));
        }
    }

    /// Stays with a run until a machine has ended it, or the owner has to.
    async fn attend(self: Arc<Self>, kept: Arc<Kept>) {
        let custody = &kept.custody;
        let workflow = format!(
            "{}-{}-{}",
            temporal::owners_queue(&self.id),
            custody.id,
            custody.handover
        );
        let own_ending = tokio::select! {
            () = kept.until_over() => None,
            () = kept.until_halted_unheard() => Some((Outcome::Halted, None)),
            (outcome, reason) = self.follow_workflow(custody, &workflow) => Some((outcome, Some(reason))),
        };
        if let Some((outcome, reason)) = &own_ending
            && let Err(error) = custody.give_up(*outcome, reason.as_deref()).await
        {
            self.complain(format!("Run {} could not be ended: {error}", custody.id));
            sleep(AFTER_A_FAULT).await;
        }
        lock(&self.kept).remove(&custody.id);
        if own_ending.is_some() {
            // If this fails, the next machine to take the activity is told that the run is over.
            self.client
                .get_workflow_handle::<GreenlitRun>(workflow)
                .terminate(Default::default())
                .await
                .or_log("ending a workflow");
        }
    }

    /// Returns only if the workflow was ended from outside. One that Temporal has lost is started
    /// again.
    async fn follow_workflow(&self, custody: &Custody, workflow: &str) -> (Outcome, String) {
        loop {
            let errand = Errand {
                ticket: Ticket {
                    version: 1,
                    run: custody.id.clone(),
                    handover: custody.handover,
                },
                queue: temporal::queue(&self.id, &custody.labels),
                heartbeat_ms: self.heartbeat.as_millis() as u64,
                is_question: custody.is_question,
            };
            let options = WorkflowStartOptions::new(temporal::owners_queue(&self.id), workflow)
                .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting);
            let fault = match self
                .client
                .start_workflow(GreenlitRun::run, errand, options.build())
                .await
            {
                Err(error) => Some(with_causes(&error)),
                Ok(handle) => match handle.get_result(Default::default()).await {
                    Err(WorkflowGetResultError::Rpc(status)) => Some(with_causes(&status)),
                    Ok(()) | Err(WorkflowGetResultError::NotFound(_)) => None,
                    Err(
                        WorkflowGetResultError::Cancelled { .. }
                        | WorkflowGetResultError::Terminated { .. },
                    ) => {
                        return (
                            Outcome::Halted,
                            "Its workflow was ended in Temporal.".into(),
                        );
                    }
                    Err(other) => {
                        return (
                            Outcome::SetupRed,
                            format!("Its workflow failed: {}", with_causes(&other)),
                        );
                    }
                },
            };
            fault
                .into_iter()
                .for_each(|fault| self.complain(format!("Runs wait for Temporal: {fault}")));
            sleep(AFTER_A_FAULT).await;
        }
    }
}

impl Kept {
    async fn until_over(&self) {
        let mut changes = self.custody.changes.subscribe();
        while !self.custody.is_over().await && changes.changed().await.is_ok() {}
    }

    /// Passes a halt on, and returns if there is no machine to carry it out.
    async fn until_halted_unheard(&self) {
        while !self.custody.is_asked_to_halt() {
            sleep(LOOK_FOR_A_HALT).await;
        }
        *lock(&self.heard) = Instant::now();
        self.halt.cancel();
        while lock(&self.heard).elapsed() < LONGEST_SILENCE
            && timeout(LOOK_FOR_A_HALT, self.custody.is_claimed())
                .await
                .unwrap_or(true)
        {
            sleep(LOOK_FOR_A_HALT).await;
        }
    }
}
