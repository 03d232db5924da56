//! Projects and proposals. Each write of a project reads it afresh in its own transaction, so none
//! is lost to another.

use std::sync::Arc;

use greenlit_core::ids::{JobName, RunId};
use greenlit_core::project::{Item, ItemHashes, Project, ProjectProgress};
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_notify::Digest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::database::Store;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Pending,
    Accepted,
    Rejected,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    /// From its title, so that the same proposal is never made twice.
    pub id: String,
    pub job: JobName,
    pub job_file: std::path::PathBuf,
    pub run: RunId,
    pub item: Item,
    pub status: Fate,
    pub reason: String,
    /// When it was made, and then when it was decided.
    pub at: Timestamp,
}

impl Proposal {
    pub fn is_pending(&self) -> bool {
        self.status == Fate::Pending
    }
}

fn no_project(id: &str) -> Error {
    Error::refused(format!("there is no project `{id}`"), "sign its plan")
}

impl Store {
    /// In the order in which they were made or decided.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        let mut all: Vec<Proposal> =
            self.bodies("proposals WHERE repo = ?1 ORDER BY rowid", [&self.repo])?;
        all.sort_by_key(|proposal| proposal.at);
        Ok(all)
    }

    /// Says whether it is new. If not, the one that is there stays.
    pub fn add_proposal(&self, proposal: &Proposal) -> Result<bool> {
        self.put_proposal("IGNORE", proposal)
    }

    pub fn update_proposal(&self, proposal: &Proposal) -> Result<()> {
        self.put_proposal("REPLACE", proposal).map(drop)
    }

    fn put_proposal(&self, on_conflict: &str, proposal: &Proposal) -> Result<bool> {
        let values = [
            &self.repo,
            &proposal.id,
            &serde_json::to_string(proposal).at(&proposal.job_file)?,
        ];
        Ok(self.execute(
            &format!("INSERT OR {on_conflict} INTO proposals VALUES (?1, ?2, ?3)"),
            values,
        )? > 0)
    }

    /// A project's newest, first.
    pub fn digests_of(&self, id: &JobName, most: u32) -> Result<Vec<Digest>> {
        let from = "digests WHERE repo = ?1 AND body ->> '$.projectId' = ?2 \
            AND body ->> '$.kind' NOT IN ('door', 'call', 'schedule') ORDER BY rowid DESC LIMIT ?3";
        self.bodies(from, rusqlite::params![self.repo, id.as_str(), most])
    }

    pub fn projects(&self) -> Result<Vec<Project>> {
        self.bodies("projects WHERE repo = ?1 ORDER BY rowid", [&self.repo])
    }

    /// Of every repository.
    pub fn projects_everywhere(&self) -> Result<Vec<Project>> {
        self.bodies("projects", [])
    }

    fn hashed_project(&self, id: &str) -> Result<Option<(Project, Arc<ItemHashes>)>> {
        let rows = self.rows("projects WHERE repo = ?1 AND id = ?2", [&self.repo, id])?;
        let parse = |row: &str| {
            let project: Project = self.parse(row)?;
            let hashes = Arc::new(project.signed.plan.item_hashes());
            Ok((project, hashes))
        };
        Ok(self.project.of(rows, parse)?.pop())
    }

    pub fn find_project(&self, id: &str) -> Result<Option<Project>> {
        Ok(self.hashed_project(id)?.map(|(project, _)| project))
    }

    pub fn project(&self, id: &str) -> Result<Project> {
        self.find_project(id)?.ok_or_else(|| no_project(id))
    }

    pub fn tasks_of(&self, id: &JobName) -> Result<Vec<greenlit_core::task::Task>> {
        let rows = self.rows(
            "tasks WHERE repo = ?1 AND body ->> '$.part.project' = ?2 ORDER BY rowid",
            [&self.repo, id.as_str()],
        )?;
        self.project_tasks.of(rows, |row| self.parse(row))
    }

    pub fn progress(&self, id: &JobName) -> Result<ProjectProgress> {
        let (project, hashes) = self
            .hashed_project(id.as_str())?
            .ok_or_else(|| no_project(id.as_str()))?;
        Ok(ProjectProgress::with_hashes(
            project,
            self.tasks_of(id)?,
            &hashes,
        ))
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

    /// `change` is given the project to change, and where it stands. One that changes nothing is
    /// not a write.
    pub fn change_project<T>(
        &self,
        id: &JobName,
        change: impl FnOnce(&mut Project, &ProjectProgress) -> Result<T>,
    ) -> Result<T> {
        self.together(|| {
            let progress = self.progress(id)?;
            let mut project = progress.project.clone();
            let value = change(&mut project, &progress)?;
            if serde_json::to_string(&project).ok() != serde_json::to_string(&progress.project).ok()
            {
                self.put_project(&mut project)?;
            }
            Ok(value)
        })
    }
}
