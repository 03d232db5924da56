//! The interview: from answers in plain words to a job that has been measured and is ready to sign.

mod compose;
pub mod conversation;
mod draft;
mod fill;
pub mod flow;
pub mod plain_goal;
mod questions;
pub mod state;
mod template;
mod vet;
