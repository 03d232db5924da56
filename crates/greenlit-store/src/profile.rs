//! One user's greenlit, and the token that says that a person is at it.

use std::path::PathBuf;

use greenlit_core::record::Backend;
use greenlit_error::{Error, Result};
use greenlit_sandbox::{Sandbox, Variables};
use tokio_util::sync::CancellationToken;

use crate::home::Home;

/// The variable that holds an agent's token. Whoever does not set it is the owner.
pub const TOKEN: &str = "GREENLIT_TOKEN";

/// One user's greenlit: their state folder and their environment.
#[derive(Clone)]
pub struct Profile {
    pub home: Home,
    pub variables: Variables,
    /// Set where its runs go to the fleet. Once it has fired, they are left to go on there, and a
    /// halt ends only the wait.
    leaving: Option<CancellationToken>,
}

/// The token that opens the owner's verbs. Only [`Profile::as_owner`] makes one.
///
/// ```compile_fail,E0423
/// fn forge(profile: &greenlit_store::Profile) -> greenlit_store::Owner<'_> {
///     greenlit_store::Owner(profile)
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Owner<'a>(&'a Profile);

impl<'a> Owner<'a> {
    pub fn profile(self) -> &'a Profile {
        self.0
    }
}

impl Profile {
    /// The same, with its runs going to the fleet. Once `leaving` has fired, a halt leaves them to
    /// go on there.
    #[must_use]
    pub fn with_the_fleet(&self, leaving: &CancellationToken) -> Self {
        Self {
            leaving: Some(leaving.clone()),
            ..self.clone()
        }
    }

    pub fn is_with_the_fleet(&self) -> bool {
        self.leaving.is_some()
    }

    /// Whether a halt leaves the runs to go on, on the fleet.
    pub fn is_leaving(&self) -> bool {
        self.leaving
            .as_ref()
            .is_some_and(CancellationToken::is_cancelled)
    }

    /// Uses the state folder at `dir`, or else the one that the environment names.
    pub fn open(variables: Variables, dir: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            home: Home::open(dir, &variables)?,
            variables,
            leaving: None,
        })
    }

    /// The back end that was asked for, or else the strongest that works.
    pub async fn sandbox(&self, wanted: Option<Backend>) -> Result<Sandbox> {
        Ok(Sandbox::choose(wanted, &self.variables, &self.home.probe()).await?)
    }

    /// Signing and the door belong to a person. The state folder is hidden in a sandbox; this only
    /// says so clearly.
    pub fn as_owner(&self) -> Result<Owner<'_>> {
        self.outside_a_run()?;
        match self.has_token() {
            true => Err(Error::refused(
                format!("this is for a person, and {TOKEN} makes you an agent"),
                "ask the person who owns the job",
            )),
            false => Ok(Owner(self)),
        }
    }

    pub fn has_token(&self) -> bool {
        self.variables.iter().any(|(name, _)| name == TOKEN)
    }

    pub fn outside_a_run(&self) -> Result<()> {
        match greenlit_sandbox::is_inside(&self.variables) {
            true => Err(Error::refused(
                "this cannot be done from inside a run",
                "ask the person who owns the job",
            )),
            false => Ok(()),
        }
    }
}
