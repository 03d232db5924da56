//! For work whose failure changes nothing that follows.

use std::fmt::Display;

/// Puts an error into the log, where it would otherwise be thrown away.
pub trait Logged<T> {
    /// `what` is the thing that was tried, such as "removing an old log".
    fn or_log(self, what: &str) -> Option<T>;
}

impl<T, E: Display> Logged<T> for Result<T, E> {
    fn or_log(self, what: &str) -> Option<T> {
        self.inspect_err(|error| tracing::warn!("{what} failed: {error}"))
            .ok()
    }
}
