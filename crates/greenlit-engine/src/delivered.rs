//! What has become of a green that went to a task.

use greenlit_core::door::Delivery;
use greenlit_core::event::Decision;
use greenlit_core::ids::TaskId;
use greenlit_core::outcome::Outcome;
use greenlit_core::task::Status;

use crate::task::store::statuses_up_from;
use crate::{Engine, Result, Run};

impl Run {
    /// With what its task says of it, if it is a green that went to one.
    #[must_use]
    pub fn with_delivery(self, engine: &Engine) -> Self {
        let (Some(Outcome::Green), Some((Decision::Deliver { task }, _))) =
            (self.state.outcome(), &self.state.decision)
        else {
            return self;
        };
        // A run can be shown while the store cannot be read. Nothing is then deleted, and nothing delivered twice.
        Self {
            delivery: Some(delivery_by(engine, task).unwrap_or(Delivery::UnderWay)),
            ..self
        }
    }
}

fn delivery_by(engine: &Engine, id: &TaskId) -> Result<Delivery> {
    let statuses = if engine.home.has_tasks() {
        statuses_up_from(&engine.home.tasks(), id)?
    } else {
        Vec::new()
    };
    Ok(
        if statuses.is_empty() || statuses.contains(&Status::Cancelled) {
            Delivery::Returned
        } else if statuses.iter().all(|status| *status == Status::Completed) {
            Delivery::Completed
        } else {
            Delivery::UnderWay
        },
    )
}
