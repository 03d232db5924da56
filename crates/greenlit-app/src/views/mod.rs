//! What a page shows of each thing: how it stands, its figures, and the actions that it offers. A
//! page has no rule of its own about any of those.

pub mod action;
pub mod badge;
pub mod inbox;
pub mod interview;
pub mod job;
pub mod model;
pub mod place;
pub mod project;
pub mod repository;
pub mod run;
pub mod spending;
pub mod task;
pub mod terms;
