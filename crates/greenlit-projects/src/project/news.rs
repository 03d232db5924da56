//! What a running project tells whoever started it.

use std::time::Duration;

use greenlit_core::project::RoundProgress;
use greenlit_error::{Error, Result};
use greenlit_notify::Digest;
use greenlit_runs::digests;
use greenlit_store::Profile;
use greenlit_store::deliveries::Delivery;

use super::next::Next;

pub enum News<'a> {
    Round(&'a RoundProgress),
    Digest(&'a Digest),
    Undelivered(&'a Delivery),
    /// Nothing can go on for now.
    Waiting(&'a Next),
    Retrying(&'a Error, Duration),
}

pub type Tell<'a> = &'a (dyn Fn(News<'_>) + Send + Sync);

/// Tells of digests that have been queued, and delivers all that are.
pub async fn send(profile: &Profile, digests: &[Digest], tell: Tell<'_>) -> Result<()> {
    digests.iter().for_each(|digest| tell(News::Digest(digest)));
    digests::deliver(profile)
        .await?
        .iter()
        .for_each(|failed| tell(News::Undelivered(failed)));
    Ok(())
}
