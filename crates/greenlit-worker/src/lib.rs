//! Workers: whoever edits the workspace. Nothing that a worker says or returns is evidence; only
//! the gate judges.

mod acp;
mod agent;
pub mod agents;
mod aside;
mod builtin;
mod cli;
mod clouds;
mod command;
mod credential;
mod folder;
mod index;
mod instructions;
mod lineup;
mod login;
pub mod mcp;
mod own_files;
mod setup;
mod tally;
mod transcript;
mod turn;
mod watch;

use async_trait::async_trait;
use greenlit_core::hosts::AllowedHost;
use greenlit_core::job::{Job, Provider};
use greenlit_sandbox::Variables;

use self::agent::Agent;
pub use self::builtin::memory::notes;
pub use self::cli::{Cli, Installer, Sample};
pub use self::folder::Folder;
pub use self::index::Index;
pub use self::instructions::Layout;
pub use self::lineup::{AtWork, Lineup};
use self::setup::Setup;
pub use self::turn::{
    Brief, GIVE_UP, Handover, LONGEST_ANSWER, Offer, Progress, Toolbox, Turn, TurnReport, gave_up,
};

/// In the command of each hook that greenlit adds to an agent's settings.
pub const HOOK_MARK: &str = " hook event ";

/// One bounded turn: a prompt goes in, the workspace may change, and a report comes out.
#[async_trait]
pub trait Worker: Send + Sync {
    /// Returns once its processes are gone, and soon after the turn is cancelled or out of time.
    async fn turn(&self, turn: &Turn<'_>) -> TurnReport;

    /// The credentials that this worker holds now. They are redacted from records, and no candidate
    /// may contain one.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// greenlit's own agent keeps to a brief's verbs, and calls its model from outside the sandbox.
    fn is_built_in(&self) -> bool {
        false
    }

    /// Where its instructions are, unless it finds them itself.
    fn layout(&self) -> Option<Layout> {
        None
    }

    /// Those that can take over from it, in the job's order.
    fn fallbacks(&self) -> &[Box<dyn Worker>] {
        &[]
    }
}

/// A worker that cannot start on this machine, found before anything is spent.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Unavailable {
    pub problem: String,
    /// What the user can do about it.
    pub remedy: String,
}

impl Unavailable {
    pub(crate) fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            remedy: remedy.into(),
        }
    }
}

fn cli_of(provider: Provider) -> Option<&'static Cli> {
    agents::of(provider).or((provider == Provider::Acp).then_some(&acp::ANY))
}

fn setup_of(job: &Job, variables: &Variables) -> Option<Setup> {
    Some((cli_of(job.provider)?.starter)(job, variables).ok()?.0)
}

/// The servers that a job's worker needs for its model, and to renew its login.
pub fn model_hosts(job: &Job, variables: &Variables) -> Vec<AllowedHost> {
    let servers = setup_of(job, variables)
        .map(|setup| setup.servers)
        .unwrap_or_default();
    let chosen = job
        .base_url
        .as_ref()
        .map_or(&servers[..], std::slice::from_ref);
    chosen
        .iter()
        .filter_map(|url| AllowedHost::of_url(url))
        .collect()
}

/// What a job's worker gets of the user's own set-up, in words for a person who signs.
pub fn lent_to(job: &Job, variables: &Variables) -> Vec<String> {
    setup_of(job, variables)
        .map(|setup| setup.words)
        .unwrap_or_default()
}

/// The worker that a job names.
pub fn for_job(job: &Job, variables: &Variables) -> Result<Box<dyn Worker>, Unavailable> {
    Ok(match cli_of(job.provider) {
        Some(cli) => Box::new(Agent::new(cli, job, variables)?),
        None if job.provider.is_api() => Box::new(builtin::BuiltIn::new(job, variables)?),
        None => Box::new(command::Command::new(job, variables)?),
    })
}
