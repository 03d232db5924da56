//! A run as it stands now, and the short form of it that lists and `--json` give.

use std::path::PathBuf;

use greenlit_core::cost::Cost;
use greenlit_core::door::{Delivery, Status, Verb};
use greenlit_core::ids::{Digest, JobName, MachineName, ObjectId, RunId};
use greenlit_core::lineup::{Cause, Shift};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Candidate;
use greenlit_core::state::RunState;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Run {
    pub state: RunState,
    pub status: Status,
    pub delivery: Option<Delivery>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub run: RunId,
    pub job: JobName,
    pub spec_hash: Digest,
    pub repo: PathBuf,
    pub status: Status,
    pub outcome: Option<Outcome>,
    pub reason: Option<String>,
    /// Only ever a commit that passed the gate.
    pub commit: Option<ObjectId>,
    /// The newest work, whatever the gate made of it.
    pub candidate: Option<ObjectId>,
    pub branch: Option<String>,
    pub seed: ObjectId,
    pub attempts: u32,
    pub cost: Cost,
    #[schemars(with = "String")]
    pub started: Timestamp,
    pub elapsed_ms: u64,
    /// The fleet's machine that has it, or had it last.
    #[serde(default)]
    pub machine: Option<MachineName>,
    /// Each worker that had a turn, in order. One that came back is there twice.
    pub workers: Vec<WorkersPart>,
}

/// What one worker did in a run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkersPart {
    pub worker: String,
    pub cost: Cost,
    /// Why another took over.
    pub relieved: Option<String>,
    /// That was for its work, and not for its provider.
    pub was_stuck: bool,
}

impl Run {
    pub fn of(state: RunState, owned: bool) -> Self {
        Self {
            status: Status::of(&state, owned, Timestamp::now()),
            state,
            delivery: None,
        }
    }

    pub fn id(&self) -> &RunId {
        &self.state.request.run
    }

    pub fn verbs(&self) -> Vec<Verb> {
        self.status.verbs(&self.state, self.delivery)
    }

    /// Whether it is a green that went to a task which was then cancelled.
    pub fn is_returned(&self) -> bool {
        self.delivery == Some(Delivery::Returned)
    }

    /// Whether accepting it could open a pull request.
    pub fn can_be_proposed(&self) -> bool {
        let request = &self.state.request;
        !request.job.stands_alone() && !request.snapshot && request.job_file.is_some()
    }

    /// The newest work, if it differs from the baseline.
    pub fn work(&self) -> Option<&Candidate> {
        self.state
            .candidate
            .as_ref()
            .filter(|candidate| candidate.changes.total > 0)
    }

    /// The receipt of the commit that landed, or else of the run's own. It need not exist.
    pub fn receipt(&self, home: &crate::Home) -> PathBuf {
        let landed = Some(home.landed_receipt(self.id()))
            .filter(|file| self.state.landed().is_some() && file.exists());
        landed.unwrap_or_else(|| home.receipt(self.id()))
    }

    pub fn workers(&self) -> Vec<WorkersPart> {
        let part = |shift: &Shift| {
            Some(WorkersPart {
                worker: self.state.request.job.workers.get(shift.worker)?.name(),
                cost: self.state.spend_of(shift).into(),
                relieved: shift.ended.as_ref().map(|cause| cause.reason().to_owned()),
                was_stuck: matches!(shift.ended, Some(Cause::Stuck { .. })),
            })
        };
        self.state
            .lineup
            .shifts()
            .filter(|shift| shift.turns > 0)
            .filter_map(part)
            .collect()
    }

    pub fn summary(&self) -> Summary {
        let state = &self.state;
        let request = &self.state.request;
        Summary {
            run: request.run.clone(),
            job: request.job.name.clone(),
            spec_hash: request.job.hash().clone(),
            repo: request.repo.clone(),
            status: self.status,
            outcome: state.outcome(),
            reason: state.ended.as_ref().map(|(_, reason)| reason.clone()),
            commit: state
                .landed()
                .map(|(_, commit, _)| commit)
                .or(state.green_commit())
                .cloned(),
            candidate: self.work().map(|work| work.commit.clone()),
            branch: self
                .work()
                .filter(|_| self.status != Status::Rejected)
                .map(|_| state.branch.clone()),
            seed: request.seed.clone(),
            attempts: state.attempts_started,
            cost: state.spend().into(),
            started: state.started,
            elapsed_ms: state.elapsed.as_millis() as u64,
            machine: state.machine.clone(),
            workers: self.workers(),
        }
    }
}
