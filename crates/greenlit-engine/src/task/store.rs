//! `tasks.db`: the truth about what spans runs. A task and its outbox are written in one transaction.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::money::{Spend, Usd};
use greenlit_core::task::{Status, Task};
use greenlit_git::files;
use rusqlite::{Connection, OpenFlags, Params, Transaction, TransactionBehavior, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::outbox::Op;
use crate::backups::{self, Backups};
use crate::{Error, Result};

/// For a command that goes on for long. Any other has its backup made when it ends.
const BACK_UP_EVERY: Duration = Duration::from_secs(10);

/// Each takes the database from the version that is its index to the next.
const MIGRATIONS: [&str; 3] = [TASKS, PROJECTS, ROUTINES];
const TASKS: &str = "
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
    CREATE INDEX refusals_by_caller ON refusals (repo, caller);";

const PROJECTS: &str = "
    CREATE TABLE checkouts (repo TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE projects (repo TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repo, id));
    CREATE INDEX tasks_by_project ON tasks (repo, body ->> '$.part.project');
    CREATE INDEX charges_by_project ON charges (body ->> '$.project');
    CREATE TABLE proposals (repo TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repo, id));
    CREATE TABLE digests (key TEXT PRIMARY KEY, repo TEXT NOT NULL, body TEXT NOT NULL);
    CREATE TABLE deliveries (key TEXT NOT NULL, channel TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (key, channel));";

const ROUTINES: &str = "
    CREATE TABLE playbooks (repo TEXT NOT NULL, job TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repo, job));
    CREATE TABLE ledger (run TEXT PRIMARY KEY, repo TEXT NOT NULL, job TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX ledger_by_job ON ledger (repo, job);
    CREATE TABLE schedule (repo TEXT NOT NULL, job TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repo, job));
    CREATE TABLE spending (run TEXT PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL);
    CREATE INDEX spending_by_time ON spending (at);";

/// What a run has taken from the budgets of its task and of those above it.
#[derive(Serialize, Deserialize)]
pub struct Charge {
    pub run: RunId,
    /// From the root down to the run's own task.
    pub tasks: Vec<TaskId>,
    #[serde(rename = "reservedMicroUsd")]
    pub reserved: Usd,
    /// `None` until the run is settled.
    pub spend: Option<Spend>,
    /// The repository and the project whose budget it comes from too.
    #[serde(default)]
    pub project: Option<String>,
}

impl Charge {
    pub fn total(charges: &[Self]) -> Spend {
        charges.iter().fold(Spend::NOTHING, |sum, charge| {
            sum + charge.spend.unwrap_or(Spend::UNKNOWN)
        })
    }

    pub fn left(budget: Usd, charges: &[Self]) -> Usd {
        charges
            .iter()
            .fold(budget, |left, charge| left.saturating_sub(charge.counted()))
    }

    /// A cost that is unknown, and that the run has set nothing aside for, counts as all that it could have been.
    pub fn counted(&self) -> Usd {
        match self.spend {
            Some(spend) if spend.is_bounded() => spend.charged(),
            spend => self
                .reserved
                .max(spend.map_or(Usd::ZERO, |spend| spend.charged())),
        }
    }
}

pub struct Store {
    file: PathBuf,
    /// The repository's id.
    pub repo: String,
    connection: Connection,
    /// When it last saw to the backup, and how many rows it had changed by then.
    backed_up: Cell<(Instant, u64)>,
}

impl Drop for Store {
    fn drop(&mut self) {
        self.back_up();
    }
}

/// An empty file that says there was a database, so that an empty one never takes its place unnoticed.
pub(crate) fn witness_of(file: &Path) -> PathBuf {
    file.with_added_extension("made")
}

/// Whether there has been a database here. `rm tasks.db*` takes the witness too.
pub(crate) fn was_made(file: &Path) -> bool {
    witness_of(file).exists() || Backups::of(file).exist()
}

/// Of a task and of those above it. It makes no backup and waits for none, so it can be asked under any lock.
pub(crate) fn statuses_up_from(file: &Path, id: &TaskId) -> Result<Vec<Status>> {
    let read = || {
        let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        let sql = "SELECT json_group_array(body ->> '$.status') FROM tasks WHERE id IN
            (SELECT ?1 UNION SELECT value FROM json_each((SELECT body -> '$.above' FROM tasks WHERE id = ?1)))";
        connection.query_row(sql, [id.as_str()], |row| row.get::<_, String>(0))
    };
    let damaged = |error: serde_json::Error| Error::Damaged {
        file: file.to_owned(),
        why: error.to_string(),
    };
    serde_json::from_str(&read().map_err(Error::Store)?).map_err(damaged)
}

impl Store {
    pub fn open(file: PathBuf, repo: String) -> Result<Self> {
        let is_witnessed = was_made(&file);
        if is_witnessed && !file.exists() {
            return Err(Error::StoreLost {
                file,
                how: backups::GONE.into(),
            });
        }
        let connection = Connection::open(&file).map_err(Error::Store)?;
        connection
            .busy_timeout(Duration::from_secs(30))
            .map_err(Error::Store)?;
        let store = Self {
            file,
            repo,
            connection,
            backed_up: Cell::new((Instant::now(), 0)),
        };
        let version = || {
            store
                .connection
                .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
                .map_err(|error| store.failed(error))
        };
        match version()? as usize {
            0 if is_witnessed => return Err(store.lost(backups::EMPTY.into())),
            found if found > MIGRATIONS.len() => {
                return Err(Error::Newer {
                    file: store.file.clone(),
                    version: found as u64,
                });
            }
            found if found == MIGRATIONS.len() => {}
            // Another process may do it while this one waits for the lock.
            _ => store.together(|| {
                let steps = MIGRATIONS.iter().zip(1..).skip(version()? as usize);
                let sql: String = steps
                    .map(|(step, to)| format!("{step} PRAGMA user_version = {to};"))
                    .collect();
                store
                    .connection
                    .execute_batch(&sql)
                    .map_err(|error| store.failed(error))
            })?,
        }
        if !witness_of(&store.file).exists() {
            files::write_whole(&witness_of(&store.file), b"")?;
        }
        Ok(store)
    }

    fn lost(&self, how: String) -> Error {
        Error::StoreLost {
            file: self.file.clone(),
            how,
        }
    }

    /// An open database can still be read after it has been deleted, and refuses the next write.
    fn failed(&self, error: rusqlite::Error) -> Error {
        match self.file.metadata() {
            Err(_) => self.lost(backups::GONE.into()),
            Ok(meta) if meta.len() == 0 && witness_of(&self.file).exists() => {
                self.lost(backups::EMPTY.into())
            }
            Ok(_) if backups::is_damage(&error) => self.lost(backups::damaged(error)),
            Ok(_) => Error::Store(error),
        }
    }

    /// A backup that fails, as on a full disk, must not fail the work. The last one stays, and the next command tries again.
    fn back_up(&self) {
        let changes = self.connection.total_changes();
        let (_, before) = self.backed_up.replace((Instant::now(), changes));
        _ = Backups::of(&self.file).refresh(changes != before);
    }

    pub fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
                .map_err(|error| self.failed(error))?;
        let value = work()?;
        transaction.commit().map_err(|error| self.failed(error))?;
        if self.backed_up.get().0.elapsed() > BACK_UP_EVERY {
            self.back_up();
        }
        Ok(value)
    }

    /// Gives the number of rows that it changed.
    pub fn execute(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.connection
            .execute(sql, values)
            .map_err(|error| self.failed(error))
    }

    pub fn bodies<T: DeserializeOwned>(&self, from: &str, values: impl Params) -> Result<Vec<T>> {
        let mut query = self
            .connection
            .prepare(&format!("SELECT body FROM {from}"))
            .map_err(|error| self.failed(error))?;
        let rows = query
            .query_map(values, |row| row.get::<_, String>(0))
            .map_err(|error| self.failed(error))?;
        let damaged = |error: serde_json::Error| match error.is_data() {
            true => Error::Damaged {
                file: self.file.clone(),
                why: error.to_string(),
            },
            false => self.lost(backups::damaged(error)),
        };
        rows.map(|row| {
            serde_json::from_str(&row.map_err(|error| self.failed(error))?).map_err(damaged)
        })
        .collect()
    }

    /// At most two of those whose id starts so.
    pub fn starting(&self, start: &str) -> Result<Vec<Task>> {
        self.bodies(
            "tasks WHERE id >= ?2 AND id < ?2 || 'g' AND +repo = ?1 LIMIT 2",
            [&self.repo, start],
        )
    }

    pub fn is_taken(&self, id: &TaskId) -> Result<bool> {
        Ok(!self
            .bodies::<serde::de::IgnoredAny>("tasks WHERE id = ?1", [id.as_str()])?
            .is_empty())
    }

    pub fn task(&self, id: &TaskId) -> Result<Task> {
        self.starting(id.as_str())?
            .pop()
            .ok_or_else(|| Error::Damaged {
                file: self.file.clone(),
                why: format!("task {id} is missing"),
            })
    }

    pub fn all(&self) -> Result<Vec<Task>> {
        self.bodies("tasks WHERE repo = ?1 ORDER BY rowid", [&self.repo])
    }

    pub fn tree(&self, root: &TaskId) -> Result<Vec<Task>> {
        self.bodies("tasks WHERE root = ?1 ORDER BY rowid", [root.as_str()])
    }

    pub fn subtasks(&self, id: &TaskId) -> Result<Vec<Task>> {
        self.bodies("tasks WHERE parent = ?1 ORDER BY rowid", [id.as_str()])
    }

    pub fn outbox(&self, id: &TaskId) -> Result<Vec<Op>> {
        self.bodies("outbox WHERE task = ?1 ORDER BY rowid", [id.as_str()])
    }

    pub fn save(&self, task: &Task, outbox: &[Op]) -> Result<()> {
        let (id, body) = (task.id.as_str(), serde_json::to_string(task));
        let body = body.map_err(|error| {
            Error::refused(
                format!("the task cannot be stored: {error}"),
                "use paths that are UTF-8",
            )
        })?;
        self.together(|| {
            let values = params![id, self.repo, task.root().as_str(), task.parent().map(TaskId::as_str), body];
            self.execute(
                "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id) DO UPDATE SET body = ?5",
                values,
            )?;
            self.execute("DELETE FROM outbox WHERE task = ?1", [id])?;
            outbox.iter().try_for_each(|op| {
                self.execute("INSERT INTO outbox VALUES (?1, ?2)", [id, &json!(op).to_string()]).map(drop)
            })
        })
    }

    /// Of the task and its subtasks.
    pub fn charges(&self, task: &Task) -> Result<Vec<Charge>> {
        let all: Vec<Charge> = self.bodies(
            "charges WHERE root = ?1 ORDER BY rowid",
            [task.root().as_str()],
        )?;
        Ok(all
            .into_iter()
            .filter(|charge| charge.tasks.contains(&task.id))
            .collect())
    }

    pub fn charges_of_project(&self, project: &str) -> Result<Vec<Charge>> {
        self.bodies(
            "charges WHERE body ->> '$.project' = ?1 ORDER BY rowid",
            [format!("{}/{project}", self.repo)],
        )
    }

    /// Changes whenever another connection has written.
    pub fn generation(&self) -> Result<i64> {
        self.connection
            .pragma_query_value(None, "data_version", |row| row.get(0))
            .map_err(|error| self.failed(error))
    }

    /// So that the inbox can say where a task is.
    pub fn remember_checkout(&self, root: &Path) -> Result<()> {
        let sql = "INSERT INTO checkouts VALUES (?1, ?2) ON CONFLICT (repo) DO UPDATE SET body = ?2 WHERE body != ?2";
        self.execute(
            sql,
            [&self.repo, &json!(root.to_string_lossy()).to_string()],
        )
        .map(drop)
    }

    pub fn spend(&self, task: &Task) -> Result<Spend> {
        Ok(Charge::total(&self.charges(task)?))
    }

    pub fn charge(
        &self,
        task: &Task,
        run: &RunId,
        reserved: Usd,
        spend: Option<Spend>,
    ) -> Result<()> {
        let tasks = task.above.iter().chain([&task.id]).cloned().collect();
        let project = task
            .part
            .as_ref()
            .map(|part| format!("{}/{}", self.repo, part.project));
        let body = json!(Charge {
            run: run.clone(),
            tasks,
            reserved,
            spend,
            project
        })
        .to_string();
        let sql =
            "INSERT INTO charges VALUES (?1, ?2, ?3) ON CONFLICT (run) DO UPDATE SET body = ?3";
        self.execute(sql, [run.as_str(), task.root().as_str(), &body])
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_with_all_that_it_held() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("tasks.db");
        Connection::open(&file)
            .unwrap()
            .execute_batch(&[TASKS, include_str!("../../fixtures/tasks-v1.sql")].concat())
            .unwrap();
        for _ in 0..2 {
            let store = Store::open(file.clone(), "repo".into()).unwrap();
            let (task, stored) = (
                store.all().unwrap().remove(0),
                store
                    .bodies::<serde_json::Value>("tasks", [])
                    .unwrap()
                    .remove(0),
            );
            stored
                .as_object()
                .unwrap()
                .iter()
                .for_each(|(key, value)| assert_eq!(&json!(task)[key], value, "{key}"));
            assert_eq!(store.charges(&task).unwrap()[0].counted().dollars(), 1.0);
            assert!(store.projects().unwrap().is_empty());
        }
    }
}
