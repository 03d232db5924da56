//! The interview: from answers in plain words to a job that has been measured and is ready to sign.

mod compose;
pub mod conversation;
mod draft;
mod fill;
pub mod flow;
mod questions;
pub mod state;
mod template;
pub mod unfinished;
mod vet;
