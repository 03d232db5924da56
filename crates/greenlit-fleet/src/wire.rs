//! What the owner's route and a machine say to each other, beyond a run's own types.

use greenlit_core::ids::{Digest, Labels, MachineName, RunId};
use serde::{Deserialize, Serialize};

/// A machine and an owner that differ in this do not understand each other.
pub const ROOT: &str = "/fleet/v1";
/// With a large file, the header that holds its pointer.
pub const PART: &str = "greenlit-part";

/// Each signed request names the owner's certificate, so that it is of no use with another owner.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub owner: Digest,
    /// Temporal's.
    pub namespace: String,
    pub labels: Labels,
    /// 0 for a machine that is leaving.
    pub slots: u16,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Welcome {
    pub name: MachineName,
    pub again_in_ms: u64,
}

/// All that Temporal is told of a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub version: u32,
    pub run: RunId,
    pub handover: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Claiming {
    pub owner: Digest,
    pub ticket: Ticket,
    pub attempt: u32,
    /// Of the secret that each later request of this attempt bears.
    pub pass: Digest,
}

/// The answer comes at once if there is news, and else after `wait_ms`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Asking {
    pub wait_ms: u64,
    pub is_halting: bool,
}

#[derive(Serialize, Deserialize)]
pub struct News {
    pub halt: bool,
}
