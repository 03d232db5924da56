//! Runs, and everything around one: signatures before it, the journal during it, the door after it.
//!
//! The large futures that many others await are boxed. Otherwise each of those would hold one whole, on the stack, and
//! every crate that calls them would compile it again.

mod accept;
pub mod awake;
mod backups;
mod bills;
pub mod bundle;
pub mod caps;
pub mod config;
mod consent;
mod delivered;
pub mod digests;
mod door;
pub mod dotenv;
pub mod elsewhere;
mod error;
pub mod fleet;
mod gc;
mod home;
pub mod inbox;
mod index;
pub mod interview;
mod job_file;
mod journal;
mod judge;
mod location;
pub mod model;
mod owner;
pub mod places;
pub mod playbook;
pub mod propose;
pub mod pulse;
mod quarantine;
pub mod receipt;
mod report;
pub mod repositories;
pub mod restore;
pub mod review;
mod run;
mod run_branch;
pub mod service;
pub mod signing;
pub mod stats;
pub mod task;
mod texts;
mod venue;
mod workflow;

use std::path::{Path, PathBuf};

use greenlit_core::event::Entry;

use greenlit_core::state::RunState;
use greenlit_git::{At, Repo};
use greenlit_sandbox::Variables;

pub use self::error::{Error, Result};
pub use self::gc::Collected;
pub use self::home::Home;
pub use self::job_file::JobFile;
pub use self::journal::Reader;
pub use self::owner::{Controls, NewRun};
pub use self::report::{Cost, Run, Summary};
pub use self::texts::Rewritten;

/// Hears each entry once it is in the journal, with the state that it led to.
pub type Observer<'a> = &'a (dyn Fn(&Entry, &RunState) + Send + Sync);

/// One user's greenlit: their state folder and their environment.
#[derive(Clone)]
pub struct Engine {
    pub home: Home,
    pub variables: Variables,
    /// Set where its runs go to the fleet. Once it has fired, they are left to go on there, and a halt ends only the wait.
    leaving: Option<tokio_util::sync::CancellationToken>,
}

impl Engine {
    /// Uses the state folder at `dir`, or else the one that the environment names.
    pub fn open(variables: Variables, dir: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            home: Home::open(dir, &variables)?,
            variables,
            leaving: None,
        })
    }

    pub async fn repo(&self, dir: &Path) -> Result<Repo> {
        repositories::open(self, dir).await
    }

    /// Signing and the door belong to a person. The state folder is hidden in a sandbox; this only says so clearly.
    pub fn as_owner(&self) -> Result<()> {
        self.outside_a_run()?;
        match task::has_token(self) {
            true => Err(Error::refused(
                format!(
                    "this is for a person, and {} makes you an agent",
                    task::TOKEN
                ),
                "ask the person who owns the job",
            )),
            false => Ok(()),
        }
    }

    fn outside_a_run(&self) -> Result<()> {
        match greenlit_sandbox::is_inside(&self.variables) {
            true => Err(Error::refused(
                "this cannot be done from inside a run",
                "ask the person who owns the job",
            )),
            false => Ok(()),
        }
    }
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(std::io::Error::other)
        .at("the source of randomness")?;
    Ok(bytes)
}

/// A word as it would be typed in a shell.
pub fn quoted(word: impl AsRef<std::ffi::OsStr>) -> String {
    greenlit_core::text::visible_name(
        &shlex::try_quote(&word.as_ref().to_string_lossy()).unwrap_or_default(),
    )
}

fn read_at_most(file: &Path, most: usize) -> greenlit_git::Result<Vec<u8>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .and_then(|opened| opened.take(most as u64).read_to_end(&mut bytes))
        .at(file)?;
    Ok(bytes)
}
