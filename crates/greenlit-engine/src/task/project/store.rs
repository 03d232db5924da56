//! A project's row. Each write reads it afresh in its own transaction, so none is lost to another.

use greenlit_core::ids::JobName;
use greenlit_core::project::{Project, Standing};

use crate::task::store::Store;
use crate::{Error, Result};

impl Store {
    pub fn projects(&self) -> Result<Vec<Project>> {
        self.bodies("projects WHERE repo = ?1 ORDER BY rowid", [&self.repo])
    }

    pub fn find_project(&self, id: &str) -> Result<Option<Project>> {
        Ok(self
            .bodies("projects WHERE repo = ?1 AND id = ?2", [&self.repo, id])?
            .pop())
    }

    pub fn project(&self, id: &str) -> Result<Project> {
        self.find_project(id)?
            .ok_or_else(|| Error::refused(format!("there is no project `{id}`"), "sign its plan"))
    }

    pub fn tasks_of(&self, id: &JobName) -> Result<Vec<greenlit_core::task::Task>> {
        self.bodies(
            "tasks WHERE repo = ?1 AND body ->> '$.part.project' = ?2 ORDER BY rowid",
            [&self.repo, id.as_str()],
        )
    }

    pub fn standing(&self, id: &JobName) -> Result<Standing> {
        Ok(Standing::of(self.project(id.as_str())?, self.tasks_of(id)?))
    }

    /// Only inside a transaction in which the project was read.
    pub fn put_project(&self, project: &mut Project) -> Result<()> {
        project.version += 1;
        let body = serde_json::to_string(project).map_err(|error| {
            Error::refused(
                format!("the project cannot be stored: {error}"),
                "use paths that are UTF-8",
            )
        })?;
        let sql = "INSERT INTO projects VALUES (?1, ?2, ?3) ON CONFLICT (repo, id) DO UPDATE SET body = ?3";
        self.execute(sql, [&self.repo, project.id().as_str(), &body])
            .map(drop)
    }

    /// `change` is given the project to change, and where it stands. One that changes nothing is not a write.
    pub fn change_project<T>(
        &self,
        id: &JobName,
        change: impl FnOnce(&mut Project, &Standing) -> Result<T>,
    ) -> Result<T> {
        self.together(|| {
            let standing = self.standing(id)?;
            let mut project = standing.project.clone();
            let value = change(&mut project, &standing)?;
            if serde_json::to_string(&project).ok() != serde_json::to_string(&standing.project).ok()
            {
                self.put_project(&mut project)?;
            }
            Ok(value)
        })
    }
}
