//! Projects: a signed plan whose items become tasks, round by round.

mod control;
mod digest;
mod drafting;
mod estimate;
mod plan_file;
mod preflight;
mod proposals;
mod queue;
mod reconcile;
mod report;
mod round;
mod run;
mod store;
mod tasks;

use std::path::{Path, PathBuf};

use greenlit_core::ids::JobName;
use greenlit_core::project::Project;

pub use self::control::Order;
pub use self::estimate::{Estimate, Outlook};
pub use self::plan_file::PlanFile;
pub(crate) use self::plan_file::{is_a_check_of, stages};
pub use self::preflight::Drift;
pub use self::proposals::Proposal;
pub use self::report::{Next, Report, guard};
pub use self::run::{News, Pace, is_by_a_signal};
use super::Desk;
use crate::{Error, Result, quoted};

impl Desk<'_> {
    /// `name` is a project's id or its plan's file. With none, it is the repository's only project.
    pub fn project(&self, name: Option<&Path>) -> Result<Project> {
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
        let place = crate::job_file::place(&file).ok();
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
    fn project_lock(&self, id: &JobName) -> PathBuf {
        self.dir.join("locks").join(format!("project-{id}"))
    }
}
