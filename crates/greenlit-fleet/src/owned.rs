//! What an owner has in hand while it serves, which its route shares.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use greenlit_core::ids::{Digest, RunId};
use greenlit_runs::fleet_status::Seen;
use greenlit_store::Profile;
use temporalio_client::Client;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::custody::Custody;
use crate::support::Tell;

pub(crate) struct App {
    pub profile: Profile,
    pub id: Digest,
    pub namespace: String,
    pub heartbeat: Duration,
    pub kept: Mutex<BTreeMap<RunId, Arc<Kept>>>,
    /// With whether it has changed since it was stored.
    pub seen: Mutex<(Vec<Seen>, bool)>,
    pub tell: Tell,
    pub client: Client,
    /// So that a fault which every run meets is told once.
    pub last_complaint: Mutex<String>,
}

pub(crate) struct Kept {
    pub custody: Custody,
    pub halt: CancellationToken,
    pub heard: Mutex<Instant>,
}
