//! A budget that several runs share: a task's, or a project's.

use greenlit_core::money::Usd;
use greenlit_core::outcome::Outcome;
use greenlit_core::project::Project;
use greenlit_core::task::{Code, Refusal};

use super::store::{Charge, Store};
use crate::{Error, Result};

pub struct Purse {
    pub owner: String,
    pub budget: Usd,
    pub charges: Vec<Charge>,
    /// How to set a higher one.
    pub remedy: String,
}

pub fn spent(what: &str, purse: Option<&Purse>) -> Error {
    let reason = format!("{what} {}", purse.map_or("", |purse| &purse.remedy));
    Error::Stopped {
        outcome: Outcome::CapHalt,
        reason,
    }
}

impl Purse {
    pub fn of_project(store: &Store, project: &Project) -> Result<Option<Self>> {
        let (owner, charges) = (
            format!("project {}", project.id()),
            store.charges_of_project(project.id().as_str())?,
        );
        let remedy = "Raise `budgetUsd` in the plan, and sign it again.".into();
        Ok(project.budget().map(|budget| Self {
            owner,
            budget,
            charges,
            remedy,
        }))
    }

    /// More than nothing, or else why there is not.
    pub fn left(&self) -> Result<Usd> {
        let (left, owner) = (Charge::left(self.budget, &self.charges), &self.owner);
        match self.charges.iter().find(|charge| charge.spend.is_none()) {
            _ if left > Usd::ZERO => Ok(left),
            Some(Charge { run, tasks, .. }) => {
                let message =
                    format!("what is left of the budget of {owner} is reserved for run {run}");
                let task = tasks.last().map_or("", |task| task.as_str());
                Err(Refusal::new(
                    Code::Busy,
                    message,
                    format!("let it finish: greenlit task run {task}"),
                )
                .into())
            }
            None => Err(spent(
                &format!("The budget of {owner}, {}, is spent.", self.budget),
                Some(self),
            )),
        }
    }
}
