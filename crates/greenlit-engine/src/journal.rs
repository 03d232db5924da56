//! A run's journal: JSON Lines, appended to only by the process that holds its lock.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_core::event::{Entry, Event, JOURNAL_VERSION};
use greenlit_core::state::RunState;
use greenlit_git::At;

use crate::{Error, Result};

/// Reads a journal from the start, and on from there as it grows.
pub struct Reader {
    path: PathBuf,
    file: BufReader<File>,
    /// A line without its newline is still being written, or was cut off by a crash.
    partial: Vec<u8>,
    pub(crate) bytes: u64,
    pub(crate) entries: u64,
    pub state: Option<RunState>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = BufReader::new(File::open(path).at(path)?);
        Ok(Self { path: path.to_owned(), file, partial: Vec::new(), bytes: 0, entries: 0, state: None })
    }

    /// Applies every whole entry that has not been read yet.
    pub fn catch_up(&mut self, mut seen: impl FnMut(&Entry, &RunState)) -> Result<()> {
        while self.file.read_until(b'\n', &mut self.partial).at(&self.path)? > 0 && self.partial.ends_with(b"\n") {
            let entry = self.parse()?;
            if let (None, Event::Started { request }) = (&self.state, &entry.event) {
                self.state = Some(RunState::new((**request).clone(), entry.at));
            }
            let Some(state) = &mut self.state else { return Err(self.damaged("the run's start is missing")) };
            state.apply(&entry);
            seen(&entry, state);
            (self.bytes, self.entries) = (self.bytes + self.partial.len() as u64, self.entries + 1);
            self.partial.clear();
        }
        Ok(())
    }

    /// Whether some process is running the run, or deciding about it.
    pub fn is_owned(&self) -> bool {
        is_owned(&self.path)
    }

    fn parse(&self) -> Result<Entry> {
        #[derive(serde::Deserialize)]
        struct Version {
            v: u32,
        }
        let Version { v } = serde_json::from_slice(&self.partial).map_err(|error| self.damaged(error))?;
        if v > JOURNAL_VERSION {
            return Err(Error::Newer { file: self.path.clone(), version: v.into() });
        }
        serde_json::from_slice(&self.partial).map_err(|error| self.damaged(error))
    }

    fn damaged(&self, why: impl ToString) -> Error {
        Error::Damaged { file: self.path.clone(), why: format!("entry {}: {}", self.entries + 1, why.to_string()) }
    }
}

pub fn is_owned(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The right to append to a journal. It ends with the process, however that ends.
pub struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    pub fn create(path: &Path) -> Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all).at(path)?;
        let file = File::options().append(true).create_new(true).open(path).at(path)?;
        file.lock().at(path)?;
        Ok(Self { path: path.to_owned(), file })
    }

    /// Takes a journal over, and reads it. `None` if another process still owns it after `patience`.
    pub async fn take(path: &Path, patience: Duration) -> Result<Option<(Self, Reader)>> {
        let file = File::options().append(true).open(path).at(path)?;
        let deadline = tokio::time::Instant::now() + patience;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(error) => Err(error).at(path)?,
                TryLockError::WouldBlock if tokio::time::Instant::now() >= deadline => return Ok(None),
                TryLockError::WouldBlock => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        let mut reader = Reader::open(path)?;
        reader.catch_up(|_, _| {})?;
        // Half an entry was never part of the record, and the next one must start on a line of its own.
        file.set_len(reader.bytes).at(path)?;
        Ok(Some((Self { path: path.to_owned(), file }, reader)))
    }

    pub fn append(&self, entry: &Entry) -> Result<()> {
        let mut line = serde_json::to_vec(entry).at(&self.path)?;
        line.push(b'\n');
        (&self.file).write_all(&line).at(&self.path)?;
        // A power cut may lose a line of progress, but not the start of spending, its end, an effect or a decision.
        let reserves = matches!(entry.event, Event::Spent { spend } if spend.charged() > spend.at_least);
        let has_effects = matches!(&entry.event, Event::Call { call } if call.effects);
        if reserves
            || has_effects
            || matches!(entry.event, Event::TurnStarted { .. } | Event::Ended { .. } | Event::Decided { .. })
        {
            self.file.sync_data().at(&self.path)?;
        }
        Ok(())
    }
}
