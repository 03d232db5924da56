//! The words every other crate shares: jobs, events, money and the state of a run. No I/O and no
//! async.

pub mod approval;
pub mod best_of;
pub mod calls;
pub mod cost;
pub mod door;
pub mod dotenv;
pub mod doubt;
pub mod event;
pub mod fitted;
pub mod hosts;
pub mod ids;
pub mod interview;
pub mod job;
pub mod json;
pub mod lineup;
mod logged;
pub mod message;
pub mod models;
pub mod money;
pub mod outcome;
pub mod plan;
pub mod playbook;
pub mod project;
pub mod record;
pub mod resources;
pub mod retry;
pub mod scope;
pub mod secrets;
pub mod state;
pub mod task;
pub mod text;
pub mod verbs;
pub mod words;

pub use self::logged::Logged;
