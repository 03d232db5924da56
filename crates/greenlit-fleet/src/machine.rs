//! `fleet work`: a machine makes itself known to the owner, and then takes as many activities as it
//! has slots.

use std::sync::Arc;
use std::time::Duration;

use greenlit_core::{Logged, text, words};
use greenlit_error::Result;
use greenlit_store::Profile;
use greenlit_trust::machines;
use temporalio_sdk::WorkerOptions;
use temporalio_sdk::activities::ActivityContext;
use temporalio_sdk::runtime::PollerBehavior;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::link::{Fault, Heard, Line};
use crate::offer::{Machine, Offer};
use crate::support::{Tell, apart};
use crate::visit::Visit;
use crate::wire::{Hello, Ticket, Welcome};
use crate::workflow::Activities;
use crate::{link, temporal};

const AFTER_A_FAULT: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);
/// Heartbeats are paced here, by each run's own limit. The SDK would hold them back for most of
/// that.
const LEAST_BETWEEN_BEATS: Duration = Duration::from_millis(200);

/// Until `stop`, when it hands each run back for another machine to go on with.
pub async fn work(
    profile: &Profile,
    offer: Offer,
    tell: Tell,
    stop: CancellationToken,
) -> Result<()> {
    profile.as_owner()?;
    let machine = Arc::new(Machine {
        line: Line::open(&machines::membership(&profile.home)?)?,
        profile: profile.clone(),
        offer,
        tell,
    });
    apart(2, async move || {
        let Machine { profile, offer, .. } = &*machine;
        let key = machines::machine_key(&machine.profile.home)?;
        let client = offer
            .temporal
            .connect(profile, format!("greenlit machine {key}"))
            .await?;
        while !stop.is_cancelled() {
            // Only a machine that the owner hears takes activities, which it could otherwise only
            // fail.
            let Some(welcome) = stop
                .run_until_cancelled(machine.until_welcome())
                .await
                .transpose()?
            else {
                break;
            };
            let slots = text::count(offer.slots.into(), "slot");
            let labels = words::labels(&offer.labels);
            (machine.tell)(&format!(
                "Working as {}, with {slots} and {labels}.",
                welcome.name
            ));
            let shift = stop.child_token();
            let ends = async {
                shift
                    .run_until_cancelled(machine.while_trusted(welcome))
                    .await;
                shift.cancel();
            };
            temporal::poll(
                client.clone(),
                machine.options(Activities(machine.clone(), shift.clone())),
                ends,
            )
            .await?;
        }
        machine
            .hello(0)
            .await
            .or_log("telling the owner that this machine leaves");
        Ok(())
    })
    .await
}

impl Machine {
    fn options(&self, activities: Activities) -> WorkerOptions {
        let slots = || FixedSizeSlotSupplier::new(self.offer.slots.into());
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(slots())
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
            .local_activity_task_slot_supplier(slots())
            .nexus_task_slot_supplier(slots());
        WorkerOptions::new(temporal::queue(&self.line.owner, &self.offer.labels))
            .deployment_options(temporal::deployment())
            .tuner(tuner.build())
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(1))
            .max_heartbeat_throttle_interval(LEAST_BETWEEN_BEATS)
            .register_activities(activities)
            .build()
    }

    async fn hello(&self, slots: u16) -> Heard<Welcome> {
        let hello = Hello {
            owner: self.line.owner.clone(),
            namespace: self.offer.temporal.namespace.clone(),
            labels: self.offer.labels.clone(),
            slots,
        };
        link::read(
            link::send(
                self.line
                    .post(
                        "hello",
                        &machines::sign_request(&self.profile.home, &hello)?,
                    )
                    .timeout(PATIENCE),
            )
            .await?,
        )
        .await
    }

    async fn until_welcome(&self) -> Result<Welcome> {
        let mut told = String::new();
        loop {
            let line = match self.hello(self.offer.slots).await {
                Ok(welcome) => return Ok(welcome),
                Err(Fault::Failed(error)) => return Err(error),
                Err(Fault::Untrusted) => format!(
                    "Waiting until the owner trusts this machine. There, run: greenlit fleet trust NAME {}",
                    machines::machine_key(&self.profile.home)?
                ),
                Err(fault) => format!("Waiting, because {fault}."),
            };
            if std::mem::replace(&mut told, line.clone()) != line {
                (self.tell)(&line);
            }
            sleep(AFTER_A_FAULT).await;
        }
    }

    /// An owner that is away ends nothing: each run has its own lease.
    async fn while_trusted(&self, welcome: Welcome) {
        let mut pause = Duration::from_millis(welcome.again_in_ms);
        loop {
            sleep(pause).await;
            pause = match self.hello(self.offer.slots).await {
                Ok(welcome) => Duration::from_millis(welcome.again_in_ms),
                Err(Fault::Untrusted) => return,
                Err(_) => AFTER_A_FAULT,
            };
        }
    }

    /// An error means that the run needs another attempt, and may say how long that should wait.
    pub async fn attend(
        &self,
        context: &ActivityContext,
        ticket: Ticket,
        shift: &CancellationToken,
    ) -> std::result::Result<(), Option<Duration>> {
        let info = context.info();
        let run = ticket.run.clone();
        let heartbeat = info.heartbeat_timeout.unwrap_or(Duration::from_mins(1));
        // If Temporal gives up on this attempt, the run still goes on for as long as the owner
        // hears it.
        let beat = async {
            loop {
                context
                    .record_heartbeat(())
                    .await
                    .or_log("sending a heartbeat");
                sleep(heartbeat / 6).await;
            }
        };
        let visited = tokio::select! {
            visited = Visit::make(self, ticket, info.attempt, heartbeat, shift) => visited,
            never = beat => never,
        };
        match &visited {
            Ok(line) => (self.tell)(line),
            Err(fault) => (self.tell)(&format!("Run {run} is dropped here: {fault}.")),
        }
        match visited {
            Ok(_) | Err(Fault::Over) => Ok(()),
            Err(Fault::Fenced) => Err(Some(heartbeat / 2)),
            Err(_) => Err(None),
        }
    }
}
