//! Finding runs. SQLite holds only what the journals also say, and is rebuilt from them if it is deleted.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_core::door::Status;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::state::RunState;
use greenlit_git::Repo;
use rusqlite::{Connection, TransactionBehavior, params};

use crate::{Engine, Error, Home, Reader, Result, Run, Summary, repositories};

/// Each takes the database from the version that is its index to the next. `summary` is a cache, which holds while the
/// journal is `bytes` long. A run is `quiet` once it has been seen to need nobody, so that few need to be looked at.
const MIGRATIONS: [&str; 2] = [
    "CREATE TABLE runs (id TEXT PRIMARY KEY, repo BLOB NOT NULL, started INTEGER NOT NULL, bytes INTEGER, summary TEXT);
    CREATE INDEX runs_by_repo ON runs (repo, started);
    CREATE INDEX runs_by_time ON runs (started);",
    "ALTER TABLE runs ADD COLUMN quiet INTEGER NOT NULL DEFAULT 0;
    UPDATE runs SET bytes = NULL;
    CREATE INDEX runs_that_are_open ON runs (started) WHERE NOT quiet;",
];

pub(crate) struct Index(Connection);

impl Index {
    pub fn open(home: &Home) -> Result<Self> {
        let mut connection = Connection::open(home.index())?;
        connection.busy_timeout(Duration::from_secs(30))?;
        let version = |connection: &Connection| {
            connection.pragma_query_value(None, "user_version", |row| row.get(0))
        };
        let found: u32 = version(&connection)?;
        if found as usize > MIGRATIONS.len() {
            return Err(Error::Newer {
                file: home.index(),
                version: found.into(),
            });
        } else if (found as usize) < MIGRATIONS.len() {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // Another process may have done it while this one waited for the lock.
            let found: u32 = version(&transaction)?;
            for (step, to) in MIGRATIONS.iter().zip(1u32..).skip(found as usize) {
                transaction.execute_batch(&format!("{step} PRAGMA user_version = {to};"))?;
            }
            let names = fs::read_dir(home.runs())
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            for id in names.filter_map(|name| name.to_str()?.parse().ok()) {
                if let Ok(Some((run, bytes))) = look(home, &id) {
                    insert(&transaction, &run.state)?;
                    keep(&transaction, &run.summary(), bytes)?;
                }
            }
            transaction.commit()?;
        }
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
        insert(&self.0, state)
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

    fn rows(&self, filter: &str, values: &[&dyn rusqlite::ToSql]) -> Result<Vec<Row>> {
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
    fn summary(&self, home: &Home, row: Row) -> Result<Option<Summary>> {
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
        _ = keep(&self.0, &summary, bytes);
        Ok(Some(summary))
    }
}

struct Row {
    id: RunId,
    bytes: Option<i64>,
    summary: Option<String>,
}

fn insert(connection: &Connection, state: &RunState) -> Result<()> {
    let values = params![
        state.request.run.as_str(),
        key(&state.request.repo),
        state.started.as_microsecond()
    ];
    Ok(connection
        .execute(
            "INSERT OR IGNORE INTO runs (id, repo, started) VALUES (?1, ?2, ?3)",
            values,
        )
        .map(drop)?)
}

fn keep(connection: &Connection, summary: &Summary, bytes: u64) -> Result<()> {
    let is_quiet = match summary.status {
        Status::Accepted | Status::Rejected | Status::Rerun | Status::Delivered => true,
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
    Ok(connection
        .execute(
            "UPDATE runs SET bytes = ?2, summary = ?3, quiet = ?4 WHERE id = ?1",
            values,
        )
        .map(drop)?)
}

fn key(root: &Path) -> &[u8] {
    root.as_os_str().as_encoded_bytes()
}

fn read(home: &Home, id: &RunId) -> Result<Reader> {
    let mut reader = Reader::open(&home.journal(id))?;
    reader.skim(|_, _| {})?;
    Ok(reader)
}

fn look(home: &Home, id: &RunId) -> Result<Option<(Run, u64)>> {
    // Asked first: a run that ends between the two looks must not pass for an interrupted one.
    let owned = crate::journal::is_owned(&home.journal(id));
    let reader = read(home, id)?;
    Ok(reader
        .state
        .map(|state| (Run::of(state, owned), reader.bytes)))
}

impl Engine {
    /// The runs of one checkout, or of all, newest first. A checkout that has had none shows those of its repository's
    /// other worktrees. A journal that cannot be read does not hide the others.
    pub fn runs(&self, repo: Option<&Repo>, most: u32) -> Result<Vec<Result<Summary>>> {
        let index = Index::open(&self.home)?;
        let mut rows = match repo {
            Some(repo) => index.rows(
                "WHERE repo = ?1 ORDER BY started DESC LIMIT ?2",
                &[&key(repo.root()), &most],
            )?,
            None => index.rows("ORDER BY started DESC LIMIT ?1", &[&most])?,
        };
        if let Some(repo) = repo.filter(|_| rows.is_empty()) {
            let roots = serde_json::json!(repositories::checkouts_of(self, repo)?).to_string();
            let filter = "WHERE repo IN (SELECT CAST(value AS BLOB) FROM json_each(?1)) ORDER BY started DESC LIMIT ?2";
            rows = index.rows(filter, &[&roots, &most])?;
        }
        Ok(rows
            .into_iter()
            .filter_map(|row| index.summary(&self.home, row).transpose())
            .collect())
    }

    /// Up to `most` of those that `keep` likes, newest first, from the one after the run `after`.
    pub fn runs_after(
        &self,
        root: Option<&Path>,
        after: Option<&RunId>,
        most: usize,
        keep: impl Fn(&Summary) -> bool,
    ) -> Result<Vec<Summary>> {
        let (index, mut after, mut found) = (Index::open(&self.home)?, after.cloned(), Vec::new());
        let filter = format!(
            "WHERE {} AND {} ORDER BY started DESC, id DESC LIMIT ?3",
            if root.is_some() {
                "repo = ?1"
            } else {
                "?1 IS NULL"
            },
            "(started, id) < (coalesce((SELECT started FROM runs WHERE id = ?2), 1 << 62), coalesce(?2, ''))"
        );
        while found.len() < most {
            let rows = index.rows(
                &filter,
                &[
                    &root.map(key),
                    &after.as_ref().map(RunId::as_str),
                    &(most.clamp(1, 500) as u32),
                ],
            )?;
            let Some(last) = rows.last() else { break };
            after = Some(last.id.clone());
            found.extend(
                rows.into_iter()
                    .filter_map(|row| index.summary(&self.home, row).ok()?)
                    .filter(&keep),
            );
        }
        found.truncate(most);
        Ok(found)
    }

    /// In every checkout, newest first.
    pub fn running(&self) -> Result<Vec<Summary>> {
        Ok(self
            .open_runs()?
            .into_iter()
            .filter(|run| run.status == Status::Running)
            .collect())
    }

    /// All that are running or may need a person, and perhaps some others. Newest first.
    pub fn open_runs(&self) -> Result<Vec<Summary>> {
        let index = Index::open(&self.home)?;
        let rows = index.rows("WHERE NOT quiet ORDER BY started DESC", &[])?;
        Ok(rows
            .into_iter()
            .filter_map(|row| index.summary(&self.home, row).ok()?)
            .collect())
    }

    /// Every checkout that has had a run.
    pub(crate) fn roots_of_runs(&self) -> Result<Vec<PathBuf>> {
        let index = Index::open(&self.home)?;
        let mut query = index.0.prepare("SELECT DISTINCT repo FROM runs")?;
        let roots = query.query_map([], |row| Ok(OsString::from_vec(row.get(0)?).into()))?;
        Ok(roots.collect::<rusqlite::Result<_>>()?)
    }

    /// The run that a name means: its id, the start of its id, or `last` for the newest of the checkout at `dir`.
    pub async fn find(&self, name: &str, dir: &Path) -> Result<RunId> {
        let none = |what: String| Error::refused(what, "`greenlit runs` lists them");
        if name.eq_ignore_ascii_case("last") {
            let newest = self.runs(Some(&self.repo(dir).await?), 1)?.pop();
            return Ok(newest
                .ok_or_else(|| {
                    Error::refused(
                        "there is no run here yet",
                        "start one: greenlit run \"fix the failing tests\"",
                    )
                })??
                .run);
        }
        let name = name.to_ascii_lowercase();
        let rows = Index::open(&self.home)?.rows("WHERE id >= ?1 ORDER BY id LIMIT 2", &[&name])?;
        let mut found = rows
            .into_iter()
            .map(|row| row.id)
            .filter(|id| !name.is_empty() && id.as_str().starts_with(&name));
        match (found.next(), found.next()) {
            (Some(id), None) => Ok(id),
            (Some(_), Some(_)) => Err(none(format!("more than one run starts with `{name}`"))),
            (None, _) => Err(none(format!("there is no run `{name}`"))),
        }
    }

    pub fn show(&self, id: &RunId) -> Result<Run> {
        look(&self.home, id)?
            .map(|(run, _)| run.with_delivery(self))
            .ok_or_else(|| self.never_started(id))
    }

    pub(crate) fn never_started(&self, id: &RunId) -> Error {
        Error::Damaged {
            file: self.home.journal(id),
            why: "it is empty".into(),
        }
    }
}
