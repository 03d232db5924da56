//! The lines of a turn that go into the journal: a burst, and then two a second, so that a chatty
//! worker cannot bloat it. Each gap has a mark.

use std::sync::{Mutex, PoisonError};

use greenlit_core::text;
use tokio::time::Instant;

const BURST: u64 = 200;

#[derive(Default)]
struct Counts {
    recorded: u64,
    /// Since the last that was recorded.
    left_out: usize,
}

pub(crate) struct Transcript<R> {
    /// The name of the log that has every line.
    log: String,
    record: R,
    start: Instant,
    counts: Mutex<Counts>,
}

impl<R: Fn(String)> Transcript<R> {
    pub fn new(log: String, record: R) -> Self {
        Self {
            log,
            record,
            start: Instant::now(),
            counts: Mutex::default(),
        }
    }

    pub fn add(&self, line: impl FnOnce() -> String) {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        if counts.recorded >= BURST + self.start.elapsed().as_millis() as u64 / 500 {
            counts.left_out += 1;
            return;
        }
        counts.recorded += 1;
        self.mark_gap(&mut counts);
        (self.record)(line());
    }

    pub fn end(&self) {
        self.mark_gap(&mut self.counts.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn mark_gap(&self, counts: &mut Counts) {
        if counts.left_out > 0 {
            let lines = text::count(std::mem::take(&mut counts.left_out), "more line");
            (self.record)(format!("[{lines}, in the log {}]", self.log));
        }
    }
}
