//! The table that each agent CLI fills in.

use std::io;
use std::path::Path;
use std::time::Duration;

use greenlit_core::event::TurnEnd;
use greenlit_core::job::Job;
use greenlit_core::money::{Price, Spend};
use greenlit_sandbox::{Launch, Variables};
use serde_json::Value;

use crate::credential::Source;
use crate::turn::Turn;

/// What is known of one agent CLI. It reads its prompt on stdin, and prints an event in JSON on
/// each line.
pub struct Cli {
    /// Its name on `PATH`.
    pub program: &'static str,
    /// The npm package that installs it.
    pub package: &'static str,
    /// The variable with an API key that it can work with, as a CI job gives one.
    pub key: &'static str,
    /// The variable that sends it to another server.
    pub(crate) server_variable: &'static str,
    /// The servers that it otherwise needs, for its model and to renew its login.
    pub(crate) servers: &'static [&'static str],
    /// Where it records its session, inside the configuration folder.
    pub(crate) transcripts: &'static str,
    pub(crate) how_to_log_in: &'static str,
    /// Whether it is told the budget and stops itself, where the job has no price.
    pub(crate) keeps_a_cap: bool,
    /// The server and the key in the user's settings for it, unless their variables have either.
    pub(crate) own_variables: fn(&Variables) -> Vec<(String, String)>,
    pub(crate) starter: fn(&Job, &Variables) -> Box<dyn Starter>,
    /// One that has heard nothing yet.
    pub(crate) session: fn() -> Box<dyn Session>,
    pub sample: Sample,
}

/// What a CLI prints in two short turns, which the conformance test holds its entry to.
pub struct Sample {
    /// A turn that reads 10 tokens, writes 5, and finishes with the words `Done.`
    pub finished: &'static str,
    /// A turn that fails with the message `no such model`.
    pub failed: &'static str,
}

/// How a CLI is started for one job.
pub(crate) trait Starter: Send + Sync {
    /// Where a credential may be, best first.
    fn sources(&self, variables: &Variables) -> Vec<Source>;

    /// Completes a launch whose `argv` holds only the program. `folder` is empty, and is for its
    /// configuration.
    fn configure(&self, turn: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()>;
}

/// What a CLI has reported of one turn so far.
pub(crate) trait Session: Send {
    /// Takes an event from its output, and gives the lines of progress in it.
    fn event(&mut self, event: &Value) -> Vec<String>;
    /// The line of progress, if any, in a line of its stderr.
    fn remark(&self, _line: &str) -> Option<String> {
        None
    }
    /// The wait that the last event announced for a provider that throttles. It is given once.
    fn take_throttling(&mut self) -> Option<Duration> {
        None
    }
    /// Takes a record from its transcript.
    fn record(&mut self, record: &Value);
    /// `None` until the CLI has said how the turn ends.
    fn end(&self) -> Option<TurnEnd>;
    fn spend(&self, price: Option<Price>) -> Spend;
    fn said(&self) -> &str;
}
