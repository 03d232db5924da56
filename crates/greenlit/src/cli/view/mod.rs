//! What is printed. Text from a job, a worker or a repository passes through `visible` here, so it
//! cannot steer the terminal.

pub mod actions;
pub mod door;
pub mod door_json;
#[cfg(feature = "fleet")]
pub mod fleet;
pub mod grant;
pub mod list;
pub mod live;
pub mod next;
pub mod plan;
pub mod project;
pub mod ruling;
pub mod soft;
pub mod stages;
pub mod task;
mod workers;

use console::{StyledObject, style};
use greenlit_core::outcome::Outcome;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

/// Adds one JSON object's fields to another.
pub fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

fn coloured<D>(outcome: Option<Outcome>, text: D) -> StyledObject<D> {
    match outcome {
        Some(Outcome::Green | Outcome::AlreadyGreen) => style(text).green(),
        Some(Outcome::Halted | Outcome::NeedsReview) | None => style(text).yellow(),
        Some(_) => style(text).red(),
    }
}

pub fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M")
        .to_string()
}

fn heading(title: &str) -> String {
    format!("\n{}\n", style(title).bold())
}
