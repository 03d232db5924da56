//! Writing things for a person: jobs, bundles, workflow files and service files.

pub mod bundle;
pub mod connect;
pub mod export;
mod goal;
pub mod interview;
pub mod pipeline;
pub mod propose;
pub mod refit;
mod wishes;
pub mod workflow;
