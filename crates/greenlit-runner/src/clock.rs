//! The time that counts against `maxWallMs`.

use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant, SystemTime};

use greenlit_core::Logged;

/// A run looks at its clock this often.
pub(crate) const BEAT: Duration = Duration::from_secs(1);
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
                self.counted += awake.min(BEAT);
                self.slept += gap;
            }
            (false, false) => self.counted += awake,
        }
        self.last = now;
        self.counted
    }
}

/// Looks at a clock from a thread of its own, until it is dropped. The run's thread may wait long
/// for a disk, but only sleep or a stopped process holds this one up.
pub struct Watch {
    _running: mpsc::Sender<()>,
}

impl Watch {
    pub fn over(clock: Arc<Mutex<Clock>>) -> Self {
        let (running, stopped) = mpsc::channel();
        let look = move || {
            while stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                clock
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .elapsed();
            }
        };
        std::thread::Builder::new()
            .spawn(look)
            .or_log("starting the clock's thread");
        Self { _running: running }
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

    #[test]
    fn the_clock_is_looked_at_while_the_run_s_thread_does_nothing() {
        let clock = Arc::new(Mutex::new(Clock::new(Duration::ZERO)));
        let _watch = Watch::over(clock.clone());
        let deadline = Instant::now() + LONGEST_GAP;
        while clock.lock().unwrap().counted.is_zero() {
            assert!(Instant::now() < deadline);
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
