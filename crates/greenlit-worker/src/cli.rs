//! The table that each agent CLI fills in.

use std::io;
use std::path::Path;
use std::time::Duration;

use greenlit_core::event::TurnEnd;
use greenlit_core::job::Job;
use greenlit_core::money::{Price, Spend};
use greenlit_sandbox::{Launch, Variables};
use serde_json::Value;

use crate::Unavailable;
use crate::setup::Setup;
use crate::turn::Turn;

pub(crate) type Started = Result<(Setup, Box<dyn Starter>), Unavailable>;

/// What is known of one agent CLI.
pub struct Cli {
    /// Its name on `PATH`.
    pub program: &'static str,
    pub source: Installer,
    /// The variable with an API key that it can work with, as a CI job gives one.
    pub key: &'static str,
    /// It has been run by the tests, and not only written from its docs.
    pub is_tried: bool,
    /// It takes its prompt by the Agent Client Protocol, and not as the whole of its stdin.
    pub(crate) speaks_acp: bool,
    /// Where it records its session, inside the configuration folder.
    pub(crate) transcripts: &'static str,
    pub(crate) how_to_log_in: &'static str,
    /// Whether it is told the budget and stops itself, where the job has no price.
    pub(crate) keeps_a_cap: bool,
    /// Paths of a repository whose hooks or plugins it would load, whatever it is told. They are out of the way until
    /// it first asks to use a tool.
    pub(crate) would_load: &'static [&'static str],
    /// Folders that it makes in a repository for itself.
    pub(crate) litter: &'static [&'static str],
    /// Reads the user's settings for it.
    pub(crate) starter: fn(&Job, &Variables) -> Started,
    /// One that has heard nothing yet.
    pub(crate) session: fn() -> Box<dyn Session>,
    pub sample: Sample,
}

#[derive(Clone, Copy)]
pub enum Installer {
    Npm(&'static str),
    Pip(&'static str),
    /// The page that says how.
    Page(&'static str),
}

impl Installer {
    pub fn advice(self) -> String {
        match self {
            Self::Npm(package) => format!("install it with `npm install -g {package}`"),
            Self::Pip(package) => format!("install it with `pipx install {package}`"),
            Self::Page(page) => format!("install it as {page} says"),
        }
    }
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
    /// Completes a launch whose `argv` holds only the program. `folder` is empty, and is for its
    /// configuration.
    fn configure(&self, turn: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()>;

    /// The model that has to be asked for over the Agent Client Protocol.
    fn model_to_select(&self) -> Option<&str> {
        None
    }
}

/// What a CLI has reported of one turn so far.
pub(crate) trait Session: Send {
    /// Takes an event from its output, and gives the lines of progress in it.
    fn event(&mut self, event: &Value) -> Vec<String>;
    /// Takes a line of its output that is no event, and says whether that is progress.
    fn text(&mut self, _line: &str) -> bool {
        false
    }
    /// The line of progress, if any, in a line of its stderr.
    fn remark(&self, _line: &str) -> Option<String> {
        None
    }
    /// The wait that it last announced for a provider that throttles. It is given once.
    fn take_throttling(&mut self) -> Option<Duration> {
        None
    }
    /// Takes a record from its transcript.
    fn record(&mut self, record: &Value);
    /// Its program has ended with status 0.
    fn exited(&mut self) {}
    /// `None` until the CLI has said how the turn ends.
    fn end(&self) -> Option<TurnEnd>;
    fn spend(&self, price: Option<Price>) -> Spend;
    fn said(&self) -> &str;
}

pub(crate) fn add_words(launch: &mut Launch, words: &[&str]) {
    launch
        .argv
        .extend(words.iter().map(|word| (*word).to_owned()));
}
