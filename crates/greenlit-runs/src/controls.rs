//! How a caller follows and stops a run.

use greenlit_core::record::Backend;
use greenlit_core::state::Observer;
use tokio_util::sync::CancellationToken;

/// How the caller follows and stops a run.
#[derive(Clone, Copy)]
pub struct Controls<'a> {
    pub observer: Observer<'a>,
    pub halt: &'a CancellationToken,
    /// By default the strongest that works here, or for a run that exists, the one it had.
    pub backend: Option<Backend>,
}
