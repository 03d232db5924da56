//! Workers: whoever edits the workspace. Nothing that a worker says or returns is evidence; only
//! the gate judges.

mod agent;
pub mod agents;
mod builtin;
mod cli;
mod command;
mod credential;
mod folder;
mod index;
mod instructions;
mod lineup;
mod login;
pub mod mcp;
mod tally;
mod transcript;
mod turn;

use async_trait::async_trait;
use greenlit_core::hosts::AllowedHost;
use greenlit_core::job::Job;
use greenlit_sandbox::Variables;

use self::agent::Agent;
pub use self::builtin::memory::notes;
pub use self::cli::{Cli, Sample};
pub use self::folder::Folder;
pub use self::index::Index;
pub use self::lineup::{AtWork, Lineup};
pub use self::turn::{
    Brief, GIVE_UP, Handover, LONGEST_ANSWER, Offer, Progress, Toolbox, Turn, TurnReport, gave_up,
};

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

/// The servers that a job's worker needs for its model, and to renew its login.
pub fn model_hosts(job: &Job, variables: &Variables) -> Vec<AllowedHost> {
    let (variable, usual) =
        agents::of(job.provider).map_or(("", &[][..]), |cli| (cli.server_variable, cli.servers));
    let variables = &with_its_settings(job, variables);
    let chosen = job.base_url.as_deref().or(variables.get(variable));
    chosen
        .as_ref()
        .map_or(usual, std::slice::from_ref)
        .iter()
        .filter_map(|url| AllowedHost::of_url(url))
        .collect()
}

/// The user's variables, with the server and the key that their agent's own settings give it. Those two go together, so
/// they count only where neither the shell nor the job names another.
fn with_its_settings(job: &Job, variables: &Variables) -> Variables {
    let Some(cli) = agents::of(job.provider) else {
        return variables.clone();
    };
    let own = (cli.own_variables)(variables);
    let server = own
        .iter()
        .find(|(name, _)| name == cli.server_variable)
        .map(|(_, url)| url.trim_end_matches('/'));
    let is_for_this_job = job
        .base_url
        .as_ref()
        .is_none_or(|url| Some(url.trim_end_matches('/')) == server);
    let all = variables
        .iter()
        .map(|(name, value)| (name.clone(), value.clone()));
    all.chain(own.iter().filter(|_| is_for_this_job).cloned())
        .collect()
}

/// The worker that a job names.
pub fn for_job(job: &Job, variables: &Variables) -> Result<Box<dyn Worker>, Unavailable> {
    Ok(match agents::of(job.provider) {
        Some(cli) => Box::new(Agent::new(cli, job, &with_its_settings(job, variables))?),
        None if job.provider.is_api() => Box::new(builtin::BuiltIn::new(job, variables)?),
        None => Box::new(command::Command::new(job, variables)?),
    })
}
