//! Why a run, or a question to the gate, ended early.

use greenlit_core::outcome::Outcome;
use greenlit_error::Error;

/// Why the steps ended before the rule in [`RunState::next`] said so.
pub enum Stop {
    Cancelled,
    Red(Outcome, String),
}

impl Stop {
    /// Where it was a question to the gate that stopped.
    pub fn into_ending(self) -> (Outcome, String) {
        match self {
            Self::Red(outcome, reason) => (outcome, reason),
            Self::Cancelled => (Outcome::Halted, "nothing was decided".into()),
        }
    }
}

impl From<greenlit_git::Error> for Stop {
    fn from(error: greenlit_git::Error) -> Self {
        Self::Red(Outcome::SetupRed, format!("The workspace failed: {error}"))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Red(Outcome::SetupRed, error.to_string())
    }
}

impl From<greenlit_sandbox::Error> for Stop {
    fn from(error: greenlit_sandbox::Error) -> Self {
        greenlit_git::Error::from(error).into()
    }
}

impl From<greenlit_gate::Error> for Stop {
    fn from(error: greenlit_gate::Error) -> Self {
        match error {
            greenlit_gate::Error::Cancelled => Self::Cancelled,
            greenlit_gate::Error::Unserved(why) => Self::Red(Outcome::SetupRed, why),
            greenlit_gate::Error::Unjudged(outcome, why) => Self::Red(outcome, why),
            greenlit_gate::Error::Workspace(error) => error.into(),
            greenlit_gate::Error::Sandbox(error) => error.into(),
        }
    }
}

impl From<greenlit_fs::Error> for Stop {
    fn from(error: greenlit_fs::Error) -> Self {
        greenlit_git::Error::from(error).into()
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        let (outcome, reason) = stop.into_ending();
        Self::Stopped { outcome, reason }
    }
}
