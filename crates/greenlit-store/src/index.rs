//! `greenlit.db`, the index of runs. It holds only what the journals also say, and is rebuilt from
//! them if it is deleted.

use std::fs;
use std::path::Path;
use std::time::Duration;

use greenlit_core::Logged;
use greenlit_core::door::Status;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::state::RunState;
use greenlit_error::Result;
use greenlit_fs::files;
use rusqlite::{Connection, params};

use crate::home::Home;
use crate::journal::Reader;
use crate::location::Location;
use crate::migrations::{Schema, Unreadable};
use crate::run::{Run, Summary};
use crate::{journal, json_file};

/// `summary` is a cache, which holds while the journal is `bytes` long. A run is `quiet` once it
/// has been seen to need nobody, so that few need to be looked at.
const TABLES: &str = "
    CREATE TABLE runs (id TEXT PRIMARY KEY, repo BLOB NOT NULL, started INTEGER NOT NULL, bytes INTEGER, summary TEXT,
        quiet INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX runs_by_repo ON runs (repo, started);
    CREATE INDEX runs_by_time ON runs (started);
    CREATE INDEX runs_that_are_open ON runs (started) WHERE NOT quiet;";
const SCHEMA: Schema = Schema {
    tables: TABLES,
    released: 2,
    steps: &[],
};

pub struct Index(pub(crate) Connection);

impl Index {
    pub fn open(home: &Home) -> Result<Self> {
        let connection = Connection::open(home.index())?;
        connection.busy_timeout(Duration::from_secs(30))?;
        let rebuild = |connection: &Connection| {
            let names = fs::read_dir(home.runs())
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            for id in names.filter_map(|name| name.to_str()?.parse().ok()) {
                if let Ok(Some((run, bytes))) = look(home, &id) {
                    insert(connection, &run.state)?;
                    keep(connection, &run.summary(), bytes)?;
                }
            }
            Ok(())
        };
        let mut applied = SCHEMA.apply(&connection, rebuild)?;
        // The journals have all that it held.
        if let Err(Unreadable::Unreleased(_)) = applied {
            connection.execute_batch(
                "BEGIN IMMEDIATE; DROP TABLE IF EXISTS runs; PRAGMA user_version = 0; COMMIT",
            )?;
            applied = SCHEMA.apply(&connection, rebuild)?;
        }
        applied.map_err(|unreadable| unreadable.of(home.index()))?;
        Ok(Self(connection))
    }

    /// For a run that goes on after all.
    pub fn reopen(&self, id: &RunId) -> Result<()> {
        Ok(self
            .0
            .execute(
                "UPDATE runs SET quiet = 0 WHERE id = ?1 AND quiet",
                [id.as_str()],
            )
            .map(drop)?)
    }

    pub fn add(&self, state: &RunState) -> Result<()> {
        Ok(insert(&self.0, state)?)
    }

    /// For a run whose location has changed. The cached summary names the old one.
    pub fn relocate(&self, id: &RunId, root: Option<&Path>) -> Result<()> {
        let sql = "UPDATE runs SET repo = coalesce(?2, repo), bytes = NULL WHERE id = ?1";
        Ok(self
            .0
            .execute(sql, params![id.as_str(), root.map(key)])
            .map(drop)?)
    }

    pub fn runs_at(&self, root: &Path) -> Result<Vec<RunId>> {
        Ok(self
            .rows("WHERE repo = ?1", &[&key(root)])?
            .into_iter()
            .map(|row| row.id)
            .collect())
    }

    pub(crate) fn rows(&self, filter: &str, values: &[&dyn rusqlite::ToSql]) -> Result<Vec<Row>> {
        let mut query = self
            .0
            .prepare(&format!("SELECT id, bytes, summary FROM runs {filter}"))?;
        let rows = query.query_map(values, |row| {
            Ok((row.get::<_, String>(0)?, row.get(1)?, row.get(2)?))
        })?;
        let rows = rows.collect::<rusqlite::Result<Vec<_>>>()?.into_iter();
        Ok(rows
            .filter_map(|(id, bytes, summary)| {
                Some(Row {
                    id: id.parse().ok()?,
                    bytes,
                    summary,
                })
            })
            .collect())
    }

    /// `None` for a run whose process died before its first entry.
    pub(crate) fn summary(&self, home: &Home, row: Row) -> Result<Option<Summary>> {
        let Ok(meta) = home.journal(&row.id).metadata() else {
            return Ok(None);
        };
        let cached = row
            .summary
            .filter(|_| row.bytes == Some(meta.len().cast_signed()));
        if let Some(summary) = cached.and_then(|text| serde_json::from_str(&text).ok()) {
            return Ok(Some(summary));
        }
        let Some((run, bytes)) = look(home, &row.id)? else {
            return Ok(None);
        };
        let summary = run.summary();
        // It is only a cache, and a list must not fail for a full disk.
        keep(&self.0, &summary, bytes).or_log("caching a run's summary");
        Ok(Some(summary))
    }
}

pub(crate) struct Row {
    pub id: RunId,
    bytes: Option<i64>,
    summary: Option<String>,
}

fn insert(connection: &Connection, state: &RunState) -> rusqlite::Result<()> {
    let values = params![
        state.request.run.as_str(),
        key(&state.request.repo),
        state.started.as_microsecond()
    ];
    connection
        .execute(
            "INSERT OR IGNORE INTO runs (id, repo, started) VALUES (?1, ?2, ?3)",
            values,
        )
        .map(drop)
}

fn keep(connection: &Connection, summary: &Summary, bytes: u64) -> rusqlite::Result<()> {
    let is_quiet = match summary.status {
        Status::Accepted
        | Status::Rejected
        | Status::Rerun
        | Status::Outdone
        | Status::Delivered => true,
        Status::Waiting => summary.outcome == Some(Outcome::AlreadyGreen),
        // These can change while the journal does not.
        Status::Running | Status::Interrupted | Status::Paused | Status::Expired => return Ok(()),
    };
    let values = params![
        summary.run.as_str(),
        bytes.cast_signed(),
        serde_json::to_string(summary).ok(),
        is_quiet
    ];
    connection
        .execute(
            "UPDATE runs SET bytes = ?2, summary = ?3, quiet = ?4 WHERE id = ?1",
            values,
        )
        .map(drop)
}

pub fn key(root: &Path) -> &[u8] {
    root.as_os_str().as_encoded_bytes()
}

pub fn read(home: &Home, id: &RunId) -> Result<Reader> {
    let mut reader = Reader::open(&home.journal(id))?;
    reader.skim(|_, _| {})?;
    Ok(reader)
}

pub fn look(home: &Home, id: &RunId) -> Result<Option<(Run, u64)>> {
    // Asked first: a run that ends between the two looks must not pass for an interrupted one.
    let owned = journal::is_owned(&home.journal(id));
    let reader = read(home, id)?;
    Ok(reader
        .state
        .map(|state| (Run::of(state, owned), reader.bytes)))
}

/// Records where a run's things are now. It needs no lock on the run, which may be another
/// process's.
pub fn relocate(home: &Home, id: &RunId, change: impl FnOnce(&mut Location)) -> Result<()> {
    let journal = home.journal(id);
    let _turn = files::lock_blocking(&Location::file(&journal).with_extension("lock"))?;
    let mut location = Location::read(&journal)?;
    change(&mut location);
    json_file::store(&Location::file(&journal), &location)?;
    Index::open(home)?.relocate(id, location.repo.as_deref())
}
