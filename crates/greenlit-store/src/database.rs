//! `tasks.db`: the truth about what spans runs. Only this crate writes SQL.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use greenlit_core::Logged;
use greenlit_core::project::{ItemHashes, Project};
use greenlit_core::task::Task;
use greenlit_error::{Error, Loss, Result};
use greenlit_fs::files;
use greenlit_git::Repo;
use rusqlite::{Connection, Params};
use serde::de::DeserializeOwned;

use crate::backups::{Backups, was_made, witness_of};
use crate::home::Home;
use crate::migrations::Schema;
use crate::parsed::Parsed;
use crate::{backups, migrations};

/// For a command that goes on for long. Any other has its backup made when it ends.
const BACK_UP_EVERY: Duration = Duration::from_secs(10);

const SCHEMA: Schema = Schema {
    tables: TABLES,
    released: 3,
    steps: &[],
};
const TABLES: &str = "
    CREATE TABLE tasks (id TEXT PRIMARY KEY, repo TEXT NOT NULL, root TEXT NOT NULL, parent TEXT, body TEXT NOT NULL);
    CREATE INDEX tasks_by_repo ON tasks (repo);
    CREATE INDEX tasks_by_root ON tasks (root);
    CREATE INDEX tasks_by_parent ON tasks (parent);
    CREATE TABLE outbox (task TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX outbox_by_task ON outbox (task);
    CREATE TABLE charges (run TEXT PRIMARY KEY, root TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX charges_by_root ON charges (root);
    CREATE TABLE agents (repo TEXT NOT NULL, name TEXT NOT NULL, hash TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repo, name));
    CREATE TABLE refusals (repo TEXT NOT NULL, caller TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX refusals_by_caller ON refusals (repo, caller);
    CREATE TABLE checkouts (repo TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE projects (repo TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repo, id));
    CREATE INDEX tasks_by_project ON tasks (repo, body ->> '$.part.project');
    CREATE INDEX charges_by_project ON charges (body ->> '$.project');
    CREATE TABLE proposals (repo TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repo, id));
    CREATE TABLE digests (key TEXT PRIMARY KEY, repo TEXT NOT NULL, body TEXT NOT NULL);
    CREATE TABLE deliveries (key TEXT NOT NULL, channel TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (key, channel));
    CREATE TABLE playbooks (repo TEXT NOT NULL, job TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repo, job));
    CREATE TABLE ledger (run TEXT PRIMARY KEY, repo TEXT NOT NULL, job TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX ledger_by_job ON ledger (repo, job);
    CREATE TABLE schedule (repo TEXT NOT NULL, job TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repo, job));
    CREATE TABLE spending (run TEXT PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL);
    CREATE INDEX spending_by_time ON spending (at);";

pub struct Store {
    pub(crate) file: PathBuf,
    /// The repository's id.
    pub repo: String,
    connection: Mutex<Connection>,
    /// Held for the length of a transaction, so that no other thread's statement becomes part of
    /// it.
    turn: Mutex<()>,
    /// The thread that has a transaction open.
    transacting: Mutex<Option<ThreadId>>,
    /// When it last saw to the backup, and how many rows it had changed by then.
    backed_up: Mutex<(Instant, u64)>,
    /// A running project reads itself, and all its tasks, at each step of each item.
    pub(crate) project: Parsed<(Project, Arc<ItemHashes>)>,
    pub(crate) project_tasks: Parsed<Task>,
}

/// Nothing that these mutexes guard is left half changed by a panic.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Rolls back what was not committed.
struct Transaction<'a> {
    store: &'a Store,
    _turn: MutexGuard<'a, ()>,
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let connection = locked(&self.store.connection);
        if !connection.is_autocommit()
            && let Err(error) = connection.execute_batch("ROLLBACK")
        {
            tracing::warn!("rolling back failed: {error}");
        }
        *locked(&self.store.transacting) = None;
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.back_up();
    }
}

impl Store {
    pub fn open(file: PathBuf, repo: String) -> Result<Self> {
        let is_witnessed = was_made(&file);
        if is_witnessed && !file.exists() {
            return Err(Error::StoreLost {
                file,
                how: Loss::Gone,
            });
        }
        let connection = Connection::open(&file).map_err(Error::Store)?;
        connection
            .busy_timeout(Duration::from_secs(30))
            .map_err(Error::Store)?;
        let store = Self {
            file,
            repo,
            connection: connection.into(),
            turn: Mutex::default(),
            transacting: Mutex::default(),
            backed_up: Mutex::new((Instant::now(), 0)),
            project: Parsed::default(),
            project_tasks: Parsed::default(),
        };
        if is_witnessed && store.using(migrations::version)? == 0 {
            return Err(store.lost(Loss::Empty));
        }
        let applied = store.using(|connection| SCHEMA.apply(connection, |_| Ok(())))?;
        applied.map_err(|unreadable| unreadable.of(store.file.clone()))?;
        if !witness_of(&store.file).exists() {
            files::write_whole(&witness_of(&store.file), b"")?;
        }
        Ok(store)
    }

    fn lost(&self, how: Loss) -> Error {
        Error::StoreLost {
            file: self.file.clone(),
            how,
        }
    }

    /// An open database can still be read after it has been deleted, and refuses the next write.
    fn failed(&self, error: rusqlite::Error) -> Error {
        match self.file.metadata() {
            Err(_) => self.lost(Loss::Gone),
            Ok(meta) if meta.len() == 0 && witness_of(&self.file).exists() => {
                self.lost(Loss::Empty)
            }
            Ok(_) if backups::is_damage(&error) => self.lost(backups::damaged(error)),
            Ok(_) => Error::Store(error),
        }
    }

    /// A backup that fails, as on a full disk, must not fail the work. The last one stays, and the
    /// next command tries again.
    fn back_up(&self) {
        let changes = locked(&self.connection).total_changes();
        let (_, before) =
            std::mem::replace(&mut *locked(&self.backed_up), (Instant::now(), changes));
        Backups::of(&self.file)
            .refresh(changes != before)
            .or_log("backing tasks.db up");
    }

    fn is_in_transaction(&self) -> bool {
        *locked(&self.transacting) == Some(thread::current().id())
    }

    fn using<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let _turn = (!self.is_in_transaction()).then(|| locked(&self.turn));
        work(&locked(&self.connection)).map_err(|error| self.failed(error))
    }

    /// One transaction. Inside another, it is part of that.
    pub fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_in_transaction() {
            return work();
        }
        let transaction = Transaction {
            store: self,
            _turn: locked(&self.turn),
        };
        *locked(&self.transacting) = Some(thread::current().id());
        self.using(|connection| connection.execute_batch("BEGIN IMMEDIATE"))?;
        let value = work()?;
        self.using(|connection| connection.execute_batch("COMMIT"))?;
        drop(transaction);
        if locked(&self.backed_up).0.elapsed() > BACK_UP_EVERY {
            self.back_up();
        }
        Ok(value)
    }

    /// Gives the number of rows that it changed.
    pub(crate) fn execute(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.using(|connection| connection.execute(sql, values))
    }

    pub(crate) fn bodies<T: DeserializeOwned>(
        &self,
        from: &str,
        values: impl Params,
    ) -> Result<Vec<T>> {
        self.rows(from, values)?
            .iter()
            .map(|row| self.parse(row))
            .collect()
    }

    pub(crate) fn rows(&self, from: &str, values: impl Params) -> Result<Vec<String>> {
        self.using(|connection| {
            connection
                .prepare(&format!("SELECT body FROM {from}"))?
                .query_map(values, |row| row.get(0))?
                .collect()
        })
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self, row: &str) -> Result<T> {
        let damaged = |error: serde_json::Error| match error.is_data() {
            true => Error::Damaged {
                file: self.file.clone(),
                why: error.to_string(),
            },
            false => self.lost(backups::damaged(error)),
        };
        serde_json::from_str(row).map_err(damaged)
    }

    /// Changes whenever another connection has written.
    pub fn generation(&self) -> Result<i64> {
        self.using(|connection| {
            connection.pragma_query_value(None, "data_version", |row| row.get(0))
        })
    }
}

/// `None` on a machine that has never had a task or a digest.
pub fn shared(home: &Home) -> Result<Option<Store>> {
    home.has_tasks()
        .then(|| Store::open(home.tasks(), String::new()))
        .transpose()
}

pub fn of_repo(home: &Home, repo: &Repo) -> Result<Store> {
    Store::open(home.tasks(), repo.id())
}
