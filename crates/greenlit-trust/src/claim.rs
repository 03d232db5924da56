//! What a receipt says.

use greenlit_core::cost::Cost;
use greenlit_core::ids::{Digest, MachineName, ObjectId, RunId};
use greenlit_core::job::Job;
use greenlit_core::money::Spend;
use greenlit_core::record::{Enforcement, Judgement, Request};
use greenlit_core::resources::ResourceLimits;
use greenlit_core::state::RunState;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Where a verdict was reached.
#[derive(Clone, Default)]
pub struct Site {
    pub sandbox: Option<Enforcement>,
    pub machine: Option<MachineName>,
}

impl Site {
    pub fn of(state: &RunState) -> Self {
        Self {
            sandbox: state.enforcement.clone(),
            machine: state.machine.clone(),
        }
    }
}

/// What a receipt says.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub run: RunId,
    pub spec_hash: Digest,
    pub job: Job,
    pub hidden: Vec<(usize, Digest)>,
    /// Who signed the job.
    pub signer: String,
    pub seed: ObjectId,
    pub baseline: ObjectId,
    #[serde(flatten)]
    pub judgement: Judgement,
    pub sandbox: Option<Enforcement>,
    /// What each program could take of the machine. `sandbox` says which of these held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<ResourceLimits>,
    /// Of a fleet, where the gate ran on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineName>,
    /// The host's ports and sockets that the stages could use.
    #[serde(default)]
    pub shared_state: Vec<String>,
    #[serde(default)]
    pub quarantine: Vec<String>,
    pub cost: Cost,
    pub issued: Timestamp,
}

impl Claim {
    pub fn of(state: &RunState, judgement: &Judgement) -> Self {
        Self::about(&state.request, judgement, Site::of(state), state.spend())
    }

    pub fn about(request: &Request, judgement: &Judgement, site: Site, spend: Spend) -> Self {
        Self {
            run: request.run.clone(),
            spec_hash: request.job.hash().clone(),
            job: request.job.clone(),
            hidden: request.hidden.clone(),
            signer: request.signer.clone(),
            seed: request.seed.clone(),
            baseline: request.baseline.clone(),
            judgement: judgement.clone(),
            limits: site
                .sandbox
                .as_ref()
                .and_then(|found| Some(request.job.resources.over(found.default_limits?))),
            sandbox: site.sandbox,
            machine: site.machine,
            shared_state: request.job.shared_state(),
            quarantine: request.job.quarantine.iter().cloned().collect(),
            cost: spend.into(),
            issued: Timestamp::now(),
        }
    }
}
