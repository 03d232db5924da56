//! When a failed try is made again.

use std::time::Duration;

use greenlit_core::retry::RetryPolicy;
use greenlit_core::text;

/// A service that asks for more is left to the outbox's next pass.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{why}")]
pub struct Undelivered {
    /// One line, with no secret in it.
    pub why: String,
    /// 0 if the channel's settings did not allow a try.
    pub tries: u32,
    /// The least time before a later try. `None` if that would end the same way.
    pub wait: Option<Duration>,
}

#[derive(Debug)]
pub struct Failure {
    pub why: String,
    /// The least time before another try. `None` if that would end the same way.
    pub wait: Option<Duration>,
}

impl Failure {
    pub fn lasting(why: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            wait: None,
        }
    }

    pub fn passing(why: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            wait: Some(Duration::ZERO),
        }
    }

    pub fn of_connection(host: &str, cause: &str) -> Self {
        // The libraries wrap rustls's error so deeply that only its wording is left to go by.
        if cause.contains("invalid peer certificate") {
            Self::lasting(format!(
                "the certificate of {host} is not trusted; it may need a CA bundle: {cause}"
            ))
        } else {
            Self::passing(format!("the connection to {host} failed: {cause}"))
        }
    }
}

/// How often a delivery is tried, and how long each try may take.
#[derive(Clone, Copy)]
pub struct Patience {
    pub retry: RetryPolicy,
    /// For the whole of one try.
    pub deadline: Duration,
}

impl Patience {
    pub const USUAL: Self = Self {
        retry: RetryPolicy::doubling(3, Duration::from_secs(1)),
        deadline: Duration::from_secs(30),
    };

    pub async fn persist<F>(self, one_try: impl Fn() -> F) -> Result<(), Undelivered>
    where
        F: Future<Output = Result<(), Failure>>,
    {
        let mut tries = 0;
        loop {
            tries += 1;
            let Err(Failure { why, wait }) = one_try().await else {
                return Ok(());
            };
            match wait.zip(self.retry.pause(tries - 1, wait)) {
                Some((asked, _)) if asked > LONGEST_WAIT => {
                    let why = format!("asked to wait {}: {why}", text::duration(asked));
                    return Err(Undelivered { why, tries, wait });
                }
                Some((_, pause)) => tokio::time::sleep(pause).await,
                None => return Err(Undelivered { why, tries, wait }),
            }
        }
    }

    pub async fn in_time(
        self,
        host: &str,
        call: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Failure> {
        let late = |_| {
            Failure::passing(format!(
                "{host} did not answer in {}",
                text::duration(self.deadline)
            ))
        };
        tokio::time::timeout(self.deadline, call)
            .await
            .map_err(late)?
    }
}
