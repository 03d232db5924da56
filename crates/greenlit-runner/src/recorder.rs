//! The one way a run changes its state: an event is stamped, written to the sink, and folded in.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use greenlit_core::event::{Entry, Event, JOURNAL_VERSION};
use greenlit_core::state::{Observer, RunState};
use greenlit_error::{Error, Result};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::clock::{Clock, Watch};

pub type Sink<'a> = &'a (dyn Fn(&Entry) -> Result<()> + Send + Sync);

pub struct Recorder<'a> {
    sink: Sink<'a>,
    observer: Observer<'a>,
    /// Fired if the sink fails: work that cannot be recorded must not go on.
    cancel: CancellationToken,
    /// Apart from the rest, which stays locked while the sink waits for the disk.
    clock: Arc<Mutex<Clock>>,
    inner: Mutex<Inner>,
}

struct Inner {
    state: RunState,
    seq: u64,
    failure: Option<Error>,
}

impl<'a> Recorder<'a> {
    /// `seq` is the number of entries that `state` was folded from.
    pub fn new(
        state: RunState,
        seq: u64,
        sink: Sink<'a>,
        observer: Observer<'a>,
        cancel: CancellationToken,
    ) -> Self {
        let clock = Arc::new(Mutex::new(Clock::new(state.elapsed)));
        let inner = Mutex::new(Inner {
            state,
            seq,
            failure: None,
        });
        Self {
            sink,
            observer,
            cancel,
            clock,
            inner,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.clock(Clock::elapsed)
    }

    /// The clock is brought up to date first.
    pub fn clock<T>(&self, with: impl FnOnce(&mut Clock) -> T) -> T {
        let clock = &mut self.clock.lock().unwrap_or_else(PoisonError::into_inner);
        clock.elapsed();
        with(clock)
    }

    pub(crate) fn watch_the_clock(&self) -> Watch {
        Watch::over(self.clock.clone())
    }

    pub fn record(&self, event: Event) {
        let mut inner = self.lock();
        // Time at the door is free.
        let elapsed = if inner.state.ended.is_some() {
            inner.state.elapsed
        } else {
            self.elapsed()
        };
        let elapsed_ms = elapsed.as_millis() as u64;
        let entry = Entry {
            v: JOURNAL_VERSION,
            seq: inner.seq + 1,
            at: Timestamp::now(),
            elapsed_ms,
            event,
        };
        if inner.failure.is_none() {
            inner.failure = (self.sink)(&entry)
                .inspect_err(|_| self.cancel.cancel())
                .err();
        }
        inner.seq = entry.seq;
        inner.state.apply(&entry);
        if inner.failure.is_none() {
            (self.observer)(&entry, &inner.state);
        }
    }

    pub fn read<T>(&self, look: impl FnOnce(&RunState) -> T) -> T {
        look(&self.lock().state)
    }

    /// The state, provided that the sink took every entry.
    pub fn finish(self) -> Result<RunState> {
        let inner = self
            .inner
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        inner.failure.map_or(Ok(inner.state), Err)
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
