//! The forges against a real Gitea, and against the published description of the GitHub API.

#[path = "../contract/mod.rs"]
mod contract;
mod gitea;
mod openapi;
