//! A run's journal: JSON Lines, appended to only by the process that holds its lock.

use std::fs;
use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use greenlit_core::event::{Entry, Event, JOURNAL_VERSION};
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_fs::files::{is_locked, touch};
use greenlit_fs::{At, files};
use memchr::memmem::Finder;

use crate::home::{FLEET, FLEET_LOCK, ORDERS};
use crate::location::Location;

/// All that one of these does to a run's state, the next of its kind does again.
const PASSING: [&[u8]; 4] = [b"progress\"", b"tick\"", b"spent\"", b"step\""];

/// Reads a journal from the start, and on from there as it grows.
pub struct Reader {
    path: PathBuf,
    file: BufReader<File>,
    /// A line without its newline is still being written, or was cut off by a crash.
    partial: Vec<u8>,
    pub bytes: u64,
    pub entries: u64,
    pub state: Option<RunState>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = BufReader::with_capacity(64 << 10, File::open(path).at(path)?);
        Ok(Self {
            path: path.to_owned(),
            file,
            partial: Vec::new(),
            bytes: 0,
            entries: 0,
            state: None,
        })
    }

    /// Applies every whole entry that has not been read yet.
    pub fn catch_up(&mut self, mut seen: impl FnMut(&Entry, &RunState)) -> Result<()> {
        while self.has_line()? {
            self.take_line(&mut seen)?;
        }
        Ok(())
    }

    /// Leads to the same state as `catch_up`. Of the entries that fill a long journal, it reads
    /// only the last of each kind in a row of them.
    pub fn skim(&mut self, mut seen: impl FnMut(&Entry, &RunState)) -> Result<()> {
        let mut latest: [(u64, Vec<u8>); PASSING.len()] = Default::default();
        loop {
            let is_whole = self.has_line()?;
            if let Some(kind) = passing_kind(&self.partial).filter(|_| is_whole) {
                latest[kind].0 = self.entries + 1;
                latest[kind].1.clone_from(&self.partial);
                self.pass();
                continue;
            }
            latest.sort_by_key(|(number, _)| *number);
            for (number, line) in latest.iter_mut().filter(|(number, _)| *number > 0) {
                let entry = self.parse(line, std::mem::take(number))?;
                seen(&entry, self.apply(&entry)?);
            }
            if !is_whole {
                return Ok(());
            }
            self.take_line(&mut seen)?;
        }
    }

    /// Up to `most` of the next entries whose numbers are above `after`. It keeps no state.
    pub fn entries_after(&mut self, after: u64, most: usize) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        while entries.len() < most && self.has_line()? {
            if self.entries >= after {
                entries.push(self.parse(&self.partial, self.entries + 1)?);
            }
            self.pass();
        }
        Ok(entries)
    }

    /// How many it has read.
    pub fn entries(&self) -> u64 {
        self.entries
    }

    fn has_line(&mut self) -> Result<bool> {
        self.partial.clear();
        if self
            .file
            .read_until(b'\n', &mut self.partial)
            .at(&self.path)?
            > 0
            && !self.partial.ends_with(b"\n")
        {
            // Another owner may cut half an entry off before the next look.
            self.file.seek(SeekFrom::Start(self.bytes)).at(&self.path)?;
        }
        Ok(self.partial.ends_with(b"\n"))
    }

    fn take_line(&mut self, seen: &mut impl FnMut(&Entry, &RunState)) -> Result<()> {
        let entry = self.parse(&self.partial, self.entries + 1)?;
        seen(&entry, self.apply(&entry)?);
        self.pass();
        Ok(())
    }

    fn pass(&mut self) {
        self.bytes += self.partial.len() as u64;
        self.entries += 1;
        self.partial.clear();
    }

    fn apply(&mut self, entry: &Entry) -> Result<&RunState> {
        if let (None, Event::Started { request }) = (&self.state, &entry.event) {
            Location::read(&self.path)?.apply(
                self.state
                    .insert(RunState::new((**request).clone(), entry.at)),
            );
        }
        let state = self
            .state
            .as_mut()
            .ok_or_else(|| damaged(&self.path, 1, "the run's start is missing"))?;
        state.apply(entry);
        Ok(state)
    }

    /// Whether some process is running the run, or deciding about it.
    pub fn is_owned(&self) -> bool {
        is_owned(&self.path)
    }

    fn parse(&self, line: &[u8], number: u64) -> Result<Entry> {
        #[derive(serde::Deserialize)]
        struct Version {
            v: u32,
        }
        let Version { v } =
            serde_json::from_slice(line).map_err(|error| damaged(&self.path, number, error))?;
        if v > JOURNAL_VERSION {
            return Err(Error::Newer {
                file: self.path.clone(),
                version: v.into(),
            });
        }
        serde_json::from_slice(line).map_err(|error| damaged(&self.path, number, error))
    }
}

fn damaged(file: &Path, number: u64, why: impl std::fmt::Display) -> Error {
    Error::Damaged {
        file: file.to_owned(),
        why: format!("entry {number}: {why}"),
    }
}

/// Its place in `PASSING`. Only numbers and a time come before an entry's type, so no text can pose
/// as one.
fn passing_kind(line: &[u8]) -> Option<usize> {
    static TYPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b",\"type\":\""));
    let head = line.strip_prefix(b"{\"v\":1,")?;
    let kind = &head[TYPE.find(head)? + TYPE.needle().len()..];
    PASSING.iter().position(|passing| kind.starts_with(passing))
}

/// A run that is on its way to the fleet's owner is that one's already.
pub fn is_owned(journal: &Path) -> bool {
    // In this order, because the order is there before the process that gave it lets go of the
    // lock.
    is_locked(journal) || is_ordered(journal)
}

/// The right to append to a journal. It ends with the process, however that ends.
pub struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    pub fn create(path: &Path) -> Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all).at(path)?;
        let file = File::options()
            .append(true)
            .create_new(true)
            .open(path)
            .at(path)?;
        file.lock().at(path)?;
        Ok(Self {
            path: path.to_owned(),
            file,
        })
    }

    /// Takes a journal over, and reads it. `None` if another process still owns it after
    /// `patience`.
    pub async fn take(path: &Path, patience: Duration) -> Result<Option<(Self, Reader)>> {
        let file = File::options().append(true).open(path).at(path)?;
        let deadline = tokio::time::Instant::now() + patience;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(error) => Err(error).at(path)?,
                TryLockError::WouldBlock if tokio::time::Instant::now() >= deadline => {
                    return Ok(None);
                }
                TryLockError::WouldBlock => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        let mut reader = Reader::open(path)?;
        reader.catch_up(|_, _| {})?;
        // Half an entry was never part of the record, and the next one must start on a line of its
        // own.
        file.set_len(reader.bytes).at(path)?;
        Ok(Some((
            Self {
                path: path.to_owned(),
                file,
            },
            reader,
        )))
    }

    pub fn append(&self, entry: &Entry) -> Result<()> {
        let mut line = serde_json::to_vec(entry).at(&self.path)?;
        line.push(b'\n');
        (&self.file).write_all(&line).at(&self.path)?;
        if entry.event.must_last() {
            self.file.sync_data().at(&self.path)?;
        }
        if matches!(
            entry.event,
            Event::Started { .. }
                | Event::Resumed
                | Event::Decided { .. }
                | Event::Approved { .. }
                | Event::Unlanded { .. }
                | Event::Quarantined { .. }
        ) {
            self.path.ancestors().nth(2).into_iter().for_each(touch);
        }
        Ok(())
    }
}

/// Whether there is an order for a run's journal, and an owner to carry it out.
pub fn is_ordered(journal: &Path) -> bool {
    let (Some(id), Some(home)) = (
        journal.parent().and_then(Path::file_name),
        journal.ancestors().nth(3),
    ) else {
        return false;
    };
    home.join(FLEET).join(ORDERS).join(id).exists()
        && files::is_locked(&home.join(FLEET).join(FLEET_LOCK))
}
