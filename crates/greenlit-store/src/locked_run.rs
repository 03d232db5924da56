//! A run that this process alone may write to.

use greenlit_core::event::{Decision, Entry, Event, JOURNAL_VERSION};
use greenlit_core::state::Observer;
use greenlit_error::Result;
use jiff::Timestamp;

use crate::journal::Journal;
use crate::run::Run;

/// A run whose journal this process has locked.
pub struct LockedRun {
    pub journal: Journal,
    pub run: Run,
    pub entries: u64,
}

impl LockedRun {
    /// Records something that takes none of the run's time.
    pub fn record(&mut self, event: Event, observer: Observer<'_>) -> Result<()> {
        let elapsed_ms = self.run.state.elapsed.as_millis() as u64;
        let entry = Entry {
            v: JOURNAL_VERSION,
            seq: self.entries + 1,
            at: Timestamp::now(),
            elapsed_ms,
            event,
        };
        self.append(&entry)
            .map(|()| observer(&entry, &self.run.state))
    }

    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        self.journal.append(entry)?;
        self.entries += 1;
        self.run.state.apply(entry);
        Ok(())
    }

    pub fn decide(mut self, decision: Decision) -> Result<Run> {
        self.record(Event::Decided { decision }, &|_, _| {})?;
        Ok(Run::of(self.run.state, false))
    }
}
