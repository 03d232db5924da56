//! A project as it stands.

use greenlit_core::cost::Cost;
use greenlit_core::ids::TaskId;
use greenlit_core::json::joined;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::project::{Item, ItemProgress, ProjectProgress, RoundProgress};
use greenlit_core::task::Status;
use greenlit_error::Error;
use greenlit_tasks::trouble;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::next::{Next, NextStep};
use super::standing::Standing;

pub struct Report {
    pub progress: ProjectProgress,
    pub is_running: bool,
    pub spend: Spend,
    pub next: Next,
    /// What keeps a task from going further.
    pub waiting: Vec<(TaskId, Error)>,
    /// What stopped the run, or kept the reconciler from looking.
    pub error: Option<Error>,
}

pub fn guard(item: &Item) -> &'static str {
    if item.checks.is_empty() {
        "guarded against regressions only"
    } else {
        "guarded by its check"
    }
}

fn item_json(one: &ItemProgress) -> Value {
    let task = one.task.as_ref();
    json!({
        "id": one.item.id,
        "title": one.item.text,
        "status": one.state,
        "why": one.why,
        "after": one.item.after,
        "checks": one.item.checks.iter().map(|check| &check.cmd).collect::<Vec<_>>(),
        "guard": guard(&one.item),
        "issue": one.item.issue,
        "task": task.map(|task| &task.id),
        "pr": task.map(|task| &task.pull),
        "commit": task.and_then(|task| task.landed.as_ref()).map(|landed| &landed.commit),
    })
}

impl Report {
    pub fn standing(&self) -> Standing {
        Standing::of(&self.progress, self.is_running, self.next.needs_person)
    }

    /// Something is left to do, and no process is doing it.
    pub(crate) fn is_unattended(&self) -> bool {
        !self.is_running && self.next.step != NextStep::Nothing
    }

    /// Whether a person has started it, and it waits for nothing but a process.
    pub(crate) fn can_advance(&self, now: Timestamp) -> bool {
        let progress = &self.progress;
        let is_free = match &progress.project.stop {
            Some(stop) => !stop.needs_a_person(),
            None => !self.next.needs_person,
        };
        self.is_unattended()
            && is_free
            && progress.hold(now).is_none()
            && progress.rounds.iter().any(RoundProgress::has_begun)
    }

    /// Of `project run`.
    pub fn exit_code(&self) -> u8 {
        let progress = &self.progress;
        let project = &self.progress.project;
        let is_short = progress
            .rounds
            .iter()
            .any(|round| round.status.has_ended() && round.unaccepted().next().is_some());
        let is_blocked = progress
            .root
            .as_ref()
            .is_some_and(|root| root.status() == Status::Blocked);
        let is_wanting = is_short || is_blocked || project.stop.is_some() || project.is_abandoned;
        self.error
            .as_ref()
            .map_or(is_wanting.into(), |error| error.class().1)
    }

    pub fn to_json(&self) -> Value {
        let progress = &self.progress;
        let project = &self.progress.project;
        let round = |round: &RoundProgress| {
            let items: Vec<Value> = round.items.iter().map(item_json).collect();
            json!({ "number": round.number, "title": round.title, "status": round.status, "acked": round.status.has_ended() && !round.is_unacked(), "items": items })
        };
        let root = progress.root.as_ref();
        let json = json!({
            "project": project.id(),
            "title": project.signed.plan.title,
            "standing": self.standing(),
            "version": project.version,
            "plan": project.signed.file.to_string_lossy(),
            "planHash": project.signed.plan.hash(),
            "specHash": project.signed.job.hash(),
            "branch": progress.branch(),
            "task": root.map(|root| &root.id),
            "taskStatus": root.map(|root| root.status()),
            "pr": root.map(|root| &root.pull),
            "running": self.is_running,
            "abandoned": project.is_abandoned,
            "halted": project.stop,
            "rounds": progress.rounds.iter().map(round).collect::<Vec<_>>(),
            "cost": Cost::from(self.spend),
            "budgetUsd": project.budget().map(Usd::dollars),
            "decisions": project.decisions,
            "waiting": self.waiting.iter().map(|(id, error)| joined(json!({ "task": id }), trouble(error))).collect::<Vec<_>>(),
            "next": self.next,
        });
        joined(json, self.error.as_ref().map_or(json!({}), trouble))
    }
}

#[cfg(test)]
mod tests {
    use greenlit_core::project::StopCause;

    #[test]
    fn a_stored_stop_by_a_signal_is_told_from_any_other() {
        for (stored, cause) in [
            ("The process was told to stop.", StopCause::Signal),
            (
                "The forge is down.",
                StopCause::Other("The forge is down.".into()),
            ),
        ] {
            assert_eq!(
                serde_json::from_value::<StopCause>(stored.into()).unwrap(),
                cause
            );
            assert_eq!(cause.to_string(), stored);
        }
    }
}
