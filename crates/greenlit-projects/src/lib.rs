//! Projects, the schedule and the inbox: all that starts tasks by itself, and what waits for a
//! person.

pub mod inbox;
pub mod project;
pub mod schedule;
