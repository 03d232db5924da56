//! The gate's decisions, each in a small repository with real git and real commands.
//!
//! A module has the name of the source that it is about, so that `scripts/mutants` can try it first.

mod allowed;
mod alone;
mod baseline;
mod cache;
mod canary;
mod excuses;
mod grade;
mod guarded;
mod judge;
mod kinds;
mod layer;
mod projects;
mod protect;
mod scene;
mod setup;
mod stability;
mod stage;
mod subject;
mod suppressions;
mod told;
