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
pub mod jobs;
pub mod place;
pub mod run_view;
pub mod service;
