//! A run as it stands now, and the short form of it that lists and `--json` give.

use std::path::PathBuf;

use greenlit_core::door::{Delivery, Status, Verb};
use greenlit_core::ids::{Digest, JobName, MachineName, ObjectId, RunId};
use greenlit_core::money::{Spend, Tokens, Usd};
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
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    /// `None` where some of the spending could not be read.
    pub usd: Option<f64>,
    pub at_least_usd: f64,
    /// What was set aside for calls whose cost never came. It counts against the budget too.
    #[serde(default)]
    pub reserved_usd: f64,
    pub tokens: Tokens,
}

impl From<Spend> for Cost {
    fn from(spend: Spend) -> Self {
        Self {
            usd: spend.cost().map(Usd::dollars),
            at_least_usd: spend.at_least.dollars(),
            reserved_usd: (spend.reserved + spend.guessed).dollars(),
            tokens: spend.tokens,
        }
    }
}

impl From<Cost> for Spend {
    fn from(cost: Cost) -> Self {
        let [at_least, reserved] = [cost.at_least_usd, cost.reserved_usd]
            .map(|usd| Usd::from_dollars(usd).unwrap_or_default());
        Self {
            tokens: cost.tokens,
            at_least,
            reserved,
            exact: cost.usd.is_some(),
            ..Self::NOTHING
        }
    }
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

    pub fn summary(&self) -> Summary {
        let (state, request) = (&self.state, &self.state.request);
        Summary {
            run: request.run.clone(),
            job: request.job.name.clone(),
            spec_hash: request.job.hash().clone(),
            repo: request.repo.clone(),
            status: self.status,
            outcome: state.outcome(),
            reason: state.ended.as_ref().map(|(_, reason)| reason.clone()),
            commit: state.green_commit().cloned(),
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
        }
    }
}
