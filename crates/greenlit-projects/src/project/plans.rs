//! Signing a plan, and what it would do if it were signed.

use std::collections::BTreeMap;
use std::path::Path;

use greenlit_core::ids::JobName;
use greenlit_core::project::{Project, ProjectProgress, Signed};
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_store::{Owner, Profile, Store, caps, records};
use greenlit_tasks::{ForgeLink, TaskService};
use greenlit_trust::plan_checks::stages;
use greenlit_trust::signer;
use jiff::Timestamp;
use serde_json::Value;

use super::estimate::{Estimate, reworded};
use super::plan_file::PlanFile;
use super::report::Report;
use super::reports::Reports;

const RUNS_LOOKED_AT: u32 = 500;

pub struct Outlook {
    pub report: Report,
    pub estimate: Estimate,
    /// Each item's checks, as stages.
    pub stages: BTreeMap<JobName, Vec<Value>>,
    pub warnings: Vec<String>,
    pub earlier: Option<Signed>,
}

pub struct Plans<'a> {
    profile: &'a Profile,
    repo: &'a Repo,
    store: &'a Store,
    forge: &'a ForgeLink<'a>,
    reports: Reports<'a>,
}

impl<'a> Plans<'a> {
    pub fn of(tasks: &'a TaskService<'a>) -> Self {
        Self {
            profile: tasks.inputs.profile,
            repo: &tasks.inputs.repo,
            store: &tasks.inputs.store,
            forge: &tasks.forge,
            reports: Reports::of(tasks),
        }
    }

    /// The project as it would be with this file signed. One that was abandoned starts afresh.
    fn with_plan(&self, file: &PlanFile) -> Result<Project> {
        let signed = Signed {
            plan: file.plan.clone(),
            file: file.path.clone(),
            job: file.job.job.clone(),
            job_file: file.job.path.clone(),
            hidden: file.job.hidden.hashes(),
            signer: String::new(),
            at: Timestamp::now(),
            main_line: None,
        };
        let fresh = Project::new(self.repo.root().to_owned(), signed);
        let id = &file.plan.id;
        let Some(old) = self.store.find_project(id.as_str())? else {
            return Ok(fresh);
        };
        let tasks = self.store.tasks_of(id)?;
        let has_open_tasks = tasks
            .iter()
            .any(|task| !task.status().is_over() && !old.retired.contains(&task.id));
        let ids = tasks.iter().map(|task| task.id.clone()).collect();
        match ProjectProgress::of(old, tasks).project {
            Project {
                is_abandoned: true,
                version,
                decisions,
                ..
            } => Ok(Project {
                version,
                decisions,
                retired: ids,
                ..fresh
            }),
            old if has_open_tasks && old.signed.plan.deliver != file.plan.deliver => {
                Err(Error::refused(
                    "`deliver` cannot change while the project has open tasks",
                    format!("finish it, or start afresh: greenlit project abandon {id} -m REASON"),
                ))
            }
            old => Ok(Project {
                repo: fresh.repo,
                signed: fresh.signed,
                stop: old.stop.filter(|stop| stop.by.is_some()),
                ..old
            }),
        }
    }

    pub async fn sign(
        &self,
        owner: Owner<'_>,
        file: &PlanFile,
        key: Option<&Path>,
    ) -> Result<Report> {
        self.with_plan(file)?;
        let main_line = self.forge.tip(&self.forge.main_line().await?).await?;
        let signer = signer::sign_beside(owner, &file.path, &file.statement(), key).await?;
        self.store.together(|| {
            let mut project = self.with_plan(file)?;
            project.signed.signer = signer;
            project.signed.main_line = Some(main_line);
            self.store.put_project(&mut project)
        })?;
        self.reports.report(&file.plan.id)
    }

    /// Nothing is run or stored.
    pub async fn outlook(&self, file: &PlanFile) -> Result<Outlook> {
        file.job.check_hidden(self.repo).await?;
        let plan = &file.plan;
        let tasks = self.store.tasks_of(&plan.id)?;
        let progress = ProjectProgress::of(self.with_plan(file)?, tasks.clone());
        let no_commit =
            || Error::refused("a project needs a repository with a commit", "commit first");
        let main_line = self.repo.main_line().await?.ok_or_else(no_commit)?;
        let files = self
            .repo
            .files(&self.repo.tip(&main_line).await?.ok_or_else(no_commit)?)
            .await?;
        let runs = records::list(&self.profile.home, Some(self.repo), RUNS_LOOKED_AT)?
            .into_iter()
            .flatten()
            .collect();
        let estimate = Estimate::of(&progress, runs);
        let earlier = self
            .store
            .find_project(plan.id.as_str())?
            .map(|project| project.signed);
        let mut warnings = estimate.warnings(&progress);
        if let Some((caps, store)) = caps::capped(&self.profile.home)? {
            let job = &progress.project.signed.job;
            let periods = caps::periods(&store, caps, "")?;
            warnings.extend(
                periods
                    .iter()
                    .find_map(|period| estimate.passes_a_cap(job, period)),
            );
        }
        warnings.extend(
            earlier
                .iter()
                .flat_map(|earlier| reworded(&earlier.plan, plan, &tasks)),
        );
        Ok(Outlook {
            stages: plan
                .items()
                .map(|item| (item.id.clone(), stages(item, &files)))
                .collect(),
            earlier,
            warnings,
            report: self.reports.report_on(progress)?,
            estimate,
        })
    }
}
