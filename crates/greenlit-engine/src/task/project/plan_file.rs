//! A plan and its job as they are on disk, and the one signature that covers both.

use std::path::{Path, PathBuf};

use greenlit_core::job::{Job, Stage};
use greenlit_core::project::{self, Item, Plan, Project, Signed, Standing};
use greenlit_gate::names_unwritten_test;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Report;
use crate::job_file::{hidden_beside, place};
use crate::signing::{Approval, Statement, signed_beside};
use crate::task::Desk;
use crate::{Error, JobFile, Result, owner, quoted, read_at_most};

pub struct PlanFile {
    pub path: PathBuf,
    pub plan: Plan,
    pub job: JobFile,
}

pub fn read(path: &Path) -> Result<Plan> {
    let bytes = read_at_most(path, project::MAX_BYTES + 1).map_err(|error| {
        Error::refused(
            format!("cannot read the plan: {error}"),
            "name a plan's Markdown file; if it has moved or is on another branch, put it back",
        )
    })?;
    Plan::parse(&bytes).map_err(|invalid| Error::InvalidPlan {
        file: path.to_owned(),
        invalid,
    })
}

/// An item's checks as stages, for a baseline that has these files.
pub fn stages(item: &Item, files: &[PathBuf]) -> Vec<Value> {
    let stage = |(at, check): (usize, &project::Check)| {
        let number = if at == 0 {
            String::new()
        } else {
            format!(".{}", at + 1)
        };
        let kind = if check.wants_new_tests || names_unwritten_test(&check.cmd, files) {
            "new-tests"
        } else {
            "command"
        };
        json!({ "name": format!("{}{}{number}", Stage::OF_AN_ITEM, item.id), "kind": kind, "cmd": check.cmd })
    };
    item.checks.iter().enumerate().map(stage).collect()
}

/// Whether a stage is one of the plan's checks, for some baseline.
pub fn is_a_check_of(plan: &Plan, stage: &Value) -> bool {
    let is_it = |mut planned: Value| {
        if matches!(stage["kind"].as_str(), Some("command" | "new-tests")) {
            planned["kind"] = stage["kind"].clone();
        }
        planned == *stage
    };
    plan.items().flat_map(|item| stages(item, &[])).any(is_it)
}

fn with_stages(job: &Job, stages: &[Value]) -> Result<Job> {
    job.with_stages(stages).map_err(|invalid| {
        let why = invalid
            .problems
            .first()
            .map_or("", |problem| &problem.message);
        Error::refused(
            format!("an item's checks do not fit into the job's close: {why}"),
            "rename or join stages",
        )
    })
}

impl PlanFile {
    pub fn load(path: &Path) -> Result<Self> {
        let (plan, path) = (read(path)?, place(path)?);
        let job = JobFile::load(&path.parent().unwrap_or(&path).join(&plan.job))?;
        for item in plan.items().filter(|item| !item.checks.is_empty()) {
            with_stages(&job.job, &stages(item, &[]))?;
        }
        Ok(Self { path, plan, job })
    }

    fn statement(&self) -> Statement {
        Statement::of(&self.job).with_plan(&self.plan)
    }

    pub fn is_what(&self, signed: &Signed) -> bool {
        (&self.path, &self.plan) == (&signed.file, &signed.plan)
            && (self.job.job.hash(), &self.job.hidden.hashes())
                == (signed.job.hash(), &signed.hidden)
    }

    /// The signature must be for the files as they are, and be the one that was last given here.
    pub(super) fn verify(&self, signed: &Signed) -> Result<()> {
        let no = |why: &str| Error::UnapprovedPlan {
            why: why.into(),
            file: self.path.clone(),
        };
        let (statement, signer) = signed_beside(&self.path, "plan").map_err(|why| no(&why))?;
        if statement != self.statement() {
            let is_plan_same = statement.as_str().contains(self.plan.hash().as_str());
            Err(no(&format!(
                "the {} was edited after it was signed",
                if is_plan_same { "plan's job" } else { "plan" }
            )))
        } else if !self.is_what(signed) {
            Err(no(&format!(
                "what was last signed for this project is another version, from {}",
                quoted(&signed.file)
            )))
        } else if signer != signed.signer {
            Err(no("the plan is signed by a key that has no grant here"))
        } else {
            Ok(())
        }
    }
}

impl Desk<'_> {
    /// The project as it would be with this file signed. One that was abandoned starts afresh.
    pub(super) fn with_plan(&self, file: &PlanFile) -> Result<Project> {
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
        let (fresh, id) = (
            Project::new(self.repo.root().to_owned(), signed),
            &file.plan.id,
        );
        let Some(old) = self.store.find_project(id.as_str())? else {
            return Ok(fresh);
        };
        let tasks = self.store.tasks_of(id)?;
        let has_open_tasks = tasks
            .iter()
            .any(|task| !task.status.is_over() && !old.retired.contains(&task.id));
        let ids = tasks.iter().map(|task| task.id.clone()).collect();
        match Standing::of(old, tasks).project {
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

    pub async fn sign_plan(&self, file: &PlanFile, key: Option<&Path>) -> Result<Report> {
        self.with_plan(file)?;
        let main_line = self.tip(&self.main_line().await?).await?;
        let signer = self
            .engine
            .sign_beside(&file.path, &file.statement(), key)
            .await?;
        self.store.together(|| {
            let mut project = self.with_plan(file)?;
            (project.signed.signer, project.signed.main_line) = (signer, Some(main_line));
            self.store.put_project(&mut project)
        })?;
        self.report(&file.plan.id)
    }

    /// The project's job as it was last signed, with an item's checks.
    pub(in crate::task) async fn signed_in_project(
        &self,
        id: &str,
        checks: &[Value],
    ) -> Result<(JobFile, Approval)> {
        let signed = self.store.project(id)?.signed;
        let job = with_stages(&signed.job, checks)?;
        let file = JobFile {
            hidden: hidden_beside(&signed.job_file, &job)?,
            path: signed.job_file.clone(),
            job,
        };
        if file.hidden.hashes() != signed.hidden {
            let why = "the job's hidden files were edited after the plan was signed".into();
            return Err(Error::UnapprovedPlan {
                why,
                file: signed.file,
            });
        }
        owner::runnable(&file.job)?;
        file.check_hidden(&self.repo).await?;
        let approval = Approval {
            spec: file.job.hash().clone(),
            signer: signed.signer.clone(),
            plan: Some(signed.into()),
        };
        Ok((file, approval))
    }
}
