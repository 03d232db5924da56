//! A plan and its job as they are on disk, and the one signature that covers both.

use std::path::{Path, PathBuf};

use greenlit_core::project;
use greenlit_core::project::{Plan, Signed};
use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_fs::files::read_at_most;
use greenlit_trust::JobFile;
use greenlit_trust::job_file::place;
use greenlit_trust::plan_checks::{stages, with_stages};
use greenlit_trust::statement::{Statement, signed_beside};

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

impl PlanFile {
    pub fn load(path: &Path) -> Result<Self> {
        let plan = read(path)?;
        let path = place(path)?;
        let job = JobFile::load(&path.parent().unwrap_or(&path).join(&plan.job))?;
        for item in plan.items().filter(|item| !item.checks.is_empty()) {
            with_stages(&job.job, &stages(item, &[]))?;
        }
        Ok(Self { path, plan, job })
    }

    pub(super) fn statement(&self) -> Statement {
        Statement::of(&self.job).with_plan(&self.plan)
    }

    pub fn is_what(&self, signed: &Signed) -> bool {
        (&self.path, &self.plan) == (&signed.file, &signed.plan)
            && (self.job.job.hash(), &self.job.hidden.hashes())
                == (signed.job.hash(), &signed.hidden)
    }

    /// The signature must be for the files as they are, and be the one that was last given here.
    pub fn verify(&self, signed: &Signed) -> Result<()> {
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
