//! Which faults a project tries again, and when.

use std::time::Duration;

use greenlit_core::retry::RetryPolicy;
use greenlit_core::task::{Code, Refusal};
use greenlit_error::Error;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// How often, and how soon, one kind of fault is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retries {
    pub tries: u32,
    /// The least pause, where the forge has asked for one.
    pub asked: Option<Duration>,
}

impl Retries {
    pub fn of(error: &Error) -> Self {
        let (tries, asked) = match error {
            Error::Forge(greenlit_forge::Error::Unavailable { retry_after, .. }) => {
                (10, *retry_after)
            }
            Error::Git(greenlit_git::Error::Remote(_)) => (10, None),
            // Another command can have a ref or a task locked for a moment.
            Error::Git(greenlit_git::Error::Git { .. } | greenlit_git::Error::Moved(_))
            | Error::Verb(Refusal {
                code: Code::Busy | Code::HeadMoved,
                ..
            }) => (2, None),
            _ => (0, None),
        };
        Self { tries, asked }
    }

    /// How long to wait after so many earlier faults in a row. `None` where trying again is no use.
    pub fn pause_after(self, faults: u32) -> Option<Duration> {
        RetryPolicy::doubling(self.tries, FIRST_PAUSE)
            .pause(faults, self.asked)
            .map(|pause| pause.min(LONGEST_PAUSE))
    }
}
