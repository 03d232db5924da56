//! Finding a repository's projects, and reading how each stands from the store.

use std::path::{Path, PathBuf};

use greenlit_core::ids::JobName;
use greenlit_core::project::{Project, ProjectProgress};
use greenlit_core::task::Code;
use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_store::ledger::Charge;
use greenlit_store::{Store, ledger};
use greenlit_tasks::{Holdups, TaskService, Team, TeamFolder};
use greenlit_trust::job_file;
use jiff::Timestamp;

use super::next::{Circumstances, Next};
use super::report::Report;
use super::{next, plan_file};

pub struct Reports<'a> {
    store: &'a Store,
    team: &'a Team,
    folder: &'a TeamFolder,
    cwd: &'a Path,
    holdups: &'a Holdups,
}

impl<'a> Reports<'a> {
    pub fn of(tasks: &'a TaskService<'a>) -> Self {
        Self {
            store: &tasks.inputs.store,
            team: &tasks.inputs.team,
            folder: &tasks.inputs.folder,
            cwd: &tasks.inputs.cwd,
            holdups: &tasks.holdups,
        }
    }

    /// `name` is a project's id or its plan's file. With none, it is the repository's only project.
    pub fn find(&self, name: Option<&Path>) -> Result<Project> {
        let mut all = self.store.projects()?;
        let ids = all
            .iter()
            .map(|project| project.id().as_str())
            .collect::<Vec<_>>()
            .join(", ");
        let remedy = match &*ids {
            "" => "write a plan, and sign it: greenlit project sign PLAN".into(),
            ids => format!("name one of these, or a plan's file: {ids}"),
        };
        let Some(name) = name else {
            let has_others = all.len() > 1;
            all.retain(|project| !has_others || !project.is_abandoned);
            let what = if all.is_empty() {
                "no project"
            } else {
                "more than one project"
            };
            let only = all.pop().filter(|_| all.is_empty());
            return only
                .ok_or_else(|| Error::refused(format!("this repository has {what}"), remedy));
        };
        let file = self.cwd.join(name);
        let place = job_file::place(&file).ok();
        // A plan that is being edited, and cannot be read, must still be found by `halt`.
        let id = match file.is_file().then(|| plan_file::read(&file)) {
            Some(Err(_))
                if let Some(known) = all
                    .iter()
                    .find(|one| Some(&one.signed.file) == place.as_ref()) =>
            {
                known.id().to_string()
            }
            Some(plan) => plan?.id.to_string(),
            None => name.to_string_lossy().to_lowercase(),
        };
        all.into_iter()
            .find(|project| project.id().as_str() == id)
            .ok_or_else(|| match file.is_file() {
                true => Error::UnapprovedPlan {
                    why: "the plan is not signed for this repository on this machine".into(),
                    file: name.into(),
                },
                false => Error::refused(
                    format!("there is no project or file {}", quoted(name)),
                    remedy,
                ),
            })
    }

    /// Held by the one process that runs the project, and by nobody once that has died.
    pub(super) fn lock_of(&self, id: &JobName) -> PathBuf {
        self.folder.lock(&format!("project-{id}"))
    }

    pub fn report(&self, id: &JobName) -> Result<Report> {
        self.report_on(self.store.progress(id)?)
    }

    pub(super) fn report_on(&self, progress: ProjectProgress) -> Result<Report> {
        let id = progress.project.id();
        let is_running = files::is_locked(&self.lock_of(id));
        let spend = Charge::total(&ledger::charges_of_project(self.store, id.as_str())?);
        let next = self.next(&progress, is_running);
        Ok(Report {
            progress,
            is_running,
            spend,
            next,
            waiting: self.holdups.take(),
            error: None,
        })
    }

    pub fn all(&self) -> Result<Vec<Report>> {
        self.store
            .projects()?
            .iter()
            .map(|project| self.report(project.id()))
            .collect()
    }

    /// Those that a person has started, and that wait for nothing but a process.
    pub fn to_advance(&self) -> Result<Vec<JobName>> {
        let mut reports = self.all()?;
        reports.retain(|report| report.can_advance(Timestamp::now()));
        Ok(reports
            .iter()
            .map(|report| report.progress.project.id().clone())
            .collect())
    }

    pub(super) fn next(&self, progress: &ProjectProgress, is_running: bool) -> Next {
        let has_met_no_ci = !self.holdups.with_code(Code::NoCi).is_empty();
        next::next(
            progress,
            &Circumstances {
                team: self.team,
                is_running,
                has_met_no_ci,
                now: Timestamp::now(),
            },
        )
    }
}
