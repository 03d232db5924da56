//! What a running project tells whoever started it.

use std::convert::Infallible;
use std::time::Duration;

use greenlit_core::ids::JobName;
use greenlit_core::project::{ItemState, ProjectProgress, RoundProgress};
use greenlit_core::task::Status;
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_notify::Digest;
use greenlit_runs::digests;
use greenlit_store::deliveries::Delivery;
use greenlit_store::{Profile, Store};
use jiff::Timestamp;

use super::next::Next;

const PULSE: Duration = Duration::from_mins(1);

pub enum News<'a> {
    Round(&'a RoundProgress),
    Digest(&'a Digest),
    Undelivered(&'a Delivery),
    /// Nothing can go on for now.
    Waiting(&'a Next),
    /// How it stands, while it goes on.
    Still(&'a str),
    Retrying(&'a Error, Duration),
}

pub type Tell<'a> = &'a (dyn Fn(News<'_>) + Send + Sync);

/// `None` while it only waits for a time or for a person, which it has said.
fn standing(progress: &ProjectProgress, now: Timestamp) -> Option<String> {
    let busy = progress.items().filter(|one| {
        matches!(
            one.state,
            ItemState::Running | ItemState::InReview | ItemState::Queued
        )
    });
    let root = progress
        .root
        .iter()
        .filter(|root| root.status().is_held() || root.status() == Status::AwaitingPrReview);
    let tasks = busy.filter_map(|one| {
        Some((
            format!("{} is {}", one.item.id, one.state),
            one.task.as_ref()?,
        ))
    });
    let of_root = root.map(|root| {
        (
            if root.status().is_held() {
                "its branch is worked on"
            } else {
                "its pull request waits for CI or a review"
            }
            .to_owned(),
            root,
        )
    });
    let each: Vec<String> = tasks
        .chain(of_root)
        .take(8)
        .map(|(words, task)| {
            let since = task.history.last().map_or(now, |change| change.at);
            format!(
                "{words} ({})",
                text::duration(now.duration_since(since).unsigned_abs())
            )
        })
        .collect();
    let done = progress.items().filter(|one| one.state.is_done()).count();
    (!each.is_empty()).then(|| {
        format!(
            "{done} of {} done; {}",
            progress.items().count(),
            each.join(", ")
        )
    })
}

/// So that a long turn, or a slow CI, is not silence.
pub async fn pulse(store: &Store, id: &JobName, tell: Tell<'_>) -> Infallible {
    loop {
        tokio::time::sleep(PULSE).await;
        // A store that cannot be read is for the work itself to report.
        if let Some(line) = store
            .progress(id)
            .ok()
            .and_then(|progress| standing(&progress, Timestamp::now()))
        {
            tell(News::Still(&line));
        }
    }
}

/// Tells of digests that have been queued, and delivers all that are.
pub async fn send(profile: &Profile, digests: &[Digest], tell: Tell<'_>) -> Result<()> {
    digests.iter().for_each(|digest| tell(News::Digest(digest)));
    digests::deliver(profile)
        .await?
        .iter()
        .for_each(|failed| tell(News::Undelivered(failed)));
    Ok(())
}
