//! What waits for a person in one repository.

use std::path::Path;

use greenlit_core::task::Status;

use super::Desk;
use crate::Result;
use crate::inbox::{Kind, Waiting};

impl Desk<'_> {
    /// The repository's id, and the checkout's root.
    pub fn checkout(&self) -> (String, &Path) {
        (self.repo.id(), self.repo.root())
    }

    pub(crate) fn inbox(&self) -> Result<Vec<Waiting>> {
        let (mut all, mut unwanted) = (Vec::new(), Vec::new());
        for report in self.reports()? {
            let (standing, next) = (&report.standing, &report.next);
            let (project, is_left) = (
                &standing.project,
                !report.is_running && !report.next.command.is_empty(),
            );
            let is_under_way = standing.rounds.iter().any(|round| round.has_begun())
                && standing.current().is_some();
            if next.needs_person || (is_left && is_under_way && !project.is_abandoned) {
                all.push(Waiting::new(
                    Kind::Project,
                    project.id(),
                    &project.signed.plan.title,
                    next.what.clone(),
                    next.command.clone(),
                ));
            }
            let accepted = standing
                .items()
                .filter(|one| one.mark.accepted.is_some() && one.mark.accepted == one.stamp());
            unwanted.extend(
                accepted
                    .flat_map(|one| &one.task)
                    .chain(&standing.stale)
                    .chain(&standing.root)
                    .map(|task| task.id.clone()),
            );
        }
        for task in self
            .store
            .all()?
            .into_iter()
            .filter(|task| !unwanted.contains(&task.id))
        {
            let is_free = task.after.iter().all(|id| {
                self.store
                    .task(id)
                    .is_ok_and(|other| other.status == Status::Completed)
            });
            if let Some(command) = self
                .waits_for_person(&task)
                .filter(|_| is_free || task.status == Status::Blocked)
                && all.iter().all(|other| other.command != command)
            {
                let what = task
                    .block
                    .as_ref()
                    .map_or(format!("It is {}.", task.status), |block| {
                        block.reason.clone()
                    });
                all.push(Waiting::new(
                    Kind::Task,
                    &task.id,
                    &task.title,
                    what,
                    command,
                ));
            }
        }
        for proposal in self
            .proposals()?
            .into_iter()
            .filter(|proposal| proposal.is_pending())
        {
            let command = format!(
                "greenlit project proposals accept {} --into PLAN",
                proposal.id
            );
            all.push(Waiting::new(
                Kind::Proposal,
                &proposal.id,
                &proposal.item.text,
                format!("Proposed by the job {}.", proposal.job),
                command,
            ));
        }
        Ok(all)
    }
}
