//! Runs other people's programs: confined by one [`Policy`], and under a supervisor that leaves no
//! process behind.
//!
//! The supervisor is whichever program links this crate, started again with a marker in its
//! environment (see `inside`). So a library user needs no second executable.

mod bubblewrap;
mod choices;
pub mod errand;
mod inside;
mod launchers;
mod link;
mod machine;
mod output;
mod policy;
mod probe;
mod process;
mod seatbelt;
mod toolchains;

use std::io;
use std::path::{Path, PathBuf};

use greenlit_core::record::{Backend, Enforcement};

pub use self::inside::Terminal;
pub use self::launchers::is_in_a_launchers_cache;
pub use self::link::{Link, Port};
pub use self::policy::{Network, Policy, Variables};
pub use self::process::{End, Finished, Flow, Launch, Stream};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{backend} cannot be used here: {why}")]
    Unavailable { backend: Backend, why: String },
    #[error("no sandbox works on this machine ({0})")]
    NoneWorks(String),
    #[error("cannot start `{program}`: {why}")]
    Start { program: String, why: String },
    #[error("the sandbox failed: {0}")]
    Broken(String),
    #[error("the sandbox failed: {0}")]
    Io(#[from] io::Error),
}

#[derive(Clone, Debug, PartialEq)]
enum Mechanism {
    Bubblewrap { program: PathBuf },
    Landlock { namespaces: bool },
    Seatbelt,
    None,
}

/// A back end that has been probed on this machine.
#[derive(Clone, Debug)]
pub struct Sandbox {
    mechanism: Mechanism,
    supervisor: PathBuf,
    enforcement: Enforcement,
    /// Why a stronger back end that is installed was passed over.
    pub passed_over: Option<String>,
}

impl Sandbox {
    /// The back end that was asked for, or else the strongest that works. `none` is only ever asked
    /// for. What its probe finds is kept in `record`, which no sandbox may be able to write.
    pub async fn choose(
        wanted: Option<Backend>,
        variables: &Variables,
        record: &Path,
    ) -> Result<Self, Error> {
        let open = |backend| Self::probed(backend, variables, Some(record));
        if let Some(backend) = wanted.or(cfg!(target_os = "macos").then_some(Backend::Seatbelt)) {
            return open(backend).await;
        }
        let first = match open(Backend::Bubblewrap).await {
            Ok(sandbox) => return Ok(sandbox),
            Err(error) => error,
        };
        match open(Backend::Landlock).await {
            Ok(sandbox) => Ok(Self {
                passed_over: variables.which("bwrap").map(|_| first.to_string()),
                ..sandbox
            }),
            Err(second) => Err(Error::NoneWorks(format!("{first}; {second}"))),
        }
    }

    /// This back end, as this process finds it.
    pub async fn open(backend: Backend, variables: &Variables) -> Result<Self, Error> {
        Self::probed(backend, variables, None).await
    }

    async fn probed(
        backend: Backend,
        variables: &Variables,
        record: Option<&Path>,
    ) -> Result<Self, Error> {
        let unavailable = |why: &str| Error::Unavailable {
            backend,
            why: why.into(),
        };
        let mechanisms = match backend {
            Backend::Bubblewrap | Backend::Landlock if !cfg!(target_os = "linux") => {
                Err(unavailable("it needs Linux"))?
            }
            Backend::Seatbelt if !cfg!(target_os = "macos") => Err(unavailable("it needs macOS"))?,
            Backend::Bubblewrap => {
                let program = variables
                    .which("bwrap")
                    .ok_or_else(|| unavailable("`bwrap` is not on PATH"))?;
                vec![Mechanism::Bubblewrap { program }]
            }
            Backend::Landlock => [true, false]
                .map(|namespaces| Mechanism::Landlock { namespaces })
                .into(),
            Backend::Seatbelt => vec![Mechanism::Seatbelt],
            _ => vec![Mechanism::None],
        };
        let mut why = String::new();
        for mechanism in mechanisms {
            let enforcement = Enforcement {
                backend,
                holds: Vec::new(),
                gaps: Vec::new(),
                unknown: Vec::new(),
                default_limits: Some(machine::default_limits()),
            };
            let sandbox = Self {
                mechanism,
                supervisor: std::env::current_exe()?,
                enforcement,
                passed_over: None,
            };
            match probe::recall_or_run(&sandbox, record).await {
                Ok(enforcement) => {
                    return Ok(Self {
                        enforcement,
                        ..sandbox
                    });
                }
                Err(Error::Broken(cause)) => why = cause,
                Err(error) => why = error.to_string(),
            }
        }
        Err(unavailable(&why))
    }

    pub fn enforcement(&self) -> &Enforcement {
        &self.enforcement
    }
}

/// Whether this process was itself started by a sandbox of greenlit's.
pub fn is_inside(variables: &Variables) -> bool {
    variables.get(policy::INSIDE).is_some()
}
