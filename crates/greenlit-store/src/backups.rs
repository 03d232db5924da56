//! The copies of `tasks.db` that greenlit keeps, and telling whether a database is sound.

use std::fs;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use greenlit_core::Logged;
use greenlit_error::{Error, Loss, Result};
use greenlit_fs::{At, files};
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::migrations::version;

/// Up to this size, a copy takes a few milliseconds and follows every command that writes.
const SMALL: u64 = 1 << 20;
const LARGE_ONES_EVERY: Duration = Duration::from_mins(1);
const OLDER_EVERY: Duration = Duration::from_hours(1);
/// A copy that cannot be made now is made by the next command.
const PATIENCE: Duration = Duration::from_secs(1);

/// The folder of copies beside a database. Each copy has the time of the last write that it holds.
pub struct Backups<'a> {
    database: &'a Path,
    dir: PathBuf,
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|meta| meta.modified()).ok()
}

/// It never creates the file.
fn open(file: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(file, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)
}

pub(crate) fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

pub fn damaged(why: impl std::fmt::Display) -> Loss {
    Loss::Damaged(why.to_string())
}

/// What is wrong with a database. It reads every page and row.
pub(crate) fn fault_of(file: &Path) -> Result<Option<Loss>> {
    if !file.exists() {
        return Ok(Some(Loss::Gone));
    }
    match look_through(file) {
        // SQLite's generic error is how an index over a row's JSON says that the row is not JSON.
        Err(error)
            if is_damage(&error) || error.sqlite_error_code() == Some(ErrorCode::Unknown) =>
        {
            Ok(Some(damaged(error)))
        }
        found => found.map_err(Error::Store),
    }
}

fn look_through(file: &Path) -> rusqlite::Result<Option<Loss>> {
    let connection = open(file)?;
    if version(&connection)? == 0 {
        return Ok(Some(Loss::Empty));
    }
    let verdict: String =
        connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Ok(Some(damaged(verdict.lines().last().unwrap_or_default())));
    }
    let mut tables = connection.prepare(
        "SELECT m.name FROM sqlite_schema m, pragma_table_info(m.name) c WHERE m.type = 'table' AND c.name = 'body'",
    )?;
    for table in tables.query_map([], |row| row.get::<_, String>(0))? {
        let table = table?;
        if connection
            .prepare(&format!(
                "SELECT 1 FROM \"{table}\" WHERE NOT json_valid(body)"
            ))?
            .exists([])?
        {
            return Ok(Some(damaged(format!("a row of `{table}` cannot be read"))));
        }
    }
    Ok(None)
}

impl<'a> Backups<'a> {
    pub fn of(database: &'a Path) -> Self {
        Self {
            database,
            dir: database.with_file_name("backups"),
        }
    }

    /// The newest first.
    fn copies(&self) -> [PathBuf; 2] {
        ["tasks.db", "tasks.older.db"].map(|name| self.dir.join(name))
    }

    pub fn exist(&self) -> bool {
        self.copies().iter().any(|copy| copy.exists())
    }

    pub fn lock(&self) -> Result<File> {
        Ok(files::lock_blocking(&self.dir.join("lock"))?)
    }

    /// Makes a copy if one is due. `has_written` is for a write that came too soon after another to
    /// move the file's time.
    pub fn refresh(&self, has_written: bool) -> Result<()> {
        let [newest, older] = self.copies();
        let copied = modified(&newest);
        let is_recent =
            copied.is_some_and(|at| at.elapsed().is_ok_and(|age| age < LARGE_ONES_EVERY));
        let is_large = self.database.metadata().at(self.database)?.len() > SMALL;
        if (!has_written && copied == modified(self.database)) || (is_large && is_recent) {
            return Ok(());
        }
        let _turn = self.lock()?;
        let written = modified(self.database).unwrap_or_else(SystemTime::now);
        let draft = self.dir.join("draft.db");
        files::remove(&draft)?;
        let is_made = copy(self.database, &draft)
            .inspect_err(|_| _ = files::remove(&draft).or_log("removing half a backup"))
            .map_err(Error::Store)?;
        // A damaged row is copied like any other, and must not replace a good copy.
        if !is_made || fault_of(&draft)?.is_some() {
            return Ok(files::remove(&draft)?);
        }
        File::open(&draft)
            .and_then(|draft| draft.set_modified(written))
            .at(&draft)?;
        // Only the older copy is synced: it is the one that a power cut must leave.
        let is_older_due =
            modified(&older).is_none_or(|at| at.elapsed().is_ok_and(|age| age > OLDER_EVERY));
        if is_older_due && newest.exists() && fault_of(&newest)?.is_none() {
            File::open(&newest)
                .and_then(|file| file.sync_all())
                .and_then(|()| fs::rename(&newest, &older))
                .at(&older)?;
        }
        Ok(fs::rename(&draft, &newest).at(&newest)?)
    }

    /// The newest copy that is sound, with its time.
    pub(crate) fn newest_sound(&self) -> Result<Option<(PathBuf, Timestamp)>> {
        for copy in self.copies() {
            if fault_of(&copy)?.is_none() {
                let at = modified(&copy)
                    .and_then(|at| at.try_into().ok())
                    .unwrap_or_default();
                return Ok(Some((copy, at)));
            }
        }
        Ok(None)
    }

    /// Moves the copies out of the way of a new, empty database's.
    pub(crate) fn retire(&self) -> Result<()> {
        self.keep("retired", &self.copies()).map(drop)
    }

    /// Moves those of these files that exist to a new folder, which nothing ever removes.
    pub fn keep(&self, label: &str, files: &[PathBuf]) -> Result<Option<PathBuf>> {
        if !files.iter().any(|file| file.exists()) {
            return Ok(None);
        }
        let prefix = format!("{label}-{}-", Timestamp::now().strftime("%Y%m%d-%H%M%S"));
        let dir = tempfile::Builder::new()
            .prefix(&prefix)
            .tempdir_in(&self.dir)
            .at(&self.dir)?
            .keep();
        for file in files.iter().filter(|file| file.exists()) {
            fs::rename(file, dir.join(file.file_name().unwrap_or_default())).at(file)?;
        }
        Ok(Some(dir))
    }
}

/// Says whether there was anything to copy.
fn copy(database: &Path, to: &Path) -> rusqlite::Result<bool> {
    let connection = open(database)?;
    connection.busy_timeout(PATIENCE)?;
    if version(&connection)? == 0 {
        return Ok(false);
    }
    connection.pragma_update(None, "synchronous", "OFF")?;
    connection
        .execute(
            "VACUUM INTO CAST(?1 AS TEXT)",
            [to.as_os_str().as_encoded_bytes()],
        )
        .map(|_| true)
}

/// An empty file that says there was a database, so that an empty one never takes its place
/// unnoticed.
pub(crate) fn witness_of(file: &Path) -> PathBuf {
    file.with_added_extension("made")
}

/// Whether there has been a database here. `rm tasks.db*` takes the witness too.
pub(crate) fn was_made(file: &Path) -> bool {
    witness_of(file).exists() || Backups::of(file).exist()
}
