//! How long to wait before something that failed is tried again.

use std::time::Duration;

/// Pauses that grow. The caller decides what is worth another try, and does the waiting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryPolicy {
    /// How many tries may follow the first.
    pub retries: u32,
    pub first_pause: Duration,
    /// Each pause is so many times the one before.
    pub growth: f64,
    pub longest_pause: Duration,
}

impl RetryPolicy {
    /// For a caller that gives up by the clock.
    pub const ENDLESS: u32 = u32::MAX;

    pub const fn doubling(retries: u32, first_pause: Duration) -> Self {
        Self {
            retries,
            first_pause,
            growth: 2.0,
            longest_pause: Duration::MAX,
        }
    }

    /// The pause before the next try, where `retried` tries have followed the first. `None` once
    /// they are used up.
    ///
    /// It is never shorter than the other side `asked` for, even where that is over the longest.
    pub fn pause(&self, retried: u32, asked: Option<Duration>) -> Option<Duration> {
        let factor = self.growth.powf(f64::from(retried)).min(f64::MAX);
        let grown = Duration::try_from_secs_f64(self.first_pause.as_secs_f64() * factor)
            .unwrap_or(Duration::MAX);
        (retried < self.retries)
            .then(|| grown.min(self.longest_pause).max(asked.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn pauses_grow_until_the_tries_are_used_up() {
        let pauses =
            [0, 1, 2, 3].map(|retried| RetryPolicy::doubling(3, SECOND).pause(retried, None));
        assert_eq!(
            pauses,
            [Some(SECOND), Some(SECOND * 2), Some(SECOND * 4), None]
        );
    }

    #[test]
    fn only_the_other_side_can_lengthen_the_longest_pause() {
        let policy = RetryPolicy {
            longest_pause: SECOND * 5,
            ..RetryPolicy::doubling(RetryPolicy::ENDLESS, SECOND)
        };
        assert_eq!(policy.pause(1_000_000, None), Some(SECOND * 5));
        assert_eq!(policy.pause(1, Some(SECOND)), Some(SECOND * 2));
        assert_eq!(policy.pause(1, Some(SECOND * 9)), Some(SECOND * 9));
    }
}
