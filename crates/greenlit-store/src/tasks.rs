//! The rows of tasks. A task and its outbox are written in one transaction.

use std::path::Path;
use std::time::Duration;

use greenlit_core::ids::TaskId;
use greenlit_core::task::{Status, Task};
use greenlit_error::{Error, Result};
use rusqlite::{Connection, OpenFlags, params};
use serde_json::json;

use crate::database::Store;
use crate::outbox::Op;

/// Of a task and of those above it. It makes no backup and waits for none, so it can be asked under
/// any lock.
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

/// An open task whose pull request is on a forge.
#[derive(Clone, serde::Deserialize)]
pub struct OpenPull {
    pub task: TaskId,
    pub checkout: std::path::PathBuf,
    pub moved: jiff::Timestamp,
}

impl Store {
    /// Of every repository.
    pub fn open_pulls(&self) -> Result<Vec<OpenPull>> {
        self.bodies(
            "(SELECT json_object('task', tasks.id, 'checkout', json(checkouts.body), 'moved', tasks.body ->> '$.history[#-1].at') AS body
                FROM tasks JOIN checkouts USING (repo)
                WHERE tasks.body ->> '$.pull.url' IS NOT NULL AND tasks.body ->> '$.status' NOT IN ('completed', 'cancelled'))",
            [],
        )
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

    /// Those of a tree for which something has been allowed.
    pub fn with_approvals(&self, root: &TaskId) -> Result<Vec<Task>> {
        self.bodies(
            // It is asked at each judgement, and a search is far quicker than having SQLite parse each body.
            r#"tasks WHERE root = ?1 AND (body GLOB '*"approved":[[]{*' OR body GLOB '*"deferred":[[]*') ORDER BY rowid"#,
            [root.as_str()],
        )
    }

    pub fn subtasks(&self, id: &TaskId) -> Result<Vec<Task>> {
        self.bodies("tasks WHERE parent = ?1 ORDER BY rowid", [id.as_str()])
    }

    pub fn tasks_with_an_outbox(&self) -> Result<Vec<Task>> {
        self.bodies(
            "tasks WHERE repo = ?1 AND id IN (SELECT task FROM outbox)",
            [&self.repo],
        )
    }

    pub fn outbox(&self, id: &TaskId) -> Result<Vec<Op>> {
        self.bodies("outbox WHERE task = ?1 ORDER BY rowid", [id.as_str()])
    }

    pub fn save(&self, task: &Task, outbox: &[Op]) -> Result<()> {
        let id = task.id.as_str();
        let body = serde_json::to_string(task);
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

    /// So that the inbox can say where a task is.
    pub fn remember_checkout(&self, root: &Path) -> Result<()> {
        let sql = "INSERT INTO checkouts VALUES (?1, ?2) ON CONFLICT (repo) DO UPDATE SET body = ?2 WHERE body != ?2";
        self.execute(
            sql,
            [&self.repo, &json!(root.to_string_lossy()).to_string()],
        )
        .map(drop)
    }
}
