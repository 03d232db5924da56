//! A run's workflow, and its one activity.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_common::{Priority, RetryPolicy};
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{ActivityOptions, ApplicationFailure, WorkflowContext, WorkflowResult};
use tokio_util::sync::CancellationToken;

use crate::offer::Machine;
use crate::wire::Ticket;

/// A run keeps its own time, and its waits for a provider can last for days. Temporal only needs
/// some limit.
const LONGEST_ATTEMPT: Duration = Duration::from_hours(366 * 24);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A workflow's input. Running workflows are replayed from it, so what is done with it must never
/// change.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Errand {
    pub ticket: Ticket,
    pub queue: String,
    pub heartbeat_ms: u64,
    /// A merge waits for it, so it goes before the runs in its queue.
    pub is_question: bool,
}

#[workflow]
#[derive(Default)]
pub struct GreenlitRun;

#[workflow_methods]
impl GreenlitRun {
    #[run(name = "greenlit-run")]
    pub async fn run(context: &mut WorkflowContext<Self>, errand: Errand) -> WorkflowResult<()> {
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ATTEMPT)
            .task_queue(errand.queue)
            .heartbeat_timeout(Duration::from_millis(errand.heartbeat_ms))
            .retry_policy(
                RetryPolicy::builder()
                    .maximum_interval(LONGEST_PAUSE)
                    .build(),
            )
            .priority(
                Priority::builder()
                    .maybe_priority_key(errand.is_question.then_some(1))
                    .build(),
            );
        Ok(context
            .execute_activity(Activities::attempt, errand.ticket, options.build())
            .await?)
    }
}

/// With the token that ends its shift.
pub struct Activities(pub Arc<Machine>, pub CancellationToken);

#[activities]
impl Activities {
    /// It fails where another attempt is needed. Why goes to the machine's log, and not into the
    /// history.
    #[activity(name = "greenlit-attempt")]
    pub async fn attempt(
        self: Arc<Self>,
        context: ActivityContext,
        ticket: Ticket,
    ) -> Result<(), ActivityError> {
        self.0
            .attend(&context, ticket, &self.1)
            .await
            .map_err(|wait| {
                let failure = ApplicationFailure::builder("this machine did not finish it")
                    .maybe_next_retry_delay(wait);
                ActivityError::application(failure.build())
            })
    }
}
