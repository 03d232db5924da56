//! Server-sent events. Each stream reads files at its reader's pace, so nothing queues up for one
//! that has stalled.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{StreamExt, stream};
use greenlit_core::ids::{Digest, RunId};
use greenlit_store::journal::Reader;
use greenlit_store::pulse::Pulse;
use serde_json::json;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::problem::{Problem, Result};
use super::{App, lock};

pub const OF_ALL: &str = "/api/events";
pub const OF_A_RUN: &str = "/api/runs/{run}/events";
const LOOK: Duration = Duration::from_millis(150);
const BATCH: usize = 500;

fn last_event(headers: &HeaderMap) -> Option<String> {
    headers
        .get("last-event-id")
        .map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned())
}

/// It never returns. With nobody listening it looks at nothing.
pub async fn keep_pulse(app: &App) {
    let mut pulse = Pulse::default();
    loop {
        let stored = (app.pulse.receiver_count() > 0)
            .then(|| block_in_place(|| pulse.take(&app.profile).ok()));
        let now = stored.map(|stored| {
            Digest::of(format!("{stored:?} {}", lock(&app.changes)))
                .short()
                .to_owned()
        });
        let now = now.unwrap_or_default();
        app.pulse
            .send_if_modified(|then| std::mem::replace(then, now.clone()) != now);
        sleep(LOOK).await;
    }
}

/// An event's id stands for the state of everything, so one who comes back is told at once if they
/// have missed a change.
pub async fn of_all(State(app): State<Arc<App>>, headers: HeaderMap) -> impl IntoResponse {
    let events = stream::unfold(
        (app.pulse.subscribe(), last_event(&headers)),
        async |(mut pulse, seen)| {
            let now = pulse
                .wait_for(|now| !now.is_empty() && Some(now) != seen.as_ref())
                .await
                .ok()?
                .clone();
            let event = Event::default()
                .event("changed")
                .id(&now)
                .retry(Duration::from_secs(1))
                .data("{}");
            Some((Ok::<_, Infallible>(event), (pulse, Some(now))))
        },
    );
    Sse::new(events).keep_alive(KeepAlive::default())
}

/// It stays open after the run's end, because a decision or a resume adds to the journal.
pub async fn of_a_run(
    State(app): State<Arc<App>>,
    run: std::result::Result<Path<RunId>, PathRejection>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let reader = run
        .ok()
        .and_then(|run| Reader::open(&app.profile.home.journal(&run)).ok());
    let reader = reader.ok_or_else(|| Problem::missing("run"))?;
    let after = last_event(&headers)
        .map_or(Ok(0), |id| id.parse())
        .map_err(|_| Problem::bad("`Last-Event-ID` must be an entry's `seq`"))?;
    let batches = stream::unfold(Some(reader), move |reader| async move {
        let mut reader = reader?;
        loop {
            match block_in_place(|| reader.entries_after(after, BATCH)) {
                Ok(entries) if entries.is_empty() => sleep(LOOK).await,
                Ok(entries) => {
                    let event = |entry: &greenlit_core::event::Entry| {
                        Event::default()
                            .event("entry")
                            .id(entry.seq.to_string())
                            .data(json!(entry).to_string())
                    };
                    return Some((entries.iter().map(event).collect(), Some(reader)));
                }
                Err(error) => {
                    return Some((
                        vec![
                            Event::default()
                                .event("problem")
                                .data(error.to_json().to_string()),
                        ],
                        None,
                    ));
                }
            }
        }
    });
    Ok(
        Sse::new(batches.flat_map(stream::iter).map(Ok::<_, Infallible>))
            .keep_alive(KeepAlive::default()),
    )
}
