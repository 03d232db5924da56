//! What the terminal and the server share: an operation that takes several steps, and the view of
//! its result.
//!
//! An operation that is one call, such as `greenlit_runs::door::reject`, is called where it is.

pub mod detached;
pub mod doctor;
pub mod door;
pub mod gate;
pub mod grant;
pub mod grant_summary;
pub mod handoff;
pub mod hook;
pub mod interviews;
pub mod jobs;
pub mod own_program;
pub mod plan_summary;
pub mod plans;
pub mod service;
pub mod tasks;
pub mod troubles;
pub mod views;
