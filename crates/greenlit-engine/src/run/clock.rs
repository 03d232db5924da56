//! The time that counts against `maxWallMs`.

use std::time::{Duration, Instant, SystemTime};

/// A run looks at its clock this often.
pub const BEAT: Duration = Duration::from_secs(1);
/// Where two looks are further apart than this, the machine was asleep or the process was stopped.
const LONGEST_GAP: Duration = Duration::from_secs(10);

pub struct Clock {
    counted: Duration,
    /// The first does not move while the machine sleeps, and the second can be set.
    last: (Instant, SystemTime),
    /// Sleep that the user has not been told of yet.
    pub slept: Duration,
    pub is_parked: bool,
}

impl Clock {
    pub fn new(counted: Duration) -> Self {
        Self {
            counted,
            last: (Instant::now(), SystemTime::now()),
            slept: Duration::ZERO,
            is_parked: false,
        }
    }

    pub fn elapsed(&mut self) -> Duration {
        self.look((Instant::now(), SystemTime::now()))
    }

    fn look(&mut self, now: (Instant, SystemTime)) -> Duration {
        let awake = now.0 - self.last.0;
        let gap = awake.max(now.1.duration_since(self.last.1).unwrap_or_default());
        match (self.is_parked, gap > LONGEST_GAP) {
            (true, _) => {}
            (false, true) => {
                (self.counted, self.slept) = (self.counted + awake.min(BEAT), self.slept + gap)
            }
            (false, false) => self.counted += awake,
        }
        self.last = now;
        self.counted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_asleep_stopped_or_parked_does_not_count() {
        let mut clock = Clock::new(Duration::from_secs(100));
        let after = |clock: &mut Clock, awake: u64, by_the_calendar: u64| {
            let (then, date) = clock.last;
            clock
                .look((
                    then + Duration::from_secs(awake),
                    date + Duration::from_secs(by_the_calendar),
                ))
                .as_secs()
        };
        assert_eq!(
            [
                after(&mut clock, 2, 2),
                after(&mut clock, 0, 3600),
                after(&mut clock, 600, 600)
            ],
            [102, 102, 103]
        );
        clock.is_parked = true;
        assert_eq!(
            (after(&mut clock, 5, 5), clock.slept.as_secs()),
            (103, 4200)
        );
    }
}
