//! One thing that waits for a person, as a row.

use std::path::Path;

use greenlit_core::words;
use greenlit_projects::inbox::{self, Kind, Urgency};
use greenlit_store::{Home, records};
use schemars::JsonSchema;
use serde::Serialize;

use super::action::{Action, Consequence};
use super::badge::{Badge, Tone};
use super::place::Place;
use super::run::{RunRow, row_of};

#[derive(Serialize, JsonSchema)]
pub struct Waiting {
    kind: Kind,
    id: String,
    place: Option<Place>,
    title: String,
    what: String,
    /// What deals with it in a terminal.
    command: String,
    /// Of a run.
    run: Option<RunRow>,
    badge: Badge,
    /// `what`, less whatever the badge says.
    summary: String,
    /// Those that have no other page. They are below `/inbox`.
    actions: Vec<Action>,
}

pub fn row(home: &Home, one: inbox::Waiting) -> Waiting {
    let id = one
        .id
        .parse()
        .ok()
        .filter(|_| matches!(one.kind, Kind::Run | Kind::Call));
    let run = id.and_then(|id| records::show(home, &id).ok());
    let ended = run.as_ref().filter(|_| one.kind == Kind::Run);
    let (word, tone) = match (one.kind, one.urgency) {
        (Kind::Job | Kind::Undelivered, _) => ("failed", Tone::Bad),
        (_, Urgency::Stuck) => ("blocked", Tone::Bad),
        (_, Urgency::Doubted) => ("needs review", Tone::Warn),
        _ => ("waiting", Tone::Warn),
    };
    let reason = |run: &greenlit_store::Run| words::unlanded(&run.state).or(run.summary().reason);
    let actions = match one.kind {
        Kind::Undelivered => vec![
            Action::new("retry", "Try again"),
            Action::new(format!("{}/dismiss", one.id), "Dismiss").that(
                Consequence::Deletes,
                "The digest is deleted, and is not tried again.",
            ),
        ],
        _ => Vec::new(),
    };
    Waiting {
        badge: ended.map_or(Badge::new(one.kind, word, tone), |run| row_of(run).badge),
        summary: ended.and_then(reason).unwrap_or(one.what.clone()),
        run: run.as_ref().map(row_of),
        place: one.repo.map(|root| Place::of(Path::new(&root))),
        kind: one.kind,
        id: one.id,
        title: one.title,
        what: one.what,
        command: one.command,
        actions,
    }
}
