//! Writing things for a person: jobs, bundles, workflow files and service files.

pub mod bundle;
mod close;
pub mod connect;
pub mod export;
pub mod goal;
pub mod interview;
pub mod naming;
pub mod pipeline;
pub mod propose;
pub mod refit;
pub mod usual;
mod wishes;
pub mod workflow;
mod yaml;
